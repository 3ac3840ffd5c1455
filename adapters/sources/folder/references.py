"""Maintains the relation `references_file`: which files a recently used file mentions by name."""

import os
import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from ebbtide.adapters.filesystem.noatime import open_noatime
from ebbtide.adapters.filesystem.placeholders import is_placeholder
from ebbtide.adapters.process_pool import WorkerPool, split_into_chunks
from ebbtide.adapters.sources.folder.mentions import FileMentions, find_mentions, read_streams
from ebbtide.adapters.sources.folder.reference_resolver import MentionResolver, get_scope_directory
from ebbtide.engine.actions.references import ReferrerKind, mask_active_referrers
from ebbtide.engine.progress import Progress, ProgressCallback
from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.columns import DictionaryColumn, RowIndices
from ebbtide.engine.space.facts import Facts
from ebbtide.engine.space.schema import DIRECTORY_SOURCE, FILE_REFERENCE_RELATION
from ebbtide.engine.space.space import Space

# A saved output of Ebbtide's `plan` or `history` names every file, and must not protect them.
_JSON_OUTPUT = re.compile(rb'\{"id":.+?"(?:buoyancy|way)":')
_PLAN_HEADING = re.compile(rb" \(\w+, \w+\): [\d,]+ documents?\b")
_MAX_FIRST_LINE_BYTES = 5000
_FILES_PER_TASK = 250


class _SearchResult(NamedTuple):
    mentions: FileMentions | None = None  # those that name a file in the space, if there are any
    is_readable: bool = True
    is_final: bool = True  # False if the file could not be opened, which may succeed later
    access_time: float = 0  # set if reading the file has updated it


def update_references(facts: Facts, moving_rows: RowIndices, on_progress: ProgressCallback) -> bool:
    """Search the active referrers that have no current result. See `FileSystem.update_references`."""
    space = facts.space
    if internal_fields.REFERRER_KIND not in space.fields:
        return False
    _invalidate_results_near_new_paths(space, moving_rows, facts.now)
    relations_before = space.relations
    resolver = None
    is_pending = space.get_numeric_column(internal_fields.REFERRER_KIND) > 0
    is_pending &= np.isnan(space.get_numeric_column(internal_fields.REFERENCE_SEARCH_TIME))
    # A log or a mailbox that a source reads depends on no other file.
    is_pending &= space.get_text_column(internal_fields.SOURCE_IMMOVABLE_REASON).codes == 0
    # A search can make further files active, as a thesis does with the chapters that it includes.
    while len(rows := np.flatnonzero(is_pending & mask_active_referrers(facts))):
        is_pending[rows] = False
        resolver = resolver or MentionResolver(facts)
        inode_order = np.argsort(space.get_numeric_column(internal_fields.INODE)[rows])
        _search_rows(facts, rows[inode_order], resolver, on_progress)
    return space.relations is not relations_before


def _invalidate_results_near_new_paths(space: Space, moving_rows: RowIndices, now: float) -> None:
    """Discard the search result of each file near which one of `moving_rows` has since received its path."""
    path_assigned_times = space.get_numeric_column(internal_fields.PATH_ASSIGNED_TIME)
    search_times = space.get_numeric_column(internal_fields.REFERENCE_SEARCH_TIME)
    new_rows = moving_rows[~np.isnan(path_assigned_times[moving_rows])]
    if not len(new_rows):
        return
    latest_time_by_directory: dict[str, float] = {}
    for path, path_assigned_time in zip(
        space.ids.decode(new_rows), path_assigned_times[new_rows].tolist(), strict=True
    ):
        directory = path
        while directory:
            directory = directory.rpartition("/")[0]
            latest_time_by_directory[directory] = max(path_assigned_time, latest_time_by_directory.get(directory, 0))
    search_times = np.where(search_times > now, 0, search_times)  # recorded under a wrong clock
    searched_rows = np.flatnonzero(search_times <= path_assigned_times[new_rows].max())
    latest_times = [
        latest_time_by_directory.get(get_scope_directory(path), -1) for path in space.ids.decode(searched_rows)
    ]
    outdated_rows = searched_rows[search_times[searched_rows] <= np.array(latest_times)]
    space.set_field(internal_fields.REFERENCE_SEARCH_TIME, outdated_rows, np.full(len(outdated_rows), np.nan))
    space.set_field(internal_fields.PATH_ASSIGNED_TIME, new_rows, np.full(len(new_rows), np.nan))


def _search_rows(facts: Facts, rows: RowIndices, resolver: MentionResolver, on_progress: ProgressCallback) -> None:
    """Search the files of `rows` in worker processes, and store their references and the time of the search."""
    space = facts.space
    paths = space.ids.decode(rows)
    results: list[_SearchResult] = []
    with WorkerPool(job=partial(_search_files, resolver)) as workers:
        for task_results in workers.map_job(split_into_chunks(paths, _FILES_PER_TASK)):
            on_progress(Progress("Searching for references", len(results), len(rows)))
            results += task_results
    source_rows: list[int] = []
    target_rows: list[int] = []
    unreadable_scopes = [""] * len(rows)
    referrer_kinds = space.get_numeric_column(internal_fields.REFERRER_KIND)
    for index, (row, path, result) in enumerate(zip(rows.tolist(), paths, results, strict=True)):
        if result.mentions:
            referenced_rows = resolver.resolve_mentions(path, result.mentions) - {row}
            source_rows += [row] * len(referenced_rows)
            target_rows += referenced_rows
        elif not result.is_readable and referrer_kinds[row] == ReferrerKind.PROJECT:
            scope_directory = get_scope_directory(path)
            is_scope_in_source = scope_directory in space.ids.codes_by_value
            unreadable_scopes[index] = scope_directory if is_scope_in_source else os.path.dirname(path)
    space.replace_relations(
        FILE_REFERENCE_RELATION,
        DIRECTORY_SOURCE,
        rows,
        np.array(source_rows, int),
        np.array(target_rows, int),
        facts.now,
    )
    space.set_field(internal_fields.UNREADABLE_SCOPE, rows, DictionaryColumn.from_values(unreadable_scopes))
    search_times = np.where([result.is_final for result in results], facts.now, np.nan)
    space.set_field(internal_fields.REFERENCE_SEARCH_TIME, rows, search_times)
    access_times = np.array([result.access_time for result in results])
    space.set_field(internal_fields.ATIME, rows[access_times > 0], access_times[access_times > 0])


def _search_files(resolver: MentionResolver, paths: Sequence[str]) -> list[_SearchResult]:
    return [_search_file(resolver, path) for path in paths]


def _search_file(resolver: MentionResolver, path: str) -> _SearchResult:
    try:
        descriptor, is_noatime = open_noatime(path)
    except FileNotFoundError:
        return _SearchResult()
    except OSError:
        return _SearchResult(is_readable=False, is_final=False)
    try:
        stat_result = os.fstat(descriptor)
        if is_placeholder(stat_result):
            return _SearchResult()
        try:
            streams = _skip_ebbtide_output(read_streams(descriptor, stat_result))
            mentions = resolver.filter_existing_mentions(find_mentions(streams, resolver.extension_pattern))
            result = _SearchResult(mentions if any(mentions) else None)
        except OSError:
            result = _SearchResult(is_readable=False)
        return result if is_noatime else result._replace(access_time=os.fstat(descriptor).st_atime)
    finally:
        os.close(descriptor)


def _skip_ebbtide_output(streams: Iterator[bytes]) -> Iterator[bytes]:
    first_stream = next(streams, b"")
    first_line = first_stream[:_MAX_FIRST_LINE_BYTES].partition(b"\n")[0]
    is_ebbtide_output = _JSON_OUTPUT.match(first_line) or _PLAN_HEADING.search(first_line)
    return iter(()) if is_ebbtide_output else chain([first_stream], streams)
