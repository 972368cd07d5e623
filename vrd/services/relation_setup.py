"""Configuring a model for prediction: its prior, and the predicates that it chooses from."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal, get_args

from vrd.bridge.priors import read_text_counts
from vrd.errors import VrdError
from vrd.io.predicate_lists import read_predicates
from vrd.services.held_out import read_held_out_keys
from vrd.store import Store
from vrd.vision.inference.relations import RelationPredictor
from vrd.vision.model.saved_model import SavedModel

PriorSource = Literal["model", "kb"]


def create_relation_predictor(
    store: Store,
    model: SavedModel,
    prior_source: PriorSource = "model",
    corpora: Sequence[str] = (),
    predicates: Path | Sequence[str] | None = None,
    min_score: float | None = None,
) -> RelationPredictor:
    """`prior_source="kb"` reads the knowledge base, or only `corpora`. `predicates` is a list or a file."""
    if prior_source not in get_args(PriorSource):
        raise VrdError(f"the prior source must be one of {', '.join(get_args(PriorSource))}, not '{prior_source}'")
    if corpora and prior_source != "kb":
        raise VrdError("--corpus chooses text from the knowledge base, so it needs --prior-source kb")
    phrases = None if predicates is None else read_predicates(predicates)
    text = read_text_counts(store, corpora, read_held_out_keys(store)) if prior_source == "kb" else None
    return RelationPredictor(model, phrases, min_score, text)
