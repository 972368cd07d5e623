"""The image endpoint. Files are addressed only by photo id and are re-encoded, so that only their pixels are served."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response

from vrd.services.photo_files import read_jpeg
from vrd.web.parameters import OpenStore, Text

MAX_SIDES = {"small": 512, "large": 1600}

router = APIRouter(tags=["Photos"])


@router.get("/photos/{id}/picture", response_class=Response, responses={200: {"content": {"image/jpeg": {}}}})
def get_image(
    store: OpenStore,
    id: Text,
    size: Annotated[Literal["small", "large"], Query(description="At most 512 or 1,600 pixels a side.")] = "large",
) -> Response:
    """A stored photo as an upright JPEG without metadata. The status is 404 if its file is missing or has changed."""
    return Response(read_jpeg(store, id, MAX_SIDES[size]), media_type="image/jpeg")
