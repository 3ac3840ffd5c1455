"""Formats groups of duplicates for the terminal."""

from collections.abc import Iterator

from ebbtide.adapters.cli.output.styles import Style, style_text
from ebbtide.adapters.cli.output.tables import format_table
from ebbtide.adapters.display_text import abbreviate_path
from ebbtide.engine.actions.duplicate_groups import DuplicateGroup
from ebbtide.engine.formatting import format_count, format_size
from ebbtide.engine.service.planning.disk_survey import DuplicateReport

_MAX_DISPLAYED_PATHS = 5


def format_duplicate_report(report: DuplicateReport, limit: int) -> Iterator[str]:
    """Yield the first `limit` groups, without the files that the group of their directory stands for."""
    groups = [group for group in report.groups if not group.is_covered]
    if not groups:
        yield "There are no duplicates."
        return
    table = [("reclaimable", "")]
    for group in groups[:limit]:
        heading, *details = _describe_group(group)
        table += [
            (format_size(group.reclaimable), style_text(heading, Style.HEADING)),
            *(("", f"  {line}") for line in details),
        ]
    yield from format_table(table, "><", indent="")
    yield ""
    omission_text = f" The list shows {limit:,}; raise --limit to see more." if len(groups) > limit else ""
    total_text = format_size(report.reclaimable_bytes)
    yield f"{total_text} are reclaimable in {format_count(len(groups), 'group')}.{omission_text}"
    yield "'ebbtide plan' proposes the copies that are redundant and unused for the Trash."


def _describe_group(group: DuplicateGroup) -> Iterator[str]:
    path = abbreviate_path(group.paths[0])
    retained_text = ", ".join(map(abbreviate_path, group.retained))
    if group.kind == "archive":
        yield f"{path}: unpacked in {retained_text}"
    elif group.kind == "files":
        yield f"{len(group.paths):,} identical files of {format_size(group.size)}"
        yield from _format_paths("retained", group.retained)
        yield from _format_paths("copy    ", group.paths[1:])
    elif group.is_identical:
        yield f"{path}: the same files as {retained_text}"
    elif not group.unique:
        yield f"{path}: all files are also in {retained_text}"
    else:
        unique_text = format_count(len(group.unique), "file is", "files are")
        yield f"{path}: {int(100 * group.share)}% also in {retained_text}; {unique_text} unique"
        yield from _format_paths("unique", group.unique)


def _format_paths(label: str, paths: list[str]) -> Iterator[str]:
    for path in paths[:_MAX_DISPLAYED_PATHS]:
        yield f"{label}  {abbreviate_path(path)}"
    if len(paths) > _MAX_DISPLAYED_PATHS:
        yield f"and {len(paths) - _MAX_DISPLAYED_PATHS:,} more"
