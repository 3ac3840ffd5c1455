"""Defines the solver's input (constraints) and output (examples)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ebbtide.engine.lint.domains import ConditionInput, TruthGoal
from ebbtide.engine.policy import ast

MUST_BE_TRUE = TruthGoal(True)
MUST_BE_FALSE = TruthGoal(False)
MUST_NOT_BE_TRUE = TruthGoal(False, is_strict=False)

SUBJECT_INDEX = 0  # the index, among the things of an example, of the document that the example is about


class Constraint(NamedTuple):
    """A condition and the truth value that it must have.

    Attributes:
        scope: Indices of things: the subject of the rule, then the member of each enclosing relation quantifier.
        mark_stack: The marks whose rules were expanded to reach `node`.
    """

    node: ast.Node
    goal: TruthGoal
    scope: tuple[int, ...] = (SUBJECT_INDEX,)
    mark_stack: tuple[str, ...] = ()

    def get_thing_index(self, scope_offset: int) -> int:
        """Return the index of the thing that a node with `scope_offset` refers to."""
        return self.scope[-1 - scope_offset]

    def enter_scope(self, member_index: int) -> Constraint:
        """Return this constraint with `member_index` as its innermost scope."""
        return Constraint(self.node, self.goal, (*self.scope, member_index), self.mark_stack)


class RelationLink(NamedTuple):
    """An edge between two things of an example."""

    owner_index: int
    relation: str
    member_index: int


@dataclass
class Counterexample:
    """A generated document and the things related to it. Each thing maps inputs to their values."""

    things: list[dict[ConditionInput, Any]]
    links: Sequence[RelationLink] = ()

    @property
    def subject(self) -> dict[ConditionInput, Any]:
        return self.things[SUBJECT_INDEX]

    def replace_subject_values(self, values: dict[ConditionInput, Any]) -> Counterexample:
        """Return a copy in which `values` override those of the subject."""
        return Counterexample([self.subject | values, *self.things[1:]], self.links)
