"""Formats the runs and steps of the journal for the terminal."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from ebbtide.adapters.cli.output.step_format import get_step_verb
from ebbtide.adapters.cli.output.tables import format_table
from ebbtide.adapters.display_text import abbreviate_path
from ebbtide.engine.actions.runs import RunRecord
from ebbtide.engine.actions.steps import Step, StepState
from ebbtide.engine.formatting import format_timestamp


def format_run_table(runs: Sequence[RunRecord], steps: Sequence[Step]) -> list[str]:
    """Return one line for each of `runs`, with the counts of its `steps`."""
    summary_by_run = _summarise_runs(steps)
    table = [
        (
            str(run.key),
            format_timestamp(run.time),
            run.command,
            "undone" if run.is_undone else "",
            summary_by_run.get(run.key, ""),
        )
        for run in runs
    ]
    return format_table(table, "><<<<", indent="")


def format_step_table(steps: Sequence[Step]) -> list[str]:
    return format_table([_build_step_row(step) for step in steps], "><<<<", indent="")


def _build_step_row(step: Step) -> tuple[str, ...]:
    path = abbreviate_path(step.path) or "(purged)"
    detail = step.message or abbreviate_path(step.destination)
    return str(step.run), format_timestamp(step.time), get_step_verb(step), str(step.state), f"{path}  {detail}"


def _summarise_runs(steps: Sequence[Step]) -> dict[int, str]:
    """Return the step counts of each run as text. Completed steps are counted by verb, and the others by state."""
    counts_by_run: defaultdict[int, Counter[str]] = defaultdict(Counter)
    for step in steps:
        label = get_step_verb(step) if step.state == StepState.DONE else step.state
        counts_by_run[step.run][label] += 1
    return {
        run_key: ", ".join(f"{count:,} {label}" for label, count in counts.items())
        for run_key, counts in counts_by_run.items()
    }
