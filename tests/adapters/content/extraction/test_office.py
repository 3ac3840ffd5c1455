"""Tests Office Open XML, the formats of Office 97, OpenDocument, RTF and EPUB."""

import gzip
from pathlib import Path

import pytest
from support.document_files import build_zip

from ebbtide.adapters.content.extraction import ExtractionStatus

SAMPLE_DIRECTORY = Path(__file__).parent / "samples"  # saved by LibreOffice 7.4
LETTER_PHRASES = ["Mietvertrag für März & été", "Total 19,99 €", "Boxed text"]
HEADER_PHRASES = ["Müller GmbH", "Registergericht Köln"]
PHRASES_BY_SAMPLE_NAME = {
    **dict.fromkeys(["letter.docx", "letter.doc", "letter.odt"], LETTER_PHRASES + HEADER_PHRASES),
    **dict.fromkeys(["letter.rtf", "letter.epub"], LETTER_PHRASES),
    **dict.fromkeys(["sheet.xlsx", "sheet.xls", "sheet.ods"], ("Rechnung für März Datum 19.99 2024-03-15",)),
    **dict.fromkeys(["slides.pptx", "slides.ppt", "slides.odp"], ("Präsentation été",)),
}


def read_sample(name):
    return gzip.decompress((SAMPLE_DIRECTORY / f"{name}.gz").read_bytes())


@pytest.mark.parametrize(("name", "expected_phrases"), PHRASES_BY_SAMPLE_NAME.items())
def test_sample_has_each_phrase_once(extract_bytes, name, expected_phrases):
    text = " ".join(extract_bytes(read_sample(name), name.partition(".")[2]).text.split())
    assert [text.count(phrase) for phrase in expected_phrases] == [1] * len(expected_phrases)


@pytest.mark.parametrize("name", ["letter.docx", "letter.rtf"])
def test_signature_overrides_extension(extract_bytes, name):
    assert "Mietvertrag" in extract_bytes(read_sample(name), "doc").text


def test_html_saved_as_xls(extract_bytes):
    assert extract_bytes(b"<table><tr><td>Balance<td>12</table>", "xls").text == "Balance 12"


def test_docx_omits_deleted_text_and_field_codes(extract_bytes):
    markup = "<w:p><w:t>kept</w:t><w:delText>deleted</w:delText><w:instrText>PAGE</w:instrText></w:p>"
    assert extract_bytes(build_zip({"word/document.xml": markup}), "docx").text == "kept"


def test_xlsx_cell_types(extract_bytes):
    cells = (
        '<c t="inlineStr"><is><r><t>in</t></r><r><t>line</t></r></is></c><c r="B1"/><c t="s"><v>1</v></c>'
        '<c t="s"><v>9</v></c><c><f>A1*2</f><v>19.989999999999998</v></c><c s="1"><v>1</v></c>'
    )
    members = {
        "xl/workbook.xml": '<workbookPr date1904="1"/>',
        "xl/styles.xml": '<cellXfs><xf numFmtId="0"/><xf numFmtId="14"/></cellXfs>',
        "xl/sharedStrings.xml": "<sst><si/><si><t>shared</t></si></sst>",
        "xl/worksheets/sheet1.xml": f"<row>{cells}</row>",
    }
    assert extract_bytes(build_zip(members), "xlsx").text == "inline\tshared\t19.99\t1904-01-02"


def test_slides_are_in_numeric_order(extract_bytes):
    members = {f"ppt/slides/slide{number}.xml": f"<a:p><a:t>{number}</a:t></a:p>" for number in (10, 2, 1)}
    assert extract_bytes(build_zip(members), "pptx").text.split() == ["1", "2", "10"]


def test_markup_budget_leaves_room_for_later_members(extract_bytes):
    members = {"word/document.xml": " " * 30_000_000 + "<w:t>late</w:t>", "word/footer1.xml": "<w:t>footer</w:t>"}
    assert extract_bytes(build_zip(members), "docx").text == "footer"


def test_encrypted_opendocument_fails(extract_bytes):
    members = {"content.xml": "ciphertext", "META-INF/manifest.xml": "<manifest:encryption-data/>"}
    assert extract_bytes(build_zip(members), "odt").status is ExtractionStatus.FAILED
