"""A whole query, as the statements that Ladybug runs and the decoding of their rows."""

import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from cypherast.ast import AstNode

from vrd.errors import VrdError
from vrd.store.graph.cypher.clauses import QueryTranslator
from vrd.store.graph.cypher.datatypes import UnsupportedError, build_decoder
from vrd.store.graph.cypher.parser import parse_query, split_union
from vrd.store.graph.cypher.scope import ClausesRequiredError, Context
from vrd.store.graph.cypher.values import RANDOM, build_constant

LAMBDA_VARIABLE = re.compile(r"\bx_\d+\b")
PARAMETER = re.compile(r"\$(\w+)")


class Statement(NamedTuple):
    text: str
    parameters: dict[str, Any]
    decoders: dict[str, Callable[[Any], Any] | None]
    """By column name, in the order of the statement's columns."""


class Translation(NamedTuple):
    """Each part of a UNION is a statement: Ladybug's own mixes up repeated columns, and needs equal types."""

    statements: list[Statement]
    is_distinct: bool

    @property
    def columns(self) -> list[str]:
        return list(self.statements[0].decoders)

    def iterate_rows(self, execute: Callable[[Statement], Iterable[list[Any]]]) -> Iterator[list[Any]]:
        seen: set[Hashable] = set()
        for statement in self.statements:
            names = list(statement.decoders)
            columns = [(names.index(name), statement.decoders[name]) for name in self.columns]
            is_identity = names == self.columns and not any(statement.decoders.values())
            for raw in execute(statement):
                row = (
                    raw if is_identity else [decode(raw[index]) if decode else raw[index] for index, decode in columns]
                )
                if self.is_distinct:
                    key = _freeze_value(row), tuple(_iterate_ids([raw[index] for index, _ in columns]))
                    if key in seen:
                        continue
                    seen.add(key)
                yield row


def translate_query(query: str, parameters: Mapping[str, Any], get_statistic: Callable[[str], int]) -> Translation:
    """`get_statistic` reads one of the graph's statistics, by its key in `schema`."""
    try:
        branches, is_distinct = split_union(parse_query(query))
        statements = [_translate_branch(branch, Context(parameters, get_statistic)) for branch in branches]
    except ClausesRequiredError as error:
        raise UnsupportedError(str(error)) from None
    except RecursionError:
        raise UnsupportedError("a query or parameter that is nested this deeply") from None
    if any(statement.decoders.keys() != statements[0].decoders.keys() for statement in statements):
        raise VrdError("Cypher: all parts of a UNION must have the same column names")
    return Translation(statements, is_distinct)


def _translate_branch(clauses: list[AstNode], context: Context) -> Statement:
    translator = QueryTranslator(context)
    columns = translator.translate_query(clauses)
    items = ", ".join(f"{value.text} AS c{index}" for index, value in enumerate(columns.values()))
    text = "\n".join([*translator.pipeline.clauses, f"RETURN {items}"])
    if text.count(RANDOM) > context.random_call_count:  # a rewrite has repeated the call
        raise UnsupportedError("rand() in this expression; name its value with WITH first")
    if LAMBDA_VARIABLE.search(text):  # Ladybug fails on a parameter inside a lambda
        text = PARAMETER.sub(lambda name: build_constant(context.parameters[name[1]]).text, text)
    parameters = {name: context.parameters[name] for name in PARAMETER.findall(text)}
    return Statement(text, parameters, {name: build_decoder(value.type) for name, value in columns.items()})


def _freeze_value(value: Any) -> Hashable:
    match value:
        case dict():
            return frozenset((key, _freeze_value(item)) for key, item in value.items())
        case list():
            return tuple(map(_freeze_value, value))
        case bool():
            return bool, value
    return "NaN" if value != value else value, isinstance(value, str)


def _iterate_ids(raw: Any) -> Iterator[tuple[int, ...]]:
    """The ids of the nodes and relationships in a driver's value, since relationships can have equal properties."""
    if isinstance(raw, dict) and raw.get("_ID"):
        yield tuple(raw["_ID"].values())
    elif isinstance(raw, dict | list):
        for item in raw.values() if isinstance(raw, dict) else raw:
            yield from _iterate_ids(item)
