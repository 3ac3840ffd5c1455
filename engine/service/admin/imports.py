"""Imports things, events and relations from files or posted JSON. Invalid input imports nothing."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ebbtide.engine import json_codec
from ebbtide.engine.errors import BadInput, PermissionDeniedError
from ebbtide.engine.formatting import format_count
from ebbtide.engine.policy.compiler import Policy
from ebbtide.engine.service.auth import audit_log
from ebbtide.engine.service.execution import executor
from ebbtide.engine.service.runtime.app_context import AppContext
from ebbtide.engine.service.runtime.session import PlanOptions, load_space_settings
from ebbtide.engine.space.columns import DictionaryColumn, mask_differences
from ebbtide.engine.space.field_limits import check_field_count, get_custom_fields
from ebbtide.engine.space.id_checks import get_id_warnings
from ebbtide.engine.space.record_format import RecordLocation, normalize_record_keys, require_mappings
from ebbtide.engine.space.record_loader import RecordLoader, RecordTable
from ebbtide.engine.space.schema import SECONDS_PER_DAY, USAGE_ACTIONS
from ebbtide.engine.space.space import Space
from ebbtide.engine.store import inbox
from ebbtide.engine.store.database import Connection, Database
from ebbtide.engine.store.field_names import load_field_names
from ebbtide.engine.store.holds import load_active_holds

MAX_RECORDS_PER_POST = 100_000
MAX_FIELDS_PER_POST = 200
_MAX_RECENT_USE_AGE_SECONDS = 7 * SECONDS_PER_DAY


@dataclass(frozen=True)
class ImportResult:
    """The number of records of each type that an import added or updated. The field names are JSON keys."""

    things: int
    events: int
    relations: int
    updated: int  # the number of existing things whose fields or relation fields were changed
    domain_actions: list[str]  # new actions that do not count as use
    warnings: list[str]  # about skipped total rows and suspicious ids


def import_tables(app_context: AppContext, space_name: str, tables: Iterable[RecordTable]) -> ImportResult:
    """Load `tables` into `space_name` and save it. If any record is invalid, raise `BadInput` and save nothing."""
    declared_fields = load_space_settings(app_context, space_name, PlanOptions()).policy.declared_fields
    with executor.open_write_session(app_context, space_name) as session:
        space = session.space
        now = time.time()
        previous_thing_count = len(space)
        previous_event_count = len(space.events.time)
        previous_relation_count = len(space.relations.source)
        previous_space = space.create_snapshot()
        recognized_actions = {*space.actions.values, *USAGE_ACTIONS, "delete"}

        loader = RecordLoader(space, now, declared_fields, is_persistent=True)
        loader.load_tables(_enforce_field_limit(tables, set(previous_space.fields)))
        warnings = loader.warnings + get_id_warnings(space, previous_thing_count)
        space.plugin_state["imported"] = now
        app_context.on_progress("Saving")
        session.save_changes()
    return ImportResult(
        things=len(space) - previous_thing_count,
        events=len(space.events.time) - previous_event_count,
        relations=len(space.relations.source) - previous_relation_count,
        updated=_count_updated_things(previous_space, space),
        domain_actions=[action for action in space.actions.values if action not in recognized_actions],
        warnings=warnings,
    )


def _count_updated_things(old_space: Space, new_space: Space) -> int:
    """Return how many things of `old_space` have another field value in `new_space`, or have lost a relation."""
    thing_count = len(old_space)
    is_updated = np.zeros(thing_count, bool)
    for field, column in new_space.fields.items():
        if field.startswith("_") or column is old_space.fields.get(field):
            continue
        if isinstance(column, DictionaryColumn):
            is_updated |= old_space.get_text_column(field).codes != column.codes[:thing_count]
        else:
            is_updated |= mask_differences(old_space.get_numeric_column(field), column[:thing_count])
    old_relations = old_space.relations
    is_retracted = mask_differences(old_relations.until, new_space.relations.until[: len(old_relations.until)])
    is_updated[old_relations.source[is_retracted]] = True
    return int(is_updated.sum())


def _enforce_field_limit(tables: Iterable[RecordTable], existing_fields: set[str]) -> Iterator[RecordTable]:
    """Yield `tables`, and raise `BadInput` once their fields and `existing_fields` exceed the limit of a space."""
    fields = set(existing_fields)
    for table in tables:
        if table.record_type == "things":
            check_field_count(str(table.format_row_location(0)), table.columns, fields)
            fields.update(table.columns)
        yield table


def enqueue_posted_records(
    app_context: AppContext, database: Database, record_type: str, body: bytes, policy: Policy | None
) -> int:
    """Validate posted records, add them to the inbox of a space, and return their number.

    The post is audited, unless it consists of events from an admin or of recent usage events.

    Args:
        app_context: The caller's context.
        database: The database of the space.
        record_type: "things", "events" or "relations".
        body: A JSON list of records.
        policy: The policy of the space, or None if it could not be compiled.

    Raises:
        BadInput: `body` is invalid or exceeds a limit.
        PermissionDeniedError: The records could lift a hold or end a legal period, and the caller is not an admin.
    """
    declared_fields = policy.declared_fields if policy else {}
    records, field_names = normalize_record_keys(_parse_record_list(record_type, body))
    if len(field_names) > MAX_FIELDS_PER_POST:
        raise BadInput(
            f"{record_type}: {len(field_names):,} different fields exceed the limit of {MAX_FIELDS_PER_POST}"
        )
    tables = list(RecordTable.iter_from_records(record_type, records, partial(RecordLocation, record_type)))
    if record_type == "events":
        tables = [_normalize_event_table(table) for table in tables]
    else:
        # Loading the records into a temporary space validates them.
        RecordLoader(Space(), time.time(), declared_fields, is_persistent=True).load_tables(tables)
    if not tables:
        return len(records)

    with database.unlocked_transaction() as connection:
        is_admin = app_context.access_control.has_role("admin")
        is_routine_post = record_type == "events" and (is_admin or all(map(_has_only_recent_usage, tables)))
        if not is_routine_post and not is_admin and _may_have_legal_restrictions(connection, policy):
            raise PermissionDeniedError(
                f"permission denied: only an admin can post these {record_type}, "
                "because they could lift a hold or a legal rule of this space"
            )
        if record_type == "things" and get_custom_fields(field_names):
            check_field_count(record_type, field_names, load_field_names(connection))
        inbox.add_records(connection, time.time(), declared_fields, tables)
        if not is_routine_post:
            subject = format_count(len(records), record_type.removesuffix("s"))
            audit_log.record_action(app_context, connection, "post", subject)
    return len(records)


def _has_only_recent_usage(event_table: RecordTable) -> bool:
    """Return whether every event is a recent use. An old event could age a document, and so end its legal period."""
    if not set(event_table.columns["action"]) <= set(USAGE_ACTIONS):
        return False
    earliest_time: float = min(event_table.columns["time"])
    return earliest_time > time.time() - _MAX_RECENT_USE_AGE_SECONDS


def _may_have_legal_restrictions(connection: Connection, policy: Policy | None) -> bool:
    """Return whether the space has a hold or a legal rule. Without a `policy`, assume that it has."""
    if not policy:
        return True
    return any(rule.layer == "legal" for rule in policy.rules) or bool(load_active_holds(connection))


def _normalize_event_table(table: RecordTable) -> RecordTable:
    """Validate `table`, and return it with numeric times and without unused columns.

    Events arrive in large numbers, so the inbox stores them in a form whose dates need not be parsed again.
    """
    times, resource_ids, actions, actor_ids = table.parse_events()
    columns = {"time": times.tolist(), "resource": resource_ids, "action": actions.decode()}
    if actor_ids:
        columns["actor"] = actor_ids
    return replace(table, columns=columns)


def _parse_record_list(record_type: str, body: bytes) -> list[dict[str, Any]]:
    """Decode `body`. Raise `BadInput` unless it is a JSON list of at most `MAX_RECORDS_PER_POST` objects."""
    try:
        records = json_codec.decode_json(body)
    except RecursionError:
        raise BadInput("body: nested too deeply") from None
    except ValueError as error:
        raise BadInput(f"body: not JSON: {error}") from None
    if not isinstance(records, list):
        raise BadInput(f"body: expected a list of {record_type}")
    if len(records) > MAX_RECORDS_PER_POST:
        raise BadInput(f"body: {len(records):,} {record_type} exceed the limit of {MAX_RECORDS_PER_POST:,}")
    require_mappings(record_type, records)
    return records
