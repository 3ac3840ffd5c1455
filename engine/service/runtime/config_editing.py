"""Edits ebbtide.yaml, keeping its comments and layout."""

import io
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any, NamedTuple

from ebbtide.engine.atomic_write import write_file_atomically
from ebbtide.engine.errors import BadInput
from ebbtide.engine.service.notices import Notice, Remedy
from ebbtide.engine.service.runtime.config_schema import Config, DeploymentScope
from ebbtide.engine.yaml_file import YamlFile

_MAX_LINE_WIDTH = 4096  # high enough that no long line is folded
# A # starts a comment unless it is quoted or follows other text directly.
_COMMENT_PATTERN = re.compile(r"""(?P<indent> *+)(?:[^#'"]|'[^']*'|"[^"]*"|(?<=\S)#)*+(?P<comment>#.*)""")
_KEY_INDENT_PATTERN = re.compile(r"^ {2,}(?=\w)", re.MULTILINE)

type ChangeCheck = Callable[[Config, Config], None]  # receives the old and the new configuration, and raises to cancel


def create_round_trip_yaml() -> Any:
    """Return a ruamel.yaml instance that keeps comments, quotes and layout."""
    from ruamel.yaml import YAML

    yaml = YAML()
    yaml.preserve_quotes = True
    yaml.width = _MAX_LINE_WIDTH
    yaml.indent(mapping=2, sequence=4, offset=2)
    return yaml


@contextmanager
def edit_config_document(config_path: Path, check_change: ChangeCheck | None = None) -> Iterator[Any]:
    """Yield the YAML document at `config_path`, then validate and save it. The caller must hold the config lock."""
    old_text = config_path.read_text("utf-8-sig", newline="") if os.path.lexists(config_path) else ""
    newline = "\r\n" if "\r\n" in old_text else "\n"
    old_text = old_text.replace(newline, "\n")
    yaml = create_round_trip_yaml()
    yaml.indent(mapping=min(map(len, _KEY_INDENT_PATTERN.findall(old_text)), default=None))
    yaml.explicit_start = "---" in old_text.splitlines()
    document = yaml.load(old_text) or {}
    yield document
    _reset_empty_collections(document)
    stream = io.StringIO()
    yaml.dump(document, stream)
    new_text = _restore_lost_comments(old_text, stream.getvalue())
    new_config = YamlFile(new_text, str(config_path)).parse_model(Config)
    if check_change:
        check_change(YamlFile(old_text, str(config_path)).parse_model(Config), new_config)
    write_file_atomically(config_path.resolve(), new_text.replace("\n", newline).encode())


def require_other_spaces_unchanged(space_name: str, old_config: Config, new_config: Config) -> None:
    """Raise `BadInput` if an edit of `space_name` has changed another space, with which it shares a YAML anchor."""
    for other_name, old_space_config in old_config.spaces.items():
        if other_name != space_name and new_config.spaces.get(other_name) != old_space_config:
            message = f"the change would also apply to space '{other_name}', through a YAML anchor in ebbtide.yaml"
            raise BadInput(Notice(message, Remedy.EDIT_CONFIG))


def _reset_empty_collections(mapping: Any) -> None:
    """Detach the comments of each empty list or mapping below `mapping`, with which ruamel.yaml writes invalid YAML."""
    for key, value in list(mapping.items()):
        if isinstance(value, dict | list) and not value and hasattr(mapping, "ca"):
            mapping[key] = {} if isinstance(value, dict) else []
            mapping.ca.items.pop(key, None)
        elif isinstance(value, dict):
            _reset_empty_collections(value)


def _restore_lost_comments(old_text: str, new_text: str) -> str:
    """Return `new_text` with each comment that only `old_text` has, on its own line at its former position.

    ruamel.yaml attaches a comment to the preceding value, so it drops the comment when that value is replaced.
    """
    old_lines = old_text.splitlines()
    new_lines = new_text.splitlines()
    lines = []
    for _, old_start, old_end, new_start, new_end in SequenceMatcher(a=old_lines, b=new_lines).get_opcodes():
        matches = filter(None, map(_COMMENT_PATTERN.fullmatch, old_lines[old_start:old_end]))
        lines += [match["indent"] + match["comment"] for match in matches if match["comment"] not in new_text]
        lines += new_lines[new_start:new_end]
    return "\n".join(lines) + "\n"


def ensure_space_entry(document: Any, space_name: str) -> Any:
    """Add an empty entry for `space_name` to `document` unless it has one, and return the mapping of all spaces."""
    document["spaces"] = document.get("spaces") or {}
    spaces = document["spaces"]
    spaces[space_name] = spaces.get(space_name) or {}
    return spaces


class RuleSetListEditor(NamedTuple):
    """One `rules:` list of the YAML document."""

    raw_entries: list[Any]
    scope_keys: dict[str, str] | None  # what an entry of the shared list needs beside `file`; None in a space's list

    @classmethod
    def from_document(cls, document: Any, scope: DeploymentScope) -> RuleSetListEditor:
        """Return the editor for the list that holds the rule sets of `scope`, adding that list if it is missing."""
        if scope.kind == "space":
            space_entry = ensure_space_entry(document, scope.name)[scope.name]
            return cls(space_entry.setdefault("rules", []), scope_keys=None)
        return cls(document.setdefault("rules", []), scope_keys={scope.kind: scope.name} if scope.name else {})

    def replace_entry(self, old_reference: str | None, new_reference: str | None) -> None:
        """Replace the entry for `old_reference`, or append if there is none. A `new_reference` of None removes it."""
        old_entries: list[Any] = [{"file": old_reference, **(self.scope_keys or {})}]
        if not self.scope_keys:
            old_entries.append(old_reference)
        matching_indices = (index for index, entry in enumerate(self.raw_entries) if entry in old_entries)
        index = next(matching_indices, len(self.raw_entries))
        new_entries: list[Any] = []
        if new_reference:
            new_entries = [new_reference if self.scope_keys is None else {"file": new_reference, **self.scope_keys}]
        self.raw_entries[index : index + 1] = new_entries
