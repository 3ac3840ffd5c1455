"""Tests promise 8 of docs/safety.md: `apply` and `restore` move a move unit completely or not at all."""

import pytest

pytestmark = pytest.mark.stores


def test_move_unit_takes_least_destructive_action(document_tree, cli):
    raw_photo_names = {"a.CR2", "a.jpg", "a.CR2.xmp"}
    live_photo_names = {"b.heic", "b.MOV"}
    image_names = {"img/one two.png", "img/other.png", "img/unreferenced.png"}
    for name in sorted(raw_photo_names | live_photo_names | image_names):
        document_tree.create_file(name, age_days=400)
    document_tree.create_file("note.md", content=b"![x](img/one%20two.png) and ![[other.png|200]]")

    decisions = document_tree.plan_with_rules(
        ('ext == "jpg"', "archive"),
        ('ext not in ["jpg", "heic", "md"]', "trash"),
    )
    planned_moves = {name: decision["action"] for name, decision in decisions.items() if decision["action"] != "keep"}
    assert planned_moves == {
        "a.CR2": "archive",
        "a.jpg": "archive",
        "a.CR2.xmp": "archive",
        "img/unreferenced.png": "trash",
    }
    assert "the other files of its move unit" in document_tree.explain_file("b.MOV")

    # Naming one member selects the entire unit.
    document_tree.apply_plan(document_tree / "a.jpg")
    assert raw_photo_names.isdisjoint(document_tree.list_files())
    cli("restore", document_tree / "a.CR2")
    assert raw_photo_names <= document_tree.list_files()


def plan_to_archive_photo_and_sidecar(document_tree):
    for name in ("a.jpg", "a.xmp"):
        document_tree.create_file(name, age_days=400)
    document_tree.plan_with_rules(("true", "archive"))


def test_move_unit_stays_if_member_changes_after_plan(document_tree):
    plan_to_archive_photo_and_sidecar(document_tree)
    document_tree.create_file("a.xmp")
    document_tree.apply_plan(expect=1)
    assert document_tree.list_files() == {"a.jpg", "a.xmp"}


def test_move_unit_stays_if_member_changes_during_apply(document_tree, run_after_rescan):
    plan_to_archive_photo_and_sidecar(document_tree)
    run_after_rescan(lambda: document_tree.create_file("a.xmp"))
    document_tree.apply_plan(expect=1)
    assert document_tree.list_files() == {"a.jpg", "a.xmp"}


def test_move_unit_with_held_member_is_not_offered(document_tree, cli):
    for name in ("a.jpg", "a.CR2", "b.txt"):
        document_tree.create_file(name, age_days=400)
    document_tree.plan_with_rules(("true", "archive"))
    cli("hold", "add", document_tree / "a.CR2")
    assert "archive: 1 " in cli("apply", "--no").stderr


def test_apply_and_plan_report_move_blocked_by_rule(document_tree, cli, write_rules):
    for name in ("shot.jpg", "shot.cr2"):
        document_tree.create_file(name, age_days=400)
    rule_set_path = write_rules(
        ("true", {"action": "archive"}),
        ("any(attached_to, idle < 1d) or idle < 1d", {"forbid": "condense"}),
    )
    cli("plan", document_tree.root, "--rules", rule_set_path)
    document_tree.create_file("shot.jpg")

    assert "shot.cr2: it is protected by the rule " in document_tree.apply_plan(expect=1).stderr
    plan_output = cli("plan", "--rules", rule_set_path).unwrapped_stdout
    assert "2 documents that must stay in place. For example, ~/tree/shot." in plan_output
