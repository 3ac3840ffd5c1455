"""Tests complete user workflows in a browser."""

import pytest
from support.daemon_process import wait_until
from support.filesystem import SECONDS_PER_DAY

RULE_SET_TEXT = """# Deploying must preserve this comment.
name: my-rules
rules:
  - name: old  # and this one
    when: idle > 1y
    then: {action: archive}
"""


@pytest.fixture
def populated_tree(document_tree):
    """Return a `DocumentTree` with one new file, and four old ones of decreasing size in the directories a and b."""
    for index, directory_name in enumerate("abab"):
        document_tree.create_file(f"{directory_name}/old {index}.txt", age_days=500, size=1000 * (9 - index))
    document_tree.create_file("new.txt")
    document_tree.keep_directories("a", "b")
    return document_tree


@pytest.fixture
def tree_with_proposals(populated_tree, write_rules):
    """Return `populated_tree` with a rule that proposes to archive the old files."""
    populated_tree.configure_space(rules=[write_rules(("idle > 1y", {"action": "archive"}))])
    return populated_tree


def replace_editor_text(tab, text):
    tab.page.locator(".cm-content").click()
    tab.press_key("Control+A")
    tab.page.keyboard.insert_text(text)


def read_deployed_texts(home_directory):
    return [path.read_text() for path in (home_directory / "state").rglob("my-rules.yaml")]


def test_first_setup_archive_and_undo(populated_tree, open_tab):
    expected_snapshot = populated_tree.take_snapshot()
    tab = open_tab().follow_button("Choose directories to scan")
    directory_input = tab.page.get_by_label("folder", exact=True)
    directory_input.fill("/nowhere")
    tab.click_button("Save and scan")
    tab.wait_for_text("no such directory")

    directory_input.fill(str(populated_tree.root))
    tab.page.get_by_label("archive_after").fill("1y")
    tab.follow_button("Save and scan")
    tab.wait_for_text("5 documents")

    tab.follow_button("Review 4 proposals")
    tab.click_button("Approve all 4")
    tab.click_dialog_button("Archive all")
    tab.wait_for_text("Archived 4 documents")
    assert populated_tree.list_files() == {"new.txt"}

    tab.click_button("Undo")
    tab.wait_for_text("Restored 4 documents")
    assert populated_tree.take_snapshot() == expected_snapshot


def test_review_by_keyboard_and_restore_from_history(tree_with_proposals, open_tab):
    tab = open_tab().follow_link("Review")
    tab.press_key("d")
    tab.wait_for_text("Declined 1 document")
    tab.wait_for_text("Approve all 3")
    tab.press_key("u")
    tab.wait_for_text("Approve all 4")
    tab.press_key("p")
    tab.wait_for_text("Postponed 1 document")
    tab.wait_for_text("Approve all 3")

    tab.press_key("j")
    tab.press_key("x")
    tab.wait_for_text("Approve 1 selected")
    tab.press_key("a")
    tab.wait_for_text("Archived 1 document")
    assert tree_with_proposals.list_files() == {"a/old 0.txt", "b/old 1.txt", "b/old 3.txt", "new.txt"}

    tab.follow_link("History")
    tab.click_button("Steps")
    tab.wait_for_text("Run 1")
    tab.press_key("Escape")
    tab.click_button("Restore")
    tab.wait_for_text("Restored 1 document")
    assert len(tree_with_proposals.list_files()) == 5


def test_trashing_requires_confirmation(populated_tree, write_rules, open_tab):
    populated_tree.configure_space(rules=[write_rules(("idle > 1y", {"action": "trash"}))])
    tab = open_tab().follow_link("Review")
    tab.click_button("Approve all 4")
    tab.cancel_dialog()
    assert len(populated_tree.list_files()) == 5

    tab.click_button("Approve all 4")
    tab.click_dialog_button("Move to Trash")
    tab.wait_for_text("Trashed 4 documents")
    assert populated_tree.list_files() == {"new.txt"}


def test_declined_group_can_be_proposed_again(populated_tree, write_rules, open_tab):
    rules = [(f'path like "*/{directory_name}/*"', {"action": "archive"}) for directory_name in "ab"]
    populated_tree.configure_space(rules=[write_rules(*rules)])
    tab = open_tab().follow_link("Review")
    tab.click_button("Decline all 2")
    tab.click_dialog_button("Decline all")
    tab.wait_for_text("Declined 2")
    assert len(tab.daemon.get_tickets()) == 2

    tab.click_button("Propose them again")
    tab.wait_for_text("apply again to 2")
    wait_until(lambda: len(tab.daemon.get_tickets()) == 4)


def test_directory_filter_limits_approve_all(tree_with_proposals, open_tab):
    tab = open_tab().follow_link("Review")
    tab.page.locator(".q-chip", has_text="/b").click()
    tab.click_button("Approve all 2")
    tab.click_dialog_button("Archive all")
    tab.wait_for_text("Archived 2 documents")
    assert tree_with_proposals.list_files() == {"a/old 0.txt", "a/old 2.txt", "new.txt"}


def test_rule_set_is_previewed_deployed_and_rolled_back(populated_tree, open_tab, home_directory):
    populated_tree.configure_space()
    tab = open_tab().follow_link("Rules")
    replace_editor_text(tab, RULE_SET_TEXT.replace("idle", "idel"))
    tab.wait_for_text("Line 5:")
    tab.page.wait_for_selector(".faulty-line")

    replace_editor_text(tab, RULE_SET_TEXT)
    tab.wait_for_text("No problems found")
    tab.click_button("Preview")
    tab.wait_for_text("→ archive: 4 documents")
    tab.click_button("Backtest")
    tab.wait_for_text("Limitations")
    tab.click_button("Deploy")
    tab.wait_for_text("Revision 1 is deployed")

    tab.page.get_by_label("Value", exact=True).fill("2y")
    tab.select_option("Then", "action: keep")
    tab.page.get_by_label("Name of the rule").fill("older")
    tab.click_button("Add to the rule set")
    tab.wait_for_text("name: older")

    replace_editor_text(tab, RULE_SET_TEXT.replace("1y", "10y"))
    tab.click_button("Deploy")
    tab.wait_for_text("Revision 2 is deployed")
    wait_until(lambda: not tab.daemon.get_tickets())

    tab.click_button("Roll back")
    tab.wait_for_text("The text of revision 1 is deployed")
    wait_until(lambda: len(tab.daemon.get_tickets()) == 4)
    assert read_deployed_texts(home_directory) == [RULE_SET_TEXT]


def test_deploy_never_overwrites_a_newer_revision(populated_tree, open_tab, home_directory):
    populated_tree.configure_space()
    older_tab = open_tab().follow_link("Rules")
    newer_tab = open_tab().follow_link("Rules")
    replace_editor_text(newer_tab, RULE_SET_TEXT)
    newer_tab.click_button("Deploy")
    newer_tab.wait_for_text("Revision 1 is deployed")

    replace_editor_text(older_tab, RULE_SET_TEXT.replace("1y", "2y"))
    older_tab.click_button("Deploy")
    older_tab.wait_for_text("Someone else has changed this rule set")
    assert read_deployed_texts(home_directory) == [RULE_SET_TEXT]


def test_document_page_explains_labels_and_holds(tree_with_proposals, open_tab, daemon):
    tab = open_tab().open_path("/search?q=old+3").follow_link("old 3.txt")
    tab.wait_for_text("r0")
    tab.click_button("Forecast without further use")

    tab.select_option("Category", "gold")
    tab.click_button("Save label")
    wait_until(lambda: daemon.get_decision(tree_with_proposals / "b/old 3.txt")["category"] == "gold")

    tab.page.get_by_label("Reason").fill("audit")
    tab.click_button("Put on hold")
    tab.wait_for_text("On hold 1")
    assert "old 3.txt" not in daemon.get_tickets(action="archive")

    tab.click_button("Release")
    tab.click_dialog_button("Release")
    wait_until(lambda: "old 3.txt" in daemon.get_tickets(action="archive"))


def test_search_continues_until_indexing_is_complete(cli, write_file, open_tab):
    cli("import", write_file("things.jsonl", [{"id": f"note {index}"} for index in range(50_000)]))
    page_text = open_tab().open_path("/search?q=note").page.inner_text("main")
    assert "50,000 documents found" in page_text
    assert "so far" not in page_text


def test_rating_round_requires_all_ratings(cli, write_file, open_tab):
    events = [
        {"time": 1.6e9 + SECONDS_PER_DAY * day, "resource": f"d{day % 40}", "action": "edit"} for day in range(400)
    ]
    cli("import", write_file("events.jsonl", events))
    tab = open_tab().follow_link("Rate")
    tab.click_button("Start a round")
    tab.wait_for_text("Documents from")
    tab.click_button("Save")
    tab.wait_for_text("Rate all five")

    for index, radio_group in enumerate(tab.page.get_by_role("radiogroup").all()):
        radio_group.get_by_role("radio").nth(index).click()
    tab.click_button("Save")
    tab.wait_for_text("after 1 round")


def test_every_page_renders_for_an_empty_space(open_tab):
    tab = open_tab()
    for link_name in ("Review", "Search", "Rules", "Photos", "Posts", "History", "Rate", "Set up"):
        assert tab.follow_link(link_name).page.inner_text("main").strip()
    for invalid_path in ("/document/99", "/photos/99", "/review?space=none", "/search?q=*"):
        assert tab.open_path(invalid_path).page.locator(".problem").count(), invalid_path
