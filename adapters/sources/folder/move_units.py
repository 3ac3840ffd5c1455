"""Records which files move together, which may move on their own, and which are confirmed clutter."""

import os

import numpy as np

from ebbtide.adapters.filesystem.placeholders import STUB_EXTENSIONS
from ebbtide.adapters.process_pool import WorkerPool
from ebbtide.adapters.sources.folder.application_directories import find_application_directories
from ebbtide.adapters.sources.folder.clutter import mask_confirmed_clutter
from ebbtide.adapters.sources.folder.directory_classifier import DirectoryClassifier
from ebbtide.adapters.sources.folder.directory_roles import classify_directory_roles
from ebbtide.adapters.sources.folder.embedded_files import (
    find_embedded_files,
    find_manifest_members,
    find_product_members,
)
from ebbtide.adapters.sources.folder.file_sets import FileSetRole, find_file_sets
from ebbtide.adapters.sources.folder.formats import (
    FileFormat,
    classify_entries,
    mask_formats,
    mask_self_contained,
)
from ebbtide.adapters.sources.folder.listing import DirectoryListing
from ebbtide.engine.actions.references import ReferrerKind
from ebbtide.engine.service.sources import ScanContext
from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.columns import DictionaryColumn, FloatColumn, IntColumn, Mask, RowIndices, ValueDictionary
from ebbtide.engine.space.schema import DIRECTORY_SOURCE


def record_move_units(
    scan_context: ScanContext,
    listing: DirectoryListing,
    workers: WorkerPool,
    classifier: DirectoryClassifier,
    rows: RowIndices,
    is_outdated: Mask,
) -> None:
    """Set the relation `attached_to` and the evidence fields of `rows`, which has the row of each entry.

    What was cached from the content of the entries in `is_outdated` is read again.
    """
    space = scan_context.space
    formats = classify_entries(listing, classifier.formats_by_extension)
    file_sets = find_file_sets(listing, formats, classifier.formats_by_extension)
    manifest_pairs = find_manifest_members(scan_context, listing, workers, rows, is_outdated)
    file_sets.roles[manifest_pairs] = np.maximum(file_sets.roles[manifest_pairs], FileSetRole.DEPENDENT)
    set_members = np.flatnonzero(file_sets.leader_entries != np.arange(len(rows)))
    embed_pairs = find_embedded_files(scan_context, listing, workers, rows, is_outdated)
    product_pairs = find_product_members(scan_context, listing, workers, rows, is_outdated)
    set_pairs = [set_members, file_sets.leader_entries[set_members]]
    source_entries, target_entries = np.concatenate([set_pairs, manifest_pairs, embed_pairs, product_pairs], axis=1)
    space.replace_relations(
        "attached_to", DIRECTORY_SOURCE, rows, rows[source_entries], rows[target_entries], scan_context.now
    )

    directories = find_application_directories(listing, formats, file_sets, classifier, scan_context.now)
    application_reasons = _expand_to_entries(listing, directories.certain_reasons)
    is_managed = (application_reasons.codes != 0) | (listing.immovable_reasons.codes != 0)
    is_near_unreadable = _mark_near_unreadable_directories(listing, classifier, application_reasons)
    roles = classify_directory_roles(listing, classifier, formats, directories, is_near_unreadable)
    space.set_field(
        internal_fields.DIRECTORY_ROLE, rows, np.where(listing.directory_mask, roles[listing.directory_indices], np.nan)
    )
    is_incomplete = file_sets.roles == FileSetRole.INCOMPLETE.value
    _set_reason(application_reasons, is_incomplete, "part of a file set with an excluded member")
    _set_reason(application_reasons, listing.extensions.isin(*STUB_EXTENSIONS), "a cloud placeholder")
    space.set_field(internal_fields.APPLICATION_REASON, rows, application_reasons)

    dependency_reasons = _expand_to_entries(listing, directories.probable_reasons)
    is_standalone = ~is_managed & (dependency_reasons.codes == 0) & (file_sets.roles < FileSetRole.DEPENDENT.value)
    is_attachment = file_sets.roles == FileSetRole.ATTACHMENT.value
    is_unknown_format = ~mask_self_contained(formats) & ~is_attachment & ~listing.directory_mask
    _set_reason(
        dependency_reasons,
        is_unknown_format & (dependency_reasons.codes == 0),
        "its format is not one that a person opens",
    )
    _set_reason(dependency_reasons, file_sets.roles >= FileSetRole.DEPENDENT.value, "it is part of a file set")
    space.set_field(internal_fields.DEPENDENCY_REASON, rows, dependency_reasons)

    _clear_field(scan_context, internal_fields.INSTALLER_SIGNATURE, rows[is_outdated])
    is_clutter = mask_confirmed_clutter(scan_context, listing, workers, rows, formats, is_standalone, classifier)
    space.set_field(internal_fields.IS_CONFIRMED_CLUTTER, rows, is_clutter.astype(float))
    _clear_field(scan_context, internal_fields.REFERENCE_SEARCH_TIME, rows[is_outdated])
    referrer_kinds = _classify_referrers(listing, formats, is_managed, is_attachment)
    space.set_field(internal_fields.REFERRER_KIND, rows, referrer_kinds)


def _expand_to_entries(listing: DirectoryListing, directory_reasons: DictionaryColumn) -> DictionaryColumn:
    """Return a new column that gives each entry the reason of its directory."""
    return DictionaryColumn(
        directory_reasons.codes[listing.directory_indices], ValueDictionary(directory_reasons.dictionary.values)
    )


def _set_reason(reasons: DictionaryColumn, mask: Mask, reason: str) -> None:
    if mask.any():
        reasons.codes[mask] = reasons.dictionary.get_or_create_code(reason)


def _clear_field(scan_context: ScanContext, field: str, rows: RowIndices) -> None:
    scan_context.space.set_field(field, rows, np.full(len(rows), np.nan))


def _mark_near_unreadable_directories(
    listing: DirectoryListing, classifier: DirectoryClassifier, reasons: DictionaryColumn
) -> Mask:
    """Fill in the empty `reasons` of the entries below the parent of each unreadable directory.

    That directory may hold a project or a part of an application that needs its siblings. If the parent is a
    general-purpose directory, only the files directly in it are marked.

    Returns:
        The directories that are marked with all their contents.
    """
    tree = listing.tree
    subtree_codes = np.zeros(len(tree.entry_counts), np.int32)
    direct_child_codes = np.zeros(len(tree.entry_counts), np.int32)
    for path in listing.unreadable_causes:
        parent = os.path.dirname(path)
        if path not in listing.entry_slices_by_root and parent in tree.index_by_path:
            parent_index = tree.index_by_path[parent]
            is_general_purpose = tree.mask_general_purpose_directories(classifier)[parent_index]
            codes = direct_child_codes if is_general_purpose else subtree_codes
            codes[parent_index] = reasons.dictionary.get_or_create_code(
                f"possibly needed by {path}, which cannot be read"
            )
    if listing.unreadable_causes:
        subtree_codes = tree.propagate_to_descendants(subtree_codes)
        directory_codes = np.maximum(subtree_codes, direct_child_codes)
        np.copyto(reasons.codes, directory_codes[listing.directory_indices], where=reasons.codes == 0)
    return subtree_codes != 0


def _classify_referrers(
    listing: DirectoryListing, formats: IntColumn, is_managed: Mask, is_attachment: Mask
) -> FloatColumn:
    """Return the `ReferrerKind` of each entry, or NaN."""
    is_project = mask_formats(formats, FileFormat.OFFICE, FileFormat.TEXT)
    is_project |= mask_formats(formats, FileFormat.INCIDENTAL)
    is_project |= mask_formats(formats, FileFormat.DATABASE, FileFormat.UNKNOWN)
    kinds = np.where(is_project, float(ReferrerKind.PROJECT), np.nan)
    kinds[mask_formats(formats, FileFormat.ARCHIVE) | listing.extensions.isin("pdf")] = ReferrerKind.PACKAGE
    # The packs of a backup repository and the pages of a database are large, and name no file outside.
    kinds[(is_managed & listing.extensions.isin("")) | is_attachment | listing.placeholder_mask] = np.nan
    return kinds
