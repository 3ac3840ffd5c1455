"""Extracts the text of documents, once for classification and search.

The parsers include native code and read untrusted files, so call `extract_content` through `workers.run_isolated`.
"""

from ebbtide.adapters.content.extraction.extractor import extract_content, is_ocr_installed
from ebbtide.adapters.content.extraction.formats import IMAGE_FORMATS, SUPPORTED_FORMATS
from ebbtide.adapters.content.extraction.results import (
    MAX_TEXT_LENGTH,
    ExtractionRequest,
    ExtractionResult,
    ExtractionStatus,
)

__all__ = [
    "IMAGE_FORMATS",
    "MAX_TEXT_LENGTH",
    "SUPPORTED_FORMATS",
    "ExtractionRequest",
    "ExtractionResult",
    "ExtractionStatus",
    "extract_content",
    "is_ocr_installed",
]
