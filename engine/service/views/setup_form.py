"""Loads and saves the set-up page's answers, with a version check."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ebbtide.engine.service.admin import spaces
from ebbtide.engine.service.rules import deployment, preferences
from ebbtide.engine.service.runtime.app_context import AppContext
from ebbtide.engine.service.runtime.concurrency import VersionConflictError, lock_config
from ebbtide.engine.service.runtime.config_schema import DeploymentScope


@dataclass(frozen=True)
class SetupVersion:
    """The state that saving the answers overwrites."""

    answers: dict[str, str]
    rule_set_text: str | None  # the rule set may have been edited since it was generated from the answers


def load_setup_version(app_context: AppContext, space_name: str) -> SetupVersion:
    scope = DeploymentScope("space", space_name)
    rule_set = deployment.find_deployed_rule_set(app_context, scope, preferences.PREFERENCES_RULE_SET_NAME)
    return SetupVersion(
        answers=preferences.load_current_answers(app_context, space_name),
        rule_set_text=rule_set.file.text if rule_set and rule_set.file else None,
    )


def save_answers(
    app_context: AppContext,
    space_name: str,
    changed_answers: Mapping[str, Any],
    new_sources: Sequence[tuple[str, str]],
    expected_version: SetupVersion,
) -> None:
    """Save `changed_answers`, and add `new_sources`, which are pairs of a kind and a path.

    Raises:
        VersionConflictError: `expected_version` is no longer the current version.
    """
    app_context.access_control.require_role("admin", space_name)
    answers = dict(changed_answers)
    directories = list(answers.pop("folder", ()))
    directories += [path for kind, path in new_sources if kind == "folder"]
    scenario = answers.pop("scenario", None)
    strategy = answers.pop("strategy", None)
    with lock_config(app_context) as locked_context:
        if load_setup_version(locked_context, space_name) != expected_version:
            raise VersionConflictError("the set-up of this space")
        preferences.set_up_space(locked_context, space_name, directories, scenario, strategy, answers)
        for kind, path in new_sources:
            spaces.add_source(locked_context, space_name, kind, path)
