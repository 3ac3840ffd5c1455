"""Parses YAML into pydantic models, and tracks the source location of every key and value.

Scalars remain strings until a model gives them a type, so `NO`, `on`, `010` and `22:30` mean what their author meant.
"""

import re
from bisect import bisect_left
from collections import deque
from contextlib import suppress
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple, get_args

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic.fields import FieldInfo
from pydantic_core import ErrorDetails

from ebbtide.engine.errors import BadInput, FaultyFile, Problem, SourceLocation, format_suggestion

MAX_CHARACTERS = 2_000_000
MAX_DEPTH = 32
MAX_ALIASED_VALUES = 20_000  # values that are reached through an alias

_MAX_CACHED_FILE_CHARACTERS = 20_000
_MAX_TRAILING_CONTEXT_CHARACTERS = 400  # how much of a line a location stores after its start
_FAST_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_UNUSUAL_CHARACTER_PATTERN = re.compile("[^\n\r\t -~\xa0-\ud7ff]")  # a control character, or one from U+D800 on
_NULL_SPELLINGS = ("", "~", "null")
_MERGE_KEY = "<<"
_PYDANTIC_KEY_MARKER = "[key]"  # in the `loc` of an error, means that a mapping's key is invalid and not its value
_DEPTH_MESSAGE = f"nested deeper than the limit of {MAX_DEPTH} levels"

KeyPath = tuple[str | int, ...]  # the mapping keys and list indices that lead from the root to a value


class YamlModel(BaseModel):
    """The base class of immutable models for YAML mappings, in which an unknown key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, allow_inf_nan=False)


class PartialParseResult[M: BaseModel](NamedTuple):
    """A model that was parsed without its invalid entries."""

    model: M
    problems: list[Problem]
    omitted_paths: set[KeyPath]


class YamlFile:
    """A parsed YAML document. The constructor raises `BadInput` if `text` is malformed or exceeds a limit."""

    def __init__(self, text: str, name: str) -> None:
        if len(text) > MAX_CHARACTERS:
            raise BadInput(f"{name}: longer than the limit of {MAX_CHARACTERS:,} characters")
        self.text = text
        self.name = name
        self._value_nodes: dict[KeyPath, yaml.Node] = {}
        self._key_nodes: dict[KeyPath, yaml.Node] = {}
        self._distinct_node_ids: set[int] = set()
        root_node = self._compose_nodes()
        root_value = self._build_value(root_node, ()) if root_node else None
        self.data = root_value or {}

    @classmethod
    def from_path(cls, path: Path) -> YamlFile:
        """Read and parse `path`. The result for a small file is cached by content, and must not be modified."""
        text = cls.read_text(path)
        if len(text) < _MAX_CACHED_FILE_CHARACTERS:
            return _parse_with_cache(text, str(path))
        return cls(text, str(path))

    @staticmethod
    def read_text(path: Path) -> str:
        """Read `path` up to one character beyond `MAX_CHARACTERS`. Raise `BadInput` if it is not readable UTF-8."""
        try:
            with path.open(encoding="utf-8-sig") as file:
                return file.read(MAX_CHARACTERS + 1)
        except OSError as error:
            raise BadInput(f"{path}: {error.strerror}") from None
        except UnicodeDecodeError:
            raise BadInput(f"{path}: not UTF-8 text; save it as UTF-8") from None

    def parse_model[M: BaseModel](self, model: type[M]) -> M:
        """Validate the document as `model`. Raise `FaultyFile` with all problems if it is invalid."""
        try:
            return model.model_validate(self.data)
        except ValidationError as error:
            raise FaultyFile(*(self._convert_to_problem(details, model) for details in error.errors())) from None

    def parse_valid_entries[M: BaseModel](self, model: type[M]) -> PartialParseResult[M]:
        """Validate the document as `model`, omitting unknown top-level keys and invalid entries of top-level lists.

        Raises:
            FaultyFile: The document has a problem that omitting those does not remove.
        """
        try:
            return PartialParseResult(model.model_validate(self.data), problems=[], omitted_paths=set())
        except ValidationError as error:
            error_details = error.errors()
        problems = [self._convert_to_problem(details, model) for details in error_details]
        invalid_paths = {_get_top_level_entry(details["loc"]) for details in error_details}
        if all(_can_omit_entry(model, key_path) for key_path in invalid_paths):
            with suppress(ValidationError, AttributeError):
                valid_data = _omit_entries(self.data, invalid_paths)
                return PartialParseResult(model.model_validate(valid_data), problems, invalid_paths)
        raise FaultyFile(*problems)

    def get_value_location(self, key_path: KeyPath, span: tuple[int, int] | None = None) -> SourceLocation:
        """Return the location of the value at `key_path`, or of its nearest ancestor if it does not exist.

        `span` narrows the location to a range of offsets within a scalar's value.
        """
        while key_path and key_path not in self._value_nodes:
            key_path = key_path[:-1]
        node = self._value_nodes.get(key_path)
        if node is None:
            return self._create_location(offset=0, width=1)
        start_offset = node.start_mark.index
        end_offset = node.end_mark.index
        if span is not None and isinstance(node, yaml.ScalarNode) and node.value:
            span_start, span_end = span
            start_offset = self._find_source_offset(node, span_start)
            end_offset = self._find_source_offset(node, span_end - 1) + 1
        return self._create_location(start_offset, end_offset - start_offset)

    def get_key_location(self, key_path: KeyPath) -> SourceLocation:
        """Return the location of the last key of `key_path`, or else that of its value."""
        node = self._key_nodes.get(key_path)
        if node is None:
            return self.get_value_location(key_path)
        return self._create_location(node.start_mark.index, len(node.value))

    def _find_source_offset(self, node: yaml.ScalarNode, value_offset: int) -> int:
        """Return the offset in the file of the character at `value_offset` in a scalar's value.

        Quotes, escapes and folded lines shift the value against its source, so the two are traversed together.
        """
        source_offset: int = node.start_mark.index
        if node.style in ("|", ">"):
            source_offset = self.text.find("\n", source_offset)
        elif not node.style:
            source_offset -= 1  # A plain scalar has no opening quote to skip.
        for character in node.value[: value_offset + 1]:
            if not character.isspace():
                source_offset = max(source_offset, self.text.find(character, source_offset + 1, node.end_mark.index))
        if value_offset >= len(node.value):
            source_offset += 1
        return source_offset

    @cached_property
    def _newline_offsets(self) -> list[int]:
        return [match.start() for match in re.finditer("\n", self.text)]

    def _create_location(self, offset: int, width: int) -> SourceLocation:
        line_start = self.text.rfind("\n", 0, offset) + 1
        line_text = self.text[line_start : offset + _MAX_TRAILING_CONTEXT_CHARACTERS].partition("\n")[0].rstrip()
        column_index = offset - line_start
        return SourceLocation(
            file=self.name,
            line=bisect_left(self._newline_offsets, offset) + 1,
            column=column_index + 1,
            width=min(width, len(line_text) - column_index),
            line_text=line_text,
        )

    def _create_error(self, offset: int, message: str, hint: str = "") -> FaultyFile:
        return FaultyFile(Problem(self._create_location(offset, width=1), message, hint))

    def _compose_nodes(self) -> yaml.Node | None:
        """Parse the text into a tree of nodes, or return None if the document is empty."""
        # The C parser is ten times faster, but rejects file names that are not valid UTF-8.
        needs_python_parser = "\\u" in self.text or _UNUSUAL_CHARACTER_PATTERN.search(self.text)
        loader = yaml.BaseLoader if needs_python_parser else _FAST_LOADER
        try:
            self._check_nesting_depth(loader)
            root_node: yaml.Node | None = yaml.compose(self.text, Loader=loader)
        except yaml.MarkedYAMLError as error:
            offset = error.problem_mark.index if error.problem_mark else 0
            message = ", ".join(filter(None, (error.context, error.problem)))
            hint = "check the indentation; text that begins with * or \" or contains ': ' needs 'single quotes'"
            raise self._create_error(offset, f"not valid YAML: {message}", hint) from None
        except yaml.reader.ReaderError as error:
            raise self._create_error(error.position, "a control character is not allowed here") from None
        return root_node

    def _check_nesting_depth(self, loader: Any) -> None:
        """Enforce `MAX_DEPTH` on the event stream, because `yaml.compose` is recursive and crashes on deep nesting."""
        depth = 0
        for event in yaml.parse(self.text, Loader=loader):
            if isinstance(event, yaml.CollectionStartEvent):
                depth += 1
            elif isinstance(event, yaml.CollectionEndEvent):
                depth -= 1
            if depth > MAX_DEPTH and event.start_mark:
                raise self._create_error(event.start_mark.index, _DEPTH_MESSAGE)

    def _build_value(self, node: yaml.Node, key_path: KeyPath) -> Any:
        """Convert `node` into strings, None, lists and dicts, and record its descendants under their key paths."""
        offset = node.start_mark.index
        self._value_nodes[key_path] = node
        if len(key_path) > MAX_DEPTH:
            raise self._create_error(offset, _DEPTH_MESSAGE)
        self._distinct_node_ids.add(id(node))
        if len(self._value_nodes) - len(self._distinct_node_ids) > MAX_ALIASED_VALUES:
            raise self._create_error(offset, f"aliases expand to more than the limit of {MAX_ALIASED_VALUES:,} values")
        if not node.tag.startswith("tag:yaml.org") or self.text.startswith("! ", offset):
            raise self._create_error(offset, "YAML reads '!' as a tag", "write 'not', or quote the text")
        if isinstance(node, yaml.ScalarNode):
            is_null = not node.style and node.value in _NULL_SPELLINGS
            return None if is_null else node.value
        if isinstance(node, yaml.SequenceNode):
            return [self._build_value(item_node, (*key_path, index)) for index, item_node in enumerate(node.value)]
        return self._build_mapping(node, key_path)

    def _build_mapping(self, node: yaml.Node, key_path: KeyPath) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        for key_node, value_node in node.value:
            if not isinstance(key_node, yaml.ScalarNode):
                raise self._create_error(key_node.start_mark.index, "a key must be plain text")
            key = key_node.value
            child_path = (*key_path, key)
            self._key_nodes[child_path] = key_node
            if key in mapping:
                location = self.get_key_location(child_path)
                raise FaultyFile(Problem(location, f"duplicate key '{key}'", "keep one of them"))
            mapping[key] = self._build_value(value_node, child_path)
        if isinstance(mapping.get(_MERGE_KEY), dict):
            inherited_values = mapping.pop(_MERGE_KEY)
            return {**inherited_values, **mapping}
        return mapping

    def _convert_to_problem(self, details: ErrorDetails, model: type[BaseModel]) -> Problem:
        """Convert one of pydantic's errors into a problem with a source location and a hint."""
        key_path = tuple(key for key in details["loc"] if key != _PYDANTIC_KEY_MARKER)
        name = next((key for key in reversed(key_path) if isinstance(key, str)), "the file")
        key_location = self.get_key_location(key_path)
        location = key_location if _PYDANTIC_KEY_MARKER in details["loc"] else self.get_value_location(key_path)
        value = details["input"]
        match details["type"]:
            case "extra_forbidden" if value is None and not name.isidentifier():
                hint = "inside {...}, text with a comma needs 'single quotes'"
                return Problem(key_location, f"YAML reads '{name}' as a key", hint)
            case "extra_forbidden":
                hint = format_suggestion(name, _list_allowed_keys(model, key_path[:-1]))
                return Problem(key_location, f"unknown key '{name}'", hint)
            case "missing":
                return Problem(location, f"'{name}' is missing", f"add '{name}: ...'")
            case error_type if value is None or error_type == "too_short":
                return Problem(key_location, f"'{name}' is empty", "give it a value")
            case "literal_error" | "enum":
                choices = re.findall(r"'([^']*)'", details["ctx"]["expected"])
                return Problem(location, f"{name}: {value!r} is unknown", format_suggestion(str(value), choices))
            case "string_type":
                hint = "join conditions with 'and' or 'or'" if name == "when" else ""
                return Problem(location, f"{name}: expected a single string", hint)
            case "model_type" | "dict_type":
                return Problem(location, f"{name}: expected keys and values", "write {key: value}")
        message = details["msg"].removeprefix("Value error, ").replace("Input ", "")
        return Problem(location, f"{name}: {message}")


_parse_with_cache = lru_cache(maxsize=64)(YamlFile)  # Every space reads the same shipped files.


def _get_top_level_entry(key_path: KeyPath) -> KeyPath:
    """Shorten `key_path` to its top-level key, followed by the list index if that key holds a list."""
    is_list_entry = len(key_path) > 1 and isinstance(key_path[1], int)
    return key_path[:2] if is_list_entry else key_path[:1]


def _can_omit_entry(model: type[BaseModel], entry_path: KeyPath) -> bool:
    """Return whether `entry_path` is a list entry, an unknown key or the description.

    Without any other key of a rule set, its conditions would be misinterpreted.
    """
    if len(entry_path) != 1:
        return len(entry_path) > 1
    key = entry_path[0]
    return key not in _get_fields_by_key(model) or key == "description"


def _omit_entries(data: dict[Any, Any], entry_paths: set[KeyPath]) -> dict[Any, Any]:
    """Return a copy of `data` without the top-level keys and list entries at `entry_paths`."""
    remaining_data = {key: value for key, value in data.items() if (key,) not in entry_paths}
    list_keys = {entry_path[0] for entry_path in entry_paths if len(entry_path) > 1}
    for key in list_keys:
        remaining_data[key] = [item for index, item in enumerate(data[key]) if (key, index) not in entry_paths]
    return remaining_data


def _list_allowed_keys(model: type[BaseModel], key_path: KeyPath) -> list[str]:
    """Return the keys that `model` allows in the mapping at `key_path`."""
    for key in key_path:
        if field := _get_fields_by_key(model).get(str(key)):
            model = _find_nested_model(field.annotation) or model
    return list(_get_fields_by_key(model))


def _get_fields_by_key(model: type[BaseModel]) -> dict[str, FieldInfo]:
    """Return the fields of `model` by their YAML key, which is the alias if a field has one."""
    return {field.alias or name: field for name, field in model.model_fields.items()}


def _find_nested_model(annotation: Any) -> type[BaseModel] | None:
    """Return the outermost model class within a type annotation such as `list[Model] | None`."""
    pending_annotations = deque([annotation])
    while pending_annotations:
        candidate = pending_annotations.popleft()
        if hasattr(candidate, "model_fields"):
            model: type[BaseModel] = candidate
            return model
        pending_annotations.extend(get_args(candidate))
    return None
