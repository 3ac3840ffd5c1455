"""Stores users' access tokens. Only the hash of a token's secret is stored."""

from dataclasses import dataclass

from sqlalchemy import Connection, select

from ebbtide.engine.store import serialization, sql, tables
from ebbtide.engine.store.serialization import RecordCodec


@dataclass(frozen=True)
class TokenRecord:
    name: str  # the token's public prefix, before the dot
    user: str
    sha256: str
    created: float  # a Unix time
    revoked: float | None = None  # a Unix time, or None while the token is valid


_TOKEN_CODEC = RecordCodec(TokenRecord, serialization.TOKEN_KEYS)


def save_token(connection: Connection, token: TokenRecord) -> None:
    sql.upsert_row(connection, tables.tokens, {"name": token.name, "json": _TOKEN_CODEC.to_json(token)})


def load_tokens(connection: Connection, name: str | None = None) -> list[TokenRecord]:
    """Load all tokens, oldest first, or only the token called `name`."""
    query = select(tables.tokens.c.json)
    if name is not None:
        query = query.where(tables.tokens.c.name == name)
    tokens = map(_TOKEN_CODEC.from_json, connection.scalars(query))
    return sorted(tokens, key=lambda token: token.created)
