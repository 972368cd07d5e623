"""Detection of negated, hypothetical and figurative clauses."""

from vrd.kb.extraction.rules.referents import SUBJECT_DEPENDENCIES
from vrd.kb.extraction.rules.tree import Node
from vrd.kb.triplets import NO_FLAGS, TripletFlag
from vrd.language.word_classes import parse_word_set

NEGATION_WORDS = parse_word_set("no not n't never neither nor without nobody none nothing hardly scarcely")
CONDITIONAL_MARKERS = parse_word_set("if unless whether lest suppose supposing")
NONFACTIVE_VERBS = parse_word_set(
    """want wish hope dream imagine suppose think believe fancy pretend expect intend mean plan long wonder fear guess
    promise refuse ask tell order bid beg let decide need"""
)
RAISING_VERBS = parse_word_set("begin start continue use manage happen seem appear")
PRESENT_TAGS = ("VBZ", "VBP", "VBG")


def compute_modality_flags(predicate: Node, subject: Node, target: Node) -> TripletFlag:
    """The flags of a relation, from its own words and from the enclosing clauses."""
    flags = NO_FLAGS
    if any(_is_negated(node) for node in (subject, target)) or subject.word in NEGATION_WORDS:
        flags |= TripletFlag.NEGATED
    if predicate.clause[-1].word == "?":
        flags |= TripletFlag.HYPOTHETICAL
    in_scope = True
    for node in predicate.walk_to_root():
        if _is_comparison(node):
            return flags | TripletFlag.FIGURATIVE
        if in_scope and (_is_negated(node) or node.word == "without"):
            flags |= TripletFlag.NEGATED
        if _is_hypothetical(node):
            flags |= TripletFlag.HYPOTHETICAL
        has_subject = bool(node.get_children(*SUBJECT_DEPENDENCIES))
        if has_subject and node.dependency in ("conj", "ccomp", "advcl", "parataxis", "relcl"):
            if node.dependency != "ccomp" or not node.head or node.head.lemma not in NONFACTIVE_VERBS | {"see"}:
                break
            flags |= TripletFlag.HYPOTHETICAL if node.head.lemma != "see" else NO_FLAGS
        # "The man on the horse did not smile" still asserts man / on / horse.
        is_finite_clause = node.dependency in ("conj", "advcl") and node.is_verb and node.tag != "VB"
        if node.dependency in SUBJECT_DEPENDENCIES or is_finite_clause:
            in_scope = False
    return flags


def _is_negated(node: Node) -> bool:
    return any(
        child.word in NEGATION_WORDS and child.get_relative_word(1) != "only"
        for child in node.get_children("neg", "det", "preconj", "advmod")
    )


def _is_comparison(node: Node) -> bool:
    if node.word in ("like", "unlike", "resembling") and (node.dependency == "prep" or node.word == "resembling"):
        return True
    if node.word == "as" and node.dependency == "prep":
        return not (node.head and node.head.lemma == "dress")
    return any(
        mark.word == "like" or (mark.word in ("if", "though") and mark.get_relative_word(-1) == "as")
        for mark in node.get_children("mark")
    )


def _is_hypothetical(node: Node) -> bool:
    auxiliaries = node.get_children("aux", "mark")
    if any(child.word in CONDITIONAL_MARKERS for child in auxiliaries):
        return True
    if any(child.tag == "MD" for child in auxiliaries):
        return node.lemma != "see"  # "a dog can be seen on the grass"
    if any(child.tag == "TO" for child in auxiliaries) and node.head:
        # A present-tense infinitive ("jumps to catch a ball") is depicted; "went to fetch water" is only intended.
        is_depicted = node.head.tag in PRESENT_TAGS and node.head.lemma not in NONFACTIVE_VERBS | {"go", "have", "be"}
        return not (is_depicted or node.head.lemma in RAISING_VERBS)
    if node.head is None:  # an imperative
        return node.tag == "VB" and not node.get_children(*SUBJECT_DEPENDENCIES, "det")
    return node.dependency == "xcomp" and node.head.lemma in NONFACTIVE_VERBS
