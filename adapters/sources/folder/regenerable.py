"""Recognises directories that can be regenerated: dependencies, build output, and caches that are marked as such."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from ebbtide.adapters.filesystem.noatime import open_noatime
from ebbtide.adapters.filesystem.tree_measurement import CACHE_TAG_NAME
from ebbtide.adapters.filesystem.tree_walk import list_names
from ebbtide.adapters.sources.folder.directory_classifier import DirectoryClassifier, RegenerableSpec
from ebbtide.adapters.sources.folder.formats import FileFormat
from ebbtide.engine.space.globs import compile_globs

CACHE_TYPE = "cache"
_CACHE_TAG_SIGNATURE = b"Signature: 8a477f597d28d172789f06886806bc55"  # see the Cache Directory Tagging Specification
# Git cannot tell what these systems track.
_OTHER_REPOSITORY_NAMES = frozenset({".hg", ".svn", ".bzr", "_darcs", "CVS"})


class Regenerable(NamedTuple):
    type: str
    evidence: str  # completes "can be regenerated: ..."


class RegenerableDetector:
    def __init__(self, classifier: DirectoryClassifier) -> None:
        self._classifier = classifier
        self._list_names: Callable[[str], list[str]] = cache(_try_list_names)

    def classify_directory(self, path: str) -> Regenerable | None:
        """Return what regenerates `path`, which a scan has skipped. The result is None for anything but a directory."""
        parent, _, name = path.rpartition("/")
        child_names = [] if name == ".git" else _try_list_names(path)
        if not child_names:
            return None
        specs = [
            spec
            for spec in self._classifier.regenerable_specs
            if _fits_patterns([name], spec.directory_names) and _fits_patterns(child_names, spec.child_names)
        ]
        if specs:  # Cargo and uv also tag what only a manifest can regenerate, so a tag is not enough for these.
            return None if self._has_documents(child_names) else self._find_manifest(parent, specs)
        if CACHE_TAG_NAME in child_names and _has_cache_signature(f"{path}/{CACHE_TAG_NAME}"):
            return Regenerable(CACHE_TYPE, f"its {CACHE_TAG_NAME} marks it as a cache")
        return None

    def iter_user_caches(self) -> Iterator[tuple[str, Regenerable]]:
        """Yield the caches of package managers and the directories in the user's cache directory, if they exist."""
        home_directory = self._classifier.home_directory
        cache_home = os.environ.get("XDG_CACHE_HOME", "")
        if not os.path.isabs(cache_home):  # the XDG specification says to ignore a relative path
            cache_home = home_directory + ("/Library/Caches" if sys.platform == "darwin" else "/.cache")
        cache_home = os.path.realpath(cache_home)
        evidence_by_path = dict.fromkeys(self._classifier.package_cache_paths, "it is a package manager's cache")
        evidence_by_path |= {f"{cache_home}/{name}": f"it is in {cache_home}" for name in _try_list_names(cache_home)}
        for path, evidence in evidence_by_path.items():
            if os.path.isdir(path) and os.path.realpath(path) == path:
                yield path, Regenerable(CACHE_TYPE, evidence)

    def _has_documents(self, child_names: list[str]) -> bool:
        """Return whether a person has evidently saved an office document among `child_names`."""
        formats = self._classifier.formats_by_extension
        extensions = (name.rpartition(".")[2].lower() for name in child_names if "." in name)
        return any(formats.get(extension) is FileFormat.OFFICE for extension in extensions)

    def _find_manifest(self, parent: str, specs: list[RegenerableSpec]) -> Regenerable | None:
        sibling_names = sorted(self._list_names(parent))
        for spec in specs:
            manifest_name = next(filter(compile_globs(tuple(spec.manifest_names)).is_match, sibling_names), None)
            if manifest_name and _fits_patterns(sibling_names, spec.sibling_names):
                return Regenerable(spec.type, f"its project has {manifest_name}")
        return None

    def is_in_other_repository(self, path: str) -> bool:
        """Return whether a version control system other than git may track `path`."""
        while path := path.rpartition("/")[0]:
            if not _OTHER_REPOSITORY_NAMES.isdisjoint(self._list_names(path)):
                return True
        return False


def _fits_patterns(names: list[str], patterns: list[str]) -> bool:
    return not patterns or any(map(compile_globs(tuple(patterns)).is_match, names))


def _try_list_names(path: str) -> list[str]:
    try:
        return list_names(path)
    except OSError:
        return []


def _has_cache_signature(tag_path: str) -> bool:
    with suppress(OSError), open(open_noatime(tag_path)[0], "rb") as file:
        return file.read(len(_CACHE_TAG_SIGNATURE)) == _CACHE_TAG_SIGNATURE
    return False
