"""The similarity, from 0 to 1, of a stored label or predicate to a word of a search phrase."""

from functools import lru_cache
from typing import NamedTuple

from vrd.language.clothing import is_wear_paraphrase
from vrd.language.names import normalize_predicate
from vrd.language.synonyms import get_canonical_name, get_everyday_hypernyms, parse_synonym_groups
from vrd.language.word_classes import PREPOSITIONS, RELATIONAL_NOUNS
from vrd.search.preprocessing import ANY, is_animate

EXACT_WEIGHT = 1.0
HYPONYM_WEIGHT, HYPERNYM_WEIGHT = 0.7, 0.4
"""The weights of a stored "puppy" and a stored "animal" in a search for "dog"."""
NARROWER_PREDICATE_WEIGHT, SAME_VERB_WEIGHT, BROADER_PREDICATE_WEIGHT, SAME_PREPOSITION_WEIGHT = 0.9, 0.7, 0.5, 0.4
"""Respectively: "sit on" for "on", "run in" for "run through", "on" for "ride", and "sit on" for "ride"."""

VERB_SYNONYMS = parse_synonym_groups(
    """jump, leap, hop; hold, grip, grasp, clutch; lie, lay; chase, pursue; throw, toss; watch, look, stare, gaze;
    run, sprint, jog, dash; walk, stroll; hug, embrace; talk, speak, chat; have, contain; pull, drag, tow, tug;
    bite, chew; sit, seat, perch; climb, scale"""
)
PREPOSITION_SYNONYMS = parse_synonym_groups(
    """on, onto, upon, atop, on top of, on to; in, into, inside, inside of, within; under, below, beneath, underneath;
    near, next to, beside, by, close to, alongside, adjacent to; over, above; off, off of, from; behind, in back of;
    toward, towards; in front of, before; left of, to left of, on left of; right of, to right of, on right of"""
)
PHRASE_SYNONYMS = parse_synonym_groups("wear, dress in, have on, clothe in; chase, run after; watch, watch at")
# The preposition that a verb implies.
IMPLIED_PREPOSITIONS = {
    **dict.fromkeys(["ride", "climb", "mount", "straddle", "surf", "cross"], "on"),
    **dict.fromkeys(["wear", "hold", "carry", "have", "catch", "use"], "with"),
    "drive": "in",
}
ANTONYMS = [{"on", "off"}, {"in", "out of"}, {"over", "under"}, {"up", "down"}, {"in front of", "behind"}]
HOLDING_VERBS = {"hold", "carry", "catch", "fetch", "retrieve", "bite"}


def compute_concept_similarity(requested: str, stored: str) -> float:
    """`requested` and `stored` are normalized concept names."""
    requested, stored = get_canonical_name(requested), get_canonical_name(stored)
    if requested in (stored, ANY):
        return EXACT_WEIGHT
    if requested in get_everyday_hypernyms(stored):
        return HYPONYM_WEIGHT
    return HYPERNYM_WEIGHT if stored in get_everyday_hypernyms(requested) else 0


class _PredicateParts(NamedTuple):
    verb: str
    preposition: str

    @property
    def location(self) -> str:
        return self.preposition or IMPLIED_PREPOSITIONS.get(self.verb, "")


@lru_cache(maxsize=30_000)
def _split_predicate(predicate: str, is_worn: bool) -> _PredicateParts:
    verb, _, rest = (name := normalize_predicate(predicate)).partition(" ")
    if verb in PREPOSITIONS or verb in RELATIONAL_NOUNS or name in PREPOSITION_SYNONYMS:
        verb, rest = "", name
    parts = _PredicateParts(VERB_SYNONYMS.get(verb, verb), PREPOSITION_SYNONYMS.get(rest, rest))
    if is_worn and is_wear_paraphrase(" ".join(parts).strip()):
        return _PredicateParts("wear", "")
    return _PredicateParts(synonym, "") if (synonym := PHRASE_SYNONYMS.get(" ".join(parts))) else parts


def compute_predicate_similarity(requested: str, stored: str, target: str) -> float:
    """`stored` has its source's spelling. `target`, the object, distinguishes "in a hat" from "in a lake"."""
    is_worn = target != ANY and (requested == "wear" or compute_concept_similarity("clothing", target) > 0)
    query, candidate = _split_predicate(requested, is_worn), _split_predicate(stored, is_worn)
    if requested == ANY or normalize_predicate(stored) == requested or (query == candidate and not is_worn):
        return EXACT_WEIGHT
    if query.verb == candidate.verb and query.location == candidate.location:  # "ride" and "ride on"
        return NARROWER_PREDICATE_WEIGHT
    if not query.verb or query == ("have", ""):
        if query.location == candidate.location:
            return NARROWER_PREDICATE_WEIGHT
        is_inside = (query.location, candidate.location) == ("in", "through")
        return SAME_PREPOSITION_WEIGHT if is_inside or matches_any_predicate(requested) else 0
    if query.verb == candidate.verb or {query.verb, candidate.verb} <= HOLDING_VERBS:
        return 0 if {query.location, candidate.location} in ANTONYMS else SAME_VERB_WEIGHT
    if not query.location or query.location != candidate.location:
        return 0
    # With a wildcard object, "wear" matches no other verb, and "hold" matches only "with" and "have".
    if target == ANY and query.location == "with" and (query.verb == "wear" or candidate.verb not in ("", "have")):
        return 0
    return SAME_PREPOSITION_WEIGHT if candidate.verb not in ("", "have") else BROADER_PREDICATE_WEIGHT


def matches_any_predicate(predicate: str) -> bool:
    """Whether every stored predicate matches `predicate` weakly: "ride" implies both "with" and "near"."""
    return predicate == ANY or _split_predicate(predicate, is_worn=False) in (("", "with"), ("", "near"))


def is_symmetric(predicate: str, target: str) -> bool:
    """Whether `predicate` is symmetric for the object `target`."""
    parts = _split_predicate(predicate, is_worn=False)
    return parts == ("", "near") or (parts == ("", "with") and is_animate(target))
