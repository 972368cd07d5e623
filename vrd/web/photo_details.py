"""The endpoint for one stored photo, with its graph from each model and dataset."""

from fastapi import APIRouter
from pydantic import BaseModel

from vrd.services import photos
from vrd.web.graph_schema import Graph
from vrd.web.parameters import OpenStore, Text

router = APIRouter(tags=["Photos"])


class SourceGraph(BaseModel):
    name: str
    kind: str
    graph: Graph


class Photo(BaseModel):
    id: str
    path: str
    taken: str | None
    metadata: dict[str, str]
    graphs: list[SourceGraph]


@router.get("/photos/{id}")
def get_photo(store: OpenStore, id: Text) -> Photo:
    """A photo's graphs: predicted ones, latest first, then annotated ones. Relations refer to `objects` by index."""
    photo = photos.get_photo(store, id)
    graphs = [SourceGraph(name=name, kind=kind, graph=Graph(**graph.to_dict())) for name, kind, graph in photo.graphs]
    return Photo(id=photo.id, path=photo.path, taken=photo.taken, metadata=photo.metadata, graphs=graphs)
