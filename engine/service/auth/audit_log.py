"""Writes and lists the audit log, which records the user behind each change."""

import time
from collections.abc import Iterable
from dataclasses import dataclass

from ebbtide.engine.formatting import format_count, format_timestamp
from ebbtide.engine.service.runtime.app_context import AppContext
from ebbtide.engine.service.runtime.config_schema import DeploymentScope
from ebbtide.engine.store import audit, spaces
from ebbtide.engine.store.audit import AuditRecord
from ebbtide.engine.store.database import Connection

_MAX_IDS_PER_ENTRY = 100


# An audit record prepared for output. The class name is an OpenAPI schema name, and the field names are JSON keys.
@dataclass(frozen=True)
class Entry:
    time: str
    user: str
    action: str
    subject: str
    scope: str
    documents: int  # the number of affected documents
    ids: list[str]  # the ids of the first _MAX_IDS_PER_ENTRY of them

    def __str__(self) -> str:
        phrases = [f"{self.action} {self.subject}".strip()]
        if self.scope:
            phrases.append(f"for {self.scope}")
        if self.documents == 1:
            phrases.append(self.ids[0])
        elif self.ids:
            phrases.append(format_count(self.documents, "document"))
        return ", ".join(phrase for phrase in phrases if phrase)


def record_action(
    app_context: AppContext, connection: Connection, action: str, subject: str, rows: Iterable[int] = ()
) -> None:
    """Record that the caller performed `action` on `subject`, affecting `rows`.

    `connection` must be the transaction that makes the change, so that both are committed together.
    """
    unique_rows = sorted({int(row) for row in rows})
    record = AuditRecord(time.time(), app_context.identity.name, action, subject, rows=unique_rows)
    audit.add_audit_record(connection, record)


def record_config_change(
    app_context: AppContext, action: str, subject: str, scope: DeploymentScope | None = None
) -> None:
    """Record a configuration change in the shared database. A record without a `scope` is visible only to admins."""
    with app_context.get_shared_database().unlocked_transaction() as connection:
        record = AuditRecord(time.time(), app_context.identity.name, action, subject, scope=str(scope or ""))
        audit.add_audit_record(connection, record)


def list_audit_entries(app_context: AppContext, space_name: str, limit: int | None = None) -> list[Entry]:
    """Return up to `limit` entries, latest first.

    They cover `space_name`, the rule sets that apply to it and, if the caller is an admin, users and tokens.
    """
    database = app_context.open_database(space_name)
    space_config = app_context.get_space_config(space_name)
    is_admin = app_context.access_control.has_role("admin")

    def is_visible(record: AuditRecord) -> bool:
        if not record.scope:
            return is_admin
        scope = DeploymentScope(*record.scope.split(" ", 1))
        return scope == DeploymentScope("space", space_name) or space_config.is_in_scope(scope)

    with app_context.get_shared_database().read_transaction() as connection:
        shared_records = audit.load_latest_audit_records(connection, limit, is_visible)
    with database.read_transaction() as connection:
        space_records = audit.load_latest_audit_records(connection, limit)
        records = sorted([*shared_records, *space_records], key=lambda record: -record.time)[:limit]
        # One query loads the ids of all records. Each entry then consumes its own from the iterator.
        rows = [row for record in records for row in record.rows[:_MAX_IDS_PER_ENTRY]]
        remaining_ids = iter(spaces.load_text_values(connection, "id", rows))
    return [
        Entry(
            time=format_timestamp(record.time),
            user=record.user,
            action=record.action,
            subject=record.subject,
            scope=record.scope,
            documents=len(record.rows),
            ids=[next(remaining_ids) for _ in record.rows[:_MAX_IDS_PER_ENTRY]],
        )
        for record in records
    ]
