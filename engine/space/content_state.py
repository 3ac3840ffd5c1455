"""Defines what a space records about the content of each document. The text itself is in the store."""

import time
from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.columns import DictionaryColumn, FloatColumn, RowIndices
from ebbtide.engine.space.space import Space

NON_RECORD_PREFIX = "-"  # see `internal_fields.CONTENT_TYPE`
INCOMPLETE_TEXT_SUFFIX = "\n[…]"  # ends the cached text of a document of which some part was not read

_FINGERPRINT_FIELDS = ("size", internal_fields.MTIME, internal_fields.CTIME)
_FINGERPRINT_MULTIPLIER = np.uint64(0x2545F4914F6CDD1D)  # a large odd number, which spreads each field over all bits
_FINGERPRINT_SHIFT = np.uint64(12)  # leaves 52 bits, which a float represents exactly


class ContentStatus(StrEnum):
    """How much is known about a document's content. The values are stored, and rules read them as `content_status`."""

    UNSUPPORTED = ""  # there is no text to read, as in a video
    PENDING = "pending"
    READ = "read"
    NEEDS_OCR = "needs-ocr"
    UNREADABLE = "unreadable"  # for now, as with a cloud placeholder or an I/O error
    FAILED = "failed"  # it is encrypted or damaged, or its parser crashed or exceeded a limit
    MALFORMED = "malformed"  # it does not have the format that its extension indicates


# A document with one of these statuses may be a record, whatever its name suggests.
UNREAD_STATUSES = (ContentStatus.PENDING, ContentStatus.NEEDS_OCR, ContentStatus.UNREADABLE, ContentStatus.FAILED)


class TextState(StrEnum):
    """Whether the content cache has a document's text. The values are stored."""

    EMPTY = ""
    STORED = "stored"
    WITHHELD = "withheld"  # it was classified, but it is confidential or on an encrypted volume


class Verdict(StrEnum):
    """What a text shows about whether its document is a record. The values are stored."""

    RECORD = "record"
    NOT_A_RECORD = "not-a-record"
    SILENT = ""


class ContentEntry(NamedTuple):
    """The result of analysing one content, which any number of documents may have."""

    status: ContentStatus
    text_state: TextState = TextState.EMPTY
    message: str = ""  # the cause of a failure
    document_type: str = ""
    verdict: Verdict = Verdict.SILENT
    evidence: tuple[str, ...] = ()
    is_ocr: bool = False
    page_count: int | None = None
    date: float | None = None
    classifier_checksum: int = 0
    key: int | None = None  # None unless the entry is in the content cache


class ContentLink(NamedTuple):
    """The result of reading one version of the document at `row`."""

    row: int
    fingerprint: float
    entry: ContentEntry
    # The access times before and after the read, if they differ. Only the owner of a file can prevent that.
    atime_before: float | None = None
    atime_after: float | None = None


def compute_fingerprints(space: Space) -> FloatColumn:
    """Return a number for each thing that changes whenever its file may have changed."""
    checksums = np.zeros(len(space), np.uint64)
    for field in _FINGERPRINT_FIELDS:
        checksums ^= space.get_numeric_column(field).view(np.uint64)
        checksums ^= checksums >> np.uint64(32)  # A multiplication carries differences only towards the high bits.
        checksums *= _FINGERPRINT_MULTIPLIER
    return (checksums >> _FINGERPRINT_SHIFT).astype(float)


def apply_links(space: Space, links: Sequence[ContentLink]) -> None:
    """Copy `links` into the content fields of `space`, except those for a file that has changed since it was read."""
    fingerprints = compute_fingerprints(space)
    links_by_row = {
        link.row: link for link in links if link.row < len(space) and link.fingerprint == fingerprints[link.row]
    }
    if not links_by_row:
        return
    _discount_own_reads(space, list(links_by_row.values()))
    rows = np.array(list(links_by_row), int)
    entries = [link.entry for link in links_by_row.values()]
    statuses = DictionaryColumn.from_values([entry.status.value for entry in entries])
    space.set_field(internal_fields.CONTENT_STATUS, rows, statuses)
    space.set_field(internal_fields.CONTENT_FINGERPRINT, rows, fingerprints[rows])
    # A transient error leaves the previous results in place.
    is_conclusive = ~statuses.isin(ContentStatus.UNREADABLE)
    conclusive_entries = [entry for entry in entries if entry.status != ContentStatus.UNREADABLE]
    set_entry_fields(space, rows[is_conclusive], conclusive_entries)


def set_entry_fields(space: Space, rows: RowIndices, entries: Sequence[ContentEntry]) -> None:
    """Set the fields of `rows` that mirror their `entries`."""
    keys = np.array([entry.key for entry in entries], float)
    types = DictionaryColumn.from_values(list(map(_encode_type, entries)))
    dates = np.array([entry.date for entry in entries], float)

    # A replay must not see the results of a later edit. The first results describe the file as it always was.
    previous_keys = space.get_numeric_column(internal_fields.CONTENT_KEY)[rows]
    is_edited = ~np.isnan(previous_keys) & (previous_keys != keys)
    edited_types = DictionaryColumn(types.codes[is_edited], types.dictionary)
    now = time.time()
    space.set_field(internal_fields.CONTENT_TYPE, rows[is_edited], edited_types, now)
    space.set_field(internal_fields.CONTENT_DATE, rows[is_edited], dates[is_edited], now)

    space.set_field(internal_fields.CONTENT_KEY, rows, keys)
    text_states = DictionaryColumn.from_values([entry.text_state.value for entry in entries])
    space.set_field(internal_fields.CONTENT_TEXT_STATE, rows, text_states)
    space.set_field(internal_fields.CONTENT_TYPE, rows, types)
    space.set_field(internal_fields.CONTENT_DATE, rows, dates)
    classifier_checksums = np.array([entry.classifier_checksum or None for entry in entries], float)
    space.set_field(internal_fields.CONTENT_CLASSIFIER, rows, classifier_checksums)
    space.set_field(internal_fields.HAS_OCR_TEXT, rows, np.array([entry.is_ocr or None for entry in entries], float))


def _encode_type(entry: ContentEntry) -> str:
    if entry.verdict == Verdict.NOT_A_RECORD:
        return NON_RECORD_PREFIX + entry.document_type
    return entry.document_type if entry.verdict == Verdict.RECORD else ""


def _discount_own_reads(space: Space, links: Sequence[ContentLink]) -> None:
    """Store the access times that reading has caused, so that the next scan does not count them as use."""
    atimes = space.get_numeric_column(internal_fields.ATIME)
    own_reads = [link for link in links if link.atime_before == atimes[link.row]]
    rows = np.array([link.row for link in own_reads], int)
    space.set_field(internal_fields.ATIME, rows, np.array([link.atime_after for link in own_reads], float))
