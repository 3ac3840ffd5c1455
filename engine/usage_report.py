"""Defines the result of `usage`. The field names are JSON keys. This module must not import numpy."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class UsageNode:
    """A file, or a directory with everything below it. Sizes are allocated bytes, with each hard link counted once."""

    path: str
    depth: int  # 0 for the directory that was requested
    size: int
    files: int
    idle: float | None  # seconds since the latest use of anything in it
    category: str | None  # the one with the most bytes
    type: str | None  # of a document, or else what kind of entry no scan lists
    reclaimable: int  # what the rules propose for the Trash
    archivable: int
    is_directory: bool


@dataclass(frozen=True)
class TrashUsage:
    path: str
    size: int
    items: int
    age: float  # seconds since the oldest item was deleted


@dataclass(frozen=True)
class UsageReport:
    nodes: list[UsageNode]  # each directory is followed by its children, largest first
    trashes: list[TrashUsage]

    @classmethod
    def from_json_value(cls, value: dict[str, Any]) -> UsageReport:
        return cls([UsageNode(**node) for node in value["nodes"]], [TrashUsage(**trash) for trash in value["trashes"]])
