"""Runs the real engine on the solver's examples, and formats examples for display."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from itertools import accumulate
from typing import Any

import numpy as np

from ebbtide.engine.formatting import format_timestamp
from ebbtide.engine.lint.constraints import MUST_BE_FALSE, SUBJECT_INDEX, Counterexample
from ebbtide.engine.lint.domains import ConditionInput, build_column
from ebbtide.engine.lint.solver import ConstraintSolver, SolverLimitError
from ebbtide.engine.policy import ast
from ebbtide.engine.policy.compiler import Policy
from ebbtide.engine.policy.decisions import DecisionTable
from ebbtide.engine.policy.forward_chaining import evaluate_policy
from ebbtide.engine.policy.rules import Rule
from ebbtide.engine.space.columns import Bitset, FloatColumn, RowIndices, ValueDictionary
from ebbtide.engine.space.facts import Facts
from ebbtide.engine.space.schema import RELATIONS_BY_INVERSE, SECONDS_PER_DAY, DataType
from ebbtide.engine.space.space import BUILTIN_FIELD_TYPES, Space

# Both tables are ordered from the largest unit to the smallest.
_SECONDS_BY_UNIT = {"y": 365 * SECONDS_PER_DAY, "d": SECONDS_PER_DAY, "h": 3600, "min": 60, "s": 1}
_BYTES_BY_UNIT = {"GB": 1e9, "MB": 1e6, "kB": 1e3, "B": 1}
_MAX_DISPLAYED_MEMBERS = 5


class CounterexampleRunner:
    """Evaluates a policy on many examples at once, in one temporary space.

    Attributes:
        subject_rows: The row of each example's subject. The example's other things follow that row.
        decisions: The result of the evaluation.
    """

    def __init__(self, policy: Policy, examples: Sequence[Counterexample], now: float) -> None:
        row_offsets = list(accumulate((len(example.things) for example in examples), initial=0))
        subject_rows = row_offsets[:-1]
        self.subject_rows: RowIndices = np.array(subject_rows, int)
        self.decisions = evaluate_policy(policy, _ExampleFacts(examples, subject_rows, now))

    def is_bit_set(self, bitset: Bitset, example_index: int) -> bool:
        """Return the bit of an example's subject in `bitset`, which has one bit per row, most significant first."""
        byte_index, bit_index = divmod(int(self.subject_rows[example_index]), 8)
        return bool(bitset[byte_index] & (0x80 >> bit_index))

    def has_fired(self, rule: Rule, example_index: int) -> bool:
        return self.is_bit_set(self.decisions.fired_bitsets[rule], example_index)

    def get_slot_value(self, slot: str, example_index: int) -> int:
        return int(self.decisions.slot_values[slot][self.subject_rows[example_index]])


class _ExampleFacts(Facts):
    """Facts whose ranks, need probabilities and event statistics are read from examples instead of being computed."""

    def __init__(self, examples: Sequence[Counterexample], subject_rows: list[int], now: float) -> None:
        things = [thing for example in examples for thing in example.things]
        row_values_by_input: defaultdict[ConditionInput, dict[int, Any]] = defaultdict(dict)
        for row, thing in enumerate(things):
            for condition_input, value in thing.items():
                row_values_by_input[condition_input][row] = value

        space = Space()
        ids_by_row = next(
            (values for condition_input, values in row_values_by_input.items() if condition_input.name == "id"), {}
        )
        space.ids = ValueDictionary(ids_by_row.get(row, f"example-{row}") for row in range(len(things)))

        self._stub_columns: dict[ast.Node, FloatColumn] = {}
        for condition_input, values_by_row in row_values_by_input.items():
            rows = np.array(list(values_by_row))
            values = build_column(condition_input.type, list(values_by_row.values()))
            if isinstance(condition_input.node, ast.FieldReference):
                name = condition_input.name
                space.set_field(name if name in BUILTIN_FIELD_TYPES else name.lower(), rows, values)
            else:
                stub_column = np.full(len(things), np.nan)
                stub_column[rows] = values
                self._stub_columns[condition_input.node] = stub_column

        _add_example_relations(space, examples, subject_rows)
        super().__init__(space, now, ids_are_paths=False)

    def _get_stub_column(self, node: ast.Node) -> FloatColumn:
        return self._stub_columns.get(node, np.full(self.row_count, np.nan))

    def get_last_event_times(self, *actions: str) -> FloatColumn:
        elapsed_seconds = [self._get_stub_column(ast.TimeSinceEvent(action, scope_offset=0)) for action in actions]
        return self.now - np.fmin.reduce(elapsed_seconds)

    def count_recent_events(self, action: str, window_seconds: float) -> FloatColumn:
        return np.nan_to_num(self._get_stub_column(ast.RecentEventCount(action, window_seconds, scope_offset=0)))

    def get_need_probabilities(self, window_seconds: float) -> FloatColumn:
        return self._get_stub_column(ast.NeedProbability(window_seconds, scope_offset=0))

    def get_ranks(self, field: tuple[str, DataType], group: tuple[str, DataType] | str) -> FloatColumn:
        ranked_field = ast.FieldReference(*field, scope_offset=0)
        group_key = group if isinstance(group, str) else ast.FieldReference(*group, scope_offset=0)
        return self._get_stub_column(ast.RankInGroup(ranked_field, group_key, scope_offset=0))


def _add_example_relations(space: Space, examples: Sequence[Counterexample], subject_rows: list[int]) -> None:
    """Add the links of `examples` to `space`. A link of an inverse relation is stored as a reversed forward edge."""
    edges_by_relation = defaultdict(list)
    for example, subject_row in zip(examples, subject_rows, strict=True):
        for link in example.links:
            owner_row = subject_row + link.owner_index
            member_row = subject_row + link.member_index
            if link.relation in RELATIONS_BY_INVERSE:
                edges_by_relation[RELATIONS_BY_INVERSE[link.relation].lower()].append((member_row, owner_row))
            else:
                edges_by_relation[link.relation.lower()].append((owner_row, member_row))
    for relation, edges in edges_by_relation.items():
        source_rows, target_rows = np.array(edges).T
        space.add_relations(relation, "", source_rows, target_rows)


def counterexample_to_record(example: Counterexample, thing_index: int = SUBJECT_INDEX) -> dict[str, Any]:
    """Return the non-missing values of one thing, `kind` first, with its related things as nested records."""
    values = {
        condition_input.name: format_input_value(condition_input, value)
        for condition_input, value in example.things[thing_index].items()
        if value not in (None, "")
    }
    kind = values.pop("kind")
    record: dict[str, Any] = {"kind": kind, **values}
    for link in example.links:
        if link.owner_index == thing_index:
            member_records = record.setdefault(link.relation, [])
            if len(member_records) < _MAX_DISPLAYED_MEMBERS:
                member_records.append(counterexample_to_record(example, link.member_index))
    return record


def format_input_value(condition_input: ConditionInput, value: Any) -> Any:
    """Return `value` as a rule would spell it. Numbers, booleans and lists keep their JSON types."""
    match condition_input.type:
        case DataType.DURATION:
            return _format_quantity(value, _SECONDS_BY_UNIT, base_unit="s")
        case DataType.SIZE:
            return _format_quantity(value, _BYTES_BY_UNIT, base_unit="B")
        case DataType.DATE:
            return format_timestamp(value).removesuffix("T00:00:00Z")
        case DataType.NUMBER:
            return int(value) if float(value).is_integer() else value
        case DataType.BOOLEAN:
            return bool(value)
        case DataType.LIST:
            return list(value)
        case _:
            return value


def _format_quantity(value: float, factors_by_unit: dict[str, float], base_unit: str) -> str:
    """Format `value` in the largest unit that divides it. Zero and fractions use `base_unit`."""
    for unit, factor in factors_by_unit.items():
        if value and value % factor == 0:
            return f"{value / factor:.12g}{unit}"
    return f"{value:.12g}{base_unit}"


def evaluate_generated_examples(policy: Policy, pairs_per_rule: int = 8) -> DecisionTable:
    """Evaluate `policy` on generated documents that exercise each rule.

    Each rule is paired with `pairs_per_rule` random rules. A pair yields up to three documents: one that fires the
    rule, one that fires the other rule but not this one, and one that fires both.
    """
    solver = ConstraintSolver(policy)
    examples = []
    for rule in policy.rules:
        rule_fires = solver.build_firing_constraint(rule)
        rule_does_not_fire = solver.build_firing_constraint(rule, MUST_BE_FALSE)
        for other_rule in solver.rng.choices(policy.rules, k=pairs_per_rule):
            other_rule_fires = solver.build_firing_constraint(other_rule)
            for constraints in ([rule_fires], [rule_does_not_fire, other_rule_fires], [rule_fires, other_rule_fires]):
                with suppress(SolverLimitError):
                    if example := solver.find_example(constraints):
                        examples.append(example)
    return CounterexampleRunner(policy, examples, solver.now).decisions
