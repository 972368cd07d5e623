"""Repairs of the parser's typical errors on captions, which are rarely complete sentences."""

from vrd.kb.extraction.rules.referents import SUBJECT_DEPENDENCIES, is_animate, is_wearable
from vrd.kb.extraction.rules.tree import Node
from vrd.language.names import Visibility, get_visibility, is_noun
from vrd.language.word_classes import SPATIAL_PREPOSITIONS


def repair_parse(clause: list[Node]) -> None:
    for node in clause:
        for apply_repair in (
            _retag_noun_as_verb,
            _retag_verb_as_noun,
            _reattach_gerund_compound,
            _repair_participle_subject,
            _reattach_clothing_conjunct,
        ):
            apply_repair(node)


def _retag_noun_as_verb(node: Node) -> None:
    """Repair a verb parsed as the head of a compound noun: "a giraffe grazing on a tree", "a dog runs on grass"."""
    previous = node.clause[node.index - 1]
    is_modified = node.index and previous.head is node and previous.dependency in ("compound", "nmod", "amod")
    if not (is_modified and (node.is_noun or node.get_children("det"))):
        return
    is_participle = node.word.endswith("ing") and get_visibility(node.word) is not Visibility.USUALLY
    # After "a" or "an", a word that ends in "s" is not a plural noun: "a bus waits".
    is_singular = node.is_verb or any(article.word in ("a", "an") for article in node.get_children("det"))
    has_singular_subject = previous.word == previous.name and (is_singular or (not node.head and is_animate(previous)))
    is_present_tense = node.word.endswith("s") and has_singular_subject
    if node.lemma != node.word and is_noun(previous.name) and (is_participle or is_present_tense):
        previous.set_head(node.head, node.dependency)
        for child in list(node.children):
            if child.index < previous.index:
                child.set_head(previous, child.dependency)
            elif child.dependency == "appos":
                child.dependency = "dobj"
        for following in node.clause[node.index + 1 : node.index + 2]:
            if following.dependency == "prep" and following not in previous.walk_to_root():
                following.set_head(node, "prep")
        *_, root = previous.walk_to_root()
        node.set_head(root if is_present_tense and root.is_noun else previous, "acl")
        previous.tag, node.tag = "NN", "VBG" if is_participle else "VBZ"


def _retag_verb_as_noun(node: Node) -> None:
    """Repair a noun parsed as a verb: in "a bathroom sink on a wall", a singular subject would require "sinks"."""
    previous = node.clause[node.index - 1]
    is_base_form = node.tag in ("VB", "VBP") and node.word == node.lemma and not node.get_children("aux", "dobj")
    is_subject = previous.dependency in SUBJECT_DEPENDENCIES and previous.head is node
    is_singular = is_subject and previous.tag == "NN" and not is_animate(previous)
    if is_base_form and is_singular and get_visibility(node.word) is Visibility.USUALLY:
        node.tag, previous.dependency = "NN", "compound"


def _reattach_gerund_compound(node: Node) -> None:
    """Repair a compound noun parsed as a gerund clause: "on cutting board"."""
    if node.dependency != "pcomp" or not node.head:
        return
    if node.head.word in SPATIAL_PREPOSITIONS - {"by", "of", "about", "before"}:
        for target in node.get_children("dobj")[:1]:
            if target.index == node.index + 1:
                target.set_head(node.head, "pobj")
                node.set_head(target, "compound")


def _reattach_clothing_conjunct(node: Node) -> None:
    """Conjoin clothing with the preceding clothing: in "a woman in a coat and boots", boots with coat, not woman."""
    if not (node.is_noun and node.dependency in ("conj", "appos", *SUBJECT_DEPENDENCIES) and is_wearable(node)):
        return
    phrase_start = min(child.index for child in [node, *node.get_children("det", "amod", "compound", "nmod", "nummod")])
    preceding = [other for other in node.clause[:phrase_start] if other.word not in ("and", ",")]
    garment = preceding[-1] if preceding and preceding[-1].index < phrase_start - 1 else None
    if not garment or node in garment.walk_to_root():
        return
    if not (is_wearable(garment) and garment.dependency in ("pobj", "dobj", "conj")):
        return
    verb = node.head if node.dependency in SUBJECT_DEPENDENCIES else None
    wearer = next((ancestor for ancestor in garment.walk_to_root() if ancestor.is_noun and is_animate(ancestor)), None)
    if verb and wearer and verb not in wearer.walk_to_root():
        verb.set_head(wearer, "acl")
    node.set_head(garment, "conj")


def _repair_participle_subject(node: Node) -> None:
    """Repair a subject parsed as a modifier of its participle: "a young man sitting on a skateboard"."""
    previous = node.clause[node.index - 1]
    is_modifier = previous.head is node and previous.dependency in ("compound", "nmod", "amod", "npadvmod", "dep")
    if node.index and node.tag == "VBG" and is_modifier and previous.is_noun:
        previous.dependency = "nsubj"
