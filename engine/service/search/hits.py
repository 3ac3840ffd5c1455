"""Loads the details of search hits from the store, without loading the space."""

import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import batched
from typing import NamedTuple

from ebbtide.engine.actions.steps import MOVE_ACTIONS
from ebbtide.engine.formatting import format_local_date
from ebbtide.engine.service.search.indexer import STORED_TEXT_FIELDS
from ebbtide.engine.service.search.ranking import RankedHit
from ebbtide.engine.service.search.snippets import Snippet, SnippetBuilder
from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.columns import FloatColumn
from ebbtide.engine.store import contents, journal, spaces
from ebbtide.engine.store.database import Connection, Database
from ebbtide.engine.store.journal import StepFilter
from ebbtide.engine.store.search_attributes import SearchAttributes, TextCoverage
from ebbtide.engine.store.search_terms import SearchTerm

_TEXT_BATCH_SIZE = 100  # limits the number of texts in memory


class DocumentLocation(NamedTuple):
    row: int
    id: str
    state: str
    moved_path: str | None  # its path in the archive or the Trash


@dataclass(frozen=True)
class SearchHit:
    location: DocumentLocation
    name: str
    score: float
    buoyancy: float
    document_type: str | None
    date: str | None  # in ISO 8601
    size_bytes: int | None
    snippet: Snippet | None
    duplicates: list[DocumentLocation]  # the other matches with identical content


def load_hits(
    database: Database,
    ranked_hits: Sequence[RankedHit],
    terms: Sequence[SearchTerm],
    attributes: SearchAttributes,
    buoyancy: FloatColumn,
) -> list[SearchHit]:
    """Return the details of `ranked_hits`, with snippets for `terms`. `buoyancy` covers the whole space."""
    rows = [hit.row for hit in ranked_hits]
    with database.read_transaction() as connection:
        locations = _load_locations(connection, [*rows, *(row for hit in ranked_hits for row in hit.duplicate_rows)])
        names = spaces.load_text_values(connection, "name", rows)
        sizes = spaces.load_numeric_values(connection, "size", rows)
    snippets = map(SnippetBuilder(terms).build_snippet, _iter_texts(database, rows, attributes))
    return [
        SearchHit(
            location=locations[hit.row],
            name=name or os.path.basename(locations[hit.row].id),
            score=hit.score,
            buoyancy=float(buoyancy[hit.row]),
            document_type=attributes.type_names[record["type_code"]] or None,
            date=None if math.isnan(record["date"]) else format_local_date(record["date"]),
            size_bytes=int(size) if math.isfinite(size) else None,
            snippet=snippet,
            duplicates=[locations[row] for row in hit.duplicate_rows],
        )
        for hit, record, name, size, snippet in zip(
            ranked_hits, attributes.records[rows], names, sizes, snippets, strict=True
        )
    ]


def _load_locations(connection: Connection, rows: list[int]) -> dict[int, DocumentLocation]:
    ids = spaces.load_text_values(connection, "id", rows)
    states = spaces.load_text_values(connection, internal_fields.STATE, rows)
    # The state of a document that is present is "".
    absent_rows = [row for row, state in zip(rows, states, strict=True) if state]
    move_filter = StepFilter(only_active=True, actions=MOVE_ACTIONS, rows=absent_rows)
    move_steps = journal.load_steps(connection, move_filter) if absent_rows else []
    destinations_by_row = {step.thing: step.destination for step in move_steps}
    return {
        row: DocumentLocation(row, document_id, state or "present", destinations_by_row.get(row))
        for row, document_id, state in zip(rows, ids, states, strict=True)
    }


def _iter_texts(database: Database, rows: list[int], attributes: SearchAttributes) -> Iterator[str]:
    """Yield the indexed text of each of `rows`, which is empty if it is withheld."""
    for batch in batched(rows, _TEXT_BATCH_SIZE, strict=False):
        batch_rows = list(batch)
        records = attributes.records[batch_rows]
        with database.read_transaction() as connection:
            texts_by_key = contents.load_texts(connection, records["text_key"].tolist())
            stored_columns = [spaces.load_text_values(connection, field, batch_rows) for field in STORED_TEXT_FIELDS]
        for record, *stored_texts in zip(records, *stored_columns, strict=True):
            is_withheld = record["coverage"] == TextCoverage.WITHHELD
            yield "" if is_withheld else " ".join([*stored_texts, texts_by_key.get(int(record["text_key"]), "")])
