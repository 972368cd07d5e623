"""The static types of Cypher expressions. Ladybug needs one type for each column, where Neo4j types each value."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from datetime import datetime
from enum import Enum
from functools import reduce
from typing import Any

from vrd.errors import VrdError


class UnsupportedError(VrdError):
    """A query for which Ladybug cannot return Neo4j's result. Its argument names the construct."""

    def __str__(self) -> str:
        return f"Cypher: the embedded engine does not support {self.args[0]}"


class Scalar(Enum):
    NULL = "null"
    BOOLEAN = "a boolean"
    STRING = "a string"
    INTEGER = "an integer"
    FINITE = "a finite float"
    FLOAT = "a float"
    NUMBER = "a mix of integers and floats"
    DATE = "a date"
    LOCAL_DATETIME = "a local datetime"
    DATETIME = "a datetime"

    def __str__(self) -> str:
        return self.value


NULL, BOOLEAN, STRING, INTEGER, FINITE, FLOAT, NUMBER, DATE, LOCAL_DATETIME, DATETIME = Scalar
NUMERIC = (INTEGER, FINITE, FLOAT, NUMBER)
LADYBUG_TYPES = {NULL: "BOOL", BOOLEAN: "BOOL", INTEGER: "INT64", FINITE: "DOUBLE", FLOAT: "DOUBLE", NUMBER: "DOUBLE"}
COLUMN_TYPES = {"STRING": STRING, "INT64": INTEGER, "DOUBLE": FINITE}


@dataclass(frozen=True)
class List:
    element: Type

    def __str__(self) -> str:
        return "a list"


@dataclass(frozen=True)
class Struct:
    """A map or, without `keys`, a list of mixed types. Fields are named by index, as Ladybug's names ignore case."""

    fields: tuple[Type, ...]
    keys: tuple[str, ...] | None = None
    optional_keys: frozenset[str] = frozenset()
    """Keys that are absent where their value is null."""

    def __str__(self) -> str:
        return "a list of mixed types" if self.keys is None else "a map"


@dataclass(frozen=True)
class Entity:
    """A node or relationship from one of `tables`."""

    is_node: bool
    tables: frozenset[str]
    origin: str = ""
    """The path that it is an element of, whose elements have a struct layout of their own."""

    def __str__(self) -> str:
        return f"a {'node' if self.is_node else 'relationship'} ({'|'.join(sorted(self.tables))})"


@dataclass(frozen=True)
class Path:
    node: Entity
    relationship: Entity
    may_repeat_nodes: bool = False

    def check_nodes(self) -> None:
        if self.may_repeat_nodes:  # Ladybug lists both ends of an empty segment
            raise UnsupportedError("the nodes of a path with a segment of length *0.. beside others")

    def __str__(self) -> str:
        return "a path"


type Type = Scalar | List | Struct | Entity | Path


def unify_types(types: Iterable[Type]) -> Type:
    """The type that holds values of all `types`."""
    return reduce(_unify_pair, [NULL, *types])


def _unify_pair(left: Type, right: Type) -> Type:
    match left, right:
        case _ if left == right or right is NULL:
            return left
        case Scalar.NULL, _:
            return right
        case _ if left in NUMERIC and right in NUMERIC:
            return FLOAT if {left, right} == {FINITE, FLOAT} else NUMBER
        case List(first), List(second):
            return List(_unify_pair(first, second))
        case (List(element), Struct(fields, None)) | (Struct(fields, None), List(element)):
            return List(unify_types([element, *fields]))
        case Struct() as first_struct, Struct() as second_struct if (
            len(first_struct.fields) == len(second_struct.fields)
            and replace(first_struct, fields=second_struct.fields) == second_struct
        ):
            fields = tuple(map(_unify_pair, first_struct.fields, second_struct.fields, strict=True))
            return replace(first_struct, fields=fields)
    raise UnsupportedError(f"{left} and {right} in one column or list; convert them to one type")


def format_type(value_type: Type) -> str | None:
    """Ladybug's name for `value_type`; None if it has no name, as with anything that holds a node."""
    match value_type:
        case Scalar():
            return LADYBUG_TYPES.get(value_type, "STRING")
        case List(element) if name := format_type(element):
            return f"{name}[]"
        case Struct(fields) if all(names := [format_type(field) for field in fields or [NULL]]):
            return f"STRUCT({', '.join(f'f{index} {name}' for index, name in enumerate(names))})"
    return None


def build_decoder(value_type: Type) -> Callable[[Any], Any] | None:
    """The function from a value of Ladybug's driver to the one that vrd returns; None if they are the same."""
    match value_type:
        case Entity():
            return _decode_entity
        case Path():
            value_type.check_nodes()
            return _decode_path
        case Scalar.DATE:
            return lambda text: text and datetime.fromisoformat(text).date()
        case Scalar.LOCAL_DATETIME | Scalar.DATETIME:
            return lambda text: text and datetime.fromisoformat(text + "Z" * (value_type is DATETIME))
        case List(element) if decode := build_decoder(element):
            return lambda items: items and [decode(item) for item in items]
        case Struct():
            return _build_struct_decoder(value_type)
    return None


def _build_struct_decoder(struct: Struct) -> Callable[[Any], Any]:
    decoders = [build_decoder(field) for field in struct.fields]

    def decode_struct(fields: dict[str, Any] | None) -> Any:
        if fields is None:
            return None
        values = [decode(value) if decode else value for decode, value in zip(decoders, fields.values(), strict=False)]
        if struct.keys is None:
            return values
        entries = zip(struct.keys, values, strict=True)
        return {key: value for key, value in entries if value is not None or key not in struct.optional_keys}

    return decode_struct


def _decode_entity(entity: dict[str, Any] | None) -> dict[str, Any] | None:
    """The properties of the other tables that a pattern allows are present as nulls."""
    if entity is None or entity["_ID"] is None:
        return None
    return {key: value for key, value in sorted(entity.items()) if value is not None and not key.startswith("_")}


def _decode_path(path: dict[str, Any] | None) -> list[Any] | None:
    if path is None:
        return None
    first, *nodes = path["_NODES"]
    steps = zip(path["_RELS"], nodes, strict=True)
    return [_decode_entity(entity) for entity in (first, *(part for step in steps for part in step))]
