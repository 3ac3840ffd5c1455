"""The first tables."""

from typing import Any

from alembic import op
from sqlalchemy import Boolean, Column, Float, Integer, LargeBinary, Text

revision = "0001"
down_revision = None

_TABLES: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    "segments": ({"name": Text, "number": Integer}, {"format": Text, "data": LargeBinary}),
    "snapshot": ({"name": Text, "number": Integer}, {"format": Text, "data": LargeBinary}),
    "changes": ({"key": Integer}, {"thing": Integer, "field": Text, "time": Float, "before": Text}),
    "memory": ({"name": Text}, {"json": Text}),
    "plan": ({"key": Integer}, {"json": Text}),
    "labellings": ({"key": Integer}, {"time": Float, "revision": Text}),
    "labels": (
        {"labelling": Integer, "thing": Integer},
        dict.fromkeys(("category", "visibility", "action", "copies"), Integer),
    ),
    "runs": (
        {"key": Integer},
        {"time": Float, "command": Text, "detail": Text} | dict.fromkeys(("attended", "finished", "undone"), Boolean),
    ),
    "steps": (
        {"key": Integer},
        {"time": Float, "live": Boolean}
        | dict.fromkeys(("run", "thing", "size", "reverses"), Integer)
        | dict.fromkeys(("action", "way", "state", "detail"), Text)
        | dict.fromkeys(("path", "place", "rule", "note"), LargeBinary),
    ),
    "holds": ({"key": Integer}, {"json": Text, "thing": Integer, "released": Float}),
}
_OPTIONAL = {("steps", "reverses"), ("holds", "thing"), ("holds", "released")}


def upgrade() -> None:
    for name, (keys, others) in _TABLES.items():
        op.create_table(
            name,
            *(Column(column, type_, primary_key=True) for column, type_ in keys.items()),
            *(Column(column, type_, nullable=(name, column) in _OPTIONAL) for column, type_ in others.items()),
            sqlite_with_rowid=name != "labels",
        )
    op.create_index("ix_steps_run", "steps", ["run"])
    op.create_index("live_steps", "steps", ["live", "action"])
