"""Provides the fixtures that several safety test modules share."""

import pytest

from ebbtide.engine.service.execution.step_builder import StepBuilder


@pytest.fixture
def run_after_rescan(monkeypatch):
    """Return a function that schedules a callback inside `apply`, to simulate a race with another program.

    The callback runs after `apply` has rescanned the sources and approved the steps, and before it executes any step.
    Only the checks at execution time can therefore detect what the callback changes. The test fails if a scheduled
    callback never runs.
    """
    pending_callbacks = []
    save_scan_results = StepBuilder.save_scan_results

    def save_and_run_callbacks(step_builder):
        save_scan_results(step_builder)
        while pending_callbacks:
            callback = pending_callbacks.pop(0)
            callback()

    monkeypatch.setattr(StepBuilder, "save_scan_results", save_and_run_callbacks)
    yield pending_callbacks.append
    assert not pending_callbacks, "the callback never ran: apply did not call StepBuilder.save_scan_results"


@pytest.fixture
def plan_by_extension(document_tree):
    """Return a function that plans to archive .txt files and to trash .tmp files, and returns each file's action."""

    def create_plan():
        decisions = document_tree.plan_with_rules(('ext == "txt"', "archive"), ('ext == "tmp"', "trash"))
        return {name: decision["action"] for name, decision in decisions.items()}

    return create_plan


@pytest.fixture
def planned_tree(document_tree, plan_by_extension):
    """Return a tree whose stored plan archives a/1.txt, a/2.txt and b/3.txt, and trashes b/4.tmp."""
    for name in ("a/1.txt", "a/2.txt", "b/3.txt", "b/4.tmp"):
        document_tree.create_file(name, age_days=400)
    plan_by_extension()
    return document_tree
