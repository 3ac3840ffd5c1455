"""Finds the locations that may still hold purged content after a purge, so that they can be reported."""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from ebbtide.engine.actions.steps import MOVE_ACTIONS, Action, Step
from ebbtide.engine.service.execution import reconcile
from ebbtide.engine.service.execution.purge_search import (
    find_editor_files,
)
from ebbtide.engine.service.runtime.session import Session
from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.columns import RowIndices
from ebbtide.engine.space.facts import Facts


def find_remainders(
    session: Session, purged_rows: RowIndices, named_document_rows: Sequence[int], unattributed_steps: Sequence[Step]
) -> dict[str, str]:
    """Return the locations that may hold content of `purged_rows` but cannot be erased, each with the reason.

    Args:
        named_document_rows: The documents that the user has named individually, and not through their directory.
        unattributed_steps: The stored files that were not imported because they may belong to another installation.
    """
    space = session.space
    purged_ids = set(space.ids.decode(purged_rows))
    reasons_by_location = {}
    for step in unattributed_steps:
        if not reconcile.is_from_other_installation(session, step):
            reasons_by_location[step.destination] = "it is not in the journal, and may belong to another installation"
    for row in named_document_rows:
        for path in set(find_editor_files(space.ids.values[row])) - purged_ids:
            reasons_by_location[path] = "it is an editor's swap or backup file of the document, and was not named"
    origin_space_names = set(space.get_text_column(internal_fields.ORIGIN_SPACE).decode(purged_rows)) - {""}
    for space_name in origin_space_names:
        location = f"the stored data of space '{space_name}'"
        reasons_by_location[location] = "a document came from there; purge its old path in that space"
    if backup := session.database.get_backup():
        for corrupt_path in backup.list_corrupt_copies():
            reasons_by_location[str(corrupt_path)] = "a corrupt database cannot be edited"
    return reasons_by_location


def find_identical_content(session: Session, erase_steps: Sequence[Step]) -> Iterator[str]:
    """Yield the paths of other documents and bags that have the same content as a file that `erase_steps` erase.

    They were not named, so they are not erased, but they must be reported.
    """
    facts = Facts(session.space, time.time())
    erased_paths = {step.destination for step in erase_steps}
    nonempty_steps = [step for step in erase_steps if step.size]
    erased_sizes = [step.size for step in nonempty_steps]
    erased_digests = _collect_digests(session, nonempty_steps)

    has_erased_size = np.isin(facts.get_numeric_column("size"), erased_sizes)
    candidate_rows = np.flatnonzero(facts.present_document_mask & facts.on_disk_mask & has_erased_size)
    candidate_paths = facts.space.ids.decode(candidate_rows)
    active_moves = session.load_active_steps(*MOVE_ACTIONS)
    candidate_paths += [move.destination for move in active_moves if move.size in erased_sizes]
    for path in candidate_paths:
        if path not in erased_paths and _read_digest(session, path) in erased_digests:
            yield path

    active_copies = session.load_active_steps(Action.PRESERVE)
    digests_by_bag_path = {copy.destination: copy.detail.require_digest() for copy in active_copies}
    for bag_path, digest in digests_by_bag_path.items():
        if digest in erased_digests and bag_path not in erased_paths:
            yield bag_path
    yield from session.vault_target.find_copies_by_digest(erased_digests, digests_by_bag_path)


def find_unlinked_copies(
    session: Session, unpurged_steps: Sequence[Step], identical_locations: Sequence[str]
) -> dict[str, str]:
    """Return those of `identical_locations` that may be a purged document under an earlier path, each with the reason.

    After the loss of the database, nothing links a bag to a document that has been renamed since. The bag then belongs
    to a row that no scan has seen.
    """
    was_scanned = ~np.isnan(session.space.get_numeric_column(internal_fields.INODE))
    return {
        step.destination: f"it may be this document under its earlier path {step.path}"
        for step in unpurged_steps
        if step.destination in identical_locations and not was_scanned[step.thing]
    }


def _collect_digests(session: Session, steps: Sequence[Step]) -> set[str]:
    """Return the journalled digests of `steps`, and the current digests of their original and moved files."""
    digests = {step.detail.digest for step in steps if step.detail.digest is not None}
    for step in steps:
        if step.action in (Action.ORIGINAL, *MOVE_ACTIONS) and (digest := _read_digest(session, step.destination)):
            digests.add(digest)
    return digests


def _read_digest(session: Session, path: str) -> str | None:
    """Return the digest of the file at `path`, or None if it cannot be read."""
    with suppress(OSError):
        return session.vault_target.compute_digest(path)
    return None
