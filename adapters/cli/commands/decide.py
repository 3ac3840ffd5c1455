"""The command `decide`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from ebbtide.adapters.cli import option_types, options
from ebbtide.adapters.cli.command_classes import SPACE_UNUSED, define_command

if TYPE_CHECKING:
    from ebbtide.adapters.cli.invocation import Invocation

_EXAMPLES = ("decide rules.yaml documents.csv --list", "decide rules.yaml documents.csv --explain report-7")
_FOOTER = "Add --list or --json for each decision, or --explain ID for the reasons."


@define_command("decide", examples=_EXAMPLES, space_help=SPACE_UNUSED)
@click.argument("rule_set", metavar="RULES", type=option_types.FILE, help="A rule set file, or a shipped set's name.")
@click.argument(
    "fact_paths",
    metavar="FACTS...",
    type=option_types.FILE,
    nargs=-1,
    required=True,
    help="Files in the format of 'ebbtide import'.",
)
@click.option("--at", "now", type=option_types.TIMESTAMP, help="The value of 'now' in the rules.")
@click.option("--explain", "explained_id", metavar="ID", help="Explain the decision for one document.")
@click.option("--own-meta-only", is_flag=True, help="Omit the shipped meta-rules, to reveal unresolved conflicts.")
@options.add_listing_options
def run_decide(
    invocation: Invocation,
    rule_set: str,
    fact_paths: Sequence[str],
    now: float | None,
    explained_id: str | None,
    own_meta_only: bool,
    **listing_options: Any,
) -> None:
    """Apply a rule set to records that contain their own field values. No space is read or changed."""
    from pathlib import Path

    import msgspec
    import numpy as np

    from ebbtide.adapters.cli.output.explanation_format import format_explanation
    from ebbtide.adapters.cli.output.plan_format import ListingOptions, print_plan
    from ebbtide.adapters.sources.imports import read_tables
    from ebbtide.engine.actions.plan import Plan
    from ebbtide.engine.api import decide_tables
    from ebbtide.engine.policy.missing_inputs import check_missing_inputs
    from ebbtide.engine.settings import load_policy

    terminal = invocation.terminal
    policy = load_policy(Path(rule_set) if Path(rule_set).is_file() else rule_set, shipped_meta=not own_meta_only)
    tables = read_tables(fact_paths, terminal.print_progress)
    assessment = decide_tables(policy, tables, now, terminal.print_message)
    if explained_id:
        explanation = assessment.explain(explained_id)
        record = {**msgspec.to_builtins(explanation.decision), "reasons": explanation.reasons}
        terminal.print_result([record], format_explanation(explanation))
        return
    rows = np.flatnonzero(assessment.facts.present_document_mask)
    notices = list(check_missing_inputs(policy, assessment.facts)) if len(rows) else []
    plan = Plan(assessment, rows, notices)
    print_plan(plan, ListingOptions(**listing_options), terminal, heading=", ".join(fact_paths), footer=_FOOTER)


command = run_decide
