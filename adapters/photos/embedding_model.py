"""Embeds images and texts with SigLIP.

The weights are downloaded and converted on first use, and the results are kept in the user's cache directory.
"""

import os
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import cv2
import numpy as np
from platformdirs import user_cache_path

from ebbtide.engine.errors import BadInput, OperationRejectedError, get_first_line
from ebbtide.engine.space.columns import Array, FloatColumn, FloatMatrix

if TYPE_CHECKING:
    from onnxruntime import InferenceSession

    from ebbtide.adapters.photos.siglip import WeightLoader

MODEL_NAME = "google/siglip-base-patch16-224"
INPUT_SIDE_PIXELS = 160
EMBEDDING_DIMENSION = 768

# The model's trained parameters for converting a cosine similarity to log-odds. The bias also distinguishes its
# weights from those of any other model.
LOGIT_SCALE = float(np.exp(4.764997))
LOGIT_BIAS = -12.932437

_WEIGHTS_FILE_NAME = "model.safetensors"
_WEIGHTS_FILE_MEGABYTES = 813
_TOKENIZER_FILE_NAME = "tokenizer.json"
_TEXT_BATCH_SIZE = 8
_ONNX_DEFAULT_THREAD_COUNT = 0  # one thread for each core
_ONNX_LOG_LEVEL_ERROR = 3


class EmbeddingModel:
    """The image and text encoders, each loaded on first use.

    The model's files are read from `model_directory`. If that is None, they are downloaded. The embedding methods
    raise `BadInput` if a file is missing or invalid, and `OperationRejectedError` if a download fails.
    """

    def __init__(
        self, on_message: Callable[[str], None], on_progress: Callable[[str], None], model_directory: Path | None
    ) -> None:
        self._on_message = on_message
        self._on_progress = on_progress
        self._model_directory = model_directory
        self._cache_directory = user_cache_path("ebbtide", appauthor=False) / "siglip-base"
        self._image_session: InferenceSession | None = None
        self._image_session_lock = threading.Lock()

    def __reduce__(self) -> tuple[object, ...]:
        """Pickle only the model directory, so that each worker process loads and reuses its own instance."""
        return _get_process_model, (self._model_directory,)

    def embed_image(self, pixels: Array) -> FloatColumn:
        """Return the unit embedding of the RGB image `pixels`. This method is thread-safe."""
        with self._image_session_lock:
            if self._image_session is None:
                self._image_session = _create_session(str(self._ensure_image_encoder_file()), thread_count=1)
        square_pixels = cv2.resize(pixels, (INPUT_SIDE_PIXELS, INPUT_SIDE_PIXELS), interpolation=cv2.INTER_AREA)
        [embedding] = self._image_session.run(None, {"pixels": square_pixels})
        return embedding.ravel()

    def embed_texts(self, texts: Sequence[str]) -> FloatMatrix:
        """Return one unit embedding for each of `texts`, adding those that are new to the cache file."""
        cache_path = self._cache_directory / "texts.npz"
        embeddings_by_text: dict[str, FloatColumn] = {}
        if cache_path.exists():
            with np.load(cache_path) as cached_arrays:
                embeddings_by_text = dict(zip(cached_arrays["texts"].tolist(), cached_arrays["vectors"], strict=True))

        uncached_texts = [text for text in dict.fromkeys(texts) if text not in embeddings_by_text]
        if uncached_texts:
            embeddings_by_text.update(zip(uncached_texts, self._run_text_encoder(uncached_texts), strict=True))
            with self._write_cache_file(cache_path) as file:
                np.savez(file, texts=list(embeddings_by_text), vectors=np.stack(list(embeddings_by_text.values())))
        return np.stack([embeddings_by_text[text] for text in texts])

    def _run_text_encoder(self, texts: list[str]) -> Iterator[FloatColumn]:
        """Build the text encoder, and yield the embedding of each of `texts`."""
        from tokenizers import Tokenizer

        from ebbtide.adapters.photos.siglip import TOKEN_SEQUENCE_LENGTH, build_text_encoder

        session = _create_session(build_text_encoder(self._open_weights()), thread_count=_ONNX_DEFAULT_THREAD_COUNT)
        tokenizer = Tokenizer.from_file(self._fetch_model_file(_TOKENIZER_FILE_NAME)).compile()
        end_token_id = int(tokenizer.encode("").ids[-1])  # also used for padding
        for batch_start in range(0, len(texts), _TEXT_BATCH_SIZE):
            self._on_progress(f"Embedding concept prompts (first use only): {batch_start:,} of {len(texts):,}")
            batch = texts[batch_start : batch_start + _TEXT_BATCH_SIZE]
            token_matrix = np.full((len(batch), TOKEN_SEQUENCE_LENGTH), end_token_id, np.int64)
            for row, text in enumerate(batch):
                token_ids = tokenizer.encode(text).ids[: TOKEN_SEQUENCE_LENGTH - 1]
                token_matrix[row, : len(token_ids)] = token_ids
            [embeddings] = session.run(None, {"tokens": token_matrix})
            yield from embeddings[:, 0]

    def _ensure_image_encoder_file(self) -> Path:
        """Return the path of the image encoder's ONNX file, building the file if it is not cached."""
        encoder_path = self._cache_directory / f"images-{INPUT_SIDE_PIXELS}.onnx"
        if not encoder_path.exists():
            from ebbtide.adapters.photos.siglip import build_image_encoder

            serialised_model = build_image_encoder(self._open_weights(), INPUT_SIDE_PIXELS)
            with self._write_cache_file(encoder_path) as file:
                file.write(serialised_model)
        return encoder_path

    def _open_weights(self) -> WeightLoader:
        """Open the weights file, check that it belongs to `MODEL_NAME`, and return a loader for its tensors."""
        from safetensors import SafetensorError, safe_open

        weights_path = self._fetch_model_file(_WEIGHTS_FILE_NAME)
        try:
            load_weight: WeightLoader = safe_open(weights_path, "np").get_tensor
            logit_bias = load_weight("logit_bias")[0]
        except SafetensorError as error:
            raise BadInput(f"{weights_path} cannot be read: {error}") from None
        if not np.isclose(logit_bias, LOGIT_BIAS):
            raise BadInput(f"{weights_path} does not contain the weights of {MODEL_NAME}")
        return load_weight

    def _fetch_model_file(self, file_name: str) -> str:
        """Return the local path of the model's file `file_name`, downloading it if no model directory is set."""
        if self._model_directory is None:
            return self._download_model_file(file_name)
        path = self._model_directory / file_name
        if not path.is_file():
            raise BadInput(
                f"{self._model_directory} has no {file_name}; "
                f"it must contain {_WEIGHTS_FILE_NAME} and {_TOKENIZER_FILE_NAME} of {MODEL_NAME}"
            )
        return str(path)

    def _download_model_file(self, file_name: str) -> str:
        """Return the path of `file_name` in the Hugging Face cache. Use the network only if it is not there."""
        from huggingface_hub import hf_hub_download, try_to_load_from_cache

        cached_path = try_to_load_from_cache(MODEL_NAME, file_name)
        if isinstance(cached_path, str):
            return cached_path
        size_suffix = f" ({_WEIGHTS_FILE_MEGABYTES} MB)" if file_name == _WEIGHTS_FILE_NAME else ""
        self._on_message(f"Downloading {file_name} of {MODEL_NAME}{size_suffix}. This is needed only once.")
        try:
            return str(hf_hub_download(MODEL_NAME, file_name))
        except Exception as error:
            raise OperationRejectedError(
                f"{MODEL_NAME} cannot be downloaded ({get_first_line(error)}); "
                "to use a directory that contains its files, run 'ebbtide config set photo_model PATH'"
            ) from None

    @contextmanager
    def _write_cache_file(self, path: Path) -> Iterator[BinaryIO]:
        """Yield a temporary file that atomically replaces `path` when the block succeeds.

        Another process may be writing the same file, and this process may be interrupted.
        """
        self._cache_directory.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self._cache_directory) as temp_directory:
            temp_path = Path(temp_directory, path.name)
            with open(temp_path, "wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            temp_path.replace(path)


@cache
def _get_process_model(model_directory: Path | None) -> EmbeddingModel:
    """Return this process's shared model for `model_directory`, which reports neither messages nor progress."""
    return EmbeddingModel(on_message=lambda _: None, on_progress=lambda _: None, model_directory=model_directory)


def _create_session(path_or_model: str | bytes, *, thread_count: int) -> InferenceSession:
    """Load an ONNX model, given by its path or in serialised form, for inference on the CPU."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = thread_count
    options.log_severity_level = _ONNX_LOG_LEVEL_ERROR
    return onnxruntime.InferenceSession(path_or_model, options, providers=["CPUExecutionProvider"])
