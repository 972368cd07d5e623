"""Extracting triplets without a store, and training the neural extractor.

`vrd --help` imports this module for its option types, so each function imports its own dependencies.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path

from vrd.kb.extraction.options import ExtractionMethod, Extractor, KeepMode
from vrd.kb.triplets import Mention

__all__ = ["ExtractionMethod", "Extractor", "KeepMode", "Mention"]

EPOCHS = 14
TEXT_SHARE = 0.2


def extract_triplets(
    paths: Sequence[Path],
    *,
    extractor: str | None = None,
    keep: str = ExtractionMethod.keep,
    column: str | None = None,
    kind: str | None = None,
    model: str | Path | None = None,
    workers: int | None = None,
) -> Iterator[Mention]:
    """Stream the triplets in `paths`. An invalid file raises `VrdError` after the triplets of all other files."""
    from vrd.kb.extract import extract_mentions
    from vrd.kb.pipeline import Pipeline

    method = ExtractionMethod.from_arguments(extractor, keep, model, column, kind)
    return extract_mentions(Pipeline(method, workers), paths)


def train_extractor(
    factual: Path, texts: Sequence[Path], output_file: Path, *, epochs: int, share: float, base: Path | None, seed: int
) -> None:
    """Train on the `factual` CSV and on the rules' triplets in `texts`. `base` is an extractor to fine-tune."""
    from vrd.kb.extraction.neural import training
    from vrd.vision.pretrained.device import preserve_random_state

    with preserve_random_state():
        training.train_extractor(factual, texts, output_file, training.Schedule(epochs, share, seed, base))
