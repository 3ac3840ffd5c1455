"""Finds rule sets by name or path, and combines them with those of a space for linting, testing or comparison."""

import os
import re
from collections.abc import Collection, Sequence
from pathlib import Path

from ebbtide.engine.errors import BadInput, format_unknown_name
from ebbtide.engine.lint.scope import LintScope
from ebbtide.engine.service.filesystem import get_file_system
from ebbtide.engine.service.notices import Notice, Remedy
from ebbtide.engine.service.runtime.app_context import AppContext
from ebbtide.engine.service.runtime.config_schema import DeploymentScope
from ebbtide.engine.service.runtime.rule_set_repository import (
    DeployedRuleSet,
    RuleSetRepository,
    get_rule_set_name,
    load_deployed_rule_sets,
)
from ebbtide.engine.service.runtime.session import PlanOptions
from ebbtide.engine.settings import (
    RULESETS_DIRECTORY,
    RuleSetReference,
    is_file_reference,
    list_builtin_names,
    load_rule_set_stack,
    read_rule_set_file,
)
from ebbtide.engine.yaml_file import YamlFile

_REVISION_REFERENCE_PATTERN = re.compile(r"(?P<name>.+)@(?P<revision>\d{1,9})")


def list_deployed_rule_sets(app_context: AppContext, space_name: str) -> list[DeployedRuleSet]:
    """Load the deployed rule sets that apply to `space_name`, from all scopes."""
    return list(load_deployed_rule_sets(app_context, app_context.list_space_rule_sets(space_name)))


def load_rule_set_file(app_context: AppContext, space_name: str, reference: str) -> YamlFile:
    """Load the rule set that `reference` identifies.

    `reference` is tried as a file path, as a revision (`NAME@3`), as the name of a deployed rule set and as the name
    of a shipped rule set, in that order.

    Raises:
        BadInput: There is no such rule set, or it cannot be read.
    """
    path = os.path.expanduser(reference)
    if get_file_system().is_regular_file(path):
        return YamlFile.from_path(Path(path))

    deployed_by_name = {
        deployed.repository.name: deployed for deployed in list_deployed_rule_sets(app_context, space_name)
    }
    if match := _REVISION_REFERENCE_PATTERN.fullmatch(reference):
        if deployed := deployed_by_name.get(match["name"]):
            repository = deployed.repository
        else:
            repository = RuleSetRepository(app_context, DeploymentScope("space", space_name), match["name"])
        return load_revision(repository, int(match["revision"]))

    if deployed := deployed_by_name.get(reference):
        return read_rule_set_file(app_context.state_directory.resolve_name_or_path(deployed.raw_reference))

    if not is_file_reference(reference):
        shipped_names = list_builtin_names(RULESETS_DIRECTORY)
        if reference not in shipped_names:
            raise BadInput(format_unknown_name("file or rule set", reference, [*deployed_by_name, *shipped_names]))
    return read_rule_set_file(reference)


def load_revision(repository: RuleSetRepository, revision: int) -> YamlFile:
    """Load a saved revision. Raise `BadInput` if `repository` has none with that number."""
    paths_by_revision = repository.list_revisions()
    if revision not in paths_by_revision:
        raise BadInput(Notice(f"rule set '{repository.name}' has no revision {revision}", Remedy.LIST_REVISIONS))
    return YamlFile.from_path(paths_by_revision[revision])


def locate_deployed_rule_sets(
    app_context: AppContext, space_name: str, excluded_names: Collection[str]
) -> list[RuleSetReference]:
    """Return the path or shipped name of each deployed rule set of a space, except those in `excluded_names`."""
    return [
        app_context.state_directory.resolve_name_or_path(deployed.raw_reference)
        for deployed in list_deployed_rule_sets(app_context, space_name)
        if deployed.repository.name not in excluded_names
    ]


def build_lint_scope(
    app_context: AppContext, space_name: str, files: Sequence[YamlFile], options: PlanOptions, is_isolated: bool
) -> LintScope:
    """Return a scope in which `files` join the rule sets of a space, replacing deployed ones of the same name.

    Args:
        files: The rule sets to report on. If it is empty, the scope reports on the whole stack.
        options: May override the scenario and the strategy. If it names a scenario, the space's deployed rule sets
            are omitted.
        is_isolated: See `LintScope`. It is ignored if `files` is empty.
    """
    space_config = app_context.get_space_config(space_name)
    deployed_references: list[RuleSetReference] = []
    if not options.scenario:
        replaced_names = [get_rule_set_name(file) for file in files]
        deployed_references = locate_deployed_rule_sets(app_context, space_name, replaced_names)

    scenario, all_rule_sets = load_rule_set_stack(
        scenario=options.scenario or app_context.state_directory.resolve_name_or_path(space_config.scenario),
        strategy=options.strategy or space_config.strategy,
        rules=[*deployed_references, *files],
    )
    if not files:
        return LintScope(scenario, all_rule_sets, selected_rule_sets=all_rule_sets, is_isolated=False)
    selected_rule_sets = [rule_set for rule_set in all_rule_sets if any(rule_set.file is file for file in files)]
    return LintScope(scenario, all_rule_sets, selected_rule_sets, is_isolated=is_isolated)
