"""Cypher's operators, with Neo4j's treatment of nulls, NaN, mixed types and list indices."""

from collections.abc import Iterable
from operator import add, mul, sub

from vrd.errors import VrdError
from vrd.store.graph.cypher.datatypes import (
    BOOLEAN,
    FINITE,
    FLOAT,
    INTEGER,
    NULL,
    NUMBER,
    NUMERIC,
    STRING,
    Entity,
    List,
    Path,
    Scalar,
    Struct,
    UnsupportedError,
)
from vrd.store.graph.cypher.temporal import CONSTRUCTORS
from vrd.store.graph.cypher.udfs import UDFS
from vrd.store.graph.cypher.values import (
    Value,
    build_constant,
    build_list,
    build_null,
    convert_value,
    get_entries,
    get_fields,
    get_property,
    is_list,
    propagate_null,
    require_list,
    require_type,
    transform_list,
    unify_values,
)

TRUE, FALSE = build_constant(True), build_constant(False)
# On integer constants, for SKIP and LIMIT.
FOLDED_OPERATORS = {"+": add, "-": sub, "*": mul}
NAN = build_constant(float("nan"))


def call_udf(name: str, *arguments: Value) -> Value:
    return Value(f"{name}({', '.join(argument.text for argument in arguments)})", UDFS[name].result)


def combine_conditions(operator: str, conditions: Iterable[Value]) -> Value:
    """AND, OR or XOR over any number of `conditions`."""
    texts = [require_type(condition, BOOLEAN).text for condition in conditions]
    if not texts:
        return TRUE if operator == "AND" else FALSE
    return Value(f"({f' {operator} '.join(texts)})", BOOLEAN)


def negate_condition(condition: Value) -> Value:
    return Value(f"(NOT {require_type(condition, BOOLEAN).text})", BOOLEAN)


def apply_quantifier(name: str, results: Value) -> Value:
    """Ladybug's own any(), all(), none() and single() give wrong results inside another lambda."""
    return call_udf("udf_quantifier", build_constant(name), results)


def build_equality(left: Value, right: Value) -> Value:
    match left.type, right.type:
        case (Scalar.NULL, _) | (_, Scalar.NULL):
            return build_null(BOOLEAN)
        case Scalar(), Scalar() if _are_comparable(left, right):
            return _compare_scalars("=", left, right)
        case Entity(), Entity():
            return Value(f"(id({left.text}) = id({right.text}))", BOOLEAN)
        case Path(), _:
            raise UnsupportedError("comparing paths; compare their relationships()")
        case Struct() as first, Struct() as second:
            if first.optional_keys or second.optional_keys:
                raise UnsupportedError("comparing maps of all properties")
            if (first.keys, len(first.fields)) == (second.keys, len(second.fields)):
                fields = map(build_equality, get_fields(left), get_fields(right), strict=True)
                return propagate_null([left, right], combine_conditions("AND", fields))
        case _ if is_list(left) and is_list(right):
            return _compare_lists(require_list(left), require_list(right))
    return propagate_null([left, right], FALSE)


def _compare_lists(left: Value, right: Value) -> Value:
    """Ladybug treats two null items as equal."""
    indices = Value(f"range(0, size({left.text}) - 1)", List(INTEGER))
    results = transform_list(indices, lambda index: build_equality(get_item(left, index), get_item(right, index)))
    return Value(f"(size({left.text}) = size({right.text}) AND {apply_quantifier('all', results).text})", BOOLEAN)


def compare_order(operator: str, left: Value, right: Value) -> Value:
    if not isinstance(left.type, Scalar) and not isinstance(right.type, Scalar):
        raise UnsupportedError(f"{operator} between {left.type} and {right.type}")
    return _compare_scalars(operator, left, right) if _are_comparable(left, right) else build_null(BOOLEAN)


def _are_comparable(left: Value, right: Value) -> bool:
    return (left.type == right.type != NULL) or (left.type in NUMERIC and right.type in NUMERIC)


def _compare_scalars(operator: str, left: Value, right: Value) -> Value:
    greater, lesser = (right, left) if "<" in operator else (left, right)
    may_be_nan = greater.type in (FLOAT, NUMBER)
    text = f" {operator} ".join(value.text for value in unify_values([left, right]))
    if may_be_nan:  # in Ladybug NaN is the greatest number, and equals itself
        text += f" AND ({greater.text} <> {NAN.text} OR {lesser.text} IS NULL)"
    return Value(f"({text})", BOOLEAN)


def check_membership(item: Value, items: Value) -> Value:
    if isinstance(items.type, Struct) and is_list(items):
        return combine_conditions("OR", (build_equality(item, field) for field in get_fields(items)))
    items = require_list(items)
    assert isinstance(items.type, List)
    if item.type != items.type.element or item.type not in (STRING, INTEGER, FINITE):
        return apply_quantifier("any", transform_list(items, lambda other: build_equality(item, other)))
    text = f"({item.text} IN {items.text})"
    # Ladybug gives null for `null IN []`.
    return Value(text if items.parts else f"(size({items.text}) > 0 AND {text})", BOOLEAN)


def match_strings(operator: str, left: Value, right: Value) -> Value:
    if left.type is not STRING or right.type is not STRING:
        return build_null(BOOLEAN)
    if operator == "=~":
        return call_udf("udf_regex", left, right)
    return Value(f"({left.text} {operator} {right.text})", BOOLEAN)


def convert_to_string(value: Value) -> Value:
    match value.type:
        case Scalar.STRING | Scalar.NULL:
            return convert_value(value, STRING)
        case Scalar.INTEGER | Scalar.BOOLEAN:
            return Value(f"lower(CAST({value.text} AS STRING))", STRING)
        case Scalar.FINITE | Scalar.FLOAT:
            return call_udf("udf_format_float", value)
        case Scalar.NUMBER:
            return call_udf("udf_format_number", value)
    for name, temporal_type in CONSTRUCTORS.items():
        if value.type is temporal_type:
            return call_udf("udf_format_temporal", value, build_constant(name))
    raise UnsupportedError(f"converting {value.type} to a string")


def compute_arithmetic(operator: str, left: Value, right: Value) -> Value:
    types = {left.type, right.type}
    if NULL in types:
        return build_null()
    if operator == "+" and (is_list(left) or is_list(right)):
        return _concatenate_lists(left, right)
    if operator == "+" and STRING in types:
        return call_udf("udf_concat", convert_to_string(left), convert_to_string(right))
    if not types.issubset(NUMERIC):
        raise VrdError(f"Cypher: {operator} cannot take {left.type} and {right.type}")
    if types == {INTEGER} and operator in FOLDED_OPERATORS and None not in (left.constant, right.constant):
        return build_constant(FOLDED_OPERATORS[operator](left.constant, right.constant))
    if operator == "^" or (types & {FINITE, FLOAT}):
        is_finite = types <= {INTEGER, FINITE} and (operator in "+-*" or (operator == "/" and right.constant))
        result = FINITE if is_finite else FLOAT
    elif NUMBER in types and operator == "/":
        return call_udf("udf_divide", convert_value(left, NUMBER), convert_value(right, NUMBER))
    else:
        result = NUMBER if NUMBER in types else INTEGER
    return Value(f"({convert_value(left, result).text} {operator} {convert_value(right, result).text})", result)


def _concatenate_lists(left: Value, right: Value) -> Value:
    first, second = unify_values(
        [require_list(value if is_list(value) else build_list([value])) for value in (left, right)]
    )
    scalars = [value for value in (left, right) if not is_list(value)]
    return propagate_null(scalars, Value(f"list_concat({first.text}, {second.text})", first.type))


def get_size(items: Value) -> Value:
    if isinstance(items.type, Struct) and is_list(items):
        return propagate_null([items], build_constant(len(items.type.fields)))
    return Value(f"size({require_list(items).text})", INTEGER)


def get_item(items: Value, index: Value) -> Value:
    if index.type is STRING:
        if index.constant is None:
            return _get_dynamic_property(items, index)
        return get_property(items, index.constant)
    index = require_type(index, INTEGER)
    if is_list(items) and index.constant is not None and (items.parts or isinstance(items.type, Struct)):
        fields = items.parts or get_fields(items)
        return fields[index.constant] if -len(fields) <= index.constant < len(fields) else build_null()
    items = require_list(items)
    assert isinstance(items.type, List)
    position = call_udf("udf_index", index, get_size(items))
    return Value(f"list_extract({items.text}, {position.text})", items.type.element)


def _get_dynamic_property(owner: Value, key: Value) -> Value:
    entries, _ = get_entries(owner)
    values = unify_values([*entries.values(), build_null()])
    cases = (
        f"WHEN {build_constant(name).text} THEN {value.text}" for name, value in zip(entries, values, strict=False)
    )
    return Value(f"CASE {key.text} {' '.join(cases)} END", values[0].type) if entries else values[0]


def get_slice(items: Value, start: Value | None, end: Value | None) -> Value:
    items = require_list(items)
    size = get_size(items)
    first, last = (
        call_udf("udf_bound", require_type(bound, INTEGER), size).text if bound else None for bound in (start, end)
    )
    return Value(f"list_slice({items.text}, {first or 0} + 1, {last or size.text})", items.type)
