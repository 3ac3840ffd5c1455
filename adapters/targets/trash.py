"""Moves files to the desktop's Trash: the freedesktop.org Trash or, on macOS, the Finder's.

An *entry* is a top-level file or directory in a Trash. The freedesktop.org Trash has an *info file* for each entry,
which records its original path.
"""

import os
import re
import stat
import sys
import time
from collections.abc import Container, Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import count
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote_to_bytes

from ebbtide.adapters.filesystem import file_operations
from ebbtide.adapters.filesystem.artifact_names import get_home_trash_directory
from ebbtide.adapters.filesystem.mount_points import find_existing_ancestor
from ebbtide.adapters.filesystem.mounts import get_cached_mount_table, read_mount_table
from ebbtide.adapters.filesystem.tree_measurement import measure_tree
from ebbtide.adapters.filesystem.tree_walk import list_names
from ebbtide.adapters.targets.move import MoveTarget
from ebbtide.engine.actions.step_detail import FileFingerprint, StepDetail
from ebbtide.engine.actions.steps import Action, Step, StepDirection, StepState, filter_intended_steps
from ebbtide.engine.errors import EbbtideError
from ebbtide.engine.space.paths import is_within_directory
from ebbtide.engine.usage_report import TrashUsage

_MAX_NAME_BYTES = 230  # leaves space for a number and ".trashinfo"


class _TrashLocation(NamedTuple):
    root: str
    mount_point: str  # empty for the home Trash


class TrashTarget(MoveTarget):
    """The target of `trash`."""

    def prepare_steps(self, steps: Sequence[Step]) -> None:
        """Reset the state that `assign_destination` uses, which is valid for one batch, and prepare `steps`."""
        self._counters_by_name: dict[str, count[int]] = {}
        self._assigned_paths: set[str] = set()
        self._ensure_trash = cache(_ensure_trash)
        read_mount_table()  # refreshes the cached table
        super().prepare_steps(steps)

    def is_offline(self, step: Step) -> bool:
        """Return whether the Trash's disk is unmounted. An empty or missing Trash on a mounted disk was emptied."""
        mount_point = step.detail.require_trash_mount_point()
        if not mount_point:
            return False
        return not os.path.ismount(mount_point) and mount_point not in get_cached_mount_table().by_path

    def assign_destination(self, step: Step, stat_result: os.stat_result) -> None:
        """Assign an unused entry name in the appropriate Trash, and record the content of the info file."""
        trash = self._ensure_trash(os.path.dirname(step.path), stat_result.st_dev)
        stem, extension = _split_and_truncate_name(os.path.basename(step.path))
        step.detail.root = trash.root
        step.detail.trash_mount_point = trash.mount_point
        # Files with the same name share a counter, so that each number is tried only once.
        for number in self._counters_by_name.setdefault(stem + extension, count(1)):
            entry_name = stem + extension if number == 1 else f"{stem}.{number}{extension}"
            step.destination = f"{_get_entries_directory(trash.root)}/{entry_name}"
            if (
                step.destination not in self._assigned_paths
                and not os.path.lexists(step.destination)
                and not os.path.lexists(_get_info_path(step))
            ):
                break
        self._assigned_paths.add(step.destination)
        step.detail.trash_info = _format_trash_info(step.path, trash.mount_point)

    def reserve_destinations(self, steps: Sequence[Step]) -> None:
        """Create each info file exclusively, which is how a name is reserved in the freedesktop.org Trash."""
        outgoing_steps = [step for step in steps if step.direction == StepDirection.DO]
        if not _is_freedesktop() or not outgoing_steps:
            return
        for step in outgoing_steps:
            with step.capture_errors():
                info_path = _get_info_path(step)
                file_operations.create_directories(os.path.dirname(info_path))
                file_operations.write_blocks(info_path, [step.detail.require_trash_info().encode()])
        with suppress(OSError):
            reserved_steps = filter_intended_steps(outgoing_steps)
            file_operations.sync_directories(step.detail.require_root() for step in reserved_steps)

    def is_destination_present(self, step: Step) -> bool:
        """Return whether the file of `step` is still in the Trash.

        The info file is compared too, because another file may have taken the name after the Trash was emptied.
        """
        if not os.path.lexists(step.destination):
            return False
        return not _is_freedesktop() or _read_info_file(step) == step.detail.require_trash_info()

    def execute_steps(self, steps: Sequence[Step]) -> None:
        for step in steps:
            if step.direction == StepDirection.ERASE and not self.is_destination_present(step):
                step.state = StepState.DONE
        super().execute_steps(filter_intended_steps(steps))

    def find_stored_files(self, path: str, journalled_destinations: Container[str] = ()) -> Iterator[Step]:
        """Yield a step for each file in the Trash whose original path is at or below `path`.

        This includes the files inside trashed directories, with the name of that directory in `trash_entry_name`.

        The Finder's Trash does not record where a file came from. There, every file whose name matches is yielded with
        `is_origin_guessed`.
        """
        for trash in _list_trash_locations(path):
            entries_directory = _get_entries_directory(trash.root)
            if not os.path.isdir(entries_directory):
                continue
            for entry_name in os.listdir(entries_directory):
                entry_step = Step(
                    Action.TRASH,
                    -1,  # the row is not known
                    path="",
                    destination=f"{entries_directory}/{entry_name}",
                    detail=StepDetail(root=trash.root, trash_mount_point=trash.mount_point),
                )
                entry_origin = _read_origin(entry_step) if _is_freedesktop() else _guess_origin(entry_name, path)
                if not entry_origin:
                    continue
                entry_step.detail.trash_info = _read_info_file(entry_step) or ""
                entry_step.detail.trash_entry_name = entry_name
                entry_step.detail.is_origin_guessed = not _is_freedesktop()
                yield from _list_entry_files(entry_step, entry_origin, path)

    def clean_up_steps(self, steps: Sequence[Step]) -> None:
        """Remove the emptied directories of trashed trees, and the info files of entries that no longer exist."""
        for entry_path in {_get_entry_path(step) for step in steps if step.detail.is_inside_trash_entry}:
            file_operations.remove_empty_tree(entry_path)
        for step in steps:
            is_entry_gone = not os.path.lexists(_get_entry_path(step))
            # An info file is empty if a crash interrupted its creation. Any other content belongs to another file.
            if _is_freedesktop() and is_entry_gone and _read_info_file(step) in (step.detail.require_trash_info(), ""):
                with suppress(OSError):
                    file_operations.remove_file_if_exists(_get_info_path(step))


def measure_trashes(paths: Sequence[str]) -> list[TrashUsage]:
    """Return the size and age of each non-empty Trash to which a file from one of `paths` could be moved."""
    usages = []
    for root in sorted({trash.root for path in paths for trash in _list_trash_locations(path)}):
        entries_directory = _get_entries_directory(root)
        with suppress(OSError):
            # The rename into the Trash is the last change of an entry's inode.
            deletion_times = [
                os.lstat(f"{entries_directory}/{name}").st_ctime for name in list_names(entries_directory)
            ]
            if deletion_times:
                size_bytes = measure_tree(root).allocated_bytes
                usages.append(TrashUsage(root, size_bytes, len(deletion_times), time.time() - min(deletion_times)))
    return usages


def _is_freedesktop() -> bool:
    return sys.platform != "darwin"


def _split_and_truncate_name(name: str) -> tuple[str, str]:
    """Return the stem and extension of `name`, shortened to `_MAX_NAME_BYTES` in total, starting with the stem."""
    stem, extension = os.path.splitext(name)
    while len(os.fsencode(stem + extension)) > _MAX_NAME_BYTES:
        if len(stem) > 1:
            stem = stem[:-1]
        else:
            extension = extension[:-1]
    return stem, extension


def _format_trash_info(path: str, mount_point: str) -> str:
    """Return the content of the info file for `path`, which is recorded relative to a non-empty `mount_point`."""
    recorded_path = os.path.relpath(path, mount_point) if mount_point else path
    deletion_date = time.strftime("%Y-%m-%dT%H:%M:%S")
    return f"[Trash Info]\nPath={quote(os.fsencode(recorded_path))}\nDeletionDate={deletion_date}\n"


def _read_origin(step: Step) -> str | None:
    """Return the original path in the info file of `step`, or None if there is none."""
    path_match = re.search(r"^Path=([^\r\n]*)", _read_info_file(step) or "", re.MULTILINE)
    if not path_match:
        return None
    recorded_path = os.fsdecode(unquote_to_bytes(path_match[1]))
    return os.path.join(step.detail.require_trash_mount_point(), recorded_path).rstrip("/")


def _guess_origin(entry_name: str, path: str) -> str | None:
    """Return the original path that an entry would have if it were `path`, an ancestor of `path` or a child of it.

    Names are matched by stem and extension, because the Finder appends a time to the stem of a duplicate name.
    """
    for candidate in (Path(path), *Path(path).parents):
        if candidate.name and entry_name.startswith(candidate.stem) and entry_name.endswith(candidate.suffix):
            return str(candidate)
    return os.path.join(path, entry_name) if os.path.isdir(path) else None


def _list_entry_files(entry_step: Step, entry_origin: str, path: str) -> Iterator[Step]:
    """Yield a step for each file that was at or below `path` in the entry whose original path is `entry_origin`."""
    entry_path = entry_step.destination
    if is_within_directory(path, entry_origin):
        start_path = entry_path + path.removeprefix(entry_origin)
    elif is_within_directory(entry_origin, path):
        start_path = entry_path
    else:
        return
    parent_directory = os.path.dirname(start_path)
    if os.path.realpath(parent_directory) != parent_directory:
        return  # a symlink could lead out of the Trash
    for trashed_path in file_operations.list_files_recursively(start_path):
        stat_result = os.lstat(trashed_path)
        detail = entry_step.detail.copy()
        detail.fingerprint = FileFingerprint.from_stat(stat_result)
        detail.is_inside_trash_entry = trashed_path != entry_path
        yield Step(
            Action.TRASH,
            -1,  # the row is not known
            path=entry_origin + trashed_path.removeprefix(entry_path),
            destination=trashed_path,
            size=stat_result.st_size,
            detail=detail,
        )


def _get_entries_directory(trash_root: str) -> str:
    return f"{trash_root}/files" if _is_freedesktop() else trash_root


def _get_entry_path(step: Step) -> str:
    """Return the path of the entry that is, or contains, the file of `step`."""
    if not step.detail.is_inside_trash_entry:
        return step.destination
    return os.path.join(_get_entries_directory(step.detail.require_root()), step.detail.require_trash_entry_name())


def _get_info_path(step: Step) -> str:
    entry_name = os.path.basename(_get_entry_path(step))
    return f"{step.detail.require_root()}/info/{entry_name}.trashinfo"


def _read_info_file(step: Step) -> str | None:
    """Return the content of the info file of `step`, or None if it cannot be read."""
    try:
        return os.fsdecode(b"".join(file_operations.read_blocks(_get_info_path(step))))
    except OSError:
        return None


def _find_mount_point(path: str) -> str:
    """Return the mount point of `path` according to the mount table.

    `os.path.ismount` is unsuitable, because it is also true of a btrfs subvolume, where no desktop looks for a Trash.
    """
    mount = get_cached_mount_table().find_mount(path)
    return mount.path if mount else "/"


def _list_trash_locations(path: str) -> list[_TrashLocation]:
    """Return every Trash to which the current user could have moved `path`, whether or not it exists."""
    mount_point = _find_mount_point(path)
    user_id = os.getuid()
    relative_roots = [f".Trash/{user_id}", f".Trash-{user_id}"] if _is_freedesktop() else [f".Trashes/{user_id}"]
    mount_points_by_root = {os.path.join(mount_point, relative_root): mount_point for relative_root in relative_roots}
    mount_points_by_root[get_home_trash_directory()] = ""
    return [_TrashLocation(*fields) for fields in mount_points_by_root.items()]


def _ensure_trash(directory: str, device: int) -> _TrashLocation:
    """Return the Trash for the files in `directory`, which are on `device`.

    That is the Trash on their disk, which is created if necessary. The home Trash is used if it is on the same disk,
    or if the disk has no usable Trash.
    """
    home_trash = _TrashLocation(root=get_home_trash_directory(), mount_point="")
    user_id = os.getuid()
    mount_point = _find_mount_point(directory)
    home_device = os.stat(find_existing_ancestor(home_trash.root)).st_dev
    if home_device == device or mount_point == _find_mount_point(home_trash.root):
        return home_trash
    for root in _list_candidate_roots(mount_point, user_id):
        with suppress(OSError, EbbtideError):
            file_operations.create_directories(root)
            stat_result = os.lstat(root)
            if stat.S_ISDIR(stat_result.st_mode) and stat_result.st_uid == user_id:
                return _TrashLocation(root, mount_point)
    return home_trash


def _list_candidate_roots(mount_point: str, user_id: int) -> list[str]:
    """Return the Trash directories that a user may use on the disk at `mount_point`, in order of preference."""
    shared_directory = os.path.join(mount_point, ".Trash" if _is_freedesktop() else ".Trashes")
    roots = []
    with suppress(OSError):
        mode = os.lstat(shared_directory).st_mode
        if stat.S_ISDIR(mode) and mode & stat.S_ISVTX:
            roots.append(f"{shared_directory}/{user_id}")
    if _is_freedesktop():
        roots.append(f"{shared_directory}-{user_id}")
    return roots
