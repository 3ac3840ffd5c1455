"""Tests how an override file amends the content table."""

import pickle
import re
import textwrap

import pytest

from ebbtide.adapters.content.classification import Verdict, classify_text, load_content_table
from ebbtide.engine.errors import BadInput, FaultyFile
from ebbtide.engine.settings import TABLES_DIRECTORY

PERMIT = "Building permit\nPermit no 4471\nParcel 12\nIssued 3 May 2020"
SWEDISH_INVOICE = "Faktura\nFörfallodag 2020-05-03\nAtt betala 120,00"


@pytest.fixture
def load_override(tmp_path):
    def write_and_load(text):
        path = tmp_path / "content.yaml"
        path.write_text(text)
        return load_content_table(path)

    return write_and_load


def test_example_in_the_header_adds_phrases_and_a_type(load_override):
    header = (TABLES_DIRECTORY / "content.yaml").read_text().split("\n\n")[0]
    table = load_override(textwrap.dedent(re.sub(r"(?m)^#", "", header[header.index("#   records:") :])))
    assert [classify_text(text, load_content_table()).document_type for text in (PERMIT, SWEDISH_INVOICE)] == ["", ""]
    assert [classify_text(text, table).document_type for text in (PERMIT, SWEDISH_INVOICE)] == ["permit", "invoice"]
    assert classify_text("Invoice\nTotal 12.00\nVAT 2.00", table).document_type == "invoice"


def test_removed_phrase_no_longer_counts(load_override):
    text = "Bill\nTotal 12.00"
    assert classify_text(text, load_content_table()).verdict is Verdict.RECORD
    assert classify_text(text, load_override("records: {invoice: {remove: [Bill]}}")).verdict is Verdict.SILENT


def test_checksum_follows_the_override(load_override):
    tables = [load_content_table(), load_override("placeholders: [namn]"), load_override("placeholders: [navn]")]
    assert len({table.checksum for table in tables}) == 3
    assert load_override("placeholders: [namn]").checksum == tables[1].checksum


def test_compiled_table_can_be_pickled(load_override):
    table = load_override("records: {invoice: {titles: [faktura], fields: [att betala]}}")
    expected = classify_text(SWEDISH_INVOICE, table)
    assert classify_text(SWEDISH_INVOICE, pickle.loads(pickle.dumps(table))) == expected


@pytest.mark.parametrize(
    ("entry", "expected_text"),
    [
        ("invoice: {title: [faktura]}", "titles"),
        ("invoice: {structure: [amount]}", "amounts"),
        ("invoice: {titles: ['faktura (nr']}", "faktura (nr"),
        ("invoice: {titles: ['fak*tura']}", "fak*tura"),
        ("invoice: {titles: [счёт]}", "счёт"),
        ("invoice: {titles: ['" + "(ab|cd)" * 40 + "']}", "combinations"),
        ("invoice: {remove: [faktura]}", "faktura"),
        ("invoice: {resembles: [manaul]}", "manual"),
        ("manual: {titles: [handbok]}", "non_records"),
    ],
)
def test_invalid_entry_is_reported_with_its_line(load_override, entry, expected_text):
    with pytest.raises(FaultyFile) as error:
        load_override(f"records:\n  {entry}")
    assert "content.yaml:2:" in str(error.value)
    assert expected_text in str(error.value)


def test_missing_override_is_bad_input(tmp_path):
    with pytest.raises(BadInput, match=r"absent\.yaml"):
        load_content_table(tmp_path / "absent.yaml")
