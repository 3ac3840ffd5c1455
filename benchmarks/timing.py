"""Runs commands in a scratch directory, measures their time and memory, and reports the results."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

EBBTIDE_EXECUTABLE = str(Path(sys.executable).with_name("ebbtide"))
SECONDS_PER_DAY = 86400
# Ebbtide and its peer alternate for this many rounds, because the speed of a machine drifts.
ROUND_COUNT = 5


class Measurement(NamedTuple):
    """The resource usage of one process. Measurements are ordered by `seconds`, so `min` returns the fastest."""

    seconds: float  # wall-clock time
    peak_megabytes: float
    cpu_seconds: float


@contextmanager
def create_scratch_directory() -> Iterator[Path]:
    """Yield a temporary directory, and delete it afterwards."""
    with tempfile.TemporaryDirectory() as directory:
        yield Path(directory)


def build_environment(scratch_directory: Path) -> dict[str, str]:
    """Return an environment whose home directory and state directory are inside `scratch_directory`."""
    return os.environ | {"HOME": str(scratch_directory / "home"), "EBBTIDE_HOME": str(scratch_directory / "state")}


def run_command(
    scratch_directory: Path, *command: object, stdout_path: Path | None = None, check: bool = True
) -> Measurement:
    """Run `command` with all its state in `scratch_directory`, and measure the entire process.

    Args:
        scratch_directory: The parent of the command's home directory and state directory.
        command: The program and its arguments, which are converted to strings.
        stdout_path: The file that receives the standard output. By default, the output is discarded.
        check: Whether to exit with the command's standard error if the command fails.
    """
    arguments = list(map(str, command))
    stderr_path = scratch_directory / "stderr"
    with open(stdout_path or os.devnull, "wb") as stdout, open(stderr_path, "wb") as stderr:
        start_time = time.perf_counter()
        process = subprocess.Popen(arguments, stdout=stdout, stderr=stderr, env=build_environment(scratch_directory))
        _, wait_status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start_time
    process.returncode = os.waitstatus_to_exitcode(wait_status)  # Popen does not know that wait4 reaped the process.
    if check and process.returncode != 0:
        sys.exit(f"{arguments} exited with status {process.returncode}:\n{stderr_path.read_text()}")
    return Measurement(seconds, peak_megabytes=usage.ru_maxrss / 1024, cpu_seconds=usage.ru_utime + usage.ru_stime)


def run_ebbtide(
    scratch_directory: Path, *arguments: object, stdout_path: Path | None = None, check: bool = True, run_count: int = 1
) -> Measurement:
    """Run `ebbtide` with `arguments` as `run_command` does, and return the fastest of `run_count` runs."""
    return min(
        run_command(scratch_directory, EBBTIDE_EXECUTABLE, *arguments, stdout_path=stdout_path, check=check)
        for _ in range(run_count)
    )


def call_in_subprocess(function, *arguments) -> None:
    """Call a memory-intensive `function` in a separate process.

    The peak memory of a child process starts from that of its parent, so the benchmark process must stay small.
    """
    with ProcessPoolExecutor(max_workers=1) as pool:
        pool.submit(function, *arguments).result()


def report_speedup(label: str, seconds: float, peer_name: str, peer_seconds: float, *, target_speedup: float) -> None:
    """Print both times, the speedup `peer_seconds / seconds`, and whether it reaches `target_speedup`."""
    speedup = peer_seconds / seconds
    status = "met" if speedup >= target_speedup else "MISSED"
    print(
        f"{label}: {seconds:.3g} s; {peer_name}: {peer_seconds:.3g} s; "
        f"{speedup:.2f}x (target {target_speedup:.2g}x, {status})",
        flush=True,
    )
