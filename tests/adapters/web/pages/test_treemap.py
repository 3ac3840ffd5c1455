"""Tests the treemap of the overview page in a browser."""

from support.daemon_process import wait_until
from support.sample_home import SampleHome


def test_treemap_zooms_and_leads_to_the_proposals(document_tree, open_tab):
    SampleHome(document_tree.root)
    document_tree.configure_space()
    tab = open_tab()
    tab.wait_for_text("~/tree: ")

    tab.page.locator(".treemap canvas").click(position={"x": 20, "y": 20})  # the largest tile
    tab.wait_for_text("~/tree/Projects: ")
    tab.click_button("Zoom out")
    tab.wait_for_text("~/tree: ")
    tab.click_button("Documents")
    tab.wait_for_text("~/tree/Documents: ")

    tab.follow_link("Review the proposals here")
    tab.wait_for_text("The whole directory, with its hidden files")
    tab.click_button("Approve all 1")
    tab.click_dialog_button("Archive all")
    wait_until(lambda: not (document_tree / "Documents/Statistics course").exists())
    assert (document_tree / "Games/Finished").exists()
