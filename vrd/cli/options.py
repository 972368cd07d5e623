"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from vrd.services.tasks import Task

Data = Annotated[
    str | None,
    typer.Option(metavar="NAME|PATH", help="A dataset's name or path. [default: the workspace's only dataset]"),
]
Images = Annotated[
    list[Path] | None, typer.Option(metavar="DIR", help="A directory of the dataset's photos; repeatable.")
]
ModelName = Annotated[
    str | None,
    typer.Option(
        "--model", metavar="DIR", help="A model's directory or name, or `shipped`. [default: the latest, else shipped]"
    ),
]
Split = Annotated[str, typer.Option(help="The split to score.")]
TaskOption = Annotated[
    Task | None,
    typer.Option(
        "--task", help="The printed graph, or a paper's protocol. [default: graph; without photos, the dataset's own]"
    ),
]
Boxes = Annotated[
    Path | None,
    typer.Option(
        metavar="PATH", help="Read objects from JSON Lines, COCO or a YOLO directory instead of detecting them."
    ),
]
Classes = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="The class names for --boxes: data.yaml, classes.txt or a COCO file."),
]
Aliases = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Label aliases, one per line: `hi_vis: safety vest`.")
]
RayAddress = Annotated[
    str | None, typer.Option("--ray", metavar="ADDRESS", help="Run on this Ray cluster: HOST:PORT, or auto.")
]
DetectorName = Annotated[
    str | None,
    typer.Option(
        "--detector",
        metavar="NAME",
        help="A transformers detector, or a Faster R-CNN checkpoint. [default: the built-in detector]",
    ),
]
Labels = Annotated[
    list[str] | None, typer.Option(metavar="A,B", help="Object classes to detect, comma-separated; repeatable.")
]
Predicates = Annotated[Path | None, typer.Option(metavar="FILE", help="Predicates to choose from, one per line.")]
MinScore = Annotated[
    float | None, typer.Option(min=0, max=1, help="Minimum score of a relation. [default: the model's threshold]")
]
Corpora = Annotated[list[str] | None, typer.Option("--corpus", help="Use only this corpus; repeatable.")]
Replace = Annotated[bool, typer.Option("--replace", help="Overwrite the file if it exists.")]
SourceName = Annotated[
    str | None, typer.Option(metavar="NAME", help="A model or dataset. [default: the model that predicted last]")
]
