"""Measures the load time of each page in Chromium, in a small space and in a large one."""

import argparse
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

from daemon_client import DaemonClient, run_daemon
from playwright.sync_api import Page, sync_playwright
from store import write_history
from timing import create_scratch_directory, run_ebbtide

from ebbtide.adapters.web import login_tokens

# The daemon needs this long to decide whether a file that was opened counts as read.
ACCESS_CLASSIFICATION_SECONDS = 4

_PAGE_PATHS = [
    "/",
    "/review",
    "/history",
    "/search",
    "/search?q=777",
    "/search?q=note",
    "/document/500",
    "/rules",
    "/photos",
    "/posts",
    "/setup",
    "/rate",
]
_INSTALLER_COUNT = 100  # Old installers on disk ensure that some steps await approval.
_INSTALLER_AGE_SECONDS = 1e8
_EDITED_FILE = "home/files/diary.txt"
_LOAD_COUNT = 3
_PAGE_TIMEOUT_MILLISECONDS = 300_000


def populate_space(scratch_directory: Path, document_count: int) -> None:
    """Import a history of `document_count` documents, and scan a small directory."""
    history_paths = write_history(scratch_directory, document_count)
    files_directory = scratch_directory / "home/files"
    files_directory.mkdir(parents=True)
    timestamp = time.time() - _INSTALLER_AGE_SECONDS
    for index in range(_INSTALLER_COUNT):
        path = files_directory / f"setup {index}.dmg"
        path.write_text(str(index))
        os.utime(path, (timestamp, timestamp))
    (scratch_directory / _EDITED_FILE).touch()
    run_ebbtide(scratch_directory, "import", *history_paths)
    run_ebbtide(scratch_directory, "plan", files_directory)


def is_search_query(url: str) -> bool:
    return "?q=" in url


def measure_page_load(page: Page, url: str) -> float:
    """Open `url`, assert that it shows no error, and return the seconds until it was complete."""
    start_time = time.perf_counter()
    page.goto(url)
    if is_search_query(url):
        page.wait_for_function("document.querySelector('.card')", timeout=_PAGE_TIMEOUT_MILLISECONDS)
        if "so far" in page.inner_text(".card"):
            print(f"  partial results after {time.perf_counter() - start_time:.2f} s", flush=True)
    page.wait_for_function("document.querySelector('[data-ready]')", timeout=_PAGE_TIMEOUT_MILLISECONDS)
    seconds = time.perf_counter() - start_time
    assert page.locator(".problem").count() == 0, page.inner_text("main")
    return seconds


@contextmanager
def open_signed_in_page(client: DaemonClient) -> Iterator[Page]:
    """Start Chromium, and yield a page that is signed in to the daemon of `client`."""
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        measure_page_load(page, login_tokens.create_sign_in_link(client.base_url, client.token))
        yield page


def measure_page_scenarios(scratch_directory: Path, client: DaemonClient, page: Page, path: str) -> dict[str, float]:
    """Return the load time of `path` at first, after a change that invalidates the caches, and without a change."""
    url = client.base_url + path
    first_seconds = measure_page_load(page, url)
    seconds_after_change = []
    for index in range(_LOAD_COUNT):
        document_id = f"area{index}/set0/note {index}.md"
        client.post_view_event(document_id)
        if is_search_query(path):
            (scratch_directory / _EDITED_FILE).write_text(f"{path} {index}")
            time.sleep(ACCESS_CLASSIFICATION_SECONDS)
        client.get_labels(document_id)  # waits until the daemon has processed the changes
        seconds_after_change.append(measure_page_load(page, url))
    repeated_seconds = [measure_page_load(page, url) for _ in range(_LOAD_COUNT)]
    return {"first": first_seconds, "after a change": median(seconds_after_change), "again": median(repeated_seconds)}


def benchmark_pages(scratch_directory: Path, document_count: int, baselines: dict[str, dict[str, float]]) -> None:
    """Time every page, and compare it with its entry in `baselines`, which the first call adds."""
    populate_space(scratch_directory, document_count)
    with run_daemon(scratch_directory) as client, open_signed_in_page(client) as page:
        for path in _PAGE_PATHS:
            seconds_by_scenario = measure_page_scenarios(scratch_directory, client, page, path)
            baseline_seconds = baselines.setdefault(path, seconds_by_scenario)
            summary = "; ".join(
                f"{scenario} {seconds:.2f} s, {seconds / baseline_seconds[scenario]:.1f}x"
                for scenario, seconds in seconds_by_scenario.items()
            )
            print(f"{document_count:,} documents, {path}: {summary} (at most 2x)", flush=True)
        print(f"  daemon memory: {client.read_process_usage().resident_megabytes:.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("document_counts", nargs="*", type=int, default=[1000, 1_000_000])
    arguments = parser.parse_args()

    baselines: dict[str, dict[str, float]] = {}
    for document_count in arguments.document_counts:
        with create_scratch_directory() as scratch_directory:
            benchmark_pages(scratch_directory, document_count, baselines)


if __name__ == "__main__":
    main()
