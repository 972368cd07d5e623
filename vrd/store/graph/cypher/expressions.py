"""Translates an expression tree into a typed Ladybug expression. Unlisted constructs raise UnsupportedError."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from cypherast import ast
from cypherast.ast import AstNode

from vrd.errors import VrdError
from vrd.store.graph.cypher import operators
from vrd.store.graph.cypher.datatypes import (
    BOOLEAN,
    INTEGER,
    NULL,
    STRING,
    Entity,
    List,
    Type,
    UnsupportedError,
    unify_types,
)
from vrd.store.graph.cypher.functions import call_function
from vrd.store.graph.cypher.operators import build_equality, combine_conditions, negate_condition
from vrd.store.graph.cypher.parser import Subquery, build_return
from vrd.store.graph.cypher.schema import TABLE_LABELS
from vrd.store.graph.cypher.scope import ClausesRequiredError, Context, Scope
from vrd.store.graph.cypher.values import (
    Value,
    build_constant,
    build_list,
    build_map,
    build_null,
    convert_value,
    create_name,
    filter_list,
    format_null_test,
    get_entries,
    get_property,
    propagate_null,
    require_list,
    require_type,
    transform_list,
    unify_values,
)

MAX_INLINE_ITEMS = 20
CONNECTIVES = {ast.And: "AND", ast.Or: "OR", ast.Xor: "XOR"}
ARITHMETIC = {ast.Add: "+", ast.Sub: "-", ast.Mul: "*", ast.Div: "/", ast.Mod: "%", ast.Pow: "^"}
ORDERINGS = {ast.LT: "<", ast.LTE: "<=", ast.GT: ">", ast.GTE: ">="}
STRING_MATCHES = {
    ast.StartsWith: "STARTS WITH",
    ast.EndsWith: "ENDS WITH",
    ast.Contains: "CONTAINS",
    ast.RegexMatch: "=~",
}
BINARY_OPERATORS: dict[type, Callable[[Value, Value], Value]] = {
    ast.EQ: build_equality,
    ast.NEQ: lambda left, right: negate_condition(build_equality(left, right)),
    ast.In: operators.check_membership,
    **{kind: partial(operators.compute_arithmetic, symbol) for kind, symbol in ARITHMETIC.items()},
    **{kind: partial(operators.compare_order, symbol) for kind, symbol in ORDERINGS.items()},
    **{kind: partial(operators.match_strings, symbol) for kind, symbol in STRING_MATCHES.items()},
}


def translate_expression(node: AstNode, scope: Scope) -> Value:
    if scope.substitutions and (substitution := scope.substitutions.get(repr(node))):
        return substitution.value
    translate, context = partial(translate_expression, scope=scope), scope.context
    match node:
        case ast.Null():
            return build_null()
        case ast.Literal():
            return build_constant(node.this)
        case ast.Neg(this=ast.Integer() | ast.Float() as literal):
            return build_constant(-literal.this)
        case ast.Parameter():
            return _translate_parameter(node.name, context)
        case ast.Identifier():
            if node.this not in scope.variables:
                raise VrdError(f"Cypher: Variable `{node.this}` not defined")
            return scope.variables[node.this]
        case ast.Property():
            return get_property(translate(node.this), node.name)
        case ast.And() | ast.Or() | ast.Xor():
            return combine_conditions(CONNECTIVES[type(node)], map(translate, flatten_operands(node, type(node))))
        case ast.Binary():
            return BINARY_OPERATORS[type(node)](translate(node.this), translate(node.expression))
        case ast.Not():
            return negate_condition(translate(node.this))
        case ast.Neg():
            return operators.compute_arithmetic("*", build_constant(-1), translate(node.this))
        case ast.IsNull():
            is_null = Value(format_null_test(translate(node.this)), BOOLEAN)
            return negate_condition(is_null) if node.not_ else is_null
        case ast.LabelPredicate():
            return check_labels(translate(node.this), node.labels.labels)
        case ast.List():
            return build_list([translate(item) for item in node.expressions])
        case ast.Map():
            return build_map({key: translate(item) for key, item in node.entries})
        case ast.MapProjection():
            return _translate_map_projection(node, scope)
        case ast.ListSubscript():
            return operators.get_item(translate(node.this), translate(node.index))
        case ast.ListSlice():
            start, end = (bound and translate(bound) for bound in (node.start, node.end))
            return operators.get_slice(translate(node.this), start, end)
        case ast.Case():
            return _translate_case(node, scope)
        case ast.Coalesce() if node.expressions:
            values = unify_values([translate(item) for item in node.expressions])
            return _build_case([(negate_condition(Value(format_null_test(value), BOOLEAN)), value) for value in values])
        case ast.Quantifier() | ast.ListComprehension():
            return _translate_iteration(node, scope)
        case ast.ListLambda(name="reduce"):
            return _translate_reduce(node, scope)
        case Subquery():
            return scope.subqueries.translate_subquery(node, scope)
        case ast.FunctionCall(name="exists", expressions=[Subquery(kind="EXISTS") as pattern]):
            return translate(pattern)
        case ast.FunctionCall(name="startnode" | "endnode", expressions=[relationship]):
            return scope.subqueries.find_endpoint(translate(relationship), node.name == "startnode", scope)
        case ast.FunctionCall(distinct=None):
            context.random_call_count += node.name == "rand"
            return call_function(node.name, [translate(argument) for argument in node.expressions])
    raise UnsupportedError(f"{getattr(node, 'name', type(node).__name__)} in this position")


def _translate_parameter(name: str, context: Context) -> Value:
    """A literal, except for a long list, on which Ladybug's parser is slow."""
    value = context.user_parameters[name]
    if isinstance(value, list) and len(value) > MAX_INLINE_ITEMS and {*map(type, value)} in ({str}, {int}):
        context.parameters[name := create_name("p")] = value
        return Value(f"${name}", List(STRING if isinstance(value[0], str) else INTEGER))
    return build_constant(value)


def flatten_operands(node: AstNode, operator: type[AstNode]) -> list[AstNode]:
    """The operands of a chain of `operator`, without the recursion that a long chain would exhaust."""
    operands, pending = [], [node]
    while pending:
        if isinstance(current := pending.pop(), operator):
            pending += [current.expression, current.this]
        else:
            operands.append(current)
    return operands


def select_tables(tables: frozenset[str], alternatives: list[list[str]]) -> frozenset[str]:
    """Those of `tables` that have all labels of one of `alternatives`. A relationship's label is its type."""
    return frozenset(
        table for table in tables if any({*labels} <= {*TABLE_LABELS.get(table, [table])} for labels in alternatives)
    )


def check_labels(entity: Value, alternatives: list[list[str]]) -> Value:
    if entity.type is NULL:
        return build_null(BOOLEAN)
    if not isinstance(entity.type, Entity):
        raise VrdError(f"Cypher: {entity.type} has no labels")
    tables = sorted(select_tables(entity.type.tables, alternatives))
    matches = (Value(f"label({entity.text}) = '{table}'", BOOLEAN) for table in tables)
    return propagate_null([entity], combine_conditions("OR", matches))


def _translate_map_projection(node: AstNode, scope: Scope) -> Value:
    owner = translate_expression(node.this, scope)
    entries: dict[str, Value] = {}
    for entry in node.entries:
        match entry:
            case ast.PropertySelector():
                entries[entry.name] = get_property(owner, entry.name)
            case str():
                entries[entry] = translate_expression(ast.Identifier(this=entry), scope)
            case (key, item):
                entries[key] = translate_expression(item, scope)
    has_star = any(isinstance(entry, ast.Star) for entry in node.entries)
    properties, optional_keys = get_entries(owner) if has_star else ({}, frozenset())
    return propagate_null([owner], build_map(properties | entries, optional_keys - entries.keys()))


def _translate_case(node: AstNode, scope: Scope) -> Value:
    subject = node.this and translate_expression(node.this, scope)
    branches = []
    for condition_node, result in node.ifs:
        condition = translate_expression(condition_node, scope)
        condition = build_equality(subject, condition) if subject else condition
        branches.append((condition, translate_expression(result, scope)))
    if node.default:
        branches.append((operators.TRUE, translate_expression(node.default, scope)))
    return _build_case(branches)


def _build_case(branches: list[tuple[Value, Value]]) -> Value:
    results = unify_values([result for _, result in branches])
    if results[0].type is NULL:
        return results[0]
    cases = [
        f"ELSE {result.text}"
        if condition is operators.TRUE
        else f"WHEN {require_type(condition, BOOLEAN).text} THEN {result.text}"
        for (condition, _), result in zip(branches, results, strict=True)
    ]
    return Value(f"CASE {' '.join(cases)} END", results[0].type)


def _translate_in_lambda(node: AstNode, scope: Scope, variables: dict[str, Value]) -> Value:
    lambda_scope = replace(scope.bind_variables(variables), can_add_clauses=False, is_in_lambda=True)
    return translate_expression(node, lambda_scope)


def _translate_iteration(node: AstNode, scope: Scope) -> Value:
    """A quantifier or a list comprehension."""
    is_quantifier = isinstance(node, ast.Quantifier)
    if is_quantifier and not node.where:
        raise VrdError(f"Cypher: {node.name}() needs a WHERE condition")
    if is_quantifier:
        condition, result = None, ast.And(this=node.where, expression=ast.Boolean(this=True))
    else:
        condition, result = node.where, node.projection

    def translate_for(body: AstNode, item: Value) -> Value:
        return _translate_in_lambda(body, scope, {node.variable.this: item})

    results = items = require_list(translate_expression(node.source, scope))
    try:
        if condition:
            results = filter_list(results, lambda item: require_type(translate_for(condition, item), BOOLEAN))
        if result:
            results = transform_list(results, partial(translate_for, result))
    except ClausesRequiredError:  # the body has a subquery, so the iteration becomes one too
        source = create_name("source")
        clauses = [
            ast.Unwind(expression=ast.Identifier(this=source), alias=node.variable),
            ast.With(expressions=[ast.Star()], where=condition and ast.Where(this=condition)),
            build_return(item=result or node.variable),
        ]
        subquery = Subquery(kind="COLLECT", query=ast.Query(clauses=clauses))
        results = propagate_null([items], translate_expression(subquery, scope.bind_variables({source: items})))
    return operators.apply_quantifier(node.name, results) if is_quantifier else results


def _translate_reduce(node: AstNode, scope: Scope) -> Value:
    """Ladybug's list_reduce has no initial value, so it runs over (accumulator, index) pairs from index -1."""
    items = require_list(translate_expression(node.source, scope))
    initial = translate_expression(node.initial, scope)
    state, pair = create_name("x"), create_name("x")

    def translate_step(accumulator_type: Type) -> Value:
        variables = {
            node.accumulator.this: Value(f"struct_extract({state}, 'f0')", accumulator_type),
            node.variable.this: operators.get_item(items, Value(f"struct_extract({pair}, 'f1')", INTEGER)),
        }
        return _translate_in_lambda(node.expression, scope, variables)

    result_type, previous_type = initial.type, None
    while result_type != previous_type:
        result_type, previous_type = unify_types([result_type, translate_step(result_type).type]), result_type
    step = convert_value(translate_step(result_type), result_type)
    indices = Value(f"range(-1, size({items.text}) - 1)", List(INTEGER))
    first = convert_value(initial, result_type).text
    pairs = transform_list(indices, lambda index: Value(f"{{f0: {first}, f1: {index.text}}}", NULL))
    body = f"{{f0: {step.text}, f1: struct_extract({pair}, 'f1')}}"  # Ladybug crashes on a constant body
    return Value(f"list_reduce({pairs.text}, ({state}, {pair}) -> {body}).f0", result_type)
