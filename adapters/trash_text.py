"""Describes a Trash for the command line and the web pages."""

import sys

from ebbtide.adapters.display_text import abbreviate_path
from ebbtide.engine.formatting import format_count, format_size, format_time_ago
from ebbtide.engine.usage_report import TrashUsage


def describe_trash(trash: TrashUsage) -> str:
    """Return the size and age of `trash`, and how to empty it."""
    method = (
        "empty it in the Finder"
        if sys.platform == "darwin"
        else "empty it in the file manager, or run 'gio trash --empty'"
    )
    return (
        f"The Trash at {abbreviate_path(trash.path)} holds {format_size(trash.size)} in "
        f"{format_count(trash.items, 'item')}, the oldest deleted {format_time_ago(trash.age)}. "
        f"To free that for good, {method}."
    )
