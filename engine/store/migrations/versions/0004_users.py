"""Tokens, and the audit log."""

from alembic import op
from sqlalchemy import Column, Integer, Text

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table("audit", Column("key", Integer, primary_key=True), Column("json", Text, nullable=False))
    op.create_table("tokens", Column("name", Text, primary_key=True), Column("json", Text, nullable=False))
