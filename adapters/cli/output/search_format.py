"""Formats search results for the terminal."""

import shlex
from collections.abc import Iterator, Sequence

from ebbtide.adapters.advice import format_space_option
from ebbtide.adapters.cli.output.styles import Style, join_text, style_text
from ebbtide.adapters.cli.output.tables import format_table
from ebbtide.adapters.display_text import abbreviate_path
from ebbtide.engine.formatting import format_size
from ebbtide.engine.service.search.hits import DocumentLocation, SearchHit
from ebbtide.engine.space.schema import STATE_ARCHIVED

_DETAIL_INDENT = "    "
_MAX_DISPLAYED_DUPLICATES = 5


def serialize_hit(hit: SearchHit, space_name: str) -> dict[str, object]:
    return _serialize_location(hit.location, space_name) | {
        "name": hit.name,
        "score": hit.score,
        "buoyancy": hit.buoyancy,
        "type": hit.document_type,
        "date": hit.date,
        "size": hit.size_bytes,
        "snippet": hit.snippet.text if hit.snippet else None,
        "matches": hit.snippet.match_spans if hit.snippet else [],
        "duplicates": [_serialize_location(location, space_name) for location in hit.duplicates],
    }


def _serialize_location(location: DocumentLocation, space_name: str) -> dict[str, object]:
    return {
        "id": location.id,
        "state": location.state,
        "place": location.moved_path,
        "restore": _format_restore_command(location, space_name),
    }


def _format_restore_command(location: DocumentLocation, space_name: str) -> str | None:
    """Return the command that restores the document at `location`, or None if it is present."""
    if location.state == "present":
        return None
    return f"ebbtide restore {shlex.quote(location.id)}{format_space_option(space_name)}"


def format_hits(hits: Sequence[SearchHit], space_name: str) -> Iterator[str]:
    """Yield a table with a row for each hit. The details of a hit are indented below its row."""
    if not hits:
        return
    table = [("buoyancy", "date", "size", "type", "id"), *map(_format_cells, hits)]
    header, *lines = format_table(table, "><><<", indent="", has_header=True)
    yield header
    for hit, line in zip(hits, lines, strict=True):
        yield line
        for detail in _format_details(hit, space_name):
            yield join_text(_DETAIL_INDENT, detail)


def _format_cells(hit: SearchHit) -> tuple[str, ...]:
    path = abbreviate_path(hit.location.id)
    title = path if hit.location.id.endswith(hit.name) else f"{hit.name}  {path}"
    size_text = "" if hit.size_bytes is None else format_size(hit.size_bytes)
    return f"{hit.buoyancy:.2f}", hit.date or "", size_text, hit.document_type or "", style_text(title, Style.ACCENT)


def _format_details(hit: SearchHit, space_name: str) -> Iterator[str]:
    if hit.snippet:
        fragments = hit.snippet.iter_parts()
        yield join_text(*(style_text(text, Style.MATCH if is_match else None) for text, is_match in fragments))
    if restore_command := _format_restore_command(hit.location, space_name):
        storage_name = "archive" if hit.location.state == STATE_ARCHIVED else "Trash"
        yield f"in the {storage_name}; to restore it: {restore_command}"
    for location in hit.duplicates[:_MAX_DISPLAYED_DUPLICATES]:
        state_suffix = "" if location.state == "present" else f" ({location.state})"
        yield style_text(f"identical: {abbreviate_path(location.id)}{state_suffix}", Style.FAINT)
    if (omitted_count := len(hit.duplicates) - _MAX_DISPLAYED_DUPLICATES) > 0:
        yield style_text(f"and {omitted_count:,} more; --json lists all", Style.FAINT)
