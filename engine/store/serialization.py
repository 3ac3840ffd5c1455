"""Maps the fields of Python records to the names under which they are stored.

In each table below, the dictionary key is a Python field name, which may be renamed. The value is part of the storage
format and must never change.
"""

import inspect
import json
from collections.abc import Mapping
from typing import Any

from ebbtide.engine import json_codec
from ebbtide.engine.actions.runs import MtimeChange, PurgeDetail, RunRecord
from ebbtide.engine.actions.step_detail import (
    FileFingerprint,
    IntegrityStatus,
    RecallRisk,
    RetainedDuplicate,
    StepDetail,
)

STEP_DETAIL_KEYS = {
    "fingerprint": "stamp",
    "digest": "digest",
    "metadata": "metadata",
    "integrity_status": "fault",
    "displaced_paths": "displaced",
    "installation_id": "owner",
    "root": "root",
    "source_device": "device",
    "first_proposed_time": "proposed",
    "recall_risk": "recall",
    "move_unit_id": "group",
    "move_unit_size": "group_size",
    "is_directory": "is_directory",
    "directory_row": "directory",
    "requires_directory": "requires_directory",
    "trash_mount_point": "top",
    "trash_info": "info",
    "trash_entry_name": "entry",
    "is_inside_trash_entry": "is_nested",
    "is_origin_guessed": "is_guess",
    "retained_duplicate": "retained",
    "vault": "vault",
    "source_path": "source",
    "payload_name": "name",
    "is_requested": "is_requested",
    "original_path": "from",
    "is_extra_copy": "aside",
    "is_single_file": "is_single_file",
    "purged_directory": "purged_directory",
    "label": "label",
    "is_user_managed": "theirs",
    "was_hidden_file_empty": "was_empty",
}
PURGE_DETAIL_KEYS = {
    "rows": "things",
    "id_digests": "digests",
    "user_name": "by",
    "reason": "reason",
    "identical_count": "identical",
    "remaining_count": "remaining",
}
HOLD_KEYS = {
    "thing": "thing",
    "path": "path",
    "member_rows": "members",
    "condition_text": "when",
    "fields": "fields",
    "reason": "reason",
    "time": "time",
    "key": "key",
    "resolved_rows": "resolved",
    "origins": "origins",
}
PLAN_KEYS = {
    "key": "key",
    "time": "time",
    "revision": "revision",
    "options": "options",
    "failures": "failures",
    "event_count": "events",
}
PLAN_OPTIONS_KEYS = {"scenario": "scenario", "strategy": "strategy", "model": "model", "rules": "rules"}
SETTINGS_SNAPSHOT_KEYS = {
    "scenario": "scenario",
    "strategy": "strategy",
    "rules": "rules",
    "names": "names",
    "texts": "texts",
}
TOKEN_KEYS = {"name": "name", "user": "user", "sha256": "sha256", "created": "created", "revoked": "revoked"}
JOB_KEYS = {"name": "name", "last_start_time": "since", "has_run": "has_run", "has_failed": "failed", "message": "note"}
AUDIT_KEYS = {
    "time": "time",
    "user": "user",
    "action": "action",
    "subject": "subject",
    "scope": "scope",
    "rows": "things",
}
RATING_KEYS = {
    "week_end": "week_end",
    "sampling_method": "drawn_by",
    "rows": "things",
    "ratings": "ratings",
    "scores": "scores",
}

# The keys in the "# Answers:" line of the rule set `preferences`.
PREFERENCES_KEYS = {
    "archive_after": "archive_after",
    "keep": "keep",
    "people": "people",
    "trash": "trash",
    "copies": "copies",
    "recall_budget": "recall_budget",
    "recall_window": "recall_window",
}

# The columns of the join of the tables `labels` and `labellings`.
LABEL_CHANGE_COLUMNS = {
    "labelling_key": "labelling",
    "thing": "thing",
    "time": "time",
    "revision": "revision",
    "category": "category",
    "visibility": "visibility",
    "action": "action",
    "copies": "copies",
}

# The components of segment names, as in "event.thing" and "claims.unit.KIND".
EVENT_KEYS = {"thing": "thing", "time": "time", "action": "action", "actor": "actor"}
RELATION_KEYS = {
    "source": "source",
    "target": "target",
    "relation": "relation",
    "origin": "origin",
    "weight": "weight",
    "since": "since",
    "until": "until",
}
CLAIM_KEYS = {"unit": "unit", "thing": "thing", "predicate": "predicate", "value": "value", "weight": "weight"}
UNIT_KEYS = {
    "key": "key",
    "root": "root",
    "fingerprint_hash": "stamp",
    "prefix_checksum": "seal",
    "cursor": "cursor",
    "skipped_record_count": "damaged",
}

# The segment of each attribute of `Space` that is a dictionary of values shared by several columns.
SHARED_DICTIONARY_SEGMENTS = {
    "actions": "actions",
    "relation_names": "relation_names",
    "origins": "origins",
    "predicates": "predicates",
    "references": "references",
}


class RecordCodec[T]:
    """Converts between a dataclass or named tuple and its stored form."""

    def __init__(self, record_type: type[T], keys_by_field: Mapping[str, str]) -> None:
        """Raise `TypeError` unless `keys_by_field` has exactly the fields of `record_type`."""
        field_names = inspect.signature(record_type).parameters.keys()
        if mismatched_names := field_names ^ keys_by_field.keys():
            raise TypeError(f"the stored keys of {record_type.__name__} do not match: {sorted(mismatched_names)}")
        self._record_type = record_type
        self._keys_by_field = keys_by_field
        self._fields_by_key = {key: field for field, key in keys_by_field.items()}

    def to_dict(self, record: T) -> dict[str, Any]:
        return {key: getattr(record, field) for field, key in self._keys_by_field.items()}

    def from_dict(self, values_by_key: Mapping[str, Any]) -> T:
        """Build a record. A missing key gives the field's default, and an unknown key raises `TypeError`."""
        if unknown_keys := values_by_key.keys() - self._fields_by_key.keys():
            raise TypeError(f"unknown stored keys for {self._record_type.__name__}: {sorted(unknown_keys)}")
        return self._record_type(**{self._fields_by_key[key]: value for key, value in values_by_key.items()})

    def to_json(self, record: T) -> str:
        return json.dumps(self.to_dict(record))

    def from_json(self, text: str) -> T:
        return self.from_dict({**json.loads(text)})


_STEP_DETAIL_FIELDS_BY_KEY = {key: field for field, key in STEP_DETAIL_KEYS.items()}
_INTEGRITY_STATUSES_BY_VALUE = {status.value: status for status in IntegrityStatus}
_PURGE_DETAIL_CODEC = RecordCodec(PurgeDetail, PURGE_DETAIL_KEYS)


def encode_step_detail(detail: StepDetail) -> str:
    """Return the JSON text for the column `steps.detail`."""
    values_by_key = {
        key: value for field, key in STEP_DETAIL_KEYS.items() if (value := getattr(detail, field)) is not None
    }
    return json_codec.encode_json(detail.extra | values_by_key).decode()


def decode_step_detail(text: str) -> StepDetail:
    """Parse the column `steps.detail`, and keep unknown keys in `StepDetail.extra`.

    Values are not validated, because every stored row must load. For example, a fingerprint has null for a value that
    the source did not provide.
    """
    detail = StepDetail()
    for key, value in json_codec.decode_json(text).items():
        if field := _STEP_DETAIL_FIELDS_BY_KEY.get(key):
            setattr(detail, field, value)
        else:
            detail.extra[key] = value
    if detail.fingerprint is not None:
        detail.fingerprint = FileFingerprint(*detail.fingerprint)
    if detail.retained_duplicate is not None:
        detail.retained_duplicate = RetainedDuplicate(*detail.retained_duplicate)
    if detail.recall_risk is not None:
        detail.recall_risk = RecallRisk(*detail.recall_risk)
    if detail.integrity_status is not None:
        # A status that a plug-in defines counts as a failure, but does not prove that the content is lost.
        detail.integrity_status = _INTEGRITY_STATUSES_BY_VALUE.get(detail.integrity_status, IntegrityStatus.UNREADABLE)
    return detail


def encode_run(run: RunRecord) -> dict[str, Any]:
    """Return the row of the table `runs` for `run`."""
    detail: dict[str, Any] = {}
    if run.mtime_changes is not None:
        detail["times"] = run.mtime_changes
    if run.removed_directories:
        detail["removed"] = run.removed_directories
    if run.undone_run_key is not None:
        detail["undoes"] = run.undone_run_key
    if run.purge_detail is not None:
        detail |= _PURGE_DETAIL_CODEC.to_dict(run.purge_detail)
    return {
        "key": run.key,
        "command": run.command,
        "time": run.time,
        "attended": run.is_attended,
        "finished": run.is_finished,
        "undone": run.is_undone,
        "detail": json.dumps(detail),
    }


def decode_run(row: Mapping[Any, Any]) -> RunRecord:
    """Build the record for a `row` of the table `runs`."""
    detail = json.loads(row["detail"])
    run = RunRecord(
        key=row["key"],
        command=row["command"],
        time=row["time"],
        is_attended=row["attended"],
        is_finished=row["finished"],
        is_undone=row["undone"],
        undone_run_key=detail.get("undoes"),
    )
    if "times" in detail:
        run.mtime_changes = {path: MtimeChange(*mtimes) for path, mtimes in detail["times"].items()}
    run.removed_directories = {int(key): metadata for key, metadata in detail.get("removed", {}).items()}
    if run.command == "purge":
        run.purge_detail = _PURGE_DETAIL_CODEC.from_dict(detail)
    return run
