"""Defines the immutable state of the solver's backtracking search."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ebbtide.engine.lint.constraints import Constraint, RelationLink
from ebbtide.engine.lint.domains import ComparisonConstraint, ConditionInput, TruthGoal


class Variable(NamedTuple):
    """One input of one thing.

    Comparisons with `now` constrain a separate variable, because a combination that is unsatisfiable today may be
    satisfiable next year.
    """

    thing_index: int
    condition_input: ConditionInput
    is_time_dependent: bool


class Domain(NamedTuple):
    """The candidate values that remain for a variable, and the constraints that eliminated the others."""

    allowed_bitset: int
    constraints: tuple[ComparisonConstraint, ...] = ()


class UniversalConstraint(NamedTuple):
    """A constraint on every member of a thing's relation, including members that are added later."""

    owner_index: int
    relation: str
    constraint: Constraint


class MarkAssumption(NamedTuple):
    mark: str
    thing_index: int
    goal: TruthGoal


@dataclass(frozen=True)
class SolverState:
    """The choices made so far. Each choice creates a new state, so backtracking has nothing to undo."""

    domains: dict[Variable, Domain] = field(default_factory=dict)
    links: tuple[RelationLink, ...] = ()
    universal_constraints: tuple[UniversalConstraint, ...] = ()
    mark_assumptions: frozenset[MarkAssumption] = frozenset()
    # The example probably needs these to pass verification, but failing to satisfy one proves nothing.
    soft_constraints: tuple[Constraint, ...] = ()

    def list_members(self, owner_index: int, relation: str) -> list[int]:
        return [
            link.member_index for link in self.links if link.owner_index == owner_index and link.relation == relation
        ]

    def replace_domain(self, variable: Variable, domain: Domain) -> SolverState:
        return replace(self, domains=self.domains | {variable: domain})

    def add_soft_constraints(self, constraints: Sequence[Constraint]) -> SolverState:
        return replace(self, soft_constraints=(*self.soft_constraints, *constraints))
