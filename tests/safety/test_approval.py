"""Tests that `apply` executes only the steps that the user has approved."""

import io
import sys

import pytest

pytestmark = pytest.mark.stores


def test_trash_requires_separate_approval(planned_tree, cli, monkeypatch):
    assert "--trash" in cli("apply", "--yes").stderr

    # Input that is piped in, as by `yes`, does not come from a terminal and is not an approval.
    monkeypatch.setattr(sys, "stdin", io.StringIO("y\n" * 9))
    cli("apply")
    assert planned_tree.list_files() == {"b/4.tmp"}

    cli("apply", "--yes", "--trash")
    assert planned_tree.list_files() == set()


@pytest.mark.parametrize(
    "answers", [(), ("", ""), ("n", "No"), ("sure", "ok")], ids=["end of input", "empty", "no", "unrecognised"]
)
def test_answer_other_than_yes_leaves_steps_pending(planned_tree, cli, set_prompt_answers, answers):
    set_prompt_answers(*answers)
    assert "b/4.tmp" in cli("apply").stderr
    assert len(planned_tree.list_files()) == 4
    assert planned_tree.get_status()["waiting"] == {"trash": 1, "archive": 3}


def test_declined_step_stays_declined_until_reconsidered(planned_tree, plan_by_extension, cli, set_prompt_answers):
    planned_tree.keep_directories("a", "b")
    plan_by_extension()
    # Review the archive steps one by one (approve, decline, leave pending), then decline the trash step.
    set_prompt_answers("list", "each", "y", "v", "n", "never")
    cli("apply")
    assert plan_by_extension() == {"a/2.txt": "keep", "b/3.txt": "archive", "b/4.tmp": "keep"}
    assert "you chose never to trash it" in planned_tree.explain_file("b/4.tmp")

    cli("apply", "--reconsider", planned_tree / "b")
    assert [name for name, action in plan_by_extension().items() if action == "keep"] == ["a/2.txt"]


@pytest.mark.parametrize(
    ("options", "expected_moved_names"),
    [
        (["--action", "trash"], {"b/4.tmp"}),
        (["--rule", "r0"], {"a/1.txt", "a/2.txt", "b/3.txt"}),
        (["--folder", "b", "--action", "archive"], {"b/3.txt"}),
        (["a/2.txt", "--id", "b/4.tmp"], {"a/2.txt", "b/4.tmp"}),
    ],
)
def test_options_select_subset_of_plan(planned_tree, monkeypatch, options, expected_moved_names):
    monkeypatch.chdir(planned_tree.root)
    original_names = planned_tree.list_files()
    planned_tree.apply_plan(*options)
    assert original_names - planned_tree.list_files() == expected_moved_names


@pytest.mark.parametrize("command", ["purge --yes", "restore", "hold add", "apply --yes"])
def test_empty_id_does_not_select_working_directory(planned_tree, cli, monkeypatch, command):
    monkeypatch.chdir(planned_tree.root)
    cli(*command.split(), "", expect=2)
    assert len(planned_tree.list_files()) == 4


def test_apply_executes_only_stored_plan(document_tree, tmp_path):
    document_tree.create_file("planned.txt", age_days=400)
    document_tree.plan_with_rules(("true", "archive"))
    document_tree.create_file("later.txt", age_days=400)
    rule_set_path = tmp_path / "own.yaml"  # written by `plan_with_rules`
    rule_set_path.unlink()

    document_tree.apply_plan()
    assert document_tree.list_files() == {"later.txt"}
    assert "Nothing was done" in document_tree.apply_plan().stdout
