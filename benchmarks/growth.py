"""Measures how the time of `decide`, `apply` and `plan` grows when the input is ten times as large."""

import argparse
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

from actions import ARCHIVE_EFFECT, measure_apply
from folders import create_tree
from rules import write_records
from timing import ROUND_COUNT, Measurement, call_in_subprocess, create_scratch_directory, run_ebbtide

# Takes a scratch directory and a number of documents, and returns measurements by label.
type Workload = Callable[[Path, int], dict[str, Measurement]]

_GROWTH_FACTOR = 10
_ARCHIVED_FILE_BYTES = 2000


def measure_decide(rules_path: Path, scratch_directory: Path, document_count: int) -> dict[str, Measurement]:
    records_path = scratch_directory / "facts"
    call_in_subprocess(write_records, records_path, document_count)
    return {"decide": run_ebbtide(scratch_directory, "decide", rules_path, records_path, "--json")}


def measure_archiving(scratch_directory: Path, file_count: int) -> dict[str, Measurement]:
    file_sizes = [_ARCHIVED_FILE_BYTES] * file_count
    return {"archive": measure_apply(scratch_directory, file_sizes, ARCHIVE_EFFECT).apply}


def evict_from_page_cache(root: Path) -> None:
    for directory, _, file_names in os.walk(root):
        for file_name in file_names:
            descriptor = os.open(f"{directory}/{file_name}", os.O_RDONLY)
            os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
            os.close(descriptor)


def measure_plan(scratch_directory: Path, file_count: int) -> dict[str, Measurement]:
    tree = scratch_directory / "tree"
    create_tree(tree, file_count)
    # The contents of the large tree do not stay in the page cache, so they are evicted at both sizes.
    evict_from_page_cache(tree)
    first_plan = run_ebbtide(scratch_directory, "plan", tree, "--json")
    repeated_plan = run_ebbtide(scratch_directory, "plan", tree, "--json", run_count=ROUND_COUNT)
    return {"first plan": first_plan, "repeated plan": repeated_plan}


def benchmark_growth(workload: Workload, base_count: int) -> None:
    with create_scratch_directory() as scratch_directory:
        base_measurements = workload(scratch_directory, base_count)
    with create_scratch_directory() as scratch_directory:
        large_measurements = workload(scratch_directory, _GROWTH_FACTOR * base_count)
    for label, large in large_measurements.items():
        base = base_measurements[label]
        print(
            f"{label}, {base_count:,}: {base.seconds:.1f} s; {_GROWTH_FACTOR}x the size: {large.seconds:.1f} s, "
            f"{large.peak_megabytes:.0f} MB; {large.seconds / base.seconds:.1f}x",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rules_path", type=Path, help="the retention rule set")
    arguments = parser.parse_args()

    benchmark_growth(partial(measure_decide, arguments.rules_path), base_count=300_000)
    benchmark_growth(measure_archiving, base_count=10_000)
    benchmark_growth(measure_plan, base_count=200_000)


if __name__ == "__main__":
    main()
