"""Defines the interface of sources, the plug-ins that load things, relations and events into a space."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path

from ebbtide.engine.plugins import load_plugin
from ebbtide.engine.progress import ProgressCallback
from ebbtide.engine.redaction import redact_passwords
from ebbtide.engine.service.filesystem import get_file_system
from ebbtide.engine.service.watcher import WatchState
from ebbtide.engine.space.disk_inventory import InventoryLoader
from ebbtide.engine.space.space import Space

DIRECTORY_SOURCE_KINDS = ("folder", "git")

# fsspec chains protocols with "::", as in simplecache::s3://bucket.
_URL_SCHEME_PATTERN = re.compile(r"(?:\w+::)*[a-z][\w+.-]*://", re.IGNORECASE)


class SourceAvailability(Enum):
    """Whether a source can be reached. The values are those of the key `online` in JSON output."""

    ONLINE = True
    OFFLINE = False
    UNKNOWN = None  # a URL, which only a scan connects to


@dataclass(frozen=True)
class OfflineLocation:
    """A source path, or a mount point inside one, that a scan could not reach."""

    cause: str
    is_deleted: bool = False  # its disk is mounted, and it was not found under another name


@dataclass
class ScanContext:
    """The inputs and outputs that all sources share during one scan.

    A source writes its data to `space`, and reports to the user through `notices` and `failures`.
    """

    space: Space
    now: float  # the time of the scan, in seconds since the epoch
    exclude_patterns: list[str]  # the globs of the space's setting `exclude`
    reserved_directories: list[str]  # not to be scanned: Ebbtide's own directories and the roots of other spaces
    allow_moving_synced_files: bool  # the space's setting `move_synced`
    find_override_file: Callable[[str], Path | None]  # returns the user's version of a data file, such as "folders"
    on_progress: ProgressCallback  # receives status messages for the user
    will_be_stored: bool  # false if the changes to `space` will be discarded, as in a what-if plan
    scanned_directories: list[str]  # the roots that the directory source scans
    document_roots: list[str]  # the paths of all sources that own documents
    unencrypted_archive_path: str = ""  # the archive, if content on an encrypted volume must not go there
    preferred_directories: list[str] = field(default_factory=list)  # the space's setting `keep_copies_in`
    scope_directory: str | None = None  # if set, only this directory must be current
    checksum_cache_path: Path | None = None  # where a scan that is not stored may keep the checksums of files
    scan_cache_path: Path | None = None  # where a scan that is stored may keep its listing
    find_archive_paths: Callable[[Sequence[int]], dict[int, str]] = lambda _rows: {}  # of archived documents, by row
    watch_state: WatchState | None = None  # of the source that is being scanned; set only in the daemon

    # Sources add to the remaining fields.
    notices: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)  # unlike notices, `--quiet` does not omit these
    # Any failure blocks all moves. Each is a clause that completes "nothing moves while ...".
    failures: list[str] = field(default_factory=list)
    failures_by_path: dict[str, str] = field(default_factory=dict)  # those that `report_failure` has added
    offline_locations: dict[str, OfflineLocation] = field(default_factory=dict)  # by path
    excluded_paths: list[str] = field(default_factory=list)  # the paths that `exclude_patterns` have matched
    load_inventory: InventoryLoader | None = None  # set by the directory source
    supplied_fields: set[str] = field(default_factory=set)  # fields that a source supports, even if no thing has them

    def report_failure(self, message: str, *paths: str) -> None:
        """Add `message` to `failures` without any password in it, and attribute it to the files or URLs `paths`."""
        message = redact_passwords(message)
        self.failures.append(message)
        self.failures_by_path.update(dict.fromkeys(paths, message))


class Source:
    """The base class of sources. A subclass is registered in the entry-point group `ebbtide.sources` under its kind.

    Each scan creates one instance with all configured paths of that kind, so that it can detect a move from one path
    to another. A source that parses files is easier to write as a subclass of `Reader`.

    Attributes:
        kind: The name under which the source is registered.
        scan_context: The inputs and outputs of the current scan.
        space: The space to update.
        paths: The configured paths or URLs.
    """

    # Sources are scanned in ascending order. Directories have 0. Usage logs have 3, because they refer to things that
    # other sources create.
    scan_order = 2
    # Whether each path must be a directory, which the directory source then scans as well.
    is_scanned_as_directory = False
    # Whether the documents under each path belong to this space, so that no other space may include them.
    owns_documents = False
    # Whether the source's files must never be modified, not even by a purge.
    is_read_only = False
    # Whether a path may be a URL.
    accepts_urls = False
    # Whether the daemon rescans this source after each scan of the directories, even if its own paths are unchanged.
    rescans_on_directory_change = False
    # Whether the source uses the file system watcher in `scan_context.watch_state`. If not, the daemon polls `paths`.
    uses_watcher = False

    def __init__(self, kind: str, scan_context: ScanContext, paths: list[str]) -> None:
        self.kind = kind
        self.scan_context = scan_context
        self.space = scan_context.space
        self.paths = paths

    def update_space(self) -> None:
        """Read `paths` and update `space` to match them.

        If this raises an exception, its changes are rolled back and the scan reports a failure, which blocks all moves.
        Outside the daemon, `BadInput` aborts the command instead.
        """
        raise NotImplementedError

    def validate_paths(self) -> None:
        """Raise `BadInput` if one of `paths` is clearly not of this kind. This is called when a source is added."""

    def explain_omission(self, path: str) -> str | None:
        """Return a clause that says why this source omits the existing `path`, or None if it does not omit it."""
        return None

    @classmethod
    def discover(cls) -> Iterable[str]:
        """Return the usual paths of such a source on this machine, for `init` to offer. Missing paths are ignored."""
        return ()


class DirectorySourceBase(Source):
    """The class attributes of the `DIRECTORY_SOURCE_KINDS`.

    Most commands need these attributes, but few need the scanner, so they are available without importing it.
    """

    scan_order = 0
    is_scanned_as_directory = True
    owns_documents = True
    uses_watcher = True


def load_source_class(kind: str) -> type[Source]:
    """Import and return the source that is registered as `kind`."""
    source_class: type[Source] = load_plugin("sources", kind)
    return source_class


def is_url(path: str) -> bool:
    return _URL_SCHEME_PATTERN.match(path) is not None


def check_source_availability(path: str) -> SourceAvailability:
    """Return whether the source at `path` is reachable, without reading it."""
    if is_url(path):
        return SourceAvailability.UNKNOWN
    return SourceAvailability.ONLINE if get_file_system().exists(path) else SourceAvailability.OFFLINE
