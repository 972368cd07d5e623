"""`vrd eval`, `vrd compare` and the Python API on the task `graph`."""

import json
import shutil
from importlib.resources import files
from pathlib import Path
from statistics import median

import pytest

from tests.vision.speedups import disable_plots
from tests.vision.synthetic_datasets import write_stacks, write_word_vectors
from vrd import Workspace, read_graphs
from vrd.cli.demo import SAMPLES

PHOTOS = Path(str(files("skimage") / "data"))


@pytest.fixture(scope="module")
def stacks(tmp_path_factory):
    return write_stacks(tmp_path_factory.mktemp("data") / "stacks", {"train": 60, "val": 12, "test": 10})


@pytest.fixture(scope="module")
def model(stacks):
    """A model without pixels."""
    vectors = str(write_word_vectors(stacks.parent / "glove.txt"))
    with pytest.MonkeyPatch.context() as monkeypatch, Workspace(stacks.parent / "workspace") as workspace:
        disable_plots(monkeypatch)
        return workspace.train(stacks, prior_source="none", pixels=False, width=128, epochs=6, vectors=vectors)


@pytest.fixture
def options(stacks, model):
    return ["--data", stacks, "--model", model, "--boxes", stacks / "test.jsonl"]


@pytest.fixture
def run_json(vrd):
    def run_command(*arguments):
        outcome = vrd(*arguments, "--format", "json")
        assert outcome.status == 0, outcome.err
        return json.loads(outcome.out)

    return run_command


def get_values(rows):
    return {row["metric"]: row["model"] for row in rows}


def assert_saved_graphs_are_printed(run_json, saved, photo_directory, *options):
    """Return the relations' scores."""
    graphs = [graph.to_dict() | {"image": str(photo_directory / graph.image)} for graph in read_graphs(saved)]
    assert graphs == run_json("predict", *(graph["image"] for graph in graphs), *options)
    return [relation["score"] for graph in graphs for relation in graph["relations"]]


def test_eval_scores_the_graphs_that_predict_prints(run_json, stacks, options, tmp_path):
    saved, photos = tmp_path / "saved.jsonl", stacks / "images"
    everything = get_values(run_json("eval", *options, "--min-score", 0, "--save-predictions", saved))
    scores = assert_saved_graphs_are_printed(run_json, saved, photos, *options[2:], "--min-score", 0)
    assert everything["recall"] >= 40 and everything["object recall"] == 100
    for threshold in ([], ["--min-score", median(scores)]):
        values = get_values(run_json("eval", *options, *threshold, "--save-predictions", saved))
        printed = assert_saved_graphs_are_printed(run_json, saved, photos, *options[2:], *threshold)
        assert (values["AP"], values["relations per photo"]) == (everything["AP"], len(printed) / 10)
        rescored = get_values(run_json("eval", "--data", stacks, "--predictions", saved, "--task", "graph"))
        assert all(rescored[metric] == value for metric, value in values.items() if "AP" not in metric)
    assert 0 < len(printed) < len(scores)


def test_eval_runs_the_detector_of_predict(run_json, tmp_path):
    shutil.copy(PHOTOS / "coffee.png", tmp_path)
    objects = [{"label": "Mugs", "box": [172, 17, 410, 305]}, {"label": "spoon", "box": [322, 66, 425, 327]}]
    graph = {"image": "coffee.png", "objects": objects, "relations": [{"subject": 0, "predicate": "with", "object": 1}]}
    (tmp_path / "test.jsonl").write_text(json.dumps(graph))
    saved, labels = tmp_path / "saved.out", ["--labels", "cup,spoon"]
    values = get_values(run_json("eval", "--data", tmp_path / "test.jsonl", *labels, "--save-predictions", saved))
    assert values["object recall"] == 100
    assert_saved_graphs_are_printed(run_json, saved, tmp_path, *labels)


def test_per_predicate_rows_and_the_predicates_option(vrd, run_json, options, tmp_path):
    (tmp_path / "predicates.txt").write_text("on\n")
    arguments = ["eval", *options, "--per-predicate", "--min-score", 0, "--predicates", tmp_path / "predicates.txt"]
    rows = {row["predicate"]: row for row in run_json(*arguments)}
    assert sum(row["relations"] for row in rows.values()) == 10
    assert rows["on"]["judged"] > 0 == rows["under"]["judged"] and rows["under"]["wrong predicate"] == 100
    header = "predicate,relations,precision,recall,F1,AP,object not found,pair not chosen,wrong predicate,judged\n"
    assert vrd(*arguments, "--format", "csv").out.startswith(header)


def test_default_task_of_a_dataset_without_photos(vrd, run_json, stacks, options, tmp_path):
    data = shutil.copytree(stacks, tmp_path / "annotations", ignore=shutil.ignore_patterns("images"))
    assert run_json("eval", "--data", data, *options[2:]) == run_json("eval", *options)
    outcome = vrd("eval", "--data", data, *options[2:4])
    assert "all top-1" in outcome.out and "has no photos, so the task is accuracy" in outcome.err
    outcome = vrd("eval", "--data", data, *options[2:4], "--task", "graph")
    assert outcome.status == 1 and "needs photos" in outcome.err


def test_images_that_trained_the_model_are_excluded(vrd, stacks, model):
    outcome = vrd("eval", "--data", stacks, "--model", model, "--split", "train", "--boxes", stacks / "train.jsonl")
    assert outcome.status == 1 and "60 images that were trained on are left out" in outcome.err


def test_images_without_given_boxes_count_as_misses(run_json, stacks, options, tmp_path):
    (tmp_path / "boxes.jsonl").write_text("".join((stacks / "test.jsonl").read_text().splitlines(keepends=True)[:7]))
    values = get_values(run_json("eval", *options[:4], "--boxes", tmp_path / "boxes.jsonl"))
    assert values["missed: object not found"] == 30


def test_compare_and_the_python_api_agree_with_eval(vrd, run_json, stacks, model, options, tmp_path):
    values, boxes = get_values(run_json("eval", *options, "--min-score", 0)), stacks / "test.jsonl"
    table = vrd("compare", model, "--data", stacks, "--boxes", boxes, "--min-score", 0, "--metric", "F1").out
    assert table.startswith("stacks, test. printed graph\n") and f"| 1 | {values['F1']:.2f} |" in table
    with Workspace() as workspace:
        saved = tmp_path / "saved.jsonl"
        report = workspace.evaluate(model, stacks, boxes=boxes, min_score=0, save_predictions=saved)
        assert {figure.metric: figure.value for figure in report.figures} == values
        assert workspace.score(saved, stacks, task="graph") == report
        assert workspace.score(saved, stacks).task == "accuracy"
        assert workspace.score(saved, stacks, min_score=1)["recall"] < report["recall"]
        frame = workspace.compare(model, stacks, boxes=boxes, min_score=0, predicates=["on", "under", "next to"])
        assert dict(zip(frame.metric, frame["mean"], strict=True)) == values
    assert not (tmp_path / "workspace/vrd.sqlite").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--task", "predcls", "--min-score", 0], "does not use --min-score"),
        (["--predictions", "a.jsonl", "--labels", "cup"], "--predictions scores a file"),
        (["--classes", "classes.txt"], "--classes names the ids in --boxes"),
    ],
)
def test_unused_options_are_rejected(vrd, arguments, cause):
    outcome = vrd("eval", "--data", SAMPLES / "dataset", *arguments)
    assert outcome.status == 1 and cause in outcome.err
