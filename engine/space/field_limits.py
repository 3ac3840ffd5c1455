"""Limits the memory use of an import. A field is a dense column, so it also takes memory for things that lack it."""

from collections.abc import Iterable

from ebbtide.engine.errors import BadInput
from ebbtide.engine.space.schema import BUILTIN_RELATIONS, PUBLIC_FIELD_TYPES, RELATIONS_BY_INVERSE

MAX_CUSTOM_FIELDS = 1000  # per space
MAX_EMPTY_CELLS = 200_000_000  # per import; 4 bytes each

_RESERVED_NAMES = frozenset((*PUBLIC_FIELD_TYPES, *BUILTIN_RELATIONS, *RELATIONS_BY_INVERSE))


def get_custom_fields(names: Iterable[str]) -> set[str]:
    """Return the `names` that are neither built-in fields, internal fields nor relations."""
    return {name for name in names if name not in _RESERVED_NAMES and not name.startswith("_")}


def check_field_count(location: str, new_fields: Iterable[str], existing_fields: Iterable[str] = ()) -> None:
    """Raise `BadInput` if `new_fields` add a custom field and the total exceeds `MAX_CUSTOM_FIELDS`."""
    existing_names = get_custom_fields(existing_fields)
    added_names = get_custom_fields(new_fields) - existing_names
    field_count = len(existing_names) + len(added_names)
    if added_names and field_count > MAX_CUSTOM_FIELDS:
        raise BadInput(
            f"{location}: {field_count:,} custom fields, such as {max(added_names)[:40]!r}, exceed the limit of "
            f"{MAX_CUSTOM_FIELDS:,} per space; store varying names as values, for example in tags"
        )


def check_empty_cell_count(location: str, record_count: int, field_count: int, value_count: int) -> None:
    """Raise `BadInput` if `record_count` x `field_count` exceeds `value_count` by more than `MAX_EMPTY_CELLS`."""
    if record_count * field_count - value_count > MAX_EMPTY_CELLS:
        raise BadInput(
            f"{location}: {record_count:,} records with {field_count:,} mostly empty fields exceed the limit of "
            f"{MAX_EMPTY_CELLS:,} empty cells; omit the fields that no rule reads"
        )
