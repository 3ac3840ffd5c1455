"""Finds, for each document, the labelled or clearly named document that it closely resembles."""

import time
import zlib

import numpy as np

from ebbtide.engine.service.content.analyzer import TypeExample, get_analyzer
from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.columns import RowIndices
from ebbtide.engine.space.content_state import TextState
from ebbtide.engine.space.document_types import REFUTABLE_TYPES
from ebbtide.engine.space.space import Space
from ebbtide.engine.store import contents
from ebbtide.engine.store.database import Database

_MAX_NAMED_EXAMPLES = 2000  # the newest; indexing each takes about 50 microseconds
_BATCH_SIZE = 2000
_KEY_RANGE = 1 << 20  # A checksum consists of a CRC-32 of the examples and the low bits of a content key.


def update_example_rows(database: Database, space: Space, deadline: float | None) -> None:
    """Update `EXAMPLE_ROW` where the document or the examples have changed. A later call resumes after `deadline`."""
    keys = space.get_numeric_column(internal_fields.CONTENT_KEY)
    has_text = space.get_text_column(internal_fields.CONTENT_TEXT_STATE).isin(TextState.STORED) & ~np.isnan(keys)
    label_types = space.get_text_column(internal_fields.LABEL_TYPE)
    name_types = space.get_text_column(internal_fields.NAME_TYPE)
    is_labelled = label_types.codes != 0
    is_silent = space.get_text_column(internal_fields.CONTENT_TYPE).codes == 0
    is_named = name_types.isin(*REFUTABLE_TYPES)

    labelled_rows = np.flatnonzero(has_text & is_labelled)
    named_rows = _select_named_examples(space, np.flatnonzero(has_text & is_named & ~is_labelled))
    example_rows = np.append(labelled_rows, named_rows)
    # Only a user's correction can override the content or a name.
    is_candidate = has_text & ~is_labelled & ((is_silent & ~is_named) | bool(len(labelled_rows)))
    is_candidate &= bool(len(example_rows))
    was_compared = ~np.isnan(space.get_numeric_column(internal_fields.EXAMPLE_CHECKSUM))
    obsolete_rows = np.flatnonzero(was_compared & ~is_candidate)
    for field in (internal_fields.EXAMPLE_ROW, internal_fields.EXAMPLE_CHECKSUM):
        space.set_field(field, obsolete_rows, np.full(len(obsolete_rows), np.nan))
    if not is_candidate.any():
        return

    example_keys = keys[example_rows].astype(int).tolist()
    example_types = [*label_types.decode(labelled_rows), *name_types.decode(named_rows)]
    example_fields = list(zip(example_rows.tolist(), example_keys, example_types, strict=True))
    examples_checksum = zlib.crc32(ascii((len(labelled_rows), example_fields)).encode())
    checksums = examples_checksum * _KEY_RANGE + keys % _KEY_RANGE
    stale_rows = np.flatnonzero(
        is_candidate & (checksums != space.get_numeric_column(internal_fields.EXAMPLE_CHECKSUM))
    )
    if not len(stale_rows):
        return
    with database.read_transaction() as connection:
        signatures_by_key = contents.load_signatures(connection, example_keys)
    examples = [
        TypeExample(row, signatures_by_key[key], document_type, is_correction=bool(is_labelled[row]))
        for row, key, document_type in example_fields
        if key in signatures_by_key
    ]
    matched_rows = _match_examples(database, examples, keys[stale_rows].astype(int).tolist(), deadline)
    compared_rows = stale_rows[: len(matched_rows)]
    space.set_field(internal_fields.EXAMPLE_ROW, compared_rows, np.array(matched_rows, float))
    space.set_field(internal_fields.EXAMPLE_CHECKSUM, compared_rows, checksums[compared_rows])


def _select_named_examples(space: Space, rows: RowIndices) -> RowIndices:
    """Return those of `rows` whose content does not contradict the type that their name implies."""
    content_types = space.get_text_column(internal_fields.CONTENT_TYPE).decode(rows)
    name_types = space.get_text_column(internal_fields.NAME_TYPE).decode(rows)
    is_consistent = [
        content_type in ("", name_type) for content_type, name_type in zip(content_types, name_types, strict=True)
    ]
    return rows[np.array(is_consistent, bool)][-_MAX_NAMED_EXAMPLES:]


def _match_examples(
    database: Database, examples: list[TypeExample], keys: list[int], deadline: float | None
) -> list[int | None]:
    """Return the row of the example that each content in `keys` resembles. The list is shorter after `deadline`."""
    find_example_row = get_analyzer().create_example_matcher(examples)
    example_rows: list[int | None] = []
    for start in range(0, len(keys), _BATCH_SIZE):
        batch_keys = keys[start : start + _BATCH_SIZE]
        with database.read_transaction() as connection:
            signatures_by_key = contents.load_signatures(connection, batch_keys)
        example_rows += [find_example_row(signatures_by_key.get(key, b"")) for key in batch_keys]
        if deadline is not None and time.monotonic() >= deadline:
            break
    return example_rows
