"""Tests that copies on real file systems are durable, independent and exact."""

import os
import shutil

import pytest
from support.filesystem import require_programs, run_program

ARCHIVE_ALL = ("true", "archive")
PATH_MAX = 4096


@pytest.mark.parametrize("is_fuse", [False, True])
def test_copy_is_on_disk_when_the_original_is_gone(document_tree, home_directory, tmp_path, mounter, is_fuse):
    """A copy of the disk image simulates a power failure: it lacks whatever is only in the page cache."""
    archive_directory = mounter.mount_image(home_directory / "disk")
    if is_fuse:
        view_directory = home_directory / "view"
        archive_directory = mounter.run_mount_command(view_directory, "bindfs", archive_directory, view_directory)
    contents = {f"{index}.bin": os.urandom(20_000) for index in range(30)}
    for name, content in contents.items():
        document_tree.create_file(name, age_days=500, content=content)
    document_tree.configure_space(archive=archive_directory)
    document_tree.plan_with_rules(ARCHIVE_ALL)
    document_tree.apply_plan()
    image_copy_path = shutil.copy(tmp_path / "disk.img", tmp_path / "copy")
    snapshot = mounter.mount_image(home_directory / "snapshot", image_path=image_copy_path)
    assert not document_tree.list_files()
    assert {name: document_tree.get_archive_path(name, snapshot).read_bytes() for name in contents} == contents


@pytest.mark.parametrize("layout", ["fuse view", "bind mount", "subvolumes", "two images"])
def test_copies_count_per_physical_device(document_tree, home_directory, mounter, other_disk, layout):
    vaults = [home_directory / "first", home_directory / "second"]
    if layout == "subvolumes":
        require_programs("btrfs")
        disk = mounter.mount_image(home_directory / "disk", "btrfs")
        vaults = [disk / "first", disk / "second"]
        for vault in vaults:
            run_program("btrfs", "subvolume", "create", vault)
    elif layout == "two images":
        vaults = [mounter.mount_image(vault) for vault in vaults]
    else:
        plain_vault, mounted_vault = vaults
        plain_vault.mkdir()
        lower_directory = home_directory / "lower"
        lower_directory.mkdir()
        mount_command = ["bindfs"] if layout == "fuse view" else ["mount", "--bind"]
        mounter.run_mount_command(mounted_vault, *mount_command, lower_directory, mounted_vault)
    document_tree.create_file("a.txt", age_days=500)
    for configured_vaults, expected_under_replicated_count in ((vaults, 1), ([*vaults, other_disk], 0)):
        document_tree.configure_space(vaults=configured_vaults)
        document_tree.plan_with_rules(("true", {"copies": 2}))
        document_tree.apply_plan()
        assert document_tree.get_status()["short_of_copies"] == expected_under_replicated_count


def test_undo_restores_exactly_the_original_acl(document_tree, cli, other_disk):
    require_programs("setfacl")
    plain_path = document_tree.create_file("plain.txt", age_days=500)
    shared_path = document_tree.create_file("shared.txt", age_days=500)
    run_program("setfacl", "-m", "u:1001:r", shared_path)
    run_program("setfacl", "-d", "-m", "u:1002:rw", other_disk, document_tree.root)
    expected_acls = run_program("getfacl", plain_path, shared_path)
    document_tree.configure_space(archive=other_disk)
    document_tree.plan_with_rules(ARCHIVE_ALL)
    document_tree.apply_plan()
    assert not document_tree.list_files()
    cli("undo")
    assert run_program("getfacl", plain_path, shared_path) == expected_acls


def test_exfat_archive_accepts_any_name(document_tree, cli, home_directory, mounter, delete_store):
    for name in ("Re: what?/12:30 <draft>.txt", "dot./space ", "Case.txt", "case.txt"):
        document_tree.create_file(name, age_days=500)
    expected_digests = document_tree.read_digests(document_tree.root)
    document_tree.configure_space(archive=mounter.mount_image(home_directory / "stick", "exfat"))
    document_tree.plan_with_rules(ARCHIVE_ALL)
    document_tree.apply_plan()
    assert not document_tree.list_files()
    cli("verify")
    delete_store()
    cli("restore", document_tree.root)
    assert document_tree.read_digests(document_tree.root) == expected_digests


def test_file_stays_if_its_archive_path_would_be_too_long(document_tree):
    path_length = PATH_MAX - 10  # valid in the tree, but not with the archive directory as a prefix
    min_file_name_length = 95
    component = "d" * 100 + "/"
    available_length = path_length - len(f"{document_tree.root}/")
    directory = component * ((available_length - min_file_name_length) // len(component))
    name = directory.ljust(available_length, "f")
    document_tree.create_file(name, age_days=500)
    document_tree.plan_with_rules(ARCHIVE_ALL)
    assert "longer than the limit" in document_tree.apply_plan(expect=None).stderr
    assert (document_tree / name).exists()


def test_archive_accepts_file_url_but_not_s3(document_tree, cli, home_directory):
    document_tree.create_file("a.txt", age_days=500)
    document_tree.configure_space(archive="s3://bucket/archive")
    assert "archive" in cli("plan", expect=2).stderr
    document_tree.configure_space(archive=(home_directory / "cold").as_uri())
    document_tree.plan_with_rules(ARCHIVE_ALL)
    document_tree.apply_plan()
    assert document_tree.get_archive_path("a.txt", home_directory / "cold").exists()
