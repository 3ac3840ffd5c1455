"""Implements the `mail` source, which reads Maildir directories, mbox files and single messages."""

import glob
import os
import zlib
from collections.abc import Iterator
from enum import Enum, auto

from ebbtide.adapters.sources.mail import mbox
from ebbtide.adapters.sources.mail.message import Message
from ebbtide.adapters.sources.mail.threads import report_threads
from ebbtide.adapters.sources.reader import Reader, Report, Unit
from ebbtide.adapters.sources.units import MAX_READ_BYTES
from ebbtide.adapters.targets.content_reader import format_byte_range_path
from ebbtide.engine.formatting import format_size
from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.schema import SECONDS_PER_DAY

_MAIL_EXTENSIONS = (".eml", ".mbox", ".mbx", ".mbs", ".mbox.txt")
# Mail clients store these indexes and settings next to the messages.
_AUXILIARY_PATH_SUFFIXES = (
    ".msf",
    ".dat",
    ".sqlite",
    ".db",
    ".json",
    ".html",
    ".lock",
    ".index",
    ".log",
    ".cache",
    ".ids",
    ".cmeta",
    ".ibex.index.data",
    ".plist",
    "/table_of_contents",
    "/subscriptions",
    "/maildirfolder",
    "/maildirsize",
)
_MAILDIR_MESSAGE_DIRECTORIES = ("/cur", "/new")
_MAILDIR_FLAGS_SEPARATOR = ":2,"  # precedes the flags in the file name of a message
_MAX_MAILDIR_SUFFIX_LENGTH = 10  # of that separator and the flags together
_FORMAT_PROBE_BYTES = 1024
_EXTENDED_FORMAT_PROBE_BYTES = 1_000_000  # for a file whose path indicates mail

_STANDARD_MAIL_DIRECTORIES = (
    "~/Maildir",
    "~/Mail",
    "~/.mail",
    "~/.local/share/evolution/mail/local",
    "~/.local/share/local-mail",
)
_THUNDERBIRD_DIRECTORY_GLOBS = (
    ".thunderbird",
    "snap/thunderbird/common/.thunderbird",
    ".var/app/*[Tt]hunderbird/.thunderbird",
)


class _FileFormat(Enum):
    MAILDIR_MESSAGE = auto()
    SINGLE_MESSAGE = auto()
    MBOX = auto()


class MailSource(Reader):
    """Reports each message as a document, and each thread as a collection."""

    owns_documents = True
    container_description = "a mailbox"
    identity_field = internal_fields.MESSAGE_ID_HASH
    parser_version = 1
    supplied_fields = ("author", "shared_with", "attached_to", "part_of", "flags", "create events")

    def is_input_path(self, path: str) -> bool:
        """Exclude the auxiliary files of mail clients, and messages that are still in a Maildir's `tmp`."""
        if _MAILDIR_FLAGS_SEPARATOR in path[-_MAX_MAILDIR_SUFFIX_LENGTH:]:
            return True
        directory, _, file_name = path.rpartition("/")
        if file_name.startswith((".", "dovecot")):
            return False
        if path.lower().endswith(_AUXILIARY_PATH_SUFFIXES) and not directory.endswith(_MAILDIR_MESSAGE_DIRECTORIES):
            return False
        is_being_delivered = directory.endswith("/tmp") and os.path.isdir(f"{directory.removesuffix('/tmp')}/cur")
        return not is_being_delivered

    def read(self, unit: Unit, report: Report) -> None:
        match _detect_file_format(unit):
            case _FileFormat.MAILDIR_MESSAGE:
                file_name = unit.path.rpartition("/")[2]
                self._read_message_file(unit, report, maildir_flags=file_name.partition(_MAILDIR_FLAGS_SEPARATOR)[2])
            case _FileFormat.SINGLE_MESSAGE:
                self._read_message_file(unit, report, maildir_flags=None)
            case _FileFormat.MBOX:
                self._read_mbox(unit, report)

    def has_expected_format(self, unit: Unit) -> bool:
        """Check the content of the file, because a mailbox can have any name."""
        return not unit.size or _detect_file_format(unit) is not None

    def can_resume(self, unit: Unit) -> bool:
        """Return whether the data after `unit.start_offset` is empty or starts a new message."""
        with unit.open() as file:
            head = file.read(_FORMAT_PROBE_BYTES)
        return not head or mbox.starts_with_separator(head)

    def finalize_report(self, report: Report) -> None:
        report_threads(self.space, report)

    @classmethod
    def discover(cls) -> Iterator[str]:
        yield from _STANDARD_MAIL_DIRECTORIES
        escaped_home_directory = glob.escape(os.path.expanduser("~"))
        for directory_glob in _THUNDERBIRD_DIRECTORY_GLOBS:
            yield from sorted(glob.glob(f"{escaped_home_directory}/{directory_glob}/*/*Mail"))

    def _read_message_file(self, unit: Unit, report: Report, maildir_flags: str | None) -> None:
        message = Message(unit.read())
        file_fields = unit.file_fields
        now = self.scan_context.now
        sent_time = message.parse_sent_time(now + SECONDS_PER_DAY) or min(file_fields[internal_fields.MTIME], now)
        message.add_to_report(report, unit.path, sent_time, maildir_flags)
        report.describe(unit.path, **file_fields)

    def _read_mbox(self, unit: Unit, report: Report) -> None:
        """Report the messages from `unit.start_offset` on, and set `report.cursor` to the end of the file."""
        states = self.space.get_text_column(internal_fields.STATE)
        # When reading resumes, the messages before the offset keep their ids.
        existing_rows_by_id = self.space.ids.codes_by_value if unit.start_offset else {}
        allocated_ids: set[str] = set()

        def allocate_id(message: Message) -> str:
            """Reserve an unused id. Messages with identical headers get the suffixes -2, -3 and so on."""
            id_stem = f"{unit.path}/{message.header_digest}"
            thing_id = f"{id_stem}.eml"
            copy_number = 1
            # An empty state means that the message is present.
            while thing_id in allocated_ids or (
                thing_id in existing_rows_by_id and not states[existing_rows_by_id[thing_id]]
            ):
                copy_number += 1
                thing_id = f"{id_stem}-{copy_number}.eml"
            allocated_ids.add(thing_id)
            return thing_id

        with unit.open() as file:
            for offset, content in mbox.split_messages(file, MAX_READ_BYTES):
                with report.record(f"the message at byte {offset:,}"):
                    if content is None:
                        raise ValueError(f"the message exceeds the size limit of {format_size(MAX_READ_BYTES)}")
                    message = Message(content)
                    if message.is_expunged:
                        continue
                    thing_id = allocate_id(message)
                    sent_time = message.parse_sent_time(self.scan_context.now + SECONDS_PER_DAY)
                    message.add_to_report(report, thing_id, sent_time, maildir_flags=None)

                    # The message is not a file, so its sent time and checksum stand in for the mtime and ctime.
                    checksum = zlib.crc32(content)
                    file_fields = {
                        internal_fields.BYTE_RANGE: format_byte_range_path(unit.path, offset, len(content), checksum),
                        internal_fields.INODE: 0,
                        "size": len(content),
                        internal_fields.MTIME: sent_time or 0,
                        internal_fields.CTIME: checksum,
                    }
                    report.describe(thing_id, **file_fields)
            report.cursor = file.tell()


def _detect_file_format(unit: Unit) -> _FileFormat | None:
    """Return the mail format of the file, judged by its path and then its content, or None if it is not mail."""
    directory, _, file_name = unit.path.rpartition("/")
    if _MAILDIR_FLAGS_SEPARATOR in file_name:
        return _FileFormat.MAILDIR_MESSAGE
    if directory.endswith(_MAILDIR_MESSAGE_DIRECTORIES) and _is_maildir(directory.rpartition("/")[0]):
        return _FileFormat.MAILDIR_MESSAGE
    if file_name.lower().endswith(".eml"):
        return _FileFormat.SINGLE_MESSAGE

    path_indicates_mail = (
        unit.path == unit.root
        or file_name.lower().endswith(_MAIL_EXTENSIONS)
        or os.path.exists(f"{unit.path}.msf")  # Thunderbird's index
    )
    with unit.open() as file:
        head = file.read(_EXTENDED_FORMAT_PROBE_BYTES if path_indicates_mail else _FORMAT_PROBE_BYTES)
    if unit.start_offset or mbox.starts_with_separator(head) or (path_indicates_mail and mbox.contains_separator(head)):
        return _FileFormat.MBOX
    if head and (path_indicates_mail or file_name.isdecimal()):  # MH mailboxes number their message files
        return _FileFormat.SINGLE_MESSAGE
    return None


def _is_maildir(directory: str) -> bool:
    return os.path.isdir(f"{directory}/cur") and os.path.isdir(f"{directory}/new")
