"""Validates a stack of rule sets and compiles it into one policy."""

import hashlib
import json
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from ebbtide.engine.errors import FaultyFile, Problem, format_suggestion
from ebbtide.engine.policy.ast import Constant, NeedProbability, SlotReference
from ebbtide.engine.policy.errors import RuleSetValueError
from ebbtide.engine.policy.literals import parse_parameter
from ebbtide.engine.policy.overrides import LoadedRuleSet, apply_overrides
from ebbtide.engine.policy.parser import KEYWORDS, ConditionError
from ebbtide.engine.policy.rules import MetaRule, Rule
from ebbtide.engine.policy.ruleset_schema import RuleSpec, get_min_forbidden_harm
from ebbtide.engine.policy.stratification import DependencyCycleError, Stratum, iter_dependencies, stratify_rules
from ebbtide.engine.policy.type_checker import FUNCTION_USAGES, SymbolTable, compile_condition
from ebbtide.engine.space.schema import (
    BUILTIN_RELATIONS,
    DOCUMENT_KINDS,
    PUBLIC_FIELD_TYPES,
    READABLE_FIELD_TYPES,
    SLOT_DEFAULTS,
    TEXT_FIELD,
    THING_KINDS,
    VALUES_BY_SLOT,
    DataType,
)

MAX_COPIES = 100

_REVISION_HEX_DIGITS = 12
_IDENTIFIER_PATTERN = re.compile(r"[^\W\d_]\w*")
_RESERVED_NAMES = frozenset((*PUBLIC_FIELD_TYPES, *BUILTIN_RELATIONS, *SLOT_DEFAULTS, *KEYWORDS, *FUNCTION_USAGES))
_SUBJECT_KINDS = ("document", *THING_KINDS)
_SUBJECT_KINDS_WITH_SLOTS = ("document", "collection", *DOCUMENT_KINDS)


@dataclass(frozen=True)
class Policy:
    """The compiled rules of a stack of rule sets."""

    rules: tuple[Rule, ...]  # sorted by name, so that the order of rules and files never affects a result
    strata: tuple[Stratum, ...]
    declared_fields: Mapping[str, DataType]  # the custom fields that the rule sets declare
    revision: str
    rule_sets: Sequence[LoadedRuleSet]

    @cached_property
    def need_windows(self) -> set[float]:
        """The window of each `need` that a rule reads, in seconds."""
        nodes = (node for rule in self.rules for node in rule.condition.walk())
        return {node.window_seconds for node in nodes if isinstance(node, NeedProbability)}

    def restrict_to_rules(self, rules: Collection[Rule]) -> Policy:
        """Return a copy of the policy that contains only `rules`."""
        selected_rules = set(rules)

        def filter_rules(candidates: tuple[Rule, ...]) -> tuple[Rule, ...]:
            return tuple(rule for rule in candidates if rule in selected_rules)

        strata = tuple(replace(stratum, rules=filter_rules(stratum.rules)) for stratum in self.strata)
        return replace(self, rules=filter_rules(self.rules), strata=strata)

    def restrict_to_slot(self, slot: str) -> Policy:
        """Return a copy of the policy without the rules that only propose other slots, which no condition reads."""
        required_slots = {
            node.name for rule in self.rules for node in rule.condition.walk() if isinstance(node, SlotReference)
        }
        required_slots.add(slot)
        required_rules = [
            rule
            for rule in self.rules
            if rule.marks or rule.min_forbidden_harm or not required_slots.isdisjoint(rule.proposed_values)
        ]
        return self.restrict_to_rules(required_rules)


class CompileResult(NamedTuple):
    """A policy that contains the valid rules, and the problems with the invalid ones."""

    policy: Policy
    problems: list[Problem]
    incomplete_outputs: set[str]  # the marks and slots that an omitted, invalid rule would have affected

    def require_valid(self) -> Policy:
        """Return the policy, or raise `FaultyFile` if there are problems."""
        if self.problems:
            raise FaultyFile(*self.problems)
        return self.policy


def compile_policy(rule_sets: Sequence[LoadedRuleSet], is_complete_stack: bool = True) -> CompileResult:
    """Compile `rule_sets`, and collect all their problems instead of stopping at the first.

    Args:
        rule_sets: The stack to compile. Overrides are applied to these objects in place.
        is_complete_stack: If false, an `override` or `disable` entry may refer to something that is absent.
    """
    return _PolicyCompiler(rule_sets).compile_policy(is_complete_stack)


class _PolicyCompiler:
    """Holds the state of one compilation. Fields and marks are shared by all rule sets, but parameters are not."""

    def __init__(self, rule_sets: Sequence[LoadedRuleSet]) -> None:
        self._rule_sets = rule_sets
        self._problems = [problem for rule_set in rule_sets for problem in rule_set.problems]
        self._declared_fields: dict[str, DataType] = {}
        self._marks: set[str] = set()
        self._incomplete_outputs: set[str] = set()
        self._rules: list[Rule] = []
        self._meta_rules: list[MetaRule] = []

    def compile_policy(self, is_complete_stack: bool) -> CompileResult:
        self._problems += apply_overrides(self._rule_sets, is_complete_stack)
        self._check_rule_set_names()
        for rule_set in self._rule_sets:
            self._declare_fields(rule_set)
        for rule_set in self._rule_sets:
            self._declare_marks(rule_set)
            self._check_entry_names(rule_set)
        for rule_set in self._rule_sets:
            params = self._parse_params(rule_set)
            # A mark or a parameter may be named `text`, and then hides that field.
            is_text_hidden = TEXT_FIELD in self._marks or TEXT_FIELD in params
            builtin_types = PUBLIC_FIELD_TYPES if is_text_hidden else READABLE_FIELD_TYPES
            symbols = SymbolTable(fields=builtin_types | self._declared_fields, marks=self._marks, params=params)
            self._add_rules(rule_set, symbols)
            self._add_meta_rules(rule_set, replace(symbols, in_meta_rule=True))
        self._check_legal_marks()

        self._rules.sort(key=lambda rule: (rule.name, rule.rule_set_name))
        strata = self._drop_cycles_and_stratify()
        policy = Policy(
            rules=tuple(self._rules),
            strata=tuple(strata),
            declared_fields=self._declared_fields,
            revision=_compute_revision(self._rule_sets),
            rule_sets=self._rule_sets,
        )
        problems = sorted(self._problems, key=lambda problem: (problem.location.file, problem.location.line))
        return CompileResult(policy, problems, self._incomplete_outputs)

    @contextmanager
    def _collect_errors(self, rule_set: LoadedRuleSet, *key_path: str | int) -> Iterator[None]:
        """Suppress a validation error in the block, and record it as a problem with the YAML value at `key_path`."""
        try:
            yield
        except ConditionError as error:
            location = rule_set.file.get_value_location(key_path, error.span)
            self._problems.append(Problem(location, error.message, error.hint))
        except RuleSetValueError as error:
            self._problems.append(Problem(rule_set.file.get_value_location(key_path), error.message, error.hint))
        except ValueError as error:  # raised by a library, for example for a path that cannot be encoded
            self._problems.append(Problem(rule_set.file.get_value_location(key_path), str(error)))

    def _check_rule_set_names(self) -> None:
        file_names_by_rule_set_name: dict[str, str] = {}
        for rule_set in self._rule_sets:
            with self._collect_errors(rule_set, "name"):
                if rule_set.name in file_names_by_rule_set_name and not rule_set.has_global_meta_rules:
                    message = f"{file_names_by_rule_set_name[rule_set.name]} is also named '{rule_set.name}'"
                    raise RuleSetValueError(message, "give each rule set a unique name")
                file_names_by_rule_set_name[rule_set.name] = rule_set.file.name

    def _check_entry_names(self, rule_set: LoadedRuleSet) -> None:
        for section in ("rules", "meta", "tests"):
            seen_names: set[str] = set()
            for index, entry in rule_set.get_valid_entries(section).items():
                with self._collect_errors(rule_set, section, index, "name"):
                    if entry.name in seen_names:
                        raise RuleSetValueError(f"duplicate name '{entry.name}'", "give each entry a unique name")
                    seen_names.add(entry.name)

    def _declare_fields(self, rule_set: LoadedRuleSet) -> None:
        for name, data_type in rule_set.spec.fields.items():
            with self._collect_errors(rule_set, "fields", name):
                self._declare_field(name, data_type)

    def _declare_field(self, name: str, data_type: DataType) -> None:
        """Declare a custom field. Redeclaring an existing field with the same type has no effect."""
        if name != name.lower() and name.lower() in (*PUBLIC_FIELD_TYPES, *BUILTIN_RELATIONS):
            raise RuleSetValueError(f"'{name}' is built in", "write it in lower case")
        field_types = PUBLIC_FIELD_TYPES | self._declared_fields
        existing_type = DataType.RELATION if name in BUILTIN_RELATIONS else field_types.get(name)
        if existing_type is None:
            _validate_new_name(name, "field")
            self._declared_fields[name] = data_type
        elif existing_type is not data_type:
            raise RuleSetValueError(f"'{name}' is already a field of type {existing_type}", "choose another name")

    def _declare_marks(self, rule_set: LoadedRuleSet) -> None:
        for raw_effect in rule_set.invalid_rule_effects:
            self._record_invalid_rule(raw_effect)
        for index, spec in rule_set.get_valid_entries("rules").items():
            for mark in spec.then.mark:
                with self._collect_errors(rule_set, "rules", index, "then", "mark"):
                    _validate_new_name(mark, "mark", self._declared_fields)
                    self._marks.add(mark)

    def _record_invalid_rule(self, raw_effect: object) -> None:
        """Record the outputs in an invalid rule's `then` value as incomplete.

        The rule's marks are still declared, so that the rules that read them are not reported as invalid too.
        """
        if not isinstance(raw_effect, dict):
            return
        raw_marks = raw_effect.get("mark", [])
        if not isinstance(raw_marks, list):
            raw_marks = [raw_marks]
        marks = [str(mark) for mark in raw_marks]
        self._marks.update(marks)
        self._incomplete_outputs.update(marks, raw_effect.keys() & SLOT_DEFAULTS)
        if "forbid" in raw_effect:
            self._incomplete_outputs.add("action")

    def _parse_params(self, rule_set: LoadedRuleSet) -> dict[str, Constant]:
        params = {}
        for name, raw_value in rule_set.params.items():
            with self._collect_errors(rule_set, "params", name):
                _validate_new_name(name, "parameter", rule_set.spec.fields)
                if any(name in spec.then.mark for spec in rule_set.spec.rules):
                    raise RuleSetValueError(f"'{name}' is also a mark", "choose another name")
                params[name] = parse_parameter(name, raw_value)
        return params

    def _add_rules(self, rule_set: LoadedRuleSet, symbols: SymbolTable) -> None:
        """Compile every rule of `rule_set`, and add those that are valid and not disabled to the policy."""
        for index, spec in rule_set.get_valid_entries("rules").items():
            rule = self._compile_rule(rule_set, index, spec, symbols)
            if rule is None:
                self._record_invalid_rule(spec.then.model_dump(exclude_defaults=True))
            elif rule.name not in rule_set.disabled_rule_names:
                self._rules.append(rule)

    def _compile_rule(self, rule_set: LoadedRuleSet, index: int, spec: RuleSpec, symbols: SymbolTable) -> Rule | None:
        """Return the compiled rule, or record its problems and return None."""
        initial_problem_count = len(self._problems)
        key_path = ("rules", index)
        effect = spec.then
        proposed_values = {
            slot: values.index(value) for slot, values in VALUES_BY_SLOT.items() if (value := getattr(effect, slot))
        }
        min_forbidden_harm = min(map(get_min_forbidden_harm, effect.forbid), default=None)
        if effect.copies is not None:
            with self._collect_errors(rule_set, *key_path, "then", "copies"):
                proposed_values["copies"] = _parse_copy_count(effect.copies, symbols.params)
        with self._collect_errors(rule_set, *key_path, "about"):
            _validate_subject_kind(spec.about, affects_slots=bool(proposed_values or min_forbidden_harm))
        with self._collect_errors(rule_set, *key_path, "when"):
            condition = compile_condition(spec.when, symbols)
        if len(self._problems) > initial_problem_count:
            return None
        return Rule(
            name=spec.name,
            location=rule_set.file.get_value_location((*key_path, "name")),
            rule_set_name=rule_set.name,
            layer=rule_set.spec.layer,
            is_shipped=rule_set.is_shipped,
            subject_kinds=DOCUMENT_KINDS if spec.about == "document" else (spec.about,),
            condition=condition,
            proposed_values=proposed_values,
            marks=tuple(effect.mark),
            min_forbidden_harm=min_forbidden_harm,
            priority=spec.priority,
            rationale=" ".join(spec.because.split()),
        )

    def _add_meta_rules(self, rule_set: LoadedRuleSet, symbols: SymbolTable) -> None:
        for index, spec in rule_set.get_valid_entries("meta").items():
            with self._collect_errors(rule_set, "meta", index, "prefer"):
                meta_rule = MetaRule(
                    name=spec.name,
                    location=rule_set.file.get_value_location(("meta", index, "name")),
                    rule_set_name=None if rule_set.has_global_meta_rules else rule_set.name,
                    condition=compile_condition(spec.prefer, symbols),
                )
                self._meta_rules.append(meta_rule)

    def _check_legal_marks(self) -> None:
        """Report rules outside the legal layer that set a mark by which the legal layer moves documents.

        All rule sets share one namespace of marks, so an accidental name collision would give such a rule the
        precedence of the legal layer.
        """
        legal_rules = [rule for rule in self._rules if rule.layer == "legal"]
        names_read_by_moves = {
            dependency.name
            for rule in legal_rules
            if rule.proposed_values.get("action")
            for dependency in iter_dependencies(rule.condition)
        }
        reserved_marks = names_read_by_moves.intersection(mark for rule in legal_rules for mark in rule.marks)
        for rule in self._rules:
            if rule.layer == "legal":
                continue
            for mark in reserved_marks.intersection(rule.marks):
                message = f"the legal layer moves documents by its mark '{mark}'"
                self._problems.append(Problem(rule.location, message, "give this rule's mark another name"))

    def _drop_cycles_and_stratify(self) -> list[Stratum]:
        """Return the strata, after reporting and removing each rule or meta-rule that closes an invalid cycle."""
        while True:
            try:
                return stratify_rules(self._rules, self._meta_rules, self._marks)
            except DependencyCycleError as error:
                self._problems.append(error.problem)
                if isinstance(error.rule, Rule):
                    self._incomplete_outputs.update(error.rule.output_names)
                    self._rules.remove(error.rule)
                else:
                    self._incomplete_outputs.update(VALUES_BY_SLOT)
                    self._meta_rules.remove(error.rule)


def _compute_revision(rule_sets: Sequence[LoadedRuleSet]) -> str:
    """Return a digest of the text and parameters of `rule_sets` that does not depend on their order."""
    serialized_rule_sets = sorted(
        json.dumps([rule_set.file.text, rule_set.params, rule_set.has_global_meta_rules]) for rule_set in rule_sets
    )
    digest = hashlib.sha256(json.dumps(serialized_rule_sets).encode())
    return digest.hexdigest()[:_REVISION_HEX_DIGITS]


def _parse_copy_count(raw_copies: str, params: Mapping[str, Constant]) -> int:
    """Parse the value of `copies`, which is a number or the name of one of `params`."""
    copies = params.get(raw_copies) or parse_parameter("copies", raw_copies)
    if copies.type is not DataType.NUMBER or copies.value not in range(MAX_COPIES + 1):
        raise RuleSetValueError(f"copies: expected a whole number up to {MAX_COPIES}, or a parameter that is one")
    return int(copies.value)


def _validate_subject_kind(kind: str, affects_slots: bool) -> None:
    """Raise `RuleSetValueError` unless `kind` is a valid `about` value for the rule."""
    if kind not in _SUBJECT_KINDS:
        raise RuleSetValueError(f"unknown kind '{kind}'", format_suggestion(kind, _SUBJECT_KINDS))
    if affects_slots and kind not in _SUBJECT_KINDS_WITH_SLOTS:
        raise RuleSetValueError(f"a {kind} can only be marked", "mark it, and let a rule on documents read the mark")


def _validate_new_name(name: str, symbol_kind: str, field_names: Collection[str] = ()) -> None:
    """Raise `RuleSetValueError` unless `name` is an identifier that is neither reserved nor in `field_names`."""
    if not _IDENTIFIER_PATTERN.fullmatch(name):
        suggested_name = re.sub(r"\W+", "_", name).strip("_")
        hint = f"use letters, digits and _, as in '{suggested_name}'"
        raise RuleSetValueError(f"'{name}' cannot be read in a condition", hint)
    if name in _RESERVED_NAMES or name in field_names:
        raise RuleSetValueError(f"'{name}' is already defined", f"choose another name for this {symbol_kind}")
