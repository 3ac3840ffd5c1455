"""Defines the data types, fields, relations and slot values that spaces, rules and plans share."""

from enum import StrEnum
from typing import Literal, NamedTuple, get_args


class DataType(StrEnum):
    TEXT = "text"
    LIST = "list"
    NUMBER = "number"
    SIZE = "size"
    DURATION = "duration"
    DATE = "date"
    BOOLEAN = "boolean"
    RELATION = "relation"


DOCUMENT_KINDS = ("file", "image", "email", "page", "post")
THING_KINDS = (*DOCUMENT_KINDS, "person", "project", "task", "topic", "occasion", "location", "collection")

VALUE_DIMENSIONS = ("investment", "gravity", "social_graph", "popularity", "coverage", "quality")
SCORE_FIELDS = ("buoyancy", "preservation_value", *VALUE_DIMENSIONS)

# A scan's evidence on whether a file is safe to move. For other things they are true, unless a record sets them.
EVIDENCE_FIELDS = ("self_contained", "clutter_confirmed", "redundancy_confirmed", "reads_observed")
# For a file that cannot move on its own: the idle time of the directory with which it could move.
DIRECTORY_IDLE_FIELD = "directory_idle"

PUBLIC_FIELD_TYPES: dict[str, DataType] = {
    **dict.fromkeys(("id", "kind", "type", "name", "path", "ext", "owner", "role", "status"), DataType.TEXT),
    **dict.fromkeys(("name_says", "name_series", "content_status"), DataType.TEXT),
    **dict.fromkeys(("created", "modified", "unpacked", "logged_since", "logged_until"), DataType.DATE),
    **dict.fromkeys(("age", "idle", DIRECTORY_IDLE_FIELD), DataType.DURATION),
    **dict.fromkeys(SCORE_FIELDS, DataType.NUMBER),
    "size": DataType.SIZE,
    **dict.fromkeys(("tags", "concepts", "flags"), DataType.LIST),
    **dict.fromkeys(("faces", "photo_importance", "need"), DataType.NUMBER),
    **dict.fromkeys(("photo_pick", "contents_unpacked", "need_calibrated"), DataType.BOOLEAN),
    **dict.fromkeys(EVIDENCE_FIELDS, DataType.BOOLEAN),
}

# Rules can read this field without declaring it. For a file on disk, it is the text in the content cache.
TEXT_FIELD = "text"
READABLE_FIELD_TYPES = PUBLIC_FIELD_TYPES | {TEXT_FIELD: DataType.TEXT}

# Stored values of `internal_fields.SOURCE_KIND`.
IMPORT_SOURCE = "import"
DIRECTORY_SOURCE = "folder"

# In `Space.plugin_state`: the first and last time that a log covers, by kind of log and then by source root.
LOG_COVERAGE_KEY = "logs"
# In the plug-in state of DIRECTORY_SOURCE: the first and last time at which a daemon tracked file opens.
OPEN_TRACKING_INTERVAL_KEY = "opens_watched"
# In the plug-in state of DIRECTORY_SOURCE: the sources whose current state a user has confirmed since the last scan.
ACCEPTED_SOURCES_KEY = "accepted"

# Stored values of `internal_fields.STATE`. A present thing has the field unset, so STATE_PRESENT is falsy.
STATE_PRESENT = ""
STATE_ARCHIVED = "archived"
STATE_TRASHED = "trashed"
STATE_DELETED = "gone"


class RelationDefinition(NamedTuple):
    inverse: str  # the name of the relation in the opposite direction
    target_kind: str = ""  # the kind that is inferred for a target that has none


FILE_REFERENCE_RELATION = "references_file"
BUILTIN_RELATIONS = {
    "author": RelationDefinition("authored", "person"),
    "shared_with": RelationDefinition("received", "person"),
    "project": RelationDefinition("project_of", "project"),
    "task": RelationDefinition("task_of", "task"),
    "topic": RelationDefinition("topic_of", "topic"),
    "occasion": RelationDefinition("occasion_of", "occasion"),
    "location": RelationDefinition("location_of", "location"),
    "part_of": RelationDefinition("members", "collection"),
    "attached_to": RelationDefinition("attachments"),
    "links_to": RelationDefinition("linked_from"),
    "duplicate_of": RelationDefinition("duplicates"),
    "similar_to": RelationDefinition("similar_from"),
    "same_as": RelationDefinition("aliases"),
    FILE_REFERENCE_RELATION: RelationDefinition("referenced_by"),
}
RELATIONS_BY_INVERSE = {relation.inverse: name for name, relation in BUILTIN_RELATIONS.items()}

USAGE_ACTIONS = ("create", "view", "edit", "annotate", "share")

# The least harmful value comes first, so a value's index is its harm.
CategoryName = Literal["gold", "silver", "bronze"]
VisibilityName = Literal["pin", "show", "fade-in", "fade-out", "hide"]
ActionName = Literal["keep", "condense", "archive", "trash"]
VALUES_BY_SLOT: dict[str, tuple[str, ...]] = {
    "category": get_args(CategoryName),
    "visibility": get_args(VisibilityName),
    "action": get_args(ActionName),
}
# The value of each slot if no rule sets it: an index into VALUES_BY_SLOT, -1 for no value, or a number of copies.
SLOT_DEFAULTS = {"category": -1, "visibility": 1, "action": 0, "copies": 0}
LAYERS = ("scenario", "organisation", "group", "user", "legal")

SECONDS_PER_DAY = 86400.0
USAGE_DEDUPLICATION_SECONDS = 120.0  # a scan and a desktop log that agree this closely report the same use
MIN_REDUNDANT_BYTES = 4096  # a smaller file is not compared with the archive, since its removal would free one block
