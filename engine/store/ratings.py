"""Stores the rounds in which a user has rated documents."""

from dataclasses import dataclass

from sqlalchemy import Connection, insert, select

from ebbtide.engine.store import serialization, tables
from ebbtide.engine.store.serialization import RecordCodec


@dataclass(frozen=True)
class RatingRecord:
    """One rating round. It refers to documents only by row, so a purge has nothing to erase here."""

    week_end: float
    sampling_method: str
    rows: list[int]
    ratings: list[int]  # from 1 for pin to 5 for trash
    scores: dict[str, list[float]]  # for each scoring method, the buoyancy of each row at `week_end`


_RATING_CODEC = RecordCodec(RatingRecord, serialization.RATING_KEYS)


def add_rating_record(connection: Connection, record: RatingRecord) -> None:
    connection.execute(insert(tables.ratings), {"json": _RATING_CODEC.to_json(record)})


def load_rating_records(connection: Connection) -> list[RatingRecord]:
    """Load all rating rounds, oldest first."""
    texts = connection.execute(select(tables.ratings.c.json).order_by(tables.ratings.c.key)).scalars()
    return [_RATING_CODEC.from_json(text) for text in texts]
