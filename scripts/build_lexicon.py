"""Rebuild the lexicon from WordNet 3.0: `python scripts/build_lexicon.py /usr/share/wordnet` (Debian: wordnet-base)."""

import gzip
import re
import sys
import tomllib
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

LEXICON = Path(__file__).parent.parent / "vrd" / "language" / "lexicon"
CORRECTIONS = tomllib.loads(Path(__file__).with_name("lexicon_corrections.toml").read_text(encoding="utf-8"))
# WordNet's lexicographer files: animal, artifact, body, food, object, person, plant, substance.
PHYSICAL_FILES = {5, 6, 8, 13, 17, 18, 20, 27}
# Top concepts, attribute, cognition, feeling, motive, possession, quantity, relation, state, time.
ABSTRACT_FILES = {3, 7, 9, 12, 16, 21, 23, 24, 26, 28}
ACTION_FILES = {29, 34, 35, 38}  # body, consumption, contact, motion
PROPER_FILES = {6, 10, 14, 15, 17, 28}  # artifact, communication, group, location, object, time
TOO_BROAD = {"organism", "whole", "object", "causal agent", "artifact", "instrumentality", "thing", "matter", "entity"}
PLAIN_WORDS = re.compile(r"[a-z]+(-[a-z]+)*( [a-z]+)?")


class Synset(NamedTuple):
    file: int
    words: list[str]
    parents: list[str]
    named: bool


def read_rows(path: Path) -> Iterator[list[str]]:
    lines = path.read_text(encoding="utf-8").splitlines()
    return ([field.replace("_", " ") for field in line.split()] for line in lines if not line.startswith(" "))


def read_synsets(directory: Path) -> dict[str, Synset]:
    synsets = {}
    for row in read_rows(directory / "data.noun"):
        words = row[4 : 4 + 2 * int(row[3], 16) : 2]
        parents = [row[index + 1] for index in range(row.index("|")) if row[index] == "@"]
        # WordNet files these two with its top concepts.
        file = {"person": 18, "animal": 5}.get(words[0], int(row[1])) if row[1] == "03" else int(row[1])
        synsets[row[0]] = Synset(file, words, parents, "@i" in row)
    return synsets


def read_sense_counts(directory: Path, part_of_speech: str) -> dict[str, Counter[int]]:
    """How often each sense of each word occurs in WordNet's tagged corpus."""
    sense_counts: dict[str, Counter[int]] = defaultdict(Counter)
    for key, sense, count in read_rows(directory / "cntlist.rev"):
        word, _, code = key.partition("%")
        if code[0] == part_of_speech:
            sense_counts[word][int(sense)] += int(count)
    return sense_counts


def build_nouns(directory: Path) -> Iterator[tuple[str, ...]]:
    synsets, sense_counts = read_synsets(directory), read_sense_counts(directory, "1")
    default_senses, visibility = {}, {}
    for word, _, count, *rest in read_rows(directory / "index.noun"):
        senses = {number: key for number, key in enumerate(rest[-int(count) :], 1) if word in synsets[key].words}
        physical = [number for number, key in senses.items() if synsets[key].file in PHYSICAL_FILES]
        if not senses or not PLAIN_WORDS.fullmatch(word):
            continue
        if " " in word and (not physical or word.split()[0] in CORRECTIONS["mere_adjectives"].split()):
            continue
        default_senses[word] = senses[CORRECTIONS["senses"].get(word) or (physical or list(senses))[0]]
        weights = {number: sense_counts[word][number] + 1 / number for number in senses}
        share = sum(weights[number] for number in physical) / sum(weights.values())
        visibility[word] = (
            2 if share >= 0.5 else 1 if physical or synsets[default_senses[word]].file not in ABSTRACT_FILES else 0
        )
    for level, name in enumerate(["abstract", "sometimes_visible", "visible"]):
        visibility |= dict.fromkeys(CORRECTIONS[name].split(), level)
    for word, known in CORRECTIONS["missing"].items():
        default_senses[word], visibility[word] = default_senses[known], 2

    def iterate_hypernyms(key: str, steps: int = 0) -> Iterator[tuple[int, str]]:
        if (name := synsets[key].words[0]) not in TOO_BROAD:
            if default_senses.get(name) == key:
                yield steps, name
            for parent in synsets[key].parents:
                yield from iterate_hypernyms(parent, steps + 1)

    for word, level in visibility.items():
        found = iterate_hypernyms(default_senses[word]) if level and word in default_senses else []
        longest = {name: steps for steps, name in sorted(found) if name != word}
        yield word, str(level), ",".join(sorted(longest, key=longest.__getitem__))


def build_plurals(directory: Path) -> Iterator[tuple[str, ...]]:
    return ((row[0], row[1]) for row in read_rows(directory / "noun.exc") if row[0].isalpha())


def build_verbs(directory: Path) -> Iterator[tuple[str, ...]]:
    """Every form of every verb; a form that two verbs share goes to the commoner one."""
    sense_counts, irregular = read_sense_counts(directory, "2"), defaultdict(list)
    for form, verb, *_ in read_rows(directory / "verb.exc"):
        irregular[verb].append(form)
    verbs = [row[0] for row in read_rows(directory / "index.verb") if row[0].isalpha()] + CORRECTIONS["verbs"].split()
    lemmas = {}
    for verb in sorted(verbs, key=lambda verb: sense_counts[verb].total()):
        stem = verb.removesuffix("e")
        forms = [verb, verb + "s", verb + "es", *irregular[verb]]
        if re.search("[^aeiou]y$", verb):
            forms += [verb[:-1] + "ies", verb[:-1] + "ied"]
        if verb + verb[-1] + "ing" not in irregular[verb] or len(verb) > 4:  # "staring" is no form of "star"
            forms += [stem + "ed", (verb if verb.endswith(("ee", "oe", "be")) else stem) + "ing", stem + "ing"]
        lemmas |= dict.fromkeys(filter(str.isalpha, forms), verb)
    lemmas |= CORRECTIONS["verb_forms"]
    yield from (lemmas | {verb: verb for verb in lemmas.values()}).items()


def build_proper_nouns(directory: Path) -> Iterator[tuple[str, ...]]:
    """Given names, and the names of places, times, languages and gods, which are no people."""
    given: Counter[str] = Counter()
    others = set()
    for synset in read_synsets(directory).values():
        names = [word.lower().split() for word in synset.words if word.istitle() and word.replace(" ", "").isalpha()]
        if synset.file == 18:
            given.update({name[0] for name in names if name[1:] and synset.named})
        elif synset.file in PROPER_FILES:
            others.update(name[0] for name in names if not name[1:])
    common = {word for word, sense_counts in read_sense_counts(directory, "1").items() if sense_counts.total() > 3}
    names = {name for name, people in given.items() if people > 2 and name not in common}
    names |= set(CORRECTIONS["given_names"].split())
    yield from ((name, "given name") for name in names)
    yield from ((name, "other") for name in (others | set(CORRECTIONS["not_people"].split())) - names)


def build_visible_verbs(directory: Path) -> Iterator[tuple[str, ...]]:
    """Verbs whose first sense is of contact, motion, eating or the body."""
    files = {row[0]: int(row[1]) for row in read_rows(directory / "data.verb")}
    verbs = {row[0] for row in read_rows(directory / "index.verb") if files[row[-int(row[2])]] in ACTION_FILES}
    verbs = (verbs | set(CORRECTIONS["visible_verbs"].split())) - set(CORRECTIONS["invisible_verbs"].split())
    return ((verb, "") for verb in verbs if verb.isalpha())


def build_idioms(_: Path) -> Iterator[tuple[str, ...]]:
    for noun, predicates in CORRECTIONS["idioms"].items():
        yield from ((f"{predicate.strip()} {noun}", "") for predicate in predicates.split(","))


def main(directory: Path) -> None:
    for build_table in [build_nouns, build_plurals, build_verbs, build_proper_nouns, build_visible_verbs, build_idioms]:
        name = build_table.__name__.removeprefix("build_")
        text = "".join("\t".join(row) + "\n" for row in sorted(build_table(directory)))
        (LEXICON / f"{name}.tsv.gz").write_bytes(gzip.compress(text.encode(), mtime=0))
    header = (directory / "data.noun").read_text(encoding="utf-8").splitlines()[:29]
    notice = "".join(re.sub(r"^\s*\d+ ", "", line).rstrip() + "\n" for line in header)
    (LEXICON / "LICENSE").write_text("The tables in this folder are derived from WordNet 3.0.\n\n" + notice)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
