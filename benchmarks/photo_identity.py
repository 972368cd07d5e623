"""How often an edited photo without EXIF keeps its id, and how often another photo takes it.

    python -m benchmarks.photo_identity DATA

DATA holds `everyday/`. The thresholds were chosen on its validation split; the first photos of its test split are used.
"""

import argparse
import random
from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import ImageDraw, ImageEnhance
from PIL.Image import Image

from vrd.cli.table_output import print_markdown
from vrd.scene import SceneGraph
from vrd.services.photo_files import create_resolver, read_version
from vrd.settings import Settings
from vrd.store import Store
from vrd.store.scenes.reading import count_photos
from vrd.store.scenes.writing import StoredPhoto, store_predictions
from vrd.vision.datasets import read_dataset
from vrd.vision.images.photos import open_photo

PHOTO_COUNT = 40
RANDOM = random.Random(0)


def choose_box(image: Image, low: float, high: float) -> tuple[float, float, float, float]:
    width, height = (side * RANDOM.uniform(low, high) for side in image.size)
    left, top = RANDOM.uniform(0, image.width - width), RANDOM.uniform(0, image.height - height)
    return left, top, left + width, top + height


def paint_rectangle(image: Image) -> Image:
    ImageDraw.Draw(image := image.copy()).rectangle(choose_box(image, 0.3, 0.3), "red")
    return image


EDITS: dict[str, Callable[[Image], Image]] = {
    "Brightened by 50%, at half the size": lambda image: ImageEnhance.Brightness(image.reduce(2)).enhance(1.5),
    "Rotated by 90°": lambda image: image.rotate(90, expand=True),
    "Straightened by 3°": lambda image: image.rotate(3),
    "9% painted over": paint_rectangle,
    "Cropped to 50-95% of each side": lambda image: image.crop(choose_box(image, 0.5, 0.95)),
}


def count_matches(before: Sequence[Image], after: Sequence[Image], name_pattern: str) -> int:
    """Store `before`, replace the files by `after` under `name_pattern`, and count those that take a stored id."""
    with TemporaryDirectory() as directory, Store(Settings(Path(directory, "workspace"))) as store:
        for images, pattern in [(before, "{}.jpg"), (after, name_pattern)]:
            for file in list(Path(directory).glob("*.jpg")):
                file.unlink()
            photos = []
            for index, image in enumerate(images):
                image.save(path := f"{directory}/{pattern.format(index)}")
                version = read_version(path)
                assert version
                photos.append(
                    StoredPhoto(version.digest, path, SceneGraph(path, *image.size), thumbnail=version.thumbnail)
                )
            store_predictions(store, "model", photos, resolver=create_resolver())
        return len(before) + len(after) - count_photos(store)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    dataset = read_dataset(parser.parse_args().data / "everyday")
    files = list(filter(None, map(dataset.find_photo, dataset.split("test"))))[: 2 * PHOTO_COUNT]
    images = list(map(open_photo, files))
    originals = images[:PHOTO_COUNT]
    cases = {name: list(map(edit, originals)) for name, edit in EDITS.items()} | {"Another photo": images[PHOTO_COUNT:]}
    rows = [
        [name, *(str(count_matches(originals, changed, pattern)) for pattern in ("{}.jpg", "renamed {}.jpg"))]
        for name, changed in cases.items()
    ]
    print_markdown([f"Of {PHOTO_COUNT} files", "Same name", "Renamed"], rows, "Files that take a stored id")


if __name__ == "__main__":
    main()
