"""WITH and RETURN: grouping, DISTINCT, ORDER BY, SKIP, LIMIT and WHERE."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from cypherast import ast
from cypherast.ast import AstNode

from vrd.errors import VrdError
from vrd.store.graph.cypher.aggregates import find_aggregates, translate_aggregate
from vrd.store.graph.cypher.datatypes import BOOLEAN, INTEGER, Scalar, UnsupportedError
from vrd.store.graph.cypher.expressions import translate_expression
from vrd.store.graph.cypher.keys import build_key
from vrd.store.graph.cypher.pipeline import Pipeline, SortKey
from vrd.store.graph.cypher.scope import Scope, Substitution
from vrd.store.graph.cypher.values import Value, create_name, detach_relationship, require_type


def is_global_aggregation(clause: AstNode) -> bool:
    """Whether `clause` returns one row even if it receives none."""
    return isinstance(clause, ast.With | ast.Return) and all(map(find_aggregates, clause.expressions))


def depends_on_order(clauses: Sequence[AstNode]) -> bool:
    """Whether the result of `clauses` can depend on the order of the rows that they receive."""
    for clause in clauses:
        if isinstance(clause, ast.With | ast.Return):
            if any(call.name == "collect" for call in find_aggregates(clause)):
                return True
            if clause.order or is_global_aggregation(clause):
                return False
            if clause.skip or clause.limit:
                return True
    return True


def translate_projection(clause: AstNode, scope: Scope, pipeline: Pipeline, keeps_rows: bool) -> dict[str, Value]:
    """Returns the projected values by name. With `keeps_rows`, rows that are filtered out are marked instead."""
    if clause.group_by:
        raise UnsupportedError("GROUP BY")
    items = _get_items(clause, scope)
    if clause.order:
        pipeline.order = pipeline.order if any(map(find_aggregates, items.values())) else []
    if clause.distinct or any(map(find_aggregates, items.values())):
        scope = _group_rows(clause, list(items.values()), scope, pipeline)
        if keeps_rows and not pipeline.row_condition:
            pipeline.set_row_condition("true")
    values = pipeline.store_values([translate_expression(node, scope) for node in items.values()])
    variables = dict(zip(items, values, strict=True))
    computed = {
        repr(node): value
        for node, value in zip(items.values(), values, strict=True)
        if not isinstance(node, ast.Identifier)
    }
    scope = scope.bind_variables(variables)
    where = clause.args.get("where")
    if clause.order:
        _set_order(clause.order.expressions, computed, scope, pipeline)
    if not where:
        pipeline.keep_columns(value.text for value in values)
    if clause.skip or clause.limit:
        scope = _limit_rows(clause, scope, pipeline)
    if where:
        pipeline.add_filter(require_type(translate_expression(where.this, scope), BOOLEAN).text)
    variables = {name: scope.variables[name] for name in items}
    pipeline.keep_columns(value.text for value in variables.values())
    return variables


def _get_items(clause: AstNode, scope: Scope) -> dict[str, AstNode]:
    items: dict[str, AstNode] = {}
    named = [item for item in clause.expressions if not isinstance(item, ast.Star)]
    if len(named) < len(clause.expressions):
        names = sorted(scope.variables.keys() - {item.name for item in named})
        items = {name: ast.Identifier(this=name) for name in names}
    for item in named:
        if item.name in items:
            raise VrdError(f"Cypher: the column name `{item.name}` is used more than once; rename one with AS")
        items[item.name] = item.this
    return items


def _group_rows(clause: AstNode, items: list[AstNode], scope: Scope, pipeline: Pipeline) -> Scope:
    """Returns the scope in which the grouping keys and the aggregates are columns."""
    keys = {repr(node): node for node in items if not find_aggregates(node)}
    calls = {repr(call): call for node in items for call in find_aggregates(node)}
    values = [detach_relationship(translate_expression(node, scope)) for node in keys.values()]
    aggregates = [
        translate_aggregate(call, scope, pipeline.row_condition, bool(pipeline.order)) for call in calls.values()
    ]
    values = pipeline.store_values(values)
    key_texts = [value.text for value in values]
    if values and all(value.is_constant for value in values):  # constant keys still give no group for no rows
        key_texts.append(create_name("v"))
        pipeline.add_projection({key_texts[-1]: "true"})

    # Neo4j collects values, and returns groups, in the order in which rows arrive.
    orders_groups = bool(pipeline.order and keys and not clause.order)
    if orders_groups or any(call.name == "collect" for call in calls.values()):
        pipeline.sort_rows()
    results = {create_name("v"): aggregate.call for aggregate in aggregates}
    values += [aggregate.finalize(name) for aggregate, name in zip(aggregates, results, strict=True)]
    order, pipeline.order = pipeline.order, []
    if orders_groups:
        pipeline.order, pipeline.is_sorted = [SortKey(create_name("v"), False)], False
        results[pipeline.order[0].column] = f"min(udf_row_index({order[0].column} IS NULL))"
    if not keys:
        pipeline.row_condition = None
    pipeline.columns = pipeline.find_required_columns(key_texts)
    pipeline.add_aggregation(results)

    nodes = keys | calls
    substitutions = {key: Substitution(node, value) for (key, node), value in zip(nodes.items(), values, strict=True)}
    variables = {node.this: value for node, value in substitutions.values() if isinstance(node, ast.Identifier)}
    return replace(scope, variables={**scope.imported, **variables}, substitutions=substitutions)


def _set_order(keys: list[AstNode], projected: Mapping[str, Value], scope: Scope, pipeline: Pipeline) -> None:
    """A key that repeats a `projected` expression is that column, even if an alias now hides one of its variables."""
    if any(key.nulls for key in keys):
        raise UnsupportedError("NULLS FIRST or LAST")
    values = [projected.get(repr(key.this)) or translate_expression(key.this, scope) for key in keys]
    values = [value if isinstance(value.type, Scalar) else build_key(value, is_for_sorting=True) for value in values]
    order: dict[str, SortKey] = {}
    for key, value in zip(keys, pipeline.store_values(values), strict=True):
        if not value.is_constant:
            order.setdefault(value.text, SortKey(value.text, bool(key.desc)))
    pipeline.order, pipeline.is_sorted = list(order.values()), False


def _get_row_count(bound: AstNode | None, scope: Scope) -> int | None:
    if not bound:
        return None
    count = translate_expression(bound.this, scope)
    if count.type is not INTEGER or count.constant is None or count.constant < 0:
        raise UnsupportedError("a SKIP or LIMIT that is not a non-negative integer literal or parameter")
    return int(count.constant)


def _limit_rows(clause: AstNode, scope: Scope, pipeline: Pipeline) -> Scope:
    skip, limit = _get_row_count(clause.skip, scope) or 0, _get_row_count(clause.limit, scope)
    if pipeline.outer_columns:
        return _limit_rows_per_group(skip, limit, scope, pipeline)
    if pipeline.row_condition:
        pipeline.add_projection(suffix=f" WHERE {pipeline.row_condition}")
    pipeline.sort_rows(skip, limit)
    return scope


def _limit_rows_per_group(skip: int, limit: int | None, scope: Scope, pipeline: Pipeline) -> Scope:
    """Inside a subquery, the limit applies to each outer row: its rows are collected, sliced and unwound again."""
    if pipeline.row_condition:
        pipeline.order, pipeline.is_sorted = [SortKey(pipeline.row_condition, True), *pipeline.order], False
    pipeline.sort_rows()
    inner = [column for column in pipeline.columns if column not in pipeline.outer_columns]
    rows, row = create_name("v"), create_name("x")
    pipeline.columns = list(pipeline.outer_columns)
    fields = ", ".join(f"{column}: {column}" for column in inner) or "f0: true"
    pipeline.add_projection({rows: f"collect({{{fields}}})"})
    end = f"size({rows})" if limit is None else skip + limit
    kept = f"list_slice({rows}, {skip + 1}, {end})"
    columns = {column: f"{row}.{column}" for column in inner}
    if pipeline.row_condition:  # where nothing is kept, one row stays and is marked
        columns[pipeline.row_condition] += f" AND size({kept}) > 0"
        kept = f"CASE WHEN size({kept}) > 0 THEN {kept} ELSE list_slice({rows}, 1, 1) END"
    pipeline.add_clause(f"UNWIND {kept} AS {row}", keeps_order=False)
    pipeline.columns.remove(rows)
    pipeline.add_projection(columns)
    unwound = {
        name: replace(value, is_pattern_variable=False)
        for name, value in scope.variables.items()
        if value.text in inner
    }
    return scope.bind_variables(unwound)
