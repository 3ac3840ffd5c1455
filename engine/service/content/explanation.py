"""Explains a document's type and date with the evidence from its content."""

import math
from collections.abc import Iterator

from ebbtide.engine.policy.condition_explanation import format_date
from ebbtide.engine.policy.explanation import Reason
from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.content_state import ContentEntry, ContentStatus, Verdict
from ebbtide.engine.space.document_types import TypeOrigin
from ebbtide.engine.space.facts import Facts
from ebbtide.engine.store import contents
from ebbtide.engine.store.database import Database

_TEXTS_BY_STATUS = {
    ContentStatus.PENDING: "this version has not been read yet",
    ContentStatus.NEEDS_OCR: "it is a scan, and has not been read with OCR yet",
    ContentStatus.UNREADABLE: "the file could not be opened, or is a cloud placeholder",
    ContentStatus.FAILED: "it cannot be read",
    ContentStatus.MALFORMED: "it does not have the format that its extension indicates",
}


def iter_type_reasons(database: Database, facts: Facts, row: int) -> Iterator[Reason]:
    """Yield what has decided the type of `row`, what its content shows, and the date that it states."""
    space = facts.space
    entry = _load_entry(database, space.get_numeric_column(internal_fields.CONTENT_KEY)[row])
    origin = TypeOrigin(facts.get_text_column(internal_fields.TYPE_ORIGIN)[row])
    status = ContentStatus(space.get_text_column(internal_fields.CONTENT_STATUS)[row])
    document_type = facts.get_text_column("type")[row]
    if document_type and (origin or status):
        yield Reason("type", f"{document_type}, {_describe_origin(facts, row, origin, entry)}")
    if entry and entry.verdict != Verdict.SILENT and origin != TypeOrigin.CONTENT:
        yield Reason("content", f"suggests the type {entry.document_type}: {'; '.join(entry.evidence)}")
    if status in _TEXTS_BY_STATUS:
        cause = f": {entry.message}" if entry and status == ContentStatus.FAILED else ""
        yield Reason("content", _TEXTS_BY_STATUS[status] + cause)
    stated_date = space.get_numeric_column(internal_fields.CONTENT_DATE)[row]
    if stated_date == facts.get_numeric_column("created")[row]:
        yield Reason("created", f"{format_date(stated_date)}, the date that the document states")


def _load_entry(database: Database, key: float) -> ContentEntry | None:
    if math.isnan(key):
        return None
    with database.read_transaction() as connection:
        return next((entry for _, entry in contents.load_entries(connection, [int(key)]).values()), None)


def _describe_origin(facts: Facts, row: int, origin: TypeOrigin, entry: ContentEntry | None) -> str:
    match origin:
        case TypeOrigin.LABEL:
            return "from your label"
        case TypeOrigin.CONTENT:
            return f"from its content: {'; '.join(entry.evidence)}" if entry else "from its content"
        case TypeOrigin.EXAMPLE:
            example_row = int(facts.get_numeric_column(internal_fields.EXAMPLE_ROW)[row])
            is_labelled = facts.get_text_column(internal_fields.LABEL_TYPE)[example_row]
            basis = "which you have labelled" if is_labelled else "whose name states its type"
            return f"because its text resembles {facts.ids[example_row]}, {basis}"
        case TypeOrigin.DIRECTORY:
            return "from the name of a directory above it"
    return "from its source" if facts.space.get_text_column("type")[row] else "from its name"
