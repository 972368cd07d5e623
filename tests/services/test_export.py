import csv
import json
import random
import resource
import subprocess
import sys
from dataclasses import replace
from itertools import permutations

import networkx
import pytest
from pyarrow import parquet

from tests.special_characters import SPECIAL_STRINGS, XML_SAFE_STRINGS
from tests.store.examples import assert_graph_equals_sql, build_photo, only_embedded, run_sql
from vrd.errors import VrdError
from vrd.io.scene_files import read_graphs
from vrd.scene import SceneGraph, normalize_name
from vrd.services.datasets import open_dataset
from vrd.services.export import FORMATS_BY_SUFFIX, export_graphs
from vrd.store.scenes.writing import StoredPhoto, store_annotations, store_predictions
from vrd.store.sql.catalog import register_model

LABEL = '=1+1 <b a="é">,\r&'
PHOTOS = [
    build_photo("a", ["man", LABEL, "hat"], taken="2024-05-01T12:00:00", metadata={"path": "north"}),
    build_photo("b", []),
    build_photo("c", ["dog", "ball"], "chase"),
]


@pytest.fixture
def populated_store(store):
    store_predictions(store, "m", PHOTOS)
    store_annotations(store, "pets", [build_photo("c", split="test"), build_photo("d", split="train")])
    return store


@pytest.fixture
def run_export(populated_store, vrd, tmp_path):
    def export_file(name, *options):
        outcome = vrd("export", tmp_path / "out" / name, *options)
        assert outcome.status == 0, outcome.err
        return tmp_path / "out" / name

    return export_file


def test_json_lines_export_round_trips(run_export):
    file = run_export("m.jsonl")
    assert [graph.triplets() for graph in read_graphs(file)] == [
        [("man", "ride", '=1+1 <b a="é">, &')],
        [],
        [("dog", "chase", "ball")],
    ]
    first = replace(PHOTOS[0].graph, image="/photos/a.jpg").to_dict()
    known = {"id": "a", "taken": "2024-05-01T12:00:00", "metadata": {"path": "north"}}
    assert json.loads(file.read_bytes().splitlines()[0]) == first | known
    lines = run_export("pets", "--to", "jsonl", "--source", "pets").read_bytes().splitlines()
    assert [json.loads(line)["split"] for line in lines] == ["test", "train"]


@only_embedded
def test_coco_has_the_relations(run_export):
    coco = json.loads(run_export("m.json").read_bytes())
    names = {kind: {item["id"]: item["name"] for item in coco[kind]} for kind in ("categories", "rel_categories")}
    labels = {item["id"]: names["categories"][item["category_id"]] for item in coco["annotations"]}
    assert [item["score"] for item in coco["rel_annotations"]] == [0.75, 0.75]
    assert [image["file_name"] for image in coco["images"]] == [p.path for p in PHOTOS]
    assert [
        (labels[item["subject_id"]], names["rel_categories"][item["predicate_id"]], labels[item["object_id"]])
        for item in coco["rel_annotations"]
    ] == [triplet for p in PHOTOS for triplet in p.graph.triplets()]


@only_embedded
def test_networkx_reads_the_graphml(run_export):
    graph = networkx.read_graphml(run_export("m.graphml"))
    assert (len(graph), graph.number_of_edges()) == (3 + 5, 5 + 2)
    assert graph.edges["i0o0", "i0o1"] == {"type": "RELATION", "predicate": "ride", "score": 0.75}
    assert [graph.nodes["i0o1"][name] for name in ("label", "x2")] == [LABEL, 50]
    assert [graph.nodes["i0"][name] for name in ("width", "path", "metadata_path")] == [100, "/photos/a.jpg", "north"]


@only_embedded
@pytest.mark.parametrize(
    ("table", "column", "values"),
    [
        ("relations", "object_label", [LABEL, "ball"]),
        ("objects", "index", [0, 1, 2, 0, 1]),
        ("photos", "metadata_path", ["north", None, None]),
    ],
)
def test_csv_and_parquet_contain_the_same_table(run_export, table, column, values):
    rows = parquet.read_table(run_export("m.parquet", "--table", table)).to_pylist()
    assert [row[column] for row in rows] == values
    with run_export("m.CSV", "--table", table).open(encoding="utf-8-sig", newline="") as file:
        as_text = {None: "", LABEL: f"'{LABEL}"}
        assert list(csv.DictReader(file)) == [{k: as_text.get(v, str(v)) for k, v in row.items()} for row in rows]


@only_embedded
def test_rejected_export_preserves_existing_files(populated_store, vrd, tmp_path):
    (directory := tmp_path / "out").mkdir()
    home, file, stored = populated_store.settings.home, directory / "m.jsonl", directory / "scan"
    (home / "models/m").mkdir(parents=True)
    kept = [file, stored, directory / "new.JPG", home / "models/m/model.json"]
    for path in kept:
        path.write_text("mine")
    (directory / "link.csv").symlink_to(home / "vrd.sqlite")
    store_predictions(populated_store, "m", [build_photo("e", path=str(stored), metadata={"bell\a": "rung"})])
    populated_store.update_graph()
    workspace_files = [
        home / "vrd.sqlite",
        home / "vrd.sqlite-wal",
        home / "graph.lbug",
        directory / "link.csv",
        kept[-1],
    ]
    for options, expected_error in [
        ([file], "--replace"),
        ([file, "--replace", "--to", "graphml"], "control character"),
        ([file, "--replace", "--table", "objects"], "CSV and Parquet"),
        ([file, "--replace", "--source", "x"], "m, pets"),
        ([directory / "m.xlsx"], "--to"),
        ([directory, "--replace", "--to", "csv"], "not a file"),
        *(([path, "--replace", "--to", "csv"], "a photo") for path in kept[1:3]),
        *(([path, "--replace", "--to", "csv"], "own files") for path in workspace_files),
    ]:
        outcome = vrd("export", *options)
        assert (outcome.status, expected_error in outcome.err) == (1, True), outcome.err
    assert len(list(directory.iterdir())) == 4 and {path.read_text() for path in kept} == {"mine"}
    assert vrd("export", home / "graph.csv").status == 0


@only_embedded
@pytest.mark.parametrize("suffix", FORMATS_BY_SUFFIX)
def test_export_to_a_full_disk_preserves_the_existing_file(populated_store, vrd, tmp_path, suffix):
    store_predictions(populated_store, "m", generate_photos(random.Random(0), 100, XML_SAFE_STRINGS))
    (directory := tmp_path / "out").mkdir()
    (file := directory / f"m{suffix}").write_text("mine")
    assert vrd("export", tmp_path / file.name).status == 0
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    for max_bytes in (100, (tmp_path / file.name).stat().st_size - 1):
        resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, limits[1]))
        try:
            with pytest.raises((OSError, VrdError), match="too large"):
                export_graphs(populated_store, file, replace=True)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert [(path, path.read_text()) for path in directory.iterdir()] == [(file, "mine")]


@only_embedded
def test_killed_export_preserves_the_existing_file(populated_store, vrd, tmp_path):
    (file := tmp_path / "m.jsonl").write_text("mine")
    kill_statement = "from vrd.scene import SceneGraph; SceneGraph.to_dict = lambda _: os.kill(os.getpid(), 9)"
    script = f"import os; {kill_statement}; from vrd.cli.main import run; run()"
    assert subprocess.run([sys.executable, "-c", script, "export", file, "--replace"], check=False).returncode == -9
    assert file.read_text() == "mine"
    assert vrd("export", file, "--replace").status == 0 and len(list(read_graphs(file))) == 3


def generate_photos(rng, count, texts):
    names = [normalize_name("name", text) for text in texts]
    for number in range(count):
        labels = rng.choices(names, k=rng.randrange(5))
        corners = [[rng.randrange(400) / 8 for _ in "xy"] for _ in labels]
        boxes = [[x, y, x + rng.randrange(8, 400) / 8, y + rng.randrange(8, 400) / 8] for x, y in corners]
        pairs = [pair for pair in permutations(range(len(labels)), 2) if rng.random() < 0.4]
        scores, relation_scores = ([rng.random() for _ in each] for each in (labels, pairs))
        predicates = rng.choices(labels, k=len(pairs)) if labels else []
        path = f"/photos/{rng.choice(names)}{number}.jpg".replace("\\", "")  # a dataset reads it as a separator
        yield StoredPhoto(
            f"r{number}", path, SceneGraph(path, 100, 120, labels, boxes, scores, pairs, predicates, relation_scores)
        )


def test_the_formats_that_vrd_reads_round_trip(store, tmp_path):
    photos = list(generate_photos(random.Random(0), 80, SPECIAL_STRINGS))
    store_predictions(store, "m", photos)
    assert export_graphs(store, tmp_path / "m.jsonl") == ("m", len(photos))
    assert list(read_graphs(tmp_path / "m.jsonl")) == [each.graph for each in photos]

    # COCO is read as a dataset, which has no scores.
    annotations = [each._replace(graph=replace(each.graph, scores=None, relation_scores=None)) for each in photos]
    store_annotations(store, "facts", annotations)
    export_graphs(store, tmp_path / "test.json", source="facts")
    assert list(open_dataset(store, str(tmp_path / "test.json")).split("test")) == [each.graph for each in annotations]


def run_json_command(vrd, *command):
    return json.loads(vrd(*command, "--format", "json").out)


def test_photos_are_removed_by_id_path_or_directory(populated_store, vrd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    paths = {"e": "a_b/e.jpg", "f": "a_b/below/f.jpg", "g": "a_b2/g.jpg", "h": "a-b/h.jpg", "i": "i.jpg"}
    store_predictions(
        populated_store, "m", [build_photo(name, path=str(tmp_path / path)) for name, path in paths.items()]
    )
    (tmp_path / "i.jpg").write_text("a photo")
    populated_store.update_graph()
    for names in (["a", "missing.jpg"], [""], ["a", "--source", "pets"]):
        assert vrd("photos", "remove", *names).status == 1
    assert vrd("photos", "remove", "a", "a_b/", "i.jpg").err == "Removed the graphs of 4 photos\n"
    assert vrd("photos", "remove", "/photos/c.jpg", "--source", "m").status == 0
    remaining = {row["id"]: row["sources"] for row in run_json_command(vrd, "photos", "list")}
    assert remaining == {"b": ["m"], "c": ["pets"], "d": ["pets"], "g": ["m"], "h": ["m"]}
    assert [row["id"] for row in run_json_command(vrd, "photos", "list", "--source", "pets", "--offset", 1)] == ["d"]
    assert (tmp_path / "i.jpg").exists()
    assert run_sql(populated_store, "SELECT * FROM changed_images") == []
    assert_graph_equals_sql(populated_store)


def test_removing_a_model_deletes_only_its_own_files_in_the_workspace(populated_store, vrd, tmp_path):
    models_directory = populated_store.settings.home / "models"
    directories = {
        "m": models_directory / "m",
        "with photo": models_directory / "n",
        "outside": tmp_path / "own",
        "linked": models_directory / "link",
    }
    for name, directory in directories.items():
        directory.symlink_to(directories["outside"]) if name == "linked" else directory.mkdir(parents=True)
        (directory / "weights.safetensors").touch()
        register_model(populated_store, name, directory, "pets")
    (models_directory / "n" / "mine.png").touch()
    store_predictions(populated_store, "shipped", [build_photo("a")])
    counts = [(row["name"], row["photos"]) for row in run_json_command(vrd, "models", "list")]
    assert counts == [("shipped", 1), ("m", 3), ("with photo", 0), ("outside", 0), ("linked", 0)]
    assert vrd("models", "remove", "pets").status == 1
    for name in directories:
        assert vrd("models", "remove", name).status == 0
    assert [row["name"] for row in run_json_command(vrd, "models", "list")] == ["shipped"]
    assert not directories["m"].exists()
    assert [file.name for file in (models_directory / "n").iterdir()] == ["mine.png"]
    assert (directories["outside"] / "weights.safetensors").exists()
    assert run_sql(populated_store, "SELECT id FROM images ORDER BY id") == [("a",), ("c",), ("d",)]
    assert_graph_equals_sql(populated_store)
