"""Defines the list of everything that occupies disk space below a directory."""

from typing import NamedTuple, Protocol

from ebbtide.engine.space.columns import FloatColumn, Mask, RowIndices


class DiskInventory(NamedTuple):
    """Has one *item* for each file, each directory and each unlisted entry. The values of an item omit its children."""

    paths: list[str]
    parent_indices: RowIndices  # -1 for an item at the top
    rows: RowIndices  # -1 for an item that is not a thing
    allocated_bytes: FloatColumn  # of several hard links to one file, only the first has a size
    file_counts: FloatColumn
    use_times: FloatColumn  # NaN unless the item is unlisted
    directory_mask: Mask
    unlisted_types: dict[int, str]  # by item: why no scan lists its contents


class InventoryLoader(Protocol):
    def __call__(self, directory: str | None, min_measurement_time: float) -> DiskInventory:
        """Return the inventory of `directory`, or of all sources. Unlisted entries may be measured again."""
