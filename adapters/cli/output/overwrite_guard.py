"""Prevents the output files of commands from overwriting a user's files."""

import os

from ebbtide.adapters.filesystem.noatime import open_noatime
from ebbtide.engine.errors import BadInput

_HEADER_BYTES = 4096


def validate_output_path(
    path: str | None, description: str, *signatures: bytes, extensions: tuple[str, ...] = ("",)
) -> None:
    """Check that a command may write to `path`. Call this before the command does any work.

    Args:
        path: The output file, or None if none was requested.
        description: The kind of file, for error messages.
        *signatures: Byte strings that identify an earlier output. An existing file may be replaced only if it is
            empty or has all of them near its start. Without signatures, no file may be replaced.
        extensions: The accepted file name extensions.

    Raises:
        BadInput: The extension is wrong, the parent directory is missing, or `path` must not be replaced.
    """
    if not path:
        return
    if not path.lower().endswith(extensions):
        raise BadInput(f"{path}: the name of {description} must end in {extensions[0]}")
    directory = os.path.dirname(path) or "."
    if not os.path.isdir(directory):
        raise BadInput(f"{directory}: no such directory")
    if not _is_safe_to_write(path, signatures):
        mismatch = f" and is not {description}" if signatures else ""
        raise BadInput(f"{path} exists{mismatch}; choose another name")


def _is_safe_to_write(path: str, signatures: tuple[bytes, ...]) -> bool:
    if not signatures:
        return not os.path.lexists(path)
    if os.path.isdir(path):
        return False
    if not os.path.isfile(path):
        return True
    descriptor = open_noatime(os.path.realpath(path))[0]
    with open(descriptor, "rb") as file:
        header = file.read(_HEADER_BYTES)
    return not header or all(signature in header for signature in signatures)


def write_text_file(path: str, text: str) -> None:
    """Write `text` to `path` as UTF-8, replacing characters that cannot be encoded."""
    with open(path, "w", encoding="utf-8", errors="replace") as file:
        file.write(text)
