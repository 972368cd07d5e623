"""Under `seen_predicates`, held-out seen predicates select the epoch and the bonus; unseen labels select nothing."""

import json
import random
from dataclasses import replace
from itertools import cycle, product

import pytest
import torch

from tests.vision.speedups import share_exported_graphs
from tests.vision.synthetic_datasets import build_stacked_scene
from vrd.errors import VrdError
from vrd.io.scene_files import write_graphs
from vrd.vision.datasets import read_dataset
from vrd.vision.evaluation.matching import RelationMatcher
from vrd.vision.model.counts import Counts
from vrd.vision.model.prior import DATASET
from vrd.vision.model.recipe import load_recipe
from vrd.vision.training import checkpoint
from vrd.vision.training.calibration import select_bonus
from vrd.vision.training.score_calibration import build_judged_dataset
from vrd.vision.training.trainer import fit_model
from vrd.vision.training.training_data import TrainingData

SEEN = ["on", "under", "next to", "beneath"]
UNSEEN = ["on to", "under to", "next", "to", "beneath to", "next on"]
TRAIN_PREDICATES = [name for rank, name in enumerate(SEEN) for _ in range(5 - rank)] + UNSEEN
VAL_PREDICATES = SEEN * 2 + UNSEEN


def write_dataset(directory, val_predicates=VAL_PREDICATES):
    """One image per predicate; None gives an image without relations."""
    directory.mkdir(exist_ok=True)
    for split, predicates in {"train": TRAIN_PREDICATES, "val": val_predicates, "test": SEEN}.items():
        graphs = [build_stacked_scene(f"{split}-{index}.png", random.Random(index)) for index in range(len(predicates))]
        write_graphs(
            (
                replace(graph, predicates=[name]) if name else graph.without_relations()
                for graph, name in zip(graphs, predicates, strict=True)
            ),
            directory / f"{split}.jsonl",
        )
    return read_dataset(directory)


@pytest.fixture
def build_training_data(tiny_settings, tmp_path, monkeypatch):
    share_exported_graphs(monkeypatch)

    def build_from_settings(val_predicates=VAL_PREDICATES, network="default", text=None, **settings):
        settings = tiny_settings | {"pixels": False, "epochs": 2, "seen_predicates": len(SEEN)} | settings
        if network == "default":
            settings |= {"members": 1, "reading_steps": 1}
        return TrainingData(
            load_recipe(network, settings), write_dataset(tmp_path / "data", val_predicates), text or {}
        )

    return build_from_settings


def train_and_read_files(training_data: TrainingData, directory):
    fit_model(training_data.create_model(training_data.run_id), training_data, directory, directory.parent / "features")
    return {file.name: file.read_bytes() for file in directory.iterdir()}


@pytest.mark.parametrize("network", ["default", "ronnie"])
def test_changing_or_deleting_unseen_val_labels_changes_no_model_file(network, build_training_data, tmp_path):
    triplets = product(map(str, range(20)), ["on", "next", "beneath"], map(str, range(20)))
    settings = {
        "network": network,
        "prior_source": "kb",
        "text": {"books": Counts.from_triplets(dict.fromkeys(triplets, 1))},
    }
    expected = train_and_read_files(build_training_data(**settings), tmp_path / "original")
    for name, replacements in {"changed": ["a val-only predicate", "to"], "deleted": [None]}.items():
        val_predicates = SEEN * 2 + [predicate for predicate, _ in zip(cycle(replacements), UNSEEN)]
        assert train_and_read_files(build_training_data(val_predicates, **settings), tmp_path / name) == expected, name


def test_calibration_judges_no_relation_with_an_unseen_predicate(build_training_data):
    training_data = build_training_data()
    matcher = RelationMatcher(build_judged_dataset(training_data), "val")
    is_judged = [matcher.match_relations(graph, graph).is_judged[0] for graph in training_data.dataset.split("train")]
    assert is_judged == [name in SEEN for name in TRAIN_PREDICATES]


def test_the_selection_run_trains_on_the_frequent_half_and_validates_on_all_seen_predicates(build_training_data):
    training_data = build_training_data().build_selection_data()
    assert {name for example in training_data.examples for name in example.graph.predicates} == set(SEEN[:2])
    assert set(training_data.counts[DATASET].predicates) == set(SEEN[:2])
    assert set(training_data.validation.get_table("val").count_predicates()) == set(SEEN)


def test_the_final_run_trains_on_all_seen_predicates_up_to_the_selected_epoch(build_training_data, tmp_path):
    files = train_and_read_files(build_training_data(epochs=4), tmp_path / "model")
    rows = [json.loads(line) for line in files["metrics.jsonl"].splitlines()]
    assert [row["stage"] for row in rows[:5]] == ["selection"] * 4 + ["final"]
    best_row = max(rows[:4], key=lambda row: (row["val harmonic top-5"], row["val all top-1"], row["epoch"]))
    assert [row["epoch"] for row in rows[4:]] == list(range(1, best_row["epoch"] + 1))
    card = json.loads(files["model.json"])
    assert card["trained_predicates"] == SEEN and set(card["predicates"]) == {*SEEN, *UNSEEN}


def test_a_run_resumes_from_each_checkpoint_of_either_stage(build_training_data, tmp_path, monkeypatch):
    expected = train_and_read_files(build_training_data(), tmp_path / "uninterrupted")
    save = checkpoint.TrainingState.save_checkpoint

    def save_and_interrupt(state, directory):
        save(state, directory)
        raise KeyboardInterrupt

    monkeypatch.setattr(checkpoint.TrainingState, "save_checkpoint", save_and_interrupt)
    for _ in expected["metrics.jsonl"].splitlines():
        with pytest.raises(KeyboardInterrupt):
            train_and_read_files(build_training_data(), tmp_path / "resumed")
    assert train_and_read_files(build_training_data(), tmp_path / "resumed") == expected


@pytest.mark.parametrize(
    ("seen_count", "val_predicates"), [(0, VAL_PREDICATES), (1, VAL_PREDICATES), (99, VAL_PREDICATES), (4, SEEN[:2])]
)
def test_there_is_no_selection_run_without_predicates_to_hold_out(seen_count, val_predicates, build_training_data):
    assert build_training_data(val_predicates, seen_predicates=seen_count).build_selection_data() is None


def test_a_val_split_with_only_unseen_labels_is_an_error(build_training_data):
    with pytest.raises(VrdError, match="no relations with the 4 seen predicate"):
        build_training_data(UNSEEN)


def test_the_selected_bonus_maximises_the_harmonic_mean():
    trained = torch.arange(10) < 5
    # The trained targets stay in the top 5 up to a bonus of 1, 3 and 9. The untrained target needs more than 2.
    logits = torch.tensor([[limit] * 5 + [0.0] * 5 for limit in (1.0, 3.0, 9.0)] + [[2.0] * 5 + [0.0] * 5])
    targets = torch.tensor([0, 0, 0, 5])
    assert select_bonus(logits, targets, trained, [1.0, 0.9, 0.5, 0.0]) == (0.5, 3.0)
    assert select_bonus(logits, targets, trained, [1.0]) == (1.0, 0.0)
