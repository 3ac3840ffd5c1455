"""Extracts the text of a scan or a photo of a document, and skips other pictures after a reduced decode."""

import math
from collections.abc import Iterable
from itertools import islice
from typing import BinaryIO

import numpy as np
from PIL import Image, ImageOps, ImageSequence, UnidentifiedImageError
from pillow_heif import register_heif_opener

from ebbtide.adapters.content import document_images
from ebbtide.adapters.content.extraction.results import (
    MAX_OCR_PAGE_COUNT,
    ContentError,
    ExtractionResult,
    ExtractionStatus,
)

_PILLOW_FORMATS = ("JPEG", "PNG", "WEBP", "HEIF", "TIFF")
_MIN_DOCUMENT_PIXELS = 80_000  # anything smaller is an icon or a thumbnail
_MIN_THUMBNAIL_SIDE_PIXELS = 160  # of the shorter side
_MAX_TESTED_PAGE_COUNT = 2  # the first page of a fax may be nearly blank

register_heif_opener(decode_threads=1)
Image.MAX_IMAGE_PIXELS = None  # the worker's memory limit applies instead, and admits a phone's 200-megapixel JPEG


def extract_image(file: BinaryIO, *, use_ocr: bool) -> ExtractionResult:
    """Return the text of the picture in `file` if it shows a document. Only a TIFF can have several pages."""
    with _open_image(file) as image:
        page_count = getattr(image, "n_frames", 1) if image.format == "TIFF" else 1
        is_excluded = image.width * image.height < _MIN_DOCUMENT_PIXELS or _is_excluded_by_thumbnail(image)
    if is_excluded or not _has_document_page(file, page_count):
        return ExtractionResult(ExtractionStatus.NO_TEXT)
    if not use_ocr:
        return ExtractionResult(ExtractionStatus.NEEDS_OCR, page_count=page_count)
    return ExtractionResult(ExtractionStatus.OK, _recognise_pages(file, page_count), page_count)


def _open_image(file: BinaryIO) -> Image.Image:
    """Read the header. Each decode opens `file` again, because `draft` reduces an image irreversibly."""
    file.seek(0)
    try:
        return Image.open(file, formats=_PILLOW_FORMATS)
    except UnidentifiedImageError:
        raise ContentError("the content is not a picture in a supported format") from None


def _is_excluded_by_thumbnail(image: Image.Image) -> bool:
    """Return whether `image` is a HEIF whose thumbnail shows no text. HEIF has no decode at a reduced size."""
    if image.format != "HEIF":
        return False
    scale = _MIN_THUMBNAIL_SIDE_PIXELS / min(image.size)
    if not image.draft(None, _scale_size(image, scale)):
        return False
    thumbnail = _decode_greyscale(image, document_images.THUMBNAIL_PIXELS, document_images.THUMBNAIL_PIXELS)
    return not document_images.may_be_document(np.asarray(thumbnail))


def _has_document_page(file: BinaryIO, page_count: int) -> bool:
    with _open_image(file) as image:
        pages = _iterate_pages(image, min(page_count, _MAX_TESTED_PAGE_COUNT))
        reduced_pages = (
            _decode_greyscale(page, document_images.MIN_ANALYSIS_PIXELS, document_images.MAX_ANALYSIS_PIXELS)
            for page in pages
        )
        return any(document_images.is_document(np.asarray(page)) for page in reduced_pages)


def _recognise_pages(file: BinaryIO, page_count: int) -> str:
    from ebbtide.adapters.content import ocr

    page_texts = []
    with _open_image(file) as image:
        for page in _iterate_pages(image, min(page_count, MAX_OCR_PAGE_COUNT)):
            greyscale = _decode_greyscale(page, ocr.PAGE_PIXELS, ocr.PAGE_PIXELS)
            page_texts.append(ocr.recognise_text(ImageOps.exif_transpose(greyscale)))
    return "\n\n".join(page_texts)


def _iterate_pages(image: Image.Image, page_count: int) -> Iterable[Image.Image]:
    # The first frame of a HEIF need not be its primary image, which is the one that is selected on opening.
    return islice(ImageSequence.Iterator(image), page_count) if page_count > 1 else [image]


def _decode_greyscale(image: Image.Image, min_pixels: int, max_pixels: int) -> Image.Image:
    """Decode `image` on white, reduced to between `min_pixels` and `max_pixels` if it is larger."""
    image.draft("L", _scale_size(image, math.sqrt(min_pixels / (image.width * image.height))))
    if image.mode.startswith("I"):  # Pillow would clip 16-bit values instead of scaling them
        high_bytes = np.asarray(image) >> 8
        greyscale = Image.fromarray(high_bytes.astype(np.uint8))
    elif image.has_transparency_data:
        greyscale, alpha = image.convert("LA").split()
        greyscale.paste(255, mask=ImageOps.invert(alpha))
    else:
        greyscale = image.convert("L")
    scale = math.sqrt(max_pixels / (greyscale.width * greyscale.height))
    return greyscale.resize(_scale_size(greyscale, scale), Image.Resampling.HAMMING) if scale < 1 else greyscale


def _scale_size(image: Image.Image, scale: float) -> tuple[int, int]:
    return math.ceil(image.width * scale), math.ceil(image.height * scale)
