r"""Encodes and decodes JSON with msgspec, and falls back to the slower `json` module for what msgspec rejects.

The fallback lets file names that are not valid UTF-8 round-trip, as `\udcXX` escapes.
"""

import json
from typing import Any

import msgspec

_ENCODER = msgspec.json.Encoder()
_DECODER = msgspec.json.Decoder()


def encode_json(value: Any, indent: int | None = None) -> bytes:
    try:
        encoded_value = _ENCODER.encode(value)
    except UnicodeEncodeError:
        return json.dumps(msgspec.to_builtins(value), indent=indent).encode()
    return encoded_value if indent is None else msgspec.json.format(encoded_value, indent=indent)


def decode_json(text: bytes | str) -> Any:
    try:
        return _DECODER.decode(text)
    except msgspec.DecodeError:
        return json.loads(text)
