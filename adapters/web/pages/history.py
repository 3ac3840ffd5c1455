"""The history page: past runs, archived and trashed files, and the audit log, with undo and restore."""

from nicegui import ui

from ebbtide.adapters.display_text import abbreviate_path
from ebbtide.adapters.web.pages.components import (
    add_box,
    add_button,
    add_card,
    add_link,
    add_pagination,
    add_tag,
    add_text,
    format_iso_as_local_time,
    format_local_time,
    get_page_slice,
)
from ebbtide.adapters.web.pages.context import PageContext
from ebbtide.adapters.web.pages.run_messages import format_run_summary, notify_failed_steps
from ebbtide.engine.actions.steps import Step, StepDirection, StepState
from ebbtide.engine.formatting import format_size
from ebbtide.engine.service.auth import audit_log
from ebbtide.engine.service.daemon import document_actions
from ebbtide.engine.service.execution.results import RunResult
from ebbtide.engine.service.execution.undo import undo_run
from ebbtide.engine.service.views import runs
from ebbtide.engine.service.views.runs import RunListItem

_PAGE_SIZE = 15


async def build_history_page(context: PageContext) -> None:
    await _HistoryPage(context).load_and_render()


class _HistoryPage:
    def __init__(self, context: PageContext) -> None:
        self._context = context
        self._body = add_box("columns")

    async def load_and_render(self, runs_page_number: int = 1, moves_page_number: int = 1) -> None:
        context = self._context
        run_items, run_count = await context.call_service(
            runs.list_runs, context.get_space_cache(), get_page_slice(runs_page_number, _PAGE_SIZE)
        )
        moves, move_count = await context.call_service(
            runs.list_active_moves, context.get_space_cache(), get_page_slice(moves_page_number, _PAGE_SIZE)
        )
        audit_entries = await context.call_service(
            audit_log.list_audit_entries, context.create_app_context(), context.space_name, _PAGE_SIZE
        )

        async def change_runs_page(page_number: int) -> None:
            await context.run_action(self.load_and_render, page_number, moves_page_number)

        async def change_moves_page(page_number: int) -> None:
            await context.run_action(self.load_and_render, runs_page_number, page_number)

        with self._body.clear():
            with add_card("Runs"):
                with add_box():
                    for item in run_items:
                        self._add_run_line(item)
                add_text("" if run_items else "No runs yet.", "faint")
                add_pagination(runs_page_number, run_count, _PAGE_SIZE, change_runs_page)
            with add_card(f"In the archive and the Trash: {move_count:,}"):
                with add_box():
                    for move in moves:
                        self._add_move_line(move)
                add_link("Search these documents", context.build_url("/search"))
                add_pagination(moves_page_number, move_count, _PAGE_SIZE, change_moves_page)
            with add_card("Audit log"), add_box("facts"):
                for entry in audit_entries:
                    add_text(format_iso_as_local_time(entry.time), "faint")
                    add_text(f"{entry.user}: {entry}")

    def _add_run_line(self, item: RunListItem) -> None:
        context = self._context
        run = item.run
        caption = f"{run.command} {run.key}, {format_local_time(run.time)}"
        if not run.is_attended:
            caption += ", unattended"
        with add_box("line"):
            with add_box("what"):
                add_text(_format_step_counts(item))
                add_text(caption, "faint")
            if run.is_undone:
                add_tag("undone")
            add_button("Steps", context.create_handler(self._open_steps_dialog, item))
            if item.is_undoable and context.access_control.has_role("reviewer"):
                add_button("Undo", context.create_handler(self._undo_run, run.key))

    def _add_move_line(self, move: Step) -> None:
        with add_box("line"):
            self._add_step_cells(move, f"{format_local_time(move.time)}, {format_size(move.size)}, by {move.rule}")
            restore_button = add_button("Restore", self._context.create_handler(self._restore_move, move))
            self._context.restrict_to_role("reviewer", restore_button)

    def _add_step_cells(self, step: Step, caption: str) -> None:
        add_tag(step.action)
        with add_box("what"):
            add_link(abbreviate_path(step.path) or "(purged)", self._context.build_url(f"/document/{step.thing}"))
            add_text(caption, "faint")

    async def _open_steps_dialog(self, item: RunListItem) -> None:
        context = self._context
        step_count = sum(item.step_counts.values())
        with ui.dialog(value=True) as dialog, add_card(f"Run {item.run.key}") as card:
            card.classes("w-[700px]")
            step_list = add_box()
        dialog.on("hide", dialog.delete)

        async def show_page(page_number: int) -> None:
            steps = await context.call_service(
                runs.list_run_steps, context.get_space_cache(), item.run.key, get_page_slice(page_number, _PAGE_SIZE)
            )
            with step_list.clear():
                for step in steps:
                    with add_box("line"):
                        self._add_step_cells(step, f"{step.state}: {step.message}".removesuffix(": "))
                add_pagination(page_number, step_count, _PAGE_SIZE, show_page)

        await show_page(1)

    async def _undo_run(self, run_key: int) -> None:
        context = self._context
        result = await context.call_service(undo_run, context.create_app_context(), context.space_name, run_key)
        await self._report_and_reload(result)

    async def _restore_move(self, move: Step) -> None:
        context = self._context
        result = await context.call_service(
            document_actions.restore_move, context.create_app_context(), context.space_name, move
        )
        await self._report_and_reload(result)

    async def _report_and_reload(self, result: RunResult) -> None:
        notify_failed_steps(self._context, result)
        self._context.show_notification(format_run_summary(result))
        await self.load_and_render()


def _format_step_counts(item: RunListItem) -> str:
    """Return a text such as "3 archive, 1 trash (undo) failed"."""
    phrases = []
    for (action, direction, state), count in item.step_counts.items():
        phrase = f"{count:,} {action}"
        if direction != StepDirection.DO:
            phrase += f" ({direction})"
        if state != StepState.DONE:
            phrase += f" {state}"
        phrases.append(phrase)
    return ", ".join(phrases) or "nothing"
