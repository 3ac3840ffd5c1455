"""Selects the photos of an album, and writes the requested outputs."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ebbtide.adapters.cli.invocation import Invocation
from ebbtide.adapters.cli.output import overwrite_guard
from ebbtide.adapters.cli.output.terminal import Terminal
from ebbtide.adapters.cli.photos.service_access import open_service
from ebbtide.adapters.display_text import abbreviate_path
from ebbtide.adapters.photos import exports
from ebbtide.adapters.photos.discovery import Photo, discover_photos, fraction_to_count
from ebbtide.engine.errors import BadInput
from ebbtide.engine.formatting import format_count, format_timestamp
from ebbtide.engine.space.columns import FloatColumn, Mask
from ebbtide.engine.space.paths import is_within_directory

if TYPE_CHECKING:
    from ebbtide.adapters.photos.service import AnalysedAlbum, PhotoService

_MAX_CAPTION_CONCEPTS = 2


@dataclass(frozen=True)
class SelectionOptions:
    """The options of `photos select`. `top` is a count if it is an `int`, and otherwise a fraction."""

    top: float
    method: str
    adaptation: str
    user: str | None
    sheet_path: str | None
    copy_directory: str | None
    link_directory: str | None
    write_xmp: bool


class _Selection(NamedTuple):
    """An album with the importance of each photo and the mask of the selected ones."""

    analysed_album: AnalysedAlbum
    importance: FloatColumn
    selected_mask: Mask

    @property
    def photos(self) -> list[Photo]:
        return [analysed_photo.photo for analysed_photo in self.analysed_album.analysed_photos]

    @property
    def selected_photos(self) -> list[Photo]:
        return [self.analysed_album.analysed_photos[row].photo for row in np.flatnonzero(self.selected_mask)]


def select_album_photos(invocation: Invocation, raw_directory: str, options: SelectionOptions) -> None:
    """Analyse an album, print the selected photos, and write the requested outputs."""
    terminal = invocation.terminal
    directory = os.path.realpath(raw_directory)
    photos = discover_photos(directory, terminal.print_message)
    with open_service(invocation) as service:
        _validate_outputs(options, directory)
        user = options.user or service.get_user_for_path(directory)
        analysed_photos = service.analyse_photos(photos)
        service.update_photo_scores(analysed_photos)
        analysed_album = service.build_album(analysed_photos, user, directory)
        selection = _select_photos(options, service, analysed_album, user)
        relative_paths = (os.path.relpath(photo.path, directory) for photo in selection.selected_photos)
        terminal.print_result(_serialize_selection(service, selection), relative_paths)
        terminal.print_note(_format_selection_summary(service, selection, user))
        _write_outputs(options, terminal, service, selection)


def _validate_outputs(options: SelectionOptions, album_directory: str) -> None:
    """Raise `BadInput` if `--sheet`, `--copy` or `--link` names a path that must not be written."""
    from ebbtide.adapters.photos.decoding import CONTACT_SHEET_SIGNATURE

    overwrite_guard.validate_output_path(
        options.sheet_path, "a contact sheet", CONTACT_SHEET_SIGNATURE, extensions=(".jpg", ".jpeg")
    )
    for output_directory in filter(None, (options.copy_directory, options.link_directory)):
        if is_within_directory(os.path.realpath(output_directory), album_directory):
            raise BadInput(f"{output_directory} is inside the album, which would then hold its picks twice")
        if os.path.lexists(output_directory) and not os.path.isdir(output_directory):
            raise BadInput(f"{output_directory} exists and is not a directory; choose another name")


def _select_photos(
    options: SelectionOptions, service: PhotoService, analysed_album: AnalysedAlbum, user: str
) -> _Selection:
    from ebbtide.adapters.photos.selection_methods import select_photos

    album = analysed_album.album
    top = options.top
    selection_size = top if isinstance(top, int) else fraction_to_count(album.photo_count, top)
    preference_model = service.get_preference_model(user, album, options.adaptation)
    importance, (selected_mask,) = select_photos(album, preference_model, options.method, selection_size)
    return _Selection(analysed_album, importance, selected_mask)


def _serialize_selection(service: PhotoService, selection: _Selection) -> Iterator[dict[str, object]]:
    from ebbtide.adapters.photos.image_features import QUALITY_FEATURE_NAMES

    album = selection.analysed_album.album
    for row, photo in enumerate(selection.photos):
        capture_time = album.capture_times[row]
        quality_values = album.quality_features[row].round(3).tolist()
        yield {
            "id": photo.path,
            "importance": float(f"{selection.importance[row]:.4g}"),
            "selected": bool(selection.selected_mask[row]),
            "faces": int(album.face_counts[row]),
            "cluster": int(album.cluster_ids[row]),
            "duplicate_set": int(album.duplicate_set_ids[row]),
            "concepts": service.list_photo_concepts(album, row),
            "taken": None if np.isnan(capture_time) else format_timestamp(capture_time).removesuffix("Z"),
            "rating": None if np.isnan(album.ratings[row]) else float(album.ratings[row]),
            "favourite": bool(album.favourite_mask[row]),
            **dict(zip(QUALITY_FEATURE_NAMES, quality_values, strict=True)),
            "twins": photo.companion_paths,
        }


def _format_selection_summary(service: PhotoService, selection: _Selection, user: str) -> str:
    album = selection.analysed_album.album
    return (
        f"Picked {selection.selected_mask.sum():,} of {format_count(album.photo_count, 'photo')}, "
        f"in {format_count(len(album.duplicate_set_sizes), 'scene')} "
        f"and {format_count(album.cluster_ids.max() + 1, 'cluster')}, {service.format_personalisation_status(user)}."
    )


def _write_outputs(options: SelectionOptions, terminal: Terminal, service: PhotoService, selection: _Selection) -> None:
    """Write the copies, links, XMP sidecars and contact sheet that `options` requests."""
    if options.copy_directory:
        copy_count = exports.export_photos(selection.selected_photos, Path(options.copy_directory), as_links=False)
        terminal.print_note(f"Made {format_count(copy_count, 'copy', 'copies')} in {options.copy_directory}.")
    if options.link_directory:
        link_count = exports.export_photos(selection.selected_photos, Path(options.link_directory), as_links=True)
        terminal.print_note(f"Made {format_count(link_count, 'link')} in {options.link_directory}.")
    if options.write_xmp:
        skipped_photos = exports.update_pick_sidecars(selection.photos, selection.selected_mask)
        for photo in skipped_photos:
            terminal.print_message(f"Not marked, because it has a sidecar already: {abbreviate_path(photo.path)}")
        marked_count = selection.selected_mask.sum() - len(skipped_photos)
        terminal.print_note(f"Marked {format_count(int(marked_count), 'pick')} in XMP sidecars.")
    if options.sheet_path:
        from ebbtide.adapters.photos.contact_sheet import write_contact_sheet

        selected_entries = _caption_photos(service, selection, selection.selected_mask)
        other_entries = _caption_photos(service, selection, ~selection.selected_mask)
        write_contact_sheet(Path(options.sheet_path), selected_entries, other_entries)
        terminal.print_note(f"Wrote the contact sheet to {options.sheet_path}.")


def _caption_photos(service: PhotoService, selection: _Selection, mask: Mask) -> list[tuple[str, str]]:
    """Return the path and the contact sheet caption of each photo in `mask`."""
    album = selection.analysed_album.album
    photos = selection.photos
    entries = []
    for row in np.flatnonzero(mask).tolist():
        caption_items = [f"{selection.importance[row]:.0%}"]
        shot_count = album.duplicate_set_sizes[album.duplicate_set_ids[row]]
        if shot_count > 1:
            caption_items.append(f"{shot_count} shots")
        caption_items += service.list_photo_concepts(album, row)[:_MAX_CAPTION_CONCEPTS]
        entries.append((photos[row].path, ", ".join(caption_items)))
    return entries
