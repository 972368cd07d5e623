"""The explorer when its stores are unreachable, replaced or slow."""

import asyncio
import os
import re
import shutil
from contextlib import closing

import pytest
from fastapi.testclient import TestClient

from tests.search.scenes import build_photo
from tests.store.relay import Relay
from tests.web.workspaces import TOKEN, create_photo
from vrd.services import knowledge_base
from vrd.settings import Settings
from vrd.store import Store
from vrd.store.graph import neo4j_engine
from vrd.store.scenes.writing import store_predictions
from vrd.web.limits import LIMITS
from vrd.web.middleware import SecurityMiddleware


@pytest.mark.parametrize("setup", ["servers"], indirect=True)
@pytest.mark.parametrize(("variable", "name"), [("VRD_DATABASE_URL", "PostgreSQL"), ("VRD_NEO4J_URL", "Neo4j")])
def test_unreachable_server_gives_503_and_recovers(create_client, setup, monkeypatch, caplog, variable, name):
    monkeypatch.setattr(neo4j_engine, "MAX_RETRY_SECONDS", 0)
    passwords = os.environ["VRD_NEO4J_PASSWORD"], re.search(r":(\w+)@", os.environ["VRD_DATABASE_URL"])[1]
    start, port, end = re.fullmatch(r"(.*:)(\d+)(/\w+|)", os.environ[variable]).groups()
    with closing(Relay(int(port))) as relay:
        monkeypatch.setenv(variable, f"{start}{relay.port}{end}")
        with Store(Settings.from_environment()) as store:
            store_predictions(store, "tiny", [build_photo("a", "dog")])
            client = create_client(store)
            assert client.get("/api/photos?q=dog").json()["total"] == 1
            relay.drop_connections()
            response = client.get("/api/photos?q=dog")
            relay.resume_forwarding()
            assert client.get("/api/photos?q=dog").json()["total"] == 1
    cause = response.json()["detail"]
    assert response.status_code == 503
    assert cause.startswith(name) and not any(word in cause + caplog.text for word in (*passwords, "Traceback"))


def test_recreated_workspace_is_served(create_client, empty_store, tmp_path):
    client = create_client(empty_store)
    for label in ("dog", "cat"):
        with Store(empty_store.settings) as writer:
            store_predictions(writer, "tiny", [create_photo(tmp_path, "pet.jpg", [label], [])])
            writer.update_graph()
        assert [card["labels"] for card in client.get("/api/photos?q=animal").json()["photos"]] == [[label]]
        shutil.rmtree(empty_store.settings.home)
    assert client.get("/api/photos").json()["photos"] == []


def test_search_has_timeout_and_length_limit(create_client, empty_store, monkeypatch):
    people = [f"person#{number}" for number in range(45)]
    store_predictions(
        empty_store, "tiny", [build_photo("crowd", *(f"{a}/near/{b}" for a in people for b in people if a < b))]
    )
    monkeypatch.setattr(LIMITS, "search_seconds", 0.2)
    for phrase, cause in [(" * ".join("*****"), "stopped after 0.2 s"), ("dog " * 51, "200 characters")]:
        assert cause in create_client(empty_store).get("/api/photos", params={"q": phrase}).json()["detail"]


def test_cancelled_request_gets_503():
    async def raise_cancelled(*_):
        raise asyncio.CancelledError

    response = TestClient(SecurityMiddleware(raise_cancelled, TOKEN), base_url="http://127.0.0.1").get("/")
    assert (response.status_code, response.json()) == (503, {"detail": "the server is stopping"})


def test_unexpected_exception_gives_500_without_traceback(create_client, empty_store, monkeypatch, caplog):
    monkeypatch.setattr(knowledge_base, "compute_corpus_sizes", lambda _: 1 / 0)
    monkeypatch.setattr("vrd.web.middleware.log.handlers", [caplog.handler])
    response = create_client(empty_store).get("/api/knowledge")
    assert (response.status_code, response.json()) == (500, {"detail": "ZeroDivisionError: division by zero"})
    assert "/api/knowledge: ZeroDivisionError" in caplog.text and "Traceback" not in caplog.text
