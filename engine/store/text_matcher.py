"""Tests the texts in the content cache against the conditions of rules, and stores the results."""

import hashlib
import math
import time
from collections.abc import Callable

import numpy as np

from ebbtide.engine.space.columns import FloatColumn, IntColumn, sort_unique
from ebbtide.engine.space.content_state import INCOMPLETE_TEXT_SUFFIX
from ebbtide.engine.store import contents
from ebbtide.engine.store.database import Database

# The stored results, which are indexed by content key.
_UNTESTED = 0
_NO_MATCH = 1
_MATCH = 2
_INCONCLUSIVE = 3  # no match in a text that is incomplete
_RESULTS_BY_CODE = np.array([np.nan, 0, 1, np.nan])
_BATCH_SIZE = 100


class TextMatcher:
    """Implements `ContentMatcher`. Each text is tested against each condition once, since a cached text never changes.

    Attributes:
        is_incomplete: Whether a result has been unknown only because the budget was used up.
    """

    def __init__(self, database: Database) -> None:
        self._database = database
        self._codes_by_condition: dict[str, IntColumn] = {}
        self._remaining_seconds = math.inf
        self.is_incomplete = False

    def reset_budget(self, seconds: float) -> None:
        """Limit the total time of all further tests of texts."""
        self._remaining_seconds = seconds
        self.is_incomplete = False

    def match_texts(self, keys: IntColumn, predicate: Callable[[str], bool], condition: str | None) -> FloatColumn:
        length = int(keys.max(initial=0)) + 1
        if condition is None:
            codes: IntColumn = np.zeros(length, np.int8)
            self._test_texts(codes, sort_unique(keys), predicate)
            return _RESULTS_BY_CODE[codes[keys]]

        condition_key = hashlib.sha256(condition.encode()).hexdigest()
        codes = self._codes_by_condition.get(condition_key, np.zeros(0, np.int8))
        if len(codes) < length or not codes[keys].all():
            with self._database.read_transaction() as connection:
                codes = contents.load_match_codes(connection, condition_key, length)
            untested_keys = sort_unique(keys[codes[keys] == _UNTESTED])
            self._test_texts(codes, untested_keys, predicate)
            tested_keys = untested_keys[codes[untested_keys] != _UNTESTED]
            if len(tested_keys):
                with self._database.unlocked_transaction() as connection:
                    contents.update_match_codes(connection, condition_key, tested_keys, codes[tested_keys])
            self._codes_by_condition[condition_key] = codes
        return _RESULTS_BY_CODE[codes[keys]]

    def _test_texts(self, codes: IntColumn, keys: IntColumn, predicate: Callable[[str], bool]) -> None:
        """Set `codes` at `keys`, as far as the budget allows."""
        for start in range(0, len(keys), _BATCH_SIZE):
            if self._remaining_seconds <= 0:
                self.is_incomplete = True
                return
            start_time = time.monotonic()
            with self._database.read_transaction() as connection:
                texts_by_key = contents.load_texts(connection, keys[start : start + _BATCH_SIZE].tolist())
            for key, text in texts_by_key.items():
                # A phrase must match wherever the layout breaks its line.
                if predicate(" ".join(text.removesuffix(INCOMPLETE_TEXT_SUFFIX).split())):
                    codes[key] = _MATCH
                else:
                    codes[key] = _INCONCLUSIVE if text.endswith(INCOMPLETE_TEXT_SUFFIX) else _NO_MATCH
            self._remaining_seconds -= time.monotonic() - start_time
