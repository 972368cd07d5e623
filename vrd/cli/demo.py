"""`vrd demo`: the other commands, run in sequence on small samples."""

import logging
import os
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

SAMPLES = Path(__file__).parent.parent / "samples"
PREDICTED_RELATIONS_QUERY = (
    'MATCH (:Object)-[r:RELATION {kind: "predicted"}]->(:Object) '
    "RETURN r.source, r.predicate, count(*) AS relations ORDER BY r.source, relations DESC, r.predicate"
)
TEXT_PREDICATES_QUERY = (
    'MATCH (:Concept {name: "man"})-[p:PREDICATE]->(:Concept {name: "horse"}) '
    "RETURN p.corpus, p.name, p.count ORDER BY p.count DESC, p.corpus, p.name"
)

app = typer.Typer()
log = logging.getLogger(__name__)


@app.command("demo")
def run_demo(
    context: typer.Context,
    photos: Annotated[
        list[Path] | None, typer.Argument(metavar="[PHOTO...]", help="Photos to use instead of the samples.")
    ] = None,
    output_directory: Annotated[
        Path, typer.Option("--out", metavar="DIR", help="The directory for the workspace and the drawings.")
    ] = Path("vrd-demo"),
) -> None:
    """Ingest, train, predict and query on samples. Uses a separate workspace.

    Example: vrd demo holiday/beach.jpg
    """
    from vrd.services.demo import SAMPLE_PHOTO_DIRECTORY, select_demo_photos

    demo_photos = select_demo_photos(photos or ())  # validated first, so that a bad path fails before the training
    dataset, drawings, home = SAMPLES / "dataset", output_directory / "drawings", output_directory / "workspace"
    coffee, camera = SAMPLE_PHOTO_DIRECTORY / "coffee.png", SAMPLE_PHOTO_DIRECTORY / "camera.png"
    shipped: list[str | Path] = ["predict", "--model", "shipped", "--draw", drawings]
    steps: list[tuple[str, list[str | Path]]] = [
        ("Read a story and some captions", ["kb", "ingest", SAMPLES / "text"]),
        ("What does the text put between a man and a horse?", ["kb", "lookup", "man", "horse"]),
        ("Add six annotated photos", ["data", "add", dataset, "--name", "samples", "--images", SAMPLE_PHOTO_DIRECTORY]),
        ("Train briefly, with priors from the text", ["train", "--data", "samples", "--set", "epochs=5"]),
        ("Try it on its validation photo", ["predict", coffee, "--boxes", dataset / "val.jsonl"]),
        ("The shipped model, on given boxes", [*shipped, camera, "--boxes", dataset / "train.jsonl"]),
        ("The shipped model, on detected objects", [*shipped, *demo_photos]),
        ("Count the predicted relations in Cypher", ["query", PREDICTED_RELATIONS_QUERY]),
        ("Query the text's triplets in Cypher", ["query", TEXT_PREDICATES_QUERY]),
    ]
    with _isolate_workspace(home):
        for number, (title, step) in enumerate(steps, 1):
            arguments = list(map(str, step))
            print(f"\n{number}. {title}\n$ vrd {shlex.join(arguments)}", flush=True)
            if status := context.find_root().command.main(arguments, "vrd", standalone_mode=False):
                raise typer.Exit(status)
            sys.stdout.flush()
    log.info("Done. The drawings are in %s; to continue in this workspace, set VRD_HOME=%s", drawings, home)


@contextmanager
def _isolate_workspace(home: Path) -> Iterator[None]:
    """Temporarily replace all `VRD_*` variables by `VRD_HOME=home`."""
    saved_variables = {name: os.environ.pop(name) for name in list(os.environ) if name.startswith("VRD_")}
    os.environ["VRD_HOME"] = str(home)
    try:
        yield
    finally:
        del os.environ["VRD_HOME"]
        os.environ.update(saved_variables)
