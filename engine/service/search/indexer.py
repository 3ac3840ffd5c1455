"""Updates the full-text index of a space from its metadata and its content cache. This opens no document."""

import os
import re
import time
import zlib
from collections.abc import Iterator
from itertools import repeat
from typing import NamedTuple

import numpy as np

from ebbtide.engine.progress import Progress
from ebbtide.engine.service.content.snapshot import ContentSnapshot
from ebbtide.engine.service.runtime.app_context import AppContext
from ebbtide.engine.service.runtime.config_schema import SpaceConfig
from ebbtide.engine.service.runtime.session import Session
from ebbtide.engine.service.search.attributes import compute_attributes
from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.columns import IntColumn, RowIndices, RowSelector
from ebbtide.engine.space.facts import Facts
from ebbtide.engine.space.incremental_cache import take_rows
from ebbtide.engine.store import contents, plans, search, spaces
from ebbtide.engine.store.search_attributes import SearchAttributes, TextCoverage

STORED_TEXT_FIELDS = ("description", "text")  # which a source or an import provides

# Matches between a lower-case and an upper-case letter, and between a letter and a digit, as in "TaxReturn2019".
_SUBWORD_BOUNDARY_PATTERN = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[^\W\d_])(?=\d)|(?<=\d)(?=[^\W\d_])")
_INDEX_BATCH_SIZE = 250
_PRIORITY_LEVEL_COUNT = 10
_CHECKSUM_MULTIPLIER = 0x2545F4914F6CDD1D  # a large odd number, which spreads each field over all 64 bits


class IndexVersions(NamedTuple):
    """The version strings that identify one state of a space."""

    complete: str
    incomplete: str  # for an index with unreadable files; it also changes with each plan, so that they are retried


def load_index_versions(app_context: AppContext, space_name: str) -> IndexVersions:
    """Return the versions that an up-to-date index can have, without loading the space."""
    with app_context.open_database(space_name).read_transaction() as connection:
        search_version = spaces.load_search_version(connection)
        plan_records = plans.load_plans(connection)
    return _format_versions(search_version, plan_records, app_context.get_space_config(space_name))


def get_index_versions(session: Session) -> IndexVersions:
    """Return the versions of an index that is built from `session`."""
    return _format_versions(session.stored_space.search_version, session.plan_records, session.space_config)


def _format_versions(
    search_version: str, plan_records: dict[int, plans.PlanRecord], space_config: SpaceConfig
) -> IndexVersions:
    plan = plan_records.get(plans.STANDING_PLAN_KEY)
    complete_version = f"{search_version} {space_config.allow_unencrypted}"
    return IndexVersions(complete_version, incomplete=f"{complete_version} {plan.time if plan else None}")


class SearchIndexer:
    """A snapshot of the documents that the search index should contain.

    The space must not change during construction, but may change during `update_index`. The entry of a document that
    changes later gets an outdated checksum, so the next update indexes it again.
    """

    def __init__(self, session: Session, facts: Facts) -> None:
        """Take the snapshot from `facts`, whose `type` column must already be filled."""
        self._database = session.database
        self._ids = facts.ids
        attributes = compute_attributes(facts, ContentSnapshot(session, facts))
        self._is_withheld = attributes.mask_coverage(TextCoverage.WITHHELD)
        self._text_keys = attributes.records["text_key"]
        is_indexable = ~attributes.mask_coverage(TextCoverage.NOT_A_DOCUMENT)
        rows = np.flatnonzero(is_indexable[: session.stored_space.saved_row_count])
        versions = get_index_versions(session)
        has_unreadable_files = attributes.mask_coverage(TextCoverage.UNREADABLE).any()
        self._target = search.IndexTarget(
            version=versions.incomplete if has_unreadable_files else versions.complete,
            rows=rows,
            checksums=_compute_entry_checksums(facts, attributes)[rows],
            attributes=attributes,
        )

        self._buoyancy = facts.get_numeric_column("buoyancy")
        # The directories above a source's root are not searchable. The longest matching prefix is removed.
        document_roots = session.app_context.get_space_sources(session.space_name).list_document_roots()
        self._root_prefixes = sorted((f"{os.path.dirname(root)}/" for root in document_roots), key=len, reverse=True)
        self._metadata_columns = [
            facts.get_text_column("name"),
            facts.get_text_column("tags"),
            *map(session.space.get_text_column, STORED_TEXT_FIELDS),
        ]

    def update_index(self, app_context: AppContext, index: search.SearchIndex, budget_seconds: float = np.inf) -> int:
        """Add the missing entries to `index`, starting with the most buoyant documents.

        Indexing stops after the batch during which `budget_seconds` elapses, so each call makes progress.

        Returns:
            The number of documents that still have no entry.
        """

        def generate_batches(missing_rows: RowIndices) -> Iterator[search.SearchEntryBatch]:
            sorted_rows = self._sort_by_priority(missing_rows)
            deadline = time.monotonic() + budget_seconds
            for start in range(0, len(sorted_rows), _INDEX_BATCH_SIZE):
                app_context.on_progress(Progress("Indexing", start, len(sorted_rows)))
                batch_rows = sorted_rows[start : start + _INDEX_BATCH_SIZE]
                yield batch_rows, self._generate_entries(batch_rows)
                if time.monotonic() >= deadline:
                    return

        return index.update_entries(self._target, generate_batches)

    def _sort_by_priority(self, rows: RowIndices) -> RowIndices:
        """Return `rows` in approximately descending order of buoyancy."""
        # A few coarse levels keep the files of a directory together, and can be sorted in linear time.
        buoyancy = np.nan_to_num(self._buoyancy[rows])
        levels = (_PRIORITY_LEVEL_COUNT * (1 - buoyancy)).astype(np.int8)
        order = np.argsort(levels, kind="stable")
        return rows[order]

    def _generate_entries(self, rows: RowIndices) -> Iterator[search.SearchIndexEntry]:
        """Yield the index entry of each of `rows`."""
        text_keys = self._text_keys[rows].tolist()
        texts_by_key = {}
        if any(text_keys):
            with self._database.read_transaction() as connection:
                texts_by_key = contents.load_texts(connection, text_keys)
        metadata = [column.decode(rows) for column in self._metadata_columns]
        for row, text_key, name, tags, *stored_texts in zip(rows.tolist(), text_keys, *metadata, strict=True):
            document_id = self._ids[row]
            root_prefix = next(filter(document_id.startswith, self._root_prefixes), "")
            split_name = _SUBWORD_BOUNDARY_PATTERN.sub(" ", name)
            yield search.SearchIndexEntry(
                name=name if split_name == name else f"{name} {split_name}",
                tags=" ".join(tags),
                directories=document_id.removeprefix(root_prefix).rpartition("/")[0],
                text="" if self._is_withheld[row] else " ".join([*stored_texts, texts_by_key.get(text_key, "")]),
            )


def _compute_entry_checksums(facts: Facts, attributes: SearchAttributes) -> IntColumn:
    """Return for each thing an odd number that changes with any value from which its index entry is built."""

    def compute_id_checksums(rows: RowSelector) -> IntColumn:
        encoded_ids = map(str.encode, take_rows(facts.ids, rows), repeat("utf-8"), repeat("surrogatepass"))
        return np.fromiter(map(zlib.crc32, encoded_ids), np.int64)

    space = facts.space
    columns = [
        *(space.get_text_column(field).codes for field in spaces.SEARCH_INDEXED_FIELDS),
        attributes.records["text_key"],
        space.get_numeric_column(internal_fields.HAS_OCR_TEXT) == 1,  # OCR changes the text under an existing key
        attributes.mask_coverage(TextCoverage.WITHHELD),
    ]
    checksums: IntColumn = space.cache.get_by_row("id checksums", [facts.ids], compute_id_checksums)
    for column in columns:
        checksums = checksums * _CHECKSUM_MULTIPLIER + column
    return checksums * 2 + 1
