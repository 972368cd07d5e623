"""Predicting the graph of an uploaded image. Neither the image nor the graph is stored."""

from contextlib import suppress
from io import BytesIO
from math import prod
from typing import NamedTuple

from vrd.errors import VrdError
from vrd.scene import SceneGraph
from vrd.services.current_predictor import CurrentPredictor
from vrd.services.photo_files import encode_jpeg
from vrd.vision.images.opening import open_image
from vrd.vision.images.photos import DECODE_ERRORS, PhotoFile, open_photo, read_photo_size

UPLOAD_NAME = "this file"
"""Substitutes for a path in error messages."""


class PixelLimitError(VrdError):
    """An uploaded image has more than `max_pixels` pixels."""


class UploadPrediction(NamedTuple):
    model: str
    graph: SceneGraph
    jpeg: bytes


def predict_upload(current: CurrentPredictor, content: bytes, *, max_pixels: int, max_side: int) -> UploadPrediction:
    """The graph of the image file `content`, and the upright image as a JPEG of at most `max_side` pixels a side."""
    _check_pixel_count(content, max_pixels)
    file = PhotoFile(UPLOAD_NAME, content, id="", taken=None)
    photo = open_photo(file, reduced=True)  # first, so that an invalid file does not load the model
    predictor = current.get_predictor()
    graph = predictor.predict_graph(photo, UPLOAD_NAME).resized(*read_photo_size(file))
    return UploadPrediction(predictor.model.card.name, graph, encode_jpeg(photo, photo.size, max_side))


def _check_pixel_count(content: bytes, max_pixels: int) -> None:
    """Reads only the header, since a small file can decode to a huge image. `open_photo` reports other errors."""
    with suppress(*DECODE_ERRORS), open_image(BytesIO(content)) as image:
        if prod(image.size) > max_pixels:
            raise PixelLimitError(
                f"the photo has more than {max_pixels / 1e6:g} megapixels; use `vrd predict PATH` for it"
            )
