"""Prints the result of a command that changes files: `apply`, `undo`, `restore` or `purge`."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from ebbtide.adapters.cli.exit_statuses import FAILURE, SUCCESS
from ebbtide.adapters.cli.output.step_format import format_completed_steps, format_unsuccessful_steps, get_step_verb
from ebbtide.adapters.cli.output.terminal import Terminal
from ebbtide.adapters.serializers import serialize_step
from ebbtide.engine.actions.steps import StepState
from ebbtide.engine.service.execution.executor import RunInterruptedError
from ebbtide.engine.service.execution.results import RunResult

_logger = logging.getLogger("ebbtide")


@contextmanager
def report_steps_on_interruption(terminal: Terminal) -> Iterator[None]:
    """If an error ends a run in the block, print the steps that were completed before it, and re-raise it."""
    try:
        yield
    except RunInterruptedError as error:
        terminal.print_result(map(serialize_step, error.steps), format_completed_steps(error.steps))
        terminal.flush_output()
        raise


def report_run_result(terminal: Terminal, result: RunResult, *, has_effect: bool = False) -> int:
    """Print `result` and return the exit status, which is 1 if a step was not completed or was reversed.

    `has_effect` says that the command changed the stored state even if it had no step to execute.
    """
    completed_steps = [step for step in result.steps if step.state == StepState.DONE]
    has_incomplete_steps = len(completed_steps) < len(result.steps)
    if completed_steps:
        lines = format_completed_steps(completed_steps)
    elif (has_effect or result.run_key) and not has_incomplete_steps:
        lines = ["No file had to be changed."]
    else:
        lines = ["Nothing was done."]
    terminal.print_result(map(serialize_step, result.steps), lines)
    steps_with_message = [step for step in result.steps if step.message]
    if terminal.is_verbose:
        for step in steps_with_message:
            _logger.debug("%s: %s %s: %s", step.state.capitalize(), get_step_verb(step), step.path, step.message)
        for step in result.pending_steps:
            _logger.debug("Not approved: %s %s", get_step_verb(step), step.path)
    terminal.print_message(*format_unsuccessful_steps(steps_with_message), *result.notices)
    return FAILURE if has_incomplete_steps or result.has_reversals else SUCCESS
