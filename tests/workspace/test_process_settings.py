"""Used as a library, vrd leaves other libraries' process-wide settings unchanged."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pillow_heif
import pytest
import torch
import transformers
from PIL import Image

import vrd
from vrd.vision.images.photos import open_photo
from vrd.vision.pretrained.device import load_from_hub

IMPORT_AND_OPEN = """
import logging, sys, warnings
import neo4j, numpy, pillow_heif, psycopg, sqlalchemy
from PIL import Image

def read_settings():
    handlers = [list(logging.getLogger(name).handlers) for name in ("", "neo4j", "psycopg", "sqlalchemy.pool")]
    return Image.MAX_IMAGE_PIXELS, "HEIF" in Image.OPEN, list(warnings.filters), handlers

expected = read_settings()
from vrd import Workspace
import vrd.store.graph.neo4j_engine, vrd.store.sql.postgresql_database
from pathlib import Path
from vrd.vision.images.photos import open_photo
assert open_photo(Path(sys.argv[1])).size == (64, 48)
assert read_settings() == expected, read_settings()
"""


def test_importing_and_opening_heic_changes_no_setting(tmp_path):
    pillow_heif.from_pillow(Image.new("RGB", (64, 48))).save(file := tmp_path / "a.heic")
    subprocess.run([sys.executable, "-c", IMPORT_AND_OPEN, file], check=True)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("suffix", ["jpg", "png", "gif", "webp", "avif", "tif"])
@pytest.mark.parametrize("host_limit", [100, 2_000, 4_000])
def test_photo_above_pillows_limit_opens_and_limit_is_restored(tmp_path, monkeypatch, suffix, host_limit):
    Image.new("RGB", (64, 48)).save(file := tmp_path / f"a.{suffix}", compression="tiff_lzw")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", host_limit)
    with ThreadPoolExecutor(4) as pool:
        assert {photo.size for photo in pool.map(open_photo, [file] * 12)} == {(64, 48)}
    assert host_limit == Image.MAX_IMAGE_PIXELS


def test_loading_a_model_restores_transformers_logging(tmp_path, capfd):
    config = transformers.BertConfig(vocab_size=9, hidden_size=4, num_hidden_layers=1, num_attention_heads=1)
    transformers.BertModel(config).save_pretrained(tmp_path)
    transformers.logging.set_verbosity_warning()
    transformers.logging.enable_progress_bar()
    capfd.readouterr()
    load_from_hub("AutoModel", tmp_path)
    assert capfd.readouterr().err == ""
    assert transformers.logging.get_verbosity() == transformers.logging.WARNING
    assert transformers.logging.is_progress_bar_enabled()


def test_training_restores_random_state():
    torch.manual_seed(1234)
    expected = torch.get_rng_state()
    with vrd.Workspace() as workspace:
        workspace.train(Path(vrd.__file__).parent / "samples" / "dataset", prior_source="none", epochs=1, pixels=False)
    assert torch.equal(torch.get_rng_state(), expected)
