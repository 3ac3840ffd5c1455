"""The request and the result of an extraction, and the limits that all parsers share."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

MAX_TEXT_LENGTH = 200_000
MAX_OCR_PAGE_COUNT = 10  # of one file


class ExtractionStatus(StrEnum):
    OK = "ok"
    NEEDS_OCR = "needs_ocr"  # a scan or a picture of a document, while OCR is not allowed or not installed
    NO_TEXT = "no_text"  # an empty file, an unsupported format, or a picture that is no document
    UNREADABLE = "unreadable"  # transient: a cloud placeholder, an I/O error or a broken installation
    FAILED = "failed"  # malformed or encrypted content


@dataclass(frozen=True)
class ExtractionRequest:
    source_path: str  # a path or a byte range, as `content_reader` reads it
    file_format: str  # a lower-case extension, "email" or "page"
    allow_ocr: bool = False


@dataclass(frozen=True)
class ExtractionResult:
    """With `NEEDS_OCR`, `text` has what is readable without OCR, such as the body of a mail with a scan attached."""

    status: ExtractionStatus
    text: str = ""
    page_count: int | None = None  # of the whole file; None if the format has no fixed pages
    error_message: str = ""
    is_complete: bool = True  # false if a limit was reached, or a scanned page was not read
    sent_time: float | None = None  # of a message, in seconds since the epoch


class ContentError(Exception):
    """The content is malformed or encrypted. The message is shown to the user after the file's name."""


def join_texts(texts: Iterable[str]) -> str:
    """Join `texts` with line breaks, and consume no more of them than `MAX_TEXT_LENGTH` requires."""
    consumed_texts = []
    total_length = 0
    for text in texts:
        consumed_texts.append(text)
        total_length += len(text)
        if total_length >= MAX_TEXT_LENGTH:
            break
    return "\n".join(consumed_texts)
