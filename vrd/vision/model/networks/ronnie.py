"""RONNIE, from "Leveraging Auxiliary Text for Deep Recognition of Unseen Visual Relationships"."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize

from vrd.vision.model.batch import Batch, Words
from vrd.vision.model.box_encodings import convert_to_cxcywh, encode_ronnie_offsets
from vrd.vision.model.counts import Counts
from vrd.vision.model.networks.layers import Attention, build_dense_layer, select_columns
from vrd.vision.model.networks.losses import compute_embedding_loss, compute_relatedness_loss, compute_softmax_loss
from vrd.vision.model.networks.network import Network, NetworkConfig, NetworkOutput, to_detection_term
from vrd.vision.model.prior import Prior
from vrd.vision.model.recipe import RonnieRecipe
from vrd.vision.pretrained.features import REGION_SIDE

GEOMETRY_WIDTH = 64
UNION_CHANNELS = 64
MAX_MAPPED_PREDICATES = 1000


def sample_predicates(probabilities: Tensor, top_m: int, draw_k: int, at_random: bool) -> Tensor:
    """(pairs, k) predicate indices: `draw_k` of each pair's `top_m` if `at_random`, otherwise its top `draw_k`."""
    top = probabilities.topk(min(top_m, probabilities.shape[1])).indices
    return (top.gather(1, torch.rand(top.shape).argsort(1)) if at_random else top)[:, :draw_k]


class TextAttention(nn.Module):
    """A pair attends to the predicates that the object-relationship mapping gives for its two labels."""

    def __init__(self, recipe: RonnieRecipe, config: NetworkConfig) -> None:
        super().__init__()
        self.top_m, self.draw_k = recipe.top_m, recipe.draw_k
        self.mapping = Prior(Counts.merge_counts(prior.counts for prior in config.priors.values()), config.vectors)
        self.predicates = list(self.mapping.predicates)[:MAX_MAPPED_PREDICATES]
        vectors = torch.from_numpy(config.vectors(self.predicates))
        self.embeddings = nn.Buffer(vectors * config.text_width**0.5, persistent=False)
        self.project = nn.Linear(config.text_width, recipe.width)
        self.attend = Attention(recipe.width)

    def forward(self, pairs: Tensor, label_pairs: list[tuple[str, str]]) -> Tensor:
        probabilities = torch.from_numpy(self.mapping.compute_probabilities(label_pairs, self.predicates))
        sampled = sample_predicates(probabilities, self.top_m, self.draw_k, at_random=self.training)
        used, inverse = sampled.to(pairs.device).unique(return_inverse=True)
        attended: Tensor = self.attend(pairs, nn.functional.embedding(inverse, self.project(self.embeddings[used])))
        return attended


class SubjectObjectAttention(nn.Module):
    """A pair attends to [f_i, f_j] and [f_j, f_i]. Each row has its own projection, which marks the roles."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.in_order, self.reversed = nn.Linear(2 * width, width), nn.Linear(2 * width, width)
        self.attend = Attention(width)

    def forward(self, pairs: Tensor, subjects: Tensor, objects: Tensor) -> Tensor:
        rows = self.in_order(torch.cat([subjects, objects], 1)), self.reversed(torch.cat([objects, subjects], 1))
        attended: Tensor = self.attend(pairs, torch.stack(rows, dim=1))
        return attended


class Ronnie(Network):
    """Labels affect a pair only through text attention. Without pixels, label embeddings replace object features."""

    object_pooling = "roi_pool"
    union_pooling = "roi_align"

    def __init__(self, recipe: RonnieRecipe, config: NetworkConfig) -> None:
        super().__init__(recipe, config)
        width, pixels = recipe.width, recipe.pixels
        self.box = nn.Linear(4, GEOMETRY_WIDTH) if recipe.box_encoding else None
        feature_width = config.object_features if pixels else config.text_width
        self.normalise = nn.LayerNorm(feature_width)
        self.objects = build_dense_layer(feature_width + GEOMETRY_WIDTH * recipe.box_encoding, width, recipe.dropout)
        self.object_attention = Attention(width) if recipe.object_attention else None
        self.union = _build_union_encoder(config.union_features // REGION_SIDE**2, width) if pixels else None
        self.offsets = nn.Linear(4, GEOMETRY_WIDTH) if recipe.pair_geometry else None
        self.pair = build_dense_layer(1 + width * pixels + GEOMETRY_WIDTH * recipe.pair_geometry, width, recipe.dropout)
        self.text_attention = TextAttention(recipe, config) if config.priors else None
        self.role_attention = SubjectObjectAttention(width) if recipe.subject_object_attention else None
        self.object_head = nn.Linear(width, len(config.labels))
        self.predicate_head = nn.Linear(width, len(config.predicates))
        self.embedding_head = nn.Linear(width, config.text_width)
        self.related_head = nn.Linear(width, 1)

    def forward(self, batch: Batch, predicates: Words) -> NetworkOutput:
        pairs = self._encode_pairs(batch, self._encode_objects(batch))
        if self.recipe.head == "auto" and (predicates.trained_indices >= 0).all():
            logits = select_columns(self.predicate_head(pairs), predicates.trained_indices)
        else:
            logits = normalize(self.embedding_head(pairs)) @ predicates.vectors.T
        return NetworkOutput(logits, to_detection_term(self.related_head(pairs)[:, 0]))

    def compute_loss(self, batch: Batch, predicates: Words, labels: Words) -> Tensor:
        """l1 CE(objects) + l2 CE(predicates) + l3 (1 - cos), plus the relatedness loss with weight l2."""
        objects = self._encode_objects(batch)
        pairs = self._encode_pairs(batch, objects)
        l1, l2, l3 = self.recipe.loss_weights
        embeddings = self.embedding_head(pairs.index_select(0, batch.relations[:, 0]))
        total: Tensor = (
            l1 * cross_entropy(self.object_head(objects), batch.labels.trained_indices)
            + l2 * compute_softmax_loss(self.predicate_head(pairs), batch.relations)
            + l2 * compute_relatedness_loss(self.related_head(pairs)[:, 0], batch.build_annotated_mask())
            + l3 * compute_embedding_loss(embeddings, predicates.vectors[batch.relations[:, 1]])
        )
        return total

    def classify_objects(self, batch: Batch, labels: Words) -> Tensor:
        return select_columns(self.object_head(self._encode_objects(batch)), labels.trained_indices)

    def _encode_objects(self, batch: Batch) -> Tensor:
        """(objects, width)"""
        cues = [self.normalise(batch.object_features if self.recipe.pixels else batch.labels.vectors)]
        if self.box:
            cues.append(self.box(convert_to_cxcywh(batch.boxes)))
        objects: Tensor = self.objects(torch.cat(cues, dim=1))
        if self.object_attention:
            context_mask = (batch.photo_indices[:, None] == batch.photo_indices).fill_diagonal_(False)
            objects = self.object_attention(objects, objects, context_mask)
        return objects

    def _encode_pairs(self, batch: Batch, objects: Tensor) -> Tensor:
        """(pairs, width)"""
        # The constant feature keeps the input non-empty in the ablation without pixels and pair geometry.
        cues = [objects.new_ones(len(batch.pairs), 1)]
        if self.union:
            cues.append(self.union(batch.union_features.unflatten(1, (-1, REGION_SIDE, REGION_SIDE))))
        if self.offsets:
            cues.append(self.offsets(encode_ronnie_offsets(*batch.gather_pairs(batch.boxes))))
        pairs: Tensor = self.pair(torch.cat(cues, dim=1))
        if self.text_attention:
            pairs = self.text_attention(pairs, batch.list_label_pairs())
        if self.role_attention:
            pairs = self.role_attention(pairs, *batch.gather_pairs(objects))
        return pairs


def _build_union_encoder(channels: int, width: int) -> nn.Module:
    """Two convolutions and a linear layer over a union box's 7 x 7 map."""
    return nn.Sequential(
        nn.Conv2d(channels, UNION_CHANNELS, 1),
        nn.ReLU(),
        nn.Conv2d(UNION_CHANNELS, UNION_CHANNELS, 3, stride=2),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(UNION_CHANNELS * 9, width),
    )
