"""Gives a document the type of labelled examples that share its issuer and layout.

A signature is a MinHash of the word pairs at the start and the end of a text, where a letterhead, field names and a
footer are. Two documents that share only a language or a topic have few such pairs in common.
"""

import re
import unicodedata
import zlib
from collections import defaultdict
from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

NOT_A_RECORD_TYPE = "document"  # an example may have any type; this one says only that it is not a record

_HASH_COUNT = 128
_SIGNATURE_BYTES = _HASH_COUNT * 2
_HEAD_WORDS = 160
_TAIL_WORDS = 60
_MAX_CHARACTERS_PER_WORD = 40  # with the numbers and the padding between words
_MIN_SHINGLES = 12
_MIN_SIMILARITY = 0.3  # unrelated documents stay below 0.1, even in one language
_MIN_NOT_A_RECORD_SIMILARITY = 0.45  # a letterhead alone must not take the protection from its sender's invoices
_MIN_MARGIN = 0.1  # over the most similar example of another type
_MAX_BUCKET_EXAMPLES = 3  # for each type; a thousand statements of one bank cost no more than a few
_WORD_PATTERN = re.compile(r"[^\W\d_]{2,}")
_ACCENT_PATTERN = re.compile("[\u0300-\u036f]")
# Signatures are stored, so the coefficients must not depend on a random generator's version.
_MULTIPLIERS = np.array([zlib.crc32(b"multiplier %d" % index) | 1 for index in range(_HASH_COUNT)], np.uint32)


class Example(NamedTuple):
    """A labelled document.

    Attributes:
        is_correction: Whether the user gave the type, as opposed to the file's name.
        key: Identifies the document to the caller, for example by its path.
    """

    signature: bytes
    document_type: str
    is_correction: bool = False
    key: str = ""


class ExampleMatch(NamedTuple):
    example: Example
    similarity: float  # the estimated Jaccard index of the two documents' word pairs


def compute_signature(text: str) -> bytes:
    """Return 256 bytes that contain no readable text, or b"" if `text` is too short to compare."""
    head_length = _HEAD_WORDS * _MAX_CHARACTERS_PER_WORD
    tokens = _split_words(text[:head_length])
    tokens += _split_words(text[max(head_length, len(text) - _TAIL_WORDS * _MAX_CHARACTERS_PER_WORD) :])
    del tokens[_HEAD_WORDS:-_TAIL_WORDS]
    shingles = {zlib.crc32(f"{first} {second}".encode()) for first, second in pairwise(tokens)}
    if len(shingles) < _MIN_SHINGLES:
        return b""
    hashes = np.outer(np.fromiter(shingles, np.uint32), _MULTIPLIERS)
    return hashes.min(axis=0).astype("<u2").tobytes()  # the high bits of a minimum are mostly zero


class ExampleMatcher:
    """A locality-sensitive index, so that the time of a look-up does not grow with the number of examples."""

    def __init__(self, examples: Iterable[Example]) -> None:
        usable_examples = {example[:3]: example for example in examples if len(example.signature) == _SIGNATURE_BYTES}
        self._examples = sorted(usable_examples.values())  # results must not depend on the order of `examples`
        signatures = b"".join(example.signature for example in self._examples)
        self._hashes = np.frombuffer(signatures, "<u2").reshape(-1, _HASH_COUNT)
        self._buckets: dict[int, list[int]] = {}
        bucket_sizes: dict[tuple[int, str, bool], int] = defaultdict(int)
        for index, example in enumerate(self._examples):
            for band_key in _compute_band_keys(example.signature):
                size_key = (band_key, example.document_type, example.is_correction)
                if bucket_sizes[size_key] < _MAX_BUCKET_EXAMPLES:
                    bucket_sizes[size_key] += 1
                    self._buckets.setdefault(band_key, []).append(index)

    def find_match(self, signature: bytes) -> ExampleMatch | None:
        """Return the example that `signature` closely resembles, or None if there is none or their types conflict.

        Corrections take precedence: if one is similar enough, examples from names are ignored.
        """
        if len(signature) != _SIGNATURE_BYTES or not self._examples:
            return None
        buckets = filter(None, map(self._buckets.get, _compute_band_keys(signature)))
        indices = sorted(set[int]().union(*buckets))
        if not indices:
            return None
        is_equal = self._hashes[indices] == np.frombuffer(signature, "<u2")
        similarities = (is_equal.sum(axis=1) / _HASH_COUNT).tolist()
        matches = [
            ExampleMatch(self._examples[index], similarity)
            for index, similarity in zip(indices, similarities, strict=True)
            if similarity >= _get_min_similarity(self._examples[index])
        ]
        matches = [match for match in matches if match.example.is_correction] or matches
        if not matches:
            return None
        best_match = max(matches, key=lambda match: match.similarity)
        is_contested = any(
            match.example.document_type != best_match.example.document_type
            and match.similarity > best_match.similarity - _MIN_MARGIN
            for match in matches
        )
        return None if is_contested else best_match


def _get_min_similarity(example: Example) -> float:
    return _MIN_NOT_A_RECORD_SIMILARITY if example.document_type == NOT_A_RECORD_TYPE else _MIN_SIMILARITY


def _split_words(text: str) -> list[str]:
    return _WORD_PATTERN.findall(_ACCENT_PATTERN.sub("", unicodedata.normalize("NFKD", text)).casefold())


def _compute_band_keys(signature: bytes) -> list[int]:
    """Return a key for each pair of hashes. Different hash functions rarely collide, so one dict holds all bands."""
    return np.frombuffer(signature, "<u4").tolist()
