"""Derives the type, date, duplicates and text coverage of each document, as a search uses them."""

import time

import numpy as np

from ebbtide.engine.service.content.analyzer import get_analyzer
from ebbtide.engine.service.content.snapshot import ContentSnapshot
from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.columns import FloatColumn, IntColumn, Mask
from ebbtide.engine.space.content_state import ContentStatus, TextState
from ebbtide.engine.space.facts import Facts
from ebbtide.engine.space.schema import STATE_ARCHIVED, STATE_TRASHED
from ebbtide.engine.store.search_attributes import SearchAttributes, TextCoverage


def compute_attributes(facts: Facts, snapshot: ContentSnapshot) -> SearchAttributes:
    """Return the attributes of all things. The `type` column of `facts` must already be filled."""
    is_document = facts.document_mask & ~facts.deleted_mask
    coverages = _compute_coverages(facts, snapshot, is_document)
    content_keys: IntColumn = np.nan_to_num(snapshot.keys).astype(int) * is_document
    # A changed file keeps its previous text until it has been read again.
    has_text = snapshot.text_states.isin(TextState.STORED) & (coverages != TextCoverage.WITHHELD)
    digest_codes = facts.space.get_text_column(internal_fields.DIGEST).codes * is_document
    types = facts.get_text_column("type")
    return SearchAttributes.from_columns(
        list(types.dictionary.values),
        date=_compute_dates(facts),
        text_key=content_keys * has_text,
        duplicate_group=_group_duplicates(digest_codes, content_keys * snapshot.is_current),
        type_code=types.codes,
        coverage=coverages,
        copy_rank=_rank_copies(facts),
    )


def _compute_dates(facts: Facts) -> FloatColumn:
    """Return `created`, which is the date that a document states if it has one. A future date is not used."""
    created_times = facts.get_numeric_column("created")
    return np.where(created_times > time.time(), facts.get_numeric_column("modified"), created_times)


def _rank_copies(facts: Facts) -> IntColumn:
    """Return 0 for a present original, 1 for a present duplicate, 2 for an archived file and 3 for a trashed one."""
    states = facts.space.get_text_column(internal_fields.STATE)
    is_duplicate = np.zeros(facts.row_count, bool)
    is_duplicate[facts.get_edges("duplicate_of").source] = True
    return np.select([states.isin(STATE_TRASHED), states.isin(STATE_ARCHIVED), is_duplicate], [3, 2, 1])


def _compute_coverages(facts: Facts, snapshot: ContentSnapshot, is_document: Mask) -> IntColumn:
    """Return the `TextCoverage` of each thing."""
    statuses = facts.space.get_text_column(internal_fields.CONTENT_STATUS)
    coverages = np.full(facts.row_count, TextCoverage.COMPLETE, np.int8)
    coverages[statuses.isin(ContentStatus.NEEDS_OCR)] = TextCoverage.NEEDS_OCR
    coverages[statuses.isin(ContentStatus.FAILED)] = TextCoverage.FAILED

    changed_rows = np.flatnonzero(is_document & facts.on_disk_mask & ~snapshot.is_current)
    formats = snapshot.get_formats(changed_rows)
    coverages[changed_rows] = np.where(formats.codes == 0, TextCoverage.COMPLETE, TextCoverage.PENDING)
    coverages[changed_rows[formats.isin(*get_analyzer().image_formats)]] = TextCoverage.PENDING_PICTURE
    coverages[statuses.isin(ContentStatus.UNREADABLE)] = TextCoverage.UNREADABLE

    document_rows = np.flatnonzero(is_document)
    coverages[document_rows[snapshot.privacy.mask_withheld(document_rows)]] = TextCoverage.WITHHELD
    coverages[~is_document] = TextCoverage.NOT_A_DOCUMENT
    return coverages


def _group_duplicates(digest_codes: IntColumn, content_keys: IntColumn) -> IntColumn:
    """Return a number for each thing that is equal for things with the same digest or key, and 0 for a unique thing.

    A scan computes digests only among the present files of equal size, and only a readable file has a content key.
    """
    # A file without a digest, such as an archived one, takes that of a file with the same key.
    has_both = (digest_codes != 0) & (content_keys != 0)
    digest_codes_by_key: IntColumn = np.zeros(content_keys.max(initial=0) + 1, int)
    digest_codes_by_key[content_keys[has_both]] = digest_codes[has_both]
    groups: IntColumn = np.where(digest_codes != 0, digest_codes, digest_codes_by_key[content_keys])
    has_only_key = (groups == 0) & (content_keys != 0)
    groups[has_only_key] = content_keys[has_only_key] + digest_codes.max(initial=0)
    is_repeated = np.bincount(groups)[groups] > 1
    return np.where(is_repeated, groups, 0)
