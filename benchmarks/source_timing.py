"""Times the first scan of a source and an unchanged rescan, at a typical size and at ten times that size."""

import json
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from timing import build_environment, create_scratch_directory, run_ebbtide

_SCAN_SCRIPT = Path(__file__).with_name("scan_once.py")
_SCAN_ROUND_COUNT = 3
_GROWTH_FACTOR = 10


class SourceSpec(NamedTuple):
    """The arguments of `ebbtide sources add`."""

    kind: str
    path: Path


# Writes a number of items into a directory, and returns the sources to add.
type InputWriter = Callable[[Path, int], list[SourceSpec]]


class ScanTimes(NamedTuple):
    first_seconds: float
    rescan_seconds: float


def measure_scan(scratch_directory: Path, kind: str) -> float:
    """Scan all sources in a new process, and return the seconds that the source of `kind` took."""
    # -P keeps this directory off the module path, where its scripts could shadow other modules.
    output = subprocess.check_output([sys.executable, "-P", _SCAN_SCRIPT], env=build_environment(scratch_directory))
    return json.loads(output)[kind]


def measure_scan_times(scratch_directory: Path, kind: str) -> ScanTimes:
    """Return the shortest times of several rounds, each of which starts from the current, unscanned state."""
    state_directory = scratch_directory / "state"
    unscanned_directory = scratch_directory / "unscanned"
    shutil.copytree(state_directory, unscanned_directory)
    first_seconds = []
    rescan_seconds = []
    for _ in range(_SCAN_ROUND_COUNT):
        shutil.rmtree(state_directory)
        shutil.copytree(unscanned_directory, state_directory)
        first_seconds.append(measure_scan(scratch_directory, kind))
        rescan_seconds.append(measure_scan(scratch_directory, kind))
    return ScanTimes(first_seconds=min(first_seconds), rescan_seconds=min(rescan_seconds))


def benchmark_source(kind: str, write_input: InputWriter, base_count: int, item_label: str) -> None:
    """Print the scan times of a source at two sizes.

    Args:
        kind: The kind of source to time. `write_input` may also return sources on which it depends.
        write_input: The function that generates the input.
        base_count: The number of items at the smaller size.
        item_label: The plural noun for the items.
    """
    first_scan_seconds = []
    for item_count in (base_count, _GROWTH_FACTOR * base_count):
        with create_scratch_directory() as scratch_directory:
            input_directory = scratch_directory / "input"
            input_directory.mkdir()
            for source in write_input(input_directory, item_count):
                run_ebbtide(scratch_directory, "sources", "add", source.kind, source.path)
            time.sleep(0.1)
            first_seconds, rescan_seconds = measure_scan_times(scratch_directory, kind)
            plan = run_ebbtide(scratch_directory, "plan", "--json")
        first_scan_seconds.append(first_seconds)
        print(
            f"{kind}, {item_count:,} {item_label}: first {first_seconds:.3g} s, "
            f"second {rescan_seconds:.3g} s ({rescan_seconds / first_seconds:.1%}); "
            f"subsequent plan {plan.seconds:.2f} s, {plan.peak_megabytes:.0f} MB",
            flush=True,
        )
    base_seconds, large_seconds = first_scan_seconds
    print(f"{kind}: {large_seconds / base_seconds:.1f}x the time at {_GROWTH_FACTOR}x the size", flush=True)
