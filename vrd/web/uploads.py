"""The prediction endpoint for an uploaded photo, which is held only in memory."""

from base64 import b64encode

from fastapi import APIRouter, Request
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel

from vrd.services.uploads import predict_upload
from vrd.web.graph_schema import Graph
from vrd.web.images import MAX_SIDES
from vrd.web.limits import LIMITS

FILE_AS_BODY = {"required": True, "content": {"application/octet-stream": {"schema": {"type": "string"}}}}

router = APIRouter(tags=["Photos"])


class Prediction(BaseModel):
    model: str
    graph: Graph
    picture: str


@router.post("/predict", openapi_extra={"requestBody": FILE_AS_BODY})
async def predict_graph(request: Request) -> Prediction:
    """The scene graph of the photo in the request body, and the upright image as a data URL in `picture`.

    Neither the photo nor its graph is stored.
    """
    content, state = await request.body(), request.app.state
    # One photo is decoded and predicted at a time, which bounds the memory.
    async with state.prediction_lock:
        model, graph, jpeg = await run_in_threadpool(
            predict_upload, state.predictor, content, max_pixels=LIMITS.upload_pixels, max_side=MAX_SIDES["large"]
        )
    data_url = f"data:image/jpeg;base64,{b64encode(jpeg).decode()}"
    return Prediction(model=model, graph=Graph(**graph.to_dict()), picture=data_url)
