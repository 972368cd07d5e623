"""String keys for lists and maps, which Ladybug cannot sort, and compares wrongly where they hold a null."""

from vrd.store.graph.cypher.datatypes import (
    BOOLEAN,
    INTEGER,
    NULL,
    NUMERIC,
    STRING,
    Entity,
    List,
    Scalar,
    Struct,
    UnsupportedError,
)
from vrd.store.graph.cypher.operators import call_udf, convert_to_string
from vrd.store.graph.cypher.values import Value, build_list, get_fields, propagate_null, transform_list


def build_key(value: Value, is_for_sorting: bool) -> Value:
    """Equal exactly where values are; for scalars and lists also in Cypher's order, with nulls last."""
    match value.type:
        case Scalar.INTEGER:
            key = call_udf("udf_integer_key", value)
        case Scalar() if value.type in NUMERIC:
            key = call_udf("udf_float_key", value)
        case Scalar():
            key = call_udf("udf_string_key", convert_to_string(value) if value.type in (BOOLEAN, NULL) else value)
        case List():
            key = call_udf("udf_list_key", transform_list(value, lambda item: build_key(item, is_for_sorting)))
        case Struct(keys=keys) if keys is None or not is_for_sorting:
            fields = build_list([build_key(field, is_for_sorting) for field in get_fields(value)], STRING)
            key = propagate_null([value], call_udf("udf_list_key", fields))
        case Entity() if not is_for_sorting:
            key = call_udf("udf_string_key", Value(f"CAST(id({value.text}) AS STRING)", STRING))
        case _:
            raise UnsupportedError(f"ORDER BY {value.type}" if is_for_sorting else f"DISTINCT on {value.type} here")
    return key


def deduplicate_list(items: Value) -> Value:
    """The first occurrence of each of `items`, none of which is null."""
    assert isinstance(items.type, List)
    element = items.type.element
    if isinstance(element, Scalar):
        return Value(f"list_distinct({items.text})", items.type)
    keys = transform_list(items, lambda item: build_key(item, is_for_sorting=False))
    indices = Value(call_udf("udf_first_indices", keys).text, List(INTEGER))
    return transform_list(indices, lambda index: Value(f"list_extract({items.text}, {index.text} + 1)", element))
