"""Defines what a directory scan stores for the next one."""

import zlib

from ebbtide.adapters.sources.folder.walk import DirectoryWalker
from ebbtide.engine.service.sources import ScanContext

_ANALYSIS_VERSION = 4  # move units that another version has recorded are computed again

# The keys of this source's entry in `Space.plugin_state`, which is stored.
SCAN_TIMES_KEY = "scanned"  # by root: the time of its last scan, or None
HEAD_COMMITS_KEY = "heads"  # by work tree: the last imported commit
WORK_TREES_KEY = "work_trees"  # by work tree: its `WorkTreeState`
SETTINGS_CHECKSUM_KEY = "settings"  # covers the settings of the space that a scan reads
MOUNT_POINTS_KEY = "mounts"  # the mount points inside the roots
LOCATION_IDS_KEY = "locations"  # by root or mount point: its `LocationId`
LISTING_CHECKSUM_KEY = "roll_call"  # covers the listed rows, the roots, and the unreadable and excluded paths
CLASSIFIER_CHECKSUM_KEY = "layout"  # covers folders.yaml and `_ANALYSIS_VERSION`


def compute_settings_checksums(scan_context: ScanContext, walker: DirectoryWalker) -> dict[str, int]:
    """Return, by state key, checksums of the table and the settings on which the result of a scan depends."""
    settings = (
        scan_context.exclude_patterns,
        scan_context.allow_moving_synced_files,
        scan_context.unencrypted_archive_path,
        scan_context.preferred_directories,
    )
    return {
        CLASSIFIER_CHECKSUM_KEY: walker.classifier.table_checksum + _ANALYSIS_VERSION,
        SETTINGS_CHECKSUM_KEY: zlib.crc32(ascii(settings).encode()),
    }
