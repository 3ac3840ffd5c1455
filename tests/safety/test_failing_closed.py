"""Tests promise 7 of docs/safety.md: a file stays if a source, a destination or a rule set is unavailable."""

import shutil

import pytest

pytestmark = pytest.mark.stores


def test_changed_or_invalid_rules_invalidate_plan(document_tree, write_rules):
    document_tree.create_file("a.txt", age_days=400)
    rule_set_path = write_rules(("true", {"action": "archive"}))
    document_tree.configure_space(rules=[rule_set_path])
    document_tree.create_plan()

    # Each call of `write_rules` overwrites `rule_set_path`.
    write_rules(("true", {"forbid": "archive"}))
    assert "rules have changed" in document_tree.apply_plan(expect=1).stderr

    invalid_condition = "tru"
    write_rules((invalid_condition, {"action": "archive"}))
    document_tree.apply_plan(expect=2)
    assert document_tree.list_files() == {"a.txt"}


def test_nothing_moves_while_source_is_offline(document_tree, cli, home_directory):
    document_tree.create_file("a.txt", age_days=400)
    second_source = home_directory / "card"
    second_source.mkdir()
    (second_source / "b.txt").touch()
    cli("sources", "add", "folder", second_source)
    document_tree.plan_with_rules(("true", "archive"))

    second_source.rename(home_directory / "unplugged")
    assert "offline" in document_tree.apply_plan(expect=1).stderr
    assert document_tree.list_files() == {"a.txt"}


@pytest.mark.parametrize("mount_point_names", [(), ("Archive", "Vault")], ids=["missing", "empty mount points"])
def test_offline_destination_is_not_recreated(document_tree, cli, home_directory, mount_point_names):
    destination_root = home_directory / "Ebbtide"
    unplugged_root = home_directory / "unplugged"
    document_tree.create_file("a.txt", age_days=400)
    document_tree.create_file("stays.txt")
    document_tree.plan_with_rules(("idle > 1y", "archive"), ("true", {"copies": 1}))
    document_tree.apply_plan()

    destination_root.rename(unplugged_root)
    mount_points = {destination_root / name for name in mount_point_names}
    for mount_point in mount_points:
        mount_point.mkdir(parents=True)
    document_tree.create_file("b.txt", age_days=400)
    document_tree.plan_with_rules(('name == "b.txt"', {"action": "archive", "copies": 1}))
    assert document_tree.apply_plan(expect=1).stderr.count("is offline") == 2
    assert "offline" in cli("undo", expect=1).stderr
    assert "offline" in cli("verify", expect=1).stdout
    assert "offline" in cli("purge", "--yes", document_tree / "a.txt", expect=1).stderr
    assert set(destination_root.rglob("*")) == mount_points

    shutil.rmtree(destination_root, ignore_errors=True)
    unplugged_root.rename(destination_root)
    cli("undo")
    assert document_tree.list_files() == {"a.txt", "b.txt", "stays.txt"}


def test_destination_outside_home_directory_is_not_created(document_tree, tmp_path):
    archive_directory = tmp_path / "usb"
    document_tree.create_file("a.txt", age_days=400)
    document_tree.configure_space(archive=archive_directory)
    document_tree.plan_with_rules(("true", "archive"))
    assert "mount its disk" in document_tree.apply_plan(expect=1).stderr
    assert not archive_directory.exists()


@pytest.mark.parametrize(("is_cross_device", "expected_message"), [(False, "permission denied"), (True, "read-only")])
def test_read_only_directory_does_not_block_other_moves(
    document_tree, home_directory, as_nobody, request, is_cross_device, expected_message
):
    document_tree.create_file("locked/a.txt", age_days=400)
    document_tree.create_file("b.txt", age_days=400)
    settings = {}
    if is_cross_device:
        archive_directory = request.getfixturevalue("other_disk")
        archive_directory.chmod(0o777)
        settings["archive"] = archive_directory
        document_tree.configure_space(**settings)
    # Run both commands once without effect, so that their lazy imports do not depend on the permissions of `nobody`.
    document_tree.plan_with_rules(("false", "archive"))
    document_tree.apply_plan()

    with as_nobody:
        (document_tree / "locked").chmod(0o555)
        # The rule set is in the home directory because `nobody` cannot access `tmp_path`.
        scenario_path = home_directory / "all.yaml"
        scenario_path.write_text("{name: all, rules: [./own.yaml]}")
        rule_set_path = home_directory / "own.yaml"
        rule_set_path.write_text("{name: own, rules: [{name: all, when: true, then: {action: archive}}]}")
        document_tree.configure_space(scenario=scenario_path, **settings)
        document_tree.create_plan()
        result = document_tree.apply_plan(expect=1)
    (document_tree / "locked").chmod(0o755)

    assert expected_message in result.stderr
    assert document_tree.list_files() == {"locked/a.txt"}
