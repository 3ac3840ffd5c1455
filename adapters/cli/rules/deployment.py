"""Creates, deploys, removes and restores rule sets. `scope_options` holds `--group` and its alternatives."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ebbtide.adapters.cli.invocation import Invocation
from ebbtide.adapters.cli.output.rule_format import format_diagnostics, format_test_report, print_rejection_reasons
from ebbtide.adapters.cli.output.tables import format_table
from ebbtide.adapters.cli.output.terminal import Terminal
from ebbtide.adapters.display_text import abbreviate_path
from ebbtide.engine.errors import BadInput
from ebbtide.engine.formatting import format_count, format_timestamp
from ebbtide.engine.policy.overrides import LoadedRuleSet
from ebbtide.engine.service.planning.unmatched_patterns import check_deployed_patterns
from ebbtide.engine.service.rules import deployment, lookup
from ebbtide.engine.service.runtime.app_context import AppContext
from ebbtide.engine.service.runtime.config_schema import DeploymentScope
from ebbtide.engine.service.runtime.rule_set_repository import RuleSetRepository
from ebbtide.engine.settings import RULESETS_DIRECTORY, is_file_reference
from ebbtide.engine.yaml_file import YamlFile

_NAMED_SCOPE_KINDS = ("organisation", "group", "user")


def _resolve_scope(
    scope_options: Mapping[str, Any], app_context: AppContext, space_name: str, rule_set_name: str = ""
) -> DeploymentScope:
    """Return the scope in the options, else the one in which the space has `rule_set_name`, else the space itself."""
    for kind in _NAMED_SCOPE_KINDS:
        if scope_name := scope_options[kind]:
            return DeploymentScope(kind, scope_name)
    if scope_options["everyone"]:
        return DeploymentScope("everyone")
    for deployed_rule_set in lookup.list_deployed_rule_sets(app_context, space_name):
        if deployed_rule_set.repository.name == rule_set_name:
            return deployed_rule_set.repository.scope
    return DeploymentScope("space", space_name)


def create_rule_set_file(terminal: Terminal, name: str, layer: str) -> None:
    file_name = name if is_file_reference(name) else f"{name}.yaml"
    path = Path(file_name).expanduser()
    template_name = "legal.yaml" if layer == "legal" else "plain.yaml"
    template = (RULESETS_DIRECTORY / "templates" / template_name).read_text("utf-8")
    if os.path.lexists(path):
        raise BadInput(f"{path} already exists; choose another name")
    needs_quotes = not path.stem.replace("-", "_").isidentifier()
    yaml_name = json.dumps(path.stem) if needs_quotes else path.stem
    path.write_text(template.replace("$NAME", yaml_name).replace("$LAYER", layer), "utf-8")
    message = f"Wrote {path}. Edit it, and deploy it with 'ebbtide rules add {path}'."
    terminal.print_result([{"file": str(path.resolve())}], [message])


def add_rule_set(invocation: Invocation, reference: str, scope_options: Mapping[str, Any], *, force: bool) -> None:
    terminal = invocation.terminal
    app_context, space_name = invocation.open_space()
    file = lookup.load_rule_set_file(app_context, space_name, reference)
    scope = _resolve_scope(scope_options, app_context, space_name)
    with print_rejection_reasons(terminal):
        result = deployment.deploy_rule_set(app_context, space_name, scope, file, force)
    _print_deployment(terminal, result)


def restore_rule_set(invocation: Invocation, name: str, revision: int | None, scope_options: Mapping[str, Any]) -> None:
    terminal = invocation.terminal
    app_context, space_name = invocation.open_space()
    scope = _resolve_scope(scope_options, app_context, space_name, name)
    with print_rejection_reasons(terminal):
        result = deployment.restore_revision(app_context, space_name, scope, name, revision)
    _print_deployment(terminal, result)


def _print_deployment(terminal: Terminal, result: deployment.DeploymentResult) -> None:
    name = result.repository.name
    scope = result.repository.scope
    terminal.print_message(*format_diagnostics(result.ignored_findings), *format_test_report(result.test_report))
    if not result.space_names:
        terminal.print_message(
            f"No space belongs to {scope} yet; check its spelling, or see 'ebbtide spaces add --help'."
        )
    elif len(result.space_names) == 1:  # The patterns of a rule set for several spaces are checked by each plan.
        app_context = result.repository.app_context.copy_with_reloaded_config()
        terminal.print_message(*check_deployed_patterns(app_context, result.space_names[0], name))
    record = {
        "name": name,
        "revision": result.revision,
        "for": str(scope),
        "spaces": result.space_names,
        "file": result.file_path,
    }
    scope_text = str(scope)
    if scope.kind != "space":
        scope_text += f", which covers {format_count(len(result.space_names), 'space')}"
    message = f"Deployed {name}, revision {result.revision}, for {scope_text}: {abbreviate_path(result.file_path)}"
    terminal.print_result([record], [message])


def remove_rule_set(invocation: Invocation, name: str, scope_options: Mapping[str, Any]) -> None:
    """Remove a deployed rule set, which is given by its name or by a file that declares that name."""
    terminal = invocation.terminal
    app_context, space_name = invocation.open_space()
    if os.path.isfile(name):
        name = LoadedRuleSet(YamlFile.from_path(Path(name))).name
    scope = _resolve_scope(scope_options, app_context, space_name, name)
    with print_rejection_reasons(terminal):
        repository = deployment.remove_rule_set(app_context, scope, name)
    message = f"Removed {name} for {repository.scope}. To deploy it again: ebbtide rules restore {name}"
    terminal.print_result([{"name": name, "for": str(repository.scope)}], [message])


def print_revisions(invocation: Invocation, name: str, scope_options: Mapping[str, Any]) -> None:
    terminal = invocation.terminal
    app_context, space_name = invocation.open_space()
    scope = _resolve_scope(scope_options, app_context, space_name, name)
    repository = RuleSetRepository(app_context, scope, name)
    deployed_rule_set = deployment.find_deployed_rule_set(app_context, scope, name)
    path_by_revision = repository.list_revisions()
    if not path_by_revision:
        raise BadInput(f"no revision of a rule set '{name}' is stored for {scope}")
    deployed_revision = None
    if deployed_rule_set and deployed_rule_set.file:
        deployed_revision = repository.find_revision_number(deployed_rule_set.file.text)
    records = []
    table = []
    for revision, path in path_by_revision.items():
        modified_time = format_timestamp(path.stat().st_mtime)
        is_deployed = revision == deployed_revision
        records.append({"revision": revision, "time": modified_time, "in_use": is_deployed, "file": str(path)})
        table.append((str(revision), modified_time, "in use" if is_deployed else "", abbreviate_path(str(path))))
    terminal.print_result(records, format_table(table, "><<<", indent=""))
