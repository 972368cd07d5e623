"""The shipped model learning from text, from its own predictions and from a small dataset."""

import json
import random

import pytest
from PIL import Image

from tests.vision.speedups import disable_plots, share_sentence_encoders
from vrd.errors import VrdError
from vrd.io.predicate_lists import read_predicates
from vrd.io.scene_files import write_graphs
from vrd.scene import SceneGraph

BESIDE, ASTRIDE = [[60, 80, 200, 440], [170, 120, 560, 440]], [[260, 40, 380, 300], [140, 170, 520, 450]]
SCENES = {
    "stable": (["man", "horse"], BESIDE),
    "street": (["woman", "bicycle"], ASTRIDE),
    "farm": (["shepherd", "mule"], BESIDE),
    "park": (["dog", "ball"], [[100, 150, 400, 400], [370, 190, 420, 240]]),
}
RIDING_PREDICATES = {"on", "ride", "sit on"}


@pytest.fixture
def predict(vrd, tmp_path, monkeypatch):
    """Each scene's relations, by the shipped model unless the options name another."""
    share_sentence_encoders(monkeypatch)
    disable_plots(monkeypatch)
    (directory := tmp_path / "photos").mkdir()
    for shade, name in enumerate(SCENES):
        Image.new("RGB", (640, 480), (120 + shade, 120, 120)).save(directory / f"{name}.png")
    graphs = [SceneGraph(f"{name}.png", 640, 480, *objects) for name, objects in SCENES.items()]
    write_graphs(graphs, tmp_path / "boxes.jsonl")

    def predict_relations(*options):
        outcome = vrd("predict", directory, "--boxes", tmp_path / "boxes.jsonl", "--format", "json", *options)
        assert outcome.status == 0, outcome.err
        return {graph["image"].split("/")[-1][:-4]: graph["relations"] for graph in json.loads(outcome.out)}

    return predict_relations


def get_predicates(graphs):
    return {name: [relation["predicate"] for relation in relations] for name, relations in graphs.items()}


def find_scenes(graphs, predicate):
    return {name for name, predicates in get_predicates(graphs).items() if predicate in predicates}


def assert_woman_rides_bicycle(graphs):
    assert any(relation["subject"] == 0 and relation["predicate"] in RIDING_PREDICATES for relation in graphs["street"])


def write_saddling_sentences(file, subjects, targets):
    sentences = [f"The {subject} is saddling the {target}." for subject in subjects for target in targets]
    file.write_text(" ".join(sentences))
    return sentences


def test_a_text_only_predicate_is_predicted_for_matching_pairs(vrd, predict, tmp_path):
    before = predict()
    sentences = write_saddling_sentences(tmp_path / "stable.txt", ["man", "old man", "boy"], ["horse", "pony"])
    assert vrd("kb", "ingest", tmp_path / "stable.txt", "--corpus", "stable").status == 0
    assert predict() == before and not find_scenes(before, "saddle")

    with_text = predict("--prior-source", "kb", "--explain")
    assert find_scenes(with_text, "saddle") - {"farm"} == {"stable"}
    assert_woman_rides_bicycle(with_text)
    (reason,) = (relation for relation in with_text["stable"] if relation["predicate"] == "saddle")
    assert reason["text"]["stable"] > 0.4 and 0 < reason["picture"] < 2
    assert reason["sentences"] and set(reason["sentences"]) <= set(sentences)
    assert with_text["street"][0]["sentences"] == [] and with_text["street"][0]["picture"] > 0.7

    (tmp_path / "stable.txt").write_text("A cat is sitting on a mat.")
    assert vrd("kb", "ingest", tmp_path / "stable.txt", "--corpus", "stable").status == 0
    assert not find_scenes(predict("--prior-source", "kb"), "saddle")


def test_predicates_option_accepts_arbitrary_phrases(predict, tmp_path):
    (tmp_path / "mine.txt").write_text("is playing with\nparked behind\n")
    assert not find_scenes(predict("--predicates", tmp_path / "mine.txt"), "parked behind")
    graphs = predict("--predicates", tmp_path / "mine.txt", "--min-score", 0.2)
    assert get_predicates(graphs)["park"] == ["is playing with"] and "street" not in find_scenes(
        graphs, "is playing with"
    )


def test_a_phrase_with_a_covered_verb_is_predicted_if_the_covered_predicate_is_not_offered(predict, tmp_path):
    (tmp_path / "mine.txt").write_text("is riding on\nparked behind\n")
    assert get_predicates(predict("--predicates", tmp_path / "mine.txt"))["street"] == ["is riding on"]


@pytest.mark.parametrize(
    "content",
    [
        "ride\r\n\r\n sit on \r\nride\r\n",
        "# mine\nride, sit on,",
        "ride;\tsit on",
        "1. ride\n- sit on",
        '["ride", "sit on"]',
        '[\n  "ride",\n  "sit on"\n]\n',
        "['ride', 'sit on']",
        '["ride", "sit\\u0020on"]',
        "sep=;\nOur words\nuses;predicate;note\n3;ride;often\n1;sit on\n",
        "Predicate\nride\nsit\xa0on",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_predicate_file_formats_and_encodings(content, encoding, tmp_path):
    (tmp_path / "list.txt").write_text(content, encoding=encoding, newline="")
    assert read_predicates(tmp_path / "list.txt") == ["ride", "sit on"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"\n# none\n", "no predicate"),
        (b'{"ride": "sit on"}', "plain list"),
        pytest.param(b"".join(b"ride %d\n" % number for number in range(5001)), "5,000 predicates", id="long"),
        (b"ride,120", "no phrase"),
        (b"x" * 101, "100 char"),
    ],
)
def test_an_invalid_predicate_file_is_rejected(content, cause, tmp_path):
    (tmp_path / "list.txt").write_bytes(content)
    with pytest.raises(VrdError, match=cause):
        read_predicates(tmp_path / "list.txt")


def test_predictions_become_a_corpus_that_can_be_removed(setup, vrd, predict, tmp_path):
    def read_triplet_counts():
        rows = vrd("sql", "SELECT corpus, subject, predicate, object, count FROM triplet_counts", "--format", "json")
        return {tuple(row.values()) for row in json.loads(rows.out)}

    predicted = get_predicates(predict("--min-score", 0.2))
    assert predicted["street"] and predicted["park"]
    annotated = SceneGraph("park.png", 640, 480, *SCENES["park"], pairs=[(0, 1)], predicates=["bite"])
    write_graphs([annotated], tmp_path / "test.jsonl")
    assert vrd("data", "add", tmp_path / "test.jsonl", "--images", tmp_path / "photos").status == 0
    assert "no relation that scores 1" in vrd("kb", "learn", "--min-score", 1).err
    for _ in range(2):
        assert vrd("kb", "learn", "--min-score", 0.2).status == 0
    counts = read_triplet_counts()
    assert {("predictions", "woman", predicate, "bicycle", 1) for predicate in predicted["street"]} == {
        row for row in counts if "bicycle" in row
    }
    assert not [row for row in counts if "dog" in row]
    assert vrd("kb", "remove", "--corpus", "predictions").status == 0
    assert read_triplet_counts() == set()


def build_site_scene(name, generator):
    """A worker wears a hardhat, or has it lying at their feet."""
    x, worn = generator.randint(50, 400), generator.random() < 0.5
    hat = [x + 30, 60, x + 90, 105] if worn else [x + 130, 380, x + 190, 425]
    relation = {"pairs": [(0, 1)], "predicates": ["protected by" if worn else "has discarded"]}
    return SceneGraph(name, 640, 480, ["worker", "hardhat"], [[x, 60, x + 120, 430], hat], **relation)


def write_site(directory, photo_count):
    generator = random.Random(0)
    write_graphs(
        [build_site_scene(f"site-{number}.png", generator) for number in range(photo_count)], directory / "site.jsonl"
    )
    # The photos differ only in size, so they are distinct files with one backbone input.
    for number in range(photo_count):
        Image.new("RGB", (64 + 4 * number, 48 + 3 * number), (20, 100, 150)).save(directory / f"site-{number}.png")
    return directory / "site.jsonl"


def test_fine_tuning_learns_new_predicates_and_retains_existing_ones(vrd, predict, tmp_path):
    site = write_site(tmp_path, 40)
    assert "keeps its model's width" in vrd("train", "--data", site, "--from", "shipped", "--set", "width=8").err
    trained = vrd("train", "--data", site, "--from", "shipped", "--set", "epochs=5")
    assert trained.status == 0, trained.err
    assert json.loads(vrd("eval", "--data", site, "--task", "accuracy", "--format", "json").out)[0]["model"] == 100
    graphs = predict("--model", trained.out.strip())
    assert_woman_rides_bicycle(graphs)
    # New predicates can spread to rare label pairs, such as the farm's, which rehearsal hardly samples.
    assert find_scenes(graphs, "protected by") | find_scenes(graphs, "has discarded") <= {"farm"}


def test_fine_tuning_uses_the_knowledge_base(vrd, predict, tmp_path):
    assert not find_scenes(predict(), "saddle")
    # The added corpus competes with the model's own, whose counts outweigh it for a frequent pair like man and horse.
    write_saddling_sentences(tmp_path / "stable.txt", ["shepherd", "old shepherd", "young shepherd"], ["mule", "camel"])
    # The shipped model has a corpus of this name too.
    assert vrd("kb", "ingest", tmp_path / "stable.txt", "--corpus", "captions", "--workers", 1).status == 0
    settings = ["--set", "epochs=1", "--set", "learning_rate=1e-4"]
    trained = vrd("train", "--data", write_site(tmp_path, 6), "--from", "shipped", "--prior-source", "kb", *settings)
    assert trained.status == 0, trained.err
    assert vrd("kb", "remove", "--corpus", "captions").status == 0
    after = predict("--model", trained.out.strip(), "--explain")
    assert find_scenes(after, "saddle") - {"stable"} == {"farm"}
    assert_woman_rides_bicycle(after)
    assert after["farm"][0]["text"].keys() == {"books", "captions", "captions (kb)"}
