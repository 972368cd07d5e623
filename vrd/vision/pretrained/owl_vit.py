"""OWL-ViT (Minderer et al. 2022): its image tower, which needs no PyTorch on a CPU, and its text tower."""

import hashlib
import logging
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from vrd.errors import VrdError
from vrd.io.files import compute_file_digest
from vrd.settings import get_cache_directory
from vrd.vision.pretrained.cache_files import ensure_cached_file, load_array, save_array
from vrd.vision.pretrained.downloads import WEIGHTS_FILE
from vrd.vision.pretrained.loading_errors import wrap_loading_errors
from vrd.vision.pretrained.onnx_sessions import OnnxSession
from vrd.vision.pretrained.sources import OWL_VIT_PIN, TOKENIZER_PATTERNS, Pin, find_pretrained
from vrd.vision.pretrained.thread_pool import has_cuda

OWL_VIT = OWL_VIT_PIN.name
PATCH_SIDE, TEXT_WIDTH = 32, 512
PROMPTS = ("{}", "a photo of a {}", "a photo of the {}")

type FeatureMapFunction = Callable[[Sequence[Image.Image]], NDArray[np.float16]]

log = logging.getLogger(__name__)


class ImageTower:
    """The frozen image tower: int8 in ONNX Runtime, or with CUDA the transformers model. Instances are thread-safe."""

    fingerprint: str
    """Equal for towers that compute equal feature maps."""

    def __init__(self, image_size: int, pin: Pin | None = None) -> None:
        if image_size % PATCH_SIDE:
            raise VrdError(f"the image_size of {OWL_VIT} must be a multiple of {PATCH_SIDE}, not {image_size}")
        self.image_size, self.pin = image_size, pin or OWL_VIT_PIN
        self._session: OnnxSession | None = None
        self._lock = threading.Lock()
        with wrap_loading_errors("backbone", OWL_VIT):
            if has_cuda():
                find_pretrained(OWL_VIT, self.pin)  # Download now: a worker thread cannot be interrupted.
                self.fingerprint = f"{self.pin.checksum}-{image_size}"
            else:
                file = get_converted_path(image_size, self.pin)
                self.fingerprint, self._session = ensure_cached_file(file, self._convert_weights), OnnxSession(file)

    def __call__(self, photos: Sequence[Image.Image]) -> NDArray[np.float16]:
        """(photos, 768, rows, columns). RGB `photos` are resized to a square without cropping."""
        if not self._session:
            with self._lock:
                compute_feature_maps = self._float_tower
            return compute_feature_maps(photos)
        size, side = self.image_size, self.image_size // PATCH_SIDE
        squares = (np.asarray(photo.resize((size, size), Image.Resampling.BICUBIC)) for photo in photos)
        tokens = np.array([self._session({"pixels": square})[0] for square in squares], np.float16)
        return np.ascontiguousarray(tokens.mT).reshape(len(photos), -1, side, side)

    @cached_property
    def _float_tower(self) -> FeatureMapFunction:
        from vrd.vision.pretrained.backbones import Backbone
        from vrd.vision.pretrained.device import select_device
        from vrd.vision.pretrained.features import FeatureExtractor

        backbone = Backbone(OWL_VIT, self.image_size, pin=self.pin, trainable=True)
        return FeatureExtractor(backbone).to(select_device()).compute_feature_arrays

    def _convert_weights(self) -> bytes:
        from vrd.vision.pretrained.owl_vit_conversion import build_image_tower

        directory = find_pretrained(OWL_VIT, self.pin).path
        log.info("Converting %s to int8 in %s", OWL_VIT, get_cache_directory())
        return build_image_tower(directory / WEIGHTS_FILE, self.image_size)


def get_converted_path(image_size: int, pin: Pin = OWL_VIT_PIN) -> Path:
    """The cache path of the int8 tower. Its name depends on the weights and on the source code of the conversion."""
    converter_digest = compute_file_digest(Path(__file__).with_name("owl_vit_conversion.py"))
    return get_cache_directory() / f"owlvit-int8-{image_size}-{pin.checksum[:8]}-{converter_digest[:8]}.onnx"


def encode_classes(classes: Sequence[Sequence[str]]) -> NDArray[np.float32]:
    """(classes, 512) unit vectors: the mean text embedding of each class's names in each of `PROMPTS`.

    Vectors are cached on disk, and only a class that is not cached needs PyTorch.
    """
    load_encoder = cache(_load_text_encoder)
    vectors = np.zeros((len(classes), TEXT_WIDTH), np.float32)
    for index, names in enumerate(classes):
        key = hashlib.sha256(repr((OWL_VIT_PIN.checksum, PROMPTS, list(names))).encode()).hexdigest()
        file = get_cache_directory() / "owlvit-classes" / f"{key[:32]}.npy"
        if (vector := load_array(file)) is None:
            vector = load_encoder()(names)
            with suppress(OSError):  # The cache may be read-only.
                save_array(vector, file)
        vectors[index] = vector
    return vectors


def _load_text_encoder() -> Callable[[Sequence[str]], NDArray[np.float32]]:
    import torch
    from torch.nn.functional import normalize

    from vrd.vision.pretrained.device import load_from_hub

    with wrap_loading_errors("text encoder", OWL_VIT):
        directory = find_pretrained(OWL_VIT, required_patterns=TOKENIZER_PATTERNS).path
        tokenizer, model = load_from_hub("AutoTokenizer", directory), load_from_hub("AutoModel", directory)

    @torch.no_grad()
    def encode_names(names: Sequence[str]) -> NDArray[np.float32]:
        prompts = [prompt.format(name) for name in names for prompt in PROMPTS]
        tokens = tokenizer(prompts, padding=True, return_tensors="pt", verbose=False)
        if tokens["input_ids"].shape[1] > model.config.text_config.max_position_embeddings:
            raise VrdError(f"the label '{max(names, key=len)}' is too long for {OWL_VIT}; use a few words")
        embeddings = model.text_projection(model.text_model(**tokens).pooler_output)
        return normalize(normalize(embeddings).mean(0), dim=0).numpy()

    return encode_names
