"""Tests that labelled examples pass their type to documents of the same layout, and to no others."""

import random
import string
from collections import Counter

from ebbtide.adapters.content.classification import NOT_A_RECORD_TYPE, Example, ExampleMatcher, compute_signature

CLUB_LETTER = """Ruderverein Nordufer, Am Bootshaus 3, Kiel
Liebes Mitglied, für die kommende Saison haben wir deinen Liegeplatz in der großen Halle reserviert. {}
Der Schlüssel liegt beim Hafenmeister. Bitte melde Schäden am Steg sofort dem Vorstand.
Vereinsregister Kiel, Vorsitzende Inge Thomsen, Kassenwart Jan Petersen"""
UNRELATED_LETTER = """Liebe Oma, für die kommende Woche haben wir einen Ausflug in der Heide geplant.
Der Zug fährt am Morgen, und die Kinder freuen sich schon sehr.
Bitte melde dich, wenn du mitkommen möchtest. Viele Grüße aus Kiel"""
EXAMPLE_SIGNATURE = compute_signature(CLUB_LETTER.format("Platz 12, Boot Möwe, 2021."))
SIMILAR_SIGNATURE = compute_signature(CLUB_LETTER.format("Diesmal ist es Platz 7 hinten links, 2023.").upper())


def generate_text(rng, word_count):
    return " ".join("".join(rng.choices(string.ascii_lowercase, k=6)) for _ in range(word_count))


def test_same_layout_matches_but_same_language_does_not():
    example = Example(EXAMPLE_SIGNATURE, "contract", key="berth-2021.pdf")
    matcher = ExampleMatcher([example])
    assert matcher.find_match(SIMILAR_SIGNATURE).example == example
    assert matcher.find_match(compute_signature(UNRELATED_LETTER)) is None


def test_correction_outranks_a_more_similar_name():
    correction = Example(EXAMPLE_SIGNATURE, NOT_A_RECORD_TYPE, is_correction=True)
    matcher = ExampleMatcher([Example(SIMILAR_SIGNATURE, "contract"), correction])
    assert matcher.find_match(SIMILAR_SIGNATURE).example == correction


def test_conflicting_examples_give_no_match():
    matcher = ExampleMatcher([Example(EXAMPLE_SIGNATURE, "contract"), Example(EXAMPLE_SIGNATURE, "invoice")])
    assert matcher.find_match(SIMILAR_SIGNATURE) is None


def test_not_a_record_needs_a_closer_resemblance_than_a_record_type():
    rng = random.Random(0)
    match_counts = Counter()
    for _ in range(40):
        letterhead = generate_text(rng, 108)  # the two texts share 37% of their word pairs
        example_signature, signature = (compute_signature(f"{letterhead} {generate_text(rng, 92)}") for _ in range(2))
        for document_type in ("invoice", NOT_A_RECORD_TYPE):
            matcher = ExampleMatcher([Example(example_signature, document_type, is_correction=True)])
            match_counts[document_type] += matcher.find_match(signature) is not None
    assert match_counts["invoice"] >= 30
    assert match_counts[NOT_A_RECORD_TYPE] <= 10


def test_short_text_neither_teaches_nor_matches():
    signature = compute_signature("Page 1 of 2")
    assert ExampleMatcher([Example(signature, "tax"), Example(EXAMPLE_SIGNATURE, "tax")]).find_match(signature) is None


def test_signature_is_small_and_has_no_readable_text():
    assert len(compute_signature(CLUB_LETTER * 10_000)) == len(EXAMPLE_SIGNATURE) == 256
    assert b"kiel" not in EXAMPLE_SIGNATURE.lower()


def test_issuer_is_found_among_many_whatever_their_order():
    rng = random.Random(0)
    layouts = [generate_text(rng, 40) for _ in range(100)]
    examples = [
        Example(compute_signature(f"{layout} {generate_text(rng, 10)}"), f"type-{index}")
        for index, layout in enumerate(layouts)
        for _ in range(10)
    ]
    signatures = [compute_signature(f"{layout} {generate_text(rng, 10)}") for layout in layouts]
    matches = list(map(ExampleMatcher(examples).find_match, signatures))
    assert [match.example.document_type for match in matches] == [f"type-{index}" for index in range(100)]
    assert list(map(ExampleMatcher(reversed(examples)).find_match, signatures)) == matches
