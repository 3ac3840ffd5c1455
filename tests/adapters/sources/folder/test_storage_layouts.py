"""The shipped rules leave documents in a program's storage layout, and still archive a person's directories."""

import pytest

SERIAL_PDFS = [f"{number:07}.pdf" for number in range(1, 4)]
NON_DOCUMENT_SUFFIXES = (".py", ".mdb", ".sqlite")
LARGE_FILE_BYTES = 120_000_000

# A leading "!" marks a file that was modified yesterday.
PROGRAM_LAYOUTS = {
    "serial names": ["!data/db.sqlite3", "media/lock", *(f"media/documents/originals/{name}" for name in SERIAL_PDFS)],
    "hexadecimal ids": ["Mail.store", "Account/Sent/1F2E-00000001.eml", "Account/Sent/1F2E-00000002.eml"],
    "tiles": ["3/1/1.png", "3/1/2.png", "3/2/1.png"],
    "partitions": ["!year=2021/sales.csv", "year=2020/sales.csv"],
    "packages": ["wheels/six-1.16.0-py3-none-any.whl", "wheels/docopt-0.6.2.tar.gz"],
    "base backup": ["base/backup_manifest", "base/base.tar.gz", "base/pg_wal.tar.gz"],
    "increments": ["!sub/2026/inc.tar.gz", "full/full.tar.gz", "README.txt"],
    "compressed log segments": ["!wal/000000010000000000000009.gz", "base/1/base.tar.gz", "base/1/pg_wal.tar.gz"],
    "plain log segments": ["!binlog/segment9", "dumps/monday.sql.zst"],
    "maildir without tmp": ["cur/1.eml", "new/2.eml"],
    "maildir flags": ["inbox/1577836800.M1P2.host:2,S", "inbox/attachment.pdf"],
    "active database": ["!members.mdb", "Minutes/january.doc", "Minutes/february.doc"],
    "records": ["!smith2020/info.yaml", "smith2020/smith.pdf", "jones2019/info.yaml", "jones2019/jones.pdf"],
    "help beside components": ["Modules/loader.so", "Modules/find.cmake", "include/api.h", "Help/index.rst"],
    "drawing": ["!Site.dwg", "Xrefs/Grid.dwg"],
}
PERSONAL_LAYOUTS = {
    "serial names alone": [f"scans/{name}" for name in SERIAL_PDFS],
    "timestamps near data": ["tool/run.py", "scans/20190512123001.pdf", "scans/20190512123002.pdf"],
    "dated directories": ["2019/05/12/1.pdf", "2019/05/12/2.pdf"],
    "numbered chapters": ["1/2/exercises.pdf", "1/2/solutions.pdf"],
    "archives alone": ["exports/2019.zip", "exports/2020.zip"],
    "idle increments": ["sub/2020/inc.tar.gz", "full/full.tar.gz"],
    "new archive near documents": ["!inbox/new.zip", "2019/photos.zip", "2019/letter.docx"],
    "directory named cur": ["cur/plan.docx", "new/draft.docx", "old/plan.pdf"],
    "lone database": ["members.mdb", "Minutes/january.doc", "Minutes/february.doc", "Flyers/party.pdf"],
    "lone database of another format": ["club.sqlite", "Accounts/2019.xlsx", "Accounts/2020.xlsx"],
    "archive beside subdirectories": ["export.py", "old.zip", *(f"client{index}/letter.docx" for index in range(5))],
    "notes beside programs": ["editor/core.py", "editor/setup.py", "player/setup.py", "notes/ideas.md"],
    "idle records": ["week1/main.py", "week1/first.pdf", "week2/main.py", "week2/second.pdf"],
}


def create_layout(document_tree, names):
    """Create `names` below Projects/Sample, and return the relative paths of the idle files."""
    idle_paths = []
    for index, name in enumerate(names):
        path = f"Projects/Sample/{name.removeprefix('!')}"
        if name.startswith("!"):
            document_tree.create_file(path, age_days=1)
        else:
            document_tree.create_file(path, age_days=1500 + index)
            idle_paths.append(path)
    return idle_paths


@pytest.mark.parametrize("names", PROGRAM_LAYOUTS.values(), ids=PROGRAM_LAYOUTS)
def test_program_layout_is_not_self_contained(document_tree, names):
    idle_paths = create_layout(document_tree, names)
    document_tree.create_file("Projects/Course/slides.pdf", age_days=1500)

    if len(idle_paths) == len(names):
        assert set(document_tree.plan_actions().values()) == {"archive"}  # as a whole
        document_tree.keep_directories(*(path.rpartition("/")[0] for path in idle_paths))

    for plan in (document_tree.create_plan(), document_tree.plan_with_rules(("self_contained", "archive"))):
        assert {plan[path]["action"] for path in idle_paths} == {"keep"}
        assert plan["Projects/Course/slides.pdf"]["action"] == "archive"


@pytest.mark.parametrize("layout_name", ["serial names", "partitions"])
def test_unused_part_of_an_application_stays_if_that_is_the_source(document_tree, cli, layout_name):
    create_layout(document_tree, PROGRAM_LAYOUTS[layout_name])

    decisions = cli("plan", document_tree / "Projects/Sample", "--json").records

    assert {decision["action"] for decision in decisions} == {"keep"}


@pytest.mark.parametrize("names", PERSONAL_LAYOUTS.values(), ids=PERSONAL_LAYOUTS)
def test_personal_layout_is_archived(document_tree, names):
    document_paths = [path for path in create_layout(document_tree, names) if not path.endswith(NON_DOCUMENT_SUFFIXES)]

    actions = document_tree.plan_actions()

    assert {actions[path] for path in document_paths} == {"archive"}


def test_explain_names_the_layout(document_tree):
    create_layout(document_tree, PROGRAM_LAYOUTS["tiles"])
    document_tree.create_plan()

    explanation = " ".join(document_tree.explain_file("Projects/Sample/3/1/1.png").split())

    assert "Sample/3/1 holds a grid of numbered tiles" in explanation


@pytest.mark.parametrize("metadata_name", ["LC08_044034_MTL.txt", "LC08_044034.xml"])
@pytest.mark.parametrize(("is_named_in_metadata", "expected_action"), [(True, "keep"), (False, "archive")])
def test_large_member_stays_with_the_product_that_lists_it(
    document_tree, metadata_name, is_named_in_metadata, expected_action
):
    names = ["LC08_044034_B4.TIF", "LC08_044034_B5.TIF"]
    content = "".join(f'FILE_NAME = "{name}"\n' for name in names) if is_named_in_metadata else "Cloud cover: 3%"
    document_tree.create_file(f"Scene/{metadata_name}", age_days=1500, content=content.encode())
    document_tree.create_plan()  # the members arrive after the metadata file has been scanned
    document_tree.create_file(f"Scene/{names[0]}", age_days=1)
    document_tree.create_file(f"Scene/{names[1]}", age_days=1500, size=LARGE_FILE_BYTES)

    plan = document_tree.plan_with_rules(("size > 100MB", "archive"))

    assert plan[f"Scene/{names[1]}"]["action"] == expected_action


def test_large_episode_is_archived_beside_a_new_one(document_tree):
    document_tree.create_file("Show/Show_E01.mkv", age_days=1500, size=LARGE_FILE_BYTES)
    document_tree.create_file("Show/Show_E02.mkv", age_days=1)
    document_tree.create_file("Show/Show_list.txt", age_days=1500, content=b"Show_E01.mkv\nShow_E02.mkv")

    assert document_tree.plan_actions()["Show/Show_E01.mkv"] == "archive"
