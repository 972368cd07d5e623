"""Triplet extraction for a batch of texts: the entry point for local and remote workers."""

from collections.abc import Sequence

from vrd.kb.extraction.normalization import build_triplets, has_relation_candidates
from vrd.kb.extraction.options import ExtractionMethod, Extractor, KeepMode
from vrd.kb.sentences import find_word_spans, split_clauses, split_words
from vrd.kb.triplets import Link, TextKind, Triplet


def extract_batch(texts: Sequence[str], kind: TextKind, method: ExtractionMethod) -> list[list[Triplet]]:
    """The triplets of each of `texts`."""
    keep_all = method.keep is KeepMode.ALL
    tokenized_texts = [split_words(text) for text in texts]
    clauses = [
        (text_index, offset, clause)
        for text_index, words in enumerate(tokenized_texts)
        for offset, clause in split_clauses(words)
        if keep_all or kind is not TextKind.BOOKS or has_relation_candidates(clause)
    ]
    links_by_clause = _find_links([clause for *_, clause in clauses], kind, method) if clauses else []
    links_by_text: list[list[Link]] = [[] for _ in texts]
    for (text_index, offset, _), links in zip(clauses, links_by_clause, strict=True):
        links_by_text[text_index] += [_shift_link(link, offset) for link in links]
    return [
        build_triplets(words, find_word_spans(text), links, kind, keep_flagged=keep_all) if links else []
        for text, words, links in zip(texts, tokenized_texts, links_by_text, strict=True)
    ]


def _find_links(clauses: Sequence[list[str]], kind: TextKind, method: ExtractionMethod) -> list[list[Link]]:
    if method.extractor is Extractor.RULES:
        from vrd.kb.extraction.rules.relations import find_links

        return find_links(clauses)
    from vrd.kb.extraction.neural.extractor import load_extractor

    return load_extractor(method.model).find_links(clauses, kind)


def _shift_link(link: Link, offset: int) -> Link:
    if not offset:
        return link
    return link._replace(
        subject=link.subject + offset,
        verb=None if link.verb is None else link.verb + offset,
        preposition=tuple(index + offset for index in link.preposition),
        object=link.object + offset,
    )
