"""Generates synthetic usage histories."""

import random
import time

from support.filesystem import SECONDS_PER_DAY

TODAY = time.time() // SECONDS_PER_DAY * SECONDS_PER_DAY  # the most recent midnight in UTC
FROZEN_TIME = 1_767_225_600.0  # 2026-01-01T00:00:00Z

_DIRECTORY_COUNT = 7
_INITIAL_MEAN_INTERVALS_DAYS = (3, 20, 200)
_INTERVAL_GROWTH_FACTOR = 1.4


def freeze_clock(monkeypatch):
    """Set `time.time`, and the end of generated histories, to `FROZEN_TIME`.

    Weekdays and seasons affect the models, so their results would otherwise vary with the date of the test run.
    """
    monkeypatch.setattr(time, "time", lambda: FROZEN_TIME)
    monkeypatch.setattr(f"{__name__}.TODAY", FROZEN_TIME)


def build_event(days_ago, resource, action="edit"):
    """Return an event record whose time is `days_ago` days before `TODAY`."""
    return {"time": TODAY - days_ago * SECONDS_PER_DAY, "resource": resource, "action": action}


def generate_history(document_count=150, years=6, seed=1):
    """Return the events of documents that are created over `years` and then edited at increasing intervals."""
    rng = random.Random(seed)
    events = []
    for index in range(document_count):
        resource = f"notes/{index % _DIRECTORY_COUNT}/n{index}.md"
        days_ago = rng.uniform(0, years * 365)
        mean_interval_days = rng.choice(_INITIAL_MEAN_INTERVALS_DAYS)
        events.append(build_event(days_ago, resource, "create"))
        while (days_ago := days_ago - rng.expovariate(1 / mean_interval_days)) > 0:
            events.append(build_event(days_ago, resource))
            mean_interval_days *= _INTERVAL_GROWTH_FACTOR
    return events
