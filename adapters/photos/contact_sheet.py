"""Renders a contact sheet: a JPEG with large thumbnails of the picks above small thumbnails of the other photos."""

import io
import math
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from ebbtide.adapters.photos import decoding
from ebbtide.engine.atomic_write import write_file_atomically

_SHEET_WIDTH_PIXELS = 1600
_GAP_PIXELS = 8
_LINE_HEIGHT_PIXELS = 18
_HEADER_HEIGHT_PIXELS = 3 * _LINE_HEIGHT_PIXELS
_CAPTION_HEIGHT_PIXELS = 2 * _LINE_HEIGHT_PIXELS + _GAP_PIXELS
_CAPTION_SPACING_PIXELS = 2
_THUMBNAIL_HEIGHT_TO_WIDTH_RATIO = 7 / 8
_TITLE_FONT_SIZE_PIXELS = 22
_CAPTION_FONT_SIZE_PIXELS = 13
_BACKGROUND_COLOUR = "#202226"
_TEXT_COLOUR = "#e8e8e8"
_JPEG_QUALITY = 88

CaptionedPhoto = tuple[str, str]  # a photo's path, and the caption to print below its file name


def write_contact_sheet(path: Path, picks: Sequence[CaptionedPhoto], other_photos: Sequence[CaptionedPhoto]) -> None:
    """Render the contact sheet and write it atomically to `path`, replacing any existing file."""
    sections = []
    if picks:
        sections.append(_render_section(picks, title="Picks", column_count=5, max_photo_count=300))
    if other_photos:
        sections.append(_render_section(other_photos, title="Other photos", column_count=10, max_photo_count=600))

    sheet_height = sum(section.height for section in sections)
    sheet = Image.new("RGB", (_SHEET_WIDTH_PIXELS, sheet_height))
    section_y = 0
    for section in sections:
        sheet.paste(section, (0, section_y))
        section_y += section.height

    buffer = io.BytesIO()
    sheet.save(buffer, "JPEG", quality=_JPEG_QUALITY, comment=decoding.CONTACT_SHEET_SIGNATURE)
    write_file_atomically(path, buffer.getvalue())


def _render_section(
    photos: Sequence[CaptionedPhoto], *, title: str, column_count: int, max_photo_count: int
) -> Image.Image:
    """Return a titled grid of the first `max_photo_count` of `photos`."""
    visible_photos = photos[:max_photo_count]
    cell_width = _SHEET_WIDTH_PIXELS // column_count
    cell_height = int(cell_width * _THUMBNAIL_HEIGHT_TO_WIDTH_RATIO) + _CAPTION_HEIGHT_PIXELS
    row_count = math.ceil(len(visible_photos) / column_count)
    section_height = _HEADER_HEIGHT_PIXELS + cell_height * row_count
    section = Image.new("RGB", (_SHEET_WIDTH_PIXELS, section_height), _BACKGROUND_COLOUR)

    if len(photos) > max_photo_count:
        heading = f"{title}: the first {max_photo_count} of {len(photos):,}"
    else:
        heading = f"{title}: {len(photos)}"
    title_font = ImageFont.load_default(_TITLE_FONT_SIZE_PIXELS)
    ImageDraw.Draw(section).text((_GAP_PIXELS, _LINE_HEIGHT_PIXELS), heading, fill=_TEXT_COLOUR, font=title_font)

    render_tile = partial(_render_tile, width=cell_width - _GAP_PIXELS, height=cell_height)
    with ThreadPoolExecutor(os.process_cpu_count()) as pool:
        for index, tile in enumerate(pool.map(render_tile, visible_photos)):
            row, column = divmod(index, column_count)
            tile_x = column * cell_width + _GAP_PIXELS // 2
            tile_y = _HEADER_HEIGHT_PIXELS + row * cell_height
            section.paste(tile, (tile_x, tile_y))
    return section


def _render_tile(photo: CaptionedPhoto, *, width: int, height: int) -> Image.Image:
    """Return a thumbnail of `photo` above its file name and caption."""
    path, caption = photo
    tile = Image.new("RGB", (width, height), _BACKGROUND_COLOUR)
    thumbnail_area_height = height - _CAPTION_HEIGHT_PIXELS
    with suppress(OSError, decoding.UnreadableImageError):  # the file may have been removed since its analysis
        decoded_image = decoding.decode_image(path, decoding.read_image_file(path), width)
        thumbnail = Image.fromarray(decoded_image.pixels)
        thumbnail.thumbnail((width, thumbnail_area_height))
        tile.paste(thumbnail, ((width - thumbnail.width) // 2, thumbnail_area_height - thumbnail.height))

    printable_name = os.fsencode(os.path.basename(path)).decode(errors="replace").replace("\n", " ")
    ImageDraw.Draw(tile).text(
        (_CAPTION_SPACING_PIXELS, thumbnail_area_height + _CAPTION_SPACING_PIXELS),
        f"{printable_name}\n{caption}",
        fill=_TEXT_COLOUR,
        font=ImageFont.load_default(_CAPTION_FONT_SIZE_PIXELS),
        spacing=_CAPTION_SPACING_PIXELS,
    )
    return tile
