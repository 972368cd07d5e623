"""The plain form of a link: the same relation in the conventions of scene graphs, and of FACTUAL in particular."""

from collections.abc import Sequence

from vrd.kb.extraction.normalization import get_written_predicate
from vrd.kb.extraction.rules.referents import is_animate, is_body_part, is_wearable
from vrd.kb.extraction.rules.tree import Node
from vrd.kb.triplets import Link
from vrd.language.clothing import is_wear_paraphrase
from vrd.language.word_classes import parse_word_set

PREPOSITION_SYNONYMS = {
    "underneath": "under",
    "beneath": "under",
    "below": "under",
    "atop": "on top of",
    "inside of": "inside",
    "outside of": "outside",
    "upon": "on",
    "at top of": "on top of",
    "next": "next to",
}
REVERSED_PREDICATES = frozenset(["cover in", "cover with", "surround by", "surround with", "line with"])
CONTAINERS = parse_word_set("cup glass bottle bowl plate box basket bag jar vase tray pot can bucket mug pan")


def add_plain_form(link: Link, words: Sequence[str], clause: Sequence[Node]) -> Link:
    written = get_written_predicate(words, link)
    predicate, is_reversed = _compute_plain_form(written, link, clause)
    return link._replace(plain_predicate=None if predicate == written else predicate, plain_reversed=is_reversed)


def _compute_plain_form(written: str, link: Link, clause: Sequence[Node]) -> tuple[str, bool]:
    subject, target = clause[link.subject], clause[link.object]
    verb = None if link.verb is None else clause[link.verb]
    lemma, _, preposition = written.partition(" ") if verb else ("", "", written)
    if written == "make out of":
        return "make of", False
    if written == "of":
        return "have", subject.name not in CONTAINERS
    if (written == "with" or is_wear_paraphrase(written)) and is_wearable(target) and is_animate(subject):
        return "wear", False
    if written == "with" and is_body_part(target):
        return "have", False
    is_passive = verb is not None and verb.tag == "VBN" and link.subject < link.object
    if written in REVERSED_PREDICATES or (is_passive and preposition == "by" and lemma not in ("park", "seat")):
        return lemma, True
    return f"{lemma} {PREPOSITION_SYNONYMS.get(preposition, preposition)}".strip(), False
