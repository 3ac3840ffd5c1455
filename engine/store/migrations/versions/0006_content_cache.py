"""The content cache."""

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Float, Integer, LargeBinary, Text

revision = "0006"
down_revision = "0005"

_INT64 = Integer().with_variant(BigInteger, "postgresql")


def upgrade() -> None:
    op.create_table(
        "contents",
        Column("key", _INT64, primary_key=True),
        Column("digest", Text, nullable=False, unique=True),
        *(
            Column(name, Text, nullable=False)
            for name in ("status", "text_state", "message", "type", "verdict", "evidence")
        ),
        Column("is_ocr", Boolean, nullable=False),
        Column("page_count", Integer),
        Column("date", Float),
        Column("classifier", _INT64, nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "content_texts",
        Column("content", _INT64, primary_key=True, autoincrement=False),
        Column("signature", LargeBinary, nullable=False),
        Column("text", LargeBinary, nullable=False),
    )
    op.create_table(
        "content_inbox",
        Column("key", _INT64, primary_key=True),
        Column("thing", Integer, nullable=False),
        Column("fingerprint", Float, nullable=False),
        *(Column(name, Text, nullable=False) for name in ("status", "text_state")),
        Column("content", _INT64),
        *(Column(name, Float) for name in ("atime_before", "atime_after")),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "content_matches",
        Column("condition", Text, primary_key=True),
        Column("truths", LargeBinary, nullable=False),
    )
