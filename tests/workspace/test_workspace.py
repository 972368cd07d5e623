"""The Python API, and the examples of its manual."""

import re
import shutil
import subprocess
import sys
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import vrd as api
from tests.search.scenes import build_photo
from tests.vision.speedups import share_sentence_encoders
from tests.vision.synthetic_datasets import write_stacks
from vrd import SceneGraph, Selection, Settings, VrdError, Workspace
from vrd.store.scenes.writing import store_predictions

MANUAL = (Path(__file__).parents[2] / "docs" / "python.md").read_text()
ASTRONAUT = Path(str(files("skimage") / "data/astronaut.png"))
SAMPLES = Path(api.__file__).parent / "samples"
OBJECTS = SceneGraph("objects", labels=["woman", "suit"], boxes=[[20, 15, 365, 512], [20, 150, 365, 512]])


@pytest.fixture
def workspace(monkeypatch):
    share_sentence_encoders(monkeypatch)
    with Workspace() as opened:
        yield opened


def test_the_manuals_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for example in re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL):
        exec(example, namespace)
    assert namespace["reasons"].predicate.tolist() == [namespace["predicate"]]
    assert (tmp_path / "drawings/camera.graph.jpg").is_file()


def test_importing_is_lazy():
    script = "import sys, vrd; print(*sys.modules); vrd.Workspace().kb.stats(); print(*sys.modules)"
    after_import, after_use = map(
        str.split, subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()
    )
    assert not {"numpy", "sqlalchemy"} & set(after_import) and not {"torch", "spacy"} & set(after_use)
    assert all(getattr(api, name).__name__ == name for name in dir(api)) and not hasattr(api, "Workspaces")


def test_a_directory_argument_ignores_environment_variables_and_chdir(tmp_path, monkeypatch):
    monkeypatch.setenv("VRD_DATABASE_URL", "not a url")
    monkeypatch.chdir(tmp_path)
    (text := tmp_path / "text.csv").write_text("caption\nA cup is on a book.\n")
    with Workspace("own") as workspace:
        monkeypatch.chdir(tmp_path.parent)
        assert workspace.kb.extract(text).predicate.tolist() == ["on"]
        workspace.kb.ingest(text, "site")
        assert workspace.kb.table(corpus="site").to_numpy().tolist() == [["site", "cup", "on", "book", 1]]
        assert (workspace.kb.remove(text), len(workspace.kb.stats())) == (1, 0)
    assert (tmp_path / "own/vrd.sqlite").is_file()


def test_paths_images_and_arrays_give_equal_graphs(workspace, tmp_path):
    image, exif = Image.open(ASTRONAUT), Image.Exif()
    exif[0x0112] = 6
    image.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "sideways.png", exif=exif)
    stored = workspace.predict(str(ASTRONAUT), OBJECTS)
    for photo in (image, np.asarray(image), np.asarray(image.convert("RGBA")), Image.open(tmp_path / "sideways.png")):
        graph = workspace.predict(photo, OBJECTS)
        assert graph.predicates and graph.to_dict() == stored.to_dict() | {"image": "photo"}
        assert graph.photo.tobytes() == image.tobytes()
    assert list(workspace.photos.graphs()) == [stored]
    assert workspace.predict(image, SceneGraph("none").to_detections()).labels == []

    for photo, cause in [
        (np.zeros((3, 8, 8), np.uint8), "height, width, 3"),
        (np.zeros((8, 8, 3)), "uint8"),
        (tmp_path, "predict_all"),
        ([ASTRONAUT], "predict_all"),
        (tmp_path / "missing.jpg", "missing.jpg"),
    ]:
        with pytest.raises(VrdError, match=cause):
            workspace.predict(photo, OBJECTS)


def test_a_trained_model_is_used_scored_and_compared(workspace, tmp_path):
    stacks = write_stacks(tmp_path / "stacks", {"train": 6, "val": 4, "test": 4})
    workspace.data.add(stacks)
    photo = stacks / "images/test-0.png"
    objects = workspace.data.open().split("test")[0]
    directories = []
    for seed in (0, 1):
        directories.append(workspace.train(prior_source="none", pixels=False, epochs=1, members=1, seed=seed))
        workspace.predict(photo, objects)
    assert workspace.photos.list(directories[1].name).sources[0] == sorted(["stacks", *(f.name for f in directories)])

    report = workspace.evaluate(task="accuracy", save_predictions=tmp_path / "saved.jsonl")
    assert workspace.score(tmp_path / "saved.jsonl").figures == report.figures
    assert workspace.score(workspace.data.open().split("test"))["all top-1"] == 100
    assert set(workspace.compare(directories, task="accuracy").seeds) == {2}
    assert set(workspace.compare(directories[0].name, task="accuracy").seeds) == {1}
    with pytest.raises(VrdError, match="predcls"):
        workspace.evaluate(task="detection")

    workspace.data.export(workspace.data.derive("stacks", predicates=Selection(top=1)), tmp_path / "subset")
    assert len(workspace.data.open(tmp_path / "subset").predicates) == 1

    shutil.copy(stacks / "test.jsonl", stacks / "images/test-1.png")
    with pytest.raises(VrdError, match=r"test-1\.png; the other 3 are stored"):
        workspace.predictor(boxes=stacks / "test.jsonl").predict_all((stacks / "images").glob("test-*"))


def test_predictor_reloads_changed_text_and_explains_earlier_graphs_unchanged(workspace, tmp_path):
    def ingest_predicate(predicate):
        (tmp_path / "triplets.csv").write_text(f"subject,predicate,object,count\nwoman,{predicate},suit,500\n")
        with Workspace() as another:
            another.kb.ingest(tmp_path / "triplets.csv")

    ingest_predicate("wear")
    predictor = workspace.predictor(prior_source="kb", predicates=iter(["wear", "hold"]), min_score=0)
    first = predictor.predict(ASTRONAUT, OBJECTS)
    reasons = predictor.explain(first).text.tolist()
    ingest_predicate("hold")
    second = predictor.predict(ASTRONAUT, OBJECTS)
    assert second != first and second == workspace.predictor(
        prior_source="kb", predicates=["wear", "hold"], min_score=0
    ).predict(ASTRONAUT, OBJECTS)
    assert predictor.explain(first).text.tolist() == reasons


@pytest.fixture
def populated_workspace(workspace, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("triplets.csv").write_text("subject,predicate,object\nman,ride,horse\nman,feed,horse\n")
    workspace.kb.ingest("triplets.csv", "notes")
    store_predictions(workspace.store, "model", [build_photo("a", "man/ride/horse", metadata={"site": "7"})])
    return workspace


def test_errors_name_the_invalid_argument(populated_workspace):
    kb, data, photos = populated_workspace.kb, populated_workspace.data, populated_workspace.photos
    for call, error, cause in [
        (lambda: Workspace(7), TypeError, "`place`"),
        (lambda: Workspace(""), VrdError, "neither a name nor a path"),
        (lambda: Workspace("postgresql://me:swordfish@localhost/vrd"), VrdError, "database_url"),
        (lambda: kb.ingest(""), VrdError, "neither a name nor a path"),
        (lambda: kb.ingest([]), VrdError, "empty"),
        (lambda: kb.ingest([7]), TypeError, "int"),
        (lambda: kb.ingest("missing.txt"), VrdError, "missing.txt"),
        (lambda: kb.ingest("triplets.csv", ["notes"]), TypeError, "`corpus` must be str or None, not list"),
        (lambda: kb.ingest("triplets.csv", kind="book"), VrdError, "'books' or 'captions'"),
        (lambda: kb.extract("triplets.csv", colum="text"), TypeError, "'colum'.*column"),
        (lambda: kb.extract("triplets.csv", workers=0), VrdError, "`workers`"),
        (lambda: kb.lookup(["man"]), TypeError, "`subject`"),
        (lambda: kb.lookup("man", limit=-1), VrdError, "`limit` must be int from 1"),
        (lambda: kb.lookup("man", limit="5"), TypeError, "`limit`"),
        (lambda: kb.lookup("man", corpus=[None]), TypeError, "NoneType"),
        (lambda: kb.lookup("man", corpus="note"), VrdError, "no corpus 'note'"),
        (lambda: populated_workspace.compare([]), VrdError, "empty"),
        (lambda: populated_workspace.score([7], SAMPLES / "dataset", "val"), TypeError, "SceneGraph"),
        (lambda: data.derive(SAMPLES / "dataset", labels=Selection(top=-1)), VrdError, "`top`"),
        (lambda: data.derive(SAMPLES / "dataset", labels=Selection(listed="missing")), VrdError, "missing"),
        (lambda: kb.table("counts"), VrdError, "triplet_counts"),
        (lambda: kb.learn(min_score=90), VrdError, "from 0 to 1"),
        (lambda: kb.embed(widht=5), TypeError, "width"),
        (lambda: data.add("missing"), VrdError, "missing"),
        (lambda: data.open(["one", "two"]), TypeError, "list"),
        (lambda: data.derive("one", labels=["dog"]), TypeError, "Selection"),
        (lambda: data.export("one", "out", "csv"), VrdError, "coco"),
        (lambda: photos.graphs("/photos/a.jpg"), VrdError, "with the id"),
        (lambda: photos.export("triplets.csv", replace="no"), TypeError, "`replace`"),
        (lambda: photos.export("triplets.csv/out.csv"), VrdError, "triplets.csv"),
        (lambda: populated_workspace.predictor(min_score=80), VrdError, "from 0 to 1"),
        (lambda: populated_workspace.predictor(detector=Path("triplets.csv")), VrdError, "triplets.csv"),
        (lambda: populated_workspace.predictor(label="dog"), TypeError, "labels"),
        (lambda: populated_workspace.explain(None), TypeError, "`graph`"),
        (lambda: populated_workspace.search(["man"]), TypeError, "`phrase`"),
        (lambda: populated_workspace.search("man", where="site=7"), TypeError, "`where`"),
        (lambda: populated_workspace.search("man", where={"site": ["7", "8"]}), VrdError, "one text"),
        (lambda: populated_workspace.query(None), TypeError, "`cypher`"),
        (lambda: populated_workspace.rebuild_graph("no"), TypeError, "`take_over`"),
    ]:
        with pytest.raises(error, match=cause) as raised:
            call()
        assert "swordfish" not in str(raised.value)


def test_a_malformed_file_does_not_discard_other_files_triplets(populated_workspace):
    Path("bad.json").write_text('{"annotations": [{"caption": ')
    with pytest.raises(VrdError) as raised:
        populated_workspace.kb.extract(["bad.json", "triplets.csv"], workers=1)
    assert raised.value.triplets.predicate.tolist() == ["ride", "feed"]
    with pytest.raises(VrdError):
        populated_workspace.kb.ingest(["bad.json", "triplets.csv"], "more", workers=1)
    assert len(populated_workspace.kb.lookup("man", corpus="more")) == 2


def test_numpy_scalars_iterators_and_none_options_are_accepted(populated_workspace):
    assert len(populated_workspace.kb.lookup(np.str_("man"), limit=np.int64(1))) == 1
    assert populated_workspace.search("man", where={"site": np.int64(7)}, min_score=np.float32(0.5)).total == 1
    assert populated_workspace.query("RETURN $n + 1 AS n", n=np.int64(1)).n[0] == 2
    assert populated_workspace.kb.ingest("triplets.csv", "notes", keep=None).unchanged == 1
    assert populated_workspace.kb.remove(Path().glob("*.nothing"), "notes") == 0
    assert populated_workspace.kb.remove(populated_workspace.sql("SELECT id FROM documents").id[0]) == 1


def test_repr_contains_no_password(tmp_path):
    url = "postgresql://me:swordfish@localhost/vrd"
    settings = Settings(tmp_path, url, "bolt://localhost", neo4j_password="swordfish")
    with Workspace(settings) as workspace:  # which contacts neither
        assert "swordfish" not in repr([settings, workspace, vars(workspace), vars(workspace.store)])
