"""The card of the document page in which the user sets a label, manages legal holds and restores the document."""

from collections.abc import Awaitable, Callable, Iterable

from nicegui import ui

from ebbtide.adapters.display_text import abbreviate_path, escape_unprintable
from ebbtide.adapters.web.pages.components import (
    add_box,
    add_button,
    add_card,
    add_text,
    format_local_time,
    request_confirmation,
)
from ebbtide.adapters.web.pages.context import PageContext
from ebbtide.engine.actions.steps import MOVE_ACTIONS, Action, Step, StepState
from ebbtide.engine.errors import OperationRejectedError
from ebbtide.engine.service.daemon import document_actions
from ebbtide.engine.service.planning import labels
from ebbtide.engine.service.views.document_details import DocumentDetails
from ebbtide.engine.space.schema import VALUES_BY_SLOT

_OFFERED_COPY_COUNTS = ("1", "2", "3")


class DocumentControls:
    """The constructor adds the card to the current container. `on_change` is awaited after each successful change."""

    def __init__(
        self, context: PageContext, details: DocumentDetails, on_change: Callable[[], Awaitable[None]]
    ) -> None:
        self._context = context
        self._details = details
        self._document_id = details.list_item.decision.id
        self._on_change = on_change
        with add_card("Label and holds"):
            self._selects_by_slot = self._add_slot_selects()
            self._reason_input = ui.input("Reason", value=escape_unprintable(details.label_version.reason))
            self._reason_input.props("outlined dense")
            self._add_buttons()
            self._add_holds()
            self._add_locations()

    def _add_slot_selects(self) -> dict[str, ui.select]:
        stored_values = self._details.label_version.slots
        # The stored number of copies may be one that is not otherwise offered.
        copy_counts = [*_OFFERED_COPY_COUNTS, stored_values.get("copies", "1")]
        values_by_slot: dict[str, Iterable[str]] = {**VALUES_BY_SLOT, "copies": copy_counts}
        selects_by_slot = {}
        with add_box("along"):
            for slot, values in values_by_slot.items():
                options = {"": "decided by the rules"} | {value: value for value in values}
                select = ui.select(options, label=slot.capitalize(), value=stored_values.get(slot, ""))
                select.props("outlined dense stack-label").classes("grow basis-40")
                selects_by_slot[slot] = select
        return selects_by_slot

    def _add_buttons(self) -> None:
        context = self._context
        moves = [step for step in self._details.active_steps if step.action in MOVE_ACTIONS]
        with context.restrict_to_role("reviewer", add_box("along")):
            add_button("Save label", context.create_handler(self._save_label), is_primary=True)
            add_button("Put on hold", context.create_handler(self._create_hold))
            if moves:
                add_button("Restore", context.create_handler(self._restore_move, moves[-1]))

    def _add_holds(self) -> None:
        for hold in self._details.holds:
            with add_box("along justify-between"):
                add_text(f"On hold {hold.key} since {format_local_time(hold.time)}: {hold.reason}".removesuffix(": "))
                release_button = add_button("Release", self._context.create_handler(self._release_hold, hold.key))
                self._context.restrict_to_role("admin", release_button)

    def _add_locations(self) -> None:
        for step in self._details.active_steps:
            subject = "A copy" if step.action == Action.PRESERVE else "It"
            location = abbreviate_path(step.destination)
            add_text(f"{subject} is in {location}, since {format_local_time(step.time)}", "faint")

    async def _save_label(self) -> None:
        context = self._context
        label_version = self._details.label_version
        slot_values = {slot: select.value for slot, select in self._selects_by_slot.items()}
        reason = self._reason_input.value
        # The field shows control characters escaped, so an unedited reason is saved as it was stored.
        if reason == escape_unprintable(label_version.reason):
            reason = label_version.reason
        await context.call_service(
            labels.set_labels,
            context.create_app_context(),
            context.space_name,
            [self._document_id],
            slot_values if any(slot_values.values()) else None,
            reason,
            label_version,
        )
        await self._on_change()

    async def _create_hold(self) -> None:
        context = self._context
        await context.call_service(
            document_actions.add_hold,
            context.get_space_cache(),
            context.create_app_context(),
            self._details.list_item.row,
            self._document_id,
            self._reason_input.value,
        )
        await self._on_change()

    async def _release_hold(self, hold_key: int) -> None:
        context = self._context
        question = f"Release hold {hold_key}? The documents that it covers can then be moved or purged."
        if await request_confirmation(question, "Release"):
            await context.call_service(
                document_actions.release_hold, context.create_app_context(), context.space_name, hold_key
            )
            await self._on_change()

    async def _restore_move(self, move: Step) -> None:
        """Reverse `move`, or raise `OperationRejectedError` with the message of the first step that was not done."""
        context = self._context
        result = await context.call_service(
            document_actions.restore_move, context.create_app_context(), context.space_name, move
        )
        for step in result.steps:
            if step.state != StepState.DONE:
                raise OperationRejectedError(step.message)
        await self._on_change()
