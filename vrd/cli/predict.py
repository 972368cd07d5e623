"""`vrd predict`."""

import gc
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from vrd.cli.options import (
    Aliases,
    Boxes,
    Classes,
    Corpora,
    DetectorName,
    Labels,
    MinScore,
    ModelName,
    Predicates,
    RayAddress,
)
from vrd.cli.output import Format, FormatOption, print_rows
from vrd.io.list_options import parse_list_option
from vrd.io.object_names import number_duplicates
from vrd.services.stores import open_store

if TYPE_CHECKING:
    from vrd.scene import SceneGraph
    from vrd.services.prediction import Explanation

app = typer.Typer()


@app.command("predict")
def run_prediction(
    paths: Annotated[
        list[Path] | None, typer.Argument(metavar="PATH...", help="Photo files, or directories of photos.")
    ] = None,
    photos_of: Annotated[
        str | None, typer.Option(metavar="SOURCE", help="Predict the stored photos of this model or dataset.")
    ] = None,
    model: ModelName = None,
    detector: DetectorName = None,
    labels: Labels = None,
    boxes: Boxes = None,
    classes: Classes = None,
    aliases: Aliases = None,
    prior_source: Annotated[
        Literal["model", "kb"], typer.Option(help="Use the prior stored in the model, or the current knowledge base.")
    ] = "model",
    corpus: Corpora = None,
    predicates: Predicates = None,
    min_score: MinScore = None,
    explain: Annotated[
        bool, typer.Option("--explain", help="Show the visual and text evidence for each relation.")
    ] = False,
    metadata: Annotated[
        Path | None, typer.Option(metavar="FILE.csv", help="Metadata to store with the photos, such as site.")
    ] = None,
    draw: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Save each photo with its graph drawn on it in DIR.")
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Predict photos again even if their graphs are stored.")
    ] = False,
    ray: RayAddress = None,
    output_format: FormatOption = Format.TABLE,
) -> None:
    """Predict scene graphs for photos. They are printed, and stored for SQL and Cypher.

    Example: vrd predict holiday/ --draw out/
    """
    from vrd.services.current_predictor import CurrentPredictor, predict_photos
    from vrd.services.photos import find_source_files

    if not (paths or photos_of):
        raise typer.BadParameter("give photo files or directories, or --photos-of", param_hint="'PATH...'")
    with open_store() as store:
        paths = [*(paths or ()), *(find_source_files(store, photos_of) if photos_of else ())]
        current = CurrentPredictor(
            store,
            model,
            detector=detector,
            labels=parse_list_option(labels) if labels else None,
            boxes=boxes,
            classes=classes,
            aliases=aliases,
            prior_source=prior_source,
            corpora=corpus or (),
            predicates=predicates,
            min_score=min_score,
        )
        with _pause_garbage_collection():
            predictor, graphs = predict_photos(current, paths, metadata=metadata, draw=draw, force=force, ray=ray)
        explain_graph = (lambda graph: predictor.explain_graph(graph, Path(graph.image))) if explain else None
        with closing(graphs):
            print_graphs(graphs, output_format, explain_graph)
    if predictor.failed_paths:
        raise typer.Exit(1)


@contextmanager
def _pause_garbage_collection() -> Iterator[None]:
    """Importing PyTorch and loading a model create many long-lived objects, which each collection would rescan."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def print_graphs(
    graphs: Iterable[SceneGraph],
    output_format: Format,
    explain: Callable[[SceneGraph], Sequence[Explanation]] | None = None,
) -> None:
    """JSON formats print whole graphs. The others print a row per relation, and one for a photo without any."""
    records = (_build_record(graph, explain(graph) if explain else ()) for graph in graphs)
    if output_format in (Format.JSON, Format.JSONL):
        keys = ["image", "width", "height", "objects", "relations"]
        print_rows(keys, ([record[key] for key in keys] for record in records), output_format)
    else:
        columns = ["image", "subject", "predicate", "object", "score"]
        columns += ["picture", "text", "sentences"] if explain else []
        rows = (row for record in records for row in _build_relation_rows(record, output_format))
        print_rows(columns, ([row.get(column) for column in columns] for row in rows), output_format)


def _build_record(graph: SceneGraph, explanations: Sequence[Explanation]) -> dict[str, Any]:
    record = graph.to_dict()
    for relation, explanation in zip(record["relations"], explanations, strict=False):
        relation |= explanation._asdict()
    return record


def _build_relation_rows(record: dict[str, Any], output_format: Format) -> Iterator[dict[str, Any]]:
    labels = [item["label"] for item in record["objects"]]
    names = number_duplicates(labels) if output_format is Format.TABLE else labels
    for relation in record["relations"]:
        endpoint_labels = {role: names[relation[role]] for role in ("subject", "object")}
        text = ", ".join(f"{corpus} {probability:.2g}" for corpus, probability in relation.get("text", {}).items())
        sentences = " | ".join(relation.get("sentences", ()))
        yield {**relation, **endpoint_labels, "image": record["image"], "text": text, "sentences": sentences}
    if not record["relations"]:
        yield {"image": record["image"]}
