"""Compares `plan --json` on a directory tree with `organize sim`."""

import argparse
import os
import random
import shutil
import time
from pathlib import Path

from timing import ROUND_COUNT, SECONDS_PER_DAY, create_scratch_directory, report_speedup, run_command, run_ebbtide

_FILE_STEMS = [
    "report",
    "IMG",
    "notes",
    "Rechnung",
    "scan",
    "budget",
    "setup",
    "holiday",
    "draft",
    "letter",
    "data",
    "contrat",
]
_EXTENSIONS = ["pdf", "txt", "jpg", "docx", "tmp", "zip", "png", "xlsx", "mp3", "exe"]
_FILES_PER_DIRECTORY = 25
_FILES_PER_DUPLICATE = 50
_HEADER_BYTES = 16  # The remainder of a file is a hole.
_MAX_AGE_DAYS = 5 * 365

_ORGANIZE_CONFIG_TEMPLATE = """
rules:
  - locations: {tree}
    subfolders: true
    filters:
      - extension: [pdf, zip, tmp]
      - size: "> 100 KB"
      - lastmodified: {{days: 365}}
    actions:
      - move: {archive}/
"""


def create_tree(root: Path, file_count: int) -> None:
    """Create sparse files with log-normal sizes and uniform ages. Some are duplicates of the preceding file."""
    rng = random.Random(file_count)
    now = time.time()
    header = b""
    size = 0
    for index in range(file_count):
        directory = root / f"area{index // 10_000}" / f"topic{index // 500}" / f"set{index // _FILES_PER_DIRECTORY}"
        if index % _FILES_PER_DIRECTORY == 0:
            directory.mkdir(parents=True)
        is_duplicate = (index + 1) % _FILES_PER_DUPLICATE == 0
        if not is_duplicate:
            header = rng.randbytes(_HEADER_BYTES)
            size = _HEADER_BYTES + int(rng.lognormvariate(mu=10, sigma=2))
        path = directory / f"{rng.choice(_FILE_STEMS)}_{index}.{rng.choice(_EXTENSIONS)}"
        with open(path, "wb") as file:
            file.write(header)
            file.truncate(size)
        timestamp = now - rng.random() * _MAX_AGE_DAYS * SECONDS_PER_DAY
        os.utime(path, (timestamp, timestamp))
    os.sync()


def benchmark_plan(scratch_directory: Path, organize_executable: str, file_count: int) -> None:
    tree = scratch_directory / "tree"
    create_tree(tree, file_count)
    config_path = scratch_directory / "organize.yaml"
    config_path.write_text(_ORGANIZE_CONFIG_TEMPLATE.format(tree=tree, archive=scratch_directory / "archive"))
    organize_command = [organize_executable, "sim", "--format", "jsonl", config_path]
    stdout_path = scratch_directory / "stdout"

    organize_runs = []
    first_plans = []
    repeated_plans = []
    for _ in range(ROUND_COUNT):
        organize_runs.append(run_command(scratch_directory, *organize_command, stdout_path=stdout_path))
        shutil.rmtree(scratch_directory / "state", ignore_errors=True)
        first_plans.append(run_ebbtide(scratch_directory, "plan", tree, "--json", stdout_path=stdout_path))
        repeated_plans.append(run_ebbtide(scratch_directory, "plan", tree, "--json", stdout_path=stdout_path))
    assert stdout_path.read_bytes().count(b"\n") == file_count

    organize_seconds = min(organize_runs).seconds
    first_plan = min(first_plans)
    label = f"first plan of {file_count:,} files ({first_plan.peak_megabytes:.0f} MB)"
    report_speedup(label, first_plan.seconds, "organize", organize_seconds, target_speedup=4)
    repeated_plan = min(repeated_plans)
    label = f"repeated plan ({repeated_plan.peak_megabytes:.0f} MB)"
    report_speedup(label, repeated_plan.seconds, "organize", organize_seconds, target_speedup=10)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("organize_executable")
    parser.add_argument("file_count", nargs="?", type=int, default=200_000)
    arguments = parser.parse_args()

    with create_scratch_directory() as scratch_directory:
        benchmark_plan(scratch_directory, arguments.organize_executable, arguments.file_count)


if __name__ == "__main__":
    main()
