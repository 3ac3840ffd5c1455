"""Builds the JSON records that the command line and the REST API share."""

from typing import Any

import msgspec

from ebbtide.engine.actions.steps import Step
from ebbtide.engine.formatting import format_timestamp
from ebbtide.engine.redaction import redact_passwords
from ebbtide.engine.service.auth.authorization import AccessControl
from ebbtide.engine.service.planning.planner import ExplainResult


def serialize_step(step: Step) -> dict[str, Any]:
    return {
        "id": step.path,
        "time": format_timestamp(step.time),
        "run": step.run,
        "action": step.action,
        "way": step.direction,
        "place": step.destination,
        "size": step.size,
        "rule": step.rule,
        "state": step.state,
        "note": step.message,
        "is_directory": bool(step.detail.is_directory),
    }


def serialize_planned_step(step: Step) -> dict[str, Any]:
    """Return the keys of `serialize_step` that are known before a run, and the vault of a copy."""
    record = serialize_step(step)
    vault = step.detail.vault and redact_passwords(step.detail.vault)
    return {key: record[key] for key in ("id", "action", "way", "size", "rule", "is_directory")} | {"vault": vault}


def serialize_explain_result(result: ExplainResult) -> dict[str, Any]:
    """Return the record of `explain --json`: the fields of the decision, with its reasons and its history."""
    last_label_change = None
    if result.last_label_change:
        change_time, revision = result.last_label_change
        last_label_change = {"time": format_timestamp(change_time), "revision": revision}
    explanation = result.explanation
    return {
        **msgspec.to_builtins(explanation.decision),
        "state": result.state,
        "moves": list(map(serialize_step, result.move_steps)),
        "versions": [list(map(serialize_step, version_steps)) for version_steps in result.versions],
        "dimensions": explanation.dimensions,
        "evidence": explanation.evidence,
        "reasons": explanation.reasons,
        "changes": result.forecast_changes,
        "time": format_timestamp(result.time),
        "revision": result.revision,
        "labelled": last_label_change,
    }


def serialize_user(access_control: AccessControl) -> dict[str, Any]:
    return {
        "user": access_control.user_name,
        "role": access_control.user_config.role,
        "groups": access_control.user_config.groups,
        "spaces": access_control.accessible_space_names,
    }
