"""Relations from captions: a triplet whose subject and object are in phrases with boxes relates those boxes."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import batched, islice

from vrd.kb.extraction.extractors import extract_batch
from vrd.kb.extraction.options import ExtractionMethod
from vrd.kb.triplets import TextKind, Triplet
from vrd.language.names import WORD, is_noun, normalize_concept
from vrd.scene import SceneGraph
from vrd.vision.datasets.building import GraphBuilder
from vrd.vision.datasets.source import CaptionReader, GroundedPhoto, Phrase

PHOTOS_PER_BATCH = 1000


def build_grounded_graphs(photos: Iterable[GroundedPhoto]) -> Iterator[SceneGraph]:
    """Each photo's boxed entities, with the relations that its captions state, in the knowledge base's wording."""
    for batch in batched(photos, PHOTOS_PER_BATCH, strict=False):
        captions = [text for photo in batch for text, _ in photo.captions]
        triplets = iter(extract_batch(captions, TextKind.CAPTIONS, ExtractionMethod()))
        yield from (_build_graph(photo, list(islice(triplets, len(photo.captions)))) for photo in batch)


CAPTION_READER = CaptionReader(build_grounded_graphs, ExtractionMethod().compute_signature)


def _build_graph(photo: GroundedPhoto, triplets: Sequence[Sequence[Triplet]]) -> SceneGraph:
    label_votes: defaultdict[str, Counter[str]] = defaultdict(Counter)
    relations = []
    for (text, all_phrases), caption_triplets in zip(photo.captions, triplets, strict=True):
        phrases = [phrase for phrase in all_phrases if phrase.entity in photo.boxes]
        heads = {phrase: _extract_head_noun(text[phrase.start : phrase.end]) for phrase in phrases}
        for triplet in caption_triplets:
            subject, target = _find_phrase(phrases, triplet.subject_end), _find_phrase(phrases, triplet.object_end)
            if subject and target and subject.entity != target.entity:
                heads |= {subject: triplet.subject, target: triplet.object}
                relations.append((subject.entity, triplet.predicate, target.entity))
        for phrase, head in heads.items():
            if head:
                label_votes[phrase.entity][head] += 1
    builder = GraphBuilder(photo.image, photo.width, photo.height)
    labels = {entity: votes.most_common(1)[0][0] for entity, votes in label_votes.items()}
    keys = {entity: builder.add_object(label, photo.boxes[entity]) for entity, label in labels.items()}
    # A photo's captions often repeat a relation, which is added only once.
    for first, predicate, second in dict.fromkeys((keys[s], predicate, keys[o]) for s, predicate, o in relations):
        if first != second:
            builder.add_relation(first, predicate, second)
    return builder.build_graph()


def _find_phrase(phrases: Sequence[Phrase], end: int) -> Phrase | None:
    """The phrase that contains the word ending at character offset `end`."""
    return next((phrase for phrase in phrases if phrase.start < end <= phrase.end), None)


def _extract_head_noun(phrase: str) -> str:
    """The label of a phrase that is in no triplet: "two red fire trucks" gives "fire truck"."""
    words = WORD.findall(phrase)
    compound = normalize_concept(" ".join(words[-2:]))
    return compound if is_noun(compound) else normalize_concept("".join(words[-1:]))
