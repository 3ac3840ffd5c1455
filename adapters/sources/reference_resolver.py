"""Finds the rows of a space from the paths, URLs, file names and content by which other programs refer to them."""

import os
import re
import unicodedata
from bisect import bisect_left
from collections import defaultdict
from contextlib import suppress
from functools import cache, cached_property
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

import numpy as np

from ebbtide.adapters.filesystem.noatime import compute_file_digest
from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.columns import DictionaryColumn, FloatColumn, RowIndices
from ebbtide.engine.space.schema import DIRECTORY_SOURCE, DOCUMENT_KINDS, STATE_DELETED
from ebbtide.engine.space.space import Space


def parse_local_path(address: str) -> str | None:
    """Return the path for an absolute path or a `file:` URL on this host, or None for any other `address`.

    The percent-encoded bytes in a URL need not be valid UTF-8.
    """
    if address[:5].lower() != "file:":
        return address if address.startswith("/") else None
    url = urlsplit(address.replace("#", "%23").replace("?", "%3F"))
    is_local = url.hostname in (None, "localhost", os.uname()[1].lower())
    return unquote(url.path, errors="surrogateescape") if is_local else None


def fold_case(name: str) -> str:
    """Return a key for comparing `name` regardless of letter case and Unicode normalisation form."""
    return name.lower() if name.isascii() else unicodedata.normalize("NFC", name).casefold()


def find_scanned_rows(space: Space) -> RowIndices:
    """Return the rows that come from the directory scan and are still at their paths."""
    is_scanned = space.get_text_column(internal_fields.SOURCE_KIND).isin(DIRECTORY_SOURCE)
    is_present = space.get_text_column(internal_fields.STATE).codes == 0
    return np.flatnonzero(is_scanned & is_present)


def _normalize_project_name(name: str) -> str:
    return re.sub(r"[\s_-]", "", fold_case(name))


class _IdIndex(NamedTuple):
    sorted_ids: list[str]
    rows: list[int]


class _SizeIndex(NamedTuple):
    sorted_sizes: FloatColumn
    rows: RowIndices


class RowResolver:
    """Look-ups in `space`. Each index is built on first use, and does not reflect later changes to the space."""

    def __init__(self, space: Space) -> None:
        self.space = space
        self._cached_realpath = cache(os.path.realpath)
        self._digest_indexes_by_size: dict[int, dict[str, list[int]]] = {}
        self._new_digests_by_row: dict[int, str] = {}

    def find_by_id(self, id_: str) -> list[int]:
        """Return the row with `id_`, as a list of at most one element.

        An absolute path also matches through symlinks, in another Unicode normalisation form, or as the former path
        of a renamed file.
        """
        rows_by_id = self.space.ids.codes_by_value
        if id_ in rows_by_id:
            return [rows_by_id[id_]]
        if not id_.startswith("/") or "\0" in id_:
            return []
        directory, name = os.path.split(id_)
        path = os.path.join(self._cached_realpath(directory), name)
        for candidate in (path, unicodedata.normalize("NFC", path), unicodedata.normalize("NFD", path)):
            row = rows_by_id.get(candidate, self._rows_by_former_id.get(candidate))
            if row is not None:
                return [row]
        if os.path.islink(path) and os.path.exists(path):
            return self.find_by_id(os.path.realpath(path))
        return []

    def find_by_name(self, name: str) -> list[int]:
        """Return the rows of the documents whose file name is `name`, ignoring letter case."""
        return self._rows_by_file_name.get(fold_case(name), [])

    def find_in_subtree(self, directory: str) -> list[int]:
        """Return the rows of `directory` and of all its descendants."""
        directory = directory.rstrip("/")
        index = self._id_index
        start = bisect_left(index.sorted_ids, f"{directory}/")
        end = bisect_left(index.sorted_ids, f"{directory}0")  # "0" is the character after "/"
        return self.find_by_id(directory) + index.rows[start:end]

    def find_project(self, name: str) -> list[int]:
        """Return the row of the project `name`. Separators are ignored, because a tag cannot contain spaces."""
        return self._rows_by_project_name.get(_normalize_project_name(name), [])

    def find_by_content(self, size: int, digest: str) -> list[int]:
        """Return the rows of the scanned files that have `size` bytes and the SHA-256 `digest`.

        This reads only the files of that size that have no stored digest. Call `save_digests` afterwards.
        """
        index = self._size_index
        start = np.searchsorted(index.sorted_sizes, size)
        end = np.searchsorted(index.sorted_sizes, size, "right")
        if start == end:
            return []
        if size not in self._digest_indexes_by_size:
            rows_by_digest = defaultdict(list)
            for row in index.rows[start:end].tolist():
                row_digest = self._stored_digests[row] or self._compute_digest(row)
                rows_by_digest[row_digest].append(row)
            self._digest_indexes_by_size[size] = rows_by_digest
        return self._digest_indexes_by_size[size].get(digest, [])

    def save_digests(self) -> None:
        """Write the digests that `find_by_content` computed to the space, which keeps each until its file changes."""
        rows = np.array(list(self._new_digests_by_row), int)
        digests = DictionaryColumn.from_values(self._new_digests_by_row.values())
        self.space.set_field(internal_fields.DIGEST, rows, digests)

    @cached_property
    def document_rows(self) -> RowIndices:
        """The rows of the documents that are present, or that Ebbtide has archived or trashed."""
        is_document = self.space.get_text_column("kind").isin("", *DOCUMENT_KINDS)
        is_deleted = self.space.get_text_column(internal_fields.STATE).isin(STATE_DELETED)
        return np.flatnonzero(is_document & ~is_deleted)

    @cached_property
    def _id_index(self) -> _IdIndex:
        get_id = self.space.ids.values.__getitem__
        is_deleted = self.space.get_text_column(internal_fields.STATE).isin(STATE_DELETED)
        rows = sorted(np.flatnonzero(~is_deleted).tolist(), key=get_id)
        return _IdIndex(list(map(get_id, rows)), rows)

    @cached_property
    def _size_index(self) -> _SizeIndex:
        sizes = self.space.get_numeric_column("size")
        rows = find_scanned_rows(self.space)
        rows = rows[np.argsort(sizes[rows])]
        return _SizeIndex(sizes[rows], rows)

    @cached_property
    def _rows_by_project_name(self) -> dict[str, list[int]]:
        rows = np.flatnonzero(self.space.get_text_column("kind").isin("project")).tolist()
        return {_normalize_project_name(self.space.ids.values[row]): [row] for row in rows}

    @cached_property
    def _rows_by_former_id(self) -> dict[str, int]:
        return {change.previous_value: change.thing for change in self.space.history if change.field == "id"}

    @cached_property
    def _rows_by_file_name(self) -> dict[str, list[int]]:
        rows_by_name = defaultdict(list)
        for row, id_ in zip(self.document_rows.tolist(), self.space.ids.decode(self.document_rows), strict=True):
            rows_by_name[fold_case(id_.rpartition("/")[2])].append(row)
        return rows_by_name

    @cached_property
    def _stored_digests(self) -> DictionaryColumn:
        return self.space.get_text_column(internal_fields.DIGEST)

    def _compute_digest(self, row: int) -> str:
        """Hash the file of `row` and queue the digest for `save_digests`. Return "" if the file cannot be read."""
        with suppress(OSError):
            self._new_digests_by_row[row] = compute_file_digest(self.space.ids.values[row])
        return self._new_digests_by_row.get(row, "")
