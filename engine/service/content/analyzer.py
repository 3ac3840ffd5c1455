"""Defines the interface through which services extract and classify the content of documents."""

from collections.abc import Callable, Collection, Generator, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from ebbtide.engine.plugins import load_plugin
from ebbtide.engine.space.content_state import ContentEntry


class ContentSource(NamedTuple):
    path: str  # of a file, or of a byte range in one
    file_format: str  # a lower-case extension, "email" or "page"


class SourceVersion(NamedTuple):
    atime: float
    identity: tuple[int, ...]  # changes whenever the content does


class Analysis(NamedTuple):
    entry: ContentEntry
    text: str = ""
    signature: bytes = b""  # for finding similar documents


class Probe(NamedTuple):
    """What can be learnt about a source without a parser."""

    digest: str  # the key of its content in the cache; empty if `analysis` is not to be cached
    analysis: Analysis | None = None  # set if the source is unreadable, malformed or trivial


class AnalysisTask(NamedTuple):
    source: ContentSource
    table_path: Path | None  # the administrator's amendments to the content table
    allow_ocr: bool
    is_background: bool  # whether to run at the lowest CPU priority
    cached_analysis: Analysis | None = None  # if set, its text is classified again and `source` is not read


class TypeExample(NamedTuple):
    row: int
    signature: bytes
    document_type: str
    is_correction: bool  # whether a user gave the type, as opposed to the file's name


class ContentAnalyzer(Protocol):
    """A module that is registered as `content` in the entry-point group `ebbtide.analyzers`.

    A `deadline` is a value of `time.monotonic`, or None for no limit.
    """

    text_formats: Collection[str]
    document_formats: Collection[str]  # those of `text_formats` in which records usually come
    image_formats: Collection[str]

    def is_ocr_installed(self) -> bool: ...

    def compute_classifier_checksum(self, table_path: Path | None) -> int:
        """Return a positive number that changes whenever a classification could."""

    def read_version(self, source: ContentSource) -> SourceVersion | None:
        """Return the version of the file that holds `source`, or None if it is inaccessible."""

    def prefetch_sources(self, sources: Sequence[ContentSource]) -> None: ...

    def probe_source(self, source: ContentSource, deadline: float | None) -> Probe | None:
        """Check the format of `source` and compute its digest. Return None if `deadline` passes first."""

    def run_tasks(
        self, tasks: Iterable[AnalysisTask], deadline: float | None, on_wait: Callable[[], None]
    ) -> Generator[tuple[int, Analysis]]:
        """Run `tasks`, which are consumed on demand, on all cores. Yield the index and result of each that ends.

        `on_wait` is called periodically while no task ends.

        Raises:
            BadInput: The content table is invalid.
        """

    def list_types(self, table_path: Path | None) -> list[str]:
        """Return the types that a classification can have."""

    def create_example_matcher(self, examples: Sequence[TypeExample]) -> Callable[[bytes], int | None]:
        """Return a function that maps a signature to the row of the example that it closely resembles, or to None."""


def get_analyzer() -> ContentAnalyzer:
    analyzer: ContentAnalyzer = load_plugin("analyzers", "content")
    return analyzer
