"""Rerunning `vrd train` after a kill, a full disk, or a conflict in its output directory."""

import os
import shutil
from contextlib import contextmanager, nullcontext
from itertools import product
from pathlib import Path

import pytest
from PIL import Image

from tests.disks import simulate_full_disk
from tests.vision.hub import flip_bit, write_encoder
from tests.vision.speedups import share_exported_graphs
from tests.vision.synthetic_datasets import write_stacks
from vrd.services import training as command
from vrd.vision.datasets import read_dataset
from vrd.vision.model.counts import Counts
from vrd.vision.model.recipe import load_recipe
from vrd.vision.model.serialization import load_model
from vrd.vision.training import checkpoint
from vrd.vision.training import trainer as training
from vrd.vision.training.training_data import TrainingData


@pytest.fixture
def data(tmp_path):
    return write_stacks(tmp_path / "stacks", {"train": 4, "val": 2, "test": 1})


@pytest.fixture
def run_training_command(vrd, data, tiny_settings, tmp_path, monkeypatch):
    share_exported_graphs(monkeypatch)

    def run_command(out="model", **overrides):
        settings = tiny_settings | {"epochs": 2, "members": 1, "image_size": 32} | overrides
        return vrd("train", "--data", data, "--out", tmp_path / out, *(f"--set={k}={v}" for k, v in settings.items()))

    return run_command


def read_contents(directory):
    return {file.name: file.is_file() and file.read_bytes() for file in directory.iterdir()}


@contextmanager
def interrupt_at(name, module=training):
    def raise_interrupt(*_):
        raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(module, name, raise_interrupt)
        yield


def test_a_run_killed_at_any_write_resumes_to_identical_files(run_training_command, tmp_path, monkeypatch):
    # Enough triplets to train a text estimator, which embeds phrases that nothing else does.
    triplets = product(map(str, range(20)), ["on", "lean against", "hide behind"], map(str, range(20)))
    text = {"books": Counts.from_triplets(dict.fromkeys(triplets, 1))}
    monkeypatch.setattr(command, "read_text_counts", lambda *_: text)
    settings = {"prior_source": "kb", "vectors": write_encoder(tmp_path / "encoder"), "reading_steps": 1}
    directory, snapshots, replace = tmp_path / "model", [], Path.replace

    def replace_and_snapshot(temporary_file, file):
        if file.parent == directory and file.name in ("checkpoint.safetensors", "metrics.jsonl", "prior.parquet"):
            snapshots.append(shutil.copytree(directory, tmp_path / f"{len(snapshots)}/model"))
        replace(temporary_file, file)
        if file.name == "model.json":
            snapshots.append(shutil.copytree(directory, tmp_path / f"{len(snapshots)}/model"))

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", replace_and_snapshot)
        assert run_training_command(**settings).status == 0
    assert len(snapshots) == 7
    for snapshot in snapshots:
        outcome = run_training_command(snapshot, **settings)
        assert outcome.status == 0 and read_contents(snapshot) == read_contents(directory), outcome.err
    assert not any(name.startswith((".", "checkpoint")) for name in read_contents(directory))


def test_only_a_finished_model_is_listed(setup, run_training_command, vrd, tmp_path):
    for name, module in (("save_model", training), ("register_model", command)):
        with interrupt_at(name, module):
            assert run_training_command().status
        assert "model-" not in vrd("models", "list").out
    again = run_training_command()
    assert again.status == 0 and "Epoch" not in again.err and "model-" in vrd("models", "list").out


def test_a_model_name_does_not_load_another_model_in_the_same_directory(run_training_command, vrd, data, tmp_path):
    run_training_command(epochs=1)
    first = load_model(tmp_path / "model").card.name
    shutil.rmtree(tmp_path / "model")
    run_training_command(epochs=1, seed=1)
    assert f"{first} is no longer at" in vrd("eval", "--data", data, "--model", first).err


def test_a_checkpoint_of_other_settings_or_a_damaged_one_is_not_resumed(run_training_command, tmp_path):
    with interrupt_at("fit_temperature"):
        run_training_command()
    before, file = read_contents(tmp_path / "model"), tmp_path / "model/checkpoint.safetensors"
    assert (
        "unfinished run with other settings" in run_training_command(seed=1).err
        and read_contents(tmp_path / "model") == before
    )
    for damage in (flip_bit, lambda file: os.truncate(file, 500)):
        damage(file)
        assert f"{file} is damaged" in run_training_command().err


def test_the_run_id_depends_on_every_training_input(data, tiny_settings, tmp_path):
    encoder, weights = (
        write_encoder(tmp_path / "encoder"),
        Path(shutil.copy(tiny_settings["backbone_weights"], tmp_path)),
    )
    recipe = load_recipe("default", tiny_settings | {"vectors": str(encoder), "backbone_weights": str(weights)})
    text, other = {("cup", "on", "box"): 1}, write_stacks(tmp_path / "other", {"train": 2, "val": 2, "test": 1}, seed=1)

    def compute_run_id():
        counts = {"books": Counts.from_triplets(text)}
        return TrainingData(recipe, read_dataset(data), counts, [read_dataset(other)]).run_id

    ids = [compute_run_id()]
    assert compute_run_id() == ids[0]
    for change in (
        lambda: flip_bit(weights),
        lambda: flip_bit(encoder / "model.safetensors"),
        lambda: text.update({("cup", "on", "box"): 2}),
        lambda: Image.new("RGB", (120, 120), "pink").save(data / "images/train-0.png"),
        lambda: Image.new("RGB", (120, 120), "gold").save(data / "images/val-0.png"),
        lambda: (data / "val.jsonl").write_text((data / "val.jsonl").read_text().splitlines()[0]),
        lambda: (other / "val.jsonl").write_text((other / "val.jsonl").read_text().splitlines()[0]),
    ):
        change()
        ids.append(compute_run_id())
    assert len(set(ids)) == len(ids)


@pytest.mark.parametrize("name", ["notes.txt", "model.json", "checkpoint.safetensors", "metrics.jsonl"])
def test_existing_files_are_not_overwritten(name, run_training_command, tiny_settings, tmp_path):
    (directory := tmp_path / "mine").mkdir()
    shutil.copy(tiny_settings["backbone_weights"], directory / name)
    before = read_contents(directory)
    for out in (directory, directory / name):
        outcome = run_training_command(out)
        assert (
            outcome.status == 1
            and "choose an empty or new directory" in outcome.err
            and read_contents(directory) == before
        )


def test_a_locked_directory_rejects_a_second_run(run_training_command, tmp_path):
    with checkpoint.lock_run_directory("another", tmp_path / "model"):
        outcome = run_training_command()
    assert outcome.status == 1 and "another training is writing to" in outcome.err
    assert read_contents(tmp_path / "model") == {}


def test_a_failed_write_names_the_file_and_keeps_the_saved_epochs(run_training_command, tmp_path, monkeypatch):
    save = checkpoint.TrainingState.save_checkpoint

    def save_on_full_disk(state, directory):
        with simulate_full_disk(1000) if len(state.history) == 2 else nullcontext():
            save(state, directory)

    with monkeypatch.context() as patch:
        patch.setattr(checkpoint.TrainingState, "save_checkpoint", save_on_full_disk)
        assert f"error: {tmp_path / 'model/checkpoint.safetensors'}: File too large" in run_training_command().err
    assert (
        "Resuming after epoch 1" in run_training_command().err and run_training_command("undisturbed/model").status == 0
    )
    assert read_contents(tmp_path / "model") == read_contents(tmp_path / "undisturbed/model")


@pytest.mark.parametrize("decay", [0.2, 1000])
def test_a_run_that_diverges_stops_and_leaves_no_model(decay, run_training_command, tmp_path):
    outcome = run_training_command(learning_rate=100, weight_decay=decay, schedule="step")
    assert outcome.status == 1 and "became NaN or infinite" in outcome.err
    assert not (tmp_path / "model/model.json").exists()
