"""A naive implementation of the rule language, against which the vectorised engine is tested.

It evaluates one thing at a time, and represents unknown as None. A condition is a tuple whose first item is its type.
`format_condition` converts it to the syntax that the engine parses.
"""

import operator
from fnmatch import fnmatchcase

VALUES_BY_SLOT = {
    "category": ["gold", "silver", "bronze"],
    "visibility": ["pin", "show", "fade-in", "fade-out", "hide"],
    "action": ["keep", "condense", "archive", "trash"],
}
SLOT_DEFAULTS = {"category": None, "visibility": "show", "action": "keep", "copies": 0}
LAYERS = ["scenario", "organisation", "group", "user", "legal"]
RELATIONS_BY_INVERSE = {"members": "part_of", "linked_from": "links_to"}
COMPARISON_OPERATORS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}
# Each function returns whether the proposal `this` wins over the proposal `other` for `document`.
META_RULE_PREDICATES = {
    "this.priority > other.priority": lambda this, other, document: this["priority"] > other["priority"],
    "this.harm < other.harm": lambda this, other, document: this["harm"] < other["harm"],
    "this.layer > other.layer": lambda this, other, document: (
        LAYERS.index(this["layer"]) > LAYERS.index(other["layer"])
    ),
    "this.priority >= other.priority": lambda this, other, document: this["priority"] >= other["priority"],
    'this.outcome == "archive"': lambda this, other, document: this["outcome"] == "archive",
    "size > 2 and this.harm > other.harm": lambda this, other, document: (
        document.get("size", 0) > 2 and this["harm"] > other["harm"]
    ),
}
SHIPPED_META_RULES = ["this.layer > other.layer", "this.priority > other.priority", "this.harm < other.harm"]


def format_condition(condition):
    match condition:
        case ("and" | "or") as keyword, left, right:
            return f"({format_condition(left)} {keyword} {format_condition(right)})"
        case "not", operand:
            return f"not {format_condition(operand)}"
        case ("any" | "all") as quantifier, relation, operand:
            return f"{quantifier}({relation}, {format_condition(operand)})"
        case "count", relation, operand, comparator, threshold:
            return f"count({relation}, {format_condition(operand)}) {comparator} {threshold}"
        case "dotted", relation, operand:
            return f"{relation}.{format_condition(operand)}"
        case "larger_member", relation:
            return f"{relation}.size > size"
    return _format_leaf(condition)


def _format_leaf(condition):
    match condition:
        case "number", field, comparator, threshold:
            return f"{field} {comparator} {threshold}"
        case "sum", comparator, threshold:
            return f"size + score * 2 {comparator} {threshold}"
        case (("text" | "slot"), field, comparator, value):
            return f'{field} {comparator} "{value}"'
        case "like", pattern:
            return f'type like "{pattern}"'
        case "tag", tag:
            return f'"{tag}" in tags'
        case "has", field:
            return f"has({field})"
        case (("mark" | "flag"), name):
            return name
        case "since", comparator, days:
            return f'since("closed") {comparator} {days}d'
    raise ValueError(f"unknown condition {condition!r}")


def _apply_not(truth):
    return None if truth is None else not truth


def _apply_or(truths):
    truths = list(truths)
    if True in truths:
        return True
    return None if None in truths else False


def _apply_and(truths):
    return _apply_not(_apply_or(map(_apply_not, truths)))


def _compare_values(left, comparator, right):
    if left is None or right is None:
        return None
    return COMPARISON_OPERATORS[comparator](left, right)


def _compare_count(member_truths, comparator, threshold):
    """Compare a count of members. The result is unknown if it depends on the members whose truth is unknown."""
    min_count = member_truths.count(True)
    max_count = min_count + member_truths.count(None)
    results = {_compare_values(count, comparator, threshold) for count in range(min_count, max_count + 1)}
    return results.pop() if len(results) == 1 else None


def _get_proposed_values(proposals):
    return {proposal["outcome"] for proposal in proposals}


class ReferenceEvaluator:
    """Decides every slot of every record when it is constructed.

    Args:
        records: The things, each a dict with an "id".
        days_since_closed: The age in days of the `closed` event, by id, for the things that have one.
        rule_sets: The rule sets, with conditions as tuples and meta-rules as keys of `META_RULE_PREDICATES`.
        strata: Slot names and tuples of marks, in a valid evaluation order.
        use_shipped_meta_rules: Whether `SHIPPED_META_RULES` are applied after those of each rule set.
    """

    def __init__(self, records, days_since_closed, rule_sets, strata, use_shipped_meta_rules):
        self.conflicting_ids = set()
        self._records_by_id = {record["id"]: record for record in records}
        self._days_since_closed = days_since_closed
        self._rule_sets = rule_sets
        self._rules = [
            rule | {"rule_set": rule_set["name"], "layer": rule_set["layer"]}
            for rule_set in rule_sets
            for rule in rule_set["rules"]
        ]
        self._global_meta_rules = SHIPPED_META_RULES if use_shipped_meta_rules else []
        self._mark_truths = {}  # keyed by (mark, id)
        self._slot_values = {}  # keyed by (slot, id)
        for stratum in strata:
            if stratum in SLOT_DEFAULTS:
                self._slot_values |= {(stratum, id_): self._resolve_slot(stratum, id_) for id_ in self._records_by_id}
            else:
                self._propagate_marks(stratum)

    def get_decision(self, id_):
        """Return the value of each slot. A thing with a conflict is neither moved nor hidden."""
        decision = {slot: self._slot_values[slot, id_] for slot in SLOT_DEFAULTS}
        if id_ in self.conflicting_ids:
            decision |= {"action": "keep", "visibility": "show"}
        return decision

    def _list_related_ids(self, id_, relation):
        if relation not in RELATIONS_BY_INVERSE:
            return self._records_by_id[id_].get(relation, [])
        forward_relation = RELATIONS_BY_INVERSE[relation]
        return [
            source_id for source_id, record in self._records_by_id.items() if id_ in record.get(forward_relation, [])
        ]

    def _evaluate_members(self, relation, condition, id_):
        return [self._evaluate_condition(condition, member_id) for member_id in self._list_related_ids(id_, relation)]

    def _evaluate_condition(self, condition, id_):
        match condition:
            case "and", *operands:
                return _apply_and(self._evaluate_condition(operand, id_) for operand in operands)
            case "or", *operands:
                return _apply_or(self._evaluate_condition(operand, id_) for operand in operands)
            case "not", operand:
                return _apply_not(self._evaluate_condition(operand, id_))
            case "dotted", relation, (leaf_type, field, "!=", value):
                any_equal = ("any", relation, (leaf_type, field, "==", value))
                return _apply_not(self._evaluate_condition(any_equal, id_))
            case (("any" | "dotted"), relation, operand):
                return _apply_or(self._evaluate_members(relation, operand, id_))
            case "all", relation, operand:
                member_truths = self._evaluate_members(relation, operand, id_)
                return bool(member_truths) and _apply_and(member_truths)
            case "count", relation, operand, comparator, threshold:
                return _compare_count(self._evaluate_members(relation, operand, id_), comparator, threshold)
            case "larger_member", relation:
                is_larger = ("number", "size", ">", self._records_by_id[id_].get("size"))
                return _apply_or(self._evaluate_members(relation, is_larger, id_))
        return self._evaluate_leaf(condition, id_)

    def _evaluate_leaf(self, condition, id_):
        record = self._records_by_id[id_]
        match condition:
            case "number", field, comparator, threshold:
                return _compare_values(record.get(field), comparator, threshold)
            case "sum", comparator, threshold:
                has_operands = "size" in record and "score" in record
                total = record["size"] + record["score"] * 2 if has_operands else None
                return _compare_values(total, comparator, threshold)
            case "text", field, comparator, value:
                return _compare_values(record.get(field, ""), comparator, value)
            case "slot", slot, comparator, value:
                return _compare_values(self._slot_values[slot, id_] or "", comparator, value)
            case "like", pattern:
                return fnmatchcase(record.get("type", "").lower(), pattern.lower())
            case "tag", tag:
                return tag in record.get("tags", [])
            case "has", field:
                return record.get(field) not in (None, "", [])
            case "flag", field:
                return record.get(field)
            case "mark", mark:
                return self._mark_truths.get((mark, id_), False)
            case "since", comparator, days:
                is_closed = id_ in self._days_since_closed
                return is_closed and _compare_values(self._days_since_closed[id_], comparator, days)
        raise ValueError(f"unknown condition {condition!r}")

    def _evaluate_rule(self, rule, id_):
        kind = self._records_by_id[id_].get("kind", "file")
        is_subject = kind == rule["about"] or (rule["about"] == "document" and kind in ("file", "email"))
        return is_subject and self._evaluate_condition(rule["when"], id_)

    def _evaluate_rule_with_inheritance(self, rule, id_):
        """Evaluate `rule` for `id_`. A rule about collections also applies to everything that they contain."""
        subject_ids = [id_]
        if rule["about"] == "collection":
            for subject_id in subject_ids:  # a breadth-first search, which extends the list as it iterates
                parent_ids = self._list_related_ids(subject_id, "part_of")
                subject_ids.extend(parent_id for parent_id in parent_ids if parent_id not in subject_ids)
        return _apply_or(self._evaluate_rule(rule, subject_id) for subject_id in subject_ids)

    def _propagate_marks(self, marks):
        """Recompute `marks` for every thing until nothing changes."""
        rules_by_mark = {mark: [rule for rule in self._rules if rule["then"].get("mark") == mark] for mark in marks}
        while True:
            new_truths = {
                (mark, id_): _apply_or(self._evaluate_rule(rule, id_) for rule in rules_by_mark[mark])
                for mark in marks
                for id_ in self._records_by_id
            }
            if new_truths.items() <= self._mark_truths.items():
                return
            self._mark_truths |= new_truths

    def _resolve_slot(self, slot, id_):
        """Return the value of `slot`, and add `id_` to `conflicting_ids` if a conflict remains."""
        proposals = [
            rule | {"outcome": rule["then"][slot]}
            for rule in self._rules
            if slot in rule["then"] and self._evaluate_rule_with_inheritance(rule, id_)
        ]
        if slot == "copies":
            return max(_get_proposed_values(proposals), default=0)
        proposals = [proposal | {"harm": VALUES_BY_SLOT[slot].index(proposal["outcome"])} for proposal in proposals]
        if slot == "action":
            proposals = self._drop_forbidden_proposals(proposals, id_)
        proposals = [proposal for proposal in proposals if proposal["layer"] == "legal"] or proposals
        for rule_set in self._rule_sets:
            rule_set_proposals = [proposal for proposal in proposals if proposal["rule_set"] == rule_set["name"]]
            other_proposals = [proposal for proposal in proposals if proposal["rule_set"] != rule_set["name"]]
            proposals = self._apply_meta_rules(rule_set_proposals, rule_set["meta"], id_) + other_proposals
        proposals = self._apply_meta_rules(proposals, self._global_meta_rules, id_)

        values = _get_proposed_values(proposals)
        if len(values) > 1:
            self.conflicting_ids.add(id_)
        return values.pop() if len(values) == 1 else SLOT_DEFAULTS[slot]

    def _drop_forbidden_proposals(self, proposals, id_):
        """Return the `proposals` that no rule forbids. A forbid also applies if its condition is unknown."""
        for rule in self._rules:
            if "forbid" in rule["then"] and self._evaluate_rule_with_inheritance(rule, id_) is not False:
                min_forbidden_harm = VALUES_BY_SLOT["action"].index(rule["then"]["forbid"])
                proposals = [proposal for proposal in proposals if proposal["harm"] < min_forbidden_harm]
        return proposals

    def _apply_meta_rules(self, proposals, meta_rules, id_):
        """Return the `proposals` that remain. A meta-rule under which every proposal loses has no effect."""
        record = self._records_by_id[id_]
        for meta_rule in meta_rules:
            if len(_get_proposed_values(proposals)) <= 1:
                break
            is_preferred = META_RULE_PREDICATES[meta_rule]
            undefeated_proposals = [
                proposal
                for proposal in proposals
                if not any(
                    is_preferred(opponent, proposal, record) for opponent in proposals if opponent is not proposal
                )
            ]
            proposals = undefeated_proposals or proposals
        return proposals
