"""Implements the `ContentAnalyzer` protocol, which joins extraction and classification.

Every plan imports this module, so the parsers, the classifier and the workers are imported only when they are needed.
"""

from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing
from itertools import chain
from pathlib import Path

from ebbtide.adapters.content.extraction import IMAGE_FORMATS, SUPPORTED_FORMATS, is_ocr_installed
from ebbtide.adapters.content.probe import probe_source, read_version
from ebbtide.adapters.content.table_sources import compute_table_checksum, read_table_sources
from ebbtide.adapters.filesystem.noatime import prefetch_paths
from ebbtide.engine.service.content.analyzer import Analysis, AnalysisTask, ContentSource, TypeExample
from ebbtide.engine.space.content_state import ContentEntry, ContentStatus

__all__ = ["is_ocr_installed", "probe_source", "read_version"]

text_formats = SUPPORTED_FORMATS - IMAGE_FORMATS
document_formats = frozenset(("pdf", "docx", "odt", "doc", "rtf"))
image_formats = IMAGE_FORMATS


def compute_classifier_checksum(table_path: Path | None) -> int:
    return compute_table_checksum(read_table_sources(table_path))


def list_types(table_path: Path | None) -> list[str]:
    from ebbtide.adapters.content.classification import load_content_table

    table_spec = load_content_table(table_path).spec
    return [*table_spec.records, *table_spec.non_records]


def create_example_matcher(examples: Sequence[TypeExample]) -> Callable[[bytes], int | None]:
    from ebbtide.adapters.content.classification import Example, ExampleMatcher

    matcher = ExampleMatcher(
        Example(example.signature, example.document_type, example.is_correction, key=str(example.row))
        for example in examples
    )

    def find_example_row(signature: bytes) -> int | None:
        match = matcher.find_match(signature)
        return int(match.example.key) if match else None

    return find_example_row


def prefetch_sources(sources: Sequence[ContentSource]) -> None:
    prefetch_paths([source.path for source in sources])


def run_tasks(
    tasks: Iterable[AnalysisTask], deadline: float | None, on_wait: Callable[[], None]
) -> Generator[tuple[int, Analysis]]:
    remaining_tasks = iter(tasks)
    first_task = next(remaining_tasks, None)
    if first_task is None:
        return
    from ebbtide.adapters.content.analysis_task import run_task
    from ebbtide.adapters.content.classification import load_content_table
    from ebbtide.adapters.content.workers import WorkerFailure, run_isolated

    load_content_table(first_task.table_path)  # This reports an invalid table once, and not as a failure of each file.
    with closing(
        run_isolated(run_task, chain([first_task], remaining_tasks), deadline=deadline, on_wait=on_wait)
    ) as results:
        for task_index, result in results:
            if isinstance(result, WorkerFailure):
                yield task_index, Analysis(ContentEntry(ContentStatus.FAILED, message=result.error_message))
            else:
                yield task_index, result
