"""Sets and lists the labels with which users correct decisions. No later assessment changes a label."""

import os
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from ebbtide.engine.errors import BadInput, format_unknown_name
from ebbtide.engine.formatting import format_count, format_timestamp
from ebbtide.engine.service.content.analyzer import get_analyzer
from ebbtide.engine.service.content.updater import ContentUpdater
from ebbtide.engine.service.execution import executor
from ebbtide.engine.service.filesystem import get_file_system
from ebbtide.engine.service.notices import Notice, Remedy
from ebbtide.engine.service.runtime.app_context import AppContext
from ebbtide.engine.service.runtime.concurrency import VersionConflictError
from ebbtide.engine.service.runtime.session import PlanOptions, Session, load_space_settings
from ebbtide.engine.settings import load_name_table
from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.columns import DictionaryColumn, Mask, RowIndices
from ebbtide.engine.space.facts import Facts
from ebbtide.engine.space.paths import mask_descendants
from ebbtide.engine.space.space import Space

TYPE_SLOT = "type"  # A label states the type like a slot, although no rule can set it.
_LABEL_FIELDS = internal_fields.LABEL_FIELDS_BY_SLOT | {TYPE_SLOT: internal_fields.LABEL_TYPE}


@dataclass(frozen=True)
class DocumentLabel:
    """The label of one document. The field names are JSON keys."""

    id: str
    slots: dict[str, str]
    time: str | None
    reason: str


@dataclass(frozen=True)
class LabelVersion:
    """The label of the thing at `row` when it was read, for detecting a concurrent change."""

    row: int
    slots: dict[str, str]
    reason: str


def get_label_version(space: Space, row: int) -> LabelVersion:
    slots = _read_slot_values(_get_label_columns(space), row)
    return LabelVersion(row, slots, space.get_text_column(internal_fields.LABEL_REASON)[row])


def set_labels(
    app_context: AppContext,
    space_name: str,
    ids: Sequence[str],
    slots: Mapping[str, str] | None,
    reason: str | None = None,
    expected: LabelVersion | None = None,
) -> list[DocumentLabel]:
    """Rescan the space, set or remove the labels of documents, and return the resulting labels.

    Args:
        app_context: The application context. It receives a message for each value that does not take effect.
        space_name: The space that contains the documents.
        ids: The documents to label. A directory or collection selects the documents that it contains now.
        slots: The values to set by slot, or for `TYPE_SLOT`. If it is None or empty, the labels are removed.
        reason: The reason to record. If it is None, a label that is not removed keeps its reason.
        expected: If provided, `ids` must name that one document, and its label must be unchanged.

    Raises:
        BadInput: One of `ids` is unknown or selects no document, or the type is unknown.
        VersionConflictError: The document or its label differs from `expected`.
    """
    slots = slots or {}
    with executor.open_write_session(app_context, space_name) as session:
        if document_type := slots.get(TYPE_SLOT):
            _validate_type(session, document_type)
        session.rescan_and_save()
        if expected:
            _require_version(session, ids, expected)
        now = time.time()
        rows = _resolve_document_rows(session, ids)
        _write_label_fields(session.space, rows, slots, reason, now)
        if internal_fields.LABEL_TYPE in session.space.fields:
            with suppress(BadInput):  # Invalid settings only postpone this to the next plan.
                _apply_type_labels(session)
        label_summary = ", ".join(value for value in slots.values() if value)
        session.save_user_decision("label", label_summary, rows)
    if slots:
        with suppress(BadInput):  # The labels are saved, so invalid settings must not fail the command.
            _report_ineffective_values(session, rows, slots)
    return _read_labels(session.space, rows)


def _validate_type(session: Session, document_type: str) -> None:
    """Raise `BadInput` unless a table or a thing in the space has `document_type`."""
    find_override_file = session.app_context.state_directory.find_override_file
    valid_types = {*load_name_table(find_override_file("names")).type, *session.space.get_text_column("type").decode()}
    if document_type not in valid_types:
        valid_types.update(get_analyzer().list_types(find_override_file("content")))
    if document_type not in valid_types:
        raise BadInput(format_unknown_name("type", document_type, sorted(valid_types - {""})))


def _apply_type_labels(session: Session) -> None:
    """Withhold the text of the documents that are labelled as secrets, and learn from the other labels."""
    settings = load_space_settings(session.app_context, session.space_name, PlanOptions())
    ContentUpdater(session, settings).update_derived_fields(budget_seconds=None)


def _require_version(session: Session, ids: Sequence[str], expected: LabelVersion) -> None:
    """Raise `VersionConflictError` unless `ids` names only the document of `expected`, and its label is unchanged."""
    if [session.find_row(id_) for id_ in ids] != [expected.row]:
        raise VersionConflictError("the name of this document")
    if get_label_version(session.space, expected.row) != expected:
        raise VersionConflictError("the label of this document")


def _write_label_fields(
    space: Space, rows: RowIndices, slots: Mapping[str, str], reason: str | None, now: float
) -> None:
    """Set the label fields of `rows`, or clear them if `slots` is empty."""
    values_by_slot = slots or dict.fromkeys(_LABEL_FIELDS, "")
    for slot, value in values_by_slot.items():
        space.set_field(_LABEL_FIELDS[slot], rows, value, now)
    space.set_field(internal_fields.LABEL_TIME, rows, np.full(len(rows), now), now)
    if reason is not None or not slots:
        space.set_field(internal_fields.LABEL_REASON, rows, reason or "", now)


def _report_ineffective_values(session: Session, rows: RowIndices, slots: Mapping[str, str]) -> None:
    """Assess the space, and send a message for each value in `slots` that is overridden for any of `rows`."""
    app_context = session.app_context
    settings = load_space_settings(app_context, session.space_name, PlanOptions())
    decisions = session.assess_space(settings).build_decisions(rows)
    for slot, value in slots.items():
        overridden_ids = [decision.id for decision in decisions if value and str(getattr(decision, slot)) != value]
        if overridden_ids:
            message = f"The {slot} {value} does not take effect for {format_count(len(overridden_ids), 'document')}"
            notice = Notice(message, Remedy.EXPLAIN_DOCUMENT, overridden_ids[0])
            app_context.on_message(app_context.format_notice(notice))


def list_labels(app_context: AppContext, space_name: str, ids: Sequence[str] = ()) -> list[DocumentLabel]:
    """Return the labels of the documents that `ids` select, or all labels if `ids` is empty."""
    session = executor.open_read_session(app_context, space_name)
    if ids:
        rows = _resolve_document_rows(session, ids)
    else:
        has_label_time = ~np.isnan(session.space.get_numeric_column(internal_fields.LABEL_TIME))
        rows = np.flatnonzero(has_label_time)
    return [label for label in _read_labels(session.space, rows) if label.slots]


def is_existing_id_or_path(app_context: AppContext, space_name: str, id_: str) -> bool:
    """Return whether `id_` is an existing path or, failing that, the id of a thing in `space_name`."""
    if get_file_system().exists(id_, follow_symlinks=False):
        return True
    return executor.open_read_session(app_context, space_name).find_row(id_) is not None


def _resolve_document_rows(session: Session, ids: Sequence[str]) -> RowIndices:
    """Return the documents that `ids` name or contain, except deleted ones. Raise `BadInput` if an id selects none."""
    facts = Facts(session.space, time.time())
    is_selected = np.zeros(facts.row_count, bool)
    for id_ in ids:
        is_match = _mask_thing_and_members(session, facts, id_) & facts.document_mask & ~facts.deleted_mask
        if not is_match.any():
            raise BadInput(f"{id_} is not a document and contains no documents")
        is_selected |= is_match
    return np.flatnonzero(is_selected)


def _mask_thing_and_members(session: Session, facts: Facts, id_: str) -> Mask:
    """Return a mask of the thing `id_` and its members. `id_` may also be a directory that has no row."""
    file_system = get_file_system()
    path = file_system.resolve_real_path(os.path.expanduser(id_))
    # An empty `id_` would resolve to the working directory.
    if id_ and file_system.is_directory(path) and session.find_row(id_) is None:
        return mask_descendants(facts.ids, [path])
    is_subject = np.arange(facts.row_count) == session.require_row(id_)
    return facts.get_edges("members").mask_reachable(is_subject)


def _read_labels(space: Space, rows: RowIndices) -> list[DocumentLabel]:
    columns_by_slot = _get_label_columns(space)
    label_times = space.get_numeric_column(internal_fields.LABEL_TIME)
    reasons = space.get_text_column(internal_fields.LABEL_REASON)
    return [
        DocumentLabel(
            id=space.ids.values[row],
            slots=_read_slot_values(columns_by_slot, row),
            time=None if np.isnan(label_times[row]) else format_timestamp(label_times[row]),
            reason=reasons[row],
        )
        for row in rows.tolist()
    ]


def _get_label_columns(space: Space) -> dict[str, DictionaryColumn]:
    return {slot: space.get_text_column(field) for slot, field in _LABEL_FIELDS.items()}


def _read_slot_values(columns_by_slot: Mapping[str, DictionaryColumn], row: int) -> dict[str, str]:
    """Return the slots that the label of `row` sets, with their values."""
    return {slot: value for slot, column in columns_by_slot.items() if (value := column[row])}
