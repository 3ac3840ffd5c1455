"""Measures how well document types are recognised from content alone, for each source and language.

Each directory may contain, at any depth:
- `SOURCE/TYPE/FILE`: a document, whose text is extracted and cached. A scan needs the extra `ocr`.
- `*.jsonl.gz`: one object a line with the keys `source`, `type` and `text`, and optionally `page_count`.
A TYPE that is not a record type of the content table, such as `other`, marks a document that is not a record.
"""

import argparse
import gzip
import hashlib
import json
import statistics
import tempfile
import time
import zlib
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ebbtide.adapters.content.classification import (
    Classification,
    ContentTable,
    Verdict,
    classify_text,
    load_content_table,
)
from ebbtide.adapters.content.classification.excerpt import Excerpt
from ebbtide.adapters.content.extraction import (
    SUPPORTED_FORMATS,
    ExtractionRequest,
    ExtractionResult,
    ExtractionStatus,
    extract_content,
)
from ebbtide.adapters.content.workers import run_isolated

CACHE_DIRECTORY = Path(tempfile.gettempdir()) / "ebbtide-document-texts"


class Sample(NamedTuple):
    source: str
    expected_type: str
    name: str
    text: str
    page_count: int | None


class SampleResult(NamedTuple):
    sample: Sample
    classification: Classification


def get_partition(sample: Sample) -> str:
    """Split the samples in halves by content, so that cues can be tuned on one and measured on the other."""
    return "held-out" if zlib.crc32(sample.text.encode(errors="replace")) % 2 else "development"


def read_text_samples(path: Path) -> Iterator[Sample]:
    with gzip.open(path, "rt") as file:
        for line_number, line in enumerate(file, start=1):
            row = json.loads(line)
            yield Sample(row["source"], row["type"], f"{path}:{line_number}", row["text"], row.get("page_count"))


def extract_to_cache(path: Path) -> dict:
    """Return the cached text of `path`, extracting it first if necessary."""
    cache_path = CACHE_DIRECTORY / hashlib.sha256(path.read_bytes()).hexdigest()
    if cache_path.exists():
        return json.loads(cache_path.read_text())
    file_format = path.suffix[1:].lower()
    result: ExtractionResult = extract_content(ExtractionRequest(str(path), file_format, allow_ocr=False))
    is_scan = result.status is ExtractionStatus.NEEDS_OCR
    if is_scan:
        result = extract_content(ExtractionRequest(str(path), file_format, allow_ocr=True))
    entry = {"text": result.text, "page_count": result.page_count, "is_scan": is_scan}
    if result.status is ExtractionStatus.OK:
        cache_path.write_text(json.dumps(entry))
    return entry


def read_file_samples(paths: list[Path]) -> Iterator[Sample]:
    """Yield a sample for each of `paths`. One whose extraction fails has no text, and so counts as not recognised."""
    CACHE_DIRECTORY.mkdir(mode=0o700, exist_ok=True)
    for index, entry in run_isolated(extract_to_cache, paths):
        path = paths[index]
        if not isinstance(entry, dict):
            entry = {"text": "", "page_count": None, "is_scan": False}
        is_scan = entry["is_scan"] or not entry["text"]
        source = path.parent.parent.name + (" (scanned)" if is_scan else "")
        yield Sample(source, path.parent.name, str(path), entry["text"], entry["page_count"])


def read_samples(directories: list[Path]) -> Iterator[Sample]:
    paths = sorted(path for directory in directories for path in directory.rglob("*") if path.is_file())
    for path in paths:
        if path.name.endswith(".jsonl.gz"):
            yield from read_text_samples(path)
    yield from read_file_samples([path for path in paths if path.suffix[1:].lower() in SUPPORTED_FORMATS])


def detect_language(text: str, table: ContentTable) -> str:
    structure = table.structure_detector.detect_structure(Excerpt(text), 0, None, len(text))
    return structure.language or "unknown"


def format_rate(flags: list[bool]) -> str:
    return f"{sum(flags) / len(flags):.1%}" if flags else "-"


def print_rates(heading: str, results_by_group: dict[str, list[SampleResult]], table: ContentTable) -> None:
    """Print a row for each group. "vetoed" is the share of documents whose content would override their name."""
    columns = ("records", "recall", "right type", "vetoed", "dated", "others", "false pos.", "vetoed")
    print(f"\n{heading:<32}" + "".join(f"{column:>11}" for column in columns))
    for group, results in sorted(results_by_group.items()):
        records = [
            sample_result for sample_result in results if sample_result.sample.expected_type in table.record_types
        ]
        non_records = [result for sample, result in results if sample.expected_type not in table.record_types]
        cells = (
            len(records),
            format_rate([result.verdict is Verdict.RECORD for _, result in records]),
            format_rate([result.document_type == sample.expected_type for sample, result in records]),
            format_rate([result.verdict is Verdict.NOT_A_RECORD for _, result in records]),
            format_rate([result.document_date is not None for _, result in records]),
            len(non_records),
            format_rate([result.verdict is Verdict.RECORD for result in non_records]),
            format_rate([result.verdict is Verdict.NOT_A_RECORD for result in non_records]),
        )
        print(f"{group:<32}" + "".join(f"{cell:>11}" for cell in cells))


def is_error(sample_result: SampleResult, table: ContentTable) -> bool:
    sample, result = sample_result
    if sample.expected_type in table.record_types:
        return result.document_type != sample.expected_type
    return result.verdict is Verdict.RECORD


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("directories", nargs="+", type=Path)
    parser.add_argument("--partition", choices=("development", "held-out"), help="measure only this half")
    parser.add_argument("--table", type=Path, help="an override file for the content table")
    parser.add_argument("--errors", action="store_true", help="list the misclassified documents")
    arguments = parser.parse_args()

    table = load_content_table(arguments.table)
    classify_text("", table)  # compiles the table
    results_by_source = defaultdict(list)
    results_by_language = defaultdict(list)
    durations_ms = []
    for sample in list(read_samples(arguments.directories)):
        if arguments.partition not in (None, get_partition(sample)):
            continue
        start_time = time.process_time()
        sample_result = SampleResult(sample, classify_text(sample.text, table, sample.page_count))
        durations_ms.append((time.process_time() - start_time) * 1000)
        results_by_source[sample.source].append(sample_result)
        results_by_language[detect_language(sample.text, table)].append(sample_result)
        results_by_language["(all)"].append(sample_result)
        if arguments.errors and is_error(sample_result, table):
            print(f"{sample.name}: expected {sample.expected_type}, got {sample_result.classification}")
    if not durations_ms:
        parser.error("the directories contain no samples")
    print_rates("source", results_by_source, table)
    print_rates("detected language", results_by_language, table)
    print(
        f"\nCPU time for one document: median {statistics.median(durations_ms):.2f} ms, max {max(durations_ms):.2f} ms"
    )


if __name__ == "__main__":
    main()
