"""Measures photo analysis: its speed against a direct implementation of the paper, its precision, and its scaling."""

import argparse
import csv
import json
import os
import random
import time
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import cv2
import msgspec
import numpy as np
from PIL import Image
from platformdirs import user_cache_path
from timing import Measurement, create_scratch_directory, report_speedup, run_ebbtide

from ebbtide.adapters.photos.analysis import FEATURE_VERSION, PhotoFeatures, load_cached_features
from ebbtide.adapters.photos.database import compute_digest, open_photo_database
from ebbtide.engine.space.columns import FloatMatrix

_HAAR_CASCADE_NAMES = ("alt", "alt_tree", "alt2", "default")
_BASELINE_LONG_SIDE_PIXELS = 1024
_SIFT_KEYPOINT_COUNT = 500
_CAMERA_WIDTH_PIXELS = 4000
_CAMERA_HEIGHT_PIXELS = 3000

_SELECTION_METHODS = ("expo", "clustering", "summopt")
_SPLIT_COUNT = 10
_PHOTOS_PER_PICK = 5

_MAX_TEMPLATE_PHOTOS = 500
_NEW_SCENE_PROBABILITY = 0.7
_FIRST_CAPTURE_TIME = 1.5e9


class SelectResult(NamedTuple):
    measurement: Measurement
    records: list[dict]


class RatedAlbum(NamedTuple):
    directory: Path
    top_rated_paths: list[str]


def run_select(scratch_directory: Path, album_directory: Path, *options: str) -> SelectResult:
    stdout_path = scratch_directory / "stdout"
    measurement = run_ebbtide(
        scratch_directory, "photos", "select", album_directory, "--json", *options, stdout_path=stdout_path
    )
    return SelectResult(measurement, records=[json.loads(line) for line in stdout_path.read_text().splitlines()])


def learn_picks(scratch_directory: Path, album_directory: Path, pick_paths: list[str]) -> None:
    picks_path = scratch_directory / "picks.txt"
    picks_path.write_text("\n".join(pick_paths))
    run_ebbtide(scratch_directory, "photos", "learn", album_directory, "--picks", picks_path)


def measure_baseline_cpu_seconds(photo_paths: list[Path]) -> float:
    """Return the CPU time per photo of the paper's steps, without concept detection.

    The steps are a full decode, and then four Haar cascades, SIFT and an FFT on a reduced image.
    """
    cascades = [
        cv2.CascadeClassifier(f"{cv2.data.haarcascades}haarcascade_frontalface_{name}.xml")
        for name in _HAAR_CASCADE_NAMES
    ]
    start_time = time.process_time()
    for path in photo_paths:
        grayscale = cv2.cvtColor(cv2.imread(str(path)), cv2.COLOR_BGR2GRAY)
        scale = _BASELINE_LONG_SIDE_PIXELS / max(grayscale.shape)
        grayscale = cv2.resize(grayscale, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        for cascade in cascades:
            cascade.detectMultiScale(grayscale)
        cv2.SIFT.create(_SIFT_KEYPOINT_COUNT).detectAndCompute(grayscale, None)
        np.fft.fft2(grayscale)
    return (time.process_time() - start_time) / len(photo_paths)


def write_enlarged_photos(sample_paths: list[Path], output_directory: Path) -> None:
    """Enlarge the samples and add sensor noise, so that the files are as large as those of a camera."""
    output_directory.mkdir()
    noise_shape = (_CAMERA_HEIGHT_PIXELS, _CAMERA_WIDTH_PIXELS, 1)
    noise = np.random.default_rng(0).normal(scale=3, size=noise_shape).astype(np.int16)
    for path in sample_paths:
        image = Image.open(path).convert("RGB")
        enlarged_image = image.resize((_CAMERA_WIDTH_PIXELS, _CAMERA_HEIGHT_PIXELS), Image.Resampling.BICUBIC)
        noisy_pixels = np.clip(np.asarray(enlarged_image) + noise, 0, 255).astype(np.uint8)
        Image.fromarray(noisy_pixels).save(output_directory / path.name, quality=92)


def benchmark_analysis_speed(scratch_directory: Path, samples_directory: Path) -> None:
    album_directory = scratch_directory / "large"
    write_enlarged_photos(sorted(samples_directory.glob("albums/*/*.jpg"))[::2], album_directory)
    photo_paths = sorted(album_directory.iterdir())
    baseline_cpu_seconds = measure_baseline_cpu_seconds(photo_paths[::4])
    first_run = run_select(scratch_directory, album_directory).measurement
    second_run = run_select(scratch_directory, album_directory).measurement

    mean_megabytes = np.mean([path.stat().st_size for path in photo_paths]) / 1e6
    label = f"CPU time for one of {len(photo_paths)} photos of {mean_megabytes:.1f} MB"
    report_speedup(label, first_run.cpu_seconds / len(photo_paths), "baseline", baseline_cpu_seconds, target_speedup=10)
    busy_cores = first_run.cpu_seconds / first_run.seconds
    print(f"  {busy_cores:.2f} of {os.cpu_count()} cores busy, {first_run.peak_megabytes:.0f} MB")
    print(f"  first run {first_run.seconds:.1f} s, second run {second_run.seconds:.2f} s")


def load_face_centres(scratch_directory: Path, photo_path: Path) -> FloatMatrix:
    """Return the centre of each detected face in an analysed photo, as fractions of its width and height."""
    digest = compute_digest(photo_path.read_bytes())
    with open_photo_database(scratch_directory / "state") as database:
        features = load_cached_features(database, [digest])[digest]
    boxes = np.reshape(features.face_boxes, (-1, 4))
    top_left_corners, box_sizes = np.hsplit(boxes, 2)
    return top_left_corners + box_sizes / 2


def contains_any_point(box: ElementTree.Element, points: FloatMatrix) -> bool:
    left_edge, top_edge, width, height = (int(box.attrib[key]) for key in ("left", "top", "width", "height"))
    return any(left_edge < x < left_edge + width and top_edge < y < top_edge + height for x, y in points)


def benchmark_face_detection(scratch_directory: Path, samples_directory: Path) -> None:
    """Print recall and precision. A labelled face is matched, at most once, if it contains a detection's centre."""
    faces_directory = samples_directory / "faces"
    run_select(scratch_directory, faces_directory)
    detected_count = 0
    labelled_count = 0
    matched_count = 0
    for annotations_path in faces_directory.glob("*.xml"):
        for image in ElementTree.parse(annotations_path).iter("image"):
            image_size = [int(image.attrib["width"]), int(image.attrib["height"])]
            centres = load_face_centres(scratch_directory, faces_directory / image.attrib["file"]) * image_size
            detected_count += len(centres)
            labelled_count += len(image)
            matched_count += sum(1 for box in image if contains_any_point(box, centres))
    precision = matched_count / detected_count
    print(f"faces: {matched_count} of {labelled_count} (target 39), precision {precision:.0%} (target 86%)")


def create_rated_album(album_directory: Path, samples_directory: Path, ratings: list[dict[str, str]]) -> RatedAlbum:
    """Fill `album_directory` with links to the photos in `ratings`, which are rows of rated.csv."""
    album_directory.mkdir()
    file_names = [rating["file"] for rating in sorted(ratings, key=lambda rating: -float(rating["beauty"]))]
    for file_name in file_names:
        (album_directory / file_name).symlink_to(samples_directory / "rated" / file_name)
    pick_count = round(len(file_names) / _PHOTOS_PER_PICK)
    return RatedAlbum(album_directory, [str(album_directory / file_name) for file_name in file_names[:pick_count]])


def benchmark_selection_precision(scratch_directory: Path, samples_directory: Path) -> None:
    """Train on a random half of the themes, select from the other half, and print the precision of each method."""
    with open(samples_directory / "rated.csv") as file:
        ratings = list(csv.DictReader(file))
    themes = sorted({rating["theme"] for rating in ratings})
    precisions_by_method = defaultdict(list)
    for seed in range(_SPLIT_COUNT):
        training_themes = set(random.Random(seed).sample(themes, len(themes) // 2))
        training_ratings = [rating for rating in ratings if rating["theme"] in training_themes]
        test_ratings = [rating for rating in ratings if rating["theme"] not in training_themes]
        training_album = create_rated_album(scratch_directory / f"{seed}-training", samples_directory, training_ratings)
        test_album = create_rated_album(scratch_directory / f"{seed}-test", samples_directory, test_ratings)

        learn_picks(scratch_directory, training_album.directory, training_album.top_rated_paths)
        for method in _SELECTION_METHODS:
            records = run_select(scratch_directory, test_album.directory, "--method", method).records
            is_top_rated = [record["id"] in test_album.top_rated_paths for record in records if record["selected"]]
            precisions_by_method[method].append(np.mean(is_top_rated))
        run_ebbtide(scratch_directory, "photos", "unlearn", "--all")

    for method, precisions in precisions_by_method.items():
        print(f"P@20% of {method}: {np.mean(precisions):.2f}, from {min(precisions):.2f} to {max(precisions):.2f}")


def blend_features(templates: list[PhotoFeatures], capture_time: float, rng: np.random.Generator) -> PhotoFeatures:
    """Return the first of two `templates`, with their mean thumbnail and their mean embedding plus noise."""
    first, second = templates
    embedding = np.frombuffer(first.embedding, np.float16) + np.frombuffer(second.embedding, np.float16)
    noisy_embedding = embedding + rng.normal(scale=0.01, size=len(embedding))
    unit_embedding = noisy_embedding / np.linalg.norm(noisy_embedding)
    first_thumbnail = np.frombuffer(first.perceptual_thumbnail, np.uint8)
    second_thumbnail = np.frombuffer(second.perceptual_thumbnail, np.uint8)
    return msgspec.structs.replace(
        first,
        metadata=first.metadata._replace(capture_time=capture_time),
        embedding=unit_embedding.astype(np.float16).tobytes(),
        perceptual_thumbnail=(first_thumbnail // 2 + second_thumbnail // 2).tobytes(),
    )


def create_synthetic_album(scratch_directory: Path, photo_count: int) -> Path:
    """Create files of a few bytes, cache blends of real features for them, and return their directory.

    Decoding this many real photos would take hours.
    """
    album_directory = scratch_directory / f"album-{photo_count}"
    album_directory.mkdir()
    rng = np.random.default_rng(photo_count)
    with open_photo_database(scratch_directory / "state") as database:
        cached_rows = list(database.select_rows("features", "version", [FEATURE_VERSION], "data"))
        templates = [msgspec.msgpack.decode(data, type=PhotoFeatures) for (data,) in cached_rows[:_MAX_TEMPLATE_PHOTOS]]
        capture_time = _FIRST_CAPTURE_TIME
        feature_rows = []
        for index in range(photo_count):
            if index == 0 or rng.random() < _NEW_SCENE_PROBABILITY:
                scene_templates = [templates[position] for position in rng.integers(len(templates), size=2)]
                capture_time += rng.lognormal(mean=5, sigma=2.5)
            else:
                capture_time += 1
            features = blend_features(scene_templates, capture_time, rng)
            content = f"{index} of {photo_count}".encode()
            (album_directory / f"{index}.jpg").write_bytes(content)
            feature_rows.append((compute_digest(content), FEATURE_VERSION, msgspec.msgpack.encode(features)))
        database.upsert_rows(features=feature_rows)
    return album_directory


def benchmark_large_album(scratch_directory: Path, photo_count: int) -> None:
    album_directory = create_synthetic_album(scratch_directory, photo_count)
    for label, options in (("first", []), ("again", []), ("summopt++", ["--method", "summopt++"])):
        select = run_select(scratch_directory, album_directory, *options).measurement
        print(
            f"select {photo_count:,} photos, {label}: {select.seconds:.1f} s, {select.peak_megabytes:.0f} MB",
            flush=True,
        )
    first_plan = run_ebbtide(scratch_directory, "plan", album_directory)
    second_plan = run_ebbtide(scratch_directory, "plan", album_directory)
    print(f"  plan: {first_plan.seconds:.1f} s, then {second_plan.seconds:.1f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "samples_directory",
        type=Path,
        help="contains albums/, faces/ with dlib's XML boxes, rated/, and rated.csv (file, theme, beauty)",
    )
    parser.add_argument("photo_count", nargs="?", type=int, default=50_000, help="the size of the largest album")
    arguments = parser.parse_args()
    samples_directory = arguments.samples_directory.resolve()

    # With the user's cache directory, the model is downloaded and prepared only once.
    os.environ["XDG_CACHE_HOME"] = str(user_cache_path())
    with create_scratch_directory() as scratch_directory:
        (scratch_directory / "home").mkdir()
        benchmark_face_detection(scratch_directory, samples_directory)
        benchmark_analysis_speed(scratch_directory, samples_directory)
        benchmark_selection_precision(scratch_directory, samples_directory)
        rated_directory = samples_directory / "rated"
        learn_picks(scratch_directory, rated_directory, sorted(os.listdir(rated_directory))[::_PHOTOS_PER_PICK])
        for photo_count in (arguments.photo_count // 10, arguments.photo_count):
            benchmark_large_album(scratch_directory, photo_count)


if __name__ == "__main__":
    main()
