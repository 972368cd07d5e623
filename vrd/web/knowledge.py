"""Knowledge base endpoints: corpora, a concept's neighbors, a pair's predicates and a relation's sentences."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel

from vrd.services import knowledge_base
from vrd.web.parameters import OpenStore, Text

OVERVIEW_CONCEPT_COUNT = 24
SENTENCE_COUNT = 3

router = APIRouter(prefix="/knowledge", tags=["Knowledge base"])

Word = Annotated[Text, Query(min_length=1, description="In any inflection: `Men` is `man`, and `riding` is `ride`.")]
Limit = Annotated[int, Query(ge=1, le=100, description="The maximum number of entries in a list.")]


class Corpus(BaseModel):
    corpus: str
    documents: int
    sentences: int
    words: int
    mentions: int
    distinct_triplets: int


class Overview(BaseModel):
    corpora: list[Corpus]
    concepts: list[str]


class Predicate(BaseModel):
    corpus: str
    predicate: str
    count: int
    probability: float
    examples: list[str]


class Pair(BaseModel):
    subject: str
    object: str
    entries: list[Predicate]


class Sentence(BaseModel):
    corpus: str
    sentence: str


@router.get("")
def get_overview(store: OpenStore) -> Overview:
    """The size of each corpus, and the visible concepts that are most often a subject."""
    return Overview.model_validate(knowledge_base.get_overview(store, OVERVIEW_CONCEPT_COUNT), from_attributes=True)


@router.get("/concept")
def get_neighborhood(store: OpenStore, name: Word, limit: Limit = 12) -> knowledge_base.Neighborhood:
    """A concept's most frequent triplets as subject and as object, counted over all corpora."""
    return knowledge_base.get_neighborhood(store, name, limit)


@router.get("/pair")
def get_pair_predicates(store: OpenStore, subject: Word, object: Word, limit: Limit = 12) -> Pair:
    """A pair's most frequent predicates in each corpus, with P(predicate | subject, object) and example sentences."""
    pair = knowledge_base.get_pair_predicates(store, subject, object, limit, SENTENCE_COUNT)
    return Pair.model_validate(pair, from_attributes=True)


@router.get("/support")
def list_supporting_sentences(
    store: OpenStore, subject: Word, predicate: Word, object: Word, limit: Limit = SENTENCE_COUNT
) -> list[Sentence]:
    """Sentences that state a relation between these labels or their hyponyms, such as `man` for `person`."""
    sentences = knowledge_base.find_supporting_sentences(store, subject, predicate, object, limit)
    return [Sentence.model_validate(sentence, from_attributes=True) for sentence in sentences]
