"""Tests a daemon process end to end, through its API, the command line and the file system."""

import json
import os
import signal
import subprocess
import sys
from itertools import islice

import httpx
import pytest
from support.daemon_process import TIMEOUT_SECONDS, install_recording_program, wait_until
from support.filesystem import EBBTIDE_COMMAND, find_traces, write_state_file

from ebbtide.engine.service.runtime.app_context import AppContext

pytestmark = pytest.mark.stores

ARCHIVE_CLOSED_PROJECTS = ('all(project, since("closed") > 90d)', {"action": "archive"})
ARCHIVE_EVERYTHING = ("true", {"action": "archive"})


def index_without_buoyancy(decisions):
    """Return `decisions` by id, without the buoyancy, which depends on the time of the assessment."""
    return {
        decision["id"]: {key: value for key, value in decision.items() if key != "buoyancy"} for decision in decisions
    }


def iter_stream_changes(response):
    """Yield the parsed data of each server-sent event in `response`."""
    for line in response.iter_lines():
        if line.startswith("data: "):
            yield json.loads(line.removeprefix("data: "))


def test_decisions_follow_file_changes_and_posts(document_tree, daemon, write_rules, cli):
    report_path = document_tree.create_file("work/report.txt", age_days=400)
    lease_path = document_tree.create_file("lease contract.pdf", age_days=400)
    document_tree.configure_space(rules=[write_rules(ARCHIVE_CLOSED_PROJECTS)])
    daemon.start()
    assert daemon.get_decision(report_path)["visibility"] == "fade-out"
    assert daemon.get_decision(lease_path)["category"] == "gold"

    report_path.write_text("edited")
    assert daemon.get_decision(report_path)["visibility"] == "show"

    daemon.post("things", [{"id": str(lease_path), "project": "atlas"}])
    renamed_path = lease_path.rename(document_tree / "work/signed contract.pdf")
    assert daemon.get_decision(lease_path) is None
    assert daemon.get_decision(renamed_path)["action"] == "keep"
    daemon.post_event("atlas", "closed", age_days=100)
    assert daemon.get_decision(renamed_path)["action"] == "archive"

    cli_decisions = cli("plan", "--json").records
    assert index_without_buoyancy(daemon.get("documents")) == index_without_buoyancy(cli_decisions)


def test_last_valid_rules_and_posts_survive_a_kill(document_tree, daemon, cli, write_rules):
    lease_path = document_tree.create_file("lease contract.pdf", age_days=400)
    rules_path = write_rules(ARCHIVE_CLOSED_PROJECTS)
    document_tree.configure_space(rules=[rules_path])
    daemon.start()
    assert daemon.get_decision(lease_path)["action"] == "keep"  # this also waits for the first scan
    daemon.post("things", [{"id": str(lease_path), "project": "atlas"}])
    daemon.post_event("atlas", "closed", age_days=100)
    renamed_path = lease_path.rename(document_tree / "signed contract.pdf")
    assert daemon.get_decision(renamed_path)["action"] == "archive"

    valid_rules = rules_path.read_text()
    rules_path.write_text(valid_rules.replace("project", "projcet"))
    assert daemon.get_decision(renamed_path)["action"] == "archive"
    wait_until(lambda: "last valid revision" in str(document_tree.get_status()["problems"]))
    [problem] = document_tree.get_status()["problems"]
    assert "own.yaml:" in problem
    assert "projcet" in problem

    daemon.post_event("memo.txt")
    assert daemon.stop(kill=True) == -signal.SIGKILL
    assert document_tree.get_status()["daemon"] is None
    new_path = document_tree.create_file("created during downtime.txt")
    daemon.start()
    assert daemon.get_decision("memo.txt")["buoyancy"] > 0.7
    assert daemon.get_decision(new_path)
    assert daemon.get_decision(renamed_path)["action"] == "archive"

    rules_path.write_text(valid_rules.replace("90d", "200d"))
    assert daemon.get_decision(renamed_path)["action"] == "keep"
    wait_until(lambda: not document_tree.get_status()["problems"])
    assert index_without_buoyancy(daemon.get("documents")) == index_without_buoyancy(cli("plan", "--json").records)
    assert document_tree.get_status()["daemon"] == daemon.url
    assert daemon.stop() == 0
    assert daemon.read_log()[-1]["message"] == "stopped"


def test_acknowledged_events_survive_a_kill(document_tree, daemon):
    for start_count in (1, 2, 3):
        daemon.start()
        for batch_index in range(20):
            resource = f"{start_count}/{batch_index}"
            events = [{"time": 1e9 + offset, "resource": resource, "action": "view"} for offset in range(50)]
            daemon.post("events", events)
        daemon.stop(kill=True)
        assert document_tree.get_status()["events"] == start_count * 1000


def test_file_changes_are_stored_without_a_request(document_tree, daemon):
    document_tree.create_file("first.txt")
    document_tree.configure_space()
    daemon.start()
    wait_until(lambda: document_tree.get_status()["documents"] == 1)
    document_tree.create_file("new/directory/second.txt")
    wait_until(lambda: document_tree.get_status()["documents"] == 2)


def test_daemon_follows_cli_commands(document_tree, daemon, cli, home_directory):
    old_path = document_tree.create_file("old.txt", age_days=2000)
    document_tree.create_file("new.txt")
    document_tree.configure_space()
    daemon.start()
    assert daemon.get_decision(old_path)["action"] == "archive"

    cli("hold", "add", old_path)
    assert daemon.get_decision(old_path)["action"] == "keep"
    cli("hold", "release", old_path)
    cli("plan")
    document_tree.apply_plan()
    assert daemon.get_decision(old_path) is None
    cli("undo")
    assert daemon.get_decision(old_path)

    work_directory = home_directory / "work"
    work_directory.mkdir()
    (work_directory / "x.txt").touch()
    cli("spaces", "add", "work")
    cli("sources", "add", "folder", work_directory, "--space", "work")
    assert len(daemon.get("documents", space="work")) == 1
    cli("spaces", "remove", "work")
    daemon.get("documents", space="work", expect=404)


def test_cli_plan_and_standing_plan_are_independent(document_tree, daemon, cli, write_rules):
    for name in ("a/old.txt", "b/old.txt"):
        document_tree.create_file(name, age_days=2000)
    document_tree.configure_space()
    daemon.start()
    cli("plan", document_tree / "a")
    daemon.post("runs")
    document_tree.apply_plan()
    assert document_tree.list_files() == {"b/old.txt"}

    cursor = daemon.get("labels", after="now")["cursor"]
    cli("plan", "--rules", write_rules(("true", {"action": "trash"})))
    assert daemon.get("labels", after=cursor)["changes"] == []


def test_approval_executes_only_its_tickets_and_can_be_undone(document_tree, daemon):
    for name in ("approved.txt", "declined.txt", "pending.txt", "setup.exe"):
        document_tree.create_file(name, age_days=2000)
    document_tree.configure_space()
    expected_snapshot = document_tree.take_snapshot()
    tickets = daemon.start().get_tickets()

    approval = {"yes": [tickets["approved.txt"], tickets["setup.exe"]], "no": [tickets["declined.txt"]]}
    result = daemon.post("approvals", approval)
    assert "requires separate approval" in result["notices"][0]
    assert document_tree.list_files() == {"declined.txt", "pending.txt", "setup.exe"}
    assert daemon.get_tickets().keys() == {"pending.txt", "setup.exe"}

    daemon.post("approvals", {"yes": [tickets["setup.exe"]], "trash": True})
    assert document_tree.list_files() == {"declined.txt", "pending.txt"}

    daemon.post("undo")
    daemon.post("undo", {"run": result["run"]})
    assert document_tree.take_snapshot() == expected_snapshot


@pytest.mark.parametrize(
    ("condition", "model", "expected_detail"),
    [("size >= 0", None, "have changed"), (None, "weibull", "have changed"), ("sise", None, "no step is executed")],
    ids=["changed rule", "changed model", "invalid rule"],
)
def test_ticket_is_rejected_under_another_revision(
    document_tree, daemon, write_rules, write_file, condition, model, expected_detail
):
    scenario_path = write_file("scenario.yaml", "name: own\nbuoyancy: {model: summed}")
    document_tree.create_file("a.txt")
    document_tree.configure_space(scenario=scenario_path, rules=[write_rules(ARCHIVE_EVERYTHING)])
    tickets = daemon.start().get_tickets()
    if model:
        scenario_path.write_text(f"name: own\nbuoyancy: {{model: {model}}}")
    if condition:
        write_rules((condition, {"action": "archive"}))
    assert expected_detail in daemon.post("approvals", {"yes": [tickets["a.txt"]]}, expect=409)["detail"]
    assert document_tree.list_files() == {"a.txt"}
    assert daemon.get_tickets().keys() == {"a.txt"}


def test_file_changed_or_used_after_its_ticket_is_skipped(document_tree, daemon, write_rules, write_file):
    changed_path = document_tree.create_file("changed.txt")
    used_path = document_tree.create_file("used.txt")
    scenario_path = write_file("empty.yaml", "name: empty")  # A built-in scenario would protect recently used files.
    document_tree.configure_space(rules=[write_rules(ARCHIVE_EVERYTHING)], scenario=scenario_path)
    tickets = daemon.start().get_tickets()
    changed_path.write_text("new work")
    daemon.post_event(used_path)
    steps = daemon.post("approvals", {"yes": list(tickets.values())})["steps"]
    assert [step["state"] for step in steps] == ["skipped", "skipped"]
    assert len(document_tree.list_files()) == 2


def test_label_stream_resumes_and_omits_superseded_changes(daemon):
    daemon.start()
    for id_ in ("a", "b", "c"):
        daemon.post_event(id_, "create", age_days=2000)
    with daemon.http.stream("GET", "/api/labels/stream") as response:
        changes = iter_stream_changes(response)
        initial_actions = [(change["id"], change["action"]) for change in islice(changes, 3)]
        assert initial_actions == [("a", "archive"), ("b", "archive"), ("c", "archive")]
        daemon.post_event("a")
        last_change = next(changes)
        assert last_change["id"] == "a"
        assert last_change["action"] == "keep"

    daemon.post_event("b", "delete")
    daemon.stop(kill=True)
    daemon.start()
    with daemon.http.stream("GET", "/api/labels/stream", headers={"Last-Event-ID": last_change["cursor"]}) as response:
        changes = iter_stream_changes(response)
        deletion = next(changes)
        assert deletion["id"] == "b"
        assert deletion["present"] is False
        replayed_actions = [(change["id"], change["action"]) for change in daemon.get("labels")["changes"]]
        assert replayed_actions == [("c", "archive"), ("a", "keep"), ("b", None)]

        # The daemon must end the stream itself. If a shutdown timeout cut the connection, httpx would raise an error.
        daemon.process.terminate()
        assert list(changes) == []
    assert daemon.process.wait(TIMEOUT_SECONDS) == 0


@pytest.mark.stores("sqlite")
def test_failing_space_or_source_does_not_affect_others(document_tree, daemon, home_directory):
    document_tree.create_file("a.txt")
    space_configs = {
        "default": {"sources": [str(document_tree.root), str(home_directory / "unplugged")]},
        "norules": {"rules": ["missing.yaml"]},
        "damaged": {},
    }
    (home_directory / "state/spaces").mkdir(parents=True)
    (home_directory / "state/spaces/damaged.db").write_bytes(b"not a database" * 100)
    write_state_file("ebbtide.yaml", json.dumps({"spaces": space_configs}))
    daemon.start()
    assert len(daemon.get("documents")) == 1
    assert "missing.yaml" in daemon.get("documents", space="norules", expect=409)["detail"]
    assert "damaged.db" in daemon.get("documents", space="damaged", expect=409)["detail"]

    write_state_file("missing.yaml", "name: restored")
    assert daemon.get("documents", space="norules") == []

    write_state_file("ebbtide.yaml", "spaces: [")
    document_tree.create_file("b.txt")
    assert len(daemon.get("documents")) == 2
    assert "ebbtide.yaml:1" in daemon.get("status")["problems"][-1]


def test_purge_erases_posted_records(daemon, cli, home_directory):
    daemon.start()
    daemon.post_event("zebra.txt")
    cli("purge", "zebra.txt", "--yes")
    assert daemon.get_decision("zebra.txt") is None
    assert not find_traces(home_directory, "zebra")


@pytest.mark.stores("sqlite")
def test_state_directory_and_port_allow_one_daemon(daemon, home_directory):
    def run_failing_serve(port, **environment):
        """Run `serve`, assert that it fails, and return its standard error output."""
        command = [*EBBTIDE_COMMAND, "serve", "--port", str(port)]
        result = subprocess.run(
            command, capture_output=True, text=True, env=os.environ | environment, timeout=TIMEOUT_SECONDS
        )
        assert result.returncode == 1
        return result.stderr

    daemon.start()
    assert daemon.url in run_failing_serve(port=0)
    used_port = httpx.URL(daemon.url).port
    assert "already in use" in run_failing_serve(used_port, EBBTIDE_HOME=str(home_directory / "other"))


def test_clean_shutdown_while_a_job_waits_for_the_space_lock(daemon):
    with AppContext().lock_space("default"):
        daemon.start()
        daemon.get("documents")
        assert daemon.stop() == 0


def test_systemd_unit_is_installed_and_removed(cli, home_directory, monkeypatch):
    calls_path = home_directory / "calls"
    install_recording_program(home_directory / "bin/systemctl", calls_path)
    monkeypatch.setenv("PATH", str(home_directory / "bin"))
    monkeypatch.setenv("EBBTIDE_HOME", str(home_directory / '100% "mine"'))

    assert cli("serve", "--install", "--port", 9000, "--json").records[0]["started"]
    unit_path = home_directory / ".config/systemd/user/ebbtide.service"
    unit_text = unit_path.read_text()
    assert f'ExecStart="{sys.executable}" -P -m ebbtide.adapters.cli serve --port 9000\n' in unit_text
    assert f'Environment="EBBTIDE_HOME={home_directory}/100%% \\"mine\\""\n' in unit_text

    cli("serve", "--uninstall")
    assert not unit_path.exists()
    assert calls_path.read_text().splitlines() == [
        "--user daemon-reload",
        "--user enable ebbtide.service",
        "--user restart ebbtide.service",
        "--user disable --now ebbtide.service",
    ]


def test_renamed_file_has_former_ids_and_can_be_declined(document_tree, daemon):
    old_path = document_tree.create_file("old.txt", age_days=2000)
    document_tree.configure_space()
    ticket = daemon.start().get_tickets()["old.txt"]
    cursor = daemon.get("labels", after="now")["cursor"]
    new_path = old_path.rename(document_tree / "new.txt")
    [change] = daemon.get("labels", after=cursor)["changes"]
    assert change["id"] == str(new_path)
    assert change["former_ids"] == [str(old_path)]
    assert daemon.post("approvals", {"no": [ticket]})["declined"] == 1
    assert daemon.post("approvals", {"yes": [ticket]})["lapsed"] == [ticket]


@pytest.mark.stores("sqlite")
def test_approval_for_locked_space_is_rejected_not_queued(document_tree, daemon):
    document_tree.create_file("old.txt", age_days=2000)
    document_tree.configure_space()
    daemon.start()
    daemon.post("runs")
    tickets = daemon.get_tickets()
    with AppContext().lock_space("default"):
        daemon.post("approvals", {"yes": list(tickets.values())}, expect=503)
    daemon.post("runs")
    assert document_tree.list_files() == {"old.txt"}
