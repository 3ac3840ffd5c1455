"""Measures how evaluation and `rules check` scale with large rule sets."""

import argparse
import json
import random
from pathlib import Path

from timing import Measurement, create_scratch_directory, run_ebbtide

_DOCUMENT_TYPES = [f"type{index}" for index in range(40)]
_VALUES_BY_SLOT: dict[str, list] = {
    "category": ["gold", "silver", "bronze"],
    "visibility": ["pin", "fade-out", "hide"],
    "action": ["keep", "archive", "trash"],
    "copies": [1, 2],
    "forbid": ["trash"],
}
_PERSON_COUNT = 200
_PROJECT_COUNT = 500
_PROJECT_STATUSES = ("active", "closed")
_ROLE_COUNT = 5
_MARK_COUNT = 10
_MARK_RULE_COUNT = 20  # The first rules set the marks, and only the later rules test them.


def generate_rule(rng: random.Random, index: int, priority_count: int) -> dict:
    """Return a rule that matches a few percent of the documents."""
    is_mark_rule = index < _MARK_RULE_COUNT
    candidate_conditions = [
        f"size > {rng.randrange(1, 99)}MB",
        f"idle > {rng.randrange(1, 2000)}d",
        f"preservation_value < {rng.random():.3f}",
        f'author.role == "role{rng.randrange(_ROLE_COUNT)}"',
        f'all(project, status == "{rng.choice(_PROJECT_STATUSES)}")',
        f'name like "*{rng.randrange(10)}.pdf"',
        f'events("view", {rng.randrange(1, 400)}d) == 0',
        "buoyancy < 0.5" if is_mark_rule else f"mark{rng.randrange(_MARK_COUNT)}",
    ]
    slot = rng.choice(list(_VALUES_BY_SLOT))
    type_condition = f"type in {json.dumps(rng.sample(_DOCUMENT_TYPES, 3))}"
    conditions = [type_condition, *rng.sample(candidate_conditions, 2)]
    effect = {"mark": f"mark{index % _MARK_COUNT}"} if is_mark_rule else {slot: rng.choice(_VALUES_BY_SLOT[slot])}
    return {
        "name": f"rule{index}",
        "when": " and ".join(conditions),
        "then": effect,
        "priority": rng.randrange(priority_count),
    }


def write_rules(path: Path, rule_count: int, priority_count: int) -> None:
    """Write a random rule set with thresholds, lists, globs, joins, events and marks."""
    rng = random.Random(rule_count)
    rules = [generate_rule(rng, index, priority_count) for index in range(rule_count)]
    path.write_text(json.dumps({"name": "large", "rules": rules}, indent=1))


def write_things(path: Path, document_count: int) -> None:
    """Write people, projects and `document_count` random documents as JSON Lines."""
    rng = random.Random(document_count)
    with open(path, "w") as file:
        for index in range(_PERSON_COUNT):
            person = {"id": f"u{index}", "kind": "person", "role": f"role{index % _ROLE_COUNT}"}
            file.write(json.dumps(person) + "\n")
        for index in range(_PROJECT_COUNT):
            status = _PROJECT_STATUSES[index % len(_PROJECT_STATUSES)]
            file.write(json.dumps({"id": f"p{index}", "kind": "project", "status": status}) + "\n")
        for index in range(document_count):
            document = {
                "id": f"d{index}",
                "name": f"paper {index}.pdf",
                "type": rng.choice(_DOCUMENT_TYPES),
                "size": rng.randrange(10**8),
                "idle": f"{rng.randrange(2000)}d",
                "buoyancy": rng.random(),
                "preservation_value": rng.random(),
                "author": f"u{index % _PERSON_COUNT}",
                "project": f"p{index % _PROJECT_COUNT}",
            }
            file.write(json.dumps(document) + "\n")


def print_measurement(label: str, measurement: Measurement) -> None:
    print(f"{label}: {measurement.seconds:.1f} s, {measurement.peak_megabytes:.0f} MB", flush=True)


def benchmark_evaluation(scratch_directory: Path, max_document_count: int) -> None:
    things_path = scratch_directory / "things.jsonl"
    rules_path = scratch_directory / "rules.yaml"
    for document_count in (max_document_count // 10, max_document_count):
        write_things(things_path, document_count)
        for rule_count in (100, 1000):
            write_rules(rules_path, rule_count, priority_count=1000)
            decide = run_ebbtide(scratch_directory, "decide", rules_path, things_path, "--json")
            print_measurement(f"decide --json, {rule_count:,} rules on {document_count:,} documents", decide)
        print_measurement("  without --json", run_ebbtide(scratch_directory, "decide", rules_path, things_path))
    run_ebbtide(scratch_directory, "import", things_path)
    plan = run_ebbtide(scratch_directory, "plan", "--json", "--rules", rules_path)
    print_measurement("  plan --json from the store", plan)


def benchmark_mark_propagation(scratch_directory: Path) -> None:
    """Time a recursive rule that propagates a mark along a chain of links."""
    rules = [
        {"name": "spread", "when": 'id == "d0" or any(links_to, reached)', "then": {"mark": "reached"}},
        {"name": "gold", "when": "reached", "then": {"category": "gold"}},
    ]
    rules_path = scratch_directory / "rules.yaml"
    rules_path.write_text(json.dumps({"name": "chain", "rules": rules}))
    links_path = scratch_directory / "links.csv"
    stdout_path = scratch_directory / "stdout"
    for link_count in (10_000, 100_000):
        links_path.write_text("source,target\n" + "".join(f"d{index + 1},d{index}\n" for index in range(link_count)))
        decide = run_ebbtide(scratch_directory, "decide", rules_path, links_path, "--json", stdout_path=stdout_path)
        print_measurement(f"a mark along {link_count:,} links", decide)
        assert stdout_path.read_text().count('"category":"gold"') == link_count + 1


def benchmark_rule_check(scratch_directory: Path, rule_count: int, priority_count: int) -> None:
    rules_path = scratch_directory / "rules.yaml"
    write_rules(rules_path, rule_count, priority_count)
    stdout_path = scratch_directory / "stdout"
    # Findings can cause a non-zero exit status.
    check = run_ebbtide(scratch_directory, "rules", "check", rules_path, "--json", stdout_path=stdout_path, check=False)
    finding_count = stdout_path.read_text().count("\n")
    label = f"rules check, {rule_count:,} rules of {priority_count:,} priorities ({finding_count} findings)"
    print_measurement(label, check)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("document_count", nargs="?", type=int, default=1_000_000)
    arguments = parser.parse_args()

    with create_scratch_directory() as scratch_directory:
        benchmark_evaluation(scratch_directory, arguments.document_count)
        benchmark_mark_propagation(scratch_directory)
        benchmark_rule_check(scratch_directory, rule_count=200, priority_count=1)
        benchmark_rule_check(scratch_directory, rule_count=200, priority_count=1000)
        benchmark_rule_check(scratch_directory, rule_count=1000, priority_count=1000)


if __name__ == "__main__":
    main()
