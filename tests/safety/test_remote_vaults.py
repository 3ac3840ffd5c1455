"""Tests vaults on real SFTP and WebDAV servers, and which URLs the settings accept."""

import os
import shutil

import bagit
import pytest

from ebbtide.adapters.targets.remote_storage import RemoteStorageBackend

NAMES = ("a [1].txt", "a 1.txt", "#5 & 100%.txt", "café/ä b.txt", "empty.txt")


def list_bags(file_server):
    return sorted(path.parent for path in file_server.directory.rglob("bagit.txt"))


def preserve_documents(document_tree, vaults, expect=0):
    document_tree.configure_space(vaults=vaults)
    document_tree.plan_with_rules(("true", {"copies": len(vaults)}))
    return document_tree.apply_plan(expect=expect)


def test_vault_supports_repair_purge_and_restore(document_tree, cli, file_server, delete_store):
    for name in (*NAMES, "secret [1].txt"):
        document_tree.create_file(name, age_days=400, content=b"" if name == "empty.txt" else None)
    large_path = document_tree.create_file(os.fsdecode(b"\xff/large"), age_days=400, content=os.urandom(12_000_000))
    large_path.chmod(0o640)
    expected_stat = large_path.stat()
    preserve_documents(document_tree, [file_server.url])

    next(file_server.directory.rglob("data/a 1.txt")).write_bytes(b"corrupt")
    assert "1 repaired" in cli("verify").stdout
    cli("purge", "--yes", document_tree / "secret [1].txt")
    assert list(file_server.directory.rglob("secret*")) == []
    assert [bagit.Bag(str(path)).validate() for path in list_bags(file_server)] == [True] * (len(NAMES) + 1)

    expected_digests = document_tree.read_digests(document_tree.root)
    delete_store()
    shutil.rmtree(document_tree.root)
    cli("restore", document_tree.root)
    assert document_tree.read_digests(document_tree.root) == expected_digests
    assert large_path.stat().st_mode == expected_stat.st_mode
    assert large_path.stat().st_mtime_ns == expected_stat.st_mtime_ns


def test_stopped_server_blocks_only_its_own_copies(document_tree, cli, file_server, home_directory):
    document_tree.create_file("first.txt", age_days=400)
    preserve_documents(document_tree, [file_server.url, "~/local"])
    file_server.kill_process()
    document_tree.create_file("second.txt", age_days=400)

    assert "1 offline" in cli("verify", expect=1).stdout
    preserve_documents(document_tree, [file_server.url, "~/local"], expect=1)
    assert len(list((home_directory / "local").rglob("bagit.txt"))) == 2

    file_server.start_process()
    preserve_documents(document_tree, [file_server.url, "~/local"])
    assert len(list_bags(file_server)) == 2
    cli("verify")


def test_copy_is_made_again_after_the_server_stops_during_it(document_tree, cli, file_server, monkeypatch):
    path = document_tree.create_file("large.bin", age_days=400, content=os.urandom(3_000_000))
    write_blocks = RemoteStorageBackend.write_blocks

    def write_and_stop_server(storage, remote_path, blocks):
        write_blocks(storage, remote_path, blocks)
        file_server.kill_process()

    with monkeypatch.context() as patch:
        patch.setattr(RemoteStorageBackend, "write_blocks", write_and_stop_server)
        preserve_documents(document_tree, [file_server.url], expect=1)
    assert document_tree.get_status()["short_of_copies"] == 1

    file_server.start_process()
    preserve_documents(document_tree, [file_server.url])

    [bag_path] = list_bags(file_server)
    assert (bag_path / "data/large.bin").read_bytes() == path.read_bytes()


@pytest.mark.parametrize("file_server", ["sftp"], indirect=True)
def test_copies_are_found_after_the_vault_is_mounted_instead(document_tree, cli, file_server):
    document_tree.create_file("letter.txt", age_days=400)
    preserve_documents(document_tree, [file_server.url])
    file_server.kill_process()

    preserve_documents(document_tree, [str(file_server.directory / "backups/my vault")])

    assert len(list_bags(file_server)) == 1
    cli("verify")


@pytest.mark.parametrize("file_server", ["sftp"], indirect=True)
def test_unknown_host_gets_no_copy(document_tree, file_server, home_directory):
    (home_directory / ".ssh/known_hosts").unlink()
    document_tree.create_file("letter.txt", age_days=400)

    result = preserve_documents(document_tree, [file_server.url], expect=1)

    assert "Host key is not trusted" in result.stdout + result.stderr
    assert list(file_server.directory.iterdir()) == []


@pytest.mark.parametrize("file_server", ["sftp"], indirect=True)
def test_tilde_names_the_login_directory(document_tree, cli, file_server, delete_store):
    path = document_tree.create_file("letter.txt", age_days=400)
    preserve_documents(document_tree, [file_server.url.replace("/backups/", "/~/")])
    delete_store()
    path.unlink()

    cli("restore", path)

    assert [child.name for child in file_server.directory.iterdir()] == ["my vault"]
    assert path.read_text() == "letter.txt"


@pytest.mark.parametrize("file_server", ["webdav"], indirect=True)
def test_rejected_login_is_reported_without_the_password(document_tree, file_server, home_directory):
    netrc_path = home_directory / ".netrc"
    netrc_path.write_text(netrc_path.read_text().replace("correct-horse", "wrong-horse"))
    document_tree.create_file("letter.txt", age_days=400)

    result = preserve_documents(document_tree, [file_server.url], expect=1)

    assert "401" in result.stdout + result.stderr
    assert "horse" not in result.stdout + result.stderr


@pytest.mark.parametrize(
    ("url", "expected_message"),
    [
        ("ftp://127.0.0.1/vault", "ftp:// is not supported"),
        ("simplecache::s3://bucket/vault", "is not supported"),
        ("sftp://ann:hunter2@127.0.0.1/vault", "has a password"),
        ("webdavs://ann:hunter2/x@127.0.0.1/vault", "has a password"),
        ("s3:///vault", "no host or bucket"),
    ],
)
def test_unusable_url_is_rejected_when_the_settings_are_read(document_tree, cli, url, expected_message):
    set_result = cli("config", "set", "vaults", url, expect=2)
    document_tree.configure_space(vaults=[url])
    plan_result = cli("plan", expect=2)

    for result in (set_result, plan_result):
        assert expected_message in " ".join(result.stderr.split())
        assert "hunter2" not in result.stderr
