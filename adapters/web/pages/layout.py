"""Registers a page with NiceGUI, and builds the header that all pages share."""

import inspect
from collections.abc import Awaitable, Callable
from importlib.resources import files
from typing import Concatenate

from nicegui import ui

from ebbtide.adapters.web.pages.components import add_box, add_text
from ebbtide.adapters.web.pages.context import DISPLAYED_ERROR_TYPES, PageContext, format_page_error

type PageBuilder = Callable[Concatenate[PageContext, ...], Awaitable[None]]

_MENU_PATHS_BY_TITLE = {
    "Overview": "/",
    "Review": "/review",
    "Search": "/search",
    "Rules": "/rules",
    "Photos": "/photos",
    "Posts": "/posts",
    "History": "/history",
    "Rate": "/rate",
    "Set up": "/setup",
}
_STYLESHEET = files(__package__).joinpath("style.css").read_text()
_CONNECT_TIMEOUT_SECONDS = 30


def register_page(path: str, title: str, build_page: PageBuilder) -> None:
    """Serve a page at `path`. The header is sent at once, and the content follows when the browser has connected.

    Args:
        path: The route, which may have path parameters.
        title: The title of the page. It also selects the current menu entry.
        build_page: Builds the content. Its parameters after the `PageContext` are the parameters of the URL.
    """

    async def serve_page(space: str = "", **url_parameters: object) -> None:
        context = PageContext(space)
        _set_title_and_style(title)
        _add_header(context, title)
        await context.client.connected(_CONNECT_TIMEOUT_SECONDS)
        with add_box("page") as content:
            try:
                await context.call_service(context.create_app_context)  # raises for a space of another group
                await build_page(context, **url_parameters)
            except DISPLAYED_ERROR_TYPES as error:
                add_text(format_page_error(error), "problem")
        context.progress_bar.set_visibility(False)
        content.props("data-ready")

    # FastAPI derives the parameters of the URL from the signature.
    _, *builder_parameters = inspect.signature(build_page).parameters.values()
    space_parameter = inspect.Parameter("space", inspect.Parameter.KEYWORD_ONLY, default="", annotation=str)
    serve_page.__signature__ = inspect.Signature([*builder_parameters, space_parameter])  # type: ignore[attr-defined]
    ui.page(path)(serve_page)


def _set_title_and_style(title: str) -> None:
    ui.page_title(f"{title} · Ebbtide")
    ui.add_css(_STYLESHEET)
    ui.colors(primary="#0b6e99", negative="#b3392f", positive="#2e7d4f", warning="#e0a526")


def _add_header(context: PageContext, title: str) -> None:
    """Add the header, and store its progress bar in `context`."""
    with ui.header().classes("top"):
        ui.link("Ebbtide", context.build_url("/")).classes("brand")
        _add_menu(context, title)
        if context.session_id:
            label = f"Sign out {context.access_control.user_name}" if context.identity.token_name else "Sign out"
            ui.link(label, "/signout")
        _add_space_select(context, _MENU_PATHS_BY_TITLE.get(title, "/"))
        context.progress_bar = ui.linear_progress(show_value=False, size="3px", color="amber")
        context.progress_bar.props("indeterminate").classes("bar")


def _add_menu(context: PageContext, current_title: str) -> None:
    with ui.element("nav"):
        for title, path in _MENU_PATHS_BY_TITLE.items():
            if path == "/setup" and not context.access_control.has_role("admin"):
                continue
            link = ui.link(title, context.build_url(path))
            if title == current_title:
                link.classes("current")


def _add_space_select(context: PageContext, path: str) -> None:
    """Add a control that opens `path` in another space, if the user has more than one."""
    space_names = context.access_control.accessible_space_names
    if len(space_names) > 1 and context.space_name in space_names:
        select = ui.select(space_names, value=context.space_name, label="Space")
        select.props("dense dark borderless options-dense").classes("min-w-24")
        select.on_value_change(lambda event: context.navigate_to(path, space=event.value))
