"""Training features of the default recipe: text pretraining, flips, auxiliary datasets and multiple processes."""

import random
import subprocess
import sys
from dataclasses import replace
from itertools import product

import pytest
import torch

from tests.vision.synthetic_datasets import build_stacked_scene, write_stacks
from vrd.errors import VrdError
from vrd.io.scene_files import read_graphs, write_graphs
from vrd.scene import SceneGraph
from vrd.vision.datasets import read_dataset
from vrd.vision.evaluation.evaluator import Evaluator
from vrd.vision.model.batch import Batch, Words, build_all_pairs_example, build_training_example
from vrd.vision.model.counts import Counts
from vrd.vision.model.recipe import load_recipe
from vrd.vision.model.serialization import load_model
from vrd.vision.pretrained.vectors import Vectors
from vrd.vision.training.augmentation import compute_flip_indices, flip_batch
from vrd.vision.training.calibration import compute_bonus_limits
from vrd.vision.training.training_data import TrainingData

LEFT, RIGHT = [0, 0, 20, 20], [50, 0, 80, 20]


def build_pair_example(predicate, boxes, predicates):
    graph = SceneGraph("a", 100, 100, ["cup", "box"], boxes, pairs=[(0, 1)], predicates=[predicate])
    return build_training_example(graph, None, {name: index for index, name in enumerate(predicates)}, 0)


def test_a_flip_swaps_left_and_right_and_skips_predicates_without_a_counterpart():
    predicates = ["to the left of", "to the right of", "near", "west of", "Left-hand of"]
    rows = [(name, [LEFT, RIGHT]) for name in ("to the left of", "near", "west of", "west of", "Left-hand of")]
    examples = [build_pair_example(name, boxes, predicates) for name, boxes in [*rows, ("near", [RIGHT, LEFT])]]
    flip_indices = compute_flip_indices(predicates, examples)
    assert flip_indices.tolist() == [1, 0, 2, -1, -1]
    empty = torch.zeros(12, 0)
    batch = Batch.from_examples(examples, Words([""] * 12, empty, empty), lambda _: (empty[:2], empty[:1]))
    after = flip_batch(batch, torch.tensor([True] * 5 + [False]), flip_indices)
    assert after.relations[:, 1].tolist() == [1, 2, 3, 3, 4, 2]
    assert after.boxes[::2, 0].tolist() == pytest.approx([0.8, 0.8, 0, 0, 0, 0.5])


def test_a_photo_with_too_many_boxes_is_rejected():
    graph = SceneGraph("crowd", 100, 100, ["cup"] * 1001, [LEFT] * 1001, pairs=[(0, 1)], predicates=["on"])
    with pytest.raises(VrdError, match="crowd has 1001 boxes; the limit is 1000"):
        build_training_example(graph, None, {"on": 0}, 12)


def test_the_text_estimator_generalizes_to_unmentioned_pairs(stacks_directory, tiny_settings):
    torch.manual_seed(0)
    clusters = dict(zip("ab", torch.randn(2, 16), strict=True))
    concepts = {
        f"{cluster}{number}": clusters[cluster] + 0.3 * torch.randn(16) for cluster in clusters for number in range(20)
    }
    text = {(s, "on" if s[0] == "a" else "under", o): 1 for s, o in product(concepts, repeat=2) if s[1:] != "0"}
    training_data = TrainingData(
        load_recipe("default", tiny_settings | {"pixels": False}),
        read_dataset(stacks_directory),
        {"books": Counts.from_triplets(text)},
    )
    training_data.vectors = Vectors(
        tiny_settings["vectors"], known={name: (vector / vector.norm()).numpy() for name, vector in concepts.items()}
    )
    model = training_data.create_model("new")
    model.network.pretrain_on_text(model.card.predicates)
    batch = model.build_batch(
        [build_all_pairs_example(SceneGraph("a", 9, 9, ["a0", "b0"], [LEFT, RIGHT]))], model.build_photo_reader(None)
    )
    words = model.encode_predicates(["on", "under", "next to"])
    reader = model.network.text.reader
    estimates = reader(*batch.gather_pairs(batch.labels.vectors), words.vectors, reader.keys.get_indices(words.names))
    assert (estimates[0].diagonal() > 0.7).all()


def test_the_bonus_limit_is_where_a_target_leaves_the_top_5():
    logits, trained = torch.tensor([[9.0, 8, 7, 6, 5, 4, 1, 0, -2]]).expand(3, -1), torch.arange(9) < 6
    assert compute_bonus_limits(logits, torch.tensor([4, 3, 5]), trained).tolist() == [4, 6]


def test_an_auxiliary_dataset_needs_no_photos_and_excludes_held_out_images(stacks_directory, tiny_settings, tmp_path):
    rng = random.Random(7)
    graphs = [replace(build_stacked_scene(f"other-{n}.png", rng), predicates=["beneath"]) for n in range(20)]
    graphs[0].image, graphs[1].predicates = "test-3.png", ["Is on"]
    write_graphs(graphs, tmp_path / "train.jsonl")
    for split in ("val", "test"):
        write_graphs([build_stacked_scene(f"other-{split}.png", rng)], tmp_path / f"{split}.jsonl")
    recipe = load_recipe("default", tiny_settings)
    training_data = TrainingData(recipe, read_dataset(stacks_directory), {}, [read_dataset(tmp_path)])
    others = [example for example in training_data.examples if example.source == 1]
    assert len(others) == 19 and not any(example.photo for example in others)
    assert [training_data.predicates[example.relations[0, 1]] for example in others[:2]] == ["on", "beneath"]
    assert set(training_data.create_model("new").card.predicates) == {"on", "under", "next to", "beneath"}
    with pytest.raises(VrdError, match="withholds"):
        TrainingData(
            recipe.model_copy(update={"seen_predicates": 2}),
            read_dataset(stacks_directory),
            {},
            [read_dataset(tmp_path)],
        )


def test_torchrun_trains_one_model_on_two_processes(tiny_settings, tmp_path):
    data = write_stacks(tmp_path / "stacks")
    overrides = {"epochs": 6, "learning_rate": 5e-3, "members": 1, "image_size": 32}
    settings = [f"--set={key}={value}" for key, value in (tiny_settings | overrides).items()]
    launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    command = [*launcher, "--nproc-per-node=2", "-m", "vrd", "train", "--data", data, *settings]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    (directory,) = result.stdout.splitlines()
    assert result.stderr.count("Epoch 6/6") == 1
    model = load_model(tmp_path / directory).relation_model
    assert {name for name, _ in model.card.training_images} == {
        graph.image for graph in read_graphs(data / "train.jsonl")
    }
    assert Evaluator(read_dataset(data)).evaluate_model(model, tmp_path / "features").model["all top-1"] >= 90
