"""Parses the text of a condition into an untyped parse tree."""

from functools import cache, lru_cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # lark is imported on first use, because commands such as `status` parse no condition
    from lark import Lark, Token, Tree, UnexpectedToken

type ParseTree = Tree[Token]
type Span = tuple[int, int]  # the start and end offsets in the text of a condition

_PARSE_CACHE_SIZE = 1024

_GRAMMAR = r"""
?disjunction: conjunction ("or" conjunction)*
?conjunction: negation ("and" negation)*
?negation: "not" negation -> negate
    | comparison
?comparison: sum (comparator sum)*
!comparator: "==" | "!=" | "<=" | ">=" | "<" | ">" | "not"? ("in" | "like")
!?sum: product | sum ("+" | "-") product -> arithmetic
!?product: signed | product ("*" | "/") signed -> arithmetic
?signed: atom | "-" signed -> minus
?atom: DATE -> date
    | QUANTITY -> quantity
    | STRING -> string
    | NAME ("." NAME)* -> path
    | NAME "(" (disjunction ("," disjunction)*)? ")" -> call
    | "[" (signed ("," signed)* ","?)? "]" -> items
    | "(" disjunction ")"

DATE.2: /\d{4}-\d\d?-\d\d?(T\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[-+]\d\d:\d\d)?)?/
QUANTITY: /(\d[\d_]*(\.\d+)?|\.\d+)(e[-+]?\d+)?([a-z]+| ?%| ([kmgt]i?b|(second|minute|hour|day|week|month|year)s?)\b)?/i
STRING: /"(\\.|[^"\\])*"|'(\\.|[^'\\])*'/
NAME: /[^\W\d]\w*/
%ignore /\s+/
"""
KEYWORDS = ("and", "or", "not", "in", "like", "true", "false", "now", "this", "other")
_HINTS_BY_UNEXPECTED_TEXT = {
    "=": "compare with '=='",
    "&": "write 'and'",
    "|": "write 'or'",
    "!": "write 'not'",
    **dict.fromkeys("\"'", "the closing quote is missing; if the text has a #, put the whole condition in quotes"),
    "#": "a condition cannot contain a comment; move it to the line above",
    **dict.fromkeys("“”„‘’", 'use straight quotes: "like this"'),  # noqa: RUF001
    **{keyword.upper(): f"write '{keyword}' in lower case" for keyword in KEYWORDS},
    "is": "compare with '==', or test with has(field)",
    "contains": 'write "word" in field',
}


class ConditionError(Exception):
    """A syntax or type error in a condition. `span` is the text to underline, and `hint` suggests a fix."""

    def __init__(self, location: ParseTree | Token | Span, message: str, hint: str = "") -> None:
        self.span = location if isinstance(location, tuple) else get_span(location)
        self.message = message
        self.hint = hint


def get_span(element: ParseTree | Token) -> Span:
    # A `Token` is a subclass of `str`, which can be tested for without importing lark.
    position = element if isinstance(element, str) else element.meta
    return position.start_pos or 0, position.end_pos or 0


def get_subtrees(tree: ParseTree) -> list[ParseTree]:
    """Return the children of `tree` that are not tokens."""
    return [child for child in tree.children if not isinstance(child, str)]


def get_tokens(tree: ParseTree) -> list[Token]:
    """Return the children of `tree` that are tokens."""
    return [child for child in tree.children if isinstance(child, str)]


@lru_cache(_PARSE_CACHE_SIZE)
def parse_condition(text: str) -> ParseTree:
    """Parse `text`. The result is cached, so callers must not modify it.

    Raises:
        ConditionError: `text` is empty or has a syntax error.
    """
    from lark import UnexpectedCharacters, UnexpectedToken

    if not text.strip():
        raise ConditionError((0, 0), "the condition is empty", "to match everything, write 'true'")
    try:
        return _build_parser().parse(text)
    except UnexpectedCharacters as error:
        start = error.pos_in_stream or 0
        hint = _HINTS_BY_UNEXPECTED_TEXT.get(error.char, "")
        raise ConditionError((start, start + 1), f"unexpected '{error.char}'", hint) from None
    except UnexpectedToken as error:
        raise _convert_token_error(error, text) from None


@cache
def _build_parser() -> Lark:
    from lark import Lark

    return Lark(_GRAMMAR, start="disjunction", parser="lalr", lexer="basic", propagate_positions=True)


def _convert_token_error(error: UnexpectedToken, text: str) -> ConditionError:
    if error.token.type == "$END":
        has_unclosed_bracket = text.count("(") > text.count(")")
        hint = "a closing bracket is missing" if has_unclosed_bracket else "a value must follow"
        return ConditionError(error.token, "the condition ends too early", hint)
    default_hint = "join conditions with 'and' or 'or'" if "AND" in error.expected else "expected a field or a value"
    hint = _HINTS_BY_UNEXPECTED_TEXT.get(str(error.token), default_hint)
    return ConditionError(error.token, f"unexpected '{error.token}'", hint)
