"""Decides which documents must not have their text stored."""

import os
import re
from collections.abc import Sequence

import numpy as np

from ebbtide.engine.service.runtime.session import Session
from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.columns import Mask, RowIndices
from ebbtide.engine.space.document_types import SECRET_TYPE
from ebbtide.engine.space.facts import Facts
from ebbtide.engine.space.globs import TextBatch

_CONFIDENTIAL_PATH_REGEX = (
    r"passw|kennw|secrets?(?![a-z])|credential|zugangsdaten|bitwarden|lastpass|keepass|dashlane|api.?key|seed.?phrase"
)
# Each match of the pattern contains one of these, which are many times faster to search for.
_CONFIDENTIAL_SUBSTRINGS = ("pass", "kennw", "secret", "credential", "zugangsd", "bitwarden", "dashlane", "key", "seed")


class TextPrivacy:
    """A snapshot of what makes a text confidential. The names in `facts` must already be classified."""

    def __init__(self, session: Session, facts: Facts) -> None:
        space = facts.space
        self._session = session
        self._ids = space.ids
        self._names = facts.get_text_column("name")
        type_fields = (internal_fields.LABEL_TYPE, "type", internal_fields.NAME_TYPE)
        self._declared_type_columns = [space.get_text_column(field) for field in type_fields]
        self._content_types = space.get_text_column(internal_fields.CONTENT_TYPE)
        self._content_keys = space.get_numeric_column(internal_fields.CONTENT_KEY)
        is_labelled_secret = space.get_text_column(internal_fields.LABEL_TYPE).isin(SECRET_TYPE)
        self._labelled_secret_keys = self._content_keys[is_labelled_secret]
        # The directories above a source's root do not count. The longest matching prefix is removed.
        document_roots = session.app_context.get_space_sources(session.space_name).list_document_roots()
        self._root_prefixes = sorted((f"{os.path.dirname(root)}/" for root in document_roots), key=len, reverse=True)

    def mask_withheld(self, rows: RowIndices) -> Mask:
        """Return which of `rows` are secrets, have a confidential path, or must not be copied to the store."""
        return self.mask_secret(rows) | self.mask_withheld_by_path(rows)

    def mask_secret(self, rows: RowIndices) -> Mask:
        """Return which of `rows` are secrets, or have the same content as a document that is labelled as one."""
        is_secret = self.mask_declared_secret(rows) | self._content_types.map_to_array(SECRET_TYPE.__eq__, rows)
        return is_secret | np.isin(self._content_keys[rows], self._labelled_secret_keys)

    def mask_declared_secret(self, rows: RowIndices) -> Mask:
        """Return which of `rows` are secrets according to a label, a source or their name."""
        masks = [column.map_to_array(SECRET_TYPE.__eq__, rows) for column in self._declared_type_columns]
        is_secret: Mask = np.logical_or.reduce(masks)
        return is_secret

    def mask_withheld_by_path(self, rows: RowIndices) -> Mask:
        ids = self._ids.decode(rows)
        # The cache is a copy of a document's text, so a restriction on copies applies to it too.
        state_path = str(self._session.app_context.state_directory.path)
        is_copy_forbidden = self._session.mask_copy_forbidden(ids, state_path)
        return is_copy_forbidden | self._mask_confidential(ids, self._names.decode(rows))

    def _mask_confidential(self, ids: Sequence[str], names: Sequence[str]) -> Mask:
        is_confidential = TextBatch(ids).mask_containing(_CONFIDENTIAL_SUBSTRINGS)
        is_confidential |= TextBatch(names).mask_containing(_CONFIDENTIAL_SUBSTRINGS)
        for index in np.flatnonzero(is_confidential).tolist():
            root_prefix = next(filter(ids[index].startswith, self._root_prefixes), "")
            directories = ids[index].removeprefix(root_prefix).rpartition("/")[0]
            is_confidential[index] = bool(re.search(_CONFIDENTIAL_PATH_REGEX, f"{directories}/{names[index]}".lower()))
        return is_confidential
