"""Reports path patterns that are meant to protect files, but match none."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from difflib import get_close_matches

from ebbtide.engine.policy.ast import Node, Not, TextMatch
from ebbtide.engine.policy.rules import Rule
from ebbtide.engine.service.execution import executor
from ebbtide.engine.service.filesystem import get_file_system
from ebbtide.engine.service.runtime.app_context import AppContext
from ebbtide.engine.service.runtime.session import PlanOptions, load_space_settings
from ebbtide.engine.space.facts import Facts
from ebbtide.engine.space.globs import GlobMatcher, TextBatch, compile_exclude_patterns
from ebbtide.engine.space.path_patterns import PathPattern, split_literal_prefix
from ebbtide.engine.space.paths import is_within_directory


def check_rule_patterns(rules: Iterable[Rule], facts: Facts) -> Iterator[str]:
    """Yield a notice for each protective pattern of a user's rule that matches nothing in `facts`."""
    for rule, pattern in _iter_protective_patterns(rules):
        if not _matches_any_document(pattern, facts):
            yield _format_notice(f"the rule {rule.citation}", pattern.text, facts)


def check_exclude_patterns(patterns: Sequence[str], excluded_paths: list[str], facts: Facts) -> Iterator[str]:
    """Yield a notice for each of `patterns` that matches none of `excluded_paths`, and is no existing path."""
    paths = TextBatch(excluded_paths)
    file_system = get_file_system()
    for pattern in patterns:
        matcher = compile_exclude_patterns([pattern])
        if not matcher or matcher.match_all(paths).any():
            continue
        expanded_pattern = os.path.expanduser(pattern)
        if not (os.path.isabs(expanded_pattern) and file_system.exists(expanded_pattern, follow_symlinks=False)):
            yield _format_notice("'exclude'", expanded_pattern, facts)


def check_deployed_patterns(app_context: AppContext, space_name: str, rule_set_name: str) -> Iterator[str]:
    """Check one rule set against the last scan of a space, and against the disk for what no scan has seen yet."""
    policy = load_space_settings(app_context, space_name, PlanOptions()).policy
    rules = [rule for rule in policy.rules if rule.rule_set_name == rule_set_name]
    patterns = list(_iter_protective_patterns(rules))
    if not patterns:
        return
    facts = Facts(executor.open_read_session(app_context, space_name).space, now=0)
    roots = app_context.get_space_sources(space_name).list_document_roots()
    file_system = get_file_system()
    for rule, pattern in patterns:
        prefix = split_literal_prefix(pattern.text)[0]
        is_in_source = any(is_within_directory(file_system.resolve_real_path(prefix), root) for root in roots)
        if not facts.row_count and (not prefix.startswith("/") or file_system.exists(prefix)):
            continue
        if not _matches_any_document(pattern, facts) and not (is_in_source and file_system.exists(pattern.text)):
            yield _format_notice(f"the rule {rule.citation}", pattern.text, facts)


def _iter_protective_patterns(rules: Iterable[Rule]) -> Iterator[tuple[Rule, PathPattern]]:
    """Yield the patterns in users' rules that protect the files they match.

    In a rule that moves files, these are the negated patterns. In any other rule, they are the ones not negated.
    """
    for rule in rules:
        if not rule.is_shipped:
            is_move_rule = rule.proposed_values.get("action", 0) > 0
            for pattern in dict.fromkeys(_iter_node_patterns(rule.condition, is_protective=not is_move_rule)):
                yield rule, pattern


def _iter_node_patterns(node: Node, is_protective: bool) -> Iterator[PathPattern]:
    """Yield the protective patterns below `node`. `is_protective` applies to `node`, and each `not` inverts it."""
    if isinstance(node, TextMatch) and is_protective:
        yield from node.path_patterns
    if isinstance(node, Not):
        is_protective = not is_protective
    for child in node.children:
        yield from _iter_node_patterns(child, is_protective)


def _matches_any_document(pattern: PathPattern, facts: Facts) -> bool:
    """Return whether `pattern` matches the id or path of a document, including an archived one.

    A matching directory does not count, because a rule about documents would not apply to it.
    """
    matcher = GlobMatcher(pattern.globs)
    is_candidate = facts.document_mask & ~facts.deleted_mask
    text_batches = facts.get_or_compute(
        "ids and paths", lambda: [TextBatch(facts.ids), TextBatch(facts.space.get_text_column("path").decode())]
    )
    return any(matcher.match_all(batch, is_candidate).any() for batch in text_batches)


def _format_notice(owner: str, pattern: str, facts: Facts) -> str:
    notice = f'The pattern "{pattern}" of {owner} matches no file, so it protects nothing.'
    nearest_path = _find_nearest_path(pattern, facts)
    return f"{notice} The nearest existing path is {nearest_path}" if nearest_path else notice


def _find_nearest_path(pattern: str, facts: Facts) -> str | None:
    """Follow an absolute `pattern` on disk, correcting typos. For any other, find the most similar directory name."""
    prefix = split_literal_prefix(pattern)[0]
    if prefix.startswith("/"):
        return _find_nearest_absolute_path(prefix)
    is_directory = facts.get_text_column("kind").isin("collection") & ~facts.deleted_mask
    directories = facts.space.ids.decode(is_directory.nonzero()[0])
    paths_by_name = {os.path.basename(path): path for path in directories}
    longest_literal = max(re.split(r"[*?/]", pattern), key=len)
    name = _find_similar_name(longest_literal, paths_by_name)
    return paths_by_name[name] if name else None


def _find_nearest_absolute_path(prefix: str) -> str:
    """Return the deepest existing path along `prefix`, replacing each missing component with a similar name."""
    path = "/"
    file_system = get_file_system()
    for component in filter(None, prefix.split("/")):
        name = None
        if file_system.exists(os.path.join(path, component), follow_symlinks=False):
            name = component
        else:
            with suppress(OSError):
                name = _find_similar_name(component, file_system.list_directory(path))
        if not name:
            break
        path = os.path.join(path, name)
    return path


def _find_similar_name(name: str, candidates: Iterable[str]) -> str | None:
    candidates_by_folded_name = {candidate.casefold(): candidate for candidate in candidates}
    matches = get_close_matches(name.casefold(), candidates_by_folded_name, n=1)
    return candidates_by_folded_name[matches[0]] if matches else None
