"""The embedded and the server configuration, and generated contents for them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from hashlib import sha256
from itertools import repeat
from pathlib import Path

import ladybug
import neo4j
import numpy as np

from tests.servers import reset_servers, run_neo4j, run_postgresql
from vrd.scene import SceneGraph
from vrd.settings import Settings
from vrd.store import Store
from vrd.store.graph.ladybug_engine import DISABLE_PLAN_CACHE
from vrd.store.scenes.writing import StoredPhoto
from vrd.store.sql.bulk import insert_rows
from vrd.store.sql.changes import log_changed_pairs
from vrd.store.sql.text_tables import text_documents, triplet_counts


def pad_names(names: list[str], stem: str, count: int) -> list[str]:
    """Extend `names` to `count` entries with numbered variants of `stem`."""
    return [*names, *(f"{stem}{index}" for index in range(len(names), count))]


OBJECTS_PER_PHOTO, RELATIONS_PER_PHOTO = 8, 10
# Commonest first, and as many as Visual Genome's usual subset has.
LABELS = ["person", "car", "chair", "table", "dog", "bicycle", "bottle", "backpack", "horse", "helmet", "man", "cat"]
LABELS = pad_names(LABELS, "thing", 150)
PREDICATES = pad_names(["on", "wear", "hold", "near", "in", "with", "ride", "behind", "sit on", "carry"], "verb", 50)
SITES = pad_names(["north"], "site", 20)
CONCEPTS_IN_TEXT, PREDICATES_IN_TEXT = 20_000, 2_000


@dataclass
class Setup:
    name: str
    variables: dict[str, str]

    def create_store(self, home: Path) -> Store:
        """An empty store. On the servers, it replaces the previous one."""
        if self.variables:
            reset_servers(self.variables)
        store = Store(Settings.from_environment(self.variables | {"VRD_HOME": str(home)}))
        with store.write():
            pass
        store.update_graph()
        return store


@contextmanager
def start_embedded() -> Iterator[Setup]:
    yield Setup("SQLite, Ladybug", {})


@contextmanager
def start_servers() -> Iterator[Setup]:
    with run_postgresql() as sql, run_neo4j(heap_mb=3000) as graph:
        yield Setup("PostgreSQL, Neo4j", sql | graph)


def iterate_setups() -> Iterator[Setup]:
    for start in (start_embedded, start_servers):
        with start() as setup:
            yield setup


def sample_zipf(rng: np.random.Generator, choices: int, shape: int | tuple[int, ...]) -> np.ndarray:
    """Indices whose frequency falls with their rank, as that of words does."""
    weights = 1 / np.arange(1, choices + 1)
    return rng.choice(choices, shape, p=weights / weights.sum())


def generate_photos(count: int, seed: int = 0) -> list[StoredPhoto]:
    """Graphs of 8 objects and 10 relations, with a time and a site."""
    rng = np.random.default_rng(seed)
    labels = np.array(LABELS, object)[sample_zipf(rng, len(LABELS), (count, OBJECTS_PER_PHOTO))]
    predicates = np.array(PREDICATES, object)[sample_zipf(rng, len(PREDICATES), (count, RELATIONS_PER_PHOTO))]
    boxes = (
        np.sort(rng.uniform(0, 480, (count, OBJECTS_PER_PHOTO, 2, 2)), axis=2)
        .reshape(count, OBJECTS_PER_PHOTO, 4)
        .round(1)
    )
    subjects = rng.integers(OBJECTS_PER_PHOTO, size=(count, RELATIONS_PER_PHOTO))
    pairs = np.stack(
        [subjects, (subjects + rng.integers(1, OBJECTS_PER_PHOTO, subjects.shape)) % OBJECTS_PER_PHOTO], axis=2
    )
    scores, relation_scores = (
        rng.uniform(0.1, 1, (count, size)).round(4) for size in (OBJECTS_PER_PHOTO, RELATIONS_PER_PHOTO)
    )
    photos = []
    for index, columns in enumerate(zip(labels, boxes, scores, pairs, predicates, relation_scores, strict=True)):
        path, taken = (
            f"/photos/{seed}/{index}.jpg" if seed or index else "/photos/paddock.jpg",
            f"2024-{1 + index % 12:02}-{1 + index % 28:02}T12:00:00",
        )
        graph = SceneGraph(path, 640, 480, *columns)
        photos.append(
            StoredPhoto(
                sha256(path.encode()).hexdigest()[:32], path, graph, None, taken, {"site": SITES[index % len(SITES)]}
            )
        )
    return photos


def add_counts(store: Store, mentions: int, corpus: str = "books", *, project: bool = False) -> int:
    """Count generated mentions into a corpus, without their sentences, and only with `project` into the graph.

    Returns the number of distinct triplets.
    """
    rng = np.random.default_rng(list(corpus.encode()))
    names = np.array(pad_names(LABELS, "thing", CONCEPTS_IN_TEXT), object)
    verbs = np.array(pad_names(PREDICATES, "verb", PREDICATES_IN_TEXT), object)
    # Text repeats itself: mentions are drawn from a pool of triplets, a third as many.
    sizes = (len(names), len(verbs), len(names))
    pool = np.ravel_multi_index([sample_zipf(rng, size, mentions // 3) for size in sizes], sizes)
    keys, counts = np.unique(rng.choice(pool, mentions), return_counts=True)
    subjects, verb_ids, targets = np.unravel_index(keys, sizes)
    rows = list(zip(repeat(corpus), names[subjects], verbs[verb_ids], names[targets], counts.tolist()))
    with store.write() as connection:
        document = {"corpus": corpus, "kind": "book", "sentences": 0, "words": 0, "triplets": mentions}
        connection.execute(text_documents.insert().values(path="generated", digest="", method="", **document))
        insert_rows(connection, triplet_counts, rows)
        if project:
            log_changed_pairs(connection, ((corpus, row[1], row[3]) for row in rows))
    store.update_graph()
    return len(rows)


@contextmanager
def connect_to_graph(store: Store, read_only: bool = True) -> Iterator[neo4j.Session | ladybug.Connection]:
    """Connect directly to the store's graph engine, bypassing vrd."""
    settings = store.settings
    if settings.neo4j_url:
        credentials = (settings.neo4j_user, settings.neo4j_password)
        with neo4j.GraphDatabase.driver(settings.neo4j_url, auth=credentials) as driver, driver.session() as session:
            yield session
    else:
        database = ladybug.Database(settings.home / "graph.lbug", read_only=read_only)
        with database, ladybug.Connection(database) as connection:
            connection.execute(DISABLE_PLAN_CACHE)
            yield connection
