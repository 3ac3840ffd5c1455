"""Resolves the names that a file mentions to the rows of files near it."""

import os
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterable
from itertools import compress

import numpy as np

from ebbtide.adapters.sources.folder.mentions import FileMentions, compile_extension_pattern, normalize_name
from ebbtide.engine.space.columns import IntColumn, RowIndices, RowSelector
from ebbtide.engine.space.facts import Facts
from ebbtide.engine.space.incremental_cache import take_rows
from ebbtide.engine.space.paths import is_within_directory


def get_scope_directory(referrer_path: str) -> str:
    """Return the directory below which files are near `referrer_path`: the parent of its own directory."""
    return referrer_path.rpartition("/")[0].rpartition("/")[0]


def _hash_texts(texts: Collection[str]) -> IntColumn:
    return np.fromiter(map(hash, texts), np.int64, len(texts))


class _HashIndex:
    """Maps texts to rows through sorted hashes, which is quicker to build than a dict. A fork keeps hashes valid."""

    def __init__(self, hashes: IntColumn, rows: RowIndices) -> None:
        order = np.argsort(hashes)
        self._hashes = hashes[order]
        self._rows = rows[order]

    def mask_indexed(self, texts: Collection[str]) -> list[bool]:
        if not texts:
            return []
        hashes = _hash_texts(texts)
        nearest_hashes = self._hashes.take(self._hashes.searchsorted(hashes), mode="clip")
        is_indexed: list[bool] = (nearest_hashes == hashes).tolist()
        return is_indexed

    def find_rows(self, text: str) -> list[int]:
        start = self._hashes.searchsorted(hash(text), "left")
        end = self._hashes.searchsorted(hash(text), "right")
        rows: list[int] = self._rows[start:end].tolist()
        return rows


class _SameNameFiles:
    """The files that share one name or stem."""

    def __init__(self, rows: list[int], ids: list[str]) -> None:
        self._paths_and_rows = sorted((ids[row], row) for row in rows)
        self._by_parent_name: defaultdict[str, list[tuple[str, int]]] = defaultdict(list)
        for path, row in self._paths_and_rows:
            directory = normalize_name(path.rpartition("/")[0])
            self._by_parent_name[directory.rpartition("/")[2]].append((directory, row))

    def find_rows_below(self, directory: str) -> list[int]:
        start = bisect_left(self._paths_and_rows, (directory + "/",))
        end = bisect_left(self._paths_and_rows, (directory + "0",))  # "0" is the character after "/"
        return [row for _, row in self._paths_and_rows[start:end]]

    def find_rows_in(self, normalized_directory: str) -> Iterable[int]:
        candidates = self._by_parent_name.get(normalized_directory.rpartition("/")[2], ())
        return (row for directory, row in candidates if directory == normalized_directory)

    def find_rows_by_directory_suffix(self, mentioned_directory: str) -> Iterable[int]:
        """Return the files whose last two directories are those of `mentioned_directory`, or ".." and the last."""
        head, _, parent_name = mentioned_directory.rpartition("/")
        grandparent_name = head.rpartition("/")[2]
        if not grandparent_name:
            return ()
        is_relative = grandparent_name.endswith(("..", "~"))
        suffix = f"/{grandparent_name}/{parent_name}"
        candidates = self._by_parent_name.get(parent_name, ())
        return (row for directory, row in candidates if is_relative or directory.endswith(suffix))


class MentionResolver:
    """An index of the present files by name and stem, and of the directories by path."""

    def __init__(self, facts: Facts) -> None:
        def hash_names(rows: RowSelector) -> IntColumn:
            names = [path.rpartition("/")[2] for path in take_rows(facts.ids, rows)]
            names = normalize_name("/".join(names)).split("/")[: len(names)]  # one call is several times as fast
            stems = [name.rpartition(".")[0] or name for name in names]
            return np.stack([_hash_texts(names), _hash_texts(stems)], axis=1)

        rows = np.flatnonzero(facts.present_document_mask & facts.standalone_file_mask)
        name_hashes, stem_hashes = facts.space.cache.get_by_row("name hashes", [facts.ids], hash_names)[rows].T
        self._ids = facts.ids
        self._name_index = _HashIndex(name_hashes, rows)
        self._stem_index = _HashIndex(stem_hashes, rows)
        self._same_name_cache: dict[tuple[_HashIndex, str], _SameNameFiles] = {}
        directory_rows = np.flatnonzero(facts.space.get_text_column("kind").isin("collection") & facts.on_disk_mask)
        self._directory_rows = {normalize_name(facts.ids[row]): row for row in directory_rows.tolist()}
        self._directory_names = {path.rpartition("/")[2] for path in self._directory_rows}
        self.extension_pattern = compile_extension_pattern(facts.get_text_column("ext").dictionary.values)

    def filter_existing_mentions(self, mentions: FileMentions) -> FileMentions:
        """Return those of `mentions` that match the name of any file or directory in the space."""
        names = compress(mentions.names, self._name_index.mask_indexed([name for name, _ in mentions.names]))
        stems = compress(mentions.stems, self._stem_index.mask_indexed(mentions.stems))
        directories = {path for path in mentions.directories if path.rpartition("/")[2] in self._directory_names}
        return FileMentions(set(names), set(stems), directories)

    def resolve_mentions(self, referrer_path: str, mentions: FileMentions) -> set[int]:
        """Return the rows of the mentioned files that are near `referrer_path`, or whose directory is mentioned too."""
        rows: set[int] = set()
        scope_directory = get_scope_directory(referrer_path)
        referrer_directory, referrer_name = os.path.split(normalize_name(referrer_path))
        for name in {name for name, _ in mentions.names} - {referrer_name}:
            rows.update(self._get_same_name_files(self._name_index, name).find_rows_below(scope_directory))
        for name, directory in mentions.names:
            same_name_files = self._get_same_name_files(self._name_index, name)
            rows.update(same_name_files.find_rows_by_directory_suffix(directory))
            if name == referrer_name and directory:  # without a directory, a file that states its own name means itself
                rows.update(same_name_files.find_rows_in(os.path.normpath(os.path.join(referrer_directory, directory))))
        for stem in mentions.stems:
            rows.update(self._get_same_name_files(self._stem_index, stem).find_rows_below(scope_directory))
        for directory in mentions.directories:
            if directory.startswith("~/"):
                path = os.path.expanduser(directory)
            else:
                path = os.path.join(referrer_directory, directory)
            path = normalize_name(os.path.normpath(path))
            if path in self._directory_rows and not is_within_directory(referrer_directory, path):
                rows.add(self._directory_rows[path])
        return rows

    def _get_same_name_files(self, index: _HashIndex, text: str) -> _SameNameFiles:
        if (index, text) not in self._same_name_cache:
            self._same_name_cache[index, text] = _SameNameFiles(index.find_rows(text), self._ids)
        return self._same_name_cache[index, text]
