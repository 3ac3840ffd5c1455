"""Gives uniform access to the files of an archive in a zip, a directory or a single file, without extracting them."""

import os
import re
import struct
import time
import zipfile
import zlib
from collections.abc import Iterable
from contextlib import ExitStack
from functools import cached_property
from typing import NamedTuple

from ebbtide.adapters.sources.units import Unit
from ebbtide.adapters.targets.content_reader import format_byte_range_path
from ebbtide.engine.formatting import format_size
from ebbtide.engine.space import internal_fields

# Both limits are in uncompressed bytes.
MAX_ZIP_BYTES = 100e9
MAX_FILE_BYTES = 1e9  # for a file of posts, which is read into memory at once

_UNSAFE_PATH = re.compile(r"^/|//|\\|(^|/)\.\.?(/|$)")
_MACOS_METADATA_PATH = re.compile(r"(^|/)(__MACOSX/|\._)")
_LOCAL_FILE_HEADER = struct.Struct("<26xHH")  # ends with the lengths of the name and the extra field, which follow it
_ENCRYPTED_FLAG = 0x1


class ContentLocation(NamedTuple):
    """The location of a file's content on disk, in the terms of `format_byte_range_path`."""

    container_path: str
    start_offset: int = 0  # relative to the decompressed stream if there is one, otherwise to the container
    deflate_offset: int = 0  # of the deflate stream in the container, or 0 if the content is not compressed


class Archive(ExitStack):
    """An archive that is a directory or a single file. File names are paths relative to `root`."""

    def __init__(self, root: str, units: Iterable[Unit]) -> None:
        super().__init__()
        self.root = root
        self._units_by_name = {unit.path[len(root) + 1 :] or os.path.basename(root): unit for unit in units}

    @cached_property
    def file_names(self) -> list[str]:
        return sorted(name for name in self._units_by_name if not _MACOS_METADATA_PATH.search(name))

    def find_files(self, pattern: str) -> list[str]:
        """Return the file names whose final path components match the regular expression `pattern`, ignoring case."""
        suffix_pattern = re.compile(f"(?:^|/)(?:{pattern})$", re.IGNORECASE)
        return list(filter(suffix_pattern.search, self.file_names))

    def read_file(self, file_name: str) -> bytes:
        """Return the content of a file. Raises `ValueError` if it exceeds the size limit or cannot be extracted."""
        return self._units_by_name[file_name].read(int(MAX_FILE_BYTES))

    def get_file_fields(self, file_name: str) -> dict[str, object]:
        """Return the fields that a thing needs for the file to be preserved."""
        return {**self._units_by_name[file_name].file_fields}

    def locate_content(self, file_name: str) -> ContentLocation:
        return ContentLocation(self._units_by_name[file_name].path)


class ZipArchive(Archive):
    """An archive that is a zip file, which stays open until the context exits."""

    def __init__(self, unit: Unit) -> None:
        super().__init__(unit.root, units=())
        self._file = self.enter_context(unit.open())
        try:
            self._zip_file = zipfile.ZipFile(self._file)
            _check_uncompressed_size(sum(entry.file_size for entry in self._zip_file.infolist()), MAX_ZIP_BYTES)
        except Exception as error:
            self.close()
            if isinstance(error, zipfile.BadZipFile):
                raise ValueError("the zip is truncated or damaged; download it again") from None
            raise

    @cached_property
    def file_names(self) -> list[str]:
        names = {entry.filename for entry in self._zip_file.infolist() if not entry.is_dir()}
        return sorted(name for name in names if not _UNSAFE_PATH.search(name) and not _MACOS_METADATA_PATH.search(name))

    def read_file(self, file_name: str) -> bytes:
        entry = self._get_supported_entry(file_name)
        _check_uncompressed_size(entry.file_size, MAX_FILE_BYTES)
        try:
            with self._zip_file.open(entry) as file:
                # An unbounded read would decompress all data of an entry that understates its size.
                return file.read(entry.file_size + 1)
        except zipfile.BadZipFile, zlib.error, EOFError:
            raise ValueError("the zip entry is corrupt; download the archive again") from None

    def get_file_fields(self, file_name: str) -> dict[str, object]:
        entry = self._get_supported_entry(file_name)
        location = self.locate_content(file_name)
        return {
            internal_fields.BYTE_RANGE: format_byte_range_path(
                location.container_path, location.start_offset, entry.file_size, entry.CRC, location.deflate_offset
            ),
            internal_fields.INODE: 0,
            "size": entry.file_size,
            internal_fields.MTIME: time.mktime((*entry.date_time, 0, 0, -1)),  # zip times are in local time
            internal_fields.CTIME: entry.CRC,  # like a ctime, it changes with the content
        }

    def locate_content(self, file_name: str) -> ContentLocation:
        entry = self._get_supported_entry(file_name)
        header = os.pread(self._file.fileno(), _LOCAL_FILE_HEADER.size, entry.header_offset)
        name_length, extra_field_length = _LOCAL_FILE_HEADER.unpack(header)
        data_offset = entry.header_offset + _LOCAL_FILE_HEADER.size + name_length + extra_field_length
        if entry.compress_type == zipfile.ZIP_STORED:
            return ContentLocation(self.root, start_offset=data_offset)
        return ContentLocation(self.root, deflate_offset=data_offset)

    def _get_supported_entry(self, file_name: str) -> zipfile.ZipInfo:
        entry = self._zip_file.getinfo(file_name)
        if entry.flag_bits & _ENCRYPTED_FLAG or entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError(
                "the zip entry is encrypted or uses an unsupported compression method; "
                "extract the zip and add the directory"
            )
        return entry


def _check_uncompressed_size(size: int, max_size: float) -> None:
    if size > max_size:
        raise ValueError(f"the uncompressed size is {format_size(size)}, but the limit is {format_size(max_size)}")
