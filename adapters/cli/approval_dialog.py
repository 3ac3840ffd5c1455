"""Asks the user which steps of a plan to execute."""

from collections.abc import Iterator, Mapping, Sequence
from enum import Enum, auto

from ebbtide.adapters.cli.output.step_format import format_step_total, group_steps_by_verb
from ebbtide.adapters.cli.output.terminal import Terminal, is_stdin_interactive
from ebbtide.adapters.display_text import abbreviate_path
from ebbtide.engine.actions.steps import Step, filter_intended_steps
from ebbtide.engine.service.execution.approval import (
    TicketApproval,
    is_covered_by_consent,
)


class _Answer(Enum):
    APPROVE = auto()
    POSTPONE = auto()  # the step stays in the plan
    DECLINE = auto()  # later plans do not propose the step again
    LIST_FILES = auto()
    ASK_FOR_EACH = auto()


_ANSWER_BY_TEXT = {
    **dict.fromkeys(("y", "yes"), _Answer.APPROVE),
    **dict.fromkeys(("", "n", "no", "not now"), _Answer.POSTPONE),
    **dict.fromkeys(("v", "never"), _Answer.DECLINE),
}
_GROUP_ANSWER_BY_TEXT = {
    **_ANSWER_BY_TEXT,
    **dict.fromkeys(("l", "list"), _Answer.LIST_FILES),
    **dict.fromkeys(("e", "each"), _Answer.ASK_FOR_EACH),
}
_ANSWER_KEYS = "[y]es, [n]ot now, ne[v]er"


def prompt_for_approval(
    terminal: Terminal, ticket_by_step: dict[Step, str], *, has_trash_option: bool, max_move_fraction: float
) -> TicketApproval:
    """Ask about the steps in `ticket_by_step`, and return the approved and the declined tickets."""
    is_attended = is_stdin_interactive()
    # A user at a terminal answers a separate question for the Trash. Piped input needs --trash.
    allow_trash = is_attended or has_trash_option
    answerable_steps = [
        step for step in filter_intended_steps(ticket_by_step) if is_covered_by_consent(step, allow_trash=allow_trash)
    ]
    answer_by_step = dict(_prompt_for_answers(terminal, answerable_steps))
    approved_tickets = [ticket_by_step[step] for step, answer in answer_by_step.items() if answer is _Answer.APPROVE]
    declined_tickets = [ticket_by_step[step] for step, answer in answer_by_step.items() if answer is _Answer.DECLINE]
    if approved_tickets:
        # A step with a message is stale. It is included so that the run reports it as skipped.
        approved_tickets += [ticket for step, ticket in ticket_by_step.items() if step.message]
    # The user can approve only `answerable_steps`, so the consent for the Trash has been checked.
    return TicketApproval(
        approved_tickets,
        declined_tickets,
        is_attended=is_attended,
        max_move_fraction=max_move_fraction,
        allow_trash=True,
    )


def _prompt_for_answers(terminal: Terminal, steps: Sequence[Step]) -> Iterator[tuple[Step, _Answer]]:
    """Ask one question for each verb in `steps`, and yield each step with its answer."""
    for verb, grouped_steps in group_steps_by_verb(steps).items():
        question = f"{verb.capitalize()} {format_step_total(grouped_steps)}? {_ANSWER_KEYS}, [l]ist, [e]ach:"
        while (answer := _read_answer(terminal, question, _GROUP_ANSWER_BY_TEXT)) is _Answer.LIST_FILES:
            terminal.print_message(*(f"  {abbreviate_path(step.path)}" for step in grouped_steps))
        if answer is _Answer.ASK_FOR_EACH:
            yield from _prompt_per_move_unit(terminal, verb, grouped_steps)
        else:
            yield from ((step, answer) for step in grouped_steps)


def _prompt_per_move_unit(terminal: Terminal, verb: str, steps: Sequence[Step]) -> Iterator[tuple[Step, _Answer]]:
    """Ask once for each set of `steps` that must be executed together, and yield each step with its answer."""
    answer_by_unit: dict[object, _Answer] = {}
    for step in steps:
        # The tuple keeps the key of a single thing distinct from every move unit id.
        unit_key = (step.thing,) if step.detail.move_unit_id is None else step.detail.move_unit_id
        if unit_key not in answer_by_unit:
            question = f"  {verb} {abbreviate_path(step.path)}? {_ANSWER_KEYS}:"
            answer_by_unit[unit_key] = _read_answer(terminal, question, _ANSWER_BY_TEXT)
        yield step, answer_by_unit[unit_key]


def _read_answer(terminal: Terminal, question: str, answer_by_text: Mapping[str, _Answer]) -> _Answer:
    """Ask `question` until the answer is valid. Piped input cannot be corrected, so an invalid one postpones."""
    while (text := terminal.prompt_user(question).lower()) not in answer_by_text:
        if not is_stdin_interactive():
            return _Answer.POSTPONE
        terminal.print_message(f"'{text}' is not an answer; type one of the letters in brackets.")
    return answer_by_text[text]
