"""Extracts the preview image and the EXIF tags from a camera's RAW file, without decoding the sensor data."""

import io
import re
from contextlib import suppress
from itertools import islice

from PIL import ExifTags, Image, JpegImagePlugin

_JPEG_START_PATTERN = re.compile(rb"\xff\xd8\xff[\xc0\xc4\xdb\xdd\xe0-\xef\xfe]")
_MAX_PREVIEW_CANDIDATES = 200
_MAX_JPEG_HEADER_BYTES = 1 << 18

_TIFF_SIGNATURES_BY_BYTE_ORDER = {b"II": b"II*\0", b"MM": b"MM\0*"}
_CR3_EXIF_BOX_TYPES = (b"CMT1", b"CMT2")
_CR3_SEARCH_BYTES = 1 << 16
_MAX_CR3_BOX_BYTES = 1 << 16


def open_preview(content: bytes) -> Image.Image | None:
    """Open the largest JPEG preview in the RAW file `content`, or else its TIFF thumbnail. Return None without either.

    Every manufacturer embeds JPEG previews, but at a different location, so the file is searched for JPEG markers.
    """
    content_view = memoryview(content)
    pixel_counts_and_offsets = []
    for match in islice(_JPEG_START_PATTERN.finditer(content), _MAX_PREVIEW_CANDIDATES):
        offset = match.start()
        header = io.BytesIO(content_view[offset : offset + _MAX_JPEG_HEADER_BYTES])
        with suppress(Exception), Image.open(header, formats=["JPEG"]) as candidate:
            if _is_lossy_colour_jpeg(candidate):  # the sensor data may be a JPEG too, but a lossless one
                pixel_counts_and_offsets.append((candidate.width * candidate.height, offset))
    if pixel_counts_and_offsets:
        _, preview_offset = max(pixel_counts_and_offsets)
        return Image.open(io.BytesIO(content_view[preview_offset:]), formats=["JPEG"])

    with suppress(Exception):
        thumbnail = Image.open(io.BytesIO(content), formats=["TIFF"])
        if thumbnail.mode == "RGB":
            return thumbnail
    return None


def read_exif(content: bytes) -> Image.Exif | None:
    """Return the text and integer EXIF tags of the RAW file `content` in one directory, or None if it has none."""
    merged_exif = Image.Exif()
    for tiff_block in _extract_tiff_blocks(content):
        block_exif = Image.Exif()
        block_exif.load(tiff_block)
        values_by_tag = {**block_exif, **block_exif.get_ifd(ExifTags.IFD.Exif)}
        for tag, value in values_by_tag.items():
            if tag != ExifTags.IFD.Exif and isinstance(value, str | int):
                merged_exif[tag] = value
    return merged_exif or None


def _is_lossy_colour_jpeg(image: Image.Image) -> bool:
    return isinstance(image, JpegImagePlugin.JpegImageFile) and image.mode == "RGB" and bool(image.quantization)


def _extract_tiff_blocks(content: bytes) -> list[bytes]:
    """Return the TIFF structures that contain the metadata of the RAW file `content`.

    Most RAW formats are TIFF files with a different signature. Canon's CR3 stores two TIFF blocks in boxes.
    """
    byte_order = content[:2]
    if tiff_signature := _TIFF_SIGNATURES_BY_BYTE_ORDER.get(byte_order):
        return [tiff_signature + content[len(tiff_signature) :]]
    tiff_blocks = []
    for box_type in _CR3_EXIF_BOX_TYPES:
        offset = content.find(box_type, 0, _CR3_SEARCH_BYTES)
        if offset > 0:
            tiff_blocks.append(content[offset + len(box_type) : offset + _MAX_CR3_BOX_BYTES])
    return tiff_blocks
