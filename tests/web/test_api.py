"""The gallery and knowledge base endpoints, on embedded stores and on servers."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import Engine, event

from tests.store.examples import build_photo as build_example_photo
from tests.web.workspaces import MARKUP, create_photo
from vrd.store.scenes.writing import store_predictions


def get_file_names(response):
    assert response.status_code == 200, response.text
    return [photo["path"].rpartition("/")[2] for photo in response.json()["photos"]]


def test_gallery_paginates_searches_and_filters(client, photos):
    def list_file_names(**parameters):
        return get_file_names(client.get("/api/photos", params=parameters))

    dogs = [name for name in photos if name.startswith("dog")]
    assert list_file_names() + list_file_names(page=2) == sorted(photos) and list_file_names(page=3) == []
    first = client.get("/api/photos").json()
    assert [first[key] for key in ("source", "total", "pages")] == ["tiny", 30, 2]
    assert first["photos"][0]["relations"][0] == {
        "subject": "person",
        "predicate": "ride",
        "object": "horse",
        "index": 0,
    }
    wearing = client.get("/api/photos", params={"q": "person wearing a hat"}).json()["photos"][0]
    assert [relation["predicate"] for relation in wearing["relations"]] == ["wear", "ride"]

    assert list_file_names(q="man riding a horse")[0] == "a-rider.jpg"
    assert list_file_names(q="animal on a sofa") + list_file_names(q="animal on a sofa", page=2) == dogs[::-1]
    assert list_file_names(q="giraffe eating a pizza") == []
    assert list_file_names(source="truth") == ["a-rider.jpg"]
    assert list_file_names(where="site=north") == list_file_names(since="2024-01-01") == ["a-rider.jpg"]
    assert list_file_names(until="2023-01-01") + list_file_names(until="2023-01-01", page=2) == dogs
    assert list_file_names(q="dog", where="site=north") == []

    assert client.get("/api/filters").json() == {
        "sources": [
            {"name": "tiny", "kind": "predicted", "photos": 30},
            {"name": "truth", "kind": "annotated", "photos": 1},
        ],
        "default_source": "tiny",
        "timed": True,
        "metadata": {MARKUP: [MARKUP], "site": ["north", "south"]},
    }
    for parameters, hint in [
        ({"source": "nobody"}, "tiny, truth"),
        ({"page": 0}, "page"),
        ({"page": 10**30}, "page"),
        ({"q": "a\0b"}, "q"),
        ({"since": "yesterday-ish"}, "yesterday-ish"),
        ({"where": "site"}, "site"),
    ]:
        response = client.get("/api/photos", params=parameters)
        assert response.status_code in (400, 422) and hint in response.json()["detail"]


def test_last_page_cost_is_linear_in_photo_count(create_client, empty_store):
    store_predictions(empty_store, "tiny", [build_example_photo(f"{number:04}") for number in range(2400)])
    thousands_of_steps = []

    def count_steps(connection):
        connection.connection.driver_connection.set_progress_handler(lambda: thousands_of_steps.append(1), 1000)

    event.listen(Engine, "engine_connect", count_steps)
    try:
        assert get_file_names(create_client(empty_store).get("/api/photos?page=100"))[-1] == "2399.jpg"
    finally:
        event.remove(Engine, "engine_connect", count_steps)
    assert 0 < 1000 * len(thousands_of_steps) < 200 * 2400


def test_photo_has_graph_of_each_source(client, photos):
    rider = photos["a-rider.jpg"]
    photo = client.get(f"/api/photos/{rider.id}").json()
    assert (photo["path"], photo["taken"], photo["metadata"]) == (rider.path, rider.taken, {"site": "north"})
    predicted, annotated = photo["graphs"]
    assert {"image": "a-rider.jpg", **predicted["graph"]} == rider.graph.to_dict()
    assert (annotated["name"], annotated["kind"]) == ("truth", "annotated")
    assert client.get("/api/photos/0123").status_code == 404


def test_knowledge_endpoints_return_counts_and_sentences(client):
    overview = client.get("/api/knowledge").json()
    assert [(corpus["corpus"], corpus["mentions"]) for corpus in overview["corpora"]] == [("books", 1), ("captions", 7)]
    assert overview["concepts"][0] == "man"

    horse = client.get("/api/knowledge/concept", params={"name": "Horses"}).json()
    assert [list(item.values()) for item in horse["as_subject"]] == [["horse", "stand in", "field", 1]]
    assert [(item["predicate"], item["count"]) for item in horse["as_object"]] == [
        ("ride", 3),
        ("feed", 1),
        ("lead", 1),
    ]

    entries = client.get("/api/knowledge/pair", params={"subject": "men", "object": "horse"}).json()["entries"]
    probabilities = [(entry["corpus"], entry["predicate"], entry["probability"]) for entry in entries]
    assert probabilities == [("books", "lead", 1), ("captions", "ride", 0.75), ("captions", "feed", 0.25)]
    assert entries[0]["examples"] == ["The man led the horse away."]

    support = client.get("/api/knowledge/support", params={"subject": "person", "predicate": "wears", "object": "hat"})
    assert support.json() == [{"corpus": "captions", "sentence": "A woman wears a hat."}]


def test_missing_workspace_reads_as_empty_and_is_not_created(create_client, empty_store):
    client = create_client(empty_store)
    assert (
        get_file_names(client.get("/api/photos"))
        == get_file_names(client.get("/api/photos", params={"q": "dog"}))
        == []
    )
    assert client.get("/api/filters").json()["sources"] == []
    assert client.get("/api/knowledge").json() == {"corpora": [], "concepts": []}
    assert "vrd predict" in client.post("/api/cypher", json={"query": "RETURN 1"}).json()["detail"]
    with ThreadPoolExecutor(4) as pool:  # a page sends concurrent requests
        assert {response.status_code for response in pool.map(client.get, ["/api/filters"] * 8)} == {200}
    assert not empty_store.settings.home.exists()


@pytest.mark.parametrize("path", ["/static/../app.py", "/static/%2e%2e/app.py", "/static/js", "/redoc"])
def test_only_static_files_are_served(create_client, empty_store, path):
    assert create_client(empty_store).get(path).status_code == 404


def test_matched_relation_is_first_for_unnormalized_labels(create_client, empty_store, tmp_path):
    relations = [(0, "wear", 2, 0.9), (0, "ride", 1, 0.2)]
    store_predictions(empty_store, "tiny", [create_photo(tmp_path, "a.jpg", ["Men", "horses", "hat"], relations)])
    (card,) = create_client(empty_store).get("/api/photos?q=man riding a horse").json()["photos"]
    assert [relation["predicate"] for relation in card["relations"]] == ["ride", "wear"]
