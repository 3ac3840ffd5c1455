"""Runs `rules diff`."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from ebbtide.adapters.cli.exit_statuses import FAILURE, SUCCESS
from ebbtide.adapters.cli.invocation import Invocation
from ebbtide.adapters.cli.output.backtest_format import format_backtest_diff, serialize_policy_result
from ebbtide.adapters.cli.output.tables import format_table
from ebbtide.adapters.display_text import abbreviate_path
from ebbtide.engine.formatting import format_count, format_size
from ebbtide.engine.service.rules.diff import (
    RuleSetDiff,
    SlotChange,
    backtest_diff,
    diff_rule_sets,
)
from ebbtide.engine.service.rules.lookup import load_rule_set_file
from ebbtide.engine.space.columns import FloatColumn, RowIndices

_MAX_DISPLAYED_DOCUMENTS = 3  # For each change of a slot, unless --list is given.


def print_diff(
    invocation: Invocation,
    old_reference: str | None,
    new_reference: str,
    *,
    list_all: bool,
    alone: bool,
    backtest: bool,
) -> int:
    """Print the decisions that differ between two rule sets, and return the exit status."""
    terminal = invocation.terminal
    app_context, space_name = invocation.open_space()
    old_file = load_rule_set_file(app_context, space_name, old_reference) if old_reference else None
    new_file = load_rule_set_file(app_context, space_name, new_reference) if new_reference else None
    diff = diff_rule_sets(app_context, space_name, old_file, new_file, alone, backtest)
    display_limit = None if list_all else _MAX_DISPLAYED_DOCUMENTS
    terminal.print_result(_serialize_diff(diff), _format_diff(diff, display_limit))
    if backtest:
        result = backtest_diff(diff)
        records = ({"backtest": serialize_policy_result(result, policy)} for policy in result.policy_results)
        terminal.print_result(records, format_backtest_diff(result, f"space {space_name}", display_limit))
    for failure in diff.source_failures:
        terminal.print_message(f"The comparison uses the data of the last successful scan, because {failure}.")
    if not diff.new_assessment.facts.present_document_mask.any():
        terminal.print_message(
            f"Space {space_name} is empty; fill it with 'ebbtide sources add folder PATH' or 'ebbtide import'."
        )
    return FAILURE if diff.source_failures else SUCCESS


def _serialize_diff(diff: RuleSetDiff) -> Iterator[dict[str, Any]]:
    """Yield one record for each document that changes, in row order."""
    facts = diff.new_assessment.facts
    record_by_row: dict[int, dict[str, Any]] = {}
    for change in diff.slot_changes:
        change_record = {
            "old": change.old_value,
            "new": change.new_value,
            "rule": change.rule_name or None,
            "how": change.cause,
        }
        sizes = facts.get_numeric_column("size")[change.rows].tolist()
        for row, size in zip(change.rows.tolist(), sizes, strict=True):
            if row not in record_by_row:
                record_by_row[row] = {"id": facts.ids[row], "size": None if math.isnan(size) else int(size)}
            record_by_row[row][change.slot] = change_record
    for row in sorted(record_by_row):
        yield record_by_row[row]


def _format_diff(diff: RuleSetDiff, display_limit: int | None) -> Iterator[str]:
    """Yield the totals of `diff`, then each slot change with up to `display_limit` of its largest documents."""
    facts = diff.new_assessment.facts
    sizes = np.nan_to_num(facts.get_numeric_column("size"))
    document_count = facts.present_document_mask.sum()
    changed_mask = np.zeros(len(sizes), bool)
    for change in diff.slot_changes:
        changed_mask[change.rows] = True
    changed_rows = np.flatnonzero(changed_mask)
    if len(changed_rows):
        yield f"Changes for {_format_document_total(changed_rows, sizes)}, of {document_count:,} in the space"
    else:
        yield f"No change for any of {format_count(int(document_count), 'document')}."

    def get_sort_key(change: SlotChange) -> tuple[bool, str, float]:
        """Sort changes of the action first, and the changes of one slot by descending size."""
        return change.slot != "action", change.slot, -float(sizes[change.rows].sum())

    for change in sorted(diff.slot_changes, key=get_sort_key):
        yield ""
        yield _format_change_heading(change, sizes)
        size_order = np.argsort(-sizes[change.rows], kind="stable")
        displayed_rows = change.rows[size_order][:display_limit].tolist()
        table = [
            (format_size(sizes[row]) if sizes[row] else "", abbreviate_path(facts.ids[row])) for row in displayed_rows
        ]
        yield from format_table(table, "><")
        if len(change.rows) > len(displayed_rows):
            yield f"  and {len(change.rows) - len(displayed_rows):,} more; --list shows all"


def _format_change_heading(change: SlotChange, sizes: FloatColumn) -> str:
    old_value = "none" if change.old_value is None else change.old_value
    new_value = "none" if change.new_value is None else change.new_value
    total = _format_document_total(change.rows, sizes)
    return f"{change.slot} {old_value} -> {new_value}: {total}; {change.rule_name or 'it'} {change.cause}"


def _format_document_total(rows: RowIndices, sizes: FloatColumn) -> str:
    count_text = format_count(len(rows), "document")
    row_sizes = sizes[rows]
    return f"{count_text}, {format_size(float(row_sizes.sum()))}" if row_sizes.any() else count_text
