"""The predicates and corpora of text that a model was not trained on."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from vrd.vision.model.counts import Counts
from vrd.vision.model.saved_model import SavedModel

if TYPE_CHECKING:
    from vrd.vision.model.relation_model import RelationModel

NEW_PREDICATES_PER_CORPUS, MIN_NEW_MENTIONS = 500, 2


def find_new_predicates(text: Mapping[str, Counts], model: SavedModel | RelationModel) -> list[str]:
    """The predicates that a corpus of `text` mentions more often than the model's corpus of the same name."""
    predicates = []
    for name, counts in text.items():
        added_counts = counts.count_predicates()
        if name in model.priors:
            added_counts -= model.priors[name].counts.count_predicates()
        most_common = added_counts.most_common(NEW_PREDICATES_PER_CORPUS)
        predicates += [word for word, count in most_common if count >= MIN_NEW_MENTIONS]
    return predicates


def select_added_corpora(text: Mapping[str, Counts], base: RelationModel) -> dict[str, Counts]:
    """The corpora of `text` that `base` lacks, keyed by their names in a model fine-tuned from it.

    A corpus replaces an earlier added corpus of the same name. The original corpora are kept, because the text
    estimator's weights depend on them.
    """
    original_names = base.priors.keys() - base.card.added_corpora
    digests = {prior.counts.digest for prior in base.priors.values()}
    return {
        f"{name} (kb)" if name in original_names else name: counts
        for name, counts in text.items()
        if counts.digest not in digests
    }
