"""Walks the commands of the command line."""

import click

from ebbtide.adapters.cli.root_group import root_group


def iter_commands(command=root_group, path="ebbtide"):
    """Yield the path and the object of `command` and all its descendants."""
    yield path, command
    for name in list_subcommand_names(command):
        yield from iter_commands(command.get_command(click.Context(command), name), f"{path} {name}")


def list_subcommand_names(command):
    return command.list_commands(click.Context(command)) if isinstance(command, click.Group) else []


def describe_command(command):
    """Return the subcommands, the visible options and the choices of the arguments of `command`."""
    options = {"--help, -h": "flag"}
    positional_choices = []
    for parameter in command.params:
        choices = sorted(parameter.type.choices) if isinstance(parameter.type, click.Choice) else []
        if isinstance(parameter, click.Argument):
            positional_choices += choices
        elif not parameter.hidden:
            options[", ".join(sorted(parameter.opts))] = " | ".join(choices) or (
                "flag" if parameter.is_flag else "value"
            )
    subcommands = sorted(list_subcommand_names(command))
    return {"subcommands": subcommands, "options": options, "positional_choices": positional_choices}
