"""The photos that `vrd demo` uses."""

from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path

from vrd.vision.images.photos import find_photos

SAMPLE_PHOTO_DIRECTORY = Path(str(files("skimage") / "data"))


def select_demo_photos(paths: Sequence[Path]) -> Sequence[Path]:
    """`paths`, or two installed sample photos if it is empty. Raises `VrdError` for a path without a photo."""
    paths = paths or [
        SAMPLE_PHOTO_DIRECTORY / "coffee.png",
        Path(str(files("matplotlib") / "mpl-data/sample_data/grace_hopper.jpg")),
    ]
    find_photos(paths)
    return paths
