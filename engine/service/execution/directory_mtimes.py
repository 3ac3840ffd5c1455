"""Records the mtimes of the directories that a run changes, so that undoing the run can restore them."""

from collections.abc import Iterable, Mapping
from contextlib import suppress

from ebbtide.engine.actions.runs import MtimeChange
from ebbtide.engine.actions.steps import Action, Step
from ebbtide.engine.service.filesystem import get_file_system

# The `hide` action edits this file in the document's directory, so its mtime is tracked too.
_HIDDEN_FILE_SUFFIX = "/.hidden"


def read_directory_mtimes(steps: Iterable[Step]) -> dict[str, int]:
    """Return the mtime in nanoseconds of each directory and `.hidden` file that `steps` will change."""
    affected_paths = {_get_affected_path(step) for step in steps if step.action != Action.PRESERVE}
    directories = {path.removesuffix(_HIDDEN_FILE_SUFFIX) for path in affected_paths}
    return _read_mtimes(affected_paths | directories)


def read_parent_mtimes(paths: Iterable[str]) -> dict[str, int]:
    """Return the mtime in nanoseconds of the directory that contains each of `paths`."""
    return _read_mtimes({path.rpartition("/")[0] for path in paths})


def read_mtime_changes(earlier_mtimes: Mapping[str, int]) -> dict[str, MtimeChange]:
    """Read the paths of `earlier_mtimes` again, and return the mtimes that differ."""
    mtimes = _read_mtimes(earlier_mtimes)
    return {
        path: MtimeChange(before_ns, after_ns=mtimes.get(path))
        for path, before_ns in earlier_mtimes.items()
        if mtimes.get(path) != before_ns
    }


def find_restorable_mtimes(mtime_changes: Mapping[str, MtimeChange]) -> dict[str, int]:
    """Return the mtime from before the run for each path that nothing has modified since the run."""
    mtimes = _read_mtimes(mtime_changes)
    return {path: change.before_ns for path, change in mtime_changes.items() if mtimes.get(path) == change.after_ns}


def restore_mtimes(mtimes_by_path: Mapping[str, int]) -> None:
    """Set the mtime of each path, in nanoseconds. File system errors are ignored."""
    file_system = get_file_system()
    for path, mtime_ns in mtimes_by_path.items():
        with suppress(OSError):
            file_system.set_mtime_ns(path, mtime_ns)


def _get_affected_path(step: Step) -> str:
    directory = step.path.rpartition("/")[0]
    return directory + _HIDDEN_FILE_SUFFIX if step.action == Action.HIDE else directory


def _read_mtimes(paths: Iterable[str]) -> dict[str, int]:
    """Return the mtime in nanoseconds of each of `paths` that can be read."""
    file_system = get_file_system()
    mtimes_by_path = {}
    for path in paths:
        with suppress(OSError):
            mtimes_by_path[path] = file_system.read_mtime_ns(path)
    return mtimes_by_path
