"""Compares a full plan from the store with a bare sqlite3 cursor over the same rows.

numpy and the engine are imported inside functions that run in a subprocess, to keep the benchmark process small.
"""

import argparse
import sqlite3
import time
from collections import deque
from contextlib import closing
from pathlib import Path

from timing import SECONDS_PER_DAY, call_in_subprocess, create_scratch_directory, report_speedup, run_ebbtide

_EVENTS_PER_DOCUMENT = 10
_LINKS_PER_DOCUMENT = 5
_ACTOR_COUNT = 200
_HISTORY_SECONDS = 5 * 365 * SECONDS_PER_DAY


def get_history_paths(directory: Path) -> list[Path]:
    return [directory / "events.csv", directory / "links.csv"]


def write_history(directory: Path, document_count: int) -> list[Path]:
    """Write events.csv and links.csv, and return their paths. Some documents are used far more often than others."""
    import numpy as np

    rng = np.random.default_rng(document_count)
    now = int(time.time())
    document_ids = np.array(
        [f"area{index % 97}/set{index // 50}/note {index}.md" for index in range(document_count)], dtype=object
    )
    usage_actions = np.array(["view", "view", "edit", "annotate"], dtype=object)
    actor_ids = np.array([f"u{index}" for index in range(_ACTOR_COUNT)], dtype=object)

    def sample_skewed_ids():
        indices = (document_count * rng.random(document_count) ** 2).astype(int)
        return document_ids[indices]

    events_path, links_path = get_history_paths(directory)
    with open(events_path, "w") as events_file, open(links_path, "w") as links_file:
        events_file.write("time,resource,action,actor\n")
        links_file.write("source,target\n")
        # Each batch has `document_count` rows.
        for batch_index in range(_EVENTS_PER_DOCUMENT):
            timestamps = now - rng.integers(0, _HISTORY_SECONDS, document_count)
            times = np.datetime_as_string(timestamps.astype("datetime64[s]")).tolist()
            if batch_index == 0:
                resources = document_ids
                actions = ["create"] * document_count
            else:
                resources = sample_skewed_ids()
                actions = rng.choice(usage_actions, document_count)
            actors = rng.choice(actor_ids, document_count)
            events_file.writelines(map("{}Z,{},{},{}\n".format, times, resources, actions, actors, strict=True))
            if batch_index < _LINKS_PER_DOCUMENT:
                link_sources = rng.choice(document_ids, document_count)
                links_file.writelines(map("{},{}\n".format, link_sources, sample_skewed_ids(), strict=True))
    return [events_path, links_path]


def write_history_in_subprocess(directory: Path, document_count: int) -> list[Path]:
    """Call `write_history` without raising the peak memory of this process."""
    call_in_subprocess(write_history, directory, document_count)
    return get_history_paths(directory)


def copy_to_plain_tables(store_path: Path, output_path: Path) -> None:
    """Copy the rows of a space into the most compact SQLite tables: integers wherever possible, and no index."""
    from ebbtide.engine.store.spaces import StoredSpace
    from ebbtide.engine.store.sqlite import SqliteDatabase

    with SqliteDatabase(store_path).read_transaction() as store_connection:
        space = StoredSpace(store_connection).space
    relations = space.relations
    columns_by_table: dict[str, list] = {
        "things": [range(len(space)), space.ids.values],
        "events": [column.astype(int).tolist() for column in space.events],
        "links": [column.tolist() for column in (relations.source, relations.target, relations.relation)],
    }
    with closing(sqlite3.connect(output_path)) as connection:
        for table_name, columns in columns_by_table.items():
            column_names = ", ".join(f"column{index}" for index in range(len(columns)))
            placeholders = ", ".join("?" * len(columns))
            connection.execute(f"CREATE TABLE {table_name} ({column_names})")
            connection.executemany(f"INSERT INTO {table_name} VALUES ({placeholders})", zip(*columns, strict=True))
        connection.commit()


def measure_cursor_seconds(database_path: Path) -> float:
    """Return the time to fetch and discard every row of the plain tables."""
    start_time = time.perf_counter()
    with closing(sqlite3.connect(database_path)) as connection:
        for table_name in ("things", "events", "links"):
            deque(connection.execute(f"SELECT * FROM {table_name}"), maxlen=0)
    return time.perf_counter() - start_time


def benchmark_store(scratch_directory: Path, document_count: int) -> None:
    history_paths = write_history_in_subprocess(scratch_directory, document_count)
    history_import = run_ebbtide(scratch_directory, "import", *history_paths)
    print(f"import: {history_import.seconds:.1f} s, {history_import.peak_megabytes:.0f} MB")

    plain_database_path = scratch_directory / "plain.db"
    call_in_subprocess(copy_to_plain_tables, scratch_directory / "state/spaces/default.db", plain_database_path)
    cursor_seconds = min(measure_cursor_seconds(plain_database_path) for _ in range(2))
    for plan_label, options in (("first plan", ["--json"]), ("repeated plan", ["--json"]), ("summary", [])):
        plan = run_ebbtide(scratch_directory, "plan", *options, stdout_path=scratch_directory / "stdout")
        label = f"{plan_label} of {document_count:,} ({plan.peak_megabytes:.0f} MB)"
        report_speedup(label, plan.seconds, "cursor", cursor_seconds, target_speedup=0.5)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("document_count", nargs="?", type=int, default=1_000_000)
    arguments = parser.parse_args()

    with create_scratch_directory() as scratch_directory:
        benchmark_store(scratch_directory, arguments.document_count)


if __name__ == "__main__":
    main()
