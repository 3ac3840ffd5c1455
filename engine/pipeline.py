"""Assesses a space: computes buoyancy and preservation value, evaluates the policy, and explains the decisions."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import NamedTuple

import msgspec
import numpy as np

from ebbtide.engine.buoyancy.forecaster import get_forecaster
from ebbtide.engine.buoyancy_explanation import explain_buoyancy
from ebbtide.engine.errors import BadInput
from ebbtide.engine.formatting import format_list
from ebbtide.engine.plugins import load_plugin
from ebbtide.engine.policy.decisions import DecisionTable, MoveRestrictions
from ebbtide.engine.policy.explanation import DecisionExplainer, Reason
from ebbtide.engine.policy.forward_chaining import evaluate_policy
from ebbtide.engine.preservation.evidence import Evidence
from ebbtide.engine.settings import Settings
from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.columns import DictionaryColumn, FloatColumn, Mask, RowIndices
from ebbtide.engine.space.facts import Facts
from ebbtide.engine.space.schema import SLOT_DEFAULTS, VALUE_DIMENSIONS, VALUES_BY_SLOT

_MAX_DISPLAYED_MEMBERS = 5
_MAX_BATCH_ROWS = 1 << 13
_MAX_BATCH_CELLS = 1 << 23  # rows multiplied by rules
_MAX_INT64 = float(1 << 63)
_NEUTRAL_SCORE = 0.5
_SCAN_EVIDENCE_TEMPLATES = {
    internal_fields.DEPENDENCY_REASON: "not self-contained: {}",
    internal_fields.REGENERATION_EVIDENCE: "can be regenerated: {}",
    internal_fields.NON_REDUNDANT_REASON: "a duplicate, but not redundant: {}",
    internal_fields.UNPACKED_DIRECTORY: "all of its files are also in {}",
}
_LOWEST_HARM_AFTER_KEEP = VALUES_BY_SLOT["action"].index("keep") + 1


class Decision(msgspec.Struct, frozen=True, gc=False, omit_defaults=True):
    id: str
    kind: str
    buoyancy: float | None
    preservation_value: float | None
    category: str | None
    visibility: str
    action: str
    copies: int
    rules: tuple[str, ...]  # all rules that fired
    type: str | None
    size: int | None  # in bytes
    conflicts: tuple[str, ...] = ()  # the slots whose conflict no meta-rule resolved


@dataclass(frozen=True)
class Explanation:
    decision: Decision
    dimensions: dict[str, float | None]
    evidence: dict[str, list[str]]  # by dimension
    reasons: list[Reason]


class _RowEvidence(NamedTuple):
    """One piece of evidence about the preservation value of one row."""

    score: float
    dimension: str
    description: str


@dataclass(frozen=True)
class Assessment:
    """The decisions for a space. Iterate for those of the present documents, or index by id for any thing."""

    facts: Facts
    decisions: DecisionTable
    settings: Settings | None = None  # None if the things provided their own values
    cached_evidence: list[Evidence] | None = None  # set if many explanations may be requested
    dependent_mask: Mask | bool = False  # the files that are archived only together with their whole directory

    def __iter__(self) -> Iterator[Decision]:
        present_rows = np.flatnonzero(self.facts.present_document_mask)
        return chain.from_iterable(self.iter_decision_batches(present_rows))

    def __getitem__(self, id_: str) -> Decision:
        return self._build_decision(self.get_row(id_))

    def get_row(self, id_: str) -> int:
        """Return the row of `id_`. Raise `BadInput` if there is none."""
        try:
            return self.facts.ids.index(id_)
        except ValueError:
            raise BadInput(f"unknown id {id_!r}") from None

    def iter_decision_batches(self, rows: RowIndices) -> Iterator[list[Decision]]:
        """Yield the decisions of `rows` in batches, to bound memory use."""
        rule_count = len(self.decisions.fired_bitsets)
        batch_size = min(_MAX_BATCH_ROWS, _MAX_BATCH_CELLS // (rule_count + 1))
        return (self.build_decisions(rows[start : start + batch_size]) for start in range(0, len(rows), batch_size))

    def build_decisions(self, rows: RowIndices) -> list[Decision]:
        facts = self.facts
        # The columns are in the order of the fields of `Decision`.
        columns = (
            facts.space.ids.decode(rows),
            facts.get_text_column("kind").decode(rows),
            _replace_nan_with_none(facts.get_numeric_column("buoyancy")[rows]),
            _replace_nan_with_none(facts.get_numeric_column("preservation_value")[rows]),
            *(self.decisions.decode_slot_values(slot, rows) for slot in SLOT_DEFAULTS),
            self.decisions.get_applicable_rule_names(rows),
            facts.get_or_compute("optional types", self._build_optional_types).decode(rows),
            _convert_to_optional_integers(facts.get_numeric_column("size")[rows]),
            self.decisions.get_conflicting_slots(rows),
        )
        return list(map(Decision, *columns, strict=True))

    def _build_optional_types(self) -> DictionaryColumn:
        return self.facts.get_text_column("type").map_values(lambda type_name: type_name or None)

    def _build_decision(self, row: int) -> Decision:
        return self.build_decisions(np.array([row]))[0]

    def explain(self, id_: str) -> Explanation:
        """Return the decision for `id_` with its evidence and reasons. Raise `BadInput` if the id is unknown."""
        facts = self.facts
        row = self.get_row(id_)
        row_evidence = self._list_row_evidence(row)
        reasons = []
        if self.settings:
            reasons.append(Reason("buoyancy", explain_buoyancy(facts, self.settings.buoyancy, row)))
            if facts.document_mask[row]:
                reasons.append(Reason("value", self._explain_preservation_value(row, row_evidence)))
        if facts.present_document_mask[row]:
            reasons += DecisionExplainer(self.decisions, row).iter_reasons()
            reasons += self._explain_move_unit(row)

        scores_by_dimension = {}
        descriptions_by_dimension = {}
        for dimension in VALUE_DIMENSIONS:
            score = facts.get_numeric_column(dimension)[row]
            scores_by_dimension[dimension] = None if np.isnan(score) else score.item()
            descriptions_by_dimension[dimension] = [
                evidence.description for evidence in row_evidence if evidence.dimension == dimension
            ]
        return Explanation(self._build_decision(row), scores_by_dimension, descriptions_by_dimension, reasons)

    def _explain_preservation_value(self, row: int, row_evidence: list[_RowEvidence]) -> str:
        if not np.isnan(self.facts.space.get_numeric_column("preservation_value")[row]):
            return "provided in the input"
        return "; ".join(evidence.description for evidence in row_evidence) or "no evidence raises or lowers it"

    def _explain_move_unit(self, row: int) -> Iterator[Reason]:
        facts = self.facts
        member_rows = np.flatnonzero(facts.move_unit_edges.mask_reachable(np.arange(facts.row_count) == row))
        companion_rows = member_rows[member_rows != row]
        if len(companion_rows):
            names = facts.get_text_column("name")
            displayed_names = names.decode(companion_rows[:_MAX_DISPLAYED_MEMBERS])
            text = f"moves only together with {format_list(displayed_names, len(companion_rows))}"
            restrictions = self.decisions.restrictions
            immovable_rows = companion_rows[restrictions.min_forbidden_harm[companion_rows] == _LOWEST_HARM_AFTER_KEEP]
            if len(immovable_rows):
                immovable_row = int(immovable_rows[0])
                text += f"; {names[immovable_row]} is {restrictions.reasons[immovable_row]}"
            yield Reason("move unit", text)
        if np.broadcast_to(self.dependent_mask, facts.row_count)[row]:
            yield Reason("move unit", "moves only together with its whole directory")
        for field, template in _SCAN_EVIDENCE_TEMPLATES.items():
            if text := facts.space.get_text_column(field)[row]:
                yield Reason("move unit", template.format(text))

    def iter_evidence(self) -> Iterator[Evidence]:
        """Return the evidence behind the preservation values, collecting it again unless it is cached."""
        if self.cached_evidence:
            return iter(self.cached_evidence)
        if self.settings:
            return _collect_evidence(self.facts, self.settings)
        return iter(())

    def _list_row_evidence(self, row: int) -> list[_RowEvidence]:
        """Return the evidence about `row`, strongest first."""
        row_evidence = [
            _RowEvidence(score, evidence.dimension, evidence.describe(row))
            for evidence in self.iter_evidence()
            for score in evidence.scores[evidence.rows == row]
        ]
        return sorted(row_evidence, key=lambda evidence: -abs(evidence.score - _NEUTRAL_SCORE))


def assess_facts(facts: Facts, settings: Settings, restrictions: MoveRestrictions | None = None) -> Assessment:
    """Fill the computed columns of `facts`, and evaluate the policy of `settings` under `restrictions`."""
    facts.need_forecaster = get_forecaster(facts)
    # numpy releases the GIL, so a second core can compute the forecasts until the first rule needs them.
    with ThreadPoolExecutor(max_workers=1) as executor:
        buoyancy_future = settings.buoyancy.start_computation(facts, executor, settings.policy.need_windows)
        facts.fill_column_lazily("buoyancy", buoyancy_future.result)
        facts.fill_columns(settings.name_table.classify_names(facts))
        cached_evidence = list(_collect_evidence(facts, settings)) if facts.space.cache.is_enabled else None
        evidence = iter(cached_evidence or _collect_evidence(facts, settings))
        facts.fill_columns(settings.preservation.aggregate_evidence(facts, evidence))
        decisions = evaluate_policy(settings.policy, facts, restrictions)
    facts.get_numeric_column("buoyancy")  # This resolves the lazy column, in case no rule has read it.
    return Assessment(facts, decisions, settings, cached_evidence)


def _collect_evidence(facts: Facts, settings: Settings) -> Iterator[Evidence]:
    return settings.preservation.collect_evidence(facts, settings.value_scores, partial(load_plugin, "values"))


def _replace_nan_with_none(values: FloatColumn) -> list[float | None]:
    is_missing = np.isnan(values)
    if is_missing.any():
        values = np.where(is_missing, np.array(None), values)
    optional_values: list[float | None] = values.tolist()
    return optional_values


def _convert_to_optional_integers(values: FloatColumn) -> list[int | None]:
    is_valid = np.abs(values) < _MAX_INT64  # false for NaN
    integers = np.where(is_valid, values, 0).astype(np.int64)
    optional_values = integers if is_valid.all() else np.where(is_valid, integers, np.array(None))
    optional_integers: list[int | None] = optional_values.tolist()
    return optional_integers
