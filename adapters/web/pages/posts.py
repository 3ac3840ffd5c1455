"""The posts page, which shows a summary of the user's timeline and lets them rate each post."""

from functools import partial
from typing import NamedTuple

from nicegui import ui

from ebbtide.adapters.posts import html_report, ratings, summary
from ebbtide.adapters.posts.summary import PostCard
from ebbtide.adapters.posts.value_source import RATING_SCALE_LABELS, PostRanking, get_posts_state
from ebbtide.adapters.web.pages.components import (
    add_box,
    add_button,
    add_card,
    add_link,
    add_pagination,
    add_text,
    escape_multiline,
    get_page_slice,
)
from ebbtide.adapters.web.pages.context import PageContext
from ebbtide.adapters.web.pages.document_list import add_thumbnail
from ebbtide.engine.errors import BadInput, format_unknown_name
from ebbtide.engine.service.runtime.concurrency import VersionConflictError, add_space_precondition
from ebbtide.engine.space.space import Space

type _RatingsByPostKey = dict[int, int | None]  # None stands for no rating

_SUMMARY_POST_COUNT = 20
_PAGE_SIZE = 40
_UNRATED_METHOD = "unrated"
_TITLES_BY_METHOD = summary.SUMMARY_METHOD_TITLES | {_UNRATED_METHOD: "Posts that you have not rated"}
_NO_POSTS_NOTICE = "Add your archive from X, Mastodon or Facebook under Set up, as a source of the kind posts."


async def build_posts_page(context: PageContext, method: str = "memorable", shuffle: bool = False) -> None:
    if method not in _TITLES_BY_METHOD:
        raise BadInput(format_unknown_name("method", method, _TITLES_BY_METHOD))
    selection = await context.call_service(_select_posts, context, method, shuffle)
    _PostsPage(context, selection, method, shuffle=shuffle)


class _PostSelection(NamedTuple):
    posts: list[PostCard]
    notices: list[str]


def _select_posts(context: PageContext, method: str, shuffle: bool) -> _PostSelection:
    with context.get_space_cache().refresh_and_lock() as view:
        ranking = PostRanking(view.assessment.facts)
        if not ranking.timeline.post_count:
            return _PostSelection(posts=[], notices=[_NO_POSTS_NOTICE])
        if method == _UNRATED_METHOD:
            post_indices = ratings.sample_unrated_posts(ranking, _SUMMARY_POST_COUNT)
            return _PostSelection(summary.build_post_cards(ranking, post_indices), notices=[])
        post_indices, notices = summary.select_summary_posts(ranking, method, _SUMMARY_POST_COUNT, shuffle)
        return _PostSelection(summary.build_post_cards(ranking, post_indices), notices)


class _PostsPage:
    """The constructor adds the content of the page to the current container."""

    def __init__(self, context: PageContext, selection: _PostSelection, method: str, *, shuffle: bool) -> None:
        self._context = context
        self._posts = selection.posts
        self._saved_ratings: _RatingsByPostKey = {post.post_key: post.rating for post in self._posts}
        self._unsaved_ratings: _RatingsByPostKey = {}
        with add_box("stack timeline"):
            self._add_toolbar(method, shuffle=shuffle)
            for notice in selection.notices:
                add_text(notice, "faint")
            self._post_list = add_box("stack")
        self._show_page(1)
        if self._posts:
            with add_box("done along"):
                add_text(f"0 is {RATING_SCALE_LABELS[0]}, 4 {RATING_SCALE_LABELS[-1]}")
                add_button("Save ratings", context.create_handler(self._save_ratings), colour="amber")

    def _add_toolbar(self, method: str, *, shuffle: bool) -> None:
        def apply_options() -> None:
            self._context.navigate_to("/posts", method=method_select.value, shuffle=shuffle_checkbox.value or None)

        with add_box("along"):
            method_select = ui.select(_TITLES_BY_METHOD, value=method, on_change=apply_options)
            method_select.props("outlined dense aria-label=Method").classes("grow")
            shuffle_checkbox = ui.checkbox("Shuffle", value=shuffle, on_change=apply_options).props("dense")
            handler = self._context.create_handler(self._download_summary, _TITLES_BY_METHOD[method])
            add_button("Download", handler).set_enabled(bool(self._posts))

    def _show_page(self, page_number: int) -> None:
        with self._post_list.clear():
            for post in self._posts[get_page_slice(page_number, _PAGE_SIZE)]:
                self._add_post_card(post)
            add_pagination(page_number, len(self._posts), _PAGE_SIZE, self._show_page)

    def _add_post_card(self, post: PostCard) -> None:
        def record_rating() -> None:
            self._unsaved_ratings[post.post_key] = rating_toggle.value

        rating = self._unsaved_ratings.get(post.post_key, self._saved_ratings[post.post_key])
        with add_card():
            add_link(html_report.format_post_date(post), self._context.build_url(f"/document/{post.row}"))
            ui.label(escape_multiline(post.text or post.name)).classes("words whitespace-pre-wrap").props("dir=auto")
            with add_box("pictures"):
                for image in post.images:
                    add_thumbnail(self._context, image.row, is_large=True)
            with add_box("along justify-between"):
                add_text(" · ".join(post.footer_items), "faint")
                rating_toggle = ui.toggle(list(range(len(RATING_SCALE_LABELS))), value=rating, clearable=True)
                rating_toggle.props("unelevated size=13px").on_value_change(record_rating)

    async def _save_ratings(self) -> None:
        """Save the new ratings and retrain the model, unless someone else has since rated one of the same posts."""
        if not self._unsaved_ratings:
            raise BadInput("rate a post first")
        context = self._context
        new_ratings = dict(self._unsaved_ratings)  # clicks may change the original while it is being saved
        expected_ratings = {post_key: self._saved_ratings[post_key] for post_key in new_ratings}
        app_context = add_space_precondition(context.create_app_context(), partial(_require_ratings, expected_ratings))
        message = await context.call_service(
            ratings.save_ratings_and_retrain, app_context, context.space_name, new_ratings
        )
        context.show_notification(message, "positive")
        self._saved_ratings.update(new_ratings)
        for post_key, rating in new_ratings.items():
            if self._unsaved_ratings[post_key] == rating:
                del self._unsaved_ratings[post_key]

    async def _download_summary(self, title: str) -> None:
        html = await self._context.call_service(html_report.render_summary_html, title, self._posts)
        ui.download.content(html.encode(errors="replace"), "posts.html", "text/html")


def _require_ratings(expected_ratings: _RatingsByPostKey, space: Space) -> None:
    """Raise `VersionConflictError` unless the ratings stored in `space` match `expected_ratings`."""
    stored_ratings = get_posts_state(space)["ratings"]
    if any(stored_ratings.get(str(post_key)) != rating for post_key, rating in expected_ratings.items()):
        raise VersionConflictError("the rating of one of these posts")
