"""The command `explain`."""

from typing import TYPE_CHECKING, Any

import click

from ebbtide.adapters.cli import option_types, options
from ebbtide.adapters.cli.command_classes import define_command

if TYPE_CHECKING:
    from ebbtide.adapters.cli.invocation import Invocation


@define_command(
    "explain",
    examples=("explain ~/Documents/lease.pdf", "explain setup.exe --strategy focused # under another strategy"),
)
@click.argument("document_id", metavar="ID", type=option_types.PATH, help="The path of a file, or any other id.")
@options.add_override_options
@options.add_time_option
def run_explain(invocation: Invocation, document_id: str, as_of_time: float | None, **overrides: Any) -> None:
    """Show why the last plan gave a document its scores and its decision, or why a scan leaves a path out."""
    from ebbtide.adapters.cli.output.explanation_format import format_explain_result
    from ebbtide.adapters.cli.plan_options import load_plan_options
    from ebbtide.adapters.serializers import serialize_explain_result
    from ebbtide.engine.service.planning.planner import explain_document

    app_context, space_name = invocation.open_space(document_id)
    result = explain_document(app_context, space_name, document_id, load_plan_options(**overrides), as_of_time)
    invocation.terminal.print_result([serialize_explain_result(result)], format_explain_result(result))
    invocation.terminal.print_note(*result.notices)


command = run_explain
