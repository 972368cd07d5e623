"""A relation model in PyTorch, and the one scoring function that evaluation and prediction share."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

import torch
from PIL import Image
from torch import Tensor

from vrd.errors import VrdError
from vrd.language.names import normalize_concept, normalize_predicate
from vrd.scene import SceneGraph
from vrd.vision.model.batch import Batch, Example, RegionReader, Words, group_examples
from vrd.vision.model.card import ModelCard
from vrd.vision.model.networks import NETWORKS, NetworkConfig
from vrd.vision.model.networks.network import NetworkOutput
from vrd.vision.model.prior import Prior
from vrd.vision.model.recipe import Recipe
from vrd.vision.model.saved_model import SavedModel, Weights
from vrd.vision.model.vocabulary import Vocabulary
from vrd.vision.pretrained.backbones import Backbone
from vrd.vision.pretrained.device import select_device
from vrd.vision.pretrained.features import FeatureCache, FeatureExtractor, Pooling
from vrd.vision.pretrained.loading_errors import wrap_loading_errors
from vrd.vision.pretrained.vectors import Vectors


class RelationModel:
    def __init__(self, recipe: Recipe, card: ModelCard, vectors: Vectors, priors: Mapping[str, Prior]) -> None:
        self.recipe, self.card, self.vectors, self.device = recipe, card, vectors, select_device()
        self.priors = dict(priors)
        self.tuned_backbone: Weights = {}
        """The saved weights of a fine-tuned backbone, which replace the pretrained ones."""
        network_class = NETWORKS[recipe.network]
        if recipe.pixels and not card.object_features:
            card.object_features = self.feature_extractor.get_feature_width(network_class.object_pooling)
            region_width = self.feature_extractor.get_feature_width(network_class.union_pooling)
            card.union_features = network_class.pair_region_count * region_width
        self._labels = Vocabulary(card.labels, normalize_concept)
        self._predicates = Vocabulary(card.trained_predicates, normalize_predicate)
        self._latest_predicates: Words | None = None
        vectors([*card.labels, *card.predicates])
        sizes = card.object_features, card.union_features, card.sources, card.added_corpora, card.datasets
        config = NetworkConfig(card.labels, card.trained_predicates, vectors, self.priors, *sizes)
        with torch.random.fork_rng(devices=[]):  # Constructing a model must not change the caller's random state.
            torch.default_generator.manual_seed(recipe.seed)
            self.network = network_class(recipe, config).to(self.device).eval()

    @classmethod
    def from_saved_model(cls, saved: SavedModel) -> RelationModel:
        """A model that shares the card, vectors and priors of `saved`."""
        with wrap_loading_errors("model", saved.card.name):
            model = cls(saved.recipe, saved.card, saved.vectors, saved.priors)
            model.network.load_state_dict(_to_tensors(saved.weights))
        model.tuned_backbone = saved.tuned_backbone
        return model

    def to_saved_model(self) -> SavedModel:
        """A snapshot of the weights, rounded to float16, that shares this model's card, vectors and priors."""
        weights = _to_arrays({name: tensor.half() for name, tensor in self.network.state_dict().items()})
        is_tuned = self.recipe.finetune and self.recipe.pixels
        backbone = _to_arrays(self.feature_extractor.backbone.state_dict()) if is_tuned else {}
        graphs = self.network.export_graphs()
        return SavedModel(self.recipe, self.card, self.vectors, self.priors, weights, graphs, backbone)

    @cached_property
    def feature_extractor(self) -> FeatureExtractor:
        recipe = self.recipe
        backbone = Backbone(
            recipe.backbone, recipe.image_size, recipe.backbone_weights, self.card.backbone, trainable=recipe.finetune
        )
        if self.tuned_backbone:
            with wrap_loading_errors("fine-tuned backbone", self.card.name):
                backbone.load_state_dict(_to_tensors(self.tuned_backbone))
        return FeatureExtractor(backbone).to(self.device)

    def score_examples(
        self, examples: Iterable[Example], read_regions: RegionReader, predicates: Sequence[str], detect: bool
    ) -> Iterator[tuple[Example, Tensor]]:
        """Each example's (pairs, predicates) scores, in [0, 1].

        Without `detect`, the pairs are known to be related and only the predicate is scored. With `detect`, a score
        also includes P(related) and the detection scores of both objects. The network imitates the annotators of the
        training dataset whose predicates are most like `predicates`.
        """
        words, source = self.encode_predicates(predicates), self._find_dataset(predicates)
        for group in group_examples(examples):
            log_scores = torch.zeros(0, len(predicates), dtype=torch.float64)
            if any(len(example.pairs) for example in group):
                with torch.no_grad():
                    batch = self.build_batch(group, read_regions)
                    output = self.run_network(replace(batch, sources=torch.full_like(batch.sources, source)), words)
                    log_scores = self.network.compute_log_scores(output, self.card.temperature, detect).cpu().double()
            pair_counts = [len(example.pairs) for example in group]
            for example, example_scores in zip(group, log_scores.split(pair_counts), strict=True):
                if detect:
                    log_object_scores = torch.from_numpy(example.graph.scores.clip(min=1e-12)).log()
                    example_scores += log_object_scores[example.pairs].sum(1, keepdim=True)
                yield example, self.network.to_confidence(example_scores)

    @torch.no_grad()
    def select_top_pairs(self, example: Example, max_pairs: int) -> Example:
        """Keep the top `max_pairs` pairs by P(related) x object scores, if the network can compute that cheaply."""
        if len(example.pairs) <= max_pairs:
            return example
        if (related := self.network.predict_relatedness(self.build_batch([example], build_zero_features))) is None:
            return example
        probabilities = related.cpu() * torch.from_numpy(example.graph.scores)[example.pairs].prod(1)
        return replace(example, pairs=example.pairs[probabilities.argsort(descending=True, stable=True)[:max_pairs]])

    def run_network(self, batch: Batch, predicates: Words) -> NetworkOutput:
        """The network's output, with the bonus for untrained predicates."""
        output: NetworkOutput = self.network(batch, predicates)
        return output._replace(logits=output.logits + self.card.untrained_bonus * (predicates.trained_indices < 0))

    def classify_objects(self, example: Example, read_regions: RegionReader, labels: Sequence[str]) -> SceneGraph:
        """The example's graph, with each box's most probable entry of `labels`, and its probability as the score."""
        if not self.recipe.pixels:
            raise VrdError("a model without pixels cannot classify objects; give their labels with --boxes")
        with torch.no_grad():
            inputs = self.build_batch([replace(example, pairs=example.pairs[:0])], read_regions)
            logits = self.network.classify_objects(inputs, self.encode_labels(labels))
        if not logits.isfinite().any():
            raise VrdError(f"{self.card.name} was trained on none of the dataset's labels; give labels with --boxes")
        scores, indices = logits.softmax(1).cpu().max(1)
        return replace(example.graph, labels=[labels[index] for index in indices], scores=scores.double().numpy())

    def build_batch(
        self, examples: Sequence[Example], read_regions: RegionReader, labels: Sequence[str] | None = None
    ) -> Batch:
        """Collate `examples`. `labels`, if given, replace the input labels, but not the classification targets."""
        words = self.encode_labels([label for example in examples for label in example.graph.labels])
        if labels:
            words = words._replace(names=labels, vectors=torch.from_numpy(self.vectors(labels)).to(self.device))
        return Batch.from_examples(examples, words, read_regions)

    def encode_labels(self, names: Sequence[str]) -> Words:
        return self._encode_words(names, self._labels)

    def encode_predicates(self, names: Sequence[str]) -> Words:
        if self._latest_predicates is None or self._latest_predicates.names != names:
            self._latest_predicates = self._encode_words(list(names), self._predicates)
        return self._latest_predicates

    def build_photo_reader(self, get_photo: Callable[[Example], Image.Image]) -> RegionReader:
        """A region reader that runs the backbone on every call."""
        return self.build_feature_map_reader(
            lambda example: self.feature_extractor.compute_feature_maps([get_photo(example)])[0]
        )

    def build_feature_map_reader(self, get_feature_map: Callable[[Example], Tensor]) -> RegionReader:
        """A region reader that pools from precomputed feature maps."""

        def read_regions(example: Example) -> tuple[Tensor, Tensor]:
            return self._pool_regions(example, partial(self.feature_extractor.pool_regions, get_feature_map(example)))

        return read_regions if self.recipe.pixels else build_zero_features

    def build_cache_reader(
        self, directory: Path, reused: Iterable[Example], single_use: Iterable[Example] = ()
    ) -> RegionReader:
        """A region reader over the feature cache in `directory`, whose missing feature maps are computed first.

        Region features are cached too for the examples in `reused`, but not for those in `single_use`.
        """
        if not self.recipe.pixels:
            return build_zero_features
        cache = FeatureCache(directory, self.feature_extractor)
        object_width, union_width = self.card.object_features, self.card.union_features
        sizes = {item.photo: len(item.boxes) * object_width + len(item.pairs) * union_width for item in reused}
        photos = [*sizes, *(example.photo for example in single_use)]
        cache.add_photos([photo for photo in photos if photo], 2 * sum(sizes.values()))

        def read_regions(example: Example) -> tuple[Tensor, Tensor]:
            if (photo := example.photo) is None:
                return build_zero_features(example, object_width, union_width)
            return self._pool_regions(example, partial(cache.get_region_features, photo, persist=photo in sizes))

        return read_regions

    def _encode_words(self, names: Sequence[str], vocabulary: Vocabulary) -> Words:
        indices = torch.tensor(vocabulary.get_indices(names), device=self.device)
        return Words(names, torch.from_numpy(self.vectors(names)).to(self.device), indices)

    def _pool_regions(self, example: Example, pool: Callable[[Tensor, Pooling], Tensor]) -> tuple[Tensor, Tensor]:
        network, object_count = self.network, len(example.boxes)
        regions = torch.stack(network.compute_pair_regions(*example.boxes[example.pairs].unbind(1)), 1).view(-1, 4)
        if network.object_pooling == network.union_pooling:
            features = pool(torch.cat([example.boxes, regions]), network.union_pooling)
            objects, pairs = features[:object_count], features[object_count:]
        else:
            objects, pairs = pool(example.boxes, network.object_pooling), pool(regions, network.union_pooling)
        return objects, pairs.reshape(len(example.pairs), self.card.union_features)

    def _find_dataset(self, predicates: Sequence[str]) -> int:
        """The index of the training dataset whose predicates are most like `predicates`, by their Jaccard index."""
        requested = set(map(normalize_predicate, predicates))
        vocabularies = (set(map(normalize_predicate, dataset.predicates)) for dataset in self.card.datasets)
        similarities = [len(requested & names) / len(requested | names) for names in vocabularies]
        return similarities.index(max(similarities)) if similarities else 0


def _to_tensors(weights: Weights) -> dict[str, Tensor]:
    return {name: torch.from_numpy(array) for name, array in weights.items()}


def _to_arrays(tensors: Mapping[str, Tensor]) -> Weights:
    return {name: tensor.cpu().numpy().copy() for name, tensor in tensors.items()}


def build_zero_features(example: Example, object_features: int = 0, union_features: int = 0) -> tuple[Tensor, Tensor]:
    return torch.zeros(len(example.boxes), object_features), torch.zeros(len(example.pairs), union_features)
