"""Names the state that `SourceSync` stores between scans, and reads the summary of skipped records from it."""

from typing import NamedTuple

from ebbtide.engine.formatting import format_count
from ebbtide.engine.space.space import Space

# STORED: the values of these constants are keys in users' databases, and must not change.
SOURCES_STATE_KEY = "sources"  # in `Space.plugin_state`; maps each source kind to a dict with the keys below
SKIP_EXAMPLES_KEY = "damage"  # the first skip reason of some damaged units, by unit key as a string
LISTING_CHECKSUM_KEY = "roll_call"  # covers the paths and fingerprints of all units; None forces a comparison
ROWS_CHECKSUM_KEY = "roster"  # covers the things that references can match
FINGERPRINT_SALT_KEY = "salt"  # the salt with which the units were last read
NON_EMPTY_ROOTS_KEY = "filled"  # the keys of the roots that have ever had content
DOCUMENT_COUNT_KEY = "documents"  # the number of documents that the source declares
CONTAINED_DOCUMENT_COUNT_KEY = "kept"  # how many of those are immovable because they are in its container


class SkippedRecords(NamedTuple):
    """The damaged records in a source's current units."""

    source_kind: str
    record_count: int
    example: str  # the path, location and reason of one record

    def format_notice(self) -> str:
        """Return the notice that a scan adds to `ScanContext.notices`."""
        count_text = format_count(self.record_count, "damaged record")
        example_prefix = "For example:" if self.record_count > 1 else "Location:"
        return f"The source {self.source_kind} skipped {count_text}. {example_prefix} {self.example}"


def get_skipped_records(space: Space, source_kind: str) -> SkippedRecords | None:
    """Return the records of `source_kind` that were damaged as of the latest scan of `space`, or None."""
    source_state = space.plugin_state.get(SOURCES_STATE_KEY, {}).get(source_kind, {})
    examples = source_state.get(SKIP_EXAMPLES_KEY)
    if not examples:
        return None
    record_count = int(space.units[source_kind].skipped_record_count.sum())
    return SkippedRecords(source_kind, record_count, example=next(iter(examples.values())))
