"""Tests that a protective path pattern covers what the user means, or is reported if it matches nothing."""

from unicodedata import normalize

import pytest

FORBID_ARCHIVE = {"forbid": "archive"}
PROTECTED_NAME = normalize("NFD", "Privé [2019]/deep/a.pdf")


@pytest.fixture
def scanned_tree(document_tree):
    """Return a tree with a directory whose name is in NFD and has glob characters. ~/shortcut links to it."""
    document_tree.create_file(PROTECTED_NAME, age_days=1000)
    document_tree.create_file("Privé [2019] 2/b.pdf", age_days=1001)
    (document_tree.home_directory / "shortcut").symlink_to(document_tree.root)
    document_tree.create_plan()
    return document_tree


@pytest.mark.parametrize(
    "condition",
    [
        'path like "~/tree/Privé [2019]"',
        'path like "~/tree/Privé [2019]/"',
        'path like ["~/tree/privé [2019]/*"]',
        'path like "*/Privé [2019]/"',
        'path like "~/shortcut/Privé [2019]"',
        'in_directory("~/tree/Privé [2019]/")',
        'in_directory(["Privé [2019]"])',
    ],
)
def test_rule_covers_directory(scanned_tree, cli, write_rules, condition):
    assert "matches no file" not in cli("rules", "add", write_rules((condition, FORBID_ARCHIVE))).stderr
    assert "matches no file" not in cli("plan").stderr
    assert scanned_tree.plan_actions() == {PROTECTED_NAME: "keep", "Privé [2019] 2/b.pdf": "archive"}


@pytest.mark.parametrize("pattern", ["Privé [2019]", "~/tree/Privé [2019]/", "~/shortcut/Privé [2019]"])
def test_exclude_covers_directory(scanned_tree, cli, pattern):
    scanned_tree.configure_space(exclude=[pattern])
    assert list(scanned_tree.create_plan()) == ["Privé [2019] 2/b.pdf"]
    assert "matches no file" not in cli("plan").stderr


def test_keep_option_covers_directory(scanned_tree, cli):
    cli("init", "--yes", "--keep", "~/tree/Privé [2019]/")
    assert scanned_tree.plan_actions() == {PROTECTED_NAME: "keep", "Privé [2019] 2/b.pdf": "archive"}


def test_wildcard_pattern_does_not_reach_into_directory(document_tree):
    document_tree.create_file("core/notes.txt")
    document_tree.create_file("crash/core")
    plan = document_tree.plan_with_rules(('path like "*/core"', "trash"))
    assert [name for name, decision in plan.items() if "r0" in decision["rules"]] == ["crash/core"]


@pytest.mark.parametrize(
    "rule",
    [
        ('path like "~/tree/Kepe/*"', FORBID_ARCHIVE),
        ('path like "*/Keep"', {"action": "keep"}),
        ('idle > 1y and not in_directory("~/tree/Kepe")', {"action": "archive"}),
    ],
)
def test_unmatched_pattern_is_reported_with_nearest_path(document_tree, cli, write_rules, rule):
    document_tree.create_file("Keep/a.pdf", age_days=1000)
    document_tree.create_plan()
    expected_warning = f"protects nothing. The nearest existing path is {document_tree / 'Keep'}"
    for result in (cli("rules", "add", write_rules(rule)), cli("plan"), cli("plan", "--json")):
        assert expected_warning in " ".join(result.stderr.split())


def test_unmatched_exclude_is_reported(document_tree, cli):
    document_tree.create_file("Keep/a.pdf", age_days=1000)
    document_tree.configure_space(exclude=["~/tree/Kepe"])
    assert f"The nearest existing path is {document_tree / 'Keep'}" in " ".join(cli("plan").stderr.split())


def test_unmatched_pattern_of_moving_rule_is_not_reported(document_tree, cli, write_rules):
    document_tree.create_file("a.pdf")
    rules_path = write_rules(('in_directory("Old")', {"action": "archive"}))
    result = cli("plan", document_tree.root, "--rules", rules_path)
    assert "matches no file" not in result.stderr
