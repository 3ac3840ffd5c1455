"""Decides whether a record type has the kind and the amount of evidence that a record needs."""

import math

from ebbtide.adapters.content.classification.context import Context
from ebbtide.adapters.content.classification.phrase_index import Role
from ebbtide.adapters.content.classification.scoring import CONCLUSIVE_FEATURES, Score
from ebbtide.adapters.content.classification.structure import Feature
from ebbtide.adapters.content.classification.table import (
    RecordSpec,
    TypeSpec,
)

MIN_SHORT_RECORD_POINTS = 5.0
GENERIC_ROLES = frozenset({Role.FIELD, Role.TERM})
_MIN_RECORD_POINTS = 6.0
_MIN_TITLED_POINTS = 4.5  # a clear title and one feature
_MIN_SPECIFIC_POINTS = 2.0
_MIN_IMPERSONAL_POINTS = 4.0
_UNMISTAKABLE_POINTS = 7.0  # waives `requires`, since OCR can garble every amount and date
_MAX_PARTICULAR_POINTS = 2
_PARTICULAR_FEATURES = frozenset({Feature.ADDRESS, Feature.IDENTIFIERS, Feature.IBAN, Feature.ISIN, Feature.DATELINE})


def get_min_record_points(score: Score, context: Context) -> float:
    if not context.is_short:
        has_title_only = score.role_points.keys() == {Role.TITLE} and CONCLUSIVE_FEATURES.isdisjoint(score.features)
        return math.inf if has_title_only else _MIN_RECORD_POINTS  # a whole page without another word of the type
    if score.role_points.keys() <= GENERIC_ROLES and Feature.DATES not in context.features:
        return _MIN_RECORD_POINTS  # a plain table
    min_points = MIN_SHORT_RECORD_POINTS - min(context.particulars.total_count, _MAX_PARTICULAR_POINTS)
    return min(min_points, _MIN_TITLED_POINTS) if Role.TITLE in score.role_points else min_points


def meets_requirement(type_spec: TypeSpec, features: frozenset[Feature]) -> bool:
    return not type_spec.requires or not features.isdisjoint(type_spec.requires)


def is_eligible(score: Score, type_spec: RecordSpec, context: Context) -> bool:
    """Return whether a record type has evidence other than its topic and its structure."""
    features = context.features
    if not CONCLUSIVE_FEATURES.isdisjoint(score.features):
        return True
    specific_points = score.text_points - score.role_points.get(Role.TERM, 0.0)
    is_topic_sufficient = context.is_short and context.particulars.total_count > _MAX_PARTICULAR_POINTS
    if score.text_points < context.min_text_points or not (specific_points or is_topic_sufficient):
        return False
    if not _has_values(score, type_spec, context):
        return False
    if score.has_contrary_features and score.role_points.keys() <= GENERIC_ROLES:
        return False
    is_titled_and_personal = context.is_short and context.is_personal and Role.TITLE in score.role_points
    could_be_article = Feature.PROSE in features and not (is_topic_sufficient or is_titled_and_personal)
    if could_be_article and not _is_record_in_prose(score, features, context.formality):
        return False
    is_unmistakable = score.text_points >= _UNMISTAKABLE_POINTS and not score.has_contrary_features
    return is_unmistakable or meets_requirement(type_spec, features)


def _has_values(score: Score, type_spec: RecordSpec, context: Context) -> bool:
    """Tell a completed record from a blank form, a menu or a tariff, which has the same labels."""
    if context.particulars.total_count or not type_spec.requires_if_impersonal:
        return True
    if context.features.isdisjoint(type_spec.requires_if_impersonal):
        return False
    label_points = score.role_points.get(Role.KEY_FIELD, 0.0) + score.role_points.get(Role.FIELD, 0.0)
    has_only_common_labels = score.role_points.keys() <= GENERIC_ROLES
    if not has_only_common_labels or Feature.MANY_DATES in context.features:
        return True
    return Feature.DATES in context.features and label_points >= _MIN_IMPERSONAL_POINTS


def _is_record_in_prose(score: Score, features: frozenset[Feature], formality: Score) -> bool:
    """Tell a record that is written in sentences from an article, which has the same heading, terms and field names.

    The record concerns somebody in particular, or else it has much wording that an article would not use.
    """
    title_points = score.role_points.get(Role.TITLE, 0.0)
    phrase_points = score.role_points.get(Role.PHRASE, 0.0)
    has_salutation = Role.PHRASE in formality.role_points
    has_particulars = Feature.DATES in features and not features.isdisjoint(_PARTICULAR_FEATURES)
    if has_salutation and has_particulars:
        return True
    if has_salutation or has_particulars:
        return score.text_points - title_points - score.role_points.get(Role.TERM, 0.0) >= _MIN_SPECIFIC_POINTS
    has_layout = Feature.DATES in features or title_points > 0 or Role.FIELD in score.role_points
    min_points = _MIN_IMPERSONAL_POINTS if has_layout else 2 * _MIN_IMPERSONAL_POINTS
    return phrase_points > 0 and phrase_points + title_points >= min_points
