"""Creates thumbnails of images. They are never stored, so a purge has no thumbnail to erase."""

import io
import os
from contextlib import suppress

from PIL import Image, ImageOps
from pillow_heif import register_heif_opener

from ebbtide.adapters.filesystem.placeholders import is_placeholder
from ebbtide.adapters.targets import content_reader

_MAX_SOURCE_BYTES = 200_000_000
_MAX_SOURCE_PIXELS = 80_000_000
_JPEG_QUALITY = 82
_SUPPORTED_FORMATS = ["JPEG", "PNG", "GIF", "WEBP", "TIFF", "BMP", "AVIF", "HEIF"]

register_heif_opener()


def create_thumbnail(source_path: str, max_side_pixels: int) -> bytes | None:
    """Return a JPEG thumbnail, without metadata, of the file or embedded file at `source_path`.

    Return None if the source is a placeholder, is too large, or cannot be read or decoded.
    """
    with suppress(Exception):  # each decoder raises its own exception types for malformed content
        if is_placeholder(os.lstat(content_reader.get_container_path(source_path))):
            return None
        content = io.BytesIO()
        for block in content_reader.read_content_without_symlinks(source_path):
            content.write(block)
            if content.tell() > _MAX_SOURCE_BYTES:
                return None
        return _encode_thumbnail(content, max_side_pixels)
    return None


def _encode_thumbnail(content: io.BytesIO, max_side_pixels: int) -> bytes | None:
    bounding_size = (max_side_pixels, max_side_pixels)
    with Image.open(content, formats=_SUPPORTED_FORMATS) as image:
        image.draft("RGB", bounding_size)  # lets the JPEG decoder scale down while it decodes
        if image.width * image.height > _MAX_SOURCE_PIXELS:
            return None
        image.thumbnail(bounding_size)
        upright_image = ImageOps.exif_transpose(image) or image
        output = io.BytesIO()
        upright_image.convert("RGB").save(output, "JPEG", quality=_JPEG_QUALITY)
        return output.getvalue()
