"""The graph in an embedded Ladybug database."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import Any, cast

import ladybug

from vrd.store.graph.cypher.schema import HAS_SELF_LOOP, MAX_RELATIONS_PER_IMAGE, TABLE_COLUMNS, build_table_definition
from vrd.store.graph.engine import (
    IMAGE_COLUMNS,
    NODE_KEYS,
    OBJECT_COLUMNS,
    PAIR_COLUMNS,
    PREDICATE_COLUMNS,
    READ_VERSION,
    RELATION_COLUMNS,
    SET_VERSION,
    TAG_COLUMNS,
    GraphVersion,
    QueryRequest,
    Rows,
)
from vrd.store.graph.ladybug_query import run_query
from vrd.store.results import Result

SCHEMA = "; ".join(
    [*map(build_table_definition, TABLE_COLUMNS), "CREATE NODE TABLE Statistic(name STRING PRIMARY KEY, value INT64)"]
)
# A single-row statement takes constant time. A bulk one scans or rewrites whole tables for any row count.
BULK_ROW_THRESHOLD = 200


class LadybugGraph:
    def __init__(self, connection: ladybug.Connection) -> None:
        self._connection = connection

    def run_statement(self, query: str, **parameters: Any) -> None:
        self._connection.execute(query, parameters)

    def _fetch_rows(self, query: str, **parameters: Any) -> Rows:
        return cast(Rows, cast(ladybug.QueryResult, self._connection.execute(query, parameters)).get_all())

    def read_version(self) -> GraphVersion | None:
        return next((GraphVersion(*row) for row in self._fetch_rows(READ_VERSION)), None)

    def set_version(self, version: GraphVersion) -> None:
        self.run_statement(SET_VERSION, **version._asdict())

    def _run_for_rows(self, columns: Sequence[str], rows: Iterable[Sequence[Any]], query: str) -> set[str]:
        """Run `query` once per row, with its values as parameters. Returns the distinct results."""
        used = [(index, name) for index, name in enumerate(columns) if re.search(rf"\${name}\b", query)]
        self.run_statement("BEGIN TRANSACTION")
        results = {value for row in rows for (value,) in self._fetch_rows(query, **{name: row[i] for i, name in used})}
        self.run_statement("COMMIT")
        return results

    def _run_for_nodes(self, label: str, keys: Collection[str], query: str) -> set[str]:
        """Run `query` with `n` bound to each existing node of `keys`. Returns the distinct results."""
        key = NODE_KEYS[label]
        if len(keys) > BULK_ROW_THRESHOLD:
            nodes = f"LOAD FROM $rows MATCH (n:{label}) WHERE n.{key} = requested_key"
            keys = [row[0] for row in self._fetch_rows(f"{nodes} RETURN n.{key}", rows=_build_key_table(keys))]
            if len(keys) > BULK_ROW_THRESHOLD:
                return {value for (value,) in self._fetch_rows(f"{nodes} WITH n {query}", rows=_build_key_table(keys))}
        return self._run_for_rows(["key"], zip(keys), f"MATCH (n:{label} {{{key}: $key}}) {query}")

    def add_concepts(self, names: Collection[str]) -> None:
        if len(names) <= BULK_ROW_THRESHOLD:
            self._run_for_rows(["name"], zip(names), "MERGE (:Concept {name: $name})")
            return
        missing = "LOAD FROM $rows WHERE NOT EXISTS {MATCH (c:Concept) WHERE c.name = requested_key}"
        self.run_statement(f"COPY Concept FROM ({missing} RETURN requested_key)", rows=_build_key_table(names))

    def upsert_images(self, rows: Rows) -> None:
        if len(rows) <= BULK_ROW_THRESHOLD:
            values = ", ".join(f"i.{name} = ${name}" for name in IMAGE_COLUMNS[1:])
            self._run_for_rows(IMAGE_COLUMNS, rows, f"MERGE (i:Image {{id: $id}}) SET {values}")
            return
        table = _build_table(IMAGE_COLUMNS, rows)
        # A column of only nulls has no inferred type.
        table = table.set_column(IMAGE_COLUMNS.index("taken"), "taken", table["taken"].cast("string"))
        values = ", ".join(f"i.{name} = {name}" for name in IMAGE_COLUMNS[1:])
        self.run_statement(f"LOAD FROM $rows MATCH (i:Image) WHERE i.id = id SET {values}", rows=table)
        missing = "LOAD FROM $rows WHERE NOT EXISTS {MATCH (i:Image) WHERE i.id = id}"
        self.run_statement(f"COPY Image FROM ({missing} RETURN {', '.join(IMAGE_COLUMNS)})", rows=table)

    def add_tags(self, rows: Rows) -> None:
        if len(rows) <= BULK_ROW_THRESHOLD:
            merge_tag = "MERGE (t:Tag {pair: $pair}) ON CREATE SET t.key = $key, t.value = $value"
            create_edge = "MATCH (i:Image {id: $image}), (t:Tag {pair: $pair}) CREATE (i)-[:HAS_TAG]->(t)"
            self._run_for_rows(TAG_COLUMNS, rows, merge_tag)
            self._run_for_rows(TAG_COLUMNS, rows, create_edge)
            return
        table = _build_table(TAG_COLUMNS, rows)
        missing = "LOAD FROM $rows WHERE NOT EXISTS {MATCH (t:Tag) WHERE t.pair = pair}"
        self.run_statement(f"COPY Tag FROM ({missing} RETURN DISTINCT pair, key, value)", rows=table)
        self.run_statement("COPY HAS_TAG FROM $rows", rows=table.select(["image", "pair"]))

    def _update_max_statistic(self, name: str, value: int) -> None:
        if value:
            maximum = "CASE WHEN s.value > $value THEN s.value ELSE $value END"
            self.run_statement(f"MERGE (s:Statistic {{name: $name}}) SET s.value = {maximum}", name=name, value=value)

    def _record_self_loops(self, table: str, rows: Rows) -> None:
        self._update_max_statistic(HAS_SELF_LOOP.format(table), int(any(row[0] == row[1] for row in rows)))

    def add_scenes(self, objects: Rows, relations: Rows) -> None:
        images = {row[2]: row[0] for row in objects}
        relation_counts = Counter(images[row[0]] for row in relations)
        self._update_max_statistic(MAX_RELATIONS_PER_IMAGE, max(relation_counts.values(), default=0))
        self._record_self_loops("RELATION", relations)
        if len(objects) + len(relations) <= BULK_ROW_THRESHOLD:
            match_endpoints = "MATCH (i:Image {id: $image}), (c:Concept {name: $concept})"
            pattern = f"(i)-[:HAS_OBJECT]->(:Object {_format_properties(OBJECT_COLUMNS)})-[:INSTANCE_OF]->(c)"
            self._run_for_rows(OBJECT_COLUMNS, objects, f"{match_endpoints} CREATE {pattern}")
            match_endpoints = "MATCH (s:Object {row_id: $subject}), (o:Object {row_id: $object})"
            pattern = f"(s)-[:RELATION {_format_properties(RELATION_COLUMNS)}]->(o)"
            self._run_for_rows(RELATION_COLUMNS, relations, f"{match_endpoints} CREATE {pattern}")
            return
        table = _build_table(OBJECT_COLUMNS, objects)
        self.run_statement("COPY Object FROM $rows", rows=table.drop_columns(["image", "concept"]))
        self.run_statement("COPY HAS_OBJECT FROM $rows", rows=table.select(["image", "row_id"]))
        self.run_statement("COPY INSTANCE_OF FROM $rows", rows=table.select(["row_id", "concept"]))
        if relations:
            self.run_statement("COPY RELATION FROM $rows", rows=_build_table(RELATION_COLUMNS, relations))

    def add_predicates(self, rows: Rows) -> None:
        self._record_self_loops("PREDICATE", rows)
        self.run_statement("COPY PREDICATE FROM $rows", rows=_build_table(PREDICATE_COLUMNS, rows))

    def remove_predicates(self, pairs: Rows) -> None:
        self.run_statement(
            """LOAD FROM $rows MATCH (s:Concept)-[p:PREDICATE]->(o:Concept)
            WHERE s.name = subject AND o.name = object AND p.corpus = corpus DELETE p""",
            rows=_build_table(PAIR_COLUMNS, pairs),
        )

    def remove_objects(self, image_ids: Collection[str]) -> set[str]:
        match = "MATCH (n)-[:HAS_OBJECT]->(o:Object)"
        read_concepts = f"{match}-[:INSTANCE_OF]->(c:Concept) RETURN DISTINCT c.name"
        if concepts := self._run_for_nodes("Image", image_ids, read_concepts):
            self._run_for_nodes("Image", image_ids, f"{match} DETACH DELETE o")
        return concepts

    def remove_tags(self, image_ids: Collection[str]) -> set[str]:
        match = "MATCH (n)-[e:HAS_TAG]->(t:Tag)"
        if tags := self._run_for_nodes("Image", image_ids, f"{match} RETURN DISTINCT t.pair"):
            self._run_for_nodes("Image", image_ids, f"{match} DELETE e")
        return tags

    def clear_predicates(self) -> None:
        self.run_statement(f"DROP TABLE PREDICATE; {build_table_definition('PREDICATE')}")

    def clear_objects(self) -> None:
        self.run_statement("MATCH (o:Object) DETACH DELETE o")

    def read_keys(self, label: str) -> set[str]:
        return {key for (key,) in self._fetch_rows(f"MATCH (n:{label}) RETURN n.{NODE_KEYS[label]}")}

    def delete_orphans(self, label: str, keys: Collection[str]) -> None:
        self._run_for_nodes(label, keys, "WHERE NOT EXISTS {MATCH (n)-[]-()} DELETE n")

    def run_user_query(self, request: QueryRequest, version: GraphVersion) -> Result:
        return run_query(self._connection, request)


def _build_table(columns: Sequence[str], rows: Rows) -> Any:
    import pyarrow

    return pyarrow.table(dict(zip(columns, zip(*rows, strict=True), strict=True)))


def _build_key_table(keys: Collection[str]) -> Any:
    return _build_table(["requested_key"], list(zip(keys)))


def _format_properties(columns: Sequence[str]) -> str:
    """A property map of the parameters in `columns`, except the first two, which identify the endpoints."""
    return "{" + ", ".join(f"{name}: ${name}" for name in columns[2:]) + "}"
