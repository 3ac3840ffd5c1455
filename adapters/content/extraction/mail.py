"""Extracts the text of a MIME message and of its attachments."""

import io
import mimetypes
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO

from fast_mail_parser import DecodeError, PyLazyAttachment, PyLazyMail

from ebbtide.adapters.content.extraction import formats
from ebbtide.adapters.content.extraction.extractor import extract_from_file
from ebbtide.adapters.content.extraction.markup import convert_html_to_text
from ebbtide.adapters.content.extraction.results import ExtractionResult, ExtractionStatus, join_texts
from ebbtide.adapters.sources.mail.mime import parse_message

_MAX_ATTACHMENT_COUNT = 50  # in all, including attached messages and their attachments
_MAX_OCR_ATTACHMENT_COUNT = 3


def extract_mail(file: BinaryIO, *, use_ocr: bool) -> ExtractionResult:
    """Return the subject, the participants, the attachment names, the body and the text of the attachments.

    A malformed attachment is skipped.
    """
    reader = _MailReader(use_ocr=use_ocr)
    message = parse_message(file.read())
    text = join_texts(reader.generate_texts(message))
    needs_ocr = reader.scan_count > 0 and not use_ocr
    status = ExtractionStatus.NEEDS_OCR if needs_ocr else ExtractionStatus.OK
    sent_time = message.date_parsed.timestamp() if message.date_parsed else None
    return ExtractionResult(status, text, is_complete=reader.is_complete, sent_time=sent_time)


class _MailReader:
    def __init__(self, *, use_ocr: bool) -> None:
        self.scan_count = 0
        self.is_complete = True
        self._attachment_count = 0
        self._use_ocr = use_ocr

    def generate_texts(self, message: PyLazyMail) -> Iterator[str]:
        yield message.subject
        mailboxes = (message.from_, *message.to, *message.cc)
        yield ", ".join(f"{mailbox.display_name or ''} {mailbox.address}".strip() for mailbox in mailboxes if mailbox)
        yield from (attachment.filename for attachment in message.attachments)
        has_plain_body = any(map(str.strip, message.text_plain))
        yield from message.text_plain if has_plain_body else map(convert_html_to_text, message.text_html)
        for attachment in message.attachments:
            file_format = _get_attachment_format(attachment)
            if file_format and self._attachment_count < _MAX_ATTACHMENT_COUNT:
                self._attachment_count += 1
                with suppress(DecodeError, ValueError):
                    yield from self._generate_attachment_texts(attachment.content, file_format)

    def _generate_attachment_texts(self, content: bytes, file_format: str) -> Iterator[str]:
        if file_format in formats.MAIL_FORMATS:
            yield from self.generate_texts(parse_message(content))
            return
        result = extract_from_file(io.BytesIO(content), file_format, use_ocr=False)
        if result.status is ExtractionStatus.NEEDS_OCR:
            self.scan_count += 1
            if self._use_ocr and self.scan_count <= _MAX_OCR_ATTACHMENT_COUNT:
                result = extract_from_file(io.BytesIO(content), file_format, use_ocr=True)
        if not result.is_complete or result.status in (ExtractionStatus.FAILED, ExtractionStatus.NEEDS_OCR):
            self.is_complete = False
        yield result.text


def _get_attachment_format(attachment: PyLazyAttachment) -> str | None:
    """Return the supported format that the name or else the media type of `attachment` states, if any."""
    for name in (attachment.filename, mimetypes.guess_extension(attachment.mimetype) or ""):
        _, separator, extension = name.lower().rpartition(".")
        if separator and extension in formats.SUPPORTED_FORMATS:
            return extension
    return None
