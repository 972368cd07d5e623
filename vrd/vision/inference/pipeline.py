"""The part of prediction that needs no store and can run on any worker: from photo files to graphs and drawings."""

import hashlib
import pickle
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from vrd.errors import VrdError
from vrd.io.thumbnails import make_thumbnail
from vrd.runtime.cluster import FileBundle
from vrd.scene import SceneGraph
from vrd.vision.datasets.aliases import Aliases, apply_aliases
from vrd.vision.detection import Detector, is_detector_backbone
from vrd.vision.images.drawing import draw_graph
from vrd.vision.images.photos import PhotoFile, open_photo, read_photo_size
from vrd.vision.inference.relations import RelationPredictor
from vrd.vision.model.recipe import PRETRAINED_SETTINGS
from vrd.vision.pretrained.loading_errors import LoadingError
from vrd.vision.pretrained.thread_pool import map_photos


class Job(NamedTuple):
    file: PhotoFile
    objects: SceneGraph | None
    """User-supplied objects, which replace detection."""
    graph: SceneGraph | None
    """The stored prediction, if any; then only the drawing remains to be made."""
    draw: str | None
    """The JPEG comment of the drawing; None if no drawing is requested."""
    is_unlisted: bool = False
    """Whether `objects` is empty only because the given boxes have no entry for the photo."""


class JobResult(NamedTuple):
    graph: SceneGraph
    drawing: bytes | None = None
    thumbnail: bytes | None = None


JobResults = list[JobResult | VrdError]


class DetectorConfig(NamedTuple):
    name: str | None
    labels: Sequence[str] | None
    aliases: Aliases


class PhotoPipeline:
    """Object detection (unless objects are given), followed by relation prediction. Instances are thread-safe."""

    def __init__(self, relation_predictor: RelationPredictor, detector_config: DetectorConfig | None) -> None:
        self.relation_predictor, self.detector_config = relation_predictor, detector_config
        self.detector = Detector(detector_config.name, labels=detector_config.labels) if detector_config else None
        self.aliases = detector_config.aliases if detector_config else {}
        # Loaded here, because a download in a worker thread cannot be interrupted.
        self._backbone = relation_predictor.model.backbone
        self.lock = threading.Lock()
        """Guards the relation predictor, which updates its caches for each new label."""

    def compute_fingerprint(self, detect: bool = True) -> str:
        """A digest of every component and setting that affects the predicted graphs."""
        detector = (self.detector.fingerprint, sorted(self.aliases.items())) if detect and self.detector else None
        fingerprint_inputs = version("vrd"), self.relation_predictor.fingerprint, detector
        return hashlib.sha256(repr(fingerprint_inputs).encode()).hexdigest()

    def __call__(self, jobs: Sequence[Job]) -> JobResults:
        """Each job's result, or the error that its photo caused."""
        try:
            return [*self._process_batch(jobs)]
        except LoadingError:
            raise
        except VrdError as error:
            return [error] if len(jobs) == 1 else [result for job in jobs for result in self([job])]

    def predict_graphs(
        self, photos: Sequence[Image.Image], input_graphs: Sequence[SceneGraph], detect: bool = True
    ) -> list[SceneGraph]:
        """Each photo's graph. `input_graphs` give its name, its original size and, without detection, its objects."""
        feature_maps = self._backbone(photos) if self._backbone else None
        detector = self.detector if detect else None
        objects = self._detect_objects(detector, photos, input_graphs, feature_maps) if detector else input_graphs
        with self.lock:
            return self.relation_predictor(objects, feature_maps, given=not detector)

    def build_remote_factory(self) -> Callable[[], Callable[[Sequence[Job]], JobResults]]:
        """A picklable factory that rebuilds this pipeline on a machine without access to the local files."""
        model = self.relation_predictor.model
        # `replace` omits the loaded networks. As bytes, because Ray would make the arrays read-only.
        serialized = pickle.dumps((replace(model), self.relation_predictor.arguments))
        names = {key: getattr(model.recipe, key) for key in PRETRAINED_SETTINGS if model.recipe.pixels}
        names["vectors"] = model.vectors.source
        files = {key: FileBundle(Path(name)) for key, name in names.items() if name and Path(name).exists()}
        name = self.detector_config and self.detector_config.name
        detector = FileBundle(Path(name), sidecar_suffix=".txt") if name and Path(name).exists() else None
        return partial(_rebuild_pipeline, serialized, files, self.detector_config, detector)

    def _process_batch(self, jobs: Sequence[Job]) -> list[JobResult]:
        photos = [open_photo(job.file, reduced=True) if job.draw or not job.graph else None for job in jobs]
        pending = [(photo, job) for job, photo in zip(jobs, photos, strict=True) if photo and not job.graph]
        inputs = [job.objects or SceneGraph(job.file.image, *read_photo_size(job.file)) for _, job in pending]
        predicted = iter(self.predict_graphs([photo for photo, _ in pending], inputs) if pending else ())
        graphs = [job.graph or next(predicted) for job in jobs]
        return [
            JobResult(
                graph,
                _render_drawing(photo, graph, job.draw) if photo and job.draw else None,
                make_thumbnail(photo) if photo else None,
            )
            for job, photo, graph in zip(jobs, photos, graphs, strict=True)
        ]

    def _detect_objects(
        self,
        detector: Detector,
        photos: Sequence[Image.Image],
        inputs: Sequence[SceneGraph],
        maps: NDArray[np.float16] | None,
    ) -> list[SceneGraph]:
        shared_maps = maps if is_detector_backbone(self._backbone) else None
        detections = detector(photos, [graph.image for graph in inputs], shared_maps)
        graphs = [graph.resized(source.width, source.height) for graph, source in zip(detections, inputs, strict=True)]
        for graph in graphs:
            graph.boxes = graph.boxes.round(1)
        return [apply_aliases(graph, self.aliases) for graph in graphs]


def _render_drawing(photo: Image.Image, graph: SceneGraph, comment: str) -> bytes:
    file = BytesIO()
    draw_graph(photo, graph).save(file, "JPEG", quality=90, comment=comment)
    return file.getvalue()


def _rebuild_pipeline(
    serialized: bytes, files: dict[str, FileBundle], detector_config: DetectorConfig | None, detector: FileBundle | None
) -> Callable[[Sequence[Job]], JobResults]:
    # These bytes come from the driver's memory, as does the code of every Ray task, and never from a file.
    model, arguments = pickle.loads(serialized)
    paths = {key: str(bundle.extract_files()) for key, bundle in files.items()}
    model.recipe = model.recipe.model_copy(update=paths)
    model.vectors.source = paths.get("vectors", model.vectors.source)
    if detector_config and detector:
        detector_config = detector_config._replace(name=str(detector.extract_files()))
    pipeline = PhotoPipeline(RelationPredictor(model, *arguments), detector_config)
    # Use the same batch size as a local run on this machine.
    return lambda jobs: list(map_photos(pipeline, jobs))
