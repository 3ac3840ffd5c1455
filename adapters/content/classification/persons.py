"""Detects whether a text names a person."""

import re
from collections.abc import Iterable

from ebbtide.adapters.content.classification.excerpt import convert_to_ascii

_HEADER_CHARACTERS = 1500
_NAME = rb"(?:[A-Z]\.? )?[A-Z][A-Za-z]{2}"
_FULL_NAME = rb"[A-Z](?:[A-Za-z-]+|\.)? [A-Z][A-Za-z]{2,}\b(?! ?:)"


class PersonDetector:
    def __init__(self, honorifics: Iterable[str], party_labels: Iterable[str]) -> None:
        person = rb"(?:(?i:%b)\.?\s|M\. )%b" % (_join_alternatives(honorifics), _NAME)
        labelled_name = rb"(?i:%b) ?[:,] %b" % (_join_alternatives(party_labels), _FULL_NAME)
        self._person_pattern = re.compile(rb"\s%b" % person)
        self._party_pattern = re.compile(rb"[\n\t](?:%b|%b)" % (person, labelled_name))

    def has_person(self, text: bytes) -> bool:
        """Return whether the start of `text` has a name after an honorific."""
        return bool(self._person_pattern.search(text, 0, _HEADER_CHARACTERS))

    def has_party(self, text: bytes) -> bool:
        """Return whether a line near the start of `text` begins with such a name, or with a labelled one."""
        return bool(self._party_pattern.search(text, 0, _HEADER_CHARACTERS))


def _join_alternatives(labels: Iterable[str]) -> bytes:
    return b"|".join(re.escape(convert_to_ascii(label)) for label in labels)
