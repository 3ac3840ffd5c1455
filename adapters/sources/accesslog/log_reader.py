"""Reads the requests from one log file, which may be compressed or still being appended to."""

import zlib
from collections.abc import Iterator
from functools import partial
from importlib import import_module
from typing import BinaryIO

from ebbtide.adapters.sources.accesslog.formats import LogLineParser, Request
from ebbtide.adapters.sources.report import Report, describe_read_error
from ebbtide.adapters.sources.units import Unit

_MODULE_NAMES_BY_MAGIC = {b"\x1f\x8b": "gzip", b"BZh": "bz2"}
_MAX_LINE_BYTES = 1 << 17
_LOOKBACK_BYTES = 2_000_000  # reread before the new data, because a visitor's session may have started there
_NEWLINE_BYTE = ord("\n")
_UNKNOWN_FORMAT_MESSAGE = "the line matches none of the log formats Common, Combined, W3C and JSON"


def read_requests(unit: Unit, report: Report) -> Iterator[tuple[Request, bool]]:
    """Yield `(request, is_new)`, where a request is new if its line ends after `unit.start_offset`.

    Older requests are included only if new ones can depend on them: those within `_LOOKBACK_BYTES`, and those for
    robots.txt. Malformed new lines are recorded in `report` as skipped.

    Raises:
        ValueError: The file has malformed lines and no valid one.
    """
    parser = LogLineParser()
    start_offset = unit.start_offset
    lookback_offset = start_offset - _LOOKBACK_BYTES
    has_valid_line = start_offset > 0
    for line_number, (end_offset, raw_line) in enumerate(_read_lines(unit, report), 1):
        if end_offset < lookback_offset and b"/robots.txt" not in raw_line and b"#Fields" not in raw_line:
            continue
        # A log that was truncated while the server had it open starts with NUL bytes.
        line = raw_line.decode(errors="surrogateescape").strip("\0\ufeff \t\r\n")
        if not line:
            continue
        is_new = end_offset > start_offset
        try:
            request = parser.parse_line(line)
        except ValueError, LookupError, TypeError, AttributeError, RecursionError:
            if is_new:
                report.skip(f"line {line_number}", _UNKNOWN_FORMAT_MESSAGE)
            continue
        has_valid_line = True
        if request:
            yield request, is_new
    if report.skipped_record_count and not has_valid_line:
        raise ValueError(report.first_skip_reason)


def _read_lines(unit: Unit, report: Report) -> Iterator[tuple[int, bytes]]:
    """Yield `(end_offset, line)` from the start of the file, then set `report.cursor` to the offset to resume at."""
    with unit._replace(start_offset=0).open() as file:
        magic = file.read(3)
        file.seek(0)
        module_name = _MODULE_NAMES_BY_MAGIC.get(magic) or _MODULE_NAMES_BY_MAGIC.get(magic[:2])
        stream: BinaryIO = import_module(module_name).open(file) if module_name else file
        is_compressed = stream is not file
        end_offset = 0
        try:
            for line in iter(partial(stream.readline, _MAX_LINE_BYTES), b""):
                if line[-1] != _NEWLINE_BYTE and len(line) < _MAX_LINE_BYTES and not is_compressed:
                    break  # the server is still writing this line
                end_offset += len(line)
                yield end_offset, line
        except (EOFError, OSError, zlib.error) as error:
            if not is_compressed:
                raise
            report.skip("end of file", describe_read_error(error))
        report.cursor = 0 if is_compressed else end_offset
