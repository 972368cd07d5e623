"""Seeded contents for the differential tests: cycles, parallel edges, self-loops, nulls and non-ASCII text."""

import random

from tests.store.examples import set_counts
from vrd.scene import SceneGraph
from vrd.store.scenes.writing import StoredPhoto, store_annotations, store_predictions

LABELS = ["man", "dog", "person", "hat", "horse", "cat", "men", "Zebra", "dining table", "dining table leg", "Straße"]
PREDICATES = ["wear", "on", "ride", "hold", "next to", "stand in front of", "stand in the shade of"]
CONCEPTS = [*LABELS[:6], "mat", "café", "dining table", *(f"thing {index}" for index in range(20))]
SITES = ["north", "south", "12", "-33.86", "Île"]


def choose_skewed(generator, values):
    return generator.choices(values, [1 / rank for rank in range(1, len(values) + 1)])[0]


def generate_photo(generator, index):
    object_count = generator.choice([0, 1, 2, 3, 4, 4, 5, 6])
    relation_count = generator.randint(0, object_count + 1) if object_count else 0
    pairs = [generator.choices(range(object_count), k=2) for _ in range(relation_count)]
    origins = [(generator.randrange(0, 80) / 4, generator.randrange(0, 200)) for _ in range(object_count)]
    graph = SceneGraph(
        f"{index}",
        *generator.choice([(640, 480), (480, 640), (500, 500)]),
        labels=[choose_skewed(generator, LABELS) for _ in range(object_count)],
        boxes=[[x, y, x + generator.randrange(1, 460), y + generator.randrange(1, 280)] for x, y in origins],
        scores=[generator.randint(1, 64) / 64 for _ in range(object_count)],
        pairs=pairs,
        predicates=[choose_skewed(generator, PREDICATES) for _ in pairs],
        relation_scores=[generator.randint(1, 64) / 64 for _ in pairs],
    )
    path = f"/photos/{generator.choice(['holiday 2024', 'holiday 2025', 'été'])}/{index}.jpg"
    taken = f"2024-{generator.randint(4, 6):02}-{generator.randint(10, 13)}T{generator.randint(16, 19)}:30:00"
    return StoredPhoto(
        f"id{index}",
        path if index else "/photos/paddock.jpg",
        graph,
        taken=taken if generator.random() < 0.7 else None,
        metadata={key: generator.choice(SITES) for key in ("site", "camera") if generator.random() < 0.5},
    )


def fill_random_store(store, photo_count):
    """Includes an incremental update, so that the engine also has deleted rows and rows outside its bulk load."""
    generator = random.Random(0)
    for corpus in ("books", "captions"):
        triplets = [
            tuple(choose_skewed(generator, values) for values in (CONCEPTS, PREDICATES, CONCEPTS)) for _ in range(60)
        ]
        set_counts(store, corpus, {triplet: generator.randint(1, 9) for triplet in triplets})
    photos = [generate_photo(generator, index) for index in range(photo_count)]
    store_predictions(store, "model", photos[::-1][: photo_count * 4 // 5] + photos[:1])
    store_annotations(store, "pets", photos[1 : photo_count // 4])
    store.update_graph()
    store_predictions(store, "model", [generate_photo(generator, photo_count - index) for index in range(5)])
    store.update_graph()
