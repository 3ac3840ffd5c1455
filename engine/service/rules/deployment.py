"""Deploys rule sets, removes them, and restores their revisions."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ebbtide.engine.atomic_write import write_file_atomically
from ebbtide.engine.errors import (
    BadInput,
    FaultyFile,
    OperationRejectedError,
    PermissionDeniedError,
    Problem,
    format_unknown_name,
)
from ebbtide.engine.formatting import format_count
from ebbtide.engine.lint.checks import lint_rule_sets
from ebbtide.engine.lint.findings import LintFinding
from ebbtide.engine.lint.test_runner import RuleTestReport, run_rule_tests
from ebbtide.engine.policy.compiler import compile_policy
from ebbtide.engine.policy.overrides import LoadedRuleSet
from ebbtide.engine.service.auth import audit_log
from ebbtide.engine.service.notices import Notice, Remedy
from ebbtide.engine.service.rules import lookup
from ebbtide.engine.service.runtime.app_context import AppContext
from ebbtide.engine.service.runtime.concurrency import lock_config
from ebbtide.engine.service.runtime.config_schema import DeploymentScope
from ebbtide.engine.service.runtime.rule_set_repository import (
    DeployedRuleSet,
    RuleSetRepository,
    load_deployed_rule_sets,
)
from ebbtide.engine.service.runtime.session import PlanOptions
from ebbtide.engine.settings import RULESETS_DIRECTORY, load_name_table, load_rule_set_stack, load_with_dependencies
from ebbtide.engine.space.schema import LAYERS
from ebbtide.engine.yaml_file import YamlFile

# Receives the text of the deployed rule set, or None if there is no readable one, and raises to cancel the change.
type DeployedTextCheck = Callable[[str | None], None]

_NON_ADMIN_LAYERS = ("group", "user")  # the layers that a caller without the admin role may change


class DeploymentRejectedError(OperationRejectedError):
    """A rule set was not deployed or not removed, because of the lint findings or problems in `reasons`."""

    def __init__(self, message: str | Notice, reasons: list[LintFinding] | list[Problem]) -> None:
        super().__init__(message)
        self.reasons = reasons


@dataclass(frozen=True)
class DeploymentResult:
    """The result of a successful deployment.

    Attributes:
        file_path: The path of the file that is now in use, or the name of a shipped rule set.
        space_names: The spaces to which the rule set applies.
        ignored_findings: The lint findings that `force` overrode.
    """

    repository: RuleSetRepository
    file_path: str
    revision: int
    space_names: list[str]
    ignored_findings: list[LintFinding]
    test_report: RuleTestReport


class _CheckResult(NamedTuple):
    findings: list[LintFinding]
    test_report: RuleTestReport


def deploy_rule_set(
    app_context: AppContext,
    space_name: str,
    scope: DeploymentScope,
    file: YamlFile,
    force: bool = False,
    check_deployed_text: DeployedTextCheck = lambda _: None,
) -> DeploymentResult:
    """Lint and test `file`, save it as a revision, and add it to the rule sets of `scope`.

    A copy is deployed, so that later edits of the original file do not take effect unchecked.

    Args:
        space_name: The space against which `file` is checked if `scope` contains no spaces.
        force: Deploy despite lint findings. A failing test always prevents the deployment.
        check_deployed_text: Called with the text that is about to be replaced, while the configuration is locked.

    Raises:
        PermissionDeniedError: The caller may not deploy `file`, or may not replace the deployed rule set.
        BadInput: The rule set is invalid, or its name is in use in another scope of an affected space.
        DeploymentRejectedError: A test fails, or there are lint findings and `force` is false.
    """
    require_deploy_permission(app_context, scope, file)
    rule_set = LoadedRuleSet(file)
    space_names = app_context.config_file.list_spaces_in_scope(scope)
    _validate_layer_for_scope(rule_set, scope)

    repository = RuleSetRepository(app_context, scope, rule_set.name)
    findings, test_report = _lint_and_test_rule_set(app_context, space_names or [space_name], repository, file)
    if test_report.failures:
        raise DeploymentRejectedError(f"{rule_set.name} fails its tests, and was not deployed", test_report.failures)
    if findings and not force:
        message = f"{rule_set.name} has {format_count(len(findings), 'finding')}, and was not deployed"
        raise DeploymentRejectedError(Notice(message, Remedy.FORCE_DEPLOYMENT), findings)

    with app_context.edit_rule_set_list(scope) as list_editor:
        previous = find_deployed_rule_set(app_context.copy_with_reloaded_config(), scope, rule_set.name)
        if previous:
            require_deploy_permission(app_context, scope, previous.file)
        previous_text = get_deployed_text(previous)
        check_deployed_text(previous_text)

        if previous_text is not None:
            repository.save_revision(previous_text)
        revision = repository.save_revision(file.text)
        description = f"rule set {rule_set.name}, revision {revision}"
        audit_log.record_config_change(app_context, "deploy", description, scope)

        previous_reference = previous.raw_reference if previous else None
        reference = _install_file(repository, file, previous_reference)
        list_editor.replace_entry(previous_reference, reference)

    return DeploymentResult(
        repository=repository,
        file_path=str(app_context.state_directory.resolve_name_or_path(reference)),
        revision=revision,
        space_names=space_names,
        ignored_findings=findings,
        test_report=test_report,
    )


def require_deploy_permission(app_context: AppContext, scope: DeploymentScope, file: YamlFile | None) -> None:
    """Raise `PermissionDeniedError` unless the caller may deploy, replace or remove `file` in `scope`.

    `file` is None for a rule set that cannot be read. Its layer is then unknown, so the admin role is required.
    """
    app_context.access_control.require_scope_permission(scope)
    if app_context.access_control.has_role("admin"):
        return

    if file is None:
        raise PermissionDeniedError("permission denied: role 'admin' is required to change an unreadable rule set")
    layer, *dependency_layers = (rule_set.spec.layer for rule_set in load_with_dependencies(file))
    if "legal" in dependency_layers:
        layer = "legal"
    if layer not in _NON_ADMIN_LAYERS:
        raise PermissionDeniedError(
            f"permission denied: role 'admin' is required to change a rule set in the {layer} layer"
        )


def _validate_layer_for_scope(rule_set: LoadedRuleSet, scope: DeploymentScope) -> None:
    """Raise `FaultyFile` if the layer of `rule_set` is meant for a narrower scope than `scope`."""
    layer = rule_set.spec.layer
    if scope.kind not in LAYERS or layer == "legal":
        return
    if LAYERS.index(scope.kind) < rule_set.layer_rank:
        location = rule_set.file.get_value_location(("layer",))
        message = f"a rule set for a whole {scope.kind} would compete with narrower rule sets in the {layer} layer"
        raise FaultyFile(Problem(location, message, f"write 'layer: {scope.kind}'"))


def _lint_and_test_rule_set(
    app_context: AppContext, space_names: list[str], repository: RuleSetRepository, file: YamlFile
) -> _CheckResult:
    """Lint `file` in each distinct stack of rule sets that it would join, and run its tests in the last one.

    `space_names` must not be empty.
    """
    space_names_by_stack = {}
    for space_name in space_names:
        space_config = app_context.get_space_config(space_name)
        stack_key = (space_config.scenario, space_config.strategy, *app_context.list_space_rule_sets(space_name))
        space_names_by_stack[stack_key] = space_name

    findings_by_problem: dict[str, LintFinding] = {}
    for space_name in space_names_by_stack.values():
        _validate_unique_name(app_context, space_name, repository)
        lint_scope = lookup.build_lint_scope(app_context, space_name, [file], PlanOptions(), is_isolated=False)
        lint_scope.compile_result.require_valid()
        name_table = load_name_table(app_context.state_directory.find_override_file("names"))
        for finding in lint_rule_sets(lint_scope, name_table):
            findings_by_problem[str(finding.problem)] = finding
    return _CheckResult(list(findings_by_problem.values()), run_rule_tests(lint_scope))


def _validate_unique_name(app_context: AppContext, space_name: str, repository: RuleSetRepository) -> None:
    """Raise `BadInput` if the space has a rule set with the name of `repository` in another scope."""
    for deployed in lookup.list_deployed_rule_sets(app_context, space_name):
        if deployed.repository.name == repository.name and deployed.repository.scope != repository.scope:
            raise BadInput(
                f"space '{space_name}' already has a rule set '{repository.name}' for {deployed.repository.scope}; "
                "choose another name"
            )


def _install_file(repository: RuleSetRepository, file: YamlFile, previous_reference: str | None) -> str:
    """Copy `file` into `repository` if necessary, and return the reference to list in the configuration.

    A shipped rule set is not copied, and neither is a file that is already deployed and was edited in place.
    """
    state_directory = repository.app_context.state_directory
    source_path = Path(file.name).resolve()
    if previous_reference is not None and Path(state_directory.resolve_name_or_path(previous_reference)) == source_path:
        return previous_reference
    if source_path.parent == RULESETS_DIRECTORY:
        return source_path.stem

    write_file_atomically(repository.deployed_path, file.text.encode())
    is_external_file = not source_path.is_relative_to(state_directory.path) and source_path.exists()
    repository.record_origin(str(source_path) if is_external_file else None)
    return os.path.relpath(repository.deployed_path, state_directory.path)


def remove_rule_set(
    app_context: AppContext,
    scope: DeploymentScope,
    rule_set_name: str,
    check_deployed_text: DeployedTextCheck = lambda _: None,
) -> RuleSetRepository:
    """Remove a rule set from `scope`, and return the repository that keeps its revisions.

    Args:
        check_deployed_text: Called with the text that is about to be removed, while the configuration is locked.

    Raises:
        PermissionDeniedError: The caller may not remove the rule set.
        BadInput: `scope` has no rule set named `rule_set_name`.
        DeploymentRejectedError: Other rule sets would no longer compile without this one.
    """
    app_context.access_control.require_scope_permission(scope)
    with lock_config(app_context) as locked_context:
        deployed = find_deployed_rule_set(locked_context, scope, rule_set_name)
        check_deployed_text(get_deployed_text(deployed))
        if deployed is None:
            names = [rule_set.repository.name for rule_set in _load_scope_rule_sets(locked_context, scope)]
            message = format_unknown_name("rule set", rule_set_name, names)
            raise BadInput(Notice(message, Remedy.LIST_RULE_SETS, str(scope)))
        require_deploy_permission(locked_context, scope, deployed.file)
        _require_no_dependents(locked_context, scope, rule_set_name)
        _uninstall_rule_set(locked_context, deployed)
    return RuleSetRepository(app_context, scope, rule_set_name)


def _require_no_dependents(app_context: AppContext, scope: DeploymentScope, rule_set_name: str) -> None:
    """Raise `DeploymentRejectedError` if a space in `scope` compiles with the rule set, but not without it."""
    for space_name in app_context.config_file.list_spaces_in_scope(scope):
        if _find_compile_problems(app_context, space_name, excluded_names=[]):
            continue
        if problems := _find_compile_problems(app_context, space_name, excluded_names=[rule_set_name]):
            message = f"other rule sets in space '{space_name}' depend on {rule_set_name}, so it was not removed"
            raise DeploymentRejectedError(message, problems)


def _find_compile_problems(app_context: AppContext, space_name: str, excluded_names: list[str]) -> list[Problem]:
    """Compile the rule sets of a space, except those in `excluded_names`, and return the problems."""
    space_config = app_context.get_space_config(space_name)
    try:
        stack = load_rule_set_stack(
            app_context.state_directory.resolve_name_or_path(space_config.scenario),
            space_config.strategy,
            lookup.locate_deployed_rule_sets(app_context, space_name, excluded_names),
        )
    except BadInput:
        location = YamlFile("", space_name).get_value_location(())
        return [Problem(location, "its rule sets cannot be read")]
    return compile_policy(stack.rule_sets).problems


def _uninstall_rule_set(app_context: AppContext, deployed: DeployedRuleSet) -> None:
    """Save the text in use as a revision, remove the configuration entry, and delete the deployed copy."""
    repository = deployed.repository
    with app_context.edit_rule_set_list(repository.scope) as list_editor:
        if deployed.file:
            repository.save_revision(deployed.file.text)
        audit_log.record_config_change(app_context, "remove", f"rule set {repository.name}", repository.scope)
        list_editor.replace_entry(deployed.raw_reference, None)
    if deployed.file and Path(deployed.file.name) == repository.deployed_path:
        repository.deployed_path.unlink()


def restore_revision(
    app_context: AppContext,
    space_name: str,
    scope: DeploymentScope,
    rule_set_name: str,
    revision: int | None,
    check_deployed_text: DeployedTextCheck = lambda _: None,
) -> DeploymentResult:
    """Deploy an earlier revision of a rule set, ignoring lint findings. See `deploy_rule_set`.

    If `revision` is None, deploy the latest revision that differs from the text in use.

    Raises:
        BadInput: There is no such revision.
    """
    app_context.access_control.require_scope_permission(scope)
    repository = RuleSetRepository(app_context, scope, rule_set_name)
    if revision is None:
        deployed_text = get_deployed_text(find_deployed_rule_set(app_context, scope, rule_set_name))
        differing_revisions = [
            number for number, path in repository.list_revisions().items() if YamlFile.read_text(path) != deployed_text
        ]
        if not differing_revisions:
            raise BadInput(f"rule set '{rule_set_name}' has no earlier revision for {scope}")
        revision = differing_revisions[-1]

    file = lookup.load_revision(repository, revision)
    return deploy_rule_set(app_context, space_name, scope, file, force=True, check_deployed_text=check_deployed_text)


def find_deployed_rule_set(
    app_context: AppContext, scope: DeploymentScope, rule_set_name: str
) -> DeployedRuleSet | None:
    """Return the rule set named `rule_set_name` that is deployed in exactly `scope`, or None."""
    for deployed in _load_scope_rule_sets(app_context, scope):
        if deployed.repository.name == rule_set_name:
            return deployed
    return None


def get_deployed_text(deployed: DeployedRuleSet | None) -> str | None:
    """Return the text of `deployed`, or None if there is no rule set or its file cannot be read."""
    return deployed.file.text if deployed and deployed.file else None


def _load_scope_rule_sets(app_context: AppContext, scope: DeploymentScope) -> Iterator[DeployedRuleSet]:
    return load_deployed_rule_sets(app_context, app_context.config_file.list_rule_sets(scope=scope))
