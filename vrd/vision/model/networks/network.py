"""The interface that training and scoring require of a network."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

from torch import Tensor, nn
from torch.nn.functional import logsigmoid

from vrd.errors import VrdError
from vrd.vision.model.batch import Batch, Words
from vrd.vision.model.box_encodings import compute_union_boxes
from vrd.vision.model.card import DatasetCard
from vrd.vision.model.prior import Prior
from vrd.vision.pretrained.features import Pooling
from vrd.vision.pretrained.vectors import Vectors


class NetworkConfig(NamedTuple):
    """The vocabularies, priors and feature sizes that a network is constructed from."""

    labels: list[str]
    predicates: list[str]
    """The training predicates."""
    vectors: Vectors
    priors: Mapping[str, Prior]
    object_features: int
    union_features: int
    sources: int
    """The number of training datasets."""
    added_corpora: Sequence[str] = ()
    """The `priors` that fine-tuning added."""
    datasets: Sequence[DatasetCard] = ()

    @property
    def text_width(self) -> int:
        return len(self.vectors(self.predicates[:1])[0])


class NetworkOutput(NamedTuple):
    """A network's raw output, before temperature scaling."""

    logits: Tensor  # (pairs, predicates); -inf for a predicate that the network cannot score
    detection: Tensor  # (pairs, 1 or predicates); added to the log scores unless the pairs are known to be related
    direct: Tensor | None = None  # (pairs, predicates): independent logits, if the network has them


class Network(nn.Module, ABC):
    object_pooling: ClassVar[Pooling]
    union_pooling: ClassVar[Pooling]
    pair_region_count: ClassVar[int] = 1
    needs_dataset_prior: ClassVar[bool] = False

    def __init__(self, recipe: Any, config: NetworkConfig) -> None:
        super().__init__()
        self.recipe, self.config = recipe, config

    @abstractmethod
    def forward(self, batch: Batch, predicates: Words) -> NetworkOutput:
        """Score each pair of `batch` for each of `predicates`."""

    @abstractmethod
    def compute_loss(self, batch: Batch, predicates: Words, labels: Words) -> Tensor:
        """The training loss. `predicates` and `labels` are the training vocabularies."""

    def compute_pair_regions(self, subjects: Tensor, objects: Tensor) -> list[Tensor]:
        """The `pair_region_count` boxes of each pair whose features are concatenated in `Batch.union_features`."""
        return [compute_union_boxes(subjects, objects, self.recipe.union_margin)]

    def pretrain_on_text(self, predicates: Sequence[str]) -> None:
        """Run any text-only pretraining. `predicates` are the model's output predicates."""

    def export_graphs(self) -> dict[str, bytes]:
        """ONNX graphs for prediction without PyTorch, keyed by their file names in the model directory (`*.onnx`)."""
        return {}

    def predict_relatedness(self, batch: Batch) -> Tensor | None:
        """(pairs,): P(related) from boxes and labels alone; None if the network has no such head."""
        return None

    def set_priors(self, priors: Mapping[str, Prior]) -> None:
        """Use `priors` in place of the training priors for prediction."""
        raise VrdError(f"a {self.recipe.network} model has a fixed prior; only the default recipe's can be changed")

    def compute_text_priors(self, batch: Batch, predicates: Words) -> tuple[Tensor, dict[str, Tensor]]:
        """The text prior's (pairs, predicates) probabilities: combined, and for each corpus."""
        raise VrdError(f"a {self.recipe.network} model cannot explain its scores; only the default recipe's can")

    def classify_objects(self, batch: Batch, labels: Words) -> Tensor:
        """(objects, labels) logits from the pixels and boxes alone."""
        raise VrdError(f"the {self.recipe.network} network does not classify objects; give their labels with --boxes")

    def compute_log_scores(self, output: NetworkOutput, temperature: float, detect: bool) -> Tensor:
        """(pairs, predicates): log P(predicate | related), and with `detect` also log P(related)."""
        given_related = (output.logits / temperature).log_softmax(1).nan_to_num(nan=-float("inf"), neginf=-float("inf"))
        return given_related + output.detection if detect else given_related

    def to_confidence(self, log_scores: Tensor) -> Tensor:
        """Map `compute_log_scores` monotonically to [0, 1]."""
        return log_scores.exp()


def to_detection_term(logits: Tensor) -> Tensor:
    """log P(related), as `NetworkOutput.detection`."""
    return logsigmoid(logits)[:, None]
