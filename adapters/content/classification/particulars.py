"""Measures how clearly a text concerns a particular person or transaction.

A law, a price list or an exercise can have all the vocabulary of a record, but it has few particulars.
"""

from typing import NamedTuple

from ebbtide.adapters.content.classification.phrase_index import Role
from ebbtide.adapters.content.classification.scoring import CONCLUSIVE_FEATURES, Score
from ebbtide.adapters.content.classification.structure import Feature


class Particulars(NamedTuple):
    """How many kinds of particulars a text has.

    Attributes:
        strong_count: Omits those that a publication has too: a person within a sentence, and a security.
    """

    total_count: int
    strong_count: int
    is_dated: bool


def count_particulars(features: frozenset[Feature], formality: Score, *, has_own_date: bool) -> Particulars:
    """Count the kinds of particulars. `formality` is the score of the table's `any_record`."""
    is_dated = has_own_date or Feature.TIMESTAMP in features
    strong_flags = (
        is_dated,
        Feature.PARTY in features,
        Feature.REFERENCE_NUMBER in features or Feature.TAXPAYER_ID in features,
        Feature.REFERENCE_NUMBER in features and Role.KEY_FIELD in formality.role_points,
        Feature.IBAN in features or Feature.CARD_NUMBER in features,
        Role.PHRASE in formality.role_points,
        not features.isdisjoint(CONCLUSIVE_FEATURES),
    )
    weak_flags = (Feature.PERSON in features and Feature.PARTY not in features, Feature.ISIN in features)
    return Particulars(sum(strong_flags) + sum(weak_flags), sum(strong_flags), is_dated)
