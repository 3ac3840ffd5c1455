"""Tests that a write from an outdated page is rejected, and that the newer change is preserved."""

import threading

import pytest
from filelock import Timeout

from ebbtide.engine.errors import OperationRejectedError
from ebbtide.engine.service.planning import labels
from ebbtide.engine.service.runtime.app_context import AppContext
from ebbtide.engine.service.runtime.concurrency import lock_config

RULE_SET_TEMPLATE = "name: my-rules\nrules:\n  - {{name: old, when: idle > {idle_years}y, then: {{action: archive}}}}\n"


@pytest.fixture
def old_file(document_tree, write_rules):
    """Create two files that are proposed for archiving, and return the one that the review page lists first."""
    document_tree.create_file("other.txt", age_days=500)
    document_tree.configure_space(rules=[write_rules(("idle > 1y", {"action": "archive"}))])
    return document_tree.create_file("old.txt", age_days=500, size=1000)


@pytest.fixture
def deploy_revision(cli, write_file):
    """Return a function that deploys a new revision of the rule set "my-rules" through the command line."""

    def deploy_rule_set(idle_years):
        path = write_file("set.yaml", RULE_SET_TEMPLATE.format(idle_years=idle_years))
        cli("rules", "add", path, "--force")

    return deploy_rule_set


def assert_click_conflicts(tab, button_name, subject):
    """Click a button, wait for the dialog that reports a version conflict about `subject`, and close it."""
    tab.click_button(button_name)
    tab.wait_for_text(f"Someone else has changed {subject}")
    tab.cancel_dialog()


def get_labels(cli):
    return [(label["slots"], label["reason"]) for label in cli("label", "--json").records]


def test_label_keeps_its_reason_and_detects_conflicts(old_file, open_tab, cli):
    cli("label", old_file, "gold", "--reason", "signed <b>original</b>")
    tab = open_tab().open_path("/search?q=old").follow_link("old.txt")
    tab.select_option("Category", "silver")
    tab.click_button("Save label")
    tab.page.wait_for_selector(".tag.silver")
    assert get_labels(cli) == [({"category": "silver"}, "signed <b>original</b>")]

    cli("label", old_file, "keep", "--reason", "newer")
    tab.click_button("Save label")
    tab.wait_for_text("Someone else has changed the label")
    assert get_labels(cli) == [({"category": "silver", "action": "keep"}, "newer")]
    tab.follow_button("Reload")
    assert tab.page.get_by_label("Reason").input_value() == "newer"


def test_label_without_a_reason_keeps_the_stored_one(old_file, cli):
    cli("label", old_file, "gold", "--reason", "original")
    labels.set_labels(AppContext(), "default", [str(old_file)], {"action": "keep"})
    assert get_labels(cli) == [({"category": "gold", "action": "keep"}, "original")]


def test_label_and_hold_reject_a_reused_path(old_file, document_tree, open_tab, cli):
    tab = open_tab().follow_link("Review").follow_link("old.txt")
    old_file.rename(document_tree / "renamed.txt")
    tab.daemon.post("runs")
    document_tree.create_file("old.txt")
    tab.select_option("Category", "bronze")
    assert_click_conflicts(tab, "Save label", "the name")
    assert_click_conflicts(tab, "Put on hold", "the name")
    assert get_labels(cli) == []
    assert cli("hold", "list", "--json").records == []


def test_release_of_a_replaced_hold_is_rejected(old_file, open_tab, cli):
    cli("hold", "add", old_file)
    tab = open_tab().open_path("/search?q=old").follow_link("old.txt")
    cli("hold", "release", "1")
    cli("hold", "add", old_file)
    tab.click_button("Release")
    tab.click_dialog_button("Release")
    tab.wait_for_text("Someone else has changed hold 1")
    assert [hold["hold"] for hold in cli("hold", "list", "--json").records] == [2]


def test_restore_never_reverses_a_later_move(document_tree, open_tab, cli):
    path = document_tree.create_file("old.txt", age_days=500)
    document_tree.plan_with_rules(("true", "archive"))
    document_tree.apply_plan()
    tab = open_tab().follow_link("History")
    cli("undo")
    path.rename(document_tree / "first.txt")
    document_tree.create_plan()
    document_tree.create_file("old.txt", content=b"second")
    document_tree.plan_with_rules(('name == "old.txt"', "archive"))
    document_tree.apply_plan()
    assert_click_conflicts(tab, "Restore", "the location")
    assert document_tree.list_files() == {"first.txt"}


def test_rollback_and_removal_detect_a_newer_revision(old_file, deploy_revision, open_tab):
    deploy_revision(idle_years=2)
    deploy_revision(idle_years=3)
    tab = open_tab().follow_link("Rules")
    deploy_revision(idle_years=4)
    assert_click_conflicts(tab, "Roll back", "this rule set")
    assert_click_conflicts(tab, "Remove this rule set", "this rule set")
    assert RULE_SET_TEMPLATE.format(idle_years=4) in [rule_set["text"] for rule_set in tab.daemon.get("rules")]
    tab.follow_link("Rules")
    tab.click_button("Remove this rule set")
    tab.wait_for_text("The rule set was removed")
    assert [rule_set["name"] for rule_set in tab.daemon.get("rules")] == ["own"]


def test_api_removal_checks_the_revision(deploy_revision, daemon):
    deploy_revision(idle_years=2)
    deploy_revision(idle_years=3)
    daemon.start().post("rules/remove", expect=409, name="my-rules", replaces=1)
    assert daemon.post("rules/remove", name="my-rules", replaces=2) == []


def test_setup_never_overwrites_newer_answers(old_file, open_tab):
    older_tab = open_tab().follow_link("Set up")
    newer_tab = open_tab().follow_link("Set up")
    newer_tab.page.get_by_label("keep", exact=True).fill("taxes")
    newer_tab.follow_button("Save and scan")
    older_tab.page.get_by_label("keep", exact=True).fill("recipes")
    assert_click_conflicts(older_tab, "Save and scan", "the set-up")
    assert older_tab.page.get_by_label("keep", exact=True).input_value() == "recipes"
    assert older_tab.follow_link("Set up").page.get_by_label("keep", exact=True).input_value() == "taxes"


def test_review_answers_never_overwrite_newer_ones(old_file, open_tab):
    older_tab = open_tab().follow_link("Review")
    newer_tab = open_tab().follow_link("Review")
    older_tab.press_key("p")
    older_tab.wait_for_text("Postponed 1 document")
    newer_tab.press_key("p")
    newer_tab.wait_for_text("Someone else has changed these proposals")
    newer_tab.follow_button("Reload")
    newer_tab.click_button("Propose them again")
    newer_tab.wait_for_text("Approve all 2")
    newer_tab.press_key("p")
    newer_tab.wait_for_text("Postponed 1 document")
    assert_click_conflicts(older_tab, "Undo", "this response")
    assert_click_conflicts(older_tab, "Propose them again", "the list of declined")
    assert list(older_tab.daemon.get_tickets()) == ["other.txt"]


@pytest.mark.stores
def test_precondition_runs_under_the_space_lock(old_file, cli):
    def reject_if_locked(_connection):
        if AppContext().open_database("default").is_run_locked():
            raise OperationRejectedError("locked")

    app_context = AppContext().copy_with_precondition(reject_if_locked)
    with pytest.raises(OperationRejectedError, match="locked"):
        labels.set_labels(app_context, "default", [str(old_file)], {"category": "gold"})
    assert get_labels(cli) == []


def test_settings_stay_locked_between_edits():
    lock_errors = []

    def try_acquire_lock():
        try:
            AppContext().create_config_lock().acquire(timeout=0)
        except Timeout as error:
            lock_errors.append(error)

    with lock_config(AppContext()) as locked_context:
        with locked_context.edit_spaces("default") as space_configs:
            space_configs["default"]["strategy"] = "focused"
        thread = threading.Thread(target=try_acquire_lock)
        thread.start()
        thread.join()
    assert len(lock_errors) == 1
    assert AppContext().get_space_config("default").strategy == "focused"
