"""Implements the archive, a plain directory tree in which a file's path contains its original path."""

import os
import re
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from itertools import count, groupby

from ebbtide.adapters.filesystem import file_operations
from ebbtide.adapters.filesystem.artifact_names import INDEX_FILE_NAME
from ebbtide.adapters.filesystem.mount_points import find_existing_ancestor
from ebbtide.adapters.targets import archive_layout
from ebbtide.adapters.targets.line_editor import edit_lines, read_lines
from ebbtide.adapters.targets.move import MoveTarget
from ebbtide.engine.actions.step_detail import FileFingerprint, StepDetail
from ebbtide.engine.actions.steps import Action, Step, StepDirection, StepState
from ebbtide.engine.errors import EbbtideError

# An index file is deleted when only its header is left, so every wording that was ever written must be recognised.
_INDEX_HEADER = b"Ebbtide has moved these files to the archive. To restore them, run 'ebbtide restore .' here.\n\n"
_PREVIOUS_INDEX_HEADER = (
    b"Ebbtide has moved these files to the archive. 'ebbtide restore .' in this folder brings them back.\n\n"
)
_INDEX_SEPARATOR = b"  ->  "
# Matches the paths in a tree that are not its documents: other trees, displaced files and Ebbtide's temporary files.
_INTERNAL_PATH_PATTERN = re.compile(rf"^/(?:@\d+|{archive_layout.DISPLACED_DIRECTORY})/|/\.ebbtide-")


class ArchiveTarget(MoveTarget):
    """The target of `archive` and `condense`. The latter also lists the moved files in an index file."""

    def prepare_steps(self, steps: Sequence[Step]) -> None:
        """Reset the caches that `assign_destination` uses, which are valid for one batch, and prepare `steps`."""
        root = self.target_paths.archive_directory
        self._ensure_root_once = cache(self._ensure_root)
        self._list_existing_names = cache(_list_existing_names)
        self._claim_tree = cache(partial(archive_layout.claim_tree, installation_id=self.target_paths.installation_id))
        self._has_restricted_names = archive_layout.has_restricted_names(root)
        # These paths are case-folded, because file systems with restricted names compare them that way.
        self._assigned_paths: set[str] = set()
        super().prepare_steps(steps)

    def _ensure_root(self) -> None:
        root = self.target_paths.archive_directory
        file_operations.ensure_destination_root(root, self.target_paths.is_in_use(root))

    def assign_destination(self, step: Step, stat_result: os.stat_result) -> None:
        """Assign a path in the first tree in which that path is available and which this installation can claim."""
        self._ensure_root_once()
        root = self.target_paths.archive_directory
        step.detail.root = root
        path_in_tree = archive_layout.escape_path(step.path) if self._has_restricted_names else step.path
        for tree_number in count(1):
            tree = archive_layout.get_tree_path(root, tree_number)
            step.destination = tree + path_in_tree
            if self._is_path_available(step.destination) and self._claim_tree(tree):
                break
        if self._has_restricted_names:
            self._assigned_paths.add(step.destination.casefold())

    def _is_path_available(self, path: str) -> bool:
        directory, _, name = path.rpartition("/")
        existing_names = self._list_existing_names(directory)
        if existing_names is None:
            return False
        return name.casefold() not in existing_names and path.casefold() not in self._assigned_paths

    def clean_up_steps(self, steps: Sequence[Step]) -> None:
        """Remove the archive directories that `steps` have left empty, and update the index files."""
        vacated_directories = {
            (os.path.dirname(step.destination), step.detail.require_root())
            for step in steps
            if _is_destination_vacant(step) and step.destination
        }
        for directory, root in vacated_directories:
            file_operations.remove_empty_directories(directory, root)
        _update_index_files(steps)

    def find_original_path(self, stored_path: str) -> str | None:
        return archive_layout.find_original_path(self.target_paths.archive_directory, stored_path)

    def find_stored_files(self, path: str, journalled_destinations: Container[str] = ()) -> Iterator[Step]:
        """Yield a step for each file, in any tree of the archive, whose original path is at or below `path`."""
        root = self.target_paths.archive_directory
        is_escaped = archive_layout.has_restricted_names(root)
        path_in_tree = archive_layout.escape_path(path) if is_escaped else path
        for tree in archive_layout.list_trees(root):
            owner_id = archive_layout.read_tree_owner(tree)
            for archived_path in _list_archived_files(tree, path_in_tree):
                stat_result = os.lstat(archived_path)
                fingerprint = FileFingerprint.from_stat(stat_result)
                original_path = archived_path.removeprefix(tree)
                if is_escaped:
                    original_path = archive_layout.unescape_path(original_path)
                yield Step(
                    Action.ARCHIVE,
                    -1,  # the row is not known
                    path=original_path,
                    destination=archived_path,
                    size=stat_result.st_size,
                    detail=StepDetail(root=root, fingerprint=fingerprint, installation_id=owner_id),
                    time=stat_result.st_ctime,
                )


def _list_archived_files(tree: str, path_in_tree: str) -> Iterator[str]:
    """Yield the absolute path of each archived document at or below `path_in_tree`."""
    start_path = tree + path_in_tree.rstrip("/")
    candidate_paths: Iterable[str] = [start_path]
    if os.path.isdir(start_path):
        candidate_paths = (
            os.path.join(directory, name) for directory, _, names in os.walk(start_path) for name in sorted(names)
        )
    for path in candidate_paths:
        is_regular_file = os.path.isfile(path) and not os.path.islink(path)
        if is_regular_file and not _INTERNAL_PATH_PATTERN.search(path.removeprefix(tree)):
            yield path


def _list_existing_names(directory: str) -> set[str] | None:
    """Return the names in `directory`, case-folded so that a new name is unique on any file system.

    Return None if `directory` cannot be used, because a file or a symlink is at its path or at an ancestor's.
    """
    ancestor = find_existing_ancestor(directory)
    if not os.path.isdir(ancestor) or os.path.realpath(ancestor) != ancestor:
        return None
    return {name.casefold() for name in archive_layout.list_directory_entries(directory)}


def _is_destination_vacant(step: Step) -> bool:
    """Return whether `step` did not move its file into the archive, or has taken the file out of it."""
    if step.direction == StepDirection.DO:
        return step.state != StepState.DONE
    return step.state == StepState.DONE


def _update_index_files(steps: Sequence[Step]) -> None:
    """Add condensed files to the index file of their original directory, or remove restored and erased ones."""
    indexed_steps = [
        step
        for step in steps
        if step.state == StepState.DONE and (step.action == Action.CONDENSE or step.direction != StepDirection.DO)
    ]
    for directory, grouped_steps in groupby(indexed_steps, _get_original_directory):
        index_path = os.path.join(directory, INDEX_FILE_NAME)
        lines = dict.fromkeys(_format_index_line(step) for step in grouped_steps)
        with suppress(OSError, EbbtideError):
            if steps[0].direction == StepDirection.DO:
                edit_lines(index_path, add=lines, header=_INDEX_HEADER)
            elif os.path.lexists(index_path):
                _remove_index_lines(index_path, lines)


def _remove_index_lines(index_path: str, lines: Iterable[bytes]) -> None:
    """Remove the lines with the same file name as any of `lines`.

    Only the names are compared, because the archive may have moved since a line was written.
    """
    names = {_parse_index_name(line) for line in lines}
    existing_lines = read_lines(index_path)
    matching_lines = {line for line in existing_lines if _parse_index_name(line) in names}
    header = _PREVIOUS_INDEX_HEADER if _PREVIOUS_INDEX_HEADER.rstrip() in existing_lines else _INDEX_HEADER
    edit_lines(index_path, remove=matching_lines, header=header)


def _get_original_directory(step: Step) -> str:
    return os.path.dirname(step.detail.original_path or step.path)


def _format_index_line(step: Step) -> bytes:
    name = os.path.basename(step.destination)
    line = os.fsencode(name) + _INDEX_SEPARATOR + os.fsencode(step.destination)
    return line.replace(b"\n", b"\\n").replace(b"\r", b"\\r")


def _parse_index_name(line: bytes) -> bytes:
    return line.partition(_INDEX_SEPARATOR)[0]
