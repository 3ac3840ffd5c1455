"""Decides from a reduced image whether a picture shows a document, so that OCR does not read a photo library.

The image is divided into tiles. A tile has text if it has dark strokes, in more than one direction, on an even
background. Edges and branches produce scattered tiles of that kind, so only those in a cluster count.
"""

import numpy as np

from ebbtide.engine.space.columns import Array, Mask

# The thresholds hold for images of about this size, in which a line of body text is 5 to 10 pixels high.
MIN_ANALYSIS_PIXELS = 170_000
MAX_ANALYSIS_PIXELS = 310_000
THUMBNAIL_PIXELS = 320 * 240

_TILE_SIDE_PIXELS = 16
_THUMBNAIL_TILE_SIDE_PIXELS = 8
_GREY_QUANTILES = (0.04, 0.7, 0.97)  # of a tile: the ink, the paper and the highlights
_MIN_PAPER_LEVEL = 60  # of 255
_MIN_RELATIVE_CONTRAST = 0.12
_MAX_PAPER_VARIATION = 0.09  # relative to the contrast
_MAX_THUMBNAIL_PAPER_VARIATION = 0.15
_MIN_GRADIENT_ENERGY = 0.08  # per pixel, relative to the squared contrast; a shadow has less
_MAX_GRADIENT_COHERENCE = 0.8  # 1 for a straight edge
_MIN_NEIGHBOUR_COUNT = 3  # of 8

_MIN_TEXT_TILE_COUNT = 14
_MIN_SPARSE_TEXT_TILE_COUNT = 4  # on a scan that is mostly blank
_MIN_THUMBNAIL_TEXT_TILE_COUNT = 4
_MIN_BLANK_LEVEL = 215
_MIN_BLANK_FRACTION = 0.75


def is_document(greyscale: Array) -> bool:
    """Return whether `greyscale`, which has at most `MAX_ANALYSIS_PIXELS` bytes, shows a page, a receipt or a card."""
    text_tile_count = _count_text_tiles(greyscale, _TILE_SIDE_PIXELS, _MAX_PAPER_VARIATION)
    if text_tile_count >= _MIN_TEXT_TILE_COUNT:
        return True
    blank_fraction = np.count_nonzero(greyscale >= _MIN_BLANK_LEVEL) / greyscale.size
    return bool(text_tile_count >= _MIN_SPARSE_TEXT_TILE_COUNT and blank_fraction >= _MIN_BLANK_FRACTION)


def may_be_document(thumbnail: Array) -> bool:
    """Return whether the greyscale `thumbnail`, of about `THUMBNAIL_PIXELS`, justifies decoding the whole picture."""
    text_tile_count = _count_text_tiles(thumbnail, _THUMBNAIL_TILE_SIDE_PIXELS, _MAX_THUMBNAIL_PAPER_VARIATION)
    return text_tile_count >= _MIN_THUMBNAIL_TEXT_TILE_COUNT


def _count_text_tiles(greyscale: Array, tile_side: int, max_paper_variation: float) -> int:
    row_count, column_count = (side // tile_side for side in greyscale.shape)
    cropped = greyscale[: row_count * tile_side, : column_count * tile_side]
    tile_grid = cropped.reshape(row_count, tile_side, column_count, tile_side).swapaxes(1, 2)
    tiles = tile_grid.reshape(-1, tile_side, tile_side).astype(np.int16)

    sorted_levels = np.sort(tiles.reshape(-1, tile_side**2))
    ink, paper, highlights = (sorted_levels[:, int(quantile * tile_side**2)] for quantile in _GREY_QUANTILES)
    contrast = paper - ink
    text_mask = (paper > _MIN_PAPER_LEVEL) & (contrast > _MIN_RELATIVE_CONTRAST * paper)
    text_mask &= highlights - paper <= max_paper_variation * contrast

    candidate_contrast = contrast[text_mask].astype(np.float32).reshape(-1, 1, 1)
    normalised_tiles = tiles[text_mask] / candidate_contrast
    text_mask[np.flatnonzero(text_mask)] = _has_strokes(normalised_tiles)
    return _count_clustered_tiles(text_mask.reshape(row_count, column_count))


def _has_strokes(tiles: Array) -> Mask:
    """Return which `tiles` have sharp edges in several directions, by the structure tensor of their Roberts cross."""
    falling = tiles[:, 1:, 1:] - tiles[:, :-1, :-1]
    rising = tiles[:, 1:, :-1] - tiles[:, :-1, 1:]
    falling_energy = (falling * falling).mean(axis=(1, 2))
    rising_energy = (rising * rising).mean(axis=(1, 2))
    cross_energy = (falling * rising).mean(axis=(1, 2))
    energy = falling_energy + rising_energy
    directed_energy = np.hypot(falling_energy - rising_energy, 2 * cross_energy)
    return (energy > _MIN_GRADIENT_ENERGY) & (directed_energy < _MAX_GRADIENT_COHERENCE * energy)


def _count_clustered_tiles(text_mask: Mask) -> int:
    padded = np.pad(text_mask.astype(np.int8), 1)
    row_sums = padded[:-2] + padded[1:-1] + padded[2:]
    block_sums = row_sums[:, :-2] + row_sums[:, 1:-1] + row_sums[:, 2:]
    return int(np.count_nonzero(text_mask & (block_sums > _MIN_NEIGHBOUR_COUNT)))
