"""Defines the result type of the lint checks, and formats its examples."""

from dataclasses import dataclass
from typing import Any

from ebbtide.engine.errors import Problem

ERROR_KIND = "error"  # the only kind of finding that prevents a rule set from running


@dataclass(frozen=True)
class LintFinding:
    """A problem in a rule set.

    Attributes:
        kind: The check that reported it, such as "never-fires", or `ERROR_KIND` for a compile error.
        problem: The source location, message and hint.
        example: The fields of a document that demonstrates the problem, if there is one.
    """

    kind: str
    problem: Problem
    example: dict[str, Any] | None = None

    def __str__(self) -> str:
        if not self.example:
            return str(self.problem)
        return f"{self.problem}\n    for example {format_flow_yaml(self.example)}"


def format_flow_yaml(value: object) -> str:
    """Format `value` on one line, in YAML flow style without quotes. A list of one mapping loses its brackets."""
    match value:
        case dict():
            entries = ", ".join(f"{key}: {format_flow_yaml(item)}" for key, item in value.items())
            return f"{{{entries}}}"
        case list([dict() as only_item]):
            return format_flow_yaml(only_item)
        case list():
            items = ", ".join(map(format_flow_yaml, value))
            return f"[{items}]"
        case bool():
            return str(value).lower()
        case _:
            return str(value)
