"""A snapshot of a workspace's contents, for comparing two runs."""

from collections import Counter

from sqlalchemy import text

from vrd.io.files import compute_file_digest, list_visible_files
from vrd.settings import Settings
from vrd.store import Store
from vrd.store.graph.consistency import find_differences
from vrd.store.graph.projection import read_clean_version

# Row ids are excluded, since a rolled-back transaction may have consumed some.
QUERIES = [
    "SELECT * FROM triplet_counts",
    "SELECT corpus, kind, path, sentences, words, triplets, counted FROM documents",
    "SELECT corpus, subject, predicate, object, sentence, sentence_number, counted, count FROM mentions",
    "SELECT count(*) FROM text_sentences",
    "SELECT name, path, images, objects, relations FROM datasets",
    "SELECT name, folder, dataset FROM models",
    "SELECT * FROM images",
    "SELECT * FROM image_metadata",
    "SELECT * FROM image_contents",
    "SELECT * FROM image_files",
    "SELECT name, model, options FROM prediction_sources",
    "SELECT image_id, kind, source, split, settings FROM scenes",
    "SELECT image_id, source, label, score, x1, y1, x2, y2 FROM scenes JOIN objects ON scene_id = scenes.id",
    """SELECT image_id, source, s.label, s.x1, predicate, o.label, o.x1, r.score
    FROM scenes JOIN relations r ON r.scene_id = scenes.id
    JOIN objects s ON s.id = subject_id JOIN objects o ON o.id = object_id""",
]


def take_snapshot():
    """Assert that the graph is up to date and equals SQL. Returns the SQL rows and the model files' digests."""
    with Store(Settings.from_environment()) as store:
        with store.read() as connection:
            assert read_clean_version(connection), "the change log is not empty"
            rows = {query: Counter(map(tuple, connection.execute(text(query)))) for query in QUERIES}
        assert find_differences(store) == []
        return rows | {
            str(file): compute_file_digest(file) for file in list_visible_files(store.settings.home / "models")
        }
