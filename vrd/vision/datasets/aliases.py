"""Label aliases: replacements for a user's labels, such as "safety vest" for "hi_vis"."""

import json
import logging
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from vrd.io.files import read_text
from vrd.io.name_lists import split_cells
from vrd.io.read_errors import translate_parse_errors
from vrd.scene import SceneGraph, normalize_name

Aliases = Mapping[str, str]
"""The replacement for each case-folded label."""

MAPPING_SEPARATOR = re.compile(r"\s*(?:->|=>|=|:)\s*")
# With one of these headers the replacement is the second column; in Visual Genome's format it is the first.
PAIR_HEADERS = {("label", "word"), ("from", "to"), ("old", "new")}

log = logging.getLogger(__name__)


def read_aliases(file: Path | None, normalize: Callable[[str], str] = str) -> dict[str, str]:
    """Parse lines of `label: word`, a JSON object, or Visual Genome's `word,label,label`. Empty if `file` is None."""
    if not file:
        return {}
    text = read_text(file)
    lines = [line for line in map(str.strip, text.splitlines()) if line.strip(",;") and not line.startswith("#")]
    with translate_parse_errors(file, "a list of aliases"):
        if text.lstrip().startswith("{"):
            return _parse_pairs(json.loads(text, object_pairs_hook=list), normalize)
        if lines and all(map(MAPPING_SEPARATOR.search, lines)):
            sides = (MAPPING_SEPARATOR.split(line.partition(" #")[0], maxsplit=1) for line in lines)
            return _parse_pairs(([side.strip("\"' ") for side in pair] for pair in sides), normalize)
        rows = [[normalize_name("alias", cell) for cell in row] for row in split_cells(lines, file)]
        if rows and tuple(map(str.casefold, rows[0])) in PAIR_HEADERS:
            return _parse_pairs((row for row in rows[1:] if row[1:]), normalize)
        return _parse_rows(rows, normalize)


def apply_aliases(graph: SceneGraph, aliases: Aliases) -> SceneGraph:
    return replace(graph, labels=map_labels(graph.labels, aliases)) if aliases else graph


def map_labels(labels: Iterable[str], aliases: Aliases) -> list[str]:
    return [aliases.get(label.casefold(), label) for label in labels]


def warn_if_unused(aliases: Aliases, labels: Collection[str]) -> None:
    """Warn if `aliases` changes none of `labels`, which usually means that its columns are swapped."""
    if aliases and map_labels(labels, aliases) == list(labels):
        log.warning("The aliases rename no label; write `your label: new word` on each line")


def _parse_pairs(pairs: Iterable[Sequence[str]], normalize: Callable[[str], str]) -> dict[str, str]:
    aliases: dict[str, str] = {}
    for left, right in pairs:
        label, replacement = normalize(normalize_name("label", left)).casefold(), normalize(normalize_name(left, right))
        if aliases.setdefault(label, replacement) != replacement:
            raise ValueError(f"'{left}' maps to both '{aliases[label]}' and '{replacement}'")
    return aliases


def _parse_rows(rows: Sequence[Sequence[str]], normalize: Callable[[str], str]) -> dict[str, str]:
    if all(len(row) < 2 for row in rows) or any(len(row) == 1 and MAPPING_SEPARATOR.search(row[0]) for row in rows):
        raise ValueError("write `label: word` on every line, or `word,label,label` on every line")
    aliases: dict[str, str] = {}
    for row in rows:
        if names := [name for name in map(normalize, row) if name]:
            # As in Xu et al. 2017, a row whose first name is an earlier row's alias is merged with that row.
            aliases |= dict.fromkeys(map(str.casefold, names), aliases.get(names[0].casefold(), names[0]))
    return aliases
