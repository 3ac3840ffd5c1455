"""Compares the rule engine with zen-engine and clipspy, and checks that all three make the same decisions."""

import argparse
import json
import random
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from peers import PEER_ENGINES, Decision
from timing import EBBTIDE_EXECUTABLE, create_scratch_directory, report_speedup, run_command

from ebbtide.engine import decide, load_policy

_PEERS_SCRIPT = Path(__file__).with_name("peers.py")
_PERSON_COUNT = 200
_PROJECT_COUNT = 500
_RUN_COUNT = 3
_COMMAND_SIZE_FACTOR = 3  # The commands get this many times as many documents as the library calls.


class EngineResult(NamedTuple):
    seconds: float  # of the fastest run
    decisions: list


def generate_records(document_count: int) -> list[dict]:
    """Return people, projects and `document_count` random documents."""
    rng = random.Random(document_count)
    roles = rng.choices(["boss", "legal", "staff"], weights=[5, 3, 92], k=_PERSON_COUNT)
    statuses = rng.choices(["closed", "hold", "active"], weights=[30, 4, 66], k=_PROJECT_COUNT)
    people = [{"id": f"u{index}", "kind": "person", "role": role} for index, role in enumerate(roles)]
    projects = [{"id": f"p{index}", "kind": "project", "status": status} for index, status in enumerate(statuses)]
    documents = [
        {
            "id": f"d{index}",
            "type": rng.choice(["mail", "photo", "file", "tmp"]),
            "buoyancy": rng.random(),
            "preservation_value": rng.random(),
            "author": f"u{rng.randrange(_PERSON_COUNT)}",
            "project": f"p{rng.randrange(_PROJECT_COUNT)}",
            "age_days": rng.randrange(2000),
            "size": rng.randrange(10**8),
        }
        for index in range(document_count)
    ]
    return [*people, *projects, *documents]


def write_records(path: Path, document_count: int) -> None:
    with open(path, "w") as file:
        file.writelines(json.dumps(record) + "\n" for record in generate_records(document_count))


def measure_function(compute_decisions: Callable[[], list]) -> EngineResult:
    durations = []
    for _ in range(_RUN_COUNT):
        start_time = time.perf_counter()
        decisions = compute_decisions()
        durations.append(time.perf_counter() - start_time)
    return EngineResult(min(durations), decisions)


def measure_command(scratch_directory: Path, *command: object) -> EngineResult:
    """Time `command`, and parse the decisions that it prints as JSON Lines."""
    stdout_path = scratch_directory / "stdout"
    fastest_run = min(run_command(scratch_directory, *command, stdout_path=stdout_path) for _ in range(_RUN_COUNT))
    records = map(json.loads, stdout_path.read_text().splitlines())
    decisions = [(record["id"], record["category"], record["action"]) for record in records]
    return EngineResult(fastest_run.seconds, decisions)


def assert_same_decisions(peer_name: str, decisions: list[Decision], expected_decisions: list[Decision]) -> None:
    assert sorted(decisions) == sorted(expected_decisions), f"the decisions of {peer_name} differ from Ebbtide's"


def report_fastest_peer(label: str, seconds: float, seconds_by_peer: dict[str, float], target_speedup: float) -> None:
    peer_name = min(seconds_by_peer, key=lambda name: seconds_by_peer[name])
    report_speedup(label, seconds, peer_name, seconds_by_peer[peer_name], target_speedup=target_speedup)


def benchmark_library(rules_path: Path, document_count: int) -> None:
    """Time each engine within this process, from records to decisions."""
    records = generate_records(document_count)
    policy = load_policy(rules_path)
    result = measure_function(lambda: list(decide(policy, records)))
    expected_decisions = [(decision.id, decision.category, decision.action) for decision in result.decisions]
    seconds_by_peer = {}
    for peer_name, decide_with_peer in PEER_ENGINES.items():
        peer_result = measure_function(partial(decide_with_peer, records))
        assert_same_decisions(peer_name, peer_result.decisions, expected_decisions)
        seconds_by_peer[peer_name] = peer_result.seconds
    report_fastest_peer(f"{document_count:,} records to decisions", result.seconds, seconds_by_peer, target_speedup=10)
    print("  all peers:", {peer_name: round(seconds, 2) for peer_name, seconds in seconds_by_peer.items()})


def benchmark_command(scratch_directory: Path, rules_path: Path, document_count: int) -> None:
    """Time each engine as an entire process that reads and prints JSON Lines."""
    records_path = scratch_directory / "facts.jsonl"
    write_records(records_path, document_count)
    result = measure_command(scratch_directory, EBBTIDE_EXECUTABLE, "decide", rules_path, records_path, "--json")
    seconds_by_peer = {}
    for peer_name in PEER_ENGINES:
        peer_result = measure_command(scratch_directory, sys.executable, _PEERS_SCRIPT, peer_name, records_path)
        assert_same_decisions(peer_name, peer_result.decisions, result.decisions)
        seconds_by_peer[peer_name] = peer_result.seconds
    report_fastest_peer(f"decide --json on {document_count:,}", result.seconds, seconds_by_peer, target_speedup=3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rules_path", type=Path, help="the retention rule set")
    parser.add_argument("document_count", nargs="?", type=int, default=100_000)
    arguments = parser.parse_args()

    benchmark_library(arguments.rules_path, arguments.document_count)
    with create_scratch_directory() as scratch_directory:
        benchmark_command(scratch_directory, arguments.rules_path, _COMMAND_SIZE_FACTOR * arguments.document_count)


if __name__ == "__main__":
    main()
