"""Tests parsing job schedules and computing their due times."""

from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from ebbtide.engine.service.runtime import cron, schedules

SATURDAY_NOON = datetime(2027, 1, 2, 12)


@pytest.mark.parametrize(
    ("raw_schedule", "expected_time"),
    [
        ("0 3 * * 0", "Sun 03 03:00"),
        ("0 3 * * 7", "Sun 03 03:00"),
        ("30 22 * * 1-5", "Mon 04 22:30"),
        ("0 3 * * FRI-sun", "Sun 03 03:00"),
        ("0 3 * * */3", "Sun 03 03:00"),
        ("0 3 20 * tue", "Tue 05 03:00"),
        ("*/20 * * * *", "Sat 02 12:20"),
        ("90 min", "Sat 02 13:30"),
        ("Every 2 days", "Mon 04 12:00"),
        ("weekly", "Sat 09 12:00"),
        ("@weekly", "Sun 03 00:00"),
        ("@midnight", "Sun 03 00:00"),
        ("@hourly", "Sat 02 13:00"),
        ("@annually", "Sat 01 00:00"),
        ("0 */24 * * *", "Sun 03 00:00"),
        ("*/60 * * * *", "Sat 02 13:00"),
        ("0 3 last * *", "Sun 31 03:00"),
        ("0 3 * feb-mar sat-mon/2", "Mon 01 03:00"),
    ],
)
def test_next_due_time_follows_crontab_semantics(raw_schedule, expected_time):
    schedule = schedules.normalize_schedule(raw_schedule)
    due_time = schedules.get_next_due_time(schedule, SATURDAY_NOON.timestamp())
    assert datetime.fromtimestamp(due_time).strftime("%a %d %H:%M") == expected_time


@pytest.mark.parametrize(
    ("schedule", "expected_error"),
    [
        ({"assess": "60"}, "no schedule"),
        ({"assess": "0s"}, "between a second"),
        ({"verify": "0 25 * * *"}, "bad hour"),
        ({"verify": "0 3 * * 8"}, "bad day-of-week"),
        ({"verify": "0 3 31 2 *"}, "bad day-of-month"),
        ({"verify": "0 3 */31 2 1#5"}, "matches no date"),
        ({"verify": "@reboot"}, "no schedule"),
        ({"preserve": "1d"}, "only if 'unattended' lists preserve"),
        ({"asess": "1h"}, "did you mean 'assess'"),
    ],
)
def test_invalid_schedule_is_reported(document_tree, cli, schedule, expected_error):
    document_tree.configure_space(schedule=schedule)
    assert expected_error in cli("status", expect=2).stderr


@pytest.mark.parametrize(
    ("expression", "start", "expected_times"),
    [
        ("30 2 * * *", "2026-10-25T00:00+02:00", ["2026-10-25T02:30+02:00", "2026-10-26T02:30+01:00"]),
        ("30 2 * * *", "2026-10-25T02:10+01:00", ["2026-10-26T02:30+01:00"]),
        ("30 2 * * *", "2026-03-29T00:00+01:00", ["2026-03-29T03:00+02:00", "2026-03-30T02:30+02:00"]),
        ("30 * * * *", "2026-10-25T02:00+02:00", ["2026-10-25T02:30+02:00", "2026-10-25T02:30+01:00"]),
    ],
)
def test_cron_daylight_saving_transitions(monkeypatch, expression, start, expected_times):
    monkeypatch.setattr(cron, "get_localzone", lambda: ZoneInfo("Europe/Berlin"))
    due_time = datetime.fromisoformat(start).timestamp()
    for expected_time in expected_times:
        due_time = schedules.get_next_due_time(expression, due_time)
        assert due_time == datetime.fromisoformat(expected_time).timestamp()


@pytest.mark.parametrize(
    ("schedule", "step_hours", "expected_delay_minutes"),
    [
        ("1h", 0, 60),
        ("1h", 24, 60),
        ("*/10 * * * *", 1, 10),
        ("0 12 * * *", 1, 25 * 60),  # not repeated after a small step
        ("0 12 * * *", 5, 5 * 60),
        ("0 12 * * *", 365 * 24, 24 * 60),
    ],
)
def test_due_time_after_backward_clock_step(monkeypatch, schedule, step_hours, expected_delay_minutes):
    monkeypatch.setattr(cron, "get_localzone", lambda: ZoneInfo("UTC"))
    last_run_time = datetime.fromisoformat("2026-06-10T12:00Z").timestamp()
    now = last_run_time - step_hours * 3600
    due_time = schedules.correct_due_time(schedule, schedules.get_next_due_time(schedule, last_run_time), now)
    assert due_time - now == expected_delay_minutes * 60
