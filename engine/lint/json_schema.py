"""Generates the JSON Schema of rule set and scenario files."""

from typing import Any

from pydantic.json_schema import models_json_schema

from ebbtide.engine.policy.ruleset_schema import RuleSetSpec
from ebbtide.engine.settings import Scenario
from ebbtide.engine.yaml_file import YamlModel

SCHEMA_MODELS: dict[str, type[YamlModel]] = {"ruleset": RuleSetSpec, "scenario": Scenario}
_SCHEMA_HEADER = {"$schema": "https://json-schema.org/draft/2020-12/schema"}


def build_json_schema(file_kind: str | None = None) -> dict[str, Any]:
    """Return the schema for `file_kind`, a key of `SCHEMA_MODELS`, or by default one that accepts either kind."""
    if file_kind:
        return _SCHEMA_HEADER | SCHEMA_MODELS[file_kind].model_json_schema()
    references, definitions = models_json_schema([(model, "validation") for model in SCHEMA_MODELS.values()])
    union_schema = {"title": "An Ebbtide rule set or scenario", "anyOf": list(references.values())}
    return _SCHEMA_HEADER | union_schema | definitions
