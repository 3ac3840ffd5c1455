"""Fixtures for the tests of content analysis."""

import pytest

from ebbtide.adapters.content import analyzer
from ebbtide.engine.service.content.updater import ReadBudget


@pytest.fixture
def analysis_tasks(monkeypatch):
    """Return a list that receives each task that is sent to a worker."""
    started_tasks = []
    run_tasks = analyzer.run_tasks

    def record_task(task):
        started_tasks.append(task)
        return task

    monkeypatch.setattr(analyzer, "run_tasks", lambda tasks, *arguments: run_tasks(map(record_task, tasks), *arguments))
    return started_tasks


@pytest.fixture
def exhaust_read_budget(monkeypatch):
    """Return a function after which no plan has any time to read content."""
    return lambda: monkeypatch.setattr("ebbtide.engine.service.planning.planner.PLAN_BUDGET", ReadBudget(0, 0, 0))


@pytest.fixture
def without_ocr(monkeypatch):
    monkeypatch.setattr(analyzer, "is_ocr_installed", lambda: False)
