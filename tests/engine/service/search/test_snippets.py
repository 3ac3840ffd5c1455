"""Tests the selection of snippets and the offsets of their matches."""

import pytest

from ebbtide.engine.service.search.snippets import SnippetBuilder
from ebbtide.engine.store.search_terms import parse_search_terms

FILLER = "lorem ipsum dolor sit amet " * 200


def build_snippet(query, text):
    return SnippetBuilder(parse_search_terms(query)).build_snippet(text)


def list_matches(snippet):
    return [snippet.text[start:end] for start, end in snippet.match_spans]


@pytest.mark.parametrize(
    ("query", "text", "expected_matches"),
    [
        ("uberfahrt GROSSE", "Maß: die große Überfahrt", ["große", "Überfahrt"]),
        ("café", "a CAFE, a cafe\u0301 and a decafe", ["CAFE", "cafe\u0301"]),
        ("office", "the o\ufb03ce", ["o\ufb03ce"]),
        ("οδος", "ΟΔΌΣ 5", ["ΟΔΌΣ"]),
        ("tax", "syntax and taxes", ["taxes"]),
        ('"tax"', "taxes and tax", ["tax"]),
        ('"notice period" notice', "the Notice\n period ends", ["Notice period"]),
        ("a.b", "axb a-b", ["a-b"]),
        ("税务", "我的税务报告", ["税务"]),
        ("missing", "another text", []),
    ],
)
def test_matches_are_located_in_the_original_text(query, text, expected_matches):
    snippet = build_snippet(query, text)

    assert list_matches(snippet) == expected_matches
    assert "".join(fragment for fragment, _ in snippet.iter_parts()) == " ".join(text.split())


def test_passage_with_most_terms_is_selected():
    snippet = build_snippet("heron estuary", f"heron {FILLER} estuary {FILLER} a heron in the estuary {FILLER}")

    assert list_matches(snippet) == ["heron", "estuary"]
    assert snippet.text[0] == snippet.text[-1] == "…"
    assert len(snippet.text) < 210


def test_phrase_is_found_at_any_offset():
    for offset in range(1950, 2350, 7):
        snippet = build_snippet('"grey heron"', f"{FILLER[:offset]} grey heron {FILLER}")
        assert list_matches(snippet) == ["grey heron"]


def test_snippet_of_a_very_long_word_is_bounded():
    assert len(build_snippet("aa", "a" * 100_000).text) < 400


def test_blank_text_has_no_snippet():
    assert build_snippet("heron", " \n") is None
