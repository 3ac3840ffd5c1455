"""Pins the JSON output and storage of `photos`."""

import pytest
from interfaces.snapshots import assert_snapshot
from interfaces.storage import read_tables

ALBUM_COUNT = 3
COLOURS = ("crimson", "navy", "seagreen", "gold", "purple")
EXIF_IFD = 0x8769
DATE_TIME_ORIGINAL = 0x9003


def create_album(directory, album_index):
    """Write one photo for each of `COLOURS` to `directory`, and a `picks.txt` that names the first."""
    from PIL import Image, ImageDraw

    directory.mkdir()
    for index, colour in enumerate(COLOURS):
        image = Image.new("RGB", (480, 360), colour)
        ImageDraw.Draw(image).ellipse((60 * index, 70 * album_index, 60 * index + 150, 300), "white", "black", 3)
        exif = Image.Exif()
        exif.get_ifd(EXIF_IFD)[DATE_TIME_ORIGINAL] = f"2020:06:0{album_index + 1} 1{index}:00:00"
        image.save(directory / f"{index}.jpg", exif=exif.tobytes())
    (directory / "picks.txt").write_text("0.jpg\n")


def test_photos(document_tree, recorder, cli, home_directory):
    pytest.importorskip("onnxruntime")
    pytest.importorskip("PIL")
    for index in range(ALBUM_COUNT):
        create_album(document_tree / f"album{index}", index)
    album = document_tree / "album0"
    result = cli("photos", "select", album, "--json", expect=None)
    if result.exit_status == 1 and "model" in result.stderr:
        pytest.skip(f"needs the image model: {result.stderr}")
    document_tree.configure_space(scenario="photos")
    recorder.run_command("photos select", album)
    recorder.run_command("photos learn", album, "--picks", album / "picks.txt")
    recorder.run_command("photos evaluate", document_tree.root)
    cli("plan")
    recorder.run_command("photos analyse")
    cli("plan")
    recorder.run_command("photos unlearn", album)
    recorder.assert_snapshots("photos")
    tables = {table: sorted(columns) for table, columns, _ in read_tables(home_directory / "state/photos.db")}
    assert_snapshot("photo_database_schema", tables)
