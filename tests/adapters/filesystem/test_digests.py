"""`DigestCalculator` returns the SHA-256 of a file, whatever it has hashed before."""

import hashlib

import pytest

from ebbtide.adapters.filesystem import digests

MEBIBYTE = 1 << 20


@pytest.mark.parametrize("max_remembered_bytes", [0, 16 * MEBIBYTE])
def test_digests_of_similar_sparse_files(tmp_path, monkeypatch, max_remembered_bytes):
    monkeypatch.setattr(digests, "_MAX_REMEMBERED_BYTES", max_remembered_bytes)
    calculator = digests.DigestCalculator()
    sizes_and_offsets = [
        (3 * MEBIBYTE, 0),
        (3 * MEBIBYTE, 0),
        (3 * MEBIBYTE, MEBIBYTE),
        (2 * MEBIBYTE, MEBIBYTE),
        (4, 0),
    ]
    for index, (size, offset) in enumerate(sizes_and_offsets):
        path = tmp_path / str(index)
        with path.open("w+b", buffering=0) as file:
            file.truncate(size)
            file.seek(offset)
            file.write(b"data")

            assert calculator.compute_digest(file.fileno()) == hashlib.sha256(path.read_bytes()).hexdigest()
