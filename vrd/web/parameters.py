"""Parameter types shared by the endpoints."""

from typing import Annotated

from fastapi import Depends, Request
from pydantic import StringConstraints

from vrd.services.stores import Store


async def _get_store(request: Request) -> Store:
    store: Store = request.app.state.store
    return store


OpenStore = Annotated[Store, Depends(_get_store)]
# PostgreSQL text cannot contain NUL.
Text = Annotated[str, StringConstraints(max_length=1_000, pattern=r"^[^\x00]*$")]
