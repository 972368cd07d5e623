"""`vrd query`, `vrd sql` and `vrd graph`."""

import json
import logging
from typing import Annotated

import typer

from vrd.cli.output import Format, FormatOption, print_rows
from vrd.errors import VrdError
from vrd.services import queries
from vrd.services.stores import open_store

log = logging.getLogger(__name__)

app = typer.Typer(no_args_is_help=True)
graph = typer.Typer(help="Maintain the graph.", no_args_is_help=True)
app.add_typer(graph, name="graph")

ParameterOption = Annotated[
    list[str] | None,
    typer.Option("--param", metavar="NAME=VALUE", help="The value of $NAME: JSON if valid, else a string."),
]


@app.command("query")
def query_graph(
    cypher: str,
    parameters: ParameterOption = None,
    timeout: Annotated[float | None, typer.Option(help="Timeout in seconds; also limits memory.")] = None,
    output_format: FormatOption = Format.TABLE,
) -> None:
    """Run a read-only Cypher query on the graph.

    \b
    Example:
    vrd query 'MATCH (i:Image)-[:HAS_OBJECT]->(:Object {label: $label}) RETURN DISTINCT i.path' --param label=dog
    """
    values = dict(map(_parse_parameter, parameters or ()))
    with open_store(runs_cypher=True) as store:
        print_rows(*queries.run_cypher(store, cypher, values, timeout=timeout), output_format)


@app.command("sql")
def query_sql_store(select: str, output_format: FormatOption = Format.TABLE) -> None:
    """Run a read-only query on the SQL store.

    \b
    Example:
    vrd sql "SELECT label, count(*) AS objects FROM objects GROUP BY label ORDER BY objects DESC LIMIT 10"
    """
    with open_store() as store:
        print_rows(*queries.run_sql(store, select), output_format)


@graph.command("rebuild")
def rebuild_graph(
    take_over: Annotated[
        bool, typer.Option("--take-over", help="Replace the graph of another workspace or of an emptied SQL store.")
    ] = False,
) -> None:
    """Rebuild the graph from the SQL store.

    Example: vrd graph rebuild
    """
    with open_store() as store:
        queries.rebuild_graph(store, take_over)
    log.info("Rebuilt the graph")


def _parse_parameter(assignment: str) -> tuple[str, object]:
    name, equals, text = assignment.partition("=")
    if not (name and equals):
        raise VrdError(f"--param takes NAME=VALUE, not {assignment!r}")
    try:
        return name, json.loads(text, parse_constant=str)
    except ValueError:
        return name, text
    except RecursionError:
        raise VrdError(f"--param {name} is nested too deeply") from None
