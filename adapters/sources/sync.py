"""Synchronises a space with one `Reader`: finds the changed units, reads them, and merges their reports."""

import zlib
from collections import defaultdict
from typing import TYPE_CHECKING, Any

import numpy as np

from ebbtide.adapters.process_pool import WorkerPool
from ebbtide.adapters.sources import sync_state
from ebbtide.adapters.sources.batch_reader import BatchReader, UnitResult, iter_batch_slices
from ebbtide.adapters.sources.report import Report, describe_read_error
from ebbtide.adapters.sources.report_merger import ReportBatch, ReportMerger
from ebbtide.adapters.sources.units import Unit, compute_path_keys
from ebbtide.engine.progress import Progress
from ebbtide.engine.redaction import redact_passwords
from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.columns import IntColumn, Mask, RowIndices, find_indices
from ebbtide.engine.space.provenance import (
    EMPTY_CLAIMS,
    EMPTY_UNIT_TABLE,
    OWNERSHIP_PREDICATE,
    REMOVED_UNIT_KEY,
    UnitTable,
)
from ebbtide.engine.space.provenance_merge import backdate_initial_claims, merge_relation_claims
from ebbtide.engine.space.schema import DIRECTORY_SOURCE, LOG_COVERAGE_KEY, STATE_DELETED

if TYPE_CHECKING:
    from ebbtide.adapters.sources.reader import Reader

# STORED: these sentences are saved in the SOURCE_IMMOVABLE_REASON field, and compared for equality to find the rows to
# release. If one were reworded, the rows with the old wording would stay immovable permanently.
INPUT_FILE_REASON = "read as the source {source_kind}"
CONTAINED_DOCUMENT_REASON = "part of {container}"

_FINAL_REPORT_UNIT_KEY = 1  # STORED: the unit key of the claims from `Reader.finalize_report`
_MAX_SKIP_EXAMPLES = 20


class SourceSync:
    """One scan of one reader. Create a new instance for each call of `run`."""

    def __init__(self, reader: Reader) -> None:
        self.reader = reader
        self.source_kind = reader.kind
        self.scan_context = reader.scan_context
        self.space = reader.space
        self.state_by_source = self.space.plugin_state.setdefault(sync_state.SOURCES_STATE_KEY, {})
        self.source_state: dict[str, Any] = self.state_by_source.setdefault(
            self.source_kind, {sync_state.SKIP_EXAMPLES_KEY: {}}
        )
        self.is_first_scan = self.source_kind not in self.space.claims
        # The time from which this scan's claims apply. None means that they have always applied.
        self.valid_since = None if reader.backdates_first_read and self.is_first_scan else self.scan_context.now
        self.report_merger = ReportMerger(self.space, self.source_kind, self.scan_context.now, self.valid_since)
        self.previous_units = self._current_units
        self.root_keys = dict(zip(reader.paths, compute_path_keys(reader.paths).tolist(), strict=True))
        self.incomplete_root_keys: list[int] = []  # the roots whose listing may lack some units
        self.complete_since = np.nan  # the earliest `Report.complete_since` of this scan
        # The salt is hashed with each unit's fingerprint, so a new salt causes all units to be read again.
        self.fingerprint_salt = reader.parser_version
        if reader.depends_on_other_sources or reader.is_usage_log:
            self.fingerprint_salt += self._compute_document_sources_checksum()

    @property
    def _current_units(self) -> UnitTable:
        return self.space.units.get(self.source_kind, EMPTY_UNIT_TABLE)

    def sync_source(self) -> None:
        """Update the space and the source's stored state, and add notices and failures to the scan context."""
        units = self._list_units()
        history_length = len(self.space.history)
        listing_checksum = self._compute_listing_checksum(units)
        has_changed = False
        if listing_checksum != self.source_state.get(sync_state.LISTING_CHECKSUM_KEY):
            has_changed = self._sync_changed_units(units)
        # A unit that failed has the fingerprint hash 0. Without a stored checksum, the next scan retries it.
        has_failed_units = not self._current_units.fingerprint_hash.all()
        self.source_state[sync_state.LISTING_CHECKSUM_KEY] = None if has_failed_units else listing_checksum

        if self.source_kind in self.space.claims and (has_changed or self._have_rows_changed()):
            self._resolve_references(history_length)
            self._mark_immovable_rows(units)
            self._record_usage_events()
            self.source_state[sync_state.ROWS_CHECKSUM_KEY] = self._compute_rows_checksum()
            self.source_state[sync_state.FINGERPRINT_SALT_KEY] = self.fingerprint_salt

        if self.reader.paths:
            self.scan_context.supplied_fields.update(self.reader.supplied_fields)
            self._prune_skip_examples()
            self._add_notices()
        else:  # the source's last path was removed
            del self.state_by_source[self.source_kind]
            self.space.plugin_state.get(LOG_COVERAGE_KEY, {}).pop(self.source_kind, None)

    # Listing and change detection

    def _list_units(self) -> list[Unit]:
        """Return the units of all roots. Record a failure for each root that is offline."""
        units: list[Unit] = []
        for root, root_key in self.root_keys.items():
            previous_error_count = len(self.reader.listing_errors)
            try:
                root_units = list(self.reader.units(root))
                self._track_root_content(root_key, root_units)
                units += root_units
            except Exception as error:
                self.scan_context.report_failure(f"{root} is offline ({describe_read_error(error)})", root)
                self.incomplete_root_keys.append(root_key)
            if len(self.reader.listing_errors) > previous_error_count:
                self.incomplete_root_keys.append(root_key)
        if len(self.root_keys) > 1:  # nested roots list the same unit twice
            return list({unit.path: unit for unit in units}.values())
        return units

    def _track_root_content(self, root_key: int, units: list[Unit]) -> None:
        """Record that a root has content, or raise `ValueError` if it had content and is now empty."""
        non_empty_root_keys = self.source_state.setdefault(sync_state.NON_EMPTY_ROOTS_KEY, [])
        if any(unit.size for unit in units):
            if root_key not in non_empty_root_keys:
                non_empty_root_keys.append(root_key)
            return
        # Users do clear their logs, and the directory scan has its own check for the directories that it covers.
        may_become_empty = self.reader.is_usage_log or self.reader.is_scanned_as_directory
        if not may_become_empty and root_key in non_empty_root_keys and root_key in self.previous_units.root:
            raise ValueError(
                "the path had content at the last scan, and is empty now; if that is intended, run 'ebbtide sources "
                "remove'"
            )

    def _compute_listing_checksum(self, units: list[Unit]) -> int:
        """Return a checksum of the whole listing, with which an unchanged source skips the comparison by unit."""
        paths = [unit.path for unit in units] + self.reader.paths
        paths_checksum = zlib.crc32("\0".join(paths).encode(errors="surrogatepass"))
        fingerprints = [unit.fingerprint for unit in units]
        return hash((paths_checksum, self.fingerprint_salt, *self.incomplete_root_keys, *fingerprints))

    def _compute_document_sources_checksum(self) -> int:
        """Return a checksum that changes when the space gains pre-existing documents, as from a new source."""
        plugin_state = self.space.plugin_state
        scan_times = plugin_state.get(DIRECTORY_SOURCE, {}).get("scanned", {})
        scanned_roots = [root for root, scan_time in scan_times.items() if scan_time]
        other_document_sources = [
            source_kind
            for source_kind, state in self.state_by_source.items()
            if state.get(sync_state.DOCUMENT_COUNT_KEY) and source_kind != self.source_kind
        ]
        inputs = (
            sorted(self.scan_context.document_roots),
            sorted(scanned_roots),
            sorted(other_document_sources),
            plugin_state.get("imported"),
            self.scan_context.exclude_patterns,
        )
        return zlib.crc32(ascii(inputs).encode())

    def _compute_rows_checksum(self) -> int:
        """Return a checksum that changes whenever a reference may resolve to different rows."""
        has_source = self.space.get_text_column(internal_fields.SOURCE_KIND).map_to_array(bool)
        is_present = self.space.get_text_column(internal_fields.STATE).codes == 0
        rows = np.flatnonzero(has_source & is_present)
        change_times = self.space.get_numeric_column(internal_fields.CTIME)[rows]
        return zlib.crc32(rows.tobytes(), zlib.crc32(change_times.tobytes()))

    def _have_rows_changed(self) -> bool:
        return self.source_state.get(sync_state.ROWS_CHECKSUM_KEY) != self._compute_rows_checksum()

    def _sync_changed_units(self, units: list[Unit]) -> bool:
        """Read the new and changed `units`, retract the removed ones, and return whether there were any."""
        previous = self.previous_units
        table = self._build_unit_table(units)
        previous_indices = find_indices(table.key, previous.key)
        is_new = previous_indices < 0
        previous_hashes = np.append(previous.fingerprint_hash, 0)[
            previous_indices
        ]  # the index -1 selects the appended 0
        needs_read = is_new | (previous_hashes != table.fingerprint_hash)
        is_unlisted = find_indices(previous.key, table.key) < 0
        removed_keys = previous.key[is_unlisted & ~np.isin(previous.root, self.incomplete_root_keys)]
        if not needs_read.any() and not len(removed_keys):
            return False
        if self.reader.requires_full_reread:
            needs_read[:] = True
        units_to_read = [units[index] for index in np.flatnonzero(needs_read).tolist()]
        self._read_and_merge_units(units_to_read, table.select_rows(needs_read), removed_keys)
        self._merge_final_report()
        return True

    def _build_unit_table(self, units: list[Unit]) -> UnitTable:
        """Return a table with one row for each of `units`. The columns that depend on reading are zero."""
        return UnitTable(
            key=compute_path_keys([unit.path for unit in units]),
            root=np.array([self.root_keys[unit.root] for unit in units], np.int64),
            fingerprint_hash=np.array([hash((unit.fingerprint, self.fingerprint_salt)) for unit in units], np.int64),
            prefix_checksum=np.zeros(len(units), np.int64),
            cursor=np.zeros(len(units), np.int64),
            skipped_record_count=np.zeros(len(units), np.int64),
        )

    # Reading and merging

    def _read_and_merge_units(self, units: list[Unit], table: UnitTable, removed_keys: IntColumn) -> None:
        """Read `units`, merge their claims into the space, and save the new unit table.

        Args:
            units: The units to read.
            table: One row for each of `units`. It is updated in place with the results.
            removed_keys: The keys of the units that no longer exist, whose claims are retracted.
        """
        # A new unit has the index -1, which selects the appended row of zeros.
        padded_previous = UnitTable(*(np.append(column, 0) for column in self.previous_units))
        previous = padded_previous.select_rows(find_indices(table.key, self.previous_units.key))
        batch_reader = self._create_batch_reader(units, table, previous)
        batches = list(iter_batch_slices(units))
        is_replaced = table.key != REMOVED_UNIT_KEY  # cleared below for a resumed unit, which adds to its claims
        allow_fork = not self.scan_context.watch_state and not self.reader.requires_full_reread
        # Merging a batch creates rows for its new ids, so it must wait until renames have been detected.
        detects_renames = bool(self.reader.identity_field and len(self.previous_units.key))
        deferred_batches: list[ReportBatch] = []

        with WorkerPool(allow_fork, batch_reader.read_batch) as workers:
            for batch, batch_result in zip(batches, workers.map_job(batches), strict=True):
                self.scan_context.on_progress(Progress(f"Reading {self.source_kind}", batch.stop, len(units)))
                if detects_renames:
                    deferred_batches.append(batch_result.report_batch)
                else:
                    self.report_merger.add_batch(batch_result.report_batch)
                for index, result in batch_result.results_by_index.items():
                    is_replaced[index] = not result.start_offset
                    _update_unit_row(table, index, result, previous_skip_count=previous.skipped_record_count[index])
                    self._record_unit_result(units[index], table.key[index], result)

        if detects_renames:
            fully_read_keys = table.key[is_replaced & (table.skipped_record_count == 0)]
            self._rename_moved_documents(deferred_batches, np.concatenate([fully_read_keys, removed_keys]))
        for report_batch in deferred_batches:
            self.report_merger.add_batch(report_batch)
        self.report_merger.merge_claims(table.key[is_replaced], removed_keys)

        is_outdated = np.isin(self.previous_units.key, np.concatenate([table.key, removed_keys]))
        unchanged = self.previous_units.select_rows(~is_outdated)
        self.space.units[self.source_kind] = UnitTable(*map(np.concatenate, zip(unchanged, table, strict=True)))

    def _create_batch_reader(self, units: list[Unit], table: UnitTable, previous: UnitTable) -> BatchReader:
        """Return a reader for `units`. `table` and `previous` hold their new and their stored rows."""
        is_salt_unchanged = self.source_state.get(sync_state.FINGERPRINT_SALT_KEY) == self.fingerprint_salt
        return BatchReader(
            self.reader,
            units,
            unit_keys=table.key,
            cursors=previous.cursor.tolist() if is_salt_unchanged else [0] * len(units),
            prefix_checksums=previous.prefix_checksum.tolist(),
            returns_all_results=bool(self.source_state[sync_state.SKIP_EXAMPLES_KEY]),
        )

    def _record_unit_result(self, unit: Unit, unit_key: int, result: UnitResult) -> None:
        """Record the unit's log coverage, and its failure or first skipped record."""
        report = result.report
        if self.reader.is_usage_log:
            self.complete_since = np.fmin(self.complete_since, report.complete_since)
        examples = self.source_state[sync_state.SKIP_EXAMPLES_KEY]
        if not result.start_offset:
            examples.pop(str(unit_key), None)
        if report.failure_reason and self.reader.is_required_unit(unit):
            self.scan_context.report_failure(f"{unit.path} cannot be read ({report.failure_reason})", unit.path)
        elif report.first_skip_reason and len(examples) < _MAX_SKIP_EXAMPLES:
            examples.setdefault(str(unit_key), redact_passwords(f"{unit.path}: {report.first_skip_reason}"))

    def _rename_moved_documents(self, report_batches: list[ReportBatch], outdated_unit_keys: IntColumn) -> None:
        """Give each document that reappears under a new id that id, matching by `Reader.identity_field`.

        The document keeps its history, labels and holds, as a message must when it is flagged or filed elsewhere.
        The candidates are the source's deleted rows, and the rows that `outdated_unit_keys` no longer report.
        """
        space = self.space
        field = self.reader.identity_field
        identities_by_id = {
            id_: identity for batch in report_batches for id_, identity in batch.list_numeric_claims(field)
        }
        is_deleted = space.get_text_column(internal_fields.STATE).isin(STATE_DELETED)
        is_from_source = space.get_text_column(internal_fields.SOURCE_KIND).isin(self.source_kind)
        deleted_rows = np.flatnonzero(is_deleted & is_from_source)
        rows = np.concatenate([deleted_rows, self._get_claimed_rows(field, outdated_unit_keys)])
        rows = rows[is_from_source[rows]]

        missing_rows_by_identity = defaultdict[float, list[int]](list)
        identities = space.get_numeric_column(field)[rows].tolist()
        for row, id_, identity in zip(rows.tolist(), space.ids.decode(rows), identities, strict=True):
            if id_ not in identities_by_id:
                missing_rows_by_identity[identity].append(row)

        new_ids_by_row = {}
        for id_, identity in identities_by_id.items():
            missing_rows = missing_rows_by_identity.get(identity)
            if missing_rows and id_ not in space.ids.codes_by_value:
                new_ids_by_row[missing_rows.pop()] = id_
        space.rename_rows(list(new_ids_by_row), list(new_ids_by_row.values()), self.scan_context.now)

    def _merge_final_report(self) -> None:
        """Call `Reader.finalize_report`, and replace the previous report with its result."""
        report = Report(self.reader.claim_priority)
        if self.reader.paths:
            self.reader.finalize_report(report)
        if not report.has_content and _FINAL_REPORT_UNIT_KEY not in self.space.claims[self.source_kind].unit:
            return
        if self.incomplete_root_keys or (
            self.reader.requires_full_reread and self._current_units.skipped_record_count.any()
        ):
            # The report is based on incomplete input. Marking it as damaged retains the things that it omits.
            report.skipped_record_count += 1
        unit_keys = np.array([_FINAL_REPORT_UNIT_KEY])
        self.report_merger.add_batch(ReportBatch(unit_keys, [report]))
        self.report_merger.merge_claims(unit_keys, removed_keys=np.zeros(0, int))

    # Results that depend on the other things in the space

    def _resolve_references(self, history_length: int) -> None:
        """Rebuild the source's relations. `history_length` is the length of `space.history` before this scan."""
        reader = self.reader
        resolve = reader.resolve if reader.paths else lambda _reference: ()
        merge_relation_claims(self.space, self.source_kind, resolve, self.valid_since)
        if self.is_first_scan and reader.rescans_on_directory_change and self.valid_since:
            backdate_initial_claims(self.space, self.source_kind, history_length, self.valid_since)
        reader.row_resolver.save_digests()

    def _mark_immovable_rows(self, units: list[Unit]) -> None:
        """Mark the source's input files and contained documents as immovable, because it would lose them if moved."""
        contained_rows = self._get_claimed_rows(internal_fields.MTIME)
        input_rows = self._find_input_file_rows(units)
        container = self.reader.container_description or self.source_kind
        self._set_immovable_reason(input_rows, INPUT_FILE_REASON.format(source_kind=self.source_kind))
        self._set_immovable_reason(contained_rows, CONTAINED_DOCUMENT_REASON.format(container=container))
        self._register_documents(contained_rows)

    def _find_input_file_rows(self, units: list[Unit]) -> RowIndices:
        """Return the rows of those `units` that are also things in the space."""
        paths = [] if self.reader.is_scanned_as_directory else [unit.path for unit in units]
        rows = self.space.ids.find_codes(paths)
        unit_indices = np.flatnonzero(rows >= 0)
        if self.reader.owns_documents and len(unit_indices):
            # Such a reader may list files that turn out not to be its input. They have no claims.
            unit_keys = compute_path_keys([paths[index] for index in unit_indices.tolist()])
            unit_indices = unit_indices[np.isin(unit_keys, self.space.claims[self.source_kind].unit)]
        return rows[unit_indices]

    def _set_immovable_reason(self, rows: RowIndices, reason: str) -> None:
        """Set `reason` on `rows`. If the listing is complete, also clear it from all other rows."""
        field = internal_fields.SOURCE_IMMOVABLE_REASON
        if not self.incomplete_root_keys:
            has_reason = self.space.get_text_column(field).isin(reason)
            self.space.set_field(field, np.flatnonzero(has_reason & ~self._rows_to_mask(rows)), "")
        self.space.set_field(field, rows, reason)

    def _register_documents(self, contained_rows: RowIndices) -> None:
        """Give a placeholder root to the source's documents that have none, and store the document counts."""
        is_declared = self._rows_to_mask(self._get_claimed_rows(OWNERSHIP_PREDICATE))
        is_document = self._rows_to_mask(self.reader.row_resolver.document_rows)
        document_rows = np.flatnonzero(is_declared & is_document)
        has_no_root = self.space.get_text_column(internal_fields.SOURCE_ROOT).codes[document_rows] == 0
        self.space.set_field(internal_fields.SOURCE_ROOT, document_rows[has_no_root], f"({self.source_kind})")
        is_contained = self._rows_to_mask(contained_rows)[document_rows]
        self.source_state[sync_state.DOCUMENT_COUNT_KEY] = len(document_rows)
        self.source_state[sync_state.CONTAINED_DOCUMENT_COUNT_KEY] = int(is_contained.sum())

    def _record_usage_events(self) -> None:
        """Add the reported usage events to the space, and update the coverage of a usage log."""
        events, all_times = self.report_merger.resolve_usage_events(self.reader.resolve)
        window_seconds = self.reader.deduplication_window_seconds
        distinct_events = events.debounce_events(window_seconds) if self.reader.has_duplicate_events else events
        self.space.add_usage_events(distinct_events, window_seconds)
        if self.reader.is_usage_log and len(all_times):
            since = float(np.fmax(self.complete_since, all_times.min()))
            self._extend_log_coverage(events.thing, since, until=float(all_times.max()))

    def _extend_log_coverage(self, used_rows: RowIndices, since: float, until: float) -> None:
        """Add the roots of `used_rows` to the log's coverage, and extend every root's period to `since`-`until`."""
        periods_by_root = self.space.plugin_state.setdefault(LOG_COVERAGE_KEY, {}).setdefault(self.source_kind, {})
        roots = self.space.get_text_column(internal_fields.SOURCE_ROOT)
        used_root_codes = np.flatnonzero(np.bincount(roots.codes[used_rows]))
        for root in roots.dictionary.decode(used_root_codes):
            periods_by_root.setdefault(root, [since, until])
        for period in periods_by_root.values():
            period[0] = min(period[0], since)
            period[1] = max(period[1], until)

    def _get_claimed_rows(self, predicate: str, unit_keys: IntColumn | None = None) -> RowIndices:
        """Return the rows for which the source claims `predicate`, optionally only in the units with `unit_keys`."""
        claims = self.space.claims.get(self.source_kind, EMPTY_CLAIMS)
        has_predicate = claims.predicate == self.space.predicates.get_or_create_code(predicate)
        claims = claims.select_rows(has_predicate & (claims.unit != REMOVED_UNIT_KEY))
        if unit_keys is None:
            return claims.thing
        return claims.thing[np.isin(claims.unit, unit_keys)]

    def _rows_to_mask(self, rows: RowIndices) -> Mask:
        return np.bincount(rows, minlength=len(self.space)) > 0

    # Notices

    def _prune_skip_examples(self) -> None:
        """Drop the stored skip reasons of units that no longer exist."""
        unit_keys = self._current_units.key
        examples = self.source_state[sync_state.SKIP_EXAMPLES_KEY]
        self.source_state[sync_state.SKIP_EXAMPLES_KEY] = {
            unit_key: example for unit_key, example in examples.items() if int(unit_key) in unit_keys
        }

    def _add_notices(self) -> None:
        notices = self.scan_context.notices
        if skipped_records := sync_state.get_skipped_records(self.space, self.source_kind):
            notices.append(skipped_records.format_notice())
        if self.reader.listing_errors:
            error = self.reader.listing_errors[0]
            reason = describe_read_error(error)
            notices.append(f"{error.filename} cannot be read ({reason}); its data from earlier scans is kept.")
        container = self.reader.container_description
        contained_count = self.source_state.get(sync_state.CONTAINED_DOCUMENT_COUNT_KEY)
        if container and contained_count:
            notices.append(
                f"Documents in {container} ({contained_count:,}) are assessed and can be copied to a vault, but are "
                "never moved."
            )


def _update_unit_row(table: UnitTable, index: int, result: UnitResult, previous_skip_count: int) -> None:
    """Write `result` to row `index` of `table`."""
    report = result.report
    table.cursor[index] = report.cursor
    table.prefix_checksum[index] = result.prefix_checksum
    table.skipped_record_count[index] = report.skipped_record_count
    if result.start_offset:
        table.skipped_record_count[index] += previous_skip_count
    if report.failure_reason:
        table.fingerprint_hash[index] = 0  # matches no fingerprint, so the next scan reads the unit again
