"""Parses option values, so that all commands accept the same formats and report the same errors.

The engine is imported inside the functions, so that help and completion do not load it.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Literal

import click

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

_DEFAULT_MAX_INTEGER = 10**9


class _ParsedType(click.ParamType[object]):
    """A type whose error message says that the option takes `description`.

    `parse_value` rejects a text by returning None or raising `ValueError`.
    """

    def __init__(self, placeholder: str, description: str, parse_value: Callable[[str], object]) -> None:
        self.name = placeholder
        self._description = description
        self._parse_value = parse_value

    def convert(self, value: Any, parameter: click.Parameter | None, context: click.Context | None) -> object:
        if context and context.resilient_parsing:  # completion needs no value, and must not load the engine
            return value
        with suppress(ValueError):
            if (parsed_value := self._parse_value(str(value))) is not None:
                return parsed_value
        raise click.BadParameter(f"takes {self._description}, not {value!r}", context, parameter)


class _TimestampType(click.ParamType[object]):
    """A date or time, as seconds since the epoch."""

    name = "time"

    def convert(self, value: Any, parameter: click.Parameter | None, context: click.Context | None) -> object:
        if context and context.resilient_parsing:
            return value
        from ebbtide.engine.space.quantities import parse_date_value

        try:
            return parse_date_value(value)
        except ValueError as error:
            self.fail(f"takes a date, and {error}", parameter, context)


class _PathType(click.ParamType[str]):
    """Text that the shell completes as a path. Unlike `click.Path`, it checks nothing, as it may also be an id."""

    def __init__(self, placeholder: str, completion_type: Literal["file", "dir"]) -> None:
        self.name = placeholder
        self._completion_type = completion_type

    def shell_complete(self, context: click.Context, _: click.Parameter, incomplete: str) -> list[CompletionItem]:
        from click.shell_completion import CompletionItem

        return [CompletionItem(incomplete, type=self._completion_type)]


class SuggestedName(click.ParamType[str]):
    """Any text. The shell completes it from `suggestions`."""

    name = "name"

    def __init__(self, suggestions: Sequence[str]) -> None:
        self.suggestions = suggestions

    def shell_complete(self, context: click.Context, _: click.Parameter, incomplete: str) -> list[CompletionItem]:
        from click.shell_completion import CompletionItem

        return [CompletionItem(name) for name in self.suggestions if name.startswith(incomplete)]


class Choice(click.Choice[str]):
    """One of `choices`, in any letter case."""

    def __init__(self, *choices: str) -> None:
        super().__init__(choices, case_sensitive=False)

    def get_invalid_choice_message(self, value: Any, ctx: click.Context | None) -> str:
        if ctx and ctx.resilient_parsing:
            return ""
        from ebbtide.engine.errors import format_suggestion

        return f"does not take {value!r}; {format_suggestion(value, self.choices)}"


def create_integer_type(minimum: int = 1, maximum: int | None = None) -> click.ParamType[object]:
    """Return the type of an integer from `minimum` to `maximum`, both inclusive."""

    def parse_integer(text: str) -> int | None:
        value = int(text)
        return value if minimum <= value <= (maximum or _DEFAULT_MAX_INTEGER) else None

    upper_bound_text = f"to {maximum:,}" if maximum else "up"
    return _ParsedType("n", f"a whole number from {minimum} {upper_bound_text}", parse_integer)


def _parse_quantity(text: str, expected_type: str) -> float | None:
    """Return the quantity in `text`, or None if it is negative or not of `expected_type`."""
    from ebbtide.engine.space.quantities import parse_quantity

    actual_type, value = parse_quantity(text)
    return value if actual_type == expected_type and value >= 0 else None


def _parse_fraction(text: str) -> float | None:
    value = _parse_quantity(text, "number")
    return value if value is not None and value <= 1 else None


def _parse_count_or_fraction(text: str) -> int | float | None:
    """Return an `int` for a count of items, or a `float` for a fraction of them."""
    digits = text.strip().replace(",", "")
    has_decimal_comma = text.startswith("0,")
    if digits.isdecimal() and not has_decimal_comma:
        return int(digits)
    return _parse_fraction(text)


def _parse_size_or_fraction(text: str) -> tuple[float, bool] | None:
    """Return a positive amount, and whether it is a fraction instead of a number of bytes."""
    is_fraction = "%" in text
    amount = _parse_fraction(text) if is_fraction else _parse_quantity(text, "size")
    return (amount, is_fraction) if amount else None


PATH = _PathType("path", "file")
FILE = _PathType("file", "file")
DIRECTORY = _PathType("directory", "dir")
TIMESTAMP = _TimestampType()
POSITIVE_INTEGER = create_integer_type()
SIZE_OR_PERCENTAGE = _ParsedType("size", "a size such as 50GB or a percentage such as 20%", _parse_size_or_fraction)
# `or None` rejects zero.
DURATION = _ParsedType("period", "a period such as 90d", lambda text: _parse_quantity(text, "duration") or None)
PERCENTAGE = _ParsedType(
    "percent", "a percentage from 0% to 100%", lambda text: _parse_fraction(text) if "%" in text else None
)
POSITIVE_PORTION = _ParsedType(
    "n|percent", "a percentage such as 20% or a number such as 12", lambda text: _parse_count_or_fraction(text) or None
)
PORTION = _ParsedType("n|percent", "a percentage such as 2% or a number such as 12", _parse_count_or_fraction)
