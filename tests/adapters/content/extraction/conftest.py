"""Fixtures for the tests of text extraction."""

import pytest
from support.document_files import render_page

from ebbtide.adapters.content.extraction import ExtractionRequest, extract_content


@pytest.fixture
def extract_bytes(tmp_path):
    """Return a function that writes `content` to a file and extracts it as `file_format`."""

    def write_and_extract(content, file_format, allow_ocr=False):
        path = tmp_path / "document"
        path.write_bytes(content)
        return extract_content(ExtractionRequest(str(path), file_format, allow_ocr))

    return write_and_extract


@pytest.fixture(scope="session")
def page_image():
    """Return a picture of a page of text."""
    return render_page("The tenant pays the rent for the flat on the first working day of each month.\n" * 25)
