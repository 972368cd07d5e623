"""The default network: a context encoder that finds related pairs, and an ensemble of predicate classifiers."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, normalize

from vrd.vision.model.batch import Batch, Words
from vrd.vision.model.box_encodings import compute_contact_boxes, compute_union_boxes, encode_fine_layout
from vrd.vision.model.networks.layers import standardize_rows
from vrd.vision.model.networks.multilabel.context import CONTEXT_WIDTH, ContextEncoder, Edges
from vrd.vision.model.networks.multilabel.member import Member, PairFeatures
from vrd.vision.model.networks.network import NetworkConfig, NetworkOutput, to_detection_term
from vrd.vision.model.networks.text_network import TextNetwork
from vrd.vision.model.networks.text_prior import apply_new_prior, to_log_prior
from vrd.vision.model.recipe import EnsembleRecipe
from vrd.vision.model.saved_model import PAIRS_GRAPH, PREDICATES_GRAPH
from vrd.vision.pretrained.features import pool_mean
from vrd.vision.pretrained.onnx_export import export_graph


class MultiLabelNetwork(TextNetwork):
    """Three outputs, each conditioned on a training dataset, so that a dataset teaches only what it annotates.

    P(related) and a softmax over any predicates learn from every dataset's annotated boxes. The direct logits learn
    the first dataset's predicates independently of each other, also on the detector's boxes.
    """

    pair_region_count = 2

    def __init__(self, recipe: EnsembleRecipe, config: NetworkConfig) -> None:
        super().__init__(recipe, config)
        self.context = ContextEncoder(config.text_width, config.sources, recipe.label_dropout)
        self.members = nn.ModuleList(Member(recipe, config) for _ in range(recipe.members))
        self.has_pixels = nn.Buffer(torch.tensor([float(card.has_pixels) for card in config.datasets]))
        self._add_object_classifier()

    def compute_pair_regions(self, subjects: Tensor, objects: Tensor) -> list[Tensor]:
        return [
            compute_union_boxes(subjects, objects, self.recipe.union_margin),
            compute_contact_boxes(subjects, objects),
        ]

    def forward(self, batch: Batch, predicates: Words) -> NetworkOutput:
        edges, context, related = self._encode_context(batch)
        features, (prior, new_prior) = self._build_features(batch, edges, context), self.text(batch, predicates)
        keys = predicates.vectors, self._get_members()[0].keys.get_indices(predicates.names)
        logits, direct = self._run_members(features, *keys, prior)
        related = related[edges.find_pairs(batch.pairs), features.datasets[0]]
        return NetworkOutput(apply_new_prior(logits[0], prior, new_prior), to_detection_term(related), direct)

    def compute_loss(self, batch: Batch, predicates: Words, labels: Words) -> Tensor:
        edges, context, related = self._encode_context(batch)
        features, is_annotated = self._build_features(batch, edges, context), batch.build_annotated_mask()
        annotated = batch.select_annotated_pairs()
        prior, new_prior = self.text(annotated, predicates)
        softmax_targets = self._build_soft_targets(annotated, predicates, prior, new_prior)
        is_first_dataset = features.datasets[0] == 0
        columns = self._find_direct_columns()
        direct_targets = batch.count_targets(len(predicates.names))[is_first_dataset][:, columns].clamp(max=1)
        member_losses = []
        for member in self._get_members():
            hidden, indices = member(features)[0], member.keys.get_indices(predicates.names)
            logits = member.compute_softmax_logits(
                hidden[is_annotated], predicates.vectors, indices, to_log_prior(prior)
            )
            softmax_loss = cross_entropy(apply_new_prior(logits, prior, new_prior), softmax_targets, reduction="sum")
            direct_logits = member.compute_direct_logits(hidden[is_first_dataset], columns)
            member_losses.append(softmax_loss + _sum_binary_losses(direct_logits, direct_targets))
        # A detector also finds objects that the annotators ignored, so its boxes say nothing about P(related).
        subjects, targets = edges.pairs.unbind(1)
        is_counted = (subjects != targets) & ~batch.is_detected[subjects]
        related_targets = related.new_zeros(len(related)).index_fill(0, edges.find_pairs(annotated.pairs), 1)
        related_logits = related.gather(1, batch.sources[subjects, None])[:, 0]
        related_loss = _sum_binary_losses(related_logits[is_counted], related_targets[is_counted])
        relation_loss = (torch.stack(member_losses).mean() + related_loss) / max(len(batch.relations), 1)
        has_pixels = self.has_pixels[batch.sources].bool() & ~batch.is_detected
        return relation_loss + self._compute_object_loss(batch, labels, has_pixels)

    def export_graphs(self) -> dict[str, bytes]:
        """The inputs and outputs are those of `_score_pairs` and `_score_predicates`."""
        config, pairs = self.config, torch.tensor([[0, 1], [1, 0], [2, 1]])
        objects = {"labels": torch.ones(5, config.text_width), "boxes": torch.tensor([[0.0, 0, 1, 1]] * 5)}
        objects["scores"] = torch.ones(5)
        edges = Edges.from_photo_indices(torch.zeros(5, dtype=torch.int64))
        pair_inputs = objects | {"mentions": torch.zeros(25, 2), "pairs": edges.pairs, "offsets": edges.offsets}
        predicate_inputs = objects | {
            "pairs": pairs,
            "context": torch.zeros(3, CONTEXT_WIDTH),
            "feature_map": torch.zeros(config.object_features, 6, 6),
            "vectors": torch.ones(7, config.text_width),
            "indices": torch.zeros(7, 3, dtype=torch.int64),
            "estimator_indices": torch.zeros(7, 3, dtype=torch.int64),
            "counts": torch.zeros(3, 7),
        }
        return {
            PAIRS_GRAPH: export_graph(self, self._score_pairs, pair_inputs),
            PREDICATES_GRAPH: export_graph(self, self._score_predicates, predicate_inputs, ["feature_map", "counts"]),
        }

    def _score_pairs(
        self, labels: Tensor, boxes: Tensor, scores: Tensor, mentions: Tensor, pairs: Tensor, offsets: Tensor
    ) -> tuple[Tensor, ...]:
        """For all edges of one photo: the context encoding, and P(related) in each dataset."""
        context, related = self.context(labels, boxes, scores, mentions, Edges(pairs, offsets))
        return context, related.sigmoid()

    def _score_predicates(
        self,
        labels: Tensor,
        boxes: Tensor,
        scores: Tensor,
        pairs: Tensor,
        context: Tensor,
        feature_map: Tensor,
        vectors: Tensor,
        indices: Tensor,
        estimator_indices: Tensor,
        counts: Tensor,
    ) -> tuple[Tensor, ...]:
        """For some pairs of one photo: each dataset's softmax logits, the direct logits, and the text estimate."""
        subjects, targets = pairs.unbind(1)
        appearance, pair_appearance = boxes[:, :0], context[:, :0]
        if self.recipe.pixels:
            regions = self.compute_pair_regions(boxes[subjects], boxes[targets])
            appearance = pool_mean(feature_map, boxes)
            pair_appearance = torch.cat([pool_mean(feature_map, region) for region in regions], dim=1)
        datasets = torch.arange(self.config.sources, device=pairs.device)[:, None]
        features = self._combine_features(labels, boxes, scores, pairs, context, appearance, pair_appearance, datasets)
        estimates = self.text.estimate_probabilities(labels[subjects], labels[targets], vectors, estimator_indices)
        estimate = self.text.mix_estimates(estimates)
        return *self._run_members(features, vectors, indices, normalize(estimate + counts, p=1)), estimate

    def _run_members(
        self, features: PairFeatures, vectors: Tensor, indices: Tensor, prior: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The members' mean softmax logits for each condition, and their mean direct logits for the first."""
        logits, direct, log_prior = [], [], to_log_prior(prior)
        for member in self._get_members():
            hidden = member(features)
            logits.append(member.compute_softmax_logits(hidden, vectors, indices, log_prior))
            direct.append(member.compute_direct_logits(hidden[0], indices[:, 0]))
        return sum(logits[1:], logits[0]) / len(logits), sum(direct[1:], direct[0]) / len(direct)

    def _encode_context(self, batch: Batch) -> tuple[Edges, Tensor, Tensor]:
        edges = Edges.from_photo_indices(batch.photo_indices)
        mentions = self.text.compute_mention_features(batch, edges.pairs)
        context, related = self.context(batch.labels.vectors, batch.boxes, batch.scores, mentions, edges)
        return edges, context, related

    def _build_features(self, batch: Batch, edges: Edges, context: Tensor) -> PairFeatures:
        objects = batch.labels.vectors, batch.boxes, batch.scores
        context, datasets = context[edges.find_pairs(batch.pairs)], batch.gather_pairs(batch.sources)[0][None]
        appearance = batch.object_features, batch.union_features
        return self._combine_features(*objects, batch.pairs, context, *appearance, datasets)

    def _combine_features(
        self,
        labels: Tensor,
        boxes: Tensor,
        scores: Tensor,
        pairs: Tensor,
        context: Tensor,
        appearance: Tensor,
        pair_appearance: Tensor,
        datasets: Tensor,
    ) -> PairFeatures:
        layout = encode_fine_layout(boxes[pairs[:, 0]], boxes[pairs[:, 1]])
        geometry = torch.cat([layout, context, 3 * scores[pairs].clamp(min=0.01).log()], dim=1)
        if appearance.shape[1]:
            appearance, pair_appearance = standardize_rows(appearance), standardize_rows(pair_appearance)
        inputs = standardize_rows(labels), appearance, pair_appearance, geometry
        return PairFeatures(pairs, *inputs, datasets, self.has_pixels[datasets])

    def _find_direct_columns(self) -> Tensor:
        """The indices of the first dataset's predicates among the training predicates."""
        names = set(self.config.datasets[0].predicates)
        indices = [index for index, name in enumerate(self.config.predicates) if name in names]
        return torch.tensor(indices, device=self.has_pixels.device)

    def _get_members(self) -> Sequence[Member]:
        return [member for member in self.members if isinstance(member, Member)]


def _sum_binary_losses(logits: Tensor, targets: Tensor) -> Tensor:
    return binary_cross_entropy_with_logits(logits, targets, reduction="sum")
