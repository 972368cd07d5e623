"""Each equation of the two papers, against a case whose expected value is derived in the test."""

from math import e, log

import pytest
import torch
from torch import tensor

from vrd.scene import SceneGraph
from vrd.vision import geometry
from vrd.vision.model import box_encodings
from vrd.vision.model.networks import losses
from vrd.vision.model.networks.dsr import mix_priors
from vrd.vision.model.networks.layers import Attention
from vrd.vision.model.networks.ronnie import SubjectObjectAttention, sample_predicates
from vrd.vision.model.recipe import load_recipe
from vrd.vision.pretrained.features import pool_mean
from vrd.vision.training.trainer import compute_learning_rate_factor

# Centers (0.2, 0.3) and (0.6, 0.55); sizes 0.2 x 0.4 and 0.4 x 0.1.
SUBJECT, OBJECT = tensor([[0.1, 0.1, 0.3, 0.5]]), tensor([[0.4, 0.5, 0.8, 0.6]])


def assert_close(actual, expected):
    torch.testing.assert_close(actual, tensor(expected, dtype=actual.dtype), atol=1e-5, rtol=1e-5)


def build_additive_attention():
    """W [q, v] = q + 10 v"""
    attention = Attention(2)
    attention.load_state_dict({"mix.weight": tensor([[1.0, 0, 10, 0], [0, 1, 0, 10]]), "mix.bias": torch.zeros(2)})
    return attention


def test_attention_divides_the_weighted_sum_by_the_number_of_rows():
    # C q = [2, 0], so w = [e^2, 1] / (e^2 + 1), and v = (w1 [2, 0] + w2 [0, 4]) / 2.
    w1, w2 = e**2 / (e**2 + 1), 1 / (e**2 + 1)
    result = build_additive_attention()(tensor([[1.0, 0]]), tensor([[[2.0, 0], [0, 4]]]))
    assert_close(result, [[1 + 10 * w1, 10 * 2 * w2]])


def test_attention_ignores_masked_rows_and_accepts_an_empty_context():
    context, mask = tensor([[2.0, 0], [0, 4]]), tensor([[False, True], [False, False]])
    assert_close(build_additive_attention()(tensor([[1.0, 0], [1, 1]]), context, mask), [[1, 40], [1, 1]])


def test_subject_object_attention_distinguishes_the_two_directions():
    torch.manual_seed(0)
    attend, (pair, woman, hat) = SubjectObjectAttention(8), torch.randn(3, 1, 8)
    assert (attend(pair, woman, hat) - attend(pair, hat, woman)).abs().max() > 0.01


def test_text_attention_draws_k_of_the_top_m_in_training_and_takes_the_top_k_afterwards():
    torch.manual_seed(0)
    probabilities = tensor([[0.05, 0.4, 0.1, 0.3, 0.15]]).repeat(200, 1)
    assert sample_predicates(probabilities, 3, 2, at_random=False).unique(dim=0).tolist() == [[1, 3]]
    sampled = {frozenset(row) for row in sample_predicates(probabilities, 3, 2, at_random=True).tolist()}
    assert sampled == {frozenset({1, 3}), frozenset({1, 4}), frozenset({3, 4})}


def test_box_encoding_is_center_and_size():
    assert_close(box_encodings.convert_to_cxcywh(SUBJECT), [[0.2, 0.3, 0.2, 0.4]])


def test_ronnie_pair_geometry_matches_the_equation():
    assert_close(
        box_encodings.encode_ronnie_offsets(SUBJECT, OBJECT), [[-0.4 / 0.2, -0.25 / 0.4, 0.4 / 0.2, 0.1 / 0.4]]
    )


def test_dsr_relative_location_encodes_both_directions():
    expected = [-0.4 / 0.4, -0.25 / 0.1, log(0.5), log(4), 0.4 / 0.2, 0.25 / 0.4, log(2), log(0.25)]
    assert_close(box_encodings.encode_relative_location(SUBJECT, OBJECT), [expected])


def test_dsr_masks_cover_the_overlapped_cells():
    assert_close(
        box_encodings.build_box_masks(tensor([[0.25, 0.0, 0.6, 0.5]]), 4),
        [[[0, 1, 1, 0], [0, 1, 1, 0], [0] * 4, [0] * 4]],
    )


def test_union_with_a_margin_stays_in_the_photo():
    assert_close(box_encodings.compute_union_boxes(SUBJECT, OBJECT, 0.15), [[0, 0, 0.95, 0.75]])


def test_normalization_corrects_inverted_empty_and_out_of_bounds_boxes():
    graph = SceneGraph("a", 100, 200, ["a", "b", "c"], [[50, 100, 10, 20], [30, 30, 30, 30], [120, -5, 150, 300]])
    assert_close(
        tensor(geometry.normalize_boxes(graph)), [[0.1, 0.1, 0.5, 0.5], [0.3, 0.15, 0.301, 0.151], [0.999, 0, 1, 1]]
    )


def test_mean_pooling_weights_cells_by_their_covered_area():
    assert_close(pool_mean(tensor([[[1.0, 4], [7, 9]]]), tensor([[0.25, 0, 1, 0.5], [0, 0, 1, 1]])), [[3.0], [5.25]])


def test_structural_ranking_spans_a_photos_pairs_and_no_other_photo():
    scores = tensor([[2.0, 1.5], [0.0, 1.0], [5.0, 4.5]])
    prior = tensor([[0.7, 0.3], [0.6, 0.4], [0.5, 0.5]])
    annotated = tensor([[True, False], [False, True], [True, False]])
    # First photo, true (0, 0): against (0, 1) 1 + 0.4 - 0.5 = 0.9; against (1, 0) 1 + 0.1 - 2 < 0.
    # True (1, 1): against (0, 1) 1 + 0.1 + 0.5 = 1.6; against (1, 0) 1 - 0.2 - 1 < 0. Second photo: 1 - 0.5.
    assert_close(
        losses.compute_structural_ranking_loss(scores, annotated, prior, tensor([0, 0, 1])), (0.9 + 1.6 + 0.5) / 2
    )


def test_two_true_predicates_of_a_pair_are_not_ranked_against_each_other():
    annotated = tensor([[True, True, False]])
    assert_close(
        losses.compute_structural_ranking_loss(tensor([[9.0, 1, 0.5]]), annotated, torch.zeros(1, 3), tensor([0])), 0.5
    )


def test_multi_label_loss_sums_over_predicates():
    assert_close(losses.compute_multi_label_loss(tensor([[0, log(3)]]), tensor([[True, False]])), -log(0.5) - log(0.25))


def test_softmax_loss_counts_each_row_of_a_pair():
    assert_close(
        losses.compute_softmax_loss(tensor([[0, log(3)]]), tensor([[0, 0], [0, 1]])), (-log(0.25) - log(0.75)) / 2
    )


def test_embedding_loss_is_the_mean_cosine_distance():
    assert_close(losses.compute_embedding_loss(tensor([[3.0, 4], [0, 2]]), tensor([[1.0, 0], [0, 1]])), (0.4 + 0) / 2)


@pytest.mark.parametrize(
    ("train", "world", "weight", "expected"),
    [
        ([0.8, 0.2], [], 0.5, [0.65, 0.35]),
        ([0.8, 0.2], [[0.1, 0.3]], 0.25, [0.2 + 0.75 * 0.25, 0.05 + 0.75 * 0.75]),
        ([1.0, 0.0], [[0.5, 0.5], [0.0, 0.2]], 0.0, [0.25, 0.75]),
        (None, [], 0.5, [0.5, 0.5]),
    ],
)
def test_the_mixed_prior_interpolates_training_and_world_priors(train, world, weight, expected):
    assert_close(mix_priors(train and tensor([train]), [tensor([row]) for row in world], weight, (1, 2)), [expected])


def test_dsr_divides_its_rate_by_ten_after_the_third_of_five_epochs():
    assert [compute_learning_rate_factor(load_recipe("dsr"), done) for done in (0, 2.9, 3, 4.9)] == [1, 1, 0.1, 0.1]


def test_nms_drops_only_the_lower_scoring_of_two_overlapping_objects_with_one_label():
    # The IoU of the first two boxes is 80 / 120.
    boxes = [[0, 0, 10, 10], [2, 0, 12, 10], [0, 0, 10, 10], [50, 0, 60, 10]]
    graph = SceneGraph("a", 100, 100, ["cup", "cup", "mug", "cup"], boxes, [0.6, 0.9, 0.5, 0.7])
    assert geometry.apply_nms(graph, 0.6).scores.tolist() == [0.9, 0.7, 0.5]
    assert geometry.apply_nms(graph, 0.7).scores.tolist() == [0.9, 0.7, 0.6, 0.5]
    assert geometry.apply_nms(SceneGraph("empty"), 0.5).labels == []
