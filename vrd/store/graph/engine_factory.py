"""Creates the configured graph engine. Drivers are slow to import, so only that engine's is imported."""

from vrd.settings import Settings
from vrd.store.graph.engine import GraphEngine


def create_graph_engine(settings: Settings, cache_mb: int = 0) -> GraphEngine:
    """`cache_mb` limits the embedded engine's buffer pool; 0 selects its default."""
    if settings.neo4j_url:
        from vrd.store.graph.neo4j_engine import Neo4jEngine

        return Neo4jEngine(settings.neo4j_url, settings)
    from vrd.store.graph.ladybug_engine import LadybugEngine

    return LadybugEngine(settings.home.absolute(), cache_mb)
