"""Resolves the names and function calls in a condition, checks its types, and builds its syntax tree.

A dotted name is an implicit quantifier: `author.role == "boss"` means `any(author, role == "boss")`. Each relation in
a dotted name opens an implicit scope, and the comparison is evaluated inside all the scopes that its operands open. A
`scopes` parameter lists these by relation path, outermost first.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

from ebbtide.engine.errors import format_suggestion
from ebbtide.engine.policy import ast
from ebbtide.engine.policy.arithmetic import build_arithmetic
from ebbtide.engine.policy.comparisons import (
    build_comparison,
    build_path_match,
    convert_to_text_list,
    find_required_events,
)
from ebbtide.engine.policy.literals import parse_boolean, parse_literal
from ebbtide.engine.policy.parser import ConditionError, ParseTree, get_span, get_subtrees, get_tokens, parse_condition
from ebbtide.engine.policy.typed_expression import NUMERIC_TYPES, TEXTUAL_TYPES, TypedExpression, describe_type
from ebbtide.engine.space.path_patterns import expand_directory
from ebbtide.engine.space.schema import BUILTIN_RELATIONS, RELATIONS_BY_INVERSE, VALUES_BY_SLOT, DataType

if TYPE_CHECKING:
    from lark import Token

MAX_DEPTH = 60
FUNCTION_USAGES = {
    "has": "has(field)",
    "any": "any(relation, condition)",
    "all": "all(relation, condition)",
    "count": "count(relation, condition)",
    "in_directory": 'in_directory("~/Documents/Keep"), with a path, a name or a list of them',
    "since": 'since("closed")',
    "events": 'events("view", 30d)',
    "need": "need(1y)",
    "end_of_year": "end_of_year(created)",
    "rank": "rank(modified, project), with a number or a date and then a field or a relation",
}
_FUNCTIONS_COMPARABLE_WITH_DOTTED_NAMES = ("count", "since", "events", "rank", "end_of_year")
_PROPOSAL_SIDES = ("this", "other")
_PROPOSAL_ATTRIBUTE_TYPES = {
    **dict.fromkeys(("name", "ruleset", "layer", "outcome"), DataType.TEXT),
    **dict.fromkeys(("priority", "harm"), DataType.NUMBER),
}
_SLOT_TYPES = dict.fromkeys(VALUES_BY_SLOT, DataType.TEXT) | {"copies": DataType.NUMBER}
_POSITIVE_OPERATORS_BY_NEGATED = {"!=": "==", "not in": "in", "not like": "like"}

type RelationPath = tuple[str, ...]


@dataclass(frozen=True)
class SymbolTable:
    """The names that the conditions of one rule set can refer to."""

    fields: Mapping[str, DataType]
    marks: Collection[str]
    params: Mapping[str, ast.Constant]
    in_meta_rule: bool = False

    def is_relation(self, name: str) -> bool:
        if name in self.fields or name in self.marks or name in self.params:
            return self.fields.get(name) is DataType.RELATION
        return name in BUILTIN_RELATIONS or name in RELATIONS_BY_INVERSE

    def list_names(self) -> list[str]:
        builtin_names = [*BUILTIN_RELATIONS, *RELATIONS_BY_INVERSE, *_SLOT_TYPES, "now", "true", "false"]
        return [*self.fields, *self.marks, *self.params, *builtin_names]


class _DottedName(NamedTuple):
    relation_path: RelationPath
    field_token: Token | None  # None if the name ends in a relation


def compile_condition(text: str, symbols: SymbolTable) -> ast.Node:
    """Parse and type-check the condition `text`, and return its syntax tree.

    Raises:
        ConditionError: `text` has a syntax error, a type error or an unknown name, or is nested too deeply.
    """
    tree = parse_condition(text)
    _check_nesting_depth(tree)
    return _TypeChecker(text, symbols).compile_boolean(tree)


def _check_nesting_depth(tree: ParseTree) -> None:
    """Raise `ConditionError` if `tree` is deeper than `MAX_DEPTH`. This iterates, so it cannot overflow the stack."""
    subtrees = [tree]
    for _ in range(MAX_DEPTH):
        subtrees = [child for subtree in subtrees for child in get_subtrees(subtree)]
    if subtrees:
        raise ConditionError(tree, f"nested deeper than the limit of {MAX_DEPTH} levels", "split it into marks")


class _TypeChecker:
    """Compiles the parse tree of one condition. Every method raises `ConditionError` for invalid input."""

    def __init__(self, text: str, symbols: SymbolTable) -> None:
        self._text = text
        self._symbols = symbols

    def compile_boolean(self, tree: ParseTree) -> ast.Node:
        subtrees = get_subtrees(tree)
        match tree.data:
            case "conjunction":
                return ast.BooleanOperation("and", tuple(map(self.compile_boolean, subtrees)))
            case "disjunction":
                return ast.BooleanOperation("or", tuple(map(self.compile_boolean, subtrees)))
            case "negate":
                return ast.Not(self.compile_boolean(subtrees[0]))
            case "comparison":  # operands and operators alternate, as in `a < b <= c`
                triples = zip(subtrees[:-1:2], subtrees[1::2], subtrees[2::2], strict=True)
                comparisons = tuple(self._compile_comparison(*triple) for triple in triples)
                return comparisons[0] if len(comparisons) == 1 else ast.BooleanOperation("and", comparisons)
        scopes = self._list_scopes(tree)
        expression = self._compile_expression(tree, scopes)
        if expression.type is not DataType.BOOLEAN:
            source_text = self._get_source_text(tree)
            hint = f"compare it, or write has({source_text})" if tree.data == "path" else "compare it"
            raise ConditionError(tree, f"'{source_text}' is not a condition", hint)
        return _wrap_in_quantifiers(expression.node, scopes)

    def _get_source_text(self, *trees: ParseTree) -> str:
        """Return the text from the first to the last of `trees`, with normalised whitespace."""
        start, _ = get_span(trees[0])
        _, end = get_span(trees[-1])
        return " ".join(self._text[start:end].split())

    def _list_scopes(self, *trees: ParseTree) -> list[RelationPath]:
        """Return the implicit scopes that `trees` open: every distinct prefix of their relation paths."""
        paths = [path for tree in trees for path in self._iter_relation_paths(tree)]
        prefixes = (path[:length] for path in paths for length in range(1, len(path) + 1))
        return list(dict.fromkeys(prefixes))

    def _iter_relation_paths(self, tree: ParseTree) -> Iterator[RelationPath]:
        is_end_of_year_call = tree.data == "call" and tree.children[0] == "end_of_year"
        if tree.data == "path":
            yield self._split_dotted_name(tree).relation_path
        elif tree.data in ("arithmetic", "minus", "items") or is_end_of_year_call:
            for subtree in get_subtrees(tree):
                yield from self._iter_relation_paths(subtree)

    def _split_dotted_name(self, tree: ParseTree) -> _DottedName:
        *qualifiers, last_token = get_tokens(tree)
        if qualifiers and qualifiers[0] in _PROPOSAL_SIDES:
            return _DottedName(relation_path=(), field_token=last_token)
        for qualifier in qualifiers:
            if self._symbols.is_relation(qualifier):
                continue
            valid_names = self._symbols.list_names()
            if qualifier in valid_names:
                raise ConditionError(qualifier, f"'{qualifier}' is not a relation", "only a relation can precede a dot")
            raise ConditionError(qualifier, f"unknown field '{qualifier}'", format_suggestion(qualifier, valid_names))
        relation_path = tuple(map(str, qualifiers))
        if self._symbols.is_relation(last_token):
            return _DottedName((*relation_path, str(last_token)), field_token=None)
        return _DottedName(relation_path, field_token=last_token)

    def _compile_comparison(self, left_tree: ParseTree, operator_tree: ParseTree, right_tree: ParseTree) -> ast.Node:
        operator = " ".join(get_tokens(operator_tree))
        scopes = self._list_scopes(left_tree, right_tree)
        left = self._compile_expression(left_tree, scopes)
        right = self._compile_expression(right_tree, scopes)
        # A comparison with `since()` is false if the event never occurred. Only the negation of an entire implicit
        # `any` may turn that into true, so a plain numeric `!=` is not rewritten as `not ==`.
        is_plain_numeric = not scopes and {left.type, right.type} <= NUMERIC_TYPES
        is_negated = operator in _POSITIVE_OPERATORS_BY_NEGATED and not is_plain_numeric
        if is_negated:
            operator = _POSITIVE_OPERATORS_BY_NEGATED[operator]
        comparison = build_comparison(operator, left, right, operator_tree)
        comparison = replace(comparison, source_text=self._get_source_text(left_tree, right_tree))
        comparison = _wrap_in_quantifiers(comparison, scopes)
        if not is_negated:
            return comparison
        if not scopes and (required_events := find_required_events(left.node)):
            # In `since("closed") not in [1d]`, `x >= x` tests that the event occurred.
            has_events = ast.NumericComparison(">=", left.node, left.node, required_events)
            return ast.BooleanOperation("and", (has_events, ast.Not(comparison)))
        return ast.Not(comparison)

    def _compile_expression(self, tree: ParseTree, scopes: list[RelationPath]) -> TypedExpression:
        subtrees = get_subtrees(tree)
        match tree.data:
            case "date" | "quantity" | "string":
                constant = parse_literal(tree)
                return TypedExpression(constant, constant.type, tree)
            case "items":
                return self._compile_list(tree, scopes)
            case "minus":
                minus_one = TypedExpression(ast.Constant(-1.0, DataType.NUMBER), DataType.NUMBER, tree)
                operand = self._compile_expression(subtrees[0], scopes)
                return build_arithmetic("*", minus_one, operand, tree, self._get_source_text(tree))
            case "arithmetic":
                operator = str(get_tokens(tree)[0])
                left = self._compile_expression(subtrees[0], scopes)
                right = self._compile_expression(subtrees[1], scopes)
                return build_arithmetic(operator, left, right, tree, self._get_source_text(tree))
            case "path":
                return self._resolve_name(tree, scopes)
            case "call" if not scopes or tree.children[0] in _FUNCTIONS_COMPARABLE_WITH_DOTTED_NAMES:
                return self._compile_call(tree, scopes)
        if scopes:
            message = "a condition cannot be compared with a dotted name"
            raise ConditionError(tree, message, "join the two with 'and' or 'or'")
        return TypedExpression(self.compile_boolean(tree), DataType.BOOLEAN, tree)

    def _compile_argument(self, tree: ParseTree) -> TypedExpression:
        """Compile a function argument that does not share the implicit scopes of the enclosing comparison."""
        return self._compile_expression(tree, self._list_scopes(tree))

    def _compile_list(self, tree: ParseTree, scopes: list[RelationPath]) -> TypedExpression:
        items = [self._compile_expression(subtree, scopes) for subtree in get_subtrees(tree)]
        for item in items:
            if not isinstance(item.node, ast.Constant) or item.type is DataType.LIST:
                raise ConditionError(item.tree, "a list can contain only constants", "put text in quotes")
        constant = ast.Constant(tuple(item.node for item in items), DataType.LIST)
        return TypedExpression(constant, DataType.LIST, tree)

    def _resolve_name(self, tree: ParseTree, scopes: list[RelationPath]) -> TypedExpression:
        symbols = self._symbols
        relation_path, field_token = self._split_dotted_name(tree)
        name = str(field_token or "id")  # the name of a relation evaluates to the ids of its members
        scope_offset = _get_scope_offset(relation_path, scopes)
        if tree.children[0] in _PROPOSAL_SIDES:
            return self._resolve_proposal_attribute(tree, name)
        if name == "need":
            raise ConditionError(tree, "'need' takes a window", f"write {FUNCTION_USAGES[name]}")
        if name in symbols.fields:
            field = ast.FieldReference(name, symbols.fields[name], scope_offset)
            return TypedExpression(field, field.type, tree, is_relation=field_token is None)
        if name in _SLOT_TYPES:
            return TypedExpression(ast.SlotReference(name, _SLOT_TYPES[name], scope_offset), _SLOT_TYPES[name], tree)
        if name in symbols.marks:
            return TypedExpression(ast.MarkReference(name, scope_offset), DataType.BOOLEAN, tree)
        if not relation_path:
            if constant := symbols.params.get(name) or parse_boolean(name):
                return TypedExpression(constant, constant.type, tree)
            if name == "now":
                return TypedExpression(ast.Now(), DataType.DATE, tree)
        default_hint = f"if it is text, write \"{name}\"; if it is a field of your own, declare it under 'fields:'"
        hint = format_suggestion(name, symbols.list_names()) or default_hint
        raise ConditionError(field_token or tree, f"unknown field '{name}'", hint)

    def _resolve_proposal_attribute(self, tree: ParseTree, attribute: str) -> TypedExpression:
        side, *attribute_tokens = get_tokens(tree)
        if not self._symbols.in_meta_rule:
            raise ConditionError(side, f"only a meta-rule can refer to '{side}'", "name the field by itself")
        if attribute not in _PROPOSAL_ATTRIBUTE_TYPES or len(attribute_tokens) != 1:
            hint = format_suggestion(attribute, _PROPOSAL_ATTRIBUTE_TYPES)
            raise ConditionError(tree, f"a proposal has no '{attribute}'", hint)
        return TypedExpression(ast.ProposalAttribute(str(side), attribute), _PROPOSAL_ATTRIBUTE_TYPES[attribute], tree)

    def _compile_call(self, tree: ParseTree, scopes: list[RelationPath]) -> TypedExpression:
        function_token = get_tokens(tree)[0]
        subject_offset = len(scopes)  # a function reads the thing outside all implicit scopes
        match str(function_token), get_subtrees(tree):
            case "end_of_year", [date_tree]:
                return self._compile_end_of_year(tree, date_tree, scopes)
            case "in_directory", [directories_tree]:
                return self._compile_in_directory(tree, directories_tree, subject_offset)
            case (("since" | "events" | "need"), _):
                return self._compile_event_function(tree, subject_offset)
            case "rank", [field_tree, group_tree] if _is_bare_name(field_tree) and _is_bare_name(group_tree):
                return self._compile_rank(tree, field_tree, group_tree, subject_offset)
            case "has", [field_tree] if field_tree.data == "path":
                return self._compile_has(tree, field_tree)
            case (("any" | "all" | "count"), ([relation_tree] | [relation_tree, _])) if relation_tree.data == "path":
                return self._compile_quantifier(tree, subject_offset)
        if function_token in FUNCTION_USAGES:
            raise _build_arguments_error(tree)
        hint = format_suggestion(function_token, FUNCTION_USAGES)
        raise ConditionError(function_token, f"unknown function '{function_token}'", hint)

    def _compile_end_of_year(
        self, tree: ParseTree, date_tree: ParseTree, scopes: list[RelationPath]
    ) -> TypedExpression:
        coercion_target = TypedExpression(ast.Now(), DataType.DATE, tree)
        date = self._compile_expression(date_tree, scopes).coerce_to(coercion_target)
        if date.type is not DataType.DATE:
            message = f"'end_of_year' needs a date, not {describe_type(date.type)}"
            raise ConditionError(date_tree, message, "as in end_of_year(created)")
        return TypedExpression(ast.EndOfYear(date.node, source_text=self._get_source_text(tree)), DataType.DATE, tree)

    def _compile_in_directory(self, tree: ParseTree, directories_tree: ParseTree, scope_offset: int) -> TypedExpression:
        path = TypedExpression(ast.FieldReference("path", DataType.TEXT, scope_offset), DataType.TEXT, tree)
        argument = self._compile_argument(directories_tree).coerce_to(path)
        directories = convert_to_text_list(argument, coercion_target=path)
        if not isinstance(directories, ast.Constant) or directories.type not in TEXTUAL_TYPES:
            raise _build_arguments_error(tree)
        path_match = build_path_match(path.node, directories, expand_directory)
        return TypedExpression(replace(path_match, source_text=self._get_source_text(tree)), DataType.BOOLEAN, tree)

    def _compile_event_function(self, tree: ParseTree, scope_offset: int) -> TypedExpression:
        """Compile a call of `since`, `events` or `need`, whose arguments must be constants."""
        arguments = [self._compile_argument(subtree).node for subtree in get_subtrees(tree)]
        match str(tree.children[0]), arguments:
            case "since", [ast.Constant(action, DataType.TEXT)]:
                return TypedExpression(ast.TimeSinceEvent(action.lower(), scope_offset), DataType.DURATION, tree)
            case "events", [ast.Constant(action, DataType.TEXT), ast.Constant(window_seconds, DataType.DURATION)]:
                event_count = ast.RecentEventCount(action.lower(), window_seconds, scope_offset)
                return TypedExpression(event_count, DataType.NUMBER, tree)
            case "need", [ast.Constant(window_seconds, DataType.DURATION)] if window_seconds > 0:
                probability = ast.NeedProbability(window_seconds, scope_offset, source_text=self._get_source_text(tree))
                return TypedExpression(probability, DataType.NUMBER, tree)
        raise _build_arguments_error(tree)

    def _compile_rank(
        self, tree: ParseTree, field_tree: ParseTree, group_tree: ParseTree, scope_offset: int
    ) -> TypedExpression:
        field = self._compile_argument(field_tree).node
        group = self._compile_argument(group_tree)
        # The exact type test excludes the subclass `SlotReference`.
        if type(field) is not ast.FieldReference or type(group.node) is not ast.FieldReference:
            raise _build_arguments_error(tree)
        if field.type not in NUMERIC_TYPES:
            raise _build_arguments_error(tree)
        group_key = str(group_tree.children[0]) if group.is_relation else group.node
        rank = ast.RankInGroup(field, group_key, scope_offset, source_text=self._get_source_text(tree))
        return TypedExpression(rank, DataType.NUMBER, tree)

    def _compile_has(self, tree: ParseTree, field_tree: ParseTree) -> TypedExpression:
        scopes = self._list_scopes(field_tree)
        field = self._resolve_name(field_tree, scopes).node
        if not isinstance(field, ast.FieldReference):
            raise _build_arguments_error(tree)
        has_value = ast.HasValue(field, source_text=self._get_source_text(tree))
        return TypedExpression(_wrap_in_quantifiers(has_value, scopes), DataType.BOOLEAN, tree)

    def _compile_quantifier(self, tree: ParseTree, scope_offset: int) -> TypedExpression:
        """Compile a call of `any`, `all` or `count`. A dotted relation gives one nested quantifier per relation."""
        quantifier = str(tree.children[0])
        relation_tree, *condition_trees = get_subtrees(tree)
        if not self._compile_argument(relation_tree).is_relation:
            message = f"'{self._get_source_text(relation_tree)}' is not a relation"
            raise ConditionError(relation_tree, message, f"write {FUNCTION_USAGES[quantifier]}")
        relation_path = self._split_dotted_name(relation_tree).relation_path
        if quantifier == "count" and len(relation_path) > 1:
            raise ConditionError(relation_tree, "'count' takes a single relation", "write count(a, any(b, condition))")
        node = self.compile_boolean(condition_trees[0]) if condition_trees else ast.ALWAYS_TRUE
        source_text = self._get_source_text(tree)
        for relation in reversed(relation_path):
            node = ast.RelationQuantifier(node, quantifier, relation, scope_offset, source_text=source_text)
        return TypedExpression(node, DataType.NUMBER if quantifier == "count" else DataType.BOOLEAN, tree)


def _is_bare_name(tree: ParseTree) -> bool:
    return tree.data == "path" and len(tree.children) == 1


def _build_arguments_error(call_tree: ParseTree) -> ConditionError:
    function_name = str(call_tree.children[0])
    hint = f"write {FUNCTION_USAGES[function_name]}"
    return ConditionError(call_tree, f"invalid arguments for '{function_name}'", hint)


def _get_scope_offset(relation_path: RelationPath, scopes: list[RelationPath]) -> int:
    """Return the offset of the scope `relation_path` from the innermost of `scopes`. The empty path is outside all."""
    if not relation_path:
        return len(scopes)
    return len(scopes) - 1 - scopes.index(relation_path)


def _wrap_in_quantifiers(node: ast.Node, scopes: list[RelationPath]) -> ast.Node:
    """Wrap `node` in an `any` quantifier for each of the implicit `scopes`."""
    for index, relation_path in reversed(list(enumerate(scopes))):
        node = ast.RelationQuantifier(
            operand=node,
            quantifier="any",
            relation=relation_path[-1],
            scope_offset=_get_scope_offset(relation_path[:-1], scopes[:index]),
            is_uncorrelated=_get_max_scope_offset(node) <= 0,
        )
    return node


def _get_max_scope_offset(node: ast.Node) -> int:
    """Return the offset of the outermost scope that `node` or its descendants read, relative to `node`."""
    max_child_offset = max(map(_get_max_scope_offset, node.children), default=0)
    if isinstance(node, ast.RelationQuantifier):
        max_child_offset -= 1  # the operand is one scope deeper
    return max(max_child_offset, getattr(node, "scope_offset", 0))
