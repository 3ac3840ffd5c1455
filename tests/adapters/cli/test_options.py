"""Tests what all commands share: option parsing, exit statuses and the protection of existing files."""

import pytest

from ebbtide.adapters.cli.commands.posts import POST_METHODS
from ebbtide.adapters.posts.summary import SUMMARY_METHOD_TITLES


@pytest.mark.parametrize(
    ("command_line", "expected_message"),
    [
        *((f"{command} --limit 0", "--limit takes a whole number from 1") for command in ("plan", "find a", "audit")),
        ("rate --rounds -1", "--rounds takes a whole number"),
        ("backtest --budget 200%", "--budget takes a percentage"),
        ("posts summary --top 150%", "--top takes a percentage"),
        ("apply --up-to 5", "--up-to takes a percentage"),
        ("backtest --window 90", "--window takes a period"),
        ("plan --free 50", "--free takes a size"),
        ("plan --at x", "--at takes a date"),
        ("plan --at 03/04/2025", "could be day/month"),
        ("backtest --chart a.png", "must end in .svg"),
        ("backtest --chart nowhere/a.svg", "nowhere: no such directory"),
        ("label a.txt golden", "did you mean 'gold'"),
        ("history nothing", "unknown id"),
        ("photos --json", "missing command"),
        ("pln", "did you mean 'plan'?"),
        ("rules chek", "did you mean 'check'?"),
        ("plan --stratgy focused", "did you mean '--strategy'?"),
        ("plan --category gld", "did you mean 'gold'?"),
        ("explain", "missing argument ID"),
        ("apply --yes --no", "--no cannot be combined with --yes"),
        ("plan --all --list", "no option but --json"),
        ("plan --steps --list", "--steps cannot be combined"),
        ("rules diff a b c", "one or two arguments"),
        ("plan /no/such/folder", "no such file or directory"),
        ("plan --strategy focussed", "did you mean 'focused'?"),
        ("plan --model weibul", "did you mean 'weibull'?"),
        ("plan --scenario desk", "did you mean 'desktop'?"),
        ("plan --space defualt", "did you mean 'default'?"),
        ("rules history mine --space defualt", "did you mean 'default'?"),
        ("rules list --space defualt", "did you mean 'default'?"),
        ("plan --rules missing.yaml", "No such file"),
        ("explain nothing", "unknown id"),
        ("import missing.csv", "No such file"),
        ("sources add floder /tmp", "did you mean 'folder'?"),
        ("sources remove /tmp", "is not a source"),
        ("spaces add ../up", "invalid space name"),
        *((f"photos select . --top {top}", "--top takes a percentage") for top in ("0", "150%", "1.5", "many", "nan")),
    ],
)
def test_bad_input_prints_one_error_line(cli, command_line, expected_message):
    result = cli(*command_line.split(), expect=2)
    assert expected_message in result.stderr
    assert result.stderr.count("\n") == 1
    assert not result.stdout


@pytest.mark.parametrize(
    "command_line",
    ["--json --space work rules list", "rules --json --space work list", "rules list --json --space work"],
)
def test_common_options_are_accepted_at_every_level(cli, command_line):
    cli("spaces", "add", "work", "--scenario", "professional")
    assert cli(*command_line.split()).records[0]["for"] == "scenario professional"


def test_unused_space_option_prints_a_warning(cli):
    assert "no effect" in cli("spaces", "list", "--space", "work").stderr
    assert "no effect" not in cli("sources", "list", "--space", "default").stderr


def test_post_method_choices_match_the_implementation():
    assert tuple(SUMMARY_METHOD_TITLES) == POST_METHODS


@pytest.mark.parametrize("command_line", ["export", "backtest --chart", "posts summary --html", "posts rate --export"])
def test_output_does_not_overwrite_a_user_file(document_tree, command_line):
    if command_line == "export":
        pytest.importorskip("pyoxigraph")
    user_file = document_tree.create_file(
        "drawing.svg", content=b'<svg xmlns="http://www.w3.org/2000/svg" width="1"></svg>'
    )
    expected_snapshot = document_tree.take_snapshot()
    assert "choose another name" in document_tree.cli(*command_line.split(), user_file, expect=2).stderr
    assert document_tree.take_snapshot() == expected_snapshot


@pytest.mark.parametrize("file_name", ["out.ttl", "out.trig", "out.rdf", "out.nt"])
def test_export_overwrites_an_earlier_export(document_tree, file_name):
    pytest.importorskip("pyoxigraph")
    output_path = document_tree.home_directory / file_name
    document_tree.cli("export", output_path)
    document_tree.create_file("later.txt")
    document_tree.create_plan()
    document_tree.cli("export", output_path)
    assert "later.txt" in output_path.read_text()


def test_export_to_stdout_rejects_json(cli):
    pytest.importorskip("pyoxigraph")
    assert "both RDF and JSON" in cli("export", "--json", expect=2).stderr
