"""Implements the retention rule set for zen-engine and for CLIPS.

Usage: peers.py zen|clips RECORDS_JSONL

rules.py times this script as an entire process, so it imports only the selected engine, and not argparse.
"""

import json
import sys
from collections.abc import Iterator

# The ID, the category and the action of a document.
type Decision = tuple[str, str, str]

_HAS_LOW_BUOYANCY = "buoyancy < 0.2"
_IS_BRONZE = "preservation_value < 0.5"
_IS_GOLD = "preservation_value >= 0.8"
_IS_SILVER = "preservation_value >= 0.5 and preservation_value < 0.8"
_SHOULD_KEEP = (
    "(type == 'mail' and role == 'boss') or role == 'legal' or status == 'hold'"
    f" or buoyancy >= 0.7 or (type == 'photo' and {_IS_SILVER})"
)
_SHOULD_ARCHIVE = f"status == 'closed' or ({_HAS_LOW_BUOYANCY} and ({_IS_GOLD} or size > 50000000))"
_SHOULD_TRASH = f"({_HAS_LOW_BUOYANCY} and {_IS_BRONZE} and age_days > 365) or (type == 'tmp' and age_days > 30)"

# A single expression node is the fastest form for zen-engine, so chaining and conflicts are resolved manually.
_ZEN_EXPRESSIONS = {
    "category": f"{_IS_GOLD} ? 'gold' : {_IS_BRONZE} ? 'bronze' : 'silver'",
    "action": f"({_SHOULD_KEEP}) ? 'keep' : ({_SHOULD_ARCHIVE}) ? 'archive' : ({_SHOULD_TRASH}) ? 'trash' : 'keep'",
}
_ZEN_GRAPH = {
    "nodes": [
        {"id": "in", "name": "in", "type": "inputNode"},
        {
            "id": "rules",
            "name": "rules",
            "type": "expressionNode",
            "content": {
                "expressions": [{"id": key, "key": key, "value": value} for key, value in _ZEN_EXPRESSIONS.items()]
            },
        },
        {"id": "out", "name": "out", "type": "outputNode"},
    ],
    "edges": [{"id": "1", "sourceId": "in", "targetId": "rules"}, {"id": "2", "sourceId": "rules", "targetId": "out"}],
}
_CLIPS_CONSTRUCTS = [
    "(deftemplate doc (slot id) (slot type) (slot buoyancy) (slot preservation_value)"
    " (slot role) (slot status) (slot age_days) (slot size))",
    """(defrule decide
         (doc (id ?id) (type ?type) (buoyancy ?buoyancy) (preservation_value ?value)
              (role ?role) (status ?status) (age_days ?age_days) (size ?size))
       => (bind ?category (if (>= ?value 0.8) then "gold" else (if (< ?value 0.5) then "bronze" else "silver")))
          (record_decision ?id ?category
            (if (or (and (eq ?type "mail") (eq ?role "boss")) (eq ?role "legal") (eq ?status "hold")
                    (>= ?buoyancy 0.7) (and (eq ?type "photo") (eq ?category "silver")))
             then "keep" else
            (if (or (eq ?status "closed") (and (< ?buoyancy 0.2) (or (eq ?category "gold") (> ?size 50000000))))
             then "archive" else
            (if (or (and (< ?buoyancy 0.2) (eq ?category "bronze") (> ?age_days 365))
                    (and (eq ?type "tmp") (> ?age_days 30)))
             then "trash" else "keep")))))""",
]


def _iter_joined_documents(records: list[dict]) -> Iterator[dict]:
    """Yield a copy of each document with its author's role and its project's status. Only documents have no `kind`."""
    entities_by_id = {record["id"]: record for record in records if "kind" in record}
    for record in records:
        if "kind" not in record:
            author = entities_by_id[record["author"]]
            project = entities_by_id[record["project"]]
            yield record | {"role": author["role"], "status": project["status"]}


def decide_with_zen(records: list[dict]) -> list[Decision]:
    import zen

    engine = zen.ZenEngine({"loader": {"type": "static", "content": {"retention": _ZEN_GRAPH}}})
    documents = list(_iter_joined_documents(records))
    responses = engine.evaluate_batch([{"key": "retention", "context": document} for document in documents])
    results = (response["data"]["result"] for response in responses)
    return [
        (document["id"], result["category"], result["action"])
        for document, result in zip(documents, results, strict=True)
    ]


def decide_with_clips(records: list[dict]) -> list[Decision]:
    import clips

    decisions = []
    environment = clips.Environment()
    environment.define_function(lambda *decision: decisions.append(decision), name="record_decision")
    for construct in _CLIPS_CONSTRUCTS:
        environment.build(construct)
    template = environment.find_template("doc")
    for document in _iter_joined_documents(records):
        del document["author"], document["project"]  # The template has no slots for these.
        template.assert_fact(**document)
    environment.run()
    return decisions


PEER_ENGINES = {"zen": decide_with_zen, "clips": decide_with_clips}


def main() -> None:
    peer_name, records_path = sys.argv[1:]
    with open(records_path) as file:
        records = list(map(json.loads, file))
    for document_id, category, action in PEER_ENGINES[peer_name](records):
        print(json.dumps({"id": document_id, "category": category, "action": action}))


if __name__ == "__main__":
    main()
