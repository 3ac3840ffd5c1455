"""Tests the `import` command on CSV and JSON Lines files."""

import csv
import gzip

import pytest

pytestmark = pytest.mark.stores

EVENTS_CSV = "time,resource,action,actor\n2026-03-04T10:00:00Z,a,create,ann\n2026-03-25T10:00:00Z,b,edit,\n"
AFTER_EVENTS_DATE = "2026-04-01"


def get_counts(cli):
    status = cli("status", "--json").records[0]
    return {key: status[key] for key in ("documents", "events", "relations")}


def run_plan(cli, *options):
    """Return the decision records of `plan`, by document id."""
    return {record["id"]: record for record in cli("plan", "--json", *options).records}


def test_record_types_are_detected_and_imported_once(cli, write_file, write_rules):
    thing_records = [{"id": "a", "author": ["ann", "bob"], "reviewed": True}, {"id": "ann", "role": "boss"}]
    paths = (
        write_file("events.csv", EVENTS_CSV + "2026-03-05,atlas,closed,\n2026-03-05,atlas,closed,\n"),
        write_file("links.csv", "source,target,relation,weight\na,c,,\nb,atlas,project,0.5\n"),
        write_file("things.jsonl", thing_records),
    )
    for _ in range(2):
        cli("import", *paths)
        assert get_counts(cli) == {"documents": 3, "events": 3, "relations": 4}

    condition = '(reviewed and author.role == "boss") or any(project, since("closed") > 1d)'
    rules_path = write_rules((condition, {"action": "archive"}), fields={"reviewed": "boolean"})
    actions = {id_: record["action"] for id_, record in run_plan(cli, "--rules", rules_path).items()}
    assert actions == {"a": "archive", "b": "archive", "c": "keep"}


@pytest.mark.parametrize(
    "content",
    [
        EVENTS_CSV.replace(",", ";"),
        EVENTS_CSV.replace(",", "\t").replace("\n", "\r\n"),
        EVENTS_CSV.replace(",", ", "),
        EVENTS_CSV.replace(",a,", ", a ,") + EVENTS_CSV,
        "time,resource,action,actor\n" + "04/03/2026 10:00,a,create,ann\n" * 5000 + "25/03/2026 10:00,b,edit\n",
        "\ufeffActivity export\n\n"
        + EVENTS_CSV.replace("time,resource", "Time,RESOURCE").replace("edit", "Edit")
        + ",,,\n\n",
        "time,resource,action,actor\n04/03/2026 10:00,a,create,ann\n25/03/2026 10:00,b,edit\n",
        "time,resource,action,actor\n3/4/2026 10:00 AM,a,create,ann\n3/25/2026 10:00 AM,b,edit,\n",
        "time,resource,action,actor\n04.03.2026 10:00,a,create,ann\n25 March 2026 12:00 +0200,b,edit,\n",
        f"```csv\n{EVENTS_CSV}```\n",
        "time,resource,action,actor\n1772618400,a,create,ann\n1774432800000,b,edit,\n",
        '{"time": "2026-03-04 10:00", "resource": "a", "action": "create", "actor": "ann"}\n\n'
        '{"Time": 1774432800, "resource": "b", "action": "edit"}',
    ],
    ids=lambda content: content[:40],
)
def test_format_variant_equals_canonical_csv(cli, write_file, content):
    cli("import", write_file("canonical.csv", EVENTS_CSV))
    cli("import", write_file("variant.txt", content))
    assert get_counts(cli) == {"documents": 2, "events": 2, "relations": 0}


def test_code_fence_around_single_column_is_ignored(cli, write_file):
    cli("import", write_file("ids.txt", "```\nid\na\nb\n```\n"))
    assert get_counts(cli) == {"documents": 2, "events": 0, "relations": 0}


@pytest.mark.parametrize(
    ("file_name", "content", "expected_error"),
    [
        ("e.csv", EVENTS_CSV + "yesterday,c,view,\n", "e.csv:4: time: 'yesterday' is not a date"),
        ("e.csv", EVENTS_CSV + '\n2026-01-01,"two\nlines",view,\n2026-01-01,,view,\n', "e.csv:7: resource is missing"),
        ("e.csv", EVENTS_CSV + "2026-01-01,c,view,ann,extra\n", "e.csv:4: 5 cells"),
        ("e.csv", EVENTS_CSV + '2026-01-01,"c,view,ann\n', "e.csv:4: not valid CSV"),
        ("e.csv", EVENTS_CSV + "01/02/2026,c,view,\n", "e.csv:4: time: '01/02/2026' could be day/month or month/day"),
        ("e.csv", EVENTS_CSV + "2026-01-01,c,view,\n" * 5000 + "2026-02-30,c,view,\n", "e.csv:5004: time"),
        ("e.csv", "when,what\n1,2\n", "e.csv:1: no header found"),
        ("l.csv", "source,target,relation\na,b,autor\n", "l.csv:2: unknown relation 'autor'; did you mean 'author'?"),
        ("l.csv", "source,target,weight\na,b,-1\n", "l.csv:2: weight"),
        ("t.csv", 'id,size\na,"1,234"\n', "t.csv:2: size: '1,234' is ambiguous"),
        ("t.csv", "id;size\na;100\nb;2.500\n", "t.csv:3: size: '2.500' is ambiguous; write 2500"),
        ("t.jsonl", '{"id": "a"}\n{"id": "b",\n', "t.jsonl:2:"),
        ("t.jsonl", '{"id": "a"}\n{"name": "b"}\n', "t.jsonl:2: id is missing"),
        ("t.jsonl", '{"id": "a", "kind": "emial"}\n', "t.jsonl:1: kind: unknown kind 'emial'; did you mean 'email'?"),
        ("t.jsonl", '{"id": "a"}\n{"id": "b", "buoyancy": 7}\n', "t.jsonl:2: buoyancy: 7 is not between 0 and 1"),
        ("t.jsonl", '{"id": "a", "idle": 90}\n', "t.jsonl:1: idle: 90 is not a duration"),
        ("t.jsonl.gz", "not gzipped", "t.jsonl.gz: Not a gzipped file"),
    ],
    ids=lambda value: value[-40:],
)
def test_invalid_row_aborts_import_with_location(cli, write_file, file_name, content, expected_error):
    result = cli("import", write_file("valid.csv", EVENTS_CSV), write_file(file_name, content), expect=2)
    assert expected_error in result.stderr
    assert get_counts(cli) == {"documents": 0, "events": 0, "relations": 0}


def test_deleted_document_is_omitted_until_recreated(cli, write_file):
    later_events = "2026-05-01,a,delete,\n2026-05-01,b,delete,\n2026-06-01,b,create,\n"
    cli("import", write_file("e.csv", EVENTS_CSV + later_events))
    assert list(run_plan(cli)) == ["b"]
    assert list(run_plan(cli, "--at", AFTER_EVENTS_DATE)) == ["a", "b"]


def test_reimport_replaces_values_but_keeps_history(cli, write_file, write_rules):
    cli("import", write_file("1.jsonl", [{"id": "a", "project": "p", "owner": "ann"}, {"id": "p", "status": "active"}]))
    cli("import", write_file("2.jsonl", [{"id": "a", "project": "q"}, {"id": "p", "status": "closed"}]))
    rules_path = write_rules(
        ('project.status == "active"', {"category": "gold"}),
        ('project == "q" and owner == "ann"', {"category": "bronze"}),
    )
    assert run_plan(cli, "--rules", rules_path)["a"]["category"] == "bronze"
    assert run_plan(cli, "--rules", rules_path, "--at", AFTER_EVENTS_DATE)["a"]["category"] == "gold"


def test_imported_event_applies_to_scanned_file(document_tree, cli, write_file):
    path = document_tree.create_file("setup.exe", age_days=900)
    assert document_tree.create_plan()["setup.exe"]["action"] == "trash"
    cli("import", write_file("e.jsonl", [{"time": "2999-01-01", "resource": str(path), "action": "view"}]))
    assert document_tree.create_plan()["setup.exe"]["action"] == "keep"


@pytest.mark.parametrize("dataset_name", ["personal-vault", "team-small"])
def test_plan_at_date_equals_plan_of_truncated_log(cli, shared_directory, tmp_path, dataset_name):
    cutoff_date = "2023-06-01"
    paths = sorted((shared_directory / "data/activity").glob(f"{dataset_name}.*"))
    cli("import", *paths)

    cli("spaces", "add", "truncated")
    truncated_path = tmp_path / "truncated.csv"
    for path in paths:
        with gzip.open(path, "rt") as full_file, open(truncated_path, "w") as truncated_file:
            rows = (row for row in csv.reader(full_file) if row[0] == "time" or row[0] < cutoff_date)
            csv.writer(truncated_file).writerows(rows)
        cli("import", "--space", "truncated", truncated_path)

    full_plan = run_plan(cli, "--at", cutoff_date, "--space", "default")
    truncated_plan = run_plan(cli, "--at", cutoff_date, "--space", "truncated")
    assert len(full_plan) > 50
    assert full_plan == truncated_plan
