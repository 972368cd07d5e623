"""The Cypher console's endpoints, with a timeout and size limits."""

import json
import time
import tomllib
from pathlib import Path
from typing import Any

from fastapi import APIRouter
from pydantic import BaseModel, Field, JsonValue

from vrd.io.json_output import format_json
from vrd.services.query_preview import preview_cypher, restrict_to_vrd_nodes
from vrd.web.limits import LIMITS, QUERY_SEMAPHORE
from vrd.web.parameters import OpenStore

EXAMPLES = Path(__file__).parent / "examples.toml"

router = APIRouter(prefix="/cypher", tags=["Cypher"])


class QueryRequest(BaseModel):
    query: str = Field(min_length=1)
    parameters: dict[str, JsonValue] = {}


class QueryResponse(BaseModel):
    columns: list[str]
    rows: list[list[Any]]
    truncated: bool
    photos: dict[str, str]
    seconds: float


class Example(BaseModel):
    title: str
    query: str


@router.post("")
def run_query(store: OpenStore, body: QueryRequest) -> QueryResponse:
    """Run a read-only query. `truncated` is true if rows were omitted. A long value is truncated to a string.

    `photos` maps each value that is a stored photo's path or id to its id.
    """
    start = time.perf_counter()
    with QUERY_SEMAPHORE:
        preview = preview_cypher(
            store, body.query, body.parameters, limit=LIMITS.cypher_rows, timeout=LIMITS.cypher_seconds
        )
    return QueryResponse(
        columns=preview.columns,
        rows=[[_serialize_cell(value) for value in row] for row in preview.rows],
        truncated=preview.truncated,
        photos=preview.photo_ids,
        seconds=time.perf_counter() - start,
    )


@router.get("/examples")
def list_examples(store: OpenStore) -> list[Example]:
    """Example queries for this workspace's graph engine."""
    examples = tomllib.loads(EXAMPLES.read_text(encoding="utf-8"))
    return [Example(title=title, query=restrict_to_vrd_nodes(text, store.settings)) for title, text in examples.items()]


def _serialize_cell(value: Any) -> Any:
    text = value if isinstance(value, str) else format_json(value)
    if len(text) > LIMITS.cypher_cell_characters:
        return text[: LIMITS.cypher_cell_characters] + "…"
    return value if isinstance(value, str) else json.loads(text)
