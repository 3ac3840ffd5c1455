"""Tests the commands that plan, label and apply, and those that manage sources and spaces."""

import os
import re

import pytest
from support.filesystem import write_state_file

from ebbtide.engine import BadInput, assess, load_settings

MAX_SCREEN_LINES = 30


def test_demo_fits_one_screen_and_uses_a_separate_space(cli, home_directory):
    for _ in range(2):  # The second run reuses the sample.
        summary = cli("demo").stdout
        assert len(summary.splitlines()) <= MAX_SCREEN_LINES
        for expected_text in (
            "gold",
            "old-installers",
            "redundant-copies",
            "idle-project-output",
            "Old course, as a whole",
        ):
            assert expected_text in summary
    statuses = cli("status", "--json").records
    assert [(status["space"], status["documents"] > 0) for status in statuses] == [("default", False), ("demo", True)]
    explanation = cli("explain", home_directory / "Ebbtide/Demo/Documents/Passport.jpg").stdout
    assert ": gold, keep, 2 copies" in explanation


def test_demo_rejects_a_non_empty_directory(cli, home_directory):
    (home_directory / "notes.txt").touch()
    assert "not empty" in cli("demo", home_directory, expect=2).stderr


def test_plan_filters_documents_within_a_directory(document_tree, cli):
    size_by_path = {"a/setup.exe": 100, "a/big setup.exe": 900, "a/contract.pdf": 50, "ab/setup.exe": 70}
    for path, size in size_by_path.items():
        document_tree.create_file(path, age_days=size + 400, size=size)
    document_tree.create_plan()

    def list_paths(*options):
        records = cli("plan", document_tree / "a", "--json", *options).records
        return [os.path.relpath(record["id"], document_tree.root) for record in records]

    assert list_paths("--action", "trash") == ["a/big setup.exe", "a/setup.exe"]
    assert list_paths("--rule", "old-installers") == ["a/big setup.exe", "a/setup.exe"]
    assert list_paths("--category", "gold") == ["a/contract.pdf"]
    assert list_paths("--type", "contract") == ["a/contract.pdf"]
    assert list_paths("--limit", "1") == ["a/big setup.exe"]
    assert document_tree.get_status()["waiting"] == {"trash": 2}
    assert len(cli("sources", "list", "--json").records) == 1


def test_plan_warns_of_inputs_that_no_source_supplies(document_tree, cli, write_rules):
    document_tree.create_file("a.txt")
    rules_path = write_rules(
        ('reviewed or author.role == "boss" or "x" in tags', {"action": "archive"}), fields={"reviewed": "boolean"}
    )
    warnings = cli("plan", document_tree.root, "--rules", rules_path).stderr
    assert re.findall(r"supplies '(\w+)', which is read by r0", warnings) == ["reviewed", "author", "role"]

    misspelled_rules_path = write_rules(('type == "instaler"', {"forbid": "trash"}))
    assert "did you mean 'installer'?" in cli("plan", "--rules", misspelled_rules_path).stderr
    assert "supplies" not in cli("plan", document_tree.root).stderr


def test_plan_with_an_invalid_rule_set_has_no_effect(document_tree, cli, write_rules, home_directory):
    rules_path = write_rules(("sise > 1", {"action": "trash"}))
    result = cli("plan", document_tree.root, "--rules", rules_path, expect=2)
    assert re.search(rf"{rules_path.name}:\d+:\d+: unknown field 'sise'", result.stderr)
    assert not result.stdout
    assert not (home_directory / "state").exists()


def test_plan_shows_actions_that_move_no_file(document_tree, write_rules):
    document_tree.create_file("lease.txt")
    document_tree.create_file("memo.txt")
    rules_path = write_rules(
        ('name == "lease.txt"', {"copies": 1, "category": "gold"}), ('name == "memo.txt"', {"visibility": "hide"})
    )
    document_tree.configure_space(desktop=["hide", "tag"])
    summary = document_tree.cli("plan", "--rules", rules_path).unwrapped_stdout
    for action in ("preserve", "hide", "tag"):
        assert f"{action} 1 " in summary
    assert list(document_tree.create_plan("--rules", rules_path, "--action", "preserve")) == ["lease.txt"]


def test_plan_suggests_a_type_for_a_misspelled_filter(document_tree):
    document_tree.create_file("lease.txt")
    assert "did you mean 'contract'" in document_tree.cli("plan", document_tree.root, "--type", "contrat").stderr


def test_user_rule_set_overrides_the_scenario(document_tree, write_rules):
    document_tree.create_file("setup.exe", age_days=900)
    rules_path = write_rules(('type == "installer"', {"action": "archive"}))
    write_state_file("ebbtide.yaml", f"spaces: {{default: {{rules: [{rules_path}]}}}}")
    decision = document_tree.create_plan()["setup.exe"]
    assert decision["category"] == "bronze"
    assert decision["action"] == "archive"
    assert "loses under meta-rule narrower-layer" in document_tree.explain_file("setup.exe")


@pytest.mark.parametrize("file_name", ["ebbtide.yaml", "names.yaml"])
def test_dangling_config_symlink_is_an_error(cli, document_tree, home_directory, file_name):
    document_tree.create_file("a.txt")
    state_directory = home_directory / "state"
    state_directory.mkdir()
    (state_directory / file_name).symlink_to(home_directory / "unplugged" / file_name)
    assert file_name in cli("plan", document_tree.root, expect=2).stderr


def test_source_and_space_edits_preserve_config_comments(document_tree, cli, home_directory):
    document_tree.create_file("a.txt", age_days=50)
    write_state_file("ebbtide.yaml", "# mine\nspaces:\n  work:\n    strategy: balanced  # on purpose\n")
    cli("--space", "work", "sources", "add", "folder", document_tree.root)
    assert "belongs to space 'work'" in cli("sources", "add", "folder", document_tree.root, expect=2).stderr
    assert cli("plan", home_directory, "--json").records == []

    cli("sources", "remove", home_directory)
    assert "balanced" in cli("plan", document_tree.root).stdout

    cli("sources", "remove", document_tree.root)
    assert cli("plan", "--space", "work", "--json").records == []
    assert cli("plan", "--space", "work", document_tree.root, "--json").records[0]["buoyancy"] < 0.5

    config_text = (home_directory / "state/ebbtide.yaml").read_text()
    assert "# mine" in config_text
    assert "# on purpose" in config_text

    cli("spaces", "remove", "work")
    assert [record["space"] for record in cli("spaces", "list", "--json").records] == ["default"]


def test_mail_source_without_mail_is_rejected(document_tree):
    document_tree.create_file("notes.txt")
    assert "contains nothing" in document_tree.cli("sources", "add", "mail", document_tree.root, expect=2).stderr


def test_label_lists_ids_that_are_plain_words(cli, write_file):
    cli("import", write_file("things.csv", "id,size\nlease,1\nmemo,2\n"))
    cli("label", "memo", "gold")
    assert [record["id"] for record in cli("label", "lease", "memo", "--json").records] == ["memo"]


def test_apply_reports_a_stale_step_once(document_tree):
    for file_name in ("shot.jpg", "shot.cr2", "other.txt"):
        document_tree.create_file(file_name, age_days=400)
    document_tree.plan_with_rules(("true", "archive"))
    document_tree.create_file("shot.jpg", content=b"edited")
    assert "changed after the plan" in document_tree.apply_plan(expect=1).stderr
    assert "Nothing was done" in document_tree.apply_plan().stdout
    assert document_tree.list_files() == {"shot.jpg", "shot.cr2"}


def test_api_accepts_a_single_rule_set_path(write_rules):
    settings = load_settings(rules=str(write_rules(("true", {"category": "gold"}))))
    assert assess(settings, [{"id": "a"}])["a"].category == "gold"


def test_api_error_names_the_invalid_record(write_rules):
    settings = load_settings(rules=str(write_rules(("true", {"category": "gold"}))))
    with pytest.raises(BadInput, match=r"things\[1\]: expected an object with fields, not 'b'"):
        assess(settings, [{"id": "a"}, "b"])


def test_only_a_plan_calls_imported_moves_advice(cli, write_file, write_rules):
    rules_path = write_rules(("size > 1MB", {"action": "archive"}))
    records_path = write_file("things.csv", "id,kind,size\na,file,5000000\n")
    cli("import", records_path)

    assert "only advice" in cli("plan", "--rules", rules_path).unwrapped_stdout
    assert "only advice" not in cli("decide", rules_path, records_path).unwrapped_stdout


def test_rules_list_all_includes_other_spaces(cli, write_rules):
    cli("spaces", "add", "work")
    cli("rules", "add", write_rules(("size > 1MB", {"action": "archive"}), name="mine"), "--space", "work", "--force")

    assert "mine" not in {record["name"] for record in cli("rules", "list", "--json").records}
    assert "mine" in {record["name"] for record in cli("rules", "list", "--all", "--json").records}
