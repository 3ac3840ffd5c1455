"""Adapts a job's schedule to APScheduler, whose own cron trigger deviates from cron."""

from datetime import UTC, datetime

from apscheduler.triggers.base import BaseTrigger

from ebbtide.engine.service.runtime import schedules


class ScheduleTrigger(BaseTrigger):  # type: ignore[misc]
    def __init__(self, schedule: str) -> None:
        self.schedule = schedule

    def get_next_fire_time(self, previous_fire_time: datetime | None, now: datetime) -> datetime | None:
        reference_time = previous_fire_time or now
        due_time = schedules.get_next_due_time(self.schedule, reference_time.timestamp())
        return datetime.fromtimestamp(due_time, UTC) if due_time else None
