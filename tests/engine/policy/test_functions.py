"""Tests `rank()`, name series and calendar arithmetic in conditions."""

from datetime import UTC, datetime

import pytest
from dateutil.relativedelta import relativedelta
from hypothesis import given, strategies

from ebbtide.engine import decide, load_policy
from ebbtide.engine.space import date_math
from ebbtide.engine.space.ranking import get_series_key


def test_rank_within_relation(write_rules):
    records = [
        *({"id": f"a{index}", "project": "a", "size": size} for index, size in enumerate([5, 9, 9, 7, 1])),
        {"id": "two_projects", "project": ["a", "b"], "size": 2},
        {"id": "no_size", "project": "a"},
        {"id": "no_project", "size": 3},
        {"id": "collection", "kind": "collection", "project": "a", "size": 100},
        {"id": "deleted", "project": "a", "size": 100},
    ]
    events = [{"time": "2020-01-01", "resource": "deleted", "action": "delete"}]
    # Each rule exposes one rank as the number of copies.
    rules = [(f"rank(size, project) == {rank}", {"copies": rank}) for rank in range(1, 8)]
    policy = load_policy(write_rules(*rules))

    ranks = {decision.id: decision.copies for decision in decide(policy, records, events)}

    assert ranks == {"a0": 4, "a1": 1, "a2": 1, "a3": 3, "a4": 6, "two_projects": 1, "no_size": 0, "no_project": 0}


def test_rank_within_list_or_text_field(write_rules):
    policy = load_policy(write_rules(("rank(size, tags) > 1 or rank(size, owner) > 1", {"copies": 1})))
    records = [
        {"id": 0, "size": 0, "tags": "x", "owner": ""},
        {"id": 1, "size": 1, "tags": "x,y", "owner": "o"},
        {"id": 2, "size": 2, "tags": "", "owner": "o"},
        {"id": 3, "size": 3, "tags": "", "owner": ""},
    ]

    assert [decision.copies for decision in decide(policy, records)] == [1, 1, 0, 0]


@pytest.mark.parametrize(
    ("file_name", "expected_key"),
    [
        ("Sales Report 2025-03.pdf", "/a/sales report.pdf"),
        ("sales_report_March_2026 v2.pdf", "/a/sales report.pdf"),
        ("Sales report Q4 (1) final.PDF", "/a/sales report.pdf"),
        ("Marketing report.pdf", "/a/marketing report.pdf"),
        ("2024-01.pdf", ""),
    ],
)
def test_series_key_ignores_dates_and_versions(file_name, expected_key):
    assert get_series_key("/a/x", file_name) == expected_key


def test_series_key_keeps_serial_numbers():
    assert get_series_key("/a/x", "Incident report 1041.pdf") != get_series_key("/a/x", "Incident report 1042.pdf")


@pytest.mark.parametrize(
    "condition",
    [
        "end_of_year(created) + 10y < now",
        "now - end_of_year(created) > 10y",
        "now > 2026-12-31",
        "not 2026-12-31 >= now",
        "now - 2 * 5y > end_of_year(created)",
        "end_of_year(project.created) + period < now",
    ],
)
def test_retention_period_includes_its_last_day(write_rules, condition):
    policy = load_policy(write_rules((condition, {"copies": 1}), params={"period": "10 years"}))
    records = [
        {"id": "invoice", "created": "2016-01-01", "project": "p"},
        {"id": "p", "kind": "project", "created": "2016-12-31"},
    ]

    assert decide(policy, records, now="2026-12-31T23:59:59")["invoice"].copies == 0
    assert decide(policy, records, now="2027-01-01")["invoice"].copies == 1


@given(
    start=strategies.datetimes(datetime(1900, 1, 1), datetime(2200, 1, 1), timezones=strategies.just(UTC)),
    months=strategies.integers(-600, 600),
)
def test_add_months_matches_dateutil(start, months):
    expected_timestamp = (start + relativedelta(months=months)).timestamp()

    assert date_math.add_months(start.timestamp(), months) == pytest.approx(expected_timestamp, abs=1e-3)
