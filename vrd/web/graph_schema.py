"""The API's schema for vrd's JSON scene graph format."""

from pydantic import BaseModel


class Object(BaseModel):
    label: str
    box: list[float]
    score: float


class Relation(BaseModel):
    subject: int
    predicate: str
    object: int
    score: float


class Graph(BaseModel):
    width: int
    height: int
    objects: list[Object]
    relations: list[Relation]
