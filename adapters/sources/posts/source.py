"""Implements the `posts` source, which detects the network that an archive comes from and reports its posts."""

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ebbtide.adapters.sources.posts.archive import Archive, ZipArchive
from ebbtide.adapters.sources.posts.base_parser import ArchiveParser
from ebbtide.adapters.sources.posts.facebook import FacebookParser
from ebbtide.adapters.sources.posts.mapper import report_posts
from ebbtide.adapters.sources.posts.mastodon import MastodonParser
from ebbtide.adapters.sources.posts.x import XParser
from ebbtide.adapters.sources.reader import Reader, Report, Unit
from ebbtide.adapters.sources.report import describe_read_error
from ebbtide.adapters.sources.sync import INPUT_FILE_REASON
from ebbtide.engine.errors import BadInput
from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.paths import mask_descendants

_PARSER_CLASSES = (MastodonParser, XParser, FacebookParser)
_FORMAT_PROBE_BYTES = 4096
_GZIP_MAGIC = b"\x1f\x8b"
_ZIP_MAGIC = b"PK"


class _DetectedFormat(NamedTuple):
    parser: ArchiveParser
    post_file_names: list[str]


class PostsSource(Reader):
    """Reports each post and each of its media files as a read-only document."""

    owns_documents = True
    container_description = "an archive of posts"
    identity_field = internal_fields.MESSAGE_ID_HASH
    is_read_only = True
    supplied_fields = (
        "edit events",
        "likes",
        "comments",
        "shares",
        "audience",
        "author",
        "shared_with",
        "attached_to",
        "links_to",
    )

    def is_input_path(self, path: str) -> bool:
        return True

    def units(self, root: str) -> Iterator[Unit]:
        """Yield a single unit for the whole archive, whose fingerprint covers all of its files."""
        if files := list(super().units(root)):
            combined_fingerprint = hash(tuple(sorted(file.fingerprint for file in files)))
            yield Unit(root, root, fingerprint=(combined_fingerprint,), size=sum(file.size for file in files))

    def validate_paths(self) -> None:
        for root in self.paths:
            try:
                with self._open_archive(root) as archive:
                    _detect_format(archive)
            except (ValueError, OSError) as error:
                raise BadInput(f"{root} cannot be read as posts: {describe_read_error(error)}") from None
        super().validate_paths()

    def update_space(self) -> None:
        """Read the archives, and make the files of extracted ones immovable in case a scanned directory has them."""
        super().update_space()
        archive_directories = list(filter(os.path.isdir, self.paths))
        is_in_archive = mask_descendants(self.space.ids.values, archive_directories)
        is_movable = self.space.get_text_column(internal_fields.SOURCE_IMMOVABLE_REASON).codes == 0
        rows = np.flatnonzero(is_in_archive & is_movable)
        self.space.set_field(
            internal_fields.SOURCE_IMMOVABLE_REASON, rows, INPUT_FILE_REASON.format(source_kind=self.kind)
        )

    def read(self, unit: Unit, report: Report) -> None:
        with self._open_archive(unit.root) as archive:
            parser, post_file_names = _detect_format(archive)
            report_posts(parser, post_file_names, report)

    def _open_archive(self, root: str) -> Archive:
        files = list(super().units(root))
        if files and files[0].path == root:
            with files[0].open() as file:
                magic = file.read(2)
            if magic == _GZIP_MAGIC:
                raise ValueError("gzip archives are not supported; unpack it and add the directory")
            if magic == _ZIP_MAGIC:
                return ZipArchive(files[0])
        return Archive(root, files)


def _detect_format(archive: Archive) -> _DetectedFormat:
    """Choose the parser by the file names in `archive` or, for a single file, by its content.

    Raises:
        ValueError: The archive has no supported format, or contains the files of several networks.
    """
    file_names_by_parser_class = {
        parser_class: file_names
        for parser_class in _PARSER_CLASSES
        if (file_names := archive.find_files(parser_class.post_file_pattern))
    }
    if len(file_names_by_parser_class) > 1:
        examples = " and ".join(file_names[0] for file_names in file_names_by_parser_class.values())
        raise ValueError(f"found the archives of several networks ({examples}); add each on its own")
    if file_names_by_parser_class:
        parser_class, file_names = file_names_by_parser_class.popitem()
        return _DetectedFormat(parser_class(archive), file_names)

    if len(archive.file_names) == 1:
        file_name = archive.file_names[0]
        if archive.locate_content(file_name).container_path == archive.root:
            head = archive.read_file(file_name)[:_FORMAT_PROBE_BYTES]
            for parser_class in _PARSER_CLASSES:
                if re.search(parser_class.content_signature, head):
                    return _DetectedFormat(parser_class(archive), [file_name])
    if archive.find_files(r"your_posts[^/]*\.html"):
        raise ValueError("Facebook's HTML archives are not supported; request the archive again in the format JSON")
    raise ValueError(
        "found no archive of X, Mastodon or Facebook: expected tweets.js, outbox.json or your_posts_1.json"
    )
