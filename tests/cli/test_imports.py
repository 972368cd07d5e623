"""Commands that start fast, because they import none of the large libraries."""

import subprocess
import sys
from importlib.resources import files

import pytest

from tests.vision.synthetic_datasets import write_stacks
from vrd.vision.pretrained.thread_pool import has_cuda

LARGE_LIBRARIES = {"torch", "torchvision", "transformers", "timm", "pandas"}


def run_and_list_imports(*arguments):
    command = [sys.executable, "-X", "importtime", "-m", "vrd", *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    return result.stdout, {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}


def test_scoring_a_predictions_file_imports_no_large_library(tmp_path):
    stacks = write_stacks(tmp_path / "stacks", {"train": 2, "test": 3})
    arguments = "--data", stacks, "--predictions", stacks / "test.jsonl", "--task", "graph"
    output, modules = run_and_list_imports("eval", *arguments)
    assert "F1" in output and "numpy" in modules and not modules & LARGE_LIBRARIES


@pytest.mark.skipif(has_cuda(), reason="PyTorch runs the backbone on a GPU")
def test_default_predict_imports_no_large_library(tmp_path):
    photo = files("skimage") / "data/astronaut.png"
    output, modules = run_and_list_imports("predict", photo, "--draw", tmp_path / "drawn")
    assert "person" in output and "onnxruntime" in modules and not modules & LARGE_LIBRARIES
