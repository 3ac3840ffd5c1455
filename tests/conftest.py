"""Loads the shared fixtures, and isolates every test in a scratch home directory."""

import os

import pytest
from hypothesis import settings

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # the command sets this too; some tests fork
os.environ.setdefault("XDG_CACHE_HOME", os.path.expanduser("~/.cache"))  # the image model outlives the scratch homes

pytest_plugins = [
    "support.browser",
    "support.cli_runner",
    "support.daemon_process",
    "support.document_tree",
    "support.environment",
    "support.mounts",
    "support.organisation",
    "support.servers",
    "support.space_inspector",
]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def home_directory(tmp_path_factory, monkeypatch):
    """Point HOME at a new directory, and EBBTIDE_HOME at `state` inside it."""
    directory = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("HOME", str(directory))
    monkeypatch.setenv("EBBTIDE_HOME", str(directory / "state"))
    for name in ("XDG_DATA_HOME", "XDG_CONFIG_HOME", "COLUMNS"):
        monkeypatch.delenv(name, raising=False)
    return directory


@pytest.fixture(autouse=True)
def generous_read_budget(monkeypatch):
    """Let a plan read all content that it wants to, so that no result depends on the machine's speed."""
    from ebbtide.engine.service.content.updater import ReadBudget

    monkeypatch.setattr("ebbtide.engine.service.planning.planner.PLAN_BUDGET", ReadBudget(600, 600, 600))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Turn a skipped test into a failure when CI is set."""
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"nothing may be skipped in CI: {report.longrepr}"
    return report
