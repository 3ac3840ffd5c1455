"""The cards of the rules page that show the effect of an edited rule set: the preview and the backtest."""

from ebbtide.adapters.cli.output.backtest_format import build_chart_series, format_backtest_diff
from ebbtide.adapters.display_text import abbreviate_path
from ebbtide.adapters.web.pages.components import add_card, add_chart, add_link, add_text, format_totals
from ebbtide.adapters.web.pages.context import PageContext
from ebbtide.engine.actions.plan import Plan
from ebbtide.engine.formatting import format_count
from ebbtide.engine.service.evaluation.backtest import BacktestResult
from ebbtide.engine.service.rules.diff import RuleSetDiff

_MAX_DISPLAYED_CHANGES = 20
_MAX_EXAMPLE_DOCUMENTS = 5


def add_preview_card(context: PageContext, diff: RuleSetDiff) -> None:
    """List the slot changes of `diff` with their largest documents. Changes of action come first."""
    facts = diff.new_assessment.facts
    (present_rows,) = facts.present_document_mask.nonzero()
    plan = Plan(diff.new_assessment, present_rows)
    changes = sorted(diff.slot_changes, key=lambda change: (change.slot != "action", -len(change.rows)))
    with add_card("What would change"):
        for change in changes[:_MAX_DISPLAYED_CHANGES]:
            totals_text = format_totals(plan.compute_totals(change.rows))
            add_text(f"{change.slot} {change.old_value} → {change.new_value}: {totals_text}", "font-medium")
            add_text(f"{change.rule_name or 'It'} {change.cause}.", "faint")
            example_rows = plan.sort_by_size_descending(change.rows)[:_MAX_EXAMPLE_DOCUMENTS]
            for row in example_rows.tolist():
                link = add_link(abbreviate_path(facts.ids[row]), context.build_url(f"/document/{row}"))
                link.classes("words").props("target=_blank")
        if not changes:
            add_text(f"No decision changes ({format_count(len(plan.rows), 'document')} compared).")


def add_backtest_card(context: PageContext, result: BacktestResult) -> None:
    """Show the report on `result`, and plot its moves and regrets against those of a rule that uses only age."""
    policy_points, age_baseline_points = build_chart_series(result).values()
    label_options = {"show": True, "formatter": "{b}", "position": "top"}
    policy_series = {
        "type": "scatter",
        "name": "these rules",
        "data": [{"name": point.label, "value": [point.x, point.y], "label": label_options} for point in policy_points],
        "symbolSize": 12,
    }
    age_baseline_series = {
        "type": "line",
        "name": "a rule that uses only age",
        "data": [[point.x, point.y] for point in age_baseline_points],
        "showSymbol": False,
    }
    report_lines = format_backtest_diff(result, f"space {context.space_name}", _MAX_EXAMPLE_DOCUMENTS)
    with add_card("Backtest on past usage"):
        add_text("\n".join(report_lines).strip(), "code")
        add_chart(
            {
                "xAxis": {"name": "moved"},
                "yAxis": {"name": "needed again"},
                "series": [policy_series, age_baseline_series],
                "legend": {},
            }
        )
