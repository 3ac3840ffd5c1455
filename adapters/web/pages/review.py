"""The review page, on which the user approves, declines or postpones proposals."""

import asyncio
from functools import partial
from typing import NamedTuple

import numpy as np
from nicegui import events, ui

from ebbtide.adapters.display_text import abbreviate_path, escape_unprintable
from ebbtide.adapters.web.pages import review_responses
from ebbtide.adapters.web.pages.components import (
    add_box,
    add_button,
    add_card,
    add_link,
    add_pagination,
    add_tag,
    add_text,
    format_totals,
    get_page_slice,
)
from ebbtide.adapters.web.pages.context import PageContext
from ebbtide.adapters.web.pages.document_list import add_document_cells
from ebbtide.adapters.web.pages.review_responses import ActionReport, ReviewResponse, UndoFunction
from ebbtide.adapters.web.pages.review_selection import GroupKey, ReviewSelection, get_group_key
from ebbtide.engine.errors import OperationRejectedError
from ebbtide.engine.formatting import format_count
from ebbtide.engine.service.execution.approval import ReviewGroup
from ebbtide.engine.service.runtime.concurrency import VersionConflictError
from ebbtide.engine.service.views import pending_steps

_PAGE_SIZE = 25
_GROUP_CHANGE_DELAY_SECONDS = 1.0  # a repeated key must not respond to a group that has only just appeared
_MAX_DIRECTORY_LABEL_LENGTH = 40
_NO_GROUP = GroupKey(action="", rule_name="")  # requesting it loads the first group
_RESPONSES_BY_KEY = {"a": ReviewResponse.APPROVE, "d": ReviewResponse.DECLINE, "p": ReviewResponse.POSTPONE}
_KEYBOARD_HELP = (
    "Keys: j and k move, x selects; a approves, d declines, p postpones the selection, or else the current line "
    "(with Shift: all); n next group; u undoes."
)


async def build_review_page(context: PageContext, below: str = "") -> None:
    if below:
        with add_box("along"):
            add_text(f"Proposals in {abbreviate_path(below)}", "title")
            add_link("Show all", context.build_url("/review"))
    await _ReviewPage(context, below).load_and_render(_ListFilter(_NO_GROUP))


class _ListFilter(NamedTuple):
    """Selects the listed proposals: those of one group, optionally narrowed to one directory."""

    group_key: GroupKey
    directory_key: int | None = None


class _DocumentLine(NamedTuple):
    element: ui.element
    checkbox: ui.checkbox


class _ReviewPage:
    # These are assigned by `load_and_render`.
    _data: pending_steps.ReviewPageData
    _response_buttons: dict[ReviewResponse, ui.button]
    _clear_selection_button: ui.button
    _hidden_selection_label: ui.label

    def __init__(self, context: PageContext, directory: str) -> None:
        self._context = context
        self._directory = directory
        self._body = add_box("stack")
        self._report_bar = add_box("done along")
        self._report_bar.set_visibility(False)
        self._filter = _ListFilter(_NO_GROUP)
        self._page_number = 1
        self._lines: list[_DocumentLine] = []
        self._cursor_index = 0
        self._selection = ReviewSelection()
        self._undo_function: UndoFunction | None = None
        ui.keyboard(self._handle_key, repeating=False, ignore=["select", "textarea"])

    @property
    def _current_group(self) -> ReviewGroup:
        """The group that is shown. Only the controls of a group use this, so there is one."""
        assert self._data.selected_group
        return self._data.selected_group

    @property
    def _visible_rows(self) -> list[int]:
        return [item.row for item in self._data.list_items]

    async def load_and_render(self, list_filter: _ListFilter, page_number: int = 1) -> None:
        """Show the proposals of `list_filter`. Fall back to the first group or page if the requested one is gone."""
        data = await self._context.call_service(
            pending_steps.load_review_page,
            self._context.get_space_cache(),
            list_filter.group_key.action,
            list_filter.group_key.rule_name,
            list_filter.directory_key,
            get_page_slice(page_number, _PAGE_SIZE),
            self._directory,
        )
        group = data.selected_group
        if group and not data.list_items:
            await self.load_and_render(list_filter)
            return
        if group:
            await self._deselect_changed_rows(group)
            self._filter = _ListFilter(get_group_key(group), list_filter.directory_key)
        else:
            self._filter = _ListFilter(_NO_GROUP)
        self._data = data
        self._page_number = page_number
        self._lines = []
        with self._body.clear():
            self._add_content()
        self._move_cursor(self._cursor_index)

    async def _reload_list(self) -> None:
        await self.load_and_render(self._filter, self._page_number)

    async def _change_page(self, page_number: int) -> None:
        await self._context.run_action(self.load_and_render, self._filter, page_number)

    async def _deselect_changed_rows(self, group: ReviewGroup) -> None:
        """Deselect the documents that have changed since `group` was last shown, and record its present state."""
        context = self._context
        if snapshot := self._selection.get_snapshot(group):
            unchanged_rows = await context.call_service(
                pending_steps.find_unchanged_rows, context.get_space_cache(), snapshot, group
            )
            changed_rows = np.setdiff1d(snapshot.rows, unchanged_rows)
            if deselected_count := self._selection.deselect_rows(group, changed_rows):
                message = f"Deselected {format_count(deselected_count, 'document')} whose proposal has changed."
                context.show_notification(message, "warning")
        self._selection.set_snapshot(group)

    def _add_content(self) -> None:
        context = self._context
        for failure in context.get_space_cache().source_failures:
            add_text(f"No file is moved while {failure}.", "problem")
        if self._data.selected_group:
            with add_box("aside"):
                with add_box("card gap-1", "section"):
                    for group in self._data.groups:
                        self._add_group_button(group)
                self._add_group_card(self._current_group)
        else:
            with add_card("No proposals to review"):
                add_link("Show the history", context.build_url("/history"))
        self._add_footer()

    def _add_footer(self) -> None:
        context = self._context
        if self._data.advisory_count:
            count_text = format_count(self._data.advisory_count, "document")
            add_text(
                f"Not found on disk by any source, so Ebbtide cannot execute the proposed action: {count_text}.",
                "faint",
            )
        if exempt_count := self._data.exempt_count:
            with add_box("along"):
                add_text(
                    f"Documents not proposed because you declined, postponed or restored them: {exempt_count:,}",
                    "faint",
                )
                clear_button = add_button("Propose them again", context.create_handler(self._clear_exemptions))
                context.restrict_to_role("reviewer", clear_button)
        if context.create_app_context().get_space_config(context.space_name).desktop:
            handler = context.create_handler(self._apply_desktop_actions)
            add_button("Update pins, hidden files and tags", handler).classes("self-start")

    def _add_group_button(self, group: ReviewGroup) -> None:
        group_key = get_group_key(group)
        with add_box("choice", "button") as button:
            with add_box("along"):
                add_tag(group.action)
                add_text(group.rule_name or "your label")
            add_text(format_totals(group.total), "faint")
        if group_key == self._filter.group_key:
            button.classes("is-current")
        button.on("click", self._context.create_handler(self.load_and_render, _ListFilter(group_key)))

    def _add_group_card(self, group: ReviewGroup) -> None:
        with add_card(f"{group.action.capitalize()} {format_totals(group.total)}"):
            add_text(group.rule_reason or f"Proposed by the rule {group.rule_name}.")
            self._add_directory_chips()
            self._add_response_controls()
            self._add_document_lines(group)
            add_pagination(self._page_number, len(group.rows), _PAGE_SIZE, self._change_page)
            add_text(_KEYBOARD_HELP, "faint wide-only")
        self._update_response_controls()

    def _add_directory_chips(self) -> None:
        """Add a chip that toggles the filter for each directory, if the group has more than one."""
        if len(self._data.directory_totals) <= 1:
            return
        with add_box("along gap-0"):
            for directory_key, path, totals in self._data.directory_totals:
                is_active = directory_key == self._filter.directory_key
                toggled_filter = _ListFilter(self._filter.group_key, None if is_active else directory_key)
                chip = ui.chip(
                    _format_directory_label(path, totals.document_count),
                    on_click=self._context.create_handler(self.load_and_render, toggled_filter),
                )
                chip.props("dense text-color=white" if is_active else "dense outline color=blue-grey-6")
                chip.classes("max-w-full")

    def _add_response_controls(self) -> None:
        context = self._context
        self._response_buttons = {}
        with context.restrict_to_role("reviewer", add_box("along")):
            for response in ReviewResponse:
                handler = context.create_handler(self._respond_to_selection_or_group, response)
                is_primary = response is ReviewResponse.APPROVE
                self._response_buttons[response] = add_button(response.value, handler, is_primary=is_primary)
        # This box is always present, so that selecting a document does not shift the lines under the pointer.
        with add_box("along"):
            self._clear_selection_button = add_button("Clear selection", self._clear_selection).props("dense")
            self._hidden_selection_label = add_text("", "faint")

    def _add_document_lines(self, group: ReviewGroup) -> None:
        selected_rows = set(self._selection.get_rows(group))
        with add_box():
            for item in self._data.list_items:
                companion_names = ", ".join(self._data.companion_names.get(item.row, ()))
                remark = f"Moves with {companion_names}" if companion_names else ""
                remark = "The whole directory, with its hidden files" if item.is_whole_directory else remark
                with add_box("line") as element:
                    on_change = partial(self._handle_checkbox_change, item.row)
                    checkbox = ui.checkbox(value=item.row in selected_rows, on_change=on_change)
                    checkbox.props("dense aria-label=Select")
                    add_document_cells(self._context, item, show_action=False, remark=remark)
                self._lines.append(_DocumentLine(element, checkbox))

    def _handle_checkbox_change(self, row: int, event: events.ValueChangeEventArguments[bool | None]) -> None:
        self._selection.set_selected(self._current_group, row, is_selected=bool(event.value))
        self._update_response_controls()

    def _clear_selection(self) -> None:
        group = self._current_group
        self._selection.deselect_rows(group, group.rows)
        for line in self._lines:
            line.checkbox.value = False
        self._update_response_controls()

    def _update_response_controls(self) -> None:
        """Make the buttons state which documents a response would apply to."""
        group = self._current_group
        selected_rows = self._selection.get_rows(group)
        if selected_rows:
            affected_group = group.restrict_to_rows(selected_rows)
            scope_text = f"{len(selected_rows):,} selected"
        else:
            affected_group = group
            scope_text = f"all {len(group.rows):,}"
        for response, button in self._response_buttons.items():
            button.text = f"{response} {scope_text}"
        if companion_count := len(affected_group.get_companion_rows()):
            approve_button = self._response_buttons[ReviewResponse.APPROVE]
            approve_button.text += f" and {format_count(companion_count, 'companion file')}"
        self._clear_selection_button.set_enabled(bool(selected_rows))
        hidden_count = len(set(selected_rows).difference(self._visible_rows))
        self._hidden_selection_label.text = f"{hidden_count:,} on other pages" if hidden_count else ""

    def _move_cursor(self, requested_index: int) -> None:
        self._cursor_index = max(min(requested_index, len(self._lines) - 1), 0)
        for index, line in enumerate(self._lines):
            if index == self._cursor_index:
                line.element.classes(add="is-current")
            else:
                line.element.classes(remove="is-current")

    async def _handle_key(self, event: events.KeyEventArguments) -> None:
        modifiers = event.modifiers
        if not event.action.keydown or modifiers.ctrl or modifiers.meta or modifiers.alt:
            return
        key = event.key.name.lower()
        if key == "u":
            await self._context.run_action(self._undo_last_action)
        elif self._lines:
            await self._handle_list_key(key, is_shift_pressed=modifiers.shift)

    async def _handle_list_key(self, key: str, *, is_shift_pressed: bool) -> None:
        if key in ("j", "k"):
            offset = 1 if key == "j" else -1
            self._move_cursor(self._cursor_index + offset)
            element_id = self._lines[self._cursor_index].element.id
            ui.run_javascript(f"getHtmlElement({element_id}).scrollIntoView({{block: 'center'}})")
        elif key == "x":
            checkbox = self._lines[self._cursor_index].checkbox
            checkbox.value = not checkbox.value
        elif key == "n":
            group_keys = [get_group_key(group) for group in self._data.groups]
            next_index = (group_keys.index(self._filter.group_key) + 1) % len(group_keys)
            await self._context.run_action(self.load_and_render, _ListFilter(group_keys[next_index]))
        elif key in _RESPONSES_BY_KEY:
            action = self._respond_to_selection_or_group if is_shift_pressed else self._respond_to_selection_or_line
            await self._context.run_action(action, _RESPONSES_BY_KEY[key])

    async def _respond_to_selection_or_line(self, response: ReviewResponse) -> None:
        """Apply `response` to the selection or, if it is empty, to the line under the cursor."""
        if not self._selection.get_rows(self._current_group):
            self._lines[self._cursor_index].checkbox.value = True
        await self._respond_to_selection_or_group(response)

    async def _respond_to_selection_or_group(self, response: ReviewResponse) -> None:
        """Apply `response` to the selection or, after a confirmation, to the entire group as it was shown."""
        group = self._current_group
        selected_rows = self._selection.get_rows(group)
        if selected_rows:
            group = group.restrict_to_rows(selected_rows)
        self._context.create_app_context().access_control.require_role("reviewer")
        is_confirmed = await review_responses.confirm_response(
            response, group, self._visible_rows, is_entire_group=not selected_rows
        )
        if not is_confirmed:
            return

        try:
            report = await review_responses.submit_response(self._context, response, group)
        except VersionConflictError:
            raise  # `run_action` lets the user decide whether to reload
        except OperationRejectedError:
            await self._reload_list()  # otherwise a response from the outdated page would be rejected again
            raise
        self._show_report(report)
        self._selection.deselect_rows(group, group.rows)
        previous_filter = self._filter
        await self._reload_list()
        if self._filter != previous_filter and self._data.selected_group:
            await asyncio.sleep(_GROUP_CHANGE_DELAY_SECONDS)

    async def _clear_exemptions(self) -> None:
        report = await review_responses.clear_exemptions(self._context, self._data.exemptions_version)
        self._show_report(report)
        await self._reload_list()

    async def _apply_desktop_actions(self) -> None:
        report = await review_responses.apply_desktop_actions(self._context)
        self._show_report(report)

    async def _undo_last_action(self) -> None:
        if self._undo_function is None:
            return
        report = await review_responses.undo_action(self._context, self._undo_function)
        self._show_report(report)
        await self._reload_list()

    def _show_report(self, report: ActionReport) -> None:
        """Show `report`, and make its action the one that the undo button and key reverse."""
        self._undo_function = report.undo_function
        with self._report_bar.clear():
            add_text(report.message).props("role=status")
            if report.undo_function:
                add_button("Undo", self._context.create_handler(self._undo_last_action), colour="amber")
        self._report_bar.set_visibility(True)


def _format_directory_label(path: str, document_count: int) -> str:
    last_components = abbreviate_path(path).split("/")[-2:]
    path_suffix = "/".join(last_components)[-_MAX_DIRECTORY_LABEL_LENGTH:]
    return escape_unprintable(f"{path_suffix} · {document_count:,}")
