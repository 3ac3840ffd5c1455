"""Reports one email message: its sender, recipients, flags, thread headers and attachments."""

import re
from contextlib import suppress
from email.utils import getaddresses, parsedate_to_datetime
from hashlib import blake2b

from fast_mail_parser import DecodeError

from ebbtide.adapters.sources.mail.gmail_labels import parse_gmail_labels
from ebbtide.adapters.sources.mail.mime import parse_message, walk_parts
from ebbtide.adapters.sources.report import Report, build_content_reference
from ebbtide.engine.space import internal_fields

type _NameAndAddress = tuple[str, str]

_FLAGS_BY_MAILDIR_LETTER = {"S": "seen", "R": "replied", "F": "flagged", "P": "forwarded", "T": "deleted", "D": "draft"}
# These letters appear in the Status and X-Status headers.
_FLAGS_BY_STATUS_LETTER = {"R": "seen", "A": "replied", "F": "flagged", "D": "deleted", "T": "draft"}
_MOZILLA_EXPUNGED_BIT = 0x8
_FLAGS_BY_MOZILLA_BIT = {
    0x1: "seen",
    0x2: "replied",
    0x4: "flagged",
    _MOZILLA_EXPUNGED_BIT: "deleted",
    0x1000: "forwarded",
}
_TAGS_BY_MOZILLA_KEYWORD = {
    "$label1": "important",
    "$label2": "work",
    "$label3": "personal",
    "$label4": "todo",
    "$label5": "later",
}
_SPAM_FILTER_KEYWORDS = ("junk", "nonjunk")
_IDENTITY_HEADERS = ("message-id", "date", "from", "to", "subject")  # hashed in this order into stored ids
_MESSAGE_ID = re.compile(r"<([^<>]+)>")
_UTF8_BOM = b"\xef\xbb\xbf"
_MAX_RECIPIENTS = 200
_MIN_PLAUSIBLE_TIMESTAMP = 3e8  # July 1979


class Message:
    """A parsed email message. The constructor raises `ValueError` if `content` is not one."""

    def __init__(self, content: bytes) -> None:
        self._content = content.removeprefix(_UTF8_BOM)
        self._parsed = parse_message(self._content)
        self._headers = {name.lower(): values[0] for name, values in self._parsed.headers.items()}
        if self._headers.keys().isdisjoint(_IDENTITY_HEADERS):
            raise ValueError("not an email message: no From, To, Date, Subject or Message-ID header")

    @property
    def header_digest(self) -> str:
        """A digest that identifies the message regardless of its flags and its offset in an mbox file."""
        header_values = (self._headers.get(name, "") for name in _IDENTITY_HEADERS)
        return blake2b("\n".join(header_values).encode(), digest_size=8).hexdigest()

    @property
    def is_expunged(self) -> bool:
        """Whether Thunderbird has deleted or moved the message. It stays in the mbox file until that is compacted."""
        return bool(self._mozilla_status & _MOZILLA_EXPUNGED_BIT)

    @property
    def _mozilla_status(self) -> int:
        status = self._headers.get("x-mozilla-status", "").strip()
        return int(status, 16) if status and re.fullmatch("[0-9a-fA-F]+", status) else 0

    def parse_sent_time(self, max_timestamp: float) -> float | None:
        """Return the time of sending, or None if no header has a plausible time up to `max_timestamp`.

        The sender's clock may be wrong, so the time at which the last server received the message is the fallback.
        """
        if sent_date := self._parsed.date_parsed:
            timestamp = sent_date.timestamp()
            if _MIN_PLAUSIBLE_TIMESTAMP < timestamp <= max_timestamp:
                return timestamp
        received_date_text = self._headers.get("received", "").rpartition(";")[2]
        for date_text in (self._headers.get("date", ""), received_date_text):
            with suppress(ValueError, OverflowError):
                timestamp = parsedate_to_datetime(date_text).timestamp()
                if _MIN_PLAUSIBLE_TIMESTAMP < timestamp <= max_timestamp:
                    return timestamp
        return None

    def add_to_report(self, report: Report, thing_id: str, sent_time: float | None, maildir_flags: str | None) -> None:
        """Report the message as `thing_id`. `maildir_flags` is None unless the message is in a Maildir."""
        subject = " ".join(self._parsed.subject.split()) or "(no subject)"
        flags = self._parse_flags(maildir_flags)
        report.thing(thing_id, "email", name=subject, ext="eml", created=sent_time, flags=flags)
        report.tag(thing_id, self._parse_tags())

        sender_id = ""
        for name, address in reversed(self._parse_addresses("from")):  # ends with the first author, who is the sender
            sender_id = report.person(address, name)
            report.link(thing_id, "author", sender_id)
        recipients = [*self._parse_addresses("to"), *self._parse_addresses("cc"), *self._parse_addresses("bcc")]
        for name, address in recipients[:_MAX_RECIPIENTS]:
            report.link(thing_id, "shared_with", report.person(address, name))
        if sent_time:
            report.event(thing_id, "create", sent_time, sender_id)

        report.describe(thing_id, **self._build_thread_fields())
        if self._parsed.attachments or len(self._parsed.text_plain) + len(self._parsed.text_html) > 1:
            self._report_attachments(report, thing_id)

    def _build_thread_fields(self) -> dict[str, float | None]:
        """Return the hashed ids of this message, of its parent and of the root of its thread."""
        message_ids = _MESSAGE_ID.findall(self._headers.get("message-id", "")) or [self.header_digest]
        ancestor_ids = _MESSAGE_ID.findall(self._headers.get("references", ""))
        parent_ids = _MESSAGE_ID.findall(self._headers.get("in-reply-to", "")) or ancestor_ids[-1:]
        return {
            internal_fields.MESSAGE_ID_HASH: _hash_first_message_id(message_ids),
            internal_fields.PARENT_MESSAGE_ID_HASH: _hash_first_message_id(parent_ids),
            internal_fields.ROOT_MESSAGE_ID_HASH: _hash_first_message_id(ancestor_ids[:-1]),
        }

    def _report_attachments(self, report: Report, thing_id: str) -> None:
        """Report a content reference for each attachment, including those of forwarded messages."""
        for mime_part in walk_parts(self._content, self._parsed):
            has_text_type = mime_part.content_type.startswith("text/")
            try:
                is_attachment = mime_part.filename or not (has_text_type or mime_part.is_message)
                content = mime_part.content if is_attachment else None
            except DecodeError:
                report.skip(f"attachment {mime_part.filename!r}", "the content cannot be decoded")
                continue
            if not content:
                continue
            content_variants = [content]
            if has_text_type and b"\0" not in content:  # a binary part without a Content-Type defaults to text
                # A text attachment is saved with the line endings of the system that saves it.
                unix_content = content.replace(b"\r\n", b"\n")
                content_variants = list({content, unix_content, unix_content.replace(b"\n", b"\r\n")})
            for variant in content_variants:
                report.refer(thing_id, "attachments", build_content_reference(variant))

    def _parse_addresses(self, header_name: str) -> list[_NameAndAddress]:
        """Return the entries of an address header. Addresses without a domain count only if there are no others."""
        if header_name not in self._headers:
            return []
        mailboxes = [self._parsed.from_] if header_name == "from" else getattr(self._parsed, header_name)
        entries = [(mailbox.display_name or "", mailbox.address) for mailbox in mailboxes if mailbox]

        # Old clients wrote "ann@example.org (Ann)", or no domain, or "Lee, Ann <ann@example.org>" without quotes.
        raw_header = self._headers[header_name]
        has_name_in_comment = entries and not entries[0][0] and raw_header.rstrip().endswith(")")
        has_comma_in_sender = header_name == "from" and "," in raw_header
        if not entries or has_name_in_comment or has_comma_in_sender:
            entries = [*getaddresses([raw_header]), *entries]
        entries_with_domain = [(name, address) for name, address in entries if "@" in address]
        return entries_with_domain or [(name, address) for name, address in entries if address.strip()]

    def _parse_flags(self, maildir_flags: str | None) -> list[str]:
        headers = self._headers
        if maildir_flags is not None:
            flags = [_FLAGS_BY_MAILDIR_LETTER[letter] for letter in maildir_flags if letter in _FLAGS_BY_MAILDIR_LETTER]
        else:
            status_letters = headers.get("status", "") + headers.get("x-status", "")
            mozilla_status = self._mozilla_status
            flags = [flag for letter, flag in _FLAGS_BY_STATUS_LETTER.items() if letter in status_letters]
            flags += [flag for bit, flag in _FLAGS_BY_MOZILLA_BIT.items() if mozilla_status & bit]
        if "x-gmail-labels" in headers:
            flags += parse_gmail_labels(headers["x-gmail-labels"]).flags
        if "list-id" in headers or "list-unsubscribe" in headers:
            flags.append("list")
        return sorted(flags)

    def _parse_tags(self) -> list[str]:
        """Return the tags that the user assigned in Thunderbird or Gmail."""
        keywords = self._headers.get("x-mozilla-keys", "").split()
        tags = [_TAGS_BY_MOZILLA_KEYWORD.get(keyword, keyword) for keyword in keywords]
        if "x-gmail-labels" in self._headers:
            tags += parse_gmail_labels(self._headers["x-gmail-labels"]).user_labels
        return [tag for tag in tags if tag.lower() not in _SPAM_FILTER_KEYWORDS]


def _hash_first_message_id(message_ids: list[str]) -> float | None:
    """Return a 48-bit hash of the first id, which a float represents exactly, or None if there is no id."""
    if not message_ids:
        return None
    return int.from_bytes(blake2b(message_ids[0].encode(), digest_size=6).digest())
