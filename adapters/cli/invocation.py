"""Runs the handler of a command with its terminal and its space, and turns expected errors into short messages."""

import os
import sys
from dataclasses import dataclass
from typing import TYPE_CHECKING

import click

from ebbtide.adapters.advice import format_notice
from ebbtide.adapters.cli import exit_statuses
from ebbtide.adapters.cli.command_classes import Handler
from ebbtide.adapters.cli.output.terminal import Terminal
from ebbtide.engine.errors import BadInput, EbbtideError

if TYPE_CHECKING:
    from ebbtide.engine.service.runtime.app_context import AppContext


@dataclass(frozen=True)
class Invocation:
    """What the common options give to a handler. `space_option` is the value of `--space`, if that was given."""

    terminal: Terminal
    space_option: str | None

    def create_app_context(self) -> AppContext:
        """Return an application context that reports progress and messages to the terminal."""
        # Imported late, so that `decide` does not load the store.
        from ebbtide.engine.service.runtime.app_context import AppContext

        return AppContext(
            on_progress=self.terminal.print_progress,
            on_message=self.terminal.print_message,
            format_notice=format_notice,
        )

    def open_space(self, *ids: str | None) -> tuple[AppContext, str]:
        """Return a new application context and the name of the space to use.

        The space is the one in `--space`, else the one that contains the first of `ids` if that is a path, else the
        default space.
        """
        from ebbtide.engine.service.runtime.config_schema import DEFAULT_SPACE_NAME

        app_context = self.create_app_context()
        space_name = self.space_option
        if not space_name and ids and ids[0] and _is_path(ids[0]):
            space_name = _find_space_for_path(app_context, resolve_real_path(ids[0]))
        return app_context, space_name or DEFAULT_SPACE_NAME


def resolve_real_path(path: str) -> str:
    """Return `path` as an absolute path, with `~` and symbolic links resolved."""
    return os.path.realpath(os.path.expanduser(path))


def _find_space_for_path(app_context: AppContext, path: str) -> str | None:
    """Return the space that contains `path` or, if that is in an archive, the path that it came from."""
    from ebbtide.adapters.targets.archive_layout import find_original_path

    for space_config in app_context.config_file.space_configs.values():
        if original_path := find_original_path(app_context.state_directory.resolve_path(space_config.archive), path):
            return app_context.config_file.find_owning_space(original_path)
    return app_context.config_file.find_owning_space(path)


def _is_path(thing_id: str) -> bool:
    return "/" in thing_id or os.path.lexists(thing_id)


def run_handler(handler: Handler, context: click.Context, *, uses_space: bool) -> int:
    """Call `handler` with the parameters of `context`, print any expected error, and return the exit status."""
    options = context.meta
    with Terminal(as_json="json" in options, is_verbose="verbose" in options, is_quiet="quiet" in options) as terminal:
        if "space" in options and not uses_space:
            terminal.print_warning("--space has no effect, because this command does not work on a single space.")
        exit_status = None
        try:
            exit_status = handler(Invocation(terminal, options.get("space")), **context.params)
            terminal.flush_output()
        except click.UsageError as error:
            error.ctx = context
            raise
        except EbbtideError as error:
            terminal.print_error(error)
            return exit_statuses.BAD_INPUT if isinstance(error, BadInput) else exit_statuses.FAILURE
        except BrokenPipeError:
            # Redirect the output that is still buffered, so that the final flush cannot fail again.
            null_descriptor = os.open(os.devnull, os.O_WRONLY)
            os.dup2(null_descriptor, sys.stdout.fileno())
        except OSError as error:
            terminal.print_error_message(f"{error.filename}: {error.strerror}" if error.filename else str(error))
            return exit_statuses.FAILURE
        except KeyboardInterrupt:
            terminal.print_message("Interrupted.")
            return exit_statuses.INTERRUPTED
    return exit_status or exit_statuses.SUCCESS
