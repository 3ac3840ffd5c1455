"""Orders marks and slots into strata, so that each is computed before any rule that needs its final value."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ebbtide.engine.errors import Problem
from ebbtide.engine.policy import ast
from ebbtide.engine.policy.rules import MetaRule, Rule
from ebbtide.engine.space.schema import SLOT_DEFAULTS, VALUES_BY_SLOT

# For each mark or slot: the marks and slots that it depends on, each with a rule that causes the dependency.
type DependencyGraph = dict[str, dict[str, Rule | MetaRule]]


class RuleDependency(NamedTuple):
    """A condition's reference to a mark or slot."""

    name: str
    relation_path: tuple[str, ...]  # the relations that lead from the rule's subject to the thing that is read
    is_monotone: bool  # setting the mark on more things can only increase the truth of the condition


@dataclass(frozen=True)
class Stratum:
    """One slot, or a group of mutually dependent marks, with the rules that compute it."""

    output_names: tuple[str, ...]
    rules: tuple[Rule, ...]
    meta_rules: tuple[MetaRule, ...]


class DependencyCycleError(Exception):
    """`rule` closes a dependency cycle through a negation or a slot, so no evaluation order exists."""

    def __init__(self, problem: Problem, rule: Rule | MetaRule) -> None:
        self.problem = problem
        self.rule = rule


class _DependencyEdge(NamedTuple):
    output_name: str
    dependency: RuleDependency
    rule: Rule | MetaRule


def iter_dependencies(
    node: ast.Node, scope_paths: tuple[tuple[str, ...], ...] = ((),), is_monotone: bool = True
) -> Iterator[RuleDependency]:
    """Yield every reference to a mark or slot in `node`.

    Args:
        node: A condition, or a node within one.
        scope_paths: The relation path of each scope that encloses `node`, outermost first.
        is_monotone: Whether the condition is monotone in the value of `node`.
    """
    match node:
        case ast.MarkReference():
            yield RuleDependency(node.name, scope_paths[-1 - node.scope_offset], is_monotone)
        case ast.SlotReference():
            yield RuleDependency(node.name, scope_paths[-1 - node.scope_offset], is_monotone=False)
        case ast.NumericComparison():
            yield from iter_dependencies(node.left, scope_paths, is_monotone and node.operator in (">", ">="))
            yield from iter_dependencies(node.right, scope_paths, is_monotone and node.operator in ("<", "<="))
        case ast.RelationQuantifier():
            member_path = (*scope_paths[-1 - node.scope_offset], node.relation)
            yield from iter_dependencies(node.operand, (*scope_paths, member_path), is_monotone)
        case _:
            preserves_monotonicity = isinstance(node, ast.BooleanOperation)
            for child in node.children:
                yield from iter_dependencies(child, scope_paths, is_monotone and preserves_monotonicity)


def stratify_rules(rules: Sequence[Rule], meta_rules: Sequence[MetaRule], marks: Iterable[str]) -> list[Stratum]:
    """Return the strata of all slots and `marks` in evaluation order.

    Raises:
        DependencyCycleError: A mark or slot depends on itself through a non-monotone reference.
    """
    graph: DependencyGraph = {name: {} for name in (*SLOT_DEFAULTS, *sorted(marks))}
    rule_edges = [
        _DependencyEdge(output_name, dependency, rule)
        for rule in rules
        for dependency in iter_dependencies(rule.condition)
        for output_name in rule.output_names
    ]
    _add_edges(graph, rule_edges)

    meta_rules_by_slot = {slot: _select_usable_meta_rules(graph, slot, meta_rules) for slot in VALUES_BY_SLOT}
    meta_rule_edges = [
        _DependencyEdge(slot, dependency, meta_rule)
        for slot, usable_meta_rules in meta_rules_by_slot.items()
        for meta_rule in usable_meta_rules
        for dependency in iter_dependencies(meta_rule.condition)
    ]
    _add_edges(graph, meta_rule_edges)

    reachable_by_name = {name: _find_reachable(graph, name) for name in graph}
    for edge in (*rule_edges, *meta_rule_edges):
        predecessors = reachable_by_name[edge.dependency.name]
        if edge.output_name in predecessors and not edge.dependency.is_monotone:
            raise DependencyCycleError(_build_cycle_problem(graph, predecessors, edge), edge.rule)

    return [
        Stratum(
            output_names=component,
            rules=tuple(rule for rule in rules if not set(component).isdisjoint(rule.output_names)),
            meta_rules=meta_rules_by_slot.get(component[0], ()),
        )
        for component in _list_sorted_components(reachable_by_name)
    ]


def _add_edges(graph: DependencyGraph, edges: Iterable[_DependencyEdge]) -> None:
    for edge in edges:
        graph[edge.output_name][edge.dependency.name] = edge.rule


def _select_usable_meta_rules(
    graph: DependencyGraph, slot: str, meta_rules: Sequence[MetaRule]
) -> tuple[MetaRule, ...]:
    """Return the `meta_rules` that do not depend on `slot`.

    For example, a meta-rule that reads `category` can resolve conflicts over the action, but not over the category.
    """

    def depends_on_slot(meta_rule: MetaRule) -> bool:
        dependencies = iter_dependencies(meta_rule.condition)
        return any(slot in _find_reachable(graph, dependency.name) for dependency in dependencies)

    return tuple(meta_rule for meta_rule in meta_rules if not depends_on_slot(meta_rule))


def _find_reachable(graph: DependencyGraph, start_name: str) -> dict[str, str]:
    """Map `start_name` to "", and each of its transitive dependencies to its predecessor on a shortest path."""
    predecessors = {start_name: ""}
    queue = deque([start_name])
    while queue:
        name = queue.popleft()
        for dependency_name in graph[name]:
            if dependency_name not in predecessors:
                predecessors[dependency_name] = name
                queue.append(dependency_name)
    return predecessors


def _list_sorted_components(reachable_by_name: dict[str, dict[str, str]]) -> list[tuple[str, ...]]:
    """Return the strongly connected components of the dependency graph, dependencies first."""
    components = {
        tuple(sorted(other_name for other_name in reachable if name in reachable_by_name[other_name]))
        for name, reachable in reachable_by_name.items()
    }
    # A component reaches strictly more names than any component that it depends on.
    return sorted(components, key=lambda component: (len(reachable_by_name[component[0]]), component))


def _build_cycle_problem(graph: DependencyGraph, predecessors: dict[str, str], edge: _DependencyEdge) -> Problem:
    """Describe the cycle that `edge` closes. `predecessors` is the result of `_find_reachable` for its dependency."""
    dependency_name = edge.dependency.name
    return_path: list[str] = []
    name = edge.output_name
    while predecessor := predecessors[name]:
        return_path.insert(0, f"{predecessor} needs {name} (rule {graph[predecessor][name].name})")
        name = predecessor
    cycle = ", ".join([f"{edge.output_name} needs {dependency_name} (rule {edge.rule.name})", *return_path])
    cause = "a slot" if dependency_name in SLOT_DEFAULTS else "'not'"
    hint = f"'{dependency_name}' must have its final value before this rule reads it"
    return Problem(edge.rule.location, f"a cycle through {cause}: {cycle}", hint)
