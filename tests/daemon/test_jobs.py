"""Tests when the daemon runs its jobs, what they may do unattended, and which notifications it sends."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from support.daemon_process import TIMEOUT_SECONDS, wait_until
from support.filesystem import SECONDS_PER_DAY

from ebbtide.engine.errors import OperationRejectedError
from ebbtide.engine.service.daemon import jobs
from ebbtide.engine.service.daemon.jobs import JOBS_BY_NAME
from ebbtide.engine.service.daemon.supervisor import SpaceSupervisor
from ebbtide.engine.service.execution.exemptions import postpone_documents
from ebbtide.engine.service.runtime.app_context import AppContext
from ebbtide.engine.store.jobs import JobRecord, load_jobs, save_job

# The time in which an unexpected job or notification would appear. A slow machine cannot make such a check fail.
OBSERVATION_SECONDS = 0.7


@contextmanager
def run_supervisor(space_cache, notifications=None):
    """Run a `SpaceSupervisor` that appends the text of each desktop notification to `notifications`."""

    def record_notification(_title, text):
        if notifications is not None:
            notifications.append(text)
        return True

    supervisor = SpaceSupervisor(space_cache, record_notification)
    try:
        yield supervisor
    finally:
        supervisor.stop()


def has_job_run(supervisor, job_name):
    return job_name in supervisor.job_records and supervisor.job_records[job_name].has_run


def test_running_scheduler_recovers_from_backward_clock_step(document_tree, start_space_cache):
    document_tree.configure_space(schedule={"verify": "1s"})
    with run_supervisor(start_space_cache()) as supervisor:
        wait_until(lambda: has_job_run(supervisor, "verify"))
        # A backward step of one day leaves the due times one day in the future.
        step_time = time.time()
        for job in supervisor._scheduler.get_jobs():
            job.modify(next_run_time=datetime.fromtimestamp(step_time + SECONDS_PER_DAY, UTC))
        wait_until(lambda: supervisor.job_records["verify"].last_start_time > step_time + 0.5)


def test_runs_missed_during_downtime_are_coalesced(document_tree, daemon):
    distant_hour = (datetime.now() + timedelta(hours=12)).hour  # No regular run may fall within the test.
    document_tree.configure_space(schedule={"verify": f"0 {distant_hour} * * *", "act": "1d"})
    with AppContext().open_database("default").unlocked_transaction() as connection:
        save_job(connection, JobRecord("verify", time.time() - 40 * SECONDS_PER_DAY, has_run=True))
        save_job(connection, JobRecord("act", time.time() - SECONDS_PER_DAY / 2, has_run=True))
    for start_count in (1, 2):
        daemon.start()
        wait_until(lambda expected_count=start_count: len(daemon.list_job_runs("assess")) == expected_count)
        wait_until(lambda: daemon.list_job_runs("verify"))
        time.sleep(OBSERVATION_SECONDS)
        daemon.stop()
    assert len(daemon.list_job_runs("verify")) == 1
    assert daemon.list_job_runs("act") == []


def test_runs_missed_during_suspend_are_coalesced(document_tree, start_space_cache, monkeypatch):
    start_times = []

    def record_run(_space_cache):
        start_times.append(time.time())
        return "done"

    monkeypatch.setitem(jobs.JOBS_BY_NAME, "verify", record_run)
    document_tree.configure_space(schedule={"verify": "1h"})
    with run_supervisor(start_space_cache()) as supervisor:
        scheduler = supervisor._scheduler
        [verify_job] = wait_until(lambda: [job for job in scheduler.get_jobs() if "verify" in job.args])
        # A suspend leaves the due time in the past, here by several intervals.
        verify_job.modify(next_run_time=datetime.now(UTC) - timedelta(hours=3.5))
        wait_until(lambda: start_times)
        # The executor has one thread, so this job runs after any further catch-up runs.
        queue_drained = threading.Event()
        scheduler.add_job(queue_drained.set)
        wait_until(queue_drained.is_set)
    assert len(start_times) == 1


def test_job_that_runs_while_it_is_first_scheduled_keeps_its_record(document_tree, start_space_cache, monkeypatch):
    is_scheduling = threading.Event()
    save_job_record = SpaceSupervisor._save_job_record

    def save_first_record_late(supervisor, record):
        if record.name == "verify" and not record.has_run:
            is_scheduling.set()
            time.sleep(OBSERVATION_SECONDS)
        save_job_record(supervisor, record)

    monkeypatch.setattr(SpaceSupervisor, "_save_job_record", save_first_record_late)
    document_tree.configure_space()
    with run_supervisor(start_space_cache()) as supervisor:
        wait_until(is_scheduling.is_set)
        supervisor.run_job("verify")
    assert supervisor.job_records["verify"].has_run
    with AppContext().open_database("default").read_transaction() as connection:
        assert load_jobs(connection)["verify"].has_run


def test_jobs_never_overlap_and_fail_independently(document_tree, start_space_cache, monkeypatch):
    running_threads = []
    concurrent_job_counts = []
    notifications = []

    def run_slow_job(_space_cache):
        concurrent_job_counts.append(len(running_threads))
        running_threads.append(threading.current_thread())
        time.sleep(0.3)
        running_threads.pop()
        return "done"

    def run_failing_job(space_cache):
        run_slow_job(space_cache)
        raise OperationRejectedError("simulated failure")

    functions_by_job_name = {"assess": run_slow_job, "act": run_failing_job, "verify": run_slow_job}
    for job_name, function in functions_by_job_name.items():
        monkeypatch.setitem(jobs.JOBS_BY_NAME, job_name, function)
    document_tree.configure_space(schedule=dict.fromkeys(functions_by_job_name, "1s"))
    with run_supervisor(start_space_cache(), notifications) as supervisor:
        while len(concurrent_job_counts) < 9:
            supervisor.run_job("verify")
            time.sleep(0.2)
        wait_until(lambda: has_job_run(supervisor, "act"))
    assert set(concurrent_job_counts) == {0}
    assert supervisor.job_records["act"].message == "simulated failure"
    assert supervisor.job_records["assess"].message == "done"
    assert len(notifications) == 1


def test_by_default_no_job_changes_a_file(document_tree, start_space_cache, advance_clock, home_directory):
    for name in ("old.txt", "setup.exe", "lease contract.pdf"):
        document_tree.create_file(name, age_days=2000)
    document_tree.configure_space()
    space_cache = start_space_cache()
    expected_snapshot = document_tree.take_snapshot()
    advance_clock(60)
    for run_job in jobs.JOBS_BY_NAME.values():
        run_job(space_cache)
    assert document_tree.take_snapshot() == expected_snapshot
    assert not (home_directory / "Ebbtide").exists()


def test_preserve_job_waits_for_sustained_low_buoyancy(
    document_tree, start_space_cache, advance_clock, home_directory, write_rules
):
    def preserve_and_list_vault():
        jobs.preserve_due_documents(space_cache)
        return sorted(path.name for path in home_directory.glob("Ebbtide/Vault/**/data/*.pdf"))

    document_tree.create_file("idle essay.pdf", age_days=100)
    document_tree.create_file("edited essay.pdf", age_days=100)
    document_tree.configure_space(
        rules=[write_rules(("true", {"copies": 1}))],
        unattended=["preserve"],
        schedule={"preserve_after": "10d", "preserve_below": 0.3},
    )
    space_cache = start_space_cache()
    advance_clock(9)
    document_tree.create_file("edited essay.pdf")
    assert preserve_and_list_vault() == []
    for elapsed_days, expected_names in [
        (2, ["idle essay.pdf"]),
        (40, ["idle essay.pdf"]),
        (11, ["edited essay.pdf", "idle essay.pdf"]),
    ]:
        advance_clock(elapsed_days)
        jobs.assess_space(space_cache)
        assert preserve_and_list_vault() == expected_names


def test_preserve_job_copies_new_record_but_not_each_later_edit(document_tree, start_space_cache, advance_clock):
    document_tree.create_file("contract.pdf")
    document_tree.configure_space(unattended=["preserve"])
    space_cache = start_space_cache()
    assert jobs.preserve_due_documents(space_cache) == "preserve: 1"

    advance_clock(1)
    document_tree.create_file("contract.pdf", content=b"edited")

    assert jobs.preserve_due_documents(space_cache) == "nothing was due"


def test_act_job_waits_a_week_per_revision_and_never_trashes(
    document_tree, start_space_cache, advance_clock, write_rules, home_directory
):
    document_tree.create_file("old.txt", age_days=2000)
    document_tree.create_file("setup.exe", age_days=2000)
    document_tree.configure_space(unattended=["archive"], rules=[write_rules(("false", {"copies": 1}))])
    space_cache = start_space_cache()

    # A new revision restarts the waiting period.
    advance_clock(6)
    rules_path = write_rules(("size < 0", {"copies": 1}))
    assert jobs.apply_unattended_steps(space_cache) == "nothing was due"
    advance_clock(6)
    assert jobs.apply_unattended_steps(space_cache) == "nothing was due"

    # Neither an offline source nor an invalid rule set restarts it.
    offline_path = document_tree.root.rename(home_directory / "unplugged")
    space_cache.refresh_and_save()
    offline_path.rename(document_tree.root)
    advance_clock(2)
    valid_rules = rules_path.read_text()
    rules_path.write_text(valid_rules.replace("size", "sise"))
    with pytest.raises(OperationRejectedError, match="no step is executed"):
        jobs.apply_unattended_steps(space_cache)
    rules_path.write_text(valid_rules)
    assert jobs.apply_unattended_steps(space_cache) == "archive: 1"
    assert document_tree.list_files() == {"setup.exe"}


def test_exceeded_cap_fails_the_act_job_and_notifies(document_tree, start_space_cache, advance_clock):
    for index in range(120):
        document_tree.create_file(f"{index}.txt", age_days=2000 + index)
    document_tree.configure_space(unattended=["archive"])
    notifications = []
    with run_supervisor(start_space_cache(), notifications) as supervisor:
        advance_clock(8)
        assert supervisor.run_job("act").has_failed
    assert len(document_tree.list_files()) == 120
    [notification] = notifications
    assert "capped at 10%" in notification


def test_pending_approvals_are_notified_once(document_tree, daemon):
    document_tree.create_file("setup.exe", age_days=2000)
    document_tree.configure_space()
    daemon.start()
    wait_until(lambda: "1 to trash" in daemon.read_notifications())
    daemon.post_event("something else")
    daemon.post("runs")
    daemon.stop()
    daemon.start()
    daemon.post("runs")
    time.sleep(OBSERVATION_SECONDS)
    assert daemon.read_notifications().count("\n") == 1


@pytest.mark.parametrize(("is_postponed", "expected_text"), [(False, "2 to preserve"), (True, "1 to preserve")])
def test_notification_excludes_postponed_copy(document_tree, start_space_cache, is_postponed, expected_text):
    path = document_tree.create_file("lease contract.pdf")
    document_tree.create_file("work contract.pdf")
    document_tree.configure_space()
    space_cache = start_space_cache()
    with space_cache.refresh_and_lock() as (_, assessment):
        row = assessment.get_row(str(path))
    if is_postponed:
        postpone_documents(AppContext(), "default", "preserve", np.array([row]))
    notifications = []
    with run_supervisor(space_cache, notifications):
        wait_until(lambda: notifications)
    [notification] = notifications
    assert expected_text in notification


def test_verify_job_reports_a_corrupt_copy(document_tree, daemon, home_directory):
    original_path = document_tree.create_file("lease contract.pdf")
    document_tree.create_plan()
    document_tree.apply_plan()
    original_path.unlink()  # The copy could otherwise be repaired from it.
    document_tree.create_file("other.txt")
    [copy_path] = home_directory.glob("Ebbtide/Vault/**/data/*.pdf")
    copy_path.chmod(0o600)
    copy_path.write_bytes(b"corrupt")
    document_tree.configure_space(schedule={"verify": "1s"})
    daemon.start()
    wait_until(lambda: "1 damaged" in daemon.read_notifications())
    assert "the verify job failed" in document_tree.get_status()["problems"][-1]


def test_updates_during_an_analysis_do_not_delay_later_changes(document_tree, start_space_cache, monkeypatch):
    supervisor_module = "ebbtide.engine.service.daemon.supervisor"
    monkeypatch.setattr(f"{supervisor_module}._MAX_UPDATE_BUDGET_SECONDS", 1e-9)  # any update would use it up
    monkeypatch.setattr(f"{supervisor_module}._BUDGET_REFILL_RATE", 0)
    analysis_has_started = threading.Event()
    analysis_may_end = threading.Event()

    def analyse_until_released(_space_cache):
        analysis_has_started.set()
        return str(analysis_may_end.wait(TIMEOUT_SECONDS))

    monkeypatch.setitem(JOBS_BY_NAME, "analyse", analyse_until_released)
    # The update loop starts after this job.
    monkeypatch.setitem(JOBS_BY_NAME, "assess", lambda _: str(analysis_has_started.wait(TIMEOUT_SECONDS)))
    document_tree.configure_space()
    space_cache = start_space_cache()

    with run_supervisor(space_cache) as supervisor, ThreadPoolExecutor() as pool:
        pool.submit(supervisor.run_job, "analyse")
        for name in ("first.bin", "second.bin", "third.bin"):
            update_count = space_cache.update_count
            document_tree.create_file(name)
            wait_until(lambda count=update_count: space_cache.update_count > count)
        analysis_may_end.set()
