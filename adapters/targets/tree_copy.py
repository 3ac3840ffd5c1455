"""Copies a directory tree to another file system, with its symlinks, hard links and attributes, and verifies the copy.

A *relative path* has the form "/docs/a.txt". What the other file system cannot store goes into a *manifest* at the top
of the copy, and copying the tree back applies it.
"""

import os
import stat
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from typing import NotRequired, TypedDict

from ebbtide.adapters.filesystem import file_operations, platform_calls
from ebbtide.adapters.filesystem.tree_measurement import STAT_BLOCK_BYTES, FileId
from ebbtide.engine import json_codec
from ebbtide.engine.actions.step_detail import FileMetadata
from ebbtide.engine.errors import OperationRejectedError

MANIFEST_PATH = "/.ebbtide-attributes.json"
_PRIVATE_DIRECTORY_MODE = 0o700


class _ManifestEntry(TypedDict):
    metadata: FileMetadata
    link: NotRequired[str]  # the target of a symlink


class TreeCopy:
    """One copy of the tree at `source` to the new directory `target`.

    Args:
        entries: The result of `read_tree` for `source`.
        convert_path: Maps a relative path in `source` to that in `target`.
        report_blocks: Wraps the blocks of each file, in order to report progress.

    Attributes:
        digests: The digest of each copied file, by its relative path in `source`.
    """

    def __init__(
        self,
        source: str,
        target: str,
        entries: Mapping[str, os.stat_result],
        convert_path: Callable[[str], str],
        report_blocks: Callable[[Iterable[bytes]], Iterator[bytes]],
    ) -> None:
        self._source = source
        self._target = target
        self._entries = entries
        self._convert_path = convert_path
        self._report_blocks = report_blocks
        self.digests: dict[str, str] = {}

    def copy_outward(self, journalled_paths: Container[str]) -> None:
        """Write and verify the copy. The manifest omits `journalled_paths`, whose attributes the journal has."""
        originals = self._describe_entries(self._entries)
        self._write_contents(self._entries)
        manifest = {}
        for path, entry in _sort_children_first(originals):
            try:
                self._apply_entry(self._convert_path(path), entry)
            except OSError:
                manifest[path] = entry
            else:
                if path not in journalled_paths and not self._has_metadata(path, entry):
                    manifest[path] = entry
        if manifest:
            file_operations.write_blocks(self._target + MANIFEST_PATH, [json_codec.encode_json(manifest)])
        self._sync_copy()

    def copy_back(self) -> None:
        """Write and verify the copy of a tree that `copy_outward` has written, and apply its manifest."""
        entries = {path: stat_result for path, stat_result in self._entries.items() if path != MANIFEST_PATH}
        originals = {self._convert_path(path): entry for path, entry in self._describe_entries(entries).items()}
        if MANIFEST_PATH in self._entries:
            originals |= self._read_manifest(originals, entries)
        self._write_contents(entries)
        for path, entry in _sort_children_first(originals):
            self._apply_entry(path, entry)
        self._sync_copy()

    def _describe_entries(self, entries: Mapping[str, os.stat_result]) -> dict[str, _ManifestEntry]:
        descriptions = {}
        for path, stat_result in entries.items():
            descriptions[path] = _ManifestEntry(
                metadata=file_operations.read_file_metadata(self._source + path, stat_result)
            )
            if stat.S_ISLNK(stat_result.st_mode):
                descriptions[path]["link"] = os.readlink(self._source + path)
        return descriptions

    def _read_manifest(
        self, originals: Container[str], entries: Mapping[str, os.stat_result]
    ) -> dict[str, _ManifestEntry]:
        """Return the entries for what the tree still has, and for the symlinks whose directory it still has."""
        content = b"".join(file_operations.read_blocks(self._source + MANIFEST_PATH))
        try:
            manifest: dict[str, _ManifestEntry] = json_codec.decode_json(content)
        except ValueError:
            raise OperationRejectedError(f"{self._source + MANIFEST_PATH} is not valid JSON; remove it") from None
        directories = {"", *(self._convert_path(path) for path in _list_directories(entries))}
        return {
            path: entry
            for path, entry in manifest.items()
            if path in originals or ("link" in entry and path.rpartition("/")[0] in directories)
        }

    def _write_contents(self, entries: Mapping[str, os.stat_result]) -> None:
        """Create the directories and regular files, flush them, and read the files back from the disk."""
        platform_calls.require_xattr_support()
        unique_entries = {stat_result.st_ino: stat_result for stat_result in entries.values()}.values()
        required_bytes = sum(stat_result.st_blocks for stat_result in unique_entries) * STAT_BLOCK_BYTES
        file_operations.require_free_space(self._target, required_bytes)
        os.mkdir(self._target, _PRIVATE_DIRECTORY_MODE)
        first_links: dict[FileId, str] = {}
        for path, stat_result in entries.items():
            if stat.S_ISDIR(stat_result.st_mode):
                os.mkdir(self._get_copy_path(path), _PRIVATE_DIRECTORY_MODE)
            elif not stat.S_ISLNK(stat_result.st_mode):
                file_id = (stat_result.st_dev, stat_result.st_ino)
                first_link = first_links.setdefault(file_id, path) if stat_result.st_nlink > 1 else path
                if first_link == path or not self._try_link(first_link, path):
                    self._copy_file(path)
        self._sync_copy()
        for path, digest in self.digests.items():
            if file_operations.hash_file(self._get_copy_path(path), from_disk=True) != digest:
                raise OperationRejectedError(f"the copy of {path[1:]} failed verification: its checksum differs")

    def _try_link(self, existing_path: str, path: str) -> bool:
        try:
            os.link(self._get_copy_path(existing_path), self._get_copy_path(path))
        except OSError:
            return False  # the file system has no hard links
        self.digests[path] = self.digests[existing_path]
        return True

    def _copy_file(self, path: str) -> None:
        blocks = self._report_blocks(file_operations.read_blocks(self._source + path))
        stream = file_operations.HashingBlockStream(blocks)
        file_operations.write_blocks(self._get_copy_path(path), stream)
        self.digests[path] = stream.digest

    def _apply_entry(self, path_in_copy: str, entry: _ManifestEntry) -> None:
        path = self._target + path_in_copy
        if "link" in entry:
            os.symlink(entry["link"], path)
            os.utime(path, ns=file_operations.get_times_ns(entry["metadata"]), follow_symlinks=False)
            if os.geteuid() == 0:
                os.lchown(path, *entry["metadata"]["owner"])
        else:
            file_operations.apply_file_metadata(path, None, entry["metadata"])

    def _has_metadata(self, path: str, entry: _ManifestEntry) -> bool:
        copy_path = self._get_copy_path(path)
        return file_operations.read_file_metadata(copy_path, os.lstat(copy_path)) == entry["metadata"]

    def _get_copy_path(self, path: str) -> str:
        return self._target + self._convert_path(path)

    def _sync_copy(self) -> None:
        directories = map(self._get_copy_path, _list_directories(self._entries))
        file_operations.sync_directories([self._target, *directories])


def _list_directories(entries: Mapping[str, os.stat_result]) -> list[str]:
    return [path for path, stat_result in entries.items() if stat.S_ISDIR(stat_result.st_mode)]


def _sort_children_first(entries: Mapping[str, _ManifestEntry]) -> list[tuple[str, _ManifestEntry]]:
    """Return `entries` in an order in which nothing changes a directory after it has received its attributes."""
    return [(path, entries[path]) for path in sorted(entries, reverse=True)]
