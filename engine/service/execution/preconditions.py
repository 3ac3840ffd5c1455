"""Implements the checks that a run makes after its copies are written, around each step that removes a file.

They verify copies and duplicates before trashing, detect duplicates that have lost their retained copy, and select the
surplus versions to erase from the vaults.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import pairwise

import numpy as np

from ebbtide.engine.actions.replicas import ReplicaIndex, get_vaults_of_copies
from ebbtide.engine.actions.step_detail import IntegrityStatus, RetainedDuplicate
from ebbtide.engine.actions.steps import Action, Step, StepDirection, StepState, filter_intended_steps
from ebbtide.engine.service.execution.step_builder import StepBuilder
from ebbtide.engine.service.runtime.session import Session
from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.paths import iter_ancestors

# A version counts as stable if it stayed current for this long.
_STABLE_VERSION_SECONDS = 12 * 3600
_NO_ROW = -1


def enforce_trash_preconditions(session: Session, builder: StepBuilder, moves: Sequence[Step]) -> None:
    """Skip each trash step among `moves` whose required vault copies or retained duplicate cannot be verified.

    The files are read now, whatever the journal says about them. A read error fails only the step concerned.
    """
    trash_steps_by_row = {step.thing: step for step in filter_intended_steps(moves) if step.action == Action.TRASH}
    if not trash_steps_by_row:
        return
    replica_index = session.load_replica_index()
    vault_target = session.vault_target
    facts = builder.facts
    duplicate_edges = facts.get_edges("duplicate_of")
    scanned_retained_rows = np.full(facts.row_count, _NO_ROW)
    scanned_retained_rows[duplicate_edges.source] = duplicate_edges.target

    planned_unpacked_rows = set(builder.plan_snapshot["unpacked"].tolist())

    unpacked_directories = facts.space.get_text_column(internal_fields.UNPACKED_DIRECTORY)
    incomplete_directories = {  # each loses a file that has no retained copy
        directory
        for row, step in trash_steps_by_row.items()
        if planned_unpacked_rows and scanned_retained_rows[row] == _NO_ROW
        for directory in iter_ancestors(step.path)
    } | {""}

    for row, step in trash_steps_by_row.items():
        if row in planned_unpacked_rows and unpacked_directories[row] in incomplete_directories:
            step.mark_skipped("its unpacked files have changed or moved, or one of them is being trashed")
            continue
        required_copy_count = max(int(builder.plan_snapshot["copies"][row]), 0)
        retained_row = int(builder.plan_snapshot["twin"][row])
        is_duplicate = retained_row >= 0
        if not required_copy_count and not is_duplicate:
            continue
        with step.capture_errors():
            digest = vault_target.compute_digest(step.path)
            verified_count = count_verified_devices(session, replica_index, row, digest)
            if verified_count < required_copy_count:
                step.mark_skipped(
                    f"too few verified copies on separate devices: {verified_count} of {required_copy_count}"
                )
            if is_duplicate and step.state == StepState.INTENDED:
                # The scan no longer links the two if the retained copy has since gone into a recycle bin.
                is_retained = retained_row not in trash_steps_by_row and (
                    retained_row in builder.moved_steps or scanned_retained_rows[row] == retained_row
                )
                if is_retained and _read_retained_digest(session, builder, retained_row, builder.moved_steps) == digest:
                    step.detail.retained_duplicate = RetainedDuplicate(retained_row, digest)
                else:
                    step.mark_skipped(
                        f"it is a copy of {facts.ids[retained_row]}, which has changed or is not retained"
                    )


def count_verified_devices(session: Session, replica_index: ReplicaIndex, row: int, digest: str) -> int:
    """Read the vault copies of `row` that have `digest`, and count the devices that hold a valid one."""
    verified_copies = [
        copy
        for copy in replica_index.copies_by_row.get(row, ())
        if copy.detail.require_digest() == digest and session.vault_target.check_integrity(copy) is IntegrityStatus.OK
    ]
    return replica_index.count_devices(get_vaults_of_copies(verified_copies))


def find_lost_duplicates(session: Session, builder: StepBuilder, moves: Sequence[Step]) -> list[Step]:
    """Return the steps among `moves` that have trashed a duplicate whose retained copy no longer exists.

    That happens if two paths were views of one file, which no comparison beforehand can rule out.
    """
    done_steps = [step for step in moves if step.state == StepState.DONE]
    moves_by_row = builder.moved_steps | {step.thing: step for step in done_steps}
    return [
        step
        for step in done_steps
        if (retained := step.detail.retained_duplicate)
        and _read_retained_digest(session, builder, retained.row, moves_by_row) != retained.digest
    ]


def _read_retained_digest(
    session: Session, builder: StepBuilder, row: int, moves_by_row: Mapping[int, Step]
) -> str | None:
    """Return the digest of the document `row`, at its own path or in the archive, or None if it cannot be read."""
    move = moves_by_row.get(row)
    path = move.destination if move and move.action != Action.TRASH else builder.facts.ids[row]
    with suppress(OSError):
        return session.vault_target.compute_digest(path)
    return None


def build_version_pruning_steps(session: Session, builder: StepBuilder, rows: set[int]) -> list[Step]:
    """Return the steps that erase, in each vault, the versions of `rows` that exceed the space's `versions` limit.

    A document keeps all its versions if it is on hold, or if its file is now empty.
    """
    version_limit = session.space_config.versions
    if not version_limit or not rows:
        return []
    is_held = np.zeros(builder.facts.row_count, bool)
    for hold in session.holds:
        is_held |= hold.mask_covered(builder.assessment)
    replica_index = session.load_replica_index()

    pruning_steps = []
    for row in sorted(rows):
        if is_held[row] or not replica_index.file_sizes[row]:
            continue
        for vault in replica_index.vaults:
            versions = [
                copy
                for version_copies in replica_index.group_copies_by_version(row)
                for copy in version_copies
                if copy.detail.require_vault() == vault
            ]
            surplus_versions = _select_surplus_versions(versions, version_limit)
            pruning_steps += [version.create_inverse(StepDirection.ERASE) for version in surplus_versions]
    return pruning_steps


def _select_surplus_versions(versions: list[Step], limit: int) -> list[Step]:
    """Return those of `versions`, oldest first, that exceed `limit`.

    A burst of saves, as by ransomware or a buggy program, must not evict every older version. The last stable
    version, or else the oldest, is therefore kept instead of the oldest of the newest `limit`.
    """
    if len(versions) <= limit:
        return []
    stable_versions = [
        older for older, newer in pairwise(versions) if newer.time - older.time >= _STABLE_VERSION_SECONDS
    ]
    stable_version = stable_versions[-1] if stable_versions else versions[0]
    if stable_version in versions[-limit:]:
        return versions[:-limit]
    newest_count = max(limit - 1, 1)  # the newest version is always kept
    return [version for version in versions[:-newest_count] if version is not stable_version]
