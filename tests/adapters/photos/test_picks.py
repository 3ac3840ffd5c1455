"""Tests the storage of picks.

Picks are user data. They must follow their album, and must survive changes to other albums, cache loss and upgrades.
"""

import os
import shutil
import sqlite3
from contextlib import closing

import pytest
from support.filesystem import find_traces

from ebbtide.adapters.photos.database import compute_digest
from ebbtide.engine.service.runtime.app_context import AppContext
from ebbtide.engine.service.runtime.concurrency import VersionConflictError
from ebbtide.engine.store import picks

# The schema of this table in photos.db in format 0004.
LEGACY_PICKS_SCHEMA = """
CREATE TABLE picks (
    user TEXT, album BLOB, position INTEGER, digest BLOB NOT NULL, taken REAL, picked INTEGER NOT NULL,
    PRIMARY KEY (user, album, position)
)
"""
XMP_KEYWORD_PACKET = b"http://ns.adobe.com/xap/1.0/\0<x:xmpmeta><dc:subject>holiday</dc:subject></x:xmpmeta>"


@pytest.fixture
def album(library):
    """Return the directory of an album with the photos 0.jpg to 5.jpg."""
    library.create_photos(6, "trip")
    return library / "trip"


@pytest.fixture
def album_review(library):
    """Import the module only after `library` has checked that the extra `photos` is installed."""
    from ebbtide.adapters.photos import album_review

    return album_review


@pytest.fixture
def save_picks(album_review):
    """Return a function that saves the photos with the given file stems as picks, as the album page does."""

    def save_album_picks(directory, *stems):
        paths = list_photos(directory)
        saved_picks = album_review.load_album_review(AppContext(), paths).saved_picks
        picked_paths = {str(directory / f"{stem}.jpg") for stem in stems}
        album_review.save_picks(AppContext(), paths, picked_paths, saved_picks)

    return save_album_picks


@pytest.fixture
def load_picks(album_review):
    """Return a function that lists the file stems of the picks that the album page shows as saved."""

    def load_album_picks(directory):
        saved_picks = album_review.load_album_review(AppContext(), list_photos(directory)).saved_picks
        return sorted(os.path.basename(path).removesuffix(".jpg") for path in saved_picks)

    return load_album_picks


def list_photos(directory):
    return sorted(map(str, directory.glob("*.jpg")))


def load_albums():
    with AppContext().get_shared_database().read_transaction() as connection:
        return picks.load_albums(connection)


def load_albums_as_legacy_rows():
    rows = []
    for stored_album in load_albums():
        album_key = (stored_album.user, stored_album.location.directory_digest)
        for index, choice in enumerate(stored_album.choices):
            rows.append((*album_key, index, choice.digest, choice.capture_time, choice.is_picked))
    return rows


def count_choices_per_album():
    return [len(stored_album.choices) for stored_album in load_albums()]


def find_favourites(records):
    return {name for name, record in records.items() if record["favourite"]}


def add_xmp_keyword(path):
    """Insert an APP1 segment after the JPEG start marker. This changes the file's digest, but not its pixels."""
    content = path.read_bytes()
    segment_length = len(XMP_KEYWORD_PACKET) + 2  # includes the length field
    segment = b"\xff\xe1" + segment_length.to_bytes(2) + XMP_KEYWORD_PACKET
    path.write_bytes(content[:2] + segment + content[2:])


@pytest.mark.stores
@pytest.mark.parametrize("copy_name", ["copy", "trip/best"])
def test_album_copy_has_independent_picks(album, library, cli, save_picks, load_picks, copy_name):
    save_picks(album, 0, 1)
    album_copy = shutil.copytree(album, library / copy_name)
    assert load_picks(album_copy) == []
    save_picks(album_copy, 1, 4)
    assert load_picks(album) == ["0", "1"]
    assert load_picks(album_copy) == ["1", "4"]
    assert find_favourites(library.run_select(directory=copy_name)) == {"1.jpg", "4.jpg"}
    assert cli("photos", "unlearn", album_copy, "--json").records == [{"forgotten": 2}]
    cli("photos", "unlearn", album_copy, expect=2)
    assert load_picks(album) == ["0", "1"]
    assert load_picks(album_copy) == []


def test_picks_survive_renames_and_keywords(album, library, save_picks, load_picks):
    save_picks(album, 0, 1)
    for path in album.iterdir():
        add_xmp_keyword(path)
    (album / "1.jpg").rename(album / "sunset.jpg")
    renamed_album = album.rename(library / "caf\udce9")
    assert load_picks(renamed_album) == ["0", "sunset"]
    save_picks(renamed_album, 2)
    assert load_picks(renamed_album) == ["2"]
    assert count_choices_per_album() == [6]


@pytest.mark.parametrize("copy_name", ["copy", "trip"])
def test_saving_copy_keeps_picks_of_renamed_original(album, library, save_picks, load_picks, copy_name):
    save_picks(album, 0, 1)
    renamed_album = album.rename(library / "renamed")
    album_copy = shutil.copytree(renamed_album, library / copy_name)
    save_picks(album_copy, 4)
    assert load_picks(renamed_album) == ["0", "1"]
    assert load_picks(album_copy) == ["4"]


def test_picks_follow_a_move_to_another_file_system(album, other_disk, cli, save_picks, load_picks):
    save_picks(album, 0, 1)
    shutil.move(album, other_disk / "trip")
    assert load_picks(other_disk / "trip") == ["0", "1"]
    assert cli("photos", "unlearn", album, "--json").records == [{"forgotten": 2}]


def test_saving_keeps_pick_of_missing_photo(album, home_directory, save_picks, load_picks):
    save_picks(album, 0, 1)
    (album / "0.jpg").rename(home_directory / "0.jpg")
    save_picks(album, 2)
    (home_directory / "0.jpg").rename(album / "0.jpg")
    assert load_picks(album) == ["0", "2"]


def test_subdirectory_shares_picks_with_parent(album, library, cli, write_file, save_picks, load_picks):
    library.create_photos(3, "party", first_seed=6)
    cli("photos", "learn", library.root, "--picks", write_file("picks.txt", "0.jpg\n7.jpg"))
    assert load_picks(album) == ["0"]
    save_picks(album, 2)
    assert find_favourites(library.run_select()) == {"trip/2.jpg", "party/7.jpg"}
    assert cli("photos", "unlearn", library.root, "--json").records == [{"forgotten": 2}]


@pytest.mark.stores
def test_save_from_outdated_page_is_rejected(album, album_review, save_picks, load_picks):
    outdated_review = album_review.load_album_review(AppContext(), list_photos(album))
    save_picks(album, 0)
    with pytest.raises(VersionConflictError):
        album_review.save_picks(AppContext(), list_photos(album), {str(album / "3.jpg")}, outdated_review.saved_picks)
    assert load_picks(album) == ["0"]


@pytest.mark.stores("sqlite")
def test_store_move_and_backup_include_picks(
    album, library, cli, home_directory, postgres_url, monkeypatch, save_picks, load_picks
):
    save_picks(album, 0, 1)
    expected_selection = library.run_select(directory="trip")
    cli("store", "move", postgres_url)
    cli("store", "backup", home_directory / "backup")
    for state_directory in (home_directory / "state", home_directory / "backup"):
        monkeypatch.setenv("EBBTIDE_HOME", str(state_directory))
        (state_directory / "photos.db").unlink()
        assert load_picks(album) == ["0", "1"]
        assert library.run_select(directory="trip") == expected_selection


@pytest.mark.stores
def test_purge_erases_pick_but_keeps_pick_of_copy(
    album, library, document_tree, cli, home_directory, save_picks, load_picks
):
    album_copy = shutil.copytree(album, library / "copy")
    (album / "0.jpg").rename(album / "zebra.jpg")
    save_picks(album, "zebra", 1)
    save_picks(album_copy, 0)
    add_xmp_keyword(album / "zebra.jpg")  # The space now has no digest for this file.
    document_tree.create_plan()
    cli("purge", album / "zebra.jpg", album / "2.jpg", "--yes")
    assert count_choices_per_album() == [4, 6]
    assert load_picks(album) == ["1"]
    assert load_picks(album_copy) == ["0"]
    assert not find_traces(home_directory / "state", "zebra")
    cli("purge", album, album_copy, "--yes")
    assert load_albums() == []


@pytest.fixture
def write_legacy_picks(album, library, home_directory):
    """Return a function that stores picks in format 0004, and returns the inserted rows.

    The default user has picked photos 0 and 1, and the user "bo" has picked photo 5.
    """
    library.run_select(directory="trip")
    album_digest = compute_digest(os.fsencode(album))
    digests = [compute_digest((album / f"{index}.jpg").read_bytes()) for index in range(6)]
    rows = [
        (user, album_digest, index, digest, 3600.0 * index, index in picked_indices)
        for user, picked_indices in (("", (0, 1)), ("bo", (5,)))
        for index, digest in enumerate(digests)
    ]

    def create_legacy_table():
        with closing(sqlite3.connect(home_directory / "state/photos.db")) as connection, connection:
            connection.execute(LEGACY_PICKS_SCHEMA)
            connection.executemany("INSERT INTO picks VALUES (?, ?, ?, ?, ?, ?)", rows)
        return rows

    return create_legacy_table


@pytest.mark.stores
def test_legacy_migration_is_complete_and_idempotent(
    write_legacy_picks, album, library, cli, home_directory, save_picks, load_picks
):
    # The second attempt finds the legacy table again, which simulates a crash before the table was dropped.
    for attempt in range(2):
        legacy_rows = write_legacy_picks()
        cli("store", "backup", home_directory / f"backup{attempt}")
        assert load_albums_as_legacy_rows() == legacy_rows

    (home_directory / "state/photos.db").unlink()
    add_xmp_keyword(album / "0.jpg")
    album_copy = shutil.copytree(album, library / "copy")
    save_picks(album_copy, 3)
    assert load_picks(album) == ["0", "1"]
    assert library.select_names("--top", "1", "--user", "bo", directory="trip") == {"5.jpg"}


def test_legacy_picks_are_found_after_a_rename(write_legacy_picks, album, library, load_picks):
    write_legacy_picks()
    renamed_album = album.rename(library / "renamed")
    assert load_picks(renamed_album) == ["0", "1"]


def test_purge_erases_legacy_picks(write_legacy_picks, album, document_tree, cli):
    document_tree.create_plan()
    write_legacy_picks()
    cli("purge", album / "0.jpg", "--yes")
    assert count_choices_per_album() == [5, 5]
