"""Turns the differences between two scans into `create`, `edit` and `view` events."""

from collections.abc import Mapping

import numpy as np

from ebbtide.adapters.sources.folder import usage_heuristics
from ebbtide.adapters.sources.folder.listing import DirectoryListing
from ebbtide.engine.service.sources import ScanContext
from ebbtide.engine.service.watcher import DirectoryChanges
from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.columns import ALL_ROWS, FloatColumn, Mask, RowIndices, RowSelector, mask_differences
from ebbtide.engine.space.events import Events
from ebbtide.engine.space.incremental_cache import take_rows
from ebbtide.engine.space.paths import mask_descendants
from ebbtide.engine.space.schema import LOG_COVERAGE_KEY, SECONDS_PER_DAY, STATE_DELETED, USAGE_DEDUPLICATION_SECONDS
from ebbtide.engine.space.space import FieldChange

_MIN_BURST_INTERVAL_SECONDS = 3600  # between two bursts that count as a repetition
_MAX_BURST_INTERVAL_SECONDS = 180 * SECONDS_PER_DAY
_MAX_ISOLATED_OPENS = 3
_MAX_HIDDEN_EDITS = 300  # more files than this were changed by a tool, not by a person


class UsageRecorder:
    """Compares `listing` with what the space holds for `rows`, so it must run before the scan updates those fields.

    `last_scan_times` has, for each root, the system time of its last scan, or None.
    """

    def __init__(
        self,
        scan_context: ScanContext,
        listing: DirectoryListing,
        rows: RowIndices,
        last_scan_times: Mapping[str, float | None],
    ) -> None:
        self._space = scan_context.space
        self._now = scan_context.now
        self._listing = listing
        self._rows = rows
        self._changes = scan_context.watch_state.changes if scan_context.watch_state else DirectoryChanges()
        self._last_scan_times = np.full(len(rows), np.nan)
        for root, root_slice in listing.entry_slices_by_root.items():
            self._last_scan_times[root_slice] = last_scan_times.get(root) or np.nan
        self._last_scan_time_by_root = last_scan_times

    def _get_stored_values(self, field: str, entries: RowSelector = ALL_ROWS) -> FloatColumn:
        return self._space.get_numeric_column(field)[self._rows[entries]]

    def _make_events(self, action: str, entries: RowIndices, event_times: FloatColumn) -> Events:
        return Events.from_columns(self._rows[entries], event_times, self._space.actions.get_or_create_code(action))

    def record_edits(self, is_edited: Mask, unexplained_entries: RowIndices) -> None:
        """Record an edit for each entry of `is_edited`, whose size or modification time differs.

        `unexplained_entries` have a new ctime, although their name, attributes, size and modification time are the
        same. A program has rewritten them and restored their times, unless the same happened to many files.
        """
        if len(edited_entries := np.flatnonzero(is_edited)):
            self._record_visible_edits(edited_entries)
        self._record_hidden_edits(unexplained_entries)

    def _record_visible_edits(self, entries: RowIndices) -> None:
        listing = self._listing
        edit_times = usage_heuristics.get_edit_times(listing, self._now)[entries]
        ctimes = listing.ctimes[entries]
        stored_ctimes = self._get_stored_values(internal_fields.CTIME, entries)
        is_backdated = listing.mtimes[entries] <= self._get_stored_values(internal_fields.MTIME, entries)
        is_backdated &= listing.sizes[entries] != self._get_stored_values("size", entries)
        edit_times[is_backdated] = ctimes[is_backdated]
        is_from_wrong_clock = ctimes < stored_ctimes - SECONDS_PER_DAY
        edit_times[is_from_wrong_clock] = np.maximum(stored_ctimes[is_from_wrong_clock], self._now)
        self._space.add_events(self._make_events("edit", entries, edit_times))

    def _record_hidden_edits(self, entries: RowIndices) -> None:
        listing = self._listing
        # Setting the access time also changes the ctime.
        has_new_atime = mask_differences(
            listing.atimes[entries], self._get_stored_values(internal_fields.ATIME, entries)
        )
        entries = entries[~has_new_atime]
        for root_slice in listing.entry_slices_by_root.values():
            root_entries = entries[(entries >= root_slice.start) & (entries < root_slice.stop)]
            if not len(root_entries):
                continue
            file_count = int(np.count_nonzero(~listing.directory_mask[root_slice]))
            if len(root_entries) < min(usage_heuristics.get_bulk_operation_threshold(file_count), _MAX_HIDDEN_EDITS):
                self._space.add_events(self._make_events("edit", root_entries, listing.ctimes[root_entries]))

    def record_views(self, is_checkout: Mask, opened_entries: RowIndices, open_times: FloatColumn) -> None:
        """Record the reads that are use, from access times and from the `open_times` that a watcher has seen.

        The access times of the entries in `is_checkout` stem from a git checkout, and mean nothing.
        """
        space = self._space
        listing = self._listing
        rows = self._rows
        now = self._now
        stored_atimes = self._get_stored_values(internal_fields.ATIME)
        is_undecided = listing.atimes > self._changes.reads_confirmed_until
        # The negated comparison is also true where no access time is stored.
        is_new_read = ~(listing.atimes <= stored_atimes) & ~is_checkout & ~is_undecided
        # An access time that lay in the future at the last scan was recorded too early.
        was_in_future = (listing.atimes > self._last_scan_times + SECONDS_PER_DAY) & (listing.atimes <= now)
        is_new_read |= was_in_future & ~is_undecided
        is_open_only = ~is_new_read[opened_entries]
        is_new_read[opened_entries] = True
        space.set_field(internal_fields.LAST_OPEN_TIME, rows[opened_entries], open_times)
        # A directory that was not listed again has outdated access times.
        decided_entries = np.flatnonzero(listing.relisted_mask & ~is_undecided & ~listing.directory_mask)
        space.set_field(internal_fields.ATIME, rows[decided_entries], listing.atimes[decided_entries])
        if not (is_new_read & ~listing.directory_mask).any():
            return
        access_times = np.fmax(listing.atimes, self._get_stored_values(internal_fields.LAST_OPEN_TIME))
        reads = usage_heuristics.classify_reads(listing, access_times, is_new_read)
        is_view = is_new_read & (reads.individual_mask | self._mask_repeated_bursts(reads, access_times, is_new_read))
        if len(opened_entries) <= _MAX_ISOLATED_OPENS:  # a pause separates them from any earlier bulk read
            indexer_deadlines = listing.mtimes[opened_entries] + usage_heuristics.INDEXER_DELAY_SECONDS
            is_view[opened_entries] = open_times > indexer_deadlines
        # Usage logs and the watcher may report one use several times.
        may_be_recorded = np.full(len(rows), bool(space.plugin_state.get(LOG_COVERAGE_KEY)))
        may_be_recorded[opened_entries[is_open_only]] = True
        latest_plausible_times = np.maximum(listing.ctimes, now)
        view_times = np.minimum(access_times, latest_plausible_times)
        entries = np.flatnonzero(is_view & ~may_be_recorded)
        space.add_events(self._make_events("view", entries, view_times[entries]))
        if len(entries := np.flatnonzero(is_view & may_be_recorded)):
            space.add_usage_events(self._make_events("view", entries, view_times[entries]), USAGE_DEDUPLICATION_SECONDS)

    def _mask_repeated_bursts(
        self, reads: usage_heuristics.ReadMasks, access_times: FloatColumn, is_new_read: Mask
    ) -> Mask:
        """Return a mask of the entries of a local burst that were also in an earlier one, and store this burst."""
        burst_times = self._get_stored_values(internal_fields.LAST_BURST_TIME)
        intervals = access_times - burst_times
        is_repeated = (intervals > _MIN_BURST_INTERVAL_SECONDS) & (intervals < _MAX_BURST_INTERVAL_SECONDS)
        # A scan in the first minutes of a backup takes its beginning for a local burst, which is undone here.
        entries = np.flatnonzero(reads.bulk_read_mask & (intervals == 0))
        self._space.set_field(internal_fields.LAST_BURST_TIME, self._rows[entries], np.full(len(entries), np.nan))
        entries = np.flatnonzero(reads.local_burst_mask & is_new_read)
        self._space.set_field(internal_fields.LAST_BURST_TIME, self._rows[entries], access_times[entries])
        return reads.local_burst_mask & is_repeated

    def record_creations(self, is_new: Mask, has_reappeared: Mask) -> None:
        """Record a `create` for each file that has appeared since the first scan of its root."""
        space = self._space
        listing = self._listing
        rows = self._rows
        has_appeared = is_new | has_reappeared
        self._inherit_nested_scan_times(np.flatnonzero(has_appeared))
        is_late_arrival = has_appeared & ~np.isnan(self._last_scan_times)
        if is_late_arrival.any():
            arrival_times = self._get_arrival_times(is_late_arrival)
            entries: RowIndices = np.flatnonzero(is_late_arrival & ~listing.directory_mask)
            space.add_events(self._make_events("create", entries, arrival_times[entries]))
            space.history += [
                FieldChange(int(rows[entry]), internal_fields.STATE, float(arrival_times[entry]), STATE_DELETED)
                for entry in np.flatnonzero(is_late_arrival & is_new)
            ]
        for root, root_slice in listing.entry_slices_by_root.items():
            if not self._last_scan_time_by_root.get(root):
                entries = usage_heuristics.find_unpacked_entries(listing, root_slice)
                entries = entries[is_new[entries]]
                space.set_field("unpacked", rows[entries], listing.ctimes[entries])

    def _inherit_nested_scan_times(self, entries: RowIndices) -> None:
        """Give `entries` the last scan time of any root that contains them, also of one that a new root encloses."""
        paths = take_rows(self._listing.paths, entries)
        for root, scan_time in self._last_scan_time_by_root.items():
            self._last_scan_times[entries[mask_descendants(paths, [root])]] = scan_time or np.nan

    def _get_arrival_times(self, is_late_arrival: Mask) -> FloatColumn:
        """Estimate when each entry of `is_late_arrival` arrived at its path.

        Moving a directory changes only its own ctime, so that ctime counts for everything below it.
        """
        listing = self._listing
        tree = listing.tree
        directory_times = np.zeros(len(tree.entry_counts))
        entries = np.flatnonzero(is_late_arrival & listing.directory_mask)
        directory_times[listing.directory_indices[entries]] = listing.ctimes[entries]
        for level in tree.indices_by_depth[1:]:
            parent_indices = tree.parent_indices[level]
            parent_times = directory_times[parent_indices]
            level_times = directory_times[level]
            directory_times[level] = np.maximum(level_times, parent_times)
        # The clock may have been ahead at the last scan. The newest ctime that it saw is a bound without the clock.
        newest_ctime = np.fmax.reduce(self._space.get_numeric_column(internal_fields.CTIME), initial=np.nan)
        scan_times = np.fmin(self._last_scan_times, newest_ctime)
        is_unchanged = listing.ctimes <= scan_times
        change_times = np.where(is_unchanged, directory_times[listing.directory_indices], listing.ctimes)
        return np.where(change_times > scan_times, change_times, np.maximum(listing.ctimes, self._now))
