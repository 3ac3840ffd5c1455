"""Formats disk usage for the terminal. This must not import numpy, so that an answer of the daemon prints quickly."""

import os
import shlex
from collections.abc import Iterator
from dataclasses import asdict

from ebbtide.adapters.cli.output.styles import style_keyword
from ebbtide.adapters.cli.output.tables import format_table
from ebbtide.adapters.cli.output.terminal import Terminal
from ebbtide.adapters.display_text import abbreviate_path
from ebbtide.adapters.trash_text import describe_trash
from ebbtide.engine.formatting import format_duration, format_size
from ebbtide.engine.usage_report import UsageNode, UsageReport

_HEADER = ("size", "files", "idle", "category", "reclaimable", "archivable", "path")


def print_usage(terminal: Terminal, report: UsageReport, directory: str | None) -> None:
    """Print the tree and the Trashes. In JSON, a Trash has the type "trash" and no depth."""
    trash_records = [asdict(trash) | {"type": "trash", "depth": None} for trash in report.trashes]
    terminal.print_result([*report.nodes, *trash_records], _format_report(report))
    if not terminal.as_json and any(node.reclaimable or node.archivable for node in report.nodes):
        argument = f" {shlex.quote(directory)}" if directory else ""
        terminal.print_hint(
            f"Reclaimable is what the rules would move to the Trash. To review it: ebbtide plan{argument}"
        )


def _format_report(report: UsageReport) -> Iterator[str]:
    table = [_HEADER, *map(_build_table_row, report.nodes)]
    yield from format_table(table, ">>><>><", indent="", has_header=True)
    yield ""
    yield from map(describe_trash, report.trashes)


def _build_table_row(node: UsageNode) -> tuple[str, ...]:
    name = "  " * node.depth + os.path.basename(node.path) if node.depth else abbreviate_path(node.path)
    name += "/" if node.is_directory and not name.endswith("/") else ""
    return (
        format_size(node.size),
        f"{node.files:,}",
        "" if node.idle is None else format_duration(node.idle),
        style_keyword(node.category) if node.category else "",
        format_size(node.reclaimable) if node.reclaimable else "",
        format_size(node.archivable) if node.archivable else "",
        f"{name}  ({node.type})" if node.type and node.is_directory else name,
    )
