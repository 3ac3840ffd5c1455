"""Recognises the layouts in which programs store documents, although each file looks self-contained.

A person may occasionally build such a layout too, so the evidence is weak and binds only the shipped rules.
"""

import re
from collections import Counter
from enum import StrEnum

import numpy as np

from ebbtide.adapters.sources.folder.directory_classifier import DirectoryClassifier
from ebbtide.adapters.sources.folder.formats import FileFormat, mask_formats
from ebbtide.adapters.sources.folder.listing import DirectoryListing
from ebbtide.engine.actions.references import RECENT_USE_SECONDS
from ebbtide.engine.space.columns import IntColumn, Mask, RowIndices
from ebbtide.engine.space.schema import SECONDS_PER_DAY

# A serial number or a hexadecimal id. People and cameras use dates, so a name that begins with one does not count.
_SERIAL_NAME = re.compile(r"(?!(?:19|20)\d\d)(?=[a-f]*\d)[0-9a-f][0-9a-f_-]{5,}(?:\.\w+)+", re.IGNORECASE)
_NUMERIC_NAME = re.compile(r"[\d_]+\.\w+")
# The zoom level and column of a tile pyramid, as opposed to the month and day below a year.
_TILE_DIRECTORY = re.compile(r"(?<!/(?:19|20)\d\d)/\d{1,2}/\d+$")
_PARTITION_DIRECTORY = re.compile(r"/[a-z_]\w*=[^/ ]+$", re.IGNORECASE)
_MAX_LEVELS_TO_APPLICATION_DATA = 3
_MIN_CHAIN_LENGTH = 2
_MAX_CHAIN_IDLE_SECONDS = 730 * SECONDS_PER_DAY  # by then, the shipped rules archive the last increment as well


class StorageLayout(StrEnum):
    """Each value completes a sentence whose subject is the directory."""

    SERIAL_NAMES = "holds files with serial numbers, near application data"
    TILES = "holds a grid of numbered tiles"
    PARTITION = "is a partition of a dataset"
    BACKUP_CHAIN = "holds a growing series of archives, which may be the increments of a backup"
    PACKAGES = "holds only archives and application data"
    RECORDS = "has subdirectories with the same data file, which is still being written"


def find_storage_layouts(
    listing: DirectoryListing,
    formats: IntColumn,
    classifier: DirectoryClassifier,
    now: float,
    *,
    is_document: Mask,
    is_data: Mask,
) -> dict[int, StorageLayout]:
    """Return the layout of each directory that has one, by its index in the tree.

    `is_document` and `is_data` mark the entries that are self-contained, and those that are application data.
    """
    tree = listing.tree
    if "is tile" not in tree.array_cache:
        tree.array_cache["is tile"] = np.array([bool(_TILE_DIRECTORY.search(path)) for path in tree.paths], bool)
        is_partition = [bool("=" in path and _PARTITION_DIRECTORY.search(path)) for path in tree.paths]
        tree.array_cache["is partition"] = np.array(is_partition, bool)
    is_eligible = tree.has_entry_mask & ~tree.mask_general_purpose_directories(classifier)

    data_counts = listing.count_by_directory(is_data)
    document_counts = listing.count_by_directory(is_document)
    archive_counts = listing.count_by_directory(is_document & mask_formats(formats, FileFormat.ARCHIVE))
    has_only_archives = (archive_counts > 0) & (archive_counts == document_counts)
    is_near_data = _mask_near_application_data(listing, data_counts, is_eligible)
    is_tile_directory = tree.array_cache["is tile"]
    masks_by_layout = {
        StorageLayout.SERIAL_NAMES: _mask_mostly_matching(listing, is_document, is_near_data, _SERIAL_NAME),
        StorageLayout.TILES: _mask_mostly_matching(listing, is_document, is_tile_directory, _NUMERIC_NAME),
        StorageLayout.PARTITION: tree.array_cache["is partition"],
        StorageLayout.BACKUP_CHAIN: _mask_backup_chains(listing, formats, now),
        StorageLayout.PACKAGES: (data_counts > 0) & has_only_archives & (tree.count_subdirectories() == 0),
        StorageLayout.RECORDS: _mask_record_stores(listing, np.flatnonzero(is_data), now),
    }
    return {
        index: layout
        for layout, mask in masks_by_layout.items()
        for index in np.flatnonzero(mask & is_eligible).tolist()
    }


def _mask_near_application_data(listing: DirectoryListing, data_counts: IntColumn, is_eligible: Mask) -> Mask:
    """Return a mask of the directories with a close, eligible ancestor that has data in itself or a subdirectory."""
    tree = listing.tree
    has_data = data_counts > 0
    has_data[tree.parent_indices[has_data & tree.has_entry_mask]] = True
    is_near_data = has_data & is_eligible
    for _ in range(_MAX_LEVELS_TO_APPLICATION_DATA):
        is_near_data = is_near_data | (is_near_data[tree.parent_indices] & tree.has_entry_mask)
    return is_near_data


def _mask_mostly_matching(
    listing: DirectoryListing, is_document: Mask, is_candidate_directory: Mask, name_pattern: re.Pattern[str]
) -> Mask:
    """Return a mask of the candidate directories in which most documents have a name that matches `name_pattern`."""

    def match_names(entries: RowIndices) -> list[bool]:
        return [name_pattern.fullmatch(name) is not None for name in listing.get_names(entries)]

    is_candidate = is_document & is_candidate_directory[listing.directory_indices]
    is_match = np.zeros(len(is_candidate), bool)
    candidates = np.flatnonzero(is_candidate)
    is_match[candidates] = listing.get_or_compute_column(name_pattern.pattern, candidates, match_names)
    return 2 * listing.count_by_directory(is_match) > listing.count_by_directory(is_candidate)


def _mask_backup_chains(listing: DirectoryListing, formats: IntColumn, now: float) -> Mask:
    """Return a mask of the directories whose subtree has several archives, a new one among them, and no documents.

    Nothing in an increment names the backup that it builds on, which may lie in a sibling directory. Files without an
    extension count as increments too, as the segments of a write-ahead log do. A few notes in plain text are allowed.
    """

    def count_by_subtree(mask: Mask) -> IntColumn:
        return listing.tree.sum_by_subtree(listing.count_by_directory(mask & is_unmanaged))

    is_unmanaged = listing.immovable_reasons.codes == 0
    is_archive = mask_formats(formats, FileFormat.ARCHIVE)
    is_text = mask_formats(formats, FileFormat.TEXT)
    is_other_document = mask_formats(formats, FileFormat.OFFICE, FileFormat.INSTALLER) & ~is_archive & ~is_text
    is_increment = is_archive | (listing.extensions.isin("") & ~listing.directory_mask)
    is_chain = count_by_subtree(is_increment) >= _MIN_CHAIN_LENGTH
    is_chain &= count_by_subtree(is_archive) > count_by_subtree(is_text)
    is_chain &= count_by_subtree(is_other_document) == 0
    return is_chain & (count_by_subtree(is_increment & (now - listing.mtimes < _MAX_CHAIN_IDLE_SECONDS)) > 0)


def _mask_record_stores(listing: DirectoryListing, data_entries: RowIndices, now: float) -> Mask:
    """Return a mask of the directories in which most subdirectories have a data file of one name, some of it recent."""
    tree = listing.tree
    data_entries = data_entries[tree.has_entry_mask[listing.directory_indices[data_entries]]]
    store_indices = tree.parent_indices[listing.directory_indices[data_entries]]
    is_recent = now - listing.mtimes[data_entries] < RECENT_USE_SECONDS
    is_in_active_store = np.isin(store_indices, store_indices[is_recent])
    names = listing.get_names(data_entries[is_in_active_store])
    keys = list(zip(store_indices[is_in_active_store].tolist(), names, strict=True))
    counts_by_key = Counter(keys)
    subdirectory_counts = tree.count_subdirectories()
    is_store = np.zeros(len(tree.paths), bool)
    for position in np.flatnonzero(is_recent[is_in_active_store]).tolist():
        store_index, _ = keys[position]
        record_count = counts_by_key[keys[position]]
        is_store[store_index] |= record_count > 1 and 2 * record_count > subdirectory_counts[store_index]
    return is_store
