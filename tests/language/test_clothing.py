from vrd.language.clothing import is_clothing, is_wear_paraphrase


def test_clothing_includes_hyponyms_and_compounds():
    concepts = ["coat", "winter coat", "helmet", "spectacles", "lake", "horse", ""]
    assert list(filter(is_clothing, concepts)) == ["coat", "winter coat", "helmet", "spectacles"]


def test_only_paraphrases_of_wear_match():
    predicates = ["in", "dress in", "have on", "on", "sit in", "have", ""]
    assert list(filter(is_wear_paraphrase, predicates)) == ["in", "dress in", "have on"]
