"""Finds the files that a note embeds, and the data files that a manifest names.

A *manifest* is a file whose content lies in other files: a cue sheet, a playlist, or the overlay of a disk image.
A *product* is a group of files with one name prefix and a metadata file that lists them, such as a satellite scene.
"""

import os
import re
from collections.abc import Callable
from string import ascii_letters
from urllib.parse import unquote

import numpy as np

from ebbtide.adapters.process_pool import WorkerPool
from ebbtide.adapters.sources.folder.listing import DirectoryListing
from ebbtide.adapters.sources.folder.mentions import compile_extension_pattern, find_mentions, normalize_name
from ebbtide.adapters.sources.folder.parallel_read import read_files_in_parallel
from ebbtide.engine.service.sources import ScanContext
from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.columns import DictionaryColumn, Mask, RowIndices
from ebbtide.engine.space.incremental_cache import take_rows

type _FileNames = tuple[str, ...] | str  # "" if there are none, which is how a text column stores a missing value

_DISK_IMAGE_EXTENSIONS = ("vmdk", "qcow2", "qcow", "qed", "vhd", "vhdx", "avhdx")
_MANIFEST_EXTENSIONS = (*_DISK_IMAGE_EXTENSIONS, "cue", "gdi", "ovf", "vrt", "gltf", "mtl", "m3u8")
_MEMBER_EXTENSIONS = (
    *_DISK_IMAGE_EXTENSIONS, "img", "raw", "iso", "vdi", "bin", "wav", "flac", "ape", "tif", "png", "jpg", "ts", "m4s",
)  # fmt: skip
_NOTE_EXTENSIONS = ("md", "markdown", "html", "htm", "org", "tex")
_METADATA_EXTENSIONS = ("txt", "xml", "json")
_MIN_PRODUCT_MEMBERS = 2
_MAX_MEMBERS_PER_MANIFEST = 10_000
_MAX_READ_BYTES = 4 << 20
_URL_PREFIX = re.compile(r"\w+:|//")
# The syntax for embedding a file in Markdown, wikis, HTML, Org and LaTeX. The last matched group is the name.
_EMBED_PATTERNS = [
    re.compile(pattern)
    for pattern in (
        rb"!\[[^\]\n]{0,500}\]\(\s*(?:<([^>\n]{1,500})>|((?:[^()\n\"]|\([^()\n]{0,50}\)){1,500}))",  # Markdown image
        rb"!\[\[([^\]|#\n]{1,500})",  # wiki embed
        rb"\]: *<?([^\s>]{1,500}\.(?i:png|jpe?g|gif|svg|webp))\b",  # Markdown link definition
        rb"src=[\"']([^\"'\n]{1,500})",
        rb"<link [^>]{0,300}?href=[\"']([^\"'\n]{1,500})",
        rb"\[\[file:([^\]\n]{1,500})",
        rb"\\includegraphics(?:\[[^\]\n]{0,200}\])?\{([^}\n]{1,500})",
    )
]


def find_embedded_files(
    scan_context: ScanContext, listing: DirectoryListing, workers: WorkerPool, rows: RowIndices, is_outdated: Mask
) -> RowIndices:
    """Return an array of shape (2, n): each embedded entry, and the note that embeds it.

    The notes in `is_outdated` are read again. The names from all others are cached in the fields of `rows`.
    """
    is_note = listing.extensions.isin(*_NOTE_EXTENSIONS) & ~listing.placeholder_mask
    names = _get_or_read_names(scan_context, listing, workers, rows, is_note, is_outdated, _read_embedded_names)
    return _transpose_pairs(_resolve_embedded_names(listing, names))


def find_manifest_members(
    scan_context: ScanContext, listing: DirectoryListing, workers: WorkerPool, rows: RowIndices, is_outdated: Mask
) -> RowIndices:
    """Return an array of shape (2, n): each entry that a manifest names, and that manifest.

    The manifests in `is_outdated` are read again. The names from all others are cached in the fields of `rows`.
    """
    is_manifest = listing.extensions.isin(*_MANIFEST_EXTENSIONS) & ~listing.placeholder_mask
    names = _get_or_read_names(scan_context, listing, workers, rows, is_manifest, is_outdated, _read_member_names)
    return _transpose_pairs(_resolve_member_names(listing, names))


def find_product_members(
    scan_context: ScanContext, listing: DirectoryListing, workers: WorkerPool, rows: RowIndices, is_outdated: Mask
) -> RowIndices:
    """Return an array of shape (2, n): each entry that the metadata file of a product names, and that file.

    Whether a file describes a product depends on its siblings, so it is read again if any of them is in `is_outdated`.
    """

    def mask_sharing_prefix(entries: RowIndices) -> list[bool]:
        return [_has_sibling_with_prefix(listing.paths, entry) for entry in entries.tolist()]

    member_counts = listing.count_by_directory(listing.extensions.isin(*_MEMBER_EXTENSIONS))
    is_metadata = listing.extensions.isin(*_METADATA_EXTENSIONS) & ~listing.placeholder_mask
    is_metadata &= (member_counts >= _MIN_PRODUCT_MEMBERS)[listing.directory_indices]
    candidates = np.flatnonzero(is_metadata)
    is_metadata[candidates] = listing.get_or_compute_column("shares prefix", candidates, mask_sharing_prefix)
    is_near_outdated = (listing.count_by_directory(is_outdated) > 0)[listing.directory_indices]
    names = _get_or_read_names(scan_context, listing, workers, rows, is_metadata, is_near_outdated, _read_member_names)
    return _transpose_pairs(_resolve_member_names(listing, names))


def _has_sibling_with_prefix(paths: list[str], entry: int) -> bool:
    """Return whether a neighbour of `entry` in name order extends its stem, less a last word such as "_MTL"."""
    stem = paths[entry].rpartition(".")[0]
    prefix = stem.rstrip(ascii_letters)
    prefixes = (prefix,) if prefix.endswith(("_", "-")) else (stem + "_", stem + "-")
    is_last = entry + 1 == len(paths)
    return paths[entry - 1].startswith(prefixes) or (not is_last and paths[entry + 1].startswith(prefixes))


def _transpose_pairs(pairs: list[tuple[int, int]]) -> RowIndices:
    return np.array(pairs, int).reshape(-1, 2).T


def _get_or_read_names(
    scan_context: ScanContext,
    listing: DirectoryListing,
    workers: WorkerPool,
    rows: RowIndices,
    is_selected: Mask,
    is_outdated: Mask,
    read_names: Callable[[int, int], _FileNames],
) -> DictionaryColumn:
    """Return what `read_names` finds in each entry of `is_selected`, and cache it in the field `EMBEDDED_NAMES`."""
    space = scan_context.space
    entries = np.flatnonzero(is_selected & is_outdated)
    names_by_entry = read_files_in_parallel(
        scan_context, listing, workers, entries, read_names, "Reading notes and manifests"
    )
    new_names = DictionaryColumn.from_values([names_by_entry.get(entry, "") for entry in entries.tolist()])
    space.set_field(internal_fields.EMBEDDED_NAMES, rows[entries], new_names)
    cached_names = space.get_text_column(internal_fields.EMBEDDED_NAMES)
    return DictionaryColumn(np.where(is_selected, cached_names.codes[rows], 0), cached_names.dictionary)


def _read_embedded_names(descriptor: int, size: int) -> _FileNames:
    """Return the distinct names that a note embeds, without URLs."""
    content = os.read(descriptor, min(size, _MAX_READ_BYTES))
    matches = (match for pattern in _EMBED_PATTERNS for match in pattern.finditer(content))
    names = (os.fsdecode(match[match.lastindex or 0]).strip() for match in matches)
    return tuple(dict.fromkeys(name for name in names if name and not _URL_PREFIX.match(name))) or ""


def _read_member_names(descriptor: int, size: int) -> _FileNames:
    """Return the normalised paths with one of `_MEMBER_EXTENSIONS` that a manifest mentions."""
    content = os.pread(descriptor, min(size, _MAX_READ_BYTES), 0)
    mentions = find_mentions([content], compile_extension_pattern(_MEMBER_EXTENSIONS), include_stems=False)
    paths = sorted(f"{directory}/{name}" if directory else name for name, directory in mentions.names)
    return tuple(paths[:_MAX_MEMBERS_PER_MANIFEST]) or ""


def _resolve_embedded_names(listing: DirectoryListing, names: DictionaryColumn) -> list[tuple[int, int]]:
    """Return a pair of the embedded entry and the note for each of the notes' `names` that is a listed file.

    A name that does not resolve relative to its note matches a file in any directory, as in note-taking programs.
    """
    if not names.codes.any():
        return []
    entry_by_path = {path: entry for entry, path in enumerate(listing.paths) if not listing.directory_mask[entry]}
    entry_by_name = {path.rpartition("/")[2]: entry for path, entry in entry_by_path.items()}
    pairs = []
    for note_entry in np.flatnonzero(names.codes).tolist():
        directory = os.path.dirname(listing.paths[note_entry])
        for name in names[note_entry]:
            variants = (name, unquote(name), f"{name}.png", f"{name}.pdf", f"{name}.md")
            paths = (os.path.normpath(os.path.join(directory, variant)) for variant in variants)
            entry = next((entry_by_path[path] for path in paths if path in entry_by_path), entry_by_name.get(name))
            if entry is not None and entry != note_entry:
                pairs.append((entry, note_entry))
    return pairs


def _resolve_member_names(listing: DirectoryListing, names: DictionaryColumn) -> list[tuple[int, int]]:
    """Return a pair of the member and the manifest for each of the manifests' `names` that is a listed file."""
    if not names.codes.any():
        return []
    candidate_entries = np.flatnonzero(listing.extensions.isin(*_MEMBER_EXTENSIONS))
    candidate_paths = map(normalize_name, take_rows(listing.paths, candidate_entries))
    entry_by_path = dict(zip(candidate_paths, candidate_entries.tolist(), strict=True))
    pairs = []
    for manifest_entry in np.flatnonzero(names.codes).tolist():
        directory = normalize_name(os.path.dirname(listing.paths[manifest_entry]))
        for name in names[manifest_entry]:
            entry = entry_by_path.get(os.path.normpath(os.path.join(directory, name)))
            if entry is not None and entry != manifest_entry:
                pairs.append((entry, manifest_entry))
    return pairs
