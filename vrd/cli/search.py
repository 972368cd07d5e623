"""`vrd search`."""

import json
import logging
import shlex
from typing import TYPE_CHECKING, Annotated

import typer

from vrd.cli.options import SourceName
from vrd.cli.output import Format, FormatOption, format_count, print_rows
from vrd.services.stores import open_store

if TYPE_CHECKING:
    from vrd.services.search import SearchResult

log = logging.getLogger(__name__)

app = typer.Typer()


@app.command("search")
def run_search(
    phrase: Annotated[list[str], typer.Argument(help="Objects and their relations; * is a wildcard.")],
    source: SourceName = None,
    where: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="Metadata that photos must have; repeatable.")
    ] = None,
    since: Annotated[str | None, typer.Option(metavar="TIME", help="Earliest EXIF time: 2024, 2024-05-31, ...")] = None,
    until: Annotated[str | None, typer.Option(metavar="TIME", help="Latest EXIF time, inclusive.")] = None,
    min_score: Annotated[float, typer.Option(min=0, max=1, help="Minimum photo score.")] = 0,
    limit: Annotated[int, typer.Option(min=0, help="Maximum number of photos.")] = 20,
    offset: Annotated[int, typer.Option(min=0, help="Number of results to skip.")] = 0,
    cypher: Annotated[bool, typer.Option("--cypher", help="Print the Cypher queries in place of the photos.")] = False,
    output_format: FormatOption = Format.TABLE,
) -> None:
    """Search stored photos by their objects and relations.

    \b
    Example:
      vrd search "man riding a horse"
      vrd search "person on a bike without a helmet" --where site=north --since 2024-05
    """
    from vrd.services.search import search_by_phrase

    with open_store(runs_cypher=True) as store:
        result = search_by_phrase(
            store,
            " ".join(phrase),
            source=source,
            where=where,
            since=since,
            until=until,
            min_score=min_score,
            limit=limit,
            offset=offset,
        )
    _log_summary(result)
    if cypher:
        _print_queries(result, output_format)
    else:
        _print_hits(result, output_format)


def _log_summary(result: SearchResult) -> None:
    objects_only_count = result.total - result.matches
    suffix = f", and {objects_only_count:,} with the objects only" if objects_only_count else ""
    log.info("%s: %s of %s%s", result.pattern, format_count(result.matches, "matching photo"), result.source, suffix)
    for note in result.notes:
        log.info("%s", note)


def _print_queries(result: SearchResult, output_format: Format) -> None:
    if output_format is not Format.TABLE:
        print_rows(["cypher", "parameters"], result.queries, output_format)
        return
    for query, parameters in result.queries:
        options = (f"--param {shlex.quote(f'{name}={json.dumps(value)}')}" for name, value in parameters.items())
        print(" \\\n  ".join([f"vrd query {shlex.quote(query)}", *options]), flush=True)


def _print_hits(result: SearchResult, output_format: Format) -> None:
    if output_format is Format.TABLE:
        matches = ("objects only" if hit.objects_only else ", ".join(map(str, hit.relations)) for hit in result.hits)
        rows = [(hit.score, hit.path, match) for hit, match in zip(result.hits, matches, strict=True)]
        print_rows(["score", "path", "match"], rows, output_format)
    else:
        columns = ["id", "path", "score", "relations", "objects_only"]
        print_rows(columns, [hit.to_row() for hit in result.hits], output_format)
