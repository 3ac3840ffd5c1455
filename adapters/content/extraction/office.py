"""Extracts the text of office documents and e-books.

The parser is chosen by the file's signature, since programs save RTF, HTML and Office Open XML as `.doc` or `.xls`.
"""

import posixpath
import re
import zipfile
from collections.abc import Iterator
from typing import BinaryIO, Literal
from urllib.parse import unquote

from ebbtide.adapters.content.extraction import markup, ooxml
from ebbtide.adapters.content.extraction.results import ContentError, join_texts
from ebbtide.adapters.content.extraction.zip_package import ZipPackage

_ZIP_SIGNATURE = b"PK"
_RTF_SIGNATURE = b"{\\rtf"
_COMPOUND_FILE_SIGNATURE = b"\xd0\xcf\x11\xe0"
_SIGNATURE_BYTES = 256
_MAX_RTF_BYTES = 100_000_000  # RTF embeds its pictures as hexadecimal text, between the paragraphs
_LEGACY_FORMATS: dict[str, Literal["doc", "xls", "ppt"]] = {"doc": "doc", "xls": "xls", "ppt": "ppt", "pps": "ppt"}
_ENCRYPTED_MESSAGE = "the document is encrypted"
_EPUB_CONTAINER_NAME = "META-INF/container.xml"
# An HTML parser ignores the slash of `<title/>` and `<script/>`, and would take the whole chapter for their content.
_EMPTY_RAW_TEXT_ELEMENT = re.compile(r"<(?:title|script|style)\b[^<>]*/>")


def extract_office_text(file: BinaryIO, file_format: str) -> str:
    """Return the text of `file`, which has one of `OFFICE_FORMATS` as its extension."""
    header = file.read(_SIGNATURE_BYTES)
    file.seek(0)
    if header.startswith(_ZIP_SIGNATURE):
        with zipfile.ZipFile(file) as archive:
            return join_texts(_generate_package_texts(ZipPackage(archive)))
    if header.startswith(_COMPOUND_FILE_SIGNATURE):
        return _extract_compound_file_text(file, file_format)
    if header.lstrip().startswith(_RTF_SIGNATURE):
        from striprtf.striprtf import rtf_to_text

        text = rtf_to_text(markup.decode_prefix(file.read(_MAX_RTF_BYTES)), errors="replace")
        return text.replace("|", "\t")  # striprtf ends each table cell with a bar
    if file_format in _LEGACY_FORMATS and (text := markup.extract_text_file(file, "html" if b"<" in header else "txt")):
        return text
    raise ContentError(f"the content is not in the format {file_format}")


def _extract_compound_file_text(file: BinaryIO, file_format: str) -> str:
    """Return the text of a document of Office 97 to 2003."""
    from office_oxide import Document

    if file_format not in _LEGACY_FORMATS:  # Office wraps an encrypted ZIP package in a compound file
        raise ContentError(f"{_ENCRYPTED_MESSAGE}, or has the format of Office 2003 under the extension {file_format}")
    return Document.from_bytes(file.read(), _LEGACY_FORMATS[file_format]).plain_text()


def _generate_package_texts(package: ZipPackage) -> Iterator[str]:
    if "content.xml" in package.member_names:
        if "encryption-data" in package.read_member("META-INF/manifest.xml"):
            raise ContentError(_ENCRYPTED_MESSAGE)
        # styles.xml has the headers and footers.
        return map(markup.convert_opendocument_to_text, package.read_members(r"content\.xml", r"styles\.xml"))
    if "encrypted-package" in package.member_names:  # OpenDocument since LibreOffice 24.8
        raise ContentError(_ENCRYPTED_MESSAGE)
    if _EPUB_CONTAINER_NAME in package.member_names:
        return _generate_epub_texts(package)
    return ooxml.generate_texts(package)


def _generate_epub_texts(package: ZipPackage) -> Iterator[str]:
    """Yield the text of each chapter in reading order."""
    from defusedxml.ElementTree import fromstring

    container = fromstring(package.read_member(_EPUB_CONTAINER_NAME))
    package_path = container.find(".//{*}rootfile").get("full-path")
    package_document = fromstring(package.read_member(package_path))
    urls_by_id = {item.get("id"): item.get("href") for item in package_document.iterfind(".//{*}item")}
    encryption_markup = package.read_member("META-INF/encryption.xml")  # may list only obfuscated fonts
    for reference in package_document.iterfind(".//{*}itemref"):
        url = urls_by_id.get(reference.get("idref"))
        if not url:
            continue
        if url in encryption_markup:
            raise ContentError(_ENCRYPTED_MESSAGE)
        member_name = posixpath.normpath(posixpath.join(posixpath.dirname(package_path), unquote(url)))
        yield markup.convert_html_to_text(_EMPTY_RAW_TEXT_ELEMENT.sub("", package.read_member(member_name)))
