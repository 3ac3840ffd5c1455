"""Asks the questions of `init`, and saves the answers."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from ebbtide.adapters.advice import format_space_option
from ebbtide.adapters.cli.destination_dialog import prompt_for_destinations
from ebbtide.adapters.cli.output.prompts import prompt_until_valid
from ebbtide.adapters.cli.output.rule_format import print_rejection_reasons
from ebbtide.adapters.cli.output.tables import format_table
from ebbtide.adapters.cli.output.terminal import Terminal, is_stdin_interactive
from ebbtide.adapters.destination_advice import format_setting_effects
from ebbtide.adapters.display_text import abbreviate_path
from ebbtide.adapters.setup_prompts import DISCOVERED_SOURCES_MESSAGE, PARSERS_BY_OPTION, SETUP_PROMPTS
from ebbtide.engine.errors import BadInput
from ebbtide.engine.redaction import redact_passwords
from ebbtide.engine.service.admin.setting_editor import change_setting, validate_destination_setting
from ebbtide.engine.service.admin.spaces import add_source, discover_sources
from ebbtide.engine.service.rules.preferences import set_up_space
from ebbtide.engine.service.runtime.app_context import AppContext

type _Source = tuple[str, str]  # The kind and the path.


@dataclass(frozen=True)
class SetupOptions:
    """The options of `init`. `raw_answers` has the values of those that are keys of `PARSERS_BY_OPTION`."""

    raw_answers: Mapping[str, Sequence[str]]
    source_selectors: Sequence[str]
    archive: str | None
    vaults: Sequence[str]
    is_prompt_disabled: bool


def run_setup(app_context: AppContext, space_name: str, terminal: Terminal, options: SetupOptions) -> None:
    """Collect answers from `options` and the prompt, and save them. Settings without an answer do not change."""
    answers = _parse_answer_options(options.raw_answers)
    discovered_sources = discover_sources(app_context, space_name)
    try:
        selected_sources = _select_sources(discovered_sources, ",".join(options.source_selectors))
    except ValueError as error:
        raise BadInput(f"--sources: {error}") from None

    has_answer_options = bool(answers or options.source_selectors or options.archive or options.vaults)
    should_prompt = not options.is_prompt_disabled and (not has_answer_options or is_stdin_interactive())
    if should_prompt:
        answers |= _prompt_for_missing_answers(terminal, answers)
        if discovered_sources and not options.source_selectors:
            selected_sources = _prompt_for_sources(terminal, discovered_sources)

    directories = answers.pop("folder", [])
    scenario = answers.pop("scenario", None)
    strategy = answers.pop("strategy", None)
    values_by_key = {"archive": [options.archive] if options.archive else [], "vaults": options.vaults}
    for key, values in values_by_key.items():
        if values:
            validate_destination_setting(app_context, key, values, directories)
    with print_rejection_reasons(terminal):
        deployment = set_up_space(app_context, space_name, directories, scenario, strategy, answers)
    for kind, path in selected_sources:
        add_source(app_context, space_name, kind, path)

    # The destinations come last, because their effects depend on the disks of the sources.
    for key, values in values_by_key.items():
        if values:
            terminal.print_warning(*change_setting(app_context, space_name, key, values).warnings)
    if should_prompt:
        terminal.print_message("", "Your answers so far are saved.")
        prompt_for_destinations(
            app_context, space_name, terminal, [key for key, values in values_by_key.items() if not values]
        )

    space_config = app_context.get_space_config(space_name)
    source_records = [
        {"kind": kind, "path": path, "added": (kind, path) in selected_sources} for kind, path in discovered_sources
    ]
    record = {
        "space": space_name,
        "file": deployment.file_path,
        "revision": deployment.revision,
        "found": source_records,
        "archive": space_config.archive,
        "vaults": list(map(redact_passwords, space_config.vaults)),
    }
    lines = [
        *_format_source_selection(discovered_sources, selected_sources, space_name),
        *(effect for key in values_by_key for effect in format_setting_effects(app_context, space_name, key)),
        f"Your preferences are in {abbreviate_path(deployment.file_path)}.",
        f"No file was changed. Next: ebbtide plan{format_space_option(space_name)}",
    ]
    if should_prompt:
        terminal.print_message("")
    terminal.print_result([record], lines)


def _parse_answer_options(raw_answers: Mapping[str, Sequence[str]]) -> dict[str, Any]:
    """Return the answers that were given as options. A repeated option extends a list, or replaces another value."""
    answers: dict[str, Any] = {}
    for key, parse_answer in PARSERS_BY_OPTION.items():
        for text in raw_answers[key]:
            try:
                value = parse_answer(text)
            except ValueError as error:
                raise BadInput(f"--{key.replace('_', '-')}: {error}") from None
            if isinstance(value, list):
                answers.setdefault(key, []).extend(value)
            else:
                answers[key] = value
    return answers


def _prompt_for_missing_answers(terminal: Terminal, existing_answers: dict[str, Any]) -> dict[str, Any]:
    terminal.print_message("Press Enter to keep a setting unchanged. 'none' empties a list.")
    new_answers = {}
    for key, prompt in SETUP_PROMPTS.items():
        if key in existing_answers:
            continue
        answer = prompt_until_valid(terminal, prompt.question, prompt.parse_answer)
        if answer is not None:
            new_answers[key] = answer
    return new_answers


def _prompt_for_sources(terminal: Terminal, discovered_sources: list[_Source]) -> list[_Source]:
    table = [(str(number), kind, abbreviate_path(path)) for number, (kind, path) in enumerate(discovered_sources, 1)]
    question_lines = [
        DISCOVERED_SOURCES_MESSAGE,
        *format_table(table, "><<"),
        "Which should Ebbtide read? all, none, or numbers separated by commas",
    ]
    return prompt_until_valid(terminal, "\n".join(question_lines), partial(_select_sources, discovered_sources)) or []


def _select_sources(discovered_sources: list[_Source], text: str) -> list[_Source]:
    """Return the sources that `text` selects by number, by kind or with "all". Raise `ValueError` for other tokens."""
    tokens = set(text.lower().replace(",", " ").split()) - {"none", "no", "n"}
    selector_sets = [{"all", "yes", "y", str(number), kind} for number, (kind, _) in enumerate(discovered_sources, 1)]
    if unknown_tokens := tokens - {"all"}.union(*selector_sets):
        raise ValueError(f"no source '{min(unknown_tokens)}' was found; 'ebbtide sources add' takes any path")
    return [source for source, selectors in zip(discovered_sources, selector_sets, strict=True) if selectors & tokens]


def _format_source_selection(
    discovered_sources: list[_Source], selected_sources: list[_Source], space_name: str
) -> Iterator[str]:
    for kind, path in selected_sources:
        yield f"Added the source {kind}: {abbreviate_path(path)}."
    if remaining_kinds := [kind for kind, path in discovered_sources if (kind, path) not in selected_sources]:
        kinds_text = ",".join(dict.fromkeys(remaining_kinds))
        yield f"To add the other detected sources: ebbtide init --sources {kinds_text}{format_space_option(space_name)}"
