"""Pages of photo summaries, by search phrase or by path, and the available filters."""

from dataclasses import dataclass
from typing import NamedTuple

from vrd.language.names import normalize_concept
from vrd.search.filters import Time, Where, validate_filters
from vrd.search.ranking import Hit, search_by_phrase
from vrd.store import Store
from vrd.store.scenes.lookups import has_capture_times, list_metadata_values, list_photo_ids
from vrd.store.scenes.reading import Source, choose_source, get_default_source, list_graph_sources, read_photos
from vrd.store.scenes.source_notices import describe_source
from vrd.store.scenes.writing import StoredPhoto

RELATIONS_PER_SUMMARY = 2


@dataclass
class LabeledRelation:
    """`index` is the relation's index in its graph."""

    subject: str
    predicate: str
    object: str
    index: int


@dataclass
class PhotoSummary:
    id: str
    path: str
    labels: list[str]
    relations: list[LabeledRelation]
    objects_only: bool


class GalleryPage(NamedTuple):
    """`total` counts the photos of all pages, and `objects_only` those among them that lack the phrase's relations."""

    source: str | None
    total: int
    objects_only: int
    notes: list[str]
    photos: list[PhotoSummary]


class FilterOptions(NamedTuple):
    """`timed` is true if any photo has a capture time."""

    sources: list[Source]
    default_source: str | None
    timed: bool
    metadata: dict[str, list[str]]


def get_gallery_page(
    store: Store,
    phrase: str,
    *,
    source: str | None,
    where: Where,
    since: Time,
    until: Time,
    offset: int,
    limit: int,
    timeout: float,
) -> GalleryPage:
    """Rank the photos of `source` for `phrase`, or list them by path if it is blank. An empty store has no source."""
    if not (source := source or _get_initial_source(store)):
        return GalleryPage(None, 0, 0, [], [])
    source = choose_source(store, source)
    if not phrase.strip():
        _, tags, since, until, _ = validate_filters(store, source, where, since, until)
        ids, total = list_photo_ids(store, source, metadata=tags, since=since, until=until, offset=offset, limit=limit)
        notes = list(filter(None, [describe_source(store, source)]))
        return GalleryPage(source, total, 0, notes, _read_summaries(store, source, dict.fromkeys(ids)))
    result = search_by_phrase(
        store, phrase, source=source, where=where, since=since, until=until, offset=offset, limit=limit, timeout=timeout
    )
    summaries = _read_summaries(store, source, {hit.id: hit for hit in result.hits})
    return GalleryPage(source, result.total, result.total - result.matches, result.notes, summaries)


def get_filter_options(store: Store, limit: int) -> FilterOptions:
    """Return the stored sources, and the first `limit` values of each metadata key."""
    metadata = list_metadata_values(store, limit)
    return FilterOptions(list_graph_sources(store), _get_initial_source(store), has_capture_times(store), metadata)


def _get_initial_source(store: Store) -> str | None:
    """With several datasets and no model, the commands require --source. The gallery starts with the first."""
    return get_default_source(store) or next((source.name for source in list_graph_sources(store)), None)


def _read_summaries(store: Store, source: str, hits: dict[str, Hit | None]) -> list[PhotoSummary]:
    """One summary per id in `hits`, even where a dataset annotates two copies of a file."""
    photos = {photo.id: photo for photo in read_photos(store, source, hits)}
    return [_summarize_photo(photo, hits[photo.id]) for photo in photos.values()]


def _summarize_photo(photo: StoredPhoto, hit: Hit | None) -> PhotoSummary:
    """List the relations that match `hit` first, then the others, each group by descending score."""
    graph = photo.graph
    triplets, matches = graph.triplets(), {match[:3] for match in (hit.relations if hit else ())}
    unmatched = [not matches or (normalize_concept(s), p, normalize_concept(o)) not in matches for s, p, o in triplets]
    relations: dict[tuple[str, str, str], LabeledRelation] = {}
    for *_, index in sorted(zip(unmatched, -graph.relation_scores, range(len(triplets)), strict=True)):
        relations.setdefault(triplets[index], LabeledRelation(*triplets[index], index))
    top_relations = list(relations.values())[:RELATIONS_PER_SUMMARY]
    labels = list(dict.fromkeys(graph.labels))
    return PhotoSummary(photo.id, photo.path, labels, top_relations, bool(hit and hit.objects_only))
