"""Classifies files by their names, according to a table that administrators can edit."""

import re
import unicodedata
import zlib
from collections.abc import Iterable, Mapping
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.cell_parser import normalize_extension
from ebbtide.engine.space.columns import (
    Codes,
    DictionaryColumn,
    FloatColumn,
    IntColumn,
    Mask,
    RowIndices,
    RowSelector,
    ValueDictionary,
)
from ebbtide.engine.space.document_types import MAX_COLLECTION_NAME_WORDS, WORD_PATTERN, resolve_types
from ebbtide.engine.space.facts import Facts
from ebbtide.engine.space.globs import GlobMatcher, TextBatch
from ebbtide.engine.space.incremental_cache import take_rows
from ebbtide.engine.space.space import Space
from ebbtide.engine.yaml_file import YamlModel

_ALGORITHM_VERSION = 1  # labels that were stored by another version are recomputed
_CHECKSUM_CHUNK_ROWS = 1024  # the number of consecutive rows that share a checksum
_NAME_SEPARATOR = b"\x00"
# A `bytes.translate` table that replaces each ASCII character other than a letter or NUL with a space.
_BLANK_NON_LETTERS = bytes(byte if byte == 0 or byte > 127 or chr(byte).isalpha() else ord(" ") for byte in range(256))
_GLOB_LETTERS_PATTERN = re.compile(r"\[.*]|([a-z]*)")  # captures the runs of letters that a glob requires


class NamePattern(YamlModel):
    """A name matches if it satisfies every list that is not empty."""

    extensions: list[str] = []
    words: list[str] = []
    unless: list[str] = []
    names: list[str] = []


class NameLabel(YamlModel):
    match: list[NamePattern]
    value: Annotated[float, Field(gt=0, lt=1)] | None = None


class _ClassifierInputs(NamedTuple):
    """The columns, other than the name, on which a row's labels depend. Their order affects the stored checksums."""

    needs_label: Mask
    needs_type: Mask
    is_document: Mask
    extension_checksums: IntColumn


class NameTable(YamlModel):
    """The ordered labels of each field. A name gets the first label that matches it."""

    type: dict[str, NameLabel] = {}
    name_says: dict[str, NameLabel] = {}

    def merge_with_defaults(self, defaults: NameTable) -> NameTable:
        """Return `defaults` amended by this table. An existing label keeps its position, and a new one comes first."""
        return NameTable(
            type=_merge_labels(self.type, defaults.type), name_says=_merge_labels(self.name_says, defaults.name_says)
        )

    def classify_names(self, facts: Facts) -> dict[str, DictionaryColumn]:
        """Return the columns `type`, `name_says`, `ROOT_TYPE` and `TYPE_ORIGIN`, by field name.

        A label or the content of a document takes precedence over the type that its name implies.
        """
        space = facts.space
        self.update_name_fields(facts)
        root_types = self._classify_roots(space, self._get_checksum(space))
        name_types = _recode_labels(space.get_text_column(internal_fields.NAME_TYPE), self.type)
        resolved_types = resolve_types(facts, name_types, root_types)
        return {
            internal_fields.ROOT_TYPE: root_types,
            internal_fields.TYPE_ORIGIN: resolved_types.origins,
            "type": resolved_types.types,
            "name_says": _recode_labels(space.get_text_column(internal_fields.NAME_LABEL), self.name_says),
        }

    def update_name_fields(self, facts: Facts) -> None:
        """Write `NAME_TYPE` and `NAME_LABEL` to the space, with a checksum that lets later calls recompute few."""
        facts.get_or_compute(("name fields", id(self)), lambda: self._update_name_fields(facts))

    def _get_checksum(self, space: Space) -> int:
        return space.cache.get_by_identity(
            "name table checksum", [self], lambda: _compute_checksum(f"{_ALGORITHM_VERSION} {self.model_dump()!a}")
        )

    def _update_name_fields(self, facts: Facts) -> None:
        space = facts.space
        names = facts.get_text_column("name").decode()
        needs_label = facts.document_mask | facts.get_text_column("kind").isin("collection")
        inputs = _ClassifierInputs(
            needs_label=needs_label,
            needs_type=needs_label & ~space.get_text_column("type").map_to_array(bool),
            is_document=facts.document_mask,
            extension_checksums=space.get_text_column("ext").map_to_array(_compute_checksum, dtype=np.uint32),
        )
        table_checksum = self._get_checksum(space)
        cache_state = (table_checksum, names, *(column.tobytes() for column in inputs))
        checksums = space.cache.get_by_equality(
            "name checksums", cache_state, lambda: _compute_row_checksums(table_checksum, names, inputs)
        )
        stale_rows = np.flatnonzero(checksums != space.get_numeric_column(internal_fields.CLASSIFICATION_CHECKSUM))
        if len(stale_rows):
            self._store_labels(facts, stale_rows, take_rows(names, stale_rows), inputs)
            space.set_field(internal_fields.CLASSIFICATION_CHECKSUM, stale_rows, checksums[stale_rows])

    def _store_labels(self, facts: Facts, rows: RowIndices, names: list[str], inputs: _ClassifierInputs) -> None:
        """Classify `names`, which are the names of `rows`, and write the labels to the space."""
        space = facts.space
        matcher = _NameMatcher(names, facts.get_extensions(rows).map_values(str.lower))
        for field, labels, candidates in (
            (internal_fields.NAME_TYPE, self.type, inputs.needs_type),
            (internal_fields.NAME_LABEL, self.name_says, inputs.needs_label),
        ):
            codes = matcher.assign_labels(labels, candidates[rows], has_extension=inputs.is_document[rows])
            space.set_field(field, rows, DictionaryColumn(codes, _create_label_dictionary(labels)))

    def _classify_roots(self, space: Space, table_checksum: int) -> DictionaryColumn:
        """Return, for each row, the type that the name of its source's root directory implies.

        That type applies to everything in the source, so only a short name such as "Tax returns" is classified.
        """
        roots = space.get_text_column(internal_fields.SOURCE_ROOT)

        def classify_root_names(root_codes: RowSelector) -> Codes:
            names = take_rows(roots.dictionary.values, root_codes)
            is_short = np.array([len(WORD_PATTERN.findall(name)) <= MAX_COLLECTION_NAME_WORDS for name in names])
            matcher = _NameMatcher(names, extensions=DictionaryColumn.from_values([""] * len(names)))
            return matcher.assign_labels(self.type, is_short, has_extension=np.zeros_like(is_short))

        type_codes = space.cache.get_by_row((table_checksum, "roots"), [roots.dictionary.values], classify_root_names)
        return DictionaryColumn(type_codes[roots.codes], _create_label_dictionary(self.type))


class _NameMatcher:
    """Tokenises many names at once, so that a pattern is tested only once against each distinct token.

    A name's template is the name with digits and punctuation blanked. Most names differ from some other name only in
    their digits, so there are far fewer templates than names. A token is a run of letters in a template, and consists
    of several words if it is in camel case.
    """

    def __init__(self, names: list[str], extensions: DictionaryColumn) -> None:
        self._names = TextBatch(names)
        self._extensions = extensions

        joined_names = "\0".join(names)
        if joined_names.count("\0") >= len(names):  # A name contains the separator.
            joined_names = "\0".join(name.replace("\0", " ") for name in names)
        name_templates = joined_names.encode("utf-8", "replace").translate(_BLANK_NON_LETTERS).split(_NAME_SEPARATOR)
        templates = ValueDictionary(())
        self._templates = DictionaryColumn(templates.get_or_create_codes(name_templates[: len(names)]), templates)

        tokens = ValueDictionary([_NAME_SEPARATOR])
        token_codes = tokens.get_or_create_codes(b" \0 ".join(templates.values).split())
        is_separator = token_codes == 0
        # These two arrays have one element for each occurrence of a token in a template.
        self._occurrence_templates = np.cumsum(is_separator)[~is_separator]
        self._occurrence_tokens = token_codes[~is_separator]

        vocabulary = b"\n".join(tokens.values).decode()
        self._vocabulary = vocabulary.lower()
        unaccented_tokens = _strip_accents(vocabulary).split("\n")
        self._token_words = TextBatch([f" {' '.join(WORD_PATTERN.findall(token))} " for token in unaccented_tokens])

    def assign_labels(self, labels: Mapping[str, NameLabel], candidates: Mask, has_extension: Mask) -> Codes:
        """Return for each of `candidates` the 1-based index of its first matching label, and 0 for any other name."""
        codes = np.zeros(len(candidates), np.int32)
        is_unlabelled = candidates.copy()
        for code, label in enumerate(labels.values(), start=1):
            for pattern in label.match:
                pattern_candidates = is_unlabelled & has_extension if pattern.extensions else is_unlabelled
                matching_rows = np.flatnonzero(self._match_pattern(pattern, pattern_candidates))
                codes[matching_rows] = code
                is_unlabelled[matching_rows] = False
        return codes

    def _match_pattern(self, pattern: NamePattern, candidates: Mask) -> Mask:
        if pattern.extensions:
            candidates = candidates & self._extensions.isin(*map(normalize_extension, pattern.extensions))
        if pattern.words and candidates.any():
            candidates = candidates & self._mask_containing_words(pattern.words)
        if pattern.unless and candidates.any():
            candidates = candidates & ~self._mask_containing_words(pattern.unless)
        if not pattern.names:
            return candidates
        possible_globs = [glob for glob in pattern.names if self._has_required_letters(glob)]
        if not possible_globs:
            return np.zeros(len(candidates), bool)
        return GlobMatcher(possible_globs).match_all(self._names, candidates)

    def _has_required_letters(self, glob: str) -> bool:
        """Return whether each run of letters in `glob` occurs in some name. If not, `glob` cannot match."""
        return all(map(self._vocabulary.__contains__, _GLOB_LETTERS_PATTERN.findall(glob.lower())))

    def _mask_containing_words(self, words: Iterable[str]) -> Mask:
        """Return which names contain any of `words`. A leading or trailing `*` lets it be part of a longer word."""
        substrings = (f" {_strip_accents(word).lower()} ".replace(" *", "").replace("* ", "") for word in words)
        is_matching_token = self._token_words.mask_containing(substrings)
        if not is_matching_token.any():
            return np.zeros(len(self._templates.codes), bool)
        is_matching_occurrence = is_matching_token.take(self._occurrence_tokens)
        is_matching_template = np.zeros(len(self._templates.dictionary.values), bool)
        is_matching_template[self._occurrence_templates[is_matching_occurrence]] = True
        return is_matching_template.take(self._templates.codes)


def _merge_labels(user_labels: dict[str, NameLabel], default_labels: dict[str, NameLabel]) -> dict[str, NameLabel]:
    new_labels = {name: label for name, label in user_labels.items() if name not in default_labels}
    return new_labels | default_labels | user_labels


def _compute_checksum(text: str, seed: int = 0) -> int:
    return zlib.crc32(text.encode(errors="surrogatepass"), seed)


def _compute_row_checksums(table_checksum: int, names: list[str], inputs: _ClassifierInputs) -> FloatColumn:
    """Return for each row a checksum of the table, and of the names and inputs of all rows in its chunk."""
    checksums = np.empty(len(names))
    for start in range(0, len(names), _CHECKSUM_CHUNK_ROWS):
        chunk = slice(start, start + _CHECKSUM_CHUNK_ROWS)
        input_bytes = b"".join(column[chunk].tobytes() for column in inputs)
        checksums[chunk] = _compute_checksum("\0".join(names[chunk]), zlib.crc32(input_bytes, table_checksum))
    return checksums


def _create_label_dictionary(labels: Iterable[str]) -> ValueDictionary:
    return ValueDictionary(["", *labels])


def _recode_labels(column: DictionaryColumn, labels: Iterable[str]) -> DictionaryColumn:
    """Return `column` with a dictionary of exactly `labels`, including those that no thing has."""
    dictionary = _create_label_dictionary(labels)
    return DictionaryColumn(dictionary.find_codes(column.dictionary.values).take(column.codes), dictionary)


def _strip_accents(text: str) -> str:
    return re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text)).replace("ß", "ss")
