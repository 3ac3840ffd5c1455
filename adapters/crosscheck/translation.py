"""Translates a condition into two durable-rules patterns: one matches where it is true, the other where it is false.

If neither pattern matches, the condition is unknown. Negation therefore only swaps the two patterns, which avoids the
defective `none()` operator of durable-rules.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, NamedTuple

from ebbtide.engine.policy import ast
from ebbtide.engine.policy.content_conditions import find_text_operand

type RetePattern = dict[str, Any]

# Three-valued logic, ordered so that max() is disjunction.
FALSE = 0
UNKNOWN = 1
TRUE = 2

# Outside this range, JSON numbers have an exponent, which durable-rules parses incorrectly.
MIN_MAGNITUDE = 1e-4
MAX_MAGNITUDE = 1e15

_RETE_OPERATORS = {"<": "$lt", "<=": "$lte", ">": "$gt", ">=": "$gte", "==": "$eq", "!=": "$neq"}
_NEGATED_OPERATORS = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!=", "!=": "=="}
_MIRRORED_OPERATORS = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "!=": "!="}
_MAX_TRANSLATED_LIST_LENGTH = 5  # membership in a longer list is precomputed
_UNUSED_TEXT_CODE = -1


class UntranslatableConditionError(Exception):
    """durable-rules cannot evaluate a condition. The message gives the reason."""


class AttributeKind(Enum):
    """The number that a fact attribute holds about its node."""

    NUMBER = auto()  # the value of a numeric expression
    TEXT_CODE = auto()  # the code of a text value
    IS_PRESENT = auto()  # 1 if the expression has a value, and 0 if it is missing
    TRUTH = auto()  # FALSE, UNKNOWN or TRUE, precomputed
    # These count the members of a relation by the truth of the quantifier's operand.
    TRUE_COUNT = auto()
    NOT_FALSE_COUNT = auto()
    NOT_TRUE_COUNT = auto()
    FALSE_COUNT = auto()


class FactAttribute(NamedTuple):
    """An attribute of the durable-rules fact that represents a thing."""

    kind: AttributeKind
    node: ast.Node


class PatternPair(NamedTuple):
    when_true: RetePattern
    when_false: RetePattern


@dataclass
class ConditionTranslator:
    """Translates conditions, and records what the facts must contain for the patterns to be evaluated.

    Attributes:
        attribute_names: The name under which the patterns read each attribute.
        text_codes: A number for each string. Strings are sent as numbers because durable-rules compares only hashes.
    """

    attribute_names: dict[FactAttribute, str] = field(default_factory=dict)
    text_codes: dict[str, int] = field(default_factory=dict)

    def translate_condition(self, node: ast.Node) -> PatternPair:
        """Return the patterns for `node`, and add the attributes that they read to `attribute_names`.

        Raises:
            UntranslatableConditionError: durable-rules cannot express the condition.
        """
        match node:
            case ast.BooleanOperation(operator, operands):
                true_patterns, false_patterns = zip(*map(self.translate_condition, operands), strict=True)
                if operator == "and":
                    return PatternPair(_build_conjunction(*true_patterns), _build_disjunction(*false_patterns))
                return PatternPair(_build_disjunction(*true_patterns), _build_conjunction(*false_patterns))
            case ast.Not(operand):
                patterns = self.translate_condition(operand)
                return PatternPair(when_true=patterns.when_false, when_false=patterns.when_true)
            case ast.RelationQuantifier():
                return self._translate_quantifier(node)
            case ast.NumericComparison():
                return self._translate_comparison(node)
            case ast.TextMatch("==" | "in", ast.FieldReference() | ast.ProposalAttribute(), ast.Constant(value)):
                texts = [value] if isinstance(value, str) else value
                if len(texts) <= _MAX_TRANSLATED_LIST_LENGTH and not find_text_operand(node):
                    return self._translate_membership(node.left, texts)
        return PatternPair(
            when_true=self._build_test(AttributeKind.TRUTH, node, "==", TRUE),
            when_false=self._build_test(AttributeKind.TRUTH, node, "==", FALSE),
        )

    def encode_text(self, text: str) -> int:
        """Return the code of `text`, assigning a new one if necessary."""
        return self.text_codes.setdefault(text, len(self.text_codes))

    def _translate_quantifier(self, node: ast.RelationQuantifier) -> PatternPair:
        """Translate `any(...)` or `all(...)`. Both are false for an empty relation."""
        _require_translatable_quantifier(node)
        any_member_is_true = self._build_test(AttributeKind.TRUE_COUNT, node, ">", 0)
        all_members_are_false = self._build_test(AttributeKind.NOT_FALSE_COUNT, node, "==", 0)
        if node.quantifier == "any":
            return PatternPair(when_true=any_member_is_true, when_false=all_members_are_false)
        all_members_are_true = self._build_test(AttributeKind.NOT_TRUE_COUNT, node, "==", 0)
        any_member_is_false = self._build_test(AttributeKind.FALSE_COUNT, node, ">", 0)
        return PatternPair(
            when_true=_build_conjunction(any_member_is_true, all_members_are_true),
            when_false=_build_disjunction(all_members_are_false, any_member_is_false),
        )

    def _translate_membership(self, text_node: ast.Node, texts: Sequence[str]) -> PatternPair:
        """Translate the condition that the value of `text_node` equals one of `texts`."""
        codes = [self.encode_text(text) for text in texts] or [_UNUSED_TEXT_CODE]
        equality_tests = [self._build_test(AttributeKind.TEXT_CODE, text_node, "==", code) for code in codes]
        inequality_tests = [self._build_test(AttributeKind.TEXT_CODE, text_node, "!=", code) for code in codes]
        return PatternPair(_build_disjunction(*equality_tests), _build_conjunction(*inequality_tests))

    def _translate_comparison(self, node: ast.NumericComparison) -> PatternPair:
        expression, operator, bound = _normalize_comparison(node)
        for descendant in expression.walk():
            if isinstance(descendant, ast.RelationQuantifier) and descendant.quantifier == "count":
                _require_translatable_quantifier(descendant)
                if descendant is not expression and descendant in (node.left, node.right):
                    raise UntranslatableConditionError("it compares a count with something other than a constant")
        if bound and not MIN_MAGNITUDE < abs(bound) < MAX_MAGNITUDE:
            raise UntranslatableConditionError(f"durable-rules parses numbers like {bound:g} incorrectly")

        when_true = self._build_bound_test(expression, operator, bound)
        when_negation_is_true = self._build_bound_test(expression, _NEGATED_OPERATORS[operator], bound)
        # A comparison is also false for a thing that never had one of the events that it requires.
        missing_event_tests = [
            self._build_test(AttributeKind.IS_PRESENT, event_node, "==", 0) for event_node in node.required_events
        ]
        return PatternPair(when_true, _build_disjunction(when_negation_is_true, *missing_event_tests))

    def _build_bound_test(self, expression: ast.Node, operator: str, bound: float) -> RetePattern:
        """Return a pattern that matches where `expression operator bound` is certainly true."""
        if isinstance(expression, ast.RelationQuantifier):
            return self._build_count_test(expression, operator, bound)
        return _build_conjunction(
            self._build_test(AttributeKind.IS_PRESENT, expression, "==", 1),
            self._build_test(AttributeKind.NUMBER, expression, operator, bound),
        )

    def _build_count_test(self, node: ast.RelationQuantifier, operator: str, bound: float) -> RetePattern:
        """Return a pattern that matches where the comparison holds regardless of the members that are unknown."""
        match operator:
            case "==":
                return _build_conjunction(
                    self._build_count_test(node, ">=", bound), self._build_count_test(node, "<=", bound)
                )
            case "!=":
                return _build_disjunction(
                    self._build_count_test(node, ">", bound), self._build_count_test(node, "<", bound)
                )
            case ">" | ">=":
                return self._build_test(AttributeKind.TRUE_COUNT, node, operator, bound)
            case _:
                return self._build_test(AttributeKind.NOT_FALSE_COUNT, node, operator, bound)

    def _build_test(self, kind: AttributeKind, node: ast.Node, operator: str, value: float) -> RetePattern:
        """Return a pattern that compares one attribute with `value`, and register that attribute."""
        attribute_name = self.attribute_names.setdefault(FactAttribute(kind, node), f"a{len(self.attribute_names)}")
        operands = {attribute_name: float(value)}
        return operands if operator == "==" else {_RETE_OPERATORS[operator]: operands}


class _BoundComparison(NamedTuple):
    expression: ast.Node
    operator: str
    bound: float


def _normalize_comparison(node: ast.NumericComparison) -> _BoundComparison:
    """Rewrite `node` so that its right side is a constant."""
    if isinstance(node.left, ast.Constant):
        return _BoundComparison(node.right, _MIRRORED_OPERATORS[node.operator], node.left.value)
    if isinstance(node.right, ast.Constant):
        return _BoundComparison(node.left, node.operator, node.right.value)
    return _BoundComparison(ast.Arithmetic("-", node.left, node.right), node.operator, 0.0)


def _require_translatable_quantifier(node: ast.RelationQuantifier) -> None:
    """Raise `UntranslatableConditionError` unless the operand is translatable and reads only the member."""
    if not node.is_uncorrelated:
        raise UntranslatableConditionError("it compares the fields of two things, which requires a join")
    ConditionTranslator().translate_condition(node.operand)


def _build_conjunction(*patterns: RetePattern) -> RetePattern:
    return _combine_patterns("$and", patterns)


def _build_disjunction(*patterns: RetePattern) -> RetePattern:
    return _combine_patterns("$or", patterns)


def _combine_patterns(rete_operator: str, patterns: Sequence[RetePattern]) -> RetePattern:
    """Join `patterns` with `rete_operator`, flattening nested uses of the same operator."""
    operands = [operand for pattern in patterns for operand in pattern.get(rete_operator, [pattern])]
    return {rete_operator: operands} if len(operands) > 1 else operands[0]
