"""Provides a multi-user installation with the groups "sales" and "legal"."""

import json
from typing import NamedTuple

import pytest


def format_rule_set(name, action, layer="group", **rule_set_keys):
    """Return the text of a rule set that proposes `action` for documents that have been idle for a year."""
    rule = {"name": "old", "when": "idle > 1y", "then": {"action": action}}
    return json.dumps({"name": name, "layer": layer, "rules": [rule], **rule_set_keys})


class AuditEntry(NamedTuple):
    user: str
    action: str
    subject: str


class Organisation:
    """Two groups, each with a rule set `of-GROUP` and a space that has the group's name and one old file.

    The rule set of "sales" archives the file, and that of "legal" keeps it.
    """

    def __init__(self, document_tree, cli, write_file):
        self._config_path = document_tree.home_directory / "state/ebbtide.yaml"
        self._cli = cli
        for group, action in (("sales", "archive"), ("legal", "keep")):
            document_tree.create_file(f"{group}/old {group}.txt", age_days=500)
            cli("spaces", "add", group, "--group", group)
            cli("sources", "add", "folder", document_tree / group, "--space", group)
            rule_set_path = write_file("set.yaml", format_rule_set(f"of-{group}", action))
            cli("rules", "add", rule_set_path, "--group", group, "--force")

    def add_user(self, name, role, group="sales"):
        """Add the user `name` to `group`, and return the user's token."""
        return self._cli("users", "add", name, "--role", role, "--group", group, "--json").records[0]["token"]

    def append_settings(self, **settings):
        """Append top-level keys to ebbtide.yaml."""
        with open(self._config_path, "a") as config_file:
            config_file.writelines(f"{key}: {value}\n" for key, value in settings.items())

    def read_audit_log(self, space_name="sales"):
        records = self._cli("audit", "--space", space_name, "--json").records
        return [AuditEntry(record["user"], record["action"], record["subject"]) for record in records]


@pytest.fixture
def organisation(document_tree, cli, write_file, store):
    return Organisation(document_tree, cli, write_file)
