"""Parses the literals and parameters of the rule language, and coerces them to the operand they are compared with."""

import re
from contextlib import suppress
from dataclasses import replace

from ebbtide.engine.errors import format_suggestion
from ebbtide.engine.policy.ast import Constant, FieldReference, Node, ProposalAttribute
from ebbtide.engine.policy.errors import RuleSetValueError
from ebbtide.engine.policy.parser import ConditionError, ParseTree
from ebbtide.engine.space.cell_parser import normalize_extension
from ebbtide.engine.space.home_directory import expand_home_directory
from ebbtide.engine.space.quantities import parse_date_value, parse_quantity
from ebbtide.engine.space.schema import LAYERS, SECONDS_PER_DAY, THING_KINDS, VALUES_BY_SLOT, DataType

PATH_FIELDS = ("id", "path")

_CHOICES_BY_FIELD = {**VALUES_BY_SLOT, "kind": THING_KINDS}
_CHOICES_BY_PROPOSAL_ATTRIBUTE = {
    "layer": LAYERS,
    "outcome": tuple(value for values in VALUES_BY_SLOT.values() for value in values),
}
_ESCAPE_SEQUENCE_PATTERN = re.compile(r"""\\(["'\\])""")
_DATE_PREFIX_PATTERN = re.compile(r"\d{4}-\d\d?-\d\d?($|[T ])")
_CALENDAR_DURATION_PATTERN = re.compile(r"(?P<amount>\d{1,4}(?:\.\d+)?)\s*(?:(?P<year_unit>y|years?)|mo|months?)")
_MONTHS_PER_YEAR = 12
_TIME_RESOLUTION_SECONDS = 0.001


def parse_literal(tree: ParseTree) -> Constant:
    """Convert a `date`, `quantity` or `string` parse tree into a constant.

    Raises:
        ConditionError: The date, the number or the unit is invalid.
    """
    text = str(tree.children[0])
    try:
        if tree.data == "date":
            return Constant(parse_date_value(text), DataType.DATE, source_text=text)
        if tree.data == "quantity":
            return _parse_quantity_constant(text)
    except ValueError as error:
        raise ConditionError(tree, str(error)) from None
    unquoted_text = _ESCAPE_SEQUENCE_PATTERN.sub(r"\1", text[1:-1])
    return Constant(unquoted_text, DataType.TEXT, source_text=text)


def parse_parameter(name: str, raw_value: object) -> Constant:
    """Parse a parameter as a list, a boolean, a date or a number with an optional unit, or otherwise as text.

    Raises:
        RuleSetValueError: `raw_value` is neither a string nor a list, or has the form of a date but is invalid.
    """
    if isinstance(raw_value, list):
        items = tuple(parse_parameter(str(item), item) for item in raw_value)
        constant = Constant(items, DataType.LIST)
    elif isinstance(raw_value, str):
        constant = _parse_scalar(raw_value)
    else:
        raise RuleSetValueError(f"parameter '{name}' needs a number, a date, a text or a list")
    return replace(constant, is_param=True, source_text=name)


def parse_boolean(text: str) -> Constant | None:
    """Return the constant for `true` or `false` in any letter case, or None for any other `text`."""
    if text.lower() not in ("true", "false"):
        return None
    return Constant(float(text.lower() == "true"), DataType.BOOLEAN)


def _parse_scalar(text: str) -> Constant:
    if boolean := parse_boolean(text):
        return boolean
    if _DATE_PREFIX_PATTERN.match(text):
        try:
            return Constant(parse_date_value(text), DataType.DATE)
        except ValueError as error:
            raise RuleSetValueError(str(error)) from None
    with suppress(ValueError):
        return _parse_quantity_constant(text)
    return Constant(text, DataType.TEXT)


def _parse_quantity_constant(text: str) -> Constant:
    data_type, number = parse_quantity(text)
    return Constant(number, data_type, calendar_months=_parse_calendar_months(text), source_text=text)


def _parse_calendar_months(text: str) -> int:
    """Return the months in a duration such as `18mo` or `1.5y`, or 0 if `text` is not a whole number of months."""
    match = _CALENDAR_DURATION_PATTERN.fullmatch(text.strip().lower())
    if not match:
        return 0
    months = float(match["amount"])
    if match["year_unit"]:
        months *= _MONTHS_PER_YEAR
    return int(months) if months.is_integer() else 0


def extend_to_end_of_day(node: Node) -> Node:
    """Move a date constant that has no time to the end of its day, so that `<= 2020-12-31` includes that day."""
    if not isinstance(node, Constant) or node.type is not DataType.DATE:
        return node
    has_time_of_day = node.value % SECONDS_PER_DAY != 0 or ":" in node.source_text
    if has_time_of_day:
        return node
    return replace(node, value=node.value + SECONDS_PER_DAY - _TIME_RESOLUTION_SECONDS)


def coerce_constant(constant: Constant, target: Node, target_type: DataType, location: ParseTree) -> Constant:
    """Convert `constant` to the representation of `target`, the operand that it is compared with.

    Raises:
        ConditionError: `target` has a fixed set of values that excludes `constant`. The error points at `location`.
    """
    if constant.type is DataType.NUMBER and constant.value == 0 and target_type is DataType.DURATION:
        return replace(constant, type=DataType.DURATION)
    if constant.type is not DataType.TEXT:
        return constant
    if target_type is DataType.DATE:
        with suppress(ValueError):
            return replace(constant, value=parse_date_value(constant.value), type=DataType.DATE)
    match target:
        case FieldReference(name) if name in PATH_FIELDS:
            return replace(constant, value=expand_home_directory(constant.value))
        case FieldReference("ext"):
            return replace(constant, value=normalize_extension(constant.value))
        case FieldReference(name) if name in _CHOICES_BY_FIELD:
            _validate_choice(name, constant.value, _CHOICES_BY_FIELD[name], location)
        case ProposalAttribute(attribute=name) if name in _CHOICES_BY_PROPOSAL_ATTRIBUTE:
            _validate_choice(name, constant.value, _CHOICES_BY_PROPOSAL_ATTRIBUTE[name], location)
    return constant


def _validate_choice(name: str, value: str, choices: tuple[str, ...], location: ParseTree) -> None:
    """Raise `ConditionError` unless `value` is one of `choices` or is empty, which means unset."""
    if value and value not in choices:
        raise ConditionError(location, f"{name} is never '{value}'", format_suggestion(value, choices))
