"""Compares values with the JSON files in `snapshots/`. Set `UPDATE_SNAPSHOTS=1` to regenerate the files."""

import difflib
import json
import os
from pathlib import Path

import pytest

SNAPSHOT_DIRECTORY = Path(__file__).parent / "snapshots"


def assert_snapshot(name, actual):
    """Fail with a diff unless `actual` equals the content of the snapshot file `name`."""
    path = SNAPSHOT_DIRECTORY / f"{name}.json"
    actual_text = json.dumps(actual, indent=1, sort_keys=True) + "\n"
    if os.environ.get("UPDATE_SNAPSHOTS") == "1":
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(actual_text, "utf-8")
    expected_text = path.read_text("utf-8") if path.exists() else ""
    if actual_text != expected_text:
        diff = difflib.unified_diff(
            expected_text.splitlines(), actual_text.splitlines(), "expected", "actual", lineterm=""
        )
        message = f"The snapshot {name}.json differs. If the change is intended, rerun with UPDATE_SNAPSHOTS=1."
        pytest.fail("\n".join([message, *diff]), pytrace=False)
