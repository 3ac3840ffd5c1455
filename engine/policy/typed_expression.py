"""Defines the type checker's result for a subexpression, and helpers that its error messages share."""

from typing import NamedTuple

from ebbtide.engine.policy import ast
from ebbtide.engine.policy.literals import coerce_constant
from ebbtide.engine.policy.parser import ParseTree
from ebbtide.engine.space.schema import DataType

NUMERIC_TYPES = frozenset((DataType.NUMBER, DataType.SIZE, DataType.DURATION, DataType.DATE))
TEXTUAL_TYPES = frozenset((DataType.TEXT, DataType.LIST))
LITERAL_HINTS_BY_TYPE = {
    DataType.DURATION: "give a unit, as in 90d or 2y",
    DataType.DATE: "write a date such as 2024-12-31, or now - 90d",
    DataType.SIZE: "write a size such as 100MB",
}


class TypedExpression(NamedTuple):
    """A compiled subexpression and its type."""

    node: ast.Node
    type: DataType
    tree: ParseTree  # the source location for error messages
    is_relation: bool = False  # the source is the name of a relation, and `node` reads the ids of its members

    def coerce_to(self, target: TypedExpression) -> TypedExpression:
        """Convert a constant to the representation of `target`. Return any other expression unchanged."""
        if not isinstance(self.node, ast.Constant):
            return self
        constant = coerce_constant(self.node, target.node, target.type, self.tree)
        return TypedExpression(constant, constant.type, self.tree)


def describe_type(data_type: DataType) -> str:
    """Return the name of `data_type` with its article, such as "a duration"."""
    return "text" if data_type is DataType.TEXT else f"a {data_type}"
