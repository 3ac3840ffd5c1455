"""Supervises one space in the background: updates its decisions, runs its jobs and sends desktop notifications."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime

from apscheduler.executors.pool import ThreadPoolExecutor
from apscheduler.schedulers.background import BackgroundScheduler

from ebbtide.engine.database_errors import SpaceLockedError
from ebbtide.engine.errors import EbbtideError, get_first_line
from ebbtide.engine.service.auth import audit_log
from ebbtide.engine.service.daemon.jobs import JOBS_BY_NAME, read_pending_documents
from ebbtide.engine.service.daemon.pending_work import PendingWorkDetector
from ebbtide.engine.service.daemon.queries import count_pending_approvals
from ebbtide.engine.service.daemon.space_cache import SpaceCache, SpaceView
from ebbtide.engine.service.daemon.trigger import ScheduleTrigger
from ebbtide.engine.service.notices import Notice, NoticeFormatter, Remedy
from ebbtide.engine.service.runtime import schedules
from ebbtide.engine.service.runtime.app_context import AppContext
from ebbtide.engine.service.runtime.config_schema import ScheduleConfig
from ebbtide.engine.space.id_checks import get_id_warnings
from ebbtide.engine.space.schema import SECONDS_PER_DAY
from ebbtide.engine.store.jobs import LABELS_RECORD_NAME, NOTIFICATION_RECORD_NAME, JobRecord, load_jobs, save_job

NotificationCallback = Callable[[str, str], bool]  # shows a title and a text, and returns whether it succeeded

logger = logging.getLogger("ebbtide")

_POLL_INTERVAL_SECONDS = 0.5
_JOB_LOCK_POLL_INTERVAL_SECONDS = 0.1
_FAILURE_BACKOFF_SECONDS = 10
_ID_CHECK_INTERVAL_SECONDS = 5  # a check reads every id, so a stream of posts must not cause one per post

_DEBOUNCE_SECONDS = 0.003
_STREAM_DEBOUNCE_SECONDS = 0.1
# The debounce timeout grows with the duration of an update. Otherwise, the updates of a large space would slow down
# the programs that feed it.
_MIN_DEBOUNCE_TIMEOUT_SECONDS = 2
_DEBOUNCE_TIMEOUT_FACTOR = 10

# Files that change continuously must not keep a core busy, so updates consume a time budget that refills slowly.
_MAX_UPDATE_BUDGET_SECONDS = 30.0
_BUDGET_REFILL_RATE = 0.03  # seconds of budget per elapsed second

# An analysis may take hours and changes nothing in the space, so it runs in a separate queue from the other jobs.
_DEFAULT_QUEUE = "default"
_SLOW_QUEUE = "slow"
_CONTENT_QUEUE = "content"  # A new record must not wait behind the analysis of scans and photos.
_QUEUE_NAMES = (_DEFAULT_QUEUE, _SLOW_QUEUE, _CONTENT_QUEUE)


class ShutdownInterruptError(BaseException):
    """Cancels a run at its next progress report.

    Like `KeyboardInterrupt`, it is not an `Exception`, so that it is not mistaken for the failure of a step or source.
    """


class SpaceSupervisor:
    """Owns the background thread and the job scheduler of one space. They run only if this daemon is its leader."""

    def __init__(
        self, space_cache: SpaceCache, notify: NotificationCallback, format_notice: NoticeFormatter = str
    ) -> None:
        self.space_cache = space_cache
        self._space_name = space_cache.space_name
        self._notify = notify
        self._format_notice = format_notice
        self._stop_event = threading.Event()
        self._queue_locks = {queue_name: threading.Lock() for queue_name in _QUEUE_NAMES}
        self._job_record_lock = threading.RLock()  # keeps `job_records` and the store in the same order of writes
        self._schedule: ScheduleConfig | None = None

        # These hold the value of `space_cache.update_count` at the last check, so that each update is checked once.
        self._update_count_at_approval_check = -1
        self._update_counts_at_work_check: dict[str, int] = {}  # by queue name
        self._pending_work_detector = PendingWorkDetector()
        self._checked_id_count = 0
        self._next_id_check_time = 0.0  # on the monotonic clock

        with space_cache.database.read_transaction() as connection:
            self.job_records = load_jobs(connection)
        # By default, APScheduler drops a late job, which every job is after a system suspend, and runs a job once
        # for each due time that it missed.
        self._scheduler = BackgroundScheduler(
            executors={queue_name: ThreadPoolExecutor(1) for queue_name in _QUEUE_NAMES},
            job_defaults={"coalesce": True, "misfire_grace_time": None},
            timezone=UTC,
        )
        self._thread = threading.Thread(target=self._run_update_loop, name=f"space {self._space_name}")
        if space_cache.is_leader:
            self._scheduler.start()
            self._thread.start()

    @property
    def is_running_job(self) -> bool:
        return any(lock.locked() for lock in self._queue_locks.values())

    def stop(self) -> None:
        """Wait for the background thread and the scheduled jobs to end, then close the space cache."""
        self._stop_event.set()
        self.space_cache.change_event.set()
        if self.space_cache.is_leader:
            self._thread.join()
            self._scheduler.shutdown()
        self.space_cache.close()

    def run_job(self, job_name: str) -> JobRecord:
        """Run `job_name` once its queue is free, then log, save and return its record.

        A failure is returned in the record, and causes a notification unless it repeats the previous one. An
        interrupted job is not recorded, so it is due again when the daemon next starts.

        Raises:
            SpaceLockedError: Another job or run held the space for longer than the lock timeout.
        """
        with self._lock_queue(_get_queue_name(job_name)):
            self._get_app_context().on_progress(f"Starting {job_name}")
            previous_record = self.job_records.get(job_name)
            record = JobRecord(job_name, time.time(), has_run=True)
            try:
                summary = JOBS_BY_NAME[job_name](self.space_cache)
                record = replace(record, message=summary)
            except SpaceLockedError:
                raise
            except Exception as error:
                record = replace(record, has_failed=True, message=self._describe_and_log_error(error))
            duration_seconds = round(time.time() - record.last_start_time, 3)
            level = logging.WARNING if record.has_failed else logging.INFO
            self._log_event(level, "job ran", job=job_name, note=record.message, seconds=duration_seconds)
            self._save_job_record(record)

        is_repeated = previous_record is not None and previous_record.message == record.message
        if record.has_failed and not is_repeated:
            self._notify(f"Ebbtide's {job_name} job failed in space {self._space_name}", record.message)
        return record

    def run_job_for_user(self, app_context: AppContext, job_name: str) -> JobRecord:
        """Run `job_name` ahead of its schedule for the user of `app_context`, who needs the reviewer role.

        The job still does only what the settings allow unattended. The audit log records who started it.
        """
        app_context.access_control.require_role("reviewer", self._space_name)
        if job_name != "assess":
            with self.space_cache.database.unlocked_transaction() as connection:
                audit_log.record_action(app_context, connection, "start", f"job {job_name}")
        return self.run_job(job_name)

    def _get_app_context(self) -> AppContext:
        return self.space_cache.config_reloader.reload_if_changed()

    def _run_job_with_retries(self, job_name: str) -> None:
        """Run `job_name`, retrying while the space is locked, unless the supervisor is stopped."""
        while not self._stop_event.is_set():
            with suppress(SpaceLockedError, ShutdownInterruptError):
                self.run_job(job_name)
                return
            self._stop_event.wait(_POLL_INTERVAL_SECONDS)

    @contextmanager
    def _lock_queue(self, queue_name: str) -> Iterator[None]:
        """Exclude the other jobs of `queue_name`. A lock timeout or a shutdown ends the wait with an exception."""
        lock = self._queue_locks[queue_name]
        start_time = time.monotonic()
        while not lock.acquire(timeout=_JOB_LOCK_POLL_INTERVAL_SECONDS):
            self._get_app_context().handle_lock_wait(self._space_name, time.monotonic() - start_time)
        try:
            yield
        finally:
            lock.release()

    def _run_update_loop(self) -> None:
        """Keep the space up to date until `stop` is called. This is the background thread's entry point."""
        budget_seconds = _MAX_UPDATE_BUDGET_SECONDS
        last_refill_time = time.monotonic()
        self._run_job_with_retries("assess")
        while not self._stop_event.is_set():
            has_budget = budget_seconds > 0
            previous_total_seconds = self.space_cache.total_update_seconds
            is_analysing = self._queue_locks[_SLOW_QUEUE].locked()
            self._run_periodic_tasks(may_update=has_budget)
            update_seconds = self.space_cache.total_update_seconds - previous_total_seconds
            # Merging the results of a long analysis would use up the budget, and so delay later changes for minutes.
            if not is_analysing:
                budget_seconds -= update_seconds

            debounce_timeout_seconds = max(_MIN_DEBOUNCE_TIMEOUT_SECONDS, _DEBOUNCE_TIMEOUT_FACTOR * update_seconds)
            self._wait_for_changes(wake_on_change=has_budget, debounce_timeout_seconds=debounce_timeout_seconds)

            refill_seconds = _BUDGET_REFILL_RATE * (time.monotonic() - last_refill_time)
            budget_seconds = min(budget_seconds + refill_seconds, _MAX_UPDATE_BUDGET_SECONDS)
            last_refill_time = time.monotonic()

    def _run_periodic_tasks(self, *, may_update: bool) -> None:
        """Run one iteration of the update loop. On an error, record it as a problem and back off."""
        try:
            self._sync_schedule()
            self._correct_due_times()
            if may_update and self.space_cache.is_update_due():
                self.space_cache.refresh_and_save()
            self._record_problems(self.space_cache.problems)
            self._notify_pending_approvals()
            self._schedule_pending_work()
            self._log_id_warnings()
        except SpaceLockedError, ShutdownInterruptError:
            self._stop_event.wait(_POLL_INTERVAL_SECONDS)
        except Exception as error:
            self._record_problems([self._describe_and_log_error(error), *self.space_cache.problems])
            self._stop_event.wait(_FAILURE_BACKOFF_SECONDS)

    def _wait_for_changes(self, *, wake_on_change: bool, debounce_timeout_seconds: float) -> None:
        """Sleep for one poll interval or, with `wake_on_change`, until a burst of changes has ended."""
        change_event = self.space_cache.change_event
        # A change that arrived during the update suggests that many more follow, so it is debounced for longer.
        debounce_seconds = _STREAM_DEBOUNCE_SECONDS if change_event.is_set() else _DEBOUNCE_SECONDS
        wake_event = change_event if wake_on_change else self._stop_event
        if not wake_event.wait(_POLL_INTERVAL_SECONDS):
            return
        deadline = time.monotonic() + debounce_timeout_seconds
        while change_event.is_set() and time.monotonic() < deadline:
            change_event.clear()
            self._stop_event.wait(debounce_seconds)

    def _sync_schedule(self) -> None:
        """Wake the scheduler, and replace its jobs if the configured schedule has changed."""
        self._scheduler.wakeup()  # its timer does not advance while the machine is suspended
        schedule = self._get_app_context().get_space_config(self._space_name).schedule
        if schedule == self._schedule:
            return
        self._scheduler.remove_all_jobs()
        for job_name in JOBS_BY_NAME:
            self._schedule_job(job_name, getattr(schedule, job_name))
        self._schedule = schedule

    def _schedule_job(self, job_name: str, job_schedule: str) -> None:
        """Add a recurring job to the scheduler. If it is overdue, it runs at once."""
        with self._job_record_lock:  # a user may be running the job at this moment
            if job_name not in self.job_records:
                self._save_job_record(JobRecord(job_name, time.time()))
        due_time = schedules.get_next_due_time(job_schedule, self.job_records[job_name].last_start_time)
        if not due_time:
            return
        first_run_time = datetime.fromtimestamp(max(due_time, time.time()), UTC)
        self._scheduler.add_job(
            self._run_job_with_retries,
            trigger=ScheduleTrigger(job_schedule),
            args=[job_name],
            next_run_time=first_run_time,
            executor=_get_queue_name(job_name),
        )

    def _correct_due_times(self) -> None:
        """Reschedule jobs after a backward step of the wall clock, since APScheduler keeps absolute due times."""
        for job in self._scheduler.get_jobs():
            if not isinstance(job.trigger, ScheduleTrigger):
                continue
            # The scheduler thread may advance the due time, so it is read before the clock.
            due_time = job.next_run_time.timestamp()
            corrected_time = schedules.correct_due_time(job.trigger.schedule, due_time, time.time())
            if corrected_time < due_time:
                job.modify(next_run_time=datetime.fromtimestamp(corrected_time, UTC))

    def _schedule_pending_work(self) -> None:
        """Queue the reading, analysis and copying of new documents, without waiting for the schedule."""
        detector = self._pending_work_detector
        if self._is_work_due(_CONTENT_QUEUE, "analyse", detector.has_unread_documents):
            self._scheduler.add_job(self._read_new_documents, executor=_CONTENT_QUEUE)
        if self._is_work_due(_SLOW_QUEUE, "analyse", detector.has_unanalysed_documents):
            self._scheduler.add_job(self._run_job_with_retries, args=["analyse"], executor=_SLOW_QUEUE)
        if self._is_work_due(_DEFAULT_QUEUE, "preserve", detector.has_new_records):
            self._scheduler.add_job(self._run_job_with_retries, args=["preserve"], executor=_DEFAULT_QUEUE)

    def _is_work_due(self, queue_name: str, job_name: str, has_work: Callable[[SpaceView], bool]) -> bool:
        """Return `has_work` of the current view, at most once for each update and only while `queue_name` is free."""
        if self._update_counts_at_work_check.get(queue_name) == self.space_cache.update_count:
            return False
        if self._queue_locks[queue_name].locked():
            return False
        with self.space_cache.lock_if_fresh() as view:
            if not view or getattr(view.session.space_config.schedule, job_name) == "never":
                return False
            self._update_counts_at_work_check[queue_name] = self.space_cache.update_count
            return has_work(view)

    def _read_new_documents(self) -> None:
        """Read the text of the pending documents. On a failure, the next run of the job `analyse` tries again."""
        try:
            with self._lock_queue(_CONTENT_QUEUE):
                read_pending_documents(self.space_cache, include_scans=False)
        except ShutdownInterruptError:
            pass
        except Exception as error:
            self._log_event(logging.WARNING, "cannot read new documents", cause=self._describe_and_log_error(error))

    def _log_id_warnings(self) -> None:
        """Check posted ids, which can be compared with the existing ones only after they have left the inbox."""
        if time.monotonic() < self._next_id_check_time:
            return
        with self.space_cache.lock_if_fresh() as view:
            if not view or len(view.session.space) == self._checked_id_count:
                return
            warnings = get_id_warnings(view.session.space, self._checked_id_count)
            self._checked_id_count = len(view.session.space)
        self._next_id_check_time = time.monotonic() + _ID_CHECK_INTERVAL_SECONDS
        if warnings:
            self._log_event(logging.WARNING, "suspicious ids", warnings=warnings)

    def _record_problems(self, problems: list[str]) -> None:
        """Log `problems` and save them for the `status` command, if they have changed."""
        message = "\n".join(problems)
        previous_record = self.job_records.get(LABELS_RECORD_NAME)
        previous_message = previous_record.message if previous_record else ""
        if message == previous_message:
            return
        if message:
            self._log_event(logging.WARNING, "problems", problems=problems)
        else:
            self._log_event(logging.INFO, "problems resolved", problems=problems)
        record = JobRecord(LABELS_RECORD_NAME, time.time(), has_run=True, has_failed=bool(message), message=message)
        self._save_job_record(record)

    def _notify_pending_approvals(self) -> None:
        """Notify the user of the steps that await approval, at most once a day and only if their counts changed."""
        last_notification = self.job_records.get(NOTIFICATION_RECORD_NAME)
        if self._update_count_at_approval_check == self.space_cache.update_count:
            return
        if last_notification and 0 <= time.time() - last_notification.last_start_time < SECONDS_PER_DAY:
            return
        with self.space_cache.lock_if_fresh() as view:
            if not view:
                return
            counts_by_action = count_pending_approvals(view)
            self._update_count_at_approval_check = self.space_cache.update_count

        summary = ", ".join(f"{count:,} to {action}" for action, count in counts_by_action.items())
        if not summary or (last_notification and last_notification.message == summary):
            return
        text = self._format_notice(Notice(summary, Remedy.ANSWER_PLAN, space_name=self._space_name))
        was_shown = self._notify("Ebbtide is waiting for your approval", text)
        if was_shown:
            self._save_job_record(JobRecord(NOTIFICATION_RECORD_NAME, time.time(), has_run=True, message=summary))

    def _save_job_record(self, record: JobRecord) -> None:
        """Save `record` in memory and in the store. A failure of the store is only logged."""
        try:
            with self._job_record_lock:
                self.job_records[record.name] = record
                with self.space_cache.database.unlocked_transaction() as connection:
                    save_job(connection, record)
        except (EbbtideError, OSError) as error:
            self._log_event(logging.ERROR, "cannot write to the store", cause=get_first_line(error))

    def _describe_and_log_error(self, error: Exception) -> str:
        """Return a message for `error`. If its type is unexpected, also log its traceback."""
        if isinstance(error, EbbtideError | OSError):
            return self._format_notice(Notice.from_error(error))
        logger.exception("unexpected error", extra={"details": {"space": self._space_name}})
        return f"{type(error).__name__}: {get_first_line(error)}"

    def _log_event(self, level: int, message: str, **details: object) -> None:
        logger.log(level, message, extra={"details": {"space": self._space_name, **details}})


def _get_queue_name(job_name: str) -> str:
    return _SLOW_QUEUE if job_name == "analyse" else _DEFAULT_QUEUE
