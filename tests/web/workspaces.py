"""A small test workspace, and a real server for it."""

import json
import os
from contextlib import contextmanager
from unittest.mock import patch

from PIL import Image

from vrd.kb.ingest import ingest_documents
from vrd.scene import SceneGraph
from vrd.store.scenes.writing import StoredPhoto, store_annotations, store_predictions
from vrd.vision.images.photos import compute_photo_id
from vrd.web.server import Explorer

TOKEN = "test-token-0123456789"
AUTHORIZATION = {"Authorization": f"Bearer {TOKEN}"}
MARKUP = "<img src=x onerror=alert(1)>"
CAPTIONS = [
    ("A man rides a horse.", "man", "ride", "horse"),
    ("An old man is riding his horse home.", "man", "ride", "horse"),
    (f"A man rides a horse {MARKUP}", "man", "ride", "horse"),
    ("A man feeds a horse.", "man", "feed", "horse"),
    ("A woman wears a hat.", "woman", "wear", "hat"),
    ("A dog is on a sofa.", "dog", "on", "sofa"),
    ("A horse stands in a field.", "horse", "stand in", "field"),
]
BOOKS = [("The man led the horse away.", "man", "lead", "horse")]
BOXES = [[100, 30, 200, 210], [40, 120, 360, 290], [120, 15, 170, 45], [300, 10, 390, 100]]


def create_photo(directory, name, labels, relations, **fields):
    """A 400 x 300 file whose content depends on its name, with relations as (subject, predicate, object, score)."""
    file = directory / name
    Image.new("RGB", (400, 300), "teal").save(file, "JPEG", comment=name)
    subjects, predicates, objects, scores = zip(*relations, strict=True) if relations else [()] * 4
    pairs = list(zip(subjects, objects, strict=True))
    graph = SceneGraph(name, 400, 300, labels, BOXES[: len(labels)], None, pairs, predicates, scores)
    return StoredPhoto(compute_photo_id(file), str(file), graph, **fields)


def ingest_triplets(store, file, rows):
    keys = ("text", "subject", "predicate", "object")
    file.write_text("".join(json.dumps(dict(zip(keys, row, strict=True))) + "\n" for row in rows))
    ingest_documents(store, file, file.stem)


def populate_workspace(store, directory):
    """Store two corpora, 30 predicted photos and one annotated. Returns the photos by file name."""
    directory.mkdir()
    ingest_triplets(store, directory / "captions.jsonl", CAPTIONS)
    ingest_triplets(store, directory / "books.jsonl", BOOKS)
    riding = [(0, "ride", 1, 0.8), (0, "wear", 2, 0.3)]
    north = {"taken": "2024-05-01T10:00:00", "metadata": {"site": "north"}}
    south = {"taken": "2023-01-01T10:00:00", "metadata": {"site": "south"}}
    photos = [
        create_photo(directory, "a-rider.jpg", ["person", "horse", "hat", "kite"], riding, **north),
        create_photo(
            directory, f"b-{MARKUP}.jpg", [MARKUP, "cup"], [(0, f"on {MARKUP}", 1, 0.5)], metadata={MARKUP: MARKUP}
        ),
        create_photo(directory, "c-empty.jpg", [], []),
        *(
            create_photo(directory, f"dog-{n:02}.jpg", ["dog", "sofa"], [(0, "on", 1, 0.2 + n / 100)], **south)
            for n in range(27)
        ),
    ]
    store_predictions(store, "tiny", photos)
    store_annotations(store, "truth", [create_photo(directory, "a-rider.jpg", ["man", "pony"], [(0, "sit on", 1, 1)])])
    store.update_graph()
    return {photo.graph.image: photo for photo in photos}


@contextmanager
def serve_explorer(store):
    """Run a real server on a free port and yield its URL. In a thread, it shares the other tests' slow imports."""
    with patch.dict(os.environ, VRD_EXPLORER_TOKEN=TOKEN):
        explorer = Explorer(store, "127.0.0.1", 0)
    with explorer:
        explorer.start()
        yield explorer.url
