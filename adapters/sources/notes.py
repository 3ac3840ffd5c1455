"""The source `notes`: reads the links, tags and properties of Markdown notes, such as those in an Obsidian vault."""

import json
import os
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any
from urllib.parse import unquote

import numpy as np

from ebbtide.adapters.sources.content_lines import convert_utf16_to_utf8, decode_text
from ebbtide.adapters.sources.reader import Reader, Report, Unit
from ebbtide.adapters.sources.reference_resolver import find_scanned_rows, fold_case, parse_local_path
from ebbtide.adapters.sources.units import get_fingerprint_size
from ebbtide.engine.actions.steps import FINGERPRINT_FIELDS
from ebbtide.engine.errors import BadInput
from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.cell_parser import CellParseError, parse_numeric_column
from ebbtide.engine.space.paths import mask_descendants
from ebbtide.engine.space.schema import DataType
from ebbtide.engine.yaml_file import YamlFile

_NOTE_EXTENSIONS = (".md", ".markdown", ".canvas")
_MAX_NOTE_BYTES = 20_000_000
_MAX_STARS = 5
_OBSIDIAN_CONFIG_PARENTS = ("~/.config", "~/.var/app/md.obsidian.Obsidian/config", "~/Library/Application Support")

# STORED: a link's reference is the vault root, the note's directory and the link target, joined by this character.
_REFERENCE_SEPARATOR = "\0"

_INLINE_TAG = re.compile(r"(?<!\S)#([\w/-]*[^\W\d][\w/-]*)")
_WIKILINK_TARGET = re.compile(r"\[\[([^\]|#]+)")
_HTML_LINK_TARGET = re.compile(r"""\b(?:src|href)=["']([^"']+)""")
_URL_SCHEME = re.compile(r"[a-zA-Z][\w+.-]*:")
_FILE_EXTENSION = re.compile(r"\.(?=\d*[a-z])[a-z\d]{1,7}$")
_FRONT_MATTER = re.compile(r"---[ \t]*\r?\n(.*?\n)??(?:---|\.\.\.)[ \t]*(?:\r?\n|$)", re.DOTALL)
_PROPERTY_KEYS = "tag|aliase?|project|topic|author|status|rating|description|created|date"
# Captures the key without a plural "s", and the raw value with its continuation lines.
_PROPERTY = re.compile(rf"""^["']?({_PROPERTY_KEYS})s?["']? *:(.*(?:\n[-\s].*)*)""", re.IGNORECASE | re.MULTILINE)
# Only a list, a quoted string or a multi-line value is parsed as YAML, which would treat `tags: #idea` as a comment.
_YAML_SYNTAX = re.compile(r"""^\s*[-\["'|>]|\n\s*\S""")
_TEMPLATE_PLACEHOLDER = re.compile("{{|<%")
_NUMERIC_RATING = re.compile(r"(?P<score>\d+(?:\.\d+)?)(?: */ *(?P<scale>[1-9]\d*))?")


class NotesSource(Reader):
    supplied_fields = ("links_to", "attached_to", "tags", "project", "topic", "status")
    is_scanned_as_directory = True
    owns_documents = True
    rescans_on_directory_change = True

    def units(self, root: str) -> Iterator[Unit]:
        """Yield the notes under `root` from the space: the directory scan has listed them and tracked renames."""
        space = self.space
        rows = find_scanned_rows(space)
        is_under_root = mask_descendants(space.ids.decode(rows), [root])
        is_file = ~np.isnan(space.get_numeric_column("size")[rows])
        rows = rows[is_under_root & is_file]
        fingerprint_columns = [space.get_numeric_column(field)[rows].tolist() for field in FINGERPRINT_FIELDS]
        fingerprints = zip(*fingerprint_columns, strict=True)
        for path, fingerprint in zip(space.ids.decode(rows), fingerprints, strict=True):
            if path.lower().endswith(_NOTE_EXTENSIONS):
                yield Unit(path, root, fingerprint, size=int(get_fingerprint_size(fingerprint)))

    def read(self, unit: Unit, report: Report) -> None:
        text = decode_text(convert_utf16_to_utf8(unit.read(_MAX_NOTE_BYTES)), "utf-8-sig")
        parser = _NoteParser(unit, report)
        if unit.path.lower().endswith(".canvas"):
            for node in json.loads(text or "{}").get("nodes", ()):
                parser.report_link(node.get("file", ""))
                parser.report_markdown(node.get("text", ""))
            return
        if front_matter := _FRONT_MATTER.match(text):
            parser.report_front_matter(front_matter[1] or "")
            text = text[front_matter.end() :]
        parser.report_markdown(text)

    def resolve(self, reference: str) -> Collection[int]:
        """Resolve a link as Obsidian does.

        The target is tried relative to the note, relative to the vault root, as the suffix of any path in the vault,
        and finally as an alias.
        """
        if reference.count(_REFERENCE_SEPARATOR) != 2:
            return super().resolve(reference)
        vault_root, note_directory, target = reference.split(_REFERENCE_SEPARATOR)
        candidates = (target,) if target.lower().endswith(_NOTE_EXTENSIONS) else (f"{target}.md", target)
        for candidate in candidates:
            for path in (os.path.join(note_directory, candidate), os.path.join(vault_root, candidate.lstrip("/"))):
                if rows := self._find_documents_by_path(path):
                    return rows
        for candidate in candidates:
            if rows := self._find_by_path_suffix(candidate, vault_root, note_directory):
                return rows
        return self._rows_by_alias.get(fold_case(target), ())

    def _find_documents_by_path(self, path: str) -> list[int]:
        rows = self.row_resolver.find_by_id(os.path.normpath(path))
        return [row for row in rows if row in self._document_row_set]

    def _find_by_path_suffix(self, target: str, vault_root: str, note_directory: str) -> list[int]:
        """Return at most one document whose path ends with `target`.

        A path under `note_directory` is preferred, and then the shortest path.
        """
        ids = self.space.ids.values
        suffix = fold_case("/" + target.lstrip("./"))
        rows = [
            row
            for row in self.row_resolver.find_by_name(os.path.basename(target))
            if ids[row].startswith(f"{vault_root}/") and fold_case(ids[row]).endswith(suffix)
        ]
        if not rows:
            return []
        nearby_rows = [row for row in rows if ids[row].startswith(f"{note_directory}/")]
        return [min(nearby_rows or rows, key=lambda row: (len(ids[row]), ids[row]))]

    @cached_property
    def _document_row_set(self) -> set[int]:
        return set(self.row_resolver.document_rows.tolist())

    @cached_property
    def _rows_by_alias(self) -> dict[str, list[int]]:
        aliases = self.space.get_text_column(internal_fields.NOTE_ALIASES)
        document_rows = self.row_resolver.document_rows
        rows_with_aliases = document_rows[aliases.codes[document_rows] != 0].tolist()
        return {fold_case(alias): [row] for row in rows_with_aliases for alias in aliases[row]}

    @classmethod
    def discover(cls) -> Iterator[str]:
        for parent_directory in _OBSIDIAN_CONFIG_PARENTS:
            config_path = os.path.expanduser(f"{parent_directory}/obsidian/obsidian.json")
            with suppress(OSError, ValueError, KeyError, AttributeError), open(config_path, "rb") as file:
                yield from [vault["path"] for vault in json.load(file)["vaults"].values()]


class _NoteParser:
    """Adds the links, tags and properties of the note `unit` to `report`."""

    def __init__(self, unit: Unit, report: Report) -> None:
        self._note_id = unit.path
        self._report = report
        self._reference_prefix = _REFERENCE_SEPARATOR.join([unit.root, os.path.dirname(unit.path), ""])
        self._reported_references: set[str] = set()

    def report_link(self, target: str, is_url: bool = False) -> None:
        """Report a link once. `is_url` says that `target` is percent-encoded and may have a scheme.

        A linked file that is not a note is the note's subject, so it is reported as an attachment too.
        """
        reference = self._build_reference(target, is_url)
        if not reference or reference in self._reported_references:
            return
        self._reported_references.add(reference)
        self._report.refer(self._note_id, "links_to", reference)
        lowercase_reference = reference.lower()
        if _FILE_EXTENSION.search(lowercase_reference) and not lowercase_reference.endswith(_NOTE_EXTENSIONS):
            self._report.refer(self._note_id, "attachments", reference)

    def _build_reference(self, target: str, is_url: bool) -> str | None:
        """Return the reference for a link target, or None if it is empty or not local."""
        target = target.partition("#")[0].strip().rstrip("\\")
        if not target:
            return None
        if target.lower().startswith("file:"):
            return parse_local_path(target)
        if is_url:
            if _URL_SCHEME.match(target) or target.startswith("//"):
                return None
            target = unquote(target)
        return self._reference_prefix + os.path.expanduser(target.replace(_REFERENCE_SEPARATOR, ""))

    def report_markdown(self, text: str) -> None:
        """Report the links and inline tags in `text`."""
        import pyromark

        text = text.replace("\\#", "_")  # an escaped "#" does not start a tag
        if "[" not in text and "#" not in text and "<" not in text:
            return
        options = pyromark.Options.ENABLE_WIKILINKS | pyromark.Options.ENABLE_MATH | pyromark.Options.ENABLE_FOOTNOTES
        events: Any = pyromark.events(text, options=options)
        tags: list[str] = []
        link_or_code_depth = 0  # a "#" inside a link or a code block does not start a tag
        for event in events:
            match event:
                case {"Text": plain_text} if "#" in plain_text and not link_or_code_depth:
                    tags += _INLINE_TAG.findall(plain_text)
                case {"Start": {"Link": link} | {"Image": link}}:
                    self.report_link(link["dest_url"], is_url="WikiLink" not in link["link_type"])
                    link_or_code_depth += 1
                case {"Start": {"CodeBlock": _}}:
                    link_or_code_depth += 1
                case {"End": "CodeBlock" | "Link" | "Image"}:
                    link_or_code_depth -= 1
                case {"Html": html} | {"InlineHtml": html}:
                    for target in _HTML_LINK_TARGET.findall(html):
                        self.report_link(target, is_url=True)
        self._report.tag(self._note_id, list(dict.fromkeys(tags)))

    def report_front_matter(self, text: str) -> None:
        """Report the links and properties in `text`.

        Each property is parsed separately, because templates leave behind other properties that are invalid YAML.
        """
        for target in _WIKILINK_TARGET.findall(text):
            self.report_link(target)
        for raw_key, raw_value in _PROPERTY.findall(text):
            key = raw_key.lower()
            if key != "tag" and _TEMPLATE_PLACEHOLDER.search(raw_value):
                continue
            if values := self._parse_property_values(key, raw_value):
                self._report_property(key, values)

    def _report_property(self, key: str, values: list[str]) -> None:
        note_id = self._note_id
        report = self._report
        match key:
            case "tag":
                report.tag(note_id, [tag.lstrip("#") for value in values for tag in value.replace(",", " ").split()])
            case "alias" | "aliase":  # "aliases" without its plural "s"
                report.describe(note_id, **{internal_fields.NOTE_ALIASES: values})
            case "project" | "topic" | "author":
                for name in values:
                    # `person` derives a lowercase id and records a fallback name, which suits all three.
                    report.link(note_id, key, report.person(name, name))
            case "created" | "date":
                with suppress(CellParseError, IndexError):
                    report.describe(note_id, created=parse_numeric_column(DataType.DATE, values[:1])[0])
            case "rating":
                report.describe(note_id, rating=_parse_star_rating(values[0]))
            case "description":
                report.describe(note_id, description=values[0])
            case "status":
                report.describe(note_id, status=values[0].lower())

    def _parse_property_values(self, key: str, raw_value: str) -> list[str]:
        """Return the property's non-empty values. Invalid YAML is counted as damaged, and read as plain text."""
        parsed: Any = raw_value
        if _YAML_SYNTAX.search(raw_value):
            try:
                parsed = YamlFile(f"value:{raw_value}", key).data["value"]
            except BadInput, TypeError:
                self._report.skip(f"property '{key}'", "the value is not valid YAML, and was read as plain text")
                if key == "tag":
                    parsed = re.findall(r"[\w/-]+", raw_value)
        items = parsed if isinstance(parsed, list) else [parsed]
        return [text for item in items if (text := _unwrap_property_item(item))]


def _parse_star_rating(rating: str) -> float | None:
    """Convert "4", "8/10" or star symbols to a number of stars out of five.

    Return None for any other notation, because rules read the rating as a number.
    """
    if match := _NUMERIC_RATING.fullmatch(rating):
        stars = float(match["score"]) * _MAX_STARS / float(match["scale"] or _MAX_STARS)
        return stars if stars <= _MAX_STARS else None
    return len(re.findall("[⭐★]", rating)) or None


def _unwrap_property_item(item: Any) -> str:
    """Return the text of a YAML item without wikilink syntax, or "" if it is not a string."""
    while isinstance(item, list) and item:  # YAML parses an unquoted `[[Atlas]]` as nested lists
        item = item[0]
    if not isinstance(item, str):
        return ""
    return item.strip().removeprefix("[[").removesuffix("]]").partition("|")[0]
