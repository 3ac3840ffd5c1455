"""The command `completion`."""

import click

from ebbtide.adapters.cli.command_classes import PROGRAM_NAME, SPACE_UNUSED, define_command
from ebbtide.adapters.cli.option_types import Choice

_EXAMPLES = (
    "completion bash > ~/.local/share/bash-completion/completions/ebbtide",
    "completion zsh > ~/.zfunc/_ebbtide # a directory in $fpath",
    "completion fish > ~/.config/fish/completions/ebbtide.fish",
)


@define_command("completion", examples=_EXAMPLES, space_help=SPACE_UNUSED, needs_invocation=False)
@click.argument("shell", type=Choice("bash", "zsh", "fish"), help="The shell to print the script for.")
def run_completion(shell: str) -> int:
    """Print the script that makes a shell complete Ebbtide's commands, options and values."""
    from click.shell_completion import shell_complete

    root_command = click.get_current_context().find_root().command
    return shell_complete(root_command, {}, PROGRAM_NAME, f"_{PROGRAM_NAME.upper()}_COMPLETE", f"{shell}_source")


command = run_completion
