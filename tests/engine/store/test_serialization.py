"""Tests that stored records load completely and keep their keys."""

import json
from dataclasses import dataclass

import pytest

from ebbtide.engine.actions.runs import RunRecord
from ebbtide.engine.actions.step_detail import FileFingerprint, IntegrityStatus, StepDetail
from ebbtide.engine.actions.steps import Action, Step, StepState
from ebbtide.engine.store import journal, serialization, sql
from ebbtide.engine.store.sqlite import SqliteDatabase


@dataclass
class Record:
    row_count: int


def test_every_step_detail_field_has_a_stored_key():
    assert {*serialization.STEP_DETAIL_KEYS, "extra"} == set(StepDetail.__struct_fields__)


@pytest.mark.parametrize(
    "stored_detail",
    [
        {},
        {"stamp": [None, 2.0, 3.5, None], "vault": "/vault/caf\udce9", "fault": ""},
        {"group": 0, "top": "", "aside": False, "retained": [0, "abc"], "fault": "damaged"},
        {"published": True, "key_of_a_plugin": {"nested": [1]}},
    ],
)
def test_step_detail_round_trip(stored_detail):
    detail = serialization.decode_step_detail(json.dumps(stored_detail))
    assert json.loads(serialization.encode_step_detail(detail)) == stored_detail


def test_fingerprint_loads_as_a_named_record():
    detail = serialization.decode_step_detail('{"stamp": [1, 2, 3, 4]}')
    assert isinstance(detail.fingerprint, FileFingerprint)
    assert detail.fingerprint.mtime == 3


def test_codec_uses_the_stored_keys():
    codec = serialization.RecordCodec(Record, {"row_count": "things"})
    assert codec.to_json(Record(3)) == '{"things": 3}'
    assert codec.from_json('{"things": 3}') == Record(3)


def test_codec_rejects_a_field_without_a_stored_key():
    with pytest.raises(TypeError, match="row_count"):
        serialization.RecordCodec(Record, {"things": "things"})


def test_integrity_failure_count_ignores_json_spacing(tmp_path):
    stored_details = ['{"fault":""}', '{"fault": "", "name": "missing"}', '{"fault":"edited"}', '{"fault" : "edited"}']
    with SqliteDatabase(tmp_path / "space.db").write_transaction() as connection:
        run = RunRecord("apply", time=0)
        journal.save_run(connection, run)
        for stored_detail in stored_details:
            step = Step(Action.PRESERVE, 0, "/a.txt", state=StepState.DONE, run=run.key)
            journal.add_steps(connection, [step])
            sql.execute_statement(connection, "UPDATE steps SET detail = ? WHERE key = ?", stored_detail, step.key)
        assert journal.count_integrity_failures(connection) == {IntegrityStatus.EDITED: 2}


def test_unknown_integrity_status_counts_as_a_failure(tmp_path):
    with SqliteDatabase(tmp_path / "space.db").write_transaction() as connection:
        run = RunRecord("apply", time=0)
        journal.save_run(connection, run)
        journal.add_steps(connection, [Step(Action.PRESERVE, 0, "/a.txt", state=StepState.DONE, run=run.key)])
        sql.execute_statement(connection, "UPDATE steps SET detail = ?", '{"fault":"frozen"}')
        assert journal.count_integrity_failures(connection) == {IntegrityStatus.UNREADABLE: 1}
