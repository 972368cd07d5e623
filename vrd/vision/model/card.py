"""The model card, which is saved as model.json."""

from pydantic import BaseModel

from vrd.vision.pretrained.sources import Pin

PROVENANCE_FIELDS = {"trained_on", "training_images", "captioned_images", "captions_recorded", "added_corpora"}
"""The fields of `ModelCard` that record the origin of the training data."""


class DatasetCard(BaseModel):
    """What one training dataset annotates."""

    name: str
    has_pixels: bool
    subjects: list[str]
    """Like `objects`: the labels in that role, with synonyms merged."""
    objects: list[str]
    predicates: list[str]
    weight: float = 1.0
    """Its relative weight in the scores of open relations."""


class Calibration(BaseModel):
    """The weights of the logistic regressions in vrd/vision/inference/truth.py, and the default threshold."""

    weights: list[float] = []
    """For covered relations; empty if they were not fitted."""
    min_score: float = 0.5
    confident_score: float = 0.0
    """An open relation with a lower score only fills a short graph."""
    # Fitting the rest needs judged relations, so the defaults are the shipped model's.
    open_weights: list[float] = [0.75, 0.49, 1.01, 4.17, 0.2, 3.47]
    predicate_biases: dict[str, float] = {}
    priority_weights: list[float] = [0.85, 4.44, 1.27, 1.68]


class ModelCard(BaseModel):
    """The model card: training data, vocabularies and calibration. Its fields are keys of model.json."""

    name: str = ""
    dataset: str
    sources: int = 1
    """The number of training datasets."""
    datasets: list[DatasetCard] = []
    """Empty in format 1."""
    calibration: Calibration = Calibration()
    labels: list[str] = []
    predicates: list[str] = []
    """The default output predicates."""
    trained_predicates: list[str] = []
    backbone: Pin | None = None
    """The initial backbone weights; None for a model without pixels."""
    object_features: int = 0
    union_features: int = 0
    temperature: float = 1.0
    untrained_bonus: float = 0.0
    """Added to the logit of each predicate that is not in `trained_predicates`."""
    trained_on: dict[str, str] = {}
    """From format 1: each training image's legacy key, and its photo's id if it had a photo."""
    training_images: list[tuple[str, str]] = []
    """The other training images: a name or alias, and the photo's id if there was a photo."""
    captioned_images: list[str] = []
    """The keys of the images whose captions its priors or word vectors include."""
    captions_recorded: bool = False
    """Whether `captioned_images` is complete; format 1 has no such record."""
    added_corpora: list[str] = []
    """The priors that fine-tuning added, which the text estimator was not trained on."""
