"""Reduces each input of a condition to a finite domain: the few values that its comparisons can distinguish.

An input is a field, the time since an event, an event count, a need probability, a rank or a relation count. A subset
of a domain is an `int` bitset in which bit N stands for `candidate_values[N]`.

This module never implements a comparison itself. It runs the real evaluator to learn which values satisfy one.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields, replace
from itertools import islice, pairwise, product
from typing import Any, NamedTuple

import numpy as np

from ebbtide.engine.lint.text_samples import (
    FILLER_CHARACTER,
    generate_combined_text,
    generate_matching_text,
    list_equivalent_globs,
    list_text_constants,
)
from ebbtide.engine.policy import ast
from ebbtide.engine.policy.evaluator import FALSE, TRUE, Evaluator
from ebbtide.engine.space.columns import DictionaryColumn, FloatColumn, IntColumn, Mask, ValueDictionary
from ebbtide.engine.space.facts import Facts
from ebbtide.engine.space.schema import SCORE_FIELDS, SECONDS_PER_DAY, THING_KINDS, VALUES_BY_SLOT, DataType
from ebbtide.engine.space.space import Space

InputNode = (
    ast.FieldReference
    | ast.TimeSinceEvent
    | ast.RecentEventCount
    | ast.NeedProbability
    | ast.RankInGroup
    | ast.RelationQuantifier
)

_PLACEHOLDER_FIELD = "x"  # replaces the input in a comparison that is evaluated on candidate values

# The preferred spacing of candidate values, which keeps the numbers in examples round.
_STEPS_BY_NUMERIC_TYPE = {
    DataType.DURATION: SECONDS_PER_DAY,
    DataType.DATE: SECONDS_PER_DAY,
    DataType.SIZE: 1000.0,
    DataType.NUMBER: 1.0,
}
_FRACTION_STEP = 0.1
_MAX_MIDPOINT_DECIMALS = 3

_ALWAYS_PRESENT_FIELDS = ("id", "name", "path", "size", "age", "idle", "created", "modified", *SCORE_FIELDS[:2])
_MIN_REALISTIC_AGE_SECONDS = 3600
_REALISTIC_AGE_SECONDS = 7200.0  # a candidate for every duration and date, so that each has a realistic value

_MAX_GLOB_COMBINATIONS = 100
_GLOB_FILLERS = ("", FILLER_CHARACTER, "_7")

_GRID_REFINEMENT_COUNT = 6
_REFINED_GRID_SIZE = 1000
_MAX_TRACKED_THRESHOLDS = 4


class TruthGoal(NamedTuple):
    """The truth value that a condition must have, in three-valued logic."""

    truth: bool
    is_strict: bool = True  # if False, "unknown" also satisfies the goal

    def __invert__(self) -> TruthGoal:
        return TruthGoal(not self.truth, self.is_strict)


def list_input_nodes(node: ast.Node) -> list[InputNode]:
    """Return the distinct inputs that the expression `node` reads."""
    if isinstance(node, InputNode):
        return [node]
    return list(dict.fromkeys(input_node for child in node.children for input_node in list_input_nodes(child)))


def iter_comparisons(condition: ast.Node) -> Iterator[ast.Node]:
    """Yield the atomic conditions in `condition`, including those inside relation quantifiers, but not marks."""
    if isinstance(condition, ast.BooleanOperation | ast.Not | ast.RelationQuantifier):
        for child in condition.children:
            yield from iter_comparisons(child)
    elif not isinstance(condition, ast.MarkReference):
        yield condition
        for input_node in list_input_nodes(condition):
            if isinstance(input_node, ast.RelationQuantifier):
                yield from iter_comparisons(input_node.operand)


class InputComparison:
    """A comparison that reads exactly one input, evaluated in advance on each candidate value of that input."""

    def __init__(self, node: ast.Node, condition_input: ConditionInput) -> None:
        self.node = _substitute_placeholder(node, condition_input.type)
        self.condition_input = condition_input
        self.is_time_dependent = any(isinstance(descendant, ast.Now) for descendant in node.walk())
        truths = condition_input.evaluate_on_values(self.node, condition_input.candidate_values)
        self._true_bitset = _pack_mask(truths == TRUE)
        self._false_bitset = _pack_mask(truths == FALSE)

    def get_satisfying_bitset(self, goal: TruthGoal) -> int:
        """Return the bitset of the candidate values for which this comparison meets `goal`."""
        if goal.is_strict:
            return self._true_bitset if goal.truth else self._false_bitset
        violating_bitset = self._false_bitset if goal.truth else self._true_bitset
        return self.condition_input.all_values_bitset & ~violating_bitset


class ComparisonConstraint(NamedTuple):
    comparison: InputComparison
    goal: TruthGoal


class ConditionInput:
    """An input and its domain.

    Attributes:
        name: The input as a rule would spell it, such as `size` or `since("closed")`.
        thresholds: The numbers at which some comparison changes its result.
        candidate_values: The domain. If the input can be missing, the first value is None, or "" for text and lists.
        realistic_values_bitset: The candidate values that occur in real documents.
    """

    def __init__(self, node: InputNode, comparisons: Iterable[ast.Node], now: float) -> None:
        """Derive the domain of `node` from `comparisons`, which must read no other input."""
        self.node = node
        self.now = now
        self.name = _format_input_name(node)
        self.type = _get_input_type(node)
        self.is_numeric = self.type in _STEPS_BY_NUMERIC_TYPE
        self.thresholds: set[float] = set()
        self.candidate_values: list[Any]

        placeholder_comparisons = [_substitute_placeholder(comparison, self.type) for comparison in comparisons]
        if self.is_numeric:
            numeric_range = self._get_numeric_range()
            thresholds = self._list_thresholds(placeholder_comparisons, numeric_range)
            self.thresholds = set(thresholds)
            self.candidate_values = self._list_numeric_candidates(thresholds, numeric_range)
        else:
            self.candidate_values = self._list_discrete_candidates(placeholder_comparisons)

        self.all_values_bitset = (1 << len(self.candidate_values)) - 1
        realistic_mask = np.array([self._is_realistic(value) for value in self.candidate_values])
        self.realistic_values_bitset = _pack_mask(realistic_mask)
        self._cached_synthesized_values: dict[tuple[ComparisonConstraint, ...], list[Any]] = {}

    @property
    def is_derived(self) -> bool:
        """Whether the value follows from rules or related things (a slot or a count), and so cannot be assigned."""
        return isinstance(self.node, ast.SlotReference | ast.RelationQuantifier)

    @property
    def non_null_values_bitset(self) -> int:
        if self.candidate_values[0] is None:
            return self.all_values_bitset & ~1
        return self.all_values_bitset

    def evaluate_on_values(self, comparison: ast.Node, values: Sequence[Any]) -> IntColumn:
        """Return the truth of `comparison` for each of `values`, which it reads through the placeholder field."""
        space = Space()
        space.ids = ValueDictionary([""] * len(values))
        space.fields[_PLACEHOLDER_FIELD] = build_column(self.type, values)
        return Evaluator(Facts(space, self.now)).evaluate_condition(comparison)

    def synthesize_values(self, constraints: tuple[ComparisonConstraint, ...]) -> list[Any]:
        """Return strings or lists that satisfy all `constraints`, for use when no single candidate value does."""
        if constraints not in self._cached_synthesized_values:
            values = self._combine_required_globs(constraints)
            is_satisfying = np.ones(len(values), bool)
            if values:
                for comparison, goal in constraints:
                    is_true = self.evaluate_on_values(comparison.node, values) == TRUE
                    is_satisfying &= is_true == goal.truth
            self._cached_synthesized_values[constraints] = [values[index] for index in np.flatnonzero(is_satisfying)]
        return self._cached_synthesized_values[constraints]

    def _combine_required_globs(self, constraints: tuple[ComparisonConstraint, ...]) -> list[Any]:
        """Return unverified values, each built from one glob of every comparison that must be true."""
        glob_lists = [
            globs
            for comparison, goal in constraints
            if goal.truth and (globs := list_equivalent_globs(comparison.node))
        ]
        if not glob_lists:
            return []
        combinations = islice(product(*glob_lists), _MAX_GLOB_COMBINATIONS)
        if self.type is DataType.LIST:
            return [tuple(map(generate_matching_text, globs)) for globs in combinations]
        return [generate_combined_text(globs, filler) for globs in combinations for filler in _GLOB_FILLERS]

    def _is_realistic(self, value: Any) -> bool:
        """Return whether real documents have `value`.

        For a field that every document has, this excludes missing and empty values, zero, times in the last hour or
        in the future, and a score of exactly 1.
        """
        if self.name not in _ALWAYS_PRESENT_FIELDS:
            return True
        if not value:
            return False
        if self.type is DataType.DURATION:
            return bool(value > _MIN_REALISTIC_AGE_SECONDS)
        if self.type is DataType.DATE:
            return bool(self.now - value > _MIN_REALISTIC_AGE_SECONDS)
        if self.name in SCORE_FIELDS:
            return bool(value < 1)
        return True

    def _list_discrete_candidates(self, comparisons: list[ast.Node]) -> list[Any]:
        """Return the domain of a boolean, text or list input."""
        if self.type is DataType.BOOLEAN:
            return [None, 0.0, 1.0]
        if self.name == "kind":
            return list(THING_KINDS)
        if isinstance(self.node, ast.SlotReference):
            slot_values = list(VALUES_BY_SLOT[self.name])
            return ["", *slot_values] if self.name == "category" else slot_values  # the other slots have a default

        texts = []
        if self.type is not DataType.LIST:
            texts += [text for comparison in comparisons for text in list_text_constants(comparison)]
        for comparison in comparisons:
            texts += map(generate_matching_text, list_equivalent_globs(comparison))
        texts.append("other")  # represents the values that no comparison mentions
        distinct_texts = [text for text in dict.fromkeys(texts) if text]
        values: list[Any] = [(text,) for text in distinct_texts] if self.type is DataType.LIST else distinct_texts
        return values if self.name == "id" else ["", *values]

    def _get_numeric_range(self) -> _NumericRange:
        is_rank = isinstance(self.node, ast.RankInGroup)
        # The only numeric slot is `copies`.
        is_count = isinstance(self.node, ast.SlotReference | ast.RecentEventCount | ast.RelationQuantifier)
        is_fraction = self.name in SCORE_FIELDS or isinstance(self.node, ast.NeedProbability)
        is_elapsed_time = self.name in ("age", "idle") or isinstance(self.node, ast.TimeSinceEvent)
        is_integer = is_rank or is_count or self.type is DataType.SIZE
        if is_rank:
            minimum = 1.0
        elif is_integer or is_fraction or is_elapsed_time:
            minimum = 0.0
        else:
            minimum = -np.inf
        return _NumericRange(
            minimum=minimum,
            maximum=1.0 if is_fraction else np.inf,
            step=_FRACTION_STEP if is_fraction else _STEPS_BY_NUMERIC_TYPE[self.type],
            is_integer=is_integer,
            is_nullable=not is_count,
        )

    def _list_thresholds(self, comparisons: list[ast.Node], numeric_range: _NumericRange) -> list[float]:
        """Return the finite bounds of `numeric_range` and the thresholds within it, sorted and never empty."""
        points = {threshold for comparison in comparisons for threshold in self._find_thresholds(comparison)}
        points |= {numeric_range.minimum, numeric_range.maximum}
        if self.type is DataType.DURATION:
            points.add(_REALISTIC_AGE_SECONDS)
        elif self.type is DataType.DATE:
            points.add(self.now - _REALISTIC_AGE_SECONDS)
        thresholds = sorted(
            point for point in points if numeric_range.minimum <= point <= numeric_range.maximum and np.isfinite(point)
        )
        return thresholds or [self.now if self.type is DataType.DATE else 0.0]

    def _list_numeric_candidates(self, thresholds: list[float], numeric_range: _NumericRange) -> list[float | None]:
        """Return each threshold, a value between each adjacent pair, and a value beyond each end."""
        step = numeric_range.step
        midpoints = [_choose_round_midpoint(lower, upper, step) for lower, upper in pairwise(thresholds)]
        upper_margin = max(step, thresholds[-1]) if self.type is DataType.SIZE else step
        values = np.array([thresholds[0] - step, *thresholds, *midpoints, thresholds[-1] + upper_margin])
        if numeric_range.is_integer:
            values = np.concatenate([np.floor(values), np.ceil(values)])
        values = np.unique(values)
        in_range_mask = (numeric_range.minimum <= values) & (values <= numeric_range.maximum)
        candidates: list[float | None] = list(values[in_range_mask].tolist())
        return [None, *candidates] if numeric_range.is_nullable else candidates

    def _find_thresholds(self, comparison: ast.Node) -> list[float]:
        """Return the input values at which `comparison` changes its result."""
        if not isinstance(comparison, ast.NumericComparison):
            return []
        if {type(child) for child in comparison.children} == {ast.FieldReference, ast.Constant}:
            return [child.value for child in comparison.children if isinstance(child, ast.Constant)]
        return self._approximate_thresholds(comparison)

    def _approximate_thresholds(self, comparison: ast.NumericComparison) -> list[float]:
        """Locate the thresholds of a comparison that contains arithmetic, by evaluating it on ever finer grids."""
        less_than = replace(comparison, operator="<")  # unlike "==", this changes its result between grid points
        magnitudes = np.geomspace(1e-6, 1e15, 400)
        grids = [np.concatenate([-magnitudes[::-1], [0], magnitudes])]
        intervals: list[tuple[float, float]] = []
        for _ in range(_GRID_REFINEMENT_COUNT):
            intervals = []
            for grid in grids[:_MAX_TRACKED_THRESHOLDS]:
                truths = self.evaluate_on_values(less_than, grid.tolist())
                change_indices = np.flatnonzero(np.diff(truths))[:_MAX_TRACKED_THRESHOLDS]
                intervals += [(grid[index], grid[index + 1]) for index in change_indices]
            grids = [np.linspace(lower, upper, _REFINED_GRID_SIZE) for lower, upper in intervals]
        return [float(f"{upper:.12g}") for _, upper in intervals]


class _NumericRange(NamedTuple):
    """The values that a numeric input can take. Both bounds are inclusive."""

    minimum: float
    maximum: float
    step: float
    is_integer: bool
    is_nullable: bool


def build_column(data_type: DataType, values: Sequence[Any]) -> FloatColumn | DictionaryColumn:
    """Return `values` as a column of `data_type`. None becomes the column's missing value."""
    if data_type in (DataType.TEXT, DataType.LIST):
        return DictionaryColumn.from_values([value or "" for value in values])
    return np.array(values, float)


def list_bit_indices(bitset: int) -> list[int]:
    """Return the indices of the set bits, in ascending order."""
    return [index for index, digit in enumerate(reversed(f"{bitset:b}")) if digit == "1"]


def _pack_mask(mask: Mask) -> int:
    """Return an integer whose bit N is `mask[N]`."""
    return int.from_bytes(np.packbits(mask, bitorder="little").tobytes(), "little")


def _substitute_placeholder(node: Any, data_type: DataType) -> Any:
    """Return a copy of `node` in which the placeholder field replaces every input.

    The recursion visits every attribute of a node, so `node` may also be a tuple or a plain value.
    """
    if isinstance(node, InputNode):
        return ast.FieldReference(_PLACEHOLDER_FIELD, data_type, scope_offset=0)
    if isinstance(node, tuple):
        return tuple(_substitute_placeholder(item, data_type) for item in node)
    if not isinstance(node, ast.Node) or isinstance(node, ast.Constant):
        return node
    attributes = {field.name: _substitute_placeholder(getattr(node, field.name), data_type) for field in fields(node)}
    return replace(node, **attributes)


def _format_input_name(node: InputNode) -> str:
    match node:
        case ast.FieldReference():
            return node.name
        case ast.TimeSinceEvent():
            return f'since("{node.action}")'
        case ast.RecentEventCount():
            return f'events("{node.action}", {node.window_seconds / SECONDS_PER_DAY:g}d)'
        case _:
            return node.source_text


def _get_input_type(node: InputNode) -> DataType:
    match node:
        case ast.FieldReference():
            return node.type
        case ast.TimeSinceEvent():
            return DataType.DURATION
        case _:
            return DataType.NUMBER


def _choose_round_midpoint(lower: float, upper: float, step: float) -> float:
    """Return a value strictly between `lower` and `upper` that has few decimals when measured in `step`."""
    midpoint = (lower + upper) / 2
    for decimals in range(_MAX_MIDPOINT_DECIMALS + 1):
        step_count = round(midpoint / step, decimals)
        rounded_midpoint = round(step_count * step, 9)  # removes the floating-point error of the product
        if lower < rounded_midpoint < upper:
            return rounded_midpoint
    return midpoint
