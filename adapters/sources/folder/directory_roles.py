"""Determines from its surroundings whether a directory can move as a whole without breaking an application."""

import numpy as np

from ebbtide.adapters.sources.folder.application_directories import ApplicationDirectories
from ebbtide.adapters.sources.folder.directory_classifier import DirectoryClassifier
from ebbtide.adapters.sources.folder.formats import FileFormat, mask_application_data, mask_formats
from ebbtide.adapters.sources.folder.listing import DirectoryListing
from ebbtide.adapters.sources.folder.walk import ScanObservation
from ebbtide.engine.space.columns import IntColumn, Mask
from ebbtide.engine.space.directory_hierarchy import DirectoryRole

# A directory with one of these markers may be only one shard, partition or mailbox of a larger store.
_COMPONENT_REASONS = (
    "part of an application's data",
    "part of a dataset",
    "part of a package repo",
    "part of a mailbox",
)


def classify_directory_roles(
    listing: DirectoryListing,
    classifier: DirectoryClassifier,
    formats: IntColumn,
    directories: ApplicationDirectories,
    is_near_unreadable: Mask,
) -> IntColumn:
    """Return the `DirectoryRole` of each directory of the tree."""
    tree = listing.tree
    is_general_purpose = tree.mask_general_purpose_directories(classifier)
    is_work_tree = tree.mask_paths(tree.observations[ScanObservation.WORK_TREE]) & tree.has_entry_mask
    is_marked = tree.propagate_to_descendants(is_work_tree) | (tree.immovable_reasons.codes != 0)
    has_reason = (directories.certain_reasons.codes != 0) | (directories.probable_reasons.codes != 0)
    is_fixed = is_general_purpose | tree.get_parent_values(is_marked | has_reason | is_near_unreadable)

    is_data_file = mask_application_data(formats) | mask_formats(formats, FileFormat.INCIDENTAL)
    has_data_files = listing.count_by_directory(is_data_file) > 0
    is_auxiliary = tree.get_parent_values(has_data_files & tree.has_entry_mask & ~is_general_purpose)
    is_below_data = tree.propagate_to_descendants(is_auxiliary)
    is_component_reason = [reason.startswith(_COMPONENT_REASONS) for reason in tree.immovable_reasons.dictionary.values]
    is_component = np.array(is_component_reason, bool)[tree.immovable_reasons.codes]
    has_layout = tree.propagate_to_descendants(directories.layout_mask) | is_component
    is_in_application = tree.propagate_to_descendants((is_marked | directories.program_mask) & ~has_layout)
    is_auxiliary |= is_below_data & tree.reduce_by_subtree(np.logical_or, has_layout)
    owner_file_counts = listing.count_by_directory(mask_formats(formats, FileFormat.PROGRAM, FileFormat.DATABASE))
    is_auxiliary |= _mask_components(
        listing,
        is_general_purpose,
        is_data=(has_reason | is_component) & ~is_in_application,
        is_owner=((owner_file_counts > 0) | has_layout) & ~is_in_application,
        has_layout=has_layout,
    )
    return np.select(
        [is_fixed, is_auxiliary], [DirectoryRole.FIXED, DirectoryRole.AUXILIARY], DirectoryRole.INDEPENDENT
    )


def _mask_components(
    listing: DirectoryListing, is_general_purpose: Mask, *, is_data: Mask, is_owner: Mask, has_layout: Mask
) -> Mask:
    """Return the directories that contain one of `is_data`, while one of `is_owner` elsewhere may need it.

    The search for an owner extends to the outermost directory that is neither a source nor of general purpose. For a
    storage layout, it extends to the source too, which may be the directory of one application.
    """
    tree = listing.tree
    owner_counts = tree.sum_by_subtree(is_owner.astype(int))

    def mask_with_outside_owner(is_searched: Mask) -> Mask:
        return tree.propagate_to_descendants(np.where(is_searched, owner_counts, 0)) > owner_counts

    contains_data = tree.reduce_by_subtree(np.logical_or, is_data)
    contains_layout = tree.reduce_by_subtree(np.logical_or, has_layout)
    return (contains_data & mask_with_outside_owner(~is_general_purpose & tree.has_entry_mask)) | (
        contains_layout & mask_with_outside_owner(~is_general_purpose)
    )
