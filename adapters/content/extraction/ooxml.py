"""Extracts the text of Office Open XML (ECMA-376): Word documents, presentations and workbooks."""

import html
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, timedelta

from ebbtide.adapters.content.extraction.zip_package import ZipPackage

_MEMBER_NAME_PATTERNS = (
    r"word/header\d*\.xml",
    r"word/document\d*\.xml",
    r"word/(?:footer\d*|footnotes|endnotes|comments)\.xml",
    r"ppt/slides/[^/]*\.xml",
    r"ppt/notesSlides/[^/]*\.xml",
    r"(?:word|ppt|xl)/diagrams/data\d*\.xml",
    r"xl/(?:drawings/drawing|comments)\d*\.xml",
)
# A word may be split over several runs, so only the listed tags separate text.
_TOKEN = re.compile(
    r"<(?:(?:\w+:)?t(?:\s[^<>]*)?(?<!/)>(?P<text>[^<]*)"
    r"|(?P<space>/w:p></w:tc>|w:tab/>)"
    r"|(?P<hyphen>w:noBreakHyphen)"
    r"|/(?:[wa]:p|w:tr|comment)>|[wa]:(?:br|cr|txbxContent)\b)"
)
# A fallback repeats a text box for old programs, and a phonetic run repeats Japanese text.
_REPEATED_ELEMENT = re.compile(r"<(mc:Fallback|rPh)\b[^<>]*(?<!/)>.*?(?:</\1>|\Z)", re.DOTALL)

_SHARED_STRING_START = re.compile(r"<(?:\w+:)?si\b")
_ROW_END = re.compile(r"</(?:\w+:)?row>")
_CELL = re.compile(r"<(?:\w+:)?c(?P<attributes>\s[^<>]*)?(?<!/)>(?P<content>.*?)(?:</(?:\w+:)?c>|\Z)", re.DOTALL)
_CELL_VALUE = re.compile(r"<(?:\w+:)?v(?:\s[^<>]*)?>([^<]*)")
_ATTRIBUTE = re.compile(r'\s(\w+)="([^"]*)"')
_NUMBER_FORMAT = re.compile(r"<(?:\w+:)?numFmt(\s[^<>]*)>")
_CELL_STYLE = re.compile(r"<(?:\w+:)?xf\b([^<>]*)>")
_FORMAT_LITERAL = re.compile(r'"[^"]*"|\[[^]]*\]|\\.')
_BUILT_IN_DATE_FORMAT_IDS = ("14", "15", "16", "17", "22")
_DATE_1904_ATTRIBUTE = re.compile(r'date1904="(?:1|true)"')
_EPOCH_1900 = date(1899, 12, 30)
_EPOCH_1904 = date(1904, 1, 1)


def generate_texts(package: ZipPackage) -> Iterator[str]:
    """Yield the text of `package`, including headers, footers, text boxes, notes and comments."""
    if any(member_name.startswith("xl/") for member_name in package.member_names):
        yield from _Workbook(package).generate_rows()
    yield from map(_convert_to_text, package.read_members(*_MEMBER_NAME_PATTERNS))


def _convert_to_text(markup: str) -> str:
    separators_by_group = {"space": " ", "hyphen": "-", None: "\n"}
    tokens = _TOKEN.finditer(_REPEATED_ELEMENT.sub("", markup))
    fragments = (
        token["text"] if token.lastgroup == "text" else separators_by_group[token.lastgroup] for token in tokens
    )
    return html.unescape("".join(fragments))


def _parse_attributes(markup: str) -> dict[str, str]:
    return dict(_ATTRIBUTE.findall(markup))


class _Workbook:
    def __init__(self, package: ZipPackage) -> None:
        self._package = package
        self._shared_string_markups = _SHARED_STRING_START.split(package.read_member("xl/sharedStrings.xml"))[1:]
        self._date_style_indices = _find_date_style_indices(package.read_member("xl/styles.xml"))
        uses_1904_epoch = _DATE_1904_ATTRIBUTE.search(package.read_member("xl/workbook.xml"))
        self._epoch = _EPOCH_1904 if uses_1904_epoch else _EPOCH_1900

    def generate_rows(self) -> Iterator[str]:
        """Yield the values of each row that has any, separated by tabs."""
        for sheet_markup in self._package.read_members(r"xl/worksheets/[^/]*\.xml"):
            for row_markup in _ROW_END.split(sheet_markup):
                values = map(self._format_cell, _CELL.finditer(row_markup))
                if row_text := "\t".join(filter(None, values)):
                    yield row_text

    def _format_cell(self, cell: re.Match[str]) -> str:
        value_match = _CELL_VALUE.search(cell["content"])
        if not value_match:  # an inline string
            return _convert_to_text(cell["content"])
        value = value_match[1]
        attributes = _parse_attributes(cell["attributes"] or "")
        cell_type = attributes.get("t", "n")
        with suppress(ValueError, IndexError, OverflowError):
            if cell_type == "s":
                return _convert_to_text(self._shared_string_markups[int(value)])
            if cell_type == "n" and int(attributes.get("s", 0)) in self._date_style_indices:
                return (self._epoch + timedelta(days=float(value))).isoformat()
            if cell_type == "n":
                return f"{float(value):.15g}"  # Excel's precision, which shows 19.989999999999998 as 19.99
        return "" if cell_type == "s" else html.unescape(value)


def _find_date_style_indices(styles_markup: str) -> set[int]:
    """Return the indices of the cell styles that show a number as a date."""
    date_format_ids: set[str | None] = set(_BUILT_IN_DATE_FORMAT_IDS)
    for attributes in map(_parse_attributes, _NUMBER_FORMAT.findall(styles_markup)):
        format_code = _FORMAT_LITERAL.sub("", html.unescape(attributes.get("formatCode", ""))).lower()
        if "d" in format_code or "y" in format_code:
            date_format_ids.add(attributes.get("numFmtId"))
    cell_styles_markup = styles_markup.partition("cellXfs")[2]
    styles = map(_parse_attributes, _CELL_STYLE.findall(cell_styles_markup))
    return {index for index, attributes in enumerate(styles) if attributes.get("numFmtId") in date_format_ids}
