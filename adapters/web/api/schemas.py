"""The schemas of the REST API. Request models validate input; the others serve only the OpenAPI document."""

from typing import Annotated, Any, Literal, NamedTuple

import msgspec
from fastapi import Query
from pydantic import BaseModel, ConfigDict, Field

from ebbtide.engine.pipeline import Decision
from ebbtide.engine.service.admin.imports import MAX_FIELDS_PER_POST, MAX_RECORDS_PER_POST
from ebbtide.engine.space.schema import ActionName, CategoryName, VisibilityName

DEFAULT_LIMIT = 1000

JsonSchema = dict[str, Any]
Ticket = Annotated[str, Field(pattern=r"^[0-9a-f]{12}\.[0-9]{1,12}-[0-9a-f]{1,8}\.[0-9a-f]{12}$")]
Limit = Annotated[int, Query(ge=1, le=100_000)]
StepAction = Literal["preserve", "archive", "condense", "trash", "pin", "hide", "tag"]


class _StrictRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class RunRequest(_StrictRequest):
    job: Literal["assess", "preserve", "act", "verify", "analyse"] = "assess"


class ApprovalRequest(_StrictRequest):
    yes: list[Ticket] = Field([], description="The tickets of the steps to execute.")
    no: list[Ticket] = Field([], description="The tickets of the steps never to propose again.")
    trash: bool = Field(False, description="Whether a person has approved the trash steps in `yes`.")
    up_to: float = Field(0.1, ge=0, le=1, description="The limit on moves in 30 days, as a fraction of the space.")


class UndoRequest(_StrictRequest):
    run: int | None = Field(None, ge=1, description="The run to undo; by default the latest that is not undone.")


class DeployRequest(_StrictRequest):
    text: str = Field(description="The rule set, in YAML.")
    group: str = Field("", description="Deploy a new rule set to all spaces of this group, not only to this space.")
    replaces: int | None = Field(None, ge=0, description="Fail unless this revision is deployed; 0 for none.")
    force: bool = Field(False, description="Deploy despite lint findings, but not despite errors or failing tests.")


class HoldRequest(_StrictRequest):
    ids: list[str] = []
    when: str | None = None
    reason: str = ""


class LabelRequest(_StrictRequest):
    """The values to set. If there are none, the labels are removed."""

    ids: list[str] = Field(min_length=1, description="Documents, or directories and collections of them.")
    type: str | None = Field(None, min_length=1, description="Similar documents get this type too.")
    category: CategoryName | None = None
    visibility: VisibilityName | None = None
    action: ActionName | None = None
    reason: str | None = None


class Me(BaseModel):
    user: str
    role: str
    groups: list[str]
    spaces: list[str]


class RuleSet(BaseModel):
    name: str
    audience: str
    revision: int | None
    text: str | None


class Fault(BaseModel):
    detail: str


class Accepted(BaseModel):
    accepted: int


class _StepFields(BaseModel):
    id: str
    action: str
    way: Literal["do", "undo", "erase"]
    size: int
    rule: str
    is_directory: bool


class OfferedStep(_StepFields):
    ticket: str


class TakenStep(_StepFields):
    run: int
    time: str
    place: str
    state: Literal["intended", "done", "skipped", "failed"]
    note: str


class StandingPlan(BaseModel):
    revision: str
    time: str
    failures: list[str]
    total: int
    steps: list[OfferedStep]


class RunOutcome(BaseModel):
    run: int | None
    steps: list[TakenStep]
    declined: int
    lapsed: list[str]
    notices: list[str]


DECISION_SCHEMA: JsonSchema = msgspec.json.schema(Decision)["$defs"]["Decision"]
EXPLANATION_SCHEMA: JsonSchema = {
    **DECISION_SCHEMA,
    "title": "Explanation",
    "properties": {
        **DECISION_SCHEMA["properties"],
        "state": {"type": "string"},
        "time": {"type": "string"},
        "revision": {"type": "string"},
        "moves": {"type": "array"},
        "versions": {"type": "array"},
        "reasons": {"type": "array"},
        "dimensions": {"type": "object"},
        "evidence": {"type": "object"},
        "labelled": {"type": ["object", "null"]},
        "changes": {"type": ["array", "null"]},
    },
}


class _RecordFormat(NamedTuple):
    """The documented fields of one type of posted record."""

    required_fields: dict[str, JsonSchema]
    optional_fields: dict[str, JsonSchema]
    example: dict[str, str]


_SCALAR_SCHEMA = {"type": ["string", "number", "boolean"]}
_NULLABLE_SCALAR_SCHEMA = {"type": ["string", "number", "boolean", "null"]}
_FORMATS_BY_RECORD_TYPE = {
    "things": _RecordFormat(
        required_fields={"id": _SCALAR_SCHEMA},
        optional_fields={},
        example={"id": "report.pdf", "type": "contract", "project": "atlas"},
    ),
    "links": _RecordFormat(
        required_fields={"source": _SCALAR_SCHEMA, "target": _SCALAR_SCHEMA},
        optional_fields=dict.fromkeys(("relation", "weight", "time"), _NULLABLE_SCALAR_SCHEMA),
        example={"source": "report.pdf", "target": "atlas", "relation": "project"},
    ),
    "events": _RecordFormat(
        required_fields={"time": {"type": ["string", "number"]}, "resource": _SCALAR_SCHEMA, "action": _SCALAR_SCHEMA},
        optional_fields={"actor": _NULLABLE_SCALAR_SCHEMA},
        example={"time": "2027-01-02T09:00:00Z", "resource": "report.pdf", "action": "view", "actor": "ann"},
    ),
}


def describe_post_body(record_type: str) -> dict[str, Any]:
    """Return the `openapi_extra` of the route that accepts records of `record_type`.

    The importer validates these records column by column. A pydantic model per record would halve the throughput.
    """
    record_format = _FORMATS_BY_RECORD_TYPE[record_type]
    record_schema = {
        "type": "object",
        "properties": record_format.required_fields | record_format.optional_fields,
        "required": list(record_format.required_fields),
        "maxProperties": MAX_FIELDS_PER_POST,
    }
    body_schema = {"type": "array", "items": record_schema, "maxItems": MAX_RECORDS_PER_POST}
    content = {"application/json": {"schema": body_schema, "example": [record_format.example]}}
    return {"requestBody": {"required": True, "content": content}}


def describe_success_response(
    schema: JsonSchema, media_type: str = "application/json"
) -> dict[int | str, dict[str, Any]]:
    """Return the `responses` of a route that responds with status 200 and a body that matches `schema`."""
    return {200: {"content": {media_type: {"schema": schema}}}}
