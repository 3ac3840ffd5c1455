"""Determines which files a recently used file needs."""

from enum import IntEnum

import numpy as np

from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.columns import DictionaryColumn, Mask, ValueDictionary
from ebbtide.engine.space.facts import Facts
from ebbtide.engine.space.paths import mask_descendants
from ebbtide.engine.space.relations import Edges
from ebbtide.engine.space.schema import DIRECTORY_SOURCE, FILE_REFERENCE_RELATION, SECONDS_PER_DAY

RECENT_USE_SECONDS = 90 * SECONDS_PER_DAY


class ReferrerKind(IntEnum):
    """Values of the field `_referrer`, which is unset for files that are never searched for references."""

    PACKAGE = 1  # a PDF or an archive; if it cannot be read, it is assumed to need no other file
    PROJECT = 2


def mask_active_referrers(facts: Facts) -> Mask:
    """Return a mask of the files that were used recently, or that such a file refers to, directly or not."""
    return _get_reference_edges(facts).mask_reachable(_mask_recently_used(facts)) & facts.present_document_mask


def list_reference_reasons(facts: Facts) -> DictionaryColumn | None:
    """Return for each thing why a recently used file needs it, or None if nothing is needed."""
    edges = _get_reference_edges(facts)
    unreadable_scopes = facts.space.get_text_column(internal_fields.UNREADABLE_SCOPE)
    if not len(edges.source) and not unreadable_scopes.codes.any():
        return None
    is_active = mask_active_referrers(facts)
    reasons = DictionaryColumn(np.zeros(facts.row_count, np.int32), ValueDictionary())

    unreadable_rows = np.flatnonzero(is_active & (unreadable_scopes.codes != 0))
    rows_by_scope = dict(zip(unreadable_scopes.decode(unreadable_rows), unreadable_rows.tolist(), strict=True))
    for scope, row in rows_by_scope.items():
        reason = f"possibly needed by {facts.ids[row]}, which is in use and cannot be read"
        reasons.codes[mask_descendants(facts.ids, [scope])] = reasons.dictionary.get_or_create_code(reason)

    is_active_edge = is_active[edges.source]
    referrer_rows, referrer_indices = np.unique(edges.source[is_active_edge], return_inverse=True)
    reason_texts = [f"referenced by {path}, which is in use" for path in facts.space.ids.decode(referrer_rows)]
    target_rows = edges.target[is_active_edge]
    reasons.codes[target_rows] = reasons.dictionary.get_or_create_codes(reason_texts)[referrer_indices]
    if not facts.present_document_mask[target_rows].all():
        # A reference to a directory applies to all of its members.
        directory_codes = np.where(facts.present_document_mask, 0, reasons.codes).astype(float)
        inherited_codes = facts.get_edges("members").propagate_max(directory_codes).astype(np.int32)
        np.copyto(reasons.codes, inherited_codes, where=reasons.codes == 0)
    return reasons


def _mask_recently_used(facts: Facts) -> Mask:
    return facts.present_document_mask & (facts.now - facts.last_use_times < RECENT_USE_SECONDS)


def _get_reference_edges(facts: Facts) -> Edges:
    """Return the references from present documents to present documents or to other things on disk.

    Unlike `facts.get_edges`, this reflects a search that ran after `facts` was created.
    """
    space = facts.space
    if FILE_REFERENCE_RELATION not in space.relation_names.codes_by_value:
        return Edges(np.zeros(0, int), np.zeros(0, int), np.zeros(0), facts.row_count)
    relations = space.relations.select_rows(space.find_active_relation_rows(FILE_REFERENCE_RELATION, DIRECTORY_SOURCE))
    is_present = (
        facts.present_document_mask[relations.source]
        & (facts.present_document_mask | facts.on_disk_mask)[relations.target]
    )
    return Edges(relations.source[is_present], relations.target[is_present], np.zeros(0), facts.row_count)
