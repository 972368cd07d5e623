"""Cypher text to a cypherast tree. The overrides align its grammar with Neo4j's Cypher 5."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import reduce
from typing import Any

from cypherast import ast
from cypherast.ast import AstNode
from cypherast.errors import CypherastError, ParseError
from cypherast.lexer import KEYWORDS, Token, TokenKind
from cypherast.parser import Parser

from vrd.errors import VrdError
from vrd.store.graph.cypher.schema import NODE_LABELS

COMPARISONS = {
    TokenKind.EQ: ast.EQ,
    TokenKind.NEQ: ast.NEQ,
    TokenKind.LT: ast.LT,
    TokenKind.GT: ast.GT,
    TokenKind.LTE: ast.LTE,
    TokenKind.GTE: ast.GTE,
}
PREDICATES = {
    TokenKind.REGEX: ast.RegexMatch,
    TokenKind.STARTS: ast.StartsWith,
    TokenKind.ENDS: ast.EndsWith,
    TokenKind.CONTAINS: ast.Contains,
    TokenKind.IN: ast.In,
}
LITERAL_KEYWORDS = {TokenKind.TRUE, TokenKind.FALSE, TokenKind.NULL_KW}
NAME_KEYWORDS = set(KEYWORDS.values()) - LITERAL_KEYWORDS
STRING = re.compile(r"""(['"])((?:\\.|[^\\])*?)\1""", re.DOTALL)
ESCAPE = re.compile(r"""\\(u[0-9a-fA-F]{4}|[tbnrf'"\\])""")
CONTROL_CHARACTERS = dict(zip("tbnrf", "\t\b\n\r\f", strict=True))


class Subquery(AstNode):
    """`EXISTS`, `COUNT` or `COLLECT` (its `kind`) over a `query`."""


class Item(AstNode):
    """A projected expression (`this`), with its column `name`."""


def parse_query(query: str) -> AstNode:
    try:
        root: AstNode = _Neo4jParser(query).parse().this
    except CypherastError as error:
        offset = error.position.offset if error.position else 0
        raise VrdError(
            f"Cypher: Invalid input {query[offset : offset + 30]!r} at character {offset + 1}: a syntax error, or "
            "syntax that the embedded engine does not support"
        ) from None
    return root


def iterate_nodes(value: Any, stop: tuple[type, ...] = ()) -> Iterator[AstNode]:
    """All nodes under `value`, but not below a node of a `stop` type. `AstNode.walk` skips maps and CASE branches."""
    if isinstance(value, AstNode):
        yield value
        value = [] if isinstance(value, stop) else list(value.args.values())
    if isinstance(value, list | tuple):
        for child in value:
            yield from iterate_nodes(child, stop)


def split_union(root: AstNode) -> tuple[list[list[AstNode]], bool]:
    """The clauses of each part of a query, and whether its parts are joined by UNION without ALL."""
    queries, modes = list[AstNode](), set[bool]()
    while isinstance(root, ast.Union):
        queries.insert(0, root.expression)
        modes.add(root.distinct)
        root = root.this
    if len(modes) > 1 or not isinstance(root, ast.Query):
        raise VrdError("Cypher: the parts of a query must all be joined by UNION, or all by UNION ALL")
    return [query.clauses for query in (root, *queries)], True in modes


def build_return(**items: AstNode) -> AstNode:
    return ast.Return(expressions=[Item(this=node, name=name) for name, node in items.items()])


def build_match(paths: list[AstNode], where: AstNode | None = None) -> AstNode:
    return ast.Match(pattern=ast.Pattern(paths=paths), where=where)


class _Neo4jParser(Parser):
    def __init__(self, source: str) -> None:
        super().__init__(source)
        for index, token in enumerate(self.tokens[:-1]):
            previous, following = self.tokens[index - 1].kind, self.tokens[index + 1].kind
            is_enclosed = previous in (TokenKind.LPAREN, TokenKind.LBRACKET) and following is TokenKind.RPAREN
            if token.kind is TokenKind.STRING:
                token.text = self._decode_string(token)
            elif is_enclosed or previous is TokenKind.DOT or following in (TokenKind.DOT, TokenKind.COLON):
                self._convert_to_identifier(token)
            elif token.text.upper() == "OFFSET" and following in (TokenKind.INTEGER, TokenKind.PARAMETER):
                token.kind = TokenKind.SKIP
            elif token.kind is following is TokenKind.PIPE:  # `a || b` becomes `a + +b`
                token.kind = self.tokens[index + 1].kind = TokenKind.PLUS

    def _decode_string(self, token: Token) -> str:
        def decode_escape(escape: re.Match[str]) -> str:
            code = escape[1]
            return chr(int(code[1:], 16)) if len(code) > 1 else CONTROL_CHARACTERS.get(code, code)

        literal = STRING.match(self.source, token.position.offset)
        text = ESCAPE.sub(decode_escape, literal[2] if literal else "")
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")  # joins escaped surrogate pairs

    def _convert_to_identifier(self, token: Token) -> None:
        """Neo4j reserves no keyword."""
        if token.kind in NAME_KEYWORDS:
            token.text, token.kind = self._name_from_token(token), TokenKind.IDENT

    def _parse_unquoted_name(self) -> str:
        self._convert_to_identifier(self._peek())
        return self._expect(TokenKind.IDENT).text

    def parse_variable(self) -> ast.Identifier:
        return ast.Identifier(this=self._parse_unquoted_name())

    def parse_return_items(self) -> list[AstNode]:
        items: list[AstNode] = []
        while not items or self._match(TokenKind.COMMA):
            start = self._peek().position.offset
            if not items and self._match(TokenKind.STAR):
                items.append(ast.Star())
                continue
            expression = self.parse_expression()
            name = self.source[start : self._peek().position.offset].rstrip()
            if self._match(TokenKind.AS):
                name = self._parse_unquoted_name()
            elif isinstance(expression, ast.Identifier):
                name = expression.this
            elif isinstance(expression, ast.MapProjection) and isinstance(expression.this, ast.Identifier):
                name = expression.this.this
            items.append(Item(this=expression, name=name))
        return items

    def _parse_labels(self) -> ast.LabelExpression:
        """`labels` holds alternatives, each a list of required labels."""
        self._expect(TokenKind.COLON)
        alternatives = [[self._parse_unquoted_name()]]
        while True:
            if self._match(TokenKind.COLON) or self._match(TokenKind.AMP):
                alternatives[-1].append(self._parse_unquoted_name())
            # Any other `|` belongs to a comprehension.
            elif self._peek(1).text in NODE_LABELS and self._match(TokenKind.PIPE):
                alternatives.append([self._parse_unquoted_name()])
            else:
                return ast.LabelExpression(labels=alternatives)

    def parse_relationship_pattern(self) -> ast.RelationshipPattern:
        if self._check_ahead(TokenKind.LPAREN):  # `(a) - (b)` is a subtraction
            raise self._err("Expected a relationship", code="CG1102")
        relationship = super().parse_relationship_pattern()
        if not relationship.variable_length and self._check_any(TokenKind.LBRACE, TokenKind.PLUS, TokenKind.STAR):
            min_hops, relationship.max_hops = self._parse_path_quantifier()
            relationship.min_hops, relationship.variable_length = min_hops or 0, True
        return relationship

    def parse_not(self) -> AstNode:
        return ast.Not(this=self.parse_not()) if self._match(TokenKind.NOT) else self.parse_comparison()

    def parse_comparison(self) -> AstNode:
        """`a < b < c` is `a < b AND b < c`."""
        left = self._parse_predicate()
        comparisons: list[AstNode] = []
        while self._check_any(*COMPARISONS, TokenKind.ARROW_LEFT):
            if self._check(TokenKind.ARROW_LEFT):  # `a<-1`
                self._peek().kind, operator = TokenKind.MINUS, TokenKind.LT
            else:
                operator = self._advance().kind
            right = self._parse_predicate()
            comparisons.append(COMPARISONS[operator](this=left, expression=right))
            left = right
        return reduce(lambda first, second: ast.And(this=first, expression=second), comparisons or [left])

    def _parse_predicate(self) -> AstNode:
        left = self.parse_add()
        if self._match(TokenKind.IS):
            is_negated = self._match(TokenKind.NOT)
            self._expect(TokenKind.NULL_KW)
            return ast.IsNull(this=left, not_=is_negated)
        if not self._check_any(*PREDICATES):
            return left
        operator = self._advance().kind
        if operator in (TokenKind.STARTS, TokenKind.ENDS):
            self._expect(TokenKind.WITH)
        return PREDICATES[operator](this=left, expression=self.parse_add())

    def parse_pow(self) -> AstNode:
        left = self.parse_unary()
        while self._match(TokenKind.CARET):
            left = ast.Pow(this=left, expression=self.parse_unary())
        return left

    def parse_primary(self) -> AstNode:
        token = self._peek()
        if token.kind in (TokenKind.EXISTS, TokenKind.COUNT, TokenKind.COLLECT) and self._check_ahead(TokenKind.LBRACE):
            return self._parse_subquery()
        if token.kind is not TokenKind.CASE and not self._check_ahead(TokenKind.LPAREN):
            self._convert_to_identifier(token)
        match node := super().parse_primary():
            case ast.FunctionCall():
                node.name = node.name.lower()
            case ast.PatternPredicate():
                return Subquery(kind="EXISTS", query=ast.Query(clauses=[build_match([node.pattern])]))
            case ast.PatternComprehension():
                node.pattern.variable = node.variable
                clauses = [build_match([node.pattern], node.where), build_return(item=node.projection)]
                return Subquery(kind="COLLECT", query=ast.Query(clauses=clauses))
        return node

    def parse_case(self) -> ast.Case:
        """Adds `WHEN a, b` to the form with a subject."""
        self._expect(TokenKind.CASE)
        subject = None if self._check(TokenKind.WHEN) else self.parse_expression()
        branches: list[tuple[AstNode, AstNode]] = []
        while not branches or self._check(TokenKind.WHEN):
            self._expect(TokenKind.WHEN)
            conditions = self.parse_expression_list() if subject else [self.parse_expression()]
            self._expect(TokenKind.THEN)
            result = self.parse_expression()
            branches += [(condition, result) for condition in conditions]
        default = self.parse_expression() if self._match(TokenKind.ELSE) else None
        self._expect(TokenKind.END)
        return ast.Case(this=subject, ifs=branches, default=default)

    def _parse_call_subquery_body(self, *, optional: bool | None = None) -> ast.CallSubquery:
        """Adds `CALL () { ... }`."""
        imports_nothing = self._check_ahead(TokenKind.RPAREN) and self._match(TokenKind.LPAREN) and self._advance()
        call = super()._parse_call_subquery_body(optional=optional)
        if imports_nothing:
            call.variables = []
        return call

    def _parse_subquery(self) -> Subquery:
        kind = self._advance().kind.name
        self._expect(TokenKind.LBRACE)
        if self._check(TokenKind.LPAREN) or self._check_ahead(TokenKind.EQ):  # the MATCH keyword is optional
            self.tokens.insert(self._i, Token(TokenKind.MATCH, "MATCH", self._peek().position))
        query = self.parse_statement()
        self._expect(TokenKind.RBRACE)
        return Subquery(kind=kind, query=query)

    def _parse_paren_or_pattern(self) -> AstNode:
        start = self._i
        if not self._check_ahead(TokenKind.LPAREN):
            with suppress(ParseError):
                if len((path := self.parse_path_pattern()).elements) > 1:
                    return ast.PatternPredicate(pattern=path)
        self._i = start + 1
        expression = self.parse_expression()
        self._expect(TokenKind.RPAREN)
        return expression
