"""The rating rounds."""

from alembic import op
from sqlalchemy import Column, Integer, Text

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table("ratings", Column("key", Integer, primary_key=True), Column("json", Text, nullable=False))
