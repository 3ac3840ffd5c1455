"""Tests the snippets and filters of the search page, and the overview's list of records, in a browser."""

from support.document_files import build_pdf
from support.record_texts import CONTRACT, write_invoice

MARKUP = "<img src=x onerror=alert(1)>"


def test_search_page_highlights_filters_and_folds(document_tree, open_tab):
    document_tree.create_file("1.pdf", content=build_pdf(write_invoice()))
    for name in ("2.pdf", "copies/2.pdf"):
        document_tree.create_file(name, content=build_pdf(CONTRACT))
    document_tree.create_file("note.txt", content=f"Hárbour {MARKUP} {'and so on ' * 20}".encode())
    document_tree.create_plan()

    tab = open_tab().open_path("/search?q=harbour")
    page = tab.page
    assert "2 documents found" in page.inner_text("main")
    assert sorted(page.locator("mark").all_inner_texts()) == ["Harbour", "Hárbour"]
    assert f"Hárbour {MARKUP}" in page.inner_text("main")
    assert page.locator("img[src=x]").count() == 0
    assert page.locator(".duplicate a").all_inner_texts() == ["~/tree/copies/2.pdf"]

    with page.expect_navigation():
        tab.select_option("Type", "contract")
    assert tab.wait_until_ready().page.locator(".hit .what a").all_inner_texts() == ["2.pdf"]

    tab.open_path("/search")
    page.get_by_label("Until").fill("2019")
    assert tab.follow_button("Search").page.locator(".hit .what a").all_inner_texts() == ["1.pdf"]
    assert "2019-03-14" in page.inner_text(".hit")
    assert "soon" in tab.open_path("/search?since=soon").page.inner_text(".problem")

    card = tab.open_path("/").page.locator(".card", has_text="3 records on one device only")
    assert sorted(card.locator(".what a").all_inner_texts()) == ["1.pdf", "2.pdf", "2.pdf"]
