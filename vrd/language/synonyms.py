"""Synonyms and everyday hypernyms of concepts. The lexicon does not distinguish the two, and knows one sense only."""

import tomllib
from functools import cache, lru_cache
from pathlib import Path

from vrd.language.names import get_hypernyms, normalize_concept


def parse_synonym_groups(groups: str) -> dict[str, str]:
    """Map each word of "a, b; c, d" to the first word of its group, except those first words."""
    lists = [[word.strip() for word in group.split(",")] for group in groups.split(";")]
    return {word: words[0] for words in lists for word in words[1:]}


NOUN_SYNONYMS = parse_synonym_groups(
    """bicycle, bike, cycle; motorcycle, motorbike; car, automobile, auto; airplane, plane, aeroplane; truck, lorry;
    television, tv; sofa, couch; phone, telephone, cellphone, cell phone, mobile phone, smartphone; person, human;
    child, kid, youngster; man, guy, gentleman; woman, lady; baby, infant; pants, trousers; glasses, eyeglasses,
    spectacles; street, road; sidewalk, pavement; ocean, sea; rock, stone; backpack, rucksack; handbag, purse;
    refrigerator, fridge; doughnut, donut; racket, racquet, tennis racket, tennis racquet; clothing, clothes;
    t-shirt, tshirt, tee; cyclist, bicyclist; ball, sports ball; stroller, pram; rabbit, bunny; tie, necktie;
    table, dining table; fire hydrant, hydrant; hair drier, hair dryer; suitcase, luggage; swimsuit, bathing suit;
    cabinet, cupboard; bathtub, tub; bucket, pail; stair, staircase; monitor, computer screen; trash can, bin"""
)
# These replace the lexicon's hypernyms, where those are scientific, missing or of another sense.
HYPERNYMS = {
    **dict.fromkeys(["boy", "girl", "baby", "toddler"], ("child", "person")),
    **dict.fromkeys(["helmet", "glasses", "sunglasses", "goggles"], ("clothing",)),
    **dict.fromkeys(["skirt", "belt", "glove", "headband", "life jacket", "footwear"], ("clothing",)),
    **dict.fromkeys(["boot", "sandal"], ("shoe", "footwear", "clothing")),
    **dict.fromkeys(["cap", "beanie"], ("hat", "headdress", "clothing")),
    **dict.fromkeys(["crowd", "couple", "team", "family"], ("person",)),
    **dict.fromkeys(["ocean", "lake", "river", "pond", "pool", "wave"], ("water",)),
    **dict.fromkeys(["skateboard", "surfboard", "snowboard"], ("board",)),
    **dict.fromkeys(["frisbee", "kite", "teddy bear", "balloon"], ("toy",)),
    **dict.fromkeys(["handbag", "suitcase"], ("bag",)),
    **dict.fromkeys(["cake", "hot dog", "pizza", "sandwich", "ice cream", "egg", "rice", "soup", "salad"], ("food",)),
    **dict.fromkeys(["broccoli", "carrot", "onion", "pepper", "corn"], ("vegetable", "food")),
    **dict.fromkeys(["lettuce", "mushroom", "pumpkin"], ("vegetable", "food")),
    **dict.fromkeys(["banana", "watermelon"], ("fruit", "food")),
    **dict.fromkeys(["bus", "train", "trailer", "stroller"], ("vehicle",)),
    **dict.fromkeys(["microwave", "oven", "refrigerator", "toaster", "stove", "grill"], ("appliance",)),
    **dict.fromkeys(["dishwasher", "blender", "coffee maker", "washing machine"], ("appliance",)),
    **dict.fromkeys(["printer", "speaker", "mouse"], ("device",)),
    **dict.fromkeys(["stop sign", "street sign", "poster"], ("sign",)),
    **dict.fromkeys(["shelf", "lamp"], ("furniture",)),
    "baseball glove": ("glove",),
    "beach": ("sand",),
    "hose": ("tube",),
    "jeans": ("pants", "clothing"),
    "musical instrument": ("instrument",),
    "shoe": ("footwear", "clothing"),
}


@cache
def read_everyday_nouns() -> dict[str, list[str]]:
    """Each everyday noun, in the file's order, with its own name first and then the other names that it covers."""
    groups = tomllib.loads(Path(__file__).with_name("everyday_nouns.toml").read_text(encoding="utf-8")).values()
    entries = [entry.strip().split("/") for group in groups for entry in group.split(",")]
    return {names[0]: names for names in entries}


def find_everyday_noun(label: str) -> str | None:
    """The everyday noun that `label` names in any case or number, or that covers it."""
    return _index_everyday_nouns().get(normalize_concept(label))


def is_known_name(concept: str) -> bool:
    return concept in NOUN_SYNONYMS or concept in _index_everyday_nouns()


def get_canonical_name(concept: str) -> str:
    """The name that the normalized `concept` shares with its synonyms."""
    return NOUN_SYNONYMS.get(concept, concept)


@lru_cache(maxsize=30_000)
def get_everyday_hypernyms(name: str) -> frozenset[str]:
    """The canonical hypernyms of the canonical `name`, including the everyday noun that covers it."""
    covering_noun = normalize_concept(find_everyday_noun(name) or name)
    hypernyms = set(map(get_canonical_name, [covering_noun, *(HYPERNYMS.get(name) or get_hypernyms(name))])) - {name}
    hypernyms.update(*(HYPERNYMS.get(hypernym, ()) for hypernym in list(hypernyms)))
    return frozenset(hypernyms - {"container"} if "vehicle" in hypernyms else hypernyms)


@cache
def _index_everyday_nouns() -> dict[str, str]:
    return {normalize_concept(name): noun for noun, names in read_everyday_nouns().items() for name in names}
