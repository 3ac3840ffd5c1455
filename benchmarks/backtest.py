"""Compares `backtest` with `plan`, and `find` in a large space with `find` in a small one."""

import argparse
import json
import random
import time
from collections.abc import Iterator
from pathlib import Path

from timing import SECONDS_PER_DAY, create_scratch_directory, run_ebbtide

_RNG = random.Random(1)
_VOCABULARY = ["".join(_RNG.choices("abcdefghiklmnoprstu", k=_RNG.randint(3, 9))) for _ in range(20_000)]
_DOCUMENTS_PER_DIRECTORY = 25
_DOCUMENTS_PER_REPORT = 10
_MAX_AGE_DAYS = 2900
_INITIAL_EDIT_INTERVAL_DAYS = (3, 20, 200)
_EDIT_INTERVAL_GROWTH = 1.4


def generate_document_id(index: int) -> str:
    first_word = _RNG.choice(_VOCABULARY)
    second_word = "report" if index % _DOCUMENTS_PER_REPORT == 0 else _RNG.choice(_VOCABULARY)
    return f"{index // _DOCUMENTS_PER_DIRECTORY}/{first_word} {second_word} {index}.md"


def generate_events(document_id: str) -> Iterator[dict]:
    """Yield a creation within the last eight years, and about ten edits at growing intervals."""
    age_days = _RNG.uniform(0, _MAX_AGE_DAYS)
    mean_interval_days: float = _RNG.choice(_INITIAL_EDIT_INTERVAL_DAYS)
    action = "create"
    while age_days > 0:
        yield {"time": time.time() - age_days * SECONDS_PER_DAY, "resource": document_id, "action": action}
        age_days -= _RNG.expovariate(1 / mean_interval_days)
        mean_interval_days *= _EDIT_INTERVAL_GROWTH
        action = "edit"


def import_history(scratch_directory: Path, document_count: int) -> list[str]:
    """Generate and import documents that have events and one link each, and return their IDs."""
    document_ids = [generate_document_id(index) for index in range(document_count)]
    events_path = scratch_directory / "history.jsonl"
    with open(events_path, "w") as file:
        for document_id in document_ids:
            file.writelines(json.dumps(event) + "\n" for event in generate_events(document_id))
    links_path = scratch_directory / "links.jsonl"
    with open(links_path, "w") as file:
        for document_id in document_ids:
            file.write(json.dumps({"source": document_id, "target": _RNG.choice(document_ids)}) + "\n")
    run_ebbtide(scratch_directory, "import", events_path, links_path)
    return document_ids


def benchmark_backtest(scratch_directory: Path, document_count: int) -> None:
    plan = run_ebbtide(scratch_directory, "plan", run_count=3)
    backtest = run_ebbtide(scratch_directory, "backtest")
    print(
        f"{document_count:,} documents: plan {plan.seconds:.2f} s; backtest {backtest.seconds:.2f} s and "
        f"{backtest.peak_megabytes:.0f} MB, {backtest.seconds / plan.seconds:.1f} plans (target: under 10)"
    )
    comparison = run_ebbtide(scratch_directory, "models", "compare")
    print(f"  models compare {comparison.seconds:.2f} s")


def benchmark_find(scratch_directory: Path, document_id: str, baseline_seconds: dict[str, float]) -> None:
    """Time several queries, and compare each with its entry in `baseline_seconds`, which the first call adds."""
    first_find = run_ebbtide(scratch_directory, "find", "report")
    print(f"  first find, which builds the index: {first_find.seconds:.2f} s")
    queries = {
        "a rare word": [document_id.split()[1]],
        "a word in a tenth of the documents": ["report"],
        "a word in all documents": ["md"],
        "--near": ["--near", document_id],
    }
    for label, query in queries.items():
        seconds = run_ebbtide(scratch_directory, "find", *query, run_count=5).seconds
        baseline_seconds.setdefault(label, seconds)
        print(f"  find, {label}: {seconds:.2f} s, {seconds / baseline_seconds[label]:.2f}x (at most 1.5x)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("document_counts", nargs="*", type=int, default=[100, 10_000, 100_000])
    arguments = parser.parse_args()

    baseline_seconds: dict[str, float] = {}
    for document_count in arguments.document_counts:
        with create_scratch_directory() as scratch_directory:
            document_ids = import_history(scratch_directory, document_count)
            benchmark_backtest(scratch_directory, document_count)
            benchmark_find(scratch_directory, document_ids[1], baseline_seconds)  # The first document is a report.


if __name__ == "__main__":
    main()
