"""`vrd train`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from vrd.cli.options import Images
from vrd.services.stores import open_store

app = typer.Typer()


@app.command("train")
def train_model(
    data: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME|PATH",
            help="A dataset's name or path; repeat to add training data. [default: the workspace's only dataset]",
        ),
    ] = None,
    recipe: Annotated[
        str | None, typer.Option(metavar="NAME|FILE", help="default, ronnie, dsr or a TOML file.")
    ] = None,
    base: Annotated[
        str | None,
        typer.Option("--from", metavar="MODEL", help="Fine-tune this model: a directory, a name or `shipped`."),
    ] = None,
    prior_source: Annotated[
        Literal["kb", "dataset", "none"] | None,
        typer.Option(help="The source of P(predicate | labels). [default: kb; dataset for dsr]"),
    ] = None,
    corpus: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Use only this corpus; repeatable.")] = None,
    seen_predicates: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Train on the N most frequent predicates only.")
    ] = None,
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Override a recipe setting; repeatable.")
    ] = None,
    images: Images = None,
    output_directory: Annotated[
        Path | None, typer.Option("--out", metavar="DIR", help="The output directory. [default: in the workspace]")
    ] = None,
) -> None:
    """Train a relation model and print its directory.

    Repeat the command to resume an interrupted run.

    Example: vrd train --prior-source kb --set epochs=5
    """
    from vrd.services.training import is_main_process, parse_settings, run_training

    flags = {"prior_source": prior_source, "corpora": corpus, "seen_predicates": seen_predicates}
    flags["other_data"] = data and data[1:]
    overrides = parse_settings(settings or ()) | {key: value for key, value in flags.items() if value}
    with open_store() as store:
        directory = run_training(
            store,
            data[0] if data else None,
            recipe,
            overrides,
            base=base,
            photo_directories=images or (),
            output_directory=output_directory,
        )
    if is_main_process():
        print(directory)
