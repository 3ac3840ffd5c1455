"""Checks the units of `+`, `-`, `*` and `/` in a condition, and builds their syntax tree nodes."""

from ebbtide.engine.policy import ast
from ebbtide.engine.policy.parser import ConditionError, ParseTree
from ebbtide.engine.policy.typed_expression import LITERAL_HINTS_BY_TYPE, TypedExpression, describe_type
from ebbtide.engine.space.schema import DataType

_NUMBER = DataType.NUMBER
_SIZE = DataType.SIZE
_DURATION = DataType.DURATION
_DATE = DataType.DATE

# Each table maps the types of the left and right operands to the type of the result.
_ADDITIVE_RESULT_TYPES = {
    (_NUMBER, _NUMBER): _NUMBER,
    (_SIZE, _SIZE): _SIZE,
    (_SIZE, _NUMBER): _SIZE,
    (_NUMBER, _SIZE): _SIZE,
    (_DURATION, _DURATION): _DURATION,
    (_DATE, _DURATION): _DATE,
}
_RESULT_TYPES_BY_OPERATOR = {
    "+": _ADDITIVE_RESULT_TYPES | {(_DURATION, _DATE): _DATE},
    "-": _ADDITIVE_RESULT_TYPES | {(_DATE, _DATE): _DURATION},
    "*": {
        (_NUMBER, _NUMBER): _NUMBER,
        (_SIZE, _NUMBER): _SIZE,
        (_NUMBER, _SIZE): _SIZE,
        (_DURATION, _NUMBER): _DURATION,
        (_NUMBER, _DURATION): _DURATION,
    },
    "/": {
        (_NUMBER, _NUMBER): _NUMBER,
        (_SIZE, _NUMBER): _SIZE,
        (_SIZE, _SIZE): _NUMBER,
        (_NUMBER, _SIZE): _NUMBER,
        (_DURATION, _NUMBER): _DURATION,
        (_DURATION, _DURATION): _NUMBER,
    },
}
_CALENDAR_MONTHS_LIMIT = 1_000_000  # a longer duration is computed in seconds, not in calendar months


def build_arithmetic(
    operator: str, left: TypedExpression, right: TypedExpression, tree: ParseTree, source_text: str
) -> TypedExpression:
    """Return the expression `left operator right`, whose source is `tree` and `source_text`.

    Adding whole months or years to a date, or subtracting them, uses calendar months. A product of two constants is
    folded, so that this also applies to `now - 2 * 5y`.

    Raises:
        ConditionError: `operator` is not defined for the types of the operands.
    """
    result_type = _RESULT_TYPES_BY_OPERATOR[operator].get((left.type, right.type))
    if result_type is None:
        is_unit_missing = {left.type, right.type} in ({_NUMBER, _DURATION}, {_NUMBER, _DATE})
        message = f"cannot compute {describe_type(left.type)} {operator} {describe_type(right.type)}"
        raise ConditionError(tree, message, LITERAL_HINTS_BY_TYPE[_DURATION] if is_unit_missing else "")

    if operator == "*" and isinstance(left.node, ast.Constant) and isinstance(right.node, ast.Constant):
        product = ast.Constant(
            left.node.value * right.node.value,
            result_type,
            calendar_months=_multiply_calendar_months(left.node, right.node),
            source_text=source_text,
        )
        return TypedExpression(product, result_type, tree)

    if result_type is _DATE:
        date, duration = (left.node, right.node) if left.type is _DATE else (right.node, left.node)
        if isinstance(duration, ast.Constant) and duration.calendar_months:
            months = duration.calendar_months if operator == "+" else -duration.calendar_months
            return TypedExpression(ast.AddMonths(date, months, source_text=source_text), _DATE, tree)

    return TypedExpression(ast.Arithmetic(operator, left.node, right.node), result_type, tree)


def _multiply_calendar_months(left: ast.Constant, right: ast.Constant) -> int:
    """Return the calendar months of `left * right`, or 0 if the product is not a whole number of months."""
    # At most one factor is a duration, so at most one term is nonzero.
    months = float(left.calendar_months * right.value + right.calendar_months * left.value)
    return int(months) if months.is_integer() and abs(months) < _CALENDAR_MONTHS_LIMIT else 0
