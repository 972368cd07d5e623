"""Normalization of concept names, predicate names and image keys, and lexicon look-ups."""

import re
import unicodedata
from enum import IntEnum
from functools import lru_cache
from urllib.parse import unquote

from vrd.language.lexicon import load_word_list
from vrd.language.word_classes import parse_word_set

VERSION = 1
"""Increment it when a normalized name changes, so that data stored under the old names is recomputed."""

WORD = re.compile(r"[^\W_]+(?:['&-][^\W_]+)*")
ARTICLES = parse_word_set("a an the")
PLURAL_SUFFIXES = [("men", "man"), ("s", ""), ("es", ""), ("ies", "y"), ("ves", "f")]
# Plural-only nouns. Lemmatizer output such as "sunglass" maps to the plural too.
PLURAL_ONLY_NOUNS = {
    **dict.fromkeys(["sunglass", "sunglasses"], "sunglasses"),
    **dict.fromkeys(["eyeglass", "eyeglasses"], "eyeglasses"),
    **{word: word for word in ["glasses", "spectacles", "graffiti", "tights", "breeches", "bellows", "tongs"]},
    **{
        form: word + "s"
        for word in parse_word_set("binocular clothe goggle jean overall pajama pant scissor short trouser")
        for form in [word, word + "s"]
    },
}
IRREGULAR_SINGULARS = {
    "people": "person",
    "bases": "base",
    "axes": "axe",
    "buses": "bus",
    "lenses": "lens",
    "data": "data",
}
# Also verb forms, but not lemmatized at the start of a predicate: "left of" is not "leave of".
VERB_HOMOGRAPHS = parse_word_set("left close down up near round next back out off past")
SPATIAL_WORDS = VERB_HOMOGRAPHS | parse_word_set(
    """about above across adjacent against along alongside among around at atop behind below beneath beside between
    beyond by for from in inside into of on onto outside over right through to toward towards under underneath upon
    with within"""
)

DATE = r"(?:19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])"
NUMBERED_STEM = re.compile(r"(?:COCO_[a-z]+\d+_)?0*(?P<id>\d+)")
COCO_STEM = re.compile(r"(?:COCO_[a-z]+\d+_)?0{6}\d{6}")
# An id, a secret of 10 hexadecimal digits and a size suffix. After a date or a short number, digits are a timestamp.
FLICKR_STEM = re.compile(rf"(?!(?:{DATE}|\d{{1,6}})_\d+$)(?P<id>[1-9]\d{{0,10}})_[0-9a-f]{{10}}(?:_(?:[a-z]|\dk))?")
LEGACY_STEM = re.compile(NUMBERED_STEM.pattern + r"(?:_[0-9a-f]{6,12}(?:_[a-z])?)?")
PUBLIC_ID = re.compile(rf"(?!{DATE}$)\d{{7,11}}")


class Visibility(IntEnum):
    """How often the referent of a noun can be seen in an image."""

    NEVER = 0
    SOMETIMES = 1
    USUALLY = 2


@lru_cache(maxsize=30_000)
def normalize_concept(label: str) -> str:
    """Lower-case `label` and singularize its last word: "Traffic_Lights" becomes "traffic light"."""
    words = _tokenize(label)
    if len(words) > 1 and words[0] in ARTICLES:
        del words[0]
    return " ".join([*words[:-1], _singularize(words[-1])]) if words else label.strip()


@lru_cache(maxsize=30_000)
def normalize_predicate(phrase: str) -> str:
    """Drop articles and "be", and lemmatize the verb: "is lying on the top of" becomes "lie on top of"."""
    words = [word for word in _tokenize(phrase) if word not in ARTICLES]
    while len(words) > 1 and lemmatize_verb(words[0]) == "be":
        del words[0]
    if words and words[0] not in VERB_HOMOGRAPHS:
        words[0] = lemmatize_verb(words[0])
    return " ".join(words) or phrase.strip()


def split_predicate(phrase: str) -> tuple[str, str]:
    """The normalized (verb, preposition), either possibly empty: "sitting on top of" gives ("sit", "on top of")."""
    name = normalize_predicate(phrase)
    first_word, _, rest = name.partition(" ")
    return ("", name) if first_word in SPATIAL_WORDS else (first_word, rest)


def lemmatize_verb(word: str) -> str:
    """The lemma of the lower-case `word` if it is a verb form, otherwise `word`."""
    return load_word_list("verbs").get(word, word)


@lru_cache(maxsize=30_000)
def get_hypernyms(name: str) -> tuple[str, ...]:
    """The hypernyms of the most common sense of `name`, nearest first: "puppy" gives "dog" before "animal"."""
    lexicon_entry = _find_lexicon_suffix(name)
    hypernyms = load_word_list("nouns").get(lexicon_entry, "").partition("\t")[2]
    return tuple(word for word in [lexicon_entry, *hypernyms.split(",")] if word and word != name)


def is_kind_of(name: str, *categories: str) -> bool:
    """Whether `name` is one of `categories`, or a hyponym of one."""
    return name in categories or any(category in categories for category in get_hypernyms(name))


def get_visibility(name: str) -> Visibility:
    """The visibility of the concept `name`; SOMETIMES if it is not in the lexicon."""
    return Visibility(int(load_word_list("nouns").get(_find_lexicon_suffix(name), "1")[0]))


def is_noun(name: str) -> bool:
    """Whether the lexicon has an entry for exactly `name`."""
    return name in load_word_list("nouns")


def compute_image_key(name_or_id: str | int) -> str:
    """The numeric id in a COCO, Flickr or Visual Genome image name or URL, otherwise the file's stem.

    Not idempotent: the key of `a.edit.jpg` is `a.edit`, which as a file name has the key `a`.
    """
    stem = _extract_stem(name_or_id)
    match = NUMBERED_STEM.fullmatch(stem) or FLICKR_STEM.fullmatch(stem)
    return match["id"] if match else stem


def compute_legacy_image_key(name_or_id: str | int) -> str:
    """The key in stores and model cards written by 0.1, where `20240506_181512.jpg` is `20240506`."""
    stem = _extract_stem(name_or_id)
    return match["id"] if (match := LEGACY_STEM.fullmatch(stem)) else stem


def is_coco_name(name: str) -> bool:
    """Whether `name` has the form of COCO's file names, which identifies a photo however short its id is."""
    return bool(COCO_STEM.fullmatch(_extract_stem(name)))


def is_public_id(key: str) -> bool:
    """Whether `key` can be a Flickr or Visual Genome id, and not a counter, a date or a timestamp in milliseconds."""
    return bool(PUBLIC_ID.fullmatch(key))


def _extract_stem(name_or_id: str | int) -> str:
    name = str(name_or_id).strip()
    if "://" in name:
        name = unquote(name.partition("?")[0])
    file_name = unicodedata.normalize("NFC", re.split(r"[/\\]", name)[-1])
    return re.sub(r"(\.[A-Za-z]{3,4})?(\.\d|#\d+)?$", "", file_name)


def _tokenize(text: str) -> list[str]:
    return WORD.findall(unicodedata.normalize("NFC", text).lower().replace("\N{RIGHT SINGLE QUOTATION MARK}", "'"))


def _singularize(word: str) -> str:
    if irregular := PLURAL_ONLY_NOUNS.get(word) or IRREGULAR_SINGULARS.get(word) or load_word_list("plurals").get(word):
        return irregular
    if word.endswith("ss") or len(word) < 3:
        return word
    candidates = [word.removesuffix(plural) + singular for plural, singular in PLURAL_SUFFIXES if word.endswith(plural)]
    if noun := next((form for form in [*candidates, word] if len(form) > 2 and is_noun(form)), None):
        return noun
    return word if word.endswith(("us", "is", "as", "'s")) else word.removesuffix("s")


def _find_lexicon_suffix(name: str) -> str:
    """The last two words of `name`, or else its last word, if in the lexicon; otherwise an empty string."""
    words = name.split()
    return next((suffix for suffix in [" ".join(words[-2:]), *words[-1:]] if is_noun(suffix)), "")
