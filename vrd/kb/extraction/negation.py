"""Negation scope detection. It uses only tokens and links, so it is the same for every extractor."""

from collections.abc import Iterator, Sequence

from vrd.kb.extraction.negation_cues import AUXILIARIES, CUE_FIRST_WORDS, Cue, Scope, find_cues
from vrd.kb.triplets import NO_FLAGS, Link, TripletFlag
from vrd.language.names import lemmatize_verb
from vrd.language.word_classes import DETERMINERS, PREPOSITIONS, parse_word_set

MAX_NOUN_PHRASE_WORDS = 6
CLAUSE_BOUNDARIES = parse_word_set(
    """. ; : ! ? " ( ) -- - but yet while whilst whereas because although though when whenever where as since until
    till unless if after before then instead except despite"""
)
NOUN_PHRASE_BOUNDARIES = CLAUSE_BOUNDARIES | parse_word_set(", and i he she we they")
RELATIVE_PRONOUNS = parse_word_set("who whom whose which that")
DEFINITE_DETERMINERS = parse_word_set("the this that these those his her its their my your our")
# A verb after one of these depends on the verb before it: "does not want to ride", "was never seen riding".
VERB_CONNECTORS = parse_word_set("to and or nor from of")
CATENATIVE_VERBS = parse_word_set(
    "get see saw show picture go like enjoy try start begin keep dare catch find consider recommend suggest risk bother"
)
CAUSATIVE_VERBS = parse_word_set("let leave keep have make want allow permit put place")
ADVERBS = parse_word_set("ever even yet once always again still quite longer now anymore t")


def flag_negations(words: Sequence[str], links: Sequence[Link]) -> Sequence[Link]:
    """`links`, with TripletFlag.NEGATED set on exactly those in the scope of a negation."""
    lower_words = [word.lower() for word in words]
    negated: set[Link] = set()
    if not CUE_FIRST_WORDS.isdisjoint(lower_words):
        sentence = _Sentence([word.replace(" ", "_") for word in lower_words], links)
        negated = {link for cue in find_cues(sentence.words) for link in sentence.find_negated_links(cue)}
    if not negated and all(link.flags is NO_FLAGS for link in links):
        return links
    return [
        link._replace(flags=link.flags ^ TripletFlag.NEGATED)
        if (link in negated) != (TripletFlag.NEGATED in link.flags)
        else link
        for link in links
    ]


class _Sentence:
    """Lower-case words, with the nouns and verbs that the links identify among them."""

    def __init__(self, words: list[str], links: Sequence[Link]) -> None:
        self.words, self._links = words, links
        self._nouns = {index for link in links for index in (link.subject, link.object)}
        self._subject_by_verb = {link.verb: link.subject for link in links if link.verb is not None}

    def find_negated_links(self, cue: Cue) -> Iterator[Link]:
        if cue.scope is Scope.CLAUSE:
            yield from self._find_scope_links(range(cue.end, self._find_clause_end(cue.end)), keep_presupposed=False)
        elif cue.scope is Scope.PROHIBITION:
            yield from self._find_prohibited_links(cue)
        elif cue.scope is Scope.VERB_PHRASE or cue.end in self._subject_by_verb:
            yield from self._find_scope_links(self._find_verb_phrase(cue.end))
        else:
            yield from self._find_noun_links(cue)

    def _get_word(self, index: int) -> str:
        return self.words[index] if 0 <= index < len(self.words) else ""

    def _find_noun_links(self, cue: Cue) -> Iterator[Link]:
        nouns = self._find_nouns(cue)
        is_partitive = self._get_word(cue.end) == "of" or self.words[cue.start] in ("neither", "nor")
        for link in self._links:
            if link.verb == cue.start and link.plain_predicate not in ("have", "wear"):
                continue  # "the room lacks a window" is true as room / lack / window
            if link.object in nouns or (link.subject in nouns and not (is_partitive and self._is_presupposed(link))):
                yield link
        # A negated subject negates its verb phrase: "nobody put the cup on the table", whose verb may have no link.
        if self._get_word(cue.start - 1) in CLAUSE_BOUNDARIES | {"", ",", "and", "that"}:
            verbs = {link.verb for link in self._links if link.subject in nouns and link.verb is not None}
            verbs |= {index for index in nouns if lemmatize_verb(self.words[index]) in CAUSATIVE_VERBS}
            for verb in verbs - {link.verb for link in self._links if link.subject < cue.start}:
                if not any(link.verb == verb and is_partitive and self._is_presupposed(link) for link in self._links):
                    yield from self._find_scope_links(self._find_verb_phrase(verb))

    def _find_prohibited_links(self, cue: Cue) -> Iterator[Link]:
        start = cue.start
        while start and self.words[start - 1] not in CLAUSE_BOUNDARIES | {",", "that"}:
            start -= 1
        yield from self._find_scope_links(self._find_verb_phrase(cue.end))
        # "The man on the bench is not allowed to smoke" still has a man on a bench.
        has_subject = not AUXILIARIES.isdisjoint(self.words[start : cue.start])
        is_infinitive = self._get_word(cue.end) in ("to", "from")
        if has_subject and not is_infinitive and self.words[start] not in DEFINITE_DETERMINERS:
            yield from self._find_scope_links(range(start, cue.start), keep_presupposed=False)

    def _find_scope_links(self, scope: range, keep_presupposed: bool = True) -> Iterator[Link]:
        is_causative = self._has_causative(scope)
        for link in self._links:
            predicate = link.preposition[0] if link.verb is None and link.preposition else link.verb
            if predicate is None:  # a possessive is left to the extractor: "not wearing his hat", "not near his car"
                if link.object in scope and TripletFlag.NEGATED in link.flags:
                    yield link
            elif predicate in scope or (predicate < scope.start and link.object in scope):
                may_be_presupposed = keep_presupposed and link.subject in scope and not (is_causative and link.verb)
                if not (may_be_presupposed and self._is_presupposed(link)):
                    yield link

    def _has_causative(self, indices: range) -> bool:
        return any(lemmatize_verb(self.words[index]) in CAUSATIVE_VERBS for index in indices)

    def _is_presupposed(self, link: Link) -> bool:
        """Whether `link` only identifies a definite subject: "does not see the man in a hat"."""
        preceding_words = reversed(self.words[max(0, link.subject - 3) : link.subject])
        if next((word for word in preceding_words if word in DETERMINERS), None) not in DEFINITE_DETERMINERS:
            return False
        if link.verb is not None:
            is_participle = link.verb == link.subject + 1 and self.words[link.verb].endswith(("ing", "ed"))
            return is_participle or self._get_word(link.subject + 1) in RELATIVE_PRONOUNS
        prepositions = {self.words[index] for index in link.preposition}
        is_attribute = link.plain_predicate == "wear" or bool(prepositions & {"of", "with"})
        return is_attribute and link.preposition[:1] == (link.subject + 1,)

    def _find_nouns(self, cue: Cue) -> set[int]:
        """The heads of the noun phrase after `cue`, and of those that "or" joins to it."""
        nouns, start = {cue.start}, cue.end
        for index in range(cue.end, len(self.words)):
            word = self.words[index]
            if word in ("or", "nor") or (word == "," and self._is_in_disjunction(index)):
                start = index + 1
            elif self._ends_noun_phrase(index, start) or index - start >= MAX_NOUN_PHRASE_WORDS:
                break
            elif self._get_word(index + 1) != "'s" and word not in DETERMINERS:
                nouns.add(index)
        return nouns

    def _ends_noun_phrase(self, index: int, start: int) -> bool:
        word = self.words[index]
        if word in DETERMINERS:
            return index > start and self.words[index - 1] != "of"
        if word in ("of", "'s"):
            return False
        is_function_word = word in PREPOSITIONS or word in AUXILIARIES or word in RELATIVE_PRONOUNS
        return is_function_word or word in NOUN_PHRASE_BOUNDARIES or index in self._subject_by_verb

    def _is_in_disjunction(self, comma: int) -> bool:
        """Whether the comma at index `comma` is in a list such as "a hat, a coat or gloves"."""
        for index in range(comma + 1, min(len(self.words), comma + MAX_NOUN_PHRASE_WORDS + 1)):
            if self.words[index] in ("or", "nor"):
                return True
            if index in self._subject_by_verb or self.words[index] in PREPOSITIONS | CLAUSE_BOUNDARIES:
                break
        return False

    def _find_clause_end(self, start: int) -> int:
        for index in range(start, len(self.words)):
            word = self.words[index]
            is_conjunction = word in (",", "and") and not self._continues_phrase(index, start)
            if is_conjunction or word in CLAUSE_BOUNDARIES:
                return index
        return len(self.words)

    def _continues_phrase(self, conjunction: int, start: int) -> bool:
        """Whether the words after index `conjunction` belong to the phrase at `start`, and are no new statement."""
        if self._is_in_disjunction(conjunction):
            return True
        if conjunction + 1 in self._subject_by_verb:  # "did not stop and open the gate"
            verbs = (self.words[start], self.words[conjunction + 1])
            return self.words[conjunction] == "and" and all(lemmatize_verb(verb) == verb for verb in verbs)
        for index in range(conjunction + 1, len(self.words)):
            if index in self._nouns:  # "not wearing a red and white hat", "not wearing a hat and a coat"
                is_object = any(link.object == index and link.subject < conjunction for link in self._links)
                return is_object and index not in self._subject_by_verb.values()
            if self._ends_noun_phrase(index, conjunction + 1):
                break
        return False

    def _find_verb_phrase(self, start: int) -> range:
        """The indices of the verb phrase at `start`, which ends at the next independent verb."""
        if self._get_word(start) == "," and "," in self.words[start + 1 : start + 5]:  # "did not, however, ride"
            start = self.words.index(",", start + 1) + 1
        head = start
        while (word := self._get_word(head)) in ADVERBS or word in AUXILIARIES or word.endswith("ly"):
            head += 1
        end = self._find_clause_end(head)
        statement_starts = (index for index in range(head + 1, end) if self._starts_statement(index, start))
        return range(start, next(statement_starts, end))

    def _starts_statement(self, index: int, start: int) -> bool:
        word, previous = self.words[index], self.words[index - 1]
        if previous in VERB_CONNECTORS or previous in ("be", "been", "being"):
            return False
        if word in RELATIVE_PRONOUNS:
            return word != "that" or index - 1 in self._nouns
        if word in AUXILIARIES:
            return word not in ("be", "been", "being", "'s", "can")
        if (subject := self._subject_by_verb.get(index)) is None:
            return False
        if subject >= start:  # "does not let the dog sit on the sofa"
            is_complement = not word.endswith("s") and self._has_causative(range(start, subject))
            return not (is_complement or word.endswith("ing") or lemmatize_verb(word) == word)
        return not (lemmatize_verb(previous) in CATENATIVE_VERBS and index - 1 not in self._nouns)
