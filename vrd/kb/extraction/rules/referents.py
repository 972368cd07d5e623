"""Reference resolution: the entities that a noun phrase denotes, implicit subjects, and pronouns' antecedents."""

from vrd.kb.extraction.rules.tree import Node
from vrd.language.clothing import is_clothing
from vrd.language.names import is_kind_of, is_noun
from vrd.language.word_classes import PARTITIVE_NOUNS, PERSON_PRONOUNS, parse_word_set

SUBJECT_DEPENDENCIES = ("nsubj", "nsubjpass")
RELATIVE_PRONOUNS = parse_word_set("who whom which that")
PICTURE_NOUNS = parse_word_set("picture painting")
ACCESSORY_CATEGORIES = parse_word_set(
    "footwear glasses sunglasses goggles eyeglasses jewelry gear mask boot shoe top shade"
)
COLORS = parse_word_set("black white red blue green yellow orange pink purple brown gray grey tan")
ANIMATE_SUBJECT_VERBS = parse_word_set(
    "wear hold carry ride play look watch eat drink talk smile walk read throw catch use take wait pose swing hit make"
)
ADNOMINAL_DEPENDENCIES = ("acl", "relcl")


def is_animate(node: Node) -> bool:
    is_collective = node.name in ("couple", "crowd", "group")
    return node.word in PERSON_PRONOUNS or is_kind_of(node.name, "person", "animal") or is_collective


def is_wearable(node: Node) -> bool:
    return node.name in COLORS or is_clothing(node.name) or is_kind_of(node.name, *ACCESSORY_CATEGORIES)


def is_body_part(node: Node) -> bool:
    return is_kind_of(node.name, "body part", "hair", "beard", "tail", "lap")


def is_entity(node: Node) -> bool:
    if node.is_noun or node.tag in ("PRP", "PRP$", "WP", "WDT", "DT", "CD"):
        return True
    # The tagger often labels a noun as a verb or an adjective, so the dependency label is checked too.
    is_argument = node.dependency in ("pobj", "dobj", *SUBJECT_DEPENDENCIES)
    return (is_argument or bool(node.get_children("det"))) and is_noun(node.name)


def get_partitive_object(node: Node) -> Node | None:
    """The object of a partitive `node`: "men" in "a group of men"."""
    if not (node.name in PARTITIVE_NOUNS or node.tag == "CD" or (node.name in PICTURE_NOUNS and node.head is None)):
        return None
    prepositions = (child for child in node.get_children("prep") if child.word == "of")
    return next((target for preposition in prepositions for target in preposition.get_children("pobj")), None)


def find_entities(node: Node) -> list[Node]:
    """The entities of the noun phrase at `node`, with conjunctions, partitives and pronouns resolved."""
    if members := get_partitive_object(node):
        entities = find_entities(members)
    elif node.word in RELATIVE_PRONOUNS and (antecedent := _find_antecedent(node)):
        animate = _find_nearest_animate(antecedent, follow_any_relation=True) if node.word == "who" else None
        entities = _resolve_entities(animate or antecedent)
    else:
        entities = [_resolve_pronoun(node)] if is_entity(node) else []
    conjuncts = (conjunct for conjunct in node.get_children("conj") if not conjunct.is_verb)
    return entities + [entity for conjunct in conjuncts for entity in find_entities(conjunct)]


def find_modified_entities(node: Node, preposition: str = "") -> list[Node]:
    """The entities that a modifier attached to `node` describes: the man, in "a man in a hat on a horse"."""
    while (possessor := _find_possessor(node)) and (is_wearable(node) or (is_body_part(node) and preposition != "in")):
        if preposition == "with" and node.name not in COLORS and not is_animate(possessor):
            break
        node = possessor
    return _expand_conjuncts(node)


def find_subjects(verb: Node) -> list[Node]:
    """The explicit or implicit subjects of `verb`, which may also be an adjective."""
    subjects = verb.get_children(*SUBJECT_DEPENDENCIES) or (verb.get_children("expl") and verb.get_children("attr"))
    if subjects:
        return find_entities(subjects[-1])
    head = verb.head
    if head is None:
        return []
    if head.dependency in ("prep", "agent") and head.head:  # "after catching a ball"
        head = head.head
    if is_entity(head) and not head.get_children(*SUBJECT_DEPENDENCIES):
        return _find_agents(head, verb)
    objects = head.get_children("dobj")
    if verb.dependency in ("xcomp", "ccomp", "oprd") and objects and is_animate(objects[0]):
        return find_entities(objects[0])
    return find_subjects(head)


def _find_agents(noun: Node, verb: Node) -> list[Node]:
    """The agents of a `verb` attached to `noun`: the man, in "a man with a ball running on grass"."""
    has_relative_pronoun = any(child.word in RELATIVE_PRONOUNS for child in verb.children)
    is_active = verb.tag in ("VBG", "VBZ", "VBP") and not has_relative_pronoun
    follow_any_relation = verb.lemma in ANIMATE_SUBJECT_VERBS or verb.get_relative_word(-1) == ","
    return _expand_conjuncts((is_active and _find_nearest_animate(noun, follow_any_relation)) or noun)


def _find_nearest_animate(noun: Node | None, follow_any_relation: bool) -> Node | None:
    while noun and not is_animate(noun):
        noun = _find_possessor(noun, follow_any_relation)
    return noun


def _find_possessor(node: Node, follow_any_relation: bool = False) -> Node | None:
    """The entity that is "in" or "with" `node`, or that wears or holds it."""
    while node.dependency == "conj" and node.head:
        node = node.head
    governor = node.head
    if governor is None or node.dependency not in ("pobj", "dobj"):
        return None
    if governor.dependency == "prep" and governor.head:
        if governor.word not in ("in", "with") and not follow_any_relation:
            return None
        governor = governor.head
        if not governor.is_verb:
            return governor if is_entity(governor) and governor.index < node.index else None
    if follow_any_relation or governor.lemma in ("wear", "dress", "hold", "carry", "have"):
        candidates = [*governor.get_children(*SUBJECT_DEPENDENCIES), *filter(is_entity, governor.walk_to_root())]
        return next((entity for entity in candidates if entity.index < node.index), None)
    return None


def _expand_conjuncts(node: Node) -> list[Node]:
    """`node` and the conjuncts that share its modifier: both in "cats and dogs on a bed", unless "cats" has its own."""
    first = node.head if node.dependency == "conj" and node.get_relative_word(-2) != "," else None
    if first and is_entity(first) and not first.get_children("prep", *ADNOMINAL_DEPENDENCIES):
        return _expand_conjuncts(first) + _resolve_entities(node)
    modifier_index = min((child.index for child in node.get_children("prep", *ADNOMINAL_DEPENDENCIES)), default=0)
    conjuncts = [other for other in node.get_children("conj") if other.index < modifier_index and is_entity(other)]
    return _resolve_entities(node) + conjuncts


def _resolve_entities(node: Node) -> list[Node]:
    members = get_partitive_object(node)
    return find_entities(members) if members else [_resolve_pronoun(node)]


def _find_antecedent(pronoun: Node) -> Node | None:
    return next((node.head for node in pronoun.walk_to_root() if node.dependency in ADNOMINAL_DEPENDENCIES), None)


def _resolve_pronoun(node: Node) -> Node:
    """The antecedent of a pronoun such as "his", "she", "it" or "one" within its clause, otherwise `node`."""
    if node.word in ("one", "other") and node.dependency == "appos" and node.head and node.head.is_noun:
        return get_partitive_object(node.head) or node.head
    if node.word in ("it", "them", "him", "her") and node.dependency == "pobj":
        return _find_object_antecedent(node) or node
    is_adverbial_subject = node.dependency in SUBJECT_DEPENDENCIES and node.head and node.head.dependency == "advcl"
    if node.word not in (("he", "she", "it", "they") if is_adverbial_subject else ("his", "her", "their", "its")):
        return node
    if node.word == "her" and node.dependency != "poss":
        return node
    ancestors = list(node.walk_to_root())[1:]
    clause_subjects = [
        subject
        for head in ancestors
        for subject in head.get_children(*SUBJECT_DEPENDENCIES) or ([head] if _is_clause_head(head) else [])
    ]
    candidates = [subject for subject in clause_subjects if subject.index < node.index]
    candidates.sort(key=lambda subject: is_kind_of(subject.name, "animal") and node.word not in ("it", "its"))
    for candidate in candidates:
        if candidate.word in PERSON_PRONOUNS:
            break
        entity = get_partitive_object(candidate) or candidate
        if entity.is_noun and _can_corefer(node.word, entity):
            return entity
    return node


def _is_clause_head(node: Node) -> bool:
    return node.is_noun and (node.head is None or (node.dependency in ("conj", "dobj", "attr") and is_animate(node)))


def _find_object_antecedent(pronoun: Node) -> Node | None:
    """The antecedent of an object `pronoun`: the plate, in "a plate with food on it" and "the plate has food on it"."""
    for ancestor in pronoun.walk_to_root():
        antecedent = ancestor.head if ancestor.word == "with" else None
        if ancestor.lemma == "have" or (antecedent and antecedent.is_verb):
            verb = antecedent or ancestor
            modified_noun = verb.head if verb.dependency in ADNOMINAL_DEPENDENCIES else None
            antecedent = next(iter(verb.get_children(*SUBJECT_DEPENDENCIES)), modified_noun)
            if antecedent and antecedent.word in RELATIVE_PRONOUNS:
                antecedent = _find_antecedent(antecedent)
        if antecedent and antecedent.is_noun and ancestor is not pronoun.head:
            members = get_partitive_object(antecedent) or antecedent
            return members if members.is_noun and (pronoun.word in ("it", "them") or is_animate(members)) else None
    return None


def _can_corefer(pronoun: str, noun: Node) -> bool:
    if pronoun in ("it", "its"):
        return is_kind_of(noun.name, "animal") if pronoun == "it" else not is_kind_of(noun.name, "person")
    if pronoun in ("her", "she") and is_kind_of(noun.name, "man", "boy", "father"):
        return False
    if pronoun in ("his", "he") and is_kind_of(noun.name, "woman", "girl", "mother"):
        return False
    is_plural = noun.word != noun.name or bool(noun.get_children("conj"))
    return is_animate(noun) and (pronoun not in ("they", "their") or is_plural)
