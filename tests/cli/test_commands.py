"""The commands as a user runs them, with the real detector, backbone and shipped model."""

import json
import re
import shutil
import signal
import subprocess
import sys
from importlib.resources import files
from pathlib import Path

import pytest
import torch
import typer
from PIL import Image

from tests.vision.speedups import share_sentence_encoders
from tests.vision.synthetic_datasets import write_stacks, write_word_vectors
from vrd.cli.demo import SAMPLES
from vrd.cli.main import app
from vrd.scene import SceneGraph
from vrd.settings import SHIPPED_MODEL_DIRECTORY

ROOT = Path(__file__).parents[2]
PHOTOS = Path(str(files("skimage") / "data"))
SMALL_NETWORK = ["--set", "pixels=false", "--set", "width=128"]
FAST_TRAINING = [*SMALL_NETWORK, "--set", "members=1", "--set", "epochs=6"]
ACCURACY_AS_JSON = ["--task", "accuracy", "--format", "json"]


def parse_rows(outcome):
    assert outcome.status == 0, outcome.err
    return json.loads(outcome.out)


def count_matches(vrd, pattern):
    return parse_rows(vrd("query", f"MATCH {pattern} RETURN count(*) AS n", "--format", "json"))[0]["n"]


@pytest.fixture(autouse=True)
def shared_sentence_encoders(monkeypatch):
    share_sentence_encoders(monkeypatch)


@pytest.fixture
def stacks(tmp_path):
    return write_stacks(tmp_path / "stacks")


@pytest.fixture
def small_stacks(tmp_path):
    return write_stacks(tmp_path / "stacks", {"train": 8, "val": 2, "test": 100})


def test_ingest_train_evaluate_predict_and_query(setup, vrd, stacks, tmp_path):
    assert vrd("data", "add", stacks).status == 0
    refused = vrd("train", "--prior-source", "kb")
    assert refused.status == 1 and "vrd kb ingest" in refused.err
    (tmp_path / "text.csv").write_text("caption\nA cup is on a book.\nA lamp is next to a box.\n")
    assert vrd("kb", "ingest", tmp_path / "text.csv").status == 0

    trained = vrd("train", "--prior-source", "kb", *FAST_TRAINING)
    assert re.search(r"The text covers \d+\.\d% of the training pairs", trained.err)
    name = Path(trained.out.strip()).name
    scored = vrd("eval", "--task", "accuracy", "--format", "json", "--save-predictions", tmp_path / "saved.jsonl")
    metrics = {row["metric"]: row for row in parse_rows(scored)}
    assert name in scored.err and metrics["all top-1"]["model"] >= 90 > metrics["all top-1"]["count table"]
    rescored = parse_rows(vrd("eval", "--predictions", tmp_path / "saved.jsonl", "--format", "json"))
    assert [row["model"] for row in rescored] == [row["model"] for row in metrics.values()]

    photo = stacks / "images/test-0.png"
    for _ in range(2):
        (graph,) = parse_rows(vrd("predict", photo, "--boxes", stacks / "test.jsonl", "--format", "json"))
    stored = vrd(
        "query",
        "MATCH (i:Image)-[:HAS_OBJECT]->(s:Object)-[r:RELATION {kind: 'predicted'}]->(o:Object) "
        "RETURN i.path AS path, r.predicate AS predicate, r.score AS score, r.source AS source",
        *("--format", "json"),
    )
    (relation,) = graph["relations"]
    assert parse_rows(stored) == [
        {"path": str(photo), "predicate": relation["predicate"], "score": relation["score"], "source": name}
    ]
    assert count_matches(vrd, "(:Image)") == 92


def test_predict_uses_the_shipped_model_and_continues_after_a_corrupt_photo(vrd, tmp_path):
    directory = tmp_path / "my photos"
    directory.mkdir()
    shutil.copy(PHOTOS / "coffee.png", directory / "café.png")
    shutil.copy(PHOTOS / "chelsea.png", directory)
    Image.new("RGB", (64, 64), "white").save(directory / "café.jpg")
    (directory / "broken.jpg").write_bytes((PHOTOS / "rocket.jpg").read_bytes()[:3000])
    outcome = vrd("predict", directory, "--draw", directory, "--format", "jsonl")
    assert outcome.status == 1 and "ships with vrd" in outcome.err
    *notes, error, created = outcome.err.splitlines()
    assert not [line for line in notes if line.startswith("error")]
    assert error.startswith("error") and "broken.jpg" in error
    assert created.startswith("Created a new workspace")
    graphs = {Path(graph["image"]).name: graph for graph in map(json.loads, outcome.out.splitlines())}
    assert {item["label"] for item in graphs["café.jpg"]["objects"]} <= {"sky"}
    assert "cat" in {item["label"] for item in graphs["chelsea.png"]["objects"]}
    assert {"cup", "spoon"} <= {item["label"] for item in graphs["café.png"]["objects"]}
    triplets = SceneGraph.from_dict(graphs["café.png"]).triplets()
    assert ("cup", "on", "table") in triplets and len(triplets) <= 8
    assert len(list(directory.glob("*.graph.jpg"))) == count_matches(vrd, "(:Image)") == 3
    assert count_matches(vrd, "(:Object)") == sum(len(graph["objects"]) for graph in graphs.values())


def test_the_shipped_model_is_at_most_25_mb():
    assert sum(file.stat().st_size for file in SHIPPED_MODEL_DIRECTORY.iterdir()) <= 25_000_000


def test_demo_does_not_modify_the_configured_stores(vrd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("VRD_DATABASE_URL", f"sqlite:///{tmp_path}/mine.db")
    outcome = vrd("demo")
    assert outcome.status == 0, outcome.err
    assert "Epoch 5/5" in outcome.err and re.search(r"captions +ride +3", outcome.out)
    assert len(list((tmp_path / "vrd-demo/drawings").iterdir())) == 3
    assert [path.name for path in tmp_path.iterdir()] == ["vrd-demo"]


def test_training_never_overwrites_and_a_finished_run_is_not_repeated(vrd, small_stacks, tmp_path):
    command = ["train", "--data", small_stacks, "--prior-source", "none", *FAST_TRAINING, "--out"]
    assert "Epoch 1" in vrd(*command, tmp_path / "run").err
    before = {file: file.read_bytes() for file in (tmp_path / "run").iterdir()}
    repeated = vrd(*command, tmp_path / "run")
    assert repeated.status == 0 and "Epoch" not in repeated.err
    assert vrd(*command, tmp_path / "run", "--set", "seed=1").status == vrd(*command, small_stacks).status == 1
    assert {file: file.read_bytes() for file in (tmp_path / "run").iterdir()} == before


def test_compare_prints_mean_and_standard_deviation_over_seeds(vrd, small_stacks, tmp_path):
    training = ["train", "--data", small_stacks, "--recipe", "dsr", *SMALL_NETWORK, "--set", "epochs=2"]
    training += ["--set", f"vectors={write_word_vectors(tmp_path / 'glove.txt')}"]
    runs, values = [], []
    for location, seed in [("none", 0), ("none", 1), ("S1", 0)]:
        settings = ["--set", f"location={location}", "--set", f"seed={seed}"]
        runs.append(vrd(*training, *settings).out.strip())
        values.append(parse_rows(vrd("eval", "--data", small_stacks, *ACCURACY_AS_JSON))[0]["model"])
    command = ["compare", *runs, "--data", small_stacks, "--task", "accuracy", "--metric", "all top-1"]
    mean, deviation = (values[0] + values[1]) / 2, abs(values[0] - values[1]) / 2**0.5
    assert f"| dsr location=none | 2 | {mean:.2f} ± {deviation:.2f} |" in vrd(*command).out
    assert rf"dsr location=S1 & 1 & {values[2]:.2f} \\" in vrd(*command, "--format", "latex").out
    assert vrd(*command, "--format", "csv").out.startswith("run,seeds,all top-1,all top-1 sd,protocol\n")


def test_eval_accepts_another_vocabulary_and_detected_boxes(vrd, stacks, tmp_path):
    vrd("train", "--data", stacks, "--prior-source", "none", *FAST_TRAINING)
    other = write_stacks(tmp_path / "other", {"test": 20}, seed=3)
    text = (other / "test.jsonl").read_text()
    (other / "test.jsonl").write_text(text.replace('"under"', '"underneath"').replace('"cup"', '"mug"'))
    metrics = {row["metric"]: row["model"] for row in parse_rows(vrd("eval", "--data", other, *ACCURACY_AS_JSON))}
    assert metrics["seen top-1"] >= 70 and metrics["unseen top-5"] == 100
    boxes = ["--boxes", stacks / "test.jsonl"]
    detected = parse_rows(vrd("eval", "--data", stacks, *boxes, "--task", "sgdet", "--format", "json"))
    assert "SGDet" in detected[0]["protocol"] and detected[0]["model"] >= 90


def test_eval_maps_detector_labels_to_dataset_labels(vrd, tmp_path):
    objects = [{"label": "Cups", "box": [172, 17, 410, 305]}, {"label": "spoon", "box": [322, 66, 425, 327]}]
    graph = {"image": "coffee.png", "objects": objects, "relations": [{"subject": 0, "predicate": "with", "object": 1}]}
    (tmp_path / "test.jsonl").write_text(json.dumps(graph))
    data = ["--data", tmp_path / "test.jsonl", "--images", PHOTOS]
    saved = tmp_path / "saved.out"
    metrics = parse_rows(vrd("eval", *data, "--task", "sgdet", "--save-predictions", saved, "--format", "json"))
    assert metrics[0]["model"] == 100
    assert {item["label"] for item in json.loads(saved.read_text())["objects"]} == {"Cups", "spoon"}


def test_train_accepts_vectors_from_kb_embed(vrd, stacks):
    assert "vrd kb ingest" in vrd("kb", "embed").err
    vrd("kb", "ingest", SAMPLES / "text")
    vectors = vrd("kb", "embed", "--width", 16, "--min-count", 1).out.strip()
    trained = vrd("train", "--data", stacks, *FAST_TRAINING, "--set", f"vectors={vectors}")
    directory = Path(trained.out.strip())
    assert vectors in (directory / "recipe.toml").read_text()
    assert parse_rows(vrd("eval", "--data", stacks, *ACCURACY_AS_JSON))[0]["model"] >= 90


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["predict", "missing.jpg"], "missing.jpg does not exist"),
        (["predict", PHOTOS / "coffee.png", "--model", "nothing"], "'nothing' is neither a model directory"),
        (["predict", PHOTOS / "coffee.png", "--boxes", "missing.jsonl", "--model", "shipped"], "missing.jsonl"),
        (["demo", "missing.jpg"], "missing.jpg does not exist"),
        (["train"], "vrd data add"),
        (["train", "--set", "epoch=1"], "no setting 'epoch'"),
        (["eval", "--data", SAMPLES / "dataset", "--task", "predcls", "--boxes", "b.jsonl"], "--boxes would not be"),
    ],
)
def test_invalid_input_prints_one_error_line(arguments, cause, vrd):
    outcome = vrd(*arguments)
    assert outcome.status == 1 and outcome.out == ""
    assert len(outcome.err.splitlines()) == 1 and cause in outcome.err


@pytest.mark.parametrize(
    ("raise_error", "status", "line"),
    [
        (lambda: signal.raise_signal(signal.SIGINT), 130, "Interrupted"),
        (lambda: bytearray(1 << 60), 1, "error: out of memory"),
        (lambda: torch.empty(1 << 58), 1, "error: out of memory"),
    ],
)
def test_interrupt_and_out_of_memory_print_one_line(raise_error, status, line, vrd, monkeypatch):
    monkeypatch.setattr("vrd.services.knowledge_base.compute_corpus_sizes", lambda _: raise_error())
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    try:
        outcome = vrd("kb", "stats")
    finally:
        signal.signal(signal.SIGINT, previous_handler)
    assert outcome.status == status and outcome.err.startswith(line) and outcome.err.count("\n") == 1


def test_cli_import_excludes_slow_libraries():
    script = "import sys, vrd.cli.main; print(*{'torch', 'spacy', 'numpy', 'sqlalchemy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""


def test_every_command_is_in_the_manual_and_has_an_example():
    def iterate_commands(group, prefix):
        for name, command in group.commands.items():
            nested = hasattr(command, "commands")
            yield from iterate_commands(command, f"{prefix} {name}") if nested else [(f"{prefix} {name}", command.help)]

    manual = "".join(page.read_text(encoding="utf-8") for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")])
    help_texts = iterate_commands(typer.main.get_command(app), "vrd")
    assert [name for name, text in help_texts if name not in manual or name not in text] == []
