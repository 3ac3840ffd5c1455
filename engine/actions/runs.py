"""Defines the journal's record of a run, which is one command that executes steps."""

from dataclasses import dataclass, field
from typing import NamedTuple

from ebbtide.engine.actions.step_detail import FileMetadata


class MtimeChange(NamedTuple):
    """The modification time of a directory before and after a run."""

    before_ns: int
    after_ns: int | None  # None if the run has removed the directory


@dataclass(frozen=True)
class PurgeDetail:
    """The data that finishes a purge and fills its receipt, also after a crash."""

    rows: list[int]
    id_digests: list[str]  # SHA-256 of the id of each of `rows`
    user_name: str
    reason: str
    identical_count: int = 0  # files with the same content that were not named, and so remain
    remaining_count: int = 0  # locations that may hold purged content but were not erased


@dataclass
class RunRecord:
    command: str
    time: float
    is_attended: bool = True
    is_finished: bool = False
    is_undone: bool = False
    key: int = 0
    mtime_changes: dict[str, MtimeChange] | None = None  # by path; set when a run of `apply` finishes
    removed_directories: dict[int, FileMetadata] = field(default_factory=dict)  # those that it has emptied, by row
    undone_run_key: int | None = None  # set for a run of `undo`
    purge_detail: PurgeDetail | None = None  # set for a run of `purge`
