"""Compares archiving with `organize run`, and preservation with cp and sha256sum."""

import argparse
import os
import shutil
from pathlib import Path
from typing import NamedTuple

from timing import ROUND_COUNT, Measurement, create_scratch_directory, report_speedup, run_command, run_ebbtide

ARCHIVE_EFFECT = "{action: archive}"
_PRESERVE_EFFECT = "{copies: 1}"
_ORGANIZE_CONFIG_TEMPLATE = (
    "rules: [{{locations: {tree}, subfolders: true, actions: [{{move: '{destination}/{{relative_path}}'}}]}}]"
)
_COPY_AND_HASH_SCRIPT = "cp -r tree copy && sync && find tree copy -type f -exec sha256sum {} +"

_FILES_PER_DIRECTORY = 50
_WRITE_CHUNK_BYTES = 1 << 20
_PRESERVATION_FILE_COUNTS = (1, 500, 10_000)  # The same total size is divided into each number of files.
_PRESERVATION_RUN_COUNT = 2


class ApplyMeasurements(NamedTuple):
    """The measurements of `apply` and of the `plan` before it. `min` selects the fastest `apply`."""

    apply: Measurement
    plan: Measurement


def reset_scratch_directory(scratch_directory: Path, file_sizes: list[int]) -> None:
    """Delete the results of the previous run, and fill `tree` with a random file for each of `file_sizes`."""
    for name in ("tree", "home", "state", "copy"):
        shutil.rmtree(scratch_directory / name, ignore_errors=True)
    (scratch_directory / "home").mkdir()
    for index, size in enumerate(file_sizes):
        directory = scratch_directory / f"tree/set{index // _FILES_PER_DIRECTORY}"
        directory.mkdir(parents=True, exist_ok=True)
        with open(directory / f"file{index}.dat", "wb") as file:
            for offset in range(0, size, _WRITE_CHUNK_BYTES):
                file.write(os.urandom(min(_WRITE_CHUNK_BYTES, size - offset)))
    os.sync()


def count_data_files(directory: Path) -> int:
    return sum(1 for path in directory.rglob("*.dat") if path.is_file())


def measure_apply(scratch_directory: Path, file_sizes: list[int], rule_effect: str) -> ApplyMeasurements:
    """Create new files, then plan and apply a rule that gives all of them `rule_effect`, which is a YAML mapping."""
    reset_scratch_directory(scratch_directory, file_sizes)
    for directory in (scratch_directory / "tree").iterdir():
        (directory / ".settings").touch()  # otherwise each directory would move with a single rename
    rules_path = scratch_directory / "rules.yaml"
    rules_path.write_text(f"{{name: all, rules: [{{name: all, when: true, then: {rule_effect}}}]}}")
    plan = run_ebbtide(scratch_directory, "plan", scratch_directory / "tree", "--rules", rules_path)
    apply = run_ebbtide(scratch_directory, "apply", "--yes", "--up-to", "100%")
    assert count_data_files(scratch_directory / "home") == len(file_sizes)
    return ApplyMeasurements(apply=apply, plan=plan)


def benchmark_archiving(scratch_directory: Path, organize_executable: str, file_count: int) -> None:
    file_sizes = [1000 + index % 3000 for index in range(file_count)]
    destination = scratch_directory / "copy"
    config_path = scratch_directory / "organize.yaml"
    config_path.write_text(_ORGANIZE_CONFIG_TEMPLATE.format(tree=scratch_directory / "tree", destination=destination))

    organize_runs = []
    ebbtide_runs = []
    for _ in range(ROUND_COUNT):
        reset_scratch_directory(scratch_directory, file_sizes)
        organize_runs.append(
            run_command(scratch_directory, organize_executable, "run", "--format", "errorsonly", config_path)
        )
        assert count_data_files(destination) == file_count
        ebbtide_runs.append(measure_apply(scratch_directory, file_sizes, ARCHIVE_EFFECT))

    apply, plan = min(ebbtide_runs)
    label = f"archiving {file_count:,} files ({apply.peak_megabytes:.0f} MB)"
    report_speedup(label, apply.seconds, "organize", min(organize_runs).seconds, target_speedup=2)
    undo = run_ebbtide(scratch_directory, "undo")
    print(f"  preceding plan: {plan.seconds:.2f} s; undo: {undo.seconds:.2f} s")


def benchmark_preservation(scratch_directory: Path, file_count: int, file_size_bytes: int) -> None:
    file_sizes = [file_size_bytes] * file_count
    shell_script = f"cd {scratch_directory} && {_COPY_AND_HASH_SCRIPT}"
    shell_runs = []
    for _ in range(_PRESERVATION_RUN_COUNT):
        reset_scratch_directory(scratch_directory, file_sizes)
        shell_runs.append(run_command(scratch_directory, "sh", "-c", shell_script))
    apply = min(
        measure_apply(scratch_directory, file_sizes, _PRESERVE_EFFECT).apply for _ in range(_PRESERVATION_RUN_COUNT)
    )
    label = f"preserving {file_count:,} x {file_size_bytes / 1e6:g} MB ({apply.peak_megabytes:.0f} MB)"
    report_speedup(label, apply.seconds, "cp and sha256sum", min(shell_runs).seconds, target_speedup=1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("organize_executable")
    parser.add_argument("file_count", nargs="?", type=int, default=10_000, help="the number of files to archive")
    parser.add_argument("gigabytes", nargs="?", type=float, default=2, help="the size to preserve; 0 skips that")
    arguments = parser.parse_args()

    total_bytes = int(arguments.gigabytes * 1e9)
    with create_scratch_directory() as scratch_directory:
        benchmark_archiving(scratch_directory, arguments.organize_executable, arguments.file_count)
        if total_bytes > 0:
            for file_count in _PRESERVATION_FILE_COUNTS:
                benchmark_preservation(scratch_directory, file_count, file_size_bytes=total_bytes // file_count)


if __name__ == "__main__":
    main()
