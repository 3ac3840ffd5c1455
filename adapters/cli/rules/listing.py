"""Runs `rules list` and `rules show`."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ebbtide.adapters.cli.invocation import Invocation
from ebbtide.adapters.cli.output.tables import format_table
from ebbtide.adapters.display_text import abbreviate_path
from ebbtide.engine.errors import BadInput, format_unknown_name
from ebbtide.engine.lint.findings import format_flow_yaml
from ebbtide.engine.policy.overrides import LoadedRuleSet
from ebbtide.engine.service.runtime.app_context import AppContext
from ebbtide.engine.service.runtime.rule_set_repository import load_deployed_rule_sets
from ebbtide.engine.service.runtime.session import PlanOptions, load_space_settings
from ebbtide.engine.settings import load_rule_set_stack


class _RuleSetSummary(NamedTuple):
    """A line of `rules list`."""

    name: str
    layer: str
    scope: str
    revision: int | None
    path: str


def print_rule_set_list(invocation: Invocation, *, all_spaces: bool) -> None:
    app_context, space_name = invocation.open_space()
    summaries = [
        *_summarise_scenario_rule_sets(app_context, space_name),
        *_summarise_deployed_rule_sets(app_context, None if all_spaces else space_name),
    ]
    records = []
    table = []
    for name, layer, scope, revision, path in summaries:
        records.append({"name": name, "layer": layer, "for": scope, "revision": revision, "file": path})
        table.append((name, layer, scope, f"revision {revision}" if revision else "", abbreviate_path(path)))
    invocation.terminal.print_result(records, format_table(table, "<<<<<", indent=""))


def _summarise_scenario_rule_sets(app_context: AppContext, space_name: str) -> Iterator[_RuleSetSummary]:
    space_config = app_context.get_space_config(space_name)
    scenario = app_context.state_directory.resolve_name_or_path(space_config.scenario)
    rule_sets = load_rule_set_stack(scenario, space_config.strategy, ())[1]
    scope = f"scenario {Path(space_config.scenario).stem}"
    for rule_set in rule_sets:
        yield _RuleSetSummary(rule_set.name, rule_set.spec.layer, scope, revision=None, path=rule_set.file.name)


def _summarise_deployed_rule_sets(app_context: AppContext, space_name: str | None) -> Iterator[_RuleSetSummary]:
    """Yield the rule sets that are deployed for `space_name`, or for any space if it is None."""
    if space_name is None:
        references = app_context.config_file.list_rule_sets()
    else:
        references = app_context.list_space_rule_sets(space_name)
    for deployed_rule_set in load_deployed_rule_sets(app_context, references):
        repository = deployed_rule_set.repository
        file = deployed_rule_set.file
        yield _RuleSetSummary(
            name=repository.name,
            layer=str(file.data.get("layer", "user")) if file and isinstance(file.data, dict) else "unreadable",
            scope=str(repository.scope),
            revision=repository.find_revision_number(file.text) if file else None,
            path=str(app_context.state_directory.resolve_name_or_path(deployed_rule_set.raw_reference)),
        )


def print_effective_rules(invocation: Invocation, name: str | None) -> None:
    app_context, space_name = invocation.open_space()
    policy = load_space_settings(app_context, space_name, PlanOptions()).policy
    rule_set_by_name = {rule_set.name: rule_set for rule_set in policy.rule_sets if not rule_set.has_global_meta_rules}
    if name and name not in rule_set_by_name:
        raise BadInput(format_unknown_name("rule set", name, rule_set_by_name))
    rule_sets = [rule_set_by_name[name]] if name else list(rule_set_by_name.values())
    records = [
        {
            "name": rule_set.name,
            "params": rule_set.params,
            "rules": [rule.name for rule in rule_set.spec.rules],
            "disabled": sorted(rule_set.disabled_rule_names),
        }
        for rule_set in rule_sets
    ]
    invocation.terminal.print_result(records, (line for rule_set in rule_sets for line in _format_rule_set(rule_set)))


def _format_rule_set(rule_set: LoadedRuleSet) -> Iterator[str]:
    yield f"{rule_set.name} ({rule_set.spec.layer} layer): {rule_set.spec.description}".removesuffix(": ")
    table = [("parameter", name, format_flow_yaml(value)) for name, value in rule_set.params.items()]
    for rule in rule_set.spec.rules:
        label = "disabled" if rule.name in rule_set.disabled_rule_names else "rule"
        effect = format_flow_yaml(rule.then.model_dump(exclude_defaults=True))
        condition = " ".join(rule.when.split())
        table.append((label, rule.name, f"{effect} when {condition}"))
    yield from format_table(table, "<<<")
    yield ""
