import json
import re
import shutil
import sys
from importlib import metadata

import ladybug
import pytest
from sqlalchemy import text

from tests.servers import create_neo4j_driver, find_free_port
from tests.store.examples import build_photo, set_counts
from vrd.cli.demo import SAMPLES
from vrd.settings import SHIPPED_MODEL_DIRECTORY
from vrd.store.graph import consistency
from vrd.store.graph.ladybug_engine import LadybugEngine
from vrd.store.scenes import shipped_models
from vrd.store.scenes.writing import store_annotations, store_predictions
from vrd.store.sql.catalog import register_model


def run_doctor(vrd):
    outcome = vrd("doctor", "--format", "json")
    checks = {row["check"]: row for row in json.loads(outcome.out)}
    failed = {name: row["detail"] for name, row in checks.items() if row["status"] == "failed"}
    assert outcome.status == bool(failed)
    return checks, failed


@pytest.fixture
def edit_graph(store, request):
    """A function that modifies the graph directly, without updating SQL."""

    def execute_statement(statement):
        if store.settings.neo4j_url:
            with create_neo4j_driver(request.getfixturevalue("servers")) as driver:
                driver.execute_query(statement.replace("~", "Vrd:"))
        else:
            with ladybug.Database(store.settings.home / "graph.lbug", max_db_size=1 << 30) as database:
                ladybug.Connection(database).execute(statement.replace("~", ""))
            # Otherwise vrd would detect the modified file and rebuild the graph.
            (store.settings.home / "graph.intact").write_bytes(
                LadybugEngine(store.settings.home)._compute_fingerprint()
            )

    return execute_statement


def test_a_new_installation_passes_without_creating_a_workspace(vrd, tmp_path):
    checks, failed = run_doctor(vrd)
    assert failed == {} and vrd("--version").out.strip() in checks["versions"]["detail"]
    assert not (tmp_path / "workspace").exists()


def test_a_count_that_differs_from_its_mentions_fails(store, vrd):
    assert vrd("kb", "ingest", SAMPLES / "text").status == 0
    checks, failed = run_doctor(vrd)
    assert failed == {} and {"counts equal mentions", "graph equals SQL"} <= checks.keys()
    with store.write() as connection:
        connection.execute(text("UPDATE triplet_counts SET count = count + 1 WHERE predicate = 'ride'"))
    _, failed = run_doctor(vrd)
    assert "ride" in failed["counts equal mentions"] and "vrd graph rebuild" in failed["graph equals SQL"]


def test_every_graph_edit_is_detected_and_a_rebuild_reverts_it(store, edit_graph, monkeypatch):
    monkeypatch.setattr(consistency, "KEYS_PER_PAGE", {"images": 2, "triplet_counts": 2})
    set_counts(store, "books", {("man", "ride", "horse"): 2, ("man", "on", "horse"): 1, ("élan", "on", "hill"): 1})
    store_predictions(store, "model", [build_photo(name, metadata={"site": name}) for name in "abc"])
    edits = {
        "MATCH (i:Image {id: 'a'}) SET i.width = 7": "photos: 1 only in SQL",
        "CREATE (:~Image {id: 'zzz'})": "photos: 2 only in the graph",
        "MATCH (:Image {id: 'c'})-[e:HAS_TAG]->(:Tag) DELETE e": "tags: 1 only in SQL",
        "MATCH (o:Object {label: 'man'}) SET o.x2 = 1.0": "objects: 3 only in SQL",
        "CREATE (:~Object {row_id: 999})": "objects: 1 orphan nodes in the graph",
        "MATCH (:Object)-[r:RELATION]->(:Object) SET r.score = 0.5": "relations: 3 only in the graph",
        "MATCH (:Concept {name: 'élan'})-[p:PREDICATE]->(:Concept) DELETE p": "predicates: 1 only in SQL",
    }
    for edit, expected in edits.items():
        assert expected not in str(consistency.find_differences(store))
        edit_graph(edit)
        assert expected in str(consistency.find_differences(store))
    store.rebuild_graph()
    assert consistency.find_differences(store) == []


@pytest.mark.parametrize("setup", ["servers"], indirect=True)
def test_user_created_nodes_and_edges_are_not_differences(store, edit_graph):
    store_annotations(store, "set", [build_photo("a"), build_photo("b")])
    store.update_graph()
    edit_graph("MATCH (i:Image {id: 'a'}) CREATE (:Image {id: 'theirs'})-[:LIKES]->(i), (:Concept {name: 'own'})")
    store_annotations(store, "set", [build_photo("b")])
    assert consistency.find_differences(store) == []


def test_a_corrupt_model_fails_its_own_check(store, vrd, tmp_path):
    register_model(store, "mine", shutil.copytree(SHIPPED_MODEL_DIRECTORY, tmp_path / "mine"), "set")
    (tmp_path / "mine/weights.safetensors").write_bytes(b"cut short")
    _, failed = run_doctor(vrd)
    assert list(failed) == ["model mine"] and "weights.safetensors" in failed["model mine"]


def test_unreachable_servers_fail_without_printing_passwords(vrd, monkeypatch):
    monkeypatch.setenv("VRD_DATABASE_URL", f"postgresql://vrd:sesame@127.0.0.1:{find_free_port()}/vrd")
    monkeypatch.setenv("VRD_NEO4J_URL", f"bolt://127.0.0.1:{find_free_port()}")
    monkeypatch.setenv("VRD_NEO4J_PASSWORD", "sesame")
    checks, failed = run_doctor(vrd)
    assert list(failed) == ["SQL store", "graph"] and "sesame" not in str(checks)


def test_graphs_of_an_older_shipped_model_are_a_note(store, vrd, monkeypatch):
    monkeypatch.setitem(shipped_models.RELEASED_MODELS, "older", "0.1")
    store_predictions(store, "older", [build_photo("a")])
    checks, failed = run_doctor(vrd)
    assert not failed and checks["stored graphs"]["status"] == "note"
    assert "vrd 0.1's shipped model" in checks["stored graphs"]["detail"]


def test_an_unsatisfied_requirement_fails(vrd, monkeypatch):
    monkeypatch.setattr(metadata, "requires", lambda _: ["ladybug<0.1", "no-such-library>=1", "ray; extra == 'ray'"])
    _, failed = run_doctor(vrd)
    assert f"ladybug<0.1 is needed, and {ladybug.__version__} is installed" in failed["versions"]
    assert "no-such-library>=1 is needed, and none" in failed["versions"] and "ray" not in failed["versions"]


def test_an_import_error_does_not_stop_other_checks(vrd, monkeypatch):
    for module in ("torch", "vrd.vision.model.serialization"):
        monkeypatch.setitem(sys.modules, module, None)
    checks, failed = run_doctor(vrd)
    assert {"device", "model shipped"} <= failed.keys() and checks["SQL store"]["status"] == "ok"


def test_a_row_is_printed_before_the_next_check_starts(vrd, monkeypatch, capsys):
    monkeypatch.setattr("vrd.services.doctor._check_device", lambda: f"after <{capsys.readouterr().out}>")
    assert re.search(r"after <.*versions +ok", vrd("doctor").out)
