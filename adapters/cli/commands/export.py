"""The command `export`."""

import os
import sys
from typing import TYPE_CHECKING

import click

from ebbtide.adapters.cli import option_types
from ebbtide.adapters.cli.command_classes import define_command
from ebbtide.adapters.cli.option_types import Choice
from ebbtide.adapters.display_text import abbreviate_path

if TYPE_CHECKING:
    from ebbtide.adapters.cli.invocation import Invocation
    from ebbtide.engine.pipeline import Assessment
    from ebbtide.engine.service.runtime.app_context import AppContext

_FORMAT_BY_EXTENSION = {".trig": "trig", ".rdf": "xml", ".xml": "xml", ".owl": "xml", ".nt": "ntriples"}


@define_command("export", examples=("export decisions.ttl", "export --format ntriples"))
@click.argument("path", metavar="[FILE]", type=option_types.FILE, required=False, help="Default: standard output.")
@click.option(
    "--format",
    "rdf_format",
    type=Choice("turtle", "trig", "xml", "ntriples"),
    help="Default: by the extension of FILE, or else turtle.",
)
def run_export(invocation: Invocation, path: str | None, rdf_format: str | None) -> None:
    """Export the scores and decisions of a space's documents as RDF. This needs the extra 'rdf'."""
    from ebbtide.adapters.cli.output import overwrite_guard
    from ebbtide.adapters.sources.rdf import require_pyoxigraph
    from ebbtide.engine.formatting import format_count

    require_pyoxigraph()
    from ebbtide.adapters.sources.rdf.export import EXPORT_SIGNATURES, write_assessment

    terminal = invocation.terminal
    app_context, space_name = invocation.open_space()
    output_path = None if path == "-" else path
    extension = os.path.splitext(output_path or "")[1].lower()
    rdf_format = rdf_format or _FORMAT_BY_EXTENSION.get(extension, "turtle")
    if output_path:
        _reject_source_file(app_context, output_path)
        overwrite_guard.validate_output_path(output_path, "an Ebbtide export", *EXPORT_SIGNATURES)
    elif terminal.as_json:
        raise click.UsageError("standard output cannot hold both RDF and JSON; name a FILE, or omit --json")

    assessment = _assess_stored_space(app_context, space_name)
    document_count = int(assessment.facts.present_document_mask.sum())
    terminal.flush_output()
    if output_path:
        with open(output_path, "wb") as output_file:
            write_assessment(assessment, space_name, rdf_format, output_file)
        record = {"space": space_name, "file": output_path, "format": rdf_format, "documents": document_count}
        message = f"Wrote {format_count(document_count, 'document')} to {abbreviate_path(output_path)}."
        terminal.print_result([record], [message])
    else:
        write_assessment(assessment, space_name, rdf_format, sys.stdout.buffer)
    if not document_count:
        terminal.print_note(f"Space {space_name} has no documents yet; run 'ebbtide plan' to scan its sources.")


def _assess_stored_space(app_context: AppContext, space_name: str) -> Assessment:
    """Assess `space_name` as it is stored, without scanning its sources."""
    from ebbtide.engine.service.execution.executor import open_read_session
    from ebbtide.engine.service.runtime.session import PlanOptions, load_space_settings

    session = open_read_session(app_context, space_name)
    failures = session.current_plan_record.failures if session.current_plan_record else []
    settings = load_space_settings(app_context, space_name, PlanOptions())
    return session.assess_space(settings, source_failures=failures)


def _reject_source_file(app_context: AppContext, output_path: str) -> None:
    """Raise `BadInput` if `output_path` is an existing file that a source of any space reads."""
    from ebbtide.engine.errors import BadInput
    from ebbtide.engine.space.paths import is_within_directory

    real_path = os.path.realpath(output_path)
    if not os.path.isfile(real_path):
        return
    for space_name in app_context.config_file.space_configs:
        for kind, location in app_context.get_space_sources(space_name).kinds_and_paths:
            source_path = _extract_source_path(location)
            if source_path and is_within_directory(real_path, os.path.realpath(source_path)):
                raise BadInput(
                    f"{output_path} is read by the source {kind} of space '{space_name}'; choose another name"
                )


def _extract_source_path(location: str) -> str:
    """Return the file path in a SQLite URL, or any other `location` unchanged."""
    if not location.startswith("sqlite"):
        return location
    path_and_query = location.partition(":///")[2]
    return path_and_query.partition("?")[0]


command = run_export
