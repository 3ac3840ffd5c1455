"""Implements the desktop actions: shortcuts, `.hidden` files and tags. Every step is idempotent."""

import errno
import os
import sys
from collections.abc import Container, Sequence
from contextlib import suppress
from functools import cache
from itertools import groupby

from ebbtide.adapters.filesystem import file_operations
from ebbtide.adapters.filesystem.artifact_names import TAG_PREFIX, TAGS_XATTR_NAME
from ebbtide.adapters.targets.line_editor import edit_lines, read_lines
from ebbtide.engine.actions.steps import Step, StepDirection, StepState, Target
from ebbtide.engine.errors import EbbtideError, OperationRejectedError


class PinTarget(Target):
    """The target of `pin`, which creates a symlink to the document in the pins directory."""

    def prepare_steps(self, steps: Sequence[Step]) -> None:
        assigned_paths: set[str] = set()
        for step in steps:
            if step.direction == StepDirection.DO:
                step.destination = self._find_available_link_path(os.path.basename(step.path), assigned_paths)
            assigned_paths.add(step.destination)

    def _find_available_link_path(self, name: str, assigned_paths: Container[str]) -> str:
        """Return an unused path in the pins directory: that of `name`, or else of `stem (2).ext` and so on."""
        stem, extension = os.path.splitext(name)
        link_path = os.path.join(self.target_paths.pins_directory, name)
        number = 1
        while link_path in assigned_paths or os.path.lexists(link_path):
            number += 1
            link_path = os.path.join(self.target_paths.pins_directory, f"{stem} ({number}){extension}")
        return link_path

    def execute_steps(self, steps: Sequence[Step]) -> None:
        for step in steps:
            with step.capture_errors():
                is_linked = os.path.islink(step.destination) and os.readlink(step.destination) == step.path
                if step.direction == StepDirection.DO and not is_linked:
                    file_operations.ensure_destination_root(os.path.dirname(step.destination), is_in_use=False)
                    os.symlink(step.path, step.destination)
                elif step.direction != StepDirection.DO and is_linked:
                    os.unlink(step.destination)
                step.state = StepState.DONE
        with suppress(OSError):
            file_operations.sync_directories(os.path.dirname(step.destination) for step in steps)


class HideTarget(Target):
    """The target of `hide`, which lists a name in its directory's `.hidden` file so that file managers hide it.

    A name that the user has already listed is never added or removed.
    """

    def prepare_steps(self, steps: Sequence[Step]) -> None:
        read_hidden_names = cache(lambda hidden_file_path: set(read_lines(hidden_file_path)))
        for step in steps:
            if step.direction != StepDirection.DO:
                continue
            with step.capture_errors():
                directory, name = os.path.split(step.path)
                hidden_file_path = os.path.join(directory, ".hidden")
                step.destination = hidden_file_path
                has_line_break = "\n" in name or "\r" in name
                step.detail.is_user_managed = has_line_break or os.fsencode(name) in read_hidden_names(hidden_file_path)
                file_exists = os.path.lexists(hidden_file_path)
                step.detail.was_hidden_file_empty = file_exists and not read_hidden_names(hidden_file_path)

    def execute_steps(self, steps: Sequence[Step]) -> None:
        for hidden_file_path, grouped_steps in groupby(steps, lambda step: step.destination):
            directory_steps = list(grouped_steps)
            try:
                _update_hidden_file(hidden_file_path, directory_steps)
            except (OSError, EbbtideError) as error:
                for step in directory_steps:
                    step.mark_failed(error)
            else:
                for step in directory_steps:
                    step.state = StepState.DONE


def _update_hidden_file(path: str, steps: Sequence[Step]) -> None:
    """Add or remove the names of `steps`, which all have the same direction, in the `.hidden` file at `path`."""
    names = dict.fromkeys(os.fsencode(os.path.basename(step.path)) for step in steps if not step.detail.is_user_managed)
    if steps[0].direction == StepDirection.DO:
        edit_lines(path, add=names, keep_empty_file=os.path.lexists(path))
    elif os.path.lexists(path):
        was_empty = any(step.detail.was_hidden_file_empty for step in steps)
        edit_lines(path, remove=names, keep_empty_file=was_empty)


class TagTarget(Target):
    """The target of `tag`. Ebbtide's tag is appended to the user's, so that removing it restores them byte for byte."""

    def prepare_steps(self, steps: Sequence[Step]) -> None:
        for step in steps:
            step.destination = TAG_PREFIX + step.detail.require_label()

    def execute_steps(self, steps: Sequence[Step]) -> None:
        for step in steps:
            with step.capture_errors():
                tag = step.destination.encode() if step.direction == StepDirection.DO else None
                with suppress(FileNotFoundError):
                    _replace_ebbtide_tag(step.path, tag)
                step.state = StepState.DONE


def _replace_ebbtide_tag(path: str, new_tag: bytes | None) -> None:
    """Remove Ebbtide's tags from the file `path`, and append `new_tag` unless it is None."""
    if sys.platform != "linux":
        raise OperationRejectedError("tags are written only on Linux")
    file_operations.require_no_symlink(path)
    try:
        old_tags = os.getxattr(path, TAGS_XATTR_NAME, follow_symlinks=False).split(b",")
    except OSError as error:
        if error.errno != errno.ENODATA:
            raise
        old_tags = []
    new_tags = [tag for tag in old_tags if not tag.strip().startswith(TAG_PREFIX.encode())]
    if new_tag:
        new_tags.append(new_tag)
    if new_tags and new_tags != old_tags:
        os.setxattr(path, TAGS_XATTR_NAME, b",".join(new_tags), follow_symlinks=False)
    elif old_tags and not new_tags:
        os.removexattr(path, TAGS_XATTR_NAME, follow_symlinks=False)
