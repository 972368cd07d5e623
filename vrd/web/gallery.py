"""Gallery endpoints: pages of stored photos, by search phrase or by path, and the available filters."""

from contextlib import nullcontext
from math import ceil
from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from vrd.services import gallery
from vrd.web.limits import LIMITS, QUERY_SEMAPHORE
from vrd.web.parameters import OpenStore, Text

PHOTOS_PER_PAGE = 24
MAX_PAGE = 10_000_000
MAX_SUGGESTED_VALUES = 200

router = APIRouter(tags=["Photos"])


class PageRequest(BaseModel):
    q: Text = Field("", description="A phrase, as for `vrd search`.")
    source: Text | None = Field(None, description="A model or dataset. By default, the model that predicted last.")
    since: Text | None = Field(None, description="The earliest EXIF time, such as `2024-05` or `2024-05-31`.")
    until: Text | None = Field(None, description="The latest EXIF time, inclusive.")
    where: list[Text] = Field([], description="Metadata that a photo must have, as `KEY=VALUE`.")
    page: int = Field(1, ge=1, le=MAX_PAGE, description=f"A page has {PHOTOS_PER_PAGE} photos.")


class Page(BaseModel):
    source: str | None
    page: int
    pages: int = 0
    total: int = 0
    objects_only: int = 0
    notes: list[str] = []
    photos: list[gallery.PhotoSummary] = []


class Source(BaseModel):
    name: str
    kind: str
    photos: int


class FilterOptions(BaseModel):
    sources: list[Source]
    default_source: str | None
    timed: bool
    metadata: dict[str, list[str]]


@router.get("/photos")
def list_or_search_photos(store: OpenStore, request: Annotated[PageRequest, Query()]) -> Page:
    """A page of one source's photos, by score for a search and otherwise by path. `source` is null if none is stored.

    An `objects_only` photo has the phrase's objects but not its relations.
    """
    with QUERY_SEMAPHORE if request.q.strip() else nullcontext():
        result = gallery.get_gallery_page(
            store,
            request.q,
            **request.model_dump(include={"source", "where", "since", "until"}),
            offset=(request.page - 1) * PHOTOS_PER_PAGE,
            limit=PHOTOS_PER_PAGE,
            timeout=LIMITS.search_seconds,
        )
    return Page(**result._asdict(), page=request.page, pages=ceil(result.total / PHOTOS_PER_PAGE))


@router.get("/filters")
def get_filter_options(store: OpenStore) -> FilterOptions:
    """The models and datasets that have graphs, whether any photo has a time, and each metadata key's first values."""
    return FilterOptions.model_validate(gallery.get_filter_options(store, MAX_SUGGESTED_VALUES), from_attributes=True)
