"""The source `calendar`: reads iCalendar files, and reports each VEVENT as an occasion and each VTODO as a task."""

import re
from collections.abc import Iterator
from datetime import date, timedelta
from hashlib import blake2b
from typing import Any

from ebbtide.adapters.sources.content_lines import convert_utf16_to_utf8, decode_text, iter_components
from ebbtide.adapters.sources.reader import Reader, Report, Unit
from ebbtide.adapters.sources.recurrence import Recurrence
from ebbtide.adapters.sources.reference_resolver import parse_local_path
from ebbtide.adapters.sources.report import build_content_reference, to_timestamp

_STATUS_BY_ICALENDAR_STATUS = {"NEEDS-ACTION": "open", "IN-PROCESS": "open", "COMPLETED": "done"}
_RELATIONS_BY_PARTICIPANT_PROPERTY = {"ORGANIZER": "author", "ATTENDEE": "shared_with"}
_SCHEDULE_PROPERTIES = ("DTSTART", "DTEND", "DUE", "COMPLETED", "RRULE")  # an entry is skipped if one is invalid

_CALENDAR_SIGNATURE = re.compile(rb"BEGIN:V(CALENDAR|EVENT|TODO)", re.IGNORECASE)
_SIGNATURE_SEARCH_BYTES = 100_000
# Parsing is slow, so only the lines of these properties are passed to the parser.
_USED_PROPERTIES = (
    b"UID|SUMMARY|DTSTART|DTEND|DURATION|DUE|COMPLETED|CREATED|STATUS|RRULE|RDATE|RECURRENCE-ID|LOCATION|CATEGORIES"
    b"|EXDATE|ORGANIZER|ATTENDEE|ATTACH|URL|RELATED-TO"
)
_USED_PROPERTY_LINE = re.compile(rb"^(?:%b)[;:].*" % _USED_PROPERTIES, re.IGNORECASE | re.MULTILINE)
_LINE_FOLD = re.compile(rb"\n[ \t]")
_NESTED_COMPONENT = re.compile(rb"\nBEGIN:(\w+)\s.*?\nEND:\1", re.IGNORECASE | re.DOTALL)


class CalendarSource(Reader):
    endings = (".ics", ".ical", ".ifb")
    supplied_fields = ("occasion", "task", "location", "status", "closed events")
    parser_version = 1
    backdates_first_read = True

    def read(self, unit: Unit, report: Report) -> None:
        from icalendar import Calendar

        content = convert_utf16_to_utf8(unit.read())
        if content.strip() and not _CALENDAR_SIGNATURE.search(content[:_SIGNATURE_SEARCH_BYTES]):
            raise ValueError("the file contains no VCALENDAR, VEVENT or VTODO component")
        for location, component in iter_components(content, "VTIMEZONE", report):
            with report.record(location):
                # As a side effect, parsing registers the time zone for the entries that refer to it.
                Calendar.from_ical(f"BEGIN:VCALENDAR\n{decode_text(component)}END:VCALENDAR\n")
        for location, component in iter_components(content, "VEVENT|VTODO", report):
            with report.record(location):
                _CalendarEntry(component).add_to_report(report)

    @classmethod
    def discover(cls) -> list[str]:
        data_directories = ("evolution/calendar", "evolution/tasks", "apps/korganizer", "calendars")
        return ["~/.calendars", *(f"~/.local/share/{directory}" for directory in data_directories)]


def _extract_used_properties(component: bytes) -> bytes:
    """Return the unfolded lines of the properties in `_USED_PROPERTIES`."""
    unfolded = _LINE_FOLD.sub(b"", component)
    top_level_lines = _NESTED_COMPONENT.sub(b"", unfolded)  # a nested VALARM has its own attendees
    return b"\n".join(map(bytes.rstrip, _USED_PROPERTY_LINE.findall(top_level_lines)))


class _CalendarEntry:
    """A parsed VEVENT or VTODO. The constructor raises `ValueError` if its schedule is invalid."""

    def __init__(self, component: bytes) -> None:
        from icalendar import Event

        self.is_task = component[: len(b"BEGIN:VTODO")].upper() == b"BEGIN:VTODO"
        self.kind = "task" if self.is_task else "occasion"
        property_lines = _extract_used_properties(component)
        self._properties: Any = Event.from_ical(f"BEGIN:VEVENT\n{decode_text(property_lines)}\nEND:VEVENT\n")
        for property_name, error in self._properties.errors:
            if property_name in _SCHEDULE_PROPERTIES:
                raise ValueError(f"{property_name}: {error}")
        uid = self._get_text("UID") or blake2b(property_lines, digest_size=8).hexdigest()
        self.id = f"calendar:{uid}"
        # A modified occurrence of a series shares the UID of the series, but is a separate occasion.
        if recurrence_id := self._get_time("RECURRENCE-ID"):
            self.id += f"/{to_timestamp(recurrence_id):.0f}"

    def add_to_report(self, report: Report) -> None:
        icalendar_status = self._get_icalendar_status()
        status = _STATUS_BY_ICALENDAR_STATUS.get(icalendar_status, icalendar_status.lower())
        tags = [str(tag) for categories in self._get_values("CATEGORIES") for tag in categories.cats]
        report.thing(self.id, self.kind, name=self._get_text("SUMMARY"), status=status)
        report.tag(self.id, tags)
        self._report_times(report, icalendar_status)
        self._report_location(report)
        self._report_participants(report)
        for reference in self._iter_attachment_references():
            report.refer(self.id, f"{self.kind}_of", reference)
        for related_uid in self._get_values("RELATED-TO"):
            is_parent = related_uid.params.get("RELTYPE", "PARENT").upper() == "PARENT"
            report.refer(self.id, "part_of" if is_parent else "links_to", f"calendar:{related_uid}")

    def _get_icalendar_status(self) -> str:
        """Return STATUS in upper case, or the status that the other properties imply if it is absent."""
        if status := self._get_text("STATUS"):
            return status.upper()
        if self._get_time("COMPLETED"):
            return "COMPLETED"
        return "NEEDS-ACTION" if self.is_task else ""

    def _report_times(self, report: Report, icalendar_status: str) -> None:
        """Report when the entry began and ended. A series without an end is reported as never idle."""
        start = self._get_time("DTSTART")
        completed = self._get_time("COMPLETED")
        created = (self._get_time("CREATED") or start) if self.is_task else start
        report.describe(self.id, created=created)
        if completed and icalendar_status == "COMPLETED":
            report.event(self.id, "closed", completed)
        if icalendar_status == "CANCELLED":
            return
        recurrence = self._build_recurrence(start)
        if completed:
            report.describe(self.id, modified=completed)
        elif recurrence.is_unbounded():
            report.describe(self.id, idle=0)
        else:
            report.describe(self.id, modified=recurrence.compute_end_timestamp())

    def _report_location(self, report: Report) -> None:
        """Report LOCATION, unless it contains a URL, as it does for an online meeting."""
        location_name = " ".join(self._get_text("LOCATION").split())
        if location_name and "://" not in location_name:
            location_id = f"location:{location_name.lower()}"
            report.thing(location_id, "location", name=location_name)
            report.link(self.id, "location", location_id)

    def _report_participants(self, report: Report) -> None:
        for property_name, relation in _RELATIONS_BY_PARTICIPANT_PROPERTY.items():
            for participant in self._get_values(property_name):
                if "@" not in participant or participant.params.get("CUTYPE", "").upper() in ("ROOM", "RESOURCE"):
                    continue
                address = re.sub("(?i)^mailto:", "", str(participant))
                person_id = report.person(address, str(participant.params.get("CN", "")))
                report.link(self.id, relation, person_id)

    def _build_recurrence(self, start: date | None) -> Recurrence:
        end_candidates = [start, self._get_time("DTEND"), self._get_time("DUE")]
        if start:
            end_candidates += [start + duration.dt for duration in self._get_values("DURATION")]
        end = max(filter(None, end_candidates), key=to_timestamp, default=None)
        duration = timedelta(seconds=to_timestamp(end) - to_timestamp(start)) if start and end else timedelta()
        # An unparsable EXDATE is ignored, which can only make the entry end later.
        has_valid_exclusions = all(property_name != "EXDATE" for property_name, _ in self._properties.errors)
        return Recurrence(
            start=start or end,
            duration=duration,
            rules=self._get_values("RRULE"),
            additions=self._get_dates("RDATE"),
            exclusions=self._get_dates("EXDATE") if has_valid_exclusions else [],
        )

    def _iter_attachment_references(self) -> Iterator[str]:
        """Yield a path for each link to a local file, and a content reference for each inline attachment."""
        for attachment in (*self._get_values("ATTACH"), *self._get_values("URL")):
            if not isinstance(attachment, str):
                yield build_content_reference(attachment.bytes)
            elif path := parse_local_path(attachment):
                yield path

    def _get_values(self, property_name: str) -> list[Any]:
        """Return one `icalendar` value for each occurrence of the property."""
        values = self._properties.get(property_name, [])
        return values if isinstance(values, list) else [values]

    def _get_dates(self, property_name: str) -> list[Any]:
        """Return all dates, datetimes and periods in a list-valued property."""
        return [value.dt for date_list in self._get_values(property_name) for value in date_list.dts]

    def _get_text(self, property_name: str) -> str:
        """Return the property's first value, or "" if it is absent."""
        values = self._get_values(property_name)
        return str(values[0]).strip() if values else ""

    def _get_time(self, property_name: str) -> date | None:
        """Return the property's first value that is a date or a datetime, or None."""
        for value in self._get_values(property_name):
            time = getattr(value, "dt", None)
            if isinstance(time, date):
                return time
        return None
