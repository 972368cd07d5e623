"""Reading the knowledge base's counts for a model's priors."""

import logging
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence

from vrd.errors import VrdError
from vrd.kb.counts import list_corpora, read_count_table
from vrd.scene import SceneGraph
from vrd.store import Store
from vrd.vision.model.counts import Counts
from vrd.vision.model.prior import DATASET, Prior

log = logging.getLogger(__name__)


def require_text(store: Store, selected_corpora: Sequence[str]) -> None:
    """Raise unless the knowledge base has a corpus, and each of `selected_corpora`."""
    available = list_corpora(store)
    if not available:
        raise VrdError(
            "the knowledge base is empty; fill it with `vrd kb ingest PATH` (books or captions), "
            "or choose another --prior-source"
        )
    if unknown := [name for name in selected_corpora if name not in available]:
        raise VrdError(f"the knowledge base has no corpus '{unknown[0]}'; it has: {', '.join(available)}")


def read_text_counts(
    store: Store, selected_corpora: Sequence[str] = (), held_out: Collection[str] = ()
) -> dict[str, Counts]:
    """Each corpus's counts, read in bulk, without the captions of the `held_out` images."""
    require_text(store, selected_corpora)
    if counts := Counts.split_by_corpus(read_count_table(store, selected_corpora or None, without_images=held_out)):
        return counts
    exception = " but those of validation and test images' captions" if held_out else ""
    raise VrdError(f"the knowledge base has no triplets{exception}; ingest other text")


def read_added_counts(store: Store, selected_corpora: Sequence[str], held_out: Collection[str]) -> dict[str, Counts]:
    """`read_text_counts` for fine-tuning, where the knowledge base may be empty or lack `selected_corpora`."""
    if counts := Counts.split_by_corpus(read_count_table(store, selected_corpora or None, without_images=held_out)):
        log.info("Fine-tuning with the base model's text and the knowledge base's: %s", ", ".join(counts))
    else:
        log.info("Fine-tuning with the base model's text alone: the knowledge base has no triplets to add")
    return counts


def log_prior_coverage(priors: Mapping[str, Prior], graphs: Iterable[SceneGraph]) -> None:
    """Log the fraction of the annotated label pairs that the text mentions."""
    pairs = Counter((s, o) for graph in graphs for s, _, o in graph.triplets())
    covered: dict[str, set[tuple[str, str]]] = {}
    for name, prior in priors.items():
        if name != DATASET:
            mentions = prior.count_pair_mentions(list(pairs))[:, 0].tolist()
            covered[name] = {pair for pair, count in zip(pairs, mentions, strict=True) if count}

    def format_coverage(subset: set[tuple[str, str]]) -> str:
        return f"{sum(pairs[pair] for pair in subset) / pairs.total():.1%}"

    if covered:
        per_corpus = ", ".join(f"{name} {format_coverage(subset)}" for name, subset in covered.items())
        total = format_coverage(set().union(*covered.values()))
        log.info("The text covers %s of the training pairs (%s); the rest back off to similar pairs", total, per_corpus)
