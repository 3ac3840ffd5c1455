"""Compares the start-up time of the command line with that of the libraries that it must import."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from timing import EBBTIDE_EXECUTABLE

_ROUND_COUNT = 21
_CLICK_BASELINE = "import click"
_ENGINE_BASELINE = "import numpy, sqlalchemy, pydantic, yaml"
_COMPLETION_VARIABLES = {"_EBBTIDE_COMPLETE": "bash_complete", "COMP_WORDS": "ebbtide plan --st", "COMP_CWORD": "2"}


def measure_seconds(command: list[str], environment: dict[str, str]) -> float:
    start_time = time.perf_counter()
    subprocess.run(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
    return time.perf_counter() - start_time


def compare_commands(name: str, arguments: list[str], baseline_program: str, environment: dict[str, str]) -> None:
    """Run Ebbtide and `baseline_program` in turns, and print their median times."""
    commands = [[EBBTIDE_EXECUTABLE, *arguments], [sys.executable, "-c", baseline_program]]
    rounds = [[measure_seconds(command, environment) for command in commands] for _ in range(_ROUND_COUNT)]
    seconds, baseline_seconds = map(statistics.median, zip(*rounds, strict=True))
    print(f"{name}: {seconds:.3f} s; '{baseline_program}' {baseline_seconds:.3f} s; {seconds / baseline_seconds:.2f}x")


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        environment = os.environ | {"HOME": directory, "EBBTIDE_HOME": str(Path(directory, "state"))}
        environment["OPENBLAS_NUM_THREADS"] = "1"  # as Ebbtide sets it for itself
        measure_seconds([EBBTIDE_EXECUTABLE, "demo", "--space", "default"], environment)
        compare_commands("--help", ["--help"], _CLICK_BASELINE, environment)
        compare_commands("rules check --help", ["rules", "check", "--help"], _CLICK_BASELINE, environment)
        compare_commands("completion of an option", [], _CLICK_BASELINE, environment | _COMPLETION_VARIABLES)
        compare_commands("status", ["status"], _ENGINE_BASELINE, environment)


if __name__ == "__main__":
    main()
