"""Tests the conditions of rules on the field `text` of files."""

import pytest
from support.document_files import build_pdf
from support.record_texts import CONTRACT, MANUAL

from ebbtide.engine.store import contents


@pytest.fixture
def plan_truths(document_tree):
    """Return a function that gives the truth of a condition for each file: True, False, or None if it is unknown."""
    document_tree.create_file("Contractor", content=b"no format")
    document_tree.create_file("contract.pdf", content=build_pdf(CONTRACT))
    document_tree.create_file("manual.pdf", content=build_pdf(MANUAL))
    document_tree.create_file("broken.pdf", content=b"%PDF-1.7 and nothing else")
    document_tree.create_file("passwords.txt", content=CONTRACT.encode())

    def evaluate_condition(condition):
        decisions = document_tree.plan_with_rules((condition, {"copies": 1}), (f"not ({condition})", {"copies": 2}))
        return {name: (None, True, False)[decision["copies"]] for name, decision in decisions.items()}

    return evaluate_condition


@pytest.mark.parametrize(
    ("condition", "expected_for_contract", "expected_for_manual"),
    [
        ('"Contractor" in text', True, False),
        ('"upon written notice" in text', True, False),  # spans two lines
        ('text like ["*user MANUAL*", "*xylophone*"]', False, True),
        ("has(text)", True, True),
        ("type in text", False, True),
    ],
)
def test_condition_is_unknown_without_text(plan_truths, condition, expected_for_contract, expected_for_manual):
    assert plan_truths(condition) == {
        "contract.pdf": expected_for_contract,
        "manual.pdf": expected_for_manual,
        "Contractor": False,
        "broken.pdf": None,
        "passwords.txt": None,
    }


def test_each_text_is_tested_once(plan_truths, monkeypatch):
    expected_truths = plan_truths('"Contractor" in text')
    monkeypatch.delattr(contents, "load_texts")

    assert plan_truths('"Contractor" in text') == expected_truths


def test_condition_is_unknown_once_the_budget_is_spent(plan_truths, exhaust_read_budget):
    plan_truths("has(text)")
    exhaust_read_budget()

    assert plan_truths('"Contractor" in text')["contract.pdf"] is None


def test_explain_and_hold_read_text(plan_truths, document_tree, cli):
    plan_truths('"Contractor" in text')

    assert '"Contractor" in text is true' in document_tree.explain_file("contract.pdf")
    cli("hold", "add", "--when", '"Troubleshooting" in text')
    decisions = document_tree.plan_with_rules(('ext == "pdf"', "archive"))
    assert [name for name, decision in decisions.items() if decision["action"] == "archive"] == ["contract.pdf"]


def test_rule_tools_accept_undeclared_text(plan_truths, document_tree, cli, write_rules):
    plan_truths("has(text)")
    rule_test = {"name": "t", "given": [{"id": "a", "text": "the Contractor"}], "expect": {"a": {"copies": 3}}}
    rules_path = write_rules(('"Contractor" in text', {"copies": 3}), name="contractors", tests=[rule_test])

    cli("rules", "check", rules_path)
    cli("rules", "test", rules_path)
    assert str(document_tree / "contract.pdf") in cli("rules", "diff", rules_path, "--json").stdout


def test_absence_from_a_partly_read_document_is_unknown(document_tree, plan_truths):
    document_tree.create_file("long.pdf", content=build_pdf("First page", *["Another page"] * 200, "Contractor"))
    document_tree.create_file("letter.pages", content=b"an unsupported format")
    document_tree.create_file("download.pdf", content=b"not a PDF")
    truths = plan_truths('"Contractor" in text')
    assert [truths[name] for name in ("long.pdf", "letter.pages", "download.pdf")] == [None, None, None]
    assert plan_truths('"First page" in text')["long.pdf"] is True
