"""Derives the extensions of things from their names."""

from itertools import repeat

from ebbtide.engine.space.columns import DictionaryColumn, RowIndices


def select_extensions(
    stored_extensions: DictionaryColumn, names: DictionaryColumn, rows: RowIndices
) -> DictionaryColumn:
    """Return the stored extension of each of `rows` or, if it has none, that of its name in lower case."""
    name_extensions = DictionaryColumn.from_values(extract_extensions(names.decode(rows))).map_values(str.lower)
    return DictionaryColumn(stored_extensions.codes[rows], stored_extensions.dictionary).fill_missing(name_extensions)


def extract_extensions(names: list[str]) -> list[str]:
    """Return the extension of each name, without its dot. A name such as `.profile` has none."""
    return [extension if stem else "" for stem, _, extension in map(str.rpartition, names, repeat("."))]
