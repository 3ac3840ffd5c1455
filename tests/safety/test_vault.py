"""Tests the vault: its bags, versions and repairs, and recovery without a database (promise 9 of docs/safety.md)."""

import json
import os
import shutil
import tracemalloc

import bagit
import pytest
from support.filesystem import corrupt_file

pytestmark = pytest.mark.stores

ONE_COPY_RULE = ("true", {"copies": 1})
GROUP_AND_OTHER_PERMISSIONS = 0o077


def list_bags(vault_directory):
    """Return the sorted directories of the bags. A preserved file that is named bagit.txt does not mark a bag."""
    return sorted(path.parent for path in vault_directory.rglob("bagit.txt") if path.parent.name != "data")


def read_payloads(vault_directory):
    """Return the sorted contents of the preserved files."""
    return sorted(
        payload_path.read_bytes()
        for bag_path in list_bags(vault_directory)
        for payload_path in (bag_path / "data").iterdir()
    )


def apply_rules(document_tree, *rules):
    """Plan under `rules`, apply the plan, and return the result of `apply`."""
    document_tree.plan_with_rules(*rules)
    return document_tree.apply_plan()


def count_under_replicated(document_tree):
    return document_tree.get_status()["short_of_copies"]


@pytest.fixture
def vault_directory(home_directory):
    """Return the path of the default vault."""
    return home_directory / "Ebbtide/Vault"


def test_bags_are_valid_private_and_include_context(document_tree, vault_directory):
    gold_name = "Taxes/gold.pdf"
    non_utf8_name = os.fsdecode(b"\xff/caf\xe9")
    for name in (gold_name, "a%0Ab\n.txt ", non_utf8_name, "e\u0301 [1]*.txt", "bagit.txt", "x" * 255):
        document_tree.create_file(name, age_days=400)
    document_tree.create_file("empty", age_days=400, content=b"")
    apply_rules(document_tree, ONE_COPY_RULE, ('name == "gold.pdf"', {"category": "gold"}))

    bag_paths = list_bags(vault_directory)
    assert len(bag_paths) == 7
    for bag_path in bag_paths:
        bag = bagit.Bag(str(bag_path))
        assert bag.validate()
        assert bag.version_info == (1, 0)
    for path in vault_directory.rglob("*"):
        assert path.stat().st_mode & GROUP_AND_OTHER_PERMISSIONS == 0, path

    contexts = [json.loads((bag_path / "ebbtide-context.json").read_bytes()) for bag_path in bag_paths]
    contexts_by_id = {context["id"]: context for context in contexts}
    gold_context = contexts_by_id[str(document_tree / gold_name)]
    ordinary_context = contexts_by_id[str(document_tree / non_utf8_name)]
    assert gold_context["relations"] == {"part_of": [str(document_tree / "Taxes")]}
    assert gold_context["decision"]["rules"] == ["r0", "r1"]
    assert gold_context["fields"]["type"] == "tax"
    assert gold_context["values"]["preservation_value"] > 0.8
    assert gold_context.keys() - ordinary_context.keys() == {"related", "evidence", "events"}


def test_only_new_content_adds_version_up_to_limit(document_tree, cli, vault_directory):
    def preserve_and_read_payloads():
        apply_rules(document_tree, ONE_COPY_RULE)
        return read_payloads(vault_directory)

    document_tree.configure_space(versions=2)
    original_path = document_tree.create_file("a.txt", age_days=400, content=b"one")
    assert preserve_and_read_payloads() == [b"one"]

    # Neither a second run, a rename nor a new modification time adds a version.
    assert preserve_and_read_payloads() == [b"one"]
    document_path = original_path.rename(document_tree / "b.txt")
    assert preserve_and_read_payloads() == [b"one"]
    document_path.touch()
    assert preserve_and_read_payloads() == [b"one"]
    assert count_under_replicated(document_tree) == 0

    # An edit does, even if it preserves the size and the times.
    stat_result = document_path.stat()
    document_path.write_bytes(b"two")
    os.utime(document_path, ns=(stat_result.st_atime_ns, stat_result.st_mtime_ns))
    assert preserve_and_read_payloads() == [b"one", b"two"]

    # The limit evicts "two" rather than "one", because "two" was current only briefly.
    document_tree.create_file("b.txt", content=b"three")
    assert preserve_and_read_payloads() == [b"one", b"three"]
    restored_path = document_tree / "old.txt"
    cli("restore", document_path, "--version", "1", "--to", restored_path)
    assert restored_path.read_text() == "one"
    assert document_path.read_text() == "three"

    # A hold suspends the limit.
    cli("hold", "add", document_path)
    restored_path.unlink()
    document_tree.create_file("b.txt", content=b"four")
    assert len(preserve_and_read_payloads()) == 3

    # A rule that requires no copies erases none.
    apply_rules(document_tree, ("true", {"copies": 0}))
    assert len(read_payloads(vault_directory)) == 3


def test_copies_on_one_device_count_once(document_tree, home_directory, other_disk):
    document_tree.create_file("a.txt", age_days=400)
    document_tree.configure_space(vaults=["~/one", "~/two"])
    result = apply_rules(document_tree, ("true", {"copies": 2, "action": "archive"}))
    assert "Too few verified copies" in result.stderr
    assert len(list_bags(home_directory / "one")) == 1
    assert len(list_bags(home_directory / "two")) == 1
    assert count_under_replicated(document_tree) == 1

    # The document is archived by now, and still gets its copy once there is a second device.
    document_tree.configure_space(vaults=["~/one", "~/two", other_disk])
    apply_rules(document_tree, ("true", {"copies": 2}))
    assert read_payloads(other_disk) == [b"a.txt"]
    assert count_under_replicated(document_tree) == 0


@pytest.fixture(params=["data/a.txt", "ebbtide-context.json", "manifest-sha256.txt", "entire bag"])
def damage_bag(request):
    """Return a function that corrupts one file of a bag, or deletes the bag. A test runs once for each variant."""
    if request.param == "entire bag":
        return shutil.rmtree
    return lambda bag_path: corrupt_file(bag_path / request.param)


def assert_verify_repairs_bag(cli, vault_directory, damage_bag):
    """Damage the only bag in `vault_directory`, and assert that `verify` repairs that bag and nothing else."""
    [bag_path] = list_bags(vault_directory)
    damage_bag(bag_path)
    findings = cli("verify", "--json").records
    assert [finding["place"] for finding in findings if finding["result"] == "repaired"] == [str(bag_path)]
    assert bagit.Bag(str(bag_path)).validate()
    assert read_payloads(vault_directory) == [b"a.txt"]


def test_verify_repairs_bag_from_other_vault(document_tree, cli, vault_directory, damage_bag):
    document_tree.create_file("a.txt", age_days=400)
    document_tree.configure_space(vaults=[vault_directory, "~/second"])
    apply_rules(document_tree, ("true", {"copies": 2, "action": "keep"}))
    document_tree.create_file("a.txt", content=b"changed since")  # leaves the second vault as the only valid copy
    assert_verify_repairs_bag(cli, vault_directory, damage_bag)


@pytest.mark.parametrize("action", ["keep", "archive"])
def test_verify_repairs_bag_from_original(document_tree, cli, vault_directory, damage_bag, action):
    document_tree.create_file("a.txt", age_days=400)
    document_tree.configure_space(vaults=[vault_directory])
    apply_rules(document_tree, ("true", {"copies": 2, "action": action}))
    assert_verify_repairs_bag(cli, vault_directory, damage_bag)


def test_verify_repairs_archive_or_reports_loss(document_tree, cli, vault_directory):
    for name in ("a.txt", "b.txt"):
        document_tree.create_file(name, age_days=400)
    apply_rules(document_tree, ("true", {"copies": 1, "action": "archive"}))

    # a.txt keeps a valid copy in the vault. Both copies of b.txt are corrupted.
    corrupt_file(document_tree.get_archive_path("a.txt"))
    corrupt_file(document_tree.get_archive_path("b.txt"))
    [payload_path] = vault_directory.rglob("data/b.txt")
    corrupt_file(payload_path)
    assert cli("verify", expect=1).stdout.count("no valid copy is left") == 2
    assert count_under_replicated(document_tree) == 1

    assert "checksum" in cli("undo").stderr
    assert (document_tree / "a.txt").read_text() == "a.txt"
    assert (document_tree / "b.txt").read_text() == "B.TXT"


def test_corrupt_archived_file_is_not_new_version(document_tree, cli, vault_directory, delete_store):
    document_tree.create_file("a.txt", age_days=400)
    document_tree.configure_space(versions=1)
    apply_rules(document_tree, ("true", {"copies": 1, "action": "archive"}))

    document_tree.get_archive_path("a.txt").write_text("a")
    apply_rules(document_tree, ONE_COPY_RULE)
    assert read_payloads(vault_directory) == [b"a.txt"]

    delete_store()
    assert {finding["action"] for finding in cli("verify", "--json").records} == {"preserve", "archive"}


def test_restore_needs_only_archive_and_vault(document_tree, cli, home_directory, vault_directory, delete_store):
    names = ["a/archived.txt", "a/trashed.txt", "kept.txt", "deleted.txt"]
    for name in names:
        path = document_tree.create_file(name, age_days=400)
        os.setxattr(path, "user.note", name.encode())
    original_metadata, original_digests = document_tree.take_snapshot()
    copy_rule = ('name != "archived.txt"', {"copies": 1})
    apply_rules(document_tree, ('name == "archived.txt"', "archive"), ('name == "trashed.txt"', "trash"), copy_rule)

    (document_tree / "deleted.txt").unlink()
    delete_store()
    shutil.rmtree(home_directory / "state")
    shutil.rmtree(home_directory / ".local")  # contains the Trash

    cli("restore", document_tree.root)
    restored_metadata, restored_digests = document_tree.take_snapshot()
    assert restored_digests == original_digests
    for name in names:
        document_id = str(document_tree / name)
        assert restored_metadata[document_id] == original_metadata[document_id]

    # The existing bags are recognised, so no file is copied again.
    apply_rules(document_tree, copy_rule)
    assert len(list_bags(vault_directory)) == 3


def test_memory_use_is_independent_of_file_size(document_tree, other_disk, cli):
    file_size_bytes = 300_000_000
    document_tree.create_file("large", age_days=400, size=file_size_bytes)
    document_tree.configure_space(archive=other_disk)
    document_tree.plan_with_rules(("true", {"copies": 1, "action": "archive"}))

    tracemalloc.start()
    try:
        document_tree.apply_plan()
        cli("verify")
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert document_tree.get_archive_path("large", other_disk).stat().st_size == file_size_bytes
    assert peak_bytes < 20_000_000


def download_files(s3_filesystem, prefix, output_directory):
    for remote_path in s3_filesystem.find(prefix):
        local_path = output_directory / remote_path
        local_path.parent.mkdir(parents=True, exist_ok=True)
        s3_filesystem.get_file(remote_path, str(local_path))


@pytest.mark.stores("sqlite")
def test_s3_vault_supports_repair_purge_and_restore(
    document_tree, cli, s3, tmp_path, home_directory, monkeypatch, delete_store
):
    s3_filesystem, server_process = s3
    document_tree.create_file("a [1].txt", age_days=400)
    document_tree.create_file(os.fsdecode(b"\xff/large"), age_days=400, content=os.urandom(12_000_000))
    document_tree.create_file("secret.txt", age_days=400)
    document_tree.configure_space(vaults=["s3://bucket/vault", "~/local"])
    apply_rules(document_tree, ("true", {"copies": 2}))
    assert count_under_replicated(document_tree) == 0

    [remote_payload_path] = [path for path in s3_filesystem.find("bucket") if path.endswith("data/a [1].txt")]
    s3_filesystem.pipe_file(remote_payload_path, b"corrupt")
    assert "1 repaired" in cli("verify").stdout

    cli("purge", "--yes", document_tree / "secret.txt")
    download_directory = tmp_path / "downloaded"
    download_files(s3_filesystem, "bucket/vault", download_directory)
    bag_paths = list_bags(download_directory)
    assert len(bag_paths) == 2
    for bag_path in bag_paths:
        assert bagit.Bag(str(bag_path)).validate()

    # Only the bucket remains to restore from.
    expected_digests = document_tree.read_digests(document_tree.root)
    delete_store()
    shutil.rmtree(document_tree.root)
    shutil.rmtree(home_directory / "local")
    cli("restore", document_tree.root)
    assert document_tree.read_digests(document_tree.root) == expected_digests

    server_process.kill()
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    assert "offline" in cli("verify", expect=1).stdout
