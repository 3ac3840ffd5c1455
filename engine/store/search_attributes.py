"""Defines the attributes of documents that are stored with the search index, for filters, folding and snippets."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Self

import numpy as np

from ebbtide.engine.space.columns import Array, Mask


class TextCoverage(IntEnum):
    """Whether a search covers the content of a thing, or why not. The values are stored."""

    NOT_A_DOCUMENT = 0  # or a deleted one
    COMPLETE = 1  # also if the format has no text
    WITHHELD = 2  # a secret, or a file on an encrypted volume
    PENDING = 3
    PENDING_PICTURE = 4  # it may be a photo of a document
    NEEDS_OCR = 5
    UNREADABLE = 6  # for now
    FAILED = 7


_ATTRIBUTE_DTYPE = np.dtype(
    [
        ("date", "<f8"),  # NaN if unknown
        ("text_key", "<i4"),  # the key of its text in the content cache, or 0 if it has none or that is withheld
        ("duplicate_group", "<i4"),  # equal for identical files, and 0 if there is no identical file
        ("type_code", "<i4"),  # an index into `SearchAttributes.type_names`
        ("coverage", "i1"),  # a `TextCoverage`
        ("copy_rank", "i1"),  # of identical files, one with the lowest rank represents the others
    ]
)


@dataclass(frozen=True)
class SearchAttributes:
    """One record of `_ATTRIBUTE_DTYPE` for each row of a space."""

    records: Array
    type_names: list[str]

    @classmethod
    def from_columns(cls, type_names: list[str], **columns: Array) -> Self:
        """Create the attributes from one column for each field of `_ATTRIBUTE_DTYPE`."""
        records = np.zeros(len(columns["date"]), _ATTRIBUTE_DTYPE)
        for field in _ATTRIBUTE_DTYPE.names or ():
            records[field] = columns[field]
        return cls(records, type_names)

    @classmethod
    def from_bytes(cls, data: bytes, type_names: list[str]) -> Self:
        return cls(np.frombuffer(data, _ATTRIBUTE_DTYPE), type_names)

    def to_bytes(self) -> bytes:
        return self.records.tobytes()

    @property
    def row_count(self) -> int:
        return len(self.records)

    def mask_coverage(self, *coverages: TextCoverage) -> Mask:
        """Return the things that have one of `coverages`."""
        is_selected: Mask = np.array([coverage in coverages for coverage in TextCoverage])
        return is_selected.take(self.records["coverage"])

    def count_coverages(self) -> dict[TextCoverage, int]:
        counts = np.bincount(self.records["coverage"], minlength=len(TextCoverage))
        return dict(zip(TextCoverage, counts.tolist(), strict=True))
