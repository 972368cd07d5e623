"""The graph schema, and the protocols that both graph engines implement."""

import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol

from vrd.errors import VrdError
from vrd.settings import Settings
from vrd.store.results import Result

Rows = Sequence[Sequence[Any]]

EMBEDDED_GRAPH_FILE = "graph.lbug"
# Incremented at each schema change, so that an older graph is rebuilt.
SCHEMA_VERSION = 2
# The key property of each node label that is updated in place instead of recreated.
NODE_KEYS = {"Image": "id", "Concept": "name", "Tag": "pair"}

# The column order of the rows that are passed to a Graph.
IMAGE_COLUMNS = ("id", "path", "width", "height", "taken")
TAG_COLUMNS = ("image", "pair", "key", "value")
OBJECT_COLUMNS = ("image", "concept", "row_id", "label", "score", "x1", "y1", "x2", "y2", "kind", "source")
RELATION_COLUMNS = ("subject", "object", "predicate", "score", "kind", "source")
PREDICATE_COLUMNS = ("subject", "object", "name", "count", "probability", "corpus")
PAIR_COLUMNS = ("corpus", "subject", "object")

READ_VERSION = "MATCH (w:VrdWorkspace) RETURN w.workspace, w.stamp"
SET_VERSION = "MERGE (w:VrdWorkspace {tool: 'vrd'}) SET w.workspace = $workspace, w.stamp = $stamp"


def restrict_to_vrd_nodes(cypher: str, settings: Settings) -> str:
    """Restrict `cypher` to vrd's nodes. On Neo4j, users' nodes may have the same labels, with values of any type."""
    return re.sub(r":(Image|Object|Concept|Tag)\b", r":\1:Vrd", cypher) if settings.neo4j_url else cypher


class GraphVersion(NamedTuple):
    """The workspace id and the stamp of the graph's last update."""

    workspace: str
    stamp: str


class Owner(NamedTuple):
    """The workspace that writes a graph. A copy has the same id, but different SQL store identities."""

    workspace: str
    identities: list[str]


class QueryRequest(NamedTuple):
    """A user's query, with its limits."""

    query: str
    parameters: Mapping[str, Any]
    timeout: float | None = None
    max_rows: int | None = None


class GraphBusyError(VrdError):
    """A long query holds the graph's read lock. Nothing has been written."""


class CacheFullError(VrdError):
    """A query's intermediate results do not fit in the embedded engine's cache."""


class Graph(Protocol):
    def read_version(self) -> GraphVersion | None: ...
    def set_version(self, version: GraphVersion) -> None: ...

    def add_concepts(self, names: Collection[str]) -> None:
        """Create the concepts in `names` that do not exist."""

    def upsert_images(self, rows: Rows) -> None: ...
    def add_tags(self, rows: Rows) -> None: ...
    def add_scenes(self, objects: Rows, relations: Rows) -> None:
        """Add `objects`, which must be grouped by image, and the `relations` between them."""

    def add_predicates(self, rows: Rows) -> None: ...

    def remove_predicates(self, pairs: Rows) -> None: ...
    def remove_objects(self, image_ids: Collection[str]) -> set[str]:
        """Delete the objects of `image_ids`, and return their concepts."""

    def remove_tags(self, image_ids: Collection[str]) -> set[str]:
        """Delete the HAS_TAG edges of `image_ids`, and return the tags' keys."""

    def clear_predicates(self) -> None: ...
    def clear_objects(self) -> None: ...
    def read_keys(self, label: str) -> set[str]: ...

    def delete_orphans(self, label: str, keys: Collection[str]) -> None:
        """Delete the nodes with `label` and one of `keys` that have no edges."""

    def run_user_query(self, request: QueryRequest, version: GraphVersion) -> Result | None:
        """Run one read-only statement. Returns None if the graph's version no longer equals `version`.

        Nodes and edges are returned as dicts of their properties, and paths as lists of them.
        """


class GraphEngine(Protocol):
    reload_fraction: float
    """Above this fraction of changed pairs, reloading all pairs is faster than replacing each."""

    def describe_engine(self) -> str:
        """The engine's name, version and location. Connects without writing."""

    def read_version(self) -> GraphVersion | None:
        """The graph's version, or None if the graph is missing or invalid."""

    def open_reader(self) -> AbstractContextManager[Graph | None]:
        """Open the graph for reading. Yields None if it is missing or invalid."""

    def open_writer(self, owner: Owner, *, rebuild: bool, take_over: bool) -> AbstractContextManager[Graph]:
        """Open the graph for writing, and fence off earlier writers. With `rebuild`, its contents may be dropped."""

    def close(self) -> None: ...
