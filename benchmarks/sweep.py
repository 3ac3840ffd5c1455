"""Times every command, route and page at several sizes, and prints a Markdown table.

The photo commands are measured by photos.py instead.
"""

import argparse
import json
import os
import random
import sys
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from daemon_client import DaemonClient, measure_median_seconds, run_daemon
from pages import ACCESS_CLASSIFICATION_SECONDS, measure_page_load, open_signed_in_page
from posts import FIRST_TWEET_ID, write_archive
from timing import SECONDS_PER_DAY, create_scratch_directory, run_ebbtide

_VOCABULARY = ["Übersicht", "plan", "記録", "minutes", "budget", "essay", "travail", "photo", "draft", "résumé", "log"]
_EXTENSION_WEIGHTS = {"md": 30, "txt": 30, "pdf": 20, "jpg": 14, "odt": 1, "dmg": 5}
_FILES_DIRECTORY = "home/files"
_FILES_PER_DIRECTORY = 12  # on average
_FILES_PER_POST = 10
_RATED_POST_COUNT = 50
_LINK_PROBABILITY = 0.3
_GET_REQUEST_COUNT = 3
_RULES_YAML = """name: own
rules:
  - {name: papers, when: ext == "odt" and idle > 1y, then: {category: gold}, priority: 50}
  - {name: images, when: ext == "dmg", then: {action: trash}}
"""
_PAGE_PATHS = [
    "/",
    "/review",
    "/search?q=w77",
    "/document/50",
    "/rules",
    "/photos",
    "/posts",
    "/history",
    "/rate",
    "/setup",
]


class Command(NamedTuple):
    name: str  # the leading arguments, which also appear in the table
    extra_arguments: Sequence[object] = ()
    is_first_run: bool = False  # distinguishes the table rows of a command that is measured twice


class Request(NamedTuple):
    path: str
    body: object = None  # None for a GET request


class Timing(NamedTuple):
    label: str
    seconds: float


def create_files(root: Path, file_count: int, rng: random.Random) -> list[Path]:
    """Create text files in deep directories of very different sizes, and return their paths."""
    now = time.time()
    root.mkdir(parents=True)
    directories = [root]
    paths = []
    for index in range(file_count):
        if index % _FILES_PER_DIRECTORY == 0:
            new_directory = rng.choice(directories) / f"{rng.choice(_VOCABULARY)} {index}"
            new_directory.mkdir()
            directories.append(new_directory)
        [extension] = rng.choices(list(_EXTENSION_WEIGHTS), weights=list(_EXTENSION_WEIGHTS.values()))
        directory_index = int(len(directories) * rng.random() ** 0.3)  # favours recent directories
        path = directories[directory_index] / f"{rng.choice(_VOCABULARY)}-{index}.{extension}"
        text = " ".join(rng.choices(_VOCABULARY, k=rng.randint(5, 400)))
        path.write_text(f"{text} w{index}")
        timestamp = now - SECONDS_PER_DAY * rng.uniform(1, 1200)
        os.utime(path, (timestamp, timestamp))
        paths.append(path)
    return paths


def write_events_and_links(directory: Path, paths: list[Path], rng: random.Random) -> None:
    with open(directory / "events.csv", "w") as events_file, open(directory / "links.csv", "w") as links_file:
        events_file.write("time,resource,action,actor\n")
        links_file.write("source,target\n")
        for path in paths:
            event_count = int(rng.paretovariate(1.3)) % 200
            for _ in range(event_count):
                timestamp = path.stat().st_mtime - SECONDS_PER_DAY * rng.uniform(0, 900)
                events_file.write(f"{timestamp:.0f},{path},edit,u{rng.randrange(30)}\n")
            link_target = rng.choice(paths)
            if rng.random() < _LINK_PROBABILITY:
                links_file.write(f"{path},{link_target}\n")


def write_inputs(scratch_directory: Path, file_count: int) -> list[Path]:
    """Write the documents and every other input of the commands, and return the paths of the documents."""
    rng = random.Random(7)
    paths = create_files(scratch_directory / _FILES_DIRECTORY, file_count, rng)
    write_events_and_links(scratch_directory, paths, rng)
    write_archive(scratch_directory / "tweets.js", post_count=max(file_count // _FILES_PER_POST, _RATED_POST_COUNT))
    (scratch_directory / "own.yaml").write_text(_RULES_YAML)
    rating_lines = (f"{FIRST_TWEET_ID + index},{index % 5}\n" for index in range(_RATED_POST_COUNT))
    (scratch_directory / "rated.csv").write_text("id,rating\n" + "".join(rating_lines))
    thing_lines = (f"{path},{index % 900}d\n" for index, path in enumerate(paths))
    (scratch_directory / "things.csv").write_text("id,idle\n" + "".join(thing_lines))
    return paths


def iter_commands(scratch_directory: Path, paths: list[Path], sample_path: Path) -> Iterator[Command]:
    """Yield the commands in order. The caller must run each before it takes the next, which may depend on it."""
    rules_path = scratch_directory / "own.yaml"
    yield Command("init", ["--yes", "--folder", scratch_directory / _FILES_DIRECTORY])
    yield Command("sources add", ["posts", scratch_directory / "tweets.js"])
    yield Command("plan", is_first_run=True)
    yield Command("import", [scratch_directory / "events.csv", scratch_directory / "links.csv"])
    yield from map(Command, ("plan --json", "plan --list", "plan --all", "plan --free 1MB", "plan --at 2026-01-01"))
    yield Command("explain", [sample_path])
    yield Command("decide", [rules_path, scratch_directory / "things.csv"])
    yield Command("find", ["w77"], is_first_run=True)
    yield Command("find", ["budget"])
    yield Command("find --near", [sample_path])
    yield from map(Command, ("backtest", "models compare", "rate", "export", "rules check", "rules test"))
    yield Command("rules crosscheck", ["--sample", 200])
    yield Command("rules diff", [rules_path])
    yield Command("rules add", [rules_path, "--force"])
    yield from map(Command, ("rules list", "rules show", "rules history own", "posts summary"))
    yield Command("posts rate", [scratch_directory / "rated.csv"])
    yield Command("posts evaluate")
    yield Command("label", [sample_path, "gold"])
    yield Command("hold add", [sample_path])
    yield from map(Command, ("hold list", "hold release 1", "plan"))
    yield Command("apply", ["--yes", "--up-to", "100%"])
    yield from map(Command, ("status", "history", "verify"))
    archived_path = next(path for path in paths if not path.exists())
    yield Command("restore", [archived_path])
    yield Command("undo")
    yield Command("purge", [paths[0], "--yes"])
    yield Command("apply --reconsider")
    yield from map(Command, ("users add ann", "users list", "audit", "sources list", "spaces list"))
    yield Command("store backup", [scratch_directory / "copy"])


def iter_requests(client: DaemonClient, document_id: str) -> Iterator[Request]:
    """Yield the requests in order. The caller must send each before it takes the next, which may depend on it."""
    yield from map(Request, ("/api/me", "/api/status", "/api/documents"))
    yield Request(f"/api/documents?id={quote(document_id)}")
    yield Request(f"/api/explanation?id={quote(document_id)}")
    yield from map(Request, ("/api/labels", "/api/rules", "/api/holds", "/api/audit", "/api/plan"))
    trash_steps = client.send_request("/api/plan?action=trash&limit=20")["steps"]
    yield Request("/api/approvals", {"yes": [step["ticket"] for step in trash_steps], "trash": True})
    yield Request("/api/undo", {})
    events = [{"time": time.time(), "resource": f"posted {index}", "action": "view"} for index in range(100)]
    yield Request("/api/events", events)
    yield Request("/api/things", [{"id": "posted 1", "type": "contract"}])
    yield Request("/api/links", [{"source": "posted 1", "target": "posted 2"}])
    yield Request("/api/runs", {"job": "assess"})
    yield Request("/api/holds/add", {"ids": [document_id]})
    yield Request("/api/holds/release?hold=2", {})
    yield Request("/api/rules/deploy", {"text": _RULES_YAML.replace("1y", "2y"), "force": True})
    yield Request("/api/rules/remove?name=own", {})


def measure_command(scratch_directory: Path, command: Command) -> Timing:
    measurement = run_ebbtide(scratch_directory, *command.name.split(), *command.extra_arguments)
    label = f"`{command.name}`, the first" if command.is_first_run else f"`{command.name}`"
    return Timing(label, measurement.seconds)


def measure_request(client: DaemonClient, request: Request) -> Timing:
    """Return the median time of several GET requests, or the time of one POST request."""
    client.get_labels("nonexistent")  # waits until the daemon has processed the previous request
    if request.body is None:
        method = "GET"
        bodies: list[bytes | None] = [None] * _GET_REQUEST_COUNT
    else:
        method = "POST"
        bodies = [json.dumps(request.body).encode()]
    seconds = measure_median_seconds(partial(client.send_request, request.path), bodies)
    path_without_value = request.path.partition("=")[0]
    return Timing(f"`{method} {path_without_value}`", seconds)


def iter_timings(scratch_directory: Path, file_count: int) -> Iterator[Timing]:
    """Create a space with `file_count` files, and measure the commands, the routes and the pages in it."""
    paths = write_inputs(scratch_directory, file_count)
    sample_path = paths[len(paths) // 2]
    for command in iter_commands(scratch_directory, paths, sample_path):
        yield measure_command(scratch_directory, command)
    with run_daemon(scratch_directory) as client:
        time.sleep(ACCESS_CLASSIFICATION_SECONDS)  # The daemon's start-up analysis has opened files.
        for request in iter_requests(client, str(sample_path)):
            yield measure_request(client, request)
        with open_signed_in_page(client) as page:
            for path in _PAGE_PATHS:
                yield Timing(f"The page `{path}`", measure_page_load(page, client.base_url + path))


def print_table_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |")


def print_table(file_counts: list[int], seconds_by_label: dict[str, list[float]]) -> None:
    """Print a column for each of `file_counts`, and the growth between the last two."""
    headers = ["Seconds", *(f"{file_count:,}" for file_count in file_counts), "Growth"]
    print_table_row(*headers)
    print("|" + "---|" * len(headers))
    for label, durations in seconds_by_label.items():
        growth = durations[-1] / durations[-2] if len(durations) > 1 else 1
        print_table_row(label, *(f"{seconds:.2f}" for seconds in durations), f"{growth:.1f}x")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file_counts", nargs="*", type=int, default=[100, 10_000, 100_000])
    file_counts = parser.parse_args().file_counts

    # The commands inherit an empty standard input, so `rate` prepares its rounds and exits at its first prompt.
    with open(os.devnull) as empty_input:
        os.dup2(empty_input.fileno(), sys.stdin.fileno())

    seconds_by_label = defaultdict(list)
    for file_count in file_counts:
        with create_scratch_directory() as scratch_directory:
            for label, seconds in iter_timings(scratch_directory, file_count):
                seconds_by_label[label].append(seconds)
                print(f"{file_count:,}: {label}: {seconds:.2f} s", file=sys.stderr, flush=True)
    print_table(file_counts, seconds_by_label)


if __name__ == "__main__":
    main()
