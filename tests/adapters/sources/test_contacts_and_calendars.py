"""Tests the sources `contacts`, `calendar` and `context`."""

import mailbox
import time
from datetime import UTC, datetime

import pytest
from support.filesystem import SECONDS_PER_DAY

from ebbtide.engine.formatting import format_timestamp

OFFICE_TIME_ZONE = """\
BEGIN:VTIMEZONE
TZID:Office
BEGIN:STANDARD
DTSTART:19700101T000000
TZOFFSETFROM:+0530
TZOFFSETTO:+0530
END:STANDARD
END:VTIMEZONE"""

# It has a custom time zone, a room among its attendees, a folded line, and an alarm with its own attendee.
MEETING_TEMPLATE = """\
BEGIN:VEVENT
UID:a
SUMMARY:Review\\, final
DTSTART;TZID=Office:20200101T053000
ATTACH:{attachment_uri}
LOCATION:Lisbon
ORGANIZER;CN=Ann:MAILTO:Ann@x.org
ATTENDEE;CUTYPE=ROOM:mailto:room@x.org
ATTENDEE:mai
 lto:bo@x.org
BEGIN:VALARM
ATTENDEE:mailto:pager@x.org
SUMMARY:Alarm
END:VALARM
END:VEVENT"""

INLINE_ATTACHMENT = "ATTACH;ENCODING=BASE64;VALUE=BINARY:aW5saW5l"  # decodes to b"inline"


def build_vcard(*lines):
    return "\r\n".join(["BEGIN:VCARD", "VERSION:3.0", *lines, "END:VCARD", ""])


def build_component(name, *lines):
    return "\n".join([f"BEGIN:{name}", *lines, f"END:{name}"])


def build_calendar(*components):
    lines = "\n".join(components).split("\n")
    return "\r\n".join(["BEGIN:VCALENDAR", "VERSION:2.0", *lines, "END:VCALENDAR", ""])


def get_utc_timestamp(year, month, day):
    return datetime(year, month, day, tzinfo=UTC).timestamp()


def get_author_ids(inspector):
    return {inspector.get_related_ids(message_id, "author")[0] for message_id in inspector.decisions_by_id}


@pytest.fixture
def inbox_path(home_directory):
    """An mbox file with one message from each of Ann's two addresses."""
    path = home_directory / "inbox"
    inbox = mailbox.mbox(path)
    inbox.add("From: Annie <ann@work.org>\nSubject: from work\n\n.")
    inbox.add("From: ann@home.org\nSubject: from home\n\n.")
    inbox.close()
    return path


def test_contact_merges_and_unmerges_addresses(read_sources, cli, write_file, inbox_path):
    assert len(get_author_ids(read_sources("mail", inbox_path))) == 2
    cli("hold", "add", "--when", 'author.id == "ann@work.org"')

    card = build_vcard("FN:Ann Lee", "EMAIL:ann@home.org", "EMAIL:ANN@work.org", "CATEGORIES:Friends")
    address_book = write_file("book.vcf", card)
    inspector = read_sources("contacts", address_book)
    (ann_id,) = get_author_ids(inspector)
    assert inspector.get_field(ann_id, "name") == "Ann Lee"
    assert inspector.get_field(ann_id, "role") == "friend"
    for message_id in inspector.decisions_by_id:
        assert "on hold" in cli("explain", message_id).unwrapped_stdout

    # The context file overrides the role only while it is a source.
    context_file = write_file("context.yaml", "roles: {Boss: ann@work.org}")
    assert read_sources("context", context_file).get_field(ann_id, "role") == "boss"
    cli("sources", "remove", context_file)
    assert read_sources().get_field(ann_id, "role") == "friend"

    address_book.write_text(build_vcard("FN:Ann Lee", "EMAIL:ann@home.org"))
    inspector = read_sources()
    assert len(get_author_ids(inspector)) == 2
    assert inspector.get_field("ann@work.org", "name") == "Annie"
    assert inspector.get_field("ann@home.org", "role") is None


def test_groups_and_shared_address_around_truncated_card(read_sources, write_file):
    cards = [
        build_vcard("FN:Ann Lee", "UID:urn:uuid:A1", "EMAIL:lees@x.org", "EMAIL:ann@x.org", "PHOTO;ENCODING=b:%%%"),
        build_vcard("FN:Bo Lee", "EMAIL:lees@x.org", "EMAIL:bo@x.org", "ROLE:Dentist"),
        "BEGIN:VCARD\r\nFN:Cut off\r\n",
        build_vcard("FN:Familie", "X-ADDRESSBOOKSERVER-KIND:group", "X-ADDRESSBOOKSERVER-MEMBER:urn:uuid:a1"),
    ]
    inspector = read_sources("contacts", write_file("book.vcf", "".join(cards)))
    assert inspector.get_field("ann@x.org", "role") == "family"
    assert inspector.get_field("bo@x.org", "role") == "dentist"
    assert inspector.get_related_ids("lees@x.org", "same_as") == []
    assert inspector.get_related_ids("lees@x.org", "aliases") == []
    assert "skipped 1 damaged record" in inspector.notices
    assert "line 16" in inspector.notices


def test_vcard_encodings(read_sources, home_directory):
    cards = [
        build_vcard("N;CHARSET=ISO-8859-2;ENCODING=QUOTED-PRINTABLE:Dvo=F8=E1k;Anton=\r\n=EDn", "item1.EMAIL:d@x.org"),
        build_vcard("FN:Zo\xeb", "EMAIL;PREF;INTERNET:z@x.org"),
    ]
    latin1_path = home_directory / "latin1.vcf"
    latin1_path.write_bytes("".join(cards).encode("latin-1"))
    utf16_path = home_directory / "utf16.vcf"
    utf16_path.write_bytes(build_vcard("FN:李", "EMAIL:li@x.org").encode("utf-16"))
    inspector = read_sources("contacts", latin1_path, "contacts", utf16_path)
    assert inspector.get_field("d@x.org", "name") == "Antonín Dvořák"
    assert inspector.get_field("z@x.org", "name") == "Zoë"
    assert inspector.get_field("li@x.org", "name") == "李"
    assert "damaged" not in inspector.notices


def test_occasion_is_reported_then_retracted(read_sources, document_tree, write_file):
    agenda = document_tree.create_file("Tagesordnung ü.pdf", age_days=2000)
    meeting = MEETING_TEMPLATE.format(attachment_uri=agenda.as_uri())
    task = build_component("VTODO", "UID:t")
    calendar_file = write_file("c.ics", build_calendar(OFFICE_TIME_ZONE, meeting, task))
    inspector = read_sources("folder", document_tree.root, "calendar", calendar_file)
    assert inspector.get_id_by_name("Review, final") == "calendar:a"
    assert inspector.get_related_ids(agenda, "occasion") == ["calendar:a"]
    assert inspector.get_field("calendar:a", "created") == get_utc_timestamp(2020, 1, 1)
    assert inspector.get_related_ids("calendar:a", "author") == ["ann@x.org"]
    assert inspector.get_related_ids("calendar:a", "shared_with") == ["bo@x.org"]
    assert inspector.get_related_ids("calendar:a", "location") == ["location:lisbon"]
    assert "damaged" not in inspector.notices

    calendar_file.write_text(build_calendar(task))
    inspector = read_sources()
    assert inspector.list_ids_by_kind("occasion") == []
    assert inspector.get_related_ids(agenda, "occasion") == []


def test_recurring_events_next_to_invalid_event(read_sources, write_file):
    start_in_windows_zone = "DTSTART;TZID=W. Europe Standard Time:20200701T020000"
    calendar = build_calendar(
        build_component("VEVENT", "UID:bounded", start_in_windows_zone, "RRULE:FREQ=DAILY;COUNT=3"),
        build_component("VEVENT", "UID:invalid", "DTSTART:soon"),
        build_component("VEVENT", "UID:unbounded", "DTSTART;VALUE=DATE:20200101", "RRULE:FREQ=WEEKLY"),
    )
    calendar_file = write_file("c.ics", calendar)
    inspector = read_sources("calendar", calendar_file)
    assert inspector.get_field("calendar:bounded", "modified") == get_utc_timestamp(2020, 7, 3)
    assert inspector.get_field("calendar:unbounded", "idle") == 0
    assert "skipped 1 damaged record" in inspector.notices

    calendar_file.write_text(build_calendar(build_component("VTODO", "UID:t")))
    assert read_sources().list_ids_by_kind("occasion") == []


def test_task_is_completed_then_reopened(read_sources, document_tree, write_file):
    bill = document_tree.create_file("bill.pdf", age_days=2000, content=b"inline")
    completed_task = build_component("VTODO", "UID:t", INLINE_ATTACHMENT, "COMPLETED:20210101T000000Z")
    calendar_file = write_file("c.ics", build_calendar(completed_task))
    inspector = read_sources("folder", document_tree.root, "calendar", calendar_file)
    assert inspector.get_related_ids(bill, "task") == ["calendar:t"]
    assert inspector.get_field("calendar:t", "status") == "done"
    assert inspector.get_event_times("calendar:t", "closed") == [get_utc_timestamp(2021, 1, 1)]

    calendar_file.write_text(build_calendar(build_component("VTODO", "UID:t", INLINE_ATTACHMENT)))
    inspector = read_sources()
    assert inspector.get_field("calendar:t", "status") == "open"
    assert inspector.get_event_times("calendar:t", "closed") == []


def test_project_is_closed_then_reopened(read_sources, document_tree, write_file, cli):
    cli("init", "--scenario", "professional", "--yes")
    paper_id = str(document_tree.create_file("Atlas/deep/paper.pdf", age_days=600))
    project_directory = document_tree / "Atlas"
    context_file = write_file(
        "context.yaml", f"projects:\n  Atlas: {{folders: {project_directory}, closed: 30 June 2024}}"
    )
    inspector = read_sources("folder", document_tree.root, "context", context_file)
    assert inspector.decisions_by_id[paper_id]["action"] == "archive"

    yesterday = format_timestamp(time.time() - SECONDS_PER_DAY)
    for project_settings in (f"closed: {yesterday}", "closed: 2024-06-30, status: Active", "status: open"):
        context_file.write_text(f"projects:\n  Atlas: {{folders: [{project_directory}], {project_settings}}}")
        assert read_sources().decisions_by_id[paper_id]["action"] == "keep"


def test_project_membership_follows_directory(read_sources, document_tree, write_file):
    document_tree.create_file("Atlas/deep/paper.pdf", age_days=600)
    context_file = write_file("context.yaml", f"projects: {{Atlas: {{folders: [{document_tree / 'Atlas'}]}}}}")
    read_sources("folder", document_tree.root, "context", context_file)

    new_file = document_tree.create_file("Atlas/new.txt")
    assert read_sources().get_related_ids(new_file, "project") == ["atlas"]

    moved_file = new_file.rename(document_tree / "out.txt")
    assert read_sources().get_related_ids(moved_file, "project") == []


@pytest.mark.parametrize(
    ("content", "expected_error"),
    [
        ("project: {}", "did you mean 'projects'"),
        ("projects: {A: {closed: 01/02/2024}}", "context.yaml:1:"),
        ("roles: {boss: Ann}", "'Ann' is not a valid mail address"),
    ],
)
def test_invalid_context_file_is_rejected(cli, write_file, content, expected_error):
    result = cli("sources", "add", "context", write_file("context.yaml", content), expect=2)
    assert expected_error in result.stderr


def test_missing_project_directory_blocks_moves(read_sources, document_tree, write_file):
    paper = document_tree.create_file("Atlas/paper.pdf", age_days=2000)
    context_file = write_file("c.yaml", f"projects: {{Atlas: {{folders: {paper.parent}, status: on hold}}}}")
    inspector = read_sources("folder", document_tree.root, "context", context_file)
    assert inspector.decisions_by_id[str(paper)]["action"] == "keep"
    for options in (("--scenario", "professional"), ("--at", format_timestamp(time.time() - SECONDS_PER_DAY))):
        assert document_tree.create_plan(*options)["Atlas/paper.pdf"]["action"] == "keep"

    paper.parent.rename(document_tree / "Renamed")
    inspector = read_sources(expect=1)
    assert "Atlas is missing" in inspector.notices
    assert inspector.decisions_by_id[str(document_tree / "Renamed/paper.pdf")]["action"] == "keep"


def test_protective_role_overrides_other_roles(read_sources, write_file):
    context_file = write_file("c.yaml", "roles: {Chef: a@x.org, colleague: [a@x.org, b@x.org, c@x.org]}")
    family_card = build_vcard("FN:B", "EMAIL:b@x.org", "CATEGORIES:Family")
    custom_role_card = build_vcard("FN:B", "EMAIL:b@x.org", "ROLE:x")
    address_book = write_file("b.vcf", family_card + custom_role_card)
    inspector = read_sources("context", context_file, "contacts", address_book)
    assert inspector.get_field("a@x.org", "role") == "boss"
    assert inspector.get_field("b@x.org", "role") == "family"
    assert inspector.get_field("c@x.org", "role") == "colleague"


def test_emptied_file_is_offline(read_sources, write_file):
    context_file = write_file("c.yaml", "roles: {boss: a@x.org}")
    read_sources("context", context_file)
    context_file.write_text("")
    inspector = read_sources(expect=1)
    assert "is empty now" in inspector.notices
    assert inspector.get_field("a@x.org", "role") == "boss"


def test_sample_vcards_and_calendars(read_sources, shared_directory):
    samples = shared_directory / "data/formats"
    inspector = read_sources("contacts", samples / "vcard", "calendar", samples / "icalendar")
    assert "damaged" not in inspector.notices
    assert inspector.get_field("asmithk@gmail.com", "name") == "Arnold Smith"
    assert inspector.get_related_ids("additional-email2@company.com", "same_as") == ["doe.john@hotmail.com"]
    assert inspector.get_related_ids(inspector.get_id_by_name("Orthodox Christmas"), "location") == ["location:russia"]
