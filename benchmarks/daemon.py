"""Compares the daemon with the commands, on a directory tree and on an imported history."""

import argparse
import csv
import json
import os
import shutil
import time
from collections.abc import Callable, Iterator
from itertools import batched, cycle, islice
from pathlib import Path
from statistics import median

from daemon_client import DaemonClient, measure_median_seconds, run_daemon
from folders import create_tree
from store import write_history
from timing import ROUND_COUNT, create_scratch_directory, report_speedup, run_ebbtide

# Uses the document with an ID, and returns the ID that the document has afterwards.
type DocumentChange = Callable[[DaemonClient, str], str]

_MAX_FADED_DOCUMENTS = 20_000
_CHANGES_PER_MEASUREMENT = 15
_CHANGE_PAUSE_SECONDS = 0.2
_LOOKUPS_PER_ROUND = 400
_IDLE_WARM_UP_SECONDS = 5
_IDLE_MEASUREMENT_SECONDS = 20
_CYCLES_PER_FULL_SCAN = 50
_MEMORY_SAMPLE_INTERVALS = 5
_EVENT_BATCH_SIZES = (1000, 10_000)


def post_event(client: DaemonClient, document_id: str) -> str:
    client.post_view_event(document_id)
    return document_id


def edit_file(client: DaemonClient, path: str) -> str:
    with open(path, "ab") as file:
        file.write(b"more")
    return path


def rename_and_edit_file(client: DaemonClient, path: str) -> str:
    new_path = path + ".pdf"
    os.rename(path, new_path)
    return edit_file(client, new_path)


def assert_not_faded(client: DaemonClient, document_id: str) -> None:
    assert client.get_labels(document_id)[0]["visibility"] != "fade-out"


def benchmark_change_latency(
    client: DaemonClient, change_document: DocumentChange, faded_ids: Iterator[str], copy_directory: Path
) -> None:
    """Compare `plan` with the time until a look-up and the label stream reflect a change.

    `plan` runs on the copy of the space in `copy_directory`, so that the daemon does not have to reload the original.
    """
    plan_seconds = median(run_ebbtide(copy_directory, "plan").seconds for _ in range(3))

    def report_latency(endpoint_name: str, change_and_wait: Callable[[str], None]) -> None:
        document_ids = islice(faded_ids, _CHANGES_PER_MEASUREMENT)
        seconds = measure_median_seconds(change_and_wait, document_ids, pause_seconds=_CHANGE_PAUSE_SECONDS)
        label = f"  {change_document.__name__} to {endpoint_name}"
        report_speedup(label, seconds, "plan", plan_seconds, target_speedup=10)

    def change_and_look_up(document_id: str) -> None:
        assert_not_faded(client, change_document(client, document_id))

    report_latency("look-up", change_and_look_up)
    label_stream = client.open_label_stream()

    def change_and_read_stream(document_id: str) -> None:
        changed_id = change_document(client, document_id)
        assert any(label["id"] == changed_id for label in label_stream)

    report_latency("stream", change_and_read_stream)


def benchmark_lookup(client: DaemonClient, document_ids: list[str]) -> None:
    """Compare a look-up with the health check, which is the cheapest request."""
    lookup_medians = []
    health_medians = []
    for round_index in range(ROUND_COUNT):
        lookup_medians.append(measure_median_seconds(client.get_labels, document_ids[round_index::ROUND_COUNT]))
        health_medians.append(measure_median_seconds(client.send_request, ["/health"] * _LOOKUPS_PER_ROUND))
    report_speedup("  look-up", min(lookup_medians), "health", min(health_medians), target_speedup=1 / 3)


def benchmark_idle_cpu(client: DaemonClient) -> None:
    time.sleep(_IDLE_WARM_UP_SECONDS)
    initial_cpu_seconds = client.read_process_usage().cpu_seconds
    time.sleep(_IDLE_MEASUREMENT_SECONDS)
    cpu_seconds = client.read_process_usage().cpu_seconds - initial_cpu_seconds
    print(f"  idle: {cpu_seconds / _IDLE_MEASUREMENT_SECONDS:.2%} of a core (target under 1%)")
    client.reset_connection()


def benchmark_memory_growth(
    client: DaemonClient, change_document: DocumentChange, document_ids: list[str], cycle_count: int
) -> None:
    """Sample the daemon's memory during `cycle_count` cycles of a change and a look-up."""
    cycles_per_sample = max(cycle_count // _MEMORY_SAMPLE_INTERVALS, 1)
    memory_samples = []
    for cycle_index, document_id in enumerate(islice(cycle(document_ids), cycle_count + 1)):
        assert_not_faded(client, change_document(client, document_id))
        if cycle_index % _CYCLES_PER_FULL_SCAN == 0:
            client.send_request("/api/runs", b"{}")
        if cycle_index % cycles_per_sample == 0:
            memory_samples.append(f"{client.read_process_usage().resident_megabytes:.0f}")
    print(
        f"  memory over {cycle_count:,} cycles, with a full scan in every {_CYCLES_PER_FULL_SCAN}: "
        f"{', '.join(memory_samples)} MB",
        flush=True,
    )


def benchmark_event_ingestion(scratch_directory: Path, import_seconds: float) -> None:
    """Compare `import` with the time from the first POST of events.csv until a look-up reflects the last event."""
    with open(scratch_directory / "events.csv") as file:
        events = list(csv.DictReader(file))
    for batch_size in _EVENT_BATCH_SIZES:
        request_bodies = [json.dumps(batch).encode() for batch in batched(events, batch_size, strict=False)]
        daemon_directory = scratch_directory / f"ingestion{batch_size}"
        daemon_directory.mkdir()
        with run_daemon(daemon_directory) as client:
            start_time = time.perf_counter()
            for body in request_bodies:
                client.send_request("/api/events", body)
            assert client.get_labels(events[-1]["resource"])
            seconds = time.perf_counter() - start_time
        label = f"  {len(events):,} events, {batch_size:,} per request"
        report_speedup(label, seconds, "import", import_seconds, target_speedup=0.5)


def benchmark_daemon(
    scratch_directory: Path, latency_changes: list[DocumentChange], cycle_change: DocumentChange, cycle_count: int
) -> None:
    """Serve the space in `scratch_directory`, and measure latency, idle CPU time and memory growth.

    Args:
        scratch_directory: The parent of a state directory that contains the documents.
        latency_changes: The changes whose latency is measured.
        cycle_change: The change that is repeated while memory is sampled.
        cycle_count: The number of repetitions. With 0, only latency is measured.
    """
    run_ebbtide(scratch_directory, "plan")
    copy_directory = scratch_directory / "copy"
    shutil.copytree(scratch_directory / "state", copy_directory / "state")
    with run_daemon(scratch_directory) as client:
        # Using a faded document changes its label, so every measurement consumes different documents.
        faded_documents = client.send_request(f"/api/documents?visibility=fade-out&limit={_MAX_FADED_DOCUMENTS}")
        # The least buoyant come first, because the use of a linked document could change the label of the others.
        faded_ids = (document["id"] for document in reversed(faded_documents))
        for change_document in latency_changes:
            benchmark_change_latency(client, change_document, faded_ids, copy_directory)
        lookup_ids = list(islice(faded_ids, ROUND_COUNT * _LOOKUPS_PER_ROUND))
        benchmark_lookup(client, lookup_ids)
        if cycle_count > 0:
            benchmark_idle_cpu(client)
            benchmark_memory_growth(client, cycle_change, list(faded_ids) or lookup_ids, cycle_count)


def benchmark_tree(scratch_directory: Path, document_count: int, cycle_count: int) -> None:
    print(f"{document_count:,} documents in a tree")
    create_tree(scratch_directory / "tree", document_count)
    run_ebbtide(scratch_directory, "plan", scratch_directory / "tree")
    benchmark_daemon(
        scratch_directory,
        latency_changes=[post_event, edit_file, rename_and_edit_file],
        cycle_change=edit_file,
        cycle_count=cycle_count,
    )


def benchmark_history(scratch_directory: Path, document_count: int, cycle_count: int) -> None:
    print(f"{document_count:,} documents in a history")
    write_history(scratch_directory, document_count)
    event_import = run_ebbtide(scratch_directory, "import", scratch_directory / "events.csv")
    benchmark_event_ingestion(scratch_directory, event_import.seconds)
    run_ebbtide(scratch_directory, "import", scratch_directory / "links.csv")
    benchmark_daemon(scratch_directory, latency_changes=[post_event], cycle_change=post_event, cycle_count=cycle_count)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("document_count", nargs="?", type=int, default=100_000)
    parser.add_argument(
        "cycle_count", nargs="?", type=int, default=1000, help="0 skips idle CPU time and memory growth"
    )
    arguments = parser.parse_args()

    for run_benchmark in (benchmark_tree, benchmark_history):
        with create_scratch_directory() as scratch_directory:
            run_benchmark(scratch_directory, arguments.document_count, arguments.cycle_count)


if __name__ == "__main__":
    main()
