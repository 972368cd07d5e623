"""The graph on a Neo4j server, which may also hold users' data. Only nodes labelled `Vrd` are modified."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from itertools import batched, groupby, islice
from operator import itemgetter
from typing import Any
from uuid import uuid4

import neo4j
from neo4j.exceptions import ClientError, Neo4jError
from neo4j.graph import Entity, Path
from neo4j.time import Date, DateTime

from vrd.errors import VrdError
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
    Owner,
    QueryRequest,
    Rows,
)
from vrd.store.graph.neo4j_objects import HAS_DETACHED_OBJECTS, Neo4jObjects
from vrd.store.results import Result, build_timeout_error, get_first_line

ROWS_PER_TRANSACTION = 10_000
# The read-only guard parses Cypher 5, and a server may default to Cypher 25. Needs Neo4j 5.21.
LANGUAGE_PREFIX = "CYPHER 5\n"

# Constraints apply only to vrd's private labels, since a user may give a photo a `name` or a concept an `id`.
# The indexes are for users' queries, which name the public labels.
SCHEMA = {
    "vrd_workspace": "CONSTRAINT {} IF NOT EXISTS FOR (n:VrdWorkspace) REQUIRE n.tool IS UNIQUE",
    "vrd_concept_key": "CONSTRAINT {} IF NOT EXISTS FOR (n:VrdConcept) REQUIRE n.name IS UNIQUE",
    "vrd_image_key": "CONSTRAINT {} IF NOT EXISTS FOR (n:VrdImage) REQUIRE n.id IS UNIQUE",
    "vrd_tag_key": "CONSTRAINT {} IF NOT EXISTS FOR (n:VrdTag) REQUIRE n.pair IS UNIQUE",
    "vrd_tag": "INDEX {} IF NOT EXISTS FOR (n:Tag) ON (n.key, n.value)",
    "vrd_concept_name": "INDEX {} IF NOT EXISTS FOR (n:Concept) ON n.name",
    "vrd_image_id": "INDEX {} IF NOT EXISTS FOR (n:Image) ON n.id",
    "vrd_image_path": "INDEX {} IF NOT EXISTS FOR (n:Image) ON n.path",
    "vrd_object_label": "INDEX {} IF NOT EXISTS FOR (n:Object) ON n.label",
}
# Writing to the node locks it until the transaction ends.
LOCK_WORKSPACE = "MERGE (w:VrdWorkspace {tool: 'vrd'}) SET w.lock = true REMOVE w.lock"
MATCH_ENDPOINTS = "MATCH (s:VrdConcept {name: subject}), (o:VrdConcept {name: object})"


def _format_properties(row: str, columns: Sequence[str]) -> str:
    """A property map of the list `row`, except its first two values, which identify the endpoints."""
    return "{" + ", ".join(f"{name}: {row}[{index}]" for index, name in enumerate(columns) if index > 1) + "}"


# Nodes are addressed by list index: a database index on objects, with a lookup for each endpoint of each edge,
# costs more than the writes.
ADD_SCENES = f"""
UNWIND $concepts AS row MATCH (c:VrdConcept {{name: row[1]}}) WITH c ORDER BY row[0] WITH collect(c) AS concepts
UNWIND $photos AS photo MATCH (i:VrdImage {{id: photo[0]}})
CALL {{
    WITH i, photo, concepts UNWIND photo[1] AS row WITH i, row, concepts[row[1]] AS c
    CREATE (i)-[:HAS_OBJECT]->(o:Vrd:Object {_format_properties("row", OBJECT_COLUMNS)})-[:INSTANCE_OF]->(c)
    WITH o ORDER BY row[0] RETURN collect(o) AS objects
}}
UNWIND photo[2] AS row WITH row, objects[row[0]] AS s, objects[row[1]] AS o
CREATE (s)-[:RELATION {_format_properties("row", RELATION_COLUMNS)}]->(o)"""


class Neo4jGraph:
    """An update spans many transactions. The driver retries one after a deadlock or a short outage."""

    def __init__(self, session: neo4j.Session, name: str) -> None:
        self._session, self._name = session, name
        self._writer_id = uuid4().hex
        self._objects = Neo4jObjects(self._run_transaction)

    def _run_transaction(self, query: str, **parameters: Any) -> list[list[Any]]:
        """Run `query` in a transaction. Raises if another writer has claimed the graph, as after a lost SQL lock."""

        def run_if_claimed(transaction: neo4j.ManagedTransaction) -> list[list[Any]]:
            if _run_cypher(transaction, f"{LOCK_WORKSPACE} RETURN w.writer").value() != [self._writer_id]:
                raise VrdError(f"{self._name}: another command has taken over the graph during this update")
            return _run_cypher(transaction, query, parameters).values()

        return self._session.execute_write(run_if_claimed)

    def _run_for_rows(self, columns: Sequence[str], rows: Iterable[Sequence[Any]], action: str) -> set[str]:
        """Run `action` for each row, with its values as variables. Returns the distinct results."""
        variables = ", ".join(f"row[{index}] AS {name}" for index, name in enumerate(columns))
        query = f"UNWIND $rows AS row WITH row, {variables} {action}"
        batches = batched(map(tuple, rows), ROWS_PER_TRANSACTION, strict=False)
        return {value for batch in batches for (value,) in self._run_transaction(query, rows=batch)}

    def create_indexes(self) -> None:
        def run_statement(transaction: neo4j.ManagedTransaction, statement: str) -> None:
            _run_cypher(transaction, statement).consume()

        for name, definition in SCHEMA.items():
            try:
                self._session.execute_write(run_statement, f"CREATE {definition.format(name)}")
            except ClientError as error:
                if "EquivalentSchemaRuleAlreadyExists" not in str(error.code):  # created concurrently
                    raise

    def claim_ownership(self, owner: Owner, take_over: bool) -> None:
        """Register as the graph's only writer. Raises if another workspace, or a copy of this one, owns it."""

        def write_claim(transaction: neo4j.ManagedTransaction) -> None:
            result = _run_cypher(transaction, f"{LOCK_WORKSPACE} RETURN w.workspace, w.identities")
            workspace, identities = result.values()[0]
            is_owner = workspace == owner.workspace and {*(identities or ())} & {*owner.identities}
            if identities and not (is_owner or take_over):
                description = "another copy of this workspace" if workspace == owner.workspace else "another workspace"
                raise VrdError(
                    f"{self._name} holds the graph of {description}, at {identities[0]}: use another database, or "
                    "replace that graph with `vrd graph rebuild --take-over`"
                )
            claim = {**owner._asdict(), "writer": self._writer_id}
            statement = f"MATCH (w:VrdWorkspace {{tool: 'vrd'}}) SET w += $claim RETURN {HAS_DETACHED_OBJECTS}"
            [self._objects.has_detached] = _run_cypher(transaction, statement, {"claim": claim}).value()

        self._session.execute_write(write_claim)

    def get_owner_identities(self) -> list[str]:
        return _run_cypher(self._session, "MATCH (w:VrdWorkspace) UNWIND w.identities AS each RETURN each").value()

    def read_version(self) -> GraphVersion | None:
        return next((GraphVersion(*row) for row in _run_cypher(self._session, READ_VERSION).values()), None)

    def set_version(self, version: GraphVersion) -> None:
        self._run_transaction(SET_VERSION, **version._asdict())

    def add_concepts(self, names: Collection[str]) -> None:
        self._run_for_rows(["name"], zip(names), "MERGE (c:VrdConcept {name: name}) ON CREATE SET c:Vrd:Concept")

    def upsert_images(self, rows: Rows) -> None:
        values = ", ".join(f"i.{name} = {name}" for name in IMAGE_COLUMNS[1:])
        self._run_for_rows(IMAGE_COLUMNS, rows, f"MERGE (i:VrdImage {{id: id}}) SET i:Vrd:Image, {values}")

    def add_tags(self, rows: Rows) -> None:
        tag = "MERGE (t:VrdTag {pair: pair}) ON CREATE SET t:Vrd:Tag, t.key = key, t.value = value"
        self._run_for_rows(TAG_COLUMNS, rows, f"MATCH (i:VrdImage {{id: image}}) {tag} CREATE (i)-[:HAS_TAG]->(t)")

    def add_scenes(self, objects: Rows, relations: Rows) -> None:
        for concepts, photos in _batch_by_photo(objects, relations):
            self._run_transaction(ADD_SCENES, concepts=concepts, photos=photos)

    def add_predicates(self, rows: Rows) -> None:
        pattern = f"(s)-[:PREDICATE {_format_properties('row', PREDICATE_COLUMNS)}]->(o)"
        self._run_for_rows(PREDICATE_COLUMNS, rows, f"{MATCH_ENDPOINTS} CREATE {pattern}")

    def remove_predicates(self, pairs: Rows) -> None:
        pattern = "(s)-[p:PREDICATE {corpus: corpus}]->(o)"
        self._run_for_rows(PAIR_COLUMNS, pairs, f"{MATCH_ENDPOINTS} MATCH {pattern} DELETE p")

    def remove_objects(self, image_ids: Collection[str]) -> set[str]:
        return self._objects.remove_image_objects(image_ids)

    def reattach_objects(self) -> None:
        self._objects.reattach_objects()

    def remove_tags(self, image_ids: Collection[str]) -> set[str]:
        match = "MATCH (:VrdImage {id: id})-[e:HAS_TAG]->(t:VrdTag)"
        return self._run_for_rows(["id"], zip(image_ids), f"{match} DELETE e RETURN DISTINCT t.pair")

    def clear_predicates(self) -> None:
        self._delete_in_batches("MATCH (:VrdConcept)-[x:PREDICATE]->(:VrdConcept) WHERE x.corpus IS NOT NULL")

    def clear_objects(self) -> None:
        self._objects.remove_all_objects()
        for label in NODE_KEYS:  # user-created nodes with the label `Vrd`, which have no key label
            self._delete_in_batches(f"MATCH (x:Vrd:{label}) WHERE NOT x:Vrd{label} AND NOT (x)--()")

    def _delete_in_batches(self, match: str) -> None:
        # With `IN TRANSACTIONS`, the server would continue deleting after another writer has claimed the graph.
        while self._run_transaction(f"{match} WITH x LIMIT {ROWS_PER_TRANSACTION} DELETE x RETURN count(*)") != [[0]]:
            pass

    def read_keys(self, label: str) -> set[str]:
        return {value for (value,) in self._run_transaction(f"MATCH (n:Vrd{label}) RETURN n.{NODE_KEYS[label]}")}

    def delete_orphans(self, label: str, keys: Collection[str]) -> None:
        match = f"MATCH (n:Vrd{label} {{{NODE_KEYS[label]}: key}})"
        self._run_for_rows(["key"], zip(keys), f"{match} WHERE NOT (n)--() DELETE n")

    def run_user_query(self, request: QueryRequest, version: GraphVersion) -> Result | None:
        """Neo4j's isolation is read committed. An update changes the version first, so that detects a mixed read."""
        try:
            with closing(self._session.begin_transaction(timeout=request.timeout)) as transaction:
                result = _run_cypher(transaction, request.query, request.parameters)
                columns = list(result.keys())
                rows = [_convert_value(list(row)) for row in islice(result, request.max_rows)]
        except (Neo4jError, ValueError, TypeError, OverflowError) as error:
            if request.timeout and "TransactionTimedOut" in str(getattr(error, "code", "")):
                raise build_timeout_error("Cypher", request.timeout) from error
            if self.read_version() != version:  # the query may have read a node that was being deleted
                return None
            raise VrdError(f"Cypher: {_format_error(error)}") from error
        return Result(columns, rows) if self.read_version() == version else None


def _run_cypher(
    runner: neo4j.Session | neo4j.Transaction | neo4j.ManagedTransaction,
    statement: str,
    parameters: Mapping[str, Any] | None = None,
) -> neo4j.Result:
    return runner.run(LANGUAGE_PREFIX + statement, dict(parameters or {}))


def _format_error(error: Exception) -> str:
    """The first line of the server's message, with positions that exclude LANGUAGE_PREFIX."""
    return re.sub(
        r"\(line (\d+), column (\d+) \(offset: (\d+)\)\)",
        lambda position: (
            f"(line {int(position[1]) - 1}, column {position[2]} (offset: {int(position[3]) - len(LANGUAGE_PREFIX)}))"
        ),
        get_first_line(getattr(error, "message", error)),
    )


def _batch_by_photo(objects: Rows, relations: Rows) -> Iterator[tuple[Rows, Rows]]:
    """Yield each transaction's concepts and (image, objects, relations) rows, with keys replaced by list indices."""
    outgoing = defaultdict(list)
    for row in relations:
        outgoing[row[0]].append(row)
    concepts: dict[str, int] = {}
    photos, row_count = [], 0
    for image, group in groupby(objects, key=itemgetter(0)):
        object_rows = [(index, concepts.setdefault(row[1], len(concepts)), *row[2:]) for index, row in enumerate(group)]
        indices = {row[2]: index for index, row in enumerate(object_rows)}
        relation_rows = [(i, indices[row[1]], *row[2:]) for key, i in indices.items() for row in outgoing.get(key, ())]
        photos.append((image, object_rows, relation_rows))
        if (row_count := row_count + len(object_rows) + len(relation_rows)) >= ROWS_PER_TRANSACTION:
            yield list(enumerate(concepts)), photos
            concepts, photos, row_count = {}, [], 0
    if photos:
        yield list(enumerate(concepts)), photos


def _convert_value(value: Any) -> Any:
    match value:
        case Path():
            steps = zip(value.relationships, value.nodes[1:], strict=True)
            return _convert_value([value.start_node, *(element for step in steps for element in step)])
        case Entity() | dict():
            return {key: _convert_value(value[key]) for key in sorted(value)}
        case Date() | DateTime():
            return value.to_native()
        case list():
            return [_convert_value(item) for item in value]
    return value
