"""Finalizes a purge: removes the traces of its documents from the store, and writes the receipt."""

import json
from collections import Counter
from collections.abc import Sequence

import numpy as np

from ebbtide.engine.actions.runs import PurgeDetail, RunRecord
from ebbtide.engine.actions.steps import Step, StepState
from ebbtide.engine.atomic_write import write_file_atomically
from ebbtide.engine.formatting import format_timestamp
from ebbtide.engine.service.content.status import release_purged_contents
from ebbtide.engine.service.enriching import load_enrichers
from ebbtide.engine.service.runtime.session import Session
from ebbtide.engine.space.facts import Facts
from ebbtide.engine.store import journal
from ebbtide.engine.store.journal import StepFilter
from ebbtide.engine.store.plans import load_plans, purge_things_from_plans

_RECEIPT_DIRECTORY_MODE = 0o700


def finalize_purge(session: Session, run: RunRecord, detail: PurgeDetail) -> None:
    """Remove every trace of the things that `run` has erased, and write the receipt. This is idempotent.

    A thing with a step that is not done stays in the space, so that it can be purged again.
    """
    steps = session.load_steps(StepFilter(run_keys=[run.key]))
    remaining_rows = {step.thing for step in steps if step.state != StepState.DONE}
    erased_rows = [row for row in detail.rows if row not in remaining_rows]
    current_ids = session.space.ids.decode(np.array(erased_rows, int))
    journalled_paths = [step.path for step in steps if step.thing not in remaining_rows]
    erased_ids = {*current_ids, *journalled_paths} - {""}
    _remove_traces(session, erased_rows, erased_ids)
    _write_receipt(session, run, detail, steps, remaining_rows)


def _remove_traces(session: Session, rows: list[int], ids: set[str]) -> None:
    """Remove `rows` and `ids` from bag metadata, enricher data, the space, the journal and the plans."""
    row_indices = np.array(rows, int)
    session.vault_target.remove_ids_from_metadata(ids)
    for enricher in load_enrichers().values():
        enricher.purge_rows(session.app_context, session.space, row_indices)
    event_rows_before_purge = session.space.events.thing
    release_purged_contents(Facts(session.space, np.inf), row_indices)
    session.space.purge_rows(row_indices)
    with session.database.write_transaction() as connection:
        session.stored_space.discard_content_links(connection, rows)
        session.stored_space.save_changes(connection)
        journal.purge_things_from_journal(connection, rows, ids)
        journal.purge_directories_from_runs(connection, rows, ids)
        purge_things_from_plans(connection, row_indices, event_rows_before_purge)
        session.plan_records = load_plans(connection)
    session.database.compact_storage()
    state_directory = session.app_context.state_directory
    state_directory.checksum_cache_path.unlink(missing_ok=True)
    state_directory.get_scan_cache_path(session.space_name).unlink(missing_ok=True)


def _write_receipt(
    session: Session, run: RunRecord, detail: PurgeDetail, steps: Sequence[Step], remaining_rows: set[int]
) -> None:
    """Write the JSON receipt of `run`. `remaining_rows` are the things that were not completely erased."""
    erased_counts_by_action = Counter(step.action for step in steps if step.state == StepState.DONE)
    erased_id_digests = [
        digest for row, digest in zip(detail.rows, detail.id_digests, strict=True) if row not in remaining_rows
    ]
    receipt = {
        "space": session.space_name,
        "run": run.key,
        "time": format_timestamp(run.time),
        "by": detail.user_name,
        "reason": detail.reason,
        "sha256_of_ids": erased_id_digests,
        "erased": dict(sorted(erased_counts_by_action.items())),
        "identical_elsewhere": detail.identical_count,
        "not_erased": detail.remaining_count,
        "complete": not remaining_rows and not detail.remaining_count,
    }
    path = session.app_context.state_directory.get_receipt_path(session.space_name, run.key)
    path.parent.mkdir(mode=_RECEIPT_DIRECTORY_MODE, exist_ok=True)
    write_file_atomically(path, json.dumps(receipt, indent=1).encode() + b"\n")
