"""The daemon's tables, and a person's plan apart from the standing one."""

from alembic import op
from sqlalchemy import Column, Float, Integer, LargeBinary, Text

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "asked",
        Column("name", Text, primary_key=True),
        Column("number", Integer, primary_key=True),
        Column("format", Text, nullable=False),
        Column("data", LargeBinary, nullable=False),
    )
    op.execute("INSERT INTO asked SELECT * FROM snapshot")
    op.execute("UPDATE plan SET key = 2")
    op.execute("DELETE FROM snapshot")
    op.create_table(
        "inbox",
        Column("key", Integer, primary_key=True),
        Column("time", Float, nullable=False),
        *(Column(name, Text, nullable=False) for name in ("shape", "fields")),
        Column("records", LargeBinary, nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "jobs",
        Column("name", Text, primary_key=True),
        Column("json", Text, nullable=False),
    )
    op.create_table(
        "revisions",
        Column("key", Integer, primary_key=True),
        Column("time", Float, nullable=False),
        *(Column(name, Text, nullable=False) for name in ("revision", "recipe")),
    )
