"""Pins the OpenAPI document, the JSON Schema of rule sets and the database schema."""

import pytest
from interfaces.snapshots import assert_snapshot
from interfaces.storage import read_tables

PROSE_KEYWORDS = {"description", "markdownDescription", "summary", "title"}
# The keys of the objects under these keywords are names, so a key such as `description` is not prose there.
NAME_MAP_KEYWORDS = {"properties", "$defs", "definitions", "schemas"}


def strip_prose(node, is_name_map=False):
    """Return a copy of the schema `node` without its prose keywords."""
    if isinstance(node, list):
        return [strip_prose(child) for child in node]
    if not isinstance(node, dict):
        return node
    if is_name_map:
        return {name: strip_prose(child) for name, child in node.items()}
    return {
        key: strip_prose(child, key in NAME_MAP_KEYWORDS) for key, child in node.items() if key not in PROSE_KEYWORDS
    }


def test_openapi(daemon):
    document = daemon.start().http.get("/openapi.json").json()
    del document["info"]  # It holds only prose and the package version.
    assert_snapshot("openapi", strip_prose(document))


@pytest.mark.parametrize("kind", ["ruleset", "scenario"])
def test_rule_schema(cli, kind):
    [schema] = cli("rules", "schema", kind, "--json").records
    assert_snapshot(f"{kind}_schema", strip_prose(schema))


def test_database_schema(document_tree, home_directory):
    document_tree.create_file("notes.txt", 1)
    document_tree.create_plan()
    tables = {table: sorted(columns) for table, columns, _ in read_tables(home_directory / "state/spaces/default.db")}
    assert_snapshot("database_schema", tables)
