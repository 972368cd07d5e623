"""Small synthetic datasets whose relations follow learnable rules."""

import random

from PIL import Image, ImageDraw

from vrd.io.scene_files import write_graphs
from vrd.scene import SceneGraph

COLOURS = {"cup": "red", "book": "blue", "lamp": "yellow", "box": "green"}
WORDS = ["cup", "book", "lamp", "box", "mug", "on", "under", "next", "to", "beneath"]


def build_stacked_scene(name, rng):
    """Two objects, one on, under or next to the other. Only the boxes determine the predicate."""
    x, y, side = rng.randint(20, 50), rng.randint(35, 55), rng.randint(20, 28)
    predicate = rng.choice(["on", "under", "next to"])
    dx, dy = {"on": (0, -side), "under": (0, side), "next to": (side + 4, 0)}[predicate]
    boxes = [[x + dx, y + dy, x + dx + side, y + dy + side], [x, y, x + side, y + side]]
    return SceneGraph(name, 120, 120, rng.sample(sorted(COLOURS), 2), boxes, pairs=[(0, 1)], predicates=[predicate])


def render_photo(graph, file):
    photo = Image.new("RGB", (graph.width, graph.height), "white")
    for label, box in zip(graph.labels, graph.boxes.tolist(), strict=True):
        ImageDraw.Draw(photo).rectangle(box, fill=COLOURS[label])
    photo.save(file)


def write_stacks(directory, sizes=None, seed=0):
    """Write a dataset of stacked objects, with 4 labels, 3 predicates and photos."""
    rng = random.Random(seed)
    (directory / "images").mkdir(parents=True)
    for split, size in (sizes or {"train": 60, "val": 12, "test": 20}).items():
        graphs = [build_stacked_scene(f"{split}-{index}.png", rng) for index in range(size)]
        write_graphs(graphs, directory / f"{split}.jsonl")
        for graph in graphs:
            render_photo(graph, directory / "images" / graph.image)
    return directory


def write_annotations(directory, build_scene, sizes):
    """Write a dataset without photos. `build_scene(name, rng)` returns each graph, and `sizes` is keyed by split."""
    rng = random.Random(0)
    directory.mkdir(parents=True)
    for split, size in sizes.items():
        names = (f"{directory.name}-{split}-{index}.png" for index in range(size))
        write_graphs([build_scene(name, rng) for name in names], directory / f"{split}.jsonl")
    return directory


def write_word_vectors(file):
    """Write a GloVe file for the words of the stacks dataset, in which "beneath" and "mug" have close synonyms."""
    generator = random.Random(0)
    vectors = {word: [generator.gauss() for _ in range(16)] for word in WORDS}
    for word, synonym in (("beneath", "under"), ("mug", "cup")):
        vectors[word] = [value + 0.1 for value in vectors[synonym]]
    file.write_text("".join(f"{word} {' '.join(map(str, vector))}\n" for word, vector in vectors.items()))
    return file
