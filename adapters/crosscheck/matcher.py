"""Evaluates conditions with durable-rules.

What durable-rules cannot compute (arithmetic, globs, relations) is precomputed in plain Python and sent as attributes
of the facts. To stay independent, this module must never call Ebbtide's evaluator. It takes only the fields, events
and ranks of things from the engine.
"""

import math
import operator
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from functools import cache, partial
from typing import Any, NamedTuple
from unicodedata import normalize

import numpy as np
from dateutil.relativedelta import relativedelta

from ebbtide.adapters.crosscheck.client import ReteClient
from ebbtide.adapters.crosscheck.translation import (
    FALSE,
    MAX_MAGNITUDE,
    MIN_MAGNITUDE,
    TRUE,
    UNKNOWN,
    AttributeKind,
    ConditionTranslator,
    FactAttribute,
)
from ebbtide.engine.policy import ast
from ebbtide.engine.policy.content_conditions import find_text_operand
from ebbtide.engine.policy.evaluator import Evaluator
from ebbtide.engine.space.columns import DictionaryColumn, FloatColumn
from ebbtide.engine.space.facts import Facts

_ARITHMETIC_OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
_MEMBER_TRUTHS_BY_KIND: dict[AttributeKind, tuple[int, ...]] = {
    AttributeKind.TRUE_COUNT: (TRUE,),
    AttributeKind.NOT_FALSE_COUNT: (TRUE, UNKNOWN),
    AttributeKind.NOT_TRUE_COUNT: (UNKNOWN, FALSE),
    AttributeKind.FALSE_COUNT: (FALSE,),
}
# Positions in a PatternPair.
_TRUE_PATTERN_INDEX = 0
_FALSE_PATTERN_INDEX = 1
_MILLISECOND_SECONDS = 0.001

type ProposalItems = tuple[tuple[str, Any], ...]  # a proposal's attributes, as hashable (name, value) pairs
type ValueResolver = Callable[[str, Sequence[int]], list[Any]]  # returns a mark's truth or a slot's value, per row
type _StoredInputNode = (
    ast.FieldReference | ast.TimeSinceEvent | ast.RecentEventCount | ast.NeedProbability | ast.RankInGroup
)


class MatchSubject(NamedTuple):
    """The thing on which a condition is evaluated and, for a meta-rule, the two proposals that it compares."""

    row: int
    this_proposal: ProposalItems = ()
    other_proposal: ProposalItems = ()

    def get_proposal(self, side: str) -> dict[str, Any]:
        """Return the attributes of the proposal on `side`, which is "this" or "other"."""
        return dict(self.other_proposal if side == "other" else self.this_proposal)


class ReteMatcher:
    def __init__(self, client: ReteClient, facts: Facts, resolve_output: ValueResolver) -> None:
        self._client = client
        self._facts = facts
        self._resolve_output = resolve_output
        self.get_adjacency_lists = cache(self._build_adjacency_lists)

    def evaluate_condition(self, condition: ast.Node, subjects: Sequence[MatchSubject]) -> list[int]:
        """Return FALSE, UNKNOWN or TRUE for each subject. Subjects with equal attributes are sent as one fact."""
        if not subjects:
            return []
        translator = ConditionTranslator()
        patterns = translator.translate_condition(condition)
        # Several attributes count the members of the same quantifier.
        get_member_truths = cache(partial(self._evaluate_members, subjects=subjects))
        columns_by_name = {
            name: self._compute_attribute(attribute, subjects, translator, get_member_truths)
            for attribute, name in translator.attribute_names.items()
        }
        subject_records = list(zip(*columns_by_name.values(), strict=True))
        distinct_records = list(dict.fromkeys(subject_records))
        rete_facts = [dict(zip(columns_by_name, record, strict=True)) for record in distinct_records]
        truths = map(_decode_truth, self._client.match_facts(patterns, rete_facts))
        truths_by_record = dict(zip(distinct_records, truths, strict=True))
        return [truths_by_record[record] for record in subject_records]

    def _build_adjacency_lists(self, relation: str) -> dict[int, list[int]]:
        """Return the target rows of `relation` for each source row that has any."""
        edges = self._facts.get_edges(relation)
        adjacency_lists: dict[int, list[int]] = {}
        for source_row, target_row in zip(edges.source.tolist(), edges.target.tolist(), strict=True):
            adjacency_lists.setdefault(source_row, []).append(target_row)
        return adjacency_lists

    def _evaluate_members(self, node: ast.RelationQuantifier, subjects: Sequence[MatchSubject]) -> list[list[int]]:
        """Return, for each subject, the truth of the quantifier's operand for each member of the relation."""
        adjacency_lists = self.get_adjacency_lists(node.relation)
        member_lists = [
            [subject._replace(row=member_row) for member_row in adjacency_lists.get(subject.row, ())]
            for subject in subjects
        ]
        distinct_members = list(dict.fromkeys(member for members in member_lists for member in members))
        truths = self.evaluate_condition(node.operand, distinct_members)
        truths_by_member = dict(zip(distinct_members, truths, strict=True))
        return [[truths_by_member[member] for member in members] for members in member_lists]

    def _compute_attribute(
        self,
        attribute: FactAttribute,
        subjects: Sequence[MatchSubject],
        translator: ConditionTranslator,
        get_member_truths: Callable[[ast.Node], list[list[int]]],
    ) -> list[float]:
        """Return the value of `attribute` for each subject."""
        kind, node = attribute
        if included_truths := _MEMBER_TRUTHS_BY_KIND.get(kind):
            return [float(sum(map(truths.count, included_truths))) for truths in get_member_truths(node)]
        values = self._evaluate_expression(node, subjects)
        match kind:
            case AttributeKind.TEXT_CODE:
                return [float(translator.encode_text(value)) for value in values]
            case AttributeKind.IS_PRESENT:
                return [float(value is not None) for value in values]
            case AttributeKind.TRUTH if isinstance(node, ast.MarkReference):
                return [float(truth) for truth in values]
            case AttributeKind.TRUTH:
                return [float(_convert_to_truth(value)) for value in values]
            case _:
                return [_clamp_magnitude(value) for value in values]

    def _evaluate_expression(self, node: ast.Node, subjects: Sequence[MatchSubject]) -> list[Any]:
        """Return the value of `node` for each subject, or None where it is missing."""
        rows = [subject.row for subject in subjects]
        match node:
            case ast.Constant(value):
                return [value] * len(rows)
            case ast.Now():
                return [self._facts.now] * len(rows)
            case ast.MarkReference(name) | ast.SlotReference(name):
                return self._resolve_output(name, rows)
            case ast.TextMatch() | ast.HasValue() if self._facts.space.content_matcher and find_text_operand(node):
                # Only the engine has access to the content cache, so its results are shared like a field.
                truths = Evaluator(self._facts).evaluate_condition(node, np.array(rows, int)).tolist()
                return [None if truth == UNKNOWN else truth == TRUE for truth in truths]
            case ast.ProposalAttribute(side, attribute):
                return [subject.get_proposal(side)[attribute] for subject in subjects]
            case ast.RelationQuantifier():
                member_truths = self._evaluate_members(node, subjects)
                return [None if UNKNOWN in truths else truths.count(TRUE) for truths in member_truths]
            case (
                ast.FieldReference()
                | ast.TimeSinceEvent()
                | ast.RecentEventCount()
                | ast.NeedProbability()
                | ast.RankInGroup()
            ):
                column = self._get_input_column(node)
                values = [column[row] for row in rows]
                return [None if value != value else value for value in values]  # Only NaN differs from itself.
        operand_columns = [self._evaluate_expression(child, subjects) for child in node.children]
        return [_apply_operation(node, *operands) for operands in zip(*operand_columns, strict=True)]

    def _get_input_column(self, node: _StoredInputNode) -> FloatColumn | DictionaryColumn:
        match node:
            case ast.FieldReference():
                return self._facts.get_column(node.name, node.type)
            case ast.TimeSinceEvent():
                return self._facts.now - self._facts.get_last_event_times(node.action)
            case ast.RecentEventCount():
                return self._facts.count_recent_events(node.action, node.window_seconds)
            case ast.NeedProbability():
                return self._facts.get_need_probabilities(node.window_seconds)
            case ast.RankInGroup():
                group = node.group if isinstance(node.group, str) else (node.group.name, node.group.type)
                return self._facts.get_ranks((node.field.name, node.field.type), group)


def _decode_truth(matched_indices: list[int]) -> int:
    """Return the truth that the matched patterns of a `PatternPair` indicate."""
    if matched_indices == [_TRUE_PATTERN_INDEX]:
        return TRUE
    if matched_indices == [_FALSE_PATTERN_INDEX]:
        return FALSE
    return UNKNOWN


def _convert_to_truth(value: object) -> int:
    if value is None:
        return UNKNOWN
    return TRUE if value else FALSE


def _clamp_magnitude(value: float | None) -> float:
    """Clamp a nonzero `value` to the magnitudes that durable-rules can parse. A missing value becomes 0."""
    if not value:
        return 0.0
    magnitude = min(max(abs(value), MIN_MAGNITUDE), MAX_MAGNITUDE)
    return math.copysign(magnitude, value)


def _apply_operation(node: ast.Node, *operands: Any) -> Any:
    """Apply the operation of `node` to the values of its children. Return None if the result is undefined."""
    if isinstance(node, ast.HasValue):
        (value,) = operands
        is_empty = isinstance(value, str | tuple) and not value
        return value is not None and not is_empty
    if isinstance(node, ast.TextMatch):
        return _match_text(node.operator, *operands)
    if any(operand is None for operand in operands):
        return None
    try:
        if isinstance(node, ast.Arithmetic):
            left_operand, right_operand = operands
            return _ARITHMETIC_OPERATORS[node.operator](float(left_operand), float(right_operand))
        date = datetime.fromtimestamp(operands[0], UTC)
        if isinstance(node, ast.AddMonths):
            return (date + relativedelta(months=node.months)).timestamp()
        # The only remaining operation is EndOfYear.
        start_of_next_year = datetime(date.year + 1, 1, 1, tzinfo=UTC)
        return start_of_next_year.timestamp() - _MILLISECOND_SECONDS
    except ArithmeticError, ValueError:
        return None


def _match_text(text_operator: str, left_operand: Any, right_operand: Any) -> bool:
    match text_operator:
        case "==":
            return bool(left_operand == right_operand)
        case "in":
            return left_operand in tuple(right_operand)  # A missing list is "", which must not be searched as text.
        case "like":
            patterns = _normalize_texts(right_operand)
            return any(fnmatchcase(text, pattern) for text in _normalize_texts(left_operand) for pattern in patterns)
        case _:  # "within"
            return bool(left_operand) and left_operand in right_operand


def _normalize_texts(value: str | Sequence[str]) -> list[str]:
    """Return the string or strings in `value`, in NFC and lower case."""
    texts = [value] if isinstance(value, str) else value
    return [normalize("NFC", text).lower() for text in texts]
