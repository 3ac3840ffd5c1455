"""Parses Turtle, TriG, N-Triples and RDF/XML into quads, skipping malformed statements."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

from pyoxigraph import Quad, RdfFormat, parse

type SkipCallback = Callable[[str, str], None]  # receives the location and the reason

_XML_START = re.compile(r"\s*<(\?xml|!|[\w:.-]+\s[^>]*xmlns)")
_XML_DECLARATION = re.compile(r"\A\s*<\?xml[^>]*>")
_XML_DECLARED_ENCODING = re.compile(rb"""\s*<\?xml[^>]*encoding\s*=\s*["']([\w.-]+)""")
_XML_ROOT_ELEMENT = re.compile(r"<((?:[\w.-]+:)?RDF)\s")
_UTF16_ENCODINGS_BY_PREFIX = {b"\xff\xfe": "utf-16", b"\xfe\xff": "utf-16", b"<\0": "utf-16-le", b"\0<": "utf-16-be"}
_SURROGATE_ESCAPE = re.compile("[\udc80-\udcff]")

# The group matches the end of a statement. Multi-line strings are matched only to skip the periods inside them.
_LONG_STRING_OR_STATEMENT_END = re.compile(r'''"""(?s:.*?)"""|\'\'\'(?s:.*?)\'\'\'|(\.[ \t\r]*(?:#[^\n"]*)?\n|\Z)''')
# This matches whitespace, comments, and the opening and closing of TriG graphs.
_STATEMENT_GAP = re.compile(r"(?:\s|#.*|\}|(?:GRAPH\s+)?(?:<[^>\s]*>|[\w:.-]*+)\s*+\{)*+", re.IGNORECASE)
_DIRECTIVE = re.compile(r"@?(?:prefix\s+([\w.-]*:)|base)\s*<[^>\s]*>[ \t]*\.?", re.IGNORECASE)
_ERROR_POSITION = re.compile(r"^Parser error [^:]*: | \(line \d+\)$")


class _ParseResult(NamedTuple):
    quads: list[Quad]
    error_messages: list[str]


def parse_quads(content: bytes, base_iri: str, on_skip: SkipCallback) -> list[Quad]:
    """Return the valid statements in `content`, and call `on_skip` for each malformed one.

    IRIs are not validated, because desktop applications have long written file names into them unescaped.

    Raises:
        ValueError: `content` is XML that declares entities or is not RDF.
    """
    text = _decode_content(content)
    if _XML_START.match(text):
        return _parse_xml(text, base_iri, on_skip)
    with suppress(SyntaxError):
        return list(parse(text, RdfFormat.TRIG, base_iri=base_iri, lenient=True))
    return list(_parse_statements_separately(text, base_iri, on_skip))


def _decode_content(content: bytes) -> str:
    """Decode as UTF-16, as the encoding that XML declares, or as UTF-8 with invalid bytes read as Windows-1252."""
    declaration = _XML_DECLARED_ENCODING.match(content)
    declared_encoding = declaration[1].decode().lower() if declaration else "utf-8"
    encoding = _UTF16_ENCODINGS_BY_PREFIX.get(content[:2], declared_encoding)
    if encoding != "utf-8":
        return content.decode(encoding, "replace")
    with suppress(UnicodeError):
        return content.decode("utf-8-sig")
    text = content.decode("utf-8-sig", "surrogateescape")
    return _SURROGATE_ESCAPE.sub(
        lambda match: match[0].encode(errors="surrogateescape").decode("cp1252", "replace"), text
    )


def _parse_xml(text: str, base_iri: str, on_skip: SkipCallback) -> list[Quad]:
    if "<!ENTITY" in text and re.search("<!DOCTYPE", text, re.IGNORECASE):
        raise ValueError(
            "the file declares XML entities, which are not expanded; "
            "if you trust it, convert it with 'xmllint --noent --dropdtd OLD > NEW'"
        )
    root_match = _XML_ROOT_ELEMENT.search(text)
    if not root_match and "22-rdf-syntax-ns#" not in text:
        raise ValueError("the file is XML, but not RDF/XML")
    if root_match and f"</{root_match[1]}" not in text and not text.rstrip().endswith("/>"):
        on_skip("end of file", f"the file is truncated: missing </{root_match[1]}>")
    result = _parse_collecting_errors(_XML_DECLARATION.sub("", text), RdfFormat.RDF_XML, base_iri)
    for message in result.error_messages:
        on_skip("", message)
    return result.quads


def _parse_statements_separately(text: str, base_iri: str, on_skip: SkipCallback) -> Iterator[Quad]:
    """Parse TriG with a new parser for each statement, since an unclosed quote makes a parser misread the rest."""
    directives_by_prefix: dict[str | None, str] = {}  # the key of the base directive is None
    chunk_start = 0
    chunk_line_number = 1
    for match in _LONG_STRING_OR_STATEMENT_END.finditer(text):
        if match[1] is None:
            continue
        chunk_end = match.end()
        statement_start = _skip_statement_gap(text, chunk_start, chunk_end)
        while directive := _DIRECTIVE.match(text, statement_start, chunk_end):
            directives_by_prefix[directive[1]] = directive[0] + "\n"
            statement_start = _skip_statement_gap(text, directive.end(), chunk_end)

        document = "".join(directives_by_prefix.values()) + text[statement_start:chunk_end]
        result = _parse_collecting_errors(document, RdfFormat.TRIG, base_iri)
        if result.error_messages:
            line_number = chunk_line_number + text.count("\n", chunk_start, statement_start)
            on_skip(f"line {line_number:,}", result.error_messages[0].replace("end of file", "end of the statement"))
        yield from result.quads
        chunk_line_number += text.count("\n", chunk_start, chunk_end)
        chunk_start = chunk_end


def _skip_statement_gap(text: str, start: int, end: int) -> int:
    """Return the offset of the next directive or statement in `text[start:end]`."""
    gap = _STATEMENT_GAP.match(text, start, end)
    return gap.end() if gap else start


def _parse_collecting_errors(text: str, rdf_format: RdfFormat, base_iri: str) -> _ParseResult:
    """Parse `text`, resuming after each syntax error."""
    result = _ParseResult(quads=[], error_messages=[])
    parser = parse(text, rdf_format, base_iri=base_iri, lenient=True)
    for _ in range(len(text)):  # the bound stops a parser that no longer advances
        try:
            for quad in parser:
                result.quads.append(quad)
        except SyntaxError as error:
            result.error_messages.append(_ERROR_POSITION.sub("", error.msg))
        else:
            break
    return result
