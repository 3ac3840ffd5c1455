"""Tests classification on the model-written documents in `samples`, in which a line `=== TYPE DATE` begins each."""

import re
import unicodedata
from datetime import date
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ebbtide.adapters.content.classification import Verdict, classify_text, load_content_table
from ebbtide.adapters.content.classification.excerpt import HEAD_CHARACTERS, TAIL_CHARACTERS, Excerpt
from ebbtide.engine.settings import load_name_table

TABLE = load_content_table()
TODAY = date(2025, 1, 1)
INVOICE = "Holz Maier\nRechnung Nr. 12 vom 03.05.2020\nMenge Einzelpreis\nSumme 12,00 €\nMwSt 19% 2,00"


def read_samples(*names):
    samples = []
    for name in names:
        text = (Path(__file__).parent / "samples" / f"{name}.txt").read_text()
        for index, block in enumerate(re.split(r"(?m)^=== ", text)[1:]):
            header, body = block.split("\n", 1)
            samples.append(pytest.param(body, *header.split(), id=f"{name}-{index}"))
    return samples


RECORDS = read_samples("records_en", "records_de", "records_fr", "records_other", "difficult_records", "short_records")


def strip_accents(text):
    return "".join(
        character for character in unicodedata.normalize("NFD", text) if not unicodedata.combining(character)
    )


@pytest.mark.parametrize(("text", "expected_type", "expected_date"), RECORDS)
def test_record_gets_its_type_and_date(text, expected_type, expected_date):
    result = classify_text(text, TABLE, today=TODAY)
    assert (result.verdict, result.document_type) == (Verdict.RECORD, expected_type)
    assert str(result.document_date or "-") == expected_date
    assert result.evidence


def test_samples_cover_every_record_type_of_the_name_table():
    assert {sample.values[1] for sample in RECORDS} == set(TABLE.record_types) <= set(load_name_table().type)


@pytest.mark.parametrize(("text", "expected"), read_samples("non_records", "difficult_non_records", "publications"))
def test_other_document_is_not_taken_for_a_record(text, expected):
    result = classify_text(text, TABLE)
    assert result.verdict is not Verdict.RECORD
    assert expected in (result.verdict, "other")
    assert bool(result.document_type) == bool(result.evidence) == (result.verdict is Verdict.NOT_A_RECORD)


@pytest.mark.parametrize(
    "distort",
    [
        str.upper,
        str.lower,
        strip_accents,
        lambda text: text.replace("fi", "\ufb01").replace("\n", "\r\n").replace(" ", "\u00a0"),
        lambda text: re.sub(r"(?<=[a-z]{4})(?=[a-z]{3}\b)", " ", text),
        lambda text: re.sub(r"(?<=[a-z]{2}) (?=[a-z]{5})", "", text),
        lambda text: re.sub(r"(?<=[a-z])l(?=[a-z])", "1", text),
        lambda text: re.sub(r"\b[A-Z]{6,}\b", lambda match: " ".join(match[0]), text),
    ],
    ids=[
        "upper",
        "lower",
        "no-accents",
        "ligatures",
        "extra-spaces",
        "missing-spaces",
        "digit-for-letter",
        "spaced-out",
    ],
)
def test_ocr_and_pdf_artefacts_keep_nine_types_in_ten(distort):
    results = [(classify_text(distort(sample.values[0]), TABLE), sample.values[1]) for sample in RECORDS]
    assert sum(result.document_type == expected_type for result, expected_type in results) >= 0.9 * len(RECORDS)
    assert all(result.verdict is not Verdict.NOT_A_RECORD for result, _ in results)


def test_explanatory_notes_after_a_record_do_not_override_it():
    notes = "How to read this bill\nYou can click the button in the menu, for example. See also our guide.\n"
    assert classify_text(f"{INVOICE}\n{notes}", TABLE).document_type == "invoice"


ESSAY = (
    "The Social Contract\n"
    + "A people is often held together by habit, such as the habit of obeying a ruler, and this means that force\n"
    "alone is not enough. It can be seen in the history of any city, for example in that of Rome.\n" * 16
)


def test_long_explanatory_prose_overrides_a_name():
    result = classify_text(ESSAY, TABLE)
    assert (result.verdict, result.document_type) == (Verdict.NOT_A_RECORD, "article")


CONTENTS_PAGE = "".join(f"{name} . . . . . {page}\n" for page, name in enumerate(("Installation", "Usage") * 60, 1))


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(
            f"Harbour\nRelease 2.1\nOctober 28, 2021\nContents\nIntroduction\n{CONTENTS_PAGE}", id="dated-title-page"
        ),
        pytest.param(f"Klicken Sie auf die Schaltfläche, z.B. im Menü.\n{'Das ist ein Satz von mir. ' * 9}", id="help"),
    ],
)
def test_publication_without_a_telling_title_overrides_a_name(text):
    assert classify_text(text, TABLE).verdict is Verdict.NOT_A_RECORD


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(ESSAY[:1000], id="short"),
        pytest.param(f"Mrs Ann Lee\n{ESSAY}", id="addressee"),
        pytest.param(f"{ESSAY}\nSigned as a deed", id="record-wording"),
        pytest.param(ESSAY.replace("A people is", "I think my people and I are"), id="first-person"),
        pytest.param("O imóvel que se destina a habitação é entregue para uso de um ano.\n" * 60, id="other-language"),
        pytest.param(ESSAY.replace("e", "c").replace("o", "a").replace("u", "n"), id="garbled-ocr"),
    ],
)
def test_prose_that_may_be_a_record_does_not_override_a_name(text):
    assert classify_text(text, TABLE).verdict is not Verdict.NOT_A_RECORD


BOOK_OPENING = (
    "THE SOCIAL CONTRACT\nTranslated by A. Author\nChapter I\n"
    + "I ask whether there is a rule that holds for all of us, and I think that my answer is as old as the family.\n"
    * 8
)


@pytest.mark.parametrize(
    ("text", "expected_type"),
    [
        (BOOK_OPENING, "book"),
        ("My Passport\nPortable Hard Drive\nUser Manual\nTo disconnect the drive, click the eject icon.\n", "manual"),
        ("My Passport Ultra\nQuick Install Guide\n1. Connect the cable.\n2. Set a password.\n", "manual"),
    ],
)
def test_publication_with_the_title_of_a_record_overrides_a_name(text, expected_type):
    result = classify_text(text, TABLE)
    assert (result.verdict, result.document_type) == (Verdict.NOT_A_RECORD, expected_type)


@pytest.mark.parametrize(
    "text",
    [
        f"{BOOK_OPENING}Signed as a deed",
        f"Mrs Ann Lee\n{BOOK_OPENING}",
        "Instructions\nLeave the house to my sister.\n",
    ],
)
def test_heading_alone_does_not_override_a_name(text):
    assert classify_text(text, TABLE).verdict is not Verdict.NOT_A_RECORD


def test_form_that_may_be_completed_by_hand_does_not_override_a_name():
    text = "Application form\nPlease complete in block capitals\n" + "Name __________\n" * 8
    assert classify_text(text, TABLE).verdict is Verdict.SILENT


def test_particulars_prevent_an_override():
    notes = "User guide\nThis guide has safety instructions. Click the button in the menu, for example.\n"
    assert classify_text(notes, TABLE).verdict is Verdict.NOT_A_RECORD
    assert classify_text(f"{notes}Mrs Ann Lee\nNo. 4410229", TABLE).verdict is not Verdict.NOT_A_RECORD


def test_page_count_identifies_slides():
    text = "Outline\nKey takeaways\n" + "* Rivers move sand\n" * 8 + "Thank you for your attention\nAny questions"
    assert "sparse pages" in classify_text(text, TABLE, page_count=12).evidence[-1]
    assert classify_text(text, TABLE, page_count=12).document_type == "presentation"


def test_private_key_is_a_secret_but_a_mention_of_one_is_not():
    header = "-----BEGIN OPENSSH PRIVATE KEY-----\n"
    assert classify_text(header + ("QUJD" * 16 + "\n") * 4, TABLE).document_type == "secret"
    assert classify_text(f"The file begins with this line:\n{header}Keep it safe.", TABLE).verdict is Verdict.SILENT


def test_evidence_quotes_nothing_but_the_table():
    evidence = " ".join(classify_text(INVOICE, TABLE).evidence).lower()
    assert '"rechnung"' in evidence
    assert "maier" not in evidence
    assert not re.search(r"\d", evidence)


def test_short_word_does_not_match_across_or_inside_other_words():
    matches = TABLE.phrase_index.find_matches(Excerpt("It is in GnuCash, in private. T O T A L"))
    assert {match.cue.phrase for match in matches} == {"total"}


@pytest.mark.parametrize(
    "unit", ["a", " ", "\n", "1.", "01.02.2020 ", "total ", "Invoice\n", "<", "[name ", "_", "\ufdfa", "\ud800"]
)
def test_repetitive_input_is_reduced_to_a_bounded_excerpt(unit):
    text = unit * (2_000_000 // len(unit))
    assert len(Excerpt(text).text) <= HEAD_CHARACTERS + TAIL_CHARACTERS + 3
    assert classify_text(text, TABLE).verdict is not Verdict.NOT_A_RECORD


FRAGMENTS = [
    "Invoice",
    "Datum",
    "due",
    " ",
    "\n",
    "\t",
    "31",
    "02",
    "2020",
    "0000",
    ".",
    "/",
    "-",
    ",",
    "mai",
    "to",
    "€",
]


@settings(max_examples=200, deadline=None)
@given(st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=3), max_size=40).map("".join))
def test_any_text_is_classified_without_a_future_date(suffix):
    for text in (suffix, f"{INVOICE}\n{suffix}"):
        assert (classify_text(text, TABLE, today=TODAY).document_date or TODAY) <= TODAY
