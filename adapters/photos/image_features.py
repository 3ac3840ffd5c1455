"""Computes features from a photo's greyscale pixels: quality measures, faces, and a thumbnail for finding copies."""

import threading

import cv2
import numpy as np

from ebbtide.engine.space.columns import Array, FloatColumn, FloatMatrix

ANALYSIS_SIDE_PIXELS = 500  # images are scaled down to this long side before they are analysed
QUALITY_FEATURE_NAMES = ("blur", "contrast", "darkness", "noise", "quality")
PERCEPTUAL_THUMBNAIL_SIDE_PIXELS = 16

# Blur and faces are measured in each cell of a square grid.
_GRID_SIDE_CELLS = 3
GRID_CELL_COUNT = _GRID_SIDE_CELLS**2

_GREY_LEVEL_COUNT = 256
_CONTRAST_QUANTILES = (0.02, 0.98)
_DARK_GREY_LEVEL = 80  # a pixel contributes to darkness in proportion to its distance below this level

_NOISE_KERNEL = np.array([1, -2, 1])  # its outer product with itself is Immerkaer's mask
_NOISE_MASK_NORM = 6
_NORMAL_MEDIAN_DEVIATION = 0.6745  # the median absolute value of a standard normal variable
_MAX_NOISE_GREY_LEVELS = 12  # the standard deviation at which the noise measure reaches 1

_MIN_BLUR_SIDE_PIXELS = 12  # a smaller image counts as completely blurred
_BLUR_KERNEL_PIXELS = 9
_MAX_IGNORED_GRADIENT = 1
_MIN_MEAN_GRADIENT = 0.1  # avoids division by zero in a uniform cell
_SHARPEST_CELL_COUNT = 3
_MINKOWSKI_EXPONENT = 3

_FACE_CASCADE_FILE_NAME = "haarcascade_frontalface_alt2.xml"
_MIN_FACE_SIDE_PIXELS = 26  # in an image of ANALYSIS_SIDE_PIXELS
_FACE_SCALE_FACTOR = 1.12
_FACE_MIN_NEIGHBOURS = 3

_thread_state = threading.local()

cv2.setNumThreads(0)  # the photos are already distributed over all cores


def compute_quality_features(greyscale: Array) -> FloatColumn:
    """Return the values of `QUALITY_FEATURE_NAMES`, each in [0, 1]. The last combines the others, and 1 is best."""
    histogram = np.bincount(greyscale.ravel(), minlength=_GREY_LEVEL_COUNT)
    cumulative_fractions = np.cumsum(histogram) / greyscale.size
    darkest_level, brightest_level = np.searchsorted(cumulative_fractions, _CONTRAST_QUANTILES)
    contrast = (brightest_level - darkest_level) / (_GREY_LEVEL_COUNT - 1)

    level_fractions = np.diff(cumulative_fractions, prepend=0)
    darkness_by_level = np.clip(1 - np.arange(_GREY_LEVEL_COUNT) / _DARK_GREY_LEVEL, 0, 1)
    darkness = float(level_fractions @ darkness_by_level)

    intensities = greyscale.astype(np.float32)
    blur = _measure_blur(intensities)
    noise = _measure_noise(intensities)
    quality = _compute_overall_quality(blur=blur, contrast=contrast, darkness=darkness, noise=noise)
    return np.array([blur, contrast, darkness, noise, quality])


def detect_faces(greyscale: Array) -> FloatMatrix:
    """Return the left edge, top edge, width and height of each frontal face, as fractions of the image size."""
    min_side_pixels = round(_MIN_FACE_SIDE_PIXELS * max(greyscale.shape) / ANALYSIS_SIDE_PIXELS)
    pixel_boxes = _get_thread_face_detector().detectMultiScale(
        greyscale,
        scaleFactor=_FACE_SCALE_FACTOR,
        minNeighbors=_FACE_MIN_NEIGHBOURS,
        minSize=(min_side_pixels, min_side_pixels),
    )
    height, width = greyscale.shape
    return np.reshape(pixel_boxes, (-1, 4)) / np.array([width, height, width, height])


def compute_face_features(face_boxes: FloatMatrix) -> FloatColumn:
    """Return the face count of each grid cell, then the face area of each cell, then the total face count.

    `face_boxes` is a result of `detect_faces`. A face belongs to the cell that contains its centre.
    """
    centres = face_boxes[:, :2] + face_boxes[:, 2:] / 2
    areas = face_boxes[:, 2] * face_boxes[:, 3]
    grid_columns, grid_rows = np.minimum(centres * _GRID_SIDE_CELLS, _GRID_SIDE_CELLS - 1).astype(int).T
    cell_indices = _GRID_SIDE_CELLS * grid_rows + grid_columns
    counts_by_cell = np.bincount(cell_indices, minlength=GRID_CELL_COUNT)
    areas_by_cell = np.bincount(cell_indices, weights=areas, minlength=GRID_CELL_COUNT)
    return np.concatenate([counts_by_cell, areas_by_cell, [len(face_boxes)]])


def compute_perceptual_thumbnail(greyscale: Array) -> Array:
    """Return `greyscale` scaled to a small square, by which copies of the image are recognised."""
    thumbnail_size = (PERCEPTUAL_THUMBNAIL_SIDE_PIXELS, PERCEPTUAL_THUMBNAIL_SIDE_PIXELS)
    return cv2.resize(greyscale, thumbnail_size, interpolation=cv2.INTER_AREA)


def _compute_overall_quality(*, blur: float, contrast: float, darkness: float, noise: float) -> float:
    """Return 1 minus the Minkowski sum of the penalties for the four measures, and at least 0."""
    # Each penalty is 0 up to a tolerated value of its measure, and then rises linearly.
    blur_penalty = (blur - 0.3) / 0.45
    contrast_penalty = (0.6 - contrast) / 0.55
    darkness_penalty = (darkness - 0.35) / 0.55
    noise_penalty = noise - 0.35
    penalties = np.clip([blur_penalty, contrast_penalty, darkness_penalty, noise_penalty], 0, 1)
    pooled_penalty = float(np.sum(penalties**_MINKOWSKI_EXPONENT) ** (1 / _MINKOWSKI_EXPONENT))
    return max(1 - pooled_penalty, 0)


def _measure_noise(intensities: FloatMatrix) -> float:
    """Return the noise level in [0, 1].

    Immerkaer's mask cancels smooth areas and straight edges, and the median ignores the remaining detail.
    """
    filtered = cv2.sepFilter2D(intensities, ddepth=-1, kernelX=_NOISE_KERNEL, kernelY=_NOISE_KERNEL)
    sampled_residuals = np.abs(filtered[::2, ::2])
    standard_deviation = float(np.median(sampled_residuals)) / (_NOISE_MASK_NORM * _NORMAL_MEDIAN_DEVIATION)
    return min(standard_deviation / _MAX_NOISE_GREY_LEVELS, 1)


def _measure_blur(intensities: FloatMatrix) -> float:
    """Return the blur in [0, 1], following Crete et al.: a blurred image changes little when it is blurred again.

    Only the sharpest grid cells count, because an out-of-focus background is not a defect.
    """
    if min(intensities.shape) < _MIN_BLUR_SIDE_PIXELS:
        return 1
    horizontal_blur = _measure_directional_blur(intensities, is_horizontal=True)
    vertical_blur = _measure_directional_blur(intensities, is_horizontal=False)
    blur_by_cell = np.maximum(horizontal_blur, vertical_blur).astype(float)
    sharpest_cell_blurs = np.sort(blur_by_cell.ravel())[:_SHARPEST_CELL_COUNT]
    return float(np.maximum(sharpest_cell_blurs, 0).mean())


def _measure_directional_blur(intensities: FloatMatrix, *, is_horizontal: bool) -> FloatMatrix:
    """Return, for each grid cell, the fraction of the gradient in one direction that remains after blurring."""
    kernel_size = (_BLUR_KERNEL_PIXELS, 1) if is_horizontal else (1, _BLUR_KERNEL_PIXELS)
    blurred_gradients = _compute_gradients(cv2.blur(intensities, kernel_size), is_horizontal=is_horizontal)
    raw_gradients = _compute_gradients(intensities, is_horizontal=is_horizontal)
    _, gradients = cv2.threshold(raw_gradients, _MAX_IGNORED_GRADIENT, 0, cv2.THRESH_TOZERO)
    mean_gradients = _compute_cell_means(gradients)
    losses: Array = gradients - blurred_gradients
    mean_losses = _compute_cell_means(losses.clip(min=0))
    return 1 - mean_losses / np.maximum(mean_gradients, _MIN_MEAN_GRADIENT)


def _compute_gradients(intensities: Array, *, is_horizontal: bool) -> Array:
    """Return the absolute differences between horizontally or vertically adjacent pixels."""
    if is_horizontal:
        return cv2.absdiff(intensities[:, 1:], intensities[:, :-1])
    return cv2.absdiff(intensities[1:], intensities[:-1])


def _compute_cell_means(values: Array) -> FloatMatrix:
    """Return the mean of `values` in each grid cell, ignoring the edge pixels that do not divide evenly."""
    cell_height = values.shape[0] // _GRID_SIDE_CELLS
    cell_width = values.shape[1] // _GRID_SIDE_CELLS
    cropped_values = values[: _GRID_SIDE_CELLS * cell_height, : _GRID_SIDE_CELLS * cell_width]
    column_means_by_grid_row = cropped_values.reshape(_GRID_SIDE_CELLS, cell_height, -1).mean(axis=1)
    return column_means_by_grid_row.reshape(_GRID_SIDE_CELLS, _GRID_SIDE_CELLS, -1).mean(axis=2)


def _get_thread_face_detector() -> cv2.CascadeClassifier:
    """Return the calling thread's face detector, loading it on first use."""
    if not hasattr(_thread_state, "face_detector"):
        cascade_path = cv2.data.haarcascades + _FACE_CASCADE_FILE_NAME  # type: ignore[attr-defined]
        _thread_state.face_detector = cv2.CascadeClassifier(cascade_path)
    face_detector: cv2.CascadeClassifier = _thread_state.face_detector
    return face_detector
