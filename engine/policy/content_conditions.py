"""Evaluates a condition on the field `text` for the documents whose text is in the content cache."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ebbtide.engine.policy import ast
from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.columns import DictionaryColumn, FloatColumn, Mask, RowIndices
from ebbtide.engine.space.content_state import UNREAD_STATUSES, ContentStatus, TextState, compute_fingerprints
from ebbtide.engine.space.document_types import RECORD_TYPES
from ebbtide.engine.space.facts import Facts
from ebbtide.engine.space.schema import TEXT_FIELD, DataType

_TYPES_WITH_TEXT = ("document", "spreadsheet", "presentation", "book", *RECORD_TYPES)


class TextTest(NamedTuple):
    """A comparison of the field `text` with an operand."""

    operator: str
    predicate: Callable[[Any, Any], bool]
    operand: Any  # a constant, or a `DictionaryColumn` with one value for each evaluated row
    is_text_left: bool

    def bind_operand(self, value: Any) -> Callable[[str], bool]:
        if self.is_text_left:
            return lambda text: self.predicate(text, value)
        return lambda text: self.predicate(value, text)


def find_text_operand(node: ast.Node) -> ast.FieldReference | None:
    """Return the operand of the comparison `node` that is the field `text`, if there is one."""
    for child in node.children:
        if isinstance(child, ast.FieldReference) and child.name == TEXT_FIELD and child.type is DataType.TEXT:
            return child
    return None


def evaluate_on_content(facts: Facts, rows: RowIndices, stored_matches: Mask, test: TextTest | None) -> FloatColumn:
    """Return 1, 0 or NaN (unknown) for each of `rows`.

    Args:
        stored_matches: The result on the stored field, which holds where that is set or there is no content.
        test: The comparison, or None to test only whether there is a text.
    """
    is_cached, is_unknown = facts.get_or_compute("text availability", lambda: _mask_cached_and_unknown(facts))
    results = np.where(is_unknown[rows], np.nan, stored_matches)
    indices = np.flatnonzero(is_cached[rows])
    if test is None or not len(indices):
        results[indices] = 1
        return results

    matcher = facts.space.content_matcher
    assert matcher is not None
    keys = facts.space.get_numeric_column(internal_fields.CONTENT_KEY)[rows[indices]].astype(int)
    if not isinstance(test.operand, DictionaryColumn):
        condition = ascii((test.operator, test.is_text_left, test.operand))
        results[indices] = matcher.match_texts(keys, test.bind_operand(test.operand), condition)
        return results
    # The results for the values of another field are too many to store.
    positions_by_value = defaultdict(list)
    for position, value in enumerate(test.operand.decode(indices)):
        positions_by_value[value].append(position)
    for value, positions in positions_by_value.items():
        results[indices[positions]] = matcher.match_texts(keys[positions], test.bind_operand(value), condition=None)
    return results


def _mask_cached_and_unknown(facts: Facts) -> tuple[Mask, Mask]:
    """Return the things whose whole text is in the content cache, and those whose text is not known."""
    space = facts.space
    statuses = space.get_text_column(internal_fields.CONTENT_STATUS)
    text_states = space.get_text_column(internal_fields.CONTENT_TEXT_STATE)
    is_file = facts.on_disk_mask & facts.document_mask & ~facts.get_text_column("kind").isin("post")
    is_file &= space.get_text_column(TEXT_FIELD).codes == 0
    is_unread = compute_fingerprints(space) != space.get_numeric_column(internal_fields.CONTENT_FINGERPRINT)
    is_unread |= statuses.isin(*UNREAD_STATUSES, ContentStatus.MALFORMED)
    has_unsupported_format = statuses.isin(ContentStatus.UNSUPPORTED) & (space.get_numeric_column("size") > 0)
    is_unread |= has_unsupported_format & facts.get_text_column("type").isin(*_TYPES_WITH_TEXT)
    has_text = statuses.isin(ContentStatus.READ) & (text_states.codes != 0)
    has_key = ~np.isnan(space.get_numeric_column(internal_fields.CONTENT_KEY))
    is_cached = is_file & ~is_unread & has_text & has_key & text_states.isin(TextState.STORED)
    return is_cached, is_file & (is_unread | has_text) & ~is_cached
