"""Finds files that a mount makes visible at more than one path."""

import numpy as np

from ebbtide.adapters.sources.folder.listing import DirectoryListing
from ebbtide.engine.space.columns import Mask

_HASH_MULTIPLIER = 31


def mask_aliases(listing: DirectoryListing) -> Mask:
    """Return a mask of the files that are also listed under another path, without being hard links.

    A bind mount shows the same inode. An overlay or FUSE view has inodes of its own, but shows the same ctime, which
    a copy on another device does not.
    """
    is_alias = np.zeros(len(listing.paths), bool)
    if len(listing.entry_slices_by_root) < 2 and not listing.tree.has_mount_points:
        return is_alias
    entries = np.flatnonzero(~listing.directory_mask & ~listing.hard_link_mask)
    # A cheap hash of both timestamps rules out most files before the sort by all columns.
    time_hashes = listing.ctimes[entries].view(np.int64) * _HASH_MULTIPLIER + listing.mtimes[entries].view(np.int64)
    sorted_hashes = np.sort(time_hashes)
    later_hashes = sorted_hashes[1:]
    is_repeated = later_hashes == sorted_hashes[:-1]
    repeated_hashes = later_hashes[is_repeated]
    entries = entries[np.isin(time_hashes, repeated_hashes)]
    columns = (listing.inodes, listing.devices, listing.sizes, listing.mtimes, listing.ctimes)
    entries = entries[np.lexsort([column[entries] for column in columns])]
    # Each of these masks compares an entry with the next one in that order.
    is_same_inode, is_same_device, *are_stats_equal = (np.diff(column[entries]) == 0 for column in columns)
    is_pair = np.logical_and.reduce(are_stats_equal) & (is_same_inode | ~is_same_device)
    is_alias[entries[1:][is_pair]] = True
    is_alias[entries[:-1][is_pair]] = True
    return is_alias
