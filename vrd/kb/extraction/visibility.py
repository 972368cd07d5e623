"""Whether a triplet describes a visible relation. Captions describe images, so books are filtered more strictly."""

from functools import lru_cache
from typing import NamedTuple

from vrd.kb.triplets import NO_FLAGS, TextKind, TripletFlag
from vrd.language.lexicon import load_word_list
from vrd.language.names import Visibility, is_kind_of
from vrd.language.word_classes import RELATIONAL_NOUNS, SPATIAL_PREPOSITIONS, parse_word_set

# The predicates that count as visible between two people given only by name or pronoun.
INTERPERSONAL_PREDICATES = parse_word_set("kiss hug embrace beside")
# Without a verb, these are rarely spatial: "a letter from her father".
VERB_DEPENDENT_PREPOSITIONS = parse_word_set(
    "to from about toward towards into out off back away up down through throughout past by"
)
# Objects of "have" whose possessor is visible: a hat or a hand, but not a father, a house or a dinner.
VISIBLE_POSSESSIONS = [
    "body part",
    *parse_word_set(
        """hair beard moustache mustache tail wing lap clothing covering footwear spectacles glasses jewelry pocket
        container device implement tool weapon equipment vehicle animal seat bed book stick handkerchief"""
    ),
]
# Transitive verbs that are visible with an inanimate subject.
INANIMATE_SUBJECT_VERBS = parse_word_set(
    "have cover fill surround line hold touch overlook face light hide hit strike cross carry"
)


class Entity(NamedTuple):
    """A concept and the index of its first word. `is_anonymous` marks a person given only by pronoun or name."""

    name: str
    start_index: int
    visibility: Visibility
    is_anonymous: bool = False


def compute_visibility_flags(subject: Entity, predicate: str, target: Entity, kind: TextKind) -> TripletFlag:
    min_visibility = min(subject.visibility, target.visibility)
    if kind is not TextKind.BOOKS:
        return NO_FLAGS if min_visibility else TripletFlag.ABSTRACT
    if f"{predicate} {target.name}" in load_word_list("idioms"):
        return TripletFlag.FIGURATIVE
    is_visible = min_visibility is Visibility.USUALLY and _is_visible_predicate(predicate)
    return NO_FLAGS if is_visible and _has_compatible_arguments(subject, predicate, target) else TripletFlag.ABSTRACT


@lru_cache(maxsize=30_000)
def _is_visible_predicate(predicate: str) -> bool:
    first_word, *rest = predicate.split()
    if not all(word in SPATIAL_PREPOSITIONS or word in RELATIONAL_NOUNS for word in rest):
        return False
    if first_word in SPATIAL_PREPOSITIONS:
        return first_word not in VERB_DEPENDENT_PREPOSITIONS
    if first_word == "have":
        return rest in ([], ["on"])
    return first_word in load_word_list("visible_verbs") and "about" not in rest and rest != ["of"]


def _has_compatible_arguments(subject: Entity, predicate: str, target: Entity) -> bool:
    first_word, *rest = predicate.split()
    if subject.is_anonymous and target.is_anonymous:
        return not INTERPERSONAL_PREDICATES.isdisjoint([first_word, *rest])
    if predicate == "have":
        return is_kind_of(target.name, *VISIBLE_POSSESSIONS) and not is_kind_of(target.name, "person")
    if predicate == "of":
        return not (is_kind_of(subject.name, "person") or target.is_anonymous)
    if target.is_anonymous and predicate in ("in", "at", "on", "upon", "within"):  # usually a toponym
        return False
    # "Stood with his back to me" and "went with quick steps" express manner, not location.
    if rest == ["with"] and (first_word in ("go", "come", "turn") or is_kind_of(target.name, "body part")):
        return is_kind_of(target.name, "person", "animal")
    if target.is_anonymous and not is_kind_of(subject.name, "person", "animal", "body part", "clothing"):
        return False  # "a cloud hung over him"
    accepts_inanimate = rest or first_word in SPATIAL_PREPOSITIONS or first_word in INANIMATE_SUBJECT_VERBS
    if accepts_inanimate and first_word not in ("go", "come"):
        return True
    return is_kind_of(subject.name, "person", "animal", "vehicle", "crowd" if rest else "body part")
