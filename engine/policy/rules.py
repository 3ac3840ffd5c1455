"""Defines compiled rules and meta-rules."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePath
from typing import Any

from ebbtide.engine.errors import SourceLocation
from ebbtide.engine.policy.ast import Node
from ebbtide.engine.space.schema import LAYERS, VALUES_BY_SLOT

LABEL_LAYER = "label"  # the name, rule set name and layer of a synthetic rule that represents a user's label


@dataclass(frozen=True, eq=False)
class _BaseRule:
    name: str
    location: SourceLocation

    @property
    def citation(self) -> str:
        """The rule's name, file and line, as messages display them."""
        if not self.location.line:  # only label rules have no source line
            return "your label"
        file_name = PurePath(self.location.file).name
        return f"{self.name} ({file_name}:{self.location.line})"


@dataclass(frozen=True, eq=False)
class Rule(_BaseRule):
    """A compiled rule. The harm of a slot value is its index in `VALUES_BY_SLOT[slot]`."""

    rule_set_name: str
    layer: str
    is_shipped: bool
    subject_kinds: tuple[str, ...]  # the kinds of thing that the rule applies to
    condition: Node
    proposed_values: dict[str, int]  # by slot: the harm of the proposed value, or the number of copies
    marks: tuple[str, ...]
    min_forbidden_harm: int | None  # the harm of the least harmful action that the rule forbids
    priority: float
    rationale: str

    @property
    def output_names(self) -> tuple[str, ...]:
        """The marks and slots that the rule affects."""
        names = (*self.marks, *self.proposed_values)
        return (*names, "action") if self.min_forbidden_harm else names

    def get_proposal_attributes(self, slot: str) -> dict[str, Any]:
        """Return the attributes of the rule's proposal for `slot`, which meta-rules read as `this.*` or `other.*`."""
        harm = self.proposed_values[slot]
        return {
            "name": self.name,
            "ruleset": self.rule_set_name,
            "layer": self.layer,
            "layer_rank": (*LAYERS, LABEL_LAYER).index(self.layer),
            "priority": self.priority,
            "outcome": VALUES_BY_SLOT[slot][harm],
            "harm": harm,
        }


@dataclass(frozen=True, eq=False)
class MetaRule(_BaseRule):
    """A compiled meta-rule. Its condition is true if the proposal `this` wins over the proposal `other`."""

    rule_set_name: str | None  # the rule set whose conflicts it resolves; None for the scenario's, which apply to all
    condition: Node

    @cached_property
    def is_document_dependent(self) -> bool:
        """Whether the condition reads the document in addition to the two proposals."""
        return any(hasattr(node, "scope_offset") for node in self.condition.walk())
