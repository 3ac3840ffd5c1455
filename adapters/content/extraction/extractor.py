"""Opens a source, passes it to the parser of its format, and normalises the result.

Each parser is imported on first use, since most processes need few of them or none.
"""

import errno
import io
import os
import re
import stat
from dataclasses import replace
from functools import cache
from importlib.util import find_spec
from typing import BinaryIO

from ebbtide.adapters.content.extraction import formats
from ebbtide.adapters.content.extraction.results import (
    MAX_TEXT_LENGTH,
    ContentError,
    ExtractionRequest,
    ExtractionResult,
    ExtractionStatus,
)
from ebbtide.adapters.filesystem.noatime import open_noatime
from ebbtide.adapters.filesystem.placeholders import is_placeholder
from ebbtide.adapters.targets import content_reader

_OCR_MODULES = ("rapidocr", "onnxruntime")
_MAX_ERROR_MESSAGE_LENGTH = 200
# PostgreSQL rejects NUL, UTF-8 cannot encode a surrogate, and a terminal would interpret the other control characters.
_UNPRINTABLE_CHARACTER = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufeff\ufffe\uffff]")


@cache
def is_ocr_installed() -> bool:
    """Return whether the extra `ocr` is installed."""
    return all(map(find_spec, _OCR_MODULES))


def extract_content(request: ExtractionRequest) -> ExtractionResult:
    """Return the first `MAX_TEXT_LENGTH` characters of a document. A faulty file raises no exception."""
    if request.file_format not in formats.SUPPORTED_FORMATS:
        return ExtractionResult(ExtractionStatus.NO_TEXT)
    try:
        with _open_source(request.source_path) as file:
            return extract_from_file(file, request.file_format, use_ocr=request.allow_ocr and is_ocr_installed())
    except OSError as error:
        return ExtractionResult(ExtractionStatus.UNREADABLE, error_message=error.strerror or str(error))
    except ImportError as error:  # no fault of the file, so it must be read again once the installation is repaired
        return ExtractionResult(ExtractionStatus.UNREADABLE, error_message=f"a parser cannot be loaded: {error}")


def extract_from_file(file: BinaryIO, file_format: str, *, use_ocr: bool) -> ExtractionResult:
    """Extract the text of the seekable `file`, which is in one of `SUPPORTED_FORMATS`.

    Raises:
        OSError: The operating system cannot read `file`.
    """
    header = file.read(formats.HEADER_BYTES)
    if not header:
        return ExtractionResult(ExtractionStatus.NO_TEXT)
    file.seek(0)
    file_format = formats.correct_format(file_format, header)
    try:
        result = _parse_file(file, file_format, use_ocr=use_ocr)
    except MemoryError, ImportError:
        raise
    except Exception as error:  # the parsers have no common exception type
        # For malformed content, Pillow raises an OSError without a number, and zipfile seeks to a negative offset.
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            raise
        message = str(error) if isinstance(error, ContentError) else f"malformed {file_format} content: {error}"
        error_message = _normalise_text(message[:_MAX_ERROR_MESSAGE_LENGTH])
        return ExtractionResult(ExtractionStatus.FAILED, error_message=error_message)

    text = _normalise_text(result.text[:MAX_TEXT_LENGTH])
    is_empty = result.status is ExtractionStatus.OK and not text
    is_complete = result.is_complete and len(result.text) < MAX_TEXT_LENGTH
    status = ExtractionStatus.NO_TEXT if is_empty else result.status
    return replace(result, text=text, status=status, is_complete=is_complete)


def _open_source(source_path: str) -> BinaryIO:
    """Open a file or a byte range without updating its access time. Raise `OSError` for a cloud placeholder."""
    container_path = content_reader.get_container_path(source_path)
    stat_result = os.lstat(container_path)
    if not stat.S_ISREG(stat_result.st_mode):
        raise OSError(errno.EINVAL, "Not a regular file")
    if is_placeholder(stat_result):
        raise OSError(errno.EREMOTE, "The file is a cloud placeholder")
    if container_path != source_path:
        return io.BytesIO(b"".join(content_reader.read_content(source_path)))
    descriptor, _ = open_noatime(source_path)
    return open(descriptor, "rb")


def _parse_file(file: BinaryIO, file_format: str, *, use_ocr: bool) -> ExtractionResult:
    if file_format == "pdf":
        from ebbtide.adapters.content.extraction.pdf import extract_pdf

        return extract_pdf(file, use_ocr=use_ocr)
    if file_format in formats.IMAGE_FORMATS:
        from ebbtide.adapters.content.extraction.images import extract_image

        return extract_image(file, use_ocr=use_ocr)
    if file_format in formats.MAIL_FORMATS:
        from ebbtide.adapters.content.extraction.mail import extract_mail

        return extract_mail(file, use_ocr=use_ocr)
    if file_format in formats.OFFICE_FORMATS:
        from ebbtide.adapters.content.extraction.office import extract_office_text

        return ExtractionResult(ExtractionStatus.OK, extract_office_text(file, file_format))
    from ebbtide.adapters.content.extraction.markup import extract_text_file

    return ExtractionResult(ExtractionStatus.OK, extract_text_file(file, file_format))


def _normalise_text(text: str) -> str:
    text = text.replace("\r\n", "\n").replace("\r", "\n").replace("\N{SOFT HYPHEN}", "")
    return _UNPRINTABLE_CHARACTER.sub(" ", text).strip()
