"""The networks' encodings of boxes, which are `[x1, y1, x2, y2]` tensors normalized to [0, 1]."""

import torch
from torch import Tensor

FINE_LAYOUT_FEATURES = 62
CONTACT_MARGIN = 0.03


def compute_union_boxes(first: Tensor, second: Tensor, margin: float = 0.0) -> Tensor:
    """The union box of each pair, expanded by `margin` and clipped to [0, 1]."""
    start, end = first[:, :2].minimum(second[:, :2]), first[:, 2:].maximum(second[:, 2:])
    return torch.cat([start - margin, end + margin], dim=1).clamp(0, 1)


def convert_to_cxcywh(boxes: Tensor) -> Tensor:
    """[center x, center y, w, h]"""
    return torch.cat([(boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]], dim=1)


def encode_ronnie_offsets(subjects: Tensor, objects: Tensor) -> Tensor:
    """RONNIE's [(x_i - x_j) / w_i, (y_i - y_j) / h_i, w_j / w_i, h_j / h_i], for subject i and object j."""
    i, j = convert_to_cxcywh(subjects), convert_to_cxcywh(objects)
    return torch.cat([(i[:, :2] - j[:, :2]) / i[:, 2:], j[:, 2:] / i[:, 2:]], dim=1)


def encode_relative_location(subjects: Tensor, objects: Tensor) -> Tensor:
    """DSR's S1: [(xs - xo) / wo, (ys - yo) / ho, log(ws / wo), log(hs / ho)], then the same from the object's side."""

    def encode_offsets(boxes: Tensor, reference: Tensor) -> list[Tensor]:
        return [(boxes[:, :2] - reference[:, :2]) / reference[:, 2:], (boxes[:, 2:] / reference[:, 2:]).log()]

    s, o = convert_to_cxcywh(subjects), convert_to_cxcywh(objects)
    return torch.cat([*encode_offsets(s, o), *encode_offsets(o, s)], dim=1)


def build_box_masks(boxes: Tensor, side: int = 32) -> Tensor:
    """DSR's S2: (boxes, side, side) binary masks, 1 in each grid cell that the box overlaps."""
    cells = torch.arange(side, device=boxes.device)
    inside = (cells + 1 > boxes[:, :2, None] * side) & (cells < boxes[:, 2:, None] * side)
    return (inside[:, 1, :, None] & inside[:, 0, None, :]).float()


def encode_pair_layout(subjects: Tensor, objects: Tensor) -> Tensor:
    """(pairs, 30): both boxes in photo and union-box coordinates, their gaps, overlap and relative location."""
    unions = convert_to_cxcywh(compute_union_boxes(subjects, objects))
    gaps = subjects[:, :2].maximum(objects[:, :2]) - subjects[:, 2:].minimum(objects[:, 2:])
    intersections = (-gaps).clamp(min=0).prod(1, keepdim=True)
    areas = torch.stack([convert_to_cxcywh(boxes)[:, 2:].prod(1) for boxes in (subjects, objects)], dim=1)
    ious = intersections / (areas.sum(1, keepdim=True) - intersections)
    overlap = torch.cat([intersections / areas, ious, (intersections > 0).float()], dim=1)
    in_union = [(boxes - unions[:, :2].repeat(1, 2)) / unions[:, 2:].repeat(1, 2) for boxes in (subjects, objects)]
    fractions = torch.cat([subjects - 0.5, objects - 0.5, *in_union, gaps / unions[:, 2:], overlap - 0.5], dim=1)
    return torch.cat([3 * fractions, encode_relative_location(subjects, objects).asinh()], dim=1)


def encode_fine_layout(subjects: Tensor, objects: Tensor) -> Tensor:
    """`encode_pair_layout`, plus Fourier features of the boxes within their union, which resolve small offsets."""
    layout = encode_pair_layout(subjects, objects)
    phases = torch.cat([2 * layout[:, 8:16], 4 * layout[:, 8:16]], dim=1)
    return torch.cat([layout, phases.sin(), phases.cos()], dim=1)


def compute_contact_boxes(first: Tensor, second: Tensor) -> Tensor:
    """Where two boxes meet, such as the hand on a cup: their intersection or their gap, plus `CONTACT_MARGIN`."""
    start, end = first[:, :2].maximum(second[:, :2]), first[:, 2:].minimum(second[:, 2:])
    return torch.cat([start.minimum(end) - CONTACT_MARGIN, start.maximum(end) + CONTACT_MARGIN], dim=1).clamp(0, 1)
