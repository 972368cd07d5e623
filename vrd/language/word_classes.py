"""Closed classes of English words that the extractors and readers share."""


def parse_word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


COPULAS = parse_word_set("is are was were be been being am 's 're 'm")
DETERMINERS = parse_word_set(
    "a an the this that these those some another each every his her its their my your our no any"
)

# Prepositions that can denote a visible relation.
SPATIAL_PREPOSITIONS = parse_word_set(
    """aboard about above across against along alongside amid amidst among amongst around astride at atop away back
    before behind below beneath beside between beyond by close down from in inside into near nearby next of off on onto
    opposite out outside over past round through throughout to toward towards under underneath up upon with within"""
)
PREPOSITIONS = SPATIAL_PREPOSITIONS | parse_word_set("after as during for like since than till until without")
# Nouns that are part of a preposition in "on the ... of".
RELATIONAL_NOUNS = parse_word_set(
    "front top side sides back middle edge bottom left right end center centre rear midst"
)
# Nouns that only quantify or frame the head noun in "a ... of".
PARTITIVE_NOUNS = parse_word_set(
    """group bunch couple pair lot number herd flock crowd pile stack row line set piece slice bit patch part section
    portion collection variety assortment array cluster series team pack trio bundle bouquet chunk heap mass handful
    kind sort type body area one two three four five six some many several each all both most few dozen half plenty
    close-up closeup view shot image photo photograph scene strip clump tuft layer sheet stretch expanse band gang troop
    party knot swarm litter load mound roll loaf lump scrap rest any either none"""
)

PERSON_PRONOUNS = parse_word_set(
    "i me my you your he him his she her we us our they their thou thee thy someone somebody everyone everybody"
)
NONSPECIFIC_WORDS = parse_word_set(
    """it its them this that these those one ones other others another each both all some any what which who whom whose
    something anything everything nothing none nobody anyone anybody thing things itself himself herself myself
    yourself themselves ourselves mine yours hers theirs ours there here two three four five six many few several"""
)
HONORIFICS = parse_word_set(
    """mr. mrs. ms. dr. mme. mlle. capt. col. rev. prof. mr mrs dr miss sir lady lord madame madam monsieur aunt uncle
    captain colonel prince princess count countess king queen don master father mother doctor"""
)
# Often sentence-initial, so that capitalization does not indicate a proper noun.
FUNCTION_WORDS = parse_word_set(
    """and but or nor so yet then now when while where why how if though although because as for after before since
    until till not no yes oh ah well still thus however perhaps presently suddenly meanwhile just only even once again
    do does did is are was were have has had will would shall should can could may might must let come look"""
)
CLOSED_CLASS_WORDS = DETERMINERS | FUNCTION_WORDS | PERSON_PRONOUNS | PREPOSITIONS | NONSPECIFIC_WORDS
