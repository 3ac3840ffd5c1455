"""Exports picks as copies, symbolic links or XMP sidecars, without ever replacing a user's file."""

import filecmp
import os
import shutil
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

from ebbtide.adapters.photos.discovery import Photo, get_extension

# Sets a keyword and a colour label. It sets no rating, because that would be read back as the owner's own.
_PICK_SIDECAR_CONTENT = b"""<x:xmpmeta xmlns:x="adobe:ns:meta/">
 <rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
  <rdf:Description rdf:about="" xmlns:xmp="http://ns.adobe.com/xap/1.0/" xmlns:dc="http://purl.org/dc/elements/1.1/">
   <xmp:Label>Green</xmp:Label>
   <dc:subject><rdf:Bag><rdf:li>ebbtide-pick</rdf:li></rdf:Bag></dc:subject>
  </rdf:Description>
 </rdf:RDF>
</x:xmpmeta>
"""


def export_photos(photos: Iterable[Photo], output_directory: Path, as_links: bool) -> int:
    """Copy or link `photos`, with their companion files and sidecars, into `output_directory`.

    If a different file already has one of a photo's names, all files of that photo get the same numeric suffix.

    Returns:
        The number of files created. A file that already exists with the same content is not counted.
    """
    output_directory.mkdir(parents=True, exist_ok=True)
    created_count = 0
    for photo in photos:
        for destination, source in _choose_destinations(photo, output_directory).items():
            if as_links:
                os.symlink(source, destination)
            else:
                _copy_atomically(source, destination)
            created_count += 1
    return created_count


def update_pick_sidecars(photos: Sequence[Photo], selected_flags: Iterable[bool]) -> list[Photo]:
    """Write a pick sidecar for each selected photo, and delete the unedited pick sidecar of each other photo.

    Returns:
        The selected photos that were skipped because they already have a different XMP sidecar.
    """
    skipped_photos = []
    for photo, is_selected in zip(photos, selected_flags, strict=True):
        sidecar_path = Path(f"{photo.path}.xmp")
        if _is_unedited_pick_sidecar(sidecar_path):
            if not is_selected:
                sidecar_path.unlink()
        elif is_selected:
            has_xmp_sidecar = any(get_extension(path) == "xmp" for path in photo.sidecar_paths)
            if has_xmp_sidecar or os.path.lexists(sidecar_path):
                skipped_photos.append(photo)
            else:
                with sidecar_path.open("xb") as file:
                    file.write(_PICK_SIDECAR_CONTENT)
    return skipped_photos


def _choose_destinations(photo: Photo, output_directory: Path) -> dict[Path, Path]:
    """Return the source of each file that must be created for `photo`, keyed by a destination that does not exist.

    The destinations use the first suffix ("", "-2", "-3" and so on) at which no existing file has different content.
    """
    sources = [Path(path) for path in (photo.path, *photo.companion_paths, *photo.sidecar_paths)]
    stem_length = len(Path(photo.path).stem)
    attempt = 1
    while True:
        suffix = f"-{attempt}" if attempt > 1 else ""
        sources_by_destination = {
            output_directory / f"{source.name[:stem_length]}{suffix}{source.name[stem_length:]}": source
            for source in sources
        }
        missing_files = {}
        has_conflict = False
        for destination, source in sources_by_destination.items():
            if not os.path.lexists(destination):
                missing_files[destination] = source
            elif not (destination.exists() and filecmp.cmp(destination, source)):
                has_conflict = True
                break
        if not has_conflict:
            return missing_files
        attempt += 1


def _copy_atomically(source: Path, destination: Path) -> None:
    """Copy `source` through a temporary directory, so that an interrupted copy never appears at `destination`."""
    with tempfile.TemporaryDirectory(prefix=".ebbtide-", dir=destination.parent) as temp_directory:
        temp_path = shutil.copy2(source, temp_directory)
        os.rename(temp_path, destination)


def _is_unedited_pick_sidecar(path: Path) -> bool:
    return (
        path.is_file()
        and path.stat().st_size == len(_PICK_SIDECAR_CONTENT)
        and path.read_bytes() == _PICK_SIDECAR_CONTENT
    )
