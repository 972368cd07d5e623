"""The SQL store, which is the source of truth, and its graph projection."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from vrd.store.store import Store

__all__ = ["Store"]


def __getattr__(name: str) -> Any:
    """Imports Store on first use, so that a query worker starts without SQLAlchemy."""
    if name != "Store":
        raise AttributeError(name)
    return import_module("vrd.store.store").Store
