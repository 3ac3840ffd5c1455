"""Decodes image files to upright RGB pixels, scaled down to the requested size."""

import io
import os
import threading
from contextlib import nullcontext, suppress
from typing import NamedTuple

import cv2
import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError
from pillow_heif import register_heif_opener

from ebbtide.adapters.filesystem.noatime import open_noatime
from ebbtide.adapters.photos import raw_formats
from ebbtide.adapters.photos.discovery import get_extension
from ebbtide.adapters.photos.metadata import PhotoMetadata, parse_embedded_metadata
from ebbtide.adapters.sources.folder.sidecars import RAW_EXTENSIONS
from ebbtide.engine.space.columns import Array

MAX_FILE_BYTES = 300_000_000
MAX_PIXELS = 110_000_000
MAX_JPEG_PIXELS = 250_000_000  # higher, because a JPEG is scaled down while it is decoded
CONTACT_SHEET_SIGNATURE = b"Ebbtide contact sheet"

_SUPPORTED_FORMATS = ("JPEG", "PNG", "WEBP", "HEIF", "AVIF", "TIFF")
_JPEG_FORMATS = ("JPEG", "MPO")

# Large images are decoded one at a time to limit memory use.
_LARGE_IMAGE_PIXELS = 30_000_000
_LARGE_IMAGE_LOCK = threading.Lock()

register_heif_opener(decode_threads=1)
Image.MAX_IMAGE_PIXELS = None  # Pillow's default limit would reject a phone's 200-megapixel JPEG


class UnreadableImageError(Exception):
    """The file is damaged, exceeds a size limit, or is not a photo in a supported format."""


class DecodedImage(NamedTuple):
    pixels: Array  # height by width by 3, as RGB bytes
    long_side_pixels: int  # of the original image, before scaling
    metadata: PhotoMetadata


class _OrientationTransform(NamedTuple):
    """The operations that make an image upright. A step of -1 reverses that axis after the transposition."""

    transpose: bool = False
    row_step: int = 1
    column_step: int = 1


_UPRIGHT_ORIENTATION = 1
_TRANSFORMS_BY_EXIF_ORIENTATION = {
    2: _OrientationTransform(column_step=-1),
    3: _OrientationTransform(row_step=-1, column_step=-1),
    4: _OrientationTransform(row_step=-1),
    5: _OrientationTransform(transpose=True),
    6: _OrientationTransform(transpose=True, column_step=-1),
    7: _OrientationTransform(transpose=True, row_step=-1, column_step=-1),
    8: _OrientationTransform(transpose=True, row_step=-1),
}


def read_image_file(path: str) -> bytes:
    """Return the content of the file at `path`, without updating its access time where the system allows that.

    Raises:
        OSError: The file cannot be read.
        UnreadableImageError: The file is larger than `MAX_FILE_BYTES`.
    """
    descriptor, _ = open_noatime(os.path.realpath(path))
    with open(descriptor, "rb") as file:
        size_bytes = file.seek(0, io.SEEK_END)
        if size_bytes > MAX_FILE_BYTES:
            raise UnreadableImageError(f"larger than the limit of {MAX_FILE_BYTES // 10**6} MB")
        file.seek(0)
        return file.read()


def decode_image(path: str, content: bytes, max_side_pixels: int) -> DecodedImage:
    """Decode `content` to an upright image whose longer side is at most `max_side_pixels`.

    Only the extension of `path` is used, to recognise RAW files.

    Raises:
        UnreadableImageError: `content` is damaged, too large, in an unsupported format, or a contact sheet.
    """
    try:
        return _decode_content(content, max_side_pixels, is_raw=get_extension(path) in RAW_EXTENSIONS)
    except UnreadableImageError:
        raise
    except UnidentifiedImageError:
        raise UnreadableImageError("not a picture in a supported format") from None
    except Exception as error:  # the decoders have no common exception type
        raise UnreadableImageError(f"damaged ({error})") from None


def _decode_content(content: bytes, max_side_pixels: int, *, is_raw: bool) -> DecodedImage:
    with _open_image(content, is_raw=is_raw) as image:
        _validate_image(image)
        long_side_pixels = max(image.size)  # decoding may change `image.size`
        pixels = _decode_scaled_pixels(image, max_side_pixels)

        orientation = _UPRIGHT_ORIENTATION
        metadata = PhotoMetadata()
        with suppress(Exception):  # damaged EXIF data does not make the pixels unusable
            raw_exif = raw_formats.read_exif(content) if is_raw else None
            exif = raw_exif or image.getexif()
            orientation = exif.get(ExifTags.Base.Orientation, _UPRIGHT_ORIENTATION)
            metadata = parse_embedded_metadata(exif, image.info.get("xmp") or b"")
    return DecodedImage(_apply_orientation(pixels, orientation), long_side_pixels, metadata)


def _open_image(content: bytes, *, is_raw: bool) -> Image.Image:
    """Open `content`, or its preview if it is a RAW file, without decoding the pixels."""
    if not is_raw:
        return Image.open(io.BytesIO(content), formats=_SUPPORTED_FORMATS)
    preview = raw_formats.open_preview(content)
    if preview is None:
        raise UnreadableImageError("a RAW file without a preview")
    return preview


def _validate_image(image: Image.Image) -> None:
    """Raise `UnreadableImageError` if `image` is a contact sheet or exceeds the pixel limit of its format."""
    if image.info.get("comment") == CONTACT_SHEET_SIGNATURE:
        raise UnreadableImageError("a contact sheet")
    max_pixels = MAX_JPEG_PIXELS if image.format in _JPEG_FORMATS else MAX_PIXELS
    if image.width * image.height > max_pixels:
        raise UnreadableImageError(
            f"{image.width} by {image.height} pixels exceeds the limit of {max_pixels // 10**6} megapixels"
        )


def _decode_scaled_pixels(image: Image.Image, max_side_pixels: int) -> Array:
    """Return the RGB pixels of `image`, scaled down so that neither side exceeds `max_side_pixels`."""
    original_width, original_height = image.size
    scale = min(max_side_pixels / max(original_width, original_height), 1)
    target_width = max(round(original_width * scale), 1)
    target_height = max(round(original_height * scale), 1)
    image.draft("RGB", (target_width, target_height))

    # A progressive JPEG is buffered at full size even if it is decoded at a reduced one.
    is_progressive = image.info.get("progressive")
    buffered_pixels = original_width * original_height if is_progressive else image.width * image.height
    with _LARGE_IMAGE_LOCK if buffered_pixels > _LARGE_IMAGE_PIXELS else nullcontext():
        pixels = _convert_to_rgb(image)
        decoded_height, decoded_width = pixels.shape[:2]
        # The TIFF decoder applies the orientation itself, which may swap width and height.
        was_rotated = (decoded_width >= decoded_height) != (original_width >= original_height)
        target_size = (target_height, target_width) if was_rotated else (target_width, target_height)
        return cv2.resize(pixels, target_size, interpolation=cv2.INTER_AREA)


def _convert_to_rgb(image: Image.Image) -> Array:
    """Return the pixels of `image` as RGB bytes, with transparent areas rendered on white."""
    if image.mode.startswith("I"):  # Pillow would clip 16-bit greyscale values instead of scaling them
        high_bytes = (np.asarray(image) >> 8).astype(np.uint8)
        image = Image.fromarray(high_bytes)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    if image.mode != "RGB":
        image = image.convert("RGB")
    return np.asarray(image)


def _apply_orientation(pixels: Array, exif_orientation: int) -> Array:
    """Return `pixels` upright. An unknown `exif_orientation` is treated as upright."""
    transform = _TRANSFORMS_BY_EXIF_ORIENTATION.get(exif_orientation, _OrientationTransform())
    if transform.transpose:
        pixels = pixels.swapaxes(0, 1)
    return np.ascontiguousarray(pixels[:: transform.row_step, :: transform.column_step])
