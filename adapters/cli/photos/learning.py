"""Stores and deletes the picks from which a user's preferences are learnt."""

import os
from pathlib import Path

from ebbtide.adapters.cli.invocation import Invocation
from ebbtide.adapters.cli.photos.service_access import open_service
from ebbtide.adapters.photos.discovery import discover_photos
from ebbtide.adapters.photos.picks_file import read_picks
from ebbtide.engine.errors import BadInput
from ebbtide.engine.formatting import format_count


def learn_album_picks(invocation: Invocation, raw_directory: str, picks_path: str, user: str | None) -> None:
    """Store the picks in `picks_path` for `user`, by default the user of the album's space."""
    terminal = invocation.terminal
    directory = os.path.realpath(raw_directory)
    photos = discover_photos(directory, terminal.print_message)
    picks = read_picks(Path(picks_path), directory, photos)
    with open_service(invocation) as service:
        user = user or service.get_user_for_path(directory)
        labels = service.learn_picks(photos, directory, picks, user)
        pick_count, album_count = service.count_picks_and_albums(user)
        record = {"picked": int(labels.sum()), "photos": len(labels), "all_picks": pick_count, "albums": album_count}
        terminal.print_result([record], [service.format_training_summary(labels, user)])


def delete_album_picks(invocation: Invocation, raw_directory: str | None, user: str | None) -> None:
    """Delete the picks of `user` in the album `raw_directory`, or in all albums if that is None."""
    terminal = invocation.terminal
    with open_service(invocation) as service:
        directory = raw_directory and os.path.realpath(raw_directory)
        photos = discover_photos(directory, terminal.print_message) if directory and os.path.isdir(directory) else []
        user = user or service.get_user_for_path(directory or "/")
        deleted_count = service.delete_picks(directory, photos, user)
        if directory and not deleted_count:
            raise BadInput(f"no picks are stored for {directory}; if the album was moved, name its former path")
        terminal.print_result([{"forgotten": deleted_count}], [f"Deleted {format_count(deleted_count, 'pick')}."])
