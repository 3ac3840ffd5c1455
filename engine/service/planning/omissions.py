"""Finds out why an existing path is not a document of a space."""

import time

from ebbtide.engine.service.filesystem import get_file_system
from ebbtide.engine.service.ingest.scan import create_scan_context
from ebbtide.engine.service.notices import Notice, Remedy
from ebbtide.engine.service.runtime.session import Session
from ebbtide.engine.service.sources import load_source_class
from ebbtide.engine.space.paths import is_within_directory
from ebbtide.engine.space.schema import DIRECTORY_SOURCE


def find_omission_reason(session: Session, path: str) -> Notice | None:
    """Return why scans omit the absolute `path`, or None if it does not exist or the next scan will list it."""
    app_context = session.app_context
    if not path.startswith("/") or not get_file_system().exists(path, follow_symlinks=False):
        return None
    prefix = f"{path} is not scanned, because"
    for directory in app_context.config_file.list_managed_directories():
        if is_within_directory(path, directory):
            return Notice(f"{prefix} {directory} holds Ebbtide's state, archive, vault or pins")
    owning_space_name = app_context.config_file.find_owning_space(path)
    if owning_space_name is None:
        return Notice(f"{prefix} no source contains it", Remedy.SCAN_DIRECTORY)
    if owning_space_name != session.space_name:
        return Notice(f"{path} belongs to space '{owning_space_name}', not to space '{session.space_name}'")

    scan_context = create_scan_context(
        app_context, session.space_name, session.space, time.time(), will_be_stored=False, extra_directories=[]
    )
    source = load_source_class(DIRECTORY_SOURCE)(DIRECTORY_SOURCE, scan_context, scan_context.scanned_directories)
    reason = source.explain_omission(path)
    return Notice(f"{prefix} {reason}") if reason else None
