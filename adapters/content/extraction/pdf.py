"""Extracts the text of a PDF: its text layer, the values of its form fields, and its scanned pages through OCR."""

import ctypes
import io
import math
import re
from collections.abc import Iterator
from contextlib import closing, suppress
from typing import BinaryIO

import pypdfium2 as pdfium
import pypdfium2.raw as pdfium_c

from ebbtide.adapters.content.extraction.results import (
    MAX_OCR_PAGE_COUNT,
    MAX_TEXT_LENGTH,
    ContentError,
    ExtractionResult,
    ExtractionStatus,
)

MAX_PAGE_COUNT = 200

_MAX_BUFFERED_BYTES = 16_000_000  # PDFium reads a larger file on demand, through a slower callback
_MAX_RETAINED_BYTES = 100_000_000
_ENCRYPTION_ERROR_CODES = (pdfium_c.FPDF_ERR_PASSWORD, pdfium_c.FPDF_ERR_SECURITY)
_LINE_END_HYPHEN = "\ufffe"  # PDFium writes this for a hyphen at which it has joined two lines
_MAX_OVERLAY_TEXT_LENGTH = 300  # of the text that a scanner, a fax or a signing service adds to a scanned page
_MAX_PAGE_LABEL_LENGTH = 30
_MIN_SCAN_AREA_FRACTION = 0.5
_MIN_OUTLINE_COUNT = 50  # a page with so many paths and no text may have its text converted to outlines
_GARBAGE_SAMPLE_LENGTH = 1000
# A font without a Unicode mapping yields its glyph numbers: control characters, private use ones, or punctuation.
_UNMAPPED_CHARACTER = re.compile("[\x00-\x08\x0b\x0e-\x1f\x7f-\x9f\ue000-\uf8ff\ufffd]")
_MAX_UNMAPPED_FRACTION = 0.15
_IRREGULAR_SYMBOL = re.compile(r"""[!"#$%&'()*+;<=>?@\[\\\]^`{|}~]""")
_MAX_SYMBOL_FRACTION = 0.4


class _Document:
    """Loads the pages of a PDF of any size.

    PDFium keeps the images of each loaded page until the document is closed, so a large file is reopened periodically.
    """

    def __init__(self, file: BinaryIO) -> None:
        size_bytes = file.seek(0, io.SEEK_END)
        file.seek(0)
        self._source = file.read() if size_bytes <= _MAX_BUFFERED_BYTES else file
        self._handle = self._open_handle()
        self.page_count = len(self._handle)
        self.has_form = self._handle.get_formtype() != pdfium_c.FORMTYPE_NONE
        self._pages_per_handle = max(self.page_count * _MAX_RETAINED_BYTES // size_bytes, 1)
        self._loaded_page_count = 0

    def load_page(self, page_index: int) -> pdfium.PdfPage:
        """Return a page, which the caller must close before it loads the next."""
        if self._loaded_page_count >= self._pages_per_handle:
            self._handle.close()
            self._handle = self._open_handle()
            self._loaded_page_count = 0
        self._loaded_page_count += 1
        return self._handle[page_index]

    def close(self) -> None:
        self._handle.close()

    def _open_handle(self) -> pdfium.PdfDocument:
        try:
            return pdfium.PdfDocument(self._source)
        except pdfium.PdfiumError as error:
            is_encrypted = error.err_code in _ENCRYPTION_ERROR_CODES
            raise ContentError("the PDF is encrypted" if is_encrypted else "the content is not a valid PDF") from None


def extract_pdf(file: BinaryIO, *, use_ocr: bool) -> ExtractionResult:
    """Return the text of the first `MAX_PAGE_COUNT` pages.

    A PDF counts as a scan if at least half of its non-blank pages are scanned, so the cover of a book is not read.
    """
    with closing(_Document(file)) as document:
        page_texts, scanned_page_indices = _read_text_layer(document)
        text_page_count = sum(bool(text) for index, text in enumerate(page_texts) if index not in scanned_page_indices)
        is_scan = len(scanned_page_indices) >= max(text_page_count, 1)
        if is_scan and use_ocr:
            for page_index in sorted(scanned_page_indices)[:MAX_OCR_PAGE_COUNT]:
                page_texts[page_index] = _recognise_page(document, page_index) or page_texts[page_index]
                scanned_page_indices.remove(page_index)
        is_complete = len(page_texts) == document.page_count and not scanned_page_indices
        status = ExtractionStatus.NEEDS_OCR if is_scan and not use_ocr else ExtractionStatus.OK
        return ExtractionResult(status, "\n\n".join(page_texts), document.page_count, is_complete=is_complete)


def _read_text_layer(document: _Document) -> tuple[list[str], set[int]]:
    """Return the text of each page within the limits, and the indices of the pages that only OCR can read."""
    page_texts = []
    scanned_page_indices = set()
    total_length = 0
    for page_index in range(min(document.page_count, MAX_PAGE_COUNT)):
        text = ""
        with suppress(pdfium.PdfiumError), closing(document.load_page(page_index)) as page:  # skips a damaged page
            text = page.get_textpage().get_text_range().replace(_LINE_END_HYPHEN, "").strip()
            if _is_garbage(text):
                text = ""
                scanned_page_indices.add(page_index)
            elif len(text) <= _MAX_OVERLAY_TEXT_LENGTH and _is_scanned(page, text):
                scanned_page_indices.add(page_index)
            if document.has_form:
                text = "\n".join([text, *_generate_field_values(page)]).strip()
        page_texts.append(text)
        total_length += len(text)
        if total_length >= MAX_TEXT_LENGTH:
            break
    return page_texts, scanned_page_indices


def _is_garbage(text: str) -> bool:
    sample = text[:_GARBAGE_SAMPLE_LENGTH]
    if len(_UNMAPPED_CHARACTER.findall(sample)) > _MAX_UNMAPPED_FRACTION * len(sample):
        return True
    symbols = _IRREGULAR_SYMBOL.findall(sample)
    # A line of asterisks has few distinct symbols.
    return len(symbols) > _MAX_SYMBOL_FRACTION * len(sample) and len(set(symbols)) > 10


def _is_scanned(page: pdfium.PdfPage, text: str) -> bool:
    """Return whether `page`, whose text layer is only the short `text`, may show more text than that."""
    image_area = 0.0
    path_count = 0
    for page_object in page.get_objects():
        if page_object.type == pdfium_c.FPDF_PAGEOBJ_IMAGE:
            image_area += _compute_image_area(page_object)
        elif page_object.type == pdfium_c.FPDF_PAGEOBJ_PATH:
            path_count += 1
    if len(text) <= _MAX_PAGE_LABEL_LENGTH:
        return image_area > 0 or path_count >= _MIN_OUTLINE_COUNT
    page_width, page_height = page.get_size()
    return image_area >= _MIN_SCAN_AREA_FRACTION * page_width * page_height


def _compute_image_area(image: pdfium.PdfObject) -> float:
    """Return the area that `image` covers on its page. Its matrix maps the unit square into its container."""
    area = 1.0
    page_object: pdfium.PdfObject | None = image
    while page_object is not None:
        matrix = page_object.get_matrix()
        area *= abs(matrix.a * matrix.d - matrix.b * matrix.c)
        page_object = page_object.container
    return area


def _generate_field_values(page: pdfium.PdfPage) -> Iterator[str]:
    """Yield what has been typed into the form fields of `page`, which is no part of its text layer."""
    for annotation_index in range(pdfium_c.FPDFPage_GetAnnotCount(page)):
        annotation = pdfium_c.FPDFPage_GetAnnot(page, annotation_index)
        if pdfium_c.FPDFAnnot_GetValueType(annotation, b"V") == pdfium_c.FPDF_OBJECT_STRING:
            byte_count = pdfium_c.FPDFAnnot_GetStringValue(annotation, b"V", None, 0)
            buffer = (ctypes.c_ushort * (byte_count // 2))()
            pdfium_c.FPDFAnnot_GetStringValue(annotation, b"V", buffer, byte_count)
            yield bytes(buffer).decode("utf-16-le", "ignore").rstrip("\0")
        pdfium_c.FPDFPage_CloseAnnot(annotation)


def _recognise_page(document: _Document, page_index: int) -> str:
    from ebbtide.adapters.content import ocr

    with closing(document.load_page(page_index)) as page:
        scale = math.sqrt(ocr.PAGE_PIXELS / math.prod(page.get_size()))
        bitmap = page.render(scale=scale, grayscale=True)
        return ocr.recognise_text(bitmap.to_pil())
