"""Stores the last result of each daemon job, for `status` and for scheduling after a restart."""

from dataclasses import dataclass

from sqlalchemy import Connection, select

from ebbtide.engine.store import serialization, sql, tables
from ebbtide.engine.store.serialization import RecordCodec

# These two records do not belong to a scheduled job.
LABELS_RECORD_NAME = "labels"  # the errors from updating decisions
NOTIFICATION_RECORD_NAME = "notice"  # the last notification


@dataclass(frozen=True)
class JobRecord:
    name: str
    last_start_time: float  # if the job has never run, the time at which it was first scheduled
    has_run: bool = False
    has_failed: bool = False
    message: str = ""


_JOB_CODEC = RecordCodec(JobRecord, serialization.JOB_KEYS)


def save_job(connection: Connection, record: JobRecord) -> None:
    row = {"name": record.name, "json": _JOB_CODEC.to_json(record)}
    sql.upsert_row(connection, tables.jobs, row)


def load_jobs(connection: Connection) -> dict[str, JobRecord]:
    return {name: _JOB_CODEC.from_json(text) for name, text in connection.execute(select(tables.jobs))}
