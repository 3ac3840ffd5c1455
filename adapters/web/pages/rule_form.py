"""The forms that write a rule or a parameter override into the text of a rule set."""

from collections.abc import Callable

from nicegui import ui

from ebbtide.adapters.display_text import escape_unprintable
from ebbtide.adapters.web.pages.components import add_box, add_button, add_card, add_text
from ebbtide.adapters.web.pages.context import PageContext
from ebbtide.engine.service.rules import editor
from ebbtide.engine.service.rules.editor import FORM_EFFECTS, FORM_OPERATORS, FORM_TERM_TYPES, ConditionClause
from ebbtide.engine.space.schema import DataType

type EditText = Callable[[Callable[[str], str]], None]  # applies a function to the text in the editor

_FIELD_PROPS = "outlined dense options-dense"
_DEFAULT_TERM = "idle"
_DEFAULT_PARAMETER = "dormant_after"
_PLACEHOLDERS_BY_TYPE = {
    DataType.DURATION: "2y",
    DataType.SIZE: "100MB",
    DataType.DATE: "2024-12-31",
    DataType.NUMBER: "0.2",
    DataType.BOOLEAN: "true",
}


def add_rule_forms(context: PageContext, parameters: dict[str, str], edit_text: EditText) -> None:
    """Add the forms. `parameters` maps the name of each overridable parameter to its value."""
    with add_card("Add a rule"):
        _add_new_rule_form(context, edit_text)
    if parameters:
        with add_card("Change a shipped parameter"):
            _add_parameter_form(context, parameters, edit_text)


class _ClauseFields:
    """The fields for one clause of a condition. The constructor adds them to the current container."""

    def __init__(self) -> None:
        with add_box("along"):
            self._term_select = ui.select(sorted(FORM_TERM_TYPES), label="When", value=_DEFAULT_TERM, with_input=True)
            self._term_select.props(_FIELD_PROPS).classes("grow w-32")
            self._operator_select = ui.select([]).props(f"{_FIELD_PROPS} aria-label=Comparison").classes("w-32")
            self._value_input = ui.input("Value").props(f"{_FIELD_PROPS} stack-label").classes("grow w-24")
        self._term_select.on_value_change(self._update_for_term_type)
        self._update_for_term_type()

    @property
    def _term(self) -> str:
        return self._term_select.value or _DEFAULT_TERM

    def read_clause(self) -> ConditionClause:
        return ConditionClause(self._term, self._operator_select.value, self._value_input.value)

    def _update_for_term_type(self) -> None:
        data_type = FORM_TERM_TYPES[self._term]
        operators = list(FORM_OPERATORS[data_type])
        self._operator_select.set_options(operators, value=operators[0])
        self._value_input.props["placeholder"] = _PLACEHOLDERS_BY_TYPE.get(data_type, "")


def _add_new_rule_form(context: PageContext, edit_text: EditText) -> None:
    clause_fields: list[_ClauseFields] = []
    clause_list = add_box("stack gap-2")

    def add_clause_fields() -> None:
        with clause_list:
            clause_fields.append(_ClauseFields())

    def append_rule(text: str) -> str:
        clauses = [fields.read_clause() for fields in clause_fields]
        filled_clauses = [clause for clause in clauses if clause.value.strip()]
        return editor.append_rule(text, name_input.value, filled_clauses, effect_select.value, rationale_input.value)

    async def submit_form() -> None:
        edit_text(append_rule)

    add_clause_fields()
    add_button("And…", add_clause_fields).classes("self-start").props("dense")
    with add_box("along"):
        effect_select = ui.select(list(FORM_EFFECTS), label="Then", value="action: archive")
        effect_select.props(_FIELD_PROPS).classes("grow w-40")
        name_input = ui.input("Name of the rule").props(_FIELD_PROPS).classes("grow w-40")
    rationale_input = ui.input("Because").props(_FIELD_PROPS)
    add_button("Add to the rule set", context.create_handler(submit_form)).classes("self-start")


def _add_parameter_form(context: PageContext, parameters: dict[str, str], edit_text: EditText) -> None:
    initial_name = _DEFAULT_PARAMETER if _DEFAULT_PARAMETER in parameters else min(parameters)

    def show_current_value() -> None:
        value_input.set_value(escape_unprintable(parameters.get(name_select.value, "")))

    async def submit_form() -> None:
        edit_text(lambda text: editor.set_override(text, name_select.value or initial_name, value_input.value))

    with add_box("along"):
        name_select = ui.select(sorted(parameters), label="Parameter", value=initial_name, with_input=True)
        name_select.props(_FIELD_PROPS).classes("grow w-40")
        value_input = ui.input("New value", value=escape_unprintable(parameters[initial_name]))
        value_input.props(_FIELD_PROPS).classes("grow w-24")
        name_select.on_value_change(show_current_value)
        add_button("Set in the rule set", context.create_handler(submit_form))
    add_text("Nothing takes effect until you deploy it.", "faint")
