"""Tests that pinning, hiding and tagging are opt-in and reversible, and preserve the user's pins and tags."""

import os
from typing import NamedTuple

import pytest

pytestmark = pytest.mark.stores

PIN_AND_HIDE_RULES = [
    ('name == "a.txt"', {"visibility": "pin"}),
    ('name != "a.txt"', {"visibility": "hide", "category": "gold"}),
]


class DesktopState(NamedTuple):
    """The symlinks in the Pinned directory, the content of .hidden, and the tags of b.txt."""

    pin_targets_by_name: dict[str, str]
    hidden_file_text: str
    tags: bytes


def read_desktop_state(document_tree, pinned_directory):
    return DesktopState(
        pin_targets_by_name={path.name: os.readlink(path) for path in pinned_directory.iterdir()},
        hidden_file_text=(document_tree / ".hidden").read_text(),
        tags=os.getxattr(document_tree / "b.txt", "user.xdg.tags"),
    )


def test_desktop_actions_are_opt_in_and_reversible(document_tree, cli, home_directory):
    pinned_directory = home_directory / "Ebbtide/Pinned"
    for name in ("a.txt", "sub/a.txt", "b.txt", "user-hidden.txt"):
        document_tree.create_file(name, age_days=400)
    (document_tree / ".hidden").write_text("user-hidden.txt")
    os.setxattr(document_tree / "b.txt", "user.xdg.tags", b"mine, too")
    original_snapshot = document_tree.take_snapshot()

    # Without the `desktop` setting, the rules change nothing.
    document_tree.plan_with_rules(*PIN_AND_HIDE_RULES)
    document_tree.apply_plan()
    assert document_tree.take_snapshot() == original_snapshot
    assert not pinned_directory.exists()

    # With it, Ebbtide's entries are added beside the user's.
    document_tree.configure_space(desktop=["pin", "hide", "tag"])
    pinned_directory.mkdir(parents=True)
    user_pin_path = pinned_directory / "a.txt"
    user_pin_path.symlink_to("/user-target")
    document_tree.apply_plan()
    expected_first_state = DesktopState(
        pin_targets_by_name={
            "a.txt": "/user-target",
            "a (2).txt": str(document_tree / "a.txt"),
            "a (3).txt": str(document_tree / "sub/a.txt"),
        },
        hidden_file_text="user-hidden.txt\nb.txt",
        tags=b"mine, too,ebbtide/gold",
    )
    assert read_desktop_state(document_tree, pinned_directory) == expected_first_state

    document_tree.plan_with_rules(*PIN_AND_HIDE_RULES)
    assert "Nothing was done" in document_tree.apply_plan().stdout

    # A different plan replaces only Ebbtide's entries.
    document_tree.plan_with_rules(("true", {"category": "silver"}))
    document_tree.apply_plan()
    assert read_desktop_state(document_tree, pinned_directory) == DesktopState(
        pin_targets_by_name={"a.txt": "/user-target"},
        hidden_file_text="user-hidden.txt",
        tags=b"mine, too,ebbtide/silver",
    )

    cli("undo")
    assert read_desktop_state(document_tree, pinned_directory) == expected_first_state
    cli("undo")
    assert document_tree.take_snapshot() == original_snapshot
    assert list(pinned_directory.iterdir()) == [user_pin_path]
