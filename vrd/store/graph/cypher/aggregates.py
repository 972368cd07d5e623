"""Cypher's aggregating functions."""

from collections.abc import Callable
from typing import NamedTuple

from cypherast import ast
from cypherast.ast import AstNode

from vrd.errors import VrdError
from vrd.store.graph.cypher.datatypes import (
    FLOAT,
    INTEGER,
    NULL,
    NUMBER,
    NUMERIC,
    Entity,
    List,
    Scalar,
    UnsupportedError,
)
from vrd.store.graph.cypher.expressions import translate_expression
from vrd.store.graph.cypher.keys import deduplicate_list
from vrd.store.graph.cypher.operators import TRUE
from vrd.store.graph.cypher.parser import Subquery, iterate_nodes
from vrd.store.graph.cypher.scope import Scope
from vrd.store.graph.cypher.values import Value, convert_value

PERCENTILES = ("percentilecont", "percentiledisc")
AGGREGATES = {"count", "sum", "avg", "min", "max", "collect", "stdev", "stdevp", *PERCENTILES}


class Aggregate(NamedTuple):
    call: str
    finalize: Callable[[str], Value]
    """From the column that holds the call's result to the value that Neo4j gives."""


def find_aggregates(node: AstNode) -> list[AstNode]:
    nodes = iterate_nodes(node, stop=(Subquery,))
    return [call for call in nodes if isinstance(call, ast.FunctionCall) and call.name in AGGREGATES]


def translate_aggregate(call: AstNode, scope: Scope, row_condition: str | None, is_ordered: bool) -> Aggregate:
    """The aggregate skips rows for which `row_condition` is not true. `is_ordered` says that rows arrive sorted."""
    name = call.name
    if len(call.expressions) != 1 + (name in PERCENTILES):
        raise VrdError(f"Cypher: {name}() cannot take {len(call.expressions)} arguments")
    is_star = isinstance(call.expressions[0], ast.Star)
    if is_star and not row_condition:
        return Aggregate("count(*)", lambda column: Value(column, INTEGER))
    argument = TRUE if is_star else translate_expression(call.expressions[0], scope)
    if name not in ("count", "collect", "min", "max"):
        if argument.type not in (*NUMERIC, NULL):
            raise VrdError(f"Cypher: {name}() expected a number, but got {argument.type}")
        if name in ("stdev", "stdevp") or argument.type is NULL:
            argument = convert_value(argument, FLOAT)
    text = f"id({argument.text})" if name == "count" and isinstance(argument.type, Entity) else argument.text
    if row_condition:
        text = f"CASE WHEN {row_condition} THEN {text} END"
    if call.distinct and name == "collect" and is_ordered:  # Ladybug's collect(DISTINCT) loses the order
        return Aggregate(f"collect({text})", lambda column: deduplicate_list(Value(column, List(argument.type))))
    if call.distinct:
        text = f"DISTINCT {text}"

    def build_aggregate(function: str, result: str, result_type: Scalar | List) -> Aggregate:
        return Aggregate(f"{function}({text})", lambda column: Value(result.format(column), result_type))

    match name, argument.type:
        case "count", _:
            return build_aggregate(name, "{}", INTEGER)
        case "collect", element:
            return build_aggregate(name, "{}", List(element))
        case "sum", Scalar.INTEGER:
            return build_aggregate(name, "coalesce(CAST({} AS INT64), 0)", INTEGER)
        case "sum", Scalar() as number:
            return build_aggregate(name, "coalesce({}, 0.0)", number)
        case "avg", _:
            return build_aggregate(name, "{}", FLOAT)
        case "min" | "max", Scalar() as scalar:
            return build_aggregate(name, "{}", scalar)
        case "stdev" | "stdevp", _:
            return build_aggregate("collect", f"udf_deviation({{}}, {name == 'stdev'})", FLOAT)
        case "percentilecont" | "percentiledisc", Scalar() as number:
            percentile = translate_expression(call.expressions[1], scope)
            if percentile.type not in NUMERIC or percentile.constant is None or not 0 <= percentile.constant <= 1:
                raise UnsupportedError("a percentile that is not a literal or parameter from 0 to 1")
            text += f", {percentile.constant:.17f}"
            return build_aggregate(name, "{}", NUMBER if (name, number) == ("percentilecont", INTEGER) else number)
    raise UnsupportedError(f"{name}() of {argument.type}")
