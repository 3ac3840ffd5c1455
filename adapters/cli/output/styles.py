"""Marks parts of a line for colour. The marks survive until `Terminal` has escaped the text."""

import os
from collections.abc import Iterable
from enum import Enum
from typing import NamedTuple, Self, TextIO

import click


class Style(Enum):
    """The values are arguments of `click.style`."""

    HEADING = {"bold": True}
    FAINT = {"dim": True}
    SUCCESS = {"fg": "green"}
    WARNING = {"fg": "yellow"}
    ERROR = {"fg": "red", "bold": True}
    ACCENT = {"fg": "cyan"}
    MATCH = {"fg": "yellow", "bold": True}


class Span(NamedTuple):
    text: str
    style: Style | None


class StyledText(str):
    """The concatenated text of `spans`. Any string operation returns plain text, so combine with `join_text`."""

    spans: list[Span]

    def __new__(cls, spans: Iterable[Span]) -> Self:
        """Create the string from the text of `spans`."""
        span_list = list(spans)
        text = super().__new__(cls, "".join(span.text for span in span_list))
        text.spans = span_list
        return text


_STYLE_BY_KEYWORD = {
    "gold": Style.WARNING,
    "trash": Style.ERROR,
    "archive": Style.ACCENT,
    "condense": Style.ACCENT,
    "preserve": Style.SUCCESS,
}


def style_text(text: str, style: Style | None) -> str:
    """Return `text` marked with `style`."""
    return StyledText([Span(text, style)]) if style else text


def style_keyword(keyword: str) -> str:
    """Return the category or action `keyword` in its colour, if it has one."""
    return style_text(keyword, _STYLE_BY_KEYWORD.get(keyword))


def list_spans(text: str) -> list[Span]:
    return text.spans if isinstance(text, StyledText) else [Span(text, None)]


def join_text(*texts: str) -> str:
    """Concatenate `texts`, and keep their styles."""
    return StyledText(span for text in texts for span in list_spans(text))


def render_span(text: str, style: Style | None) -> str:
    """Return `text` between the ANSI sequences of `style`."""
    return click.style(text, **style.value) if style else text


def is_colour_enabled(stream: TextIO | None) -> bool:
    """Return whether `stream` is a terminal that shows colour, and the variable NO_COLOR is unset or empty."""
    return is_capable_terminal(stream) and not os.environ.get("NO_COLOR")


def is_capable_terminal(stream: TextIO | None) -> bool:
    """Return whether `stream` is a terminal that understands escape sequences."""
    return bool(stream and stream.isatty()) and os.environ.get("TERM") != "dumb"
