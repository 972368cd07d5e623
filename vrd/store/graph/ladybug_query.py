"""A user's query on an open Ladybug database."""

import re
from collections.abc import Iterable
from itertools import islice
from typing import Any, cast

import ladybug

from vrd.errors import VrdError
from vrd.store.graph.cypher.datatypes import format_type
from vrd.store.graph.cypher.patterns import MAX_HOPS
from vrd.store.graph.cypher.translator import Statement, translate_query
from vrd.store.graph.cypher.udfs import UDFS
from vrd.store.graph.engine import CacheFullError, QueryRequest
from vrd.store.results import Result, build_timeout_error, get_first_line

EXECUTION_MODE = re.compile(r"\s*(?:(EXPLAIN)|PROFILE)\s", re.IGNORECASE)
UDF_ERROR = re.compile(r"Runtime exception: \w+Error: (?:Cypher: )?")


class _PreparedStatement(ladybug.PreparedStatement):
    _prepared_statement: Any = None  # The driver's destructor reads it even if a parameter was rejected.


def run_query(connection: ladybug.Connection, request: QueryRequest) -> Result:
    def get_statistic(name: str) -> int:
        result = connection.execute("MATCH (s:Statistic {name: $name}) RETURN s.value", {"name": name})
        return next((int(value) for (value,) in cast(ladybug.QueryResult, result)), 0)

    mode = EXECUTION_MODE.match(request.query)
    translation = translate_query(request.query[mode.end() if mode else 0 :], request.parameters, get_statistic)
    if mode and mode[1]:
        return Result(translation.columns, [])
    texts = " ".join(statement.text for statement in translation.statements)
    for name in UDFS.keys() & re.findall(r"udf_\w+", texts):
        function, parameters, result_type = UDFS[name]
        types: list[Any] = [format_type(value_type) for value_type in (*parameters, result_type)]
        connection.create_function(name, function, types[:-1], types[-1])
    connection.execute(f"CALL var_length_extend_max_depth = {MAX_HOPS}")
    if request.timeout:
        connection.set_query_timeout(max(1, round(1000 * request.timeout)))

    def execute_statement(statement: Statement) -> Iterable[list[Any]]:
        # Without a prepared statement, the driver would interpolate some parameters into the text.
        prepared = _PreparedStatement(connection, statement.text, statement.parameters)
        return cast(Iterable[list[Any]], connection.execute(prepared, statement.parameters))

    try:
        return Result(translation.columns, list(islice(translation.iterate_rows(execute_statement), request.max_rows)))
    except (RuntimeError, ValueError, TypeError, OverflowError) as error:
        if str(error) == "Interrupted.":
            raise build_timeout_error("Cypher", request.timeout) from error
        if "buffer pool is full" in str(error):
            raise CacheFullError("Cypher: the query ran out of memory; narrow it") from error
        cause, is_from_udf = UDF_ERROR.subn("", get_first_line(error))
        context = "" if is_from_udf else "the embedded engine cannot run this query: "
        raise VrdError(f"Cypher: {context}{cause}") from error
