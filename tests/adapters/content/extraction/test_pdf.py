"""Tests the text layer of PDFs, and the detection of scans."""

import string

import pytest
from support.document_files import add_scans, build_pdf

from ebbtide.adapters.content.extraction import ExtractionResult, ExtractionStatus, pdf

BODY_TEXT = "This paragraph belongs to the text layer of the page.\n" * 10


def test_text_and_page_count(extract_bytes):
    result = extract_bytes(build_pdf("Gebühr: 5 €\nVersiche-\nrung", "Reçu"), "pdf")
    assert result == ExtractionResult(ExtractionStatus.OK, "Gebühr: 5 €\nVersicherung\n\nReçu", page_count=2)


def test_page_limit_keeps_total_page_count(extract_bytes):
    result = extract_bytes(build_pdf(*["early"] * pdf.MAX_PAGE_COUNT, "late"), "pdf")
    assert result.text.split() == ["early"] * pdf.MAX_PAGE_COUNT
    assert result.page_count == pdf.MAX_PAGE_COUNT + 1


def test_large_file_is_streamed_and_reopened(extract_bytes, monkeypatch):
    monkeypatch.setattr(pdf, "_MAX_BUFFERED_BYTES", 100)
    monkeypatch.setattr(pdf, "_MAX_RETAINED_BYTES", 100)
    assert extract_bytes(build_pdf("one", "two", "three"), "pdf").text.split() == ["one", "two", "three"]


def test_form_field_values(extract_bytes):
    annotations = "/Annots[<</Subtype/Widget/FT/Tx/T(name)/V(Ann Smith)/Rect[0 0 90 20]>>]"
    content = build_pdf("Taxpayer", page_entries=annotations, catalog_entries="/AcroForm<</Fields[]>>")
    assert extract_bytes(content, "pdf").text == "Taxpayer\nAnn Smith"


def test_encrypted_pdf_fails(extract_bytes):
    encryption = f"/ID[<00><00>]/Encrypt<</Filter/Standard/V 1/R 2/P -4/O<{'11' * 32}>/U<{'22' * 32}>>>"
    result = extract_bytes(build_pdf("text", trailer_entries=encryption), "pdf")
    assert result.status is ExtractionStatus.FAILED
    assert "encrypted" in result.error_message


@pytest.mark.parametrize(
    ("page_texts", "expected_status"),
    [
        pytest.param([""], ExtractionStatus.NEEDS_OCR, id="image only"),
        pytest.param(["Scanned with the office copier on 2024-03-15"], ExtractionStatus.NEEDS_OCR, id="stamp"),
        pytest.param(["", BODY_TEXT], ExtractionStatus.NEEDS_OCR, id="scan with a cover letter"),
        pytest.param([BODY_TEXT], ExtractionStatus.OK, id="scan with a text layer"),
        pytest.param(["", BODY_TEXT, BODY_TEXT], ExtractionStatus.OK, id="book with a cover"),
    ],
)
def test_scan_detection(extract_bytes, page_image, page_texts, expected_status):
    result = extract_bytes(add_scans(build_pdf(*page_texts), {0: page_image}), "pdf")
    assert result.status is expected_status
    assert result.text.split() == " ".join(page_texts).split()


@pytest.mark.parametrize("line", [string.punctuation, "\x01\x02\x03\x04a\x05\x06\x0e\x0f"])
def test_garbage_text_layer_needs_ocr(extract_bytes, line):
    result = extract_bytes(build_pdf(f"{line}\n" * 20), "pdf")
    assert result == ExtractionResult(ExtractionStatus.NEEDS_OCR, page_count=1, is_complete=False)


def test_decorative_symbols_are_not_garbage(extract_bytes):
    assert extract_bytes(build_pdf(f"{'*' * 60}\nTotal $5\n{'=' * 60}"), "pdf").status is ExtractionStatus.OK


def test_blank_pdf_has_no_text(extract_bytes):
    assert extract_bytes(build_pdf(""), "pdf").status is ExtractionStatus.NO_TEXT
