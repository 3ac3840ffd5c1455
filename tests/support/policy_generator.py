"""Generates random things, conditions and rule sets in the format that `ReferenceEvaluator` takes.

Every `rng` parameter is a `random.Random`.
"""

import json

from support.filesystem import SECONDS_PER_DAY
from support.reference_evaluator import (
    COMPARISON_OPERATORS,
    LAYERS,
    META_RULE_PREDICATES,
    SLOT_DEFAULTS,
    VALUES_BY_SLOT,
    format_condition,
)

NOW = 1_800_000_000
DOCUMENT_COUNT = 14
STRATA = [("a", "b"), "category", ("c", "d"), "visibility", "copies", "action"]  # a tuple holds recursive marks

_PERSON_COUNT = 3
_COLLECTION_COUNT = 3
_RELATIONS = ["author", "part_of", "members", "links_to", "linked_from"]
_CUSTOM_FIELD_TYPES = {"score": "number", "reviewed": "boolean"}
_FIELD_PRESENCE_PROBABILITY = 0.8
_EARLY_LEAF_PROBABILITY = 0.2
_MAX_CONDITION_DEPTH = 3


def generate_closed_events(rng, records):
    """Return a recent `closed` event for every second item of `records`."""
    return [
        {"time": NOW - rng.randrange(4) * SECONDS_PER_DAY, "resource": record["id"], "action": "closed"}
        for record in records[::2]
    ]


def generate_records(rng):
    """Return records for documents, people and collections, with random fields of which some are missing."""
    document_ids = [f"d{index}" for index in range(DOCUMENT_COUNT)]
    person_ids = [f"u{index}" for index in range(_PERSON_COUNT)]
    collection_ids = [f"c{index}" for index in range(_COLLECTION_COUNT)]
    records = [{"id": id_, "kind": rng.choice(["file", "email"])} for id_ in document_ids]
    records += [{"id": id_, "kind": "person"} for id_ in person_ids]
    records += [{"id": id_, "kind": "collection"} for id_ in collection_ids]
    for record in records:
        fields = {
            "size": rng.randrange(5),
            "score": rng.randrange(4),
            "reviewed": rng.random() < 0.5,
            "type": rng.choice(["memo", "Memo", "photo"]),
            "tags": rng.sample("xyz", rng.randrange(3)),
            "author": rng.sample(person_ids, rng.randrange(3)),
            "part_of": rng.sample(collection_ids, rng.randrange(2)),
            "links_to": rng.sample(document_ids, rng.randrange(3)),
        }
        record.update({name: value for name, value in fields.items() if rng.random() < _FIELD_PRESENCE_PROBABILITY})
    return records


def generate_rule_sets(rng):
    """Return one to three rule sets whose rules can be evaluated in the order of `STRATA`."""
    rule_sets = [
        {
            "name": f"set{index}",
            "layer": rng.choice(LAYERS),
            "rules": [],
            "meta": rng.sample(list(META_RULE_PREDICATES), rng.randrange(3)),
        }
        for index in range(rng.randint(1, 3))
    ]
    # The compiler rejects a mark that the legal layer sets and moves documents by, if another layer also sets it.
    non_legal_rule_sets = [rule_set for rule_set in rule_sets if rule_set["layer"] != "legal"]
    resolved_names = []
    for stratum in STRATA:
        subject_kinds = ["document"] * 5 + ["email", "collection"]
        if stratum in SLOT_DEFAULTS:
            recursive_marks = ()
            effects = _generate_slot_effects(rng, stratum)
            eligible_rule_sets = rule_sets
        else:
            recursive_marks = stratum
            effects = [{"mark": mark} for mark in recursive_marks * 2]
            eligible_rule_sets = non_legal_rule_sets or rule_sets
            subject_kinds.append("person")
        for effect in effects:
            subject_kind = rng.choice(subject_kinds)
            rules = rng.choice(eligible_rule_sets)["rules"]
            rule = {
                "name": f"r{len(rules)}",
                "about": subject_kind,
                "when": _generate_condition(rng, resolved_names, recursive_marks, _MAX_CONDITION_DEPTH),
                "then": effect,
                "priority": rng.randrange(3),
            }
            rules.append(rule)
        resolved_names += recursive_marks or [stratum]
    return rule_sets


def serialize_rule_set(rule_set, rng):
    """Return the text of a rule set file for `rule_set`, with its rules in random order."""
    shuffled_rules = rng.sample(rule_set["rules"], len(rule_set["rules"]))
    rules = [rule | {"when": format_condition(rule["when"])} for rule in shuffled_rules]
    meta_rules = [{"name": f"m{index}", "prefer": condition} for index, condition in enumerate(rule_set["meta"])]
    return json.dumps(rule_set | {"rules": rules, "meta": meta_rules, "fields": _CUSTOM_FIELD_TYPES})


def _generate_slot_effects(rng, slot):
    values = VALUES_BY_SLOT.get(slot, [1, 2, 3])
    effects = [{slot: rng.choice(values)} for _ in range(rng.randint(1, 5))]
    should_forbid = rng.randrange(2) == 1
    if should_forbid and slot == "action":
        effects.append({"forbid": rng.choice(values[1:])})
    return effects


def _generate_condition(rng, resolved_names, recursive_marks, max_depth):
    """Return a random condition.

    Args:
        rng: The random number generator.
        resolved_names: The marks and slots of earlier strata, which the condition may read anywhere.
        recursive_marks: The marks of the current stratum, which the condition may read only monotonically.
        max_depth: The maximum nesting depth.
    """

    def generate_operand(is_monotone=True):
        return _generate_condition(rng, resolved_names, recursive_marks if is_monotone else (), max_depth - 1)

    comparator = rng.choice(list(COMPARISON_OPERATORS))
    relation = rng.choice(_RELATIONS)
    leaves = _generate_leaves(rng, resolved_names, recursive_marks, comparator, relation)
    if max_depth == 0 or rng.random() < _EARLY_LEAF_PROBABILITY:
        return rng.choice(leaves)
    match rng.choice(["and", "or", "or", "not", "any", "all", "count"]):
        case "not":
            return "not", generate_operand(is_monotone=False)
        case "count":
            operand = generate_operand(is_monotone=comparator in (">", ">="))
            return "count", relation, operand, comparator, rng.randrange(3)
        case ("any" | "all") as quantifier:
            return quantifier, relation, generate_operand()
        case keyword:
            return keyword, generate_operand(), generate_operand()


def _generate_leaves(rng, resolved_names, recursive_marks, comparator, relation):
    """Return conditions without nested operands to choose from. Repeated entries are chosen more often."""
    equality_comparator = rng.choice(["==", "!="])
    readable_marks = [name for name in [*resolved_names, *recursive_marks * 2] if name not in SLOT_DEFAULTS]
    readable_slots = [name for name in resolved_names if name in VALUES_BY_SLOT]
    dottable_leaves = [
        ("number", rng.choice(["size", "score"]), comparator, rng.randrange(4)),
        ("text", "type", equality_comparator, rng.choice(["memo", "photo", ""])),
        ("flag", "reviewed"),
        *(("mark", mark) for mark in readable_marks),
        *(("slot", slot, equality_comparator, rng.choice(VALUES_BY_SLOT[slot])) for slot in readable_slots),
    ]
    return [
        *dottable_leaves,
        ("dotted", relation, rng.choice(dottable_leaves)),
        ("dotted", relation, rng.choice(dottable_leaves)),
        ("sum", comparator, rng.randrange(8)),
        ("like", rng.choice(["m*", "*O", "p?oto"])),
        ("tag", rng.choice("xyz")),
        ("has", rng.choice(["size", "type", "tags", "author", "reviewed"])),
        ("since", comparator, rng.randrange(1, 4)),
        ("larger_member", relation),
    ]
