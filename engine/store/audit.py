"""Stores the audit log. A record refers to documents only by row, so a purge has nothing to erase here."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import islice

from sqlalchemy import Connection, insert, select

from ebbtide.engine.store import serialization, tables
from ebbtide.engine.store.serialization import RecordCodec

_FETCH_BATCH_ROWS = 100


@dataclass(frozen=True)
class AuditRecord:
    time: float
    user: str
    action: str  # such as "approve", "release" or "deploy"
    subject: str  # such as "run 3", "hold 1" or "rule set finance, revision 2"
    scope: str = ""  # the deployment scope, if the subject is a rule set
    rows: list[int] = field(default_factory=list)


_AUDIT_CODEC = RecordCodec(AuditRecord, serialization.AUDIT_KEYS)


def add_audit_record(connection: Connection, record: AuditRecord) -> None:
    connection.execute(insert(tables.audit), {"json": _AUDIT_CODEC.to_json(record)})


def load_latest_audit_records(
    connection: Connection, limit: int | None, predicate: Callable[[AuditRecord], bool] | None = None
) -> list[AuditRecord]:
    """Load up to `limit` records that satisfy `predicate`, newest first."""
    query = select(tables.audit.c.json).order_by(tables.audit.c.key.desc())
    with connection.scalars(query.execution_options(yield_per=_FETCH_BATCH_ROWS)) as json_texts:
        records = map(_AUDIT_CODEC.from_json, json_texts)
        return list(islice(filter(predicate, records), limit))
