"""Recognises, from the table folders.yaml, directories that hold no documents and those whose files must not move."""

import re
import zlib
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

from pydantic import Field

from ebbtide.adapters.sources.folder.formats import FileFormat, FormatName
from ebbtide.engine.settings import TABLES_DIRECTORY
from ebbtide.engine.space.cell_parser import normalize_extension
from ebbtide.engine.space.globs import GlobMatcher, TextBatch
from ebbtide.engine.space.home_directory import get_home_directory
from ebbtide.engine.yaml_file import YamlFile, YamlModel

SOFTWARE_REASON = "part of a program or its source code"
SYNCED_DIRECTORY_REASON = "in a synced folder"
# A key of `anchors` in folders.yaml. Users override that table in their own copy, so the text must not change: under
# any other key, the markers of a wiki do not apply in a catch-all directory.
WIKI_DIRECTORY_REASON = "part of a wiki"
# The markers of these apply even in a catch-all directory, because people do sync all of Documents or make it a wiki.
_REASONS_VALID_IN_CATCH_ALLS = (SYNCED_DIRECTORY_REASON, WIKI_DIRECTORY_REASON)

# A digest, a UUID, or a long base32 or base64 string, with an optional short prefix and suffix.
_HASHED_NAME = re.compile(
    r"[^ ]{0,12}?(?:(?=\d*[a-f])[0-9a-f]{24}|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})[^ ]*"
    r"|(?=(?:[^.]*?[a-z]\d){3})[0-9a-z]{26,}=*(?:\.\w+)?",
    re.IGNORECASE,
)
_SHARD_NAME = re.compile("[0-9a-f]{1,3}")
_MIN_HASHED_NAMES = 3

type _MarkerSet = list[GlobMatcher]  # matches a directory in which each matcher finds a child


class MarkerPatterns(YamlModel):
    """Globs that identify a type of directory. A match in any one field suffices."""

    directory_names: list[str] = Field(default=[], alias="named")
    child_names: list[str] = Field(default=[], alias="holding")
    # Each list matches a directory that has a child for every glob in it.
    child_name_sets: list[Annotated[list[str], Field(min_length=1)]] = Field(default=[], alias="holding_all")


class RegenerableSpec(YamlModel):
    """A kind of directory that a project's tools create. Every list that is not empty must have a match."""

    type: Literal["dependencies", "build-output"]
    directory_names: list[str] = Field(default=[], alias="named")
    child_names: list[str] = Field(default=[], alias="holding")
    manifest_names: list[str] = Field(alias="manifest", min_length=1)
    sibling_names: list[str] = Field(default=[], alias="beside")


class DirectoryTableSpec(YamlModel):
    """The schema of folders.yaml. The comments in the shipped file describe each key."""

    skipped_directory_names: list[str] = Field(default=[], alias="skip")
    cache_marker_names: list[str] = Field(default=[], alias="skip_holding")
    sibling_markers_by_skipped_name: dict[str, list[str]] = Field(default={}, alias="skip_beside")
    regenerable_directories: list[RegenerableSpec] = Field(default=[], alias="regenerable")
    package_cache_paths: list[str] = Field(default=[], alias="package_caches")
    markers_by_immovable_reason: dict[str, MarkerPatterns] = Field(default={}, alias="anchors")
    software_marker_sets: list[list[str]] = Field(default=[], alias="software")
    synced_directory_markers: MarkerPatterns = Field(default_factory=MarkerPatterns, alias="synced")
    catch_all_directories: list[str] = Field(default=[], alias="catch_alls")
    user_directories: list[str] = []
    download_directories: list[str] = []
    temporary_directories: list[str] = []
    recycle_bins: list[str] = []
    transient_directories: list[str] = []
    self_contained_extensions: list[str] = Field(default=[], alias="self_contained")
    extensions_by_format: dict[FormatName, list[str]] = Field(default={}, alias="formats")
    extensions_by_kind: dict[Literal["image", "email", "page", "post"], list[str]] = Field(default={}, alias="kinds")


class _CompiledMarkers(NamedTuple):
    directory_names: GlobMatcher
    marker_sets: list[_MarkerSet]


class DirectoryClassifier:
    """Classifies a directory by its name and the names of its children.

    Args:
        override_path: The user's folders.yaml. Each top-level key in it replaces that key of the shipped table.
        allow_moving_synced_files: If true, synced directories are not immovable.
    """

    def __init__(self, override_path: Path | None, allow_moving_synced_files: bool) -> None:
        table = _load_table(override_path)
        # The checksum is stored, so it covers the YAML keys and not the Python names.
        self.table_checksum = zlib.crc32(ascii(table.model_dump(by_alias=True)).encode())
        self.home_directory = get_home_directory()
        self.kinds_by_extension = {
            extension: kind for kind, extensions in table.extensions_by_kind.items() for extension in extensions
        }
        self.regenerable_specs = table.regenerable_directories
        self.package_cache_paths = [f"{self.home_directory}/{path}" for path in table.package_cache_paths]
        self.formats_by_extension = _map_extensions_to_formats(table)

        self.download_directory_patterns = GlobMatcher(table.download_directories)
        self.temporary_directory_patterns = GlobMatcher(table.temporary_directories)
        self.transient_directory_patterns = GlobMatcher(
            [*table.recycle_bins, *table.transient_directories, *table.temporary_directories]
        )
        self._user_directory_patterns = GlobMatcher(table.user_directories)
        self._catch_all_patterns = GlobMatcher(table.catch_all_directories)
        self._skipped_directory_patterns = GlobMatcher(table.skipped_directory_names)
        self._cache_marker_patterns = GlobMatcher(table.cache_marker_names)
        self._sibling_markers_by_skipped_name = {
            name.lower(): GlobMatcher(markers) for name, markers in table.sibling_markers_by_skipped_name.items()
        }

        markers_by_reason = dict(table.markers_by_immovable_reason)
        if not allow_moving_synced_files:
            markers_by_reason[SYNCED_DIRECTORY_REASON] = table.synced_directory_markers
        self._markers_by_reason = {reason: _compile_markers(markers) for reason, markers in markers_by_reason.items()}
        self._recycle_bin_patterns = GlobMatcher(table.recycle_bins)
        self._software_marker_sets = list(map(_compile_marker_set, table.software_marker_sets))

        # Two combined matchers reject most directories before any marker is tested by itself.
        directory_names: list[str] = []
        child_names = [names[0] for names in table.software_marker_sets if names]
        for markers in markers_by_reason.values():
            directory_names += markers.directory_names
            child_names += markers.child_names
            child_names += [names[0] for names in markers.child_name_sets]
        self._directory_name_prefilter = GlobMatcher(directory_names)
        self._child_name_prefilter = GlobMatcher(child_names)

    def should_skip_directory(self, name: str, sibling_names: TextBatch) -> bool:
        """Return whether the directory `name` holds no documents, judged without reading it."""
        if self._skipped_directory_patterns.is_match(name):
            return True
        sibling_markers = self._sibling_markers_by_skipped_name.get(name.lower())
        return bool(sibling_markers and sibling_markers.has_any_match(sibling_names))

    def is_cache_directory(self, child_names: TextBatch) -> bool:
        """Return whether `child_names` include the marker of a cache or a dependency tree, such as CACHEDIR.TAG."""
        return self._cache_marker_patterns.has_any_match(child_names)

    def is_catch_all_directory(self, path: str) -> bool:
        """Return whether files of any type end up in `path`, as in Downloads, so that a marker in it means nothing."""
        return path in (self.home_directory, "/") or self._catch_all_patterns.is_match(path.rpartition("/")[2])

    def is_general_purpose_directory(self, path: str) -> bool:
        """Return whether the structure of the directory `path` says nothing about what is in it."""
        return self.is_catch_all_directory(path) or self._user_directory_patterns.is_match(path.rpartition("/")[2])

    def is_shared_directory(self, path: str, child_names: TextBatch) -> bool:
        """Return whether `path` is a recycle bin, or a synced directory out of which nothing may move."""
        name = path.rpartition("/")[2]
        if self._recycle_bin_patterns.is_match(name):
            return True
        markers = self._markers_by_reason.get(SYNCED_DIRECTORY_REASON)
        if not markers or path == self.home_directory:
            return False
        return markers.directory_names.is_match(name) or _has_any_marker_set(markers.marker_sets, child_names)

    def find_immovable_reason(self, path: str, child_names: TextBatch, is_subdirectory: bool) -> str:
        """Return why no file below the directory `path` may move, judged by its name and `child_names`, or "".

        `is_subdirectory` is False for the root of a source and its ancestors, to which fewer markers apply.
        """
        name = path.rpartition("/")[2]
        if self._directory_name_prefilter.is_match(name) or self._child_name_prefilter.has_any_match(child_names):
            is_catch_all = self.is_catch_all_directory(path)
            for reason, markers in self._markers_by_reason.items():
                is_valid_in_catch_all = reason in _REASONS_VALID_IN_CATCH_ALLS and path != self.home_directory
                are_children_relevant = not is_catch_all or is_valid_in_catch_all
                if markers.directory_names.is_match(name) or (
                    are_children_relevant and _has_any_marker_set(markers.marker_sets, child_names)
                ):
                    return f"{reason} ({path})"
            if is_subdirectory and not is_catch_all and _has_any_marker_set(self._software_marker_sets, child_names):
                return f"{SOFTWARE_REASON} ({path})"
        if is_subdirectory and _has_mostly_hashed_names(name, child_names) and not self.is_catch_all_directory(path):
            return f"part of an application's data ({path} has mostly hashed names)"
        return ""


def _load_table(override_path: Path | None) -> DirectoryTableSpec:
    table = YamlFile.from_path(TABLES_DIRECTORY / "folders.yaml").parse_model(DirectoryTableSpec)
    if not override_path:
        return table
    overrides = YamlFile.from_path(override_path).parse_model(DirectoryTableSpec)
    return table.model_copy(update={field: getattr(overrides, field) for field in overrides.model_fields_set})


def _map_extensions_to_formats(table: DirectoryTableSpec) -> dict[str, FileFormat]:
    formats_by_extension = {
        normalize_extension(extension): FileFormat[format_name.upper()]
        for format_name, extensions in table.extensions_by_format.items()
        for extension in extensions
    }
    for extension in table.self_contained_extensions:
        formats_by_extension[normalize_extension(extension)] = FileFormat.TEXT
    return formats_by_extension


def _compile_markers(markers: MarkerPatterns) -> _CompiledMarkers:
    single_marker_set = [GlobMatcher(markers.child_names)]
    marker_sets = [single_marker_set, *map(_compile_marker_set, markers.child_name_sets)]
    return _CompiledMarkers(GlobMatcher(markers.directory_names), marker_sets)


def _compile_marker_set(patterns: list[str]) -> _MarkerSet:
    return [GlobMatcher([pattern]) for pattern in patterns]


def _has_any_marker_set(marker_sets: list[_MarkerSet], child_names: TextBatch) -> bool:
    """Return whether `child_names` match every marker of at least one of `marker_sets`."""
    return any(all(marker.has_any_match(child_names) for marker in marker_set) for marker_set in marker_sets)


def _has_mostly_hashed_names(directory_name: str, child_names: TextBatch) -> bool:
    """Return whether more than half of `child_names`, and at least `_MIN_HASHED_NAMES`, look like hashes.

    One hashed name suffices in a directory that is named like a shard of a content-addressed store.
    """
    names = child_names.texts
    if not names:
        return False
    sampled_names = (names[0], names[len(names) // 2], names[-1])
    if not any(map(_HASHED_NAME.fullmatch, sampled_names)):
        return False
    hashed_count = sum(1 for name in names if _HASHED_NAME.fullmatch(name))
    minimum_count = 1 if _SHARD_NAME.fullmatch(directory_name) else _MIN_HASHED_NAMES
    return hashed_count >= minimum_count and 2 * hashed_count > len(names)
