"""Times the desktop sources, and compares the mail source with a loop over `mailbox.Maildir`."""

import argparse
import base64
import json
import random
import sqlite3
import sys
import time
from contextlib import closing
from email.utils import formatdate
from functools import partial
from pathlib import Path

from source_timing import SourceSpec, benchmark_source
from timing import ROUND_COUNT, create_scratch_directory, report_speedup, run_command, run_ebbtide

_MAILBOX_LOOP_SCRIPT = """
import mailbox, sys
for message in mailbox.Maildir(sys.argv[1], create=False):
    for header_name in ("From", "To", "Cc", "Subject", "Date", "Message-ID", "In-Reply-To", "References"):
        message[header_name]
    for mime_part in message.walk():
        mime_part.get_filename()
"""
_NOW = int(time.time())
_RNG = random.Random(1)
_VOCABULARY = ["".join(_RNG.choices("abcdefghiklmnoprstu", k=_RNG.randint(2, 9))) for _ in range(5000)]
_TAGS = _VOCABULARY[:50]
_MAX_AGE_SECONDS = 10**8
_PERSON_COUNT = 500
_MESSAGES_PER_ATTACHMENT = 10
_FILES_PER_DIRECTORY = 100


def generate_text(word_count: int) -> str:
    return " ".join(_RNG.choices(_VOCABULARY, k=word_count))


def generate_timestamp() -> int:
    return _NOW - _RNG.randrange(_MAX_AGE_SECONDS)


def generate_time_text(time_format: str = "%Y-%m-%dT%H:%M:%SZ") -> str:
    return time.strftime(time_format, time.gmtime(generate_timestamp()))


def generate_email_address() -> str:
    return f"p{_RNG.randrange(_PERSON_COUNT)}@example.org"


def generate_message(index: int) -> bytes:
    """Return an email. Every second one is a reply, and some have an attachment of 10 to 100 kB."""
    sender_index = _RNG.randrange(_PERSON_COUNT)
    lines = [
        f"Received: from mx{hop}.example.org by mx.example.org; {formatdate(generate_timestamp())}" for hop in range(4)
    ]
    lines += [
        f"From: Person {sender_index} <p{sender_index}@example.org>",
        f"To: me@example.org, {generate_email_address()}",
        f"Subject: {generate_text(6)}",
        f"Date: {formatdate(generate_timestamp())}",
        f"Message-ID: <{index}@example.org>",
    ]
    if index % 2 == 1:
        parent_id = f"<{index - 1}@example.org>"
        lines += [f"In-Reply-To: {parent_id}", f"References: {parent_id}"]

    body = "\n".join(generate_text(11) for _ in range(25))
    if index % _MESSAGES_PER_ATTACHMENT == 0:
        attachment = _RNG.randbytes(_RNG.randrange(10_000, 100_000))
        lines += [
            "MIME-Version: 1.0",
            'Content-Type: multipart/mixed; boundary="b"',
            "",
            "--b",
            "",
            body,
            "--b",
            f'Content-Disposition: attachment; filename="{index}.pdf"',
            "Content-Transfer-Encoding: base64",
            "",
            base64.encodebytes(attachment).decode(),
            "--b--",
        ]
    else:
        lines += ["Content-Type: text/plain; charset=utf-8", "", body]
    return ("\n".join(lines) + "\n").encode()


def write_maildir(directory: Path, message_count: int) -> list[SourceSpec]:
    for name in ("cur", "new", "tmp"):
        (directory / name).mkdir()
    for index in range(message_count):
        (directory / f"cur/{_NOW}.M{index}.host:2,S").write_bytes(generate_message(index))
    return [SourceSpec("mail", directory)]


def write_mbox(directory: Path, message_count: int) -> list[SourceSpec]:
    mbox_path = directory / "Inbox"
    with open(mbox_path, "wb") as file:
        for index in range(message_count):
            file.write(b"From - Mon Jan  1 00:00:00 2024\n" + generate_message(index) + b"\n")
    return [SourceSpec("mail", mbox_path)]


def create_empty_files(root: Path, file_count: int, extension: str = ".pdf") -> list[Path]:
    """Create files in numbered subdirectories of `root`, and return their paths."""
    paths = []
    for index in range(file_count):
        path = root / f"{index // _FILES_PER_DIRECTORY}/{generate_text(2)} {index}{extension}"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        paths.append(path)
    return paths


def write_notes(directory: Path, note_count: int) -> list[SourceSpec]:
    paths = create_empty_files(directory / "files", note_count, extension=".md")
    for path in paths:
        front_matter = f"---\ntags: [{_RNG.choice(_TAGS)}]\n---\n"
        paragraphs = [f"{generate_text(60)} [[{_RNG.choice(paths).stem}]] #{_RNG.choice(_TAGS)}" for _ in range(5)]
        path.write_text(front_matter + "\n\n".join(paragraphs))
    return [SourceSpec("notes", directory / "files")]


def generate_calendar_event(index: int) -> str:
    start_time = generate_time_text("%Y%m%dT%H%M%S")
    attendee_lines = [f"ATTENDEE;CN=Person:mailto:{generate_email_address()}" for _ in range(3)]
    lines = [
        "BEGIN:VEVENT",
        f"UID:{index}",
        f"SUMMARY:{generate_text(4)}",
        f"DTSTART;TZID=Europe/Berlin:{start_time}",
        f"DTEND:{start_time}Z",
        f"LOCATION:Room {index % 30}",
        f"DESCRIPTION:{generate_text(40)}",
        *attendee_lines,
        "END:VEVENT",
    ]
    return "\n".join(lines) + "\n"


def write_calendar(directory: Path, event_count: int) -> list[SourceSpec]:
    events_text = "".join(generate_calendar_event(index) for index in range(event_count))
    calendar_path = directory / "c.ics"
    calendar_path.write_text(f"BEGIN:VCALENDAR\n{events_text}END:VCALENDAR\n")
    return [SourceSpec("calendar", calendar_path)]


def write_contacts(directory: Path, card_count: int) -> list[SourceSpec]:
    contacts_path = directory / "c.vcf"
    with open(contacts_path, "w") as file:
        for index in range(card_count):
            file.write(
                f"BEGIN:VCARD\nVERSION:3.0\nFN:{generate_text(2)}\n"
                f"EMAIL:p{index}@example.org\nEMAIL:p{index}@example.com\nTEL:{index}\nEND:VCARD\n"
            )
    return [SourceSpec("contacts", contacts_path)]


def write_context(directory: Path, project_count: int) -> list[SourceSpec]:
    create_empty_files(directory / "files", _FILES_PER_DIRECTORY * project_count)
    projects = {index: {"folders": f"files/{index}"} for index in range(project_count)}
    context_path = directory / "c.yaml"
    context_path.write_text(json.dumps({"projects": projects}))
    return [SourceSpec("folder", directory / "files"), SourceSpec("context", context_path)]


def write_recent_files(directory: Path, entry_count: int) -> list[SourceSpec]:
    bookmarks = []
    for path in create_empty_files(directory / "files", entry_count):
        time_attributes = " ".join(f'{name}="{generate_time_text()}"' for name in ("added", "modified", "visited"))
        bookmarks.append(f'<bookmark href="{path.as_uri()}" {time_attributes}/>')
    xbel_path = directory / "r.xbel"
    xbel_path.write_text(f"<xbel>{''.join(bookmarks)}</xbel>")
    return [SourceSpec("folder", directory / "files"), SourceSpec("recent", xbel_path)]


def write_kactivities(directory: Path, event_count: int) -> list[SourceSpec]:
    paths = create_empty_files(directory / "files", file_count=event_count // 10)
    event_rows = ((str(_RNG.choice(paths)), generate_timestamp()) for _ in range(event_count))
    database_path = directory / "database"
    with closing(sqlite3.connect(database_path)) as connection:
        connection.execute("CREATE TABLE ResourceEvent (targettedResource, start, end)")
        connection.execute("CREATE TABLE ResourceScoreCache (targettedResource, firstUpdate, lastUpdate)")
        connection.executemany("INSERT INTO ResourceEvent VALUES (?, ?, NULL)", event_rows)
        connection.commit()
    return [SourceSpec("folder", directory / "files"), SourceSpec("kactivities", database_path)]


def write_activitywatch(directory: Path, event_count: int) -> list[SourceSpec]:
    """Write window events. The title of every second one names a file."""
    paths = create_empty_files(directory / "files", file_count=event_count // 50)
    events = []
    for index in range(event_count):
        title = f"{_RNG.choice(paths).name} - Viewer" if index % 2 == 1 else f"{generate_text(5)} - Browser"
        events.append({"timestamp": generate_time_text(), "duration": 9.5, "data": {"app": "x", "title": title}})
    export_path = directory / "aw.json"
    export_path.write_text(json.dumps({"buckets": {"window": {"type": "currentwindow", "events": events}}}))
    return [SourceSpec("folder", directory / "files"), SourceSpec("activitywatch", export_path)]


def benchmark_against_mailbox(message_count: int) -> None:
    """Compare entire processes. Unlike the loop, Ebbtide also hashes the attachments, assesses, decides and stores."""
    plan_runs = []
    loop_runs = []
    with create_scratch_directory() as scratch_directory:
        maildir = scratch_directory / "box"
        maildir.mkdir()
        write_maildir(maildir, message_count)
        for round_index in range(ROUND_COUNT):
            round_directory = scratch_directory / str(round_index)
            round_directory.mkdir()
            run_ebbtide(round_directory, "sources", "add", "mail", maildir)
            plan_runs.append(run_ebbtide(round_directory, "plan"))
            loop_runs.append(run_command(round_directory, sys.executable, "-c", _MAILBOX_LOOP_SCRIPT, maildir))
    label = f"first plan of {message_count:,} messages"
    report_speedup(label, min(plan_runs).seconds, "loop over mailbox.Maildir", min(loop_runs).seconds, target_speedup=2)


_BENCHMARKS = {
    "peer": partial(benchmark_against_mailbox, message_count=20_000),
    "maildir": partial(benchmark_source, "mail", write_maildir, 20_000, "messages in a Maildir"),
    "mbox": partial(benchmark_source, "mail", write_mbox, 10_000, "messages in an mbox"),
    "notes": partial(benchmark_source, "notes", write_notes, 2000, "notes"),
    "calendar": partial(benchmark_source, "calendar", write_calendar, 2000, "events"),
    "contacts": partial(benchmark_source, "contacts", write_contacts, 1000, "cards"),
    "context": partial(benchmark_source, "context", write_context, 30, f"projects of {_FILES_PER_DIRECTORY} files"),
    "recent": partial(benchmark_source, "recent", write_recent_files, 1000, "entries"),
    "kactivities": partial(benchmark_source, "kactivities", write_kactivities, 20_000, "events"),
    "activitywatch": partial(benchmark_source, "activitywatch", write_activitywatch, 100_000, "events"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", choices=list(_BENCHMARKS), help="the benchmarks to run (default: all)")
    selected_names = parser.parse_args().names or list(_BENCHMARKS)

    for name, run_benchmark in _BENCHMARKS.items():
        if name in selected_names:
            run_benchmark()


if __name__ == "__main__":
    main()
