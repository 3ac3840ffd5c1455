"""The supported formats. A format is a lower-case file extension, "email" or "page"."""

PLAIN_TEXT_FORMATS = frozenset(
    (
        *("page", "txt", "text", "md", "markdown", "rst", "org", "adoc", "tex", "bib", "csv", "tsv", "canvas", "ics"),
        *("vcf", "srt", "py", "js", "ts", "c", "h", "cpp", "java", "go", "rs", "rb", "sh", "el"),
    )
)
HTML_FORMATS = frozenset(("html", "htm", "xhtml"))
XML_FORMATS = frozenset(("xml", "svg"))
FLAT_OPENDOCUMENT_FORMATS = frozenset(("fodt", "fods", "fodp"))
MAIL_FORMATS = frozenset(("email", "eml", "mht", "mhtml"))
IMAGE_FORMATS = frozenset(("png", "jpg", "jpeg", "tif", "tiff", "heic", "heif", "webp"))
OFFICE_FORMATS = frozenset(
    (
        *("docx", "docm", "dotx", "xlsx", "xlsm", "xltx", "pptx", "pptm", "ppsx", "potx"),
        *("odt", "ott", "ods", "ots", "odp", "otp", "odg"),
        *("doc", "xls", "ppt", "pps", "rtf", "epub"),
    )
)
SUPPORTED_FORMATS = frozenset(("pdf",)).union(
    PLAIN_TEXT_FORMATS,
    HTML_FORMATS,
    XML_FORMATS,
    FLAT_OPENDOCUMENT_FORMATS,
    MAIL_FORMATS,
    IMAGE_FORMATS,
    OFFICE_FORMATS,
)

HEADER_BYTES = 8
_FORMAT_BY_SIGNATURE = {b"%PDF-": "pdf", b"\xff\xd8\xff": "jpg", b"\x89PNG": "png", b"II*\0": "tif", b"MM\0*": "tif"}


def correct_format(file_format: str, header: bytes) -> str:
    """Return the format that `header` shows if a PDF, picture or office file has the extension of another of those."""
    if file_format == "pdf" and header.startswith(b"PK\x03\x04"):
        return "docx"  # its parser reads every ZIP-based format
    if file_format == "pdf" or file_format in OFFICE_FORMATS or file_format in IMAGE_FORMATS:
        for signature, actual_format in _FORMAT_BY_SIGNATURE.items():
            if header.startswith(signature):
                return actual_format
    return file_format
