"""Lets the user edit ebbtide.yaml in their editor, and saves only a valid result."""

import click

from ebbtide.adapters.cli.output.terminal import Terminal, is_stdin_interactive
from ebbtide.adapters.display_text import abbreviate_path
from ebbtide.engine.errors import BadInput, OperationRejectedError
from ebbtide.engine.service.admin.config_draft import ConfigDraft
from ebbtide.engine.service.runtime.state_directory import StateDirectory


def edit_config_file(terminal: Terminal) -> None:
    """Edit a draft of ebbtide.yaml until it is valid or the user stops. The existing file may be invalid."""
    state_directory = StateDirectory()
    draft = ConfigDraft(state_directory)
    while True:
        try:
            click.edit(filename=str(draft.path))
        except click.ClickException as error:
            raise OperationRejectedError(
                f"{error.message}; the settings were not changed, and the draft is {draft.path}"
            ) from None
        try:
            has_changed = draft.save_changes()
            break
        except BadInput as error:
            terminal.print_error(error)
        if not is_stdin_interactive() or terminal.prompt_user("Edit it again? [y]es, [n]o:").lower() not in (
            "y",
            "yes",
        ):
            raise BadInput(f"the settings were not changed; your edit is in {draft.path}")
    path = str(state_directory.config_path)
    message = f"Saved {abbreviate_path(path)}." if has_changed else "The settings were not changed."
    terminal.print_result([{"file": path, "changed": has_changed}], [message])
