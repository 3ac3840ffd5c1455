"""The list of albums, and the page on which the user picks photos from one album.

`album_review` is imported inside functions, because it needs an optional extra and is slow to load.
"""

import math
import os
from functools import partial
from typing import TYPE_CHECKING, Literal, NamedTuple

from nicegui import ui

from ebbtide.adapters.display_text import abbreviate_path, escape_unprintable
from ebbtide.adapters.photos import enricher
from ebbtide.adapters.web.pages.components import (
    add_box,
    add_button,
    add_card,
    add_pagination,
    add_text,
    get_page_slice,
)
from ebbtide.adapters.web.pages.context import PageContext
from ebbtide.adapters.web.pages.document_list import add_thumbnail
from ebbtide.engine.errors import OperationRejectedError
from ebbtide.engine.formatting import format_count
from ebbtide.engine.service.views import albums

if TYPE_CHECKING:
    from ebbtide.adapters.photos.album_review import AlbumReview, AlbumReviewPhoto

type _SectionName = Literal["picks", "all"]

_ALBUMS_PER_PAGE = 24
_TILES_PER_PAGE = 60


async def build_album_list_page(context: PageContext, number: int = 1) -> None:
    """List the albums. `number` is the page number."""
    album_items, album_count = await context.call_service(
        albums.list_albums, context.get_space_cache(), get_page_slice(number, _ALBUMS_PER_PAGE)
    )
    heading = format_count(album_count, "album") if album_count else "No directory of this space contains photos"
    with add_card(heading), add_box("tiles"):
        for album in album_items:
            with ui.link(target=context.build_url(f"/photos/{album.cover_row}")).classes("tile"):
                add_thumbnail(context, album.cover_row, is_large=True)
                add_text(os.path.basename(album.directory), "truncate")
                add_text(format_count(album.photo_count, "photo"), "faint")
    add_pagination(
        number, album_count, _ALBUMS_PER_PAGE, lambda page_number: context.navigate_to("/photos", number=page_number)
    )


async def build_album_page(context: PageContext, cover_row: int) -> None:
    """Show the album that contains the photo in `cover_row`."""
    if not enricher.is_installed():
        raise OperationRejectedError(f"Picking photos {enricher.MISSING_EXTRA_MESSAGE}")
    rows_by_path = await context.call_service(albums.get_album_photo_rows, context.get_space_cache(), cover_row)

    def load_review() -> AlbumReview:
        from ebbtide.adapters.photos import album_review

        return album_review.load_album_review(context.create_app_context(), list(rows_by_path))

    with context.show_progress("Analysing the photos…"):
        review = await context.call_service(load_review)
    _AlbumPage(context, rows_by_path, review).add_content()


class _Tile(NamedTuple):
    """One photo, or a collapsed burst of `photo_count` near-duplicates that `photo` represents."""

    photo: AlbumReviewPhoto
    photo_count: int = 1

    @property
    def is_burst(self) -> bool:
        return self.photo_count > 1


class _AlbumPage:
    def __init__(self, context: PageContext, rows_by_path: dict[str, int], review: AlbumReview) -> None:
        self._context = context
        self._rows_by_path = rows_by_path
        self._photos = review.photos
        self._saved_picks = review.saved_picks
        self._selected_paths = {photo.path for photo in review.photos if photo.is_picked}
        self._expanded_burst_ids: set[int] = set()
        self._photos_by_burst_id: dict[int, list[AlbumReviewPhoto]] = {}
        for photo in review.photos:
            self._photos_by_burst_id.setdefault(photo.duplicate_set_id, []).append(photo)
        self._page_numbers: dict[_SectionName, int] = {"picks": 1, "all": 1}

    def add_content(self) -> None:
        with add_box("along justify-between"):
            add_text(abbreviate_path(os.path.dirname(self._photos[0].path)), "title")
            add_button("Save my picks", self._context.create_handler(self._save_picks), is_primary=True)
        add_text("Click a photo to pick or unpick it. Saving trains the model, and changes no file.", "faint")
        self._render_picks()
        self._render_all_photos()

    @ui.refreshable_method
    def _render_picks(self) -> None:
        tiles = [_Tile(photo) for photo in self._photos if photo.path in self._selected_paths]
        self._add_section("picks", f"Picks: {len(self._selected_paths):,} of {len(self._photos):,}", tiles)

    @ui.refreshable_method
    def _render_all_photos(self) -> None:
        tiles: list[_Tile] = []
        for burst_id, photos in self._photos_by_burst_id.items():
            if burst_id in self._expanded_burst_ids:
                tiles.extend(_Tile(photo) for photo in photos)
            else:
                best_photo = max(photos, key=lambda photo: (photo.path in self._selected_paths, photo.importance))
                tiles.append(_Tile(best_photo, photo_count=len(photos)))
        self._add_section("all", "All photos, in chronological order", tiles)

    def _add_section(self, section_name: _SectionName, heading: str, tiles: list[_Tile]) -> None:
        page_count = math.ceil(len(tiles) / _TILES_PER_PAGE)
        page_number = min(self._page_numbers[section_name], page_count)
        with add_card(heading) as card:
            card.props(f"data-part={section_name}")
            with add_box("tiles"):
                for tile in tiles[get_page_slice(page_number, _TILES_PER_PAGE)]:
                    self._add_tile(tile)
            add_pagination(page_number, len(tiles), _TILES_PER_PAGE, partial(self._change_page, section_name))

    def _add_tile(self, tile: _Tile) -> None:
        path = tile.photo.path
        file_name = os.path.basename(path)
        is_selected = path in self._selected_paths
        badge_classes = "tag gold" if is_selected else "tag silver"
        with add_box("tile", "button") as button:
            add_thumbnail(self._context, self._rows_by_path[path], is_large=True)
            if tile.is_burst:
                add_text(f"{tile.photo_count} shots", badge_classes)
            elif is_selected:
                add_text("★", badge_classes)
            add_text(file_name, "faint truncate")
        if is_selected:
            button.classes("is-picked")
        if tile.is_burst:
            button.classes("is-burst")
        button.props.update({"aria-pressed": is_selected, "aria-label": escape_unprintable(file_name)})
        button.on("click", partial(self._handle_tile_click, tile))

    def _handle_tile_click(self, tile: _Tile) -> None:
        """Expand a burst, or toggle the selection of a single photo."""
        if tile.is_burst:
            self._expanded_burst_ids.add(tile.photo.duplicate_set_id)
        else:
            self._selected_paths ^= {tile.photo.path}
        self._refresh_sections()

    def _change_page(self, section_name: _SectionName, page_number: int) -> None:
        self._page_numbers[section_name] = page_number
        self._refresh_sections()

    def _refresh_sections(self) -> None:
        self._render_picks.refresh()
        self._render_all_photos.refresh()

    async def _save_picks(self) -> None:
        from ebbtide.adapters.photos import album_review

        context = self._context
        picks = frozenset(self._selected_paths)  # clicks may change the set while it is being saved
        message = await context.call_service(
            album_review.save_picks, context.create_app_context(), list(self._rows_by_path), picks, self._saved_picks
        )
        self._saved_picks = picks
        context.show_notification(message, "positive")
