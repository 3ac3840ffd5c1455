"""Parses the command line, runs a command, and returns its exit status."""

import gc
import os
import sys
from collections.abc import Sequence

import click

from ebbtide.adapters.cli import exit_statuses
from ebbtide.adapters.cli.command_classes import PROGRAM_NAME
from ebbtide.adapters.cli.output.styles import is_colour_enabled
from ebbtide.adapters.cli.root_group import root_group

_GC_THRESHOLD_ALLOCATIONS = 1_000_000  # A command is short-lived, so it can defer garbage collection.


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command in `argv`, which defaults to the arguments of the process, and return its exit status."""
    _configure_runtime()
    try:
        exit_status: int = root_group.main(
            argv, PROGRAM_NAME, standalone_mode=False, color=is_colour_enabled(sys.stdout)
        )
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message(), err=True, color=is_colour_enabled(sys.stderr))
        return exit_statuses.BAD_INPUT
    except click.UsageError as error:
        from ebbtide.adapters.cli.output.usage_errors import print_usage_error

        print_usage_error(error)
        return exit_statuses.BAD_INPUT
    except click.Abort:  # click raises this for an interrupt outside a handler, such as during an import
        print("Interrupted.", file=sys.stderr)
        return exit_statuses.INTERRUPTED
    return exit_status


def run() -> None:
    """Run `main` and exit the process without interpreter shutdown.

    Everything is saved and flushed by then, and freeing each object would add about 10% to the run time.
    """
    exit_status = main()
    sys.stderr.flush()
    os._exit(exit_status)


def _configure_runtime() -> None:
    """Reduce the start-up time. This must run before numpy and pydantic are imported."""
    # Nothing here multiplies matrices, and starting the BLAS threads takes longer than a small plan.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # To discover its plug-ins, pydantic would read the metadata of every installed package.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    gc.set_threshold(_GC_THRESHOLD_ALLOCATIONS)
