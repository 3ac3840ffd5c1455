"""Tests which pictures count as documents."""

import numpy as np
import pytest
from PIL import Image, ImageOps
from pillow_heif import register_heif_opener
from support.document_files import encode_image, photograph_page

from ebbtide.adapters.content.extraction import ExtractionRequest, ExtractionStatus, extract_content, extractor

register_heif_opener()


def count_documents(paths):
    results = [extract_content(ExtractionRequest(str(path), path.suffix[1:])) for path in paths]
    return sum(result.status is ExtractionStatus.NEEDS_OCR for result in results)


@pytest.mark.parametrize("file_format", ["jpeg", "png", "tiff", "webp", "heif"])
def test_photo_of_page_needs_ocr(extract_bytes, page_image, file_format):
    photo = photograph_page(page_image.reduce(2), angle_degrees=8)
    options = {"thumbnails": [320], "enc_params": {"preset": "ultrafast"}} if file_format == "heif" else {}
    result = extract_bytes(encode_image(photo, file_format, **options), file_format)
    assert result.status is ExtractionStatus.NEEDS_OCR


def test_bilevel_16_bit_and_transparent_scans(extract_bytes, page_image):
    greyscale = page_image.convert("L")
    transparent = Image.merge("LA", (Image.new("L", greyscale.size), ImageOps.invert(greyscale)))
    sixteen_bit = Image.fromarray(np.asarray(greyscale).astype(np.uint16) * 200 + 5000)
    for image in (greyscale.convert("1"), sixteen_bit, transparent):
        assert extract_bytes(encode_image(image, "TIFF"), "tif").status is ExtractionStatus.NEEDS_OCR


def test_tiff_with_blank_first_page(extract_bytes, page_image):
    content = encode_image(Image.new("1", (900, 1200), 1), "TIFF", save_all=True, append_images=[page_image])
    result = extract_bytes(content, "tiff")
    assert result.status is ExtractionStatus.NEEDS_OCR
    assert result.page_count == 2


def test_other_pictures_have_no_text(extract_bytes, page_image):
    pictures = [
        Image.effect_noise((800, 600), 60),
        Image.linear_gradient("L").resize((800, 600)),
        Image.new("L", (100_000, 1)),
        page_image.resize((150, 200)),
    ]
    for picture in pictures:
        assert extract_bytes(encode_image(picture, "PNG"), "png", allow_ocr=True).status is ExtractionStatus.NO_TEXT


def test_document_needs_ocr_without_the_extra(extract_bytes, page_image, monkeypatch):
    monkeypatch.setattr(extractor, "is_ocr_installed", lambda: False)
    assert extract_bytes(encode_image(page_image, "JPEG"), "jpg", allow_ocr=True).status is ExtractionStatus.NEEDS_OCR


def test_error_rates_on_sample_data(shared_directory):
    photo_paths = list(shared_directory.glob("data/photos/albums/**/*.jpg"))
    document_paths = list(shared_directory.glob("data/documents/files/*/*.??g"))
    assert count_documents(photo_paths) < 0.04 * len(photo_paths)
    assert count_documents(document_paths) == len(document_paths) > 0
