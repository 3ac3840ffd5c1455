"""The rating page, on which the user rates documents of a past week in order to score the ranking methods."""

from nicegui import ui

from ebbtide.adapters.display_text import abbreviate_path
from ebbtide.adapters.web.pages.components import add_box, add_button, add_card, add_meter, add_text
from ebbtide.adapters.web.pages.context import PageContext
from ebbtide.engine.errors import BadInput
from ebbtide.engine.formatting import format_count, format_percent
from ebbtide.engine.service.evaluation.rating_rounds import (
    RATING_SCALE,
    RatingCollector,
    RatingRound,
    compute_method_scores,
)

_MAX_DISPLAYED_METHODS = 8
_INTRODUCTION = (
    "A round asks what you would have done with five documents in a past week. Your ratings change no decision."
)


async def build_rating_page(context: PageContext) -> None:
    await _RatingPage(context).show_scores()


class _RatingPage:
    def __init__(self, context: PageContext) -> None:
        self._context = context
        self._collector: RatingCollector | None = None
        with add_box("columns"):
            with add_card("Compare the buoyancy models with your own ratings") as round_card:
                add_text(_INTRODUCTION)
                start_button = add_button("Start a round", context.create_handler(self._start_round), is_primary=True)
                start_button.classes("self-start")
            self._round_card = round_card
            self._scores_card = add_box("card", "section")

    async def show_scores(self) -> None:
        context = self._context
        scores = await context.call_service(compute_method_scores, context.create_app_context(), context.space_name)
        round_count = scores[0].rounds if scores else 0
        with self._scores_card.clear():
            add_text(f"Model scores after {format_count(round_count, 'round')}", "heading")
            if not scores:
                add_text("A round counts only if its ratings are not all equal.", "faint")
            with add_box("facts"):
                for score in scores[:_MAX_DISPLAYED_METHODS]:
                    add_text(str(score.method))
                    with add_box():
                        add_text(f"agrees in {format_percent(score.agreement)} of pairs", "faint")
                        add_meter(score.agreement)

    def _get_or_create_collector(self) -> RatingCollector:
        """Return the collector. The first call loads the history of the space, so make it in a thread."""
        if self._collector is None:
            self._collector = RatingCollector(self._context.create_app_context(), self._context.space_name)
        return self._collector

    async def _start_round(self) -> None:
        context = self._context
        rating_round = await context.call_service(lambda: self._get_or_create_collector().sample_round())
        radios = []
        with self._round_card.clear():
            add_text(f"Documents from {rating_round.week_description}", "heading")
            add_text("What would you have done with these documents?")
            for document_id, name in zip(rating_round.ids, rating_round.names, strict=True):
                with add_box():
                    add_text(name, "words font-medium")
                    add_text(abbreviate_path(document_id), "faint")
                    radio = ui.radio(dict(enumerate(RATING_SCALE, start=1)))
                    radio.props("inline dense size=xs").classes("mt-1")
                    radios.append(radio)
            with add_box("along"):
                add_button("Save", context.create_handler(self._save_round, rating_round, radios), is_primary=True)
                add_button("I don't remember", context.create_handler(self._start_round))

    async def _save_round(self, rating_round: RatingRound, radios: list[ui.radio]) -> None:
        """Save the ratings in `radios`, start the next round and update the scores."""
        ratings = [radio.value for radio in radios]
        if not all(ratings):
            raise BadInput("rate all five, or skip this week")
        await self._context.call_service(self._get_or_create_collector().save_ratings, rating_round, ratings)
        await self._start_round()
        await self.show_scores()
