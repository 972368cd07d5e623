"""The papers' losses."""

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cosine_similarity, cross_entropy


def compute_structural_ranking_loss(scores: Tensor, annotated: Tensor, prior: Tensor, photo_indices: Tensor) -> Tensor:
    """DSR's loss: per photo, the sum of max(0, 1 + P(r) - P(r') + score(r') - score(r)); the mean over photos.

    r runs over a photo's annotated triplets and r' over every unannotated predicate of any of its pairs.
    `scores`, `annotated` and `prior` are (pairs, predicates); `photo_indices` gives each pair's photo.
    """
    adjusted = scores - prior
    true_pairs = annotated.nonzero()[:, 0]
    row, negative_pair = (photo_indices[true_pairs, None] == photo_indices).nonzero().T
    negatives = adjusted.masked_fill(annotated, -torch.inf).index_select(0, negative_pair)
    hinges = (1 + negatives - adjusted[annotated].index_select(0, row)[:, None]).relu()
    return hinges.sum() / len(set(photo_indices.tolist()))


def compute_multi_label_loss(scores: Tensor, annotated: Tensor) -> Tensor:
    """DSR's CE: binary cross-entropy, summed over predicates and averaged over pairs."""
    return binary_cross_entropy_with_logits(scores, annotated.float(), reduction="sum") / len(scores)


def compute_softmax_loss(scores: Tensor, relations: Tensor) -> Tensor:
    """DSR's SM, and RONNIE's predicate term: softmax cross-entropy, averaged over the annotated `relations`."""
    return cross_entropy(scores.index_select(0, relations[:, 0]), relations[:, 1])


def compute_embedding_loss(predicted: Tensor, target: Tensor) -> Tensor:
    """RONNIE's third term: the mean of 1 - cos(predicted, true embedding)."""
    return (1 - cosine_similarity(predicted, target)).mean()


def compute_relatedness_loss(logits: Tensor, annotated: Tensor) -> Tensor:
    """Binary cross-entropy of P(related), with unannotated pairs as negatives."""
    return binary_cross_entropy_with_logits(logits, annotated.float())
