"""Predicting scene graphs for photos, with drawing, storage and reuse of stored graphs."""

import hashlib
import logging
import shlex
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import replace
from pathlib import Path

from PIL import Image
from tqdm import tqdm

from vrd.bridge.explanation import Explanation, explain_relations
from vrd.errors import VrdError
from vrd.io.thumbnails import make_thumbnail
from vrd.runtime.cluster import open_cluster_workers
from vrd.runtime.parallel import Workers, collect_in_order, create_completed_future
from vrd.scene import SceneGraph
from vrd.services.recording import Recorder
from vrd.services.relation_setup import PriorSource, create_relation_predictor
from vrd.store import Store
from vrd.store.scenes.prediction_sources import BOXES_OPTION
from vrd.vision.datasets.aliases import read_aliases
from vrd.vision.images.drawing_directory import DrawingDirectory
from vrd.vision.images.photos import normalize_image, open_photo, read_photo, read_photo_size
from vrd.vision.inference.given_boxes import GivenBoxes
from vrd.vision.inference.pipeline import DetectorConfig, Job, JobResult, JobResults, PhotoPipeline
from vrd.vision.model.saved_model import SavedModel
from vrd.vision.pretrained.thread_pool import PHOTOS_PER_GPU_BATCH, get_batch_size, start_thread_workers

__all__ = ["Explanation"]

PHOTOS_PER_COMMIT = 32
PHOTOS_PER_CLUSTER_TASK = PHOTOS_PER_GPU_BATCH
BATCHES_PER_WORKER = 2
MAX_OPTION_LENGTH = 100
BYTES_PER_BATCH = 64 << 20
"""Large files go in smaller batches, to bound this process's memory and a cluster's object store."""

log = logging.getLogger(__name__)


class Predictor:
    """Detects objects with `detector`, or reads them from `boxes`, and predicts their relations with `model`."""

    def __init__(
        self,
        store: Store,
        model: SavedModel,
        *,
        detector: str | None = None,
        labels: Sequence[str] | None = None,
        boxes: Path | None = None,
        classes: Path | None = None,
        aliases: Path | None = None,
        prior_source: PriorSource = "model",
        corpora: Sequence[str] = (),
        predicates: Path | Sequence[str] | None = None,
        min_score: float | None = None,
    ) -> None:
        if boxes and (detector or labels):
            raise VrdError("--boxes cannot be combined with --detector or --labels; give one or the other")
        if classes and not boxes:
            raise VrdError("--classes names the ids in --boxes; a detector takes --labels")
        self.store, self.model = store, model
        self.boxes = GivenBoxes(boxes, aliases, classes=classes) if boxes else None
        self._relations = create_relation_predictor(store, model, prior_source, corpora, predicates, min_score)
        detector_config = None if boxes else DetectorConfig(detector, labels, read_aliases(aliases))
        self.pipeline = PhotoPipeline(self._relations, detector_config)
        self.failed_paths: list[Path] = []
        """The photos that failed in the latest `predict_files`. Each error was logged."""
        self._relation_options = _format_options(
            prior_source=[prior_source] if prior_source != "model" else [],
            corpus=corpora,
            predicates=self._relations.choices.offered if predicates else [],
            min_score=[str(float(self._relations.min_score))]
            if min_score not in (None, model.card.calibration.min_score)
            else [],
        )
        self._detector_options = _format_options(
            detector=[str(Path(detector).resolve()) if Path(detector).exists() else detector] if detector else [],
            labels=[label.strip() for label in labels or ()],
            aliases=[f"{label}={word}" for label, word in self.pipeline.aliases.items()],
        )

    def predict_graph(
        self, photo: Image.Image | Path, image: str | None = None, objects: SceneGraph | None = None
    ) -> SceneGraph:
        """Predict one photo's graph, named `image`, without storing it. `objects` replace the detector's output."""
        pixels, size = _load_photo(photo)
        return self._run_pipeline(pixels, image or (str(photo) if isinstance(photo, Path) else "photo"), size, objects)

    def predict_and_store(self, path: Path, objects: SceneGraph | None = None) -> SceneGraph:
        """Predict one file and store its graph. `objects` replace the detector's output."""
        file = read_photo(path)
        pixels = open_photo(file, reduced=True)
        graph = self._run_pipeline(pixels, file.image, read_photo_size(file), objects)
        recorder = self._create_recorder([path], is_given=bool(objects or self.boxes))
        job = Job(file, None, None, None, is_unlisted=not objects and self._is_unlisted(file.image))
        (graph,) = recorder.record_results([(job, JobResult(graph, thumbnail=make_thumbnail(pixels)))], batch_size=1)
        return graph

    def explain_graph(self, graph: SceneGraph, photo: Image.Image | Path) -> list[Explanation]:
        """One explanation for each relation of `graph`, which this predictor predicted for `photo`."""
        if not graph.predicates:
            return []
        pixels, _ = _load_photo(photo)
        with self.pipeline.lock:
            return explain_relations(self.store, self._relations, graph, pixels)

    def predict_files(
        self,
        photos: Sequence[Path],
        *,
        draw: Path | None = None,
        metadata: Mapping[Path, Mapping[str, str]] | None = None,
        force: bool = False,
        ray: str | None = None,
    ) -> Generator[SceneGraph]:
        """Yield each photo's graph once it is stored. A photo that fails is logged and added to `failed_paths`.

        Unless `force`, a photo that is stored with these settings is not predicted again. `ray` is a cluster's address.
        """
        self.failed_paths = []
        if self.boxes and photos and all(self._is_unlisted(str(photo)) for photo in photos):
            raise VrdError(f"{self.boxes.file} has boxes for none of these photos, such as {photos[0]}")
        recorder = self._create_recorder(photos, bool(self.boxes), metadata)
        drawings = DrawingDirectory(draw) if draw else None
        jobs = self._create_jobs(photos, None if force else recorder, drawings)
        with (
            open_cluster_workers(ray, self.pipeline.build_remote_factory(), use_gpus=True)
            if ray
            else start_thread_workers(self.pipeline) as workers
        ):
            size = PHOTOS_PER_CLUSTER_TASK if ray else get_batch_size()
            started = ((batch, _submit_jobs(batch, workers)) for batch in _batch_jobs(jobs, size))
            results = self._collect_results(collect_in_order(started, BATCHES_PER_WORKER * workers.size), drawings)
            progress = tqdm(results, "Predicting", len(photos), unit="photo", leave=False, disable=None)
            yield from recorder.record_results(progress, PHOTOS_PER_COMMIT)
        if drawings:
            drawings.remove_stale_files()

    def _create_recorder(
        self, files: Sequence[Path], is_given: bool, metadata: Mapping[Path, Mapping[str, str]] | None = None
    ) -> Recorder:
        options = shlex.join([*([BOXES_OPTION] if is_given else self._detector_options), *self._relation_options])
        fingerprint = self.pipeline.compute_fingerprint(detect=not is_given)
        return Recorder(self.store, self.model.card.name, options, fingerprint, files, metadata)

    def _run_pipeline(
        self, pixels: Image.Image, image: str, size: tuple[int, int], objects: SceneGraph | None
    ) -> SceneGraph:
        if objects:
            objects = validate_object_scores(replace(objects.without_relations().resized(*size), image=image))
        given = objects or self._find_given_objects(image, size)
        return self.pipeline.predict_graphs([pixels], [given or SceneGraph(image, *size)], detect=given is None)[0]

    def _is_unlisted(self, image: str) -> bool:
        """Whether the given boxes have no entry for `image`, and their format treats that as no objects."""
        try:
            return bool(self.boxes and not self.boxes.has_entry(image) and self.boxes.find_objects(image, 1, 1))
        except VrdError:  # `_find_given_objects` reports it
            return False

    def _find_given_objects(self, image: str, size: tuple[int, int]) -> SceneGraph | None:
        if not self.boxes:
            return None
        if objects := self.boxes.find_objects(image, *size):
            return validate_object_scores(objects)
        raise VrdError(f"{image} is not among the images of {self.boxes.file}")

    def _create_jobs(
        self, photos: Sequence[Path], recorder: Recorder | None, drawings: DrawingDirectory | None
    ) -> Iterator[Job]:
        """Yield a job for each readable photo, with the stored graph that `recorder` can reuse for it, if any."""
        # A copy of a photo that this run predicts is predicted too, whether or not the first is committed yet.
        predicted: set[str] = set()
        for jobs in _batch_jobs(self._read_photos(photos, drawings), PHOTOS_PER_COMMIT):
            stored = recorder.read_graphs([job.file.id for job in jobs]) if recorder else {}
            for job in jobs:
                file, objects = job.file, job.objects
                graph = None if file.id in predicted else stored.get(file.id)
                if not graph or (objects and objects != replace(graph.without_relations(), image=file.image)):
                    graph = None
                    predicted.add(file.id)
                yield job._replace(graph=graph)

    def _read_photos(self, photos: Sequence[Path], drawings: DrawingDirectory | None) -> Iterator[Job]:
        ambiguous_names = self.boxes.find_ambiguous_photos(photos) if self.boxes else {}
        for path in photos:
            try:
                file = read_photo(path)
                if name := ambiguous_names.get(path):
                    raise VrdError(f"the boxes of '{name}' match {path} and another photo; add its directory")
                objects = self._find_given_objects(file.image, read_photo_size(file)) if self.boxes else None
                comment = drawings.build_comment(file) if drawings else None
                yield Job(file, objects, None, comment, self._is_unlisted(file.image))
            except VrdError as error:
                self._record_failure(path, error)

    def _collect_results(
        self, outcomes: Iterable[tuple[list[Job], JobResults]], drawings: DrawingDirectory | None
    ) -> Iterator[tuple[Job, JobResult]]:
        for job, outcome in (pair for batch in outcomes for pair in zip(*batch, strict=True)):
            if isinstance(outcome, VrdError):
                self._record_failure(Path(job.file.image), outcome)
                continue
            if drawings and outcome.drawing:
                drawings.save_drawing(job.file, outcome.drawing)
            yield job._replace(file=job.file._replace(content=b"")), outcome._replace(drawing=None)

    def _record_failure(self, path: Path, error: VrdError) -> None:
        log.error("error: %s", error)
        self.failed_paths.append(path)


def _format_options(**options: Sequence[str]) -> list[str]:
    """The options that have values, as command-line arguments that do not depend on the values' order."""
    arguments = []
    for name, values in options.items():
        if text := ",".join(sorted(set(values))).encode(errors="backslashreplace").decode():
            if len(text) > MAX_OPTION_LENGTH:
                text = f"{text[:MAX_OPTION_LENGTH]}...{hashlib.sha256(text.encode()).hexdigest()[:8]}"
            arguments += [f"--{name.replace('_', '-')}", text]
    return arguments


def validate_object_scores(objects: SceneGraph) -> SceneGraph:
    if (invalid := objects.scores[(objects.scores < 0) | (objects.scores > 1)]).size:
        raise VrdError(f"a given box of {objects.image} has the score {invalid[0]:g}; scores must be from 0 to 1")
    return objects


def _batch_jobs(jobs: Iterable[Job], max_count: int) -> Iterator[list[Job]]:
    batch: list[Job] = []
    for job in jobs:
        batch.append(job)
        if len(batch) == max_count or sum(len(item.file.content) for item in batch) >= BYTES_PER_BATCH:
            yield batch
            batch = []
    if batch:
        yield batch


def _submit_jobs(jobs: list[Job], workers: Workers[Sequence[Job], JobResults]) -> Future[JobResults]:
    ready: JobResults = [JobResult(job.graph) for job in jobs if job.graph and not job.draw]
    return create_completed_future(ready) if len(ready) == len(jobs) else workers.submit(jobs)


def _load_photo(photo: Image.Image | Path) -> tuple[Image.Image, tuple[int, int]]:
    """The decoded, possibly downscaled image, and the full size that box coordinates refer to."""
    if isinstance(photo, Path):
        return open_photo(photo, reduced=True), read_photo_size(photo)
    upright = normalize_image(photo)
    if not all(upright.size):
        raise VrdError("the photo has no pixels")
    return upright, upright.size
