"""Builds the metadata that is stored beside each vault copy of a document."""

import math
from functools import cached_property
from typing import Any

import msgspec
import numpy as np

from ebbtide.engine.formatting import format_timestamp
from ebbtide.engine.pipeline import Assessment, Decision
from ebbtide.engine.space.columns import Column, DictionaryColumn, FloatColumn, RowIndices
from ebbtide.engine.space.events import NO_ACTOR
from ebbtide.engine.space.relations import Edges
from ebbtide.engine.space.schema import BUILTIN_RELATIONS, EVIDENCE_FIELDS, PUBLIC_FIELD_TYPES, SCORE_FIELDS, DataType

_MAX_RELATED_ROWS_PER_RELATION = 100
_OMITTED_DECISION_KEYS = ("id", "kind", "type", "size", *SCORE_FIELDS)  # these appear under "fields" and "values"


class BagMetadataBuilder:
    """Builds the metadata of the documents at `rows`. Data that they share is computed once, on first use."""

    def __init__(self, assessment: Assessment, rows: RowIndices) -> None:
        self._assessment = assessment
        self._facts = assessment.facts
        self._rows = rows

    def build_metadata(self, row: int) -> dict[str, Any]:
        """Return the fields, relations, values and decision of the document at `row`, as JSON values.

        A gold document also gets the fields of related things, the evidence for its value, and its events.
        """
        ids = self._facts.ids
        decision = msgspec.to_builtins(self._decisions_by_row[row])
        rows_by_relation = self._find_related_rows(row)
        metadata: dict[str, Any] = {
            "fields": self._collect_fields(row),
            "relations": {
                relation: [ids[related_row] for related_row in related_rows]
                for relation, related_rows in rows_by_relation.items()
            },
            "values": _collect_scores({name: self._facts.get_numeric_column(name) for name in SCORE_FIELDS}, row),
            "decision": {key: value for key, value in decision.items() if key not in _OMITTED_DECISION_KEYS},
        }
        if decision["category"] == "gold":
            metadata["related"] = {
                ids[related_row]: self._collect_fields(related_row)
                for related_rows in rows_by_relation.values()
                for related_row in related_rows[:_MAX_RELATED_ROWS_PER_RELATION]
            }
            metadata["evidence"] = _collect_scores(self._evidence_columns, row)
            metadata["events"] = self._list_events(row)
        return metadata

    def _find_related_rows(self, row: int) -> dict[str, list[int]]:
        """Return the rows that `row` links to, by the name of the relation or of its inverse."""
        source_rows = np.array([row])
        rows_by_relation = {}
        for relation in self._facts.space.relation_names.values[1:]:
            inverse_names = BUILTIN_RELATIONS.get(relation, ())[:1]
            for name in (relation, *inverse_names):
                _, target_rows = self._facts.get_edges(name).get_outgoing_edges(source_rows)
                if len(target_rows):
                    rows_by_relation[name] = target_rows.tolist()
        return rows_by_relation

    def _collect_fields(self, row: int) -> dict[str, Any]:
        """Return the public fields that are set for `row`, with dates formatted as text."""
        fields: dict[str, Any] = {}
        for name, column in self._field_columns.items():
            if isinstance(column, DictionaryColumn):
                if text := column[row]:
                    fields[name] = text
            elif not math.isnan(number := float(column[row])):
                fields[name] = format_timestamp(number) if PUBLIC_FIELD_TYPES[name] is DataType.DATE else number
        return fields

    def _list_events(self, row: int) -> list[dict[str, str | None]]:
        """Return the events of `row`, oldest first."""
        space = self._facts.space
        _, event_indices = self._event_edges.get_outgoing_edges(np.array([row]))
        events = space.events.select_rows(event_indices)
        event_tuples = zip(events.time.tolist(), events.action.tolist(), events.actor.tolist(), strict=True)
        return [
            {
                "time": format_timestamp(time),
                "action": space.actions.values[action_code],
                "actor": None if actor_row == NO_ACTOR else self._facts.ids[actor_row],
            }
            for time, action_code, actor_row in sorted(event_tuples)
        ]

    @cached_property
    def _field_columns(self) -> dict[str, Column]:
        """The built-in and custom fields by name, without scores, evidence, durations and internal fields."""
        space = self._facts.space
        builtin_columns = {
            name: self._facts.get_column(name)
            for name, data_type in PUBLIC_FIELD_TYPES.items()
            if name not in (*SCORE_FIELDS, *EVIDENCE_FIELDS, "content_status", "contents_unpacked", "need_calibrated")
            and data_type is not DataType.DURATION
        }
        custom_columns = {
            name: space.get_text_column(name)
            for name in space.fields
            if name not in PUBLIC_FIELD_TYPES and not name.startswith("_")
        }
        return builtin_columns | custom_columns

    @cached_property
    def _decisions_by_row(self) -> dict[int, Decision]:
        return dict(zip(self._rows.tolist(), self._assessment.build_decisions(self._rows), strict=True))

    @cached_property
    def _event_edges(self) -> Edges:
        """An index with one edge from the row of a thing to the index of each of its events."""
        event_rows = self._facts.space.events.thing
        event_indices = np.arange(len(event_rows))
        return Edges(event_rows, event_indices, np.zeros(0), self._facts.row_count)

    @cached_property
    def _evidence_columns(self) -> dict[str, FloatColumn]:
        """The scores of each kind of evidence, by "DIMENSION: NAME"."""
        columns = {}
        for evidence in self._assessment.iter_evidence():
            if len(evidence.rows):
                column = np.full(self._facts.row_count, np.nan)
                column[evidence.rows] = evidence.scores
                columns[f"{evidence.dimension}: {evidence.name}"] = column
        return columns


def _collect_scores(columns: dict[str, FloatColumn], row: int) -> dict[str, float]:
    """Return the value at `row` of each of `columns` that has one."""
    return {name: float(column[row]) for name, column in columns.items() if not math.isnan(column[row])}
