"""Reads a source's units in batches, which can be distributed over worker processes."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from ebbtide.adapters.filesystem.noatime import prefetch_paths
from ebbtide.adapters.sources.report import Report
from ebbtide.adapters.sources.report_merger import ReportBatch
from ebbtide.adapters.sources.units import Unit
from ebbtide.engine.space.columns import IntColumn

if TYPE_CHECKING:
    from ebbtide.adapters.sources.reader import Reader

_MAX_BATCH_UNITS = 500
_MAX_BATCH_BYTES = 4_000_000


class UnitResult(NamedTuple):
    report: Report
    start_offset: int  # where reading began; 0 unless an append-only unit was resumed
    prefix_checksum: int  # of the bytes before `report.cursor`


class BatchResult(NamedTuple):
    report_batch: ReportBatch  # the content of all reports
    results_by_index: dict[int, UnitResult]  # only the units with metadata to record; their reports have no content


@dataclass(frozen=True)
class BatchReader:
    """The units to read. `unit_keys`, `cursors` and `prefix_checksums` have one entry for each of them."""

    reader: Reader
    units: list[Unit]
    unit_keys: IntColumn
    cursors: list[int]  # from the previous read; 0 means that the unit is read from its start
    prefix_checksums: list[int]  # from the previous read
    returns_all_results: bool  # needed to clear the stored skip reason of a unit that has been repaired

    def read_batch(self, batch: slice) -> BatchResult:
        """Read `units[batch]`. This may run in a worker process, so the result is kept cheap to pickle."""
        units = self.units[batch]
        prefetch_paths([unit.path for unit in units])
        results = list(map(self._read_unit, units, self.cursors[batch], self.prefix_checksums[batch], strict=True))
        report_batch = ReportBatch(self.unit_keys[batch], [result.report for result in results])
        results_by_index = {
            index: result
            for index, result in enumerate(results, batch.start)
            if self.returns_all_results or result.start_offset or result.report.has_sync_metadata
        }
        for result in results_by_index.values():
            result.report.claims = []
            result.report.tables = []
            result.report.uses = []
        return BatchResult(report_batch, results_by_index)

    def _read_unit(self, unit: Unit, cursor: int, previous_checksum: int) -> UnitResult:
        """Read `unit` from `cursor` if the bytes before it still have `previous_checksum`, or else from its start."""
        if cursor:
            resumed_unit = unit._replace(start_offset=cursor)
            with suppress(OSError):
                if unit.compute_prefix_checksum(cursor) == previous_checksum and self.reader.can_resume(resumed_unit):
                    unit = resumed_unit
        report = self.reader.build_report(unit)
        prefix_checksum = 0
        if report.cursor:
            with suppress(OSError):
                prefix_checksum = unit.compute_prefix_checksum(report.cursor)
        return UnitResult(report, unit.start_offset, prefix_checksum)


def iter_batch_slices(units: Sequence[Unit]) -> Iterator[slice]:
    """Split `units` into consecutive slices, each of which ends when it reaches the unit or byte limit."""
    start = 0
    batch_bytes = 0
    for end, unit in enumerate(units, 1):
        batch_bytes += unit.size
        if end - start == _MAX_BATCH_UNITS or batch_bytes > _MAX_BATCH_BYTES or end == len(units):
            yield slice(start, end)
            start = end
            batch_bytes = 0
