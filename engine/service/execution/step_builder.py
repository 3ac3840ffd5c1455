"""Builds the steps of a stored plan, and marks those that are no longer safe as skipped."""

import math
import time
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache, cached_property, partial

import numpy as np

from ebbtide.engine.actions import guards
from ebbtide.engine.actions.bag_metadata import BagMetadataBuilder
from ebbtide.engine.actions.recalls import compute_recall_probabilities
from ebbtide.engine.actions.step_detail import FileFingerprint, RecallRisk, StepDetail
from ebbtide.engine.actions.steps import (
    DESKTOP_ACTIONS,
    FINGERPRINT_FIELDS,
    MOVE_ACTIONS,
    Action,
    Step,
    has_lost_content,
    include_member_steps,
    skip_incomplete_move_units,
)
from ebbtide.engine.errors import OperationRejectedError
from ebbtide.engine.pipeline import Assessment
from ebbtide.engine.policy.recall_budget import get_recall_budget
from ebbtide.engine.service.execution import reconcile
from ebbtide.engine.service.execution.directory_steps import DirectoryStepBuilder
from ebbtide.engine.service.execution.exemptions import mask_postponed
from ebbtide.engine.service.execution.staleness import (
    SpaceBaseline,
    compute_stale_reasons,
    compute_state_checksum,
    skip_forbidden_move,
)
from ebbtide.engine.service.filesystem import get_file_system
from ebbtide.engine.service.ingest.scan import scan_sources
from ebbtide.engine.service.ingest.space_transfer import import_state_from_other_spaces
from ebbtide.engine.service.notices import Notice, Remedy
from ebbtide.engine.service.runtime.session import PLAN_OPTIONS_CODEC, Session, load_space_settings
from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.columns import RowIndices
from ebbtide.engine.space.schema import STATE_ARCHIVED, STATE_PRESENT, USAGE_ACTIONS, VALUES_BY_SLOT
from ebbtide.engine.store import plans
from ebbtide.engine.store.plans import PlanRecord, load_snapshot


class StepBuilder:
    """Builds steps from a stored plan and a current assessment.

    The assessment can only veto a step. It never adds one that the plan did not propose.

    Attributes:
        fingerprints: For each thing, the values of `FINGERPRINT_FIELDS`.
        stale_reasons: For each thing, why the plan no longer allows moving it, or 0 if it still does.
        moved_steps: The active moves, by row.
    """

    def __init__(self, session: Session, plan: PlanRecord, assessment: Assessment) -> None:
        space = session.space
        self.session = session
        self.plan_record = plan
        self.assessment = assessment
        self.facts = assessment.facts
        with session.database.read_transaction() as connection:
            self.plan_snapshot = load_snapshot(connection, plan)
        fingerprint_columns = [space.get_numeric_column(field) for field in FINGERPRINT_FIELDS]
        self.fingerprints = np.stack(fingerprint_columns, axis=1)
        baseline = SpaceBaseline(change_times=self.plan_snapshot["changed"], event_count=plan.event_count)
        self.stale_reasons = compute_stale_reasons(self.facts, baseline, plan.time)
        self.declined_actions = space.get_text_column(internal_fields.DECLINED_ACTIONS)
        self.moved_steps = {step.thing: step for step in session.load_active_steps(*MOVE_ACTIONS)}
        decisions = assessment.decisions
        self._rule_names_by_slot = {slot: decisions.get_winning_rule_names(slot) for slot in decisions.winner_bitsets}
        self._copies_with_new_fingerprint: list[Step] = []

    @classmethod
    def from_rescan(cls, session: Session, plan: PlanRecord | None) -> StepBuilder:
        """Rescan the sources, reconcile the journal with the targets, and create a builder from a new assessment.

        Raises:
            OperationRejectedError: `plan` is None, or the rules have changed since it was made.
        """
        if plan is None:
            raise OperationRejectedError(
                Notice(f"space '{session.space_name}' has no plan yet", Remedy.CREATE_FIRST_PLAN)
            )
        plan_options = PLAN_OPTIONS_CODEC.from_dict(plan.options)
        settings = load_space_settings(session.app_context, session.space_name, plan_options)
        if settings.revision != plan.revision:
            raise OperationRejectedError(Notice("the rules have changed since the plan was made", Remedy.REPEAT_PLAN))
        reconcile.reconcile_destinations(session)
        scan_result = scan_sources(session.app_context, session.space_name, session.space, time.time())
        import_state_from_other_spaces(session)
        # A vault in which the journal has no copy may still contain some, as after the loss of the database.
        has_unused_vault = not all(session.target_paths.is_in_use(vault) for vault in session.target_paths.vaults)
        if has_unused_vault and _plan_requests_copies(session, plan):
            reconcile.import_untracked_files(session, "/", Action.PRESERVE)
        return cls(session, plan, session.assess_space(settings, source_failures=scan_result.failures))

    def save_scan_results(self) -> None:
        """Save the rescanned space, and the new fingerprints of the copies that proved to be current."""
        self.session.save_changes(*self._copies_with_new_fingerprint)

    def build_steps(self, *, include_moves: bool = True, selected_paths: Sequence[str] = ()) -> list[Step]:
        """Return the plan's steps, except those that a user has declined.

        Copies come first, so that they exist before any file is moved. Omitting the moves is faster, but is exact
        only for a plan that has just been made, in which no move is stale.

        A directory is not moved as a whole if one of `selected_paths` lies inside it, unless it has dependent files.
        """
        if include_moves:
            moves = list(self._build_move_steps())
            skip_incomplete_move_units(moves)
            directory_builder = DirectoryStepBuilder(self.assessment, self.plan_snapshot, self.stale_reasons)
            moves = directory_builder.fold_moves(moves, selected_paths)
            # A skipped move has a message.
            moving_rows = {step.thing for step in include_member_steps(move for move in moves if not move.message)}
        else:
            moves = []
            moving_rows = set(self.plan_snapshot["moves"].tolist())
        steps = [*self._build_copy_steps(), *moves, *self._build_desktop_steps(moving_rows)]
        return [
            step
            for step in steps
            if step.reversed_step_key or step.action not in tuple(self.declined_actions[step.thing])
        ]

    def compute_ticket(self, step: Step) -> str:
        """Return "REVISION.STEP.STATE", which identifies `step` and the state in which it is shown."""
        use_count = self._use_counts[step.thing] if step.action in MOVE_ACTIONS else 0
        # Plain strings keep the checksum independent of the `repr` of the enums.
        step_kind = (str(step.action), str(step.direction), step.detail.vault, step.detail.label)
        kind_checksum = zlib.crc32(ascii(step_kind).encode())
        state_checksum = compute_state_checksum(step, use_count)
        return f"{self.plan_record.revision}.{step.thing}-{kind_checksum:x}.{state_checksum}"

    @cached_property
    def _use_counts(self) -> list[int]:
        """The number of usage events of each thing."""
        usage_events = self.facts.select_events(*USAGE_ACTIONS)
        use_counts: list[int] = np.bincount(usage_events.thing, minlength=len(self.session.space)).tolist()
        return use_counts

    def _get_fingerprint(self, row: int) -> FileFingerprint:
        return FileFingerprint(*self.fingerprints[row].tolist())

    def _create_step(self, action: str, row: int, slot: str) -> Step:
        """Return a step for the document `row`, attributed to the rule that decided `slot`."""
        fingerprint = self._get_fingerprint(row)
        return Step(
            action,
            row,
            self.facts.ids[row],
            size=int(fingerprint.size),
            rule=self._rule_names_by_slot[slot][row],
            detail=StepDetail(fingerprint=fingerprint),
        )

    def _filter_on_disk_documents(self, rows: RowIndices) -> RowIndices:
        """Return those of `rows` that a source has found on disk. No step may touch anything else."""
        return rows[self.facts.on_disk_mask[rows] & self.facts.document_mask[rows]]

    def _build_move_steps(self) -> Iterator[Step]:
        """Yield the planned moves, ordered by action and move unit. A stale or forbidden move is marked as skipped."""
        move_unit_ids = guards.compute_move_unit_ids(self.facts)
        move_unit_sizes = np.bincount(move_unit_ids)
        harm_levels = self.plan_snapshot["action"]  # an action's code is also its level of harm
        rows = self._filter_on_disk_documents(self.plan_snapshot["moves"])
        rows = rows[(self.facts.present_document_mask | self.facts.deleted_mask)[rows]]
        rows = rows[np.lexsort((rows, move_unit_ids[rows], harm_levels[rows]))]
        recall_probabilities = compute_recall_probabilities(self.assessment)
        recall_deadline = self.facts.now + get_recall_budget(self.assessment.decisions.policy).window_seconds

        for row, harm_level in zip(rows.tolist(), harm_levels[rows].tolist(), strict=True):
            step = self._create_step(VALUES_BY_SLOT["action"][harm_level], row, slot="action")
            step.detail.first_proposed_time = float(self.plan_snapshot["since"][row])
            if step.action != Action.TRASH and not math.isnan(probability := float(recall_probabilities[row])):
                step.detail.recall_risk = RecallRisk(probability, recall_deadline)
            step.detail.is_directory = bool(self.facts.regenerable_mask[row]) or None
            move_unit_id = move_unit_ids[row]
            if move_unit_sizes[move_unit_id] > 1:
                step.detail.move_unit_id = int(move_unit_id)
                step.detail.move_unit_size = int(move_unit_sizes[move_unit_id])
            skip_forbidden_move(step, self.assessment, self.stale_reasons[row])
            yield step

    def _build_copy_steps(self) -> Iterator[Step]:
        """Yield a `preserve` step for each vault copy that a present or archived document still needs."""
        session = self.session
        requested_copies = self.plan_snapshot["copies"]
        is_postponed = mask_postponed(session.space, self.facts.now)
        planned_rows = np.concatenate([self.plan_snapshot["rows"], self.plan_snapshot["archived"]])
        is_candidate = (
            (requested_copies[planned_rows] > 0) & ~self.facts.deleted_mask[planned_rows] & ~is_postponed[planned_rows]
        )
        rows = self._filter_on_disk_documents(planned_rows[is_candidate])
        replica_index = session.load_replica_index()
        metadata_builder = BagMetadataBuilder(self.assessment, rows)
        states = session.space.get_text_column(internal_fields.STATE)
        byte_ranges = session.space.get_text_column(internal_fields.BYTE_RANGE)
        # For a document without copies, the choice depends only on the disk that holds its directory.
        select_first_vaults = cache(partial(session.select_additional_vaults, replica_index, ()))

        for row in rows.tolist():
            fingerprint: FileFingerprint | None
            if states[row] == STATE_PRESENT:
                document_path = self.facts.ids[row]
                source_path = byte_ranges[row] or document_path
                fingerprint = self._get_fingerprint(row)
            elif states[row] == STATE_ARCHIVED and row in self.moved_steps:
                move = self.moved_steps[row]
                document_path = move.path
                source_path = move.destination
                fingerprint = _read_archived_fingerprint(move)
            else:
                continue
            if fingerprint is None:
                continue

            required_count = int(requested_copies[row])
            if existing_copies := replica_index.copies_by_row.get(row):
                current_copies = self._refresh_current_copies(existing_copies, source_path, fingerprint)
                vaults = session.select_additional_vaults(replica_index, current_copies, required_count, source_path)
            else:
                vaults = select_first_vaults(required_count, source_path.rpartition("/")[0])
            for vault in vaults:
                step = self._create_step(Action.PRESERVE, row, slot="copies")
                step.path = document_path
                step.detail.vault = vault
                step.detail.source_path = source_path
                step.detail.fingerprint = fingerprint
                step.build_bag_metadata = partial(metadata_builder.build_metadata, row)
                yield step

    def _refresh_current_copies(self, copies: list[Step], source_path: str, fingerprint: FileFingerprint) -> list[Step]:
        """Return those of `copies` that have the current content of `source_path`, and give them its `fingerprint`.

        If no copy has that fingerprint, only the content can decide, so the file is read. `save_scan_results` saves
        the new fingerprints.
        """
        candidates = [copy for copy in copies if copy.size == fingerprint.size and not has_lost_content(copy)]
        digest = next(
            (copy.detail.require_digest() for copy in candidates if copy.detail.require_fingerprint() == fingerprint),
            None,
        )
        if candidates and not digest:
            with suppress(OSError):
                digest = self.session.vault_target.compute_digest(source_path)
        current_copies = [copy for copy in candidates if copy.detail.require_digest() == digest]
        for copy in current_copies:
            if copy.detail.require_fingerprint() != fingerprint:
                copy.detail.fingerprint = fingerprint
                self._copies_with_new_fingerprint.append(copy)
        return current_copies

    def _build_desktop_steps(self, moving_rows: set[int]) -> Iterator[Step]:
        """Yield the steps that remove outdated pins, hides and tags, followed by those that apply new ones.

        Args:
            moving_rows: The documents that this plan moves. They keep their tags, but get no new desktop action.
        """
        is_present = self.facts.present_document_mask
        active_steps = self.session.load_active_steps(*DESKTOP_ACTIONS)
        planned_rows = self.plan_snapshot["rows"]
        rows = self._filter_on_disk_documents(planned_rows[is_present[planned_rows]])
        labels_to_apply = {
            (action, row): label
            for (action, row), label in self._compute_desktop_labels(rows).items()
            if row not in moving_rows or action == Action.TAG
        }
        rows_in_plan = set(rows.tolist())

        for step in active_steps:
            action_and_row = (step.action, step.thing)
            current_path = self.facts.ids[step.thing]
            is_tag = step.action == Action.TAG
            is_renamed = step.path != current_path
            if is_tag and not is_present[step.thing]:
                continue  # a tag is stored on the file, and moves with it
            if labels_to_apply.get(action_and_row) == step.detail.require_label() and (is_tag or not is_renamed):
                del labels_to_apply[action_and_row]  # it is already applied
            elif step.thing in rows_in_plan or is_renamed or not is_present[step.thing]:
                removal_step = step.create_inverse()
                if is_tag:
                    removal_step.path = current_path
                yield removal_step

        for (action, row), label in sorted(labels_to_apply.items()):
            if row not in moving_rows:
                step = self._create_step(action, row, slot="category" if action == Action.TAG else "visibility")
                step.detail = StepDetail(label=label)
                yield step

    def _compute_desktop_labels(self, rows: RowIndices) -> dict[tuple[str, int], str]:
        """Return the label of each desktop action that the plan requests for `rows`, by action and row.

        The label of a tag is the category. That of any other action is empty.
        """
        space = self.facts.space
        rows = rows[~self.facts.regenerable_mask[rows]]
        movable_rows = rows[~guards.mask_immovable(space)[rows]]
        standalone_file_rows = rows[space.get_text_column(internal_fields.BYTE_RANGE).codes[rows] == 0]
        labels: dict[tuple[str, int], str] = {}
        for action in map(str, self.session.space_config.desktop):
            if action == Action.TAG:
                category_codes = self.plan_snapshot["category"]
                tagged_rows = movable_rows[category_codes[movable_rows] >= 0].tolist()
                labels |= {(action, row): VALUES_BY_SLOT["category"][category_codes[row]] for row in tagged_rows}
            else:
                eligible_rows = standalone_file_rows if action == Action.PIN else movable_rows
                visibility_code = VALUES_BY_SLOT["visibility"].index(action)
                is_requested = self.plan_snapshot["visibility"][eligible_rows] == visibility_code
                labels |= {(action, row): "" for row in eligible_rows[is_requested].tolist()}
        return labels


def _read_archived_fingerprint(move: Step) -> FileFingerprint | None:
    """Return the fingerprint of the file that `move` archived, or None if it is unreadable, lost or changed.

    A file that has changed in the archive may be damaged, and must not be copied as a new version.
    """
    try:
        fingerprint = get_file_system().read_fingerprint(move.destination)
    except OSError:
        return None
    is_unchanged = move.detail.require_fingerprint().has_size_and_mtime(fingerprint.size, fingerprint.mtime)
    return fingerprint if is_unchanged and not has_lost_content(move) else None


def _plan_requests_copies(session: Session, plan: PlanRecord) -> bool:
    with session.database.read_transaction() as connection:
        requested_copies = plans.load_plan_column(connection, plan, "copies")
    return bool((requested_copies > 0).any())
