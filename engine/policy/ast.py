"""Defines the syntax tree of a type-checked condition. Each node is an operation on columns.

Every `RelationQuantifier` opens a scope for the members of its relation. A node's `scope_offset` selects the thing
that it reads: 0 is the thing in the innermost scope, 1 the thing in the enclosing scope, and so on.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from ebbtide.engine.space.path_patterns import PathPattern
from ebbtide.engine.space.schema import DataType


@dataclass(frozen=True)
class Node:
    source_text: str = field(default="", kw_only=True, compare=False)

    @property
    def children(self) -> tuple[Node, ...]:
        return ()

    def walk(self) -> Iterator[Node]:
        """Yield this node and all its descendants in pre-order."""
        yield self
        for child in self.children:
            yield from child.walk()


@dataclass(frozen=True)
class Constant(Node):
    """A literal, or the value of a rule set parameter."""

    value: Any
    type: DataType
    is_param: bool = False
    calendar_months: int = 0  # nonzero only for a duration written in whole months or years


class Now(Node):
    """The time of the evaluation."""


@dataclass(frozen=True)
class FieldReference(Node):
    name: str
    type: DataType
    scope_offset: int


class SlotReference(FieldReference):
    """The value that the rules decided for a slot, such as `category`."""


@dataclass(frozen=True)
class MarkReference(Node):
    name: str
    scope_offset: int


@dataclass(frozen=True)
class ProposalAttribute(Node):
    """An attribute of one of the two proposals that a meta-rule compares, such as `this.priority`."""

    side: str  # "this" or "other"
    attribute: str


@dataclass(frozen=True)
class TimeSinceEvent(Node):
    """`since(action)`: the seconds since the latest event with `action`, or NaN if there is none."""

    action: str
    scope_offset: int


@dataclass(frozen=True)
class RecentEventCount(Node):
    """`events(action, window)`: the number of events with `action` in the last `window_seconds`."""

    action: str
    window_seconds: float
    scope_offset: int


@dataclass(frozen=True)
class NeedProbability(Node):
    """`need(window)`: the probability of a use in the next `window_seconds`."""

    window_seconds: float
    scope_offset: int


@dataclass(frozen=True)
class RankInGroup(Node):
    """`rank(field, group)`, where `group` is a field or the name of a relation."""

    field: FieldReference
    group: FieldReference | str
    scope_offset: int


@dataclass(frozen=True)
class _UnaryOperation(Node):
    operand: Node

    @property
    def children(self) -> tuple[Node, ...]:
        return (self.operand,)


class Not(_UnaryOperation):
    """Logical negation. The negation of unknown is unknown."""


class EndOfYear(_UnaryOperation):
    """`end_of_year(date)`."""


@dataclass(frozen=True)
class AddMonths(_UnaryOperation):
    """A date plus a number of calendar months, which may be negative."""

    months: int


@dataclass(frozen=True)
class HasValue(_UnaryOperation):
    """`has(field)`."""

    operand: FieldReference


@dataclass(frozen=True)
class RelationQuantifier(_UnaryOperation):
    """`any`, `all` or `count` over a relation."""

    quantifier: str
    relation: str
    scope_offset: int
    is_uncorrelated: bool = True  # the operand reads nothing from the enclosing scopes


@dataclass(frozen=True)
class _BinaryOperation(Node):
    operator: str
    left: Node
    right: Node

    @property
    def children(self) -> tuple[Node, ...]:
        return (self.left, self.right)


class Arithmetic(_BinaryOperation):
    """`+`, `-`, `*` or `/`."""


@dataclass(frozen=True)
class NumericComparison(_BinaryOperation):
    """A comparison of numbers. It is false for a thing that lacks any of the `required_events`."""

    required_events: tuple[TimeSinceEvent, ...] = ()


@dataclass(frozen=True)
class TextMatch(_BinaryOperation):
    """A comparison of texts. The operator is `==`, `like`, `in` (list membership) or `within` (substring)."""

    path_patterns: tuple[PathPattern, ...] = field(default=(), compare=False)  # the patterns that `right` expands


@dataclass(frozen=True)
class BooleanOperation(Node):
    operator: Literal["and", "or"]
    operands: tuple[Node, ...]

    @property
    def children(self) -> tuple[Node, ...]:
        return self.operands


ALWAYS_TRUE = Constant(1.0, DataType.BOOLEAN)


def is_id_field(node: Node) -> bool:
    return isinstance(node, FieldReference) and node.name == "id"
