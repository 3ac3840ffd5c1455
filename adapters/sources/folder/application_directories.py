"""Recognises application-managed directories by their structure, without knowing the application."""

import re
from collections.abc import Mapping
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from ebbtide.adapters.sources.folder.directory_classifier import DirectoryClassifier
from ebbtide.adapters.sources.folder.file_sets import FileSetRole, FileSets
from ebbtide.adapters.sources.folder.formats import FileFormat, mask_application_data, mask_formats
from ebbtide.adapters.sources.folder.listing import DirectoryListing
from ebbtide.adapters.sources.folder.storage_layouts import find_storage_layouts
from ebbtide.adapters.sources.folder.tree import DirectoryTree
from ebbtide.engine.actions.references import RECENT_USE_SECONDS
from ebbtide.engine.space.columns import (
    DictionaryColumn,
    IntColumn,
    Mask,
    RowIndices,
    ValueDictionary,
    pack_pairs,
    sort_unique,
)

_INSTALLER_NAME = re.compile(r"setup|install|update|driver|treiber|\d\.\d|x64|x86|win32|win64|a[mr][dm]64")
_PROGRAM_DIRECTORY_NAMES = ("/bin", "/sbin", "/bin64", "/Binaries", "/libexec")
_MAILDIR_NAMES = ("/cur", "/new")
# People write these. The library of an application holds finished formats instead, such as PDF, e-books and media.
_EDITABLE_EXTENSIONS = ("doc", "docx", "odt", "rtf", "wpd", "xls", "xlsx", "ods", "ppt", "pptx", "odp")
_MIN_CERTAIN_DATA_FILES = 3
_MAX_DOCUMENTS_BESIDE_DATABASE = 3
_MIN_ROOT_DATA_FILES = 2
_MIN_DATA_DIRECTORIES = 2
_EXECUTE_BITS = 0o111


class _Evidence(IntEnum):
    """Why a directory is application-managed. From `MOSTLY_DATA` on, it is data and no application by itself."""

    NONE = 0
    PROGRAM = 1
    MANIFEST = 2
    MAILDIR = 3
    MOSTLY_DATA = 4
    DATA_DIRECTORIES = 5


_DESCRIPTIONS = {
    _Evidence.PROGRAM: "has a program at its top",
    _Evidence.MANIFEST: "has a database or a manifest at its top",
    _Evidence.MAILDIR: "is a Maildir",
    _Evidence.MOSTLY_DATA: "holds mostly files that are not self-contained",
    _Evidence.DATA_DIRECTORIES: "holds mostly directories of application data",
}


class ApplicationDirectories(NamedTuple):
    """For each directory of a tree, the reason why it or an ancestor is application-managed, or "", and two signs."""

    certain_reasons: DictionaryColumn  # applies to every rule
    probable_reasons: DictionaryColumn  # applies only to the shipped rules
    program_mask: Mask  # it has a program at its top
    layout_mask: Mask  # it has a `StorageLayout`


class _ChildCounts(NamedTuple):
    """For each directory, counts of the files directly in it. A file set counts once."""

    documents: IntColumn  # self-contained files
    office_documents: IntColumn
    editable_documents: IntColumn  # those with one of `_EDITABLE_EXTENSIONS`
    text_documents: IntColumn
    data_files: IntColumn
    data_extensions: IntColumn  # distinct extensions; each file without one counts separately
    recently_modified_data_files: IntColumn  # those modified within `RECENT_USE_SECONDS`
    databases: IntColumn
    programs: IntColumn
    subdirectories: IntColumn


class _Classification(NamedTuple):
    evidence: IntColumn  # `_Evidence` values
    certain_mask: Mask


def is_installer_name(name: str) -> bool:
    """Return whether the name of an executable suggests an installer rather than an installed program."""
    return _INSTALLER_NAME.search(name.lower()) is not None  # several times as fast as re.IGNORECASE


def find_application_directories(
    listing: DirectoryListing, formats: IntColumn, file_sets: FileSets, classifier: DirectoryClassifier, now: float
) -> ApplicationDirectories:
    """Classify directories from the leaves up.

    A managed directory is left out of its parent's totals, so that one repository does not pin its siblings.
    """
    tree = listing.tree
    is_leader = file_sets.leader_entries == np.arange(len(formats))
    is_dependent = file_sets.roles == FileSetRole.DEPENDENT.value
    is_document = is_leader & ~is_dependent & mask_formats(formats, FileFormat.OFFICE, FileFormat.INSTALLER)
    is_data = is_leader & (is_dependent | mask_application_data(formats))
    counts = _count_children(listing, formats, now, is_document=is_document, is_data=is_data, is_dependent=is_dependent)
    is_general_purpose = tree.mask_general_purpose_directories(classifier)
    is_maildir = _mask_maildirs(listing, classifier, is_document) & ~is_general_purpose
    is_managed = (tree.immovable_reasons.codes != 0) | is_maildir
    is_certain = is_maildir.copy()
    evidence = np.where(is_maildir, _Evidence.MAILDIR, _Evidence.NONE)
    subtree_counts = np.stack(
        [
            counts.documents,
            counts.office_documents,
            counts.editable_documents,
            counts.text_documents,
            counts.data_files,
        ],
        axis=1,
    )
    managed_child_counts = np.zeros(len(is_managed), int)
    data_child_counts = np.zeros(len(is_managed), int)  # managed children that are data, not an application
    structural_child_counts = np.zeros(len(is_managed), int)  # children that are managed without having a marker
    for level in reversed(tree.indices_by_depth):
        has_evidence = counts.data_files[level] + counts.programs[level] + data_child_counts[level] > 0
        candidates = level[~is_managed[level] & has_evidence & ~is_general_purpose[level]]
        candidate_counts = _ChildCounts(*(column[candidates] for column in counts))
        if level is tree.indices_by_depth[0]:
            evidence[candidates] = _classify_roots(candidate_counts)
            break
        evidence[candidates], is_certain[candidates] = _classify_subdirectories(
            candidate_counts,
            subtree_counts[candidates],
            managed_child_counts[candidates],
            np.where(data_child_counts[candidates] > 0, structural_child_counts[candidates], 0),
        )
        is_managed[candidates] = evidence[candidates] != _Evidence.NONE
        unmanaged_indices = level[~is_managed[level]]
        managed_indices = level[is_managed[level]]
        data_indices = level[evidence[level] >= _Evidence.MOSTLY_DATA]
        np.add.at(subtree_counts, tree.parent_indices[unmanaged_indices], subtree_counts[unmanaged_indices])
        np.add.at(managed_child_counts, tree.parent_indices[managed_indices], 1)
        np.add.at(data_child_counts, tree.parent_indices[data_indices], 1)
        structural_indices = level[evidence[level] != _Evidence.NONE]
        np.add.at(structural_child_counts, tree.parent_indices[structural_indices], 1)

    layouts = find_storage_layouts(listing, formats, classifier, now, is_document=is_document, is_data=is_data)
    return ApplicationDirectories(
        certain_reasons=_format_reasons(tree, _describe_evidence(evidence, is_certain)),
        probable_reasons=_format_reasons(tree, {**layouts, **_describe_evidence(evidence, ~is_certain)}),
        program_mask=evidence == _Evidence.PROGRAM,
        layout_mask=np.isin(np.arange(len(evidence)), list(layouts)),
    )


def _format_reasons(tree: DirectoryTree, description_by_index: Mapping[int, str]) -> DictionaryColumn:
    """Return a reason for each directory that has a description, and for its descendants."""
    reasons = [
        f"part of an application's data ({tree.paths[index]} {description})"
        for index, description in description_by_index.items()
    ]
    dictionary = ValueDictionary()
    codes = np.zeros(len(tree.paths), np.int32)
    codes[list(description_by_index)] = dictionary.get_or_create_codes(reasons)
    return DictionaryColumn(tree.propagate_to_descendants(codes), dictionary)


def _describe_evidence(evidence: IntColumn, is_selected: Mask) -> dict[int, str]:
    indices = np.flatnonzero(is_selected & (evidence != _Evidence.NONE))
    return {index: _DESCRIPTIONS[evidence[index]] for index in indices.tolist()}


def _classify_roots(counts: _ChildCounts) -> IntColumn:
    """Return the `_Evidence` for each root.

    A source is usually a person's own directory, so only a program with its data files is evidence.
    """
    has_data_files = counts.data_files >= np.maximum(counts.documents, _MIN_ROOT_DATA_FILES)
    is_application = (counts.programs > 0) & (counts.subdirectories > 0) & has_data_files
    return np.where(is_application, _Evidence.PROGRAM, _Evidence.NONE)


def _classify_subdirectories(
    counts: _ChildCounts, subtree_counts: IntColumn, managed_child_counts: IntColumn, component_counts: IntColumn
) -> _Classification:
    """Return the `_Evidence` for each directory, and whether it is certain.

    `component_counts` is the number of children that are managed by their structure, or 0 if none of those is plain
    data. Complete applications that merely share a parent have no plain data beside them.
    """
    documents, office_documents, editable_documents, text_documents, data_files = subtree_counts.T
    is_mostly_office = 2 * office_documents > documents + data_files
    has_subdirectories = counts.subdirectories > 0
    # One portable tool that lies among office documents does not turn them into its assets.
    is_lone_program = ~has_subdirectories & (data_files <= counts.programs) & (office_documents > 0)
    has_program = (counts.programs > 0) & ~is_mostly_office & ~is_lone_program
    has_database = has_subdirectories & (counts.databases > 0) & (counts.documents <= _MAX_DOCUMENTS_BESIDE_DATABASE)
    # An idle database that is the only data file above a person's own writing is just another of their files.
    is_lone_idle_file = (data_files == 1) & (counts.recently_modified_data_files == 0) & (managed_child_counts == 0)
    has_database &= ~(is_lone_idle_file & (2 * editable_documents > documents))
    has_manifest = has_subdirectories & (counts.data_files >= np.maximum(counts.documents, 1)) & ~is_mostly_office
    # A running application writes to the index at its top, whatever kind of documents it stores below.
    has_active_index = has_subdirectories & (counts.recently_modified_data_files > 0)
    has_active_index &= (counts.databases > 0) | (counts.documents == 0)
    is_mostly_data = (counts.data_files > 0) & (data_files > documents)
    # Next to several directories of data, plain text is help, templates or the pages of a wiki.
    has_data_directories = (component_counts >= _MIN_DATA_DIRECTORIES) & (2 * component_counts >= counts.subdirectories)
    has_data_directories &= (office_documents == 0) & (2 * text_documents >= documents)
    evidence = np.select(
        [has_program, is_mostly_data, has_database | has_manifest | has_active_index, has_data_directories],
        [_Evidence.PROGRAM, _Evidence.MOSTLY_DATA, _Evidence.MANIFEST, _Evidence.DATA_DIRECTORIES],
        _Evidence.NONE,
    )
    # Files of a single unknown format, such as measurements, may just as well be a person's own.
    has_several_extensions = counts.data_extensions > 1
    is_varied = has_several_extensions | has_subdirectories
    has_mostly_managed_children = 2 * managed_child_counts > counts.subdirectories
    is_certain = has_program | has_database
    is_certain |= has_manifest & (has_several_extensions | has_mostly_managed_children)
    is_certain |= is_mostly_data & is_varied & (data_files >= _MIN_CERTAIN_DATA_FILES)
    return _Classification(evidence, is_certain)


def _mask_maildirs(listing: DirectoryListing, classifier: DirectoryClassifier, is_document: Mask) -> Mask:
    """Return a mask of the directories with subdirectories "cur" and "new" that hold no document other than messages.

    This finds a Maildir that lacks its marker, because a copy has dropped the empty "tmp".
    """
    tree = listing.tree
    is_message = listing.extensions.map_values(classifier.kinds_by_extension.get).isin("email")
    is_message_directory = np.array([path.endswith(_MAILDIR_NAMES) for path in tree.paths], bool) & tree.has_entry_mask
    is_message_directory &= tree.sum_by_subtree(listing.count_by_directory(is_document & ~is_message)) == 0
    return np.bincount(tree.parent_indices[is_message_directory], minlength=len(tree.paths)) == len(_MAILDIR_NAMES)


def _count_distinct_extensions(listing: DirectoryListing, entries: RowIndices) -> IntColumn:
    """Count the extensions of `entries` in each directory. Each file without an extension counts separately."""
    extension_codes = listing.extensions.codes[entries]
    unique_codes = len(listing.extensions.dictionary.values) + entries
    extension_codes = np.where(extension_codes, extension_codes, unique_codes)
    distinct_pairs = sort_unique(pack_pairs(listing.directory_indices[entries], extension_codes))
    directory_indices = distinct_pairs >> 32  # the first element of each pair
    return np.bincount(directory_indices, minlength=len(listing.tree.entry_counts))


def _count_programs(listing: DirectoryListing, formats: IntColumn, is_document: Mask, is_dependent: Mask) -> IntColumn:
    """Count the programs in each directory. A subdirectory such as "bin" that has programs counts as one."""

    def mask_non_installers(entries: RowIndices) -> list[bool]:
        return [not is_installer_name(name) for name in listing.get_names(entries)]

    # On FAT and on many network shares every file is executable, which an executable document reveals.
    is_executable = (listing.modes.astype(np.int32) & _EXECUTE_BITS) != 0
    is_executable_document = is_executable & is_document & ~mask_formats(formats, FileFormat.INSTALLER)
    is_mode_meaningful = listing.count_by_directory(is_executable_document) == 0
    is_program = is_executable & mask_application_data(formats) & is_mode_meaningful[listing.directory_indices]
    is_program |= mask_formats(formats, FileFormat.PROGRAM)
    exe_entries = np.flatnonzero(listing.extensions.isin("exe") & ~is_dependent)
    is_program[exe_entries] = listing.get_or_compute_column("is program", exe_entries, mask_non_installers)

    tree = listing.tree
    program_counts = listing.count_by_directory(is_program)
    for index in np.flatnonzero((program_counts > 0) & tree.has_entry_mask).tolist():
        if tree.paths[index].endswith(_PROGRAM_DIRECTORY_NAMES):
            parent_index = int(tree.parent_indices[index])
            program_counts[parent_index] += 1
    return program_counts


def _count_children(
    listing: DirectoryListing, formats: IntColumn, now: float, *, is_document: Mask, is_data: Mask, is_dependent: Mask
) -> _ChildCounts:
    count_by_directory = listing.count_by_directory
    return _ChildCounts(
        documents=count_by_directory(is_document),
        office_documents=count_by_directory(is_document & mask_formats(formats, FileFormat.OFFICE)),
        editable_documents=count_by_directory(is_document & listing.extensions.isin(*_EDITABLE_EXTENSIONS)),
        text_documents=count_by_directory(is_document & mask_formats(formats, FileFormat.TEXT)),
        data_files=count_by_directory(is_data),
        data_extensions=_count_distinct_extensions(listing, np.flatnonzero(is_data)),
        recently_modified_data_files=count_by_directory(is_data & (now - listing.mtimes < RECENT_USE_SECONDS)),
        databases=count_by_directory(mask_formats(formats, FileFormat.DATABASE)),
        programs=_count_programs(listing, formats, is_document, is_dependent),
        subdirectories=listing.tree.count_subdirectories(),
    )
