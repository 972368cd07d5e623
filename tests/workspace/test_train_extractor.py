"""`Workspace.kb.train_extractor`."""

import csv

import pytest
import torch

from vrd import VrdError, Workspace


@pytest.fixture
def factual_file(tmp_path):
    rows = [
        (f"a {animal} atop a {furniture}", f"( {animal} , perch on , {furniture} )")
        for animal in ("dog", "cat", "bird", "cow")
        for furniture in ("sofa", "table", "bed", "chair")
    ]
    with (path := tmp_path / "factual.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("caption", "scene_graph"), *rows])
    return path


def test_trained_extractor_is_used_by_extract_and_random_state_is_restored(factual_file, tmp_path):
    (captions := tmp_path / "captions.txt").write_text("a dog atop a sofa\n")
    random_state = torch.get_rng_state()
    with Workspace() as workspace:
        base = workspace.kb.train_extractor(str(factual_file), captions, out=str(tmp_path / "base.onnx"), epochs=40)
        # One epoch from random weights does not learn the predicate, so the result depends on `base`.
        model = workspace.kb.train_extractor(factual_file, out=tmp_path / "tuned.onnx", base=base, epochs=1)
        triplets = workspace.kb.extract(captions, model=model, workers=1)
    assert (base, model) == (tmp_path / "base.onnx", tmp_path / "tuned.onnx")
    assert triplets[["subject", "predicate", "object"]].to_numpy().tolist() == [["dog", "perch on", "sofa"]]
    assert torch.equal(torch.get_rng_state(), random_state)
    assert not (tmp_path / "workspace").exists()


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"epochs": 0}, "epochs"),
        ({"share": 1.5}, "share"),
        ({"base": "factual.csv"}, "factual.csv"),
        ({"out": "factual.csv"}, "factual.csv exists"),
    ],
)
def test_invalid_arguments_raise_and_write_nothing(factual_file, monkeypatch, options, expected_message):
    monkeypatch.chdir(factual_file.parent)
    content = factual_file.read_bytes()
    with Workspace() as workspace, pytest.raises(VrdError, match=expected_message):
        workspace.kb.train_extractor(factual_file, **{"out": "model.onnx"} | options)
    assert list(factual_file.parent.iterdir()) == [factual_file] and factual_file.read_bytes() == content
