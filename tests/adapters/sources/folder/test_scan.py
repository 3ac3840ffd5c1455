"""Tests the directory scan: usage evidence, renames, duplicates, skipped paths and unavailable sources."""

import os
import shutil
import sys
import time

import pytest
from support.filesystem import SECONDS_PER_DAY, write_state_file

from ebbtide.adapters.filesystem.noatime import prefetch_paths
from ebbtide.adapters.sources.folder import walk
from ebbtide.adapters.sources.folder.directory_classifier import WIKI_DIRECTORY_REASON
from ebbtide.engine.space import name_classifier

OLD_AGE_DAYS = 1900
ARCHIVE_ALL = ("true", {"action": "archive"})


def test_default_rules_classify_mixed_directory(document_tree):
    # The name, age in days and size of each file, and its expected category and action.
    cases = [
        ("Home/Lease contract.pdf", OLD_AGE_DAYS, None, "gold", "keep"),
        ("Home/notes.txt", 2, None, "silver", "keep"),
        ("Home/recipe.txt", OLD_AGE_DAYS + 1, None, "silver", "keep"),
        ("Taxes/2019/scan.pdf", OLD_AGE_DAYS + 2, None, "gold", "keep"),
        ("Old course/slides.pdf", OLD_AGE_DAYS + 3, None, "silver", "archive"),
        ("holiday.mov", OLD_AGE_DAYS + 4, 900_000_000, "silver", "archive"),
        ("Downloads/setup.exe", 700, None, "bronze", "trash"),
        ("Downloads/film.mkv.part", 90, None, "bronze", "trash"),
        ("Downloads/new-installer.msi", 3, 900_000_000, "bronze", "keep"),
    ]
    expected_decisions = {}
    for name, age_days, size, category, action in cases:
        document_tree.create_file(name, age_days=age_days, size=size)
        expected_decisions[name] = (category, action)
    plan = document_tree.create_plan()
    assert {name: (plan[name]["category"], plan[name]["action"]) for name in expected_decisions} == expected_decisions


@pytest.mark.parametrize("strategy", ["conservative", "balanced", "focused"])
def test_strategies_keep_recent_files_and_records(document_tree, strategy):
    document_tree.create_file("setup.exe", age_days=OLD_AGE_DAYS, size=10**9, access_age_days=6)
    document_tree.create_file("Steuerbescheid.pdf", age_days=OLD_AGE_DAYS, content=b"same")
    document_tree.create_file("Downloads/Steuerbescheid (1).pdf", age_days=OLD_AGE_DAYS + 9, content=b"same")
    plan = document_tree.create_plan("--strategy", strategy)
    assert plan["setup.exe"]["action"] == "keep"
    assert "trash" not in {row["action"] for row in plan.values()}


@pytest.mark.parametrize("age_days", [0, OLD_AGE_DAYS])
def test_uniform_timestamps_yield_no_proposals(document_tree, age_days):
    for name in ("setup.exe", "a.part", *(f"old/{index}.pdf" for index in range(10))):
        document_tree.create_file(name, age_days=age_days, size=2 * 10**8)
    plan = document_tree.create_plan().values()
    assert {row["action"] for row in plan} == {"keep"}
    assert not {row["visibility"] for row in plan} & {"pin", "hide"}


def test_scan_preserves_timestamps(document_tree):
    paths = [
        document_tree.create_file(f"sub/{name}.txt", age_days=OLD_AGE_DAYS, content=b"same" * 5000) for name in "ab"
    ]
    os.utime(document_tree / "sub", (1e9, 1e9))

    def read_timestamps():
        stat_results = map(os.stat, [*paths, document_tree / "sub"])
        return [(stat.st_atime_ns, stat.st_mtime_ns, stat.st_ctime_ns) for stat in stat_results]

    expected_timestamps = read_timestamps()
    categories = [row["category"] for row in document_tree.create_plan().values()]
    assert categories.count("bronze") == 1  # the scan has read both files to find the duplicate
    assert read_timestamps() == expected_timestamps


def test_single_read_is_use_but_bulk_read_is_not(document_tree):
    paths = [document_tree.create_file(f"{index}.txt", age_days=OLD_AGE_DAYS + index) for index in range(40)]
    document_tree.create_plan()
    for path in paths:
        os.utime(path, (time.time() - 5000, path.stat().st_mtime))
    assert max(row["buoyancy"] for row in document_tree.create_plan().values()) < 0.01
    os.utime(paths[0], (time.time(), paths[0].stat().st_mtime))
    assert [name for name, row in document_tree.create_plan().items() if row["buoyancy"] > 0.5] == ["0.txt"]


def test_idle_time_of_new_file_starts_at_arrival(document_tree):
    document_tree.create_file("setup.exe", age_days=OLD_AGE_DAYS)
    document_tree.create_plan()
    document_tree.create_file("unpacked/setup.exe", age_days=OLD_AGE_DAYS + 1)
    assert {name: row["action"] for name, row in document_tree.create_plan().items()} == {
        "setup.exe": "trash",
        "unpacked/setup.exe": "keep",
    }


def create_file_with_history(document_tree, name):
    """Write and scan the file `name` three times, so that it has edits on three days."""
    for age_days in (30, 20, 10):
        document_tree.create_file(name, age_days=age_days, content=b"%s %d" % (name.encode(), age_days))
        document_tree.create_plan()


# Each of these functions changes "work/a.txt", and returns the path that should then have its history.
def rename_file(document_tree):
    (document_tree / "work/a.txt").rename(document_tree / "b.txt")
    return "b.txt"


def rename_directory(document_tree):
    (document_tree / "work").rename(document_tree / "done")
    return "done/a.txt"


def move_to_another_disk(document_tree):
    shutil.copy2(document_tree / "work/a.txt", document_tree / "a.txt")
    (document_tree / "work/a.txt").unlink()
    return "a.txt"


def save_by_replacing(document_tree):
    document_tree.create_file("work/new.tmp", age_days=10)
    document_tree.create_plan()
    (document_tree / "work/new.tmp").rename(document_tree / "work/a.txt")
    return "work/a.txt"


def save_with_backup(document_tree):
    (document_tree / "work/a.txt").rename(document_tree / "work/a.txt~")
    document_tree.create_file("work/a.txt", age_days=10)
    return "work/a.txt"


def swap_names(document_tree):
    for old_name, new_name in (("work/a.txt", "spare"), ("other.txt", "work/a.txt"), ("spare", "other.txt")):
        (document_tree / old_name).rename(document_tree / new_name)
    return "other.txt"


@pytest.mark.parametrize(
    "change_file",
    [rename_file, rename_directory, move_to_another_disk, save_by_replacing, save_with_backup, swap_names],
)
def test_history_follows_renames_and_saves(document_tree, change_file):
    document_tree.create_file("other.txt", age_days=400)
    create_file_with_history(document_tree, "work/a.txt")
    expected_name = change_file(document_tree)
    plan = document_tree.create_plan()
    assert [name for name in plan if "edited on 3 days" in document_tree.explain_file(name)] == [expected_name]
    assert set(plan) == {
        str(path.relative_to(document_tree.root)) for path in document_tree.root.rglob("*") if path.is_file()
    }


def test_reused_inode_is_not_a_rename(document_tree):
    create_file_with_history(document_tree, "a.txt")
    (document_tree / "a.txt").unlink()  # ext4 gives its inode to the next file
    document_tree.create_file("b.txt", content=b"something else entirely")
    document_tree.create_plan()
    assert "edited on" not in document_tree.explain_file("b.txt")
    assert document_tree.explain_file("a.txt").splitlines()[0].endswith(": gone")


def test_past_plan_uses_old_paths_and_stores_nothing(document_tree):
    document_tree.create_file("old name.txt", age_days=100)
    document_tree.create_file("deleted.txt", age_days=100)
    document_tree.create_file("younger.txt", age_days=10)
    document_tree.create_plan()
    (document_tree / "old name.txt").rename(document_tree / "new name.txt")
    (document_tree / "deleted.txt").unlink()
    document_tree.create_file("latecomer.txt", age_days=300)
    document_tree.create_plan()
    expected_status = document_tree.get_status()
    document_tree.create_file("unseen.txt", age_days=200)
    assert set(document_tree.create_plan("--at", int(time.time() - 50 * SECONDS_PER_DAY))) == {
        "old name.txt",
        "deleted.txt",
    }
    assert document_tree.get_status() == expected_status


def test_xattr_tags_are_read_except_ebbtide_tags(document_tree):
    path = document_tree.create_file("setup.exe", age_days=OLD_AGE_DAYS)
    os.setxattr(path, "user.xdg.tags", b"ebbtide/bronze")
    assert document_tree.create_plan()["setup.exe"]["action"] == "trash"
    os.setxattr(path, "user.xdg.tags", "Büro,ebbtide/bronze".encode())
    assert document_tree.create_plan()["setup.exe"]["action"] != "trash"
    assert "tagged Büro\n" in document_tree.explain_file("setup.exe")
    os.removexattr(path, "user.xdg.tags")
    assert document_tree.create_plan()["setup.exe"]["action"] == "trash"


def test_duplicate_relation_follows_content_changes(document_tree, write_rules):
    content = b"x" * 2_000_000
    rules_path = write_rules(("has(duplicate_of)", {"action": "trash"}))
    document_tree.create_file("Downloads/a.pdf", age_days=30, content=content)
    document_tree.create_file("Work/a (1).pdf", age_days=20, content=content)
    document_tree.create_file("Work/a.pdf", age_days=10, content=content)
    document_tree.create_file(
        "Work/differs in the middle.pdf", age_days=10, content=content[:999_999] + b"y" + content[1_000_000:]
    )
    document_tree.create_file("empty", content=b"")
    document_tree.create_file("also empty", content=b"")
    os.link(document_tree.create_file("linked", content=b"one inode"), document_tree / "linked too")

    def list_duplicates():
        plan = document_tree.create_plan("--rules", rules_path)
        return {name for name, row in plan.items() if "r0" in row["rules"]}

    assert list_duplicates() == {"Downloads/a.pdf", "Work/a (1).pdf"}
    document_tree.create_file("Work/a.pdf", age_days=10, content=b"z" + content[1:])
    assert list_duplicates() == {"Work/a (1).pdf"}
    (document_tree / "Downloads/a.pdf").unlink()
    assert list_duplicates() == set()


def test_cloud_placeholder_is_not_read(document_tree):
    for name in "ab":
        document_tree.create_file(name, content=b"", size=10**6)
    assert {row["category"] for row in document_tree.create_plan().values()} == {"silver"}


def test_cache_hidden_excluded_and_reserved_paths_are_skipped(document_tree, home_directory, cli):
    skipped_names = [
        "node_modules/x/i.js", ".config/a", ".bashrc", "env/pyvenv.cfg", "env/x.py", "c/CACHEDIR.TAG",
        "rust/target/a", "private/a", "b.iso", "Archive/a",
    ]  # fmt: skip
    for name in (*skipped_names, "rust/Cargo.toml", "target/goals.txt"):
        document_tree.create_file(name)
    os.mkfifo(document_tree / "pipe")
    write_state_file("ebbtide.yaml", "spaces: {default: {exclude: [private, '*.ISO'], archive: ~/tree/Archive}}")
    assert set(document_tree.create_plan()) == {"rust/Cargo.toml", "rust/target", "target/goals.txt"}
    assert "4 dependency or cache directories" in cli("plan").stderr


def test_immovable_files_are_labelled_but_not_moved(document_tree):
    immovable_names = [
        "Tool.app/Contents/x",
        "bare.git/HEAD",
        "Dropbox/a",
        "sync/b",
        "vault/note.md",
        "Maildir/cur/1",
        "prefix/lib/x",
        "target",
        "linked/x",
        "one",
    ]
    for name in (*immovable_names, "sync/.stfolder/x", "vault/.obsidian/x", "prefix/bin/x", "free", "package.json"):
        document_tree.create_file(name)
    os.link(document_tree / "one", document_tree / "two")
    (document_tree / "shortcut").symlink_to("target")
    (document_tree / ".folder shortcut").symlink_to("linked")
    plan = document_tree.plan_with_rules(ARCHIVE_ALL, ("true", {"copies": 1}))
    assert {name for name, row in plan.items() if row["action"] == "archive"} == {"free", "package.json"}
    assert all(plan[name]["copies"] == 1 for name in immovable_names)
    assert "never moved: a hard link" in document_tree.explain_file("two")
    document_tree.configure_space(move_synced=True)
    assert document_tree.plan_with_rules(ARCHIVE_ALL)["Dropbox/a"]["action"] == "archive"


@pytest.mark.parametrize("has_empty_mount_point", [False, True])
def test_offline_source_blocks_all_moves(document_tree, home_directory, cli, write_rules, has_empty_mount_point):
    document_tree.create_file("a.txt", age_days=100)
    (home_directory / "other").mkdir()
    (home_directory / "other/b.txt").touch()
    cli("sources", "add", "folder", home_directory / "other")
    document_tree.create_plan()
    expected_event_count = document_tree.get_status()["events"]
    document_tree.root.rename(home_directory / "unmounted")
    if has_empty_mount_point:
        document_tree.root.mkdir()
    result = cli("plan", "--json", "--rules", write_rules(ARCHIVE_ALL), expect=1)
    assert "offline" in result.stderr
    assert [row["action"] for row in result.records] == ["keep", "keep"]
    (home_directory / "unmounted").rename(document_tree.root)
    assert document_tree.plan_with_rules(ARCHIVE_ALL)["a.txt"]["action"] == "archive"
    assert document_tree.get_status()["events"] == expected_event_count


def test_unusual_names_times_and_symlink_loops_are_reported(document_tree, cli):
    names = [
        "line\nbreak.txt",
        os.fsdecode(b"caf\xe9.txt"),
        "\x1b[2Jclear.txt",
        os.fsdecode(b"\xff/in.txt"),
        "İstanbul.txt",
    ]
    for name in names:
        document_tree.create_file(name, age_days=5)
    document_tree.create_file("future.txt", age_days=-4000)
    os.utime(document_tree.create_file("epoch.exe"), (0, 0))
    (document_tree / "loop").symlink_to("loop")
    (document_tree / "up").symlink_to(".")
    for _ in range(2):
        plan = document_tree.create_plan()
        assert set(plan) == {*names, "future.txt", "epoch.exe"}
        assert all(0.2 < row["buoyancy"] <= 1 for row in plan.values())
    result = cli("plan", "--list")
    for escaped_name in ("line\\nbreak.txt", "caf\\xe9.txt", "\\x1b[2Jclear.txt"):
        assert escaped_name in result.stdout
    for reported_path in ("future.txt", "tree/loop", "tree/up"):
        assert reported_path in result.stderr
    cli("sources", "add", "folder", document_tree / os.fsdecode(b"\xff"))
    assert cli("sources", "list", "--json").records[1]["online"]
    assert "caf\\xe9.txt: silver" in document_tree.explain_file(names[1])


def test_unreadable_directory_keeps_its_documents(document_tree, cli, as_nobody):
    document_tree.create_file("locked/a.txt")
    document_tree.create_file("b.txt")
    document_tree.create_plan()
    (document_tree / "locked").chmod(0)
    with as_nobody:
        result = cli("plan", "--json")
    (document_tree / "locked").chmod(0o700)
    assert "tree/locked (permission denied)" in result.stderr
    assert len(result.records) == 2


def test_file_deleted_during_scan_is_reported(document_tree, cli, monkeypatch):
    vanishing_path = document_tree.create_file("vanishing.txt")
    document_tree.create_file("stays.txt")
    create_text_batch = walk.TextBatch

    def delete_file_and_create_batch(names):
        vanishing_path.unlink()
        return create_text_batch(names)

    # The walker creates the batch after it has listed a directory, and before it calls stat on the files.
    monkeypatch.setattr(walk, "TextBatch", delete_file_and_create_batch)
    result = cli("plan", document_tree.root, "--json")
    assert len(result.records) == 1
    assert f"Vanished during the scan: {vanishing_path}" in result.stderr


def test_parallel_walk_finds_all_files(document_tree, monkeypatch):
    names = {f"{grandparent}/{parent}/{stem}.txt" for grandparent in "abcde" for parent in "fgh" for stem in "ij"}
    for name in names:
        document_tree.create_file(name)
    monkeypatch.setattr(walk, "_MAX_ENTRIES_PER_BATCH", 1)
    plan = document_tree.plan_with_rules(('part_of.name == "g" and part_of.part_of.name == "c"', "archive"))
    assert set(plan) == names
    assert {name for name, row in plan.items() if row["action"] == "archive"} == {"c/g/i.txt", "c/g/j.txt"}


def test_canonical_duplicate_is_kept_with_highest_value(document_tree):
    pairs = [
        ("Downloads/novel.docx", "k/~WRL3.temp"),
        ("Downloads/n.pdf", "Papierkorb/n.pdf"),
        ("Downloads/site/logo.png", "logo.png"),
        ("Downloads/Arbeitsvertrag.pdf", "scan001.pdf"),
    ]
    for number, pair in enumerate(pairs):
        for name in pair:
            document_tree.create_file(name, age_days=OLD_AGE_DAYS + number, content=b"%d" % number)
    plan = document_tree.create_plan()
    assert [name for name, row in plan.items() if row["action"] == "trash"] == ["k/~WRL3.temp"]
    assert plan["scan001.pdf"]["category"] == "gold"


def test_wiki_marker_applies_in_catch_all_directory(document_tree):
    for name in ("Documents/.obsidian/app.json", "Documents/note.md", "Desktop/metadata.db", "Desktop/note.md"):
        document_tree.create_file(name)
    plan = document_tree.plan_with_rules(ARCHIVE_ALL)
    assert plan["Documents/note.md"]["action"] == "keep"
    assert WIKI_DIRECTORY_REASON in document_tree.explain_file("Documents/note.md")
    assert plan["Desktop/note.md"]["action"] == "archive"


def test_user_table_replaces_only_its_own_keys(document_tree):
    for name in ("scratch/a.txt", "node_modules/b.txt", "env/pyvenv.cfg", "project/c.txt"):
        document_tree.create_file(name)
    write_state_file("folders.yaml", "skip: [scratch]\nanchors: {part of a project: {named: [project]}}")
    plan = document_tree.plan_with_rules(ARCHIVE_ALL)
    actions = {name: row["action"] for name, row in plan.items()}
    assert actions == {"node_modules/b.txt": "archive", "project/c.txt": "keep"}


def test_source_root_name_is_evidence(document_tree, cli):
    path = document_tree.create_file("Taxes/scan.pdf", age_days=OLD_AGE_DAYS)
    assert cli("plan", document_tree / "Taxes", "--json").records[0]["category"] == "gold"
    assert "stored in Taxes" in cli("explain", path).stdout


def test_unpacked_subdirectory_yields_no_proposals(document_tree):
    for index in range(10):
        os.utime(document_tree.create_file(f"unpacked/~{index}.tmp"), (1e9, 1e9))
        document_tree.create_file(f"~{index}.tmp", age_days=OLD_AGE_DAYS + index)
    assert {(name.startswith("unpacked"), row["action"]) for name, row in document_tree.create_plan().items()} == {
        (True, "keep"),
        (False, "trash"),
    }


def test_name_type_cache_follows_renames_and_table(document_tree, monkeypatch):
    def list_files_of_type(document_type):
        return set(document_tree.create_plan("--type", document_type))

    document_tree.create_file("invoice.pdf")
    document_tree.create_file("zebra.pdf")
    assert list_files_of_type("invoice") == {"invoice.pdf"}
    with monkeypatch.context() as patch:
        patch.setattr(name_classifier, "_compute_checksum", lambda *_: 0)
        assert list_files_of_type("invoice") == {"invoice.pdf"}
        os.rename(document_tree / "zebra.pdf", document_tree / "invoice 2.pdf")
        assert list_files_of_type("invoice") == {"invoice.pdf"}, "an unchanged checksum must reuse the cached types"
    assert list_files_of_type("invoice") == {"invoice.pdf", "invoice 2.pdf"}
    os.rename(document_tree / "invoice.pdf", document_tree / "zebra.pdf")
    assert list_files_of_type("invoice") == {"invoice 2.pdf"}
    (document_tree.home_directory / "state/names.yaml").write_text("type: {animal: {match: [{words: [zebra]}]}}")
    assert list_files_of_type("animal") == {"zebra.pdf"}


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux reads ahead")
@pytest.mark.parametrize("lacks_rwf_nowait", [False, True])
def test_prefetch_preserves_atime_and_skips_special_files(document_tree, monkeypatch, lacks_rwf_nowait):
    if lacks_rwf_nowait:
        monkeypatch.delattr(os, "RWF_NOWAIT", raising=False)
    paths = [document_tree.create_file(f"{number}.txt", age_days=400) for number in range(3)]
    os.sync()
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
        os.close(descriptor)
    pipe_path = document_tree.home_directory / "pipe"
    os.mkfifo(pipe_path)
    expected_atimes = [path.stat().st_atime_ns for path in paths]
    prefetch_paths([*map(str, (*paths, pipe_path, document_tree / "missing")), "https://example.org/a"])
    assert [path.stat().st_atime_ns for path in paths] == expected_atimes


def test_misspelled_table_key_suggests_the_yaml_key(document_tree, cli):
    write_state_file("folders.yaml", "anchors: {mine: {holdign: [marker]}}")

    result = cli("plan", document_tree.root, expect=2)

    assert "did you mean 'holding'?" in result.stderr
