"""A query's clauses in order, and its subqueries."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial, reduce

from cypherast import ast
from cypherast.ast import AstNode

from vrd.errors import VrdError
from vrd.store.graph.cypher.aggregates import find_aggregates
from vrd.store.graph.cypher.datatypes import BOOLEAN, INTEGER, NULL, Entity, List, UnsupportedError
from vrd.store.graph.cypher.expressions import translate_expression
from vrd.store.graph.cypher.keys import deduplicate_list
from vrd.store.graph.cypher.operators import combine_conditions, compute_arithmetic, get_item, get_size
from vrd.store.graph.cypher.parser import Item, build_match, build_return, split_union
from vrd.store.graph.cypher.patterns import translate_match
from vrd.store.graph.cypher.pipeline import Pipeline, SortKey
from vrd.store.graph.cypher.projections import depends_on_order, is_global_aggregation, translate_projection
from vrd.store.graph.cypher.schema import RELATIONSHIP_TABLES
from vrd.store.graph.cypher.scope import ClausesRequiredError, Context, Scope
from vrd.store.graph.cypher.values import (
    Value,
    create_name,
    detach_relationship,
    get_property,
    is_list,
    require_list,
    require_type,
    transform_list,
)

type Clauses = Sequence[AstNode]


class QueryTranslator:
    """Translates one branch of a UNION into `pipeline`."""

    def __init__(self, context: Context) -> None:
        self.pipeline = Pipeline()
        self._context = context

    def translate_query(self, clauses: Clauses) -> Mapping[str, Value]:
        """Returns the result's columns by name."""
        variables = self._translate_clauses(clauses, Scope(self._context, self))
        if not isinstance(clauses[-1], ast.Return) or not variables:
            raise VrdError("Cypher: a query must end with a RETURN of at least one column")
        self.pipeline.sort_rows()
        return variables

    def _translate_clauses(self, clauses: Clauses, scope: Scope) -> Mapping[str, Value]:
        pipeline = self.pipeline
        variables = scope.variables
        for index, clause in enumerate(clauses):
            following = clauses[index + 1 :]
            # A later aggregate must give a row for each outer row, so until then none may be dropped.
            keeps_rows = bool(pipeline.outer_columns) and any(map(is_global_aggregation, following))
            if keeps_rows and not pipeline.row_condition:
                pipeline.set_row_condition("true")
            if not depends_on_order(clauses[index:]):
                pipeline.order = []
            match clause:
                case ast.With() | ast.Return():
                    variables = translate_projection(clause, scope, pipeline, keeps_rows)
                    scope = replace(scope, variables={**scope.imported, **variables})
                case ast.Match():
                    scope = self._translate_match(clause, scope)
                case ast.Unwind():
                    items = translate_expression(clause.expression, scope)
                    item = self._unwind_list(items, is_optional=False, keeps_order=depends_on_order(following))
                    scope = scope.bind_variables({clause.alias.this: item})
                case ast.CallSubquery(in_transactions=None):
                    scope = self._translate_call(clause, scope)
                case _:
                    raise VrdError(f"Cypher can only read here: leave out this {type(clause).__name__} clause")
            pipeline.keep_columns(value.text for value in scope.variables.values())
        return variables

    def _translate_match(self, clause: AstNode, scope: Scope) -> Scope:
        pipeline, match = self.pipeline, translate_match(clause, scope)
        if clause.optional and match.deferred:
            required = build_match(clause.pattern.paths, clause.where)
            names = list(match.variables)
            return self._unwind_rows([self._collect_rows([required], names, scope)], names, scope, is_optional=True)
        is_first = not pipeline.clauses and not clause.optional
        marks_rows = pipeline.row_condition and not clause.optional
        if marks_rows and not match.marker:
            raise UnsupportedError("a MATCH without a new node or relationship before an aggregation in a subquery")
        with pipeline.merge_equal_rows() if match.has_duplicates else nullcontext():
            prefix = "OPTIONAL " if clause.optional or marks_rows else ""
            hint = f" HINT {match.join_hint}" if match.join_hint and is_first else ""
            pipeline.add_clause(prefix + match.format_clause() + hint, match.columns, keeps_order=False)
            if marks_rows:
                pipeline.add_filter(f"{match.marker} IS NOT NULL")
            scope = scope.bind_variables(match.variables)
            if match.has_duplicates:
                originals = match.undirected_relationships
                detached = dict(zip(originals, pipeline.store_values(map(detach_relationship, originals)), strict=True))
                replaced = {value.text for value in originals}
                pipeline.columns = [column for column in pipeline.columns if column not in replaced]
                pipeline.add_aggregation({})
                variables = {name: detached.get(value, value) for name, value in match.variables.items()}
                scope = scope.bind_variables(variables)
        for condition in match.deferred:
            pipeline.add_filter(require_type(translate_expression(condition, scope), BOOLEAN).text)
        return scope

    def _unwind_list(self, items: Value, is_optional: bool, keeps_order: bool) -> Value:
        """Returns the item. With `is_optional`, an empty list gives one row, with null."""
        pipeline, column = self.pipeline, create_name("v")
        if not is_list(items) and items.type is not NULL:
            raise UnsupportedError(f"UNWIND of {items.type}")
        (items,) = pipeline.store_values([require_list(items)])
        assert isinstance(items.type, List)
        pipeline.sort_rows()
        if is_optional or pipeline.row_condition:
            size = f"size({items.text})"
            pipeline.add_clause(
                f"UNWIND range(0, CASE WHEN {size} > 0 THEN {size} - 1 ELSE 0 END) AS {column}", [column]
            )
            if not is_optional:
                pipeline.add_filter(f"{size} > 0")
            (item,) = pipeline.store_values([get_item(items, Value(column, INTEGER))])
        else:
            pipeline.add_clause(f"UNWIND {items.text} AS {column}", [column])
            item = Value(column, items.type.element)
        if keeps_order:
            (row_index,) = pipeline.store_values([Value(f"udf_row_index({column} IS NULL)", INTEGER)])
            pipeline.order = [SortKey(row_index.text, False)]
        return item

    def _translate_call(self, clause: AstNode, scope: Scope) -> Scope:
        branches, is_distinct = split_union(clause.query)
        if not all(isinstance(clauses[-1], ast.Return) for clauses in branches):
            raise UnsupportedError("a CALL without RETURN")
        scopes = [_import_variables(clause, clauses[0], scope) for clauses in branches]
        if len(branches) == 1 and not (clause.optional or self.pipeline.row_condition):
            return scope.bind_variables(self._inline_subquery(branches[0], scopes[0]))
        names = _get_column_names(branches[0])
        lists = [self._collect_rows(clauses, names, inner) for clauses, inner in zip(branches, scopes, strict=True)]
        return self._unwind_rows(lists, names, scope, is_optional=bool(clause.optional), is_distinct=is_distinct)

    def _collect_rows(self, clauses: Clauses, names: Sequence[str], scope: Scope) -> Value:
        """A subquery's rows for each outer row, as a list of maps."""
        row = ast.Map(entries=[(name, ast.Identifier(this=name)) for name in names])
        last = build_return(rows=ast.FunctionCall(name="collect", expressions=[row]))
        return self._inline_subquery([*clauses, last], scope)["rows"]

    def _unwind_rows(
        self, lists: Sequence[Value], names: Sequence[str], scope: Scope, is_optional: bool, is_distinct: bool = False
    ) -> Scope:
        row = self._unwind_list(_concatenate_rows(lists, is_distinct), is_optional, keeps_order=True)
        values = self.pipeline.store_values(get_property(row, name) for name in names)
        return scope.bind_variables(dict(zip(names, values, strict=True)))

    def _inline_subquery(self, clauses: Clauses, scope: Scope) -> Mapping[str, Value]:
        pipeline = self.pipeline
        outer_columns, row_condition, order = pipeline.outer_columns, pipeline.row_condition, pipeline.order
        with pipeline.merge_equal_rows():
            pipeline.outer_columns, pipeline.row_condition, pipeline.order = list(pipeline.columns), None, []
            variables = self._translate_clauses(clauses, replace(scope, substitutions={}))
        if order:
            pipeline.order, pipeline.is_sorted = order + pipeline.order, False
        pipeline.outer_columns, pipeline.row_condition = outer_columns, row_condition
        return variables

    def translate_subquery(self, subquery: AstNode, scope: Scope) -> Value:
        kind, (branches, is_distinct) = subquery.kind, split_union(subquery.query)
        if kind == "EXISTS":
            return combine_conditions("OR", (self._count_rows(kind, clauses, scope) for clauses in branches))
        if kind == "COUNT" and len(branches) == 1:
            return self._count_rows(kind, branches[0], scope)
        names, inner = _get_column_names(branches[0]), _import_all(kind, scope)
        rows = _concatenate_rows([self._collect_rows(clauses, names, inner) for clauses in branches], is_distinct)
        if kind == "COUNT":
            return get_size(rows)
        if len(names) != 1:
            raise VrdError("Cypher: a COLLECT subquery must return one column")
        return transform_list(rows, lambda row: get_property(row, names[0]))

    def _count_rows(self, kind: str, clauses: Clauses, scope: Scope) -> Value:
        """EXISTS or COUNT. Ladybug has both for a single MATCH."""
        if len(clauses) > 1 and _keeps_row_count(clauses[-1], ignores_duplicates=kind == "EXISTS"):
            clauses = clauses[:-1]
        if not scope.is_in_lambda and len(clauses) == 1 and isinstance(clauses[0], ast.Match):
            match = translate_match(clauses[0], scope)
            if not (clauses[0].optional or match.deferred or (kind == "COUNT" and match.has_duplicates)):
                return Value(f"{kind} {{ {match.format_clause()} }}", BOOLEAN if kind == "EXISTS" else INTEGER)
        last = build_return(count=ast.FunctionCall(name="count", expressions=[ast.Star()]))
        count = self._inline_subquery([*clauses, last], _import_all(kind, scope))["count"]
        return Value(f"({count.text} > 0)", BOOLEAN) if kind == "EXISTS" else count

    def find_endpoint(self, relationship: Value, is_start: bool, scope: Scope) -> Value:
        if not isinstance(relationship.type, Entity) or relationship.type.is_node:
            raise VrdError(f"Cypher: expected a relationship, but got {relationship.type}")
        if not scope.can_add_clauses:
            raise ClausesRequiredError("startNode() or endNode() inside a pattern or list expression")
        pipeline, node, node_id = self.pipeline, create_name("v"), create_name("v")
        definitions = [RELATIONSHIP_TABLES[table] for table in relationship.type.tables]
        tables = frozenset(table.source if is_start else table.target for table in definitions)
        field = "_src" if is_start else "_dst"
        pipeline.add_projection({node_id: f"({detach_relationship(relationship).text}).{field}"})
        text = f"OPTIONAL MATCH ({node}:{':'.join(sorted(tables))}) WHERE id({node}) = {node_id}"
        pipeline.add_clause(text, [node], keeps_order=False)
        return Value(node, Entity(True, tables), is_pattern_variable=True)


def _keeps_row_count(clause: AstNode, ignores_duplicates: bool) -> bool:
    if not isinstance(clause, ast.Return) or clause.skip or clause.limit or find_aggregates(clause):
        return False
    return ignores_duplicates or not clause.distinct


def _import_variables(call: AstNode, first_clause: AstNode, scope: Scope) -> Scope:
    if call.variables is None:  # only a leading WITH sees the outer variables
        return replace(scope, variables=scope.variables if isinstance(first_clause, ast.With) else {}, imported={})
    imported = scope.variables
    if isinstance(call.variables, list):
        imported = {variable.this: translate_expression(variable, scope) for variable in call.variables}
    return replace(scope, variables=imported, imported=imported)


def _import_all(kind: str, scope: Scope) -> Scope:
    if not scope.can_add_clauses:
        raise ClausesRequiredError(f"this {kind} subquery or pattern inside a pattern's properties or reduce()")
    return replace(scope, imported=scope.variables)


def _get_column_names(clauses: Clauses) -> list[str]:
    if not isinstance(clauses[-1], ast.Return) or not all(isinstance(item, Item) for item in clauses[-1].expressions):
        raise UnsupportedError("this subquery without a RETURN that names its columns")
    return [item.name for item in clauses[-1].expressions]


def _concatenate_rows(lists: Sequence[Value], is_distinct: bool) -> Value:
    rows = reduce(partial(compute_arithmetic, "+"), lists)
    return deduplicate_list(rows) if is_distinct else rows
