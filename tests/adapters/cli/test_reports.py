"""Tests what `plan`, `explain`, `restore`, `import`, `status --check` and the JUnit reports tell the user."""

import shutil
from xml.etree import ElementTree

import pytest
from support.filesystem import write_state_file

PASSING_RULE_SET = """\
name: good
rules: [{name: old, when: idle > 1y, then: {action: archive}}]
tests: [{name: old file, given: [{id: a, idle: 2y}], expect: {a: {action: archive}}}]
"""


def list_steps(records):
    return sorted((record["action"], record["way"], record["id"]) for record in records)


def test_plan_lists_exactly_the_steps_of_apply(document_tree, cli, home_directory):
    document_tree.configure_space(desktop=["pin", "tag"])
    document_tree.create_file("old.txt", age_days=900)
    document_tree.create_file("new.txt")
    document_tree.plan_with_rules(("idle > 1y", "archive"), ("idle < 1y", {"visibility": "pin", "category": "gold"}))
    document_tree.apply_plan()

    # The next plan copies an archived document, removes a pin and replaces a tag.
    rules_path = home_directory / "next.yaml"
    rules_path.write_text("name: next\nrules: [{name: r, when: 'true', then: {copies: 1, category: bronze}}]\n")
    summary = cli("plan", "--rules", rules_path).unwrapped_stdout
    assert all(text in summary for text in ("preserve 2", "unpin 1", "untag 1", " tag 1"))
    planned_steps = list_steps(cli("plan", "--rules", rules_path, "--steps", "--json").records)
    assert len(planned_steps) == 5
    assert list_steps(cli("apply", "--yes", "--json").records) == planned_steps
    assert cli("plan", "--rules", rules_path, "--steps", "--json").records == []


@pytest.mark.parametrize(
    ("name", "expected_reason"),
    [
        ("a/.notes", "it is a hidden file"),
        ("a/.git/config", "/a/.git is a hidden"),
        ("node_modules/x/index.js", "node_modules is a dependency"),
        ("thumbnails/a.png", "thumbnails is a dependency or cache"),
        ("Private/diary.txt", "matches 'Private'"),
        ("../outside.txt", "no source contains it"),
    ],
)
def test_explain_says_why_a_path_is_omitted(document_tree, cli, name, expected_reason):
    document_tree.configure_space(exclude=["Private"])
    document_tree.create_file("thumbnails/CACHEDIR.TAG")
    document_tree.create_file(name)
    document_tree.create_plan()
    assert expected_reason in cli("explain", document_tree / name, expect=2).stderr


def test_explain_names_the_target_of_a_symlink(document_tree, cli):
    (document_tree / "alias.txt").symlink_to(document_tree.create_file("a/b.txt"))
    document_tree.create_plan()
    assert "it is a symlink to a/b.txt" in cli("explain", document_tree / "alias.txt", expect=2).stderr


def test_explain_names_a_later_exclusion(document_tree, cli):
    path = document_tree.create_file("a.iso")
    document_tree.create_file("b.txt")
    document_tree.create_plan()
    cli("config", "set", "exclude", "*.iso")
    document_tree.create_plan()
    assert "matches '*.iso'" in cli("explain", path).stderr


def archive_all_files(document_tree):
    document_tree.plan_with_rules(("true", "archive"))
    steps = document_tree.cli("apply", "--yes", "--up-to", "100%", "--json").records
    return sorted(step["place"] for step in steps if not step["is_directory"])


@pytest.mark.parametrize("is_database_lost", [False, True])
def test_restore_accepts_a_directory_in_the_archive(document_tree, cli, home_directory, is_database_lost):
    for name in ("a/1.txt", "a/2.txt", "b/3.txt"):
        document_tree.create_file(name, age_days=900)
    archived_path = archive_all_files(document_tree)[0]
    if is_database_lost:
        for name in ("spaces", "backups"):
            shutil.rmtree(home_directory / "state" / name, ignore_errors=True)
    cli("restore", archived_path.removesuffix("/1.txt"))
    assert document_tree.list_files() == {"a/1.txt", "a/2.txt"}


def test_archive_path_selects_one_of_two_files_from_the_same_path(document_tree, cli):
    archived_paths = []
    for content in (b"first", b"second version"):
        path = document_tree.create_file("a.txt", age_days=900, content=content)
        archived_paths += archive_all_files(document_tree)
    for archived_path in archived_paths:
        assert cli("explain", archived_path, "--json").records[0]["moves"][0]["place"] == archived_path
    cli("restore", archived_paths[0])
    assert path.read_bytes() == b"first"


def test_archive_path_selects_its_space(cli, home_directory, document_tree):
    path = document_tree.create_file("a.txt", age_days=2000)
    cli("spaces", "add", "work")
    cli("plan", document_tree.root, "--space", "work")
    cli("label", path, "archive")
    cli("plan", "--space", "work")
    (record,) = cli("apply", "--yes", "--up-to", "100%", "--space", "work", "--json").records
    cli("restore", record["place"])
    assert cli("status", "--space", "work", "--json").records[0]["archived"] == 0


def test_import_counts_updates(cli, write_file):
    old_rows = "id,size,status,author\na,1,draft,ann\nb,2,draft,ann\nc,3,draft,ann\nd,4,draft,ann\n"
    new_rows = "id,size,status,author\na,9,final,ann\nb,2,final,ann\nc,3,draft,bob\nd,4,draft,ann\n"
    assert cli("import", write_file("old.csv", old_rows), "--json").records[0]["updated"] == 0
    assert "Updated 3 things" in cli("import", write_file("new.csv", new_rows)).stdout
    assert cli("import", write_file("new.csv", new_rows), "--json").records[0]["updated"] == 0


def test_status_check(document_tree, cli):
    document_tree.create_file("a.txt")
    document_tree.plan_with_rules(("true", {"copies": 2}))
    assert "lacks a copy of 1 document" in cli("status", "--check", expect=1).stderr

    document_tree.apply_plan()  # The only vault takes one copy, so no more can be done.
    result = cli("status", "--check", "--quiet")
    assert result.stdout + result.stderr == ""

    document_tree.root.rename(document_tree.home_directory / "moved")
    assert "offline" in cli("status", "--check", expect=1).stderr
    cli("status")


def read_junit_report(path):
    """Return the kinds of result of each test case, by file name and case name."""
    cases = ElementTree.parse(path).iter("testcase")
    return {(case.get("file").rpartition("/")[2], case.get("name")): [child.tag for child in case] for case in cases}


@pytest.fixture
def rules_directory(tmp_path):
    directory = tmp_path / "rules"
    (directory / "team/.drafts").mkdir(parents=True)
    (directory / "good.yaml").write_text(PASSING_RULE_SET)
    (directory / "team/.drafts/broken.yaml").write_text("{")
    (directory / "compose.yaml").write_text("services: {}")
    (directory / "README.md").write_text("Not YAML: {")
    return directory


def test_rules_test_writes_junit_for_a_directory(cli, rules_directory, tmp_path):
    failing_text = PASSING_RULE_SET.replace("good", "bad").replace("idle: 2y", "idle: 2d").replace("old file", "<&>")
    (rules_directory / "team/bad.YML").write_text(failing_text)
    cli("rules", "test", rules_directory, "--junit", tmp_path / "report.xml", expect=1)
    assert read_junit_report(tmp_path / "report.xml") == {
        ("good.yaml", "old file"): [],
        ("bad.YML", "<&>"): ["failure"],
    }


@pytest.mark.parametrize("command", ["check", "test"])
def test_every_invalid_file_is_in_the_junit_report(cli, rules_directory, tmp_path, command):
    report_path = tmp_path / "report.xml"
    cli("rules", command, rules_directory, "--junit", report_path)
    assert list(read_junit_report(report_path).values()) == [[]]
    for name in ("a.yaml", "b.yaml"):
        (rules_directory / name).write_text("rules: [")
    cli("rules", command, rules_directory, "--junit", report_path, expect=2)
    assert {file: tags for (file, _), tags in read_junit_report(report_path).items()} == {
        "a.yaml": ["error"],
        "b.yaml": ["error"],
    }


def test_every_scenario_in_a_directory_is_checked(cli, tmp_path):
    (tmp_path / "scenarios").mkdir()
    (tmp_path / "scenarios/a.yaml").write_text("name: a\nextends: desktop\n")
    (tmp_path / "scenarios/b.yaml").write_text("name: b\nextends: desktop\nrulez: []\n")
    assert "rulez" in cli("rules", "check", tmp_path / "scenarios", expect=2).stdout


def test_junit_report_does_not_overwrite_a_rule_set(cli, rules_directory):
    cli("rules", "check", rules_directory, "--junit", rules_directory / "good.yaml", expect=2)
    assert (rules_directory / "good.yaml").read_text() == PASSING_RULE_SET


def test_directory_without_rule_sets_is_an_error(cli, tmp_path):
    (tmp_path / "empty").mkdir()
    assert "no rule set" in cli("rules", "check", tmp_path / "empty", expect=2).stderr


def test_status_notices_a_rule_set_that_breaks_after_a_successful_check(cli, home_directory):
    write_state_file("own.yaml", PASSING_RULE_SET)
    write_state_file("ebbtide.yaml", "spaces: {default: {rules: [own.yaml]}}")
    for _ in range(2):
        cli("status", "--check")
    (home_directory / "state/own.yaml").write_text(PASSING_RULE_SET.replace("idle >", "idel >"))
    assert "idel" in cli("status", "--check", expect=1).stderr
