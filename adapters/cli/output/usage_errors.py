"""Prints an error in the command line as one line, with at most one suggestion."""

import sys
from collections.abc import Iterable
from difflib import get_close_matches

import click

from ebbtide.adapters.cli.command_classes import PROGRAM_NAME, format_parameter_name
from ebbtide.adapters.cli.output.styles import Style, is_colour_enabled, render_span
from ebbtide.adapters.display_text import escape_unprintable


def print_usage_error(error: click.UsageError) -> None:
    command_path = error.ctx.command_path if error.ctx else PROGRAM_NAME
    message = _format_cause(error)
    if not message.endswith("?"):
        message += f"; see '{command_path} --help'"
    prefix = render_span(f"{PROGRAM_NAME}:", Style.ERROR if is_colour_enabled(sys.stderr) else None)
    print(prefix, escape_unprintable(message), file=sys.stderr)


def _format_cause(error: click.UsageError) -> str:
    match error:
        case click.exceptions.NoSuchCommand(ctx=click.Context(command=click.Group() as group) as context):
            return _format_unknown_name("command", error.command_name, group.list_commands(context))
        case click.NoSuchOption():
            return _format_unknown_name("option", error.option_name, error.possibilities or ())
        case click.MissingParameter(param=click.Parameter() as parameter):
            return f"missing {parameter.param_type_name} {format_parameter_name(parameter)}"
        case click.BadParameter(param=click.Parameter() as parameter):
            return f"{format_parameter_name(parameter)} {error.message}"
    message = error.format_message().removesuffix(".")
    return message[0].lower() + message[1:]


def _format_unknown_name(noun: str, name: str, choices: Iterable[str]) -> str:
    close_matches = get_close_matches(name.lower(), choices, n=1)
    suggestion = f"; did you mean '{close_matches[0]}'?" if close_matches else ""
    return f"unknown {noun} '{name}'{suggestion}"
