"""Loads the content table. The header of scenarios/tables/content.yaml describes its format."""

import math
import re
from collections.abc import Callable, Iterator
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator

from ebbtide.adapters.content.classification.excerpt import convert_to_ascii
from ebbtide.adapters.content.classification.persons import PersonDetector
from ebbtide.adapters.content.classification.phrase_index import (
    Cue,
    PhraseIndex,
    Role,
    expand_alternatives,
    fold_phrase,
)
from ebbtide.adapters.content.classification.structure import Feature, StructureDetector
from ebbtide.adapters.content.table_sources import TableSource, compute_table_checksum, read_table_sources
from ebbtide.engine.errors import FaultyFile, Problem, format_suggestion
from ebbtide.engine.yaml_file import YamlFile, YamlModel

ANY_RECORD_GROUP = "any record"
ANY_NON_RECORD_GROUP = "any non-record"

_MAX_VARIANTS_PER_PHRASE = 200
_FLAT_GROUP_PATTERN = re.compile(r"\([^()]*\)")


def _validate_phrase(phrase: str) -> str:
    if set("()|") & set(_FLAT_GROUP_PATTERN.sub("", phrase)):
        raise ValueError(f"{phrase!r} has a stray '(', ')' or '|'; write alternatives as 'invoice (no|number)'")
    if math.prod(group.count("|") + 1 for group in _FLAT_GROUP_PATTERN.findall(phrase)) > _MAX_VARIANTS_PER_PHRASE:
        raise ValueError(f"{phrase!r} has more than {_MAX_VARIANTS_PER_PHRASE} combinations; split it")
    for variant in expand_alternatives(phrase):
        if len(fold_phrase(variant)) < 2:
            raise ValueError(f"{variant!r} needs at least two Latin letters or digits")
        if "*" in variant.strip("*"):
            raise ValueError(f"{variant!r} has a '*' inside; it may only begin or end a phrase")
    return phrase


def _validate_word(word: str) -> str:
    if not convert_to_ascii(word).isalpha():
        raise ValueError(f"{word!r} is not a single word in Latin letters")
    return word


PhraseList = list[Annotated[str, AfterValidator(_validate_phrase)]]
WordList = list[Annotated[str, AfterValidator(_validate_word)]]
MonthNumber = Literal["1", "2", "3", "4", "5", "6", "7", "8", "9", "10", "11", "12"]


class CueLists(YamlModel):
    titles: PhraseList = []
    phrases: PhraseList = []
    key_fields: PhraseList = []
    fields: PhraseList = []
    terms: PhraseList = []
    structure: list[Feature] = []
    against: list[Feature] = []
    remove: PhraseList = []


class TypeSpec(CueLists):
    requires: list[Feature] = []


class RecordSpec(TypeSpec):
    resembles: list[str] = []
    requires_if_impersonal: list[Feature] = []


class NonRecordSpec(TypeSpec):
    overrides_name: bool = True
    refuted_by: list[str] = []


class DateLabels(YamlModel):
    issue: PhraseList = []
    issue_suffix: PhraseList = []
    generic: PhraseList = []
    period: PhraseList = []
    unrelated: PhraseList = []
    citation: PhraseList = []


class TableSpec(YamlModel):
    records: dict[str, RecordSpec] = {}
    any_record: CueLists = CueLists()
    non_records: dict[str, NonRecordSpec] = {}
    any_non_record: CueLists = CueLists()
    placeholders: WordList = []
    honorifics: WordList = []
    party_labels: WordList = []
    first_person_words: WordList = []
    function_words: dict[str, WordList] = {}
    date_labels: DateLabels = DateLabels()
    months: dict[MonthNumber, WordList] = {}


class ContentTable:
    """The shipped table, amended by an override file. It can be pickled, and each process compiles it once.

    Attributes:
        checksum: Changes whenever a classification or a signature could.
    """

    def __init__(self, sources: tuple[TableSource, ...]) -> None:
        self._sources = sources
        self.checksum = compute_table_checksum(sources)

    def __reduce__(self) -> tuple[Callable[..., ContentTable], tuple[object, ...]]:
        return _get_or_create_table, (self._sources,)

    @cached_property
    def spec(self) -> TableSpec:
        spec = TableSpec()
        for source in self._sources:
            file = YamlFile(*source)
            amendments = file.parse_model(TableSpec)
            _check_references(file, amendments, spec)
            spec = _merge_models(spec, amendments)
        return spec

    @property
    def record_types(self) -> tuple[str, ...]:
        return tuple(self.spec.records)

    @cached_property
    def phrase_index(self) -> PhraseIndex:
        return PhraseIndex(self._iterate_cues())

    @cached_property
    def structure_detector(self) -> StructureDetector:
        spec = self.spec
        person_detector = PersonDetector(spec.honorifics, spec.party_labels)
        return StructureDetector(spec.function_words, spec.placeholders, spec.first_person_words, person_detector)

    @cached_property
    def month_numbers(self) -> dict[bytes, int]:
        """The number of each month, by its lower-case ASCII name."""
        months = self.spec.months.items()
        return {convert_to_ascii(name).lower(): int(number) for number, names in months for name in names}

    @cached_property
    def cue_lists(self) -> dict[str, CueLists]:
        """The cues of each group."""
        spec = self.spec
        return {
            **spec.records,
            **spec.non_records,
            ANY_RECORD_GROUP: spec.any_record,
            ANY_NON_RECORD_GROUP: spec.any_non_record,
        }

    def _iterate_cues(self) -> Iterator[Cue]:
        for group, lists in self.cue_lists.items():
            removed_keys = _fold_variants(lists.remove)
            for role, phrases in _get_phrases_by_role(lists).items():
                for phrase in phrases:
                    for variant in expand_alternatives(phrase):
                        if not removed_keys or fold_phrase(variant) not in removed_keys:
                            yield Cue(group, role, variant)
        for kind, phrases in self.spec.date_labels:
            yield from (Cue(kind, Role.DATE_LABEL, phrase) for phrase in phrases)


def load_content_table(override_path: Path | None = None) -> ContentTable:
    """Load the shipped table, amended by the file at `override_path` if that is not None.

    Without an override, parsing is deferred until the table is first used.

    Raises:
        BadInput: The override file is unreadable or invalid.
    """
    table = _get_or_create_table(read_table_sources(override_path))
    if override_path:
        _ = table.spec  # validates the file
    return table


@lru_cache(maxsize=8)
def _get_or_create_table(sources: tuple[TableSource, ...]) -> ContentTable:
    return ContentTable(sources)


def _get_phrases_by_role(lists: CueLists) -> dict[Role, list[str]]:
    return {
        Role.TITLE: lists.titles,
        Role.PHRASE: lists.phrases,
        Role.KEY_FIELD: lists.key_fields,
        Role.FIELD: lists.fields,
        Role.TERM: lists.terms,
    }


def _fold_variants(phrases: list[str]) -> set[bytes]:
    return {fold_phrase(variant) for phrase in phrases for variant in expand_alternatives(phrase)}


def _merge_models[M: YamlModel](base: M, amendments: M) -> M:
    """Return `base` with the keys that `amendments` sets: lists are appended, mappings merged and scalars replaced."""
    updates = {key: _merge_values(getattr(base, key), getattr(amendments, key)) for key in amendments.model_fields_set}
    return base.model_copy(update=updates)


def _merge_values(base: object, amendment: object) -> object:
    match base, amendment:
        case list(base_items), list(added_items):
            return base_items + [item for item in added_items if item not in base_items]
        case dict(base_values), dict(added_values):
            return base_values | {key: _merge_values(base_values.get(key), item) for key, item in added_values.items()}
        case YamlModel() as base_model, YamlModel() as added_model:
            return _merge_models(base_model, added_model)
    return amendment


def _check_references(file: YamlFile, amendments: TableSpec, base: TableSpec) -> None:
    """Raise `FaultyFile` if `amendments` uses a type name twice, or refers to an unknown type or phrase."""
    problems = []
    non_record_types = base.non_records | amendments.non_records
    for section, specs, conflicting_specs in (
        ("records", amendments.records, non_record_types),
        ("non_records", amendments.non_records, base.records),
    ):
        for name in specs.keys() & conflicting_specs.keys():
            message = f"type '{name}' is under both 'records' and 'non_records'"
            problems.append(Problem(file.get_key_location((section, name)), message, "choose another name"))
    record_types = base.records | amendments.records
    references = [
        *((("records", name, "resembles"), spec.resembles) for name, spec in amendments.records.items()),
        *((("non_records", name, "refuted_by"), spec.refuted_by) for name, spec in amendments.non_records.items()),
    ]
    for list_path, type_names in references:
        section, valid_types = (
            ("non_records", non_record_types) if list_path[0] == "records" else ("records", record_types)
        )
        for index, type_name in enumerate(type_names):
            if type_name not in valid_types:
                message = f"{list_path[-1]}: no type '{type_name}' under '{section}'"
                hint = format_suggestion(type_name, valid_types)
                problems.append(Problem(file.get_value_location((*list_path, index)), message, hint))
    base_lists = _get_lists_by_key_path(base)
    for key_path, lists in _get_lists_by_key_path(amendments).items():
        for index, phrase in enumerate(lists.remove):
            phrases_by_role = _get_phrases_by_role(base_lists.get(key_path, CueLists()))
            shipped_phrases = [shipped for phrases in phrases_by_role.values() for shipped in phrases]
            if not _fold_variants([phrase]) & _fold_variants(shipped_phrases):
                location = file.get_value_location((*key_path, "remove", index))
                message = f"remove: the shipped table has no {phrase!r} under '{key_path[-1]}'"
                problems.append(Problem(location, message, "copy the phrase from `ebbtide explain`"))
    if problems:
        raise FaultyFile(*problems)


def _get_lists_by_key_path(spec: TableSpec) -> dict[tuple[str, ...], CueLists]:
    return {
        **{("records", name): lists for name, lists in spec.records.items()},
        **{("non_records", name): lists for name, lists in spec.non_records.items()},
        ("any_record",): spec.any_record,
        ("any_non_record",): spec.any_non_record,
    }
