"""Sets up a space from the answers to the setup questions, and generates an editable rule set from them."""

import glob
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ebbtide.engine.errors import BadInput
from ebbtide.engine.policy.compiler import Policy
from ebbtide.engine.policy.recall_budget import RATE_PARAMETER, WINDOW_PARAMETER, get_recall_budget
from ebbtide.engine.service.admin import spaces
from ebbtide.engine.service.auth import audit_log
from ebbtide.engine.service.rules import deployment
from ebbtide.engine.service.runtime.app_context import AppContext
from ebbtide.engine.service.runtime.config_schema import DeploymentScope
from ebbtide.engine.settings import load_settings
from ebbtide.engine.space.home_directory import abbreviate_home_directory
from ebbtide.engine.space.schema import MIN_REDUNDANT_BYTES, VALUES_BY_SLOT
from ebbtide.engine.store import serialization
from ebbtide.engine.store.serialization import RecordCodec
from ebbtide.engine.yaml_file import YamlFile

PREFERENCES_RULE_SET_NAME = "preferences"
_ANSWERS_PREFIX = "# Answers: "  # starts the last line of the rule set, which stores the answers as JSON
_HEADER_COMMENT = (
    "# Generated from your answers to the set-up questions. You can edit it, but the next set-up overwrites it."
)


@dataclass(frozen=True)
class Preferences:
    """The answers to the setup questions.

    Attributes:
        archive_after: The idle duration after which documents are archived, "never", or None to follow the strategy.
        keep: The documents that are never moved, as absolute directory paths or as substrings of paths.
        people: The authors whose documents are never trashed.
        trash: Whether rules may trash documents.
        copies: The number of copies of gold documents, or None to follow the strategy.
        recall_budget: The accepted share of archived documents that are needed again, or None to follow the strategy.
        recall_window: The period in which such a recall counts, or None to follow the strategy.
    """

    archive_after: str | None = None
    keep: Sequence[str] = ()
    people: Sequence[str] = ()
    trash: bool = True
    copies: int | None = None
    recall_budget: str | None = None
    recall_window: str | None = None


_PREFERENCES_CODEC = RecordCodec(Preferences, serialization.PREFERENCES_KEYS)


def set_up_space(
    app_context: AppContext,
    space_name: str,
    directories: Sequence[str],
    scenario: str | None,
    strategy: str | None,
    answers: Mapping[str, Any],
) -> deployment.DeploymentResult:
    """Create or reconfigure a space, and deploy the rule set that is generated from `answers`.

    Args:
        directories: The directories to add as sources.
        scenario: The new scenario, or None to keep the current one.
        strategy: The new strategy, or None to keep the current one.
        answers: Values for fields of `Preferences`. An omitted field keeps its previous answer.
    """
    if space_name not in app_context.config_file.space_configs:
        spaces.add_space(app_context, space_name)
    for directory in directories:
        spaces.validate_source(app_context, space_name, "folder", directory)

    scope = DeploymentScope("space", space_name)
    old_config = app_context.get_space_config(space_name)
    scenario_settings = load_settings(
        scenario or app_context.state_directory.resolve_name_or_path(old_config.scenario),
        strategy or old_config.strategy,
    )
    has_recall_budget = get_recall_budget(scenario_settings.policy).rate is not None
    if answers.keys() & {"recall_budget", "recall_window"} and not has_recall_budget:
        raise BadInput(f"the scenario '{scenario_settings.scenario}' has no recall budget")
    with app_context.edit_spaces(space_name) as space_entries:
        if scenario:
            space_entries[space_name]["scenario"] = scenario
        if strategy:
            space_entries[space_name]["strategy"] = strategy
    new_config = app_context.get_space_config(space_name)
    if new_config != old_config:
        description = f"scenario to {new_config.scenario}, {new_config.strategy}"
        audit_log.record_config_change(app_context, "change", description, scope)
    for directory in directories:
        spaces.add_source(app_context, space_name, "folder", directory)

    preferences = replace(_load_preferences(app_context, space_name), **answers)
    text = render_rule_set(preferences, scenario_settings.policy)
    file = YamlFile(text, str(app_context.state_directory.path / f"{PREFERENCES_RULE_SET_NAME}.yaml"))
    return deployment.deploy_rule_set(app_context, space_name, scope, file, force=True)


def _load_preferences(app_context: AppContext, space_name: str) -> Preferences:
    """Return the answers stored in the deployed rule set, or the defaults if they are missing or malformed."""
    scope = DeploymentScope("space", space_name)
    deployed = deployment.find_deployed_rule_set(app_context, scope, PREFERENCES_RULE_SET_NAME)
    text = deployment.get_deployed_text(deployed) or ""
    _, _, answers_json = text.rpartition(_ANSWERS_PREFIX)
    try:
        return _PREFERENCES_CODEC.from_json(answers_json)
    except ValueError, TypeError:
        return Preferences()


def load_current_answers(app_context: AppContext, space_name: str) -> dict[str, str]:
    """Return the current answer to each setup question, formatted as a user would type it."""
    space_config = app_context.get_space_config(space_name)
    preferences = _load_preferences(app_context, space_name)
    return {
        "folder": "",
        "scenario": space_config.scenario,
        "strategy": space_config.strategy,
        "archive_after": preferences.archive_after or "",
        "keep": ", ".join(preferences.keep),
        "people": ", ".join(preferences.people),
        "trash": "yes" if preferences.trash else "no",
        "copies": "" if preferences.copies is None else str(preferences.copies),
    }


def render_rule_set(preferences: Preferences, scenario_policy: Policy) -> str:
    """Return the YAML text of a rule set that implements `preferences`.

    An answer for `archive_after` is final, so it disables the rules of `scenario_policy` that archive.
    """
    lines = [_HEADER_COMMENT, f"name: {PREFERENCES_RULE_SET_NAME}", "layer: user"]
    if overrides := _list_overrides(preferences, scenario_policy):
        lines.append(f"override: {{{', '.join(overrides)}}}")
    if preferences.archive_after and (archive_rule_names := _list_archive_rule_names(scenario_policy)):
        lines.append(f"disable: [{', '.join(archive_rule_names)}]")
    if parameter_lines := list(_render_parameters(preferences)):
        lines += ["", "params:", *parameter_lines]
    if rule_texts := list(_render_rules(preferences)):
        lines += ["", "rules:", *rule_texts]
    lines += ["", _ANSWERS_PREFIX + _PREFERENCES_CODEC.to_json(preferences)]
    return "\n".join(lines) + "\n"


def _list_overrides(preferences: Preferences, scenario_policy: Policy) -> list[str]:
    values_by_name: dict[str, object] = {"gold_copies": preferences.copies}
    if get_recall_budget(scenario_policy).rate is not None:
        values_by_name |= {RATE_PARAMETER: preferences.recall_budget, WINDOW_PARAMETER: preferences.recall_window}
    return [f"{name}: {value}" for name, value in values_by_name.items() if value is not None]


def _list_archive_rule_names(policy: Policy) -> list[str]:
    archive_code = VALUES_BY_SLOT["action"].index("archive")
    return [rule.name for rule in policy.rules if rule.proposed_values.get("action") == archive_code]


def _has_archive_duration(preferences: Preferences) -> bool:
    return bool(preferences.archive_after) and preferences.archive_after != "never"


def _render_parameters(preferences: Preferences) -> Iterator[str]:
    """Yield the lines of the `params` section."""
    if preferences.keep:
        path_patterns = [_build_path_pattern(entry) for entry in preferences.keep]
        yield f"  kept: {_render_string_list(path_patterns)}"
    if preferences.people:
        person_patterns = [glob.escape(person) for person in preferences.people]
        yield f"  people: {_render_string_list(person_patterns)}"
    if _has_archive_duration(preferences):
        yield f"  unused_for: {preferences.archive_after}"


def _build_path_pattern(keep_entry: str) -> str:
    """Return a glob for the contents of an absolute directory, or otherwise for paths that contain `keep_entry`."""
    if keep_entry.startswith("/"):
        directory = abbreviate_home_directory(keep_entry).rstrip("/")
        return f"{glob.escape(directory)}/*"
    return f"*{glob.escape(keep_entry)}*"


def _render_rules(preferences: Preferences) -> Iterator[str]:
    """Yield the entries of the `rules` section."""
    if preferences.keep:
        yield _render_rule(
            "always-keep",
            condition="path like kept",
            effect="forbid: move",
            reason="Its path is in your list of paths that are never moved.",
        )
    if preferences.people:
        yield _render_rule(
            "my-people",
            condition="any(author, id like people or name like people) or any(attached_to, from_my_people)",
            effect="mark: from_my_people",
        )
        yield _render_rule(
            "spare-my-people",
            condition="from_my_people",
            effect="forbid: trash",
            reason="Its author is in your list of people whose documents are never trashed.",
        )
    if not preferences.trash:
        yield _render_rule(
            "never-trash",
            condition="true",
            effect="forbid: trash",
            reason="You chose during set-up that nothing is trashed.",
        )
    if _has_archive_duration(preferences):
        yield from _render_archive_rules(is_trash_allowed=preferences.trash)


def _render_archive_rules(*, is_trash_allowed: bool) -> Iterator[str]:
    archivable_condition = f"self_contained and not (has(duplicate_of) and size >= {MIN_REDUNDANT_BYTES}B)"
    if is_trash_allowed:
        # A rule in the user layer beats the scenario's rules, so it would archive clutter that they should trash.
        archivable_condition += (
            ' and not (clutter_confirmed and type in ["installer", "temporary", "partial-download"])'
            " and not contents_unpacked"
        )
    yield _render_rule(
        "archive-unused",
        condition=f"idle > unused_for and reads_observed and {archivable_condition}",
        effect="action: archive",
        reason="You have not used it for a long time.",
    )
    yield _render_rule(
        "archive-unchanged",
        condition=f"not reads_observed and all(part_of, idle > 2 * unused_for) and {archivable_condition}",
        effect="action: archive",
        reason="Nothing in its directory has changed for a long time. Its disk does not record reads.",
    )


def _render_rule(name: str, *, condition: str, effect: str, reason: str = "") -> str:
    lines = [f"  - name: {name}", f"    when: {condition}", f"    then: {{{effect}}}"]
    if reason:
        lines.append(f"    because: {reason}")
    return "\n".join(lines)


def _render_string_list(strings: list[str]) -> str:
    """Return a YAML flow sequence. Non-ASCII characters are escaped only if some character is not printable."""
    is_printable = all(string.isprintable() for string in strings)
    return json.dumps(strings, ensure_ascii=not is_printable)
