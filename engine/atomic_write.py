"""Replaces a file so that a crash leaves either the old or the new content."""

import os
from pathlib import Path


def write_file_atomically(path: Path, content: bytes) -> None:
    """Write `content` to a private temporary file beside `path`, flush it, and rename it to `path`."""
    temporary_path = path.with_name(path.name + ".new")
    with open(os.open(temporary_path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    temporary_path.replace(path)
    directory_descriptor = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(directory_descriptor)
    finally:
        os.close(directory_descriptor)
