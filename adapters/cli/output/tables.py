"""Aligns text in columns, by the width that a terminal gives each character."""

from collections.abc import Sequence

from ebbtide.adapters.cli.output.styles import Style, StyledText, join_text, style_text
from ebbtide.adapters.display_text import escape_unprintable

_COLUMN_SEPARATOR = "  "


def format_table(
    rows: Sequence[Sequence[str]], alignments: str, indent: str = "  ", *, has_header: bool = False
) -> list[str]:
    """Return `rows` as lines with aligned columns, omitting columns whose cells are all empty.

    `alignments` has one character for each column: `<` aligns it left and `>` aligns it right.
    """
    if not rows:
        return []
    columns = [
        (cells, alignment) for cells, alignment in zip(zip(*rows, strict=True), alignments, strict=True) if any(cells)
    ]
    padded_columns = [
        cells if alignment == "<" and number == len(columns) else _pad_cells(cells, alignment)
        for number, (cells, alignment) in enumerate(columns, 1)
    ]
    lines = [_join_cells(cells, indent) for cells in zip(*padded_columns, strict=True)]
    if has_header:
        lines[0] = style_text(lines[0], Style.HEADING)
    return lines


def _pad_cells(cells: Sequence[str], alignment: str) -> list[str]:
    """Return `cells` padded to the width of the widest."""
    column_text = "".join(cells)
    if column_text.isascii() and column_text.isprintable():
        widths = list(map(len, cells))
    else:
        from rich.cells import cell_len  # imported late, because most tables do not need it

        widths = [cell_len(escape_unprintable(cell)) for cell in cells]
    column_width = max(widths)
    padded_cells = []
    for cell, width in zip(cells, widths, strict=True):
        padding = " " * (column_width - width)
        left, right = (cell, padding) if alignment == "<" else (padding, cell)
        padded_cells.append(join_text(left, right) if isinstance(cell, StyledText) else left + right)
    return padded_cells


def _join_cells(cells: Sequence[str], indent: str) -> str:
    if StyledText not in map(type, cells):
        return indent + _COLUMN_SEPARATOR.join(cells)
    separated_cells = [text for cell in cells for text in (_COLUMN_SEPARATOR, cell)]
    return join_text(indent, *separated_cells[1:])
