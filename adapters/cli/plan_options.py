"""Reads the options that override the settings of a space for one command."""

import os
from collections.abc import Sequence

from ebbtide.engine.service.runtime.session import PlanOptions
from ebbtide.engine.settings import is_file_reference, read_rule_set_file


def resolve_reference(reference: str) -> str:
    """Return the absolute path if `reference` names a file. Return the name of a built-in unchanged."""
    if is_file_reference(reference) or os.path.isfile(reference):
        return os.path.abspath(os.path.expanduser(reference))
    return reference


def load_plan_options(
    scenario: str | None, strategy: str | None, model: str | None, rule_sets: Sequence[str]
) -> PlanOptions:
    """Return the values of `options.add_override_options`, with the text of each of `rule_sets`."""
    rule_set_files = [read_rule_set_file(resolve_reference(reference)) for reference in rule_sets]
    text_by_file_name = {file.name: file.text for file in rule_set_files}
    return PlanOptions(scenario and resolve_reference(scenario), strategy, model, text_by_file_name)
