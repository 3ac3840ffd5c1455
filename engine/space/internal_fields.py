"""Declares the names and types of the fields that sources and guards record about a thing.

Neither an import nor a rule can read or write them. The values of the constants are stored, and must not change.
"""

from ebbtide.engine.errors import format_unknown_name
from ebbtide.engine.space.schema import DataType

FIELD_TYPES: dict[str, DataType] = {}


class UndeclaredFieldError(LookupError):
    """Code has used an internal field that this module does not declare. This is a programming error."""


def check_field_name(field: str) -> None:
    """Raise `UndeclaredFieldError` if `field` starts with an underscore, but is not declared in this module."""
    if field.startswith("_") and field not in FIELD_TYPES:
        raise UndeclaredFieldError(format_unknown_name("internal field", field, FIELD_TYPES))


def _declare_field(stored_name: str, data_type: DataType) -> str:
    FIELD_TYPES[stored_name] = data_type
    return stored_name


# --- Provenance and state ---

# IMPORT_SOURCE, DIRECTORY_SOURCE, or the kind of the source that describes the thing.
SOURCE_KIND = _declare_field("_source", DataType.TEXT)
# One of the STATE_ values; unset while the thing is present.
STATE = _declare_field("_state", DataType.TEXT)
# The name of its source's directory, which is not a collection.
SOURCE_ROOT = _declare_field("_root", DataType.TEXT)
# The location of its bytes, if they are part of a larger file.
BYTE_RANGE = _declare_field("_part", DataType.TEXT)
# Since when its changes are recorded; unset if for all time.
OBSERVED_SINCE = _declare_field("_watched", DataType.DATE)
# For a deleted file, a time at which it existed; infinite if it is only no longer within a source.
LAST_SEEN_TIME = _declare_field("_vanished", DataType.DATE)
# The row of a thing that this file could also be, whose holds cover it.
PREDECESSOR_ROW = _declare_field("_predecessor", DataType.NUMBER)
# Set until the other spaces have been searched for its history.
IS_NEW_ARRIVAL = _declare_field("_arrived", DataType.BOOLEAN)
# The space from which it was moved here.
ORIGIN_SPACE = _declare_field("_origin", DataType.TEXT)

# --- Classification by name ---

# The type that the name of its source's directory implies.
ROOT_TYPE = _declare_field("_root_type", DataType.TEXT)
# The type that its own name implies.
NAME_TYPE = _declare_field("_type", DataType.TEXT)
# The label that its own name implies.
NAME_LABEL = _declare_field("_name_says", DataType.TEXT)
# A checksum of the inputs of NAME_TYPE and NAME_LABEL.
CLASSIFICATION_CHECKSUM = _declare_field("_recognised", DataType.NUMBER)

# --- Classification by content ---

# A ContentStatus.
CONTENT_STATUS = _declare_field("_content_status", DataType.TEXT)
# A checksum of the version of the file to which CONTENT_STATUS applies.
CONTENT_FINGERPRINT = _declare_field("_content_fingerprint", DataType.NUMBER)
# The next six keep their values while a changed file waits to be read again.
# The key of its entry in the content cache.
CONTENT_KEY = _declare_field("_content_key", DataType.NUMBER)
# A TextState.
CONTENT_TEXT_STATE = _declare_field("_content_text", DataType.TEXT)
# The type that its content implies, with NON_RECORD_PREFIX if that is evidence against a record.
CONTENT_TYPE = _declare_field("_content_type", DataType.TEXT)
# The date that it states.
CONTENT_DATE = _declare_field("_content_date", DataType.DATE)
# The checksum of the classifier that produced CONTENT_TYPE and CONTENT_DATE.
CONTENT_CLASSIFIER = _declare_field("_content_classifier", DataType.NUMBER)
# 1 if its text comes from OCR, and otherwise unset.
HAS_OCR_TEXT = _declare_field("_ocr_text", DataType.BOOLEAN)
# The row of the labelled or clearly named document that it resembles.
EXAMPLE_ROW = _declare_field("_example", DataType.NUMBER)
# A checksum of the inputs of EXAMPLE_ROW.
EXAMPLE_CHECKSUM = _declare_field("_example_checksum", DataType.NUMBER)
# A TypeOrigin. It is derived together with the type, and never stored.
TYPE_ORIGIN = _declare_field("_type_origin", DataType.TEXT)

# --- Move safety ---

# Why it is never moved.
IMMOVABLE_REASON = _declare_field("_anchor", DataType.TEXT)
# Why it is never moved, as reported by a source that is not a directory.
SOURCE_IMMOVABLE_REASON = _declare_field("_kept", DataType.TEXT)
# Why it is never moved, judging from the structure of its directory or its file set.
APPLICATION_REASON = _declare_field("_application", DataType.TEXT)
# Why it is not self-contained.
DEPENDENCY_REASON = _declare_field("_dependency", DataType.TEXT)
# Whether a second indicator confirms a name that suggests clutter.
IS_CONFIRMED_CLUTTER = _declare_field("_clutter", DataType.BOOLEAN)
# Whether its first bytes are those of an installer.
INSTALLER_SIGNATURE = _declare_field("_signature", DataType.NUMBER)
# Set while a process has it open.
IS_OPEN = _declare_field("_open", DataType.BOOLEAN)

# Why a file with the same content does not make it redundant.
NON_REDUNDANT_REASON = _declare_field("_non_redundant", DataType.TEXT)
# Set if git tracks it.
IS_TRACKED = _declare_field("_tracked", DataType.BOOLEAN)
# For a directory that is one document: what regenerates it, or marks it as a cache.
REGENERATION_EVIDENCE = _declare_field("_regenerable", DataType.TEXT)

# --- Whole directories ---
# Each covers everything below a directory. An *unlisted* entry is one that no scan lists, such as a hidden file.

# A DirectoryRole.
DIRECTORY_ROLE = _declare_field("_directory_role", DataType.NUMBER)
# Set if something in it, such as a mount point or an excluded file, prevents moving it.
IS_OBSTRUCTED = _declare_field("_obstructed", DataType.BOOLEAN)
# The latest access or modification time of a file, whether or not it counts as a use.
TREE_ACCESS_TIME = _declare_field("_tree_accessed", DataType.DATE)
# The latest ctime of anything but a directory.
TREE_CHANGE_TIME = _declare_field("_tree_changed", DataType.DATE)
# When an unlisted entry was last used.
UNLISTED_USE_TIME = _declare_field("_unlisted_used", DataType.DATE)
# The allocated size of the unlisted entries that are not documents.
UNLISTED_BYTES = _declare_field("_unlisted_size", DataType.NUMBER)

# --- Zip and tar files ---

# The first component of the name of its first member, or "/" if it has none.
FIRST_MEMBER_NAME = _declare_field("_first_member", DataType.TEXT)
# The directory next to it that has all of its files.
UNPACKED_DIRECTORY = _declare_field("_unpacked_to", DataType.TEXT)
# A checksum of the inputs of UNPACKED_DIRECTORY.
UNPACKED_CHECKSUM = _declare_field("_unpacked_checksum", DataType.NUMBER)

# --- File metadata ---

MTIME = _declare_field("_modified", DataType.DATE)
ATIME = _declare_field("_accessed", DataType.DATE)
CTIME = _declare_field("_changed", DataType.DATE)
INODE = _declare_field("_inode", DataType.NUMBER)
# A checksum of its mode, owner and link count.
STAT_CHECKSUM = _declare_field("_attributes", DataType.NUMBER)
# A checksum of its extended attributes, if it has any.
XATTR_CHECKSUM = _declare_field("_xattrs", DataType.NUMBER)
# The tags on disk, as opposed to imported ones.
XATTR_TAGS = _declare_field("_tags", DataType.LIST)
# A checksum of its first bytes.
PREFIX_CHECKSUM = _declare_field("_probe", DataType.NUMBER)
# The SHA-256 of its content.
DIGEST = _declare_field("_digest", DataType.TEXT)

# --- Evidence of use ---

# Set if its mount records no access times.
IS_NOATIME = _declare_field("_noatime", DataType.BOOLEAN)
# When the daemon last saw it opened.
LAST_OPEN_TIME = _declare_field("_opened", DataType.DATE)
# When it was last read together with a few related files.
LAST_BURST_TIME = _declare_field("_burst", DataType.DATE)

# --- References between files ---

# A ReferrerKind.
REFERRER_KIND = _declare_field("_referrer", DataType.NUMBER)
# When it was searched for references, unless it has changed since.
REFERENCE_SEARCH_TIME = _declare_field("_searched", DataType.DATE)
# When it got its path, until the referrers near it are searched for that name.
PATH_ASSIGNED_TIME = _declare_field("_named", DataType.DATE)
# The directory that it may need, if it could not be searched.
UNREADABLE_SCOPE = _declare_field("_unreadable_scope", DataType.TEXT)
# Other names by which notes link to it.
NOTE_ALIASES = _declare_field("_aliases", DataType.LIST)
# The names of the files that a note embeds.
EMBEDDED_NAMES = _declare_field("_embeds", DataType.LIST)

# --- Mail threads: hashes of message ids ---

MESSAGE_ID_HASH = _declare_field("_message", DataType.NUMBER)
PARENT_MESSAGE_ID_HASH = _declare_field("_answers", DataType.NUMBER)
ROOT_MESSAGE_ID_HASH = _declare_field("_opener", DataType.NUMBER)

# --- Photos ---
# The last three come from a photo or its sidecars, as opposed to imported values.

# The key of its features, once it has been analysed.
PHOTO_KEY = _declare_field("_photo", DataType.TEXT)
# MTIME when its features were last looked up.
PHOTO_LOOKUP_MTIME = _declare_field("_photo_modified", DataType.DATE)
# MTIME when it was found to have no star rating.
PHOTO_INSPECTION_MTIME = _declare_field("_photo_inspected", DataType.DATE)
PHOTO_CAPTURE_TIME = _declare_field("_taken", DataType.DATE)
PHOTO_RATING = _declare_field("_rating", DataType.NUMBER)
PHOTO_IS_FAVOURITE = _declare_field("_favourite", DataType.BOOLEAN)

# --- A user's decisions ---

DECLINED_ACTIONS = _declare_field("_declined", DataType.LIST)
# The user is not asked about it before this time.
POSTPONED_UNTIL = _declare_field("_postponed", DataType.DATE)
RECALL_DEADLINE = _declare_field("_recall_deadline", DataType.DATE)  # from archiving until Ebbtide restores it
RESTORE_TIME = _declare_field("_restored", DataType.DATE)
LABEL_CATEGORY = _declare_field("_category", DataType.TEXT)
LABEL_VISIBILITY = _declare_field("_visibility", DataType.TEXT)
LABEL_ACTION = _declare_field("_action", DataType.TEXT)
LABEL_COPIES = _declare_field("_copies", DataType.TEXT)
LABEL_TYPE = _declare_field("_label_type", DataType.TEXT)
LABEL_TIME = _declare_field("_labelled", DataType.DATE)
LABEL_REASON = _declare_field("_label_reason", DataType.TEXT)

LABEL_FIELDS_BY_SLOT = {
    "category": LABEL_CATEGORY,
    "visibility": LABEL_VISIBILITY,
    "action": LABEL_ACTION,
    "copies": LABEL_COPIES,
}
