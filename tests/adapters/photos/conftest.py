"""Provides synthetic photos and the real embedding model, which is downloaded into the user's cache if necessary.

Modules that need the extra `photos` are imported inside functions, so that these tests are skipped without it.
"""

import functools
import io
import os
from datetime import datetime, timedelta

import numpy as np
import pytest

from ebbtide.adapters.photos.enricher import is_installed
from ebbtide.engine.errors import OperationRejectedError

BASE_CAPTURE_TIME = datetime(2020, 6, 1, 12)
SECONDS_PER_HOUR = 3600
BACKGROUND_COLOURS = ("crimson", "navy", "seagreen", "gold", "purple", "orange", "teal", "brown", "pink")
SHAPE_COLOURS = (*BACKGROUND_COLOURS, "black", "white")
SHAPES_PER_SCENE = 7

# Many tests draw the same scenes, and the model takes up to half a second to embed each.
_embedding_cache = {}


@functools.cache
def get_skip_reason():
    """Return why the embedding model is unavailable, or None if it loads."""
    if not is_installed():
        return "needs the extra photos"
    from ebbtide.adapters.photos.concepts import ConceptScorer
    from ebbtide.adapters.photos.embedding_model import EmbeddingModel

    try:
        model = EmbeddingModel(print, lambda _message: None, None)
        embedding = model.embed_image(np.zeros((8, 8, 3), np.uint8))
        ConceptScorer(model, None).compute_concept_scores(embedding[None])
    except OperationRejectedError as error:
        return str(error)
    return None


class PhotoLibrary:
    """A directory of synthetic photos. `library / name` is the path of a file in it."""

    def __init__(self, root, cli):
        self.root = root
        self.cli = cli

    def __truediv__(self, name):
        return self.root / name

    @staticmethod
    def draw_scene(seed, shift_pixels=0, shape="ellipse"):
        """Return a 480 by 360 image whose colours and layout depend on `seed`. `shift_pixels` pans the view."""
        from PIL import Image, ImageDraw

        rng = np.random.default_rng(seed)
        image = Image.new("RGB", (520, 360), BACKGROUND_COLOURS[seed % len(BACKGROUND_COLOURS)])
        draw_shape = getattr(ImageDraw.Draw(image), shape)
        for x, y, size in rng.integers(low=[0, 0, 40], high=[440, 300, 170], size=(SHAPES_PER_SCENE, 3)).tolist():
            colour = SHAPE_COLOURS[rng.integers(len(SHAPE_COLOURS))]
            draw_shape((x, y, x + size, y + size), fill=colour, outline="black", width=3)
        return image.crop((shift_pixels, 0, 480 + shift_pixels, 360))

    def encode_jpeg(self, seed):
        """Return the scene for `seed` as JPEG bytes without metadata."""
        stream = io.BytesIO()
        self.draw_scene(seed).save(stream, "JPEG")
        return stream.getvalue()

    def save_image(self, name, image, offset_seconds=None, exif_tags=None, **save_options):
        """Save `image` in the format of `name`, and return its path.

        The EXIF capture time is `offset_seconds` after `BASE_CAPTURE_TIME`. By default there is none.
        """
        from PIL import ExifTags, Image

        import ebbtide.adapters.photos.decoding  # noqa: F401  (registers the HEIC format with Pillow)

        exif = Image.Exif()
        exif.update(exif_tags or {})
        if offset_seconds is not None:
            capture_time = BASE_CAPTURE_TIME + timedelta(seconds=offset_seconds)
            exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = f"{capture_time:%Y:%m:%d %H:%M:%S}"
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        image.save(path, exif=exif.tobytes(), **save_options)
        return path

    def create_photo(self, name, seed, offset_seconds=None, exif_tags=None):
        """Save the scene for `seed` with `save_image`."""
        return self.save_image(name, self.draw_scene(seed), offset_seconds, exif_tags)

    def create_photos(self, count, directory=".", first_seed=0):
        """Create `count` photos named SEED.jpg that were taken an hour apart, and return their paths."""
        return [
            self.create_photo(f"{directory}/{seed}.jpg", seed, offset_seconds=SECONDS_PER_HOUR * seed)
            for seed in range(first_seed, first_seed + count)
        ]

    def run_select(self, *options, directory="."):
        """Run `photos select` on `directory`, and return the record of each photo by its relative path."""
        album_directory = self.root / directory
        records = self.cli("photos", "select", album_directory, "--json", *options).records
        return {os.path.relpath(record["id"], album_directory): record for record in records}

    def select_names(self, *options, directory="."):
        """Run `photos select` on `directory`, and return the set of relative paths of the selected photos."""
        records = self.run_select(*options, directory=directory)
        return {name for name, record in records.items() if record["selected"]}


@pytest.fixture
def library(document_tree, cli, monkeypatch):
    """Return an empty `PhotoLibrary` at the root of `document_tree`. Skip the test if the model is unavailable."""
    if skip_reason := get_skip_reason():
        pytest.skip(skip_reason)
    from ebbtide.adapters.photos.embedding_model import EmbeddingModel

    original_embed_image = EmbeddingModel.embed_image

    def embed_image_with_cache(model, pixels):
        cache_key = (os.environ["XDG_CACHE_HOME"], pixels.shape, hash(pixels.tobytes()))
        if cache_key not in _embedding_cache:
            _embedding_cache[cache_key] = original_embed_image(model, pixels)
        return _embedding_cache[cache_key]

    monkeypatch.setattr(EmbeddingModel, "embed_image", embed_image_with_cache)
    return PhotoLibrary(document_tree.root, cli)
