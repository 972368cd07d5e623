"""Recording which labels and predicates each training dataset annotates."""

from collections.abc import Sequence

from vrd.language.names import normalize_predicate
from vrd.vision.datasets import Dataset
from vrd.vision.detection.everyday_classes import normalize_class
from vrd.vision.model.card import DatasetCard, ModelCard
from vrd.vision.model.vocabulary import Vocabulary
from vrd.vision.training.examples import TrainingExamples


def describe_datasets(
    datasets: Sequence[Dataset], examples: TrainingExamples, predicates: Sequence[str]
) -> list[DatasetCard]:
    """`predicates` are the training predicates."""
    cards = []
    for source, dataset in enumerate(datasets):
        triplets = {triplet for graph in examples.iterate_graphs(source) for triplet in graph.triplets()}
        indices = examples.sources[source].predicates
        subjects, objects = ({normalize_class(triplet[role]) for triplet in triplets} for role in (0, 2))
        card = DatasetCard(
            name=dataset.name,
            has_pixels=any(photo for origin, _, photo in examples.entries if origin == source),
            subjects=sorted(subjects),
            objects=sorted(objects),
            predicates=sorted({predicates[indices[name]] for _, name, _ in triplets}),
        )
        cards.append(card)
    return cards


def extend_base_datasets(base: ModelCard, dataset: DatasetCard, predicates: Sequence[str]) -> list[DatasetCard]:
    """The cards of a model fine-tuned on `dataset`, which extends the first dataset of `base`.

    `predicates` are the fine-tuned model's training predicates.
    """
    if not base.datasets:
        return [dataset]
    first, *others = base.datasets
    indices = Vocabulary(base.trained_predicates, normalize_predicate).get_indices(first.predicates)
    merged_fields = {
        "subjects": sorted({*dataset.subjects, *first.subjects}),
        "objects": sorted({*dataset.objects, *first.objects}),
        "predicates": sorted({*dataset.predicates, *(predicates[index] for index in indices)}),
    }
    return [dataset.model_copy(update=merged_fields), *others]
