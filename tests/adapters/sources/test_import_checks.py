"""Tests the checks for variant ids, total rows and field limits in the command line, REST API and Python API."""

import tracemalloc

import pytest
from support.daemon_process import wait_until

from ebbtide.engine import BadInput, decide, load_policy
from ebbtide.engine.api import InputWarning
from ebbtide.engine.space import field_limits


@pytest.fixture
def policy(write_rules):
    return load_policy(write_rules(("true", {"action": "keep"})))


@pytest.fixture
def import_file(cli, write_file):
    """Return a function that imports CSV text or JSON records, and returns the command's JSON result."""
    return lambda content: cli("import", "--json", write_file("input", content)).records[0]


def build_sparse_things(count, first_index=0):
    """Return `count` records, each of which has a custom field that no other has."""
    return [{"id": f"a{index}", f"f{index}": 1} for index in range(first_index, first_index + count)]


@pytest.mark.parametrize(
    ("text", "expected_ids"),
    [
        ("id,kind,project\natlas,project,\nb.txt,,Atlas\n", "'atlas' and 'Atlas'"),
        ("id\ncaf\u00e9\ncafe\u0301\n", r"'caf\xe9' and 'cafe\u0301'"),
        ("id\nab\n\uff41b\n", "'ab' and '\uff41b'"),
        ('{"id": "atlas"}\n{"id": "a", "project": "atlas "}\n', "'atlas' and 'atlas '"),
        ("source,target\nStraße,STRASSE\n", "'Straße' and 'STRASSE'"),
        ("time,resource,action,actor\n2020-01-01,a,view,ann\n2020-01-02,a,view,Ann\n", "'ann' and 'Ann'"),
    ],
)
def test_variant_ids_are_reported(cli, write_file, text, expected_ids):
    result = cli("import", write_file("input.csv", text))
    assert f"ids {expected_ids} differ only" in result.stderr


def test_variant_of_stored_id_is_reported_once(import_file):
    assert import_file([{"id": "atlas"}, {"id": "Other\0id"}])["warnings"] == []
    assert len(import_file([{"id": "a", "project": "ATLAS"}])["warnings"]) == 1
    assert import_file([{"id": "b"}])["warnings"] == []


def test_variant_warnings_are_capped(import_file):
    records = [{"id": f"{prefix}{index}"} for prefix in "aA" for index in range(5000)]
    warnings = import_file(records)["warnings"]
    assert len(warnings) == 21
    assert warnings[-1].startswith("4,980 more")


@pytest.mark.parametrize(
    "text",
    [
        "id,kind,size\na,,100\nb,,200\nTotal,,300\n",
        "id;size\na;100\nb;200\nSumme:;1.234,5 kB\n",
        "name,id,size\nx,a,100\nx Total,,100\ny,b,200\n",
        "time,resource,action\n2020-01-01,a,view\n2020-01-01,b,view\nGrand Total,2,\n",
        "source,target,weight\na,b,2\nTOTAL,,2\n",
        pytest.param("id,size,own\n" + "a,1,x\nb,1,x\n" * 1024 + "Total,2048,\n", id="things in separate chunk"),
        pytest.param("source,target\n" + "a,b\n" * 2048 + "Total,\n", id="links in separate chunk"),
        pytest.param(
            "time,resource,action,actor\n" + "2020-01-01,a,view,b\n" * 2048 + "Total,,,\n",
            id="events in separate chunk",
        ),
    ],
)
def test_total_row_is_skipped_and_reported(import_file, text):
    result = import_file(text)
    assert result["things"] == 2
    assert len(result["warnings"]) == 1
    assert "skipped the total row" in result["warnings"][0]


@pytest.mark.parametrize(
    ("content", "expected_warning_count"),
    [
        ("id,kind,size\nTotal,project,5\n", 0),
        ("id,size\nTotal Recall,5\n", 0),
        ("id,size\nsummary.pdf,5\n", 0),
        ("id,created\nTotal,2020-01-05\n", 1),
        ([{"id": "Total", "size": 5}], 1),
    ],
)
def test_record_that_resembles_total_row_is_imported(import_file, content, expected_warning_count):
    result = import_file(content)
    assert result["things"] == 1
    assert len(result["warnings"]) == expected_warning_count


def test_error_after_total_row_has_its_line_number(cli, write_file):
    csv_path = write_file("t.csv", "id,size\na,1\nSubtotal,1\nb,big\n")
    assert "t.csv:4: size" in cli("import", csv_path, expect=2).stderr


def test_python_api_warns_at_the_call_site(policy):
    with pytest.warns(InputWarning, match="'atlas' and 'Atlas'") as recorded_warnings:
        decide(policy, [{"id": "atlas", "kind": "project"}, {"id": "a", "project": "Atlas"}])
    assert recorded_warnings[0].filename == __file__


def test_posted_variant_id_is_logged(document_tree, daemon):
    document_tree.configure_space()
    daemon.start()
    daemon.post("things", [{"id": "report"}])
    daemon.post_event("Report")
    entries = wait_until(lambda: [entry for entry in daemon.read_log() if "warnings" in entry])
    assert "'report' and 'Report'" in entries[0]["warnings"][0]


def test_too_many_fields_are_rejected(cli, write_file, policy):
    sparse_things = build_sparse_things(20_000)
    wide_csv = "id," + ",".join(f"f{index}" for index in range(1001)) + "\na\n"
    for content in (sparse_things, wide_csv):
        assert "limit of 1,000 per space" in cli("import", write_file("input", content), expect=2).stderr
    assert cli("status", "--json").records[0]["documents"] == 0
    with pytest.raises(BadInput, match="limit of 1,000 per space"):
        decide(policy, sparse_things)


def test_field_limit_includes_stored_fields(document_tree, cli, write_file, import_file, daemon):
    document_tree.configure_space()
    assert import_file(build_sparse_things(1000))["things"] == 1000
    assert import_file([{"id": "b", "f1": 2, "size": 3}])["things"] == 1
    excess_records = build_sparse_things(1, first_index=1000)
    assert "1,001 custom fields" in cli("import", write_file("more", excess_records), expect=2).stderr
    daemon.start()
    assert "1,001 custom fields" in str(daemon.post("things", excess_records, expect=422))
    assert daemon.post("things", build_sparse_things(1))["accepted"] == 1


def test_empty_cell_limit_applies_only_to_sparse_input(cli, write_file, import_file, monkeypatch):
    monkeypatch.setattr(field_limits, "MAX_EMPTY_CELLS", 1000)
    header = "id," + ",".join(f"f{index}" for index in range(50)) + "\n"
    for content in (build_sparse_things(50), header + "a\n" * 50):
        assert "empty cells" in cli("import", write_file("sparse", content), expect=2).stderr
    dense_csv = header + "".join(f"a{index}{',1' * 50}\n" for index in range(50))
    assert import_file(dense_csv)["things"] == 50


def test_unused_event_keys_take_no_memory(policy):
    events = [{"time": 1e9, "resource": "a", "action": "view", f"key{index}": 1} for index in range(4000)]
    tracemalloc.start()
    try:
        decide(policy, [], events)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < 5_000_000
