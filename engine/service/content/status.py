"""Keeps the content fields of a space consistent with its files. This opens no file."""

import zlib

import numpy as np

from ebbtide.engine.service.content.analyzer import get_analyzer
from ebbtide.engine.service.content.snapshot import ContentSnapshot
from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.columns import DictionaryColumn, Mask, RowIndices, RowSelector
from ebbtide.engine.space.content_state import (
    UNREAD_STATUSES,
    ContentEntry,
    ContentStatus,
    TextState,
    compute_fingerprints,
    set_entry_fields,
)
from ebbtide.engine.space.document_types import RECORD_TYPES
from ebbtide.engine.space.facts import Facts
from ebbtide.engine.space.space import Space

_FORMATS_STATE_KEY = "content_formats"  # in `Space.plugin_state`: a checksum of the readable formats


def mark_pending_documents(facts: Facts, snapshot: ContentSnapshot) -> RowIndices:
    """Update the status of each document that is new or changed, and return those that must now be read."""
    space = facts.space
    is_candidate = facts.on_disk_mask & facts.document_mask & ~facts.deleted_mask
    if not is_candidate.any():
        return np.zeros(0, int)
    is_outdated = snapshot.fingerprints != space.get_numeric_column(internal_fields.CONTENT_FINGERPRINT)
    formats_checksum = _compute_formats_checksum()
    if space.plugin_state.get(_FORMATS_STATE_KEY) != formats_checksum:
        space.plugin_state[_FORMATS_STATE_KEY] = formats_checksum
        statuses = space.get_text_column(internal_fields.CONTENT_STATUS)
        is_outdated |= statuses.isin(ContentStatus.UNSUPPORTED, ContentStatus.PENDING)
    rows = np.flatnonzero(is_outdated & is_candidate)
    space.set_field(internal_fields.CONTENT_FINGERPRINT, rows, snapshot.fingerprints[rows])

    snapshot.cache_formats(rows, facts.get_extensions(rows))
    has_format = snapshot.get_formats(rows).codes != 0
    # The type of a secret is known and its text must not be stored, so there is no reason to open it.
    is_secret = has_format & snapshot.privacy.mask_declared_secret(rows)
    # A record that is renamed to an extension such as .bak keeps its type, and so its protection.
    keeps_type = ~has_format & space.get_text_column(internal_fields.CONTENT_TYPE).isin(*RECORD_TYPES)[rows]
    keeps_type &= space.get_numeric_column("size")[rows] > 0
    space.set_field(internal_fields.CONTENT_STATUS, rows[keeps_type], ContentStatus.UNSUPPORTED.value)
    space.set_field(internal_fields.CONTENT_TEXT_STATE, rows[keeps_type], "")
    space.set_field(internal_fields.CONTENT_KEY, rows[keeps_type], np.full(np.count_nonzero(keeps_type), np.nan))
    _reset_entries(space, rows[~has_format & ~keeps_type], ContentEntry(ContentStatus.UNSUPPORTED))
    _reset_entries(space, rows[is_secret], ContentEntry(ContentStatus.READ, TextState.WITHHELD))
    pending_rows = np.append(rows[has_format & ~is_secret], _enforce_privacy(facts, snapshot))
    space.set_field(internal_fields.CONTENT_STATUS, pending_rows, ContentStatus.PENDING.value)
    snapshot.reload_content_fields(space)
    return pending_rows


def release_vanished_contents(facts: Facts) -> None:
    """Remove the references of deleted documents, so that the next save deletes their entries from the cache.

    A reference stays while a pending document has the same size, since that may be the file in another place.
    """
    space = facts.space
    has_entry = ~np.isnan(space.get_numeric_column(internal_fields.CONTENT_KEY))
    rows = np.flatnonzero(has_entry & facts.deleted_mask)
    if not len(rows):
        return
    sizes = space.get_numeric_column("size")
    is_pending = space.get_text_column(internal_fields.CONTENT_STATUS).isin(ContentStatus.PENDING)
    _remove_references(space, rows[~np.isin(sizes[rows], sizes[is_pending & ~facts.deleted_mask])])


def release_purged_contents(facts: Facts, purged_rows: RowIndices) -> None:
    """Remove the references to the contents of `purged_rows` from the documents that may no longer have them."""
    space = facts.space
    keys = space.get_numeric_column(internal_fields.CONTENT_KEY)
    is_outdated = compute_fingerprints(space) != space.get_numeric_column(internal_fields.CONTENT_FINGERPRINT)
    is_outdated |= space.get_text_column(internal_fields.CONTENT_STATUS).isin(*UNREAD_STATUSES) | facts.deleted_mask
    _remove_references(space, np.flatnonzero(np.isin(keys, keys[purged_rows]) & is_outdated))


def _remove_references(space: Space, rows: RowIndices) -> None:
    # The type and the date stay, because a replay of the past needs them.
    for field in (internal_fields.CONTENT_KEY, internal_fields.CONTENT_FINGERPRINT):
        space.set_field(field, rows, np.full(len(rows), np.nan))
    space.set_field(internal_fields.CONTENT_TEXT_STATE, rows, "")


def _compute_formats_checksum() -> int:
    analyzer = get_analyzer()
    formats = [*analyzer.text_formats, *(analyzer.image_formats if analyzer.is_ocr_installed() else ())]
    return zlib.crc32(" ".join(sorted(formats)).encode())


def _reset_entries(space: Space, rows: RowIndices, entry: ContentEntry) -> None:
    """Give `rows` the status and text state of `entry`, and remove their earlier results."""
    has_results = ~np.isnan(space.get_numeric_column(internal_fields.CONTENT_KEY)[rows])
    has_results |= space.get_text_column(internal_fields.CONTENT_TYPE).codes[rows] != 0
    set_entry_fields(space, rows[has_results], [entry for _ in np.flatnonzero(has_results)])
    space.set_field(internal_fields.CONTENT_STATUS, rows, entry.status.value)
    space.set_field(internal_fields.CONTENT_TEXT_STATE, rows, entry.text_state.value)


def _enforce_privacy(facts: Facts, snapshot: ContentSnapshot) -> RowIndices:
    """Withhold the texts that have become confidential, and return the documents that no longer are.

    That can change although the file does not, as through a label, a setting, or the rename of a directory.
    """
    space = facts.space
    text_states = space.get_text_column(internal_fields.CONTENT_TEXT_STATE)
    has_text = text_states.codes != 0
    rows = np.flatnonzero(has_text)
    if not len(rows):
        return rows
    is_withheld = snapshot.privacy.mask_secret(rows) | _mask_withheld_by_path(facts, snapshot, has_text)[rows]
    was_withheld = DictionaryColumn(text_states.codes[rows], text_states.dictionary).isin(TextState.WITHHELD)
    space.set_field(internal_fields.CONTENT_TEXT_STATE, rows[is_withheld], TextState.WITHHELD.value)
    is_pending = space.get_text_column(internal_fields.CONTENT_STATUS).isin(ContentStatus.PENDING)
    is_released = was_withheld & ~is_withheld & ~facts.deleted_mask[rows] & ~is_pending[rows]
    return rows[is_released]


def _mask_withheld_by_path(facts: Facts, snapshot: ContentSnapshot, is_selected: Mask) -> Mask:
    """Return `mask_withheld_by_path` for all things, but false outside `is_selected`."""

    def compute_mask(selector: RowSelector) -> Mask:
        rows = np.arange(facts.row_count)[selector]
        is_withheld = np.zeros(len(rows), bool)
        is_withheld[is_selected[rows]] = snapshot.privacy.mask_withheld_by_path(rows[is_selected[rows]])
        return is_withheld

    return facts.space.cache.get_by_row("withheld paths", [facts.ids, is_selected], compute_mask)
