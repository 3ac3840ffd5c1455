"""Tests the authentication, responses and request validation of the REST API."""

import os
import socket
import stat
import subprocess
import sys

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

VALID_EVENT = {"time": "2026-05-01", "resource": "a", "action": "view"}


def test_every_route_except_health_requires_the_token(daemon, home_directory):
    daemon.start()
    assert stat.S_IMODE((home_directory / "state/token").stat().st_mode) == 0o600
    invalid_headers = ({}, {"Authorization": "Bearer"}, {"Authorization": f"Bearer {daemon.token}x"})
    with httpx.Client(base_url=daemon.url, trust_env=False) as anonymous_client:
        assert anonymous_client.get("/health").json() == {"status": "ok"}
        for path, operations in daemon.http.get("/openapi.json").json()["paths"].items():
            [method] = operations
            expected_status = 200 if path == "/health" else 401
            for headers in invalid_headers:
                assert anonymous_client.request(method, path, headers=headers).status_code == expected_status
    assert daemon.token not in (home_directory / "log").read_text()


def test_only_local_hosts_and_origins_are_served(daemon):
    daemon.start()
    port = httpx.URL(daemon.url).port
    for headers, expected_status in [
        ({"Host": f"localhost:{port}", "Origin": f"http://localhost:{port}"}, 200),
        ({"Host": f"example.org:{port}"}, 403),
        ({"Host": "localhost.example.org"}, 403),
        ({"Origin": "http://example.org"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
    ]:
        assert daemon.http.post("/api/events", json=[], headers=headers).status_code == expected_status
    with socket.socket() as probe_socket:
        probe_socket.bind(("127.0.0.2", port))  # This would fail if the daemon listened on every address.


def test_documents_are_filtered_and_paged(document_tree, daemon, cli):
    for index in range(5):
        document_tree.create_file(f"old/{index}.txt", age_days=2000)
    for index in (5, 6):
        document_tree.create_file(f"new/{index}.txt")
    non_utf8_path = document_tree.create_file(os.fsdecode(b"caf\xe9 & more+.jpg"))
    document_tree.configure_space()
    daemon.start()

    pages = [daemon.http.get("/api/documents", params={"action": "archive", "limit": 2})]
    while "next" in pages[-1].links:
        pages.append(daemon.http.get(pages[-1].links["next"]["url"]))
    names_by_page = [[os.path.basename(record["id"]) for record in page.json()] for page in pages]
    assert names_by_page == [["0.txt", "1.txt"], ["2.txt", "3.txt"], ["4.txt"]]
    assert pages[0].headers["X-Total-Count"] == "5"

    assert len(daemon.get("documents", folder=document_tree / "new")) == 2
    assert len(daemon.get("documents", action="keep")) == 3
    assert len(daemon.get("documents", rule="dormant", category="silver")) == 5
    assert daemon.get("documents", id=["nothing", "/no/such/file", ""]) == []

    encoded_query = f"id={document_tree.root}/caf%E9%20%26%20more%2B.jpg"
    assert daemon.http.get(f"/api/documents?{encoded_query}").json() == daemon.get("documents", kind="image")
    api_explanation = daemon.http.get(f"/api/explanation?{encoded_query}").json()
    cli_explanation = cli("explain", non_utf8_path, "--json").records[0]
    assert api_explanation.keys() == cli_explanation.keys()
    assert api_explanation["reasons"] == cli_explanation["reasons"]


def test_invalid_request_names_the_field_and_stores_nothing(document_tree, daemon, write_rules):
    document_tree.configure_space(rules=[write_rules(("pages > 1", {"copies": 1}), fields={"pages": "number"})])
    daemon.start()
    for path, body, expected_detail in [
        ("events", [VALID_EVENT, VALID_EVENT | {"time": "yesterday"}], "events[1]: time: 'yesterday' is not a date"),
        ("events", [VALID_EVENT, {"time": "2026-05-01", "action": "view"}], "events[1]: resource is missing"),
        ("events", [VALID_EVENT | {"action": ["view"]}], "events[0]: action"),
        ("events", [VALID_EVENT, 3], "events[1]: expected an object"),
        ("events", VALID_EVENT, "body: expected a list"),
        ("events", [{}] * 100_001, "the limit of 100,000"),
        ("things", [{"id": "a"}, {"id": "b", "kind": "preson"}], "things[1]: kind: unknown kind 'preson'"),
        ("things", [{"id": "a", "pages": "many"}], "things[0]: pages"),
        ("things", [{"id": "a", f"field{index}": 1} for index in range(300)], "the limit of 200"),
        ("links", [{"source": "a", "target": "b", "relation": "autor"}], "links[0]: unknown relation"),
        ("runs", {"job": "trash"}, "job: "),
        ("approvals", {"yes": ["everything"]}, "yes[0]: "),
        ("approvals", {"yess": []}, "yess: "),
    ]:
        assert expected_detail in daemon.post(path, body, expect=422)["detail"]

    for malformed_body in (b"", b"[{", b"\xff", b"[" * 100_000):
        assert daemon.http.post("/api/events", content=malformed_body).json()["detail"].startswith("body: ")
    oversized_body = b" " * 17_000_000
    oversized_chunks = iter([b" " * 1_000_000] * 17)  # An iterator is sent without a Content-Length.
    for content in (oversized_body, oversized_chunks):
        assert daemon.http.post("/api/events", content=content).status_code == 413

    assert daemon.get("documents", limit=0, expect=422)["detail"].startswith("limit: ")
    assert daemon.get("documents", catgory="gold", expect=422)["detail"].startswith("catgory: ")
    assert daemon.get("labels", after="7-7", expect=422)["detail"].startswith("after: ")
    assert daemon.post("events", [VALID_EVENT], space="other", expect=404)["detail"].startswith("space: ")

    status = document_tree.get_status()
    assert status["documents"] == 0
    assert status["events"] == 0


def test_posted_events_are_normalised_like_imports(document_tree, daemon):
    equivalent_event = {" Time": "1 May 2026", "RESOURCE": "a", "Action": "View", "note": "extra"}
    daemon.start()
    for event in (VALID_EVENT, equivalent_event):
        assert daemon.post("events", [event, event]) == {"accepted": 2}
    assert len(daemon.get("documents")) == 1
    assert document_tree.get_status()["events"] == 1


def test_hold_list_reflects_api_and_cli_changes(document_tree, daemon, cli):
    def list_hold_sizes():
        """Return (hold number, document count) pairs, and assert that a refresh does not change them."""
        holds = daemon.get("holds")
        daemon.get_decision(path)  # refreshes the space cache
        assert daemon.get("holds") == holds
        return [(hold["hold"], hold["documents"]) for hold in holds]

    path = document_tree.create_file("case/a.txt")
    document_tree.configure_space()
    daemon.start()
    assert list_hold_sizes() == []
    daemon.post("holds/add", {"ids": [str(path.parent)]})
    assert list_hold_sizes() == [(1, 1)]
    cli("hold", "add", path)
    assert list_hold_sizes() == [(1, 1), (2, 1)]
    daemon.post("holds/release", hold=1)
    assert list_hold_sizes() == [(2, 1)]


def test_status_counts_missing_copies_like_the_cli(document_tree, daemon, cli, other_disk):
    def assert_under_replicated_count(expected_count):
        status_before_run = daemon.get("status")
        daemon.post("runs")
        for _ in range(2):  # The second response may come from a cache.
            assert daemon.get("status")["short_of_copies"] == expected_count
        cli_status = document_tree.get_status()
        assert cli_status["short_of_copies"] == expected_count
        assert cli_status["holds"] == status_before_run["holds"]

    paths = [document_tree.create_file(f"lease contract {index}.pdf") for index in range(3)]
    document_tree.configure_space(vaults=["~/vault", other_disk])
    document_tree.create_plan()
    daemon.start()
    assert_under_replicated_count(3)
    document_tree.apply_plan()
    assert_under_replicated_count(0)
    paths[0].write_text("changed")
    assert_under_replicated_count(1)
    paths[1].rename(document_tree / "old lease contract.pdf")
    cli("hold", "add", paths[0])
    assert_under_replicated_count(1)
    document_tree.create_file("new lease contract.pdf")
    assert_under_replicated_count(2)


def test_metrics_report_documents_and_jobs(daemon):
    daemon.start()
    daemon.post_event("a", age_days=2000)
    daemon.post("runs", {"job": "verify"})
    families = text_string_to_metric_families(daemon.http.get("/metrics").text)
    values = {(sample.name, *sample.labels.values()): sample.value for family in families for sample in family.samples}
    assert values["ebbtide_documents", "default"] == 1
    assert values["ebbtide_labelled_documents", "action", "default", "archive"] == 1
    assert values["ebbtide_job_failed", "verify", "default"] == 0


def test_schemathesis_finds_no_failures(document_tree, daemon, home_directory):
    pytest.importorskip("schemathesis")
    path = document_tree.create_file("old.txt", age_days=2000)
    document_tree.configure_space()
    daemon.start()
    options = [
        "--seed=1",
        "--max-examples=25",
        "--exclude-path=/api/labels/stream",
        "--generation-database=none",
        "--checks=all",
        # The schema cannot express which strings are dates, so a request that conforms to it may still be rejected.
        "--exclude-checks=positive_data_acceptance",
        f"--header=Authorization: Bearer {daemon.token}",
    ]
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{daemon.url}/openapi.json", *options]
    result = subprocess.run(command, capture_output=True, text=True, cwd=home_directory)
    assert result.returncode == 0, result.stdout[-8000:] + result.stderr
    assert daemon.get_decision(path)
