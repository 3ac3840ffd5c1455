"""The click classes of all commands and groups, which add the common options and the examples.

Like the modules in `commands`, this one must not import the engine, so that help and completion start quickly.
"""

import sys
from collections.abc import Callable, Sequence
from typing import Any

import click

PROGRAM_NAME = "ebbtide"
# As `space_help`, this hides `--space` from the help, and makes the command warn that the option has no effect.
SPACE_UNUSED = ""
_DEFAULT_SPACE_HELP = "The space to use. Default: the one that contains the given path, or else 'default'."

type Handler = Callable[..., int | None]  # receives an `Invocation` and the parameters; returns the exit status or None


class HelpFormatter(click.HelpFormatter):
    """Prints headings in bold. click removes the styles unless the output is a terminal."""

    def write_heading(self, heading: str) -> None:
        self.write(f"{'':>{self.current_indent}}{click.style(f'{heading}:', bold=True)}\n")


class Context(click.Context):
    formatter_class = HelpFormatter


class CommonOption(click.Option):
    """An option that is accepted before and after a command. Its value is stored in `Context.meta`."""

    def __init__(self, *declarations: str, **attributes: Any) -> None:
        super().__init__(declarations, expose_value=False, callback=_store_common_option, **attributes)


def _store_common_option(context: click.Context, option: click.Parameter, value: str | bool | None) -> None:
    if value:  # an omitted option must not overwrite one that was given before the command
        context.meta[str(option.name)] = value


class Command(click.Command):
    """A command whose callback is a `Handler`.

    Args:
        examples: The arguments of sample command lines, without the program name. Each may end in a `# comment`.
        space_help: The help of `--space`, or `SPACE_UNUSED`.
        exclusive_parameters: The names of parameters of which at most one may be given.
        needs_invocation: If false, the callback receives only its parameters, and the engine is not imported.
    """

    context_class = Context

    def __init__(
        self,
        *arguments: Any,
        examples: Sequence[str] = (),
        space_help: str = _DEFAULT_SPACE_HELP,
        exclusive_parameters: Sequence[str] = (),
        needs_invocation: bool = True,
        **attributes: Any,
    ) -> None:
        super().__init__(*arguments, **attributes)
        self.examples = examples
        self.uses_space = space_help != SPACE_UNUSED
        self._exclusive_parameters = exclusive_parameters
        self._needs_invocation = needs_invocation
        self.params += [
            CommonOption("--space", metavar="NAME", help=space_help, hidden=not self.uses_space),
            CommonOption("--json", is_flag=True, help="Print the results as JSON Lines."),
            CommonOption("-v", "--verbose", is_flag=True, help="Log what is skipped, and why."),
            CommonOption("-q", "--quiet", is_flag=True, help="Omit notes and progress. Warnings and errors remain."),
        ]

    def invoke(self, context: click.Context) -> int:
        """Call the handler, and return the exit status."""
        self._reject_conflicting_parameters(context)
        assert self.callback is not None
        if not self._needs_invocation:
            return self.callback(**context.params)
        from ebbtide.adapters.cli.invocation import run_handler

        return run_handler(self.callback, context, uses_space=self.uses_space)

    def _reject_conflicting_parameters(self, context: click.Context) -> None:
        provided_names = [
            format_parameter_name(parameter)
            for parameter in self.params
            if parameter.name in self._exclusive_parameters and context.params[parameter.name]
        ]
        if len(provided_names) > 1:
            raise click.UsageError(f"{provided_names[1]} cannot be combined with {provided_names[0]}", context)

    def format_options(self, context: click.Context, formatter: click.HelpFormatter) -> None:
        """Write the command's own options, and then the common ones."""
        records_by_heading: dict[str, list[tuple[str, str]]] = {"Options": [], "Common options": []}
        for parameter in self.get_params(context):
            if isinstance(parameter, click.Option) and (record := parameter.get_help_record(context)):
                is_common = isinstance(parameter, CommonOption) or parameter.is_eager  # --help and --version are eager
                records_by_heading["Common options" if is_common else "Options"].append(record)
        for heading, records in records_by_heading.items():
            if records:
                with formatter.section(heading):
                    formatter.write_dl(records)

    def format_epilog(self, context: click.Context, formatter: click.HelpFormatter) -> None:
        if self.examples:
            with formatter.section("Examples"):
                for line in self.format_examples():
                    formatter.write(f"  {line}\n")
        super().format_epilog(context, formatter)

    def format_examples(self) -> list[str]:
        """Return `examples` as complete command lines, with their comments aligned."""
        examples = [example.partition(" # ") for example in self.examples]
        width = max((len(arguments) for arguments, _, comment in examples if comment), default=0)
        return [
            f"{PROGRAM_NAME} {arguments:<{width}}  # {comment}" if comment else f"{PROGRAM_NAME} {arguments}"
            for arguments, _, comment in examples
        ]


class Group(click.Group, Command):
    """A group of commands. If `default_command` is set, that one runs when none is named."""

    command_class = Command

    def __init__(self, name: str, *, default_command: str | None = None, **attributes: Any) -> None:
        super().__init__(name, invoke_without_command=bool(default_command), **attributes)
        self._default_command = default_command

    def list_commands(self, context: click.Context) -> list[str]:
        """Return the names of the commands in the order of their definition."""
        return list(self.commands)

    def invoke(self, context: click.Context) -> int:
        """Run the selected command or the default one, and return its exit status."""
        # click has no public accessor for the name of the selected command.
        arguments = [*context._protected_args, *context.args]
        if not arguments:
            if not self._default_command:
                raise click.UsageError("missing command", context)
            arguments = [self._default_command]
        name, subcommand, remaining_arguments = self.resolve_command(context, arguments)
        assert subcommand is not None
        with subcommand.make_context(name, remaining_arguments, parent=context) as subcommand_context:
            exit_status: int = subcommand.invoke(subcommand_context)
            return exit_status

    def format_commands(self, context: click.Context, formatter: click.HelpFormatter) -> None:
        """List the commands with their whole first sentence, which click would truncate."""
        with formatter.section("Commands"):
            formatter.write_dl(
                [(name, command.get_short_help_str(sys.maxsize)) for name, command in self.commands.items()]
            )

    def format_options(self, context: click.Context, formatter: click.HelpFormatter) -> None:
        self.format_commands(context, formatter)
        Command.format_options(self, context, formatter)


def define_command(name: str, **attributes: Any) -> Callable[[Handler], Command]:
    """Return a decorator that turns a handler into a `Command`. The handler's docstring becomes the help."""
    return click.command(name, cls=Command, **attributes)


def format_parameter_name(parameter: click.Parameter) -> str:
    """Return the long name of an option, or the placeholder of an argument."""
    if isinstance(parameter, click.Option):
        return max(parameter.opts, key=len)
    return parameter.human_readable_name.strip("[].")
