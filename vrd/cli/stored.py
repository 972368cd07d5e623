"""`vrd export`, `vrd photos` and `vrd models`."""

import logging
from pathlib import Path
from typing import Annotated, Literal

import typer

from vrd.cli.options import Replace, SourceName
from vrd.cli.output import Format, FormatOption, format_count, print_rows
from vrd.services.stores import open_store

log = logging.getLogger(__name__)

app = typer.Typer()
photos = typer.Typer(help="List and remove stored photos.", no_args_is_help=True)
models = typer.Typer(help="List and remove models.", no_args_is_help=True)
app.add_typer(photos, name="photos")
app.add_typer(models, name="models")

OnlySource = Annotated[str | None, typer.Option(metavar="NAME", help="Restrict to this model or dataset.")]


@app.command("export")
def export_to_file(
    file: Annotated[Path, typer.Argument(help="The output file: .jsonl, .json (COCO), .graphml, .csv or .parquet.")],
    layout: Annotated[
        Literal["jsonl", "coco", "graphml", "csv", "parquet"] | None,
        typer.Option("--to", help="The output format. [default: from the file extension]"),
    ] = None,
    source: SourceName = None,
    table: Annotated[
        Literal["relations", "objects", "photos"] | None,
        typer.Option(help="The table to write as CSV or Parquet. [default: relations]"),
    ] = None,
    replace: Replace = False,
) -> None:
    """Write stored scene graphs to a file for other tools.

    Example: vrd export relations.parquet
    """
    from vrd.services.export import export_graphs

    with open_store() as store:
        result = export_graphs(store, file, layout, source=source, table=table, replace=replace)
    log.info("Wrote %s of %s to %s", format_count(result.graph_count, "graph"), result.source, file)


@photos.command("list")
def list_photos(
    source: OnlySource = None,
    limit: Annotated[int | None, typer.Option(min=0, max=2**31, help="Maximum number of photos.")] = None,
    offset: Annotated[int, typer.Option(min=0, max=2**31, help="Number of photos to skip.")] = 0,
    output_format: FormatOption = Format.TABLE,
) -> None:
    """List the stored photos, ordered by path.

    Example: vrd photos list --limit 20
    """
    from vrd.services.photos import PhotoEntry, list_stored_photos

    with open_store() as store:
        entries = list_stored_photos(store, source, offset=offset, limit=limit)
    print_rows(PhotoEntry._fields, entries, output_format)


@photos.command("remove")
def remove_photos(
    names: Annotated[list[str], typer.Argument(metavar="PHOTO...", help="Photo ids, paths or directories.")],
    source: OnlySource = None,
) -> None:
    """Remove photos and their graphs from the workspace. The files are not deleted.

    Example: vrd photos remove holiday/ old/beach.jpg
    """
    from vrd.services import removal

    with open_store() as store:
        log.info("Removed the graphs of %s", format_count(removal.remove_photos(store, names, source), "photo"))


@models.command("list")
def list_models(output_format: FormatOption = Format.TABLE) -> None:
    """List trained models and those with stored predictions.

    Example: vrd models list
    """
    from vrd.services.catalog import StoredModel, describe_outdated_sources, list_stored_models

    with open_store() as store:
        print_rows(StoredModel._fields, list_stored_models(store), output_format)
        for notice in describe_outdated_sources(store):
            log.warning("%s", notice)


@models.command("remove")
def remove_model(name: Annotated[str, typer.Argument(help="A model name from `vrd models list`.")]) -> None:
    """Remove a model and its predictions. Its files are deleted only if they are in the workspace.

    Example: vrd models remove multilabel-0b74276f
    """
    from vrd.services import removal

    with open_store() as store:
        log.info("Removed %s and its graphs of %s", name, format_count(removal.remove_model(store, name), "photo"))
