"""Chooses which of several identical files is retained, and determines which of the others are redundant."""

import os
import re
from typing import NamedTuple

import numpy as np

from ebbtide.adapters.filesystem.mounts import MountTrait
from ebbtide.adapters.sources.folder.directory_classifier import DirectoryClassifier
from ebbtide.adapters.sources.folder.duplicates import find_comparable_archived_rows
from ebbtide.adapters.sources.folder.formats import FileFormat, classify_entries, mask_formats
from ebbtide.adapters.sources.folder.scanned_entries import ScannedEntries
from ebbtide.adapters.sources.folder.tree import DirectoryTree
from ebbtide.engine.service.sources import ScanContext
from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.columns import (
    DictionaryColumn,
    FloatColumn,
    IntColumn,
    Mask,
    RowIndices,
    find_indices,
    mask_run_starts,
    pack_pairs,
)
from ebbtide.engine.space.incremental_cache import take_rows
from ebbtide.engine.space.paths import is_within_directory
from ebbtide.engine.space.schema import DIRECTORY_SOURCE

_SYSTEM_TEMPORARY_DIRECTORIES = ("/tmp", "/var/tmp", "/private/tmp", "/private/var")
_TRANSIENT_LEVEL = 2  # see `_compute_transience_levels`
# Of identical files, the one whose path has the lowest total penalty is preferred as the canonical copy.
_PATH_PENALTIES = [
    (penalty, re.compile(pattern))
    for penalty, pattern in (
        (8, r"\.(te?mp|part|partial|crdownload|download)$"),
        (2, r"(\b(copy|kopie|copie)\b|_copy|\(\d+\))[^/]*$|~$|\.(bak|old|orig)$"),
        (1, r"/(downloads|téléchargements)/"),
        (1, r"/old/|(backup|sicherung|sauvegarde)[^/]*/"),
    )
]
# Files of these formats, and source code, load their neighbours by name, also after years without use.
_PROJECT_EXTENSIONS = (
    "tex", "qmd", "rmd", "typ", "ipynb", "rst", "adoc", "html", "htm", "xhtml", "kdenlive", "mlt", "osp", "prproj",
    "aep", "drp", "fcpxml", "blend", "als", "rpp", "qgz", "qgs", "indd", "sla", "m3u", "pls", "xspf",
)  # fmt: skip
_MIN_SELECTION_FILES = 2


class _Copies(NamedTuple):
    """Entries in groups of identical content, each group in order of preference."""

    entries: RowIndices
    group_indices: IntColumn
    retained_entries: RowIndices  # for each of `entries`, the first of its group
    penalties: FloatColumn


class DuplicateRecorder:
    """Sets the relation `duplicate_of` and the field `NON_REDUNDANT_REASON`, from stored tags and move units."""

    def __init__(self, scan_context: ScanContext, scanned: ScannedEntries, classifier: DirectoryClassifier) -> None:
        self._scan_context = scan_context
        self._space = scan_context.space
        self._scanned = scanned
        self._listing = scanned.listing
        self._classifier = classifier
        self._formats = classify_entries(self._listing, classifier.formats_by_extension)
        self._transience_levels = _compute_transience_levels(self._listing.tree, classifier)[
            self._listing.directory_indices
        ]

    def record_duplicates(self, identical_entries: RowIndices) -> None:
        """Link each copy to the retained one of its group, and that one to any identical archived file."""
        space = self._space
        rows = self._scanned.rows
        copies = self._sort_copies(identical_entries)
        is_retained = copies.entries == copies.retained_entries
        # A group whose best copy is in a transient directory has no duplicates.
        is_duplicate = ~is_retained & (self._transience_levels[copies.retained_entries] < _TRANSIENT_LEVEL)

        archived_rows = find_comparable_archived_rows(space)
        digest_codes = space.get_text_column(internal_fields.DIGEST).codes
        retained_rows = rows[copies.entries[is_retained]]
        archived_indices = find_indices(digest_codes[retained_rows], digest_codes[archived_rows])
        is_in_archive = archived_indices >= 0
        source_rows = np.append(rows[copies.entries[is_duplicate]], retained_rows[is_in_archive])
        target_rows = np.append(
            rows[copies.retained_entries[is_duplicate]], archived_rows[archived_indices[is_in_archive]]
        )
        space.replace_relations(
            "duplicate_of", DIRECTORY_SOURCE, rows, source_rows, target_rows, self._scan_context.now
        )

        reasons = DictionaryColumn.from_values(())
        codes = np.zeros(len(rows), np.int32)
        is_linked = np.isin(rows[copies.entries], source_rows)
        for reason, mask in self._mask_non_redundant(copies, is_duplicate).items():
            codes[copies.entries[mask & is_linked]] = reasons.dictionary.get_or_create_code(reason)
        space.set_field(internal_fields.NON_REDUNDANT_REASON, rows, DictionaryColumn(codes, reasons.dictionary))

    def _sort_copies(self, entries: RowIndices) -> _Copies:
        """Group `entries` by digest.

        The criteria are, in order: a durable location, the user's preference, tags, a low path penalty, not belonging
        to an application or a project, a large album, a directory that has other files too, an old mtime and a
        short path.
        """
        listing = self._listing
        space = self._space
        rows = self._scanned.rows[entries]

        def compute_penalties(uncached_entries: RowIndices) -> list[int]:
            return list(map(_compute_path_penalty, take_rows(listing.paths, uncached_entries)))

        def compute_lengths(uncached_entries: RowIndices) -> list[int]:
            return list(map(len, take_rows(listing.paths, uncached_entries)))

        penalties = listing.get_or_compute_column("path penalty", entries, compute_penalties)
        digest_codes = space.get_text_column(internal_fields.DIGEST).codes[rows]
        directory_indices = listing.directory_indices[entries]
        copy_counts = np.bincount(directory_indices, minlength=len(listing.tree.paths))
        is_only_copies = (copy_counts == listing.count_by_directory(~listing.directory_mask)) & (copy_counts > 1)
        is_media = mask_formats(self._formats, FileFormat.MEDIA)
        album_sizes = listing.count_by_directory(is_media)[directory_indices] * is_media[entries]
        # Such a copy stays in any case, and must not displace the one in a person's own order.
        is_needed = space.get_text_column(internal_fields.APPLICATION_REASON).codes[rows] != 0
        is_needed |= listing.immovable_reasons.codes[entries] != 0
        is_needed |= self._mask_near_projects(ignored_entries=entries)[directory_indices]
        criteria = (
            digest_codes,
            self._transience_levels[entries] == _TRANSIENT_LEVEL,
            self._compute_preference_ranks()[directory_indices],
            self._transience_levels[entries],
            space.get_text_column(internal_fields.XATTR_TAGS).codes[rows] == 0,
            penalties,
            is_needed,
            -album_sizes,
            is_only_copies[directory_indices],
            listing.mtimes[entries],
            listing.get_or_compute_column("path length", entries, compute_lengths),
        )
        order = np.lexsort(criteria[::-1])
        is_first = mask_run_starts(digest_codes[order])
        group_indices = np.cumsum(is_first) - 1
        return _Copies(entries[order], group_indices, entries[order][is_first][group_indices], penalties[order])

    def _compute_preference_ranks(self) -> IntColumn:
        """Return for each directory of the tree the index of the first preferred directory that contains it."""
        tree = self._listing.tree
        preferred_directories = self._scan_context.preferred_directories
        ranks = np.full(len(tree.paths), len(preferred_directories))
        for rank, directory in reversed(list(enumerate(preferred_directories))):
            ranks[np.array([is_within_directory(path, directory) for path in tree.paths], bool)] = rank
        return ranks

    def _mask_non_redundant(self, copies: _Copies, is_duplicate: Mask) -> dict[str, Mask]:
        """Return masks over `copies` by reason. A later reason takes precedence."""
        if not len(copies.entries):
            return {}
        listing = self._listing
        near_projects = self._mask_near_projects(ignored_entries=copies.entries[is_duplicate])
        _, device_codes = np.unique(listing.devices[copies.entries], return_inverse=True)
        _, first_indices = np.unique(pack_pairs(copies.group_indices, device_codes), return_index=True)
        is_first_on_device = np.isin(np.arange(len(copies.entries)), first_indices)
        return {
            "its directory is a selection from a larger album": self._mask_selections(copies) & is_duplicate,
            "a project file next to it may need it": near_projects[listing.directory_indices[copies.entries]],
            "the retained copy is on another device": is_first_on_device & is_duplicate,
        }

    def _mask_selections(self, copies: _Copies) -> Mask:
        """Return the pictures and recordings that someone has picked from a directory of more than twice as many."""
        listing = self._listing
        retained_penalties = copies.penalties[np.flatnonzero(copies.entries == copies.retained_entries)][
            copies.group_indices
        ]
        own_directories = listing.directory_indices[copies.entries]
        retained_directories = listing.directory_indices[copies.retained_entries]
        is_media = mask_formats(self._formats, FileFormat.MEDIA)
        is_candidate = is_media[copies.entries] & (copies.penalties <= retained_penalties)
        is_candidate &= own_directories != retained_directories
        ranks = self._compute_preference_ranks()
        is_candidate &= ranks[own_directories] == ranks[retained_directories]
        selection_sizes = np.bincount(own_directories[is_candidate], minlength=len(listing.tree.paths))[own_directories]
        album_sizes = listing.count_by_directory(is_media)[retained_directories]
        return is_candidate & (selection_sizes >= _MIN_SELECTION_FILES) & (2 * selection_sizes < album_sizes)

    def _mask_near_projects(self, ignored_entries: RowIndices) -> Mask:
        """Return the directories that have a project file other than `ignored_entries`, and their subdirectories."""
        listing = self._listing
        tree = listing.tree
        is_project_file = listing.extensions.isin(*_PROJECT_EXTENSIONS) | mask_formats(self._formats, FileFormat.CODE)
        is_project_file[ignored_entries] = False
        is_project = listing.count_by_directory(is_project_file) > 0
        is_project &= ~tree.mask_general_purpose_directories(self._classifier)
        return is_project | tree.get_parent_values(is_project)


def _compute_transience_levels(tree: DirectoryTree, classifier: DirectoryClassifier) -> IntColumn:
    """Rate each directory by how likely another program is to empty it, and cache the result in `tree`.

    The level is 0 for a durable directory, 1 in the system's temporary directory or on a volatile mount, and
    `_TRANSIENT_LEVEL` below a name such as "Trash". A whole home directory or source may lie in the system's
    temporary directory. Level 1 ranks it below any durable location, but it still retains copies of its own files.
    """
    if "transience" not in tree.array_cache:
        transient_patterns = classifier.transient_directory_patterns
        is_transient = tree.mask_matching_names(transient_patterns)
        is_temporary = (tree.mount_traits & MountTrait.VOLATILE.value) != 0
        for index in np.flatnonzero(~tree.has_entry_mask).tolist():
            root = tree.paths[index]
            system_directory = _find_system_temporary_directory(root)
            if system_directory:
                is_temporary[index] = True
            common_directory = max(system_directory, os.path.commonpath([root, classifier.home_directory]), key=len)
            ancestor_names = root.removeprefix(common_directory).split("/")
            if any(map(transient_patterns.is_match, ancestor_names)):
                is_transient[index] = True
        tree.array_cache["transience"] = np.where(
            tree.propagate_to_descendants(is_transient), _TRANSIENT_LEVEL, tree.propagate_to_descendants(is_temporary)
        )
    return tree.array_cache["transience"]


def _find_system_temporary_directory(path: str) -> str:
    """Return the system's temporary directory that contains `path`, or ""."""
    return next((directory for directory in _SYSTEM_TEMPORARY_DIRECTORIES if is_within_directory(path, directory)), "")


def _compute_path_penalty(path: str) -> int:
    lowercase_path = path.lower()  # several times as fast as re.IGNORECASE
    return sum(penalty for penalty, pattern in _PATH_PENALTIES if pattern.search(lowercase_path))
