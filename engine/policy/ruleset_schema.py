"""Defines the YAML schema of a rule set. Editors display the descriptions through the generated JSON Schema."""

from typing import Annotated, Any, Literal, get_args

from pydantic import BeforeValidator, Field, StringConstraints, WithJsonSchema, model_validator

from ebbtide.engine.space.schema import VALUES_BY_SLOT, ActionName, CategoryName, DataType, VisibilityName
from ebbtide.engine.yaml_file import YamlModel

_TYPE_SYNONYMS = {"string": "text", "bool": "boolean", "integer": "number", "int": "number", "float": "number"}
_NON_EMPTY_STRING_SCHEMA = {"type": "string", "minLength": 1}

# "condense" is the least harmful move, so forbidding it forbids every move. "move" is the preferred spelling.
ForbidValue = Literal["move", "condense", "archive", "trash"]
# Indexed by the harm of the least harmful action that the value forbids.
FORBID_VALUES_BY_HARM = (*("move" if action == "condense" else action for action in VALUES_BY_SLOT["action"]), "none")


def get_min_forbidden_harm(forbid_value: str) -> int:
    """Return the harm of the least harmful action that `forbid: <forbid_value>` forbids."""
    return FORBID_VALUES_BY_HARM.index("move" if forbid_value == "condense" else forbid_value)


def _build_item_or_list_annotations(item_schema: dict[str, Any]) -> tuple[BeforeValidator, WithJsonSchema]:
    """Return the annotations that let a list field accept a single string instead of a list."""
    validator = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
    json_schema = WithJsonSchema({"anyOf": [item_schema, {"type": "array", "items": item_schema}]})
    return validator, json_schema


def _parse_none_keyword(value: object) -> object:
    return None if str(value).lower() == "none" else value


RuleSetIdentifier = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
NameList = Annotated[list[RuleSetIdentifier], *_build_item_or_list_annotations(_NON_EMPTY_STRING_SCHEMA)]
# Ebbtide loads every YAML scalar as text, but an editor validates `true` as a boolean and `2` as an integer.
ConditionText = Annotated[str, WithJsonSchema({"type": ["string", "boolean"], "minLength": 1})]
CopiesText = Annotated[str, WithJsonSchema({"type": ["integer", "string"], "minimum": 0})]
FieldType = Annotated[
    DataType,
    BeforeValidator(lambda name: _TYPE_SYNONYMS.get(str(name), name)),
    WithJsonSchema({"enum": [*DataType, *_TYPE_SYNONYMS]}),
]
ForbiddenActionList = Annotated[
    list[ForbidValue], *_build_item_or_list_annotations({"enum": list(get_args(ForbidValue))})
]


class RuleEffect(YamlModel):
    """The `then` clause of a rule."""

    category: CategoryName | None = None
    visibility: VisibilityName | None = None
    action: ActionName | None = None
    copies: CopiesText | None = Field(None, description="Verified copies to preserve: a number or a parameter.")
    mark: NameList = Field([], description="Names that other conditions can read.")
    forbid: ForbiddenActionList = Field(
        [],
        description=(
            "'move' forbids every move, 'archive' forbids archive and trash, and 'trash' only trash. 'condense' is "
            "the same as 'move'. Applies unless the condition is known to be false."
        ),
    )

    @model_validator(mode="after")
    def _require_non_empty(self) -> RuleEffect:
        if not any(dict(self).values()):
            raise ValueError(f"specify at least one of {', '.join(type(self).model_fields)}")
        return self


class RuleSpec(YamlModel):
    name: RuleSetIdentifier
    about: str = Field("document", description="A kind, such as email, collection or project.")
    when: ConditionText = Field(description='A condition, such as: idle > 1y and author.role != "boss"')
    then: RuleEffect
    priority: float = Field(0, description="Within a layer, the rule with the higher priority wins a conflict.")
    because: str = Field("", description="The rationale that explanations display.")


class MetaRuleSpec(YamlModel):
    name: RuleSetIdentifier
    prefer: ConditionText = Field(
        description="When `this` proposal wins over `other`, such as: this.priority > other.priority"
    )
    because: str = ""


class ExpectedDecision(YamlModel):
    """The decision that a test expects for one thing. Only the keys that are present are compared."""

    category: Annotated[CategoryName | None, BeforeValidator(_parse_none_keyword)] = None
    visibility: VisibilityName = "show"
    action: ActionName = "keep"
    copies: int = 0
    forbid: Literal[ForbidValue, "none"] = Field("none", description="The strictest `forbid` value that applies.")
    mark: NameList = Field([], description="Marks that the thing must have.")


class RuleTestSpec(YamlModel):
    """A test case that is embedded in a rule set."""

    name: RuleSetIdentifier
    now: str | None = Field(None, description="The value of `now` in this test.")
    params: dict[str, Any] = Field({}, description="Parameter values that apply to this test only.")
    given: list[dict[str, Any]] = Field(description="Things, each with an id and the values that rules read.")
    events: list[dict[str, Any]] = Field([], description="Events, each with a time, a resource and an action.")
    expect: dict[str, ExpectedDecision] = Field(min_length=1, description="The expected decisions, keyed by id.")


class RuleSetSpec(YamlModel):
    name: RuleSetIdentifier
    description: str = ""
    layer: Literal["scenario", "organisation", "group", "user", "legal"] = "user"
    uses: NameList = Field([], description="Shipped rule sets to load along with this one.")
    fields: dict[str, FieldType] = Field({}, description="Custom fields and their types.")
    params: dict[str, Any] = Field({}, description="Named constants of this rule set.")
    override: dict[str, Any] = Field({}, description="New values for parameters of shipped rule sets.")
    disable: NameList = Field([], description="Shipped rules to disable.")
    rules: list[RuleSpec] = []
    meta: list[MetaRuleSpec] = Field([], description="Applied in order when rules of this rule set conflict.")
    tests: list[RuleTestSpec] = []
