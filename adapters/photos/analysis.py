"""Extracts the features of photos in parallel, and caches them by content so that no photo is decoded twice."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial

import cv2
import msgspec
import numpy as np

from ebbtide.adapters import cluster
from ebbtide.adapters.filesystem.placeholders import is_placeholder
from ebbtide.adapters.photos import decoding, image_features
from ebbtide.adapters.photos.album_matching import PhotoIdentity
from ebbtide.adapters.photos.database import FEATURES_TABLE, PhotoDatabase, compute_digest
from ebbtide.adapters.photos.discovery import Photo, get_extension
from ebbtide.adapters.photos.embedding_model import EmbeddingModel
from ebbtide.adapters.photos.metadata import PhotoMetadata, load_merged_metadata, read_embedded_rating
from ebbtide.adapters.sources.folder.sidecars import RAW_EXTENSIONS
from ebbtide.engine.errors import format_error_reason
from ebbtide.engine.progress import Progress
from ebbtide.engine.service.runtime.app_context import AppContext
from ebbtide.engine.store.picks import compute_pixel_digest

FEATURE_VERSION = 1  # cached features of any other version are extracted again
_READER_THREADS_PER_WORKER = 2  # keeps the next photo ready while a worker is busy
_BATCH_PHOTOS_PER_WORKER = 16  # results are saved after each batch


class PhotoFeatures(msgspec.Struct, array_like=True, gc=False):
    """The features of one image file. They are stored as an array, so the order of the fields must not change."""

    error_message: str = ""  # if set, the file is unreadable and all other fields have their defaults
    long_side_pixels: int = 0
    metadata: PhotoMetadata = msgspec.field(default_factory=PhotoMetadata)
    quality_features: list[float] = []
    face_boxes: list[list[float]] = []
    perceptual_thumbnail: bytes = b""
    embedding: bytes = b""  # 16-bit floats


type _FeatureExtractor = Callable[[str, bytes], PhotoFeatures]  # takes a file's path and content


@dataclass
class AnalysedPhoto:
    """A photo with its features. `stat_result` and `digest` are None if they could not be obtained."""

    photo: Photo
    stat_result: os.stat_result | None
    digest: bytes | None
    features: PhotoFeatures

    @property
    def is_readable(self) -> bool:
        return not self.features.error_message

    @cached_property
    def embedded_metadata(self) -> PhotoMetadata:
        """The metadata inside the photo's own files, ignoring sidecars.

        A RAW file is read separately, because its rating is neither in its preview nor in the companion JPEG.
        """
        metadata = self.features.metadata
        if metadata.rating:
            return metadata
        for path in (self.photo.path, *self.photo.companion_paths):
            if get_extension(path) in RAW_EXTENSIONS and (rating := read_embedded_rating(path)):
                return metadata._replace(rating=rating)
        return metadata

    @cached_property
    def identity(self) -> PhotoIdentity:
        """The path and digests by which picks are matched. The photo must be readable."""
        assert self.digest
        return PhotoIdentity(self.photo.path, self.digest, compute_pixel_digest(self.features.embedding))

    @cached_property
    def metadata(self) -> PhotoMetadata:
        """The embedded metadata, merged with that of the sidecars and the file name."""
        return load_merged_metadata(self.photo, self.embedded_metadata)


def extract_features(path: str, content: bytes, model: EmbeddingModel) -> PhotoFeatures:
    """Decode `content` and return its features, or only an error message if it cannot be decoded.

    The file at `path` is not opened, so this function can run on a remote worker.
    """
    try:
        image = decoding.decode_image(path, content, image_features.ANALYSIS_SIDE_PIXELS)
    except decoding.UnreadableImageError as error:
        return PhotoFeatures(error_message=str(error))
    greyscale = cv2.cvtColor(image.pixels, cv2.COLOR_RGB2GRAY)
    return PhotoFeatures(
        long_side_pixels=image.long_side_pixels,
        metadata=image.metadata,
        quality_features=image_features.compute_quality_features(greyscale).tolist(),
        face_boxes=image_features.detect_faces(greyscale).tolist(),
        perceptual_thumbnail=image_features.compute_perceptual_thumbnail(greyscale).tobytes(),
        embedding=model.embed_image(image.pixels).astype(np.float16).tobytes(),
    )


def load_cached_features(database: PhotoDatabase, digests: Sequence[bytes]) -> dict[bytes, PhotoFeatures]:
    """Return, by content digest, the features that are cached for `digests` in the current `FEATURE_VERSION`."""
    decoder = msgspec.msgpack.Decoder(PhotoFeatures)
    rows = database.select_rows(FEATURES_TABLE, "digest", digests)
    return {digest: decoder.decode(data) for digest, version, data in rows if version == FEATURE_VERSION}


def analyse_photos(
    photos: Sequence[Photo],
    database: PhotoDatabase,
    model: EmbeddingModel,
    app_context: AppContext,
    progress_suffix: str = "",
) -> list[AnalysedPhoto]:
    """Return the features of `photos`, in the same order, extracting and caching those that `database` lacks.

    An unreadable photo gets an error message in its features. `progress_suffix` is appended to progress messages.
    """
    analysed_photos = [_stat_photo(photo) for photo in photos]
    pending_photos = _fill_features_from_cache(analysed_photos, database)
    if not pending_photos:
        return analysed_photos

    # Local threads read the files, so a cluster's workers need no access to them.
    with (
        cluster.open_executor_pool(app_context, ThreadPoolExecutor) as worker_pool,
        ThreadPoolExecutor(_READER_THREADS_PER_WORKER * worker_pool.worker_count) as reader_pool,
    ):

        def extract_on_worker(path: str, content: bytes) -> PhotoFeatures:
            return worker_pool.executor.submit(extract_features, path, content, model).result()

        batch_size = _BATCH_PHOTOS_PER_WORKER * worker_pool.worker_count
        try:
            for batch_start in range(0, len(pending_photos), batch_size):
                batch = pending_photos[batch_start : batch_start + batch_size]
                progress_steps = _analyse_batch(batch, database, extract_on_worker, reader_pool)
                for completed_count, _ in enumerate(progress_steps, batch_start):
                    app_context.on_progress(
                        Progress(f"Analysing photos{progress_suffix}", completed_count, len(pending_photos))
                    )
        finally:
            reader_pool.shutdown(cancel_futures=True)
    return analysed_photos


def _stat_photo(photo: Photo) -> AnalysedPhoto:
    """Return `photo` with its stat result and empty features, or with an error if it must not or cannot be read."""
    try:
        stat_result = os.stat(photo.path)
    except OSError as error:
        features = PhotoFeatures(error_message=format_error_reason(error))
        return AnalysedPhoto(photo, stat_result=None, digest=None, features=features)
    error_message = "a cloud placeholder, which is not downloaded" if is_placeholder(stat_result) else ""
    return AnalysedPhoto(photo, stat_result, digest=None, features=PhotoFeatures(error_message=error_message))


def _fill_features_from_cache(photos: list[AnalysedPhoto], database: PhotoDatabase) -> list[AnalysedPhoto]:
    """Set the digest and features of the `photos` whose fingerprint is cached. Return those that must be read."""
    fingerprinted_photos = [
        (photo, _compute_fingerprint(photo.stat_result)) for photo in photos if photo.stat_result and photo.is_readable
    ]
    digests_by_fingerprint = database.load_content_digests([fingerprint for _, fingerprint in fingerprinted_photos])
    features_by_digest = load_cached_features(database, list(digests_by_fingerprint.values()))
    pending_photos = []
    for photo, fingerprint in fingerprinted_photos:
        digest = digests_by_fingerprint.get(fingerprint)
        if digest in features_by_digest:
            photo.digest = digest
            photo.features = features_by_digest[digest]
        else:
            pending_photos.append(photo)
    return pending_photos


def _analyse_batch(
    batch: list[AnalysedPhoto], database: PhotoDatabase, extractor: _FeatureExtractor, reader_pool: ThreadPoolExecutor
) -> Iterator[None]:
    """Set the digest and features of each photo in `batch`, and save them even if the batch is interrupted.

    The files are hashed first, so that a moved file is found in the cache by its content and is not decoded again.

    Yields:
        Once after each extraction and once at the end, so that the caller can report progress.
    """
    list(reader_pool.map(_set_content_digest, batch))  # waits for all threads and re-raises their exceptions
    features_by_digest = load_cached_features(database, [photo.digest for photo in batch if photo.digest])
    uncached_photos = []
    for photo in batch:
        if photo.digest in features_by_digest:
            photo.features = features_by_digest[photo.digest]
        elif photo.digest:
            uncached_photos.append(photo)

    extracted_photos = []
    try:
        for photo in reader_pool.map(partial(_set_extracted_features, extractor=extractor), uncached_photos):
            extracted_photos.append(photo)
            yield
    finally:
        feature_rows = [
            (photo.digest, FEATURE_VERSION, msgspec.msgpack.encode(photo.features))
            for photo in extracted_photos
            if photo.digest
        ]
        file_rows = [
            (_compute_fingerprint(photo.stat_result), photo.digest)
            for photo in batch
            if photo.stat_result and photo.digest
        ]
        database.upsert_rows(features=feature_rows, files=file_rows)
    yield


def _set_content_digest(analysed_photo: AnalysedPhoto) -> None:
    """Read the photo's file and set its digest, or set an error message if the read fails."""
    try:
        analysed_photo.digest = compute_digest(decoding.read_image_file(analysed_photo.photo.path))
    except (OSError, decoding.UnreadableImageError) as error:
        analysed_photo.features = PhotoFeatures(error_message=format_error_reason(error))


def _set_extracted_features(analysed_photo: AnalysedPhoto, extractor: _FeatureExtractor) -> AnalysedPhoto:
    """Read the photo's file, set its digest and features from that same content, and return `analysed_photo`."""
    path = analysed_photo.photo.path
    try:
        content = decoding.read_image_file(path)
    except (OSError, decoding.UnreadableImageError) as error:
        analysed_photo.digest = None
        analysed_photo.features = PhotoFeatures(error_message=format_error_reason(error))
        return analysed_photo
    digest = compute_digest(content)
    analysed_photo.features = extractor(path, content)
    analysed_photo.digest = digest
    return analysed_photo


def _compute_fingerprint(stat_result: os.stat_result) -> bytes:
    """Return a digest of the stat fields that change whenever a file's content may have changed."""
    stat_fields = (stat_result.st_ino, stat_result.st_size, stat_result.st_mtime_ns, stat_result.st_ctime_ns)
    return compute_digest(repr(stat_fields).encode())
