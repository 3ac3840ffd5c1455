"""Decides from the scores of all types whether a text is a record, something else, or unknown."""

from dataclasses import dataclass
from datetime import date
from enum import StrEnum

from ebbtide.adapters.content.classification.context import Candidate, Context
from ebbtide.adapters.content.classification.date_parsing import find_dates
from ebbtide.adapters.content.classification.date_selection import DateRank, select_document_date
from ebbtide.adapters.content.classification.eligibility import (
    GENERIC_ROLES,
    MIN_SHORT_RECORD_POINTS,
    get_min_record_points,
    is_eligible,
    meets_requirement,
)
from ebbtide.adapters.content.classification.excerpt import Excerpt
from ebbtide.adapters.content.classification.genres import (
    BOOK_TYPE,
    find_genre,
    find_publication,
    is_book,
    is_genre_certain,
)
from ebbtide.adapters.content.classification.particulars import count_particulars
from ebbtide.adapters.content.classification.phrase_index import Role
from ebbtide.adapters.content.classification.scoring import MIN_TEXT_POINTS, Score, Scorer
from ebbtide.adapters.content.classification.structure import Feature
from ebbtide.adapters.content.classification.table import (
    ANY_NON_RECORD_GROUP,
    ANY_RECORD_GROUP,
    ContentTable,
)

_SHORT_TEXT_CHARACTERS = 1200  # a receipt or a card has room for few cues
_MIN_OVERRIDE_MARGIN = 3.0  # overriding a name can remove protection, so a close result is SILENT
_RUNNER_UP_WEIGHT = 0.5  # a text that is partly a manual and partly source code is even less likely to be a record
_MAX_SHARED_RECORD_POINTS = 1.5
_MAX_SHARED_NON_RECORD_POINTS = 6.0
_MAX_FORMALITY_POINTS = 5.0
_UNFILLED_FEATURES = frozenset({Feature.PLACEHOLDERS, Feature.BLANKS})


class Verdict(StrEnum):
    RECORD = "record"
    NOT_A_RECORD = "not-a-record"  # overrides the file's name
    SILENT = "silent"  # the file's name decides


@dataclass(frozen=True, slots=True)
class Classification:
    """What a text says about its document.

    Attributes:
        document_type: A key under `records` or `non_records` in the table, or "" if `verdict` is SILENT.
        evidence: Short descriptions of the cues. They quote the table, never the document.
        document_date: The date of issue or signature. It is None if it is uncertain, or the document is NOT_A_RECORD.
    """

    document_type: str
    verdict: Verdict
    evidence: tuple[str, ...]
    document_date: date | None


_NO_CANDIDATE = Candidate("", Score(0.0, {}, {}, [], has_contrary_features=False))


def classify_text(
    text: str, table: ContentTable, page_count: int | None = None, *, today: date | None = None
) -> Classification:
    """Classify a document by the start and the end of its `text`. A date after `today` is never returned."""
    today = today or date.today()
    excerpt = Excerpt(text)
    matches = table.phrase_index.find_matches(excerpt)
    dates = find_dates(excerpt, table.month_numbers, today)
    features, language = table.structure_detector.detect_structure(excerpt, len(dates), page_count, len(text))
    scorer = Scorer(excerpt, matches, features, table)
    formality = scorer.score_group(ANY_RECORD_GROUP)
    exposition = scorer.score_group(ANY_NON_RECORD_GROUP)
    own_date = select_document_date(excerpt, dates, matches, language, DateRank.DATELINE, today)
    particulars = count_particulars(features, formality, has_own_date=own_date is not None)
    is_short = len(excerpt.text) < _SHORT_TEXT_CHARACTERS
    context = Context(features, formality, exposition, particulars, is_short)
    record = _find_best_record(scorer, table, context)
    non_records = _rank_non_records(scorer, features, table, record)
    verdict, (document_type, score) = _compare_candidates(record, non_records, context)
    if verdict is not Verdict.NOT_A_RECORD and (genre := find_genre(scorer, record, non_records, context)):
        verdict = Verdict.NOT_A_RECORD if is_genre_certain(genre, record, scorer, context) else Verdict.SILENT
        document_type, score = genre

    if verdict is Verdict.NOT_A_RECORD and table.spec.non_records[document_type].overrides_name:
        return _build_non_record_result(Candidate(document_type, score), context)
    if verdict is Verdict.RECORD:
        document_date = select_document_date(excerpt, dates, matches, language, DateRank.UNLABELLED, today)
        return Classification(document_type, verdict, tuple(score.format_evidence()), document_date)
    if not record.document_type and is_book(scorer, table, context):
        evidence = scorer.score_group(BOOK_TYPE).format_evidence()
        return Classification(BOOK_TYPE, Verdict.NOT_A_RECORD, tuple(evidence), document_date=None)
    is_contested = record.score.points >= MIN_SHORT_RECORD_POINTS
    if not is_contested and (publication := find_publication(scorer, table, non_records, context)):
        return _build_non_record_result(publication, context)
    min_rank = DateRank.DATELINE if Role.PHRASE in formality.role_points else DateRank.ISSUE  # a letter has a dateline
    return Classification(
        "", Verdict.SILENT, (), select_document_date(excerpt, dates, matches, language, min_rank, today)
    )


def _build_non_record_result(candidate: Candidate, context: Context) -> Classification:
    explanatory_lines = [f"explanatory {line}" for line in context.exposition.format_phrases()]
    evidence = (*candidate.score.format_evidence(), *explanatory_lines)
    return Classification(candidate.document_type, Verdict.NOT_A_RECORD, evidence, document_date=None)


def _find_best_record(scorer: Scorer, table: ContentTable, context: Context) -> Candidate:
    """Return the eligible record type with the most points. On a tie, the one that the table lists first wins."""
    specs = table.spec.records
    is_impersonal = not context.particulars.total_count and Feature.MANY_AMOUNTS not in context.features
    names = [name for name in specs if scorer.can_reach_minimum(name, context.min_text_points)]
    candidates = [Candidate(name, scorer.score_group(name, is_impersonal=is_impersonal)) for name in names]
    eligible_candidates = [
        candidate for candidate in candidates if is_eligible(candidate.score, specs[candidate.document_type], context)
    ]
    return max(eligible_candidates, key=_get_points, default=_NO_CANDIDATE)


def _rank_non_records(
    scorer: Scorer, features: frozenset[Feature], table: ContentTable, record: Candidate
) -> list[Candidate]:
    """Return the types that compete with `record`, the most likely one first."""
    is_plausible = record.score.points >= MIN_SHORT_RECORD_POINTS or Role.PHRASE in record.score.role_points
    marker_features = features & {*_UNFILLED_FEATURES, Feature.LOG_LINES}
    similar_types = table.spec.records[record.document_type].resembles if is_plausible else []
    candidates = [
        Candidate(name, scorer.score_group(name))
        for name, type_spec in table.spec.non_records.items()
        if name not in similar_types
        and not (record.document_type in type_spec.refuted_by and Role.PHRASE in record.score.role_points)
        and (scorer.has_matches(name) or not marker_features.isdisjoint(type_spec.structure))
        and meets_requirement(type_spec, features)
    ]
    candidates.sort(key=_get_points, reverse=True)
    # A manual begins with its licence, so a type that has a title goes before one that has only more points.
    return sorted(candidates, key=lambda candidate: candidate.score.role_points.get(Role.TITLE, 0) < MIN_TEXT_POINTS)


def _compare_candidates(record: Candidate, non_records: list[Candidate], context: Context) -> tuple[Verdict, Candidate]:
    """Return the result and the candidate that it rests on."""
    formality = context.formality
    if record.document_type and (unfilled := next(filter(_is_unfilled, non_records), None)):
        return Verdict.NOT_A_RECORD, unfilled  # it has all the wording of a record, so it cannot win by points
    non_record, runner_up, *_ = [*non_records, _NO_CANDIDATE, _NO_CANDIDATE]
    record_points = record.score.points + min(formality.points / 2, _MAX_SHARED_RECORD_POINTS)
    contrary_points = non_record.score.points + min(context.exposition.points, _MAX_SHARED_NON_RECORD_POINTS)
    if record.score.role_points.get(Role.TITLE, 0) <= MIN_TEXT_POINTS:  # a clear title tolerates explanatory notes
        contrary_points += runner_up.score.points * _RUNNER_UP_WEIGHT
    has_other_title = non_record.score.role_points.get(Role.TITLE, 0) > MIN_TEXT_POINTS
    # A price list has the columns of an invoice, and only its title tells them apart.
    is_lookalike = has_other_title and not context.is_personal and record.score.role_points.keys() <= GENERIC_ROLES
    is_sufficient = record_points >= get_min_record_points(record.score, context)
    if is_sufficient and record_points > contrary_points and not is_lookalike:
        return Verdict.RECORD, record
    # A salutation or a customer number suggests a record that the table does not know.
    unknown_record_points = MIN_TEXT_POINTS + min(formality.points, _MAX_FORMALITY_POINTS)
    margin = contrary_points - max(record_points, unknown_record_points)
    if non_record.score.points >= MIN_TEXT_POINTS and margin >= _MIN_OVERRIDE_MARGIN and not context.is_personal:
        return Verdict.NOT_A_RECORD, non_record
    return Verdict.SILENT, _NO_CANDIDATE


def _get_points(candidate: Candidate) -> float:
    return candidate.score.points


def _is_unfilled(candidate: Candidate) -> bool:
    return not _UNFILLED_FEATURES.isdisjoint(candidate.score.features)
