"""Defines `Reader`, the base class of sources that read files, databases or APIs incrementally."""

import os
from collections.abc import Callable, Collection, Iterable
from functools import cached_property

from ebbtide.adapters.sources.reference_resolver import RowResolver
from ebbtide.adapters.sources.report import PROJECT_REFERENCE_PREFIX, Report, describe_read_error
from ebbtide.adapters.sources.sync import SourceSync
from ebbtide.adapters.sources.units import Unit, iter_file_units
from ebbtide.engine.errors import BadInput, FaultyFile, OperationRejectedError
from ebbtide.engine.redaction import redact_passwords
from ebbtide.engine.service.sources import ScanContext, Source
from ebbtide.engine.space.globs import compile_exclude_patterns
from ebbtide.engine.space.provenance_merge import CONTENT_REFERENCE_PREFIX
from ebbtide.engine.space.schema import USAGE_DEDUPLICATION_SECONDS

__all__ = ["DesktopLogReader", "Reader", "Report", "Unit"]

_MAX_VALIDATED_FILE_BYTES = 2_000_000  # `validate_paths` does not parse larger files


class Reader(Source):
    """A source whose input is divided into units, usually files, that are read again only when they change.

    A minimal subclass sets `endings` and implements `read`. Each scan creates a new instance and calls its hooks in
    this order:

    1. `units`, for each configured path.
    2. `read`, for each new or changed unit.
    3. `finalize_report`, if any unit was added, changed or removed.
    4. `resolve`, for each reference, if a unit or the space's set of things has changed.
    """

    endings: tuple[str, ...] = ()
    """The lowercase path suffixes of the files to read in a directory, such as `(".csv",)`."""

    supplied_fields: tuple[str, ...] = ()
    """The fields, relations and events (written as "view events") that rules can expect from this source.

    They count as available even while no thing has a value for them.
    """

    parser_version = 0
    """Increase this when `read` reports something different, so that unchanged units are read again."""

    claim_priority = 0.0
    """If several sources report the same field of a thing, the value with the highest priority wins."""

    container_description = ""
    """A noun phrase, such as "a mailbox", for what contains this source's documents.

    If it is set, a notice tells the user that these documents are never moved. The phrase is also stored as part of
    their immovable reason (see `sync.CONTAINED_DOCUMENT_REASON`), so do not reword it after a release.
    """

    requires_full_reread = False
    """Whether a change to one unit causes all units to be read, in the main process.

    `read` may then collect state on the instance for `finalize_report`.
    """

    depends_on_other_sources = False
    """Whether all units are read again when the space gains or loses a source of documents."""

    backdates_first_read = False
    """Whether the values of the first scan also apply to earlier dates, as in `plan --at`."""

    requires_all_units = False
    """Whether any unreadable unit blocks all moves in the space. By default, see `is_required_unit`."""

    identity_field = ""
    """The name of a numeric field that identifies a document when its id changes, such as a message ID's hash.

    A document that reappears under a new id keeps its history, labels and holds.
    """

    is_usage_log = False
    """Whether the source logs every time that a document is opened.

    The period that it covers is recorded, so that rules can distinguish "never opened" from "not logged".
    """

    deduplication_window_seconds = 2.0
    """A usage event is dropped if the space already has an equivalent event within this many seconds of it."""

    has_duplicate_events = False
    """Whether the source can report one use several times, so that its own events must be deduplicated too."""

    def __init__(self, kind: str, scan_context: ScanContext, paths: list[str]) -> None:
        super().__init__(kind, scan_context, paths)
        # One error for each subdirectory that `units` could not list. Earlier results under its root are retained.
        self.listing_errors: list[OSError] = []

    def read(self, unit: Unit, report: Report) -> None:
        """Parse `unit` and add its contents to `report`. Every subclass must implement this.

        This may run in a forked worker process, so it must modify nothing except `report`, unless
        `requires_full_reread` is set. Wrap each record in `report.record`, so that an invalid one is skipped alone.
        If this method raises, the report is discarded and the unit's earlier claims are retained.
        """
        raise NotImplementedError

    def finalize_report(self, report: Report) -> None:
        """Add to `report` whatever is derived from all units together, such as mail threads.

        This runs in the main process after any unit has changed, once the units' fields are in `self.space`.
        The report replaces that of the previous call.
        """

    def is_input_path(self, path: str) -> bool:
        """Return whether the default `units` lists the file at `path`. Override this if `endings` is not enough."""
        return path.lower().endswith(self.endings)

    def units(self, root: str) -> Iterable[Unit]:
        """Return the units under the configured path `root`. Override this to read a database or an API.

        By default, these are the files under `root` that satisfy `is_input_path`, or `root` itself if it is a file.
        If this method raises, `root` is reported as offline, its earlier claims are retained, and nothing moves.
        """
        return iter_file_units(root, self.is_input_path, self.is_excluded_path, self.listing_errors)

    def has_expected_format(self, unit: Unit) -> bool:
        """Return whether `unit` appears to be in this source's format.

        Only `validate_paths` calls this. It rejects a directory that contains files, but no such unit.
        """
        return True

    def can_resume(self, unit: Unit) -> bool:
        """Return whether `read` can continue at `unit.start_offset`. If not, the unit is read from its start.

        This is called only if the previous `read` set `Report.cursor`, and the bytes before it are unchanged.
        """
        return True

    def resolve(self, reference: str) -> Collection[int]:
        """Return the rows of the things that match `reference`, as passed to `Report.refer` or `Report.use`.

        The default accepts an id, an absolute path, a result of `build_content_reference`, or "project:NAME".
        Override this to add a syntax, and look the rows up with `row_resolver`.
        """
        if reference.startswith(CONTENT_REFERENCE_PREFIX):
            _, size, digest = reference.split(":")
            return self.row_resolver.find_by_content(int(size), digest)
        if reference.startswith(PROJECT_REFERENCE_PREFIX):
            return self.row_resolver.find_project(reference.removeprefix(PROJECT_REFERENCE_PREFIX))
        return self.row_resolver.find_by_id(reference)

    @cached_property
    def row_resolver(self) -> RowResolver:
        """Look-ups by id, file name, directory and content, for use in `resolve`."""
        return RowResolver(self.space)

    @cached_property
    def is_excluded_path(self) -> Callable[[str], bool]:
        """A predicate for reserved and excluded paths. It records the excluded ones in the scan context."""
        reserved_directories = frozenset(self.scan_context.reserved_directories)
        exclude_matcher = compile_exclude_patterns(self.scan_context.exclude_patterns)
        if not exclude_matcher:
            return reserved_directories.__contains__

        def is_excluded(path: str) -> bool:
            if exclude_matcher.is_match(path):
                self.scan_context.excluded_paths.append(path)
                return True
            return path in reserved_directories

        return is_excluded

    def update_space(self) -> None:
        """Read the changed units into `self.space`. A subclass may extend this to post-process the result."""
        SourceSync(self).sync_source()

    def is_required_unit(self, unit: Unit) -> bool:
        """Return whether a failure to read `unit` blocks all moves, instead of counting as a damaged record.

        By default, a unit is required if the user configured its path directly.
        """
        return self.requires_all_units or unit.path == unit.root

    def build_report(self, unit: Unit) -> Report:
        """Call `read` and return its report. If it raises, return a report that contains only the error.

        Raises:
            FaultyFile: If `read` raises it for a required unit, so that the user sees the full diagnostics.
        """
        report = Report(self.claim_priority)
        try:
            self.read(unit, report)
        except Exception as error:
            if isinstance(error, FaultyFile) and self.is_required_unit(unit):
                raise
            report = Report()
            report.skip("", describe_read_error(error))
            # A failure is retried at the next scan. An optional unit that cannot be parsed only counts as damaged,
            # and is not read again until it changes.
            if self.is_required_unit(unit) or isinstance(error, OSError):
                report.failure_reason = describe_read_error(error)
        return report

    def validate_paths(self) -> None:
        """Check the paths when the user adds them, so that one of the wrong kind does not block every later plan.

        Raises:
            BadInput: If a path cannot be listed, contains only other files, or is a small file that cannot be parsed.
        """
        for root in self.paths:
            unit = self._find_first_unit(root)
            if unit:
                self._validate_unit(unit)
            elif not self.is_scanned_as_directory and _contains_files(root):
                raise BadInput(f"{root} contains nothing that the source {self.kind} can read")

    def _find_first_unit(self, root: str) -> Unit | None:
        """Return the first unit in the expected format. Raise `BadInput` if `root` cannot be listed."""
        try:
            return next(filter(self.has_expected_format, self.units(root)), None)
        except OperationRejectedError:
            raise
        except Exception as error:
            message = f"{root} cannot be read as {self.kind}: {describe_read_error(error)}"
            raise BadInput(redact_passwords(message)) from None

    def _validate_unit(self, unit: Unit) -> None:
        """Parse `unit` if it is a small, required file. Raise `BadInput` if that yields nothing but errors."""
        if not self.is_required_unit(unit) or not os.path.isfile(unit.path):
            return
        if os.path.getsize(unit.path) >= _MAX_VALIDATED_FILE_BYTES:
            return
        report = self.build_report(unit)
        # With `requires_full_reread`, an empty report is normal: the content is reported by `finalize_report`.
        is_empty = not (report.has_content or self.requires_full_reread)
        if report.failure_reason or (is_empty and report.first_skip_reason):
            reason = report.failure_reason or report.first_skip_reason
            raise BadInput(f"{unit.path} cannot be read as {self.kind}: {reason}")


class DesktopLogReader(Reader):
    """The base class of desktop logs, which report when the files of other sources were opened."""

    scan_order = 3  # after the sources that create the documents
    is_usage_log = True
    deduplication_window_seconds = USAGE_DEDUPLICATION_SECONDS
    has_duplicate_events = True
    supplied_fields = ("view events", "logged_since", "logged_until")


def _contains_files(directory: str) -> bool:
    return any(file_names for _, _, file_names in os.walk(directory))
