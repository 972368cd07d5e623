"""spaCy's dependency parses as mutable trees, which the rules traverse and repair."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING

from vrd.errors import VrdError
from vrd.language.lexicon import load_word_list
from vrd.language.names import Visibility, get_visibility, is_noun, lemmatize_verb, normalize_concept
from vrd.language.word_classes import CLOSED_CLASS_WORDS, DETERMINERS
from vrd.runtime import conda

if TYPE_CHECKING:
    from spacy.language import Language

PIPELINE, PIPELINE_VERSION = "en_core_web_md", "3.8.0"
INSERTED_INDEX = -1
ADVERBS = frozenset(["together", "high", "alone", "outdoors", "indoors", "upside", "fast", "very", "right", "side"])


@dataclass(eq=False, slots=True)
class Node:
    """A lower-case word of a clause, with its Penn Treebank tag and its dependency label."""

    index: int
    word: str
    tag: str
    dependency: str
    clause: list[Node] = field(repr=False)
    head: Node | None = field(default=None, repr=False)
    children: list[Node] = field(default_factory=list, repr=False)

    @property
    def name(self) -> str:
        return normalize_concept(self.word)

    @property
    def lemma(self) -> str:
        return lemmatize_verb(self.word)

    @property
    def is_verb(self) -> bool:
        return self.tag.startswith("VB")

    @property
    def is_noun(self) -> bool:
        return self.tag.startswith("NN")

    def get_children(self, *dependencies: str) -> list[Node]:
        return [child for child in self.children if child.dependency in dependencies]

    def walk_to_root(self) -> Iterator[Node]:
        """Yield this node and then its ancestors."""
        node: Node | None = self
        while node:
            yield node
            node = node.head

    def get_relative_word(self, offset: int) -> str:
        index = self.index + offset
        return self.clause[index].word if 0 <= index < len(self.clause) else ""

    def set_head(self, head: Node | None, dependency: str) -> None:
        if self.head:
            self.head.children.remove(self)
        self.head, self.dependency = head, dependency
        if head:
            head.children = sorted([*head.children, self], key=lambda child: child.index)


@cache
def load_pipeline() -> Language:
    """Load spaCy's English tagger and parser, downloading them on first use."""
    import spacy
    from thinc.api import use_ops

    prefix = conda.install_packages(f"spacy-model-{PIPELINE}={PIPELINE_VERSION}", dependencies=False)
    model_directory = prefix / "site-packages" / PIPELINE / f"{PIPELINE}-{PIPELINE_VERSION}"
    try:
        with use_ops("numpy", use_blis=False):  # NumPy's own matrix product is about twice as fast
            return spacy.load(model_directory, exclude=["ner", "lemmatizer", "attribute_ruler", "senter"])
    except (OSError, ValueError, EOFError) as error:
        raise VrdError(f"spaCy's model is damaged; delete {prefix} to download it again") from error


def parse_clauses(clauses: Sequence[list[str]]) -> list[list[Node]]:
    """Parse each of `clauses` into one node per word."""
    indexed_words = [_insert_articles(words) for words in clauses]
    parses = _run_parser([[word for _, word in words] for words in indexed_words])
    return [_build_nodes(words, parsed) for words, parsed in zip(indexed_words, parses, strict=True)]


def _run_parser(clauses: Sequence[list[str]]) -> list[list[tuple[str, str, int]]]:
    """The (tag, dependency label, head index) of each word."""
    from spacy.tokens import Doc

    pipeline = load_pipeline()
    with pipeline.memory_zone():
        docs = (Doc(pipeline.vocab, words, sent_starts=[True, *[False] * (len(words) - 1)]) for words in clauses)
        return [[(token.tag_, token.dep_, token.head.i) for token in doc] for doc in pipeline.pipe(docs, batch_size=64)]


def _insert_articles(words: list[str]) -> list[tuple[int, str]]:
    """(index, word) pairs with omitted articles inserted, or "man riding horse" is parsed as one compound noun."""
    lower_words = [word.lower() for word in words]
    indexed_words = []
    for index, word in enumerate(lower_words):
        if word.isalpha() and word not in CLOSED_CLASS_WORDS and _lacks_article(words, lower_words, index):
            indexed_words.append((INSERTED_INDEX, "the"))
        indexed_words.append((index, word if words[index].isupper() and len(word) > 1 else words[index]))
    return indexed_words


def _lacks_article(words: list[str], lower_words: list[str], index: int) -> bool:
    word = lower_words[index]
    if index == 0:
        is_verb = lemmatize_verb(word) != word and not word.endswith("s") and not is_noun(word)
        may_be_noun = words[0].islower() or _is_common_noun(word)
        return may_be_noun and not is_verb and DETERMINERS.isdisjoint(lower_words[1:2])
    if words[index] != word:
        return False
    if lower_words[index - 1] in ("on", "in", "with", "under", "behind", "has"):
        return word.endswith("ing") and is_noun(word) and DETERMINERS.isdisjoint(lower_words[index + 1 : index + 2])
    follows_subject = index > 1 and _is_participle(lower_words[index - 1]) and _is_common_noun(lower_words[index - 2])
    return follows_subject and not word.endswith(("ly", "ing")) and word not in ADVERBS


def _is_participle(word: str) -> bool:
    return word.endswith("ing") and lemmatize_verb(word) != word and get_visibility(word) is not Visibility.USUALLY


def _is_common_noun(word: str) -> bool:
    is_given_name = load_word_list("proper_nouns").get(word) == "given name"
    return word not in CLOSED_CLASS_WORDS and is_noun(normalize_concept(word)) and not is_given_name


def _build_nodes(words: list[tuple[int, str]], parsed: list[tuple[str, str, int]]) -> list[Node]:
    clause: list[Node] = []
    nodes = [
        Node(index, word.lower(), tag, dependency, clause)
        for (index, word), (tag, dependency, _) in zip(words, parsed, strict=True)
    ]
    clause += [node for node in nodes if node.index != INSERTED_INDEX]
    for node, (_, _, head) in zip(nodes, parsed, strict=True):
        if node.index != INSERTED_INDEX and nodes[head] is not node and nodes[head].index != INSERTED_INDEX:
            node.head = nodes[head]
            nodes[head].children.append(node)
    return clause
