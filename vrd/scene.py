"""The scene graph: the one type that datasets, models, metrics and stores share."""

import reprlib
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from vrd import hooks
from vrd.errors import VrdError, require_library

if TYPE_CHECKING:
    from networkx import MultiDiGraph
    from PIL.Image import Image
    from supervision import Detections

MAX_OBJECTS = 10_000
MAX_PIXELS = 1_000_000_000
"""The limit for a width, a height or a box coordinate."""
MAX_TEXT_CHARACTERS = 1000
# Rejected, unlike other unknown keys: ignoring one would silently drop every relation or score.
MISSPELLED_KEYS = {
    "relations": {"Relations", "relation", "relationships", "rels", "triplets", "edges"},
    "score": {"Score", "scores", "confidence", "conf", "probability", "prob"},
}


class InvalidGraphError(VrdError, ValueError):
    """A value that is invalid in a scene graph. Readers catch it as a `ValueError` and add its file position."""


@dataclass(eq=False, init=False)
class SceneGraph:
    """A photo's objects and the relations between them, as parallel columns.

    Boxes are `[x1, y1, x2, y2]` in pixels of the upright photo at `width` x `height`; a size of 0 is unknown.
    `pairs` holds each relation's subject and object as indices of objects. Scores default to 1, as for annotations.
    """

    image: str
    width: int
    height: int
    labels: list[str]
    boxes: NDArray[np.float64]  # (objects, 4)
    scores: NDArray[np.float64]  # (objects,)
    pairs: NDArray[np.int64]  # (relations, 2)
    predicates: list[str]
    relation_scores: NDArray[np.float64]  # (relations,)
    photo: Image | None = field(default=None, repr=False)
    """The image that a notebook draws the graph on if `image` is not a file. It is neither stored nor compared."""

    def __init__(
        self,
        image: str,
        width: int = 0,
        height: int = 0,
        labels: Sequence[str] = (),
        boxes: ArrayLike = (),
        scores: ArrayLike | None = None,
        pairs: ArrayLike = (),
        predicates: Sequence[str] = (),
        relation_scores: ArrayLike | None = None,
        photo: Image | None = None,
    ) -> None:
        if not (0 <= width <= MAX_PIXELS and 0 <= height <= MAX_PIXELS):
            raise InvalidGraphError(f"the size of {image} is negative, or past the limit of {MAX_PIXELS:,} pixels")
        if len(labels) > MAX_OBJECTS:
            raise InvalidGraphError(f"{image} has {len(labels):,} objects; the limit is {MAX_OBJECTS:,} per photo")
        self.image, self.width, self.height, self.photo = str(image), int(width), int(height), photo
        self.labels, self.predicates = list(labels), list(predicates)
        self.boxes = _validate_column("boxes", boxes, (len(labels), 4), MAX_PIXELS)
        self.scores = _validate_scores("object scores", scores, len(labels))
        indices = _validate_column("pairs", pairs, (len(predicates), 2), MAX_PIXELS)
        self.pairs = indices.astype(np.int64)
        self.relation_scores = _validate_scores("relation scores", relation_scores, len(predicates))
        if indices.size and (indices.min() < 0 or indices.max() >= len(labels) or (indices != self.pairs).any()):
            raise InvalidGraphError(
                f"a relation's subject or object is not the index of one of the {len(labels)} objects"
            )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, SceneGraph) and self.to_dict() == other.to_dict()

    def triplets(self) -> list[tuple[str, str, str]]:
        """Each relation as (subject label, predicate, object label)."""
        indices = self.pairs.tolist()
        return [(self.labels[s], p, self.labels[o]) for (s, o), p in zip(indices, self.predicates, strict=True)]

    def with_relations(self, which: NDArray[Any] | slice) -> SceneGraph:
        """The same objects with the relations that `which` (a mask, indices or a slice) selects, in that order."""
        kept = np.arange(len(self.predicates))[which]
        predicates = [self.predicates[index] for index in kept]
        return replace(self, pairs=self.pairs[kept], predicates=predicates, relation_scores=self.relation_scores[kept])

    def with_objects(self, which: NDArray[Any] | slice) -> SceneGraph:
        """The objects that `which` (a mask, indices or a slice) selects, in that order, without relations."""
        kept = np.arange(len(self.labels))[which]
        labels = [self.labels[index] for index in kept]
        boxes, scores = self.boxes[kept], self.scores[kept]
        return SceneGraph(self.image, self.width, self.height, labels, boxes, scores, photo=self.photo)

    def without_relations(self) -> SceneGraph:
        return self.with_relations(slice(0))

    def resized(self, width: int, height: int) -> SceneGraph:
        """The graph with its boxes scaled to `width` x `height`. If its size is unknown, they are not scaled."""
        scale = [width / self.width, height / self.height] * 2 if self.width and self.height else 1
        return replace(self, width=width, height=height, boxes=self.boxes * scale)

    def to_dict(self) -> dict[str, Any]:
        """The graph in vrd's JSON format."""
        objects = zip(self.labels, self.boxes.tolist(), self.scores.tolist(), strict=True)
        relations = zip(self.pairs.tolist(), self.predicates, self.relation_scores.tolist(), strict=True)
        return {
            "image": self.image,
            "width": self.width,
            "height": self.height,
            "objects": [{"label": label, "box": box, "score": score} for label, box, score in objects],
            "relations": [
                {"subject": s, "predicate": p, "object": o, "score": score} for (s, o), p, score in relations
            ],
        }

    @classmethod
    def from_dict(cls, record: Mapping[str, Any]) -> SceneGraph:
        """Read vrd's JSON format, in which sizes, scores and relations are optional."""
        objects, relations = record["objects"], record.get("relations") or ()
        for key, item in [("relations", record), *(("score", item) for item in [*objects[:1], *relations[:1]])]:
            if key not in item and (misspelled := MISSPELLED_KEYS[key].intersection(item)):
                raise InvalidGraphError(f"write '{key}' in place of '{min(misspelled)}'")
        return cls(
            validate_text("image", record["image"]),
            parse_dimension(record.get("width")),
            parse_dimension(record.get("height")),
            labels=[normalize_name("label", item["label"]) for item in objects],
            boxes=[item["box"] for item in objects],
            scores=[item.get("score", 1.0) for item in objects],
            pairs=[(item["subject"], item["object"]) for item in relations],
            predicates=[normalize_name("predicate", item["predicate"]) for item in relations],
            relation_scores=[item.get("score", 1.0) for item in relations],
        )

    def to_networkx(self) -> MultiDiGraph[int]:
        """A node for each object, by its index, and an edge for each relation, with the attributes of `to_dict`."""
        from networkx import MultiDiGraph

        record = self.to_dict()
        graph: MultiDiGraph[int] = MultiDiGraph(image=self.image, width=self.width, height=self.height)
        graph.add_nodes_from(enumerate(record["objects"]))
        graph.add_edges_from((edge.pop("subject"), edge.pop("object"), edge) for edge in record["relations"])
        return graph

    def to_detections(self) -> Detections:
        """The objects as supervision's `Detections`. Class ids number the labels in alphabetical order."""
        require_library("supervision", "`to_detections`")
        from supervision import Detections

        labels = np.array(self.labels, dtype=str)
        ids = np.unique(labels, return_inverse=True)[1]
        return Detections(self.boxes.copy(), confidence=self.scores.copy(), class_id=ids, data={"class_name": labels})

    @classmethod
    def from_detections(
        cls, detections: Detections, image: str = "photo", names: Sequence[str] | Mapping[int, str] | None = None
    ) -> SceneGraph:
        """Objects without relations. `names` maps class ids to labels, for detections without `class_name`."""
        labels: Any = detections.data.get("class_name", ())
        if names is not None and detections.class_id is not None:
            by_id = names if isinstance(names, Mapping) else dict(enumerate(names))
            labels = [by_id[number] for number in detections.class_id.tolist() if number in by_id]
        if len(labels) != len(detections):
            raise VrdError(
                "a detection has no label; pass a label for each class id in `SceneGraph.from_detections(names=...)`"
            )
        labels = [normalize_name("class_name", str(label)) for label in labels]
        return cls(image, labels=labels, boxes=detections.xyxy.copy(), scores=detections.confidence)

    def _repr_html_(self) -> str:
        return hooks.render_scene_html(self)


def _validate_column(
    name: str, values: ArrayLike, shape: tuple[int, ...], limit: float = np.inf
) -> NDArray[np.float64]:
    column = np.asarray(values, dtype=np.float64)
    if column.size == 0 and shape[0] == 0:
        return column.reshape(shape)
    if column.shape != shape:
        raise InvalidGraphError(f"{name} have the shape {column.shape}, not {shape}")
    if not np.abs(column).max() < limit:
        raise InvalidGraphError(f"{name} must be finite numbers" + (f" below {limit:,}" if limit < np.inf else ""))
    return column


def _validate_scores(name: str, values: ArrayLike | None, count: int) -> NDArray[np.float64]:
    return np.ones(count) if values is None else _validate_column(name, values, (count,))


def parse_dimension(value: Any) -> int:
    """Parse a width or height given as 640, 640.0 or "640". A missing value is 0."""
    try:
        return int(float(value or 0))
    except TypeError, ValueError, OverflowError:
        raise InvalidGraphError(f"{reprlib.repr(value)} is not a width or height") from None


def validate_text(key: str, value: object) -> str:
    """Validate the text `value` of the field `key`, and strip the surrounding whitespace."""
    if not isinstance(value, str) or not (text := value.strip(" \t\r\n\0\xa0")):
        raise InvalidGraphError(f"'{key}' must be text, not {reprlib.repr(value)}")
    if len(text) > MAX_TEXT_CHARACTERS:
        raise InvalidGraphError(
            f"the {key} {reprlib.repr(text)} is past the limit of {MAX_TEXT_CHARACTERS:,} characters"
        )
    # JSON can encode NUL and lone surrogates, but the databases cannot store them.
    if "\0" in text or not (text.isascii() or text.encode(errors="replace").decode() == text):
        raise InvalidGraphError(f"the {key} {reprlib.repr(text)} holds a null or broken Unicode; rename it")
    return text


def normalize_name(key: str, value: object) -> str:
    """Validate a label or predicate, and normalize its whitespace and Unicode form (NFC)."""
    return _normalize_cached_name(key, value) if isinstance(value, str) else validate_text(key, value)


@lru_cache(maxsize=1 << 16)  # also interns the strings, which a dataset repeats millions of times
def _normalize_cached_name(key: str, name: str) -> str:
    return validate_text(key, " ".join(unicodedata.normalize("NFC", name).replace("\0", " ").split()))
