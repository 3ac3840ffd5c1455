"""Finds imported ids that are probably mistakes: variant spellings of one id, and labels of total rows."""

import unicodedata
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.columns import mask_repeated_values
from ebbtide.engine.space.schema import IMPORT_SOURCE, STATE_PRESENT
from ebbtide.engine.space.space import Space

TOTAL_LABELS = (
    *("total", "totals", "grand total", "subtotal", "sub-total", "sum", "total result"),
    *("summe", "gesamt", "gesamtsumme", "gesamtergebnis", "zwischensumme"),
    *("total général", "sous-total", "total general", "total geral", "totale", "totale complessivo"),
    *("totaal", "eindtotaal", "razem", "suma", "итого", "合計", "合计"),
)
_TOTAL_SPELLINGS = sorted(
    {spelling for label in TOTAL_LABELS for spelling in (label, label.capitalize(), label.title(), label.upper())}
)
_MAX_WARNINGS = 20
_MAX_QUOTED_IDS = 5
_CHUNK_ROWS = 4096


def get_id_warnings(space: Space, first_row: int = 0) -> list[str]:
    """Return warnings about the ids from `first_row` on, except those that a source describes.

    Variants are not merged, because ids are exact: two paths that differ in case can be two files.
    """
    is_imported = space.get_text_column(internal_fields.SOURCE_KIND).isin("", IMPORT_SOURCE)
    is_checked = is_imported & space.get_text_column(internal_fields.STATE).isin(STATE_PRESENT)
    is_checked[:first_row] = False
    if not is_checked.any():
        return []
    groups = [rows for rows in _find_variant_rows(space.ids.values) if is_checked[rows].any()]
    warnings = [_format_variants([space.ids.values[row] for row in rows]) for rows in groups[:_MAX_WARNINGS]]
    if len(groups) > _MAX_WARNINGS:
        warnings.append(
            f"{len(groups) - _MAX_WARNINGS:,} more groups of ids differ only in case, Unicode form or padding"
        )
    for row in space.ids.find_codes(_TOTAL_SPELLINGS).tolist():
        if row >= 0 and is_checked[row] and not space.get_text_column("kind")[row]:
            warnings.append(f"id {space.ids.values[row]!r} looks like a total row, but was read as a document")
    return warnings


def _fold_text(text: str) -> str:
    """Return the key for Unicode's caseless matching, under which full-width letters equal plain ones."""
    return unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", text).casefold())


def _fold_id(id_: str) -> str:
    return _fold_text(id_).strip(" ")


def _fold_ids(ids: list[str]) -> list[str]:
    """Fold `ids` as one string, which is several times faster. Return `ids` itself if nothing changes."""
    joined_ids = "\0".join(ids)
    folded_ids = _fold_text(joined_ids)
    has_padding = " " in folded_ids and (
        " \0" in folded_ids or "\0 " in folded_ids or folded_ids != folded_ids.strip(" ")
    )
    if folded_ids == joined_ids and not has_padding:
        return ids
    keys = folded_ids.split("\0")
    if has_padding or len(keys) != len(ids):
        return list(map(_fold_id, ids))
    return keys


def _find_variant_rows(ids: list[str]) -> list[list[int]]:
    """Return the groups of rows whose ids differ only in case, Unicode form or surrounding spaces."""
    chunks = [ids[start : start + _CHUNK_ROWS] for start in range(0, len(ids), _CHUNK_ROWS)]
    if all(_fold_ids(chunk) is chunk for chunk in chunks):
        return []
    hashes = np.concatenate([np.fromiter(map(hash, _fold_ids(chunk)), np.int64, len(chunk)) for chunk in chunks])
    rows_by_key = defaultdict(list)
    for row in np.flatnonzero(mask_repeated_values(hashes)).tolist():
        rows_by_key[_fold_id(ids[row])].append(row)
    return [rows for rows in rows_by_key.values() if len(rows) > 1]


def _format_variants(ids: Sequence[str]) -> str:
    # Ids that differ only in Unicode form look the same unless they are escaped.
    needs_escapes = len({unicodedata.normalize("NFC", id_) for id_ in ids}) < len(ids)
    quoted_ids = " and ".join(map(ascii if needs_escapes else repr, ids[:_MAX_QUOTED_IDS]))
    return f"ids {quoted_ids} differ only in case, Unicode form or padding, and are separate things"
