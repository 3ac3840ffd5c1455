"""Compares `ebbtide analyse` with Recoll's indexer on distinct PDFs. Needs Debian's recollcmd and poppler-utils."""

import argparse
import ctypes
import gzip
import json
import os
import random
import shutil
import sys
import textwrap
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import batched
from pathlib import Path
from typing import NamedTuple

import pypdfium2 as pdfium
import pypdfium2.raw as pdfium_c
from timing import (
    EBBTIDE_EXECUTABLE,
    Measurement,
    call_in_subprocess,
    create_scratch_directory,
    report_speedup,
    run_command,
    run_ebbtide,
)

_MARKER_WORD = "zymurgy"  # is in every PDF, to verify that each program has read them all
_LONG_DOCUMENT_INTERVAL = 50
_LONG_PAGE_COUNTS = range(20, 150)
_FILES_PER_DIRECTORY = 100
_A4_SIZE_POINTS = (595, 842)
_MARGIN_POINTS = 50
_FONT_SIZE_POINTS = 10
_LINE_SPACING_POINTS = 14
_LINES_PER_PAGE = 50
_LINE_LENGTH = 95
_MEMORY_SAMPLE_INTERVAL_SECONDS = 0.5
# By default, Recoll uses all cores. Its spelling dictionary has no counterpart in Ebbtide, and is not built.
_RECOLL_CONFIGURATION = "topdirs = {directory}\nnoaspell = 1\nloglevel = 1\n"


class Run(NamedTuple):
    measurement: Measurement
    peak_total_megabytes: float


def add_lines(document: pdfium.PdfDocument, page: pdfium.PdfPage, lines: list[str], top_points: float) -> None:
    for line_index, line in enumerate(lines):
        text_object = pdfium_c.FPDFPageObj_NewTextObj(document, b"Helvetica", _FONT_SIZE_POINTS)
        encoded_line = f"{line}\0".encode("utf-16-le", "replace")
        pdfium_c.FPDFText_SetText(text_object, ctypes.cast(encoded_line, pdfium_c.FPDF_WIDESTRING))
        y_points = top_points - line_index * _LINE_SPACING_POINTS
        pdfium_c.FPDFPageObj_Transform(text_object, 1, 0, 0, 1, _MARGIN_POINTS, y_points)
        pdfium_c.FPDFPage_InsertObject(page, text_object)
    page.gen_content()


def typeset_lines(lines: list[str]) -> pdfium.PdfDocument:
    document = pdfium.PdfDocument.new()
    for page_lines in batched(lines, _LINES_PER_PAGE, strict=False):
        page = document.new_page(*_A4_SIZE_POINTS)
        add_lines(document, page, page_lines, page.get_height() - _MARGIN_POINTS)
    return document


def write_pdfs(samples_directory: Path, output_directory: Path, pdf_count: int) -> None:
    """Write `pdf_count` PDFs, each with its own reference number and a meaningless name.

    Half are real invoices and statements, with their fonts and logos. The others are typeset from the sample texts,
    and one PDF in `_LONG_DOCUMENT_INTERVAL` is as long as a manual.
    """
    template_paths = sorted(samples_directory.glob("files/*/*.pdf"))
    with gzip.open(samples_directory / "texts.jsonl.gz") as file:
        texts = [" ".join(json.loads(line)["text"].split()) for line in file]
    wrapped_texts = [textwrap.wrap(text, _LINE_LENGTH) for text in texts if text]
    generator = random.Random(0)
    page_count = 0
    for index in range(pdf_count):
        if index % 2:
            document = pdfium.PdfDocument(generator.choice(template_paths))
        elif index % _LONG_DOCUMENT_INTERVAL:
            document = typeset_lines(generator.choice(wrapped_texts))
        else:
            line_count = generator.choice(_LONG_PAGE_COUNTS) * _LINES_PER_PAGE
            lines = [line for text in generator.sample(wrapped_texts, len(wrapped_texts)) for line in text]
            document = typeset_lines(lines[:line_count])
        path = output_directory / f"{index // _FILES_PER_DIRECTORY}" / f"scan{index:05}.pdf"
        path.parent.mkdir(parents=True, exist_ok=True)
        with document:
            add_lines(document, document[0], [f"Reference {_MARKER_WORD} {index:05}"], _LINE_SPACING_POINTS)
            document.save(path)
            page_count += len(document)
    megabytes = sum(path.stat().st_size for path in output_directory.glob("*/*.pdf")) / 1e6
    print(f"{pdf_count:,} PDFs, {page_count:,} pages, {megabytes:,.0f} MB", flush=True)


def generate_descendant_ids(process_id: int) -> Iterator[int]:
    with suppress(OSError):  # the process has ended
        for children_path in Path(f"/proc/{process_id}/task").glob("*/children"):
            for child_id in map(int, children_path.read_text().split()):
                yield child_id
                yield from generate_descendant_ids(child_id)


def measure_total_megabytes() -> float:
    """Return the sum of the proportional set sizes of all descendants, in which a shared page counts once."""
    total_kibibytes = 0
    for process_id in generate_descendant_ids(os.getpid()):
        with suppress(OSError, IndexError):
            summary = Path(f"/proc/{process_id}/smaps_rollup").read_text()
            total_kibibytes += int(summary.partition("\nPss:")[2].split()[0])
    return total_kibibytes * 1024 / 1e6


def run_with_memory_sampling(scratch_directory: Path, *command: object) -> Run:
    peak_megabytes = 0.0
    with ThreadPoolExecutor(max_workers=1) as pool:
        future = pool.submit(run_command, scratch_directory, *command)
        while not future.done():
            peak_megabytes = max(peak_megabytes, measure_total_megabytes())
            time.sleep(_MEMORY_SAMPLE_INTERVAL_SECONDS)
        return Run(future.result(), peak_megabytes)


def benchmark_recoll(scratch_directory: Path, pdf_directory: Path) -> list[Run]:
    """Return the first and the second run of `recollindex`."""
    configuration_directory = scratch_directory / "recoll"
    configuration_directory.mkdir()
    (configuration_directory / "recoll.conf").write_text(_RECOLL_CONFIGURATION.format(directory=pdf_directory))
    options = ("-c", configuration_directory)
    runs = [run_with_memory_sampling(scratch_directory, "recollindex", *options) for _ in range(2)]

    stdout_path = scratch_directory / "stdout"
    run_command(scratch_directory, "recollq", *options, "-b", "-n", "0", _MARKER_WORD, stdout_path=stdout_path)
    print(f"Recoll finds {len(stdout_path.read_text().splitlines()):,} PDFs by their text", flush=True)
    return runs


def benchmark_ebbtide(scratch_directory: Path, pdf_directory: Path) -> list[Run]:
    """Return the first and the second run of `ebbtide analyse`."""
    command = (EBBTIDE_EXECUTABLE, "analyse", pdf_directory)
    runs = [run_with_memory_sampling(scratch_directory, *command) for _ in range(2)]

    stdout_path = scratch_directory / "stdout"
    find = run_ebbtide(scratch_directory, "find", _MARKER_WORD, "--json", "--limit", 10_000, stdout_path=stdout_path)
    hit_count = len(stdout_path.read_text().splitlines())
    print(f"Ebbtide finds {hit_count:,} PDFs by their text; this first search takes {find.seconds:.2f} s", flush=True)
    return runs


def report_runs(program_name: str, runs: list[Run]) -> None:
    (first_measurement, peak_total_megabytes), (second_measurement, _) = runs
    busy_cores = first_measurement.cpu_seconds / first_measurement.seconds
    print(
        f"  {program_name}: {first_measurement.cpu_seconds:.1f} CPU seconds, "
        f"{busy_cores:.2f} of {os.process_cpu_count()} cores busy, {peak_total_megabytes:.0f} MB in all processes; "
        f"second run {second_measurement.seconds:.2f} s"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "samples_directory", type=Path, help="contains files/TYPE/*.pdf, and texts.jsonl.gz with the key 'text'"
    )
    parser.add_argument("pdf_count", nargs="?", type=int, default=5000)
    arguments = parser.parse_args()
    if not all(map(shutil.which, ("recollindex", "pdftotext"))):
        sys.exit("recollindex or pdftotext is missing: apt-get install recollcmd poppler-utils")

    with create_scratch_directory() as scratch_directory:
        pdf_directory = scratch_directory / "home" / "Documents"
        call_in_subprocess(write_pdfs, arguments.samples_directory, pdf_directory, arguments.pdf_count)
        recoll_runs = benchmark_recoll(scratch_directory, pdf_directory)
        ebbtide_runs = benchmark_ebbtide(scratch_directory, pdf_directory)
    seconds = ebbtide_runs[0].measurement.seconds
    report_speedup("analyse", seconds, "recollindex", recoll_runs[0].measurement.seconds, target_speedup=2)
    report_runs("Ebbtide", ebbtide_runs)
    report_runs("Recoll", recoll_runs)


if __name__ == "__main__":
    main()
