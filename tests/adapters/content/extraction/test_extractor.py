"""Tests the statuses of an extraction, and plain text and markup."""

import os
import sys
import zlib

import pytest
from support.document_files import build_pdf

from ebbtide.adapters.content.extraction import (
    MAX_TEXT_LENGTH,
    ExtractionRequest,
    ExtractionStatus,
    extract_content,
)
from ebbtide.adapters.targets.content_reader import format_byte_range_path


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_plain_text_encodings(extract_bytes, encoding):
    assert extract_bytes("Grüße\r\nà tous".encode(encoding), "txt").text == "Grüße\nà tous"


def test_truncation_inside_a_character_keeps_utf8(extract_bytes):
    assert extract_bytes("€".encode() * 2 * MAX_TEXT_LENGTH, "txt").text == "€" * MAX_TEXT_LENGTH


def test_control_characters_are_removed(extract_bytes):
    assert extract_bytes(b"a\x1b[2J" + b"b" * 5000 + b"\0c", "txt").text.isprintable()


def test_html_has_only_visible_text(extract_bytes):
    markup = (
        "<meta charset=koi8-r><title>Счет</title><style>p {}</style><script>if (a < b) run()</script><!-- note -->"
        "<p title='a>b'>In<b>voice</b>\nno. 7<table><tr><td>Total<td>5 &euro;</table>"
    )
    assert extract_bytes(markup.encode("koi8-r"), "html").text == "Счет\nInvoice no. 7\nTotal 5 €"


def test_xml_keeps_cdata_and_expands_no_entity(extract_bytes):
    markup = b'<!DOCTYPE a [<!ENTITY e "secret">]><a><b>&e; x &amp; y</b><![CDATA[1 < 2 > 0]]></a>'
    text = extract_bytes(markup, "xml").text
    assert text.endswith("x & y 1 < 2 > 0")
    assert "secret" not in text


@pytest.mark.parametrize(
    ("content", "file_format"), [(b"", "pdf"), (b" \n", "txt"), (b"text", "exe"), (b"G@\0\x10video", "ts")]
)
def test_no_text(extract_bytes, content, file_format):
    assert extract_bytes(content, file_format).status is ExtractionStatus.NO_TEXT


@pytest.mark.parametrize("file_format", ["pdf", "docx", "odt", "doc", "xls", "rtf", "epub", "jpg", "heic"])
@pytest.mark.parametrize("signature", [b"", b"PK\3\4", b"\xd0\xcf\x11\xe0", b"\xff\xd8\xff"])
def test_malformed_content_fails(extract_bytes, file_format, signature):
    result = extract_bytes(signature + bytes(range(256)) * 8, file_format)
    assert result.status is ExtractionStatus.FAILED
    assert result.error_message


def test_unreadable_sources(tmp_path):
    os.mkfifo(tmp_path / "fifo")
    (tmp_path / "target").write_text("text")
    (tmp_path / "symlink").symlink_to("target")
    (tmp_path / "placeholder").touch()
    os.truncate(tmp_path / "placeholder", 100_000)
    for name in ("missing", "fifo", "symlink", "placeholder"):
        assert extract_content(ExtractionRequest(str(tmp_path / name), "txt")).status is ExtractionStatus.UNREADABLE


def test_missing_parser_is_transient(extract_bytes, monkeypatch):
    monkeypatch.setitem(sys.modules, "selectolax.lexbor", None)
    assert extract_bytes(b"<p>text", "html").status is ExtractionStatus.UNREADABLE


def test_byte_range_is_verified(tmp_path):
    path = tmp_path / "container"
    path.write_bytes(b"first second third")
    request = ExtractionRequest(format_byte_range_path(str(path), 6, 6, zlib.crc32(b"second")), "page")
    assert extract_content(request).text == "second"

    path.write_bytes(b"first edited third")
    assert extract_content(request).status is ExtractionStatus.UNREADABLE


def test_access_time_is_preserved(tmp_path):
    path = tmp_path / "a.pdf"
    path.write_bytes(build_pdf("text"))
    os.utime(path, (1000, 2000))
    assert extract_content(ExtractionRequest(str(path), "pdf")).text == "text"
    assert path.stat().st_atime == 1000
