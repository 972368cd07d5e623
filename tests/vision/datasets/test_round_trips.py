from collections import Counter

import numpy as np
import pytest

from tests.vision.datasets.samples import save_graphs
from vrd.scene import SceneGraph
from vrd.services.datasets import add_dataset
from vrd.vision.datasets import export_dataset, read_dataset

NAMES = ["man", "Man", 'café "x"', "=1+1", "\u99ac", "\U0001f469\u200d\U0001f527", "a\\b'; --", "NaN", "7.0", "\u200fא"]
RELATIONS_QUERY = """
MATCH (i:Image)-[:HAS_OBJECT]->(s:Object)-[r:RELATION]->(o:Object)
RETURN i.path, s.label, r.predicate, o.label, s.x1, o.y2
"""


def write_random_dataset(directory, seed):
    """Seed 0 gives too few images to fill every split."""
    rng, graphs = np.random.default_rng(seed), []
    for index in range(25 if seed else 2):
        object_count = rng.integers(not index, 5)
        relation_count, corners = rng.integers(0, 9) if object_count else 0, rng.random((object_count, 2)) * 100
        graphs.append(
            SceneGraph(
                f"{rng.choice(NAMES[:6])}/{index}.jpg",
                *rng.choice([(0, 0), (300, 200)]).tolist(),
                labels=rng.choice(NAMES, object_count).tolist(),
                boxes=np.hstack([corners, corners + rng.random((object_count, 2)) * 100]),
                pairs=rng.integers(0, object_count or 1, (relation_count, 2)),
                predicates=rng.choice(NAMES[2:], relation_count).tolist(),
            )
        )
    return save_graphs(directory / "source" / "a.jsonl", graphs), graphs


def round_graphs(graphs):
    """COCO stores widths and heights, so a round trip may change a coordinate's last bit."""
    return {g.image: (g.width, g.labels, g.boxes.round(9).tolist(), g.pairs.tolist(), g.predicates) for g in graphs}


@pytest.mark.parametrize("layout", ["jsonl", "coco"])
@pytest.mark.parametrize("seed", range(6))
def test_export_round_trip_preserves_dataset(tmp_path, layout, seed):
    file, graphs = write_random_dataset(tmp_path, seed)
    export_dataset(source := read_dataset(file), tmp_path / "out", layout)
    copy = read_dataset(tmp_path / "out")
    assert round_graphs(copy.get_graphs()) == round_graphs(graphs)
    assert [table.list_images() for table in copy.splits.values()] == [
        table.list_images() for table in source.splits.values()
    ]
    assert (copy.labels, copy.predicates, copy.carved) == (source.labels, source.predicates, source.carved)
    assert layout == "coco" or copy.splits == source.splits


def test_store_round_trip_preserves_dataset(tmp_path, store, vrd):
    for seed, layout in [(1, "jsonl"), (2, "coco")]:
        file, graphs = write_random_dataset(tmp_path, seed)
        add_dataset(store, file, "odd")
        assert Counter(map(tuple, store.run_cypher(RELATIONS_QUERY).rows)) == Counter(
            (graph.image, *triplet, graph.boxes[subject, 0], graph.boxes[target, 3])
            for graph in graphs
            for triplet, (subject, target) in zip(graph.triplets(), graph.pairs, strict=True)
        )
        assert vrd("data", "export", "odd", tmp_path / layout, "--to", layout).status == 0
        assert round_graphs(read_dataset(tmp_path / layout).get_graphs()) == round_graphs(graphs)
