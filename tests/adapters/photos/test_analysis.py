"""Tests photo discovery, decoding, metadata, the feature cache, and the parsing of picks files."""

import json
import os
import shutil
import struct
import zlib

import pytest
from support.filesystem import write_state_file

from ebbtide.adapters.photos.discovery import Photo, group_photo_files
from ebbtide.adapters.photos.picks_file import read_picks
from ebbtide.engine.errors import BadInput

TRIP_PHOTOS = [
    Photo("/trip/day 1/Café.JPG", ("/trip/day 1/Café.CR2",)),
    Photo("/trip/a.jpg"),
    Photo("/trip/b/x.jpg"),
    Photo("/trip/c/x.jpg"),
]


def format_xmp(rating):
    attributes = f'xmp:Rating="{rating}" exif:DateTimeOriginal="2011-02-03T04:05:06+01:00"'
    return f"<x:xmpmeta><rdf:Description {attributes}/></x:xmpmeta>"


def encode_png_chunk(chunk_type, data):
    checksum = zlib.crc32(chunk_type + data)
    return struct.pack(">I", len(data)) + chunk_type + data + struct.pack(">I", checksum)


def encode_png_without_pixels(width, height):
    header = struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)  # 8-bit RGB
    return b"\x89PNG\r\n\x1a\n" + encode_png_chunk(b"IHDR", header) + encode_png_chunk(b"IDAT", b"")


def test_related_files_are_grouped_into_one_photo():
    file_names = [
        *("a.CR2", "a.JPG", "a.xmp"),
        *("b.heic", "b.MOV", "b.heic.supplemental-meta.json"),
        "c.nef",
        "d.mp4",
        *("e(1).jpg", "e.jpg(1).json"),
        "10.png",
        "9.png",
    ]
    assert group_photo_files(file_names) == [
        Photo("9.png"),
        Photo("10.png"),
        Photo("a.JPG", ("a.CR2",), sidecar_paths=("a.xmp",)),
        Photo("b.heic", ("b.MOV",), sidecar_paths=("b.heic.supplemental-meta.json",)),
        Photo("c.nef"),
        Photo("e(1).jpg", sidecar_paths=("e.jpg(1).json",)),
    ]


def test_takeout_sidecars_match_truncated_and_edited_names():
    long_name = "00100lrPORTRAIT_00100_BURST20190704153012345_COVER.jpg"
    truncated_sidecar = f"{long_name[:46]}.json"
    photos = group_photo_files([long_name, truncated_sidecar, "p.jpg", "p-edited.jpg", "p.jpg.json"])
    assert [photo.sidecar_paths for photo in photos] == [(truncated_sidecar,), ("p.jpg.json",), ("p.jpg.json",)]


def test_raw_file_rating_applies_to_its_jpeg(library):
    library.create_photos(1)
    for name in ("0.arw", "alone.arw"):
        (library / name).write_bytes(b"II*\0<xmp:Rating>5</xmp:Rating>" + library.encode_jpeg(seed=4))
    assert [record["favourite"] for record in library.run_select().values()] == [True, True]


def test_all_formats_are_decoded_without_modification(library, document_tree):
    for name in ("a.jpg", "b.png", "c.webp", "d.heic", "e.tif"):
        library.create_photo(name, seed=1, offset_seconds=0)
    # A raw file is a TIFF thumbnail, followed by sensor data and an embedded JPEG preview.
    thumbnail_path = library.save_image("f.tif", library.draw_scene(1).resize((40, 30)), offset_seconds=0)
    raw_content = thumbnail_path.read_bytes() + b"sensor" * 999 + library.encode_jpeg(seed=1) + b"more"
    (library / "f.nef").write_bytes(raw_content)
    thumbnail_path.unlink()
    expected_snapshot = document_tree.take_snapshot()

    records = library.run_select()
    assert len(records) == 6
    assert {record["duplicate_set"] for record in records.values()} == {0}
    assert {record["taken"] for record in records.values()} == {"2020-06-01T12:00:00"}
    assert document_tree.take_snapshot() == expected_snapshot


def test_rotated_and_downscaled_copies_are_duplicates(library):
    from PIL import ExifTags
    from PIL.Image import Transpose

    transpositions_by_orientation = {
        2: Transpose.FLIP_LEFT_RIGHT,
        3: Transpose.ROTATE_180,
        4: Transpose.FLIP_TOP_BOTTOM,
        5: Transpose.TRANSPOSE,
        6: Transpose.ROTATE_90,
        7: Transpose.TRANSVERSE,
        8: Transpose.ROTATE_270,
    }
    scene = library.draw_scene(70)
    library.save_image("o1.jpg", scene, offset_seconds=-9000)
    for orientation, transposition in transpositions_by_orientation.items():
        library.save_image(
            f"o{orientation}.jpg",
            scene.transpose(transposition),
            offset_seconds=-9000,
            exif_tags={ExifTags.Base.Orientation: orientation},
        )
    library.create_photos(52)  # These separate the downscaled copy from the originals in the album's order.
    library.save_image("sent.jpg", scene.resize((320, 240)), quality=50)

    records = library.run_select()
    oriented_names = [f"o{orientation}.jpg" for orientation in range(1, 9)]
    assert [name for name, record in records.items() if record["duplicate_set"] == 0] == [*oriented_names, "sent.jpg"]
    assert len({round(records[name]["blur"], 1) for name in oriented_names}) == 1


def test_capture_time_prefers_exif_then_sidecar_then_name(library):
    library.create_photo("exif 2001-01-01.jpg", seed=0, offset_seconds=0)
    (library / "exif 2001-01-01.xmp").write_text(format_xmp(rating=2))
    library.create_photo("xmp 2001-01-01.jpg", seed=1)
    (library / "xmp 2001-01-01.jpg.xmp").write_text(format_xmp(rating=5))
    library.create_photo("takeout.jpg", seed=2)
    library.create_photo("IMG_20120304_050607.jpg", seed=3)
    library.create_photo("none.jpg", seed=4)

    takeout_sidecar = library / "takeout.jpg.json"
    takeout_sidecar.write_text(json.dumps({"photoTakenTime": {"timestamp": "1e"}}))
    assert library.run_select()["takeout.jpg"]["taken"] is None

    takeout_sidecar.write_text(json.dumps({"photoTakenTime": {"timestamp": "1371297600"}, "favorited": True}))
    metadata = []
    for record in library.run_select().values():
        capture_month = None if record["taken"] is None else record["taken"][:7]
        metadata.append((capture_month, record["rating"], record["favourite"]))
    assert metadata == [
        ("2011-02", 5, True),
        ("2012-03", None, False),
        ("2013-06", None, True),
        ("2020-06", 2, False),
        (None, None, False),
    ]


def test_invalid_files_are_reported_and_skipped(library, cli):
    library.create_photos(2)
    (library / "cut.jpg").write_bytes(library.encode_jpeg(seed=3)[:3000])
    (library / "empty.png").write_bytes(b"")
    (library / "huge.png").write_bytes(encode_png_without_pixels(width=90_000, height=90_000))
    os.mkfifo(library / "pipe.jpg")

    result = cli("photos", "select", library.root, "--json")
    assert len(result.records) == 2
    assert "cut.jpg: damaged" in result.stderr
    assert "empty.png: not a picture" in result.stderr
    assert "huge.png: 90000 by 90000 pixels" in result.stderr
    assert "pipe.jpg" in result.stderr


def test_feature_cache_survives_interrupt_and_copy(library, cli, monkeypatch):
    from ebbtide.adapters.photos import decoding

    library.create_photos(8, "trip")
    original_decode_image = decoding.decode_image
    decoded_names = []

    def decode_and_interrupt_once(path, *args, **kwargs):
        name = os.path.basename(path)
        decoded_names.append(name)
        if name == "5.jpg" and decoded_names.count(name) == 1:
            raise KeyboardInterrupt
        return original_decode_image(path, *args, **kwargs)

    monkeypatch.setattr(decoding, "decode_image", decode_and_interrupt_once)
    cli("photos", "select", library / "trip", expect=130)
    expected_names = library.select_names(directory="trip")
    assert [decoded_names.count(f"{seed}.jpg") for seed in range(6)] == [1, 1, 1, 1, 1, 2]

    decoded_names.clear()
    shutil.copytree(library / "trip", library / "copy")
    assert library.select_names(directory="trip") == expected_names
    assert library.select_names(directory="copy") == expected_names
    assert decoded_names == []


def test_model_loads_from_configured_directory(library, cli, home_directory, monkeypatch):
    from huggingface_hub import try_to_load_from_cache

    from ebbtide.adapters.photos.embedding_model import MODEL_NAME

    library.create_photos(1)
    monkeypatch.setenv("XDG_CACHE_HOME", str(home_directory / "cache"))
    model_directory = home_directory / "model"
    model_directory.mkdir()
    write_state_file("ebbtide.yaml", "photo_model: ~/model")
    write_state_file("concepts.yaml", "{concepts: [dog], people: null, joy: null, beauty: null}")
    assert "has no model.safetensors" in cli("photos", "select", library.root, expect=2).stderr

    (model_directory / "model.safetensors").symlink_to(try_to_load_from_cache(MODEL_NAME, "model.safetensors"))
    assert "has no tokenizer.json" in cli("photos", "select", library.root, expect=2).stderr
    assert (home_directory / "cache/ebbtide/siglip-base/images-160.onnx").exists()


@pytest.mark.parametrize(
    "content",
    [
        "day 1/Café.JPG",
        "\ufeff# mine\r\n\r\n  cafe\u0301.jpg \r\n",
        '"Café.CR2",\n,,\n',
        "Café",
        "./day 1/Café.JPG",
        "D:\\Photos\\day 1\\Café.JPG",
        "file:///trip/day%201/Caf%C3%A9.JPG",
    ],
)
def test_picks_file_accepts_path_variants(write_file, content):
    assert read_picks(write_file("picks.txt", content), "/trip", TRIP_PHOTOS) == {"/trip/day 1/Café.JPG"}


@pytest.mark.parametrize(
    ("content", "expected_error"),
    [
        ("a.jpg\nx.jpg", ":2: 'x.jpg' could be b/x.jpg or c/x.jpg"),
        ("aa.jpg", ":1: /trip has no photo 'aa.jpg'.*a.jpg"),
        ("\n", "names no photo"),
        ("a\0.\0j\0", "not UTF-8"),
    ],
)
def test_invalid_picks_file_is_rejected(write_file, content, expected_error):
    with pytest.raises(BadInput, match=expected_error):
        read_picks(write_file("picks.txt", content), "/trip", TRIP_PHOTOS)
