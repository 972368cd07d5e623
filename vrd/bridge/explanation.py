"""The visual and text evidence for predicted relations."""

from typing import NamedTuple

from PIL import Image

from vrd.bridge.support import find_supporting_sentences
from vrd.scene import SceneGraph
from vrd.store import Store
from vrd.vision.inference.relations import RelationPredictor


class Explanation(NamedTuple):
    """A `Contribution`, with the knowledge base's sentences that support the relation."""

    picture: float
    text: dict[str, float]
    sentences: list[str]


def explain_relations(
    store: Store, predictor: RelationPredictor, graph: SceneGraph, photo: Image.Image
) -> list[Explanation]:
    """One explanation for each relation of `graph`, which `predictor` predicted for `photo`."""
    feature_maps, corpora = predictor.model.compute_feature_maps([photo]), predictor.replacement_corpora
    feature_map = None if feature_maps is None else feature_maps[0]
    supports = (find_supporting_sentences(store, *triplet, corpora=corpora) for triplet in graph.triplets())
    return [
        Explanation(*contribution, [match.sentence for match in support])
        for contribution, support in zip(predictor.explain_relations(graph, feature_map), supports, strict=True)
    ]
