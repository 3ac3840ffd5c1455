"""Computes the digest of a document's content, and settles the cases that are too simple to need a worker."""

import hashlib
import os
import time
from collections.abc import Iterator
from contextlib import closing

from ebbtide.adapters.content.extraction import ExtractionRequest, ExtractionStatus, extract_content, formats
from ebbtide.adapters.filesystem.file_operations import BLOCK_BYTES
from ebbtide.adapters.filesystem.placeholders import is_placeholder
from ebbtide.adapters.targets import content_reader
from ebbtide.engine.service.content.analyzer import Analysis, ContentSource, Probe, SourceVersion
from ebbtide.engine.space.content_state import ContentEntry, ContentStatus

_MAX_TRIVIAL_TEXT_BYTES = 64  # too short to show a type
_MIN_DOCUMENT_IMAGE_BYTES = 1000
_PDF_SIGNATURE = b"%PDF-"
_MAX_PDF_SIGNATURE_OFFSET = 1024  # the limit of PDFium and Acrobat
_ZIP_BASED_FORMATS = formats.OFFICE_FORMATS - {"doc", "xls", "ppt", "pps", "rtf"}
# A file with such an extension may also be encrypted in an OLE container, or be RTF or markup.
_OFFICE_SIGNATURES = (b"PK", b"\xd0\xcf", b"{", b"<")
_IMAGE_SIGNATURES = (b"\xff\xd8", b"\x89PNG", b"II", b"MM", b"RIFF", b"GIF8", b"BM")  # Extensions are often wrong.
_HEIF_BOX_TYPE = b"ftyp"
# The size and the first block identify a compressed photo, and no more than that block is extracted from plain text.
_SAMPLED_FORMATS = formats.PLAIN_TEXT_FORMATS | {"jpg", "jpeg", "heic", "heif"}


def read_version(source: ContentSource) -> SourceVersion | None:
    container_path = content_reader.get_container_path(source.path)
    try:
        stat_result = os.lstat(container_path)
    except OSError:
        return None
    # A mailbox may grow while a message is read, and a byte range has its own checksum.
    is_byte_range = container_path != source.path
    identity = () if is_byte_range else (stat_result.st_ino, stat_result.st_size, stat_result.st_ctime_ns)
    return SourceVersion(stat_result.st_atime, identity)


def probe_source(source: ContentSource, deadline: float | None) -> Probe | None:
    try:
        stat_result = os.lstat(content_reader.get_container_path(source.path))
        if is_placeholder(stat_result):
            return _create_uncached_probe(ContentStatus.UNREADABLE, "it is a cloud placeholder")
        with closing(content_reader.read_content(source.path)) as blocks:
            return _probe_blocks(source, blocks, stat_result.st_size, deadline)
    except OSError as error:
        return _create_uncached_probe(ContentStatus.UNREADABLE, error.strerror or str(error))


def _probe_blocks(
    source: ContentSource, blocks: Iterator[bytes], file_size: int, deadline: float | None
) -> Probe | None:
    first_block = next(blocks, b"")
    file_format = formats.correct_format(source.file_format, first_block)
    if file_format in formats.IMAGE_FORMATS and file_size < _MIN_DOCUMENT_IMAGE_BYTES:
        return _create_uncached_probe(ContentStatus.READ)
    if not _has_expected_signature(first_block, file_format):
        return _create_uncached_probe(ContentStatus.MALFORMED, f"the content is not in the {file_format} format")

    checksum = hashlib.sha256(first_block)
    if file_format in _SAMPLED_FORMATS and len(first_block) == BLOCK_BYTES:
        checksum.update(str(file_size).encode())
    else:
        for block in blocks:
            if deadline is not None and time.monotonic() >= deadline:
                return None
            checksum.update(block)
    digest = f"{checksum.hexdigest()}.{file_format}"

    if file_format in formats.PLAIN_TEXT_FORMATS and len(first_block.rstrip(b"\0")) <= _MAX_TRIVIAL_TEXT_BYTES:
        result = extract_content(ExtractionRequest(source.path, file_format))
        if result.status in (ExtractionStatus.OK, ExtractionStatus.NO_TEXT):
            return Probe(digest, Analysis(ContentEntry(ContentStatus.READ), result.text))
    return Probe(digest)


def _has_expected_signature(first_block: bytes, file_format: str) -> bool:
    if file_format == "pdf":
        return _PDF_SIGNATURE in first_block[: _MAX_PDF_SIGNATURE_OFFSET + len(_PDF_SIGNATURE)]
    if file_format in formats.IMAGE_FORMATS:
        return first_block.startswith(_IMAGE_SIGNATURES) or first_block[4:8] == _HEIF_BOX_TYPE
    return file_format not in _ZIP_BASED_FORMATS or first_block.startswith(_OFFICE_SIGNATURES)


def _create_uncached_probe(status: ContentStatus, message: str = "") -> Probe:
    return Probe(digest="", analysis=Analysis(ContentEntry(status, message=message)))
