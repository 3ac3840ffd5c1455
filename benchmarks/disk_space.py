"""Compares `plan` and `usage` with dua, and `duplicates` with fclones."""

import argparse
import json
import os
import random
import shutil
from pathlib import Path

from daemon_client import run_daemon
from folders import create_tree
from timing import ROUND_COUNT, create_scratch_directory, report_speedup, run_command, run_ebbtide

_LARGE_FILE_COUNT = 2000
_LARGE_FILE_BYTES = 2_000_000
_SUBDIRECTORY_FILE_COUNT = 100


def create_large_files(root: Path) -> None:
    """Create files of one size. A quarter are copies, and another quarter differ from a file only in the middle."""
    rng = random.Random(0)
    for index in range(_LARGE_FILE_COUNT):
        if index % 2 == 0:
            content = bytearray(rng.randbytes(_LARGE_FILE_BYTES))
        elif index % 4 == 1:
            content[_LARGE_FILE_BYTES // 2] ^= 1
        path = root / f"set{index % 20}/clip {index}.mp4"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    os.sync()


def benchmark_duplicates(scratch_directory: Path, fclones_executable: Path, tree: Path, label: str) -> None:
    output_path = scratch_directory / "stdout"
    fclones_output_path = scratch_directory / "fclones.json"
    fclones_command = (fclones_executable, "group", "--format", "json", tree)
    fclones_runs = []
    first_runs = []
    repeated_runs = []
    for _ in range(ROUND_COUNT):
        fclones_runs.append(run_command(scratch_directory, *fclones_command, stdout_path=fclones_output_path))
        shutil.rmtree(scratch_directory / "state", ignore_errors=True)
        for runs in (first_runs, repeated_runs):
            runs.append(run_ebbtide(scratch_directory, "duplicates", tree, "--json", stdout_path=output_path))

    groups = map(json.loads, output_path.read_text().splitlines())
    expected_groups = json.loads(fclones_output_path.read_text())["groups"]
    assert {frozenset(group["paths"]) for group in groups if group["kind"] == "files"} == {
        frozenset(group["files"]) for group in expected_groups
    }
    fclones_seconds = min(fclones_runs).seconds
    for run_label, runs, target_speedup in (("first", first_runs, 1), ("repeated", repeated_runs, 3)):
        report_speedup(
            f"{run_label} duplicates, {label}",
            min(runs).seconds,
            "fclones",
            fclones_seconds,
            target_speedup=target_speedup,
        )


def benchmark_usage(scratch_directory: Path, dua_executable: Path, tree: Path) -> None:
    subdirectory = tree / "subdirectory"
    create_tree(subdirectory, _SUBDIRECTORY_FILE_COUNT)
    run_ebbtide(scratch_directory, "plan", tree)

    def compare_with_dua(label: str, *arguments: object, target_speedup: float, adds_file: bool = False) -> None:
        dua_runs = []
        runs = []
        for round_index in range(ROUND_COUNT):
            if adds_file:
                (subdirectory / f"new {round_index}.bin").write_text(str(round_index))
            dua_runs.append(run_command(scratch_directory, dua_executable, "aggregate", tree))
            runs.append(run_ebbtide(scratch_directory, *arguments))
        report_speedup(label, min(runs).seconds, "dua", min(dua_runs).seconds, target_speedup=target_speedup)

    compare_with_dua("repeated plan", "plan", tree, target_speedup=1 / 2.5)
    compare_with_dua("repeated usage", "usage", tree, target_speedup=1 / 2.5)
    compare_with_dua("plan of a subdirectory", "plan", subdirectory, target_speedup=1 / 1.5)
    compare_with_dua("plan of a changed subdirectory", "plan", subdirectory, target_speedup=1 / 1.5, adds_file=True)
    with run_daemon(scratch_directory):
        run_ebbtide(scratch_directory, "usage", tree)  # waits until the daemon has loaded the space
        compare_with_dua("usage with the daemon", "usage", tree, target_speedup=2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program_directory", type=Path, help="the directory that contains dua and fclones")
    parser.add_argument("file_count", nargs="?", type=int, default=200_000)
    arguments = parser.parse_args()
    fclones_executable = arguments.program_directory / "fclones"

    with create_scratch_directory() as scratch_directory:
        tree = scratch_directory / "tree"
        create_tree(tree, arguments.file_count)
        benchmark_duplicates(scratch_directory, fclones_executable, tree, f"{arguments.file_count:,} files")
        benchmark_usage(scratch_directory, arguments.program_directory / "dua", tree)
    with create_scratch_directory() as scratch_directory:
        tree = scratch_directory / "tree"
        create_large_files(tree)
        benchmark_duplicates(scratch_directory, fclones_executable, tree, f"{_LARGE_FILE_COUNT:,} large files")


if __name__ == "__main__":
    main()
