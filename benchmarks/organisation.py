"""Compares PostgreSQL with SQLite, and two Dask workers with one."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psycopg
from store import write_history_in_subprocess
from timing import Measurement, build_environment, create_scratch_directory, report_speedup, run_ebbtide

_SPACE_COUNT = 80
_DOCUMENTS_PER_SPACE = 25_000
_DASK_LOOPBACK_OPTIONS = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
_DASK_STARTUP_SECONDS = 5


def write_config(scratch_directory: Path, **settings: object) -> None:
    state_directory = scratch_directory / "state"
    state_directory.mkdir(exist_ok=True)
    (state_directory / "ebbtide.yaml").write_text(json.dumps(settings))


def get_database_megabytes(database_url: str) -> float:
    with psycopg.connect(database_url) as connection:
        [(megabytes,)] = connection.execute("SELECT pg_database_size(current_database()) / 1e6").fetchall()
    return megabytes


def drop_ebbtide_schemas(database_url: str) -> None:
    with psycopg.connect(database_url, autocommit=True) as connection:
        rows = connection.execute("SELECT nspname FROM pg_namespace WHERE nspname LIKE 'ebbtide%'").fetchall()
        for (schema_name,) in rows:
            connection.execute(f'DROP SCHEMA "{schema_name}" CASCADE')


def measure_store_commands(scratch_directory: Path, store: str, history_paths: list[Path]) -> dict[str, Measurement]:
    """Import `history_paths` into `store`, which is "sqlite" or a URL, and measure a sequence of commands."""
    write_config(scratch_directory, store=store)
    backup_directory = scratch_directory / "backup"
    commands: dict[str, list] = {
        "import": ["import", *history_paths],
        "first plan": ["plan"],
        "repeated plan": ["plan"],
        "first find": ["find", "777"],
        "find": ["find", "778"],
        "store backup": ["store", "backup", backup_directory],
    }
    measurements = {label: run_ebbtide(scratch_directory, *arguments) for label, arguments in commands.items()}
    shutil.rmtree(backup_directory)
    return measurements


def benchmark_stores(scratch_directory: Path, database_url: str, document_count: int) -> None:
    history_paths = write_history_in_subprocess(scratch_directory, document_count)
    sqlite_measurements = measure_store_commands(scratch_directory, "sqlite", history_paths)
    postgres_measurements = measure_store_commands(scratch_directory, database_url, history_paths)
    for command_label, postgres in postgres_measurements.items():
        label = f"{command_label} of {document_count:,} on PostgreSQL ({postgres.peak_megabytes:.0f} MB)"
        sqlite = sqlite_measurements[command_label]
        report_speedup(label, postgres.seconds, "SQLite", sqlite.seconds, target_speedup=1 / 1.5)
    print(f"database size: {get_database_megabytes(database_url):.0f} MB")
    drop_ebbtide_schemas(database_url)

    write_config(scratch_directory)  # The default store is SQLite.
    store_move = run_ebbtide(scratch_directory, "store", "move", database_url)
    print(f"store move: {store_move.seconds:.1f} s", flush=True)
    drop_ebbtide_schemas(database_url)


@contextmanager
def run_dask(scratch_directory: Path, *arguments: str) -> Iterator[None]:
    """Start a Dask scheduler or worker on loopback, and kill it on exit."""
    command = [sys.executable, "-m", "dask", *arguments, *_DASK_LOOPBACK_OPTIONS]
    command += ["--scheduler-file", str(scratch_directory / "scheduler")]
    process = subprocess.Popen(command, env=build_environment(scratch_directory), stderr=subprocess.DEVNULL)
    try:
        time.sleep(_DASK_STARTUP_SECONDS)
        yield
    finally:
        process.kill()


def benchmark_workers(scratch_directory: Path, database_url: str) -> None:
    history_paths = write_history_in_subprocess(scratch_directory, _DOCUMENTS_PER_SPACE)
    spaces: dict[str, dict] = {f"s{index}": {} for index in range(_SPACE_COUNT)}
    write_config(scratch_directory, store=database_url, spaces=spaces)
    for space_name in spaces:
        run_ebbtide(scratch_directory, "import", *history_paths, "--space", space_name)
    run_ebbtide(scratch_directory, "plan", "--all")  # Only repeated plans are measured.
    local_plan = run_ebbtide(scratch_directory, "plan", "--all")
    print(f"{_SPACE_COUNT} spaces of {_DOCUMENTS_PER_SPACE:,} on the local pool: {local_plan.seconds:.1f} s")

    seconds_by_worker_count = {}
    with ExitStack() as dask_processes:
        dask_processes.enter_context(run_dask(scratch_directory, "scheduler", "--port", "0"))
        scheduler_address = json.loads((scratch_directory / "scheduler").read_text())["address"]
        write_config(scratch_directory, store=database_url, spaces=spaces, cluster=scheduler_address)
        for worker_count in (1, 2):
            dask_processes.enter_context(run_dask(scratch_directory, "worker", "--nthreads", "1", "--no-nanny"))
            seconds_by_worker_count[worker_count] = run_ebbtide(scratch_directory, "plan", "--all", run_count=3).seconds
    report_speedup("two workers", seconds_by_worker_count[2], "one", seconds_by_worker_count[1], target_speedup=1.6)
    drop_ebbtide_schemas(database_url)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("database_url", help="an empty PostgreSQL database; all schemas named ebbtide* are dropped")
    parser.add_argument("document_count", nargs="?", type=int, default=1_000_000)
    arguments = parser.parse_args()

    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    with create_scratch_directory() as scratch_directory:
        benchmark_stores(scratch_directory, arguments.database_url, arguments.document_count)
    with create_scratch_directory() as scratch_directory:
        benchmark_workers(scratch_directory, arguments.database_url)


if __name__ == "__main__":
    main()
