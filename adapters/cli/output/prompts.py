"""Asks a question until its answer is valid."""

from collections.abc import Callable

from ebbtide.adapters.cli.output.terminal import Terminal, is_stdin_interactive
from ebbtide.engine.errors import BadInput


def prompt_until_valid[T](terminal: Terminal, question: str, parse_answer: Callable[[str], T]) -> T | None:
    """Ask `question` until `parse_answer` accepts the answer. Return the parsed value, or None for an empty answer.

    Raises:
        BadInput: An answer is invalid and cannot be corrected, because standard input is not a terminal.
    """
    terminal.print_message("", *question.splitlines())
    while text := terminal.prompt_user(">"):
        try:
            return parse_answer(text)
        except ValueError as error:
            if not is_stdin_interactive():
                raise BadInput(str(error)) from None
            terminal.print_message(str(error))
    return None
