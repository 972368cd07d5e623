from itertools import combinations

import numpy as np
import pytest
from PIL import Image

from vrd.scene import SceneGraph
from vrd.vision.images.drawing import draw_graph
from vrd.vision.images.drawing_layout import COLORS, SUBDUED_COLOR, compute_layout

SIZE = (1000, 750)


def generate_graph(seed, object_count, relation_count):
    rng = np.random.default_rng(seed)
    corners = rng.uniform(0, 600, (object_count, 2))
    boxes = np.hstack([corners, corners + rng.uniform(5, 20, (object_count, 2)) ** 2]).clip(0, SIZE * 2)
    pairs = [rng.choice(object_count, 2, replace=False) for _ in range(relation_count)]
    labels, predicates = rng.choice(["person", "hat", "traffic light"], object_count), ["on", "in front of", "hold"]
    return SceneGraph("a", *SIZE, labels.tolist(), boxes, None, pairs, rng.choice(predicates, relation_count).tolist())


def compute_distance(point, rectangle):
    return np.hypot(*(point - np.clip(point, rectangle[:2], rectangle[2:])))


def assert_no_text_overlaps(layout):
    for a, b in combinations([text.rectangle for text in layout.texts], 2):
        assert (np.minimum(a[2:], b[2:]) <= np.maximum(a[:2], b[:2])).any()


@pytest.mark.parametrize("seed", range(5))
def test_each_of_20_relations_has_a_caption_on_an_arrow_between_its_labels(seed):
    graph = generate_graph(seed, 25, 20)
    layout = compute_layout(graph, SIZE, None)
    assert_no_text_overlaps(layout)
    rectangles = {text.text: text.rectangle for text in layout.texts}
    pairs = list(dict.fromkeys(map(tuple, graph.pairs.tolist())))
    captions, shafts = layout.texts[len(layout.colors) :], layout.lines[-2 * len(pairs) :: 2]
    for (subject, target), caption, shaft, arrowhead in zip(pairs, captions, shafts, layout.arrowheads, strict=False):
        assert compute_distance(shaft.points[0], rectangles[layout.names[subject]]) < 8
        assert compute_distance(arrowhead.points[0], rectangles[layout.names[target]]) < 8
        assert min(compute_distance(point, caption.rectangle) for point in shaft.points) == 0
        assert caption.text.startswith(graph.predicates[graph.pairs.tolist().index([subject, target])])
    assert len(layout.arrowheads) == len(pairs) <= len(captions)


def test_a_pair_has_one_caption_and_nested_boxes_have_distinct_colors():
    boxes = [[300, 100, 600, 700], [320, 250, 580, 450], [400, 100, 500, 170], [0, 0, 1000, 300]]
    pairs, predicates = [(0, 2), (0, 1), (0, 2)], ["hold", "wear", "look at"]
    graph = SceneGraph("a", *SIZE, ["person", "shirt", "hat", "sky"], boxes, None, pairs, predicates, [0.4, 0.5, 0.9])
    layout = compute_layout(graph, SIZE, None)
    assert [text.text for text in layout.texts] == ["person", "hat", "shirt", "look at, hold", "wear", "sky"]
    assert len(set(layout.colors.values())) == 3 and layout.lines[0].color == SUBDUED_COLOR


@pytest.mark.parametrize(
    "graph",
    [
        SceneGraph("empty"),
        SceneGraph("self-relation", *SIZE, ["a"], [[5, 5, 5, 5]], None, [(0, 0)], ["on"]),
        SceneGraph(
            "one box", *SIZE, ["a"] * 40, [[0, 0, 9, 9]] * 40, None, [(i, 39 - i) for i in range(20)], ["on"] * 20
        ),
        generate_graph(0, 300, 3000),
    ],
    ids=lambda graph: graph.image,
)
def test_degenerate_graph_is_drawn_without_overlapping_text(graph):
    assert_no_text_overlaps(compute_layout(graph, SIZE, None))
    assert max(draw_graph(Image.new("RGB", (3000, 1)), graph).size) < 3000


def test_a_drawing_rescales_boxes_and_accepts_special_characters():
    boxes = [[10, 30, 40, 45], [90, 48, 60, 30]]
    graph = SceneGraph("a", 100, 50, ["two\nlines", "自転車"], boxes, pairs=[(0, 1)], predicates=["$x^"])
    drawing = draw_graph(Image.new("RGB", (400, 200)), graph)
    colors = ["#{:02x}{:02x}{:02x}".format(*drawing.getpixel(point)) for point in [(100, 390), (900, 400)]]
    assert colors == list(COLORS[:2])


def test_a_drawing_truncates_long_labels_and_clips_boxes():
    def draw_relation(label, predicate, edge):
        boxes = [[0, 0, edge, 100], [50, 50, 90, 90]]
        return draw_graph(photo, SceneGraph("a", 400, 200, [label, "b"], boxes, None, [(0, 1)], [predicate]))

    photo = Image.new("RGB", (400, 200))
    plain = draw_relation("x" * 39 + "\N{HORIZONTAL ELLIPSIS}", "$a$ <b> c", 400)
    assert draw_relation("x" * 2_000_000, "$a$\n<b>\x1b\u202ec", 1e7) == plain
