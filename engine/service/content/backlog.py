"""Lists the documents whose content has yet to be read, with the most likely records first."""

from pathlib import Path

import numpy as np

from ebbtide.engine.actions.guards import mask_immovable
from ebbtide.engine.service.content.analyzer import get_analyzer
from ebbtide.engine.service.content.snapshot import ContentSnapshot
from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.columns import Mask, RowIndices
from ebbtide.engine.space.content_state import ContentStatus
from ebbtide.engine.space.facts import Facts
from ebbtide.engine.space.schema import STATE_ARCHIVED, STATE_PRESENT, STATE_TRASHED

_SIZE_CLASS_BYTES = (150_000, 500_000, 5_000_000)  # Records are mostly small, and small files are quick to read.


def mask_with_status(facts: Facts, *statuses: ContentStatus) -> Mask:
    """Return the present, archived and trashed documents that have one of `statuses`."""
    space = facts.space
    has_status = space.get_text_column(internal_fields.CONTENT_STATUS).isin(*statuses)
    return has_status & space.get_text_column(internal_fields.STATE).isin(STATE_PRESENT, STATE_ARCHIVED, STATE_TRASHED)


def mask_stale_classifications(facts: Facts, table_path: Path | None) -> Mask:
    """Return the documents that another content table has classified. Raise `BadInput` if the table is unreadable."""
    checksums = facts.space.get_numeric_column(internal_fields.CONTENT_CLASSIFIER)
    is_classified = ~np.isnan(checksums) & mask_with_status(facts, ContentStatus.READ, ContentStatus.NEEDS_OCR)
    if not is_classified.any():
        return is_classified
    return is_classified & (checksums != get_analyzer().compute_classifier_checksum(table_path))


def sort_by_priority(facts: Facts, snapshot: ContentSnapshot, rows: RowIndices) -> RowIndices:
    """Return `rows` with the most likely records first. Rows of equal priority keep their order."""
    analyzer = get_analyzer()
    formats = snapshot.get_formats(rows)
    is_picture = formats.isin(*analyzer.image_formats)
    is_code = facts.space.get_text_column(internal_fields.NAME_TYPE).isin("code")
    belongs_to_program = (is_code | mask_immovable(facts.space))[rows] & ~formats.isin("email", "pdf")
    is_other_format = ~formats.isin(*analyzer.document_formats)
    size_classes = np.searchsorted(_SIZE_CLASS_BYTES, facts.space.get_numeric_column("size")[rows]).astype(np.int8)
    # The last key is the primary one.
    return rows[np.lexsort((~formats.isin("pdf"), size_classes, is_other_format, belongs_to_program, is_picture))]
