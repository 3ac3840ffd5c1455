"""Tests which date of a document is taken for its own."""

from datetime import date

import pytest

from ebbtide.adapters.content.classification import classify_text, load_content_table

ENGLISH_INVOICE = (
    "INVOICE\n{}\nQty Unit price\nSubtotal 10.00\nVAT 2.00\nTotal 12.00\nThank you for the order of this item"
)
GERMAN_INVOICE = "RECHNUNG\n{}\nMenge Einzelpreis\nMwSt 2,00\nSumme 12,00\nWir danken für die Bestellung"


def get_date(text):
    document_date = classify_text(text, load_content_table(), today=date(2024, 6, 30)).document_date
    return document_date and document_date.isoformat()


@pytest.mark.parametrize(
    "spelling",
    [
        "2021-03-21",
        "21.03.2021",
        "21. 3. 2021",
        "21.03.21",
        "3/21/21",
        "21-03-2021",
        "March 21st, 2021",
        "Sunday, Mar. 21, 2021",
        "the 21st day of March, 2021",
        "21-MAR-21",
        "21Mar2021",
        "21. März 2021",
        "21. Maerz 2021",
        "21 mars 2021",
        "21 de marzo de 2021",
        "21 maart 2021",
    ],
)
def test_spelling_is_parsed(spelling):
    assert get_date(ENGLISH_INVOICE.format(f"Invoice date: {spelling}")) == "2021-03-21"


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        pytest.param("Due date: 20 May 2021\nDate: 20 April 2021", "2021-04-20", id="due-date"),
        pytest.param("Invoice date   Due date\n20 April 2021   20 May 2021", "2021-04-20", id="column-headers"),
        pytest.param("Order date: 1 April 2021\nInvoice date: 20 April 2021", "2021-04-20", id="order-date"),
        pytest.param("Period 1 March 2021 to 31 March 2021", "2021-03-31", id="period"),
        pytest.param("1 May 2021 to 31 May 2021\nYork, 20 April 2021  Signature", "2021-04-20", id="dateline-caption"),
        pytest.param("20 April 2021\nYour cover ends on 2 May 2021.", "2021-04-20", id="renewal-date"),
        pytest.param("Ann Lee, born in York on 20 April 1961", None, id="place-of-birth"),
        pytest.param("York YO24 3AB\n20 April 2021", "2021-04-20", id="after-postcode"),
        pytest.param("Date of birth: 20 April 1961", None, id="birth-date"),
        pytest.param("Exempt under the Act of 20 April 1994", None, id="cited-law"),
        pytest.param("Cleaning 20 April 2021 5.00\nCleaning 27 April 2021 5.00", None, id="no-label"),
        pytest.param("Invoice date: 1 July 2024\nOrder date: 1 June 2024", None, id="future"),
        pytest.param("Invoice date: 30 February 2021", None, id="impossible"),
        pytest.param("Software 2.6.18, host 10.11.12.13", None, id="version-and-address"),
        pytest.param("Date: 03/04/2021", "2021-04-03", id="later-of-two-orders"),
        pytest.param("Date: 04/03/2021", "2021-04-03", id="later-of-two-orders-reversed"),
        pytest.param("Date: 04/03/2021\nDue: 18/03/2021", "2021-03-04", id="day-first-by-another-date"),
        pytest.param("Date: 03/04/2021\nDue: 03/18/2021", "2021-03-04", id="month-first-by-another-date"),
        pytest.param("Date: 03/11/2024", "2024-03-11", id="later-order-is-in-the-future"),
    ],
)
def test_own_date_is_selected(lines, expected):
    assert get_date(ENGLISH_INVOICE.format(lines)) == expected


def test_german_date_begins_with_the_day():
    assert get_date(GERMAN_INVOICE.format("Datum 04/03/2021")) == "2021-03-04"


def test_unknown_type_needs_a_date_of_issue_or_a_dateline():
    assert get_date("We went to the sea.\n20 April 2021") is None
    assert get_date("Fishing permit, issued on 20 April 2021") == "2021-04-20"
    assert get_date("Kiel, den 20.04.2021\nSehr geehrte Frau Roth,\nanbei die Fotos.") == "2021-04-20"


def test_label_can_follow_the_date():
    assert get_date(GERMAN_INVOICE.format("am 11.03.2021 beschlossen: Die am 05.06.2009 erteilte")) == "2021-03-11"


def test_cited_issue_date_yields_to_a_much_later_date_of_the_document():
    text = ENGLISH_INVOICE.format("Original invoice date: 14 March 2009\nDate: 2 December 2020")
    assert get_date(text) == "2020-12-02"
