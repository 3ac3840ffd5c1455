"""Tests the text of messages and their attachments."""

from email.message import EmailMessage

from support.document_files import build_pdf, build_scanned_pdf

from ebbtide.adapters.content.extraction import ExtractionStatus


def build_message(body, subtype="plain"):
    message = EmailMessage()
    message["From"] = "Jörg <joerg@example.org>"
    message["Subject"] = "Gebühren"
    message.set_content(body, subtype=subtype)
    return message


def test_headers_and_html_body(extract_bytes):
    result = extract_bytes(bytes(build_message("<p>fish &amp; chips", "html")), "eml")
    assert result.text == "Gebühren\nJörg joerg@example.org\nfish & chips"


def test_attachments_are_read_despite_a_malformed_one(extract_bytes):
    forwarded_message = build_message("forwarded")
    forwarded_message.add_attachment(build_pdf("unnamed"), "application", "pdf")
    message = build_message("body")
    message.add_attachment(b"not a PDF", "application", "pdf", filename="broken.pdf")
    message.add_attachment(build_pdf("invoice"), "application", "octet-stream", filename="A.PDF")
    message.add_attachment(forwarded_message)

    result = extract_bytes(bytes(message), "email")

    assert result.status is ExtractionStatus.OK
    assert set(result.text.split()) >= {"body", "broken.pdf", "invoice", "forwarded", "unnamed"}


def test_scanned_attachment_needs_ocr_and_keeps_body(extract_bytes):
    message = build_message("body")
    message.add_attachment(build_scanned_pdf("invoice"), "application", "pdf", filename="scan.pdf")

    result = extract_bytes(bytes(message), "email")

    assert result.status is ExtractionStatus.NEEDS_OCR
    assert "body" in result.text
