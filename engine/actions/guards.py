"""Determines which files must not move, whatever the rules propose, and which must move together."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from ebbtide.engine.actions.directory_units import DependentFiles
from ebbtide.engine.actions.references import list_reference_reasons
from ebbtide.engine.pipeline import Assessment, assess_facts
from ebbtide.engine.policy.ast import Node
from ebbtide.engine.policy.decisions import MoveRestrictions
from ebbtide.engine.policy.evaluator import FALSE
from ebbtide.engine.policy.forward_chaining import evaluate_policy
from ebbtide.engine.policy.type_checker import SymbolTable, compile_condition
from ebbtide.engine.settings import Settings
from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.columns import DictionaryColumn, IntColumn, Mask, RowIndices
from ebbtide.engine.space.content_state import UNREAD_STATUSES
from ebbtide.engine.space.facts import Facts
from ebbtide.engine.space.paths import mask_descendants
from ebbtide.engine.space.schema import READABLE_FIELD_TYPES, SECONDS_PER_DAY, STATE_DELETED, VALUES_BY_SLOT, DataType
from ebbtide.engine.space.space import Space

RESTORE_GRACE_SECONDS = 30 * SECONDS_PER_DAY  # a restored document is not moved again within this period
HOLD_TIME_INCREMENT_SECONDS = 1e-6  # separates holds that are created together, because its time identifies a hold
_IMMOVABLE_REASON_FIELDS = (
    internal_fields.APPLICATION_REASON,
    internal_fields.IMMOVABLE_REASON,
    internal_fields.SOURCE_IMMOVABLE_REASON,
)
_DISPLAY_TEXTS_BY_STORED_REASON = {
    "in a synced folder": "in a synced directory, where a move would delete it on every device",
}
_UNREAD_CONTENT_REASON = "its content has not been read, so it may be a record"
_CONTAINMENT_RELATIONS = ("project_of", "task_of", "topic_of", "occasion_of", "members")  # a hold extends along these


@dataclass(frozen=True)
class LegalHold:
    """A legal hold on a thing and its contents, on a path, or on all things that match a condition."""

    thing: int | None = None  # the row of the held thing
    path: str = ""  # the held directory
    member_rows: list[int] = field(default_factory=list)  # things that have been in the directory since the hold began
    condition_text: str = ""
    fields: dict[str, str] = field(default_factory=dict)  # type names, as the rule sets declared them at `time`
    reason: str = ""
    time: float = 0
    key: int = 0
    resolved_rows: list[int] = field(default_factory=list)  # held things whose absence is accounted for
    # The space name and row of each held file that has moved here from another space.
    origins: list[list[str | int]] = field(default_factory=list)

    @property
    def condition(self) -> Node:
        """The compiled form of `condition_text`. Reading it raises `ConditionError` if the text is invalid."""
        declared_types = {name: DataType(type_name) for name, type_name in self.fields.items()}
        symbols = SymbolTable(READABLE_FIELD_TYPES | declared_types, (), {})
        return compile_condition(self.condition_text, symbols)

    def mask_covered(self, assessment: Assessment) -> Mask:
        """Return a mask of the things on this hold.

        Like a `forbid` rule, a condition applies unless it is false, so an unknown result counts as covered.
        """
        if self.condition_text:
            return assessment.decisions.evaluator.evaluate_condition(self.condition) != FALSE
        is_covered = self._mask_directly_covered(assessment.facts)
        for relation in _CONTAINMENT_RELATIONS:
            is_covered = assessment.facts.get_edges(relation).mask_reachable(is_covered)
        return is_covered

    def _mask_directly_covered(self, facts: Facts) -> Mask:
        """Return a mask of the held rows and paths, and of the things that replace or duplicate them."""
        space = facts.space
        is_covered: Mask = np.arange(facts.row_count) == self.thing
        is_covered[self.member_rows] = True
        if self.thing is not None:
            # When another file takes over the path of a thing, the old id gets this suffix. Hold that file as well.
            superseded_suffix = f"#{self.thing}"
            held_id = facts.ids[self.thing]
            if held_id.endswith(superseded_suffix):
                is_covered |= facts.get_text_column("id").isin(held_id.removesuffix(superseded_suffix))
        if internal_fields.PREDECESSOR_ROW in space.fields:
            covered_rows = np.flatnonzero(is_covered)
            is_covered |= np.isin(space.get_numeric_column(internal_fields.PREDECESSOR_ROW), covered_rows)
        if self.path:
            is_covered |= mask_descendants(facts.ids, [self.path]) | facts.get_text_column("id").isin(self.path)
        if internal_fields.MESSAGE_ID_HASH in space.fields:
            # A copy of a held message in another mailbox may be the only one that remains.
            message_hashes = space.get_numeric_column(internal_fields.MESSAGE_ID_HASH)
            is_covered |= np.isin(message_hashes, message_hashes[is_covered])
        return is_covered

    def find_vanished_rows(self, space: Space) -> RowIndices:
        """Return the held files that a scan no longer finds, and whose absence is not yet resolved."""
        subject_rows = [] if self.thing is None else [self.thing]
        held_rows = np.array([*subject_rows, *self.member_rows], int)
        rows = np.setdiff1d(held_rows, self.resolved_rows)
        is_deleted = space.get_text_column(internal_fields.STATE).isin(STATE_DELETED)[rows]
        inodes = space.get_numeric_column(internal_fields.INODE)[rows]
        sizes = space.get_numeric_column("size")[rows]
        is_file = ~np.isnan(inodes + sizes)
        rows = rows[is_deleted & is_file]
        last_seen_times = space.get_numeric_column(internal_fields.LAST_SEEN_TIME)[rows]
        is_subject_without_time = np.isnan(last_seen_times) & np.isin(rows, subject_rows)
        return rows[np.isfinite(last_seen_times) | is_subject_without_time]

    def get_vanish_time(self, space: Space) -> float:
        """Return a time before any of the vanished files left its path, or infinity if there are none."""
        last_seen_times = space.get_numeric_column(internal_fields.LAST_SEEN_TIME)[self.find_vanished_rows(space)]
        return float(np.nan_to_num(last_seen_times, nan=self.time).min(initial=np.inf))

    def mask_successors(self, facts: Facts) -> Mask:
        """Return a mask of the documents that could be a vanished file: later arrivals, later changes and copies."""
        space = facts.space
        vanished_rows = self.find_vanished_rows(space)
        if not len(vanished_rows):
            return np.zeros(facts.row_count, bool)
        digest_codes = space.get_text_column(internal_fields.DIGEST).codes
        is_copy = (digest_codes != 0) & np.isin(digest_codes, digest_codes[vanished_rows])
        change_times = np.fmax(space.get_numeric_column(internal_fields.CTIME), facts.get_last_event_times("create"))
        return is_copy | (change_times > self.get_vanish_time(space))


class _HoldCoverage(NamedTuple):
    hold: LegalHold
    covered_mask: Mask
    successor_mask: Mask


def assess_with_restrictions(
    facts: Facts, settings: Settings, holds: Sequence[LegalHold], failures: Sequence[str]
) -> Assessment:
    """Run the pipeline with all restrictions on moves applied.

    Args:
        facts: The space at the time of the assessment.
        settings: The scenario and the policy.
        holds: The active legal holds.
        failures: The failures of the last scan. If there is one, nothing may move.
    """
    dependent_files = DependentFiles(facts, settings.policy)
    hold_coverages: list[_HoldCoverage] = []

    def build_restrictions() -> MoveRestrictions:
        restrictions = MoveRestrictions(facts.row_count)
        _add_user_restrictions(restrictions, facts)
        _add_file_restrictions(restrictions, facts, dependent_files.mask)
        if failures:
            restrictions.forbid_action(np.ones(facts.row_count, bool), f"blocked while {failures[0]}")
        _add_hold_restrictions(restrictions, hold_coverages)
        return restrictions

    assessment = assess_facts(facts, settings, build_restrictions())
    decisions = assessment.decisions
    if holds:
        # The condition of a hold may read values and slots, so the policy is evaluated a second time.
        hold_coverages += [
            _HoldCoverage(hold, hold.mask_covered(assessment), hold.mask_successors(facts)) for hold in holds
        ]
        decisions = evaluate_policy(settings.policy, facts, build_restrictions())
    while True:
        assessment = replace(assessment, decisions=decisions, dependent_mask=dependent_files.mask)
        _keep_unread_documents(assessment)
        _unify_move_unit_actions(assessment)
        if not dependent_files.drop_unmovable_files(assessment):
            break
        decisions = evaluate_policy(settings.policy, facts, build_restrictions())
    if facts.regenerable_mask.any():
        decisions.slot_values["copies"][facts.regenerable_mask] = 0  # a vault holds only files
    return assessment


def _add_user_restrictions(restrictions: MoveRestrictions, facts: Facts) -> None:
    """Forbid the moves that a user has declined, reversed by a recent restore, or postponed."""
    space = facts.space
    declined_column = space.get_text_column(internal_fields.DECLINED_ACTIONS)
    for action_code, action in enumerate(VALUES_BY_SLOT["action"][1:], start=1):
        matching_values = [actions for actions in declined_column.dictionary.values[1:] if action in tuple(actions)]
        is_declined = declined_column.isin(*matching_values)
        restrictions.forbid_action(is_declined, f"declined: you chose never to {action} it", action_code)
    seconds_since_restore = facts.now - space.get_numeric_column(internal_fields.RESTORE_TIME)
    restrictions.forbid_action(seconds_since_restore < RESTORE_GRACE_SECONDS, "exempt: it was restored recently")
    is_postponed = space.get_numeric_column(internal_fields.POSTPONED_UNTIL) > facts.now
    restrictions.forbid_action(is_postponed, "postponed: you chose to decide later")


def _add_file_restrictions(restrictions: MoveRestrictions, facts: Facts, moves_with_directory: Mask) -> None:
    """Forbid moving files that are referenced by a file in use, open, or immovable on their own."""
    space = facts.space
    if reference_reasons := list_reference_reasons(facts):
        restrictions.forbid_moves(reference_reasons)
    restrictions.forbid_action(space.get_numeric_column(internal_fields.IS_OPEN) == 1, "open in a running program")
    for reason_field in _IMMOVABLE_REASON_FIELDS:
        reasons = space.get_text_column(reason_field)
        if reason_field != internal_fields.SOURCE_IMMOVABLE_REASON:
            reasons = DictionaryColumn(reasons.codes * ~moves_with_directory, reasons.dictionary)
        restrictions.forbid_moves(reasons, _format_immovable_reason)


def _format_immovable_reason(stored_reason: str) -> str:
    return f"never moved: {_DISPLAY_TEXTS_BY_STORED_REASON.get(stored_reason, stored_reason)}"


def _add_hold_restrictions(restrictions: MoveRestrictions, coverages: Sequence[_HoldCoverage]) -> None:
    """Forbid moving the things that a hold covers, and the documents that could be a vanished held file."""
    for hold, _, successor_mask in coverages:
        restrictions.forbid_action(successor_mask, f"possibly a file that has vanished from hold {hold.key}")
    for hold, covered_mask, _ in coverages:
        restrictions.held_mask |= covered_mask
        reason_suffix = f": {hold.reason}" if hold.reason else ""
        restrictions.forbid_action(covered_mask, f"on hold {hold.key}{reason_suffix}")


def _keep_unread_documents(assessment: Assessment) -> None:
    """Cancel trashing the documents that may be records."""
    is_overridden = mask_guessed_types(assessment.facts.space) & assessment.decisions.get_value_mask("action", "trash")
    keep_codes = np.zeros(assessment.facts.row_count, int)
    assessment.decisions.override_action(is_overridden, keep_codes, _UNREAD_CONTENT_REASON)


def mask_guessed_types(space: Space) -> Mask:
    """Return the documents whose content is unread, unless a user has stated their type or labelled them as trash."""
    is_guessed = space.get_text_column(internal_fields.CONTENT_STATUS).isin(*UNREAD_STATUSES)
    is_guessed &= space.get_text_column(internal_fields.LABEL_TYPE).codes == 0
    is_guessed &= ~space.get_text_column(internal_fields.LABEL_ACTION).isin("trash")
    return is_guessed


def mask_unread_trash_candidates(assessment: Assessment) -> Mask:
    """Return the documents that would be trashed if their content had been read."""
    is_candidate = np.zeros(assessment.facts.row_count, bool)
    for override in assessment.decisions.action_overrides:
        if override.reason == _UNREAD_CONTENT_REASON:
            is_candidate |= override.mask
    return is_candidate


def _unify_move_unit_actions(assessment: Assessment) -> None:
    """Give all members of a move unit the least destructive action, which has the lowest code, of any of them."""
    action_codes = assessment.decisions.slot_values["action"]
    min_action_codes = -assessment.facts.move_unit_edges.propagate_max(-action_codes.astype(float)).astype(int)
    is_overridden = min_action_codes != action_codes
    assessment.decisions.override_action(
        is_overridden, min_action_codes, "it moves only together with the other files of its move unit"
    )


def mask_immovable(space: Space) -> Mask:
    """Return a mask of the things that are never moved, whatever the rules say."""
    reason_masks = [space.get_text_column(name).codes != 0 for name in _IMMOVABLE_REASON_FIELDS]
    return np.logical_or.reduce(reason_masks)


def compute_move_unit_ids(facts: Facts) -> IntColumn:
    """Return the id of each thing's move unit, which is the highest row among the things that must move with it."""
    rows = np.arange(facts.row_count, dtype=float)
    return facts.move_unit_edges.propagate_max(rows).astype(int)
