"""Describes the facts that determine the truth of a condition for one thing."""

from collections.abc import Iterable, Iterator
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from ebbtide.engine import formatting
from ebbtide.engine.policy import ast
from ebbtide.engine.policy.content_conditions import find_text_operand
from ebbtide.engine.policy.evaluator import FALSE, TRUE, UNKNOWN, Evaluator
from ebbtide.engine.policy.rules import Rule
from ebbtide.engine.space.columns import DictionaryColumn, RowIndices
from ebbtide.engine.space.schema import DataType

_MAX_MARK_DEPTH = 3
_MIN_VALUE_WITHOUT_DECIMALS = 100
_ISO_DATE_LENGTH = len("2024-12-31")
_MIRRORED_OPERATORS = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}
_PHRASES_IF_TRUE = {">": "over", ">=": "at least", "<": "under", "<=": "at most"}
_PHRASES_IF_FALSE = {">": "not over", ">=": "under", "<": "not under", "<=": "over"}
_PHRASES_BY_TEXT_TRUTH = {int(TRUE): "true", int(FALSE): "false", int(UNKNOWN): "unknown, as the text is not available"}

type _SingleRowScope = tuple[RowIndices, ...]  # a `RowScope` with exactly one row in each entry
type _MarkStack = tuple[tuple[str, int], ...]  # the marks that are being explained, each with its row


class _ClauseKind(Enum):
    ID_VALUE = auto()  # states the id of a thing
    MISSING_EVENT = auto()  # states that an event never occurred
    GENERAL = auto()


class _Clause(NamedTuple):
    """One fact in an explanation."""

    text: str  # for example, "size is 2 MB"
    kind: _ClauseKind = _ClauseKind.GENERAL
    threshold_text: str = ""  # for example, "over 1 MB"


class ConditionExplainer:
    """Explains conditions after `evaluator` has evaluated the policy that consists of `rules`."""

    def __init__(self, evaluator: Evaluator, rules: tuple[Rule, ...]) -> None:
        self._evaluator = evaluator
        self._facts = evaluator.facts
        self._rules = rules

    def evaluate_for_row(self, condition: ast.Node, row: int) -> int:
        """Return FALSE, UNKNOWN or TRUE."""
        return self._evaluate_truth(condition, (np.array([row]),))

    def describe_condition(self, condition: ast.Node, row: int) -> str:
        """Return the facts that determine the truth of `condition` for `row`, or "" if it reads none."""
        return _join_clauses(self._iter_clauses(condition, (np.array([row]),), mark_stack=()))

    def get_display_name(self, row: int) -> str:
        return str(self._facts.get_text_column("name")[row] or self._facts.ids[row])

    def _evaluate_truth(self, node: ast.Node, scope: _SingleRowScope) -> int:
        return int(np.ravel(self._evaluator.evaluate_truth(node, scope))[0])

    def _evaluate_number(self, node: ast.Node, scope: _SingleRowScope) -> float:
        return float(np.ravel(self._evaluator.evaluate_number(node, scope))[0])

    def _iter_clauses(self, node: ast.Node, scope: _SingleRowScope, mark_stack: _MarkStack) -> Iterator[_Clause]:
        """Yield the facts that determine the truth of the boolean `node`."""
        truth = self._evaluate_truth(node, scope)
        match node:
            case ast.BooleanOperation(operands=operands):
                for operand in operands:
                    if self._evaluate_truth(operand, scope) == truth:
                        yield from self._iter_clauses(operand, scope, mark_stack)
            case ast.Not(operand):
                yield from self._iter_clauses(operand, scope, mark_stack)
            case ast.MarkReference(mark, scope_offset):
                yield _Clause(self._describe_mark(mark, truth, scope[-1 - scope_offset], mark_stack))
            case ast.RelationQuantifier():
                yield _Clause(self._describe_quantifier(node, truth, scope, mark_stack))
            case ast.Constant(value, is_param=True):
                yield _Clause(f"{node.source_text} is {_format_value(value, DataType.BOOLEAN)}")
            case _:
                yield from self._iter_operand_clauses(node, scope)

    def _describe_mark(self, mark: str, truth: int, rows: RowIndices, mark_stack: _MarkStack) -> str:
        """Name a rule that sets `mark` on the single row in `rows`, and explain that rule's condition."""
        if truth == FALSE:
            return f"not marked {mark}"
        row = int(rows[0])
        kind = self._facts.get_text_column("kind")[row]
        marking_rules = (rule for rule in self._rules if mark in rule.marks and kind in rule.subject_kinds)
        rule = next(rule for rule in marking_rules if self._evaluate_truth(rule.condition, (rows,)) == truth)
        summary = f"{mark}, through {rule.name}"
        if truth == UNKNOWN:
            summary = f"possibly {summary}"
        if (mark, row) in mark_stack or len(mark_stack) >= _MAX_MARK_DEPTH:
            return summary
        details = _join_clauses(self._iter_clauses(rule.condition, (rows,), (*mark_stack, (mark, row))))
        return f"{summary}: {details}" if details else summary

    def _describe_quantifier(
        self, node: ast.RelationQuantifier, truth: int, scope: _SingleRowScope, mark_stack: _MarkStack
    ) -> str:
        """Describe the first member of the relation for which the operand has the quantifier's `truth`."""
        _, member_rows = self._facts.get_edges(node.relation).get_outgoing_edges(scope[-1 - node.scope_offset])
        if not len(member_rows):
            return f"it has no {node.relation}"
        outer_scope = (np.repeat(rows, len(member_rows)) for rows in scope)
        member_truths = self._evaluator.evaluate_truth(node.operand, (*outer_scope, member_rows))
        has_same_truth = np.broadcast_to(member_truths, member_rows.shape) == truth
        member_row = member_rows[np.argmax(has_same_truth)]

        summary = f"{node.relation} {self.get_display_name(member_row)}"
        clauses = self._iter_clauses(node.operand, (*scope, np.array([member_row])), mark_stack)
        # The summary already identifies the member, so its id is omitted.
        details = _join_clauses(clause for clause in clauses if clause.kind is not _ClauseKind.ID_VALUE)
        return f"{summary} ({details})" if details else summary

    def _iter_operand_clauses(self, node: ast.Node, scope: _SingleRowScope) -> Iterator[_Clause]:
        """Yield the values that the comparison or operand `node` reads."""
        match node:
            case ast.FieldReference():
                yield self._describe_field(node, scope)
            case (
                ast.TimeSinceEvent()
                | ast.RecentEventCount()
                | ast.NeedProbability()
                | ast.RelationQuantifier()
                | ast.RankInGroup()
            ):
                yield _describe_function_result(node, self._evaluate_number(node, scope))
            case ast.EndOfYear() | ast.AddMonths():
                yield from self._iter_calendar_clauses(node, scope)
            case ast.TextMatch() | ast.HasValue() if self._facts.space.content_matcher and find_text_operand(node):
                # The text itself is too long, and may be private.
                yield _Clause(f"{node.source_text} is {_PHRASES_BY_TEXT_TRUTH[self._evaluate_truth(node, scope)]}")
            case ast.NumericComparison() if threshold_test := _match_threshold_test(node):
                yield self._describe_threshold_test(threshold_test, self._evaluate_truth(node, scope), scope)
            case _:
                for child in node.children:
                    yield from self._iter_operand_clauses(child, scope)

    def _describe_field(self, field: ast.FieldReference, scope: _SingleRowScope) -> _Clause:
        column = self._evaluator.get_column(field)
        row = int(scope[-1 - field.scope_offset][0])
        value = column[row] if isinstance(column, DictionaryColumn) else float(column[row])
        kind = _ClauseKind.ID_VALUE if ast.is_id_field(field) else _ClauseKind.GENERAL
        return _Clause(f"{field.name} is {_format_value(value, field.type)}", kind)

    def _iter_calendar_clauses(self, node: ast.EndOfYear | ast.AddMonths, scope: _SingleRowScope) -> Iterator[_Clause]:
        """Yield the date at which a period starts and, if it is known, the date at which the period ends."""
        start_node = node.operand.operand if isinstance(node.operand, ast.EndOfYear) else node.operand
        start_clauses = list(self._iter_operand_clauses(start_node, scope))
        if not start_clauses:
            return
        yield from start_clauses
        end_time = self._evaluate_number(node, scope)
        if not np.isnan(end_time):
            yield _Clause(f"{node.source_text or 'the end of the period'} is {format_date(end_time)}")

    def _describe_threshold_test(self, test: _ThresholdTest, truth: int, scope: _SingleRowScope) -> _Clause:
        clause = next(self._iter_operand_clauses(test.operand, scope))
        if truth == UNKNOWN or clause.kind is _ClauseKind.MISSING_EVENT:
            return clause
        phrases = _PHRASES_IF_TRUE if truth == TRUE else _PHRASES_IF_FALSE
        formatted_threshold = _format_value(test.threshold.value, test.threshold.type)
        return clause._replace(threshold_text=f"{phrases[test.operator]} {formatted_threshold}")


class _ThresholdTest(NamedTuple):
    """An ordering comparison of one value with a constant, normalised so that the constant is on the right."""

    operand: ast.Node
    operator: str
    threshold: ast.Constant


def _match_threshold_test(node: ast.NumericComparison) -> _ThresholdTest | None:
    if node.operator not in _MIRRORED_OPERATORS:
        return None
    if isinstance(node.right, ast.Constant):
        test = _ThresholdTest(node.left, node.operator, node.right)
    elif isinstance(node.left, ast.Constant):
        test = _ThresholdTest(node.right, _MIRRORED_OPERATORS[node.operator], node.left)
    else:
        return None
    is_single_value = isinstance(
        test.operand, ast.FieldReference | ast.RankInGroup | ast.TimeSinceEvent | ast.NeedProbability
    )
    return test if is_single_value else None


def _describe_function_result(node: ast.Node, result: float) -> _Clause:
    match node:
        case ast.TimeSinceEvent(action) if np.isnan(result):
            return _Clause(f"never {action}", _ClauseKind.MISSING_EVENT)
        case ast.TimeSinceEvent(action):
            return _Clause(f"{action} {formatting.format_time_ago(result)}")
        case ast.RecentEventCount(action, window_seconds):
            return _Clause(f"{formatting.format_count(result, action)} in {formatting.format_duration(window_seconds)}")
        case ast.NeedProbability(window_seconds) if not np.isnan(result):
            window = formatting.format_duration(window_seconds)
            return _Clause(f"the probability of a use within {window} is {formatting.format_percent(result)}")
    return _Clause(f"{node.source_text} is {_format_value(result, DataType.NUMBER)}")


def _join_clauses(clauses: Iterable[_Clause]) -> str:
    """Join `clauses`, and merge those that state the same value, as in "size is 2 MB, over 1 MB, under 9 MB"."""
    phrases_by_text: dict[str, list[str]] = {}
    for clause in dict.fromkeys(clauses):
        phrases = phrases_by_text.setdefault(clause.text, [clause.text])
        if clause.threshold_text:
            phrases.append(clause.threshold_text)
    return "; ".join(", ".join(phrases) for phrases in phrases_by_text.values())


def format_date(timestamp: float) -> str:
    return formatting.format_timestamp(timestamp)[:_ISO_DATE_LENGTH]


def _format_value(value: object, data_type: DataType) -> str:
    if not isinstance(value, float):
        text = ", ".join(value) if isinstance(value, tuple) else str(value)
        return text or "empty"
    if np.isnan(value):
        return "unknown"
    match data_type:
        case DataType.DURATION:
            return formatting.format_duration(value)
        case DataType.SIZE:
            return formatting.format_size(value)
        case DataType.DATE:
            return format_date(value)
        case DataType.BOOLEAN:
            return "true" if value else "false"
    return f"{value:.3g}" if abs(value) < _MIN_VALUE_WITHOUT_DECIMALS else f"{value:,.0f}"
