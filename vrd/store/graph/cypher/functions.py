"""Cypher's scalar and list functions."""

import math
from collections.abc import Sequence

from vrd.store.graph.cypher.datatypes import (
    BOOLEAN,
    DATE,
    DATETIME,
    FINITE,
    FLOAT,
    INTEGER,
    LOCAL_DATETIME,
    NULL,
    NUMERIC,
    STRING,
    Entity,
    List,
    Path,
    Scalar,
    Struct,
    Type,
    UnsupportedError,
)
from vrd.store.graph.cypher.operators import build_equality, call_udf, convert_to_string, get_item, get_size, get_slice
from vrd.store.graph.cypher.schema import TABLE_LABELS
from vrd.store.graph.cypher.temporal import CONSTRUCTORS
from vrd.store.graph.cypher.udfs import UDFS
from vrd.store.graph.cypher.values import (
    RANDOM,
    Value,
    build_constant,
    build_list,
    build_map,
    build_null,
    convert_value,
    filter_list,
    get_entries,
    get_fields,
    is_list,
    propagate_null,
    require_list,
)

# Each function's overloads, as a Ladybug expression with the parameter types and the result type.
type Overload = tuple[str, tuple[Type, ...], Type]


def _build_overload(udf: str) -> Overload:
    _, parameters, result = UDFS[udf]
    return f"{udf}({', '.join('{}' for _ in parameters)})", parameters, result


WIDENED_TYPES: dict[Type, tuple[Type, ...]] = {FLOAT: NUMERIC, FINITE: (INTEGER,)}
FLOAT_FUNCTIONS = ("sqrt", "log10", "sin", "cos", "tan", "asin", "acos", "atan", "degrees", "radians", "ceil", "floor")
STRING_FUNCTIONS = ("lower", "upper", "trim", "ltrim", "rtrim", "left", "right", "replace", "split", "reverse")
ALIASES = {
    "tolower": "lower",
    "toupper": "upper",
    "btrim": "trim",
    "char_length": "size",
    "character_length": "size",
    **{f"to{name}ornull": f"to{name}" for name in ("integer", "float", "boolean", "string")},
}
OVERLOADS: dict[str, list[Overload]] = {
    **{name: [(f"{name}({{}})", (FLOAT,), FLOAT)] for name in FLOAT_FUNCTIONS},
    **{name: [_build_overload(f"udf_{name}")] for name in (*STRING_FUNCTIONS, "exp", "sign")},
    "size": [_build_overload("udf_length")],
    "substring": [_build_overload("udf_suffix"), _build_overload("udf_substring")],
    "log": [("ln({})", (FLOAT,), FLOAT)],
    "atan2": [("atan2({}, {})", (FLOAT, FLOAT), FLOAT)],
    "abs": [("abs({})", (number,), number) for number in NUMERIC],
    "isnan": [("({} = CAST('nan' AS DOUBLE))", (FLOAT,), BOOLEAN)],
    "round": [("udf_round({}, 0)", (FLOAT,), FLOAT), _build_overload("udf_round")],
    "pi": [(repr(math.pi), (), FINITE)],
    "e": [(repr(math.e), (), FINITE)],
    "rand": [(RANDOM, (), FINITE)],
    "range": [
        ("range({}, {})", (INTEGER,) * 2, List(INTEGER)),
        ("range({0}, {0} + ({1} - {0}) / {2} * {2}, {2})", (INTEGER,) * 3, List(INTEGER)),
    ],
    "tointeger": [
        ("CASE {} WHEN true THEN 1 WHEN false THEN 0 END", (BOOLEAN,), INTEGER),
        _build_overload("udf_truncate"),
        _build_overload("udf_parse_integer"),
    ],
    "date": [("udf_parse_temporal(left({}, 10))", (source,), DATE) for source in (STRING, *CONSTRUCTORS.values())],
    "localdatetime": [("udf_parse_temporal({})", (source,), LOCAL_DATETIME) for source in (STRING, DATETIME)],
    "datetime": [("udf_parse_temporal({})", (source,), DATETIME) for source in (STRING, LOCAL_DATETIME)],
    "tofloat": [("{}", (FINITE,), FINITE), ("{}", (FLOAT,), FLOAT), _build_overload("udf_parse_float")],
    "toboolean": [
        ("{}", (BOOLEAN,), BOOLEAN),
        ("({} <> 0)", (INTEGER,), BOOLEAN),
        _build_overload("udf_parse_boolean"),
    ],
}


def call_function(name: str, arguments: Sequence[Value]) -> Value:
    name = ALIASES.get(name, name)
    if len(arguments) == 1 and (result := _call_unary_function(name, arguments[0])):
        return result
    if name == "nullif" and len(arguments) == 2:
        is_equal = build_equality(*arguments).text
        return Value(f"CASE WHEN NOT coalesce({is_equal}, false) THEN {arguments[0].text} END", arguments[0].type)
    for template, parameters, result_type in OVERLOADS.get(name, ()):
        if len(parameters) == len(arguments) and all(map(_is_accepted, arguments, parameters, strict=True)):
            texts = (value.text for value in map(convert_value, arguments, parameters, strict=True))
            return Value(template.format(*texts), result_type)
    raise UnsupportedError(f"the function {name}({', '.join(str(argument.type) for argument in arguments)})")


def _is_accepted(argument: Value, parameter: Type) -> bool:
    return argument.type in (NULL, parameter, *WIDENED_TYPES.get(parameter, ()))


def _call_unary_function(name: str, argument: Value) -> Value | None:
    """The functions whose result type depends on the argument's. None for any other."""
    text = argument.text
    match name, argument.type:
        case "tostring", _:
            return convert_to_string(argument)
        case "tointeger", Scalar.INTEGER:
            return argument
        case "date", Struct(keys=("day", "month", "year"), fields=(Scalar.INTEGER, Scalar.INTEGER, Scalar.INTEGER)):
            return call_udf("udf_build_date", *reversed(get_fields(argument)))
        case "isempty", _:
            return Value(f"({call_function('size', [argument]).text} = 0)", BOOLEAN)
        case "size", _ if is_list(argument):
            return get_size(argument)
        case "head" | "last", _:
            return get_item(argument, build_constant(0 if name == "head" else -1))
        case "tail", _:
            return get_slice(argument, build_constant(1), None)
        case "reverse", _ if is_list(argument):
            items = require_list(argument)
            return Value(f"list_reverse({items.text})", items.type)
        case "length", Path():
            return Value(f"size(rels({text}))", INTEGER)
        case "nodes", Path() as path:
            path.check_nodes()
            return Value(f"nodes({text})", List(path.node))
        case "relationships", Path(relationship=relationship):
            return Value(f"rels({text})", List(relationship))
        case "type", Entity(is_node=False):
            return propagate_null([argument], Value(f"label({text})", STRING))
        case "labels", Entity(is_node=True, tables=tables):
            cases = " ".join(f"WHEN '{table}' THEN {TABLE_LABELS[table]}" for table in sorted(tables))
            return propagate_null([argument], Value(f"CASE label({text}) {cases} END", List(STRING)))
        case "properties", Entity() | Struct(keys=tuple()):
            entries, optional_keys = get_entries(argument)
            return propagate_null([argument], build_map(entries, optional_keys))
        case "keys", Entity() | Struct(keys=tuple()):
            return propagate_null([argument], _get_keys(argument))
        case "length" | "nodes" | "relationships" | "type" | "labels" | "properties" | "keys", _ if (
            argument.type is NULL
        ):
            return build_null()
    return None


def _get_keys(owner: Value) -> Value:
    entries, optional_keys = get_entries(owner)
    names = [
        propagate_null([value] if key in optional_keys else [], build_constant(key)) for key, value in entries.items()
    ]
    return filter_list(build_list(names, STRING), lambda name: Value(f"{name.text} IS NOT NULL", BOOLEAN))
