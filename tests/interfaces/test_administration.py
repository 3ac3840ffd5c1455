"""Pins the JSON output and storage of the commands that manage spaces, sources, users, the store and the daemon."""

import json
import os
import time

import pytest


def test_spaces_and_sources(document_tree, recorder, home_directory):
    document_tree.create_file("notes.txt", 400)
    recorder.run_command("init", "--yes", "--folder", document_tree.root, "--archive-after", "1y", "--keep", "taxes")
    recorder.run_command("spaces add", "office", "--organisation", "acme", "--group", "finance", "--user", "ann")
    (home_directory / "share").mkdir()
    (home_directory / "share/report.txt").write_text("report")
    recorder.run_command("sources add", "folder", home_directory / "share", "--space", "office")
    recorder.run_command("plan --all")
    (home_directory / "share").rename(home_directory / "moved")
    recorder.run_command("sources relocate", home_directory / "share", home_directory / "moved", "--space", "office")
    for command in ("sources", "sources list", "spaces", "spaces list"):
        recorder.run_command(command)
    recorder.run_command("sources remove", home_directory / "moved", "--space", "office")
    recorder.run_command("spaces remove", "office")
    recorder.run_command("audit")
    recorder.assert_snapshots("spaces")


def test_config(recorder, monkeypatch):
    monkeypatch.setenv("VISUAL", "true")
    recorder.run_command("config set", "strategy", "balanced")
    recorder.run_command("config get", "strategy")
    recorder.run_command("config unset", "strategy")
    recorder.run_command("config edit")
    recorder.assert_snapshots("config")


def test_users(document_tree, recorder):
    document_tree.configure_space()
    recorder.run_command("users add", "ann", "--role", "reviewer", "--group", "finance", "--space", "default")
    recorder.run_command("users token", "ann")
    recorder.run_command("users")
    recorder.run_command("users list")
    recorder.run_command("users revoke", "ann")
    recorder.run_command("users remove", "ann")
    recorder.run_command("audit")
    recorder.assert_snapshots("users")


def test_store(document_tree, recorder, cli, home_directory):
    document_tree.create_file("notes.txt", 400)
    document_tree.create_plan()
    cli("label", document_tree / "notes.txt", "gold")  # A label triggers the automatic backup.
    recorder.run_command("store")
    recorder.run_command("store backup", home_directory / "backup")
    (home_directory / "state/spaces/default.db").write_bytes(b"not a database" * 500)
    recorder.run_command("store recover")
    recorder.assert_snapshots("store")


def test_store_move(document_tree, recorder, cli, postgres_url):
    document_tree.create_file("notes.txt", 400)
    document_tree.create_plan()
    cli("store", "move", postgres_url)
    recorder.run_command("store move", "sqlite")
    recorder.assert_snapshots("store_move")


def test_demo_and_export(recorder, home_directory):
    pytest.importorskip("pyoxigraph")
    recorder.run_command("demo")
    recorder.run_command("export", home_directory / "export.ttl", "--space", "demo")
    recorder.assert_snapshots("demo")


def test_systemd_unit(recorder, tmp_path, monkeypatch):
    stub = tmp_path / "systemctl"
    stub.write_text("#!/bin/sh\n")
    stub.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    recorder.run_command("serve --install")
    recorder.run_command("serve --uninstall")
    recorder.assert_snapshots("systemd")


def test_daemon(document_tree, recorder, daemon, home_directory, monkeypatch):
    pytest.importorskip("nicegui")
    monkeypatch.delenv("JOURNAL_STREAM", raising=False)
    document_tree.create_file("notes.txt", 400)
    document_tree.configure_space()
    daemon.start("sh", "-c", 'exec "$@" --json > serve.jsonl', "sh")
    daemon.post("events", [{"time": time.time(), "resource": str(document_tree / "notes.txt"), "action": "view"}])
    for job in ("assess", "preserve", "act", "verify", "analyse"):
        daemon.post("runs", {"job": job})
    recorder.run_command("status")
    daemon.stop()
    recorder.add_rows("serve", [json.loads((home_directory / "serve.jsonl").read_bytes())])
    recorder.assert_snapshots("daemon")
