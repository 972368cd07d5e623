"""A trained model in memory. Only the parts that need PyTorch import it, on first use."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from vrd.vision.model.card import ModelCard
from vrd.vision.model.counts import Counts
from vrd.vision.model.prior import DATASET, NEW_TEXT_SIMILARITY_SCALE, Prior
from vrd.vision.model.recipe import Recipe
from vrd.vision.pretrained.owl_vit import OWL_VIT, FeatureMapFunction, ImageTower
from vrd.vision.pretrained.vectors import Vectors

if TYPE_CHECKING:
    from vrd.vision.model.relation_model import RelationModel

PAIRS_GRAPH, PREDICATES_GRAPH = "pairs.onnx", "predicates.onnx"
"""The keys of `SavedModel.exported` for the multilabel network."""

type Weights = dict[str, NDArray[Any]]


@dataclass(eq=False, repr=False)
class SavedModel:
    """The content of a model directory."""

    recipe: Recipe
    card: ModelCard
    vectors: Vectors
    priors: dict[str, Prior]
    weights: Weights
    """The network's state, in float16."""
    exported: dict[str, bytes] = field(default_factory=dict)
    """The network's ONNX graphs, by file name."""
    tuned_backbone: Weights = field(default_factory=dict)
    """The backbone's state if it was fine-tuned."""

    @cached_property
    def relation_model(self) -> RelationModel:
        """The model in PyTorch."""
        from vrd.vision.model.relation_model import RelationModel

        return RelationModel.from_saved_model(self)

    @cached_property
    def backbone(self) -> FeatureMapFunction | None:
        """Maps photos to (photos, channels, rows, columns); None for a model without pixels."""
        if not self.recipe.pixels:
            return None
        if self.recipe.backbone == OWL_VIT and not self.recipe.finetune:
            return ImageTower(self.recipe.image_size, self.card.backbone)
        return self.relation_model.feature_extractor.compute_feature_arrays

    def compute_feature_maps(self, photos: Sequence[Image.Image]) -> NDArray[np.float16] | None:
        return self.backbone(photos) if self.backbone else None


def build_priors(card: ModelCard, vectors: Vectors, counts: Mapping[str, Counts]) -> dict[str, Prior]:
    """The prior of each corpus in `counts`, sorted by name."""

    def build_prior(name: str) -> Prior:
        if name in card.added_corpora:
            return Prior(counts[name], vectors, NEW_TEXT_SIMILARITY_SCALE)
        return Prior(counts[name], None if name == DATASET else vectors)

    return {name: build_prior(name) for name in sorted(counts)}
