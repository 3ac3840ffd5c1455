"""Tests the end time of recurring calendar entries."""

from datetime import datetime

import pytest

START = "DTSTART:20200106T100000Z"
THREE_DAYS = "RRULE:FREQ=DAILY;COUNT=3"


@pytest.mark.parametrize(
    ("lines", "expected_end"),
    [
        ([START, THREE_DAYS, "DURATION:PT2H"], "2020-01-08T12:00Z"),
        ([START, THREE_DAYS, "RDATE:20210301T100000Z,20200501T100000Z"], "2021-03-01T10:00Z"),
        ([START, THREE_DAYS, "RDATE;VALUE=PERIOD:20210301T100000Z/PT5H"], "2021-03-01T15:00Z"),
        ([START, THREE_DAYS, "EXDATE:20200108T100000Z", "EXDATE:20200107T100000Z"], "2020-01-06T10:00Z"),
        ([START, THREE_DAYS, "EXDATE;TZID=Europe/Berlin:20200108T110000"], "2020-01-07T10:00Z"),
        ([START, THREE_DAYS, "EXDATE;VALUE=DATE:20200108"], "2020-01-07T10:00Z"),
        ([START, THREE_DAYS, "EXDATE:soon"], "2020-01-08T10:00Z"),
        ([START, THREE_DAYS, "EXDATE:", "RDATE:"], "2020-01-08T10:00Z"),
        ([START, "RRULE:FREQ=DAILY;COUNT=1", "EXDATE:20200106T100000Z"], "2020-01-06T10:00Z"),
        ([START, "RRULE:FREQ=WEEKLY;UNTIL=20200120", "EXDATE:20200120T100000Z"], "2020-01-13T10:00Z"),
        ([START, "RRULE:FREQ=WEEKLY;UNTIL=20200120", "EXDATE:20200113T100000Z"], "2020-01-20T10:00Z"),
        ([START, "RRULE:FREQ=WEEKLY;UNTIL=20200120T100000Z", "RDATE:20200601T100000Z"], "2020-06-01T10:00Z"),
        ([START, "RDATE:20200201T100000Z,20200301T100000Z", "EXDATE:20200301T100000Z"], "2020-02-01T10:00Z"),
        (["DTSTART;VALUE=DATE:20200106", THREE_DAYS, "EXDATE;VALUE=DATE:20200108"], "2020-01-07T00:00Z"),
    ],
)
def test_entry_ends_with_last_occurrence(read_sources, write_file, lines, expected_end):
    calendar_lines = ["BEGIN:VCALENDAR", "BEGIN:VEVENT", "UID:a", *lines, "END:VEVENT", "END:VCALENDAR", ""]
    inspector = read_sources("calendar", write_file("a.ics", "\r\n".join(calendar_lines)))
    assert inspector.get_field("calendar:a", "modified") == datetime.fromisoformat(expected_end).timestamp()
