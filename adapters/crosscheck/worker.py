"""Runs durable-rules in a separate process, because it may crash.

The protocol is one JSON value per line. A request is `[patterns, facts]`. The response lists, for each fact, the
indices of the patterns that it matches.

Each fact is asserted alone, in a fresh context and without an `id`, and rule actions only record the match. With any
other usage, durable-rules loses facts or fires rules incorrectly.
"""

import json
import sys
from contextlib import suppress
from typing import Any

from durable.engine import Host, MessageNotHandledException

_CONTEXT_ID = "one"


class _TimerlessHost(Host):  # type: ignore[misc]
    def _run(self) -> None:
        """Start no timer threads, because they would race with the main thread."""


class _PatternMatcher:
    def __init__(self) -> None:
        self._host = _TimerlessHost()
        self._ruleset_names_by_json: dict[str, str] = {}
        self._matched_indices: set[int] = set()

    def register_patterns(self, patterns: list[dict[str, Any]]) -> str:
        """Register a durable-rules ruleset with one rule per pattern, unless it exists, and return its name."""
        patterns_json = json.dumps(patterns)
        if patterns_json not in self._ruleset_names_by_json:
            ruleset_name = f"set{len(self._ruleset_names_by_json)}"
            rules = {f"r{index}": self._build_recording_rule(index, pattern) for index, pattern in enumerate(patterns)}
            self._host.register_rulesets({ruleset_name: rules})
            self._ruleset_names_by_json[patterns_json] = ruleset_name
        return self._ruleset_names_by_json[patterns_json]

    def match_fact(self, ruleset_name: str, fact: dict[str, Any]) -> list[int]:
        """Return the indices of the patterns that `fact` matches."""
        self._matched_indices.clear()
        with suppress(MessageNotHandledException):
            self._host.assert_fact(ruleset_name, fact | {"sid": _CONTEXT_ID})
            # The exception must skip this call, which crashes the process if the fact was not handled.
            self._host.delete_state(ruleset_name, _CONTEXT_ID)
        return sorted(self._matched_indices)

    def _build_recording_rule(self, index: int, pattern: dict[str, Any]) -> dict[str, Any]:
        return {"all": [{"m": pattern}], "run": lambda _context: self._matched_indices.add(index)}


def main() -> None:
    matcher = _PatternMatcher()
    for request in sys.stdin:
        patterns, facts = json.loads(request)
        ruleset_name = matcher.register_patterns(patterns)
        response = [matcher.match_fact(ruleset_name, fact) for fact in facts]
        print(json.dumps(response), flush=True)


if __name__ == "__main__":
    main()
