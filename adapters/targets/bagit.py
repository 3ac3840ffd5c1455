"""Stores one version of one document as a BagIt 1.0 bag (RFC 8493), with the document's context as a tag file."""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from typing import Any

from ebbtide.adapters.filesystem import file_operations
from ebbtide.adapters.targets.storage_backends import StorageBackend
from ebbtide.engine import json_codec
from ebbtide.engine.formatting import format_timestamp

type BagContext = dict[str, Any]  # the JSON object in the context file

CONTEXT_FILE_NAME = "ebbtide-context.json"
_DECLARATION_FILE_NAME = "bagit.txt"
_INFO_FILE_NAME = "bag-info.txt"
_MANIFEST_FILE_NAME = "manifest-sha256.txt"
_TAG_MANIFEST_FILE_NAME = "tagmanifest-sha256.txt"
TAG_FILES = {_DECLARATION_FILE_NAME, _INFO_FILE_NAME, _MANIFEST_FILE_NAME, CONTEXT_FILE_NAME}

_DECLARATION = b"BagIt-Version: 1.0\nTag-File-Character-Encoding: UTF-8\n"
_REQUIRED_CONTEXT_KEYS = {"id", "sha256", "size", "stamp", "space", "preserved"}
_MAX_STEM_BYTES = 200
_MAX_EXTENSION_BYTES = 20
# Matches characters that some file systems reject, that UTF-8 cannot encode, or that BagIt validators disagree on.
_UNSAFE_CHARACTER_PATTERN = re.compile(r'[\x00-\x1f\x7f\x85\u2028\u2029\ud800-\udfff%<>:"\\|?*]|[\s.]$')


def sanitize_file_name(name: str, max_stem_bytes: int = _MAX_STEM_BYTES) -> str:
    """Replace the unsafe characters in `name` and limit its length. A bag's context records the original name."""
    stem, extension = os.path.splitext(_UNSAFE_CHARACTER_PATTERN.sub("_", name))
    return _truncate_utf8(stem, max_stem_bytes) + _truncate_utf8(extension, _MAX_EXTENSION_BYTES)


def _truncate_utf8(text: str, max_bytes: int) -> str:
    return text.encode()[:max_bytes].decode(errors="ignore")


class Bag:
    """A bag with a single payload file.

    `bagit.txt` is written last and removed first, so the directory is a bag only while it is complete.
    """

    def __init__(self, storage: StorageBackend, directory: str, payload_name: str = "") -> None:
        """Refer to the bag in `directory`. `payload_name` may be omitted if the payload is not accessed."""
        self.storage = storage
        self.directory = directory
        self._relative_payload_path = f"data/{sanitize_file_name(payload_name)}"

    @property
    def payload_path(self) -> str:
        """The full path or URL of the payload file."""
        return self._get_full_path(self._relative_payload_path)

    def read_payload(self) -> Iterator[bytes]:
        return self.storage.read_blocks(self.payload_path)

    def read_context(self) -> BagContext:
        """Load the context file, and raise `ValueError` if it is not a JSON object with the required keys."""
        context = json_codec.decode_json(b"".join(self._read_tag_file(CONTEXT_FILE_NAME)))
        if not isinstance(context, dict) or not context.keys() >= _REQUIRED_CONTEXT_KEYS:
            raise ValueError(f"{CONTEXT_FILE_NAME} in {self.directory} is not a JSON object with the required keys")
        return context

    def write_payload(self, blocks: Iterable[bytes]) -> str:
        """Write the payload file and return the digest of `blocks`."""
        stream = file_operations.HashingBlockStream(blocks)
        self.storage.write_blocks(self.payload_path, stream)
        return stream.digest

    def write_tag_files(self, context: BagContext) -> None:
        """Write the tag manifest and all tag files except `bagit.txt`, which `finalize_bag` writes."""
        bagging_date = format_timestamp(context["preserved"])[: len("YYYY-MM-DD")]
        bag_info = f"Bag-Software-Agent: Ebbtide\nBagging-Date: {bagging_date}\nPayload-Oxum: {context['size']}.1\n"
        contents_by_name = self._build_derived_tag_files(context["sha256"])
        contents_by_name[_INFO_FILE_NAME] = bag_info.encode()
        contents_by_name[CONTEXT_FILE_NAME] = json_codec.encode_json(context, indent=2) + b"\n"
        tag_manifest = "".join(
            f"{hashlib.sha256(content).hexdigest()}  {name}\n" for name, content in contents_by_name.items()
        )
        del contents_by_name[_DECLARATION_FILE_NAME]
        for name, content in contents_by_name.items():
            self._write_tag_file(name, content)
        self._write_tag_file(_TAG_MANIFEST_FILE_NAME, tag_manifest.encode())

    def finalize_bag(self) -> None:
        """Write `bagit.txt`, which marks the bag as complete."""
        self._write_tag_file(_DECLARATION_FILE_NAME, _DECLARATION)

    def is_finalized(self) -> bool:
        return self.storage.path_exists(self._get_full_path(_DECLARATION_FILE_NAME))

    def has_payload_digest(self, digest: str) -> bool:
        """Read the whole payload and return whether its digest is `digest`."""
        return file_operations.compute_digest(self.read_payload()) == digest

    def find_valid_tag_files(self, payload_digest: str) -> set[str]:
        """Return the names of the tag files that are consistent with the tag manifest and with `payload_digest`."""
        manifest_digests = self._read_tag_manifest()
        derived_digests = {
            name: hashlib.sha256(content).hexdigest()
            for name, content in self._build_derived_tag_files(payload_digest).items()
        }
        valid_names = set()
        for name, manifest_digest in manifest_digests.items():
            if name in derived_digests and derived_digests[name] != manifest_digest:
                continue
            if not self.storage.path_exists(self._get_full_path(name)):
                continue
            if file_operations.compute_digest(self._read_tag_file(name)) == manifest_digest:
                valid_names.add(name)
        return valid_names

    def delete_bag(self) -> None:
        self.storage.remove_file(self._get_full_path(_DECLARATION_FILE_NAME))
        self.storage.remove_tree(self.directory)

    def _build_derived_tag_files(self, payload_digest: str) -> dict[str, bytes]:
        """Return the content, by name, of the tag files that the payload's name and digest determine."""
        return {
            _DECLARATION_FILE_NAME: _DECLARATION,
            _MANIFEST_FILE_NAME: f"{payload_digest}  {self._relative_payload_path}\n".encode(),
        }

    def _read_tag_manifest(self) -> dict[str, str]:
        """Return the digest that the tag manifest lists for each of `TAG_FILES`."""
        tag_manifest = b"".join(self._read_tag_file(_TAG_MANIFEST_FILE_NAME)).decode(errors="replace")
        digests_by_name = {}
        for line in tag_manifest.splitlines():
            digest, _, name = line.partition("  ")
            if name in TAG_FILES:
                digests_by_name[name] = digest
        return digests_by_name

    def _read_tag_file(self, name: str) -> Iterator[bytes]:
        return self.storage.read_blocks(self._get_full_path(name))

    def _write_tag_file(self, name: str, content: bytes) -> None:
        self.storage.write_blocks(self._get_full_path(name), [content])

    def _get_full_path(self, relative_path: str) -> str:
        return f"{self.directory}/{relative_path}"
