"""The expressions that negate a statement, and the kind of scope that each has."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from typing import NamedTuple

from vrd.language.names import ARTICLES, is_kind_of, normalize_concept
from vrd.language.word_classes import COPULAS, DETERMINERS, PREPOSITIONS, parse_word_set

MAX_CUE_WORDS = 12
AUXILIARIES = COPULAS | parse_word_set(
    "do does did has have had 've 'd 'll will would shall should can could may might must"
)
# Contractions that `split_words` leaves whole ("cant", "ISNT"), or that were typed with a space ("isn t").
CONTRACTIONS = """cant wont isnt arent wasnt werent dont doesnt didnt hasnt havent hadnt couldnt wouldnt shouldnt
    isn aren wasn weren doesn didn hasn hadn couldn wouldn shouldn"""


class Scope(Enum):
    """What a cue negates."""

    VERB_PHRASE = auto()  # "is not riding a horse"
    NOUN_PHRASE = auto()  # "with no hat"
    COMPLEMENT = auto()  # either of those, by the next word: "without a hat", "without wearing a hat"
    CLAUSE = auto()  # "it is not true that a man rides a horse"
    PROHIBITION = auto()  # a verb phrase, or else the subject: "riding a horse is forbidden"


class Cue(NamedTuple):
    """A negating expression: the index of its first word, and of the first word after it."""

    start: int
    end: int
    scope: Scope


ING_NOUNS = "building|ceiling|railing|clothing|awning|morning|evening|icing|topping|frosting|wing|ring|string|\\w*thing"
GERUND = rf"(?=(?:\w+ly |ever )?(?!(?:{ING_NOUNS}) )\w+ing )"
SIGN = r'(?:[\w-]+ ){1,3}?(?:" )?(?:signs?|zones?) '
THAT = r"(?:that |(?=(?:an?|the) ))"
PERMITTED = "(?:allowed|permitted|recommended|advised|advisable|acceptable|tolerated|possible|legal|safe) "
NOT = f"not n't cannot never {CONTRACTIONS}"
PRE_VERB_WORDS = (AUXILIARIES - COPULAS) | parse_word_set("to please he she they i we you")
FORBID = "forbid forbids forbade forbidding prohibit prohibits prohibiting ban bans banning disallow disallows"
FORBIDDEN = "forbidden prohibited banned barred disallowed discouraged outlawed"
PREVENT = """prevent prevents prevented preventing stop stops stopped stopping keep keeps kept keeping bar bars block
    blocks blocked blocking discourage discourages dissuade dissuades dissuaded deter deters deterred restrain
    restrains restrained save saves saved"""
FAIL = """fail fails failed failing refuse refuses refused refusing decline declines declined declining forget forgets
    forgot forgotten forgetting neglect neglects neglected neglecting omit omits omitted cease ceases ceased"""
AVOID = """avoid avoids avoided avoiding deny denies denied denying resist resists resisted resisting quit quits cease
    ceases ceased skip skips skipped"""
STOP = "stop stops stopped"

# (first words, pattern for the following words, scope). The first match applies; a scope of None is no negation.
CUE_PATTERNS: list[tuple[str, str, Scope | None]] = [
    (
        NOT,
        r"(?:only|just|merely|simply|far|unlike|long (?:after|before|ago)|to mention|help(?: but)?|but|until) ",
        None,
    ),
    ("not no", rf"(?!\w+ing (?:an?|the) ){SIGN}(?!that |of )", None),
    (
        NOT,
        rf"(?:ever |once )?(?:(?:{'|'.join(FAIL.split())}|hesitate) to |(?:stop|stops|stopped|resist) {GERUND})",
        None,
    ),
    ("no", r"(?:[\W\d]|doubt |matter |sooner |wonder |(?:more|less|\w+er) than )", None),
    ("without", r"(?:a )?doubt ", None),
    ("wont", r"(?:to |\W)", None),
    ("nothing none nobody", r"(?:but|except|other than) ", None),
    (NOT, rf"(?:true|the case|think|believe) {THAT}", Scope.CLAUSE),
    ("no", r"(?:evidence|proof|sign|indication) that ", Scope.CLAUSE),
    ("false untrue deny denies denied", r"that ", Scope.CLAUSE),
    (NOT, rf"(?:be )?{PERMITTED}", Scope.PROHIBITION),
    (
        f"{FORBIDDEN} illegal impossible avoided",
        rf"(?=\W|$|(?:{'|'.join(sorted(PREPOSITIONS))}|here|and|because) )",
        Scope.PROHIBITION,
    ),
    ("no", r"(?:longer|more(?= \w+ing )|means|way|time|point|circumstances?|account) ", Scope.VERB_PHRASE),
    ("no", r"(?:intention|plans?|need|wish) (?:of|to) ", Scope.VERB_PHRASE),
    ("no neither nor", "", Scope.COMPLEMENT),
    ("none nobody nothing noone no-one", "", Scope.NOUN_PHRASE),
    (NOT, "(?:, ever )?", Scope.VERB_PHRASE),
    ("nowhere", "(?=near |on |in |to be )", Scope.VERB_PHRASE),
    ("hardly scarcely", r"(?=any|a single )", Scope.NOUN_PHRASE),
    ("hardly scarcely", "ever ", Scope.VERB_PHRASE),
    ("without sans minus lack lacks lacked lacking", "", Scope.COMPLEMENT),
    ("except excluding", "(?:for )?(?!that |when )", Scope.NOUN_PHRASE),
    ("instead devoid free", "of ", Scope.COMPLEMENT),
    ("rather", "than ", Scope.COMPLEMENT),
    ("opposed", "to ", Scope.COMPLEMENT),
    ("missing", r"(?=(?:an?|his|her|its|their) )", Scope.NOUN_PHRASE),
    (f"{FAIL} unable unwilling unsafe yet failure refusal", "to ", Scope.VERB_PHRASE),
    ("too", r"\w+ (?:for (?:\w+ ){1,3}?)?to (?!an? |the )", Scope.VERB_PHRASE),
    ("incapable", "of ", Scope.VERB_PHRASE),
    ("against", "the (?:rules|law) to ", Scope.VERB_PHRASE),
    (
        "almost nearly",
        "(?=(?:fell|hit|struck|dropped|caught|tripped|slipped|knocked|crashed|collided) )",
        Scope.VERB_PHRASE,
    ),
    ("used", "to ", Scope.VERB_PHRASE),
    ("refrain refrains refrained refraining abstain abstains abstained abstaining desist", "from ", Scope.VERB_PHRASE),
    ("warn warns warned advise advises advised caution cautions decide decides decided", "against ", Scope.VERB_PHRASE),
    ("give gives gave given", rf"up {GERUND}", Scope.VERB_PHRASE),
    (f"{AVOID} {FORBID} prevent prevents", GERUND, Scope.VERB_PHRASE),
    (STOP, rf"{GERUND}(?!\w+ to )", Scope.VERB_PHRASE),
    (f"{PREVENT} {FORBID} {FORBIDDEN}", rf"(?:[\w'-]+ ){{0,6}}?from {GERUND}", Scope.VERB_PHRASE),
    (f"{FORBID} forbidden", r"(?:[\w'-]+ ){1,4}?to ", Scope.VERB_PHRASE),
    (FORBID, "(?!with |on |of |in )", Scope.NOUN_PHRASE),
]
PATTERNS_BY_WORD = defaultdict(list)
for first_words, pattern, pattern_scope in CUE_PATTERNS:
    for first_word in first_words.split():
        PATTERNS_BY_WORD[first_word].append((re.compile(pattern), pattern_scope))
CUE_FIRST_WORDS = frozenset(PATTERNS_BY_WORD)


def find_cues(words: Sequence[str]) -> Iterator[Cue]:
    """The cues among lower-case `words`."""
    end = 0
    for start, word in enumerate(words):
        if start < end or word not in CUE_FIRST_WORDS:
            continue
        following = " ".join(words[start + 1 : start + MAX_CUE_WORDS]) + " "
        for pattern, scope in PATTERNS_BY_WORD[word]:
            if (match := pattern.match(following)) and not _is_modifier(words, start, match[0]):
                end = start + 1 + match[0].count(" ")
                if scope:
                    yield Cue(start, end, _resolve_scope(words, start, end, scope))
                break


def _is_modifier(words: Sequence[str], index: int, matched: str) -> bool:
    """Whether the cue's word is part of a noun phrase: "a no parking sign", "a bus stop", "a knife used to cut"."""
    previous = words[index - 1] if index else ""
    if words[index] == "used" or (words[index] in STOP.split() and not matched):
        is_verb = previous in PRE_VERB_WORDS or not index
        return not (is_verb or is_kind_of(normalize_concept(previous), "person", "animal"))
    return previous in ARTICLES and words[index] not in ("failure", "refusal")


def _resolve_scope(words: Sequence[str], start: int, end: int, scope: Scope) -> Scope:
    """The scope of the cue `words[start:end]` in its context."""
    previous, following = words[start - 1] if start else "", words[end] if end < len(words) else ""
    if scope is Scope.PROHIBITION or not following:
        return scope
    is_initial = not previous.isalpha() or previous in ("and", "but", "at", "under", "on", "by", "in")
    if following in AUXILIARIES and not following.startswith("be") and scope is not Scope.NOUN_PHRASE:
        is_inverted = is_initial or words[start] == "nor"  # "nor does the girl hold a kite"
        return Scope.CLAUSE if is_inverted and words[start] != "not" else Scope.VERB_PHRASE
    is_bare_not = words[start] == "not" and end == start + 1 and previous not in AUXILIARIES
    if is_bare_not and following in {*DETERMINERS, "one"}:
        return Scope.NOUN_PHRASE  # "a cat, not a dog"
    if scope is not Scope.COMPLEMENT:
        return scope
    is_verbal = re.match(GERUND, " ".join([*words[end : end + 2], ""])) or following in PREPOSITIONS - {"of"}
    return Scope.VERB_PHRASE if is_verbal else Scope.NOUN_PHRASE
