"""Represents a user's labels as synthetic rules, whose proposals win over every rule outside the legal layer."""

from collections.abc import Iterator
from functools import cache

from ebbtide.engine.errors import SourceLocation
from ebbtide.engine.policy.ast import ALWAYS_TRUE
from ebbtide.engine.policy.rules import LABEL_LAYER, Rule
from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.columns import Mask
from ebbtide.engine.space.facts import Facts
from ebbtide.engine.space.schema import DOCUMENT_KINDS, VALUES_BY_SLOT


def iter_label_rules(facts: Facts, slot: str) -> Iterator[tuple[Rule, Mask]]:
    """Yield a rule for each label value in use for `slot`, with the mask of the things that have that label."""
    label_field = internal_fields.LABEL_FIELDS_BY_SLOT[slot]
    if label_field not in facts.space.fields:
        return
    labels = facts.space.get_text_column(label_field)
    for code, label in enumerate(labels.dictionary.values):
        if not label:
            continue
        labelled_mask = (labels.codes == code) & ~facts.deleted_mask
        if labelled_mask.any():
            proposed_value = VALUES_BY_SLOT[slot].index(label) if slot in VALUES_BY_SLOT else int(label)
            yield _get_label_rule(slot, proposed_value), labelled_mask


@cache
def _get_label_rule(slot: str, proposed_value: int) -> Rule:
    """Return the same instance for the same arguments, because rules are compared by identity."""
    return Rule(
        name=LABEL_LAYER,
        location=SourceLocation(file="", line=0, column=0),
        rule_set_name=LABEL_LAYER,
        layer=LABEL_LAYER,
        is_shipped=False,
        subject_kinds=DOCUMENT_KINDS,
        condition=ALWAYS_TRUE,
        proposed_values={slot: proposed_value},
        marks=(),
        min_forbidden_harm=None,
        priority=0,
        rationale="",
    )
