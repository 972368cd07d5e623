"""`vrd data`: add, list, remove, derive and export datasets."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from vrd.cli import options
from vrd.cli.output import Format, FormatOption, print_rows
from vrd.services.stores import open_store

if TYPE_CHECKING:
    from vrd.services.datasets import Dataset

log = logging.getLogger(__name__)

app = typer.Typer(no_args_is_help=True, help="Datasets of photos with annotated objects and relations.")

Source = Annotated[str, typer.Argument(metavar="NAME|PATH", help="A dataset's name or path.")]
OutputDirectory = Annotated[Path, typer.Argument(metavar="DIR", help="The output directory, with one file per split.")]
Layout = Annotated[Literal["jsonl", "coco"], typer.Option("--to", help="JSON Lines, or COCO with relations.")]
Overwrite = Annotated[bool, typer.Option("--replace", help="Overwrite an earlier export in DIR.")]
TopCount = Annotated[int | None, typer.Option(min=1, metavar="N", help="Keep the N most frequent.")]
Aliases = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Merge names, given as lines of `name,alias,alias`.")
]
NameList = Annotated[Path | None, typer.Option(metavar="FILE", help="Keep only these names, one per line.")]


@app.command("add")
def add_dataset(
    path: Annotated[Path, typer.Argument(help="An annotation file, or a directory in its published layout.")],
    name: Annotated[str | None, typer.Option(help="The dataset's name. [default: from PATH]")] = None,
    images: options.Images = None,
    classes: options.Classes = None,
    aliases: options.Aliases = None,
    replace: Annotated[bool, typer.Option("--replace", help="Replace any dataset of this name.")] = False,
    output_format: FormatOption = Format.TABLE,
) -> None:
    """Add a dataset to the workspace, for training and for queries.

    Example: vrd data add visual-genome/ --images VG_100K --images VG_100K_2

    Example: vrd data add site/data.yaml --aliases aliases.txt
    """
    from vrd.services import datasets

    with open_store() as store:
        dataset = datasets.add_dataset(
            store, path, name, images or (), replace=replace, aliases=aliases, classes=classes
        )
    _print_splits(dataset, output_format)


@app.command("list")
def print_datasets(output_format: FormatOption = Format.TABLE) -> None:
    """List the workspace's datasets.

    Example: vrd data list --format json
    """
    from vrd.services.catalog import list_datasets

    with open_store() as store:
        rows = [(d.name, d.images, d.objects, d.relations, str(d.path)) for d in list_datasets(store)]
    print_rows(("name", "images", "objects", "relations", "path"), rows, output_format)


@app.command("remove")
def remove_dataset(name: Annotated[str, typer.Argument(help="A name from `vrd data list`.")]) -> None:
    """Remove a dataset and its annotations from the workspace. Its files and models are kept.

    Example: vrd data remove site
    """
    from vrd.services import datasets

    with open_store() as store:
        datasets.remove_dataset(store, name)
    log.info("Removed the dataset %s", name)


@app.command("derive")
def derive_dataset(
    source: Source,
    output_directory: OutputDirectory,
    top_labels: TopCount = None,
    top_predicates: TopCount = None,
    min_count: Annotated[int, typer.Option(min=1, metavar="N", help="Keep names that occur N times or more.")] = 1,
    clean: Annotated[bool, typer.Option("--clean", help="Remove non-letters and stop words from names.")] = False,
    label_aliases: Aliases = None,
    predicate_aliases: Aliases = None,
    labels: NameList = None,
    predicates: NameList = None,
    images: options.Images = None,
    layout: Layout = "jsonl",
    replace: Overwrite = False,
    output_format: FormatOption = Format.TABLE,
) -> None:
    """Write a subset with fewer labels and predicates. Images keep their splits.

    Example: vrd data derive visual-genome vg-200/ --top-labels 150 --top-predicates 50

    Example: vrd data derive visual-genome vg-min100/ --clean --min-count 100
    """
    from vrd.services import datasets

    with open_store() as store:
        subset = datasets.derive_dataset(
            store,
            source,
            datasets.Selection(top_labels, min_count, label_aliases, labels, clean),
            datasets.Selection(top_predicates, min_count, predicate_aliases, predicates, clean),
            name=output_directory.resolve().name,
            photo_directories=images or (),
        )
        datasets.export_dataset(store, subset, output_directory, layout, replace=replace)
    _print_splits(subset, output_format)


@app.command("export")
def export_dataset(
    source: Source,
    output_directory: OutputDirectory,
    images: options.Images = None,
    layout: Layout = "jsonl",
    replace: Overwrite = False,
    output_format: FormatOption = Format.TABLE,
) -> None:
    """Write a dataset as JSON Lines or as COCO with relations.

    Example: vrd data export vrd vrd-as-coco/ --to coco
    """
    from vrd.services import datasets

    with open_store() as store:
        dataset = datasets.export_dataset(
            store, source, output_directory, layout, replace=replace, photo_directories=images or ()
        )
    _print_splits(dataset, output_format)


def _print_splits(dataset: Dataset, output_format: Format) -> None:
    from vrd.services.datasets import SplitSummary, summarize_splits

    print_rows(SplitSummary._fields, summarize_splits(dataset), output_format)
