"""Size and time limits of a request."""

from threading import Semaphore

from pydantic import BaseModel


class Limits(BaseModel):
    upload_bytes: int = 50_000_000
    upload_pixels: int = 64_000_000
    request_bytes: int = 100_000
    search_seconds: float = 30
    cypher_seconds: float = 10
    cypher_rows: int = 500
    cypher_cell_characters: int = 5_000


LIMITS = Limits()
QUERY_SEMAPHORE = Semaphore(2)
"""Bounds concurrent queries and searches: each may use gigabytes, and keeps running after the page navigates away."""
