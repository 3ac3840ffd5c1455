"""Finds the end of an iCalendar recurrence set: DTSTART, RRULE and RDATE, without EXDATE."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from functools import cached_property
from itertools import islice, takewhile
from typing import Any

from ebbtide.adapters.sources.report import to_timestamp

_MAX_OCCURRENCES = 10_000
# dateutil can search for hours if such a rule never matches.
_SUBDAILY_FREQUENCIES = ("SECONDLY", "MINUTELY", "HOURLY")

type RecurrencePeriod = tuple[datetime, datetime | timedelta]  # the start, and the end or the duration


@dataclass(frozen=True)
class Recurrence:
    """The schedule of one calendar entry. An entry that does not recur has only `start` and `duration`."""

    start: date | None
    duration: timedelta
    rules: Sequence[Any]  # RRULE values, as `icalendar.vRecur`
    additions: Sequence[date | RecurrencePeriod]  # RDATE values
    exclusions: Sequence[date]  # EXDATE values

    def is_unbounded(self) -> bool:
        """Return whether a rule has neither UNTIL nor a COUNT that can be expanded."""
        return any("UNTIL" not in rule and not self._has_expandable_count(rule) for rule in self.rules)

    def _has_expandable_count(self, rule: Any) -> bool:
        return self.start is not None and "COUNT" in rule and int(rule["COUNT"][0]) <= _MAX_OCCURRENCES

    def compute_end_timestamp(self) -> float | None:
        """Return the timestamp at which the last occurrence ends. The set must not be unbounded.

        If every occurrence is excluded, the result is the end of the first one.
        """
        starts = [self.start] if self.start else []
        for rule in self.rules:
            starts += self._expand_rule(rule)
        end_timestamps = []
        for addition in self.additions:
            if not isinstance(addition, tuple):
                starts.append(addition)
            elif not self._is_excluded(addition[0]):
                period_start, period_end = addition
                if isinstance(period_end, timedelta):
                    period_end = period_start + period_end
                end_timestamps.append(to_timestamp(period_end))
        included_starts = [start for start in starts if not self._is_excluded(start)] or starts[:1]
        end_timestamps += [to_timestamp(start) + self.duration.total_seconds() for start in included_starts]
        return max(end_timestamps, default=None)

    def _expand_rule(self, rule: Any) -> list[date]:
        """Return the start of each occurrence, or only UNTIL where that upper bound suffices."""
        from dateutil.rrule import rrulestr

        until: date | None = rule.get("UNTIL", [None])[0]
        upper_bound = [until] if until else []
        if not self.start or rule["FREQ"][0] in _SUBDAILY_FREQUENCIES or (until and not self.exclusions):
            return upper_bound
        # dateutil rejects an UNTIL whose type differs from DTSTART's, which calendars do contain.
        clauses = [clause for clause in rule.to_ical().decode().split(";") if not clause.startswith("UNTIL=")]
        first_start = self.start if isinstance(self.start, datetime) else datetime.combine(self.start, time())
        occurrences = islice(rrulestr(";".join(clauses), dtstart=first_start), _MAX_OCCURRENCES + 1)
        starts = occurrences if isinstance(self.start, datetime) else map(datetime.date, occurrences)
        bounded_starts: list[date] = list(takewhile(lambda start: not until or not _is_after(start, until), starts))
        return upper_bound if len(bounded_starts) > _MAX_OCCURRENCES else bounded_starts

    @cached_property
    def _exclusion_keys(self) -> set[date | float]:
        """A timestamp for each excluded time, and a date for each excluded day."""
        if not isinstance(self.start, datetime):
            return set(map(_get_date, self.exclusions))
        return {to_timestamp(value) if isinstance(value, datetime) else value for value in self.exclusions}

    def _is_excluded(self, start: date) -> bool:
        return bool(self.exclusions) and not self._exclusion_keys.isdisjoint((_get_date(start), to_timestamp(start)))


def _is_after(start: date, until: date) -> bool:
    if isinstance(start, datetime) and isinstance(until, datetime):
        return to_timestamp(start) > to_timestamp(until)
    return _get_date(start) > _get_date(until)


def _get_date(value: date) -> date:
    return value.date() if isinstance(value, datetime) else value
