"""Evaluates conditions on columns, in three-valued logic."""

import operator
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from ebbtide.engine.policy import ast
from ebbtide.engine.policy.content_conditions import TextTest, evaluate_on_content, find_text_operand
from ebbtide.engine.space import date_math
from ebbtide.engine.space.columns import (
    ALL_ROWS,
    Column,
    DictionaryColumn,
    IntColumn,
    Mask,
    RowIndices,
    RowSelector,
)
from ebbtide.engine.space.facts import Facts
from ebbtide.engine.space.globs import TextBatch, compile_globs
from ebbtide.engine.space.incremental_cache import take_rows
from ebbtide.engine.space.schema import TEXT_FIELD, DataType

# With this encoding, `and` is the minimum, `or` is the maximum, and `not x` is `TRUE - x`.
FALSE = np.int8(0)
UNKNOWN = np.int8(1)
TRUE = np.int8(2)

type TruthColumn = IntColumn  # FALSE, UNKNOWN or TRUE for each row

# The rows of a rule's subjects, followed by the rows of the members in each enclosing quantifier. All are aligned.
RowScope = tuple[RowSelector, ...]

_MAX_CACHED_GLOB_MATCHES = 32  # each cache entry holds a copy of its column
_HIGH_CARDINALITY_FIELDS = ("id", "name", "path", TEXT_FIELD)
# A quantifier evaluates its operand on all rows if it has more than `row_count // divisor + base` members.
_FULL_SCAN_ROW_DIVISOR = 16
_FULL_SCAN_BASE_MEMBER_COUNT = 64
_ARITHMETIC_OPERATORS = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide}


class _MemberTruths(NamedTuple):
    """The truth of a quantifier's operand, with one entry for each edge of the relation."""

    owner_indices: RowIndices  # the index of the edge's source within the rows of the scope
    truths: TruthColumn


class Evaluator:
    """Evaluates conditions against the facts and against the marks and slots that have been computed so far.

    A method that returns `Any` returns an array with one entry per row, or a scalar that applies to all rows.
    """

    def __init__(self, facts: Facts) -> None:
        self.facts = facts
        self.mark_truths: dict[str, TruthColumn] = {}
        self.slot_columns: dict[str, Column] = {}
        self.proposals: dict[str, Mapping[str, Any]] = {}  # the attributes of "this" and "other" in a meta-rule
        self._text_batches_by_field: dict[str, TextBatch] = {}
        self._glob_match_count = 0

    def evaluate_condition(self, condition: ast.Node, rows: RowSelector = ALL_ROWS) -> TruthColumn:
        """Return the truth of `condition` for each of `rows`."""
        scope = (rows,)
        return self._broadcast_truth(self.evaluate_truth(condition, scope), scope)

    def evaluate_truth(self, node: ast.Node, scope: RowScope) -> Any:
        """Return the truth of the boolean `node` in `scope`."""
        match node:
            case ast.MarkReference(name, scope_offset):
                return self.mark_truths[name][scope[-1 - scope_offset]]
            case ast.BooleanOperation():
                return self._evaluate_boolean_operation(node, scope)
            case ast.RelationQuantifier() if self.facts.space.cache.is_enabled and _is_cacheable(node, scope):
                # The policies of a backtest have most of their quantifiers in common.
                return self.facts.get_or_compute(node, lambda: self._evaluate_quantifier(node, scope))
            case ast.RelationQuantifier():
                return self._evaluate_quantifier(node, scope)
            case ast.NumericComparison():
                return self._evaluate_numeric_comparison(node, scope)
            case ast.Not(operand):
                return TRUE - self.evaluate_truth(operand, scope)
            case ast.TextMatch() | ast.HasValue() if self.facts.space.content_matcher and find_text_operand(node):
                return self._evaluate_content_condition(node, scope)
            case ast.TextMatch():
                return _convert_mask_to_truth(self._evaluate_text_match(node, scope))
            case ast.HasValue(field):
                return _convert_mask_to_truth(self._mask_has_value(field, scope))
        boolean_values = self.evaluate_number(node, scope)  # 1, 0, or NaN if missing
        return _encode_truth(is_true=np.equal(boolean_values, 1), is_false=np.equal(boolean_values, 0))

    def evaluate_number(self, node: ast.Node, scope: RowScope) -> Any:
        """Return the value of `node` in `scope`. An unknown value is NaN."""
        match node:
            case ast.Constant(value):
                return value
            case ast.FieldReference(scope_offset=scope_offset):
                column = self.get_column(node)
                assert not isinstance(column, DictionaryColumn)
                return column[scope[-1 - scope_offset]]
            case ast.Now():
                return self.facts.now
            case ast.ProposalAttribute(side, attribute):
                return self.proposals[side][attribute]
            case ast.TimeSinceEvent(action, scope_offset):
                return self.facts.now - self.facts.get_last_event_times(action)[scope[-1 - scope_offset]]
            case ast.RecentEventCount(action, window_seconds, scope_offset):
                return self.facts.count_recent_events(action, window_seconds)[scope[-1 - scope_offset]]
            case ast.NeedProbability(window_seconds, scope_offset):
                return self.facts.get_need_probabilities(window_seconds)[scope[-1 - scope_offset]]
            case ast.RankInGroup(field, group, scope_offset):
                group_key = group if isinstance(group, str) else (group.name, group.type)
                return self.facts.get_ranks((field.name, field.type), group_key)[scope[-1 - scope_offset]]
            case ast.EndOfYear() | ast.AddMonths():
                return self._evaluate_calendar_operation(node, scope)
            case ast.Arithmetic():
                return self._evaluate_arithmetic(node, scope)
        min_count, max_count = self.evaluate_bounds(node, scope)  # only `count()` remains
        return np.where(min_count == max_count, min_count, np.nan)

    def evaluate_bounds(self, node: ast.Node, scope: RowScope) -> tuple[Any, Any]:
        """Return the lower and upper bounds of `node`. They differ only for a `count()` with unknown members."""
        if not isinstance(node, ast.RelationQuantifier):
            value = self.evaluate_number(node, scope)
            return value, value
        owner_indices, truths = self._evaluate_members(node, scope)
        row_count = self._count_rows(scope)
        min_count = np.bincount(owner_indices[truths == TRUE], minlength=row_count)
        max_count = np.bincount(owner_indices[truths != FALSE], minlength=row_count)
        return min_count, max_count

    def get_column(self, field: ast.FieldReference) -> Column:
        if isinstance(field, ast.SlotReference):
            return self.slot_columns[field.name]
        return self.facts.get_column(field.name, field.type)

    def _count_rows(self, scope: RowScope) -> int:
        return self.facts.row_count if isinstance(scope[0], slice) else len(scope[0])

    def _broadcast_truth(self, truth: Any, scope: RowScope) -> TruthColumn:
        if isinstance(truth, np.ndarray) and truth.ndim:
            return truth
        return np.full(self._count_rows(scope), truth, np.int8)

    def _mask_has_value(self, field: ast.FieldReference, scope: RowScope) -> Mask:
        column = self.get_column(field)
        rows = scope[-1 - field.scope_offset]
        if isinstance(column, DictionaryColumn):
            return column.map_to_array(bool, rows)
        return ~np.isnan(column[rows])

    def _evaluate_calendar_operation(self, node: ast.EndOfYear | ast.AddMonths, scope: RowScope) -> Any:
        timestamps = self.evaluate_number(node.operand, scope)
        if isinstance(node, ast.AddMonths):
            return date_math.add_months(timestamps, node.months)
        return date_math.get_year_end(timestamps)

    def _evaluate_arithmetic(self, node: ast.Arithmetic, scope: RowScope) -> Any:
        """Return the result of `node`, with NaN for an overflow or a division by zero."""
        apply_operator = _ARITHMETIC_OPERATORS[node.operator]
        with np.errstate(all="ignore"):
            result = apply_operator(self.evaluate_number(node.left, scope), self.evaluate_number(node.right, scope))
        return np.where(np.isfinite(result), result, np.nan)

    def _evaluate_boolean_operation(self, node: ast.BooleanOperation, scope: RowScope) -> Any:
        is_conjunction = node.operator == "and"
        combine = np.minimum if is_conjunction else np.maximum
        short_circuit_truth = FALSE if is_conjunction else TRUE
        result: Any = TRUE - short_circuit_truth
        for operand in node.operands:
            # Text matching costs one Python call per distinct value, so restrict it to the undecided rows.
            if isinstance(scope[0], slice) and result.ndim and _is_expensive_text_match(operand):
                undecided_rows = np.flatnonzero(result != short_circuit_truth)
                if len(undecided_rows) < len(result) // 2:
                    truth = self.evaluate_truth(operand, (undecided_rows,))
                    result[undecided_rows] = combine(result[undecided_rows], truth)
                    continue
            truth = self.evaluate_truth(operand, scope)
            if np.ndim(truth) > result.ndim:
                # `combine` is ten times slower with a scalar and an array than with two arrays.
                result = np.full_like(truth, result)
            result = combine(result, truth)
            if not np.ndim(result) and result == short_circuit_truth:  # for example, a parameter disables the rule
                break
        return result

    def _evaluate_quantifier(self, node: ast.RelationQuantifier, scope: RowScope) -> TruthColumn:
        """Evaluate `any` or `all`. Both are false for a thing whose relation has no members."""
        owner_indices, truths = self._evaluate_members(node, scope)
        result = np.zeros(self._count_rows(scope), np.int8)
        if node.quantifier == "all":
            result[owner_indices] = TRUE
        result[owner_indices.compress(truths == UNKNOWN)] = UNKNOWN
        short_circuit_truth = FALSE if node.quantifier == "all" else TRUE
        result[owner_indices.compress(truths == short_circuit_truth)] = short_circuit_truth
        return result

    def _evaluate_members(self, node: ast.RelationQuantifier, scope: RowScope) -> _MemberTruths:
        owner_rows = scope[-1 - node.scope_offset]
        owner_indices, member_rows = self.facts.get_edges(node.relation).get_outgoing_edges(owner_rows)
        full_scan_threshold = self.facts.row_count // _FULL_SCAN_ROW_DIVISOR + _FULL_SCAN_BASE_MEMBER_COUNT
        if not node.is_uncorrelated:
            outer_scope = (owner_indices if isinstance(rows, slice) else rows[owner_indices] for rows in scope)
            member_scope = (*outer_scope, member_rows)
            truths = self._broadcast_truth(self.evaluate_truth(node.operand, member_scope), member_scope)
        elif len(member_rows) > full_scan_threshold:
            truths = self.evaluate_condition(node.operand).take(member_rows)
        else:
            truths = self.evaluate_condition(node.operand, member_rows)
        return _MemberTruths(owner_indices, truths)

    def _evaluate_numeric_comparison(self, node: ast.NumericComparison, scope: RowScope) -> Any:
        left_min, left_max = self.evaluate_bounds(node.left, scope)
        right_min, right_max = self.evaluate_bounds(node.right, scope)
        # If an operand is NaN, neither `is_true` nor `is_false` holds, and the result is unknown.
        match node.operator:
            case "<":
                truth = _encode_truth(np.less(left_max, right_min), np.greater_equal(left_min, right_max))
            case "<=":
                truth = _encode_truth(np.less_equal(left_max, right_min), np.greater(left_min, right_max))
            case ">":
                truth = _encode_truth(np.greater(left_min, right_max), np.less_equal(left_max, right_min))
            case ">=":
                truth = _encode_truth(np.greater_equal(left_min, right_max), np.less(left_max, right_min))
            case _:
                is_equal = np.equal(left_min, right_max) & np.equal(left_max, right_min)
                is_unequal = np.less(left_max, right_min) | np.greater(left_min, right_max)
                if node.operator == "==":
                    truth = _encode_truth(is_true=is_equal, is_false=is_unequal)
                else:
                    truth = _encode_truth(is_true=is_unequal, is_false=is_equal)
        for time_since_event in node.required_events:
            has_event = ~np.isnan(self.evaluate_number(time_since_event, scope))
            truth = restrict_truth(truth, has_event)
        return truth

    def _evaluate_content_condition(self, node: ast.TextMatch | ast.HasValue, scope: RowScope) -> TruthColumn:
        """Evaluate a test of the field `text`. It is unknown for a file whose text is unread or withheld."""
        field = find_text_operand(node)
        assert field is not None
        test = None
        if isinstance(node, ast.HasValue):
            stored_matches = self._mask_has_value(field, scope)
        else:
            stored_matches = self._evaluate_text_match(node, scope)
            is_text_left = node.left is field
            operand, operand_rows = self._get_text_operand(node.right if is_text_left else node.left, scope)
            if isinstance(operand, DictionaryColumn):
                operand = DictionaryColumn(operand.codes[operand_rows], operand.dictionary)
            test = TextTest(node.operator, _TEXT_PREDICATES_BY_OPERATOR[node.operator], operand, is_text_left)
        rows = np.arange(self.facts.row_count)[scope[-1 - field.scope_offset]]
        results = evaluate_on_content(self.facts, rows, stored_matches, test)
        return _encode_truth(is_true=results == 1, is_false=results == 0)

    def _evaluate_text_match(self, node: ast.TextMatch, scope: RowScope) -> Any:
        """Return a boolean mask or scalar. A text match is never unknown, because a missing text is empty."""
        predicate = _TEXT_PREDICATES_BY_OPERATOR[node.operator]
        left, left_rows = self._get_text_operand(node.left, scope)
        right, right_rows = self._get_text_operand(node.right, scope)
        if isinstance(left, DictionaryColumn) and isinstance(right, DictionaryColumn):
            return np.fromiter(map(predicate, left.decode(left_rows), right.decode(right_rows), strict=True), bool)
        if isinstance(right, DictionaryColumn):
            return right.map_to_array(lambda text: predicate(left, text), right_rows)
        if not isinstance(left, DictionaryColumn):
            return np.bool_(predicate(left, right))
        if ast.is_id_field(node.left) and (canonical_rows := self.facts.canonical_rows) is not None:
            # Things that are `same_as` each other, such as the addresses of one person, match by any of their ids.
            id_match_mask = self._match_column(node, left, ALL_ROWS, right)
            canonical_match_mask = np.zeros(self.facts.row_count, bool)
            canonical_match_mask[canonical_rows[id_match_mask]] = True
            return canonical_match_mask[canonical_rows[left_rows]]
        return self._match_column(node, left, left_rows, right)

    def _get_text_operand(self, node: ast.Node, scope: RowScope) -> tuple[Any, RowSelector]:
        """Return the column or constant that `node` evaluates to, and the rows to read from it."""
        if isinstance(node, ast.FieldReference):
            return self.get_column(node), scope[-1 - node.scope_offset]
        return self.evaluate_number(node, scope), ALL_ROWS

    def _match_column(self, node: ast.TextMatch, column: DictionaryColumn, rows: RowSelector, constant: Any) -> Mask:
        """Evaluate `node` for `rows`, where `column` is its left operand and `constant` its right operand."""
        if node.operator == "like" and isinstance(node.left, ast.FieldReference) and node.left.type is DataType.TEXT:
            return self._match_globs(node.left.name, column, rows, constant)
        if node.operator in ("==", "in"):
            accepted_values = frozenset([constant] if node.operator == "==" else constant)
            return column.map_to_array(accepted_values.__contains__, rows)
        predicate = _TEXT_PREDICATES_BY_OPERATOR[node.operator]
        return column.map_to_array(lambda text: predicate(text, constant), rows)

    def _match_globs(
        self, field_name: str, column: DictionaryColumn, rows: RowSelector, patterns: str | tuple[str, ...]
    ) -> Mask:
        """Return which `rows` of `column` match any of `patterns`."""

        def match_texts(texts: list[str]) -> Mask:
            return compile_globs(patterns).match_all(TextBatch(texts))

        cache = self.facts.space.cache
        distinct_texts = column.dictionary.values
        self._glob_match_count += 1
        if cache.is_enabled and self._glob_match_count <= _MAX_CACHED_GLOB_MATCHES:
            cache_key = ("like", field_name, patterns)
            is_match_by_code = cache.get_by_row(
                cache_key, [distinct_texts], lambda codes: match_texts(take_rows(distinct_texts, codes))
            )
        elif len(column.codes[rows]) < len(distinct_texts):
            return match_texts(column.decode(rows))
        else:
            if field_name not in self._text_batches_by_field:
                self._text_batches_by_field[field_name] = TextBatch(distinct_texts)
            is_match_by_code = compile_globs(patterns).match_all(self._text_batches_by_field[field_name])
        return is_match_by_code.take(column.codes[rows])


# The next three functions use arithmetic on booleans, because it is vectorised and has no branches.


def restrict_truth(truth: Any, mask: Any) -> Any:
    """Return `truth` where `mask` is set, and FALSE elsewhere."""
    return truth * mask


def _convert_mask_to_truth(mask: Any) -> Any:
    return mask * TRUE


def _encode_truth(is_true: Any, is_false: Any) -> Any:
    """Return TRUE where `is_true` is set, FALSE where `is_false` is set, and UNKNOWN where neither is."""
    return UNKNOWN + is_true - is_false


def _is_cacheable(node: ast.Node, scope: RowScope) -> bool:
    """Return whether `node` is evaluated for all rows and reads only facts, so that policies can share its result."""
    if len(scope) != 1 or scope[0] is not ALL_ROWS:
        return False
    return not any(
        isinstance(descendant, ast.MarkReference | ast.SlotReference | ast.ProposalAttribute)
        for descendant in node.walk()
    )


def _is_expensive_text_match(node: ast.Node) -> bool:
    """Return whether `node` reads a text field that is distinct in most rows, and has no quantifier."""
    descendants = list(node.walk())
    if any(isinstance(descendant, ast.RelationQuantifier) for descendant in descendants):
        return False
    return any(
        isinstance(descendant, ast.FieldReference) and descendant.name in _HIGH_CARDINALITY_FIELDS
        for descendant in descendants
    )


def _is_list_member(item: str, items: str | tuple[str, ...]) -> bool:
    return item in tuple(items)  # an unset list is the empty string, for which `in` would test for a substring


def _is_substring(substring: str, text: str) -> bool:
    return bool(substring) and substring in text


def _is_glob_match(value: str | tuple[str, ...], patterns: str | tuple[str, ...]) -> bool:
    """Return whether the text `value`, or any item of the list `value`, matches. An unset value never matches."""
    texts = [value] if value and isinstance(value, str) else value
    return any(map(compile_globs(patterns).is_match, texts))


_TEXT_PREDICATES_BY_OPERATOR: dict[str, Callable[[Any, Any], bool]] = {
    "==": operator.eq,
    "in": _is_list_member,
    "within": _is_substring,
    "like": _is_glob_match,
}
