"""Supports the rule set editor: it builds rules from form input, and checks and deploys drafts."""

import io
import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ebbtide.engine.errors import BadInput, EbbtideError, FaultyFile
from ebbtide.engine.lint.checks import lint_rule_sets
from ebbtide.engine.lint.findings import ERROR_KIND, LintFinding, format_flow_yaml
from ebbtide.engine.lint.test_runner import RuleTestReport, run_rule_tests
from ebbtide.engine.service.rules import deployment, lookup
from ebbtide.engine.service.runtime.app_context import AppContext
from ebbtide.engine.service.runtime.concurrency import VersionConflictError
from ebbtide.engine.service.runtime.config_editing import create_round_trip_yaml
from ebbtide.engine.service.runtime.config_schema import DeploymentScope
from ebbtide.engine.service.runtime.rule_set_repository import RuleSetRepository, get_rule_set_name
from ebbtide.engine.service.runtime.session import PlanOptions, load_space_settings
from ebbtide.engine.settings import load_name_table
from ebbtide.engine.space.schema import PUBLIC_FIELD_TYPES, VALUES_BY_SLOT, DataType
from ebbtide.engine.yaml_file import YamlFile

# The terms, operators and effects that the guided form offers. Operators and effects are keyed by their labels.
FORM_TERM_TYPES = {name: data_type for name, data_type in PUBLIC_FIELD_TYPES.items() if name != "need"} | {
    "need(90d)": DataType.NUMBER,
    "need(1y)": DataType.NUMBER,
    **dict.fromkeys(("category", "author.role", "project.status"), DataType.TEXT),
}
_ORDERING_OPERATORS = {"is over": ">", "is under": "<", "is at least": ">=", "is at most": "<="}
FORM_OPERATORS = dict.fromkeys(DataType, _ORDERING_OPERATORS) | {
    DataType.TEXT: {"is": "==", "is not": "!=", "is like": "like", "is not like": "not like"},
    DataType.LIST: {"has one like": "like", "has none like": "not like"},
    DataType.DATE: {"is before": "<", "is after": ">"},
    DataType.BOOLEAN: {"is": "=="},
}
FORM_EFFECTS: dict[str, dict[str, str | int]] = {
    **{
        f"{slot}: {value}": {slot: value}
        for slot in ("action", "category", "visibility")
        for value in VALUES_BY_SLOT[slot]
    },
    "never move it": {"forbid": "move"},
    "never trash it": {"forbid": "trash"},
    **{f"copies: {count}": {"copies": count} for count in (1, 2, 3)},
}

_UNQUOTED_LITERAL_PATTERN = re.compile(r"[\w.%:-]+ ?[a-zA-Z%]*")  # a value and an optional unit, such as "5 MB"
_PLAIN_YAML_SCALAR_PATTERN = re.compile(r"\w[\w-]*")


class ConditionClause(NamedTuple):
    """One comparison in the guided form."""

    term: str  # a key of `FORM_TERM_TYPES`
    comparison: str  # an operator label from `FORM_OPERATORS`
    value: str  # as the user typed it

    def __str__(self) -> str:
        """Return the clause in the condition language. Raise `BadInput` if `value` is empty or malformed."""
        data_type = FORM_TERM_TYPES[self.term]
        value = self.value.strip()
        if value and data_type in (DataType.TEXT, DataType.LIST):
            literal = json.dumps(value, ensure_ascii=False)
        elif _UNQUOTED_LITERAL_PATTERN.fullmatch(value):
            literal = value.replace(" ", "")
        else:
            raise BadInput(f"{self.term} needs a {data_type}, not {value!r}")
        operator = FORM_OPERATORS[data_type][self.comparison]
        return f"{self.term} {operator} {literal}"


class RuleSetConflictError(VersionConflictError):
    """The deployed rule set has changed since editing began. `deployed_text` is its current text, if it has one."""

    def __init__(self, deployed_text: str | None) -> None:
        super().__init__("this rule set")
        self.deployed_text = deployed_text


class DraftCheckResult(NamedTuple):
    findings: list[LintFinding]
    test_report: RuleTestReport | None  # None if the tests were skipped because of an error


@dataclass(frozen=True)
class RuleSetDraft:
    """A rule set that is being edited.

    Attributes:
        base_text: The deployed text when editing began, or None if the rule set was new or unreadable.
        file_name: The file name that problems in the edited text are reported under.
    """

    repository: RuleSetRepository
    base_text: str | None
    file_name = "(draft)"

    @classmethod
    def from_name(cls, app_context: AppContext, space_name: str, rule_set_name: str, group: str = "") -> RuleSetDraft:
        """Start editing the deployed rule set `rule_set_name`, or a new one if the space has none of that name.

        The scope of a new rule set is `group` if that is not empty, and otherwise the space.

        Raises:
            PermissionDeniedError: The caller may not view the space.
            BadInput: The space does not belong to `group`.
        """
        app_context.access_control.require_role("viewer", space_name)
        scope = DeploymentScope("group", group) if group else DeploymentScope("space", space_name)
        if group and not app_context.get_space_config(space_name).is_in_scope(scope):
            raise BadInput(f"space '{space_name}' does not belong to {scope}")
        for deployed in lookup.list_deployed_rule_sets(app_context, space_name):
            if deployed.repository.name == rule_set_name:
                return cls(deployed.repository, base_text=deployment.get_deployed_text(deployed))
        return cls(RuleSetRepository(app_context, scope, rule_set_name), base_text=None)

    @property
    def initial_text(self) -> str:
        """The deployed text, or a minimal template for a new rule set."""
        if self.base_text:
            return self.base_text
        layer = "group" if self.repository.scope.kind == "group" else "user"
        return f"name: {_format_yaml_scalar(self.repository.name)}\nlayer: {layer}\n"

    def is_editable_by(self, app_context: AppContext) -> bool:
        """Return whether the caller in `app_context` may deploy this rule set."""
        try:
            file = self.parse_text(self.initial_text)
            deployment.require_deploy_permission(app_context, self.repository.scope, file)
        except EbbtideError:
            return False
        return True

    def parse_text(self, text: str) -> YamlFile:
        """Parse the edited `text`. Raise `BadInput` if it is invalid YAML or renames a deployed rule set."""
        file = YamlFile(text, self.file_name)
        if self.base_text is not None and get_rule_set_name(file) not in ("", self.repository.name):
            raise BadInput(f"rule set '{self.repository.name}' cannot be renamed; create a new rule set instead")
        return file

    def deploy_text(
        self, app_context: AppContext, space_name: str, text: str, force: bool
    ) -> deployment.DeploymentResult:
        """Deploy `text`. Raise `RuleSetConflictError` unless the deployed text equals `base_text` or `text`."""

        def require_no_conflict(deployed_text: str | None) -> None:
            if deployed_text != text:
                self._require_base_text(deployed_text)

        return deployment.deploy_rule_set(
            app_context.copy_with_reloaded_config(),
            space_name,
            self.repository.scope,
            self.parse_text(text),
            force=force,
            check_deployed_text=require_no_conflict,
        )

    def restore_revision(self, app_context: AppContext, space_name: str, revision: int) -> deployment.DeploymentResult:
        """Deploy `revision` again. Raise `RuleSetConflictError` unless `base_text` is still deployed."""
        return deployment.restore_revision(
            app_context.copy_with_reloaded_config(),
            space_name,
            self.repository.scope,
            self.repository.name,
            revision,
            check_deployed_text=self._require_base_text,
        )

    def remove_rule_set(self, app_context: AppContext) -> None:
        """Remove the rule set from its scope. Raise `RuleSetConflictError` unless `base_text` is still deployed."""
        deployment.remove_rule_set(
            app_context, self.repository.scope, self.repository.name, check_deployed_text=self._require_base_text
        )

    def _require_base_text(self, deployed_text: str | None) -> None:
        if deployed_text != self.base_text:
            raise RuleSetConflictError(deployed_text)


def _format_yaml_scalar(text: str) -> str:
    return text if _PLAIN_YAML_SCALAR_PATTERN.fullmatch(text) else json.dumps(text)


def lint_and_test_draft(draft: RuleSetDraft, space_name: str, text: str) -> DraftCheckResult:
    """Lint `text` together with the other rule sets of a space, and run its tests unless there are errors."""
    app_context = draft.repository.app_context
    try:
        file = draft.parse_text(text)
        lint_scope = lookup.build_lint_scope(app_context, space_name, [file], PlanOptions(), is_isolated=False)
        name_table = load_name_table(app_context.state_directory.find_override_file("names"))
        findings = lint_rule_sets(lint_scope, name_table)
        if any(finding.kind == ERROR_KIND for finding in findings):
            return DraftCheckResult(findings, test_report=None)
        return DraftCheckResult(findings, run_rule_tests(lint_scope))
    except FaultyFile as error:
        findings = [LintFinding(ERROR_KIND, problem) for problem in error.problems]
        return DraftCheckResult(findings, test_report=None)


def load_overridable_parameters(app_context: AppContext, space_name: str) -> dict[str, str]:
    """Return the parameters that a user's rule set may override, with their current values as YAML."""
    policy = load_space_settings(app_context, space_name, PlanOptions()).policy
    return {
        name: format_flow_yaml(value)
        for rule_set in policy.rule_sets
        if rule_set.is_shipped and rule_set.spec.layer != "legal"
        for name, value in sorted(rule_set.params.items())
    }


def append_rule(text: str, rule_name: str, clauses: Sequence[ConditionClause], effect_label: str, reason: str) -> str:
    """Return the rule set `text` with one more rule.

    Args:
        clauses: The comparisons that must all be true for the rule to fire.
        effect_label: A key of `FORM_EFFECTS`.
        reason: The value of the rule's `because` key, which is omitted if this is blank.

    Raises:
        BadInput: `rule_name` or `clauses` is empty, a clause is invalid, or `text` is malformed.
    """
    if not clauses or not rule_name.strip():
        raise BadInput("a rule needs a name and a condition")
    rule: dict[str, object] = {
        "name": rule_name.strip(),
        "when": " and ".join(map(str, clauses)),
        "then": dict(FORM_EFFECTS[effect_label]),
    }
    if reason.strip():
        rule["because"] = reason.strip()

    def add_rule(document: dict[str, Any]) -> None:
        document["rules"] = document.get("rules") or []
        document["rules"].append(rule)

    return _edit_yaml_text(text, add_rule)


def set_override(text: str, parameter: str, value: str) -> str:
    """Return the rule set `text` with `parameter` overridden by `value`, which is YAML.

    Raises:
        BadInput: `value` or `text` is malformed.
    """
    YamlFile(value, parameter)  # reports a syntax error in `value` with its location

    def add_override(document: dict[str, Any]) -> None:
        document["override"] = document.get("override") or {}
        document["override"][parameter] = create_round_trip_yaml().load(value)

    return _edit_yaml_text(text, add_override)


def _edit_yaml_text(text: str, edit_document: Callable[[dict[str, Any]], None]) -> str:
    """Parse the rule set `text`, apply `edit_document` to it, and return the new text with its comments preserved."""
    data = YamlFile(text, "the rule set").data
    if (
        not isinstance(data, dict)
        or not isinstance(data.get("rules") or [], list)
        or not isinstance(data.get("override") or {}, dict)
    ):
        raise BadInput("fix the text first: it must be a mapping in which 'rules' is a list and 'override' a mapping")
    yaml = create_round_trip_yaml()
    document = yaml.load(text) or {}
    edit_document(document)
    output = io.StringIO()
    yaml.dump(document, output)
    return output.getvalue()
