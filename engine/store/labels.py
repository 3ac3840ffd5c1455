"""Stores the history of labels.

Each plan that changes at least one label adds a row to the table `labellings`, and one row for each changed label to
the table `labels`.
"""

import json
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from sqlalchemy import Connection

from ebbtide.engine.space.columns import Array, Mask
from ebbtide.engine.space.schema import SLOT_DEFAULTS
from ebbtide.engine.store import serialization, sql, tables

UNLABELLED = -2  # the slot value of a thing that is not a document, or is not present


class LabelChangeRecord(NamedTuple):
    """The new label of the row `thing`, with the time and settings revision of the plan that assigned it."""

    labelling_key: int
    thing: int
    time: float
    revision: str
    category: int
    visibility: int
    action: int
    copies: int

    @property
    def cursor(self) -> str:
        """The pagination cursor that resumes after this change."""
        return f"{self.labelling_key}-{self.thing}"

    def matches_snapshot(self, snapshot: Mapping[str, Array]) -> bool:
        """Return whether the thing still has this label in the plan `snapshot`."""
        if self.thing >= len(snapshot["action"]):
            return False
        slots = ("action",) if self.action == UNLABELLED else SLOT_DEFAULTS
        return all(snapshot[slot][self.thing] == getattr(self, slot) for slot in slots)


def record_label_changes(
    connection: Connection,
    time: float,
    revision: str,
    old_snapshot: Mapping[str, Array],
    new_snapshot: dict[str, Array],
) -> None:
    """Store the labels that differ between two plan snapshots, and those of documents renamed in between.

    This also sets `new_snapshot["last_change"]` to the latest key of the table `changes`, from which the next call
    looks for renames.
    """
    is_labelled = new_snapshot["action"] != UNLABELLED
    is_changed = _mask_changed_labels(old_snapshot, new_snapshot, is_labelled)
    last_change_key = int(old_snapshot["last_change"].sum())  # the column has one value, or none at first
    renamed_rows = _load_renamed_rows(connection, last_change_key)
    is_changed[renamed_rows] |= is_labelled[renamed_rows]
    new_snapshot["last_change"] = np.array([sql.fetch_scalar(connection, "SELECT max(key) FROM changes") or 0])

    changed_rows = np.flatnonzero(is_changed)
    if not len(changed_rows):
        return
    labelling_key = load_last_labelling_key(connection) + 1
    sql.upsert_row(connection, tables.labellings, {"key": labelling_key, "time": time, "revision": revision})
    key_column = np.full(len(changed_rows), labelling_key)
    slot_columns = [new_snapshot[slot][changed_rows] for slot in SLOT_DEFAULTS]
    sql.insert_integer_rows(connection, tables.labels, np.stack([key_column, changed_rows, *slot_columns], axis=1))


def _mask_changed_labels(
    old_snapshot: Mapping[str, Array], new_snapshot: Mapping[str, Array], is_labelled: Mask
) -> Mask:
    """Return which rows gained, lost or changed their label. `is_labelled` refers to `new_snapshot`."""
    old_rows = slice(len(old_snapshot["action"]))
    is_changed = is_labelled.copy()
    is_changed[old_rows] = old_snapshot["action"] != new_snapshot["action"][old_rows]
    for slot in SLOT_DEFAULTS:
        is_changed[old_rows] |= (old_snapshot[slot] != new_snapshot[slot][old_rows]) & is_labelled[old_rows]
    return is_changed


def _load_renamed_rows(connection: Connection, last_change_key: int) -> list[int]:
    query = "SELECT thing FROM changes WHERE key > ? AND field = 'id'"
    return [row for (row,) in sql.execute_statement(connection, query, last_change_key)]


def load_label_changes_after(
    connection: Connection, labelling_key: int, row: int, limit: int
) -> list[LabelChangeRecord]:
    """Load up to `limit` label changes that follow the cursor (`labelling_key`, `row`), oldest first."""
    column_names = [serialization.LABEL_CHANGE_COLUMNS[field] for field in LabelChangeRecord._fields]
    query = (
        f"SELECT {', '.join(column_names)} FROM labels JOIN labellings ON labelling = key"
        " WHERE (labelling, thing) > (?, ?) ORDER BY labelling, thing LIMIT ?"
    )
    return list(map(LabelChangeRecord._make, sql.execute_statement(connection, query, labelling_key, row, limit)))


def load_previous_ids(connection: Connection, rows: list[int]) -> dict[int, list[str]]:
    """Return the previous IDs, oldest first, of each of `rows` that has been renamed."""
    if not rows:
        return {}
    row_list = sql.format_integer_list(rows)
    query = f"SELECT thing, before FROM changes WHERE field = 'id' AND thing IN {row_list} ORDER BY key"
    ids_by_row: dict[int, list[str]] = {}
    for row, id_json in sql.execute_statement(connection, query):
        ids_by_row.setdefault(row, []).append(json.loads(id_json))
    return ids_by_row


def load_last_labelling_key(connection: Connection) -> int:
    """Return the key of the latest labelling, or 0 if there is none."""
    return int(sql.fetch_scalar(connection, "SELECT max(key) FROM labellings") or 0)


def load_last_label_change(connection: Connection, row: int) -> tuple[float, str] | None:
    """Return the time and the settings revision of the last label change of `row`, or None if it never had a label."""
    query = (
        "SELECT time, revision FROM labellings CROSS JOIN labels WHERE labelling = key AND thing = ?"
        " ORDER BY key DESC LIMIT 1"
    )
    time_and_revision: tuple[float, str] | None = sql.execute_statement(connection, query, row).fetchone()
    return time_and_revision
