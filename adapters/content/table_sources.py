"""Reads the files of the content table and computes their checksum.

Every plan needs the checksum, and importing the classifier would take a hundred times as long as computing it.
"""

import hashlib
from pathlib import Path

from ebbtide.engine.settings import TABLES_DIRECTORY
from ebbtide.engine.yaml_file import YamlFile

_ALGORITHM_VERSION = 5  # raise it with any change in `classification` that can change a result or a signature
_CHECKSUM_BYTES = 6  # a float represents such a number exactly

type TableSource = tuple[str, str]  # the text and the name of a YAML file


def read_table_sources(override_path: Path | None) -> tuple[TableSource, ...]:
    """Read the shipped table and, unless it is None, the file at `override_path`. Raise `BadInput` if that fails."""
    paths = [TABLES_DIRECTORY / "content.yaml", *([override_path] if override_path else [])]
    return tuple((YamlFile.read_text(path), str(path)) for path in paths)


def compute_table_checksum(sources: tuple[TableSource, ...]) -> int:
    """Return a positive number that changes whenever a classification or a signature could."""
    texts = [str(_ALGORITHM_VERSION), *(text for text, _ in sources)]
    digest = hashlib.sha256("\0".join(texts).encode()).digest()
    return int.from_bytes(digest[:_CHECKSUM_BYTES]) + 1
