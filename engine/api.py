"""The Python API, which decides on records that the caller passes in and uses neither a store nor the disk."""

import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import partial
from typing import Any

from ebbtide.engine.errors import BadInput
from ebbtide.engine.pipeline import Assessment, assess_facts
from ebbtide.engine.policy.compiler import Policy
from ebbtide.engine.policy.forward_chaining import evaluate_policy
from ebbtide.engine.settings import Settings
from ebbtide.engine.space.facts import Facts
from ebbtide.engine.space.id_checks import get_id_warnings
from ebbtide.engine.space.quantities import parse_date_value
from ebbtide.engine.space.record_format import RecordLocation, require_mappings
from ebbtide.engine.space.record_loader import RecordLoader, RecordTable
from ebbtide.engine.space.space import Space

Records = Iterable[Mapping[str, Any]]
TimeInput = datetime | str | float | None


class InputWarning(UserWarning):
    """The records were accepted, but probably contain a mistake, such as two spellings of one id."""


def _emit_warning(message: str) -> None:
    """Emit an `InputWarning` that is attributed to the first caller outside this module."""
    warnings.warn(message, InputWarning, skip_file_prefixes=(__file__.removesuffix(".py"),))


def decide(
    policy: Policy, things: Records, events: Records = (), links: Records = (), *, now: TimeInput = None
) -> Assessment:
    """Evaluate `policy` on things that provide their own buoyancy and preservation value.

    A value that a thing lacks is unknown to the rules. `now` defaults to the current time.

    Raises:
        BadInput: A record or `now` is invalid.
    """
    return decide_tables(policy, _iter_record_tables(things, events, links), now)


def assess(
    settings: Settings, things: Records = (), events: Records = (), links: Records = (), *, now: TimeInput = None
) -> Assessment:
    """Compute the values that the things do not provide, and then evaluate the policy of `settings`.

    `now` defaults to the current time.

    Raises:
        BadInput: A record or `now` is invalid.
    """
    timestamp = parse_timestamp(now)
    space = _build_space(settings.policy, _iter_record_tables(things, events, links), timestamp, _emit_warning)
    return assess_facts(Facts(space, timestamp), settings)


def decide_tables(
    policy: Policy,
    tables: Iterable[RecordTable],
    now: TimeInput = None,
    on_warning: Callable[[str], None] = _emit_warning,
) -> Assessment:
    """Evaluate `policy` as `decide` does, on records that are already in `tables`."""
    timestamp = parse_timestamp(now)
    space = _build_space(policy, tables, timestamp, on_warning)
    facts = Facts(space, timestamp, ids_are_paths=False)
    return Assessment(facts, evaluate_policy(policy, facts))


def parse_timestamp(value: TimeInput) -> float:
    """Return `value` as a Unix timestamp, or the current time if it is None. Raise `BadInput` if it is invalid."""
    if value is None:
        return time.time()
    if isinstance(value, int | float):
        return value
    try:
        return parse_date_value(value)
    except ValueError as error:
        raise BadInput(str(error)) from None


def _build_space(policy: Policy, tables: Iterable[RecordTable], now: float, on_warning: Callable[[str], None]) -> Space:
    space = Space()
    loader = RecordLoader(space, now, policy.declared_fields)
    loader.load_tables(tables)
    for message in loader.warnings + get_id_warnings(space):
        on_warning(message)
    return space


def _iter_record_tables(things: Records, events: Records, links: Records) -> Iterator[RecordTable]:
    for record_type, records in (("things", things), ("events", events), ("links", links)):
        record_list = records if isinstance(records, Sequence) else list(records)
        if record_list:
            require_mappings(record_type, record_list)
            yield from RecordTable.iter_from_records(record_type, record_list, partial(RecordLocation, record_type))
