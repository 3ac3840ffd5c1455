"""Extracts the text of plain text files, HTML, XML and the XML of OpenDocument.

XML is scanned with patterns rather than parsed, so that a truncated prefix is readable and no entity is expanded.
"""

import codecs
import html
import re
from typing import BinaryIO

from ebbtide.adapters.content.extraction import formats
from ebbtide.adapters.content.extraction.results import MAX_TEXT_LENGTH
from ebbtide.adapters.sources.content_lines import convert_utf16_to_utf8, decode_text

MAX_MARKUP_BYTES = 20_000_000  # of one file; markup can exceed its text a hundredfold

_MAX_PLAIN_TEXT_BYTES = 4 * MAX_TEXT_LENGTH  # UTF-8 has at most 4 bytes per character
_HEADER_BYTES = 2048
_DECLARED_CHARSET = re.compile(rb"""<(?:meta|\?xml)[^<>]*(?:charset|encoding)\s*=\s*["']?([\w-]+)""", re.IGNORECASE)
_TAG = re.compile(r"<[^<>]*>")
_CDATA_SECTION = re.compile(r"<!\[CDATA\[(.*?)(?:\]\]>|\Z)", re.DOTALL)

_HTML_HIDDEN_TAGS = ["script", "style", "template"]
_HTML_LINE_BREAK = "\N{LINE SEPARATOR}"  # a line feed in HTML is only a space
_HTML_CELL_SELECTOR = "td, th, button, label, option"
_HTML_BLOCK_SELECTOR = (
    "address, article, aside, blockquote, br, caption, dd, div, dt, figcaption, footer, form, h1, h2, h3, h4, h5, h6, "
    "header, hr, li, nav, ol, p, pre, section, table, title, tr, ul"
)

_OPENDOCUMENT_HIDDEN_ELEMENT = re.compile(
    r"<(office:(?:binary-data|meta|settings|styles|automatic-styles)"
    r"|text:(?:tracked-changes|page-number|page-count|sheet-name))"
    r"(?:\s[^<>]*[^/<>])?>.*?(?:</\1>|\Z)",
    re.DOTALL,
)
_OPENDOCUMENT_SPACE = re.compile(r"</text:p>(?=\s*</table:table-cell>)|<text:(?:s|tab)\b[^<>]*>")
_OPENDOCUMENT_LINE_BREAK = re.compile(r"</(?:text:[ph]|table:table-row)>|<(?:text:line-break|draw:text-box)\b[^<>]*>")


def extract_text_file(file: BinaryIO, file_format: str) -> str:
    """Return the text of a plain text, HTML or XML file, or "" if it is binary, such as a video called `a.ts`."""
    is_plain_text = file_format in formats.PLAIN_TEXT_FORMATS
    content = convert_utf16_to_utf8(file.read(_MAX_PLAIN_TEXT_BYTES if is_plain_text else MAX_MARKUP_BYTES))
    if b"\0" in content[:_HEADER_BYTES].rstrip(b"\0"):
        return ""
    if is_plain_text:
        return decode_prefix(content)
    markup = decode_markup(content)
    if file_format in formats.HTML_FORMATS:
        return convert_html_to_text(markup)
    if file_format in formats.FLAT_OPENDOCUMENT_FORMATS:
        return convert_opendocument_to_text(markup)
    markup = _CDATA_SECTION.sub(lambda match: html.escape(match[1]), markup)
    return _collapse_whitespace(html.unescape(_TAG.sub(" ", markup)))


def decode_prefix(content: bytes, fallback_charset: str = "cp1252") -> str:
    """Decode `content` as UTF-8, of which the last character may be cut off, or else as `fallback_charset`."""
    try:
        return codecs.getincrementaldecoder("utf-8")().decode(content)
    except UnicodeDecodeError:
        return decode_text(content, fallback_charset)


def decode_markup(content: bytes) -> str:
    """Decode HTML or XML. Valid UTF-8 overrides the declared charset, which converters often leave unchanged."""
    match = _DECLARED_CHARSET.search(content[:_HEADER_BYTES])
    return decode_prefix(content, match[1].decode()) if match else decode_prefix(content)


def convert_html_to_text(markup: str) -> str:
    """Return the text that a browser shows, with one line for each block or table row."""
    from selectolax.lexbor import LexborHTMLParser

    tree = LexborHTMLParser(markup)
    tree.strip_tags(_HTML_HIDDEN_TAGS)
    for selector, separator in ((_HTML_CELL_SELECTOR, " "), (_HTML_BLOCK_SELECTOR, _HTML_LINE_BREAK)):
        for node in tree.css(selector):
            node.insert_before(separator)
            node.insert_after(separator)
    text = tree.root.text() if tree.root else ""
    has_preformatted_text = tree.css_first("pre") is not None
    return _collapse_whitespace(text if has_preformatted_text else text.replace("\n", " "))


def convert_opendocument_to_text(markup: str) -> str:
    """Return the text of OpenDocument XML, with one line for each paragraph or table row."""
    markup = _OPENDOCUMENT_HIDDEN_ELEMENT.sub("", markup)
    markup = _OPENDOCUMENT_SPACE.sub(" ", markup)
    markup = _OPENDOCUMENT_LINE_BREAK.sub("\n", markup)
    return _collapse_whitespace(html.unescape(_TAG.sub("", markup)))


def _collapse_whitespace(text: str) -> str:
    """Remove empty lines, and replace each run of whitespace within a line with one space."""
    lines = (" ".join(line.split()) for line in text.splitlines())
    return "\n".join(filter(None, lines))
