"""Tests the restrictions on synced directories, cloud mounts and encrypted volumes."""

import os

import pytest
from support.filesystem import find_traces

from ebbtide.adapters.filesystem import mounts
from ebbtide.adapters.filesystem.mounts import MountTable, MountTrait

ARCHIVE_AND_COPY = ("true", {"action": "archive", "copies": 1})
OLD_TIMESTAMP = 1e9


@pytest.mark.parametrize(
    "names",
    [
        ["MEGA/a.odt"],
        ["Example Team Dropbox/a.odt"],
        ["My Drive/a.odt"],
        ["Work/a.odt", "Work/.sync/ID"],
        ["Work/a.odt", "Work/.SynologyWorkingDirectory/x"],
        ["Work/a.odt", "Work/.tmp.drivedownload/x"],
    ],
    ids=lambda names: names[-1],
)
def test_synced_directory_needs_opt_in(document_tree, names):
    for name in names:
        document_tree.create_file(name, age_days=1000)
    assert document_tree.plan_actions() == {names[0]: "keep"}
    document_tree.configure_space(move_synced=True)
    assert document_tree.plan_actions() == {names[0]: "archive"}


def test_placeholder_stub_is_neither_moved_nor_copied(document_tree):
    document_tree.create_file("contract.pdf.nextcloud", age_days=1000, content=b" ")
    document_tree.configure_space(move_synced=True)
    document_tree.plan_with_rules(ARCHIVE_AND_COPY)
    document_tree.apply_plan(expect=None)
    assert document_tree.list_files() == {"contract.pdf.nextcloud"}
    assert not find_traces(document_tree.home_directory / "Ebbtide", "contract")


def test_cloud_mount_is_never_read(document_tree, cli, mounter, tmp_path):
    remote_directory = tmp_path / "remote"
    remote_directory.mkdir()
    for name in ("contract.txt", "contract (1).txt"):
        (remote_directory / name).write_text("downloadedword")
        os.utime(remote_directory / name, (OLD_TIMESTAMP, OLD_TIMESTAMP))
    mount_point = document_tree / "Work"
    mounter.run_mount_command(mount_point, "rclone", "mount", "--daemon", "--config=", remote_directory, mount_point)
    document_tree.configure_space(move_synced=True)
    plan = document_tree.plan_with_rules(ARCHIVE_AND_COPY)
    assert {decision["action"] for decision in plan.values()} == {"keep"}
    document_tree.apply_plan(expect=None)
    assert cli("find", "downloadedword", "--json", expect=None).records == []
    assert [path.stat().st_atime for path in remote_directory.iterdir()] == [OLD_TIMESTAMP, OLD_TIMESTAMP]


def test_encrypted_content_stays_on_its_volume(document_tree, cli, mounter):
    mounter.mount_gocryptfs(document_tree / "Safe")
    document_tree.create_file("Safe/contract.txt", age_days=10, content=b"secretword")
    document_tree.create_file("Safe/old/notes.txt", age_days=1000, content=b"secretword too")
    assert set(document_tree.plan_actions().values()) == {"keep"}
    assert "allow_unencrypted" in cli("plan").stderr
    document_tree.apply_plan()
    assert cli("find", "secretword", "--json", expect=None).records == []
    mounter.unmount(document_tree / "Safe")
    assert find_traces(document_tree.home_directory, "secretword") == []


@pytest.mark.parametrize("is_destination_encrypted", [False, True])
def test_encrypted_content_may_go_where_settings_allow(document_tree, mounter, is_destination_encrypted):
    mounter.mount_gocryptfs(document_tree / "Safe")
    document_tree.create_file("Safe/notes.txt", age_days=1000, content=b"secretword")
    document_tree.create_file("today.txt")
    if is_destination_encrypted:
        mounter.mount_gocryptfs(document_tree.home_directory / "Ebbtide")
    document_tree.configure_space(allow_unencrypted=not is_destination_encrypted)
    document_tree.plan_with_rules(('name == "notes.txt"', {"action": "archive", "copies": 1}))
    document_tree.apply_plan()
    assert len(find_traces(document_tree.home_directory / "Ebbtide", "secretword")) == 2


@pytest.mark.parametrize(
    ("mount_info_suffix", "expected_traits"),
    [
        ("rw - fuse.s3fs s3fs rw", MountTrait.CLOUD),
        ("rw - fuse pCloud.fs rw", MountTrait.CLOUD),
        ("rw - fuse https://dav.example.org/files rw", MountTrait.CLOUD),
        ("rw shared:1 - fuse.cryfs cryfs@/home/ann/Dropbox/vault rw", MountTrait.ENCRYPTED),
        ("rw - ecryptfs /home/.ecryptfs/ann rw", MountTrait.ENCRYPTED),
        ("rw,noatime - fuse.mergerfs /mnt/crypt:/mnt/rclone rw", MountTrait.NOATIME),
        ("rw,relatime - zfs tank/crypto rw", MountTrait(0)),
    ],
)
def test_mount_traits(mount_info_suffix, expected_traits):
    table = MountTable(mounts.parse_mount_info(f"40 1 0:99 / /mnt/my\\040disk {mount_info_suffix}\n"))
    assert table.get_traits("/mnt/my disk/a/b") == expected_traits
    assert table.get_traits("/mnt/my diskette") == MountTrait(0)


def test_volume_stacked_on_dm_crypt_is_encrypted(tmp_path, monkeypatch):
    for device, identifier in (("253:0", "CRYPT-LUKS2-1"), ("253:1", "LVM-1"), ("253:2", "LVM-2")):
        (tmp_path / device / "dm").mkdir(parents=True)
        (tmp_path / device / "dm/uuid").write_text(identifier)
    (tmp_path / "253:1/slaves").mkdir()
    (tmp_path / "253:1/slaves/dm-0").symlink_to(tmp_path / "253:0")
    monkeypatch.setattr(mounts, "SYSFS_BLOCK_DIRECTORY", tmp_path)
    table = MountTable(mounts.parse_mount_info("1 0 253:1 / / rw - ext4 a rw\n2 1 253:2 / /usb rw - ext4 b rw\n"))
    assert table.mask_trait(["/home/a", "/usb/b"], MountTrait.ENCRYPTED).tolist() == [True, False]


def test_bsd_mount_output():
    table = MountTable(mounts.parse_bsd_mount_output("encfs@fuse0 on /Users/a/My Safe (macfuse, nodev, noatime)\n"))
    assert table.get_traits("/Users/a/My Safe/x") == MountTrait.ENCRYPTED | MountTrait.NOATIME
