"""Reduces a text to a bounded ASCII excerpt, in which phrases are found whatever their case, accents or spacing."""

import re
import string
import unicodedata

import numpy as np

HEAD_CHARACTERS = 6000
TAIL_CHARACTERS = 1500  # signatures and totals are at the end

_PADDING_FACTOR = 3  # text that preserves a layout consists mostly of spaces
_REPLACEMENTS = {
    **dict.fromkeys("€£¥₹", "$"),
    **dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2212", "-"),
    **dict.fromkeys("\u2018\u2019\u00b4", "'"),
    **dict.fromkeys("•●▪■►➢\uf0b7\uf0a7", "*"),
    **dict.fromkeys("\f\u2028\u2029", "\n"),
    **dict(zip("ßœŒæø\u0131", ("ss", "oe", "OE", "ae", "o", "i"), strict=True)),
    **dict(zip("\x1b\x1c\x1d\x1e", ("ff", "fi", "fl", "ffi"), strict=True)),  # TeX's ligatures without a Unicode map
    "\t": "   ",
}
_COLUMN_GAP_PATTERN = re.compile(rb"   [ ]*")
_NON_ALPHANUMERIC_BYTES = bytes(byte for byte in range(256) if not bytes([byte]).isalnum())
# OCR confuses these characters, so each group is folded to one of its members.
_FOLD_TABLE = bytes.maketrans(
    f"{string.ascii_uppercase}l10".encode(), f"{string.ascii_lowercase.replace('l', 'i')}iio".encode()
)
_IS_ALPHANUMERIC_TABLE = bytes(bytes([byte]).isalnum() for byte in range(256))


class Excerpt:
    """The start and the end of a text.

    Attributes:
        text: The excerpt in ASCII. A tab stands for a gap between columns, and `$` for any currency symbol.
        lower_text: `text` in lower case.
        folded_text: The letters and digits of `text`, as `fold_text` returns them.
        offsets: For each byte of `folded_text`, its offset in `text`.
    """

    def __init__(self, full_text: str) -> None:
        head_length = HEAD_CHARACTERS * _PADDING_FACTOR
        tail_start = max(head_length, len(full_text) - TAIL_CHARACTERS * _PADDING_FACTOR)
        text = convert_to_ascii(full_text[:head_length] + "\n" + full_text[tail_start:])
        if len(text) > HEAD_CHARACTERS + TAIL_CHARACTERS:
            text = text[:HEAD_CHARACTERS] + b"\n" + text[-TAIL_CHARACTERS:]
        if text.islower():
            text = text.upper()  # otherwise no line would count as a heading
        self.text = b"\n" + text + b"\n"  # so that every match has a byte on either side
        self.lower_text = self.text.lower()
        self.folded_text = fold_text(self.text)
        self.offsets = np.flatnonzero(np.frombuffer(self.text.translate(_IS_ALPHANUMERIC_TABLE), np.bool_))

    def get_line_bounds(self, start: int, end: int) -> tuple[int, int]:
        """Return the offsets of the line that contains `text[start:end]`, without its line breaks."""
        return self.text.rfind(b"\n", 0, start) + 1, self.text.find(b"\n", end)


def convert_to_ascii(text: str) -> bytes:
    """Strip accents, expand ligatures, drop other scripts, and replace each run of three or more spaces with a tab."""
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    for character, replacement in _REPLACEMENTS.items():
        if character in text:
            text = text.replace(character, replacement)
    ascii_text = unicodedata.normalize("NFKD", text).encode("ascii", "ignore")
    return _COLUMN_GAP_PATTERN.sub(b"\t", ascii_text).strip()


def fold_text(ascii_text: bytes) -> bytes:
    """Return only the letters and digits of `ascii_text`, in lower case, with `l` and `1` as `i`, and `0` as `o`."""
    return ascii_text.translate(_FOLD_TABLE, _NON_ALPHANUMERIC_BYTES)
