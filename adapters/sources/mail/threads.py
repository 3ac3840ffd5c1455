"""Groups email messages into threads by their Message-ID, In-Reply-To and References headers."""

import numpy as np

from ebbtide.adapters.sources.report import Report
from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.columns import FloatColumn, IntColumn, mask_run_starts
from ebbtide.engine.space.relations import find_component_representatives
from ebbtide.engine.space.space import Space


def report_threads(space: Space, report: Report) -> None:
    """Report a collection for each thread of at least two present messages.

    Two messages belong to the same thread even if the message that connects them is missing.
    """
    all_message_hashes = space.get_numeric_column(internal_fields.MESSAGE_ID_HASH)
    is_present = space.get_text_column(internal_fields.STATE).codes == 0
    rows = np.flatnonzero(~np.isnan(all_message_hashes) & is_present)
    created_times = space.get_numeric_column("created")[rows]
    rows = rows[np.argsort(created_times, kind="stable")]

    # A missing parent defaults to the message itself, and a missing root to the parent.
    message_hashes = all_message_hashes[rows]
    parent_hashes = space.get_numeric_column(internal_fields.PARENT_MESSAGE_ID_HASH)[rows]
    parent_hashes = np.where(np.isnan(parent_hashes), message_hashes, parent_hashes)
    root_hashes = space.get_numeric_column(internal_fields.ROOT_MESSAGE_ID_HASH)[rows]
    root_hashes = np.where(np.isnan(root_hashes), parent_hashes, root_hashes)

    thread_codes = _compute_thread_codes(message_hashes, parent_hashes, root_hashes)
    order = np.argsort(thread_codes, kind="stable")
    thread_starts = np.flatnonzero(mask_run_starts(thread_codes[order]))
    thread_sizes = np.diff(np.append(thread_starts, len(order)))
    has_several_messages = thread_sizes > 1
    oldest_message_indices = order[thread_starts[has_several_messages]]
    thread_root_hashes = root_hashes[oldest_message_indices].astype(int)
    thread_ids = [f"thread:{root_hash:012x}" for root_hash in thread_root_hashes.tolist()]
    if not thread_ids:
        return

    # The name is generic, because a subject stored here would survive a purge of the messages.
    report.things(thread_ids, "collection", name=["of mail"] * len(thread_ids), type=["thread"] * len(thread_ids))
    member_indices = order[has_several_messages.repeat(thread_sizes)]
    member_thread_ids = np.array(thread_ids, object).repeat(thread_sizes[has_several_messages])
    report.links(space.ids.decode(rows[member_indices]), "part_of", member_thread_ids.tolist())


def _compute_thread_codes(
    message_hashes: FloatColumn, parent_hashes: FloatColumn, root_hashes: FloatColumn
) -> IntColumn:
    """Return the connected component of each message, in a graph with edges to its parent and to its root."""
    all_hashes = np.concatenate([message_hashes, parent_hashes, root_hashes])
    unique_hashes, nodes = np.unique(all_hashes, return_inverse=True)
    message_nodes = nodes[: len(message_hashes)]
    parent_and_root_nodes = nodes[len(message_hashes) :]
    representatives = find_component_representatives(
        np.tile(message_nodes, 2), parent_and_root_nodes, np.zeros(len(unique_hashes), int)
    )
    return representatives[message_nodes]
