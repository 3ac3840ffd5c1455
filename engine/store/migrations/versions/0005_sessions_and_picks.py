"""Browser sessions, and photo picks. `legacy_picks.py` imports the picks that the photo cache holds."""

from alembic import op
from sqlalchemy import Boolean, Column, Float, Integer, LargeBinary, Text

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.create_table(
        "browser_sessions",
        Column("id", Text, primary_key=True),
        Column("token_name", Text, nullable=False),
        Column("expires", Float, nullable=False),
    )
    op.create_table(
        "albums",
        Column("key", Integer, primary_key=True),
        Column("user_name", Text, nullable=False),
        Column("directory_digest", LargeBinary, nullable=False),
        Column("directory", LargeBinary),
        Column("inode", Text),
    )
    op.create_table(
        "picks",
        Column("album", Integer, primary_key=True),
        Column("position", Integer, primary_key=True),
        Column("relative_path", LargeBinary),
        Column("digest", LargeBinary, nullable=False),
        Column("pixel_digest", LargeBinary, nullable=False),
        Column("taken", Float),
        Column("is_picked", Boolean, nullable=False),
        Column("features", LargeBinary, nullable=False),
    )
