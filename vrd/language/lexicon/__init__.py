"""Word lists that `scripts/build_lexicon.py` derives from WordNet."""

import gzip
from functools import cache
from importlib.resources import files


@cache
def load_word_list(name: str) -> dict[str, str]:
    """Map the first column of `name`.tsv.gz to the rest of its line."""
    text = gzip.decompress((files(__name__) / f"{name}.tsv.gz").read_bytes()).decode()
    return dict(line.split("\t", 1) for line in text.splitlines())
