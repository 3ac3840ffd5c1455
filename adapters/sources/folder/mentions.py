"""Extracts possible file names from the bytes of a file of any format."""

import gzip
import html
import lzma
import os
import re
import unicodedata
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from compression import zstd
from contextlib import suppress
from typing import IO, NamedTuple
from urllib.parse import unquote

from ebbtide.adapters.filesystem.extents import iterate_extents

MAX_SEARCHED_BYTES = 64 << 20  # per file, after decompression
_TAIL_BYTES = 16 << 20  # of a larger file, this part of the limit is spent on its end
_MAX_STEM_BYTES = 8 << 20  # names without an extension are sought in this much of each stream
_MAX_ZIP_MEMBERS = 5000
_CONTEXT_BYTES = 1024  # before an extension; enough for a URL-encoded name and two directories
_MAX_NAME_LENGTH = 255
_MIN_EMBEDDED_NAME_LENGTH = 8
_SAMPLE_BYTES = 8192
_MIN_SAMPLE_BYTES = 1024  # shorter text may not compress either
_MAX_TEXT_COMPRESSION_RATIO = 0.9
_MAX_HEADER_BYTES = 8 * _SAMPLE_BYTES
_SIGNATURE_BYTES = 4
_ZIP_SIGNATURE = b"PK\3\4"
_GZIP_SIGNATURE = b"\x1f\x8b\x08"
_ZSTD_SIGNATURE = b"\x28\xb5\x2f\xfd"
# A numeric extension other than that of a volume would match every decimal fraction.
_SEARCHABLE_EXTENSION = re.compile(r"(?!\d+$)[a-z0-9_-]{1,16}|00\d")
_ZIP_MEMBER_TO_SKIP = re.compile(
    r".*\.(?:jpe?g|png|gif|webp|heic|tiff?|emf|mp[34]|mov|mkv|wav|pdf|ttf|otf)", re.IGNORECASE
)
_DECOMPRESSION_ERRORS = (
    EOFError,
    zlib.error,
    lzma.LZMAError,
    zstd.ZstdError,
    zipfile.BadZipFile,
    RuntimeError,
    ValueError,
)

_UTF16_EXTENSION = re.compile(rb"\.\0[a-zA-Z0-9]\0[a-zA-Z0-9]\0")
_UNICODE_ESCAPES = re.compile(r"(?:\\u[0-9a-f]{4})+")
_CHARACTER_ESCAPE = re.compile(r"\\([ _/&#%()\[\]'])")
_NAME_START = re.compile(r"(?<![^\W_])(?=[^ ./\\])|(?<=[^\x00-\x7f])")
_BRACKETED_STEM = re.compile(rb"""[{\["'>/\\]([^\x00-\x1f{}\[\]"<>/\\|]{1,200}+)(?=[}\]"<|]|$)""", re.MULTILINE)
_LIST_ITEM_STEM = re.compile(rb"""['(,{/]([\w .-]{1,200}+)(?=[',)#}])""")
# The end of a directory's path: a slash before a wildcard, a placeholder or a closing delimiter.
_DIRECTORY_END = re.compile(rb"""/(?=[*{}$"')]|[\w-]{1,40}[*{])""")
_PATH_AT_END = re.compile(rb"""[^\x00-\x1f"'(){}<>|]*+""")  # for reversed text
# A table for `bytes.translate` that turns each byte that cannot be part of a token into a space.
_TOKEN_TRANSLATION = bytes(
    byte if not chr(byte).isascii() or chr(byte).isalnum() or chr(byte) in "_-" else ord(" ") for byte in range(256)
)
# A token that is unlikely to be a plain word: it has a letter, and also a digit, an underscore or a hyphen.
_DISTINCTIVE_TOKEN = re.compile(rb" (?=[^ \d_-]*+[\d_-])(?=[^ a-z]*+[a-z])([^ ]{4,200}+)(?![^ ])")


class FileMentions(NamedTuple):
    """The possible references in one file. All texts are normalised with `normalize_name`."""

    names: set[tuple[str, str]]  # each with the directory part that precedes it, or ""
    stems: set[str]
    directories: set[str]  # paths as they are written


def normalize_name(name: str) -> str:
    """Return `name` case-folded and in NFC."""
    return name.lower() if name.isascii() else unicodedata.normalize("NFC", name).casefold()


def compile_extension_pattern(extensions: Iterable[str]) -> re.Pattern[bytes]:
    """Compile a pattern that finds the end of each name with one of the lower-case `extensions`."""
    escaped = [re.escape(extension.encode()) for extension in extensions if _SEARCHABLE_EXTENSION.fullmatch(extension)]
    return re.compile(
        rb"\.(?:%b)(?P<is_continued>(?=[a-z0-9]))?" % b"|".join(sorted(set(escaped), reverse=True) or [b"(?!)"])
    )


def find_mentions(
    streams: Iterable[bytes], extension_pattern: re.Pattern[bytes], *, include_stems: bool = True
) -> FileMentions:
    """Collect the names in `streams` that end in `extension_pattern`. `include_stems` adds stems and directories."""
    mentions = FileMentions(set(), set(), set())
    for stream in streams:
        for text in (stream.lower(), *_decode_utf16(stream)):
            mentions.names.update(_find_names(text, extension_pattern))
            if include_stems:
                mentions.stems.update(_find_stems(text))
                mentions.directories.update(_find_directories(text[:_MAX_STEM_BYTES]))
    return mentions


def read_streams(descriptor: int, stat_result: os.stat_result) -> Iterator[bytes]:
    """Yield the content of an open file, decompressed if it is zip, gzip or Zstandard, up to `MAX_SEARCHED_BYTES`.

    Raises:
        OSError: The file cannot be read or decompressed.
    """
    size = stat_result.st_size
    header = os.pread(descriptor, _SIGNATURE_BYTES, 0)
    if header.startswith((_ZIP_SIGNATURE, _GZIP_SIGNATURE, _ZSTD_SIGNATURE)):
        yield from _read_decompressed_streams(descriptor, header)
        return
    if size <= MAX_SEARCHED_BYTES:
        ranges = [(0, size)]
    else:
        ranges = [(0, MAX_SEARCHED_BYTES - _TAIL_BYTES), (size - _TAIL_BYTES, size)]
    for start, end in iterate_extents(descriptor, stat_result):
        for range_start, range_end in ranges:
            offset = max(start, range_start)
            if (length := min(end, range_end) - offset) > 0:
                yield os.pread(descriptor, length, offset)


def _read_decompressed_streams(descriptor: int, header: bytes) -> Iterator[bytes]:
    try:
        with open(descriptor, "rb", closefd=False) as file:
            if header.startswith(_ZIP_SIGNATURE):
                yield from _read_zip_members(file)
            elif header.startswith(_GZIP_SIGNATURE):
                yield gzip.GzipFile(fileobj=file).read(MAX_SEARCHED_BYTES)
            else:
                yield zstd.ZstdFile(file).read(MAX_SEARCHED_BYTES)
    except _DECOMPRESSION_ERRORS as error:
        raise OSError(str(error)) from error


def _read_zip_members(file: IO[bytes]) -> Iterator[bytes]:
    remaining_bytes = MAX_SEARCHED_BYTES
    with zipfile.ZipFile(file) as archive:
        # Small members come first, so that one large member cannot use up the limit.
        for member in sorted(archive.infolist(), key=lambda member: member.file_size)[:_MAX_ZIP_MEMBERS]:
            if remaining_bytes and member.file_size and not _ZIP_MEMBER_TO_SKIP.fullmatch(member.filename):
                with archive.open(member) as stream:
                    content = stream.read(remaining_bytes)
                remaining_bytes -= len(content)
                yield content


def _decode_utf16(stream: bytes) -> Iterator[bytes]:
    """Yield `stream` converted from each alignment and byte order in which it contains a UTF-16 extension."""
    for parity in {match.start() % 2 for match in _UTF16_EXTENSION.finditer(stream)}:
        for start, encoding in ((parity, "utf-16-le"), (1 - parity, "utf-16-be")):
            yield stream[start:].decode(encoding, "replace").encode().lower()


def _find_names(text: bytes, extension_pattern: re.Pattern[bytes]) -> Iterator[tuple[str, str]]:
    """Yield each name in the lower-case `text`, with its directory part.

    A name may contain spaces and punctuation, so its start is unknown: every word boundary yields a candidate.
    """
    paths = set[str]()
    # In a binary format, the bytes before and after a name may happen to be letters.
    is_binary = b"\0" in text
    for match in extension_pattern.finditer(text):
        if match["is_continued"] is not None and not is_binary:
            continue
        context = text[max(match.end() - _CONTEXT_BYTES, 0) : match.end()]
        delimiter_index = max(context.rfind(b'"'), context.rfind(b"\n"), context.rfind(b"\0"), context.rfind(b">"))
        paths.add(context[delimiter_index + 1 :].decode(errors="surrogateescape"))
    for path in {variant for raw_path in paths for variant in _list_unescaped_variants(raw_path)}:
        directory, slash, tail = path.replace("\\", "/").rpartition("/")
        if slash:
            yield tail, directory[-2 * _MAX_NAME_LENGTH :]
        for start in _NAME_START.finditer(tail, max(len(tail) - _MAX_NAME_LENGTH, 0)):
            name = tail[start.start() :]
            yield name, ""
            if is_binary and len(name) > _MIN_EMBEDDED_NAME_LENGTH:
                yield from ((name[1:], ""), (name[2:], ""))


def _find_stems(text: bytes) -> Iterator[str]:
    """Yield what may be a name without its extension. A plain word counts only in brackets or quotes."""
    sample = text[len(text) // 2 :][:_SAMPLE_BYTES] if len(text) > _SAMPLE_BYTES else text
    if len(sample) >= _MIN_SAMPLE_BYTES and len(zlib.compress(sample, 1)) > _MAX_TEXT_COMPRESSION_RATIO * len(sample):
        # It is compressed or encrypted, so only a header that the sample does not cover can be text.
        text = b"" if sample is text else text[:_MAX_HEADER_BYTES]
    text = text[:_MAX_STEM_BYTES].rstrip(b"\0")
    stems = {*_BRACKETED_STEM.findall(text), *_LIST_ITEM_STEM.findall(text)}
    # Tokens have no escapes, and one call for all of them is several times as fast as one for each.
    distinct_words = set(text.translate(_TOKEN_TRANSLATION).split())
    tokens = _DISTINCTIVE_TOKEN.findall(b" ".join([b"", *distinct_words]))
    yield from normalize_name(b" ".join(tokens).decode(errors="surrogateescape")).split()
    for stem in stems:
        yield from _list_unescaped_variants(stem.strip().decode(errors="surrogateescape"))


def _find_directories(text: bytes) -> Iterator[str]:
    """Yield each path that stands for many files, as in `"data/*.csv"`, `{figures/}` and `href="about/"`."""
    paths = set[bytes]()
    for match in _DIRECTORY_END.finditer(text):
        context = text[max(match.start() - _MAX_NAME_LENGTH, 0) : match.start()]
        if path_match := _PATH_AT_END.match(context[::-1]):
            paths.add(path_match[0][::-1])
    last_words = {word for path in paths for word in path.split()[-1:]}  # a path in a shell script has no quotes
    for path in (paths | last_words) - {b""}:
        yield from _list_unescaped_variants(path.decode(errors="surrogateescape"))


def _list_unescaped_variants(text: str) -> set[str]:
    """Return `text` as it is, and with the escapes of URLs, XML, JSON, LaTeX and shells resolved."""
    variants = {text}
    if "\\" in text:
        with suppress(UnicodeError):
            variants.add(_CHARACTER_ESCAPE.sub(r"\1", _UNICODE_ESCAPES.sub(_decode_unicode_escapes, text)))
    if "&" in text:
        variants.update([html.unescape(variant) for variant in variants])
    if "+" in text:
        variants.update([variant.replace("+", " ") for variant in variants])
    if "%" in text:
        variants.update([unquote(variant, errors="surrogateescape") for variant in variants])
    return set(map(normalize_name, variants))


def _decode_unicode_escapes(match: re.Match[str]) -> str:
    return bytes.fromhex(match[0].replace("\\u", "")).decode("utf-16-be")
