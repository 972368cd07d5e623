"""The first rows of a Cypher query, with the stored photos that they refer to."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from vrd.services.queries import run_cypher
from vrd.store import Store
from vrd.store.graph.engine import restrict_to_vrd_nodes
from vrd.store.results import deduplicate_names
from vrd.store.scenes.lookups import find_photo_ids

__all__ = ["restrict_to_vrd_nodes"]


class QueryPreview(NamedTuple):
    """`photo_ids` maps each value in `rows` that is a stored photo's path or id to that photo's id."""

    columns: list[str]
    rows: list[Sequence[Any]]
    truncated: bool
    photo_ids: dict[str, str]


def preview_cypher(
    store: Store, query: str, parameters: Mapping[str, Any], *, limit: int, timeout: float
) -> QueryPreview:
    """Return the first `limit` rows. `truncated` is true if the query has more."""
    result = run_cypher(store, query, parameters, limit=limit + 1, timeout=timeout)
    rows = list(result.rows)
    page = rows[:limit]
    values = (value.get("id") if isinstance(value, dict) else value for row in page for value in row)
    photo_ids = find_photo_ids(store, {value for value in values if isinstance(value, str) and "\0" not in value})
    return QueryPreview(deduplicate_names(result.columns), page, len(rows) > limit, photo_ids)
