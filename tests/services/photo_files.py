"""Generated photos, and a model without a backbone, for tests of what `vrd predict` stores."""

from pathlib import Path

import numpy as np
from PIL import Image
from PIL.ExifTags import IFD, Base

from vrd.io.scene_files import write_graphs
from vrd.scene import SceneGraph

SMALL_MODEL = Path(__file__).parents[1] / "formats/0.1/dsr"
OTHER_MODEL = SMALL_MODEL.with_name("ronnie")


def create_image(seed):
    cells = np.random.default_rng(seed).integers(30, 200, (9, 12, 3), np.uint8)
    return Image.fromarray(cells).resize((160, 120), Image.Resampling.BICUBIC)


def save_image(image, path, taken=None):
    exif = Image.Exif()
    if taken:
        exif.get_ifd(IFD.Exif)[Base.DateTimeOriginal] = taken
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    image.save(path, exif=exif.tobytes())
    return Path(path)


def write_boxes(file, paths, labels=("cup", "book"), scores=None):
    """The same two boxes for each of `paths`."""
    boxes = [[40, 20, 80, 60], [30, 60, 100, 90]]
    write_graphs([SceneGraph(str(path), 160, 120, labels, boxes, scores) for path in paths], file)
    return Path(file)
