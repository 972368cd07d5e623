"""Pretrained networks from a hub that changes, fails or is unreachable."""

import hashlib
import json
import os
import shutil
import socket
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
import timm
import torch
import torchvision
from huggingface_hub import constants, file_download
from safetensors.torch import load_file, save_file

from tests.vision.hub import flip_bit, serve_hub, write_backbone, write_encoder
from vrd.errors import VrdError
from vrd.vision.model.relation_model import RelationModel
from vrd.vision.model.serialization import check_model, load_model
from vrd.vision.pretrained.backbones import Backbone
from vrd.vision.pretrained.sources import find_pretrained
from vrd.vision.pretrained.vectors import Vectors

TIMM = "timm/test_convnext.r160_in1k"
LOADERS = {
    "tiny/encoder": lambda: Vectors("tiny/encoder")(["cup"]),
    "tiny/backbone": lambda: Backbone("tiny/backbone", 32).compute_fingerprint(),
    TIMM: lambda: Backbone("timm/test_convnext", 64).compute_fingerprint(),
}


@pytest.fixture
def hub(tmp_path, monkeypatch):
    (tmp_path / "timm").mkdir()
    save_file(timm.create_model("test_convnext").state_dict(), tmp_path / "timm/model.safetensors")
    with serve_hub() as server:
        server.publish_repository(TIMM, tmp_path / "timm")
        # Sharded, and in float16, which transformers would keep by default.
        server.publish_repository(
            "tiny/encoder", write_encoder(tmp_path / "encoder", dtype=torch.half, max_shard_size="10KB")
        )
        server.publish_repository("tiny/backbone", write_backbone(tmp_path / "backbone", dtype=torch.half))
        server.cache = tmp_path / "cache"
        for name, value in {"ENDPOINT": server.url, "HF_HUB_CACHE": str(server.cache), "HF_HUB_OFFLINE": False}.items():
            monkeypatch.setattr(constants, name, value)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", server.url + "/{repo_id}/resolve/{revision}/{filename}"
        )
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(file_download, "time", SimpleNamespace(sleep=lambda _: None, time=time.time))
        yield server


def forbid_connections(monkeypatch):
    attempts = []
    monkeypatch.setattr(socket, "getaddrinfo", lambda *address, **_: attempts.append(address) or [])
    return attempts


@pytest.mark.parametrize("name", LOADERS)
def test_an_interrupted_download_fails_in_one_line_and_a_retry_fills_the_cache(name, hub, monkeypatch):
    hub.truncates_weights = True
    with pytest.raises(VrdError, match=r"^cannot load [^\n]+ its download was interrupted [^\n]+ again$"):
        LOADERS[name]()
    hub.truncates_weights = False
    first = LOADERS[name]()
    assert all(name in path for path in hub.requests)
    attempts = forbid_connections(monkeypatch)
    assert repr(LOADERS[name]()) == repr(first) and attempts == []


@pytest.mark.parametrize("variable", ["HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"])
def test_a_huge_timeout_does_not_fail_a_download(variable, hub, monkeypatch):
    monkeypatch.setattr(constants, variable, 1_500_000_000)
    assert (find_pretrained("tiny/backbone").path / "model.safetensors").is_file()
    assert getattr(constants, variable) == 1_500_000_000


def test_cached_default_networks_open_no_connection(monkeypatch):
    def load_default_networks():
        return Backbone("facebook/dinov2-small", 56).pin, Vectors("sentence-transformers/all-MiniLM-L6-v2")(["a"]).shape

    first, attempts = load_default_networks(), forbid_connections(monkeypatch)
    assert load_default_networks() == first and attempts == []


def test_an_unreachable_hub_is_reported_without_its_password_and_without_retries(hub, monkeypatch):
    monkeypatch.setattr(time, "sleep", pytest.fail)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setattr(constants, "ENDPOINT", f"http://me:secret@127.0.0.1:{closed.getsockname()[1]}")
        for load in LOADERS.values():
            with pytest.raises(VrdError, match=r"not on this machine, and http://127\.0\.0\.1:\d+ cannot be reached"):
                load()
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(VrdError, match="HF_HUB_OFFLINE"):
        Vectors("tiny/encoder")


def test_a_mistyped_name_is_explained_and_a_files_name_is_not_sent(hub):
    for name in ("words.bin", "data/words.txt", "/data/encoder"):
        with pytest.raises(VrdError, match=f"{name} does not exist"):
            Vectors(name)
    assert hub.requests == []
    with pytest.raises(VrdError, match="neither a local path nor a public model"):
        Vectors("tiny/encodr")


@pytest.mark.parametrize("file", ["model.safetensors", "config.json"])
def test_a_corrupt_cached_file_is_named_and_is_downloaded_after_deletion(file, hub):
    first = LOADERS["tiny/backbone"]()
    (link,) = hub.cache.glob(f"*/snapshots/*/{file}")
    flip_bit(blob := link.resolve())
    os.utime(blob, (0, 0))  # invalidates the cached digest
    with pytest.raises(VrdError, match=f"{file} is damaged; delete {blob},"):
        LOADERS["tiny/backbone"]()
    blob.unlink()
    assert LOADERS["tiny/backbone"]() == first


def test_a_model_keeps_its_networks_when_their_repositories_change(hub, train_model, tmp_path, monkeypatch):
    names = {"backbone": "tiny/backbone", "vectors": "tiny/encoder"}
    model: RelationModel = train_model(epochs=1, backbone_weights="", image_size=32, **names)
    directory = tmp_path / "model"
    expected = model.feature_extractor.backbone.compute_fingerprint(), model.vectors(["quokka"]).tolist()

    def load_with_empty_cache():
        shutil.rmtree(hub.cache)
        requests = len(hub.requests)
        assert check_model(directory) == list(names.values()) and len(hub.requests) == requests
        loaded = load_model(directory).relation_model
        return loaded.feature_extractor.backbone.compute_fingerprint(), loaded.vectors(["quokka"]).tolist()

    hub.publish_repository("tiny/backbone", write_backbone(tmp_path / "other", seed=1))
    hub.publish_repository("tiny/encoder", write_encoder(tmp_path / "another", seed=1))
    assert load_with_empty_cache() == expected and check_model(directory) == []

    # A mirror has only the main branch.
    hub.commits = {key: files for key, files in hub.commits.items() if key[1] == "main"}
    with pytest.raises(VrdError, match=r"'tiny/backbone'.* is not what the model was trained with"):
        load_with_empty_cache()
    for name in ("backbone", "encoder"):
        (tmp_path / name / "README.md").write_text("The same weights, in a later commit.")
        hub.publish_repository(f"tiny/{name}", tmp_path / name)
    assert load_with_empty_cache() == expected
    attempts = forbid_connections(monkeypatch)
    backbone = load_model(directory).relation_model.feature_extractor.backbone
    assert backbone.compute_fingerprint() == expected[0] and attempts == []


class PicklePayload:
    def __init__(self, marker_file):
        self.marker_file = marker_file

    def __reduce__(self):
        return Path.touch, (self.marker_file,)


def test_no_pickle_is_fetched_and_no_code_is_run_or_offered(hub, tmp_path, monkeypatch):
    directory, marker_file = tmp_path / "backbone", tmp_path / "trace"
    monkeypatch.setattr("builtins.input", lambda _: "y")
    (directory / "own.py").write_text(f"open({str(marker_file)!r}, 'w')")
    config = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config", "AutoModel": "own.Model"}}
    (directory / "config.json").write_text(json.dumps(config))
    torch.save(PicklePayload(marker_file), directory / "pytorch_model.bin")
    with pytest.raises(VrdError, match="custom code"):
        Backbone(str(directory), 32)
    with pytest.raises(VrdError, match="cannot load the backbone"):
        Backbone("timm/test_convnext", 32, str(directory / "pytorch_model.bin"))
    (directory / "model.safetensors").unlink()
    hub.publish_repository("tiny/pickled", directory)
    with pytest.raises(VrdError, match="no pickled weights"):
        Backbone("tiny/pickled", 32)
    assert not marker_file.exists() and not any("resolve" in path for path in hub.requests)


def test_torchvisions_weights_are_checked_and_only_their_tensors_are_read(hub, tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "torch"))
    published = torchvision.models.SqueezeNet1_1_Weights.DEFAULT.value

    def publish_weights(content):
        (directory := tmp_path / "vision").mkdir(exist_ok=True)
        torch.save(content, directory / "new")
        name = f"net-{hashlib.sha256((directory / 'new').read_bytes()).hexdigest()[:8]}.pth"
        (directory / "new").rename(directory / name)
        hub.publish_repository("torch/vision", directory)
        monkeypatch.setattr(published, "url", f"{hub.url}/torch/vision/resolve/main/{name}")
        return tmp_path / "torch/hub/checkpoints" / name

    file = publish_weights(torchvision.models.squeezenet1_1().state_dict())
    assert Backbone("torchvision/squeezenet1_1", 64).pin.name == "torchvision/squeezenet1_1.IMAGENET1K_V1"
    flip_bit(file)
    with pytest.raises(VrdError, match=f"{file} is damaged"):
        Backbone("torchvision/squeezenet1_1", 64)
    publish_weights(PicklePayload(tmp_path / "trace"))
    with pytest.raises(VrdError, match="cannot load the backbone"):
        Backbone("torchvision/squeezenet1_1", 64)
    assert not (tmp_path / "trace").exists()


def test_missing_weights_and_vocabularies_are_errors(tmp_path):
    directory = write_encoder(tmp_path / "encoder")
    weights = load_file(directory / "model.safetensors")
    save_file(
        {key: value.clone() for key, value in weights.items() if "query" not in key}, directory / "model.safetensors"
    )
    with pytest.raises(VrdError, match="lacks 2 of the weights"):
        Vectors(str(directory))(["cup"])
    (directory / "tokenizer.json").unlink()
    with pytest.raises(VrdError, match=r"has no tokenizer\.json"):
        Vectors(str(directory))
