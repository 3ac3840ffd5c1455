"""Checks the operand types of a comparison in a condition, and builds its syntax tree node."""

from collections.abc import Callable
from dataclasses import replace

from ebbtide.engine.policy import ast
from ebbtide.engine.policy.literals import PATH_FIELDS, coerce_constant, extend_to_end_of_day
from ebbtide.engine.policy.parser import ConditionError, ParseTree
from ebbtide.engine.policy.typed_expression import (
    LITERAL_HINTS_BY_TYPE,
    TEXTUAL_TYPES,
    TypedExpression,
    describe_type,
)
from ebbtide.engine.space.path_patterns import PathPattern, expand_like_pattern
from ebbtide.engine.space.schema import LAYERS, DataType

_ORDERING_OPERATORS = ("<", "<=", ">", ">=")


def build_comparison(
    operator: str, left: TypedExpression, right: TypedExpression, operator_tree: ParseTree
) -> ast.Node:
    """Return the node for `left operator right`.

    The caller must rewrite a negated operator as `Not` of the positive one, unless both operands are numeric.

    Raises:
        ConditionError: `operator` is not defined for the types of the operands.
    """
    # The negated operators arrive here only with numeric operands, which both functions reject.
    if operator in ("in", "not in"):
        return _build_membership_test(left, right)
    if operator in ("like", "not like"):
        return _build_glob_match(left, right, operator_tree)

    left = left.coerce_to(right)
    right = right.coerce_to(left)
    if operator in _ORDERING_OPERATORS and (_is_layer_attribute(left.node) or _is_layer_attribute(right.node)):
        left = _convert_to_layer_rank(left)
        right = _convert_to_layer_rank(right)
    if DataType.LIST in (left.type, right.type):
        hint = 'write "word" in tags, or type in ["a", "b"]'
        raise ConditionError(operator_tree, f"'{operator}' cannot compare a list", hint)
    _require_comparable_types(left, right)

    if left.type not in (DataType.TEXT, DataType.BOOLEAN):
        return _build_numeric_comparison(operator, left.node, right.node)
    if operator in _ORDERING_OPERATORS:
        raise ConditionError(operator_tree, f"{left.type} has no order", "use '==', 'in' or 'like'")
    if left.type is DataType.TEXT:
        return ast.TextMatch("==", left.node, right.node)
    return _build_boolean_equality(left.node, right.node)


def build_path_match(
    path_field: ast.Node, patterns: ast.Constant, expand_pattern: Callable[[str], PathPattern]
) -> ast.TextMatch:
    """Return a node that matches `path_field` against the globs of `patterns`, which is a text or a list of texts."""
    pattern_texts = [patterns.value] if isinstance(patterns.value, str) else patterns.value
    path_patterns = tuple(map(expand_pattern, pattern_texts))
    globs = tuple(glob for path_pattern in path_patterns for glob in path_pattern.globs)
    return ast.TextMatch("like", path_field, replace(patterns, value=globs, type=DataType.LIST), path_patterns)


def convert_to_text_list(expression: TypedExpression, coercion_target: TypedExpression | None) -> ast.Node:
    """Convert a constant list to a constant tuple of strings. Return the node of any other `expression` unchanged.

    An item of another type, such as `2019`, becomes its source text. If `coercion_target` is not None, every item is
    coerced to it.
    """
    if not isinstance(expression.node, ast.Constant) or expression.type is not DataType.LIST:
        return expression.node
    items: list[ast.Constant] = list(expression.node.value)
    texts = []
    for item in items:
        text = item if item.type is DataType.TEXT else ast.Constant(item.source_text, DataType.TEXT)
        if coercion_target is not None:
            text = coerce_constant(text, coercion_target.node, coercion_target.type, expression.tree)
        texts.append(text.value)
    return replace(expression.node, value=tuple(texts))


def find_required_events(node: ast.Node) -> tuple[ast.TimeSinceEvent, ...]:
    """Return the `since()` calls in the arithmetic expression `node`."""
    if isinstance(node, ast.Arithmetic):
        return find_required_events(node.left) + find_required_events(node.right)
    return (node,) if isinstance(node, ast.TimeSinceEvent) else ()


def _build_membership_test(item: TypedExpression, container: TypedExpression) -> ast.Node:
    if item.type is DataType.TEXT and container.type is DataType.TEXT:
        return ast.TextMatch("==" if container.is_relation else "within", item.node, container.node)
    if container.type is not DataType.LIST:
        message = f"'in' needs a list, not {describe_type(container.type)}"
        raise ConditionError(container.tree, message, 'as in ext in ["iso", "zip"]')
    if item.type is DataType.TEXT:
        return ast.TextMatch("in", item.node, convert_to_text_list(container, coercion_target=item))
    if not isinstance(container.node, ast.Constant) or item.type is DataType.LIST:
        message = f"cannot search this list for {describe_type(item.type)}"
        raise ConditionError(item.tree, message, 'write "a" in tags or "b" in tags')
    elements = (TypedExpression(element, element.type, container.tree) for element in container.node.value)
    equalities = tuple(build_comparison("==", item, element, container.tree) for element in elements)
    return ast.BooleanOperation("or", equalities)


def _build_glob_match(subject: TypedExpression, patterns: TypedExpression, operator_tree: ParseTree) -> ast.Node:
    if subject.type not in TEXTUAL_TYPES or patterns.type not in TEXTUAL_TYPES:
        raise ConditionError(operator_tree, "'like' needs text on both sides", 'as in name like "*.tmp"')
    is_path = isinstance(subject.node, ast.FieldReference) and subject.node.name in PATH_FIELDS
    if not is_path:
        return ast.TextMatch("like", subject.node, convert_to_text_list(patterns, coercion_target=None))
    patterns_node = convert_to_text_list(patterns.coerce_to(subject), coercion_target=subject)
    if isinstance(patterns_node, ast.Constant):
        return build_path_match(subject.node, patterns_node, expand_like_pattern)
    return ast.TextMatch("like", subject.node, patterns_node)


def _require_comparable_types(left: TypedExpression, right: TypedExpression) -> None:
    """Raise `ConditionError` unless the operands have the same type, or are a size and a plain number."""
    if left.type == right.type or {left.type, right.type} == {DataType.NUMBER, DataType.SIZE}:
        return
    hint = LITERAL_HINTS_BY_TYPE.get(left.type) or LITERAL_HINTS_BY_TYPE.get(right.type, "")
    if not hint and left.type is DataType.TEXT:
        hint = "put text in quotes"
    message = f"cannot compare {describe_type(left.type)} with {describe_type(right.type)}"
    raise ConditionError(right.tree, message, hint)


def _build_numeric_comparison(operator: str, left: ast.Node, right: ast.Node) -> ast.NumericComparison:
    required_events = find_required_events(left) + find_required_events(right)
    if operator in (">=", "<"):
        left = extend_to_end_of_day(left)
    if operator in ("<=", ">"):
        right = extend_to_end_of_day(right)
    if dates := _convert_to_date_operands(difference=left, period=right):
        left, right = dates
    elif dates := _convert_to_date_operands(difference=right, period=left):
        right, left = dates
    return ast.NumericComparison(operator, left, right, required_events)


def _convert_to_date_operands(difference: ast.Node, period: ast.Node) -> tuple[ast.Node, ast.Node] | None:
    """Return replacements for `difference` and `period` that compare dates, so that calendar months apply.

    For example, `now - created > 10y` becomes `now > created + 10y`. Return None unless `difference` subtracts two
    dates and `period` is a constant in whole months.
    """
    if not isinstance(period, ast.Constant) or not period.calendar_months:
        return None
    if not isinstance(difference, ast.Arithmetic) or not _is_date(difference.right):
        return None
    return difference.left, ast.AddMonths(difference.right, period.calendar_months)


def _is_date(node: ast.Node) -> bool:
    if isinstance(node, ast.Constant | ast.FieldReference):
        return node.type is DataType.DATE
    return isinstance(node, ast.Now | ast.EndOfYear | ast.AddMonths)


def _build_boolean_equality(left: ast.Node, right: ast.Node) -> ast.Node:
    if isinstance(left, ast.Constant):
        return right if left.value else ast.Not(right)
    if isinstance(right, ast.Constant):
        return left if right.value else ast.Not(left)
    both_true = ast.BooleanOperation("and", (left, right))
    both_false = ast.BooleanOperation("and", (ast.Not(left), ast.Not(right)))
    return ast.BooleanOperation("or", (both_true, both_false))


def _is_layer_attribute(node: ast.Node) -> bool:
    return isinstance(node, ast.ProposalAttribute) and node.attribute == "layer"


def _convert_to_layer_rank(expression: TypedExpression) -> TypedExpression:
    """Convert a layer name to its rank, so that layers are ordered from the widest to the narrowest."""
    rank: ast.Node
    match expression.node:
        case ast.ProposalAttribute(side, "layer"):
            rank = ast.ProposalAttribute(side, "layer_rank")
        case ast.Constant(layer) if layer in LAYERS:
            rank = ast.Constant(float(LAYERS.index(layer)), DataType.NUMBER)
        case _:
            return expression
    return TypedExpression(rank, DataType.NUMBER, expression.tree)
