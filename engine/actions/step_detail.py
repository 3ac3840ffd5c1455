"""Defines the data that the journal stores with a step, so that the step can be recovered or reversed.

The JSON key of each field is listed in `ebbtide.engine.store.serialization`.
"""

import os
from enum import StrEnum
from typing import Any, NamedTuple, TypedDict

import msgspec


class FileFingerprint(NamedTuple):
    """The `stat` values that show whether a file has changed since it was scanned."""

    inode: float
    size: float
    mtime: float
    ctime: float

    @classmethod
    def from_stat(cls, stat: os.stat_result) -> FileFingerprint:
        return cls(float(stat.st_ino), float(stat.st_size), stat.st_mtime, stat.st_ctime)

    def has_size_and_mtime(self, size: float, mtime: float) -> bool:
        """Compare only the values that a copy of the file shares with it."""
        return self.size == size and self.mtime == mtime


class FileMetadata(TypedDict):
    """The attributes of a file that a destination may be unable to store. Journal and bags use these keys."""

    mode: int
    owner: list[int]  # uid and gid
    times: list[int]  # atime and mtime in nanoseconds
    attributes: dict[str, str]  # extended attributes, with hexadecimal values


class RetainedDuplicate(NamedTuple):
    """The identical document that must still exist after its duplicate has been trashed."""

    row: int
    digest: str


class RecallRisk(NamedTuple):
    """The forecast with which a document was archived."""

    probability: float  # that it is needed again by `deadline`
    deadline: float


class IntegrityStatus(StrEnum):
    """The result of checking the file or bag that a step created. The values are stored in the journal."""

    OK = ""
    MISSING = "missing"
    OFFLINE = "offline"
    DAMAGED = "damaged"
    EDITED = "edited"
    UNREADABLE = "unreadable"


class StepDetail(msgspec.Struct, kw_only=True):
    """The durable data of a step. A field that is None does not apply or is not known yet, and is not stored.

    All targets share this record, because a detail passes between them: a `recover` step, for example, inherits that
    of a vault copy or of an archived file. The `require_*` methods read a field that the caller cannot do without.
    """

    # Moves and vault copies.
    fingerprint: FileFingerprint | None = None  # of the file that the step reads
    digest: str | None = None  # SHA-256 of the content
    metadata: FileMetadata | None = None
    integrity_status: IntegrityStatus | None = None  # at the last verification
    displaced_paths: list[str] | None = None  # files with the bytes that repairs have replaced
    installation_id: str | None = None  # of the installation that stored a file that `find_stored_files` yields

    # Moves.
    root: str | None = None  # the archive or Trash directory that contains the destination
    source_device: int | None = None  # `st_dev` of the file before it was moved
    first_proposed_time: float | None = None
    recall_risk: RecallRisk | None = None  # set only with enough history
    move_unit_id: int | None = None  # set only if the file must move together with others
    move_unit_size: int | None = None

    # Directories. The `ctime` in the fingerprint of a directory is the latest of all files below it.
    is_directory: bool | None = None
    directory_row: int | None = None  # set for a directory that moves as a whole, and for each document in it
    requires_directory: bool | None = None  # the document is restored only together with that directory

    # The Trash.
    trash_mount_point: str | None = None  # empty for the home Trash
    trash_info: str | None = None  # the content of the .trashinfo file
    trash_entry_name: str | None = None  # the top-level file or directory in the Trash that holds the file
    is_inside_trash_entry: bool | None = None  # the file is below a trashed directory
    is_origin_guessed: bool | None = None  # the Trash does not record the original path
    retained_duplicate: RetainedDuplicate | None = None

    # Vault copies.
    vault: str | None = None
    source_path: str | None = None  # where the content is read: a file, an archived file or a byte range
    payload_name: str | None = None

    # Restores.
    is_requested: bool | None = None  # a user named the document, so the restore counts as a use
    original_path: str | None = None  # set only if the restore is redirected to another path
    is_extra_copy: bool | None = None  # the restored file does not replace the document in the space

    # Purges.
    is_single_file: bool | None = None  # the destination is one file in a vault, and not a bag
    purged_directory: str | None = None  # removed once it is empty

    # Desktop actions.
    label: str | None = None  # the category of a tag; empty for `pin` and `hide`
    is_user_managed: bool | None = None  # the name is already in `.hidden` or cannot be listed there
    was_hidden_file_empty: bool | None = None  # an empty `.hidden` existed, and must remain after an undo

    # JSON values by key: the data of plug-in targets, and keys that only other versions of Ebbtide use.
    extra: dict[str, Any] = msgspec.field(default_factory=dict)

    def copy(self) -> StepDetail:
        """Return a shallow copy that has its own `extra` dictionary."""
        return msgspec.structs.replace(self, extra=dict(self.extra))

    def require_fingerprint(self) -> FileFingerprint:
        return _require_field(self.fingerprint, "fingerprint")

    def require_digest(self) -> str:
        return _require_field(self.digest, "digest")

    def require_metadata(self) -> FileMetadata:
        return _require_field(self.metadata, "metadata")

    def require_root(self) -> str:
        return _require_field(self.root, "root")

    def require_trash_mount_point(self) -> str:
        return _require_field(self.trash_mount_point, "trash_mount_point")

    def require_trash_info(self) -> str:
        return _require_field(self.trash_info, "trash_info")

    def require_trash_entry_name(self) -> str:
        return _require_field(self.trash_entry_name, "trash_entry_name")

    def require_vault(self) -> str:
        return _require_field(self.vault, "vault")

    def require_source_path(self) -> str:
        return _require_field(self.source_path, "source_path")

    def require_payload_name(self) -> str:
        return _require_field(self.payload_name, "payload_name")

    def require_label(self) -> str:
        return _require_field(self.label, "label")


def _require_field[T](value: T | None, field_name: str) -> T:
    if value is None:
        # Targets treat `OSError`, `ValueError` and `EbbtideError` as a damaged file, which this is not.
        raise LookupError(f"the step's detail has no value for '{field_name}'")
    return value
