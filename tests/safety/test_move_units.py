"""Tests that file sets move completely or not at all, and that nothing moves out of an application's directory."""

import hashlib
import os
import uuid

import pytest

LARGE_FILE_BYTES = 200_000_000
ARCHIVE_ALL = ("true", "archive")
DIGESTS = [hashlib.sha256(bytes([index])).hexdigest() for index in range(4)]


def get_archived_names(plan):
    return {name for name, decision in plan.items() if decision["action"] == "archive"}


def get_actions(plan):
    return {decision["action"] for decision in plan.values()}


def create_old_files(document_tree, names, size=None):
    return [document_tree.create_file(name, age_days=1000 + index, size=size) for index, name in enumerate(names)]


@pytest.mark.parametrize(
    "names",
    [
        ["ledger.sqlite", "ledger.sqlite-wal", "ledger.sqlite-shm"],
        ["History", "History-journal"],
        ["facts.duckdb", "facts.duckdb.wal"],
        ["sales.mdf", "sales_log.ldf"],
        ["media.7z.001", "media.7z.002", "media.7z.003"],
        ["media.part1.rar", "media.part2.rar"],
        ["media.zip", "media.z01"],
        ["Media.rar", "media.R00"],
        ["media.tar.gz.aa", "media.tar.gz.ab"],
        ["party.zip.1.part", "party.zip.2.part"],
        ["disk.vmdk", "disk-s001.vmdk", "disk-000001.vmdk"],
        ["disc.cue", "disc (Track 1).bin"],
        ["roads.shp", "roads.dbf", "roads.shp.xml"],
        ["scan.tif", "scan.tfw"],
        ["model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors", "model.safetensors.index.json"],
        ["setup_game.exe", "setup_game-1.bin"],
        ["Film-CD1.avi", "Film-CD2.avi"],
        ["GH010042.MP4", "GH020042.MP4"],
        ["home.0.tar.gz", "home.1.tar.gz"],
        ["setup.exe", "data1.cab", "data1.hdr"],
        ["linux.iso", "linux.iso.sha256"],
        ["film.mkv", "film.en.forced.srt", "film.nfo"],
        ["IMG_0002.HEIC", "IMG_0002.MOV", "IMG_E0002.JPG", "IMG_O0002.AAE"],
        ["DSC_1.NEF", "DSC_1.NEF.xmp", "DSC_1_01.NEF.xmp"],
        ["PXL_1.RAW-01.COVER.jpg", "PXL_1.RAW-02.ORIGINAL.dng"],
        ["a(1).webp", "a-bearbeitet(1).webp", "a.webp.supplemental-meta(1).json"],
        ["x" * 47 + ".jpg", "x" * 46 + ".json"],
    ],
    ids=lambda names: names[-1][-30:],
)
def test_file_set_moves_completely_or_not_at_all(document_tree, names):
    create_old_files(document_tree, [*names, "other.pdf"])
    for excepted_name in (names[0], names[-1]):
        plan = document_tree.plan_with_rules((f'name != "{excepted_name}"', "archive"))
        assert get_archived_names(plan) == {"other.pdf"}
    assert names[-1] in document_tree.cli("explain", document_tree / names[0]).unwrapped_stdout
    document_tree.plan_with_rules(ARCHIVE_ALL)
    document_tree.apply_plan()
    assert document_tree.list_files() == set()


@pytest.mark.parametrize(
    ("descriptor_name", "content", "member_name"),
    [
        ("album.cue", b'FILE "01 Intro.wav" WAVE', "01 Intro.wav"),
        ("work/overlay.qcow2", b"QFI\xfb\0\0\0\3\0\0../Base.img\0\0", "Base.img"),
        ("child.vhdx", b"vhdxfile\0" + ".\\parent.vhdx".encode("utf-16-le"), "parent.vhdx"),
    ],
)
def test_descriptor_joins_the_files_it_names(document_tree, descriptor_name, content, member_name):
    document_tree.create_file(descriptor_name, age_days=900, content=content)
    document_tree.create_file(member_name, age_days=1000, size=LARGE_FILE_BYTES)
    assert document_tree.plan_actions()[member_name] == "keep"
    assert document_tree.plan_with_rules(("size > 1MB", "archive"))[member_name]["action"] == "keep"
    assert document_tree.plan_with_rules(ARCHIVE_ALL)[member_name]["action"] == "archive"


def test_documents_with_one_stem_are_no_set(document_tree):
    create_old_files(document_tree, ["report.pdf", "report.docx", "report.py", "app.log", "app.log.1"])
    plan = document_tree.plan_with_rules(('ext in ["pdf", "1"]', "archive"))
    assert get_archived_names(plan) == {"report.pdf", "app.log.1"}


def test_set_with_excluded_member_stays(document_tree):
    create_old_files(document_tree, ["ledger.db", "ledger.db-wal"])
    document_tree.configure_space(exclude=["*-wal"])
    assert document_tree.plan_with_rules(ARCHIVE_ALL)["ledger.db"]["action"] == "keep"


def test_unit_is_as_idle_as_its_latest_member(document_tree):
    document_tree.create_file("film.mkv", age_days=1000)
    document_tree.create_file("film.srt", age_days=3)
    assert "r0" in document_tree.plan_with_rules(("idle < 5d", {"copies": 1}))["film.mkv"]["rules"]


# A trailing "*" marks an executable file.
APPLICATION_TREES = {
    "native game": ["run.x86_64", "Music/theme.ogg", "Movies/intro.mp4", "readme.txt"],
    "windows game": ["quest.exe", "intro.avi", "title.png"],
    "executable script": ["start*", "assets/intro.mp4"],
    "toolchain": ["bin/cc*", "doc/manual.html", "include/a.h"],
    "indexed library": ["index.sqlite", "files/paper.pdf", "files/book.epub"],
    "manifest": ["store.cfg", "state.idx", "clips/a.mp4", "clips/b.mp4", "clips/c.mp4"],
    "mixed data": ["a.pak", "b.pak", "c.dat", "intro.mp4"],
    "hashed attachments": [f"{digest}.jpg" for digest in DIGESTS],
    "sharded store": [f"{digest[:2]}/{digest}.mp4" for digest in DIGESTS],
    "uuid directories": [f"{uuid.UUID(digest[:32])}/original.pdf" for digest in DIGESTS],
    "maildir": ["cur/1.eml", "new/2.eml"],
    "apt repository": ["dists/stable/Release", "pool/main/tool_1.0_amd64.deb"],
}


@pytest.mark.parametrize("names", APPLICATION_TREES.values(), ids=APPLICATION_TREES)
def test_no_rule_moves_files_of_application_directory(document_tree, names):
    paths = create_old_files(document_tree, [f"Stuff/Thing/{name.rstrip('*')}" for name in names])
    document_tree.keep_directories("Stuff/Thing")
    for name, path in zip(names, paths, strict=True):
        path.chmod(0o755 if name.endswith("*") else 0o644)
    create_old_files(document_tree, ["Stuff/Course/slides.pdf"])
    for plan in (document_tree.create_plan(), document_tree.plan_with_rules(ARCHIVE_ALL)):
        assert [name for name, decision in plan.items() if decision["action"] != "keep"] == ["Stuff/Course/slides.pdf"]
    assert "never moved: part of" in document_tree.cli("explain", paths[0]).unwrapped_stdout


@pytest.mark.parametrize(
    "names",
    [
        ["Data/a.fits", "Data/b.fits", "Data/c.fits", "Data/preview.mp4"],
        ["Tool/Modules/a.cmake", "Tool/Templates/b.in", "Tool/Help/index.rst"],
        ["notes", "blob.bin", "lone.part2.rar", "disk.qcow2"],
    ],
)
def test_only_user_rules_move_files_that_may_be_needed(document_tree, names):
    paths = create_old_files(document_tree, names, size=LARGE_FILE_BYTES)
    document_tree.keep_directories(*(path.parent for path in paths))
    assert set(document_tree.plan_actions().values()) == {"keep"}
    assert "not self-contained" in document_tree.explain_file(names[-1])
    assert get_actions(document_tree.plan_with_rules(ARCHIVE_ALL)) == {"archive"}
    assert get_actions(document_tree.plan_with_rules(("self_contained", "archive"))) == {"keep"}


def test_ordinary_directories_are_still_archived(document_tree):
    documents = ["Course/syllabus.pdf", "Course/1a/slides.pptx", "Course/2b/notes.txt", "Course/2b/essay.odt"]
    create_old_files(document_tree, [*documents, "Course/Thumbs.db", "Course/desktop.ini", "Course/data.xyz"])
    document_tree.create_file("Course/convert.sh", age_days=900).chmod(0o755)
    document_tree.create_file("Course/2b/exam.pdf", age_days=901)
    document_tree.create_file("Course/2b/answers.pdf", age_days=902)
    document_tree.create_file("Videos/holiday.mp4", age_days=400, size=LARGE_FILE_BYTES)
    document_tree.create_file("Videos/holiday.de.srt", age_days=401)
    actions = document_tree.plan_actions()
    assert {actions[name] for name in (*documents, "Videos/holiday.mp4", "Videos/holiday.de.srt")} == {"archive"}
    assert actions["Course/data.xyz"] == actions["Course/convert.sh"] == "archive"  # with the whole directory
    document_tree.keep_directories("Course")
    actions = document_tree.plan_actions()
    assert {actions[name] for name in documents} == {"archive"}
    assert actions["Course/data.xyz"] == actions["Course/convert.sh"] == "keep"


def test_executable_bit_is_ignored_where_every_file_has_it(document_tree):
    for path in create_old_files(document_tree, ["Usb/a.txt", "Usb/b.txt", "Usb/c.xyz", "Usb/sub/d.txt"]):
        path.chmod(0o777)
    assert document_tree.plan_actions()["Usb/a.txt"] == "archive"


def test_user_can_declare_a_format_self_contained(document_tree):
    create_old_files(document_tree, ["Data/a.fits"])
    document_tree.keep_directories("Data")
    assert document_tree.plan_actions() == {"Data/a.fits": "keep"}
    (document_tree.home_directory / "state/folders.yaml").write_text("self_contained: [FITS]")
    assert document_tree.plan_actions() == {"Data/a.fits": "archive"}


@pytest.mark.parametrize(
    ("sidecar_name", "sidecar_content"),
    [("a.mp4.xmp", b'xmp:Rating="5"'), ("a.mp4.supplem.json", b'{"favorited": true}')],
)
def test_favourite_video_is_gold_and_stays(document_tree, sidecar_name, sidecar_content):
    document_tree.create_file("a.mp4", age_days=900, size=LARGE_FILE_BYTES)
    document_tree.create_file(sidecar_name, age_days=900, content=sidecar_content)
    decision = document_tree.create_plan()["a.mp4"]
    assert decision["category"] == "gold"
    assert decision["action"] == "keep"


def test_neighbours_of_unreadable_directory_stay(document_tree, as_nobody):
    create_old_files(document_tree, ["Film/project/cut.txt", "Film/scripts/scene.pdf", "Course/slides.pdf"])
    document_tree.create_plan()
    os.chmod(document_tree / "Film/project", 0)
    with as_nobody:
        actions = document_tree.plan_actions()
    os.chmod(document_tree / "Film/project", 0o700)
    assert actions["Film/scripts/scene.pdf"] == "keep"
    assert actions["Course/slides.pdf"] == "archive"


@pytest.mark.parametrize(("index_age_days", "expected_action"), [(1, "keep"), (1000, "archive")])
def test_documents_stay_below_an_index_that_is_still_written(document_tree, index_age_days, expected_action):
    create_old_files(document_tree, [f"library/attachments/paper{index}.pdf" for index in range(5)])
    document_tree.create_file("library/references.xyz", age_days=index_age_days)
    assert document_tree.plan_actions()["library/attachments/paper0.pdf"] == expected_action


def test_large_file_with_ambiguous_extension_is_a_video(document_tree):
    document_tree.create_file("holiday.ts", age_days=1000, size=LARGE_FILE_BYTES)
    document_tree.create_file("module.ts", age_days=1200)
    assert document_tree.plan_actions() == {"holiday.ts": "archive", "module.ts": "keep"}
