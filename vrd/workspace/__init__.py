"""The Python API. Like a command, each method imports what it needs when it is called."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self, TypedDict, Unpack, cast

from vrd.errors import VrdError
from vrd.scene import SceneGraph
from vrd.services.stores import open_store
from vrd.services.tasks import parse_task
from vrd.settings import Settings
from vrd.workspace.conversion import (
    Names,
    PathLike,
    Paths,
    build_dataframe,
    to_name_or_path,
    to_names,
    to_names_or_paths,
    to_optional_path,
    to_path,
)
from vrd.workspace.data import Datasets, to_dataset_source
from vrd.workspace.kb import KnowledgeBase
from vrd.workspace.prediction import Objects, Photo, PhotoPredictor, PredictorOptions
from vrd.workspace.stored import Models, Photos
from vrd.workspace.validation import Count, Score, validate_argument, validate_arguments

if TYPE_CHECKING:
    from pandas import DataFrame

    from vrd.services.datasets import Dataset
    from vrd.services.evaluation import EvaluationSetup, Report
    from vrd.services.search import SearchResult, Time
    from vrd.web.server import Explorer


class EvaluationOptions(TypedDict, total=False):
    task: str
    boxes: PathLike
    classes: PathLike
    aliases: PathLike
    detector: PathLike
    labels: Names
    predicates: PathLike | Names
    min_score: Score


@validate_arguments
class Workspace:
    """A knowledge base, datasets, models and photos' scene graphs.

    With no argument it opens the same workspace as the commands: that of the `VRD_*` variables, else the nearest `.vrd`
    in the current directory or an ancestor. A directory argument selects embedded stores and ignores the variables.
    """

    def __init__(self, place: PathLike | Settings | None = None) -> None:
        if not isinstance(place, Settings):
            place = Settings.from_environment() if place is None else Settings(cast(Path, place))
        if "://" in str(place.home):  # a URL, with its password, would otherwise become a directory name
            raise VrdError("expected a directory; pass URLs as `Settings(home, database_url=..., neo4j_url=...)`")
        self.store = open_store(replace(place, home=to_path(place.home).absolute()))
        self.kb, self.data = KnowledgeBase(self.store), Datasets(self.store)
        self.photos, self.models = Photos(self.store), Models(self.store)
        self._default_predictor: PhotoPredictor | None = None
        self._explorers = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Workspace({str(self.store.settings.home)!r})"

    def close(self) -> None:
        self._explorers.close()
        self._default_predictor = None
        self.store.close()

    def train(
        self,
        data: PathLike | Dataset | None = None,
        recipe: PathLike | None = None,
        *,
        base: PathLike | None = None,
        corpus: Names = (),
        out: PathLike | None = None,
        **settings: object,
    ) -> Path:
        """Train a model, or fine-tune `base`, and return its directory. `settings` are those of `--set`."""
        from vrd.services.training import preserve_random_state, run_training

        settings |= {"corpora": to_names(corpus)} if corpus else {}
        with preserve_random_state():
            return run_training(
                self.store,
                to_dataset_source(data),
                to_name_or_path(recipe),
                settings,
                base=to_name_or_path(base),
                output_directory=to_optional_path(out),
            )

    def evaluate(
        self,
        model: PathLike | None = None,
        data: PathLike | Dataset | None = None,
        split: str = "test",
        *,
        save_predictions: PathLike | None = None,
        **options: Unpack[EvaluationOptions],
    ) -> Report:
        """Score a model, by default on the graphs that it prints. The report is indexed by metric: `report["F1"]`."""
        from vrd.services.evaluation import evaluate_model

        setup, file = _build_evaluation_setup(data, split, **options), to_optional_path(save_predictions)
        return evaluate_model(self.store, to_name_or_path(model), setup, baseline=False, predictions_file=file).model

    def score(
        self,
        predictions: PathLike | Iterable[SceneGraph],
        data: PathLike | Dataset | None = None,
        split: str = "test",
        *,
        task: str | None = None,
        min_score: Score | None = None,
    ) -> Report:
        """Score any system's graphs, or a JSON Lines file of them."""
        from vrd.services.evaluation import score_predictions

        source = to_path(predictions) if isinstance(predictions, str | os.PathLike) else _validate_graphs(predictions)
        return score_predictions(self.store, source, _build_evaluation_setup(data, split, task, min_score=min_score))

    def compare(
        self,
        models: Paths,
        data: PathLike | Dataset | None = None,
        split: str = "test",
        **options: Unpack[EvaluationOptions],
    ) -> DataFrame:
        """Score models on the same images: each run's mean and standard deviation over its seeds."""
        from vrd.services.evaluation import compare_models

        setup = _build_evaluation_setup(data, split, **options)
        _, table = compare_models(self.store, to_names_or_paths(models), setup)
        rows = (
            (row.name, row.seeds, metric, *spread)
            for row in table.rows
            for metric, spread in zip(table.metrics, row.figures, strict=True)
        )
        return build_dataframe(["run", "seeds", "metric", "mean", "sd"], rows)

    def predictor(self, model: PathLike | None = None, **options: Unpack[PredictorOptions]) -> PhotoPredictor:
        """A predictor with its own model and options. It has the methods `predict`, `predict_all` and `explain`."""
        return PhotoPredictor(self.store, to_name_or_path(model), **options)

    def predict(self, photo: Photo, boxes: Objects | None = None) -> SceneGraph:
        """The graph of a path, a PIL image or an RGB array, using `boxes`, if given, instead of the detector."""
        return self._get_default_predictor().predict(photo, boxes)

    def predict_all(
        self,
        paths: Paths,
        *,
        draw: PathLike | None = None,
        metadata: PathLike | None = None,
        force: bool = False,
        ray: str | None = None,
    ) -> list[SceneGraph]:
        """Predict and store photos and directories of photos, on every core."""
        return self._get_default_predictor().predict_all(paths, draw=draw, metadata=metadata, force=force, ray=ray)

    def explain(self, graph: SceneGraph, photo: Photo | None = None) -> DataFrame:
        """The visual and the textual evidence for each relation of a predicted graph."""
        return self._get_default_predictor().explain(graph, photo)

    def search(
        self,
        phrase: str,
        *,
        source: str | None = None,
        where: Mapping[str, object] | None = None,
        since: Time = None,
        until: Time = None,
        min_score: Score = 0,
        limit: Count = 20,
        offset: Count = 0,
    ) -> SearchResult:
        """Find stored photos whose objects and relations match `phrase`."""
        from vrd.services.search import search_by_phrase

        filters: dict[str, Any] = {"source": source, "where": where, "since": since, "until": until}
        return search_by_phrase(self.store, phrase, **filters, min_score=min_score, limit=limit, offset=offset)

    def query(self, cypher: str, /, **parameters: object) -> DataFrame:
        """Run a read-only Cypher query."""
        from vrd.services.queries import run_cypher

        return build_dataframe(*run_cypher(self.store, cypher, parameters))

    def sql(self, select: str) -> DataFrame:
        """Run a read-only SQL query."""
        from vrd.services.queries import run_sql

        return build_dataframe(*run_sql(self.store, select))

    def rebuild_graph(self, take_over: bool = False) -> None:
        from vrd.services.queries import rebuild_graph

        rebuild_graph(self.store, take_over)

    def serve(
        self,
        port: Annotated[int, 0, 65535] = 8765,
        *,
        host: str = "127.0.0.1",
        allow_host: Names = (),
        model: PathLike | None = None,
        detector: PathLike | None = None,
        browser: bool = False,
    ) -> Explorer:
        """Serve the explorer from a background thread, until its `stop` or the workspace's `close` is called."""
        from vrd.web.server import Explorer

        explorer = Explorer(
            self.store, host, port, to_names(allow_host), to_name_or_path(model), to_name_or_path(detector)
        )
        self._explorers.enter_context(explorer).start(browser=browser)
        return explorer

    def _get_default_predictor(self) -> PhotoPredictor:
        self._default_predictor = self._default_predictor or self.predictor()
        return self._default_predictor


def _build_evaluation_setup(
    data: PathLike | Dataset | None,
    split: str,
    task: str | None = None,
    boxes: PathLike | None = None,
    classes: PathLike | None = None,
    aliases: PathLike | None = None,
    detector: PathLike | None = None,
    labels: Names | None = None,
    predicates: PathLike | Names | None = None,
    min_score: float | None = None,
) -> EvaluationSetup:
    from vrd.services.evaluation import EvaluationSetup

    phrases: Path | list[str] | None = None
    if predicates is not None:
        phrases = to_path(predicates) if isinstance(predicates, str | os.PathLike) else to_names(predicates)
    return EvaluationSetup(
        to_dataset_source(data),
        split,
        parse_task(task),
        boxes=to_optional_path(boxes),
        classes=to_optional_path(classes),
        aliases=to_optional_path(aliases),
        detector=to_name_or_path(detector),
        labels=None if labels is None else to_names(labels),
        predicates=phrases,
        min_score=min_score,
    )


def _validate_graphs(predictions: Iterable[SceneGraph]) -> Iterator[SceneGraph]:
    for graph in predictions:
        validate_argument("predictions[i]", graph, SceneGraph)
        yield graph
