"""Formats journal steps for the terminal."""

from collections.abc import Iterator, Sequence

from ebbtide.adapters.cli.output.styles import Style, join_text, style_keyword, style_text
from ebbtide.adapters.cli.output.tables import format_table
from ebbtide.adapters.display_text import abbreviate_path
from ebbtide.engine.actions.steps import MOVE_ACTIONS, Action, Step, StepDirection
from ebbtide.engine.formatting import format_count, format_size
from ebbtide.engine.redaction import redact_passwords

_MAX_DISPLAYED_STEPS = 8
_MAX_DISPLAYED_CAUSES = 40
_ACTIONS_WITH_SIZE = (*MOVE_ACTIONS, Action.PRESERVE, Action.RECOVER)
_DESTINATION_LABELS = {
    "preserve": "a vault",
    "archive": "the archive",
    "condense": "the archive",
    "trash": "the Trash",
    "original": "the disk",
}


def get_destination_label(step: Step) -> str:
    """Return the kind of storage that `step` acts on, such as "the archive"."""
    return _DESTINATION_LABELS.get(step.action, "the desktop")


def get_step_verb(step: Step) -> str:
    """Return the verb for the action and direction of `step`, such as "archive", "restore" or "unpin"."""
    if step.direction == StepDirection.ERASE:
        return "erase" if step.action == Action.ORIGINAL else f"erase from {get_destination_label(step)}"
    if step.action == Action.RECOVER or (step.direction != StepDirection.DO and step.action in MOVE_ACTIONS):
        return "restore"
    return step.action if step.direction == StepDirection.DO else f"un{step.action}"


def group_steps_by_verb(steps: Sequence[Step]) -> dict[str, list[Step]]:
    """Group `steps` by `get_step_verb`, in order of first appearance."""
    steps_by_verb: dict[str, list[Step]] = {}
    for step in steps:
        steps_by_verb.setdefault(get_step_verb(step), []).append(step)
    return steps_by_verb


def format_step_total(steps: Sequence[Step]) -> str:
    """Return the count and total size of `steps`, which must be non-empty and share one verb."""
    action = steps[0].action
    nouns = ("copy", "copies") if action == Action.PRESERVE else ("file",)
    outer_steps = _exclude_members(steps)
    directory_count = sum(bool(step.detail.is_directory) for step in outer_steps)
    file_count = len(outer_steps) - directory_count
    counts = [format_count(directory_count, "directory", "directories")] if directory_count else []
    count_text = " and ".join([*counts, format_count(file_count, *nouns)] if file_count else counts)
    size_bytes = sum(step.size for step in steps) if action in _ACTIONS_WITH_SIZE else 0
    return f"{count_text} ({format_size(size_bytes)})" if size_bytes else count_text


def _exclude_members(steps: Sequence[Step]) -> list[Step]:
    """Return `steps` without the documents that one of the whole directories among them contains."""
    directory_rows = {step.thing for step in steps if step.is_whole_directory}
    return [step for step in steps if step.is_whole_directory or step.detail.directory_row not in directory_rows]


def format_proposed_steps(steps: Sequence[Step]) -> Iterator[str]:
    """Yield the total and the largest files for each verb in `steps`."""
    for verb, grouped_steps in group_steps_by_verb(steps).items():
        yield join_text(style_keyword(verb), f": {format_step_total(grouped_steps)}")
        largest_steps = sorted(grouped_steps, key=lambda step: -step.size)[:_MAX_DISPLAYED_STEPS]
        table = [(format_size(step.size), step.rule, _format_step_path(step)) for step in largest_steps]
        yield from format_table(table, "><<")
        if len(grouped_steps) > _MAX_DISPLAYED_STEPS:
            yield f"  and {len(grouped_steps) - _MAX_DISPLAYED_STEPS:,} more"


def format_step_list(steps: Sequence[Step]) -> list[str]:
    """Return a table with one row for each of `steps`, or no lines if there are none."""
    table = [
        (
            style_keyword(get_step_verb(step)),
            format_size(step.size),
            step.rule,
            _format_step_path(step),
        )
        for step in steps
    ]
    return format_table([("step", "size", "rule", "path"), *table], "<><<", indent="", has_header=True) if table else []


def _format_step_path(step: Step) -> str:
    """Return the path of the document, followed by the vault if `step` copies it to one."""
    path = abbreviate_path(step.path) + ("/" if step.detail.is_directory else "")
    return f"{path} -> {abbreviate_path(redact_passwords(step.detail.vault))}" if step.detail.vault else path


def format_completed_steps(steps: Sequence[Step]) -> list[str]:
    """Return one line with the total for each verb in `steps`."""
    steps_by_verb = group_steps_by_verb(steps)
    return [
        join_text(style_text("Done:", Style.SUCCESS), f" {verb} {format_step_total(grouped_steps)}")
        for verb, grouped_steps in steps_by_verb.items()
    ]


def format_unsuccessful_steps(steps: Sequence[Step]) -> Iterator[str]:
    """Yield one line for each group of `steps` that has the same state, verb and message."""
    steps_by_cause: dict[tuple[str, str, str], list[Step]] = {}
    for step in steps:
        cause = (step.state, get_step_verb(step), step.message)
        steps_by_cause.setdefault(cause, []).append(step)
    for (state, verb, message), grouped_steps in list(steps_by_cause.items())[:_MAX_DISPLAYED_CAUSES]:
        paths = ", ".join(abbreviate_path(step.path) for step in grouped_steps[:_MAX_DISPLAYED_STEPS])
        if len(grouped_steps) > _MAX_DISPLAYED_STEPS:
            paths += f" and {len(grouped_steps) - _MAX_DISPLAYED_STEPS:,} more"
        yield join_text(style_text(f"{state.capitalize()}:", Style.WARNING), f" {verb} {paths}: {message}")
    if len(steps_by_cause) > _MAX_DISPLAYED_CAUSES:
        yield f"In total, {format_count(len(steps), 'step')} did not succeed; see 'ebbtide history {steps[0].run}'."


def format_purge_preview(ids: list[str], steps: list[Step]) -> Iterator[str]:
    """Yield the documents `ids` that a purge erases, and the copies that `steps` erase with them."""
    yield "This permanently erases these documents, their copies and all stored data about them:"
    for thing_id in ids:
        yield f"  {abbreviate_path(thing_id)}"
    displayed_ids = set(ids)
    for step in steps:
        if step.action != Action.ORIGINAL or step.destination not in displayed_ids:
            yield f"  and from {get_destination_label(step)}: {abbreviate_path(step.destination)}"
