"""Tests that an approval on the review page executes exactly the steps that the page showed."""

import os

import pytest
from support.filesystem import create_jpeg

PAGE_SIZE = 25


@pytest.fixture
def open_review(document_tree, write_rules, open_tab):
    """Return a function that creates `file_count` files to archive, and opens the review page in a new tab.

    The files alternate between the directories a and b, and the page lists them in the order of their numbers.
    """

    def create_files_and_open_review(file_count, condition='ext == "txt"'):
        for index in range(file_count):
            directory_name = "ab"[index % 2]
            name = f"{directory_name}/{index:02}.txt"
            document_tree.create_file(name, age_days=500 + 3 * index, size=1000 * (99 - index))
        document_tree.keep_directories("a", "b")
        document_tree.configure_space(rules=[write_rules((condition, {"action": "archive"}))])
        return open_tab().follow_link("Review")

    return create_files_and_open_review


def get_checkbox(tab, file_name):
    tab.wait_until_idle()
    file_link = tab.page.get_by_role("link", name=file_name, exact=True)
    return tab.page.locator(".line", has=file_link).get_by_role("checkbox")


def go_to_page(tab, page_number, first_file_name):
    tab.wait_until_idle()
    tab.page.locator(".q-pagination").get_by_text(str(page_number), exact=True).click()
    tab.wait_for_text(first_file_name)


def list_archived_names(document_tree):
    return {path.name for path in (document_tree.home_directory / "Ebbtide/Archive").rglob("[0-9]*.*")}


def test_double_click_approves_only_the_selection(open_review, document_tree):
    tab = open_review(4)
    get_checkbox(tab, "01.txt").click()
    tab.page.get_by_role("button", name="Approve 1 selected").click()
    tab.wait_for_text("Approve all 3")
    tab.wait_until_idle()
    tab.send_second_click("Approve all 3")
    get_checkbox(tab, "02.txt").click()
    tab.page.get_by_role("button", name="Approve 1 selected").dblclick()
    tab.wait_for_text("Approve all 2")
    tab.wait_until_idle()
    assert list_archived_names(document_tree) == {"01.txt", "02.txt"}
    assert tab.page.get_by_role("dialog").count() == 0


@pytest.mark.parametrize("verb", ["Approve", "Decline", "Postpone"])
def test_bulk_action_requires_confirmation(open_review, verb):
    tab = open_review(PAGE_SIZE + 2)
    tab.page.get_by_role("button", name=f"{verb} all 27").dblclick(delay=100)
    tab.wait_for_text("2 documents on other pages")
    tab.cancel_dialog()
    tab.press_key(f"Shift+{verb[0]}")
    tab.wait_for_text("the whole list: 27 documents")
    tab.click_dialog_button("Cancel")
    tab.wait_until_idle()
    assert len(tab.daemon.get_tickets()) == 27


def test_shift_key_approves_the_selection_across_pages(open_review, document_tree):
    tab = open_review(PAGE_SIZE + 2)
    get_checkbox(tab, "03.txt").click()
    go_to_page(tab, 2, "25.txt")
    tab.wait_for_text("1 on other pages")
    get_checkbox(tab, "26.txt").click()
    go_to_page(tab, 1, "00.txt")
    assert get_checkbox(tab, "03.txt").is_checked()
    tab.wait_for_text("Approve 2 selected")
    tab.press_key("Shift+A")
    tab.wait_for_text("Archived 2 documents")
    assert list_archived_names(document_tree) == {"03.txt", "26.txt"}


def test_directory_filter_hides_but_keeps_the_selection(open_review, document_tree):
    tab = open_review(4)
    get_checkbox(tab, "00.txt").click()
    get_checkbox(tab, "01.txt").click()
    tab.wait_for_text("Approve 2 selected")
    tab.page.locator(".q-chip", has_text="/b").click()
    tab.click_button("Approve 1 selected")
    tab.wait_for_text("Archived 1 document")
    assert list_archived_names(document_tree) == {"01.txt"}
    tab.wait_until_idle()
    tab.page.locator(".q-chip", has_text="/b").click()
    assert get_checkbox(tab, "00.txt").is_checked()
    tab.click_button("Clear selection")
    tab.wait_for_text("Approve all 3")


def test_paging_deselects_a_changed_file(open_review, document_tree):
    tab = open_review(PAGE_SIZE + 2)
    get_checkbox(tab, "00.txt").click()
    get_checkbox(tab, "01.txt").click()
    tab.wait_for_text("Approve 2 selected")
    (document_tree / "a/00.txt").chmod(0o600)  # The file changes, but is still proposed.
    tab.daemon.post("runs")
    go_to_page(tab, 2, "25.txt")
    tab.wait_for_text("Deselected 1 document")
    tab.click_button("Approve 1 selected")
    tab.wait_for_text("Archived 1 document")
    assert list_archived_names(document_tree) == {"01.txt"}


def test_approve_all_excludes_changes_during_confirmation(open_review, document_tree):
    tab = open_review(3)
    tab.click_button("Approve all 3")
    tab.wait_for_text("the whole list")
    document_tree.create_file("a/99.txt", age_days=500)
    os.truncate(document_tree / "a/00.txt", 10)
    tab.daemon.post("runs")
    tab.click_dialog_button("Archive all")
    tab.wait_for_text("Archived 2 documents")
    assert list_archived_names(document_tree) == {"01.txt", "02.txt"}


def test_companion_files_are_shown_before_they_move(open_review, document_tree):
    document_tree.create_file("7.jpg", age_days=500, content=create_jpeg())
    document_tree.create_file("7.xmp", age_days=500)
    tab = open_review(1, "idle > 1y")
    tab.wait_for_text("Moves with 7.xmp")
    get_checkbox(tab, "7.jpg").click()
    tab.click_button("Approve 1 selected and 1 companion file")
    tab.wait_for_text("Archived 2 documents")
    assert list_archived_names(document_tree) == {"7.jpg", "7.xmp"}


def test_companion_that_was_not_shown_does_not_move(open_review, document_tree):
    document_tree.create_file("7.jpg", age_days=500, content=create_jpeg())
    tab = open_review(1, 'name like "*.*"')
    get_checkbox(tab, "7.jpg").click()
    document_tree.create_file("7.xmp", age_days=500)
    tab.daemon.post("runs")
    tab.click_button("Approve 1 selected")
    tab.wait_for_text("No longer proposed: 1 document")
    assert list_archived_names(document_tree) == set()
