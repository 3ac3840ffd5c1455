"""The rules page, on which the user edits, checks, deploys and rolls back a rule set."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from nicegui import ui

from ebbtide.adapters.display_text import abbreviate_path, escape_unprintable
from ebbtide.adapters.web.pages.components import (
    add_box,
    add_button,
    add_card,
    add_tag,
    add_text,
    format_local_time,
    request_confirmation,
)
from ebbtide.adapters.web.pages.context import PageContext
from ebbtide.adapters.web.pages.rule_effects import add_backtest_card, add_preview_card
from ebbtide.adapters.web.pages.rule_form import add_rule_forms
from ebbtide.engine.errors import BadInput, Problem
from ebbtide.engine.formatting import format_count
from ebbtide.engine.lint.findings import LintFinding, format_flow_yaml
from ebbtide.engine.lint.test_runner import RuleTestReport
from ebbtide.engine.service.rules import editor, lookup
from ebbtide.engine.service.rules.deployment import DeploymentRejectedError
from ebbtide.engine.service.rules.diff import RuleSetDiff, backtest_diff, diff_rule_sets
from ebbtide.engine.service.rules.editor import RuleSetConflictError, RuleSetDraft
from ebbtide.engine.service.runtime.app_context import AppContext
from ebbtide.engine.service.runtime.session import PlanOptions, load_space_settings
from ebbtide.engine.yaml_file import YamlFile

_CHECK_DEBOUNCE_SECONDS = 0.4
_THEME_QUERY_TIMEOUT_SECONDS = 10
_MAX_DISPLAYED_DIAGNOSTICS = 10
_MAX_DISPLAYED_REVISIONS = 20


async def build_rules_page(context: PageContext, name: str = "my-rules", group: str = "") -> None:
    """Build the editor for the rule set `name`. If the set is new, it is for `group`, or else for this space."""
    app_context = context.create_app_context()
    rule_set_draft = RuleSetDraft.from_name(app_context, context.space_name, name, group)
    with add_box("along"):
        _add_rule_set_select(context, app_context, name)
        if rule_set_draft.base_text is None:
            _add_scope_select(context, app_context, name, group)
    is_dark_theme = await ui.run_javascript("Quasar.Dark.isActive", timeout=_THEME_QUERY_TIMEOUT_SECONDS)
    await _RuleSetEditor(context, rule_set_draft, is_dark_theme=is_dark_theme).load_and_render()
    await _add_shipped_rules_card(context, app_context)


def _add_rule_set_select(context: PageContext, app_context: AppContext, current_name: str) -> None:
    deployed_rule_sets = lookup.list_deployed_rule_sets(app_context, context.space_name)
    unique_names = dict.fromkeys([current_name, *(rule_set.repository.name for rule_set in deployed_rule_sets)])
    select = ui.select(
        [escape_unprintable(name) for name in unique_names],
        label="Rule set; type a name for a new one",
        value=escape_unprintable(current_name),
        new_value_mode="add",
    )
    select.props("outlined dense").classes("w-80 max-w-full")
    select.on_value_change(lambda event: context.navigate_to("/rules", name=event.value))


def _add_scope_select(context: PageContext, app_context: AppContext, rule_set_name: str, current_group: str) -> None:
    """Add the choice between this space and its groups, if it has any."""
    groups = app_context.get_space_config(context.space_name).groups
    if not groups:
        return
    options = {"": "this space"} | {group: f"group {group}" for group in groups}
    select = ui.select(options, label="For", value=current_group)
    select.props("outlined dense").classes("w-48")
    select.on_value_change(lambda event: context.navigate_to("/rules", name=rule_set_name, group=event.value))


async def _add_shipped_rules_card(context: PageContext, app_context: AppContext) -> None:
    with add_card("Active shipped rules"):
        settings = await context.call_service(load_space_settings, app_context, context.space_name, PlanOptions())
        for rule_set in settings.policy.rule_sets:
            if rule_set.is_shipped:
                text_without_tests, _, _ = rule_set.file.text.partition("\ntests:")
                with ui.expansion(rule_set.name, caption=rule_set.spec.description).props("dense"):
                    add_text(text_without_tests, "code")


class _Diagnostic(NamedTuple):
    """A lint finding or a test failure. `example_yaml` describes a document that shows the problem, or is empty."""

    problem: Problem
    example_yaml: str = ""


class _RuleSetEditor:
    def __init__(self, context: PageContext, rule_set_draft: RuleSetDraft, *, is_dark_theme: bool) -> None:
        self._context = context
        self._rule_set_draft = rule_set_draft
        self._can_deploy = rule_set_draft.is_editable_by(context.create_app_context())
        with add_box("columns"):
            with add_box("stack"), add_card():
                self._code_editor = ui.codemirror(
                    rule_set_draft.initial_text, language="YAML", indent="  ", line_wrapping=True
                )
                self._code_editor.set_theme("githubDark" if is_dark_theme else "githubLight").classes("h-96 text-sm")
                self._code_editor.on_value_change(self._handle_edit)
                self._diagnostics_panel = add_box("stack gap-2")
                with add_box("along"):
                    add_button("Preview", context.create_handler(self._show_preview))
                    add_button("Backtest", context.create_handler(self._show_backtest))
                    deploy_button = add_button("Deploy", context.create_handler(self._deploy_text), is_primary=True)
                    deploy_button.set_visibility(self._can_deploy)
            with add_box("stack"):
                self._result_panel = add_box("stack")
                self._result_panel.set_visibility(False)
                self._forms_panel = add_box("stack")
                self._revisions_panel = add_box("stack")

    async def load_and_render(self) -> None:
        context = self._context
        parameters = await context.call_service(
            editor.load_overridable_parameters, context.create_app_context(), context.space_name
        )
        with self._forms_panel:
            add_rule_forms(context, parameters, self._edit_text)
        self._render_revisions()
        await self._check_text()

    def _edit_text(self, transform: Callable[[str], str]) -> None:
        self._code_editor.value = transform(self._code_editor.value)

    async def _handle_edit(self) -> None:
        """Hide the outdated result, and check the text once the user has stopped typing."""
        edited_text = self._code_editor.value
        self._result_panel.set_visibility(False)
        await asyncio.sleep(_CHECK_DEBOUNCE_SECONDS)
        if edited_text == self._code_editor.value:
            await self._check_text()

    async def _check_text(self) -> None:
        """Lint and test the text, and show the diagnostics unless it has been edited in the meantime."""
        checked_text = self._code_editor.value
        try:
            findings, test_report = await self._context.call_service(
                editor.lint_and_test_draft, self._rule_set_draft, self._context.space_name, checked_text
            )
        except BadInput as error:
            diagnostics = []
            summary = str(error)
        else:
            diagnostics = _collect_diagnostics(findings, test_report)
            summary = _format_check_summary(diagnostics, test_report)
        if checked_text != self._code_editor.value:
            return

        self._highlight_lines(diagnostics, line_count=checked_text.count("\n") + 1)
        with self._diagnostics_panel.clear():
            for diagnostic in diagnostics[:_MAX_DISPLAYED_DIAGNOSTICS]:
                label = add_text(_format_diagnostic(diagnostic, self._rule_set_draft.file_name), "problem")
                label.on("click", partial(self._code_editor.reveal_line, diagnostic.problem.location.line))
            add_text(summary, "faint")

    def _highlight_lines(self, diagnostics: list[_Diagnostic], line_count: int) -> None:
        locations = [diagnostic.problem.location for diagnostic in diagnostics]
        file_name = self._rule_set_draft.file_name
        line_numbers = {min(location.line, line_count) for location in locations if location.file == file_name}
        self._code_editor.decorations = [
            {"kind": "line", "line": line_number, "class": "faulty-line"} for line_number in line_numbers
        ]

    async def _compute_diff(self, *, load_history: bool) -> RuleSetDiff:
        """Compare the decisions of the deployed rules with those of the text in the editor."""
        context = self._context
        edited_file = self._rule_set_draft.parse_text(self._code_editor.value)
        app_context = context.create_app_context()
        return await context.call_service(
            diff_rule_sets, app_context, context.space_name, None, edited_file, load_history=load_history
        )

    async def _show_preview(self) -> None:
        diff = await self._compute_diff(load_history=False)
        with self._result_panel.clear():
            add_preview_card(self._context, diff)
        self._result_panel.set_visibility(True)

    async def _show_backtest(self) -> None:
        diff = await self._compute_diff(load_history=True)
        result = await self._context.call_service(backtest_diff, diff)
        with self._result_panel.clear():
            add_backtest_card(self._context, result)
        self._result_panel.set_visibility(True)

    async def _deploy_text(self, force: bool = False) -> None:
        """Deploy the text in the editor. If it has lint findings, ask the user whether to deploy it with `force`."""
        context = self._context
        text = self._code_editor.value
        try:
            result = await context.call_service(
                self._rule_set_draft.deploy_text, context.create_app_context(), context.space_name, text, force
            )
        except DeploymentRejectedError as rejection:
            if isinstance(rejection.reasons[0], Problem):  # `force` overrides only lint findings
                raise
            question = (
                f"The check reported {format_count(len(rejection.reasons), 'finding')}. Deploy the rule set anyway?"
            )
            if await request_confirmation(question, "Deploy anyway"):
                await self._deploy_text(force=True)
        except RuleSetConflictError as conflict:
            self._show_conflict(conflict)
        else:
            self._reload_rule_set(result.repository.name, f"Revision {result.revision} is deployed.")

    def _show_conflict(self, conflict: RuleSetConflictError) -> None:
        def rebase_draft() -> None:
            self._rule_set_draft = RuleSetDraft(self._rule_set_draft.repository, conflict.deployed_text)
            self._result_panel.set_visibility(False)
            self._render_revisions()

        with self._result_panel.clear(), add_card("Someone else has changed this rule set"):
            add_text("Your version was not deployed. The deployed version is:")
            add_text(conflict.deployed_text or "(removed)", "code")
            add_button("I have merged their changes", rebase_draft).classes("self-start")
        self._result_panel.set_visibility(True)

    def _reload_rule_set(self, name: str, success_message: str) -> None:
        """Load the deployed text of the rule set `name` into the editor. If there is none, keep the editor's text."""
        context = self._context
        app_context = context.create_app_context().copy_with_reloaded_config()
        self._rule_set_draft = RuleSetDraft.from_name(app_context, context.space_name, name)
        if self._rule_set_draft.base_text:
            self._code_editor.value = self._rule_set_draft.initial_text
        ui.navigate.history.replace(context.build_url("/rules", name=name))
        context.show_notification(success_message, "positive")
        self._render_revisions()

    def _render_revisions(self) -> None:
        context = self._context
        rule_set_draft = self._rule_set_draft
        repository = rule_set_draft.repository
        deployed_revision = repository.find_revision_number(rule_set_draft.base_text or "")
        newest_revisions = list(reversed(repository.list_revisions().items()))[:_MAX_DISPLAYED_REVISIONS]
        with self._revisions_panel.clear(), add_card(f"Revisions, for {repository.scope}"):
            for revision, path in newest_revisions:
                with add_box("along flex-nowrap items-start"):
                    expansion = ui.expansion(f"Revision {revision}", caption=format_local_time(path.stat().st_mtime))
                    with expansion.props("dense").classes("grow"):
                        add_text(YamlFile.read_text(path), "code")
                    if revision == deployed_revision:
                        add_tag("deployed")
                    elif self._can_deploy:
                        handler = context.create_handler(self._restore_revision, rule_set_draft, revision)
                        add_button("Roll back", handler)
            if not self._can_deploy:
                add_text("Your role lets you preview changes to this rule set, but not deploy them.", "faint")
            elif rule_set_draft.base_text:
                handler = context.create_handler(self._remove_rule_set, rule_set_draft)
                add_button("Remove this rule set", handler).classes("self-start")
            else:
                add_text("This rule set is not deployed.", "faint")

    async def _restore_revision(self, rule_set_draft: RuleSetDraft, revision: int) -> None:
        context = self._context
        has_undeployed_edits = self._code_editor.value != self._rule_set_draft.initial_text
        if has_undeployed_edits and not await request_confirmation(
            "Your edits are not deployed. Discard them?", "Discard"
        ):
            return
        await context.call_service(
            rule_set_draft.restore_revision, context.create_app_context(), context.space_name, revision
        )
        self._reload_rule_set(rule_set_draft.repository.name, f"The text of revision {revision} is deployed.")

    async def _remove_rule_set(self, rule_set_draft: RuleSetDraft) -> None:
        await self._context.call_service(rule_set_draft.remove_rule_set, self._context.create_app_context())
        self._reload_rule_set(rule_set_draft.repository.name, "The rule set was removed. Its revisions are kept.")


def _collect_diagnostics(findings: list[LintFinding], test_report: RuleTestReport | None) -> list[_Diagnostic]:
    diagnostics = [
        _Diagnostic(finding.problem, format_flow_yaml(finding.example) if finding.example else "")
        for finding in findings
    ]
    if test_report:
        diagnostics.extend(_Diagnostic(failure) for failure in test_report.failures)
    return diagnostics


def _format_check_summary(diagnostics: list[_Diagnostic], test_report: RuleTestReport | None) -> str:
    summary = "" if diagnostics else "No problems found."
    if test_report and test_report.results:
        passed_results = [result for result in test_report.results if not result.failures]
        summary += f" {len(passed_results)} of {format_count(len(test_report.results), 'test')} passed."
    return summary


def _format_diagnostic(diagnostic: _Diagnostic, edited_file_name: str) -> str:
    problem = diagnostic.problem
    location = problem.location
    if location.file == edited_file_name:
        text = f"Line {location.line}: {problem.message}"
    else:
        text = f"{abbreviate_path(location.file)}:{location.line}: {problem.message}"
    if problem.hint:
        text += f"; {problem.hint}"
    if diagnostic.example_yaml:
        text += f" For example {diagnostic.example_yaml}"
    return text
