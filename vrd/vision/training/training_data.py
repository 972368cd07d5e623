"""The data of a training run: the relations that its recipe allows, and the priors."""

import hashlib
import logging
import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from importlib.metadata import version
from itertools import chain

import numpy as np

from vrd.errors import VrdError
from vrd.language.names import normalize_predicate
from vrd.vision.datasets import Dataset
from vrd.vision.datasets.filtering import filter_graphs, find_photo_paths
from vrd.vision.detection.everyday import EverydayDetector
from vrd.vision.evaluation.seen_images import find_seen_images
from vrd.vision.images.photos import compute_photo_id
from vrd.vision.model.card import ModelCard
from vrd.vision.model.counts import Counts
from vrd.vision.model.networks import NETWORKS
from vrd.vision.model.new_text import find_new_predicates, select_added_corpora
from vrd.vision.model.prior import DATASET
from vrd.vision.model.provenance import ImageIndex, list_image_records
from vrd.vision.model.recipe import EnsembleRecipe, Recipe
from vrd.vision.model.relation_model import RelationModel
from vrd.vision.model.saved_model import build_priors
from vrd.vision.model.vocabulary import Vocabulary, merge_vocabularies
from vrd.vision.pretrained.backbone_files import find_backbone
from vrd.vision.pretrained.loading_errors import wrap_loading_errors
from vrd.vision.pretrained.sources import OWL_VIT_PIN
from vrd.vision.pretrained.vectors import Vectors
from vrd.vision.training.dataset_cards import describe_datasets, extend_base_datasets
from vrd.vision.training.examples import ExampleSource, TrainingExamples
from vrd.vision.training.fine_tuning import check_base_compatibility, copy_base_weights, extend_base_predicates

MAX_AUXILIARY_PREDICATES = 1000

log = logging.getLogger(__name__)


class TrainingData:
    def __init__(
        self,
        recipe: Recipe,
        dataset: Dataset,
        text: Mapping[str, Counts],
        auxiliary_datasets: Sequence[Dataset] = (),
        base: RelationModel | None = None,
        captioned_images: Collection[str] = (),
    ) -> None:
        """`text` has each corpus's counts. `auxiliary_datasets` and `base` are the recipe's `other_data` and `base`.

        `captioned_images` are the qualified keys of the captions in `text` and in the recipe's vectors.
        """
        _validate_options(recipe, auxiliary_datasets, base)
        self.recipe, self.dataset, self.auxiliary_datasets, self.base = recipe, dataset, auxiliary_datasets, base
        self.datasets, self._text = [dataset, *auxiliary_datasets], text
        self.vectors = base.vectors if base else Vectors(recipe.vectors)
        predicate_counts = _count_training_predicates(dataset)
        # A predicate name that occurs only in val or test would leak an unseen label.
        candidates = sorted(predicate_counts) if recipe.seen_predicates else dataset.predicates
        seen_count = recipe.seen_predicates
        main_predicates = sorted(candidates, key=lambda name: (-predicate_counts[name], name))[: seen_count or None]
        self.validation = _restrict_validation(dataset, candidates, main_predicates) if seen_count else dataset
        """The dataset for validation and calibration: without the val relations of unseen predicates."""
        if base:
            self.validation = _remove_seen_val_images(self.validation, base.card)
            predicates = extend_base_predicates(base.card.trained_predicates, main_predicates)
        else:
            extra_predicates = [name for other in auxiliary_datasets for name in _list_frequent_predicates(other)]
            predicates = merge_vocabularies(main_predicates, extra_predicates, normalize_predicate)
        self.predicates = predicates
        """The training predicates, in the order of the network's weights."""
        vocabulary, sources = Vocabulary(self.predicates, normalize_predicate), []
        for source, item in enumerate(self.datasets):
            names = item.predicates if source else main_predicates
            indices = zip(names, vocabulary.get_indices(names), strict=True)
            sources.append(ExampleSource(item.split("train"), {name: index for name, index in indices if index >= 0}))
        self.examples = TrainingExamples(sources, recipe.unrelated_pairs)
        self.training_images = list(base.card.training_images) if base else []
        self.captioned_images = sorted({*captioned_images, *(base.card.captioned_images if base else ())})
        self._photo_digest = hashlib.sha256()
        """A digest of each example's source and photo."""
        self._select_examples()
        self.backbone = None
        if recipe.pixels:
            with wrap_loading_errors("backbone", recipe.backbone):
                inherited = base.card.backbone if base else None
                self.backbone = find_backbone(recipe.backbone, recipe.backbone_weights, inherited).pin
        self._added_corpora = select_added_corpora(text, base) if base else {}
        self.counts = {name: prior.counts for name, prior in base.priors.items()} if base else dict(text)
        self.counts |= self._added_corpora
        if not base and (recipe.prior_source == "dataset" or (text and NETWORKS[recipe.network].needs_dataset_prior)):
            self.counts[DATASET] = Counts.from_graphs(self.examples.iterate_graphs(0))

    @cached_property
    def run_id(self) -> str:
        """The run id, which is equal for runs that would train the same model."""
        dataset = self.validation
        detector = EverydayDetector().fingerprint if self.backbone == OWL_VIT_PIN else None
        settings = version("vrd"), self.recipe.dump_portable_settings(), self.vectors.pin, self.backbone, detector
        counts = sorted((name, counts.digest) for name, counts in self.counts.items())
        words = dataset.labels, dataset.predicates, dataset.protocol, self.predicates, self.base and self.base.card.name
        images = self.training_images, self.captioned_images
        digest = hashlib.sha256(repr((settings, counts, words, images)).encode() + self._photo_digest.digest())
        val_tables = [(item, item.get_table("val")) for item in (dataset, *self.auxiliary_datasets)]
        for graph in chain(self.examples.iterate_graphs(), *(table for _, table in val_tables)):
            digest.update(repr((graph.image, graph.width, graph.height, graph.labels, graph.predicates)).encode())
            digest.update(graph.boxes.tobytes() + graph.scores.tobytes() + graph.pairs.tobytes())
        val_photos = (item.find_photo(graph) for item, table in val_tables for graph in table)
        for file in filter(None, val_photos) if self.recipe.pixels else ():
            digest.update(compute_photo_id(file).encode())
        return digest.hexdigest()[:8]

    def build_selection_data(self) -> TrainingData | None:
        """The data without the rarer half of the seen predicates, to validate on them as if they were unseen.

        None if no predicate is unseen, or if val lacks rows of either half.
        """
        if not self.recipe.seen_predicates or len(self.predicates) == len(self.validation.predicates):
            return None
        trained_count = math.ceil(len(self.predicates) / 2)
        row_counts = self.validation.get_table("val").count_predicates()
        if not 0 < sum(row_counts[name] for name in self.predicates[:trained_count]) < row_counts.total():
            log.warning("Too few seen predicates have val rows to hold some out; selecting the epoch on all of them")
            return None
        recipe = self.recipe.model_copy(update={"seen_predicates": trained_count})
        selection_data = TrainingData(recipe, self.dataset, self._text)
        selection_data.validation = self.validation
        return selection_data

    def create_model(self, name: str) -> RelationModel:
        """A model with initial weights: random ones, or those of `base`."""
        base_card = self.base.card if self.base else ModelCard(dataset="", sources=1 + len(self.auxiliary_datasets))
        new_predicates = find_new_predicates(self._text, self.base) if self.base else []
        datasets = describe_datasets(self.datasets, self.examples, self.predicates)
        card = ModelCard(
            name=name,
            dataset=self.dataset.name,
            sources=base_card.sources,
            backbone=self.backbone,
            # The base model's words keep their indices, and therefore their weights.
            labels=list(
                dict.fromkeys([*base_card.labels, *chain.from_iterable(item.labels for item in self.datasets)])
            ),
            datasets=extend_base_datasets(base_card, datasets[0], self.predicates) if self.base else datasets,
            calibration=base_card.calibration.model_copy(),
            temperature=base_card.temperature,
            untrained_bonus=base_card.untrained_bonus,
            trained_predicates=self.predicates,
            predicates=merge_vocabularies(
                self.validation.predicates,
                [*base_card.predicates, *self.predicates, *new_predicates],
                normalize_predicate,
            ),
            trained_on=base_card.trained_on,
            training_images=self.training_images,
            captioned_images=self.captioned_images,
            captions_recorded=base_card.captions_recorded or not self.base,
            added_corpora=sorted({*base_card.added_corpora, *self._added_corpora}),
        )
        model = RelationModel(self.recipe, card, self.vectors, build_priors(card, self.vectors, self.counts))
        if self.base:
            copy_base_weights(model, self.base)
        return model

    def _select_examples(self) -> None:
        """Add each training photo that has a training predicate, unless `val` or `test` contains it under any name."""
        pixels, duplicate_count = self.recipe.pixels, 0
        held_out = [self.dataset.get_table(split) for split in ("val", "test")]
        photos = filter(None, map(self.dataset.find_photo, chain(*held_out))) if pixels else ()
        held_out_ids = set(map(compute_photo_id, photos))
        held_out_graphs = chain(*held_out) if self.auxiliary_datasets else ()
        records = [record for graph in held_out_graphs for record in list_image_records(self.dataset, graph)]
        for source, dataset in enumerate(self.datasets):
            graphs, predicates = self.examples.sources[source]
            held_out_index = ImageIndex(records if source else [], dataset)
            indices = [index for index, graph in enumerate(graphs) if predicates.keys() & graph.predicates]
            training_graphs = dataset.get_table("train")[np.array(indices, int)]
            # An auxiliary dataset may have no photos; then only its boxes and labels are used.
            required = pixels and (not source or any(map(dataset.find_photo, training_graphs)))
            paths = find_photo_paths(dataset, training_graphs, required)
            example_count = len(self.examples)
            for index, graph, photo in zip(indices, training_graphs, paths, strict=True):
                photo_id = compute_photo_id(photo) if photo else ""
                if photo_id in held_out_ids or graph in held_out_index:
                    duplicate_count += 1
                    continue
                self.examples.entries.append((source, index, str(photo) if photo else None))
                self._photo_digest.update(f"{source}:{photo_id},".encode())
                self.training_images += list_image_records(dataset, graph)
            if len(self.examples) == example_count:
                raise VrdError(f"every training photo of {dataset.name} is also in val or test of {self.dataset.name}")
        if duplicate_count:
            log.info("Leaving out %d training photo(s) that are also in val or test", duplicate_count)


def _restrict_validation(dataset: Dataset, candidates: list[str], seen_predicates: Sequence[str]) -> Dataset:
    if not (graphs := list(filter_graphs(dataset.split("val"), seen_predicates))):
        raise VrdError(
            f"the val split of {dataset.name} has no relations with the {len(seen_predicates)} seen predicate(s); "
            "raise --seen-predicates"
        )
    return replace(dataset, predicates=candidates, splits=dataset.splits | {"val": graphs})


def _remove_seen_val_images(dataset: Dataset, base: ModelCard) -> Dataset:
    """An image that the base model was trained on, directly or through its captions, is not held out."""
    if not (seen := find_seen_images(base, dataset, "val").images):
        return dataset
    if not (graphs := [graph for graph in dataset.split("val") if graph.predicates and graph.image not in seen]):
        log.warning("%s was trained on every val image or its captions, so the val metrics are too high", base.name)
        return dataset
    log.info("Leaving out %d val image(s): %s was trained on them or on their captions", len(seen), base.name)
    return replace(dataset, splits=dataset.splits | {"val": graphs})


def _count_training_predicates(dataset: Dataset) -> Counter[str]:
    if not (predicate_counts := dataset.get_table("train").count_predicates()):
        raise VrdError(f"the train split of {dataset.name} has no relations to learn from")
    return predicate_counts


def _list_frequent_predicates(dataset: Dataset) -> list[str]:
    """An auxiliary dataset's most frequent predicates. Each one slows every training step."""
    frequent = dict(_count_training_predicates(dataset).most_common(MAX_AUXILIARY_PREDICATES))
    return [name for name in dataset.predicates if frequent.get(name)]


def _validate_options(recipe: Recipe, auxiliary_datasets: Sequence[Dataset], base: RelationModel | None) -> None:
    if base:
        check_base_compatibility(recipe, base.recipe)
    if (auxiliary_datasets or base) and not isinstance(recipe, EnsembleRecipe):
        raise VrdError(f"--from and several --data are for the default recipe, not {recipe.network}")
    if (auxiliary_datasets or base) and recipe.seen_predicates:
        raise VrdError("--from and further --data would train on the predicates that --seen-predicates withholds")
    if auxiliary_datasets and (base or recipe.finetune):
        raise VrdError("--from and the setting finetune take one dataset; give one --data")
