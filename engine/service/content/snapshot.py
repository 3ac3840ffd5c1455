"""Defines `ContentSnapshot`, which has what is needed to read documents while their space is unlocked."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ebbtide.engine.actions.steps import MOVE_ACTIONS
from ebbtide.engine.service.content.analyzer import ContentSource, get_analyzer
from ebbtide.engine.service.content.privacy import TextPrivacy
from ebbtide.engine.service.runtime.session import Session
from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.columns import DictionaryColumn, Mask, RowIndices, ValueDictionary
from ebbtide.engine.space.content_state import ContentStatus, compute_fingerprints
from ebbtide.engine.space.extensions import select_extensions
from ebbtide.engine.space.facts import Facts
from ebbtide.engine.space.space import Space

_KINDS_USED_AS_FORMAT = ("email", "page")
_PLAIN_TEXT_FILE_NAMES = ("readme", "todo", "notes")
_REQUEST_BATCH_SIZE = 256
_UNCACHED_CODE = -1


class ContentRequest(NamedTuple):
    """One document to read."""

    row: int
    document_id: str
    fingerprint: float
    source: ContentSource
    is_text_withheld: bool
    content_key: int | None  # set if this version of the file has been read before


class ContentSnapshot:
    """The documents of a space at one moment. The space may change afterwards, also in another thread.

    The names in `facts` must already be classified.

    Attributes:
        is_current: For each thing, whether its content fields describe the present version of its file.
    """

    def __init__(self, session: Session, facts: Facts) -> None:
        space = facts.space
        self.database = session.database
        self.table_path = session.app_context.state_directory.find_override_file("content")
        self.privacy = TextPrivacy(session, facts)
        self.fingerprints = compute_fingerprints(space)
        self.reload_content_fields(space)

        self._session = session
        self._ids = space.ids
        self._names = facts.get_text_column("name")
        self._kinds = space.get_text_column("kind")
        self._extensions = space.get_text_column("ext")
        self._byte_ranges = space.get_text_column(internal_fields.BYTE_RANGE)
        self._states = space.get_text_column(internal_fields.STATE)
        self._has_bytes = facts.on_disk_mask & facts.document_mask & (space.get_numeric_column("size") > 0)
        self._has_bytes &= ~facts.regenerable_mask
        self._cached_formats = DictionaryColumn(np.full(len(space), _UNCACHED_CODE, np.int32), ValueDictionary())
        self._destinations_by_row: dict[int, str] | None = None

    def reload_content_fields(self, space: Space) -> None:
        """Take over the content fields of `space`, which must not have been scanned since the snapshot was taken."""
        self.keys = space.get_numeric_column(internal_fields.CONTENT_KEY)
        self.text_states = space.get_text_column(internal_fields.CONTENT_TEXT_STATE)
        statuses = space.get_text_column(internal_fields.CONTENT_STATUS)
        is_same_version = self.fingerprints == space.get_numeric_column(internal_fields.CONTENT_FINGERPRINT)
        self.is_current: Mask = is_same_version & ~statuses.isin(ContentStatus.PENDING, ContentStatus.UNREADABLE)

    def get_formats(self, rows: RowIndices) -> DictionaryColumn:
        """Return the format of each of `rows`, or "" if it has no content that can be read."""
        cached_formats = self._cached_formats
        uncached_rows = rows[cached_formats.codes[rows] == _UNCACHED_CODE]
        if len(uncached_rows):
            self.cache_formats(uncached_rows, select_extensions(self._extensions, self._names, uncached_rows))
        return DictionaryColumn(cached_formats.codes[rows], cached_formats.dictionary)

    def cache_formats(self, rows: RowIndices, extensions: DictionaryColumn) -> None:
        """Derive the formats of `rows` from their `extensions`."""
        analyzer = get_analyzer()
        name_formats = extensions.map_values(str.lower)
        for index in np.flatnonzero((name_formats.codes == 0) & self._has_bytes[rows]).tolist():
            if self._names[rows[index]].lower() in _PLAIN_TEXT_FILE_NAMES:
                name_formats.codes[index] = name_formats.dictionary.get_or_create_code("txt")
        kinds = DictionaryColumn(self._kinds.codes[rows], self._kinds.dictionary)
        kind_formats = kinds.map_values(lambda kind: kind if kind in _KINDS_USED_AS_FORMAT else "")
        formats = kind_formats.fill_missing(name_formats)

        readable_formats = {*analyzer.text_formats, *(analyzer.image_formats if analyzer.is_ocr_installed() else ())}
        formats = formats.map_values(lambda file_format: file_format if file_format in readable_formats else "")
        codes = self._cached_formats.dictionary.get_or_create_codes(formats.dictionary.values)
        self._cached_formats.codes[rows] = np.where(self._has_bytes[rows], codes[formats.codes], 0)

    def iter_requests(self, rows: RowIndices) -> Iterator[ContentRequest]:
        """Yield a request for each of `rows` that has a format. They are built on demand, since few may be used."""
        for start in range(0, len(rows), _REQUEST_BATCH_SIZE):
            batch_rows = rows[start : start + _REQUEST_BATCH_SIZE]
            formats = self.get_formats(batch_rows).decode()
            withheld_flags = self.privacy.mask_withheld(batch_rows).tolist()
            for row, file_format, is_withheld in zip(batch_rows.tolist(), formats, withheld_flags, strict=True):
                if not file_format:
                    continue
                has_entry = self.is_current[row] and not np.isnan(self.keys[row])
                yield ContentRequest(
                    row=row,
                    document_id=self._ids.values[row],
                    fingerprint=float(self.fingerprints[row]),
                    source=ContentSource(self._find_content_path(row), file_format),
                    is_text_withheld=is_withheld,
                    content_key=int(self.keys[row]) if has_entry else None,
                )

    def _find_content_path(self, row: int) -> str:
        """Return where the bytes of `row` are now: in place, in a mailbox, in the archive or in the Trash."""
        original_path: str = self._byte_ranges[row] or self._ids.values[row]
        if not self._states[row]:
            return original_path
        if self._destinations_by_row is None:
            moves = self._session.load_active_steps(*MOVE_ACTIONS)
            self._destinations_by_row = {step.thing: step.destination for step in moves}
        return self._destinations_by_row.get(row, original_path)
