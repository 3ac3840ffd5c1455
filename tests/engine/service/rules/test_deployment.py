"""Tests the commands that create, test, compare, deploy, remove and restore rule sets."""

import os

import pytest

pytestmark = pytest.mark.stores

ARCHIVE = {"action": "archive"}
TRASH = {"action": "trash"}


def plan_actions(document_tree):
    """Create a plan, and return the action for each relative path."""
    return {name: record["action"] for name, record in document_tree.create_plan().items()}


@pytest.mark.parametrize("layer", ["user", "legal"])
def test_new_rule_set_passes_checks_and_deploys(cli, home_directory, monkeypatch, layer):
    monkeypatch.chdir(home_directory)
    cli("rules", "new", "office", "--layer", layer)

    cli("rules", "check", "office.yaml")
    assert cli("rules", "test", "office.yaml").stdout == "1 test passed.\n"
    assert cli("rules", "add", "office.yaml", "--json").records[0]["revision"] == 1
    assert "already exists" in cli("rules", "new", "office", expect=2).stderr


def test_report_explains_failures_and_untested_rules(cli, write_rules):
    failing_test = {
        "name": "big",
        "given": [{"id": "a", "size": "2MB", "idel": "2y"}],
        "expect": {"a": {"action": "archive"}, "b": {"copies": 0}},
    }
    rule_set_path = write_rules(("size > 5MB", ARCHIVE), tests=[failing_test])

    report = cli("rules", "test", rule_set_path, expect=1).stdout

    assert "should get archive, but gets keep" in report
    assert "size is 2.0 MB, not over 5.0 MB" in report
    assert "did you mean 'idle'" in report
    assert "nothing with the id 'b'" in report
    assert "No test fires r0" in report


def test_rejected_edit_leaves_deployed_copy_in_use(cli, document_tree, write_rules):
    document_tree.create_file("a.txt", age_days=100)
    cli("rules", "add", write_rules(("idle > 90d", ARCHIVE)))

    # Each call of `write_rules` overwrites the file that was deployed above.
    cli("rules", "add", write_rules(("idle > 90", ARCHIVE)), expect=2)  # a type error
    assert plan_actions(document_tree) == {"a.txt": "archive"}

    cli("rules", "add", write_rules(("true", TRASH)), expect=1)  # a lint finding
    assert plan_actions(document_tree) == {"a.txt": "archive"}

    failing_test = {"name": "t", "given": [{"id": "a"}], "expect": {"a": {"copies": 9}}}
    rule_set_path = write_rules(("idle > 200d", ARCHIVE), tests=[failing_test])
    cli("rules", "add", rule_set_path, expect=1)
    assert plan_actions(document_tree) == {"a.txt": "archive"}

    # `--force` overrides a lint finding, but not a failing test.
    cli("rules", "add", rule_set_path, "--force", expect=1)
    assert "has changed since it was deployed" in document_tree.get_status()["problems"][0]
    cli("rules", "add", write_rules(("true", TRASH)), "--force")
    assert plan_actions(document_tree) == {"a.txt": "trash"}
    assert document_tree.get_status()["problems"] == []


def test_revisions_are_saved_and_restored(cli, document_tree, write_rules, home_directory):
    def plan_copy_count():
        return document_tree.create_plan()["a.txt"]["copies"]

    document_tree.create_file("a.txt")
    for copy_count in (3, 4, 4):  # the unchanged third text creates no revision
        cli("rules", "add", write_rules(("true", {"copies": copy_count})))

    # A plan saves an in-place edit of the deployed copy as revision 3.
    deployed_path = home_directory / "state/rules/space-default/own.yaml"
    deployed_path.write_text(deployed_path.read_text().replace("4", "5"))
    assert plan_copy_count() == 5

    deployed_path.write_text("name: own\nrules: [")
    cli("rules", "restore", "own")
    assert plan_copy_count() == 5

    cli("rules", "restore", "own", 1)
    assert plan_copy_count() == 3
    history = cli("rules", "history", "own", "--json").records
    assert [record["in_use"] for record in history] == [False, False, False, True]
    assert cli("rules", "diff", "own@2", "own@3", "--json").records[0]["copies"]["new"] == 5

    cli("rules", "remove", "own")
    assert plan_copy_count() == 0
    assert "own" not in cli("rules", "list").stdout

    cli("rules", "restore", "own")
    assert plan_copy_count() == 3


def test_rule_set_applies_to_spaces_in_its_scope(cli, write_rules, write_file, home_directory):
    def deploy_category_rule(layer, scope_name, category):
        rule_set_path = write_rules(("true", {"category": category}), name=scope_name, layer=layer)
        cli("rules", "add", rule_set_path, f"--{layer}", scope_name)
        return rule_set_path

    def plan_category(space_name):
        things_path = write_file("things.jsonl", [{"id": "a", "preservation_value": 0.9}])
        cli("import", things_path, "--space", space_name)
        return cli("plan", "--space", space_name, "--json").records[0]["category"]

    cli("spaces", "add", "ann", "--organisation", "acme", "--group", "finance", "--user", "ann")
    cli("spaces", "add", "bo", "--organisation", "acme", "--group", "finance")
    cli("spaces", "add", "cy", "--organisation", "acme", "--group", "sales")
    deploy_category_rule("organisation", "acme", "bronze")
    deploy_category_rule("group", "finance", "gold")
    user_rule_set_path = deploy_category_rule("user", "ann", "silver")
    assert "layer: group" in cli("rules", "add", user_rule_set_path, "--group", "sales", expect=2).stderr

    assert plan_category("ann") == "silver"
    assert plan_category("bo") == "gold"
    assert plan_category("cy") == "bronze"
    assert plan_category("default") == "gold"

    # An unreadable rule set does not affect other groups, and can be removed.
    (home_directory / "state/rules/group-finance/finance.yaml").write_text("broken: [")
    assert plan_category("cy") == "bronze"
    cli("rules", "remove", "finance", "--group", "finance")
    assert plan_category("bo") == "bronze"


def test_override_and_disable_change_shipped_rules(cli, document_tree, write_rules):
    document_tree.create_file("setup.exe", age_days=400)
    document_tree.create_file("notes.txt", age_days=500)
    assert plan_actions(document_tree) == {"setup.exe": "trash", "notes.txt": "keep"}

    cli("rules", "add", write_rules(name="wide", layer="organisation", override={"dormant_after": "1y"}))
    assert plan_actions(document_tree) == {"setup.exe": "trash", "notes.txt": "archive"}

    cli("rules", "add", write_rules(override={"desktop.dormant_after": "450d"}, disable="old-installers"))
    assert plan_actions(document_tree) == {"setup.exe": "keep", "notes.txt": "archive"}
    show_output = cli("rules", "show").stdout
    assert "450d" in show_output
    assert "disabled   old-installers" in show_output

    cli("rules", "test")
    assert document_tree.plan_with_rules(("size < 0", "archive"))["notes.txt"]["action"] == "keep"


@pytest.mark.parametrize(
    ("rule_set_keys", "expected_message"),
    [
        ({"override": {"dormant_aftr": "1y"}}, "did you mean 'dormant_after'"),
        ({"override": {"dormant_after": "90"}}, "takes a duration, not a number"),
        ({"override": {"books_for": "1y"}}, "write 'layer: legal'"),
        ({"disable": ["books"]}, "write 'layer: legal'"),
        ({"disable": ["wide.r0"]}, "not a shipped rule"),
        ({"override": {"wide.limit": "2"}}, "not a shipped rule"),
        ({"disable": ["xyzzy"]}, "the rule sets searched are"),
        ({"disable": ["dormnt"]}, "did you mean 'dormant'"),
        ({"override": {"dormant_after": "2y"}, "layer": "organisation"}, "another value in the same layer"),
    ],
)
def test_invalid_override_or_disable_is_rejected(cli, write_rules, rule_set_keys, expected_message):
    cli("rules", "add", "business-records")
    organisation_rule_set_path = write_rules(
        ("has(tags)", {"forbid": "move"}),
        name="wide",
        layer="organisation",
        override={"dormant_after": "1y"},
        params={"limit": 1},
    )
    cli("rules", "add", organisation_rule_set_path)

    assert expected_message in cli("rules", "add", write_rules(**rule_set_keys), expect=2).stderr


def test_remove_rejects_rule_set_with_dependents(cli, write_rules):
    cli("rules", "add", write_rules(("has(tags)", {"mark": "tagged"}), name="marks"))
    cli("rules", "add", write_rules(("tagged", {"copies": 3})))

    assert "unknown field 'tagged'" in cli("rules", "remove", "marks", expect=1).stderr


def test_diff_reports_causes_and_stores_nothing(cli, document_tree, write_rules):
    document_tree.create_file("small.txt", age_days=100, size=1000)
    document_tree.create_file("large.txt", age_days=300, size=5_000_000)
    document_tree.create_file("setup.exe", age_days=200, size=2000)
    document_tree.create_file("mid.txt", age_days=40, size=3000)
    document_tree.configure_space()
    old_path = write_rules(("idle > 250d", ARCHIVE), ("size == 3000", {"category": "gold"}), name="old")
    new_path = write_rules(
        ("60d < idle < 150d", ARCHIVE),
        ("false", {"copies": 1}),
        ('ext == "exe"', {"forbid": "trash"}),
    )

    changes_by_name = {}
    for record in cli("rules", "diff", old_path, new_path, "--json").records:
        slot_change = record.get("action") or record["category"]
        changes_by_name[os.path.basename(record["id"])] = tuple(slot_change.values())

    assert changes_by_name == {
        "small.txt": ("keep", "archive", "r0", "now proposes it"),
        "large.txt": ("archive", "keep", "r0", "no longer proposes it"),
        "setup.exe": ("trash", "keep", "r2", "now forbids it"),
        "mid.txt": ("gold", "silver", "r1", "no longer proposes it"),
    }
    summary = cli("rules", "diff", old_path, new_path).stdout
    assert "action archive -> keep: 1 document, 5.0 MB; r0 no longer" in summary
    assert len(cli("rules", "diff", new_path, "--json").records) == 2
    assert "No change" in cli("rules", "diff", new_path, new_path).stdout
    assert document_tree.get_status()["documents"] == 0


def test_user_layer_cannot_set_mark_of_legal_layer(cli, write_rules):
    cli("rules", "add", "business-records")  # moves the documents that have the mark "overdue"
    rule_set_path = write_rules(("idle > 30d", {"mark": "overdue"}))

    assert "another name" in cli("rules", "add", rule_set_path, expect=2).stderr


def test_override_is_linted_with_affected_rules(cli, write_rules):
    rule_set_path = write_rules(override={"gold_from": "0.3"})

    assert "'silver' can never fire" in cli("rules", "add", rule_set_path, expect=1).stderr


def test_path_pattern_expands_home_directory(document_tree, write_rules):
    document_tree.create_file("old/c.txt", age_days=800)
    document_tree.create_file("other/d.txt", age_days=800)
    rule_set_path = write_rules(("idle > 1y", ARCHIVE), ('path like "~/tree/old/*"', {"forbid": "move"}))
    document_tree.configure_space(scenario="professional", rules=[rule_set_path])

    assert plan_actions(document_tree) == {"old/c.txt": "keep", "other/d.txt": "archive"}


def test_import_with_blank_kind_keeps_directory_kind(cli, document_tree, write_file):
    document_tree.create_file("zeus/b.tmp", age_days=900)
    document_tree.configure_space(scenario="professional")
    document_tree.create_plan()

    # The second record is for the directory. If its blank kind made it a document, it would appear in the plan.
    csv_text = f"id,kind,status,project\nzeus,project,active,\n{document_tree / 'zeus'},,,zeus\n"
    cli("import", write_file("projects.csv", csv_text))

    assert plan_actions(document_tree) == {"zeus/b.tmp": "keep"}
