"""Recognises the text of a page image with the PP-OCR models that RapidOCR ships. Needs the extra `ocr`.

RapidOCR detects the text boxes and reads each. This module finds the page's rotation and the reading order.
"""

import math
import os
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # ONNX Runtime sends telemetry by default

import cv2
import numpy as np
from PIL import Image
from rapidocr import RapidOCR

from ebbtide.adapters.content.worker_process import restart_time_limits
from ebbtide.engine.space.columns import Array

PAGE_PIXELS = 3_000_000  # about 175 dpi for A4

_DETECTION_PIXELS = 900_000  # the boxes are found in a reduced image, and read from the full one
_DETECTION_STRIDE_PIXELS = 32
_LINE_HEIGHT_PIXELS = 48  # fixed by the recognition model
_MAX_LINE_WIDTH_PIXELS = 4800
_MIN_CONFIDENCE = 0.6
_CERTAIN_CONFIDENCE = 0.95
_ROTATION_SAMPLE_COUNT = 3
_ENGINE_PARAMETERS = {
    "Global.log_level": "critical",
    "Global.use_cls": False,  # it turns single lines, and often wrongly
    "Global.use_preprocess_img": False,
    "Global.use_vertical_padding": False,
    "Det.limit_side_len": _DETECTION_STRIDE_PIXELS,  # a minimum, so that the detector does not scale the image
    "Rec.rec_img_shape": [3, _LINE_HEIGHT_PIXELS, _LINE_HEIGHT_PIXELS],  # by default, each box is padded to 320 pixels
    # Each core has its own worker process.
    "EngineConfig.onnxruntime.intra_op_num_threads": 1,
    "EngineConfig.onnxruntime.inter_op_num_threads": 1,
}


class _Fragment(NamedTuple):
    """The text of one box, and its position on the upright page."""

    centre_y: float
    centre_x: float
    height: float
    text: str


def recognise_text(image: Image.Image) -> str:
    """Return the lines of text in the greyscale `image`, which may be rotated by any angle."""
    restart_time_limits()
    pixels = np.asarray(image.convert("RGB"))
    boxes = _detect_boxes(image)
    if not len(boxes):
        return ""
    axes = _find_page_axes(pixels, boxes)
    fragments = []
    for box in boxes:
        text, confidence = _read_box(pixels, box, axes)
        if text and confidence >= _MIN_CONFIDENCE:
            centre_x, centre_y = axes @ box.mean(axis=0)
            _, height = _measure_box(_order_corners(box, axes))
            fragments.append(_Fragment(centre_y, centre_x, height, text))
    return _join_fragments(fragments)


@cache
def _get_engine() -> Callable[..., Any]:
    """Return the engine of this process. The type of its result depends on the stages that a call enables."""
    cv2.setNumThreads(0)
    return RapidOCR(params=_ENGINE_PARAMETERS)


def _detect_boxes(image: Image.Image) -> Array:
    """Return the four corners of each text box, as x and y in the pixels of `image`."""
    scale = math.sqrt(_DETECTION_PIXELS / (image.width * image.height))
    stride = _DETECTION_STRIDE_PIXELS
    width, height = (math.ceil(side * scale / stride) * stride for side in image.size)
    reduced_pixels = np.asarray(image.resize((width, height)).convert("RGB"))
    boxes = _get_engine()(reduced_pixels, use_det=True, use_rec=False).boxes
    if boxes is None:
        return np.empty((0, 4, 2))
    return np.asarray(boxes) * (image.width / width, image.height / height)


def _find_page_axes(pixels: Array, boxes: Array) -> Array:
    """Return the unit vectors that point to the right of and down the page, as the rows of a matrix."""
    sides = np.diff(boxes[:, :3], axis=1)
    side_vectors = sides[..., 0] + 1j * sides[..., 1]
    # Squaring doubles an angle, so that opposite directions add up, and gives the long sides most of the weight.
    angle = float(np.angle(np.sum(side_vectors**2))) / 2
    axes = np.array([[math.cos(angle), math.sin(angle)], [-math.sin(angle), math.cos(angle)]])

    # The boxes do not show whether the page is upside down, but the confidence of the recogniser does.
    box_lengths = np.abs(side_vectors).max(axis=1)
    sample_boxes = boxes[np.argsort(-box_lengths)[:_ROTATION_SAMPLE_COUNT]]

    def compute_confidence(candidate_axes: Array) -> float:
        return sum(_read_box(pixels, box, candidate_axes)[1] for box in sample_boxes) / len(sample_boxes)

    confidence = compute_confidence(axes)
    return axes if confidence >= _CERTAIN_CONFIDENCE or confidence >= compute_confidence(-axes) else -axes


def _order_corners(box: Array, axes: Array) -> Array:
    """Return the clockwise corners of `box`, starting with the top left one on the upright page."""
    sides = np.roll(box, -1, axis=0) - box
    directions = sides / np.linalg.norm(sides, axis=1, keepdims=True)
    top_side_index = int(np.argmax(directions @ axes[0]))
    return np.roll(box, -top_side_index, axis=0)


def _measure_box(corners: Array) -> tuple[float, float]:
    """Return the width and height of the box with the ordered `corners`."""
    return math.dist(corners[0], corners[1]), math.dist(corners[1], corners[2])


def _read_box(pixels: Array, box: Array, axes: Array) -> tuple[str, float]:
    """Return the text in `box`, and a confidence between 0 and 1."""
    corners = _order_corners(box, axes)
    box_width, box_height = _measure_box(corners)
    width = min(math.ceil(_LINE_HEIGHT_PIXELS * box_width / box_height), _MAX_LINE_WIDTH_PIXELS)
    height = _LINE_HEIGHT_PIXELS
    line_corners = np.array([(0, 0), (width, 0), (width, height), (0, height)], np.float32)
    transform = cv2.getPerspectiveTransform(corners.astype(np.float32), line_corners)
    line = cv2.warpPerspective(
        pixels, transform, (width, height), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE
    )
    output = _get_engine()(line, use_det=False, use_rec=True)
    return (output.txts[0].strip(), output.scores[0]) if output.txts else ("", 0)


def _join_fragments(fragments: list[_Fragment]) -> str:
    """Join the fragments that are at the same height into lines, so that a label stays beside its value."""
    lines: list[list[_Fragment]] = []
    for fragment in sorted(fragments):
        if lines and fragment.centre_y - lines[-1][0].centre_y < min(fragment.height, lines[-1][0].height) / 2:
            lines[-1].append(fragment)
        else:
            lines.append([fragment])
    ordered_lines = (sorted(line, key=lambda fragment: fragment.centre_x) for line in lines)
    return "\n".join(" ".join(fragment.text for fragment in line) for line in ordered_lines)
