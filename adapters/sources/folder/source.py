"""Updates a space from its directories, by running the stages of a scan in order."""

import os
import zlib

import numpy as np

from ebbtide.adapters.filesystem.mounts import MountTrait
from ebbtide.adapters.filesystem.open_files import list_open_paths
from ebbtide.adapters.process_pool import WorkerPool
from ebbtide.adapters.sources.folder.aliases import mask_aliases
from ebbtide.adapters.sources.folder.availability import LocationId, find_offline_locations, get_location_id
from ebbtide.adapters.sources.folder.directory_stage import DirectoryStage
from ebbtide.adapters.sources.folder.duplicates import DuplicateFinder
from ebbtide.adapters.sources.folder.file_metadata import MetadataRecorder
from ebbtide.adapters.sources.folder.git_history import GitHistoryImporter
from ebbtide.adapters.sources.folder.incremental_lister import IncrementalLister
from ebbtide.adapters.sources.folder.inventory import InventoryBuilder
from ebbtide.adapters.sources.folder.move_units import record_move_units
from ebbtide.adapters.sources.folder.omissions import explain_omitted_path, log_omitted_paths
from ebbtide.adapters.sources.folder.regenerable_documents import clear_regenerable_fields
from ebbtide.adapters.sources.folder.rename_detection import assign_entry_rows
from ebbtide.adapters.sources.folder.retained_copies import DuplicateRecorder
from ebbtide.adapters.sources.folder.scan_state import (
    CLASSIFIER_CHECKSUM_KEY,
    HEAD_COMMITS_KEY,
    LISTING_CHECKSUM_KEY,
    LOCATION_IDS_KEY,
    MOUNT_POINTS_KEY,
    SCAN_TIMES_KEY,
    WORK_TREES_KEY,
    compute_settings_checksums,
)
from ebbtide.adapters.sources.folder.scan_warnings import iter_scan_notices, iter_unreadable_warnings
from ebbtide.adapters.sources.folder.scanned_entries import ScannedEntries
from ebbtide.adapters.sources.folder.scope_check import can_reuse_last_scan, is_directory_unchanged, load_reusable_scan
from ebbtide.adapters.sources.folder.unpacked_archives import record_unpacked_archives
from ebbtide.adapters.sources.folder.usage import UsageRecorder
from ebbtide.adapters.sources.folder.walk import ScanObservation
from ebbtide.engine.service.sources import DirectorySourceBase, ScanContext
from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.columns import Mask, RowIndices
from ebbtide.engine.space.incremental_cache import take_rows
from ebbtide.engine.space.paths import is_within_directory, mask_descendants
from ebbtide.engine.space.read_coverage import MAX_OBSERVATION_GAP_SECONDS
from ebbtide.engine.space.schema import (
    ACCEPTED_SOURCES_KEY,
    DIRECTORY_SOURCE,
    OPEN_TRACKING_INTERVAL_KEY,
    STATE_DELETED,
    STATE_PRESENT,
)

SUPPLIED_FIELDS = (
    "tags",
    "type",
    "name_says",
    "unpacked",
    "contents_unpacked",
    "directory_idle",
    "part_of",
    "duplicate_of",
    "attached_to",
    "references_file",
    "create events",
    "edit events",
    "view events",
)


class FolderSource(DirectorySourceBase):
    """The source kinds `folder` and `git`."""

    def update_space(self) -> None:
        scan_context = self.scan_context
        lister = IncrementalLister.get_or_create(scan_context, self.paths)
        scope_directory = scan_context.scope_directory
        if scope_directory and can_reuse_last_scan(scan_context, lister):
            if is_directory_unchanged(scan_context, lister.walker, scope_directory):
                scan_context.supplied_fields.update(SUPPLIED_FIELDS)
                return
            lister.reused_scan = load_reusable_scan(scan_context, scope_directory)
        with WorkerPool(allow_fork=not scan_context.watch_state) as workers:
            _DirectoryScan(scan_context, lister, workers).update_space()
        lister.save_scan_cache(scan_context)

    def explain_omission(self, path: str) -> str | None:
        walker = IncrementalLister.get_or_create(self.scan_context, self.paths).walker
        return explain_omitted_path(walker, self.paths, path, self.scan_context.exclude_patterns)


class _DirectoryScan:
    """One scan of the roots of `lister`.

    The constructor lists the directories and assigns a row to each entry, which applies renames to the space.
    `update_space` records everything else.
    """

    def __init__(self, scan_context: ScanContext, lister: IncrementalLister, workers: WorkerPool) -> None:
        self._scan_context = scan_context
        self._space = scan_context.space
        self._now = scan_context.now
        self._roots = lister.roots
        self._workers = workers
        self._previous_state = self._space.plugin_state.get(DIRECTORY_SOURCE) or {
            SCAN_TIMES_KEY: {},
            HEAD_COMMITS_KEY: {},
            MOUNT_POINTS_KEY: [],
        }
        self._lister = lister
        self._classifier = self._lister.walker.classifier

        offline_locations = find_offline_locations(
            self._space,
            self._list_locations(),
            stored_ids=self._previous_state.get(LOCATION_IDS_KEY, {}),
            accepted_directories=self._previous_state.get(ACCEPTED_SOURCES_KEY, []),
        )
        scan_context.offline_locations |= offline_locations
        offline_causes = {path: location.cause for path, location in offline_locations.items()}
        self._listing = self._lister.list_directories(scan_context, offline_causes)
        self._inaccessible_paths = list(dict.fromkeys([*self._listing.unreadable_causes, *offline_locations]))
        self._scanned = self._match_entries_to_rows()

    def update_space(self) -> None:
        """Write the results of the scan to the space, and its warnings and failures to the scan context."""
        # The workers read attributes and samples of files while this process does the stages that need neither.
        metadata = MetadataRecorder(self._scan_context, self._scanned, self._workers, self._classifier)
        is_alias = mask_aliases(self._listing)
        checksums = self._compute_analysis_checksums()
        changed_keys = [key for key, checksum in checksums.items() if self._previous_state.get(key) != checksum]
        duplicate_finder = None
        if changed_keys or self._scanned.stat_changed_mask.any():
            duplicate_finder = DuplicateFinder(self._scan_context, self._scanned, self._workers, is_alias)

        self._record_deletions()
        offline_roots = self._report_offline_roots()
        unlisted = self._lister.get_unlisted_entries(self._listing)
        git_history = GitHistoryImporter(self._scan_context, self._scanned, self._lister, unlisted.regenerables)
        # Which directories are regenerable, and so must be checked for tracked files, depends on the settings.
        stored_states = {} if CLASSIFIER_CHECKSUM_KEY in changed_keys else self._previous_state.get(WORK_TREES_KEY, {})
        git_history.import_work_trees(self._previous_state[HEAD_COMMITS_KEY], stored_states)
        # Usage is the difference between the listing and the stored metadata, so it must be recorded first.
        self._record_usage(git_history, unexplained_entries=metadata.update_metadata_checksums())
        metadata.record_metadata(git_history.tracked_mask)
        self._record_parent_directories()
        is_fixed = self._record_immovable_reasons(git_history.tracked_mask, is_alias)
        if duplicate_finder:
            self._analyze_contents(duplicate_finder, has_new_classifier=CLASSIFIER_CHECKSUM_KEY in changed_keys)
        self._record_open_files()
        self._space.set_field(internal_fields.SOURCE_KIND, self._scanned.rows, DIRECTORY_SOURCE)
        directory_stage = DirectoryStage(self._scan_context, self._scanned, self._lister, git_history, self._workers)
        regenerable_rows = directory_stage.record_directories(is_fixed, self._mask_inaccessible_rows())
        record_unpacked_archives(self._scan_context, self._scanned, directory_stage.compute_subtree_versions())
        self._scan_context.load_inventory = InventoryBuilder(
            self._listing, self._scanned.rows, unlisted, regenerable_rows
        ).build_inventory
        self._update_scan_context()
        self._save_state(offline_roots, git_history, checksums)

    def _list_locations(self) -> list[str]:
        """Return the roots that no other root contains, and the mount points that were seen inside them."""
        outer_roots = [root for root in self._roots if not mask_descendants([root], self._roots)[0] or root == "/"]
        return [*outer_roots, *filter(self._is_within_roots, self._previous_state[MOUNT_POINTS_KEY])]

    def _is_within_roots(self, path: str) -> bool:
        return any(is_within_directory(path, root) for root in self._roots)

    def _match_entries_to_rows(self) -> ScannedEntries:
        """Assign a row to each entry, renaming and creating rows as needed."""
        space = self._space
        watch_state = self._scan_context.watch_state
        history_length = len(space.history)
        rows = assign_entry_rows(
            space,
            self._listing,
            is_source_row=self._mask_source_rows(),
            is_inaccessible=self._mask_inaccessible_rows(),
            now=self._now,
            changes=watch_state.changes if watch_state else None,
        )
        clear_regenerable_fields(space, rows)
        renamed_rows = [change.thing for change in space.history[history_length:] if change.field == "id"]
        return ScannedEntries(space, self._listing, rows, renamed_rows)

    def _mask_source_rows(self) -> Mask:
        """Return a mask of the rows that a directory scan has listed, which omits regenerable directories."""
        is_regenerable = self._space.get_text_column(internal_fields.REGENERATION_EVIDENCE).codes != 0
        return self._space.get_text_column(internal_fields.SOURCE_KIND).isin(DIRECTORY_SOURCE) & ~is_regenerable

    def _mask_inaccessible_rows(self) -> Mask:
        """Return a mask of the rows at or below a path that is unreadable or offline."""
        is_inaccessible = mask_descendants(self._space.ids.values, self._inaccessible_paths)
        exact_rows = self._space.ids.find_codes(self._inaccessible_paths)
        is_inaccessible[exact_rows[exact_rows >= 0]] = True
        return is_inaccessible

    def _record_deletions(self) -> None:
        """Mark the present rows that are not in the listing as deleted, unless their location is inaccessible.

        A row whose file no longer exists also gets a lower bound for the time of deletion. One whose file is merely
        excluded gets infinity.
        """
        space = self._space
        is_present = space.get_text_column(internal_fields.STATE).isin(STATE_PRESENT)
        is_missing = self._mask_source_rows() & is_present & self._scanned.mask_unlisted_rows()
        if not is_missing.any():
            return
        rows = np.flatnonzero(is_missing & ~self._mask_inaccessible_rows())
        scan_times = [scan_time for scan_time in self._previous_state[SCAN_TIMES_KEY].values() if scan_time]
        newest_ctime = np.fmax.reduce(space.get_numeric_column(internal_fields.CTIME), initial=0)
        last_seen_time = min(*scan_times, newest_ctime, self._now)
        is_absent = np.array([not os.path.lexists(path) for path in space.ids.decode(rows)], bool)
        space.set_field(internal_fields.STATE, rows, STATE_DELETED, self._now)
        # The dict is replaced, not updated, because the previous listing may share it.
        deletion_times = dict.fromkeys(rows.tolist(), self._now)
        self._listing.recent_deletion_times = self._listing.recent_deletion_times | deletion_times
        space.set_field(internal_fields.LAST_SEEN_TIME, rows, np.where(is_absent, last_seen_time, np.inf))

    def _report_offline_roots(self) -> list[str]:
        """Add a failure to the scan context for each root that could not be read, and return those roots."""
        causes = self._listing.unreadable_causes
        offline_roots = [root for root in self._listing.entry_slices_by_root if root in causes]
        for root in offline_roots:
            hint = ""
            if root in self._scan_context.offline_locations:
                hint = "; if it has moved, use 'ebbtide sources relocate'"
                if os.path.isdir(root):
                    hint += "; if its present contents are correct, run 'ebbtide sources add' on it again"
            self._scan_context.report_failure(f"{root} is offline ({causes[root]}{hint})", root)
        return offline_roots

    def _record_usage(self, git_history: GitHistoryImporter, unexplained_entries: RowIndices) -> None:
        listing = self._listing
        scanned = self._scanned
        recorder = UsageRecorder(self._scan_context, listing, scanned.rows, self._previous_state[SCAN_TIMES_KEY])
        is_edited = ~listing.directory_mask & scanned.edited_mask & ~git_history.committed_mask
        recorder.record_edits(is_edited, unexplained_entries)

        watch_state = self._scan_context.watch_state
        open_time_by_path = watch_state.changes.open_times if watch_state else {}
        opened_entries = scanned.find_entries(list(open_time_by_path))
        open_times = np.array([open_time_by_path[path] for path in take_rows(listing.paths, opened_entries)])
        is_checkout = git_history.tracked_mask & scanned.new_mask
        recorder.record_views(is_checkout, opened_entries, open_times)
        recorder.record_creations(scanned.new_mask, scanned.reappeared_mask)

    def _record_parent_directories(self) -> None:
        listing = self._listing
        child_entries = np.flatnonzero(listing.relisted_mask & (listing.parent_entries >= 0))
        parent_entries = listing.parent_entries[child_entries]
        rows = self._scanned.rows
        self._space.replace_relations(
            "part_of",
            DIRECTORY_SOURCE,
            rows[listing.relisted_mask],
            rows[child_entries],
            rows[parent_entries],
            self._now,
        )

    def _record_immovable_reasons(self, is_tracked: Mask, is_alias: Mask) -> Mask:
        """Store why entries must not move. Where several reasons apply, the last one replaces the others.

        Returns:
            The entries that must not move with their whole directory either.
        """
        listing = self._listing
        scanned = self._scanned
        is_fixed = listing.hard_link_mask | listing.remote_mask | is_alias
        scanned.mark_immovable(np.flatnonzero(listing.hard_link_mask), "a hard link")
        self._mark_symlink_targets()
        scanned.mark_immovable(np.flatnonzero(is_tracked), "tracked by git")
        if self._scan_context.unencrypted_archive_path:
            reason = "on an encrypted volume, while the archive is not; 'allow_unencrypted: true' permits that"
            is_encrypted = listing.mask_mount_trait(MountTrait.ENCRYPTED)
            scanned.mark_immovable(np.flatnonzero(is_encrypted), reason)
            is_fixed |= is_encrypted
        scanned.mark_immovable(np.flatnonzero(listing.remote_mask), "a cloud placeholder, or on a cloud mount")
        scanned.mark_immovable(np.flatnonzero(is_alias), "visible at two paths, through a mount")
        self._space.set_field(internal_fields.IMMOVABLE_REASON, scanned.rows, scanned.immovable_reasons)
        return is_fixed

    def _mark_symlink_targets(self) -> None:
        """Mark the targets of symlinks and their contents as immovable, unless a target contains its link."""
        listing = self._listing
        symlinks = listing.observations[ScanObservation.SYMLINK]
        target_paths = [target for link, target in symlinks.items() if not is_within_directory(link, target)]
        target_entries = self._scanned.find_entries(target_paths)
        self._scanned.mark_immovable(target_entries, "the target of a symlink")
        directory_entries = target_entries[listing.directory_mask[target_entries]]
        is_inside_target = mask_descendants(listing.paths, [listing.paths[entry] for entry in directory_entries])
        self._scanned.mark_immovable(np.flatnonzero(is_inside_target), "in the target of a symlink")

    def _compute_analysis_checksums(self) -> dict[str, int]:
        """Return checksums of the inputs of `_analyze_contents` other than the files' content, by state key."""
        listing = self._listing
        path_lists = [
            sorted(listing.unreadable_causes),
            sorted(listing.observations[ScanObservation.EXCLUDED]),
            sorted(listing.entry_slices_by_root),
        ]
        paths_checksum = zlib.crc32(ascii(path_lists).encode())
        return {
            # The rows also reflect Ebbtide's own moves.
            LISTING_CHECKSUM_KEY: zlib.crc32(self._scanned.rows.tobytes(), paths_checksum),
            **compute_settings_checksums(self._scan_context, self._lister.walker),
        }

    def _analyze_contents(self, duplicate_finder: DuplicateFinder, *, has_new_classifier: bool) -> None:
        """Update the move units and the duplicates."""
        listing = self._listing
        scanned = self._scanned
        rows = scanned.rows
        if internal_fields.REFERENCE_SEARCH_TIME in self._space.fields:
            new_path_rows = rows[scanned.new_mask | scanned.reappeared_mask | scanned.renamed_mask]
            assigned_times = np.full(len(new_path_rows), self._now)
            self._space.set_field(internal_fields.PATH_ASSIGNED_TIME, new_path_rows, assigned_times)
        is_outdated = scanned.stat_changed_mask | scanned.renamed_mask
        if has_new_classifier:
            is_outdated[:] = True
        record_move_units(self._scan_context, listing, self._workers, self._classifier, rows, is_outdated)
        DuplicateRecorder(self._scan_context, scanned, self._classifier).record_duplicates(
            duplicate_finder.find_identical_entries()
        )

        # Reading a file of another owner updates its access time, which must not count as use in the next scan.
        accessed_entries = np.array(list(listing.atime_updated_entries), int)
        self._space.set_field(internal_fields.ATIME, rows[accessed_entries], listing.atimes[accessed_entries])

    def _record_open_files(self) -> None:
        """Store which files a process has open.

        Listing all processes is too slow for each change that a watcher reports, so an incremental scan does it only
        if the change may be the close of a file that was open.
        """
        scanned = self._scanned
        watch_state = self._scan_context.watch_state
        if watch_state and watch_state.changes.directories is not None:
            was_open = scanned.get_stored_values(internal_fields.IS_OPEN) == 1
            if not (was_open & self._listing.relisted_mask).any():
                return
        open_paths = list_open_paths(include_mapped=False, is_relevant=self._is_within_roots)
        open_flags = np.full(len(scanned), np.nan)
        open_flags[scanned.find_entries(list(open_paths))] = 1
        open_flags[self._listing.directory_mask] = np.nan
        self._space.set_field(internal_fields.IS_OPEN, scanned.rows, open_flags)

    def _update_scan_context(self) -> None:
        """Report the warnings, the supplied fields and the excluded paths."""
        scan_context = self._scan_context
        if scan_context.watch_state:
            scan_context.watch_state.warnings = list(iter_unreadable_warnings(self._listing))
        else:
            scan_context.warnings += iter_unreadable_warnings(self._listing)
            scan_context.notices += iter_scan_notices(self._listing, self._now)
            log_omitted_paths(self._listing, scan_context.exclude_patterns)
        if self._roots:
            scan_context.supplied_fields.update(SUPPLIED_FIELDS)
        scan_context.excluded_paths += self._listing.observations[ScanObservation.EXCLUDED]

    def _save_state(self, offline_roots: list[str], git_history: GitHistoryImporter, checksums: dict[str, int]) -> None:
        """Store what the next scan needs in `Space.plugin_state`. Inaccessible locations keep their previous values."""
        if not self._roots:
            self._space.plugin_state[DIRECTORY_SOURCE] = {}
            return
        previous_scan_times = self._previous_state[SCAN_TIMES_KEY]
        scan_times = {
            root: previous_scan_times.get(root) if root in offline_roots else self._now for root in self._roots
        }
        inaccessible_mount_points = [
            mount_point
            for mount_point in self._previous_state[MOUNT_POINTS_KEY]
            if any(is_within_directory(mount_point, path) for path in self._inaccessible_paths)
        ]
        mount_points = [*self._listing.observations[ScanObservation.MOUNT], *inaccessible_mount_points]
        self._space.plugin_state[DIRECTORY_SOURCE] = {
            SCAN_TIMES_KEY: scan_times,
            HEAD_COMMITS_KEY: git_history.head_commit_ids,
            WORK_TREES_KEY: {directory: list(state) for directory, state in git_history.work_tree_states.items()},
            MOUNT_POINTS_KEY: mount_points,
            LOCATION_IDS_KEY: self._get_location_ids(mount_points),
            OPEN_TRACKING_INTERVAL_KEY: self._get_open_tracking_interval(),
            **checksums,
        }

    def _get_location_ids(self, mount_points: list[str]) -> dict[str, LocationId]:
        stored_ids = self._previous_state.get(LOCATION_IDS_KEY, {})
        location_ids = {
            path: stored_ids.get(path) if path in self._inaccessible_paths else get_location_id(path)
            for path in (*self._roots, *mount_points)
        }
        return {path: location_id for path, location_id in location_ids.items() if location_id}

    def _get_open_tracking_interval(self) -> list[float] | None:
        """Return the start and end of the latest period in which a daemon watched for opens without a long gap."""
        interval: list[float] | None = self._previous_state.get(OPEN_TRACKING_INTERVAL_KEY)
        watch_state = self._scan_context.watch_state
        if not watch_state or watch_state.watcher.degraded_reason:
            return interval
        if interval:
            start_time, end_time = interval
            if 0 <= self._now - end_time <= MAX_OBSERVATION_GAP_SECONDS:
                return [start_time, self._now]
        return [self._now, self._now]
