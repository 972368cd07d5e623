"""A naive write-back baseline: an INSERT and a MERGE for each row, on vrd's schema and indexes.

For a fair comparison, connections stay open and each photo is one transaction in each store.
"""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

import neo4j

from benchmarks.stores import connect_to_graph
from vrd.language.names import normalize_concept
from vrd.store import Store
from vrd.store.scenes.writing import StoredPhoto

Send = Callable[[str, dict[str, object]], object]
SOURCE_COLUMNS = {"kind": "predicted", "source": "row by row"}


def write_row_by_row(store: Store, photos: Iterable[StoredPhoto], ids: Iterator[int]) -> None:
    with _open_graph(store) as begin_transaction:
        for photo in photos:
            with store.write() as connection, begin_transaction() as send:
                cursor, placeholder = (
                    connection.connection.cursor(),
                    "?" if connection.dialect.name == "sqlite" else "%s",
                )
                for table, row, merge, values in _build_rows(photo, ids):
                    cursor.execute(f"INSERT INTO {table} VALUES ({', '.join([placeholder] * len(row))})", row)
                    if merge:
                        send(merge, values)


def _build_rows(photo: StoredPhoto, ids: Iterator[int]) -> Iterator[tuple[str, tuple, str, dict]]:
    """Each row's table and values, and its Cypher with the parameters."""
    graph, scene = photo.graph, next(ids)
    image = {"id": photo.id, "path": photo.path, "width": graph.width, "height": graph.height, "taken": photo.taken}
    yield "images", tuple(image.values()), f"MERGE (n:Image {{id: $id}}) {_build_set_clause(list(image)[1:])}", image
    yield "scenes", (scene, photo.id, *SOURCE_COLUMNS.values(), None, "", False), "", {}
    for key, value in (photo.metadata or {}).items():
        merge = f"""MATCH (i:Image {{id: $id}}) MERGE (n:Tag {{pair: $pair}})
            ON CREATE {_build_set_clause(["key", "value"])} MERGE (i)-[:HAS_TAG]->(n)"""
        tag = {"id": photo.id, "pair": json.dumps([key, value]), "key": key, "value": value}
        yield "image_metadata", (photo.id, key, value), merge, tag
    objects = [next(ids) for _ in graph.labels]
    for row_id, label, score, box in zip(
        objects, graph.labels, graph.scores.tolist(), graph.boxes.tolist(), strict=True
    ):
        properties = {
            "label": label,
            "score": score,
            **dict(zip(("x1", "y1", "x2", "y2"), box, strict=True)),
            **SOURCE_COLUMNS,
        }
        merge = f"""MATCH (i:Image {{id: $id}}) MERGE (c:Concept {{name: $name}})
            MERGE (n:Object {{row_id: $row_id}}) {_build_set_clause(properties)}
            MERGE (i)-[:HAS_OBJECT]->(n) MERGE (n)-[:INSTANCE_OF]->(c)"""
        keys = {"id": photo.id, "name": normalize_concept(label), "row_id": row_id}
        yield "objects", (row_id, scene, label, keys["name"], score, *box), merge, properties | keys
    for (s, o), predicate, score in zip(
        graph.pairs.tolist(), graph.predicates, graph.relation_scores.tolist(), strict=True
    ):
        merge = f"""MATCH (s:Object {{row_id: $s}}), (o:Object {{row_id: $o}})
            MERGE (s)-[n:RELATION {{predicate: $predicate}}]->(o) {_build_set_clause(["score", *SOURCE_COLUMNS])}"""
        values = {"s": objects[s], "o": objects[o], "predicate": predicate, "score": score, **SOURCE_COLUMNS}
        yield "relations", (next(ids), scene, objects[s], predicate, objects[o], score), merge, values


def _build_set_clause(names: Iterable[str]) -> str:
    return "SET " + ", ".join(f"n.{name} = ${name}" for name in names)


@contextmanager
def _open_graph(store: Store) -> Iterator[Callable]:
    """Yield a function that begins a transaction directly on the graph engine."""
    with connect_to_graph(store, read_only=False) as session:

        @contextmanager
        def begin_transaction() -> Iterator[Send]:
            if isinstance(session, neo4j.Session):
                with session.begin_transaction() as active_transaction:
                    yield lambda query, values: active_transaction.run(query, values).consume()
            else:
                session.execute("BEGIN TRANSACTION")
                yield session.execute
                session.execute("COMMIT")

        if isinstance(session, neo4j.Session):
            session.run("CREATE INDEX row_by_row IF NOT EXISTS FOR (n:Object) ON n.row_id").consume()
            session.run("CALL db.awaitIndexes()").consume()
        yield begin_transaction
        if isinstance(session, neo4j.Session):
            session.run("DROP INDEX row_by_row").consume()
