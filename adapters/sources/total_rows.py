"""Recognises the total and subtotal rows that spreadsheets add to a CSV export."""

import re
from collections.abc import Mapping, Sequence

from ebbtide.engine.space.id_checks import TOTAL_LABELS
from ebbtide.engine.space.record_format import REQUIRED_COLUMNS_BY_RECORD_TYPE
from ebbtide.engine.space.schema import BUILTIN_RELATIONS, PUBLIC_FIELD_TYPES, RELATIONS_BY_INVERSE, DataType

_LABEL_PATTERN = "|".join(map(re.escape, TOTAL_LABELS))
_TOTAL_LABEL = re.compile(rf"(?:{_LABEL_PATTERN})(?: \(.*\))? ?:?", re.IGNORECASE)
_SUBTOTAL_LABEL = re.compile(
    rf".+ (?:{_LABEL_PATTERN})|(?:{_LABEL_PATTERN}):? .+", re.IGNORECASE
)  # such as "atlas Total"
_NUMERIC_CELL = re.compile(r"[-+$€£]? ?\d[\d.,' \u00a0\u202f]*(?:[kmgt]i?b|b|[%$€£])?", re.IGNORECASE)
# Every label contains one of these. A search for them is much faster than a match per cell.
_KEYWORDS = [
    label for label in TOTAL_LABELS if not any(shorter != label and shorter in label for shorter in TOTAL_LABELS)
]
_SUMMABLE_TYPES = (DataType.NUMBER, DataType.SIZE, DataType.DURATION)


def find_total_rows(record_type: str, columns: Mapping[str, Sequence[str]]) -> dict[int, str]:
    """Return the label of each total row in `columns`, by row index.

    A total row has one label such as "Total", and otherwise only numbers and blank cells.
    """
    required_columns = REQUIRED_COLUMNS_BY_RECORD_TYPE[record_type]
    candidate_rows: set[int] = set()
    for name in required_columns:
        if not all(columns[name]):
            candidate_rows.update(index for index, cell in enumerate(columns[name]) if not cell)
    if record_type == "things":
        joined_ids = "\n".join(columns["id"]).lower()
        if any(keyword in joined_ids for keyword in _KEYWORDS):
            candidate_rows.update(index for index, id_ in enumerate(columns["id"]) if _TOTAL_LABEL.fullmatch(id_))
    labels_by_row = {}
    for index in sorted(candidate_rows):
        cells = {name: column[index] for name, column in columns.items() if column[index] not in ("", "-")}
        is_valid_record = all(name in cells for name in required_columns)
        if label := _get_total_label(cells, is_valid_record=is_valid_record):
            labels_by_row[index] = label
    return labels_by_row


def _get_total_label(cells: Mapping[str, str], *, is_valid_record: bool) -> str | None:
    """Return the label if the non-blank `cells` form a total row. A valid record needs stronger evidence."""
    non_numeric_cells = [cell for cell in cells.values() if not _NUMERIC_CELL.fullmatch(cell)]
    if len(non_numeric_cells) != 1:
        return None
    label = non_numeric_cells[0]
    if not is_valid_record:
        return label if _TOTAL_LABEL.fullmatch(label) or _SUBTOTAL_LABEL.fullmatch(label) else None
    other_columns = cells.keys() - {"id"}
    is_total = (
        label == cells["id"]
        and _TOTAL_LABEL.fullmatch(label)
        and other_columns
        and all(map(_is_summable_column, other_columns))
    )
    return label if is_total else None


def _is_summable_column(name: str) -> bool:
    return (
        name not in BUILTIN_RELATIONS
        and name not in RELATIONS_BY_INVERSE
        and PUBLIC_FIELD_TYPES.get(name, DataType.NUMBER) in _SUMMABLE_TYPES
    )
