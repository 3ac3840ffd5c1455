"""Loads scenarios, and combines a scenario, a strategy and the user's rule sets into `Settings`."""

import hashlib
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import Field

from ebbtide.engine.buoyancy.models import BUOYANCY_MODEL_NAMES, BuoyancyConfig
from ebbtide.engine.errors import BadInput, FaultyFile, Problem, format_suggestion, format_unknown_name
from ebbtide.engine.policy.compiler import Policy, compile_policy
from ebbtide.engine.policy.overrides import LoadedRuleSet
from ebbtide.engine.preservation.aggregation import PreservationConfig
from ebbtide.engine.preservation.evidence import FieldValueScores
from ebbtide.engine.space.name_classifier import NameTable
from ebbtide.engine.yaml_file import YamlFile, YamlModel

RULESETS_DIRECTORY = Path(str(files("ebbtide.rulesets"))).resolve()
SCENARIOS_DIRECTORY = Path(str(files("ebbtide.scenarios"))).resolve()
TABLES_DIRECTORY = SCENARIOS_DIRECTORY / "tables"

_REVISION_HEX_DIGITS = 12

RuleSetReference = str | Path | YamlFile  # the name of a shipped rule set, a path, or a file that is already read
YamlReader = Callable[[Path], YamlFile]


class Scenario(YamlModel):
    name: str
    description: str = ""
    extends: str | None = Field(None, description="A shipped scenario, whose keys apply unless this file sets them.")
    buoyancy: BuoyancyConfig = Field(default_factory=BuoyancyConfig)
    preservation: PreservationConfig = Field(default_factory=PreservationConfig)
    rules: list[str] = Field([], description="Shipped rule sets, or files in the directory of this one.")
    meta: list[str] = Field(["meta"], description="The rule sets whose meta-rules resolve the remaining conflicts.")
    strategies: dict[str, dict[str, Any]] = Field(
        {"conservative": {}}, description="The parameter values of each strategy."
    )


class RuleSetStack(NamedTuple):
    """A scenario, and all rule sets that apply under it."""

    scenario: Scenario
    rule_sets: list[LoadedRuleSet]


@dataclass(frozen=True)
class SettingsSnapshot:
    """The inputs of `load_settings`, so that settings can be rebuilt after their files have changed or been deleted.

    engine.store.serialization maps its fields to stored keys.
    """

    scenario: str
    strategy: str
    rules: list[str]
    names: str | None  # the path of the user's name table
    texts: dict[str, str]  # the content of each file that was read, by path

    def restore_settings(self) -> Settings:
        """Rebuild the settings from the saved texts. A file that was not saved is read from disk."""

        def read_saved_yaml(path: Path) -> YamlFile:
            if str(path) in self.texts:
                return YamlFile(self.texts[str(path)], str(path))
            return YamlFile.from_path(path)

        name_table_path = Path(self.names) if self.names else None
        return load_settings(
            self.scenario, self.strategy, rules=self.rules, name_table_path=name_table_path, read_yaml=read_saved_yaml
        )


@dataclass(frozen=True)
class Settings:
    """Everything that determines a plan, apart from the data."""

    scenario: str
    strategy: str
    buoyancy: BuoyancyConfig
    preservation: PreservationConfig
    name_table: NameTable
    policy: Policy
    snapshot: SettingsSnapshot
    strategies: tuple[str, ...]  # the names of all strategies of the scenario

    @cached_property
    def value_scores(self) -> FieldValueScores:
        """The score of each field value. A field under the scenario's `worth` overrides the name table."""
        name_table_scores = {
            field: {name: label.value for name, label in labels.items() if label.value}
            for field, labels in dict(self.name_table).items()
        }
        return name_table_scores | dict(self.preservation.worth.items())

    @cached_property
    def revision(self) -> str:
        """A short hash of the policy, the model parameters and the name table."""
        model_dumps = [model.model_dump_json() for model in (self.buoyancy, self.preservation, self.name_table)]
        digest = hashlib.sha256("".join([self.policy.revision, *model_dumps]).encode())
        return digest.hexdigest()[:_REVISION_HEX_DIGITS]


def load_settings(
    scenario: str | Path = "desktop",
    strategy: str = "conservative",
    *,
    rules: RuleSetReference | Sequence[RuleSetReference] = (),
    instead: RuleSetReference | Sequence[RuleSetReference] = (),
    model: str | None = None,
    name_table_path: Path | None = None,
    read_yaml: YamlReader = YamlFile.from_path,
) -> Settings:
    """Load a scenario and compile its policy.

    Args:
        scenario: The name of a shipped scenario, or the path of a scenario file.
        strategy: The name of one of the scenario's strategies.
        rules: Rule sets to stack on those of the scenario.
        instead: Rule sets that replace those of the scenario, except for its legal layer.
        model: A buoyancy model that overrides that of the scenario.
        name_table_path: A file that amends the shipped name table.
        read_yaml: The function that reads each file.

    Raises:
        BadInput: A name is unknown, or a file is unreadable or invalid.
    """
    if isinstance(rules, RuleSetReference):
        rules = [rules]
    if isinstance(instead, RuleSetReference):
        instead = [instead]
    snapshot = SettingsSnapshot(
        scenario=str(scenario),
        strategy=strategy,
        rules=list(map(str, rules)),
        names=str(name_table_path) if name_table_path else None,
        texts={},
    )

    def read_and_record_yaml(path: Path) -> YamlFile:
        file = read_yaml(path)
        snapshot.texts[str(path)] = file.text
        return file

    scenario_spec, rule_sets = load_rule_set_stack(scenario, strategy, rules, instead, read_and_record_yaml)
    if model is not None and model not in BUOYANCY_MODEL_NAMES:
        raise BadInput(format_unknown_name("model", model, BUOYANCY_MODEL_NAMES))
    policy = compile_policy(rule_sets, is_complete_stack=not instead).require_valid()
    return Settings(
        scenario=scenario_spec.name,
        strategy=strategy,
        buoyancy=scenario_spec.buoyancy.model_copy(update={"model": model} if model else {}),
        preservation=scenario_spec.preservation,
        name_table=load_name_table(name_table_path, read_and_record_yaml),
        policy=policy,
        snapshot=snapshot,
        strategies=tuple(scenario_spec.strategies),
    )


def load_name_table(amendments_path: Path | None = None, read_yaml: YamlReader = YamlFile.from_path) -> NameTable:
    """Load the shipped name table, amended by the file at `amendments_path` if that is not None."""
    shipped_table = read_yaml(TABLES_DIRECTORY / "names.yaml").parse_model(NameTable)
    if not amendments_path:
        return shipped_table
    return read_yaml(amendments_path).parse_model(NameTable).merge_with_defaults(shipped_table)


def load_rule_set_stack(
    scenario: str | Path,
    strategy: str,
    rules: Sequence[RuleSetReference],
    instead: Sequence[RuleSetReference] = (),
    read_yaml: YamlReader = YamlFile.from_path,
) -> RuleSetStack:
    """Load a scenario and its rule sets without compiling them. The parameters are those of `load_settings`.

    A user's rule set replaces the scenario's rule set of the same name and layer. A rule set in `instead` also
    replaces any in `rules` that has its name.
    """
    scenario_path = _resolve_reference(scenario, SCENARIOS_DIRECTORY, "scenario")
    scenario_directory = scenario_path.parent
    scenario_file = read_yaml(scenario_path)
    scenario_spec = _parse_scenario(scenario_file, scenario_directory, read_yaml)
    if strategy not in scenario_spec.strategies:
        raise BadInput(format_unknown_name("strategy", strategy, scenario_spec.strategies))
    strategy_params = scenario_spec.strategies[strategy]

    scenario_sets = _load_rule_sets(scenario_spec.rules, read_yaml, strategy_params, scenario_directory)
    if instead:
        scenario_sets = [rule_set for rule_set in scenario_sets if rule_set.spec.layer == "legal"]
    else:
        _check_strategy_params(scenario_file, strategy, strategy_params, scenario_sets)

    replacement_sets = _load_rule_sets(instead, read_yaml)
    replacement_names = {rule_set.name for rule_set in replacement_sets}
    added_sets = [rule_set for rule_set in _load_rule_sets(rules, read_yaml) if rule_set.name not in replacement_names]
    rule_sets = _stack_rule_sets(scenario_sets, added_sets + replacement_sets, strategy_params)

    meta_sets = _load_rule_sets(scenario_spec.meta, read_yaml, base_directory=scenario_directory)
    rule_sets += [replace(rule_set, has_global_meta_rules=True) for rule_set in meta_sets]
    return RuleSetStack(scenario_spec, rule_sets)


def _parse_scenario(file: YamlFile, base_directory: Path, read_yaml: YamlReader) -> Scenario:
    """Parse `file`, taking the keys that it omits from the scenario that it extends."""
    scenario = file.parse_model(Scenario)
    if not scenario.extends:
        return scenario
    base_path = _resolve_reference(scenario.extends, SCENARIOS_DIRECTORY, "scenario", base_directory)
    overrides = {key: getattr(scenario, key) for key in scenario.model_fields_set}
    return read_yaml(base_path).parse_model(Scenario).model_copy(update=overrides)


def _check_strategy_params(
    scenario_file: YamlFile, strategy: str, strategy_params: Mapping[str, Any], rule_sets: list[LoadedRuleSet]
) -> None:
    """Raise `FaultyFile` if the strategy sets a parameter that none of `rule_sets` declares."""
    declared_names = {name for rule_set in rule_sets for name in rule_set.params}
    for name in strategy_params:
        if name not in declared_names:
            location = scenario_file.get_key_location(("strategies", strategy, name))
            hint = format_suggestion(name, declared_names)
            raise FaultyFile(Problem(location, f"no rule set has a parameter '{name}'", hint))


def _stack_rule_sets(
    scenario_sets: list[LoadedRuleSet], user_sets: list[LoadedRuleSet], strategy_params: Mapping[str, Any]
) -> list[LoadedRuleSet]:
    """Append `user_sets` to `scenario_sets`. One that replaces a scenario's rule set takes `strategy_params`."""
    scenario_sets_by_name = {rule_set.name: rule_set for rule_set in scenario_sets}
    replaced_names = set()
    stacked_user_sets = []
    for user_set in user_sets:
        scenario_set = scenario_sets_by_name.get(user_set.name)
        if scenario_set is not None and scenario_set.layer_rank == user_set.layer_rank:
            replaced_names.add(user_set.name)
            stacked_user_sets.append(replace(user_set, strategy_params=strategy_params))
        else:
            stacked_user_sets.append(user_set)
    remaining_sets = [rule_set for name, rule_set in scenario_sets_by_name.items() if name not in replaced_names]
    return remaining_sets + stacked_user_sets


def load_policy(*rules: str | Path, shipped_meta: bool = True) -> Policy:
    """Validate and compile the rule sets `rules`, without a scenario.

    If `shipped_meta` is false, only their own meta-rules resolve conflicts.

    Raises:
        BadInput: A name is unknown, or a file is unreadable or invalid.
    """
    rule_sets = _load_rule_sets(rules, YamlFile.from_path)
    if shipped_meta:
        rule_sets.append(LoadedRuleSet(read_rule_set_file("meta"), is_shipped=True, has_global_meta_rules=True))
    return compile_policy(rule_sets, is_complete_stack=False).require_valid()


def load_with_dependencies(file: YamlFile) -> list[LoadedRuleSet]:
    """Return the rule set in `file`, followed by the shipped rule sets that it uses."""
    return _load_rule_sets([file], YamlFile.from_path)


def _load_rule_sets(
    references: Sequence[RuleSetReference],
    read_yaml: YamlReader,
    strategy_params: Mapping[str, Any] = {},
    base_directory: Path = Path(),
) -> list[LoadedRuleSet]:
    """Load `references` and, transitively, the shipped rule sets that they use. Each file is returned once."""
    rule_sets_by_path: dict[Path, LoadedRuleSet] = {}
    pending_references = deque(references)
    while pending_references:
        reference = pending_references.popleft()
        if isinstance(reference, YamlFile):
            file = reference
        else:
            file = read_yaml(_resolve_reference(reference, RULESETS_DIRECTORY, "rule set", base_directory))
        path = Path(file.name).resolve()
        if path not in rule_sets_by_path:
            rule_set = LoadedRuleSet(file, strategy_params, is_shipped=path.parent == RULESETS_DIRECTORY)
            _check_dependencies(file, rule_set.spec.uses)
            rule_sets_by_path[path] = rule_set
            pending_references.extend(rule_set.spec.uses)
    return list(rule_sets_by_path.values())


def _check_dependencies(file: YamlFile, used_names: Sequence[str]) -> None:
    """Raise `FaultyFile` if any of `used_names`, the `uses` list of `file`, is not a shipped rule set."""
    for index, name in enumerate(used_names):
        shipped_names = list_builtin_names(RULESETS_DIRECTORY)
        if name not in shipped_names:
            location = file.get_value_location(("uses", index))
            hint = format_suggestion(name, shipped_names)
            raise FaultyFile(Problem(location, f"no rule set '{name}' is shipped", hint))


def list_builtin_names(directory: Path) -> list[str]:
    """Return the sorted names of the rule sets or scenarios in `directory`."""
    return sorted(path.stem for path in directory.glob("*.yaml"))


def read_rule_set_file(reference: str | Path) -> YamlFile:
    """Read the rule set that `reference` denotes: the name of a shipped one, or a path."""
    return YamlFile.from_path(_resolve_reference(reference, RULESETS_DIRECTORY, "rule set"))


def is_file_reference(reference: str | Path) -> bool:
    """Return whether `reference` is a path, as opposed to the name of a shipped rule set or scenario."""
    return isinstance(reference, Path) or "/" in reference or "." in reference


def _resolve_reference(
    reference: str | Path, shipped_directory: Path, noun: str, base_directory: Path = Path()
) -> Path:
    """Resolve a path against `base_directory`, or a name in `shipped_directory`. `noun` is for the error message."""
    if is_file_reference(reference):
        return base_directory / Path(reference).expanduser()
    path = shipped_directory / f"{reference}.yaml"
    if not path.exists():
        raise BadInput(format_unknown_name(noun, str(reference), list_builtin_names(shipped_directory)))
    return path
