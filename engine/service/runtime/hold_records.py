"""Keeps a copy of each space's holds outside its database, so that they survive its loss."""

from pathlib import Path

import msgspec
import numpy as np

from ebbtide.engine import json_codec
from ebbtide.engine.actions.guards import LegalHold
from ebbtide.engine.atomic_write import write_file_atomically
from ebbtide.engine.errors import OperationRejectedError
from ebbtide.engine.service.notices import Notice, Remedy
from ebbtide.engine.service.runtime.app_context import AppContext
from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.columns import RowIndices
from ebbtide.engine.space.events import Events
from ebbtide.engine.space.home_directory import abbreviate_home_directory, expand_home_directory
from ebbtide.engine.space.paths import mask_descendants
from ebbtide.engine.space.schema import DIRECTORY_SOURCE, STATE_DELETED, STATE_PRESENT
from ebbtide.engine.space.space import Space

_STAT_FIELDS = (internal_fields.INODE, "size", internal_fields.MTIME, internal_fields.CTIME)


class HeldThing(msgspec.Struct):
    id: str = msgspec.field(name="id")
    stat: list[float | None] = msgspec.field(name="stat")  # values of _STAT_FIELDS, if it is on disk


class HoldRecord(msgspec.Struct):
    """A hold without row numbers, which mean nothing in another database."""

    time: float = msgspec.field(name="time")
    reason: str = msgspec.field(name="reason")
    path: str = msgspec.field(name="path")
    condition_text: str = msgspec.field(name="when")
    fields: dict[str, str] = msgspec.field(name="fields")
    subject: HeldThing | None = msgspec.field(name="thing")  # None for a hold on a path or a condition
    members: list[HeldThing] = msgspec.field(name="members")  # those that `path` does not cover
    origins: list[list[str | int]] = msgspec.field(name="origins")


def get_hold_records_path(app_context: AppContext, space_name: str) -> Path:
    return app_context.state_directory.path / "holds" / f"{space_name}.json"


def read_hold_records(app_context: AppContext, space_name: str) -> list[HoldRecord]:
    """Load the recorded holds of `space_name`. Raise `OperationRejectedError` if their file is corrupt."""
    path = get_hold_records_path(app_context, space_name)
    try:
        return msgspec.convert(json_codec.decode_json(path.read_bytes()), list[HoldRecord])
    except FileNotFoundError:
        return []
    except ValueError as error:
        message = f"the copy of the holds in {path} cannot be read ({error})"
        raise OperationRejectedError(Notice(message, Remedy.CHECK_HOLDS)) from None


def write_hold_records(app_context: AppContext, space_name: str, space: Space, holds: list[LegalHold]) -> None:
    """Write `holds` to the file of `space_name` unless it is up to date. Delete the file if `holds` is empty."""
    path = get_hold_records_path(app_context, space_name)
    if not holds:
        path.unlink(missing_ok=True)
        return
    content = json_codec.encode_json([_create_record(space, hold) for hold in holds], indent=1)
    if not path.exists() or path.read_bytes() != content:
        path.parent.mkdir(mode=0o700, exist_ok=True)
        write_file_atomically(path, content)


def _create_record(space: Space, hold: LegalHold) -> HoldRecord:
    member_rows: RowIndices = np.array(hold.member_rows, int)
    member_rows = np.setdiff1d(member_rows, hold.resolved_rows)
    if hold.path:
        is_below_path = mask_descendants(space.ids.decode(member_rows), [hold.path])
        member_rows = member_rows[~is_below_path]
    return HoldRecord(
        time=hold.time,
        reason=hold.reason,
        path=abbreviate_home_directory(hold.path) if hold.path else "",
        condition_text=hold.condition_text,
        fields=hold.fields,
        subject=None if hold.thing is None else _create_held_thing(space, hold.thing),
        members=[_create_held_thing(space, row) for row in member_rows.tolist()],
        origins=hold.origins,
    )


def _create_held_thing(space: Space, row: int) -> HeldThing:
    source_kind = space.get_text_column(internal_fields.SOURCE_KIND)[row]
    state = space.get_text_column(internal_fields.STATE)[row]
    stat_values: list[float | None] = []
    if source_kind == DIRECTORY_SOURCE and state in (STATE_PRESENT, STATE_DELETED):
        stat_values = [float(space.get_numeric_column(field)[row]) for field in _STAT_FIELDS]
    return HeldThing(abbreviate_home_directory(space.ids.values[row]), stat_values)


def create_hold_from_record(space: Space, record: HoldRecord) -> LegalHold:
    """Return the hold of `record`, adding to `space` each held thing that it lacks."""
    return LegalHold(
        thing=_get_or_create_row(space, record.subject) if record.subject else None,
        path=expand_home_directory(record.path),
        member_rows=[_get_or_create_row(space, member) for member in record.members],
        condition_text=record.condition_text,
        fields=record.fields,
        reason=record.reason,
        time=record.time,
        origins=record.origins,
    )


def _get_or_create_row(space: Space, held_thing: HeldThing) -> int:
    thing_id = expand_home_directory(held_thing.id)
    is_new = thing_id not in space.ids.codes_by_value
    rows = space.get_or_create_rows([thing_id])
    if is_new and held_thing.stat:
        _restore_file_stat(space, rows, held_thing.stat)
    return int(rows[0])


def _restore_file_stat(space: Space, rows: RowIndices, stat_values: list[float | None]) -> None:
    """Give the single new row in `rows` the file's last recorded stat values, so that a scan can detect a rename."""
    space.set_field(internal_fields.SOURCE_KIND, rows, DIRECTORY_SOURCE)
    for field, value in zip(_STAT_FIELDS, stat_values, strict=True):
        space.set_field(field, rows, np.array([value], float))
    # The checksum was not recorded. Zero makes the next scan read the file's metadata again.
    space.set_field(internal_fields.STAT_CHECKSUM, rows, np.zeros(1))
    recorded_ctimes = space.get_numeric_column(internal_fields.CTIME)[rows]
    space.set_field(internal_fields.CTIME, rows, np.nextafter(recorded_ctimes, np.inf))
    has_size = not np.isnan(space.get_numeric_column("size")[rows[0]])
    if has_size:
        modification_times = space.get_numeric_column(internal_fields.MTIME)[rows]
        edit_code = space.actions.get_or_create_code("edit")
        space.add_events(Events.from_columns(rows, modification_times, edit_code))
