"""Searching stored photos by phrase."""

from vrd.search.filters import Time
from vrd.search.ranking import SearchResult, search_by_phrase

__all__ = ["SearchResult", "Time", "search_by_phrase"]
