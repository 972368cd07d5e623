"""Priors and vectors exclude val and test captions, and evaluation excludes images whose captions were included."""

import json
import random
from pathlib import Path

import pytest
from sqlalchemy import update

from tests.vision.speedups import disable_plots, share_exported_graphs
from tests.vision.synthetic_datasets import build_stacked_scene
from vrd.io.scene_files import write_graphs
from vrd.services.relation_setup import create_relation_predictor
from vrd.settings import Settings
from vrd.store import Store
from vrd.store.sql.text_tables import text_documents, text_sentences
from vrd.vision.model.serialization import load_model, save_model
from vrd.vision.pretrained.word_vectors import read_word_vectors

# Images 1-9 belong to the dataset `a`, and 11-19 to `b`.
SPLITS = {"train": range(1, 5), "val": range(5, 7), "test": range(7, 10)}
VERBS = {1: "riding", 5: "feeding", 7: "washing", 11: "leading", 17: "brushing"}


@pytest.fixture(autouse=True)
def input_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    generator = random.Random(0)
    for name, offset in (("a", 0), ("b", 10)):
        Path(name).mkdir()
        for split, ids in SPLITS.items():
            write_graphs(
                [build_stacked_scene(f"{offset + id}.jpg", generator) for id in ids], Path(name, f"{split}.jsonl")
            )
    rows = (f"{id},A man is {verb} a horse.\n" for id, verb in VERBS.items())
    Path("captions.csv").write_text("photo_id,caption\n" + "".join(rows))
    Path("glove.txt").write_text("cup 1 0\nbook 0 1\non 1 1\n")


@pytest.fixture
def run_command(vrd, monkeypatch):
    disable_plots(monkeypatch)
    share_exported_graphs(monkeypatch)

    def run_successfully(*arguments):
        outcome = vrd(*arguments)
        assert outcome.status == 0, outcome.err
        return outcome.out.strip()

    return run_successfully


def ingest_captions(run_command):
    run_command("kb", "ingest", "captions.csv", "--workers", 1)


def build_train_command(dataset, *options, vectors="glove.txt"):
    settings = ["pixels=false", "epochs=1", "members=1", "width=8", f"vectors={vectors}"]
    return ["train", "--data", dataset, *(f"--set={setting}" for setting in settings), *options]


def read_prior_predicates(directory):
    return {name for prior in load_model(Path(directory)).priors.values() for name in prior.predicates}


def count_scored_images(run_command, model, dataset):
    return json.loads(run_command("eval", "--model", model, "--data", dataset, "--format", "json"))[0]["counted"]


def test_captions_of_every_added_dataset_are_held_out(store, run_command):
    ingest_captions(run_command)
    run_command("data", "add", "b")
    model = run_command(*build_train_command("a"))
    assert read_prior_predicates(model) == {"ride", "lead"}
    assert count_scored_images(run_command, model, "a") == count_scored_images(run_command, model, "b") == 3
    live_text = create_relation_predictor(store, load_model(Path(model)), "kb").text
    assert "brush" not in live_text["captions"].predicates


def test_evaluation_excludes_images_whose_captions_trained_the_model_or_its_base(run_command, vrd):
    ingest_captions(run_command)
    base = run_command(*build_train_command("a"))
    assert "brush" in read_prior_predicates(base)
    run_command("kb", "remove", "--corpus", "captions")
    assert "captions of 1 image(s) of this split, such as 17.jpg" in vrd("eval", "--data", "b").err
    assert count_scored_images(run_command, base, "b") == 2
    assert (
        count_scored_images(run_command, run_command("train", "--data", "b", "--from", base, "--set", "epochs=1"), "b")
        == 2
    )
    assert "Leaving out 1 of 3" in vrd("compare", base, "--data", "b").err


def test_fine_tuning_adds_the_knowledge_base_without_held_out_captions(run_command, vrd):
    base = run_command(*build_train_command("a", "--prior-source", "none"))
    command = ["train", "--data", "b", "--from", base, "--set", "epochs=1", "--prior-source"]
    assert "the knowledge base is empty" in vrd(*command, "kb").err
    ingest_captions(run_command)
    model = run_command(*command, "kb")
    assert read_prior_predicates(model) == {"ride", "feed", "wash", "lead"}
    assert (count_scored_images(run_command, model, "a"), count_scored_images(run_command, model, "b")) == (2, 3)
    assert read_prior_predicates(run_command(*command, "none")) == set()
    assert "use --prior-source kb or none" in vrd(*command, "dataset").err


def test_word_vectors_exclude_held_out_captions(setup, run_command, vrd):
    ingest_captions(run_command)
    run_command("data", "add", "a")
    run_command("kb", "embed", "words.bin", "--width", 4, "--min-count", 1)
    assert read_word_vectors(Path("words.bin")).keys() & VERBS.values() == {"riding", "leading", "brushing"}
    Path("words.bin").rename("renamed.bin")
    refused = vrd(*build_train_command("b", vectors="renamed.bin"))
    assert refused.status == 1 and "captions of 1 val or test image(s) of b, such as 17.jpg" in refused.err
    model = run_command(*build_train_command("a", "--prior-source", "none", vectors="renamed.bin"))
    assert (count_scored_images(run_command, model, "a"), count_scored_images(run_command, model, "b")) == (3, 2)


def test_training_captions_of_a_format_1_model_are_inferred_from_its_counts(setup, run_command):
    # This triplet of a held-out caption is in the prior too, through a train image's caption.
    Path("captions.csv").write_text(Path("captions.csv").read_text() + "8,The man is riding the horse.\n")
    ingest_captions(run_command)
    model = load_model(Path(run_command(*build_train_command("a"))))
    model.card.captioned_images, model.card.captions_recorded = [], False
    save_model(model, Path("old"))
    assert (count_scored_images(run_command, "old", "a"), count_scored_images(run_command, "old", "b")) == (3, 2)


def test_captions_that_0_1_stored_without_their_ids_must_be_ingested_again(setup, run_command, vrd):
    ingest_captions(run_command)
    with Store(Settings.from_environment()) as store, store.write() as connection:
        connection.execute(update(text_sentences).values(image=None))
        connection.execute(update(text_documents).values(method="neural 0123, version 0.1, keep visual"))
    for command in (build_train_command("a"), ["kb", "embed"]):
        refused = vrd(*command)
        assert refused.status == 1 and "captions.csv without its image ids" in refused.err
    ingest_captions(run_command)
    assert read_prior_predicates(run_command(*build_train_command("a"))) == {"ride", "lead", "brush"}
