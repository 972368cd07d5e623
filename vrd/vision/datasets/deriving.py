"""Dataset subsets with filtered and normalized vocabularies, like VG-200 and VG-Min100 of Visual Genome."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from pathlib import Path

import numpy as np

from vrd.errors import VrdError
from vrd.io.name_lists import read_names
from vrd.scene import SceneGraph, normalize_name
from vrd.vision.datasets.aliases import read_aliases
from vrd.vision.datasets.dataset import Dataset
from vrd.vision.datasets.table import GraphTable

# Standard stop word lists include prepositions, which are most of the predicates.
STOP_WORDS = {"a", "an", "the", "is", "are", "was", "were", "be", "been", "being", "its", "his", "her", "their"}


@dataclass(frozen=True)
class Selection:
    """Selects a dataset's labels or predicates. Names are cleaned, then merged by alias, then counted."""

    top: int | None = None
    min_count: int = 1
    aliases: Path | None = None
    """An alias file, such as lines of `name,alias,alias`."""
    listed: Path | None = None
    """A file with the only names to keep, one on each line."""
    clean: bool = False
    """Put names in lower case, and remove non-letters and `STOP_WORDS`."""

    def build_name_mapping(self, names: Iterable[str] | Counter[str]) -> dict[str, str]:
        """Map each selected one of `names` to its new name, in descending order of frequency."""
        counts, aliases = Counter(names), read_aliases(self.aliases, self._clean_name)
        renamed = {name: aliases.get(self._get_match_key(name), self._clean_name(name)) for name in counts}
        totals: Counter[str] = Counter()
        for name, count in counts.items():
            totals[renamed[name]] += count
        eligible = [name for name, count in totals.items() if name and count >= self.min_count]
        if self.listed:
            allowed_names = {self._get_match_key(normalize_name("name", name)) for name in read_names(self.listed)}
            eligible = [name for name in eligible if self._get_match_key(name) in allowed_names]
        ranks = {name: n for n, name in enumerate(sorted(eligible, key=lambda name: (-totals[name], name))[: self.top])}
        return dict(sorted((item for item in renamed.items() if item[1] in ranks), key=lambda item: ranks[item[1]]))

    def _clean_name(self, name: str) -> str:
        if not self.clean:
            return name
        words = re.findall(r"[^\W\d_]+", re.sub("['\u2019]s?", "", name.lower()))
        return " ".join(word for word in words if word not in STOP_WORDS)

    def _get_match_key(self, name: str) -> str:
        return self._clean_name(name).casefold()


def derive_dataset(source: Dataset, labels: Selection, predicates: Selection) -> Dataset:
    """Keep the selected objects and the selected relations between them.

    Every image stays in its split, so a model trained on one subset can be tested on another.
    """
    graphs = source.get_graphs()
    new_labels = labels.build_name_mapping(graphs.count_labels())
    new_predicates = predicates.build_name_mapping(graphs.count_predicates())
    subset = replace(source, labels=[], predicates=[], problems=Counter(), examples={})
    subset.extend_vocabularies(new_labels.values(), new_predicates.values())
    kept_graphs = GraphTable.from_graphs(_build_subgraph(graph, new_labels, new_predicates) for graph in graphs)
    boundaries = [0, *accumulate(map(len, source.splits.values()))]
    spans = zip(source.splits, pairwise(boundaries), strict=True)
    subset.splits = {name: kept_graphs[start:end] for name, (start, end) in spans}
    if not kept_graphs.count_relations().any():
        summary = f"{len(subset.labels):,} labels and {len(subset.predicates):,} predicates"
        raise VrdError(f"no relation of {source.name} is left with {summary}; select more, or lower --min-count")
    return subset


def _build_subgraph(graph: SceneGraph, labels: Mapping[str, str], predicates: Mapping[str, str]) -> SceneGraph:
    object_mask = np.array([label in labels for label in graph.labels], dtype=bool)
    predicate_mask = np.array([name in predicates for name in graph.predicates], dtype=bool)
    filtered_graph = graph.with_relations(predicate_mask & object_mask[graph.pairs].all(axis=1))
    return SceneGraph(
        graph.image,
        graph.width,
        graph.height,
        labels=[labels[label] for label in graph.labels if label in labels],
        boxes=graph.boxes[object_mask],
        pairs=(object_mask.cumsum() - 1)[filtered_graph.pairs],
        predicates=[predicates[name] for name in filtered_graph.predicates],
    )
