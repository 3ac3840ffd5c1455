"""Tests the locations, messages and hints of the errors in invalid rule sets."""

import pytest

from ebbtide.engine import BadInput, FaultyFile, load_policy


@pytest.mark.parametrize(
    ("condition", "expected_underlined_text", "expected_fragment"),
    [
        ('kind == "email" and autor.role == "boss"', "autor", "did you mean 'author'?"),
        ("bouyancy < 0.2", "bouyancy", "did you mean 'buoyancy'?"),
        ('category == "bronce"', '"bronce"', "did you mean 'bronze'?"),
        ("type == invoice", "invoice", 'write "invoice"'),
        ("idle > 90", "90", "as in 90d"),
        ("idle > 6m", "6m", "unknown unit 'm'"),
        ("size > 90d", "90d", "cannot compare a size with a duration"),
        ("created > 2020-13-01", "2020-13-01", "not a date"),
        ('kind = "file"', "=", "compare with '=='"),
        ("size > 1 AND size < 9", "AND", "lower case"),
        ("size", "size", "is not a condition"),
        ("(size > 1", "1", "closing bracket"),
        ('sinse("closed") > 1d', "sinse", "did you mean 'since'?"),
        ("any(size, true)", "size", "not a relation"),
        ('tags == "x"', "==", "in tags"),
        ("this.harm > 1", "this", "only a meta-rule"),
        ('__import__("os")', "__import__", "unknown function"),
    ],
)
def test_invalid_condition_is_underlined(write_file, condition, expected_underlined_text, expected_fragment):
    rule_set_text = f"name: office\nrules:\n  - name: one\n    when: {condition}\n    then: {{action: trash}}\n"
    path = write_file("office.yaml", rule_set_text)

    with pytest.raises(FaultyFile) as exc_info:
        load_policy(path)

    heading, source_line, caret_line = str(exc_info.value).splitlines()
    start = caret_line.index("^")
    end = caret_line.rindex("^") + 1
    assert heading.startswith(f"{path}:4:{start + 1}: ")
    assert source_line[start:end] == expected_underlined_text
    assert expected_fragment in heading + caret_line


@pytest.mark.parametrize(
    ("body", "expected_line", "expected_fragment"),
    [
        ("rules:\n- name: a\n  wen: true\n  then: {action: keep}", 4, "did you mean 'when'?"),
        ("rules:\n- name: a\n  when: true\n  then: {action: delete}", 5, "choose from archive"),
        ("rules:\n- name: a\n  when:\n  then: {action: trash}", 4, "'when' is empty"),
        ("rules:\n- name: a\n  when: ' '\n  then: {action: trash}", 4, "the condition is empty"),
        ("rules:\n- name: a\n  when: true\n  when: false\n  then: {action: trash}", 5, "duplicate key"),
        (
            "rules:\n- {name: a, when: true, then: {mark: m}}\n- {name: a, when: true, then: {mark: m}}",
            4,
            "duplicate name",
        ),
        (
            "rules:\n- name: a\n  when: >\n    size > 1\n    and nme == 'x'\n  then: {mark: m}",
            6,
            "did you mean 'name'?",
        ),
        ('rules:\n- name: a\n  when: "x" in tags\n  then: {mark: m}', 4, "single quotes"),
        ("rules:\n- name: a\n  when: ! has(tags)\n  then: {action: trash}", 4, "write 'not'"),
        ("rules:\n- {name: a, when: true, then: {}}", 3, "at least one"),
        ("rules:\n- {name: a, when: true, then: {copies: -1}}", 3, "whole number"),
        ("rules:\n- {name: a, when: true, then: {mark: size}}", 3, "is already defined"),
        ("rules:\n- {name: a, about: person, when: true, then: {action: trash}}", 3, "can only be marked"),
        (
            "rules:\n- {name: a, when: not y, then: {mark: x}}\n- {name: b, when: x, then: {mark: y}}",
            3,
            "x needs y (rule a), y needs x (rule b)",
        ),
        ("rules:\n- {name: a, when: category == 'gold', then: {category: silver}}", 3, "a cycle through a slot"),
        ("rules:\n- name: a\n  when: count(links_to, m) < 1\n  then: {mark: m}", 3, "a cycle through 'not'"),
        ("params:\n  p: [*.tmp]", 3, "single quotes"),
        ("params: &loop\n  p: *loop", 2, "nested deeper"),
        ("layer: organization", 2, "did you mean 'organisation'?"),
    ],
)
def test_invalid_rule_set_reports_line(write_file, body, expected_line, expected_fragment):
    with pytest.raises(FaultyFile) as exc_info:
        load_policy(write_file("r.yaml", f"name: r\n{body}\n"))

    messages = [str(problem) for problem in exc_info.value.problems if problem.location.line == expected_line]
    assert any(expected_fragment in message for message in messages), exc_info.value


def test_semicolon_in_name_does_not_split_message(write_rules):
    with pytest.raises(FaultyFile) as exc_info:
        load_policy(write_rules(("true", {"mark": "a; b"})))

    [problem] = exc_info.value.problems
    assert problem.message == "'a; b' cannot be read in a condition"
    assert problem.hint == "use letters, digits and _, as in 'a_b'"


@pytest.mark.parametrize(
    "body",
    [
        "params: " + "[" * 5000 + "]" * 5000,
        "params:\n  a0: &a0 [x, x]\n"
        + "".join(f"  a{depth + 1}: &a{depth + 1} [{f'*a{depth}, ' * 9}]\n" for depth in range(12)),
        "rules: [{name: a, when: " + "not " * 5000 + "true, then: {mark: m}}]",
        "#" * 3_000_000,
    ],
    ids=["nesting", "aliases", "condition", "size"],
)
def test_input_over_limit_is_rejected(write_file, body):
    with pytest.raises(BadInput, match=r"limit|more than"):
        load_policy(write_file("r.yaml", f"name: r\n{body}\n"))
