"""Searches, with backtracking, for a document on which conditions have the required truth values.

The search over-approximates: it may return a document that does not satisfy the constraints, so callers verify each
example with the real engine. In return, a search that ends without a result proves that no such document exists.
"""

import random
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

from ebbtide.engine.lint.constraints import (
    MUST_BE_FALSE,
    MUST_BE_TRUE,
    MUST_NOT_BE_TRUE,
    Constraint,
    Counterexample,
    RelationLink,
)
from ebbtide.engine.lint.domains import (
    ComparisonConstraint,
    ConditionInput,
    InputComparison,
    InputNode,
    TruthGoal,
    iter_comparisons,
    list_bit_indices,
    list_input_nodes,
)
from ebbtide.engine.lint.solver_state import Domain, MarkAssumption, SolverState, UniversalConstraint, Variable
from ebbtide.engine.policy import ast
from ebbtide.engine.policy.compiler import Policy
from ebbtide.engine.policy.evaluator import FALSE, TRUE
from ebbtide.engine.policy.rules import Rule
from ebbtide.engine.space.schema import (
    BUILTIN_RELATIONS,
    DOCUMENT_KINDS,
    SECONDS_PER_DAY,
    SLOT_DEFAULTS,
    VALUES_BY_SLOT,
    DataType,
)

NO_CATEGORY = SLOT_DEFAULTS["category"]

_KIND_FIELD = ast.FieldReference("kind", DataType.TEXT, scope_offset=0)
_MAX_SEARCH_STEPS = 4000
_MAX_SOFT_CONSTRAINT_STEPS = 400
_MAX_EXTRA_MEMBERS = 300
_MAX_SUPPRESSED_RULES = 30
_MAX_MARK_RECURSION_DEPTH = 2


class SolverLimitError(Exception):
    """The search reached its step or recursion limit, so it proves nothing."""


class _ScopedInput(NamedTuple):
    scope_offset: int
    condition_input: ConditionInput


class _ComparisonAnalysis(NamedTuple):
    node: ast.Node  # keeps the node alive, so that its id() stays valid as a cache key
    inputs: list[_ScopedInput]
    single_input_comparison: InputComparison | None  # None unless there is exactly one input


class ConstraintSolver:
    """Generates examples for the conditions of one policy.

    Each `_satisfy_*` method lazily yields every extension of `state` that satisfies its constraints.
    """

    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self.now = time.time() // SECONDS_PER_DAY * SECONDS_PER_DAY
        self.rng = random.Random(0)
        self.get_firing_condition = cache(_build_firing_condition)
        self.inputs_by_node = _build_condition_inputs(policy, self.now)
        self._rules_by_output: defaultdict[str, list[Rule]] = defaultdict(list)
        for rule in policy.rules:
            for output_name in (*rule.marks, *rule.proposed_values):
                self._rules_by_output[output_name].append(rule)
        self._analyses_by_node_id: dict[int, _ComparisonAnalysis] = {}
        self._realistic_only = False
        self._remaining_steps = _MAX_SEARCH_STEPS

    def build_firing_constraint(self, rule: Rule, goal: TruthGoal = MUST_BE_TRUE) -> Constraint:
        """Return the constraint that `rule` fires for the subject or, with a negative `goal`, that it does not."""
        return Constraint(self.get_firing_condition(rule), goal)

    def find_example(self, constraints: Sequence[Constraint], *, realistic_only: bool = False) -> Counterexample | None:
        """Return an unverified example for `constraints`, or None if they are unsatisfiable.

        Args:
            constraints: The conditions that must all meet their goals.
            realistic_only: Whether to consider only values that occur in real documents.

        Raises:
            SolverLimitError: The search was abandoned.
        """
        self._realistic_only = realistic_only
        self._remaining_steps = _MAX_SEARCH_STEPS
        try:
            state = next(self._satisfy_all(constraints, SolverState()), None)
        except RecursionError:
            raise SolverLimitError from None
        if state is None:
            return None
        return self._build_example(self._apply_soft_constraints(state))

    def _apply_soft_constraints(self, state: SolverState) -> SolverState:
        """Satisfy the soft constraints in order, skipping those that fail. Satisfying one may append more."""
        index = 0
        while index < len(state.soft_constraints):
            self._remaining_steps = _MAX_SOFT_CONSTRAINT_STEPS
            with suppress(SolverLimitError, RecursionError):
                state = next(self._satisfy_constraint(state.soft_constraints[index], state), state)
            index += 1
        return state

    def _satisfy_all(self, constraints: Sequence[Constraint], state: SolverState) -> Iterator[SolverState]:
        if not constraints:
            yield state
            return
        for next_state in self._satisfy_constraint(constraints[0], state):
            yield from self._satisfy_all(constraints[1:], next_state)

    def _satisfy_any(self, constraints: Sequence[Constraint], state: SolverState) -> Iterator[SolverState]:
        for constraint in self.rng.sample(constraints, len(constraints)):
            yield from self._satisfy_constraint(constraint, state)

    def _satisfy_constraint(self, constraint: Constraint, state: SolverState) -> Iterator[SolverState]:
        self._remaining_steps -= 1
        if self._remaining_steps < 0:
            raise SolverLimitError
        node, goal, scope, mark_stack = constraint
        match node:
            case ast.BooleanOperation():
                operand_constraints = [Constraint(operand, goal, scope, mark_stack) for operand in node.operands]
                needs_all_operands = (node.operator == "and") == goal.truth  # a true "and", or a false "or"
                if needs_all_operands:
                    return self._satisfy_all(operand_constraints, state)
                return self._satisfy_any(operand_constraints, state)
            case ast.Not():
                return self._satisfy_constraint(Constraint(node.operand, ~goal, scope, mark_stack), state)
            case ast.MarkReference():
                return self._satisfy_mark(node, constraint, state)
            case ast.RelationQuantifier():
                return self._satisfy_quantifier(node, constraint, state)
            case _:
                return self._satisfy_comparison(constraint, state)

    def _satisfy_mark(
        self, node: ast.MarkReference, constraint: Constraint, state: SolverState
    ) -> Iterator[SolverState]:
        """Make one of the rules that set the mark fire or, for a negative goal, none of them."""
        goal = constraint.goal
        if goal.truth and constraint.mark_stack.count(node.name) > _MAX_MARK_RECURSION_DEPTH:
            return  # A mark cannot be derived from itself alone.
        thing_index = constraint.get_thing_index(node.scope_offset)
        assumption = MarkAssumption(node.name, thing_index, goal)
        if not goal.truth and assumption in state.mark_assumptions:
            yield state
            return
        state = replace(state, mark_assumptions=state.mark_assumptions | {assumption})
        mark_stack = (*constraint.mark_stack, node.name)
        rule_constraints = [
            Constraint(_build_subject_condition(rule), goal, (thing_index,), mark_stack)
            for rule in self._rules_by_output[node.name]
        ]
        if goal.truth:
            yield from self._satisfy_any(rule_constraints, state)
        else:
            yield from self._satisfy_all(rule_constraints, state)

    def _satisfy_quantifier(
        self, node: ast.RelationQuantifier, constraint: Constraint, state: SolverState
    ) -> Iterator[SolverState]:
        """Satisfy `any(...)` or `all(...)`. Both are false for an empty relation."""
        owner_index = constraint.get_thing_index(node.scope_offset)
        member_constraint = constraint._replace(node=node.operand)
        is_universal = node.quantifier == "all"
        one_member_suffices = is_universal != constraint.goal.truth  # a true "any", or a false "all"
        if one_member_suffices:
            if is_universal:
                # Try an empty relation first, by requiring of every member what none can satisfy.
                contradiction = constraint._replace(node=ast.ALWAYS_TRUE, goal=MUST_BE_FALSE)
                yield from self._satisfy_for_all_members(owner_index, node.relation, contradiction, state)
            yield from self._satisfy_with_new_member(owner_index, node.relation, [member_constraint], state)
            return
        for next_state in self._satisfy_for_all_members(owner_index, node.relation, member_constraint, state):
            if is_universal and not next_state.list_members(owner_index, node.relation):
                yield from self._satisfy_with_new_member(owner_index, node.relation, [], next_state)
            else:
                yield next_state

    def _satisfy_for_all_members(
        self, owner_index: int, relation: str, constraint: Constraint, state: SolverState
    ) -> Iterator[SolverState]:
        """Apply `constraint` to the existing members of a relation, and record it for future members."""
        member_indices = state.list_members(owner_index, relation)
        universal_constraint = UniversalConstraint(owner_index, relation, constraint)
        state = replace(state, universal_constraints=(*state.universal_constraints, universal_constraint))
        return self._satisfy_all([constraint.enter_scope(member_index) for member_index in member_indices], state)

    def _satisfy_with_new_member(
        self, owner_index: int, relation: str, constraints: list[Constraint], state: SolverState
    ) -> Iterator[SolverState]:
        """Add a member that satisfies `constraints` and the universal constraints of its relation."""
        member_index = len(state.links) + 1  # Every thing but the subject is the member of exactly one link.
        member_constraints = constraints + [
            universal.constraint
            for universal in state.universal_constraints
            if universal.owner_index == owner_index and universal.relation == relation
        ]
        state = replace(state, links=(*state.links, RelationLink(owner_index, relation, member_index)))
        return self._satisfy_all([constraint.enter_scope(member_index) for constraint in member_constraints], state)

    def _satisfy_comparison(self, constraint: Constraint, state: SolverState) -> Iterator[SolverState]:
        """Narrow the domain of the variable that an atomic condition reads."""
        _, inputs, comparison = self._analyze_comparison(constraint.node)
        if comparison is None:
            if self._may_be_satisfiable(constraint):
                yield _add_unconstrained_variables(inputs, constraint, state)
            return

        scope_offset, condition_input = inputs[0]
        variable = Variable(constraint.get_thing_index(scope_offset), condition_input, comparison.is_time_dependent)
        domain = state.domains.get(variable) or self._get_initial_domain(condition_input)
        allowed_bitset = domain.allowed_bitset & comparison.get_satisfying_bitset(constraint.goal)
        comparison_constraints = (*domain.constraints, ComparisonConstraint(comparison, constraint.goal))

        if not condition_input.is_derived:
            if allowed_bitset or _can_synthesize_value(condition_input, comparison_constraints):
                yield state.replace_domain(variable, Domain(allowed_bitset, comparison_constraints))
            return
        for value_index in list_bit_indices(allowed_bitset):
            next_state = state.replace_domain(variable, Domain(1 << value_index, comparison_constraints))
            value = condition_input.candidate_values[value_index]
            if variable in state.domains:  # An earlier comparison has already derived the value.
                yield next_state
            elif isinstance(condition_input.node, ast.RelationQuantifier):
                yield from self._satisfy_count(
                    condition_input.node, value, variable.thing_index, constraint.mark_stack, next_state
                )
            else:
                yield from self._satisfy_slot_value(variable, value, constraint.mark_stack, next_state)

    def _get_initial_domain(self, condition_input: ConditionInput) -> Domain:
        if self._realistic_only:
            return Domain(condition_input.realistic_values_bitset)
        return Domain(condition_input.all_values_bitset)

    def _analyze_comparison(self, node: ast.Node) -> _ComparisonAnalysis:
        if id(node) not in self._analyses_by_node_id:
            inputs = [
                _ScopedInput(input_node.scope_offset, self.inputs_by_node[replace(input_node, scope_offset=0)])
                for input_node in list_input_nodes(node)
            ]
            comparison = InputComparison(node, inputs[0].condition_input) if len(inputs) == 1 else None
            self._analyses_by_node_id[id(node)] = _ComparisonAnalysis(node, inputs, comparison)
        return self._analyses_by_node_id[id(node)]

    def _may_be_satisfiable(self, constraint: Constraint) -> bool:
        """Return False only if a comparison with no input, or with several, certainly contradicts its goal.

        Several inputs get random values, `now` advances and a parameter may be overridden. So only a comparison of
        literals can be refuted.
        """
        for node in constraint.node.walk():
            is_parameter = isinstance(node, ast.Constant) and node.is_param
            if is_parameter or isinstance(node, ast.Now) or hasattr(node, "scope_offset"):
                return True
        # The comparison reads no input, so any input can evaluate it, on one dummy row.
        truth = self.inputs_by_node[_KIND_FIELD].evaluate_on_values(constraint.node, [""])[0]
        contradicting_truth = FALSE if constraint.goal.truth else TRUE
        return bool(truth != contradicting_truth)

    def _satisfy_count(
        self,
        node: ast.RelationQuantifier,
        count: float,
        owner_index: int,
        mark_stack: tuple[str, ...],
        state: SolverState,
    ) -> Iterator[SolverState]:
        """Give a relation `count` matching members. The first is required, and the others are soft constraints."""
        any_member_matches = ast.RelationQuantifier(node.operand, "any", node.relation, scope_offset=0)
        member_constraint = Constraint(any_member_matches, TruthGoal(count > 0), (owner_index,), mark_stack)
        extra_member_count = min(int(count) - 1, _MAX_EXTRA_MEMBERS)
        for next_state in self._satisfy_constraint(member_constraint, state):
            yield next_state.add_soft_constraints([member_constraint] * extra_member_count)

    def _satisfy_slot_value(
        self, variable: Variable, value: Any, mark_stack: tuple[str, ...], state: SolverState
    ) -> Iterator[SolverState]:
        """Make a rule that proposes `value` fire, or rely on the default. Competing rules should not fire."""
        slot = variable.condition_input.name
        if variable.condition_input.is_numeric:
            encoded_value = value
        elif value:
            encoded_value = VALUES_BY_SLOT[slot].index(value)
        else:
            encoded_value = NO_CATEGORY

        scope = (variable.thing_index,)
        supporting_constraints = []
        suppressing_constraints = []
        for rule in self._rules_by_output[slot]:
            firing_condition = self.get_firing_condition(rule)
            if rule.proposed_values[slot] == encoded_value:
                supporting_constraints.append(Constraint(firing_condition, MUST_BE_TRUE, scope, mark_stack))
            else:
                suppressing_constraints.append(Constraint(firing_condition, MUST_NOT_BE_TRUE, scope, mark_stack))
        state = state.add_soft_constraints(suppressing_constraints[:_MAX_SUPPRESSED_RULES])
        yield from self._satisfy_any(supporting_constraints, state)
        if encoded_value == SLOT_DEFAULTS[slot]:
            yield state

    def _build_example(self, state: SolverState) -> Counterexample:
        """Choose a concrete value for each variable of `state` that is not derived."""
        relations = ["", *(link.relation for link in state.links)]  # the relation that leads to each thing
        things: list[dict[ConditionInput, Any]] = [{} for _ in relations]
        allowed_kinds_by_thing = {}
        for variable, domain in state.domains.items():
            thing_index, condition_input, is_time_dependent = variable
            allowed_bitset = domain.allowed_bitset
            # Prefer values that satisfy the time-dependent and the time-independent comparisons at once.
            if paired_domain := state.domains.get(Variable(thing_index, condition_input, not is_time_dependent)):
                allowed_bitset = (allowed_bitset & paired_domain.allowed_bitset) or allowed_bitset
            if condition_input.name == "kind":
                allowed_kinds_by_thing[thing_index] = _list_candidates(condition_input, allowed_bitset)
            elif not condition_input.is_derived:
                value = self._choose_value(condition_input, allowed_bitset, domain.constraints)
                things[thing_index][condition_input] = value

        kind_input = self.inputs_by_node[_KIND_FIELD]
        for thing_index, relation in enumerate(relations):
            things[thing_index][kind_input] = _choose_kind(relation, allowed_kinds_by_thing.get(thing_index))
        return Counterexample(things, state.links)

    def _choose_value(
        self, condition_input: ConditionInput, allowed_bitset: int, constraints: tuple[ComparisonConstraint, ...]
    ) -> Any:
        """Choose at random, preferring a missing or zero value, then realistic values, then any allowed value."""
        first_value_bitset = 1
        if allowed_bitset & first_value_bitset and not condition_input.candidate_values[0]:
            preferred_bitset = first_value_bitset
        else:
            preferred_bitset = (allowed_bitset & condition_input.realistic_values_bitset) or allowed_bitset
        values = _list_candidates(condition_input, preferred_bitset) or condition_input.synthesize_values(constraints)
        return self.rng.choice(values)


@cache
def build_kind_condition(kinds: tuple[str, ...]) -> ast.Node:
    """Return the condition `kind in kinds`."""
    return ast.TextMatch("in", _KIND_FIELD, ast.Constant(kinds, DataType.LIST))


def _build_subject_condition(rule: Rule) -> ast.Node:
    """Return the condition that a thing has one of the rule's subject kinds and satisfies the rule's condition."""
    return ast.BooleanOperation("and", (build_kind_condition(rule.subject_kinds), rule.condition))


def _build_firing_condition(rule: Rule) -> ast.Node:
    """Return the condition under which `rule` applies to a thing. A rule about a collection applies to its members."""
    subject_condition = _build_subject_condition(rule)
    if rule.subject_kinds == ("collection",) and not rule.marks:
        return ast.RelationQuantifier(subject_condition, "any", "part_of", scope_offset=0)
    return subject_condition


def _build_condition_inputs(policy: Policy, now: float) -> dict[InputNode, ConditionInput]:
    """Return every input that the rules and meta-rules of `policy` read, keyed by its node with scope offset 0."""
    conditions = [rule.condition for rule in policy.rules]
    conditions += [meta_rule.condition for stratum in policy.strata for meta_rule in stratum.meta_rules]
    comparisons_by_input: dict[InputNode, list[ast.Node]] = {_KIND_FIELD: []}
    for condition in conditions:
        for comparison in iter_comparisons(condition):
            input_nodes = list_input_nodes(comparison)
            reads_proposal = any(isinstance(node, ast.ProposalAttribute) for node in comparison.walk())
            for input_node in input_nodes:
                input_comparisons = comparisons_by_input.setdefault(replace(input_node, scope_offset=0), [])
                if len(input_nodes) == 1 and not reads_proposal:
                    input_comparisons.append(comparison)
    return {node: ConditionInput(node, set(comparisons), now) for node, comparisons in comparisons_by_input.items()}


def _add_unconstrained_variables(inputs: list[_ScopedInput], constraint: Constraint, state: SolverState) -> SolverState:
    """Return `state` with a domain of all non-null values for each of `inputs` that has no domain yet."""
    default_domains = {}
    for scope_offset, condition_input in inputs:
        variable = Variable(constraint.get_thing_index(scope_offset), condition_input, is_time_dependent=False)
        default_domains[variable] = Domain(condition_input.non_null_values_bitset)
    return replace(state, domains=default_domains | state.domains)


def _can_synthesize_value(condition_input: ConditionInput, constraints: tuple[ComparisonConstraint, ...]) -> bool:
    is_free_text = condition_input.type in (DataType.TEXT, DataType.LIST) and condition_input.name != "kind"
    return is_free_text and bool(condition_input.synthesize_values(constraints))


def _list_candidates(condition_input: ConditionInput, bitset: int) -> list[Any]:
    return [condition_input.candidate_values[index] for index in list_bit_indices(bitset)]


def _choose_kind(relation: str, allowed_kinds: list[str] | None) -> str:
    """Return the usual kind of a member of `relation`, unless `allowed_kinds` excludes it. None allows any kind."""
    default_kind = DOCUMENT_KINDS[0]
    if relation in BUILTIN_RELATIONS:
        default_kind = BUILTIN_RELATIONS[relation].target_kind or default_kind
    if allowed_kinds is None or default_kind in allowed_kinds:
        return default_kind
    return allowed_kinds[0]
