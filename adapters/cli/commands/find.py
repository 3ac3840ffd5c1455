"""The command `find`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from ebbtide.adapters.cli import option_types
from ebbtide.adapters.cli.command_classes import define_command

if TYPE_CHECKING:
    from ebbtide.adapters.cli.invocation import Invocation

_MAX_LIMIT = 10_000


@define_command(
    "find",
    examples=(
        "find tax 2019",
        "find '\"notice period\"' --type contract # a phrase",
        "find --type invoice --since 2023 --until 2024-06",
        "find --near report.odt",
    ),
)
@click.argument("words", metavar="[WORD]...", nargs=-1, help="Words or their beginnings. Double quotes make a phrase.")
@click.option(
    "--type",
    "types",
    metavar="TYPE",
    multiple=True,
    help="Only documents of this type, such as invoice. 'record' stands for all record types.",
)
@click.option("--since", metavar="DATE", help="Only documents dated in or after this year, month or day.")
@click.option("--until", metavar="DATE", help="Only documents dated in or before this year, month or day.")
@click.option("--near", metavar="ID", type=option_types.PATH, help="List the documents related to this one instead.")
@click.option(
    "--limit",
    type=option_types.create_integer_type(maximum=_MAX_LIMIT),
    default=20,
    show_default=True,
    help="The maximum number of results.",
)
def run_find(
    invocation: Invocation,
    words: Sequence[str],
    *,
    types: Sequence[str],
    since: str | None,
    until: str | None,
    near: str | None,
    limit: int,
) -> None:
    """Search the names, tags and text of a space's documents, including archived and trashed ones.

    Identical files are one result. With a filter and no words, the newest documents come first.
    """
    from ebbtide.adapters.cli.output.search_format import format_hits, serialize_hit
    from ebbtide.engine.service.search.filters import NO_FILTER, parse_filter
    from ebbtide.engine.service.search.query import find_related_documents, search_documents

    search_filter = parse_filter(types, since or "", until or "")
    if words and near:
        raise click.UsageError("give either words to search for, or --near ID")
    if not words and not near and search_filter == NO_FILTER:
        raise click.UsageError("give words to search for, --type, --since, --until or --near ID")
    app_context, space_name = invocation.open_space(near)
    if near:
        result = find_related_documents(app_context, space_name, near, search_filter, limit)
    else:
        result = search_documents(app_context, space_name, " ".join(words) if words else None, search_filter, limit)
    hits = result.hits
    terminal = invocation.terminal
    terminal.print_result((serialize_hit(hit, space_name) for hit in hits), format_hits(hits, space_name))
    if result.total_count > len(hits):
        terminal.print_note(f"There are {result.total_count - len(hits):,} more results; raise --limit to see them.")
    elif not hits:
        terminal.print_note(f"Nothing was found in space {space_name}. A file is searchable after 'ebbtide plan'.")
    terminal.print_note(*map(app_context.format_notice, result.notices))


command = run_find
