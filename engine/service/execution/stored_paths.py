"""Maps a path in the archive or the Trash to the path that its file or directory came from."""

import os

from ebbtide.engine.actions.steps import MOVE_ACTIONS, Action
from ebbtide.engine.service.runtime.session import Session
from ebbtide.engine.space.paths import is_within_directory


def find_original_path(session: Session, stored_path: str) -> str | None:
    """Return the original path of `stored_path`, or None if that is neither a trashed file nor in an archive.

    The journal covers the Trash and former archives. The layout of the current archive covers the loss of the journal.
    """
    for move in session.load_active_steps(*MOVE_ACTIONS):
        if move.destination == stored_path:
            return move.path
        is_in_archive = move.action != Action.TRASH and is_within_directory(stored_path, move.detail.require_root())
        if is_in_archive and is_within_directory(move.destination, stored_path):
            original_path = move.path
            for _ in range(move.destination.removeprefix(stored_path).count("/")):
                original_path = os.path.dirname(original_path)
            return original_path
    return session.get_target(Action.ARCHIVE).find_original_path(stored_path)
