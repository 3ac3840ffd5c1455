"""Builds one step for each directory that a plan archives as a whole, and expands it for the journal."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from ebbtide.engine.actions.directory_units import DirectoryUnits, get_hierarchy, mask_complete_directories
from ebbtide.engine.actions.step_detail import FileFingerprint, StepDetail
from ebbtide.engine.actions.steps import Action, Step, StepState, skip_incomplete_directory
from ebbtide.engine.pipeline import Assessment
from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.columns import Array
from ebbtide.engine.space.directory_hierarchy import NO_ROW
from ebbtide.engine.space.paths import is_within_directory
from ebbtide.engine.space.schema import VALUES_BY_SLOT
from ebbtide.engine.store.plans import PlanSnapshot

_CHANGED_REASON = "something in it was changed or used after the plan was made"


class DirectoryStepBuilder:
    """Replaces the planned moves of documents with those of their directories.

    The entry of each directory in `stale_reasons` is updated to cover everything in it.
    """

    def __init__(self, assessment: Assessment, plan_snapshot: PlanSnapshot, stale_reasons: Array) -> None:
        self._assessment = assessment
        self._facts = assessment.facts
        self._plan_snapshot = plan_snapshot
        self._stale_reasons = stale_reasons
        self._is_dependent = self._facts.present_document_mask & assessment.dependent_mask
        self._units = DirectoryUnits.from_rows(self._facts, plan_snapshot["directories"])

    def fold_moves(self, moves: Sequence[Step], selected_paths: Sequence[str]) -> list[Step]:
        """Return the `moves` that no directory step covers, followed by the directory steps.

        A move to the Trash keeps its own step. If that is not executed, the document moves with its directory.
        """
        directory_steps = list(self._build_directory_steps(moves, selected_paths))
        covered_rows = {member.thing for step in directory_steps for member in step.member_steps}
        single_moves = [move for move in moves if move.thing not in covered_rows or move.action != Action.ARCHIVE]
        for move in single_moves:
            if self._is_dependent[move.thing]:
                move.mark_skipped("it moves only together with its whole directory")
        return [*single_moves, *directory_steps]

    def _build_directory_steps(self, moves: Sequence[Step], selected_paths: Sequence[str]) -> Iterable[Step]:
        if not len(self._units.rows):
            return
        facts = self._facts
        containing_rows = self._units.containing_rows
        moves_by_directory: defaultdict[int, list[Step]] = defaultdict(list)
        for move in moves:
            if containing_rows[move.thing] != NO_ROW and facts.present_document_mask[move.thing]:
                moves_by_directory[int(containing_rows[move.thing])].append(move)
        is_member = facts.present_document_mask & (containing_rows != NO_ROW)
        member_counts = np.bincount(containing_rows[is_member], minlength=facts.row_count)
        is_complete = np.zeros(facts.row_count, bool)
        is_complete[get_hierarchy(facts).rows] = mask_complete_directories(self._assessment)
        change_times = facts.space.get_numeric_column(internal_fields.TREE_CHANGE_TIME)

        for row, member_moves in moves_by_directory.items():
            path = facts.ids[row]
            is_divisible = not any(self._is_dependent[move.thing] for move in member_moves)
            is_divided = any(is_within_directory(selected, path) and selected != path for selected in selected_paths)
            if (is_divisible and is_divided) or all(move.action != Action.ARCHIVE for move in member_moves):
                continue
            step = self._create_directory_step(row, member_moves)
            is_changed = change_times[row] > self._plan_snapshot["tree_changed"][row]
            is_changed |= member_counts[row] != len(member_moves)
            is_stale = is_changed or any(self._stale_reasons[move.thing] for move in member_moves)
            self._stale_reasons[row] = _CHANGED_REASON if is_stale else 0
            skip_incomplete_directory(step, [move for move in member_moves if move.action == Action.ARCHIVE])
            if is_stale or not is_complete[row]:
                step.mark_skipped(_CHANGED_REASON)
            yield step

    def _create_directory_step(self, row: int, member_moves: Sequence[Step]) -> Step:
        space = self._facts.space
        archive_moves = [move for move in member_moves if move.action == Action.ARCHIVE]
        rule_name = max(reversed(archive_moves), key=lambda move: move.size).rule
        unlisted_bytes = int(space.get_numeric_column(internal_fields.UNLISTED_BYTES)[row])
        fingerprint = FileFingerprint(
            inode=float(space.get_numeric_column(internal_fields.INODE)[row]),
            size=float(unlisted_bytes),
            mtime=0.0,  # moving a member to the Trash changes that of the directory
            ctime=float(space.get_numeric_column(internal_fields.TREE_CHANGE_TIME)[row]),
        )
        detail = StepDetail(
            fingerprint=fingerprint,
            first_proposed_time=max(move.detail.first_proposed_time or 0 for move in archive_moves),
            is_directory=True,
            directory_row=row,
        )
        return Step(
            Action.ARCHIVE,
            row,
            self._facts.ids[row],
            size=unlisted_bytes + sum(move.size for move in archive_moves),
            rule=rule_name,
            detail=detail,
            member_steps=[self._create_member_step(move, row, rule_name) for move in member_moves],
        )

    def _create_member_step(self, move: Step, directory_row: int, directory_rule_name: str) -> Step:
        detail = move.detail.copy()
        detail.directory_row = directory_row
        detail.requires_directory = bool(self._is_dependent[move.thing]) or None
        rule_name = move.rule if move.action == Action.ARCHIVE else directory_rule_name
        return replace(move, action=Action.ARCHIVE, rule=rule_name, detail=detail, state=StepState.INTENDED, message="")


def split_directories_with_duplicates(steps: Sequence[Step], plan_snapshot: PlanSnapshot) -> list[Step]:
    """Return the approved `steps`, with single moves in place of each directory that would archive a redundant copy.

    That is a copy which the plan trashes, but `steps` do not. A directory with dependent files cannot be split.
    """
    trashed_rows = {step.thing for step in steps if step.action == Action.TRASH}
    is_planned_trash = plan_snapshot["action"] == VALUES_BY_SLOT["action"].index(Action.TRASH)
    split_steps = []
    for step in steps:
        members = step.member_steps
        has_redundant_copy = any(
            is_planned_trash[member.thing] and plan_snapshot["twin"][member.thing] >= 0
            for member in members
            if member.thing not in trashed_rows
        )
        if (
            step.state != StepState.INTENDED
            or not has_redundant_copy
            or any(member.detail.requires_directory for member in members)
        ):
            split_steps.append(step)
            continue
        for member in members:
            member.detail.directory_row = None
        split_steps += [member for member in members if not is_planned_trash[member.thing]]
    return split_steps


def expand_directory_steps(directory_steps: Sequence[Step], earlier_moves: Sequence[Step]) -> list[Step]:
    """Return the steps to journal: each directory and, if it is intended, its members that have not moved already.

    The size of an intended directory step then omits that of its members, so that every byte is journalled once.
    """
    moved_rows = {move.thing for move in earlier_moves if move.state == StepState.DONE}
    steps = []
    for step in directory_steps:
        step.member_steps = [member for member in step.member_steps if member.thing not in moved_rows]
        skip_incomplete_directory(step, step.member_steps)
        steps.append(step)
        if step.state == StepState.INTENDED:
            step.size = int(step.detail.require_fingerprint().size)
            steps += step.member_steps
    return steps
