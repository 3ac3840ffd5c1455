"""The set-up page, which asks the questions of the first run and manages the sources of a space."""

import os

from nicegui import ui

from ebbtide.adapters.display_text import abbreviate_path, escape_unprintable
from ebbtide.adapters.setup_prompts import (
    DISCOVERED_SOURCES_MESSAGE,
    PROMPT_CHOICES,
    SETUP_PROMPTS,
    list_default_directories,
)
from ebbtide.adapters.web.pages.components import add_box, add_button, add_card, add_text, request_confirmation
from ebbtide.adapters.web.pages.context import PageContext
from ebbtide.adapters.web.pages.overview import add_source_health
from ebbtide.engine.errors import BadInput
from ebbtide.engine.plugins import list_plugin_names
from ebbtide.engine.service.admin import spaces
from ebbtide.engine.service.runtime.app_context import AppContext
from ebbtide.engine.service.sources import is_url
from ebbtide.engine.service.views import setup_form
from ebbtide.engine.service.views.overview import SourceHealth, check_source_health

_FIELD_PROPS = "outlined dense"
_DIRECTORY_PROMPT_NAME = "folder"
_BLANK_VALUES_BY_PROMPT_NAME = {"keep": (), "people": ()}  # for any other prompt, a blank field stands for None


async def build_setup_page(context: PageContext) -> None:
    app_context = context.create_app_context()
    discovered_sources = await context.call_service(spaces.discover_sources, app_context, context.space_name)
    version = await context.call_service(setup_form.load_setup_version, app_context, context.space_name)
    form = _SetupForm(context, version)
    add_text("Set up", "title")
    with add_box("columns"):
        with add_box("stack"):
            form.add_new_sources_card(app_context, discovered_sources)
            _add_current_sources_card(context)
        form.add_preferences_card()


class _SetupForm:
    """The fields that one button saves together. `version` holds the answers that they start from."""

    def __init__(self, context: PageContext, version: setup_form.SetupVersion) -> None:
        self._context = context
        self._version = version
        self._fields_by_prompt_name: dict[str, ui.select | ui.input] = {}
        self._checkboxes_by_source: dict[tuple[str, str], ui.checkbox] = {}  # keyed by kind and path

    def add_new_sources_card(self, app_context: AppContext, discovered_sources: list[tuple[str, str]]) -> None:
        with add_card("Sources to scan"):
            for path in list_default_directories():
                if not app_context.config_file.find_owning_space(path):
                    self._add_source_checkbox("folder", path, label=abbreviate_path(path))
            self._add_prompt_field(_DIRECTORY_PROMPT_NAME)
            add_text(DISCOVERED_SOURCES_MESSAGE if discovered_sources else "", "faint")
            for kind, path in discovered_sources:
                self._add_source_checkbox(kind, path, label=f"{kind}: {abbreviate_path(path)}")

    def add_preferences_card(self) -> None:
        with add_card("Preferences"):
            for prompt_name in SETUP_PROMPTS:
                if prompt_name != _DIRECTORY_PROMPT_NAME:
                    self._add_prompt_field(prompt_name)
            handler = self._context.create_handler(self._save_answers)
            add_button("Save and scan", handler, is_primary=True).classes("self-start")
            add_text("This changes none of your files.", "faint")

    def _add_source_checkbox(self, kind: str, path: str, label: str) -> None:
        self._checkboxes_by_source[kind, path] = ui.checkbox(escape_unprintable(label)).props("dense")

    def _add_prompt_field(self, prompt_name: str) -> None:
        question, _ = SETUP_PROMPTS[prompt_name]
        current_answer = self._version.answers[prompt_name]
        field: ui.select | ui.input
        with add_box():
            if prompt_name in PROMPT_CHOICES:
                # The text after the question mark lists the choices, which the control shows itself.
                add_text(question.partition("? ")[0].rstrip("?") + "?")
                unique_choices = dict.fromkeys([*PROMPT_CHOICES[prompt_name], current_answer])
                field = ui.select(list(unique_choices), value=current_answer)
            else:
                add_text(question)
                field = ui.input(value=current_answer)
        field.props(f"{_FIELD_PROPS} aria-label={prompt_name}")
        self._fields_by_prompt_name[prompt_name] = field

    async def _save_answers(self) -> None:
        context = self._context
        changed_answers = {}
        for prompt_name, field in self._fields_by_prompt_name.items():
            raw_answer = field.value.strip()
            if raw_answer != self._version.answers[prompt_name]:
                changed_answers[prompt_name] = _parse_answer(prompt_name, raw_answer)
        selected_sources = [source for source, checkbox in self._checkboxes_by_source.items() if checkbox.value]
        await context.call_service(
            setup_form.save_answers,
            context.create_app_context(),
            context.space_name,
            changed_answers,
            selected_sources,
            self._version,
        )
        context.navigate_to("/")


def _parse_answer(prompt_name: str, raw_answer: str) -> object:
    """Return the value of `raw_answer`, or raise `BadInput` with the question of the prompt."""
    if not raw_answer:
        return _BLANK_VALUES_BY_PROMPT_NAME.get(prompt_name)
    question, parse = SETUP_PROMPTS[prompt_name]
    try:
        return parse(raw_answer)
    except ValueError as error:
        raise BadInput(f"{question.partition('?')[0]}? {error}") from None


def _add_current_sources_card(context: PageContext) -> None:
    async def add_source() -> None:
        path = path_input.value.strip()
        if not os.path.isabs(os.path.expanduser(path)) and not is_url(path):
            raise BadInput("enter an absolute path, beginning with / or ~")
        await context.call_service(
            spaces.add_source, context.create_app_context(), context.space_name, kind_select.value, path
        )
        path_input.value = ""
        render_sources.refresh()

    async def remove_source(source: SourceHealth) -> None:
        question = f"Remove the source {abbreviate_path(source.path)}? No file is changed."
        if await request_confirmation(question, "Remove source"):
            await context.call_service(
                spaces.remove_source, context.create_app_context(), context.space_name, source.path, source.kind
            )
            render_sources.refresh()

    @ui.refreshable
    def render_sources() -> None:
        for source in check_source_health(context.get_space_cache()):
            with add_box("line"):
                add_source_health(source)
                add_button("Remove", context.create_handler(remove_source, source))

    with add_card("Sources"):
        with add_box():
            render_sources()
        with add_box("along"):
            kind_select = ui.select(list_plugin_names("sources"), label="Kind", value="mail")
            kind_select.props(_FIELD_PROPS).classes("w-36")
            path_input = ui.input("Path").props(_FIELD_PROPS).classes("grow w-32")
            add_button("Add", context.create_handler(add_source))
