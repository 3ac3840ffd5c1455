"""Keeps the checksums of files outside every source, whose scans are not stored. It holds no names."""

import io
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np

from ebbtide.adapters.sources.folder.scanned_entries import ScannedEntries
from ebbtide.engine.atomic_write import write_file_atomically
from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.columns import Array, DictionaryColumn, RowIndices, find_indices
from ebbtide.engine.space.space import Space


class ChecksumCache:
    """The checksums and digests of the latest such scan, by the device, inode, size and ctime of each file."""

    def __init__(self, path: Path, space: Space, scanned: ScannedEntries) -> None:
        self._path = path
        self._space = space
        self._scanned = scanned

    def load_checksums(self, entries: RowIndices) -> None:
        """Copy the cached values of `entries` into the space. A missing or damaged cache has none."""
        with suppress(OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile), np.load(self._path) as arrays:
            fingerprints = self._get_fingerprints(entries)
            cached_fingerprints = arrays["fingerprints"]
            indices = find_indices(fingerprints[:, 0], cached_fingerprints[:, 0])
            is_cached = indices >= 0
            is_cached[is_cached] = (fingerprints[is_cached] == cached_fingerprints[indices[is_cached]]).all(axis=1)
            indices = indices[is_cached]
            rows = self._scanned.rows[entries[is_cached]]
            digests = DictionaryColumn.from_values(arrays["digests"].astype(str).tolist())
            digests = DictionaryColumn(digests.codes[arrays["digest_indices"][indices]], digests.dictionary)
            self._space.set_field(internal_fields.PREFIX_CHECKSUM, rows, arrays["checksums"][indices])
            self._space.set_field(internal_fields.DIGEST, rows, digests)

    def save_checksums(self, entries: RowIndices) -> None:
        rows = self._scanned.rows[entries]
        digests = self._space.get_text_column(internal_fields.DIGEST)
        digest_codes, digest_indices = np.unique(digests.codes[rows], return_inverse=True)
        buffer = io.BytesIO()
        np.savez(
            buffer,
            fingerprints=self._get_fingerprints(entries),
            checksums=self._space.get_numeric_column(internal_fields.PREFIX_CHECKSUM)[rows],
            digests=np.array([digests.dictionary.values[code] for code in digest_codes.tolist()], bytes),
            digest_indices=digest_indices,
        )
        with suppress(OSError):  # the disk may be full, which is when people look for duplicates
            write_file_atomically(self._path, buffer.getvalue())

    def _get_fingerprints(self, entries: RowIndices) -> Array:
        listing = self._scanned.listing
        return np.stack(
            [column[entries] for column in (listing.inodes, listing.devices, listing.sizes, listing.ctimes)], axis=1
        )
