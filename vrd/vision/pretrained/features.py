"""Region features: a backbone's feature map pooled over boxes, with both steps cached on disk."""

import hashlib
import logging
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor, nn
from tqdm import tqdm

from vrd.errors import VrdError
from vrd.vision.images.photos import compute_photo_id, open_photo
from vrd.vision.pretrained.backbones import Backbone
from vrd.vision.pretrained.cache_files import load_array, save_array
from vrd.vision.pretrained.device import autocast_bfloat16
from vrd.vision.pretrained.thread_pool import map_photos

Pooling = Literal["mean", "roi_align", "roi_pool"]
REGION_SIDE = 7

log = logging.getLogger(__name__)


def pool_mean(feature_map: Tensor, boxes: Tensor) -> Tensor:
    """(boxes, channels): the mean of the cells of `feature_map`, weighted by their overlap with the box."""

    def compute_coverage(start: Tensor, end: Tensor, cell_count: int) -> Tensor:
        edges = torch.arange(cell_count + 1, device=feature_map.device) / cell_count
        return (torch.minimum(end[:, None], edges[1:]) - torch.maximum(start[:, None], edges[:-1])).clamp(min=0)

    rows = compute_coverage(boxes[:, 1], boxes[:, 3], feature_map.shape[1])
    columns = compute_coverage(boxes[:, 0], boxes[:, 2], feature_map.shape[2])
    weights = (rows[:, :, None] * columns[:, None, :]).flatten(1)
    return (weights / weights.sum(1, keepdim=True).clamp(min=1e-12)) @ feature_map.flatten(1).T


class FeatureExtractor(nn.Module):
    """Computes feature maps, and pools them over boxes that are normalized to [0, 1]."""

    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        self.backbone = backbone

    def compute_feature_maps(self, photos: Sequence[Image.Image]) -> Tensor:
        """(photos, channels, rows, columns), in float16 like the cache, so that cached and new features are equal."""
        with autocast_bfloat16(self.backbone.mean.device):
            feature_maps: Tensor = self.backbone(photos)
        return feature_maps if feature_maps.requires_grad else feature_maps.half()

    def compute_feature_arrays(self, photos: Sequence[Image.Image]) -> NDArray[np.float16]:
        """`compute_feature_maps` for prediction: in NumPy, without gradients."""
        with torch.no_grad():
            return self.compute_feature_maps(photos).cpu().contiguous().numpy()

    def pool_regions(self, feature_map: Tensor, boxes: Tensor, pooling: Pooling) -> Tensor:
        """(boxes, features); `roi_align` keeps a 7 x 7 map per box, flattened."""
        device = self.backbone.mean.device
        feature_map, boxes = feature_map.to(device, torch.float32), boxes.to(device)
        if pooling == "mean":
            return pool_mean(feature_map, boxes)
        from torchvision.ops import roi_align, roi_pool  # takes seconds to import

        rois = boxes * boxes.new_tensor([feature_map.shape[2], feature_map.shape[1]] * 2)
        maps: Tensor
        if pooling == "roi_align":
            maps = roi_align(feature_map[None], [rois], REGION_SIDE, sampling_ratio=2, aligned=True)
            return maps.flatten(1)
        # roi_pool treats the end coordinate as inclusive.
        maps = roi_pool(feature_map[None], [rois - rois.new_tensor([0, 0, 1, 1])], REGION_SIDE)
        if (layers := self.backbone.region_layers) is None:
            return maps.mean((2, 3))
        with autocast_bfloat16(device):
            features: Tensor = layers(maps.flatten(1))
        return features.float()

    def get_feature_width(self, pooling: Pooling) -> int:
        """The number of features per region."""
        feature_map = torch.zeros(self.backbone.feature_map_shape)
        return self.pool_regions(feature_map, torch.tensor([[0.0, 0, 1, 1]]), pooling).shape[1]


class FeatureCache:
    """A frozen backbone's features, one file per tensor, keyed by the photo's content and the boxes.

    A missing or corrupt file is recomputed on access. Several processes may share the directory.
    """

    def __init__(self, directory: Path, extractor: FeatureExtractor) -> None:
        self.extractor = extractor
        self.directory = directory / extractor.backbone.compute_fingerprint()
        self.photo_ids: dict[Path, str] = {}

    def add_photos(self, photos: Sequence[Path], region_bytes: int = 0) -> None:
        """Compute the missing feature maps. `region_bytes` is the additional disk space that region features need."""
        self.photo_ids = {photo: compute_photo_id(photo) for photo in dict.fromkeys(photos)}
        distinct = {name: photo for photo, name in self.photo_ids.items()}
        missing = [photo for photo in distinct.values() if not self._get_path(photo).exists()]
        if not missing:
            return
        size = 2 * int(np.prod(self.extractor.backbone.feature_map_shape)) * len(missing)
        size += region_bytes * len(missing) // len(self.photo_ids)
        log.info("Caching the features of %d photos in %s: %d MB", len(missing), self.directory, 1 + size // 10**6)
        self.directory.mkdir(parents=True, exist_ok=True)
        if size > (free := shutil.disk_usage(self.directory).free):
            raise VrdError(f"the feature cache needs {size / 1e9:.1f} GB, and {self.directory} has {free / 1e9:.1f} GB")
        feature_maps = map_photos(self._compute_feature_maps, missing)
        for _ in tqdm(feature_maps, "Features", len(missing), unit="photo", disable=None):
            pass

    def get_feature_map(self, photo: Path) -> Tensor:
        """The feature map of a photo that was passed to `add_photos`."""
        if (feature_map := load_array(self._get_path(photo))) is None:
            # In the thread pool, for identical rounding.
            (feature_map,) = map_photos(self._compute_feature_maps, [photo])
        return torch.from_numpy(feature_map)

    def get_region_features(self, photo: Path, boxes: Tensor, pooling: Pooling, persist: bool) -> Tensor:
        """The region features of a photo that was passed to `add_photos`; `persist` writes them to the cache."""
        file = self._get_path(photo, f"-{pooling}-{hashlib.sha256(boxes.numpy().tobytes()).hexdigest()[:16]}")
        if (cached := load_array(file)) is not None:
            return torch.from_numpy(cached)
        with torch.no_grad():
            features = self.extractor.pool_regions(self.get_feature_map(photo), boxes, pooling).half().cpu()
        if persist:
            save_array(features.numpy(), file)
        return features

    def _compute_feature_maps(self, photos: Sequence[Path]) -> NDArray[np.float16]:
        images = [open_photo(photo, reduced=True) for photo in photos]
        feature_maps = self.extractor.compute_feature_arrays(images)
        for photo, feature_map in zip(photos, feature_maps, strict=True):
            if compute_photo_id(photo) != self.photo_ids[photo]:
                raise VrdError(f"{photo} changed while it was in use; run the command again")
            save_array(feature_map, self._get_path(photo))
        return feature_maps

    def _get_path(self, photo: Path, suffix: str = "") -> Path:
        name = self.photo_ids[photo]
        return self.directory / name[:2] / f"{name}{suffix}.npy"
