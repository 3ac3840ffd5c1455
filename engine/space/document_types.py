"""Decides the type of each document from its label, its content, its name and its directory, in that order."""

import re
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.columns import Codes, DictionaryColumn, Mask, RowIndices, ValueDictionary
from ebbtide.engine.space.content_state import NON_RECORD_PREFIX, ContentStatus
from ebbtide.engine.space.facts import Facts
from ebbtide.engine.space.schema import DIRECTORY_SOURCE, STATE_ARCHIVED, STATE_PRESENT

SECRET_TYPE = "secret"
DISK_IMAGE_TYPE = "disk-image"
# A directory that is named after one of these holds nothing else, unlike "Thesis".
_FILED_TYPES = ("contract", "tax", "legal", "certificate", "identity", "insurance", "medical", "statement", "invoice")
# A manual or a paper may have a name of one of these types. A thesis, in contrast, is a paper.
REFUTABLE_TYPES = (*_FILED_TYPES, "cv", "minutes")
RECORD_TYPES = (*REFUTABLE_TYPES, "thesis", SECRET_TYPE)  # as in the shipped rules

MAX_COLLECTION_NAME_WORDS = 2  # a longer name, such as "Notes on contract law", does not describe each member
WORD_PATTERN = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")

_GENERIC_TYPE = "document"
_INHERITING_TYPES = (_GENERIC_TYPE, "spreadsheet")
_CONCLUSIVE_NAME_TYPES = (SECRET_TYPE, DISK_IMAGE_TYPE, "code")
_MAX_DIRECTORY_DEPTH = 20
_NO_ROW = -1


class TypeOrigin(StrEnum):
    """What has decided a type. The values are those of `internal_fields.TYPE_ORIGIN`."""

    NAME = ""  # or the thing's source
    DIRECTORY = "directory"
    EXAMPLE = "example"
    CONTENT = "content"
    LABEL = "label"


class ResolvedTypes(NamedTuple):
    types: DictionaryColumn
    origins: DictionaryColumn


def mask_record_files(facts: Facts) -> Mask:
    """Return the records that are on disk, either in their original location or in the archive."""
    is_retained = facts.space.get_text_column(internal_fields.STATE).isin(STATE_PRESENT, STATE_ARCHIVED)
    return facts.get_text_column("type").isin(*RECORD_TYPES) & facts.document_mask & facts.on_disk_mask & is_retained


def mask_possible_records(facts: Facts) -> Mask:
    """Return the records, and the scans and encrypted or damaged files whose content cannot be read."""
    statuses = facts.get_text_column("content_status")
    is_opaque = statuses.isin(ContentStatus.NEEDS_OCR, ContentStatus.FAILED)
    return (facts.get_text_column("type").isin(*RECORD_TYPES) | is_opaque) & facts.document_mask


def resolve_types(facts: Facts, name_types: DictionaryColumn, root_types: DictionaryColumn) -> ResolvedTypes:
    """Combine the types that the names of the things and of their sources' roots imply with all other evidence."""
    resolver = _TypeResolver(facts, name_types)
    resolver.apply_virtual_machines()
    resolver.apply_directories(root_types)
    resolver.apply_examples(are_corrections=False)
    resolver.apply_content()
    resolver.apply_examples(are_corrections=True)
    resolver.apply_labels()
    return ResolvedTypes(resolver.types, resolver.origins)


class _TypeResolver:
    """Each `apply_` method overrides the types that the earlier ones have assigned."""

    def __init__(self, facts: Facts, name_types: DictionaryColumn) -> None:
        self._facts = facts
        self._space = facts.space
        self._name_types = name_types
        self.types = DictionaryColumn(name_types.codes.copy(), ValueDictionary(name_types.dictionary.values))
        origin_dictionary = ValueDictionary(origin.value for origin in TypeOrigin)
        self.origins = DictionaryColumn(np.zeros(facts.row_count, np.int8), origin_dictionary)

    def _assign_types(self, rows: RowIndices, types: list[str], origin: TypeOrigin) -> None:
        self.types.codes[rows] = self.types.dictionary.get_or_create_codes(types)
        self.origins.codes[rows] = self.origins.dictionary.get_or_create_code(origin.value)

    def _get_parent_rows(self) -> RowIndices:
        """Return the directory of each file and directory, or `_NO_ROW`."""
        edges = self._facts.get_edges("part_of")
        is_scanned = self._space.get_text_column(internal_fields.SOURCE_KIND).isin(DIRECTORY_SOURCE)
        is_directory_edge = is_scanned[edges.source] & is_scanned[edges.target]
        parent_rows = np.full(self._facts.row_count, _NO_ROW)
        parent_rows[edges.source[is_directory_edge]] = edges.target[is_directory_edge]
        return parent_rows

    def _mask_overridable(self) -> Mask:
        """Return the things whose type neither their source nor their extension has settled."""
        has_source_type = self._space.get_text_column("type").map_to_array(bool)
        return ~has_source_type & ~self._name_types.isin(*_CONCLUSIVE_NAME_TYPES)

    def apply_virtual_machines(self) -> None:
        """Treat the directory and files that are named after a disk image, such as "Win10 Tax.vdi", as part of it."""
        disk_rows = np.flatnonzero(self._name_types.isin(DISK_IMAGE_TYPE) & self._facts.document_mask)
        if not len(disk_rows):
            return
        parent_rows = self._get_parent_rows()
        names = self._facts.get_text_column("name")
        machine_names_by_row = {
            parent_row: names[parent_row].removesuffix(".vmwarevm")
            for disk_row, parent_row in zip(disk_rows.tolist(), parent_rows[disk_rows].tolist(), strict=True)
            if parent_row != _NO_ROW
            and names[parent_row].removesuffix(".vmwarevm") == names[disk_row].rpartition(".")[0]
        }
        is_unreadable = self._space.get_text_column(internal_fields.CONTENT_STATUS).codes == 0
        is_candidate = np.isin(parent_rows, list(machine_names_by_row)) & self._name_types.isin(*REFUTABLE_TYPES)
        companion_rows = [
            row
            for row in np.flatnonzero(is_candidate & is_unreadable & self._facts.document_mask).tolist()
            if names[row].startswith(machine_names_by_row[parent_rows[row]])
        ]
        directory_rows = [row for row in machine_names_by_row if self._name_types[row] in REFUTABLE_TYPES]
        # "Taxes/Taxes.dmg" may lie among real records, so a directory with any other document keeps its type.
        has_documents = np.zeros(self._facts.row_count, bool)
        has_documents[parent_rows[self._name_types.isin(*_INHERITING_TYPES) & (parent_rows != _NO_ROW)]] = True
        rows = np.array([*companion_rows, *(row for row in directory_rows if not has_documents[row])], int)
        self._assign_types(rows, [DISK_IMAGE_TYPE] * len(rows), TypeOrigin.NAME)

    def apply_directories(self, root_types: DictionaryColumn) -> None:
        """Give a document with an unspecific name the type of the nearest directory above it, such as "Invoices"."""
        facts = self._facts
        names = facts.get_text_column("name")
        named_rows = np.flatnonzero(self.types.isin(*_FILED_TYPES) & ~facts.document_mask).tolist()
        directory_rows = [
            row for row in named_rows if len(WORD_PATTERN.findall(names[row])) <= MAX_COLLECTION_NAME_WORDS
        ]
        has_root_type = root_types.isin(*_FILED_TYPES)
        if not directory_rows and not has_root_type.any():
            return
        is_inheriting = self.types.isin(*_INHERITING_TYPES) & facts.standalone_file_mask
        is_inheriting &= self._space.get_text_column(internal_fields.APPLICATION_REASON).codes == 0
        rows = np.flatnonzero(is_inheriting & self._mask_overridable())

        # The extra last element is the one that `_NO_ROW` indexes.
        directory_codes = np.zeros(facts.row_count + 1, np.int32)
        directory_codes[directory_rows] = self.types.codes[directory_rows]
        inherited_codes = _find_nearest_codes(rows, np.append(self._get_parent_rows(), _NO_ROW), directory_codes)
        from_root = (inherited_codes == 0) & has_root_type[rows]
        self._assign_types(rows[from_root], root_types.decode(rows[from_root]), TypeOrigin.DIRECTORY)
        has_code = inherited_codes != 0
        self._assign_types(
            rows[has_code], self.types.dictionary.decode(inherited_codes[has_code]), TypeOrigin.DIRECTORY
        )

    def apply_content(self) -> None:
        content_types = self._space.get_text_column(internal_fields.CONTENT_TYPE)
        if not content_types.codes.any():
            return
        is_non_record = content_types.map_to_array(lambda value: value.startswith(NON_RECORD_PREFIX))
        # Evidence against a record does not replace a type such as "presentation".
        is_replaceable = ~is_non_record | self._name_types.isin("", *_INHERITING_TYPES, *REFUTABLE_TYPES)
        rows = np.flatnonzero((content_types.codes != 0) & is_replaceable & self._mask_overridable())
        types = content_types.map_values(lambda value: value.removeprefix(NON_RECORD_PREFIX))
        self._assign_types(rows, types.decode(rows), TypeOrigin.CONTENT)

    def apply_examples(self, *, are_corrections: bool) -> None:
        """Give a document the type of the example that it resembles: a labelled one, or else a clearly named one."""
        example_column = self._space.get_numeric_column(internal_fields.EXAMPLE_ROW)
        rows = np.flatnonzero(example_column < self._facts.row_count)
        if not len(rows):
            return
        rows = rows[self._mask_overridable()[rows]]
        example_rows = example_column[rows].astype(int)
        label_types = self._space.get_text_column(internal_fields.LABEL_TYPE)
        is_applied = label_types.codes[example_rows] != 0
        example_types = label_types
        if not are_corrections:
            has_record_name = self._name_types.isin(*RECORD_TYPES)
            is_applied = ~is_applied & has_record_name[example_rows] & ~has_record_name[rows]
            example_types = self._name_types
        self._assign_types(rows[is_applied], example_types.decode(example_rows[is_applied]), TypeOrigin.EXAMPLE)

    def apply_labels(self) -> None:
        label_types = self._space.get_text_column(internal_fields.LABEL_TYPE)
        rows = np.flatnonzero(label_types.codes)
        self._assign_types(rows, label_types.decode(rows), TypeOrigin.LABEL)


def _find_nearest_codes(rows: RowIndices, parent_rows: RowIndices, directory_codes: Codes) -> Codes:
    """Return for each of `rows` the first of `directory_codes` among its ancestors that is not 0, or else 0."""
    codes = np.zeros(len(rows), np.int32)
    ancestor_rows = rows
    for _ in range(_MAX_DIRECTORY_DEPTH):
        ancestor_rows = parent_rows[ancestor_rows]
        if (ancestor_rows == _NO_ROW).all():
            break
        codes = np.where(codes == 0, directory_codes[ancestor_rows], codes)
    return codes
