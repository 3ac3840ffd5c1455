"""Reads documents into the content cache. Each distinct content is extracted once."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from itertools import batched
from typing import NamedTuple

from ebbtide.engine.service.content.analyzer import Analysis, AnalysisTask, SourceVersion, get_analyzer
from ebbtide.engine.service.content.snapshot import ContentRequest, ContentSnapshot
from ebbtide.engine.space.content_state import ContentEntry, ContentLink, ContentStatus, TextState
from ebbtide.engine.space.document_types import SECRET_TYPE
from ebbtide.engine.store import contents, spaces
from ebbtide.engine.store.contents import StoredText

_LOOKUP_BATCH_SIZE = 16  # The workers must not run out of tasks while a batch is hashed.
_COMMIT_INTERVAL_SECONDS = 2
_MAX_UNCOMMITTED_CHARACTERS = 20_000_000
_UNSTABLE_ANALYSIS = Analysis(ContentEntry(ContentStatus.UNREADABLE, message="it changed while it was being read"))


class ReadOptions(NamedTuple):
    deadline: float | None = None  # on the monotonic clock
    allow_ocr: bool = False
    is_background: bool = False
    should_retry_failures: bool = False
    allow_workers: bool = True  # if false, the documents that need a parser are skipped
    should_store: bool = True  # if false, the results are only reported


class ReadFailure(NamedTuple):
    document_id: str
    message: str

    def __str__(self) -> str:
        return f"Cannot read the content of {self.document_id}: {self.message.removesuffix('.')}."


class ReadResult(NamedTuple):
    request: ContentRequest
    link: ContentLink
    text: str | None  # None if it is not at hand, because the result comes from the cache

    @property
    def failure(self) -> ReadFailure | None:
        """The failure to report. A cached one has been reported before."""
        entry = self.link.entry
        has_failed = self.text is not None and entry.status in (ContentStatus.FAILED, ContentStatus.MALFORMED)
        return ReadFailure(self.request.document_id, entry.message) if has_failed else None


class _ProbedRequest(NamedTuple):
    request: ContentRequest
    digest: str
    version: SourceVersion | None  # before the first read; None if the file has not been opened


class _UnsavedEntry(NamedTuple):
    entry: ContentEntry
    stored_text: StoredText | None


class ContentReader:
    """Reads the documents of a snapshot on all cores, and commits the results in batches. It needs no run lock.

    The results reach a space through `StoredSpace.merge_content_links`.

    Args:
        on_result: Called with each result before it is committed. It may raise an exception to cancel the run.
    """

    def __init__(
        self, snapshot: ContentSnapshot, options: ReadOptions, on_result: Callable[[ReadResult], None]
    ) -> None:
        self._snapshot = snapshot
        self._options = options
        self._on_result = on_result
        self._analyzer = get_analyzer()
        self._classifier_checksum = 0
        self._task_digests: list[str] = []
        self._waiting_requests: dict[str, list[_ProbedRequest]] = {}  # by the digest of a running task
        self._unsaved_entries: dict[str, _UnsavedEntry] = {}  # by digest
        self._unsaved_links: list[tuple[str, ContentLink]] = []  # with the digest of the entry, if it has one
        self._unsaved_character_count = 0
        self._next_commit_time = time.monotonic() + _COMMIT_INTERVAL_SECONDS

    def read_documents(self, requests: Iterable[ContentRequest], on_wait: Callable[[], None] = lambda: None) -> None:
        """Read `requests` until the deadline. What is finished is also committed after an interruption.

        `on_wait` is called periodically while no result arrives, and may raise an exception to cancel the run.
        """

        def commit_and_report() -> None:
            self._commit_if_due()
            on_wait()

        results = self._analyzer.run_tasks(self._iter_tasks(requests), self._options.deadline, commit_and_report)
        try:
            with closing(results):
                for task_index, analysis in results:
                    digest = self._task_digests[task_index]
                    self._add_analysis(self._waiting_requests.pop(digest), analysis)
        finally:
            self._commit_results()

    def _iter_tasks(self, requests: Iterable[ContentRequest]) -> Iterator[AnalysisTask]:
        """Resolve the requests that need no worker, and yield a task for each remaining distinct content."""
        for batch in batched(requests, _LOOKUP_BATCH_SIZE, strict=False):
            if self._options.deadline is not None and time.monotonic() >= self._options.deadline:
                return
            self._analyzer.prefetch_sources([request.source for request in batch if request.content_key is None])
            probed_requests = list(self._iter_probed_requests(batch))
            if not probed_requests:
                continue
            with self._snapshot.database.read_transaction() as connection:
                entries_by_digest = contents.find_entries(connection, [probed.digest for probed in probed_requests])
            entries_by_digest |= {digest: unsaved.entry for digest, unsaved in self._unsaved_entries.items()}
            tasks = [self._resolve_request(probed, entries_by_digest.get(probed.digest)) for probed in probed_requests]
            yield from filter(None, tasks)

    def _iter_probed_requests(self, requests: Iterable[ContentRequest]) -> Iterator[_ProbedRequest]:
        """Yield `requests` with their digests, except those for which a probe gives the result."""
        requests = list(requests)
        stored_entries = {}
        if keys := [request.content_key for request in requests if request.content_key]:
            with self._snapshot.database.read_transaction() as connection:
                stored_entries = contents.load_entries(connection, keys)
        for request in requests:
            if request.content_key in stored_entries:
                digest, entry = stored_entries[request.content_key]
                if not self._needs_extraction(request, entry):
                    yield _ProbedRequest(request, digest, version=None)
                    continue
            version = self._analyzer.read_version(request.source)
            probe = self._analyzer.probe_source(request.source, self._options.deadline)
            if probe is None:
                return
            probed = _ProbedRequest(request, probe.digest, version)
            if probe.analysis:
                self._add_analysis([probed], probe.analysis)
            else:
                yield probed

    def _resolve_request(self, probed: _ProbedRequest, entry: ContentEntry | None) -> AnalysisTask | None:
        """Return the task that `probed` needs, or None if `entry` or a running task provides its result."""
        if probed.digest in self._waiting_requests:
            self._waiting_requests[probed.digest].append(probed)
            return None
        is_extracted = entry is not None and not self._needs_extraction(probed.request, entry)
        if entry and is_extracted and not self._is_classification_stale(entry):
            self._add_link(probed, entry, self._analyzer.read_version(probed.request.source), text=None)
            return None
        if not self._options.allow_workers:
            return None
        cached_analysis = None
        if entry and entry.key and is_extracted:
            with self._snapshot.database.read_transaction() as connection:
                if text := contents.load_texts(connection, [entry.key]).get(entry.key):
                    cached_analysis = Analysis(entry, text)
        self._task_digests.append(probed.digest)
        self._waiting_requests[probed.digest] = [probed]
        # Text from OCR must not be replaced with the lack of it.
        allow_ocr = self._options.allow_ocr or bool(entry and entry.is_ocr)
        source = probed.request.source
        return AnalysisTask(source, self._snapshot.table_path, allow_ocr, self._options.is_background, cached_analysis)

    def _needs_extraction(self, request: ContentRequest, entry: ContentEntry) -> bool:
        """Return whether `entry` lacks something that reading the file of `request` would provide."""
        if entry.status == ContentStatus.NEEDS_OCR and self._options.allow_ocr:
            return True
        if entry.status == ContentStatus.FAILED:
            return self._options.should_retry_failures
        if entry.text_state != TextState.WITHHELD:
            return False
        may_store_text = not request.is_text_withheld and entry.document_type != SECRET_TYPE
        return may_store_text or self._is_classification_stale(entry)

    def _is_classification_stale(self, entry: ContentEntry) -> bool:
        return bool(entry.classifier_checksum) and entry.classifier_checksum != self._get_classifier_checksum()

    def _get_classifier_checksum(self) -> int:
        if not self._classifier_checksum:
            self._classifier_checksum = self._analyzer.compute_classifier_checksum(self._snapshot.table_path)
        return self._classifier_checksum

    def _add_analysis(self, probed_requests: list[_ProbedRequest], analysis: Analysis) -> None:
        """Record `analysis` for documents with identical content, of which the first has been read."""
        first_request, digest, version = probed_requests[0]
        later_version = self._analyzer.read_version(first_request.source) if version else None
        if version and (later_version is None or later_version.identity != version.identity):
            analysis = _UNSTABLE_ANALYSIS
        entry = analysis.entry
        if entry.status == ContentStatus.UNREADABLE:
            digest = ""
        if digest:
            entry = self._add_entry(digest, analysis, [probed.request for probed in probed_requests])
        for index, probed in enumerate(probed_requests):
            if index:
                later_version = self._analyzer.read_version(probed.request.source)
            self._add_link(probed._replace(digest=digest), entry, later_version, analysis.text)

    def _add_entry(self, digest: str, analysis: Analysis, requests: list[ContentRequest]) -> ContentEntry:
        entry = analysis.entry._replace(key=None)
        stored_text = None
        if analysis.text:
            is_withheld = entry.document_type == SECRET_TYPE or all(request.is_text_withheld for request in requests)
            # An identical file that is not confidential may still be waiting for its text to be committed.
            has_unsaved_text = digest in self._unsaved_entries and self._unsaved_entries[digest].stored_text
            if is_withheld and not has_unsaved_text:
                entry = entry._replace(text_state=TextState.WITHHELD)
            else:
                entry = entry._replace(text_state=TextState.STORED)
                stored_text = StoredText(analysis.signature, analysis.text)
                self._unsaved_character_count += len(analysis.text)
        self._unsaved_entries[digest] = _UnsavedEntry(entry, stored_text)
        return entry

    def _add_link(
        self, probed: _ProbedRequest, entry: ContentEntry, later_version: SourceVersion | None, text: str | None
    ) -> None:
        request = probed.request
        if request.is_text_withheld and entry.text_state == TextState.STORED:
            entry = entry._replace(text_state=TextState.WITHHELD)
        link = ContentLink(request.row, request.fingerprint, entry)
        if probed.version and later_version and probed.version.atime != later_version.atime:
            link = link._replace(atime_before=probed.version.atime, atime_after=later_version.atime)
        self._unsaved_links.append((probed.digest, link))
        self._on_result(ReadResult(request, link, text))
        self._commit_if_due()

    def _commit_if_due(self) -> None:
        if time.monotonic() >= self._next_commit_time or self._unsaved_character_count > _MAX_UNCOMMITTED_CHARACTERS:
            self._commit_results()

    def _commit_results(self) -> None:
        if self._unsaved_links and self._options.should_store:
            with self._snapshot.database.unlocked_transaction() as connection:
                # A purge may have finished while a document was being read.
                purged_rows = spaces.find_purged_rows(connection, [link.row for _, link in self._unsaved_links])
                valid_links = [(digest, link) for digest, link in self._unsaved_links if link.row not in purged_rows]
                digests = {digest for digest, _ in valid_links if digest}
                for digest in sorted(digests & self._unsaved_entries.keys()):
                    contents.save_entry(connection, digest, *self._unsaved_entries[digest])
                entries_by_digest = contents.find_entries(connection, digests)
                # If an entry has been deleted since it was looked up, its document stays pending.
                links = [
                    link._replace(entry=link.entry._replace(key=entries_by_digest[digest].key)) if digest else link
                    for digest, link in valid_links
                    if not digest or digest in entries_by_digest
                ]
                contents.queue_links(connection, links)
        self._unsaved_entries = {}
        self._unsaved_links = []
        self._unsaved_character_count = 0
        self._next_commit_time = time.monotonic() + _COMMIT_INTERVAL_SECONDS
