"""The elements that show documents in a list."""

from nicegui import ui

from ebbtide.adapters.display_text import abbreviate_path
from ebbtide.adapters.web.pages.components import add_box, add_link, add_tag, add_text
from ebbtide.adapters.web.pages.context import PageContext
from ebbtide.engine.formatting import format_size, format_time_ago
from ebbtide.engine.service.views.list_items import DocumentListItem

_ICONS_BY_KIND = {"image": "image", "email": "mail", "page": "article", "person": "person", "collection": "folder"}
_DEFAULT_ICON = "description"


def add_thumbnail(context: PageContext, row: int, *, is_large: bool = False) -> ui.element:
    image = ui.element("img")
    url = context.build_url(f"/thumbnail/{row}", large=is_large or None)
    image.props.update(src=url, alt="", loading="lazy")
    return image


def add_document_list(context: PageContext, items: list[DocumentListItem]) -> None:
    with add_box():
        for item in items:
            with add_box("line"):
                add_document_cells(context, item)


def add_document_cells(
    context: PageContext, item: DocumentListItem, *, show_action: bool = True, remark: str = ""
) -> None:
    """Add the thumbnail, name, tags and size of `item` to the current container, which has the class `line`."""
    decision = item.decision
    if item.has_thumbnail:
        add_thumbnail(context, item.row).classes("thumb")
    else:
        ui.icon(_ICONS_BY_KIND.get(decision.kind, _DEFAULT_ICON), size="26px").classes("thumb")

    with add_box("what"):
        add_link(item.name, context.build_url(f"/document/{item.row}"))
        directory = decision.id.removesuffix(item.name).rstrip("/")
        add_text(abbreviate_path(directory), "faint")
        if remark:
            add_text(remark, "faint")

    add_tag(decision.category)
    if item.state != "present":
        add_tag(item.state)
    elif show_action and decision.action != "keep":
        add_tag(decision.action)

    with add_box("amount"):
        add_text("" if item.size_bytes is None else format_size(item.size_bytes))
        last_use_text = "" if item.idle_seconds is None else f"used {format_time_ago(item.idle_seconds)}"
        add_text(last_use_text, "faint wide-only")
