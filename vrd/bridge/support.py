"""Sentences in the knowledge base that support a predicted or annotated relation."""

from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import select

from vrd.kb.counts import match_corpora
from vrd.language.names import is_kind_of, normalize_concept, normalize_predicate
from vrd.store import Store
from vrd.store.sql.text_tables import mentions, triplet_counts


class SupportingSentence(NamedTuple):
    corpus: str
    sentence: str


def find_supporting_sentences(
    store: Store, subject: str, predicate: str, target: str, limit: int = 3, corpora: Collection[str] | None = None
) -> list[SupportingSentence]:
    """Return sentences with `predicate` between `subject` and `target` or their hyponyms ("man" for "person")."""
    subject, predicate, target = normalize_concept(subject), normalize_predicate(predicate), normalize_concept(target)
    counts, view = triplet_counts.c, mentions.c
    sentences_by_text: dict[str, SupportingSentence] = {}
    with store.read() as connection:
        query = select(counts.corpus, counts.subject, counts.object, counts["count"])
        rows = connection.execute(query.where(counts.predicate == predicate, match_corpora(counts.corpus, corpora)))
        matching_rows = [row for row in rows if is_kind_of(row.object, target) and is_kind_of(row.subject, subject)]
        matching_rows.sort(key=lambda row: (row[1:3] != (subject, target), -row[3], *row[:3]))
        for corpus, s, o, _ in matching_rows:
            conditions = view.corpus == corpus, view.subject == s, view.predicate == predicate, view.object == o
            texts = select(view.sentence).where(*conditions, view.counted, view.sentence != "")
            for sentence in connection.scalars(texts.order_by(view.document_id, view.sentence_number).limit(limit)):
                sentences_by_text.setdefault(sentence, SupportingSentence(corpus, sentence))
            if len(sentences_by_text) >= limit:
                break
    return list(sentences_by_text.values())[:limit]
