"""Typed fragments of Ladybug's Cypher, and the conversions between them."""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

from vrd.errors import VrdError
from vrd.store.graph.cypher.datatypes import (
    BOOLEAN,
    COLUMN_TYPES,
    FINITE,
    FLOAT,
    INTEGER,
    NULL,
    NUMBER,
    STRING,
    Entity,
    List,
    Scalar,
    Struct,
    Type,
    UnsupportedError,
    format_type,
    unify_types,
)
from vrd.store.graph.cypher.schema import TABLE_COLUMNS
from vrd.store.graph.cypher.temporal import DATE_COMPONENTS, TIME_COMPONENTS

# A rewrite may repeat its operands, so nested ones grow exponentially.
MAX_TEXT_LENGTH = 2_000_000
# With these escaped, a search of the text for generated names and syntax never matches inside a string literal.
ESCAPED_CHARACTER = re.compile(r"[^A-Za-z0-9 .:/\x80-\U0010ffff-]")
COLUMN = re.compile(r"\bv_\d+\b")
RANDOM = "random()"

_name_indices = count()


@dataclass(frozen=True)
class Value:
    text: str
    type: Type
    constant: Any = None
    """The Python value of a constant scalar."""
    parts: tuple[Value, ...] | None = None
    """The items of a list or map literal."""
    is_pattern_variable: bool = False

    def __post_init__(self) -> None:
        if len(self.text) > MAX_TEXT_LENGTH:
            raise UnsupportedError("an expression that is nested this deeply; name its parts with WITH")

    @property
    def is_constant(self) -> bool:
        return not COLUMN.search(self.text) and RANDOM not in self.text


def create_name(prefix: str) -> str:
    """A unique name. Ladybug's names ignore case and cannot be shadowed, so none of the user's reaches it."""
    return f"{prefix}_{next(_name_indices)}"


def build_null(value_type: Type = NULL) -> Value:
    name = format_type(value_type)
    return Value(f"CAST(NULL AS {name})" if name else "NULL", value_type)


def build_constant(constant: Any) -> Value:
    """The Value of a literal or of a user's parameter."""
    match constant:
        case None:
            return build_null()
        case bool():
            return Value(str(constant).lower(), BOOLEAN, constant)
        case int() if -(2**63) <= constant < 2**63:
            return Value(f"({constant})" if constant < 0 else str(constant), INTEGER, constant)
        case float():
            text = f"CAST('{constant:.17g}' AS DOUBLE)"
            return Value(text, FINITE if math.isfinite(constant) else FLOAT, constant)
        case str():
            text = ESCAPED_CHARACTER.sub(lambda character: f"\\u{ord(character[0]):04x}", constant)
            return Value(f"'{text}'", STRING, constant)
        case Mapping():
            return build_map({str(key): build_constant(item) for key, item in constant.items()})
        case list() | tuple():
            return build_list([build_constant(item) for item in constant])
        case int():
            raise VrdError(f"Cypher: the integer {constant} does not fit in 64 bits")
    raise UnsupportedError(f"a parameter of type {type(constant).__name__}")


def build_list(items: Sequence[Value], element: Type | None = None) -> Value:
    """Without `element`, items of different types keep them, in a struct."""
    if element is None:
        if len({FLOAT if item.type is FINITE else item.type for item in items} - {NULL}) > 1:
            return build_struct(items, Struct(tuple(item.type for item in items)))
        element = unify_types(item.type for item in items)
    parts = tuple(convert_value(item, element) for item in items)
    text = f"[{', '.join(part.text for part in parts)}]"
    if all(item.type is NULL for item in items) and (name := format_type(List(element))):
        text = f"CAST({text} AS {name})"
    return Value(text, List(element), parts=parts)


def build_map(entries: Mapping[str, Value], optional_keys: Iterable[str] = ()) -> Value:
    keys = tuple(sorted(entries))
    fields = [entries[key] for key in keys]
    return build_struct(fields, Struct(tuple(field.type for field in fields), keys, frozenset(optional_keys)))


def build_struct(fields: Sequence[Value], struct: Struct) -> Value:
    text = ", ".join(f"f{index}: {field.text}" for index, field in enumerate(fields or [build_null()]))
    return Value(f"{{{text}}}", struct, parts=tuple(fields))


def get_fields(value: Value) -> Sequence[Value]:
    assert isinstance(value.type, Struct)
    return value.parts or [
        Value(f"struct_extract({value.text}, 'f{index}')", field) for index, field in enumerate(value.type.fields)
    ]


def get_property(owner: Value, key: str) -> Value:
    match owner.type:
        case Entity(tables=tables):
            # A property has one type in all tables.
            for table in tables:
                if column_type := TABLE_COLUMNS[table].get(key):
                    if owner.is_pattern_variable:
                        return Value(f"{owner.text}.`{key}`", COLUMN_TYPES[column_type])
                    return Value(f"struct_extract({owner.text}, '{key}')", COLUMN_TYPES[column_type])
            return build_null()
        case Struct(keys=tuple(keys)):
            return get_fields(owner)[keys.index(key)] if key in keys else build_null()
        case Scalar.DATE | Scalar.LOCAL_DATETIME | Scalar.DATETIME:
            components = DATE_COMPONENTS | ({} if owner.type is Scalar.DATE else TIME_COMPONENTS)
            if key.lower() not in components:
                raise UnsupportedError(f"the component '{key}' of {owner.type}")
            return Value(f"udf_component({owner.text}, '{components[key.lower()]}')", INTEGER)
        case Scalar.NULL:
            return owner
    raise VrdError(f"Cypher: {owner.type} has no property '{key}'")


def get_entries(owner: Value) -> tuple[dict[str, Value], frozenset[str]]:
    """All properties of a node, relationship or map, and the keys that are absent where their value is null."""
    match owner.type:
        case Entity(tables=tables):
            keys = [key for table in sorted(tables) for key in TABLE_COLUMNS[table]]
            return {key: get_property(owner, key) for key in keys}, frozenset(keys)
        case Struct(keys=tuple(names), optional_keys=optional_keys):
            return dict(zip(names, get_fields(owner), strict=True)), optional_keys
    raise UnsupportedError(f"the properties of {owner.type}")


def detach_relationship(value: Value) -> Value:
    """A relationship as a plain struct. Ladybug groups a variable by its pattern's nodes and direction too."""
    if value.is_pattern_variable and isinstance(value.type, Entity) and not value.type.is_node:
        return Value(f"list_extract([{value.text}], 1)", value.type)
    return value


def format_null_test(value: Value) -> str:
    return f"(id({value.text}) IS NULL)" if isinstance(value.type, Entity) else f"({value.text} IS NULL)"


def propagate_null(operands: Iterable[Value], result: Value) -> Value:
    """`result`, or null where one of `operands` is null."""
    nullable = [operand for operand in operands if operand.parts is None and operand.constant is None]
    if not nullable:
        return result
    condition = " OR ".join(map(format_null_test, nullable))
    return Value(f"CASE WHEN NOT ({condition}) THEN {result.text} END", result.type)


def _apply_lambda(function: str, items: Value, body: Callable[[Value], Value]) -> tuple[str, Type]:
    """The call of one of Ladybug's list functions on `items`, and the type of `body`."""
    assert isinstance(items.type, List)
    name = create_name("x")
    result = body(Value(name, items.type.element))
    return f"{function}({items.text}, {name} -> {result.text})", result.type


def transform_list(items: Value, body: Callable[[Value], Value]) -> Value:
    text, element = _apply_lambda("list_transform", items, body)
    return Value(text, List(element))


def filter_list(items: Value, condition: Callable[[Value], Value]) -> Value:
    return Value(_apply_lambda("list_filter", items, condition)[0], items.type)


def convert_value(value: Value, target: Type) -> Value:
    """`target` comes from `unify_types`."""
    source = value.type
    if source == target:
        return value
    if source is NULL:
        return build_null(target)
    if isinstance(target, List):
        if isinstance(source, Struct):
            return propagate_null([value], build_list(get_fields(value), target.element))
        if value.parts is not None:
            return build_list(value.parts, target.element)
        return transform_list(value, lambda item: convert_value(item, target.element))
    if isinstance(target, Struct):
        fields = list(map(convert_value, get_fields(value), target.fields, strict=True))
        return propagate_null([value], build_struct(fields, target))
    if source is INTEGER and target is NUMBER and abs(value.constant or 0) > 2**53:
        raise UnsupportedError(f"the integer {value.constant} beside floats")
    return replace(value, text=f"CAST({value.text} AS DOUBLE)" if source is INTEGER else value.text, type=target)


def unify_values(values: Sequence[Value]) -> list[Value]:
    target = unify_types(value.type for value in values)
    return [convert_value(value, target) for value in values]


def is_list(value: Value) -> bool:
    return isinstance(value.type, List) or (isinstance(value.type, Struct) and value.type.keys is None)


def require_list(value: Value) -> Value:
    if not (is_list(value) or value.type is NULL):
        raise VrdError(f"Cypher: expected a list, but got {value.type}")
    return convert_value(value, unify_types([value.type, List(NULL)]))


def require_type(value: Value, expected: Scalar) -> Value:
    if value.type not in (expected, NULL):
        raise VrdError(f"Cypher: expected {expected}, but got {value.type}")
    return convert_value(value, expected)
