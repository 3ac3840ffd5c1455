"""Reduces JSON values to their structure: the key paths, and the types or enum values found at each path."""

import json
import re
from collections import defaultdict

# The string values of these keys are identifiers, so they are recorded literally unless they are paths.
ENUM_KEYS = frozenset(
    {"action", "category", "command", "format", "kind", "layer", "role", "slot", "state", "visibility", "way"}
    | {"status", "outcome", "verdict", "result", "model", "propagation", "ranking", "method", "job"}
)
# The arrays under these keys are positional records, so each index is recorded separately.
TUPLE_KEYS = frozenset({"stamp", "retained"})
# The content under these keys depends on the machine, so only their own type is recorded.
OPAQUE_KEYS = frozenset({"attributes", "mounts", "locations", "opens_watched"})
TYPE_NAMES = {
    type(None): "null",
    bool: "boolean",
    int: "number",
    float: "number",
    str: "string",
    list: "array",
    dict: "object",
}


class Structure:
    """The union of the structures of several JSON values."""

    def __init__(self):
        self._types_by_path = defaultdict(set)

    def add_value(self, value, path="$", key=None):
        """Record `value` and its descendants. `key` is the name of the nearest enclosing property."""
        is_enum = key in ENUM_KEYS and isinstance(value, str) and "/" not in value
        self._types_by_path[path].add(json.dumps(value) if is_enum else TYPE_NAMES[type(value)])
        if key in OPAQUE_KEYS:
            return
        if isinstance(value, dict):
            for child_key, child in value.items():
                self.add_value(child, f"{path}.{normalize_key(child_key)}", child_key)
        elif isinstance(value, list) and key in TUPLE_KEYS:
            for index, child in enumerate(value):
                self.add_value(child, f"{path}[{index}]")
        elif isinstance(value, list):
            for child in value:
                self.add_value(child, f"{path}[]", key)

    def to_dict(self):
        """Return the alternatives at each path, joined by `|`."""
        return {path: " | ".join(sorted(types)).replace('"', "'") for path, types in self._types_by_path.items()}


def normalize_key(key):
    """Return a placeholder if `key` is data (a path, a number or a digest), and `key` itself otherwise."""
    if "/" in key:
        return "<path>"
    if key.isdigit() or re.fullmatch(r"[0-9a-f]{12,}", key):
        return "<id>"
    return key


def describe_values(values):
    """Return the merged structure of the JSON `values`."""
    structure = Structure()
    for value in values:
        structure.add_value(value)
    return structure.to_dict()


def describe_groups(values_by_name):
    """Return the merged structure of each list of JSON values in `values_by_name`."""
    return {name: describe_values(values) for name, values in values_by_name.items()}
