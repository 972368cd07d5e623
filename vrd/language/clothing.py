"""The rule that "in a coat" means "wear a coat", shared by extraction and search."""

from vrd.language.names import is_kind_of

WEAR_PARAPHRASES = frozenset(["in", "dress in", "have on"])
CLOTHING_CATEGORIES = ("clothing", "helmet", "spectacles")


def is_wear_paraphrase(predicate: str) -> bool:
    """Whether the normalized `predicate` means "wear" when its object is clothing."""
    return predicate in WEAR_PARAPHRASES


def is_clothing(concept: str) -> bool:
    """Whether the normalized `concept` is one of CLOTHING_CATEGORIES, or a hyponym of one."""
    return is_kind_of(concept, *CLOTHING_CATEGORIES)
