"""Analyses the photos of a directory or a space."""

import os
import time
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from ebbtide.adapters.cli.invocation import Invocation
from ebbtide.adapters.cli.photos.service_access import open_service
from ebbtide.adapters.photos.discovery import Photo, discover_photos, group_photo_files
from ebbtide.engine.service.runtime.app_context import AppContext

_MIN_BATCH_PHOTOS = 200  # Small directories are analysed together until a batch has this many photos.
_SIGNAL_INTERVAL_SECONDS = 60


class AnalysisCounts(NamedTuple):
    analysed: int
    skipped: int


def analyse_photos(invocation: Invocation, directory: str | None) -> AnalysisCounts:
    """Analyse photos in batches, so that plans can use the first scores long before the last batch is done."""
    if directory:
        photos = discover_photos(os.path.realpath(directory), invocation.terminal.print_message)
    else:
        photos = list_space_photos(*invocation.open_space())
    return analyse_photo_batches(invocation, photos)


def analyse_photo_batches(invocation: Invocation, photos: Sequence[Photo]) -> AnalysisCounts:
    remaining_count = len(photos)
    skipped_count = 0
    with open_service(invocation) as service:
        for batch in _batch_by_directory(photos):
            remaining_count -= len(batch)
            analysed_photos = service.analyse_photos(batch, remaining_count)
            service.update_photo_scores(analysed_photos)
            service.database.touch_signal_file(min_interval_seconds=_SIGNAL_INTERVAL_SECONDS)
            skipped_count += sum(1 for analysed_photo in analysed_photos if analysed_photo.features.error_message)
    return AnalysisCounts(len(photos) - skipped_count, skipped_count)


def _batch_by_directory(photos: Sequence[Photo]) -> Iterator[list[Photo]]:
    """Yield `photos` in batches that never split a directory."""

    def get_directory(photo: Photo) -> str:
        return os.path.dirname(photo.path)

    batch: list[Photo] = []
    for _, directory_photos in groupby(sorted(photos, key=get_directory), key=get_directory):
        batch += directory_photos
        if len(batch) >= _MIN_BATCH_PHOTOS:
            yield batch
            batch = []
    if batch:
        yield batch


def list_space_photos(app_context: AppContext, space_name: str) -> list[Photo]:
    """Scan the sources of `space_name` without storing the result, and return the photos that may be analysed."""
    from ebbtide.engine.service.execution.executor import open_read_session
    from ebbtide.engine.service.ingest.scan import scan_sources
    from ebbtide.engine.space.facts import Facts

    now = time.time()
    session = open_read_session(app_context, space_name)
    scan_sources(app_context, space_name, session.space, now, will_be_stored=False)
    facts = Facts(session.space, now)
    # The features of a photo are stored in the state directory, so they count as a copy there.
    copy_forbidden_mask = session.mask_copy_forbidden(facts.ids, str(app_context.state_directory.path))
    rows = np.flatnonzero(facts.present_document_mask & facts.standalone_file_mask & ~copy_forbidden_mask)
    return group_photo_files(facts.space.ids.decode(rows))
