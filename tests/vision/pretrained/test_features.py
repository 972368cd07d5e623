"""The feature cache is never stale after a change to photos, backbones or its own files."""

import os
import shutil
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from PIL import Image
from safetensors.torch import load_file, save_file

from tests.vision.hub import flip_bit
from vrd.errors import VrdError
from vrd.io import files
from vrd.vision.pretrained.backbones import Backbone
from vrd.vision.pretrained.features import FeatureCache, FeatureExtractor

BOXES = torch.tensor([[0, 0, 0.5, 0.5], [0.2, 0.2, 1, 1]])


@pytest.fixture
def photo(tmp_path):
    Image.new("RGB", (40, 40), "red").save(tmp_path / "photo.bmp")
    return tmp_path / "photo.bmp"


@pytest.fixture
def open_cache(tiny_settings, photo, tmp_path):
    def create_cache(directory="features", size=64, weights=tiny_settings["backbone_weights"]):
        cache = FeatureCache(
            tmp_path / directory, FeatureExtractor(Backbone(tiny_settings["backbone"], size, str(weights)))
        )
        cache.add_photos([photo])
        return cache

    return create_cache


def test_a_changed_photo_weight_or_size_invalidates_the_cache(open_cache, photo, tiny_settings, tmp_path):
    weights = shutil.copy(tiny_settings["backbone_weights"], tmp_path / "own.safetensors")
    seen = []

    def assert_recomputed(size=64):
        cached, fresh = (
            open_cache(name, size, weights).get_region_features(photo, BOXES, "mean", True)
            for name in ("a", f"{len(seen)}")
        )
        assert cached.tolist() == fresh.tolist() not in seen
        seen.append(cached.tolist())

    assert_recomputed()
    before = photo.stat()
    Image.radial_gradient("L").resize((40, 40)).convert("RGB").save(photo)
    os.utime(photo, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert photo.stat().st_size == before.st_size
    assert_recomputed()
    tensors = {name: tensor.clone() for name, tensor in load_file(weights).items()}
    tensors["stages.3.downsample.1.weight"].view(-1)[1] += 100
    save_file(tensors, weights)
    assert_recomputed()
    assert_recomputed(96)


@pytest.mark.parametrize(
    "damage", [flip_bit, lambda file: os.truncate(file, 140), lambda file: os.truncate(file, 0), os.remove]
)
def test_a_corrupt_file_is_recomputed(damage, open_cache, photo, tmp_path):
    cache = open_cache()
    expected = cache.get_region_features(photo, BOXES, "mean", True)
    files = {file: file.read_bytes() for file in (tmp_path / "features").rglob("*.npy")}
    for file in files:
        damage(file)
    assert torch.equal(cache.get_region_features(photo, BOXES, "mean", True), expected)
    assert len(files) == 2 and {file: file.read_bytes() for file in files} == files


def test_a_photo_that_changes_during_a_run_is_not_cached_under_its_old_id(open_cache, photo, tmp_path):
    cache = open_cache()
    shutil.rmtree(tmp_path / "features")
    Image.new("RGB", (41, 40), "blue").save(photo)
    with pytest.raises(VrdError, match="changed while it was in use"):
        cache.get_feature_map(photo)
    assert not list(tmp_path.rglob("*.npy"))


def test_two_writers_share_a_cache(open_cache, stacks_directory, tmp_path):
    files = sorted(stacks_directory.glob("images/val-*"))

    def fill_cache(cache: FeatureCache):
        cache.add_photos(files)
        return [cache.get_region_features(file, BOXES, "mean", True).tolist() for file in files]

    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(fill_cache, [open_cache(), open_cache()])
    assert first == second == fill_cache(open_cache("alone")) and not list(tmp_path.rglob(".vrd-draft-*"))


def test_training_reads_each_photo_once_for_its_id(train_model, stacks_directory, tmp_path, monkeypatch):
    hashed, digest = Counter(), files.compute_file_digest
    monkeypatch.setattr(files, "compute_file_digest", lambda path: hashed.update([path]) or digest(path))
    dataset = shutil.copytree(stacks_directory, tmp_path / "copy")
    train_model(data=dataset, cache_directory=tmp_path / "features", epochs=1, members=1, image_size=32)
    # The backbone's file is hashed too, unless an earlier test has cached its digest.
    assert [count for path, count in hashed.items() if path.is_relative_to(dataset)] == [1] * 92
