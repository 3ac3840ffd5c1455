"""Tests editing and saving picks on the album page, in a browser."""

PICKS_SELECTOR = "[data-part=picks]"
ALL_PHOTOS_SELECTOR = "[data-part=all]"


def test_clicked_pick_is_saved_and_survives_reload(library, cli, open_tab):
    for seed in range(10):
        library.create_photo(f"{seed}.jpg", seed, offset_seconds=600 * seed)
    library.save_image("0b.jpg", library.draw_scene(0, shift_pixels=4), offset_seconds=1)
    cli("sources", "add", "folder", library.root)
    tab = open_tab().follow_link("Photos").follow_link("11 photos")
    tab.wait_for_text("Picks: 2 of 11")
    tab.page.get_by_text("2 shots").click()
    tab.wait_for_text("0b.jpg")

    tab.page.locator(f"{ALL_PHOTOS_SELECTOR} .tile:not(.is-picked)").last.click()
    tab.wait_for_text("Picks: 3 of 11")
    expected_picks_text = tab.page.inner_text(PICKS_SELECTOR)
    tab.click_button("Save my picks")
    tab.page.wait_for_selector(".q-notification.bg-positive")

    tab.page.reload()
    tab.wait_until_ready()
    assert tab.page.inner_text(PICKS_SELECTOR) == expected_picks_text


def test_outdated_album_page_keeps_newer_picks(library, cli, open_tab, write_file):
    library.create_photos(6)
    cli("photos", "learn", library.root, "--picks", write_file("picks.txt", "0.jpg"))
    cli("sources", "add", "folder", library.root)
    tab = open_tab().follow_link("Photos").follow_link("6 photos")
    for name, expected_count in (("1.jpg", 2), ("2.jpg", 3)):  # Saving from a page does not make that page outdated.
        tab.page.locator(ALL_PHOTOS_SELECTOR).get_by_label(name).click()
        tab.wait_for_text(f"Picks: {expected_count} of 6")
        tab.click_button("Save my picks")
        tab.wait_for_text(f"Learnt from {expected_count} of 6")

    cli("photos", "learn", library.root, "--picks", write_file("picks.txt", "5.jpg"))
    tab.click_button("Save my picks")
    tab.wait_for_text("Someone else has changed the picks")
    tab.follow_button("Reload")
    tab.wait_for_text("Picks: 1 of 6")
    assert "5.jpg" in tab.page.inner_text(PICKS_SELECTOR)
