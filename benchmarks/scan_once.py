"""Scans the sources of the default space, saves it, and prints the seconds for each kind of source as JSON.

source_timing.py runs this script in a new process, so that each time includes the import of the source's parser.
"""

import gc
import json
import time


def main() -> None:
    gc.set_threshold(1_000_000)  # The command line also sets this before it imports the engine.
    from ebbtide.engine.service.execution.executor import open_write_session
    from ebbtide.engine.service.ingest import scan
    from ebbtide.engine.service.runtime.app_context import AppContext

    seconds_by_kind = {}
    scan_source = scan._scan_source

    def scan_source_with_timer(source, *arguments, **options):
        start_time = time.perf_counter()
        scan_source(source, *arguments, **options)
        seconds_by_kind[source.kind] = time.perf_counter() - start_time

    scan._scan_source = scan_source_with_timer
    with open_write_session(AppContext(), "default") as session:
        failures = scan.scan_sources(session.app_context, "default", session.space, time.time()).failures
        session.save_changes()
    assert not failures, failures
    print(json.dumps(seconds_by_kind))


if __name__ == "__main__":
    main()
