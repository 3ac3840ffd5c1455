"""Finds the files of a directory that only work together, from their names."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from enum import IntEnum
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ebbtide.adapters.sources.folder.formats import FileFormat, mask_application_data, mask_formats, refine_format
from ebbtide.adapters.sources.folder.listing import DirectoryListing
from ebbtide.adapters.sources.folder.sidecars import MEDIA_RANKS, SIDECAR_EXTENSIONS, SidecarIndex, get_original_key
from ebbtide.adapters.sources.folder.walk import ScanObservation
from ebbtide.engine.space.columns import IntColumn, RowIndices, mask_run_starts

# A numbered or suffixed member of a set. Group 1 is the name or stem that it shares with the other members.
_MEMBER_NAME = re.compile(
    r"""(.+?)(?:
        -(?:wal|shm|journal)                                    # SQLite
      | _log\.ldf                                               # SQL Server
      | \.part\d+\.(?:rar|exe) | \.\d+\.part | \.part\d+        # archive volumes
      | \.vol\d+[.+].*                                          # duplicity, PAR2
      | [-_.]\d+-of-\d+(?:\.[\w.]+)?                            # shards
      | -(?:[sf]\d{3}|flat|delta|ctk|\d{6}(?:-\w+)?)\.vmdk      # VMware extents and snapshots
      | -\d+[a-z]?\.bin                                         # Inno Setup data
      | \ \(track\ \d+\)\.bin                                   # disc images
    )""",
    re.VERBOSE | re.DOTALL,
)
# The number that distinguishes the parts of one recording or the levels of one incremental backup.
_PART_NUMBER = re.compile(
    r"""(?<![a-z])(?:cd|dvd|dis[ck]|part|pt|teil)[ _-]?\d{1,2}(?=\W*\.\w+$)
      | (?<=^g[hx])\d\d(?=\d{4}\.mp4$)                          # GoPro chapters
      | (?<=\.)\d(?=\.(?:tar\b|tgz))                            # tar --listed-incremental
    """,
    re.VERBOSE,
)
_SPLIT_EXTENSIONS = frozenset(["avi", "mkv", "mp4", "m4v", "mov", "mpg", "wmv", "tar", "tgz", "gz", "xz", "bz2", "zst"])
_INSTALLER_DATA_NAME = re.compile(r".*\.(?:cab|hdr|mst)")
_INSTALLER_WITH_DATA_NAME = re.compile(r"(?:setup|install)\.exe|.*\.msi")
_MEMBER_EXTENSIONS = ("rar", "exe", "part")  # of the names above that have a self-contained or leftover format


class FileSetRole(IntEnum):
    """How an entry depends on its file set. A higher value restricts moves more."""

    NONE = 0
    ATTACHMENT = 1  # a sidecar or checksum of a self-contained file
    DEPENDENT = 2  # a member of a set whose files are of no use separately
    INCOMPLETE = 3  # a member of a set of which another member is excluded from the scan


class FileSets(NamedTuple):
    leader_entries: RowIndices  # for each entry, the entry that represents its set, which may be itself
    roles: IntColumn  # the `FileSetRole` of each entry


def find_file_sets(
    listing: DirectoryListing, formats: IntColumn, formats_by_extension: Mapping[str, FileFormat]
) -> FileSets:
    """Group the entries of `listing`, whose `FileFormat` is in `formats`."""
    excluded_names: defaultdict[int, list[str]] = defaultdict(list)
    for path in listing.observations[ScanObservation.EXCLUDED]:
        directory, name = os.path.split(path)
        excluded_names[listing.tree.index_by_path[directory]].append(name)
    # Documents belong to a set only next to a file that depends on them, so most are never examined.
    is_dependent = mask_application_data(formats) | mask_formats(formats, FileFormat.CHECKSUM)
    has_dependent = np.zeros(len(listing.tree.entry_counts), bool)
    has_dependent[[*excluded_names]] = True
    has_dependent[listing.directory_indices[is_dependent]] = True
    has_set_extension = listing.extensions.isin(*MEDIA_RANKS, *_MEMBER_EXTENSIONS, *_SPLIT_EXTENSIONS)
    is_candidate = has_dependent[listing.directory_indices] | has_set_extension
    candidates = np.flatnonzero(is_candidate & ~listing.directory_mask)

    def encode_sets(entries: RowIndices) -> list[int]:
        """Return the offset of each entry's leader and its role as one number, which a listing can cache."""
        names = listing.get_names(entries)
        entry_list = entries.tolist()
        entry_formats = formats[entries].tolist()
        directory_indices = listing.directory_indices[entries]
        directory_starts = np.flatnonzero(mask_run_starts(directory_indices)).tolist()
        codes = [0] * len(entries)
        for start, end in pairwise([*directory_starts, len(entries)]):
            # The excluded names follow the scanned ones, so their indices are at least `end - start`.
            extra_names = excluded_names.get(int(directory_indices[start]), [])
            extra_formats = [_get_format(name, formats_by_extension) for name in extra_names]
            sibling_names = names[start:end] + extra_names
            sibling_formats = entry_formats[start:end] + extra_formats
            for members in group_names_into_sets(sibling_names, sibling_formats):
                scanned_members = [(start + index, role) for index, role in members if start + index < end]
                if not scanned_members:
                    continue
                is_complete = len(scanned_members) == len(members)
                leader_index, _ = scanned_members[0]
                for index, role in scanned_members:
                    leader_offset = entry_list[leader_index] - entry_list[index]
                    effective_role = role if is_complete else FileSetRole.INCOMPLETE
                    codes[index] = leader_offset * len(FileSetRole) + effective_role
        return codes

    codes = np.zeros(len(formats), int)
    codes[candidates] = listing.get_or_compute_column("file set", candidates, encode_sets)
    offsets, roles = np.divmod(codes, len(FileSetRole))
    return FileSets(np.arange(len(formats)) + offsets, roles)


def group_names_into_sets(names: Sequence[str], formats: Sequence[int]) -> Iterator[list[tuple[int, FileSetRole]]]:
    """Yield each set among the `names` of one directory, as indices with their roles. The leader comes first."""
    lower_names = [name.lower() for name in names]
    extensions = [name.rpartition(".")[2] if "." in name else "" for name in lower_names]
    media_indices = [index for index, extension in enumerate(extensions) if extension in MEDIA_RANKS]
    roles: dict[int, FileSetRole] = {}
    links: list[tuple[int, int]] = []
    _link_media(names, extensions, media_indices, roles, links)
    if not _SPLIT_EXTENSIONS.isdisjoint(extensions):
        links += _link_numbered_parts(lower_names, extensions)
    _link_dependents(lower_names, formats, roles, links)
    if not links and not roles:
        return
    for members in _list_components(links, roles):
        members.sort(key=lambda index: (index in roles, MEDIA_RANKS.get(extensions[index], 0), len(names[index])))
        is_dependent = any(roles.get(index) is FileSetRole.DEPENDENT for index in members)
        yield [
            (index, FileSetRole.DEPENDENT if is_dependent else roles.get(index, FileSetRole.NONE)) for index in members
        ]


def _link_media(
    names: Sequence[str],
    extensions: list[str],
    media_indices: list[int],
    roles: dict[int, FileSetRole],
    links: list[tuple[int, int]],
) -> None:
    """Add to `links` and `roles` the media files of one shot, their edited copies and their sidecars."""
    first_index_by_key: dict[str, int] = {}
    for index in media_indices:
        first_index = first_index_by_key.setdefault(get_original_key(names[index]), index)
        if first_index != index:
            links.append((index, first_index))
    if SIDECAR_EXTENSIONS.isdisjoint(extensions):
        return
    sidecar_indices = {
        names[index]: index for index, extension in enumerate(extensions) if extension in SIDECAR_EXTENSIONS
    }
    sidecars = SidecarIndex(sidecar_indices)
    for index in media_indices:
        for sidecar_name in sidecars.find_sidecars(names[index]):
            links.append((sidecar_indices[sidecar_name], index))
            roles[sidecar_indices[sidecar_name]] = FileSetRole.ATTACHMENT


def _link_numbered_parts(names: list[str], extensions: list[str]) -> Iterator[tuple[int, int]]:
    """Yield a link from each numbered part of a recording or backup to the first of `names` in the same series."""
    first_index_by_key: dict[str, int] = {}
    for index, (name, extension) in enumerate(zip(names, extensions, strict=True)):
        key = _PART_NUMBER.sub("/", name) if extension in _SPLIT_EXTENSIONS else name
        if key != name and first_index_by_key.setdefault(key, index) != index:
            yield index, first_index_by_key[key]


def _link_dependents(
    names: list[str], formats: Sequence[int], roles: dict[int, FileSetRole], links: list[tuple[int, int]]
) -> None:
    """Link each file of an unknown format to the files whose name or stem it extends, as `a.shp.xml` does `a.dbf`."""
    keys_by_index: dict[int, list[str]] = {}
    for index, (name, file_format) in enumerate(zip(names, formats, strict=True)):
        is_unknown = file_format in (FileFormat.UNKNOWN, FileFormat.DATABASE) and index not in roles
        if (is_unknown or name.endswith(_MEMBER_EXTENSIONS)) and (match := _MEMBER_NAME.fullmatch(name)):
            keys_by_index[index] = [match[1]]
            roles[index] = FileSetRole.DEPENDENT
        elif is_unknown or file_format == FileFormat.CHECKSUM:
            keys_by_index[index] = [name[: dot.start()] for dot in re.finditer(r"\.", name)][::-1]
    if not keys_by_index:
        return
    owners: defaultdict[str, list[int]] = defaultdict(list)
    for index, (name, file_format) in enumerate(zip(names, formats, strict=True)):
        if index in keys_by_index or file_format not in (FileFormat.LEFTOVER, FileFormat.INCIDENTAL, FileFormat.LOG):
            for key in {name, name.rpartition(".")[0], *keys_by_index.get(index, [])[:1]}:
                owners[key].append(index)
    installer_indices = [index for index, name in enumerate(names) if _INSTALLER_WITH_DATA_NAME.fullmatch(name)]
    linked_keys = set[str]()
    for index, keys in keys_by_index.items():
        role = FileSetRole.ATTACHMENT if formats[index] == FileFormat.CHECKSUM else FileSetRole.DEPENDENT
        for key in keys:
            if owners.get(key, [index]) != [index]:
                # Linking all owners once per key keeps a set of many volumes linear.
                linked_owners = owners[key][:1] if key in linked_keys else owners[key]
                links += [(index, owner) for owner in linked_owners]
                linked_keys.add(key)
                roles[index] = role
                break
        if installer_indices and _INSTALLER_DATA_NAME.fullmatch(names[index]):
            links += [(index, installer) for installer in installer_indices]
            roles[index] = role


def _list_components(links: list[tuple[int, int]], roles: Mapping[int, FileSetRole]) -> list[list[int]]:
    """Return the connected components of `links`. An index that only has a role forms a component by itself."""
    linked_indices = (index for link in links for index in link)
    component_by_index = {index: [index] for index in (*roles, *linked_indices)}
    for link in links:
        smaller, larger = sorted((component_by_index[index] for index in link), key=len)
        if smaller is not larger:
            larger += smaller
            component_by_index |= dict.fromkeys(smaller, larger)
    return list({id(component): component for component in component_by_index.values()}.values())


def _get_format(name: str, formats_by_extension: Mapping[str, FileFormat]) -> int:
    extension = os.path.splitext(name)[1].removeprefix(".").lower()
    return refine_format(name, formats_by_extension.get(extension, FileFormat.UNKNOWN))
