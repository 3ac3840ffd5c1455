"""Formats backtest results as text, JSON records and chart series.

A regret is a document that a policy would have moved and that was used again within the window.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ebbtide.adapters import charts
from ebbtide.adapters.cli.output.dates import format_date
from ebbtide.adapters.cli.output.forecast_format import format_reliability_table, format_window
from ebbtide.adapters.cli.output.tables import format_table
from ebbtide.adapters.display_text import abbreviate_path
from ebbtide.engine.formatting import format_count, format_duration, format_percent, format_size, format_timestamp
from ebbtide.engine.service.evaluation.backtest import BacktestResult, PolicyResult
from ebbtide.engine.space.columns import Mask, RowIndices
from ebbtide.engine.space.schema import SECONDS_PER_DAY, VALUES_BY_SLOT

_MIN_RELIABLE_REGRET_COUNT = 20
_BASELINE_POINT_COUNT = 31
_MIN_BASELINE_FRACTION = 0.25  # The baseline's series extends to at least this fraction of the documents.
_PAST_TENSE_BY_ACTION = {"condense": "condensed", "archive": "archived", "trash": "trashed"}


def format_backtest(backtest: BacktestResult, subject: str, regret_limit: int | None) -> Iterator[str]:
    """Yield the result of the current policy, then a table and a chart that compare all policies."""
    current_policy = backtest.policy_results[0]
    yield _format_heading(backtest, subject)
    yield ""
    yield from _format_policy_summary(backtest, current_policy)
    yield from _format_moves_by_rule(backtest, current_policy)
    yield from _format_regrets(backtest, current_policy, current_policy.counts.regretted_rows, regret_limit)
    yield ""
    yield from _format_policy_table(backtest)
    yield ""
    yield from charts.render_line_chart_text(build_chart_series(backtest), *format_axis_labels(backtest))
    yield from format_reliability_table(backtest.reliability_bands, backtest.window_seconds)


def format_backtest_diff(backtest: BacktestResult, subject: str, regret_limit: int | None) -> Iterator[str]:
    """Yield the results before and after a change of rules, and the regrets that the change adds."""
    old_policy, new_policy = backtest.policy_results
    yield ""
    yield _format_heading(backtest, subject)
    for policy in backtest.policy_results:
        yield ""
        yield from _format_policy_summary(backtest, replace(policy, name=f"the rules {policy.name} the change"))
    added_regret_rows = np.setdiff1d(new_policy.counts.regretted_rows, old_policy.counts.regretted_rows)
    yield from _format_regrets(backtest, new_policy, added_regret_rows, regret_limit)
    yield from format_limitations(backtest)


def format_limitations(backtest: BacktestResult) -> Iterator[str]:
    """Yield the section that lists the limitations of `backtest`."""
    yield ""
    yield "Limitations"
    for limitation in backtest.limitations:
        yield f"  - {limitation}"


def format_axis_labels(backtest: BacktestResult) -> tuple[str, str]:
    """Return the labels of the x and y axes of `build_chart_series`."""
    return "moved", f"used again within {format_window(backtest.window_seconds)}"


def _format_heading(backtest: BacktestResult, subject: str) -> str:
    documents = format_count(int(backtest.age_baseline.observed_mask.sum()), "document")
    dates = format_count(len(backtest.split_times), "date")
    first_date = format_date(backtest.split_times[0])
    last_date = format_date(backtest.split_times[-1])
    return f"Backtest of {subject}: {documents}, at {dates} from {first_date} to {last_date}"


def _format_policy_summary(backtest: BacktestResult, policy: PolicyResult) -> Iterator[str]:
    counts = policy.counts
    moved_rows = counts.moved_rows
    if not len(moved_rows):
        yield f"{policy.name.capitalize()} would have moved nothing."
        return
    move_descriptions = []
    for action, verb in _PAST_TENSE_BY_ACTION.items():
        action_code = VALUES_BY_SLOT["action"].index(action)
        action_rows = moved_rows[counts.action_codes[moved_rows] == action_code]
        if len(action_rows):
            move_descriptions.append(f"{verb} {_format_document_total(backtest, action_rows)}")
    yield f"{policy.name.capitalize()} would have {' and '.join(move_descriptions)}."

    regret_count = f"{len(counts.regretted_rows):,}" if len(counts.regretted_rows) else "none"
    later_uses = f", and {counts.used_after_window_count:,} later" if counts.used_after_window_count else ""
    yield (
        f"You used {regret_count} of them again within {format_window(backtest.window_seconds)} "
        f"({format_percent(policy.regret_rate)}){later_uses}."
    )
    budget_rate, budget_window_seconds = policy.recall_budget
    if budget_rate is not None and budget_window_seconds == backtest.window_seconds:
        comparison = "within" if policy.regret_rate <= budget_rate else "above"
        yield f"That is {comparison} its recall budget of {format_percent(budget_rate)}."
    if policy.baseline_age_seconds:
        yield (
            f'A plain rule, "unused for {format_duration(policy.baseline_age_seconds)}", '
            f"moves {policy.baseline_moved_count:,}; you used {policy.baseline_regretted_count:,} of those again "
            f"({format_percent(policy.baseline_regret_rate)})."
        )


def _format_moves_by_rule(backtest: BacktestResult, policy: PolicyResult) -> list[str]:
    table = [
        (_format_document_total(backtest, rows), f"{regret_count:,} used again", rule_name)
        for rule_name, rows, regret_count in policy.counts.group_moves_by_rule()
    ]
    return ["", "By rule", *format_table(table, ">><")] if table else []


def _format_regrets(
    backtest: BacktestResult, policy: PolicyResult, rows: RowIndices, display_limit: int | None
) -> Iterator[str]:
    """List up to `display_limit` of `rows`, starting with those that were used soonest after their move."""
    counts = policy.counts
    seconds_until_use = counts.next_use_times[rows] - counts.move_times[rows]
    sorted_rows = rows[np.argsort(seconds_until_use, kind="stable")]
    table = [
        (
            format_date(counts.move_times[row]),
            f"after {format_duration(counts.next_use_times[row] - counts.move_times[row])}",
            counts.rule_dictionary.values[counts.rule_codes[row]],
            abbreviate_path(backtest.facts.ids[row]),
        )
        for row in sorted_rows[:display_limit].tolist()
    ]
    if table:
        yield ""
        yield "Moved, and used again"
        yield from format_table(table, "<<<<")
    if len(rows) > len(table):
        yield f"  and {len(rows) - len(table):,} more; --list shows all"


def _format_policy_table(backtest: BacktestResult) -> Iterator[str]:
    size_header = "size" if _sum_sizes(backtest, backtest.age_baseline.observed_mask) else ""
    header = ("", "moved", size_header, "used again", "", "later", "by a plain age rule", "")
    policies = sorted(backtest.policy_results, key=lambda policy: len(policy.counts.moved_rows))
    table = [header, *(_build_policy_row(backtest, policy) for policy in policies)]
    yield from format_table(table, "<>>>>>>>", indent="", has_header=True)
    if any(policy.parameter_overrides for policy in policies):
        current_name = backtest.policy_results[0].name
        yield f"The other rows are {current_name} with its archiving periods and thresholds scaled by a factor."


def _build_policy_row(backtest: BacktestResult, policy: PolicyResult) -> tuple[str, ...]:
    counts = policy.counts
    size_bytes = _sum_sizes(backtest, counts.moved_rows)
    has_baseline = bool(policy.baseline_age_seconds)
    return (
        policy.name,
        f"{len(counts.moved_rows):,}",
        format_size(size_bytes) if size_bytes else "",
        f"{len(counts.regretted_rows):,}",
        format_percent(policy.regret_rate),
        f"{counts.used_after_window_count:,}",
        f"{policy.baseline_regretted_count:,}" if has_baseline else "",
        format_percent(policy.baseline_regret_rate) if has_baseline else "",
    )


def build_chart_series(backtest: BacktestResult) -> dict[str, Sequence[charts.ChartPoint]]:
    """Return two series of regrets against moves: that of the policies, then that of the age baseline."""
    policy_points = []
    for policy in backtest.policy_results:
        label = policy.name if policy.parameter_overrides is None else ""
        policy_points.append(charts.ChartPoint(len(policy.counts.moved_rows), len(policy.counts.regretted_rows), label))
    baseline = backtest.age_baseline
    max_move_count = max(baseline.observed_mask.sum() * _MIN_BASELINE_FRACTION, *(point.x for point in policy_points))
    move_counts = np.linspace(0, max_move_count, _BASELINE_POINT_COUNT).astype(int).tolist()
    idle_thresholds = map(baseline.find_idle_threshold, move_counts)
    baseline_points = [
        charts.ChartPoint(*baseline.count_moves_and_regrets(threshold)) for threshold in idle_thresholds if threshold
    ]
    return {"these rules": policy_points, "a plain age rule": baseline_points}


def format_recommendation(backtest: BacktestResult, budget: float, init_options: str) -> Iterator[str]:
    """Yield the strategy and the parameters that move most within `budget`.

    Args:
        backtest: The results to choose from.
        budget: The accepted regrets: a fraction of the moves if it is below 1, otherwise a count.
        init_options: Text to append to each suggested `ebbtide init` command.
    """
    if backtest.has_insufficient_history:
        yield "The recorded history is too short for a recommendation. Try again after a few months of scans."
        return
    yield from _recommend_strategy(backtest, budget, init_options)
    best_policy = backtest.find_best_result(budget, only_strategies=False)
    if not best_policy:
        return
    if best_policy.parameter_overrides:
        yield (
            f"With these parameters {backtest.policy_results[0].name} moves {len(best_policy.counts.moved_rows):,} "
            "within the budget. To use them, save this to a file and deploy it with 'ebbtide rules add':"
        )
        yield "  name: tuned"
        yield "  override:"
        for name, value in best_policy.parameter_overrides.items():
            yield f"    {name}: {value}"
    if len(best_policy.counts.regretted_rows) < _MIN_RELIABLE_REGRET_COUNT:
        yield "So few moved documents were used again that this result is uncertain, and probably optimistic."


def _recommend_strategy(backtest: BacktestResult, budget: float, init_options: str) -> Iterator[str]:
    budget_text = (
        f"{format_percent(budget)} of the moved documents" if 0 < budget < 1 else format_count(budget, "document")
    )
    condition = (
        f"If you accept needing at most {budget_text} again within {format_window(backtest.window_seconds)} (--budget)"
    )
    if strategy := backtest.find_best_result(budget, only_strategies=True):
        yield f"{condition}, choose {strategy.name}: 'ebbtide init --yes --strategy {strategy.name}{init_options}'."
        if later_use_count := strategy.counts.used_after_window_count:
            moved_count = len(strategy.counts.moved_rows)
            yield f"Of the {moved_count:,} that it moves, {later_use_count:,} were used again after that window."
        return
    strategies_with_moves = [
        policy
        for policy in backtest.policy_results
        if policy.parameter_overrides is None and len(policy.counts.moved_rows)
    ]
    message = f"{condition}, no strategy that moves anything meets that budget."
    if strategies_with_moves:
        safest_strategy = min(strategies_with_moves, key=lambda policy: policy.regret_rate)
        message += f" The nearest is {safest_strategy.name}, with {format_percent(safest_strategy.regret_rate)}."
    yield message
    yield f"To archive nothing: 'ebbtide init --yes --archive-after never{init_options}'."


def serialize_policy_result(backtest: BacktestResult, policy: PolicyResult) -> dict[str, Any]:
    """Return the JSON record of one `policy` of `backtest`."""
    counts = policy.counts
    return {
        "name": policy.name,
        "parameters": policy.parameter_overrides,
        "dates": [format_timestamp(split_time) for split_time in backtest.split_times],
        "window_days": backtest.window_seconds / SECONDS_PER_DAY,
        "moved": len(counts.moved_rows),
        "bytes": _sum_sizes(backtest, counts.moved_rows),
        "regretted": len(counts.regretted_rows),
        "wanted_later": counts.used_after_window_count,
        "rules": {
            rule_name: {"moved": len(rows), "regretted": regret_count}
            for rule_name, rows, regret_count in counts.group_moves_by_rule()
        },
        "regrets": [
            {
                "id": backtest.facts.ids[row],
                "rule": counts.rule_dictionary.values[counts.rule_codes[row]],
                "moved": format_timestamp(counts.move_times[row]),
                "wanted": format_timestamp(counts.next_use_times[row]),
            }
            for row in counts.regretted_rows.tolist()
        ],
        "age_rule": policy.baseline_age_seconds
        and {
            "idle_days": policy.baseline_age_seconds / SECONDS_PER_DAY,
            "moved": policy.baseline_moved_count,
            "regretted": policy.baseline_regretted_count,
        },
        "recall_budget": policy.recall_budget.rate,
        "reliability": [band._asdict() for band in backtest.reliability_bands],
        "unknowns": backtest.limitations,
    }


def _sum_sizes(backtest: BacktestResult, selection: RowIndices | Mask) -> int:
    sizes = backtest.facts.get_numeric_column("size")[selection]
    return int(np.nansum(sizes))


def _format_document_total(backtest: BacktestResult, rows: RowIndices) -> str:
    count_text = format_count(len(rows), "document")
    size_bytes = _sum_sizes(backtest, rows)
    return f"{count_text} ({format_size(size_bytes)})" if size_bytes else count_text


def render_chart_svg(backtest: BacktestResult) -> str:
    series = build_chart_series(backtest)
    x_label, y_label = format_axis_labels(backtest)
    return charts.render_line_chart_svg(series, f"Documents {x_label}", f"Documents {y_label}")
