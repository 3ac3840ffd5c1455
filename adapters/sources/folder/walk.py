"""Reads the entries of directories and their stat values, without changing anything on disk."""

import os
import struct
from collections.abc import Callable, Iterable, Mapping, Sequence
from enum import StrEnum, auto
from operator import attrgetter
from typing import Any, NamedTuple

from ebbtide.adapters.filesystem.artifact_names import INDEX_FILE_NAME, get_home_trash_directory
from ebbtide.adapters.filesystem.mounts import MountTable, MountTrait
from ebbtide.adapters.filesystem.noatime import open_noatime
from ebbtide.adapters.sources.folder.directory_classifier import DirectoryClassifier
from ebbtide.engine.errors import format_error_reason
from ebbtide.engine.space.globs import TextBatch, compile_exclude_patterns

STAT_COLUMNS = ("size", "mtime", "atime", "ctime", "ino", "dev", "nlink", "uid", "gid", "mode", "blocks", "flags")
_STAT_ROW_STRUCT = struct.Struct(f"{len(STAT_COLUMNS)}d")
_STAT_ROW_BYTES = _STAT_ROW_STRUCT.size
_pack_stat_row = _STAT_ROW_STRUCT.pack
_HAS_STAT_FLAGS = hasattr(os.stat_result, "st_flags")
SYSTEM_DIRECTORIES = ("/proc", "/sys", "/dev", "/run")
_MAX_ENTRIES_PER_BATCH = 4000


class ScanObservation(StrEnum):
    """What a walk records about a path, apart from listing it. Some kinds come with a detail text."""

    WORK_TREE = auto()
    MOUNT = auto()
    VANISHED = auto()
    SYMLINK = auto()  # the detail is the resolved target
    UNREADABLE = auto()  # the detail is the cause
    EXCLUDED = auto()
    SKIPPED = auto()  # the detail is a `SkippedType`
    RESERVED = auto()  # it belongs to Ebbtide, to another space or to the system
    SHARED = auto()  # a synced directory or a recycle bin, whatever else it is


class SkippedType(StrEnum):
    """Why a path is not scanned. Each value is the noun that the scan's summary prints."""

    CACHE_DIRECTORY = "dependency or cache directory"
    HIDDEN = "hidden file or directory"
    SPECIAL_FILE = "pipe, socket or device"


# The kind, the path and the detail. A plain tuple is cheaper than a NamedTuple to create and to pickle.
type PathObservation = tuple[ScanObservation, str, str]


class PendingDirectory(NamedTuple):
    """A directory that has yet to be read, with what it inherits from its parent."""

    path: str
    immovable_reason: str
    parent_file_id: tuple[int, int] | None  # the parent's device and inode; None for a root
    mount_traits: int  # the `MountTrait` bits of the mount that holds the directory


class ScannedDirectory(NamedTuple):
    """The result of reading one directory, packed so that a worker process can return it cheaply.

    Its entries are the directory itself, unless it is a root, followed by its regular files in name order.
    """

    pending_directory: PendingDirectory
    observations: Sequence[PathObservation]
    immovable_reason: str = ""
    packed_names: str = ""  # the names of its files, each preceded by a NUL
    packed_stats: bytes = b""  # the `STAT_COLUMNS` of each entry, as doubles
    subdirectories: Sequence[PendingDirectory] = ()

    @property
    def has_entry(self) -> bool:
        """Whether the directory itself is an entry. A root is not, nor is a skipped or unreadable directory."""
        return bool(self.pending_directory.parent_file_id and self.packed_stats)

    @property
    def own_ctime(self) -> float:
        """The ctime of the directory itself, which must have an entry."""
        ctime: float = _STAT_ROW_STRUCT.unpack_from(self.packed_stats)[STAT_COLUMNS.index("ctime")]
        return ctime

    @property
    def entry_count(self) -> int:
        return len(self.packed_stats) // _STAT_ROW_BYTES

    @property
    def entry_paths(self) -> list[str]:
        """The absolute path of each entry, in the order of `packed_stats`."""
        directory_path = self.pending_directory.path
        packed_file_paths = self.packed_names.replace("\0", f"\0{directory_path.rstrip('/')}/")
        paths = (directory_path + packed_file_paths).split("\0")
        return paths if self.has_entry else paths[1:]


class WalkBatch(NamedTuple):
    scanned_directories: list[ScannedDirectory]
    remaining_directories: list[PendingDirectory]


class DirectoryWalker:
    """Reads directories, omitting hidden, excluded, reserved and cache entries.

    Attributes:
        offline_causes: By path, why a directory is offline. Such a directory is reported as unreadable.
        unchanged_directories: Earlier results, which are reused instead of reading the directory again.
        on_enter_directory: A callback that receives the path of each directory before it is read.
    """

    def __init__(
        self, classifier: DirectoryClassifier, reserved_directories: Iterable[str], exclude_patterns: Iterable[str]
    ) -> None:
        self.classifier = classifier
        self.reserved_directories = {*reserved_directories, get_home_trash_directory(), *SYSTEM_DIRECTORIES}
        self._exclude_matcher = compile_exclude_patterns(exclude_patterns)
        self.offline_causes: Mapping[str, str] = {}
        self.mount_table = MountTable(())
        self.unchanged_directories: Mapping[PendingDirectory, ScannedDirectory] = {}
        self.on_enter_directory: Callable[[str], None] | None = None

    def is_excluded(self, path: str) -> bool:
        return self._exclude_matcher is not None and self._exclude_matcher.is_match(path)

    def walk_batch(self, pending_directories: list[PendingDirectory]) -> WalkBatch:
        """Walk depth first from `pending_directories` until about `_MAX_ENTRIES_PER_BATCH` entries have been read."""
        scanned_directories: list[ScannedDirectory] = []
        stack = pending_directories[::-1]
        read_count = 0
        while stack and read_count < _MAX_ENTRIES_PER_BATCH:
            pending_directory = stack.pop()
            directory = self.unchanged_directories.get(pending_directory)
            if directory is None:
                directory = self.scan_directory(pending_directory)
                read_count += 1 + directory.entry_count
            scanned_directories.append(directory)
            stack += reversed(directory.subdirectories)
        return WalkBatch(scanned_directories, remaining_directories=stack[::-1])

    def scan_directory(self, directory: PendingDirectory) -> ScannedDirectory:
        """Read one directory. An `OSError` is returned as an observation, not raised."""
        if self.on_enter_directory:
            self.on_enter_directory(directory.path)
        if cause := self.offline_causes.get(directory.path):
            return ScannedDirectory(directory, [(ScanObservation.UNREADABLE, directory.path, cause)])
        try:
            descriptor, _ = open_noatime(directory.path, os.O_DIRECTORY)
            try:
                return self._read_directory(directory, descriptor)
            finally:
                os.close(descriptor)
        except OSError as error:
            observation = _classify_error(directory.path, error, is_root=not directory.parent_file_id)
            return ScannedDirectory(directory, [observation])

    def _read_directory(self, directory: PendingDirectory, descriptor: int) -> ScannedDirectory:
        with os.scandir(descriptor) as iterator:
            children = sorted(iterator, key=attrgetter("name"))
        path = directory.path
        is_subdirectory = directory.parent_file_id is not None
        directory_stat = os.fstat(descriptor)
        child_names = TextBatch([child.name for child in children])

        observations: list[PathObservation] = []
        if directory.parent_file_id and directory_stat.st_dev != directory.parent_file_id[0]:
            observations.append((ScanObservation.MOUNT, path, ""))
        if is_subdirectory and self.classifier.is_cache_directory(child_names):
            observations.append((ScanObservation.SKIPPED, path, SkippedType.CACHE_DIRECTORY))
            return ScannedDirectory(directory, observations)
        immovable_reason = directory.immovable_reason or self.classifier.find_immovable_reason(
            path, child_names, is_subdirectory
        )
        if immovable_reason and self.classifier.is_shared_directory(path, child_names):
            observations.append((ScanObservation.SHARED, path, ""))
        # On a cloud mount, git would download the repository.
        if ".git" in child_names.texts and not directory.mount_traits & MountTrait.CLOUD.value:
            observations.append((ScanObservation.WORK_TREE, path, ""))

        file_names, stat_results, subdirectory_paths = self._classify_children(
            path, children, child_names, observations
        )
        if is_subdirectory:
            stat_results.insert(0, directory_stat)
        subdirectories = []
        file_id = (directory_stat.st_dev, directory_stat.st_ino)
        for subdirectory_path in subdirectory_paths:
            mount = self.mount_table.by_path.get(subdirectory_path)
            mount_traits = mount.traits.value if mount else directory.mount_traits
            subdirectories.append(PendingDirectory(subdirectory_path, immovable_reason, file_id, mount_traits))
        packed_names = "\0".join(["", *file_names])
        packed_stats = b"".join(map(_pack_stat_result, stat_results))
        return ScannedDirectory(directory, observations, immovable_reason, packed_names, packed_stats, subdirectories)

    def _classify_children(
        self, path: str, children: list[os.DirEntry[str]], child_names: TextBatch, observations: list[PathObservation]
    ) -> _Children:
        """Return the files and subdirectories to scan in `path`. Append the other children to `observations`.

        The loop runs once per file of a scan, so it builds a child's path only in the branches that need it.
        """
        prefix = path.rstrip("/") + "/"
        file_names = []
        stat_results = []
        subdirectory_paths = []
        for child, name in zip(children, child_names.texts, strict=True):
            try:
                if self._exclude_matcher and self._exclude_matcher.is_match(prefix + name):
                    observations.append((ScanObservation.EXCLUDED, prefix + name, ""))
                elif name == INDEX_FILE_NAME:
                    observations.append((ScanObservation.RESERVED, prefix + name, ""))
                elif name[0] != "." and child.is_file(follow_symlinks=False):
                    stat_results.append(child.stat(follow_symlinks=False))
                    file_names.append(name)
                elif child.is_symlink():
                    observations.append((ScanObservation.SYMLINK, prefix + name, os.path.realpath(prefix + name)))
                elif name[0] == ".":
                    observations.append((ScanObservation.SKIPPED, prefix + name, SkippedType.HIDDEN))
                elif not child.is_dir(follow_symlinks=False):
                    observations.append((ScanObservation.SKIPPED, prefix + name, SkippedType.SPECIAL_FILE))
                elif self.classifier.should_skip_directory(name, child_names):
                    observations.append((ScanObservation.SKIPPED, prefix + name, SkippedType.CACHE_DIRECTORY))
                elif prefix + name not in self.reserved_directories:
                    subdirectory_paths.append(prefix + name)
                else:
                    observations.append((ScanObservation.RESERVED, prefix + name, ""))
            except OSError as error:
                observations.append(_classify_error(prefix + name, error))
        return _Children(file_names, stat_results, subdirectory_paths)


class _Children(NamedTuple):
    file_names: list[str]
    stat_results: list[os.stat_result]  # one for each file name
    subdirectory_paths: list[str]


def _pack_stat_result(stat: Any) -> bytes:
    """Pack the `STAT_COLUMNS` of an `os.stat_result`, which has `st_flags` only on some platforms.

    Naming each attribute takes half the time of `attrgetter`.
    """
    return _pack_stat_row(
        stat.st_size, stat.st_mtime, stat.st_atime, stat.st_ctime, stat.st_ino, stat.st_dev, stat.st_nlink,
        stat.st_uid, stat.st_gid, stat.st_mode, stat.st_blocks, stat.st_flags if _HAS_STAT_FLAGS else 0,
    )  # fmt: skip


def _classify_error(path: str, error: OSError, *, is_root: bool = False) -> PathObservation:
    """Return the observation for a `path` that could not be read. A missing root counts as unreadable."""
    if isinstance(error, FileNotFoundError) and not is_root:
        return ScanObservation.VANISHED, path, ""
    return ScanObservation.UNREADABLE, path, format_error_reason(error)
