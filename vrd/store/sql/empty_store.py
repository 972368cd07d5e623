"""Distinguishes a new SQL store from an emptied or deleted one, whose graph still exists."""

from contextlib import closing, suppress

from vrd.errors import EngineError
from vrd.settings import Settings
from vrd.store.graph.engine import EMBEDDED_GRAPH_FILE


class EmptyStoreError(EngineError):
    """The SQL store is empty or missing, and its graph remains. Nothing has been written."""

    def __init__(self, store_name: str, graph_location: str) -> None:
        super().__init__(
            f"{store_name} is empty or missing, but the workspace's graph is still in {graph_location}; nothing was "
            "changed. Restore the SQL store from a backup, or check VRD_DATABASE_URL. To discard the graph and start "
            "with an empty store, run `vrd graph rebuild --take-over`"
        )


def find_graph(settings: Settings, store_identity: str) -> str | None:
    """The location of the configured graph, if creating the SQL store `store_identity` would orphan or erase it.

    A graph is written only after the SQL schema is committed, so an interrupted first write leaves none.
    """
    if not settings.neo4j_url:
        file = settings.home.absolute() / EMBEDDED_GRAPH_FILE
        return str(file) if file.exists() else None
    from vrd.store.graph.neo4j_engine import Neo4jEngine

    # SQL stays writable while Neo4j is down. The graph is still protected, since it rejects a new workspace id.
    with (
        suppress(EngineError),
        closing(Neo4jEngine(settings.neo4j_url, settings)) as engine,
        engine.open_reader() as graph,
    ):
        if store_identity in graph.get_owner_identities():
            return "Neo4j"
    return None
