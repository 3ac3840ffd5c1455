"""Recognises a publication, such as a law or a price list, however much it sounds like a record."""

from ebbtide.adapters.content.classification.context import Candidate, Context
from ebbtide.adapters.content.classification.phrase_index import Role
from ebbtide.adapters.content.classification.scoring import MIN_TEXT_POINTS, Score, Scorer
from ebbtide.adapters.content.classification.structure import Feature
from ebbtide.adapters.content.classification.table import ContentTable

BOOK_TYPE = "book"
_MIN_BOOK_POINTS = 2.0  # two labels, such as "chapter" and "translated by"
_MIN_IMPERSONAL_GENRE_POINTS = 2.0  # one phrase
_MIN_GENRE_POINTS = 4.0  # a clear title or two phrases
_MIN_CLEAR_GENRE_POINTS = 6.0
_MAX_RECORD_TO_GENRE_RATIO = 2.5
_ARTICLE_TYPE = "article"
_MIN_PUBLICATION_TEXT_POINTS = 1.5
_MIN_OWN_TEXT_POINTS = 1.0
_MIN_PUBLICATION_MARGIN = 3.0
_MAX_TOPIC_POINTS = 2.5
_RECORD_WORDING_WEIGHT = 1.5
_PUBLICATION_POINTS_BY_FEATURE = {
    **dict.fromkeys((Feature.CONTENTS_LIST, Feature.MANY_PAGES), 1.5),
    **dict.fromkeys((Feature.PROSE, Feature.LONG_TEXT, Feature.QUESTIONS, Feature.MARKUP, Feature.CITATIONS), 0.75),
    **dict.fromkeys((Feature.FIRST_PERSON, Feature.MANY_DATES, Feature.MANY_AMOUNTS, Feature.ADDRESS), -1.5),
    Feature.DATELINE: -1.5,
}


def find_genre(scorer: Scorer, record: Candidate, non_records: list[Candidate], context: Context) -> Candidate | None:
    """Return a non-record that announces itself, in a text with too few particulars to contradict it.

    Points cannot decide this, because a text about records can quote any amount of their vocabulary.
    """
    return next((candidate for candidate in non_records if _is_genre(candidate, record, scorer, context)), None)


def is_genre_certain(genre: Candidate, record: Candidate, scorer: Scorer, context: Context) -> bool:
    """Return whether `genre` may override a name: it has a heading and other evidence, and no particulars.

    The heading must be the first one if the text could also be `record`.
    """
    if context.particulars.total_count:
        return False
    if not record.document_type and genre.score.role_points.keys() >= {Role.TITLE, Role.PHRASE}:
        return True
    points = genre.score.points + context.exposition.points
    return scorer.main_title_group == genre.document_type and points >= _MIN_CLEAR_GENRE_POINTS


def is_book(scorer: Scorer, table: ContentTable, context: Context) -> bool:
    """Return whether the text is prose with the parts of a book, whatever its title, and has no wording of a record."""
    if Feature.PROSE not in context.features or context.particulars.total_count:
        return False
    if scorer.score_group(BOOK_TYPE).text_points < _MIN_BOOK_POINTS:
        return False
    return all(Role.PHRASE not in score.role_points for score in _score_records(scorer, table))


def find_publication(
    scorer: Scorer, table: ContentTable, non_records: list[Candidate], context: Context
) -> Candidate | None:
    """Return the kind of publication, if the signs of one clearly outweigh everything that suggests a record.

    Words from the table are required, so that a language that it lacks, or garbled OCR, never qualifies.
    """
    if not _is_impersonal(context):
        return None
    publications = [candidate for candidate in non_records if _overrides_name(candidate, table)]
    article = Candidate(_ARTICLE_TYPE, scorer.score_group(_ARTICLE_TYPE))
    publication = max(publications, key=lambda candidate: candidate.score.text_points, default=article)
    text_points = publication.score.text_points + context.exposition.text_points
    if text_points < _MIN_PUBLICATION_TEXT_POINTS:
        return None
    could_be_letter = Feature.FIRST_PERSON in context.features or Feature.LONG_TEXT not in context.features
    if could_be_letter and publication.score.text_points < _MIN_OWN_TEXT_POINTS:
        return None
    # Conditions or a form may belong to a record, and then have some of a manual's words.
    rival_points = [candidate.score.text_points for candidate in non_records if not _overrides_name(candidate, table)]
    contrary_points = max(
        0.0,
        max(rival_points, default=0.0) - publication.score.text_points,
        *map(_count_specific_points, _score_records(scorer, table)),
    )
    contrary_points += context.formality.text_points / 2
    structure_points = sum(_PUBLICATION_POINTS_BY_FEATURE.get(feature, 0.0) for feature in context.features)
    if text_points + structure_points - contrary_points < _MIN_PUBLICATION_MARGIN:
        return None
    return publication if publication.score.text_points >= _MIN_GENRE_POINTS else article


def _is_impersonal(context: Context) -> bool:
    """Return whether the text has no particular, except the date that a long publication has too."""
    particulars = context.particulars
    is_only_dated = particulars.total_count == 1 and particulars.is_dated and Feature.LONG_TEXT in context.features
    return (not particulars.total_count or is_only_dated) and Feature.BLANKS not in context.features


def _overrides_name(candidate: Candidate, table: ContentTable) -> bool:
    return table.spec.non_records[candidate.document_type].overrides_name


def _count_specific_points(score: Score) -> float:
    """Return the points of a record type, without those that any text on its topic could have."""
    wording_points = score.role_points.get(Role.TITLE, 0.0) + score.role_points.get(Role.PHRASE, 0.0)
    return max(wording_points * _RECORD_WORDING_WEIGHT, score.text_points - _MAX_TOPIC_POINTS)


def _score_records(scorer: Scorer, table: ContentTable) -> list[Score]:
    return [scorer.score_group(name) for name in table.record_types if scorer.has_matches(name)]


def _is_genre(candidate: Candidate, record: Candidate, scorer: Scorer, context: Context) -> bool:
    if Feature.LOG_LINES in candidate.score.features:
        return True
    if candidate.score.has_contrary_features:
        return False
    phrase_points = candidate.score.role_points.get(Role.PHRASE, 0.0)
    title_points = candidate.score.role_points.get(Role.TITLE, 0.0)
    points = phrase_points + title_points
    strong_count = context.particulars.strong_count
    if title_points <= MIN_TEXT_POINTS and record.score.points > points * _MAX_RECORD_TO_GENRE_RATIO:
        return False  # the notes on a tax form
    if Role.TITLE in record.score.role_points and scorer.main_title_group != candidate.document_type:
        max_strong_count = 1 if points >= _MIN_CLEAR_GENRE_POINTS else 0
        return phrase_points > 0 and points >= _MIN_GENRE_POINTS and strong_count <= max_strong_count
    if strong_count:
        return points >= _MIN_GENRE_POINTS and strong_count == 1
    return points >= _MIN_IMPERSONAL_GENRE_POINTS
