"""Parses the filters of a search, and applies them."""

import re
import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import date
from typing import NamedTuple

import numpy as np

from ebbtide.engine.errors import BadInput, format_unknown_name
from ebbtide.engine.service.content.analyzer import get_analyzer
from ebbtide.engine.service.runtime.app_context import AppContext
from ebbtide.engine.space.columns import Mask, RowIndices
from ebbtide.engine.space.document_types import RECORD_TYPES
from ebbtide.engine.store.search_attributes import SearchAttributes

ANY_RECORD_TYPE = "record"  # stands for all of `RECORD_TYPES`

_PERIOD_PATTERN = re.compile(r"(\d{4})(?:-(\d\d?)(?:-(\d\d?))?)?")


class SearchFilter(NamedTuple):
    """The conditions on a document apart from its words. One with an unknown date fails any condition on the date."""

    types: tuple[str, ...] = ()  # if empty, every type matches
    start_time: float | None = None  # inclusive
    end_time: float | None = None  # exclusive

    def mask_matching(self, attributes: SearchAttributes, rows: RowIndices) -> Mask:
        """Return which of `rows` meet all conditions."""
        is_matching = np.ones(len(rows), bool)
        if self.types:
            types = {*self.types, *(RECORD_TYPES if ANY_RECORD_TYPE in self.types else ())}
            is_selected_type: Mask = np.array([name.lower() in types for name in attributes.type_names], bool)
            is_matching &= is_selected_type[attributes.records["type_code"][rows]]
        if self.start_time is not None:
            is_matching &= attributes.records["date"][rows] >= self.start_time
        if self.end_time is not None:
            is_matching &= attributes.records["date"][rows] < self.end_time
        return is_matching


NO_FILTER = SearchFilter()


def parse_filter(types: Sequence[str], since: str, until: str) -> SearchFilter:
    """Return the filter for `types`, from the start of the period `since` to the end of the period `until`.

    A period is a year, a month or a day in local time. An empty string sets no bound.

    Raises:
        BadInput: A period is invalid, or `since` is after `until`.
    """
    start_time = _compute_local_midnight(*_parse_period("since", since)) if since else None
    end_time = None
    if until:
        next_period = _parse_period("until", until)
        next_period[-1] += 1
        end_time = _compute_local_midnight(*next_period)
    if start_time is not None and end_time is not None and start_time >= end_time:
        raise BadInput(f"'since' ({since}) is after 'until' ({until})")
    return SearchFilter(tuple(name.lower() for name in types), start_time, end_time)


def _parse_period(parameter_name: str, text: str) -> list[int]:
    """Return the year of `text`, followed by its month and its day if it has them."""
    if match := _PERIOD_PATTERN.fullmatch(text.strip()):
        with suppress(ValueError):
            date(*map(int, match.groups("1")))
            return [int(digits) for digits in match.groups() if digits]
    raise BadInput(f"'{parameter_name}' takes a year, month or day such as 2019, 2019-03 or 2019-03-31, not {text!r}")


def _compute_local_midnight(year: int, month: int = 1, day: int = 1) -> float:
    """Return the time at which a day starts. `mktime` carries an excess `day` or `month` over to the next unit."""
    return time.mktime((year, month, day, 0, 0, 0, 0, 0, -1))


def check_filter_types(app_context: AppContext, search_filter: SearchFilter, attributes: SearchAttributes) -> None:
    """Raise `BadInput` if `search_filter` has a type that neither a document nor a table has."""
    valid_types = {ANY_RECORD_TYPE, *map(str.lower, attributes.type_names)} - {""}
    if valid_types.issuperset(search_filter.types):
        return
    valid_types.update(get_analyzer().list_types(app_context.state_directory.find_override_file("content")))
    for name in search_filter.types:
        if name not in valid_types:
            raise BadInput(format_unknown_name("type", name, sorted(valid_types)))
