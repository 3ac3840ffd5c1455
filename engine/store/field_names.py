"""Lists the fields of a stored space without loading it."""

from sqlalchemy import Connection, select

from ebbtide.engine.store import tables

_FIELD_SEGMENT_PREFIX = "field."


def load_field_names(connection: Connection) -> set[str]:
    name_column = tables.segments.c.name
    query = select(name_column).where(name_column.startswith(_FIELD_SEGMENT_PREFIX)).distinct()
    return {segment_name.removeprefix(_FIELD_SEGMENT_PREFIX) for segment_name in connection.scalars(query)}
