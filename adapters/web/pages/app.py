"""Creates the ASGI application that serves the pages and their thumbnails."""

from http import HTTPStatus

import nicegui
from fastapi import FastAPI, Request, Response
from nicegui import ui

from ebbtide.adapters import thumbnails
from ebbtide.adapters.web.app_state import attach_daemon
from ebbtide.adapters.web.auth_middleware import get_app_context
from ebbtide.adapters.web.pages import document, history, overview, photos, posts, rating, review, rules, search, setup
from ebbtide.adapters.web.pages.layout import register_page
from ebbtide.engine.errors import EbbtideError
from ebbtide.engine.service.daemon.lifecycle import Daemon
from ebbtide.engine.service.views.list_items import get_image_path

_SMALL_THUMBNAIL_PIXELS = 96
_LARGE_THUMBNAIL_PIXELS = 480
_RECONNECT_TIMEOUT_SECONDS = 60


def create_pages_app(daemon: Daemon) -> FastAPI:
    """Return the application that serves the pages of `daemon`. Call it once, because NiceGUI's state is global."""
    attach_daemon(nicegui.app, daemon)
    _register_pages()
    app = FastAPI(openapi_url=None)

    @app.get("/thumbnail/{row}")
    def get_thumbnail(request: Request, row: int, space: str, large: bool = False) -> Response:
        """Return the thumbnail of the image in `row`. The route takes no path, so it cannot read arbitrary files."""
        try:
            supervisor = daemon.get_or_create_supervisor(space, get_app_context(request))
            with supervisor.space_cache.refresh_and_lock() as view:
                image_path = get_image_path(view.assessment, row)
        except EbbtideError:
            image_path = None
        size_pixels = _LARGE_THUMBNAIL_PIXELS if large else _SMALL_THUMBNAIL_PIXELS
        if image_path and (jpeg_bytes := thumbnails.create_thumbnail(image_path, size_pixels)):
            return Response(jpeg_bytes, media_type="image/jpeg", headers={"Cache-Control": "no-store"})
        return Response(status_code=HTTPStatus.NOT_FOUND)

    ui.run_with(
        app,
        title="Ebbtide",
        favicon="🌊",
        dark=None,
        binding_refresh_interval=None,
        reconnect_timeout=_RECONNECT_TIMEOUT_SECONDS,
        gzip_middleware_factory=None,
        show_welcome_message=False,
    )
    # The lifespan that `run_with` installs calls `gc.get_objects()`. That takes references to tuples that other threads
    # are still building, which raises `SystemError` there. The lifespan of NiceGUI's own application does not call it.
    app.router.lifespan_context = nicegui.app.router.lifespan_context
    return app


def _register_pages() -> None:
    register_page("/", "Overview", overview.build_overview_page)
    register_page("/review", "Review", review.build_review_page)
    register_page("/history", "History", history.build_history_page)
    register_page("/search", "Search", search.build_search_page)
    register_page("/document/{row}", "Document", document.build_document_page)
    register_page("/rules", "Rules", rules.build_rules_page)
    register_page("/photos", "Photos", photos.build_album_list_page)
    register_page("/photos/{cover_row}", "Photos", photos.build_album_page)
    register_page("/posts", "Posts", posts.build_posts_page)
    register_page("/setup", "Set up", setup.build_setup_page)
    register_page("/rate", "Rate", rating.build_rating_page)
