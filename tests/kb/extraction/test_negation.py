"""Negated statements add no count, and true statements beside a negation do, with both extractors."""

import pytest

from vrd.kb.extraction.extractors import extract_batch
from vrd.kb.extraction.options import ExtractionMethod, Extractor, KeepMode
from vrd.kb.readers.allennlp import read_prediction
from vrd.kb.triplets import TextKind

# A sentence, the pairs of nouns that it negates, and those that it asserts.
CASES = [
    ("Avoid leaving the kettle on the stove.", "kettle/stove", ""),
    ("Please refrain from putting your feet on the seat.", "foot/seat", ""),
    ("Parking cars on the grass is strictly forbidden.", "car/grass", ""),
    ("Leaving bicycles on the sidewalk is not allowed.", "bicycle/sidewalk", ""),
    ("Children are prohibited from climbing the tree.", "child/tree", ""),
    ("Dont let the dog sit on the sofa.", "dog/sofa", ""),
    ("The horse refuses to pull the cart.", "horse/cart", ""),
    ("The dog fails to catch the frisbee.", "dog/frisbee", ""),
    ("The girl is too small to ride the horse.", "girl/horse", ""),
    ("A fence prevents the cows from eating the flowers.", "cow/flower fence/flower", ""),
    ("Neither the cat nor the dog is lying on the rug.", "cat/rug dog/rug", ""),
    ("The girl carries neither a bag nor an umbrella.", "girl/bag girl/umbrella", ""),
    ("The boy has no hat, nor does the girl wear a scarf.", "boy/hat girl/scarf", ""),
    ("None of the birds are sitting on the fence.", "bird/fence", ""),
    ("The farmer is no longer driving a tractor.", "farmer/tractor", ""),
    ("The man has stopped wearing a tie.", "man/tie", ""),
    ("The girl doesnt wear a hat.", "girl/hat", ""),
    ("THE GIRL ISN'T WEARING A HAT.", "girl/hat", ""),
    ("Nobody put the vase on the shelf.", "vase/shelf", ""),
    ("It is not true that the man is riding a horse.", "man/horse", ""),
    ("The man did not, however, ride the horse.", "man/horse", ""),
    ("A man rides a bicycle without wearing a helmet.", "man/helmet", "man/bicycle"),
    ("A man with no shirt is riding a horse.", "man/shirt", "man/horse"),
    ("A man who is not wearing a helmet rides a motorcycle.", "man/helmet", "man/motorcycle"),
    ("The man on the horse is not wearing a hat.", "man/hat", "man/horse"),
    ("The dog is not looking at the man in a red shirt.", "dog/man", "man/shirt"),
    ("Instead of riding the horse, the man drives a car.", "man/horse", "man/car"),
    ("The boy isnt wearing a hat and the girl holds a kite.", "boy/hat", "girl/kite"),
    ("A woman avoids a puddle while carrying a basket.", "", "woman/basket"),
    ("The No. 12 bus is parked on the street.", "", "bus/street"),
    ("The man not only wears a hat but also holds a cane.", "", "man/hat man/cane"),
    ("A no parking sign on a pole.", "", "sign/pole"),
    ("A man at a bus stop holding an umbrella.", "", "man/umbrella"),
    ("A woman stops to pet a dog.", "", "woman/dog"),
    ("The man on the bench is not allowed to smoke.", "", "man/bench"),
    ("A boy who is not smiling holds a kite.", "", "boy/kite"),
]


@pytest.mark.parametrize("extractor", Extractor)
@pytest.mark.parametrize(("text", "negated", "asserted"), CASES)
def test_only_the_negated_statement_is_flagged(extractor, text, negated, asserted):
    (triplets,) = extract_batch([text], TextKind.CAPTIONS, ExtractionMethod(extractor, KeepMode.ALL))
    counted, flagged = set(), set()
    for triplet in triplets:
        (flagged if triplet.flags else counted).add(f"{triplet.subject}/{triplet.object}")
    assert counted.isdisjoint(negated.split())
    assert counted.issuperset(asserted.split())
    assert asserted or not flagged.isdisjoint(negated.split())


def test_negation_applies_to_allennlp_output():
    words = ["The", "horse", "refuses", "to", "pull", "the", "cart"]
    tags = ["B-ARG0", "I-ARG0", "O", "O", "B-V", "B-ARG1", "I-ARG1"]
    (triplet,) = read_prediction({"words": words, "verbs": [{"tags": tags}]}).triplets
    assert (*triplet[:3], triplet.flags) == ("horse", "pull", "cart", "negated")
