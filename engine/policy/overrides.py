"""Loads a rule set, and applies the `override` and `disable` sections with which it modifies wider rule sets."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any, NamedTuple

from ebbtide.engine.errors import Problem, format_suggestion
from ebbtide.engine.policy.errors import RuleSetValueError
from ebbtide.engine.policy.literals import parse_parameter
from ebbtide.engine.policy.ruleset_schema import RuleSetSpec
from ebbtide.engine.space.schema import LAYERS, DataType
from ebbtide.engine.yaml_file import KeyPath, YamlFile


@dataclass(eq=False)
class LoadedRuleSet:
    """A parsed rule set file, with the parameter values that a strategy sets for it.

    Invalid entries are omitted from `spec` and listed in `problems`, so that one run also reports the errors in the
    remaining entries.
    """

    file: YamlFile
    strategy_params: Mapping[str, Any] = field(default_factory=dict)
    is_shipped: bool = False
    has_global_meta_rules: bool = False  # its meta-rules are the scenario's, and apply across rule sets
    applies_overrides: bool = True  # if false, its `override` and `disable` sections are ignored

    def __post_init__(self) -> None:
        self.spec, self.problems, self._invalid_key_paths = self.file.parse_valid_entries(RuleSetSpec)
        self.params = {name: self.strategy_params.get(name, default) for name, default in self.spec.params.items()}
        self.disabled_rule_names: set[str] = set()

    def get_valid_entries(self, section: str) -> dict[int, Any]:
        """Return the valid entries of `section` ("rules", "meta" or "tests"), keyed by their index in the file."""
        valid_indices = (index for index in count() if (section, index) not in self._invalid_key_paths)
        return dict(zip(valid_indices, getattr(self.spec, section), strict=False))

    @property
    def invalid_rule_effects(self) -> list[Any]:
        """The raw `then` values of the rules that failed schema validation."""
        raw_rules = (
            self.file.data["rules"][key_path[1]] for key_path in self._invalid_key_paths if key_path[0] == "rules"
        )
        return [raw_rule.get("then") for raw_rule in raw_rules if isinstance(raw_rule, dict)]

    @property
    def name(self) -> str:
        return self.spec.name

    @property
    def layer_rank(self) -> int:
        """The index of its layer in `LAYERS`, which is ordered from the widest to the narrowest."""
        return LAYERS.index(self.spec.layer)


class _OverrideTarget(NamedTuple):
    """A parameter or rule that an `override` or `disable` entry refers to."""

    rule_set: LoadedRuleSet
    name: str


type _NamesByRuleSet = Mapping[LoadedRuleSet, list[str]]


def apply_overrides(rule_sets: Sequence[LoadedRuleSet], is_complete_stack: bool) -> list[Problem]:
    """Apply every `override` and `disable` section, and return the problems.

    This modifies `params` and `disabled_rule_names` of the rule sets that the sections refer to. A reference that
    matches nothing is a problem only if `is_complete_stack` is true.
    """
    problems: list[Problem] = []
    overriders_by_target: dict[_OverrideTarget, LoadedRuleSet] = {}
    for rule_set in sorted(rule_sets, key=lambda rule_set: rule_set.layer_rank):
        if not rule_set.applies_overrides:
            continue
        other_rule_sets = [candidate for candidate in rule_sets if candidate is not rule_set]
        problems += _override_parameters(rule_set, other_rule_sets, overriders_by_target, is_complete_stack)
        problems += _disable_rules(rule_set, other_rule_sets, is_complete_stack)
    return problems


def find_overridden_rule_sets(rule_set: LoadedRuleSet, candidates: Sequence[LoadedRuleSet]) -> set[LoadedRuleSet]:
    """Return the `candidates` that the `override` and `disable` sections of `rule_set` refer to."""
    names_by_rule_set = {candidate: [*candidate.params, *_list_rule_names(candidate)] for candidate in candidates}
    references = (*rule_set.spec.override, *rule_set.spec.disable)
    return {target.rule_set for reference in references for target in _resolve_reference(reference, names_by_rule_set)}


def _override_parameters(
    rule_set: LoadedRuleSet,
    other_rule_sets: Sequence[LoadedRuleSet],
    overriders_by_target: dict[_OverrideTarget, LoadedRuleSet],
    is_complete_stack: bool,
) -> Iterator[Problem]:
    """Apply the `override` section of `rule_set`, record each change in `overriders_by_target`, and yield problems."""
    parameter_names = {candidate: list(candidate.params) for candidate in other_rule_sets}
    for reference, new_value in rule_set.spec.override.items():
        key_path = ("override", reference)
        targets = _resolve_reference(reference, parameter_names)
        if is_complete_stack and not targets:
            yield _build_unresolved_problem(rule_set, key_path, "parameter", reference, parameter_names)
        for target in targets:
            try:
                _validate_override(rule_set, target, new_value, overriders_by_target.get(target))
            except RuleSetValueError as error:
                yield Problem(rule_set.file.get_value_location(key_path), error.message, error.hint)
            else:
                target.rule_set.params[target.name] = new_value
                overriders_by_target[target] = rule_set


def _disable_rules(
    rule_set: LoadedRuleSet, other_rule_sets: Sequence[LoadedRuleSet], is_complete_stack: bool
) -> Iterator[Problem]:
    """Apply the `disable` section of `rule_set`, and yield problems."""
    rule_names = {candidate: _list_rule_names(candidate) for candidate in other_rule_sets}
    for index, reference in enumerate(rule_set.spec.disable):
        key_path = ("disable", index)
        targets = _resolve_reference(reference, rule_names)
        if is_complete_stack and not targets:
            yield _build_unresolved_problem(rule_set, key_path, "rule", reference, rule_names)
        for target in targets:
            try:
                _require_permission(rule_set, target.rule_set)
            except RuleSetValueError as error:
                yield Problem(rule_set.file.get_value_location(key_path), error.message, error.hint)
            else:
                target.rule_set.disabled_rule_names.add(target.name)


def _list_rule_names(rule_set: LoadedRuleSet) -> list[str]:
    return [rule.name for rule in rule_set.spec.rules]


def _resolve_reference(reference: str, names_by_rule_set: _NamesByRuleSet) -> list[_OverrideTarget]:
    """Return the parameters or rules that `reference` matches.

    `SET.NAME` matches in one rule set. A bare name matches in the shipped and scenario-layer rule sets if any of them
    defines it, and otherwise in every rule set.
    """
    targets = [
        _OverrideTarget(rule_set, name)
        for rule_set, names in names_by_rule_set.items()
        for name in names
        if reference in (name, f"{rule_set.name}.{name}")
    ]
    return [target for target in targets if _is_overridable(target.rule_set)] or targets


def _is_overridable(rule_set: LoadedRuleSet) -> bool:
    return rule_set.is_shipped or rule_set.spec.layer == "scenario"


def _validate_override(
    rule_set: LoadedRuleSet, target: _OverrideTarget, new_value: object, previous_overrider: LoadedRuleSet | None
) -> None:
    """Raise `RuleSetValueError` unless `rule_set` may assign `new_value` to the parameter `target`."""
    old_value = target.rule_set.params[target.name]
    _require_permission(rule_set, target.rule_set)
    _require_compatible_type(target.name, old_value, new_value)
    if previous_overrider and previous_overrider.layer_rank == rule_set.layer_rank and old_value != new_value:
        message = f"{previous_overrider.file.name} gives {target.name} another value in the same layer"
        raise RuleSetValueError(message, "keep one of them")


def _require_permission(rule_set: LoadedRuleSet, target_rule_set: LoadedRuleSet) -> None:
    """Raise `RuleSetValueError` unless `rule_set` may modify `target_rule_set`."""
    edit_hint = f"edit {target_rule_set.file.name}"
    if not _is_overridable(target_rule_set):
        message = f"{target_rule_set.name} is not a shipped rule set, so another rule set cannot change it"
        raise RuleSetValueError(message, edit_hint)
    if target_rule_set.layer_rank < rule_set.layer_rank:
        return
    if target_rule_set.layer_rank == rule_set.layer_rank and target_rule_set.is_shipped:
        return
    raise RuleSetValueError(
        f"the {rule_set.spec.layer} layer cannot change {target_rule_set.name}, "
        f"a rule set in the {target_rule_set.spec.layer} layer",
        "write 'layer: legal'" if target_rule_set.is_shipped else edit_hint,
    )


def _require_compatible_type(name: str, old_value: object, new_value: object) -> None:
    """Raise `RuleSetValueError` unless `new_value` has the type of `old_value`. A plain number is a valid size."""
    old_type = parse_parameter(name, old_value).type
    new_type = parse_parameter(name, new_value).type
    if old_type is new_type or (old_type is DataType.SIZE and new_type is DataType.NUMBER):
        return
    example = "[a, b]" if old_type is DataType.LIST else old_value
    raise RuleSetValueError(f"{name} takes a {old_type}, not a {new_type}", f"its current value is {example}")


def _build_unresolved_problem(
    rule_set: LoadedRuleSet, key_path: KeyPath, entry_kind: str, reference: str, names_by_rule_set: _NamesByRuleSet
) -> Problem:
    is_qualified = "." in reference
    valid_references = [
        f"{candidate.name}.{name}" if is_qualified else name
        for candidate, names in names_by_rule_set.items()
        for name in names
    ]
    rule_set_names = ", ".join(candidate.name for candidate in names_by_rule_set)
    hint = format_suggestion(reference, valid_references) or f"the rule sets searched are: {rule_set_names or 'none'}"
    message = f"no other rule set has a {entry_kind} '{reference}'"
    return Problem(rule_set.file.get_key_location(key_path), message, hint)
