"""Opening a workspace's stores. Front ends pass the `Store` to the other services and never query it themselves."""

import vrd.store
from vrd.settings import Settings

# A type alias is evaluated lazily, so importing this module does not import SQLAlchemy.
type Store = vrd.store.Store


def open_store(settings: Settings | None = None, *, runs_cypher: bool = False) -> Store:
    """`settings` defaults to the `VRD_*` variables. `runs_cypher` starts a query worker before SQLAlchemy loads."""
    settings = settings or Settings.from_environment()
    if runs_cypher:
        from vrd.store.graph.query_worker import prestart_worker

        prestart_worker(settings)
    return vrd.store.Store(settings)
