"""Loads the rule sets that `rules check`, `test` and `crosscheck` examine."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ebbtide.adapters.cli.invocation import Invocation
from ebbtide.adapters.cli.plan_options import resolve_reference
from ebbtide.engine.errors import BadInput, FaultyFile, Problem
from ebbtide.engine.lint.scope import LintScope
from ebbtide.engine.policy.ruleset_schema import RuleSetSpec
from ebbtide.engine.service.rules.lookup import build_lint_scope, load_rule_set_file
from ebbtide.engine.service.runtime.session import PlanOptions
from ebbtide.engine.yaml_file import YamlFile

_SCENARIO_KEYS = {"strategies", "extends"}
_RULE_SET_AND_SCENARIO_KEYS = {*RuleSetSpec.model_fields, *_SCENARIO_KEYS}
_YAML_EXTENSIONS = (".yaml", ".yml")


@dataclass(frozen=True)
class ScopeOptions:
    """The parameters that select rule sets. Each of `references` is a file, a directory or the name of a rule set."""

    references: Sequence[str]
    scenario: str | None
    strategy: str | None


def load_lint_scopes(invocation: Invocation, options: ScopeOptions) -> list[LintScope]:
    """Load the rule sets to examine, once for each scenario among the files.

    The files are examined on their own, unless a space or a scenario is named.

    Raises:
        FaultyFile: Some files cannot be parsed. It has the problems of all of them.
    """
    app_context, space_name = invocation.open_space()
    files_by_name = {}
    problems: list[Problem] = []
    for reference in _expand_directories(options.references):
        try:
            file = load_rule_set_file(app_context, space_name, reference)
        except FaultyFile as error:
            problems += error.problems
            continue
        if reference in options.references or _has_any_key(file, _RULE_SET_AND_SCENARIO_KEYS):
            files_by_name[file.name] = file
        else:
            invocation.terminal.print_note(f"Skipped {reference}, which is neither a rule set nor a scenario.")
    if problems:
        raise FaultyFile(*problems)
    if options.references and not files_by_name:
        raise BadInput(f"no rule set or scenario is in {', '.join(options.references)}")

    scenario_names = [name for name, file in files_by_name.items() if _has_any_key(file, _SCENARIO_KEYS)]
    rule_set_files = [file for name, file in files_by_name.items() if name not in scenario_names]
    scopes = []
    for scenario in list(filter(None, [options.scenario, *scenario_names])) or [""]:
        overrides = PlanOptions(scenario=resolve_reference(scenario) if scenario else None, strategy=options.strategy)
        is_standalone = not (invocation.space_option or scenario)
        scopes.append(build_lint_scope(app_context, space_name, rule_set_files, overrides, is_standalone))
    return scopes


def _expand_directories(references: Sequence[str]) -> Iterator[str]:
    """Yield `references`, with each directory replaced by the YAML files below it."""
    for reference in references:
        directory = Path(reference).expanduser()
        if directory.is_dir():
            yield from sorted(_iter_yaml_files(directory))
        else:
            yield reference


def _iter_yaml_files(directory: Path) -> Iterator[str]:
    """Yield the paths of the YAML files below `directory`, except hidden ones and those in hidden directories."""
    for path in directory.rglob("*"):
        is_hidden = any(name.startswith(".") for name in path.relative_to(directory).parts)
        if path.suffix.lower() in _YAML_EXTENSIONS and not is_hidden and path.is_file():
            yield str(path)


def _has_any_key(file: YamlFile, keys: set[str]) -> bool:
    return isinstance(file.data, dict) and not keys.isdisjoint(file.data)
