"""Warns about rules that read fields, relations or events that nothing in a space supplies."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from difflib import get_close_matches

import numpy as np

from ebbtide.engine.policy import ast
from ebbtide.engine.policy.compiler import Policy
from ebbtide.engine.policy.rules import Rule
from ebbtide.engine.space.columns import Column, DictionaryColumn
from ebbtide.engine.space.facts import Facts
from ebbtide.engine.space.schema import RELATIONS_BY_INVERSE

_MAX_CITED_RULES = 3
_MIN_TYPO_SIMILARITY = 0.8
_SAMPLE_ROW_COUNT = 100


def check_missing_inputs(policy: Policy, facts: Facts, declared_inputs: Collection[str] = ()) -> Iterator[str]:
    """Yield warnings about the inputs that `policy` reads, but that are neither in `facts` nor in `declared_inputs`.

    An input that a user's rule reads gets its own warning, which cites the rules. The inputs that only shipped rules
    read share one warning, because a scenario's rules cover many kinds of source.
    """
    yield from _check_misspelled_types(policy, facts)
    shipped_only_inputs = []
    for input_name, rules in _find_rules_by_missing_input(policy, facts, declared_inputs).items():
        user_rules = [rule for rule in rules if not rule.is_shipped]
        if user_rules:
            yield f"No source supplies '{input_name}', which is read by {_format_citations(user_rules)}."
        elif any(rule.proposed_values for rule in rules):
            # A shipped rule without a proposal only protects documents that an additional source would supply.
            shipped_only_inputs.append(input_name)
    if shipped_only_inputs:
        yield f"The scenario's rules also read {', '.join(sorted(shipped_only_inputs))}, which no source supplies."


def _format_citations(rules: list[Rule]) -> str:
    citations = ", ".join(rule.citation for rule in rules[:_MAX_CITED_RULES])
    omitted_count = len(rules) - _MAX_CITED_RULES
    return f"{citations} and {omitted_count} more" if omitted_count > 0 else citations


def _check_misspelled_types(policy: Policy, facts: Facts) -> Iterator[str]:
    """Yield a warning for each value of `type` in a user's rule that resembles, but is not, a value in `facts`.

    This cannot be a compile error, because `type` has no fixed set of values.
    """
    existing_types = facts.get_text_column("type").dictionary.values
    for rule in policy.rules:
        if rule.is_shipped:
            continue
        for type_name in _iter_compared_types(rule.condition):
            if type_name in existing_types:
                continue
            if suggestions := get_close_matches(type_name, existing_types, n=1, cutoff=_MIN_TYPO_SIMILARITY):
                yield f"{rule.citation} refers to the unknown type '{type_name}'; did you mean '{suggestions[0]}'?"


def _iter_compared_types(condition: ast.Node) -> Iterator[str]:
    """Yield the constants that `condition` compares the field `type` with."""
    for node in condition.walk():
        match node:
            case ast.TextMatch("==" | "in", ast.FieldReference("type"), ast.Constant(value)):
                yield from [value] if isinstance(value, str) else dict.fromkeys(value)


def _find_rules_by_missing_input(
    policy: Policy, facts: Facts, declared_inputs: Collection[str]
) -> dict[str, list[Rule]]:
    rules_by_missing_input: dict[str, list[Rule]] = defaultdict(list)
    is_supplied_by_input = dict.fromkeys(declared_inputs, True)
    for rule in policy.rules:
        nodes_by_input = dict(_iter_inputs(rule.condition))
        for input_name, node in nodes_by_input.items():
            if input_name not in is_supplied_by_input:
                is_supplied_by_input[input_name] = _is_input_supplied(node, facts)
            if not is_supplied_by_input[input_name]:
                rules_by_missing_input[input_name].append(rule)
    return rules_by_missing_input


def _iter_inputs(condition: ast.Node) -> Iterator[tuple[str, ast.Node]]:
    """Yield the name of each field, relation and event action that `condition` reads, with the node that reads it."""
    for node in condition.walk():
        match node:
            case ast.FieldReference() if not isinstance(node, ast.SlotReference):
                yield node.name, node
            case ast.RankInGroup(field, group):
                yield field.name, field
                if isinstance(group, ast.FieldReference):
                    yield group.name, group
            case ast.RelationQuantifier():
                yield RELATIONS_BY_INVERSE.get(node.relation, node.relation), node
            case ast.TimeSinceEvent() | ast.RecentEventCount():
                yield f"{node.action} events", node


def _is_input_supplied(node: ast.Node, facts: Facts) -> bool:
    match node:
        case ast.RelationQuantifier():
            return len(facts.get_edges(node.relation).source) > 0
        case ast.FieldReference():
            return _has_any_value(facts.get_column(node.name, node.type))
        case ast.TimeSinceEvent() | ast.RecentEventCount():
            return node.action in facts.space.actions.codes_by_value
    return False


def _has_any_value(column: Column) -> bool:
    if not isinstance(column, DictionaryColumn):
        return not np.isnan(column).all()
    # The first rows usually contain a value, which avoids a scan of the entire column.
    return bool(column.map_to_array(bool, slice(_SAMPLE_ROW_COUNT)).any() or column.map_to_array(bool).any())
