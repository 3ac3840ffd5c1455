"""Tests OCR of PDFs, pictures and attachments, in worker processes with the default limits."""

from email.message import EmailMessage

import pytest
from PIL import ExifTags, Image
from support.document_files import build_scanned_pdf, encode_image, photograph_page, render_page

from ebbtide.adapters.content.extraction import ExtractionRequest, ExtractionResult, ExtractionStatus, extract_content
from ebbtide.adapters.content.workers import run_isolated

pytest.importorskip("rapidocr")

TEXT = "Invoice for the harbour dues\nGebühren für März 2024\nReçu de la société générale"


def build_mirrored_photo(page):
    """Return a JPEG that is legible only after its EXIF orientation has been applied."""
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 5
    return encode_image(page.transpose(Image.Transpose.TRANSPOSE), "JPEG", exif=exif)


def test_ocr_reads_each_format_and_orientation(tmp_path):
    page = render_page(TEXT).crop((0, 0, 600, 400))
    message = EmailMessage()
    message.add_attachment(encode_image(page.rotate(90, expand=True), "PNG"), "image", "png")
    contents_by_format = {
        "pdf": build_scanned_pdf(TEXT),
        "jpg": build_mirrored_photo(page),
        "webp": encode_image(photograph_page(page, angle_degrees=187), "WEBP"),
        "eml": bytes(message),
    }
    requests = []
    for file_format, content in contents_by_format.items():
        path = tmp_path / f"scan.{file_format}"
        path.write_bytes(content)
        requests.append(ExtractionRequest(str(path), file_format, allow_ocr=True))

    results = {requests[index].file_format: result for index, result in run_isolated(extract_content, requests)}

    expected_result = ExtractionResult(ExtractionStatus.OK, TEXT, page_count=1)
    assert results.pop("eml") == ExtractionResult(ExtractionStatus.OK, TEXT)
    assert results == dict.fromkeys(["pdf", "jpg", "webp"], expected_result)
