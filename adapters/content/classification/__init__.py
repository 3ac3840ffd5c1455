"""Recognises a document's type and date from its text. Reads no file other than the content table."""

from ebbtide.adapters.content.classification.classifier import Classification, Verdict, classify_text
from ebbtide.adapters.content.classification.learning import (
    NOT_A_RECORD_TYPE,
    Example,
    ExampleMatch,
    ExampleMatcher,
    compute_signature,
)
from ebbtide.adapters.content.classification.table import ContentTable, load_content_table

__all__ = [
    "NOT_A_RECORD_TYPE",
    "Classification",
    "ContentTable",
    "Example",
    "ExampleMatch",
    "ExampleMatcher",
    "Verdict",
    "classify_text",
    "compute_signature",
    "load_content_table",
]
