"""Tests `config`, and the destinations that `init` asks for."""

import os
import shlex
import sys

import pytest
from support.filesystem import write_state_file

from ebbtide.adapters.cli import destination_dialog
from ebbtide.adapters.filesystem.disks import Disk, list_writable_disks

COMMENTED_CONFIG = """\
# My settings
spaces:
  default:
    strategy: balanced  # not too eager
    # Private material
    exclude:
      - Private  # the diary
    # On the USB disk
    archive: ~/Old
    vaults: [~/Vault]
    # The end
"""
COMMENTS = ["My settings", "not too eager", "Private material", "the diary", "On the USB disk", "The end"]


def get_value(cli, key):
    return cli("config", "get", key, "--json").records[0]["value"]


@pytest.fixture
def config_path(home_directory):
    write_state_file("ebbtide.yaml", COMMENTED_CONFIG)
    return home_directory / "state/ebbtide.yaml"


@pytest.mark.parametrize(
    ("arguments", "expected_value"),
    [
        (["strategy", "focused"], "focused"),
        (["move-synced", "Yes"], True),
        (["versions", "3"], 3),
        (["condense_keeps", "30%"], 0.3),
        (["desktop", "pin,", "hide"], ["pin", "hide"]),
        (["unattended", "[preserve, tag]"], ["preserve", "tag"]),
        (["exclude", "*.iso", "a, b", "[1] draft"], ["*.iso", "a, b", "[1] draft"]),
        (["exclude", "[Tt]emp[0-9]"], ["[Tt]emp[0-9]"]),
        (["vaults", "[]"], []),
        (["vaults", "~/a, b,~/c"], ["~/a, b", "~/c"]),
        (["user", "007"], "007"),
        (["schedule.max_age", "2h"], "2h"),
        (["public_url", "https://example.org"], "https://example.org"),
    ],
)
def test_set_and_unset_keep_comments(cli, config_path, arguments, expected_value):
    cli("config", "set", *arguments)
    assert get_value(cli, arguments[0]) == expected_value
    assert [comment for comment in COMMENTS if comment not in config_path.read_text()] == []

    cli("config", "unset", arguments[0])
    assert cli("config", "get", arguments[0], "--json").records[0]["default"]
    assert [comment for comment in COMMENTS if comment not in config_path.read_text()] == []


def test_unsetting_every_key_leaves_a_valid_file(cli, config_path):
    for key in ("archive", "vaults", "strategy", "exclude"):
        cli("config", "unset", key)
    assert all(record["default"] for record in cli("config", "--json").records)


def test_layout_of_the_file_is_kept(cli, home_directory):
    text = "---\nspaces:\n    default:\n        exclude:\n          - a  # why a\n          - b  # why b\n"
    write_state_file("ebbtide.yaml", text.replace("\n", "\r\n"))
    cli("config", "set", "exclude", "a", "b", "c")
    expected_text = (text + "          - c\n").replace("\n", "\r\n")
    assert (home_directory / "state/ebbtide.yaml").read_text(newline="") == expected_text


@pytest.mark.parametrize(
    "command_line",
    [
        "config set strategy focused --space alias",
        "config set schedule.verify 3d --space child",
        "config unset exclude --space child",
        "sources add folder ~/Documents",
    ],
)
def test_edit_through_a_yaml_anchor_is_rejected(cli, home_directory, command_line):
    text = "spaces:\n  default: &base {exclude: [a], schedule: {verify: 9d}}\n  alias: *base\n  child: {<<: *base}\n"
    write_state_file("ebbtide.yaml", text)
    (home_directory / "Documents").mkdir()
    assert "YAML anchor" in cli(*command_line.split(), expect=2).stderr
    assert (home_directory / "state/ebbtide.yaml").read_text() == text


def test_init_with_an_invalid_archive_saves_nothing(cli, document_tree):
    cli("init", "--yes", "--folder", document_tree.root, "--archive", document_tree.create_file("a.pdf"), expect=2)
    assert get_value(cli, "sources") == []


def test_printed_values_can_be_set_again(cli):
    expected_records = cli("config", "get", "schedule", "--json").records
    cli("config", "set", "unattended", "preserve")
    for record in expected_records:
        cli("config", "set", record["key"], cli("config", "get", record["key"]).stdout.strip())
        assert get_value(cli, record["key"]) == record["value"]


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["archiv", "x"], "did you mean 'archive'?"),
        (["strategy", "focussed"], "did you mean 'focused'?"),
        (["versions", "0"], "greater than 0"),
        (["desktop", "pni"], "choose from hide, pin, tag"),
        (["archive", "a", "b"], "takes one value"),
        (["archive", ""], "ebbtide config unset archive"),
        (["archive", "s3://bucket/a"], "not a URL"),
        (["archive", "~/Vault/inner"], "overlaps"),
        (["archive", "~"], "contains the source"),
        (["store", "sqlite"], "ebbtide store move"),
    ],
)
def test_invalid_value_changes_nothing(cli, config_path, home_directory, arguments, expected_message):
    (home_directory / "Documents").mkdir()
    cli("sources", "add", "folder", home_directory / "Documents")
    expected_text = config_path.read_text()
    assert expected_message in cli("config", "set", *arguments, expect=2).stderr
    assert config_path.read_text() == expected_text


def test_relative_path_starts_from_the_working_directory(cli, home_directory, monkeypatch):
    monkeypatch.chdir(home_directory)
    cli("config", "set", "archive", "Attic")
    assert cli("config", "get", "archive").stdout == "~/Attic\n"


def test_passwords_are_not_printed_or_logged(cli):
    output = cli("config", "set", "vaults", "sftp://ann:secret@127.0.0.1/vault", expect=2)
    assert "secret" not in output.stdout + output.stderr + cli("config").stdout + cli("audit").stdout


def test_former_destinations_are_not_scanned_and_can_be_restored(document_tree, cli):
    path = document_tree.create_file("old.txt", age_days=900)
    document_tree.create_plan()
    cli("config", "set", "archive", document_tree / "Archive")
    cli("config", "set", "vaults", document_tree / "Vault")
    document_tree.plan_with_rules(("true", {"action": "archive", "copies": 1}))
    document_tree.apply_plan()

    assert "can still be restored" in cli("config", "unset", "archive").stderr
    cli("config", "unset", "vaults")
    assert cli("plan", "--json").records == []
    cli("restore", path)
    assert path.exists()


def set_editor(monkeypatch, appended_text):
    program = f"import sys; open(sys.argv[1], 'a').write({appended_text!r})"
    monkeypatch.setenv("VISUAL", shlex.join([sys.executable, "-c", program]))


def test_edit_saves_only_a_valid_file(cli, config_path, monkeypatch):
    set_editor(monkeypatch, "    versoins: 3\n")
    error = cli("config", "edit", expect=2).stderr
    assert "did you mean 'versions'?" in error
    assert config_path.read_text() == COMMENTED_CONFIG
    (draft_path,) = config_path.parent.glob("*.draft-*")
    assert str(draft_path) in error

    set_editor(monkeypatch, "    versions: 3\n")
    cli("config", "edit")
    assert get_value(cli, "versions") == 3


def test_edit_repairs_an_invalid_file(cli, monkeypatch):
    write_state_file("ebbtide.yaml", "spaces: {default: {")
    cli("status", expect=2)
    set_editor(monkeypatch, "versions: 3}}\n")
    cli("config", "edit")
    assert get_value(cli, "versions") == 3


def test_init_offers_the_disks(cli, home_directory, other_disk, set_prompt_answers, monkeypatch):
    disks = [Disk(str(home_directory), 10**9), Disk(str(other_disk), 10**12)]
    monkeypatch.setattr(destination_dialog, "list_writable_disks", lambda: disks)
    set_prompt_answers(*[""] * 8, "yes", "2", "1, 2")
    result = cli("init")
    assert "frees no space" in result.stderr
    assert "'yes' is neither a number" in result.stderr
    assert "frees space on the disk" in result.stdout
    assert get_value(cli, "archive") == f"{other_disk}/Ebbtide/Archive"
    assert get_value(cli, "vaults") == ["~/Ebbtide/Vault", f"{other_disk}/Ebbtide/Vault"]
    assert (other_disk / "Ebbtide/Archive").is_dir()


def test_each_file_system_is_listed_once(home_directory):
    directories = [disk.directory for disk in list_writable_disks()]
    assert directories[0] == str(home_directory)
    assert len({os.stat(directory).st_dev for directory in directories}) == len(directories)
