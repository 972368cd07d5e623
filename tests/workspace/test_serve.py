"""`Workspace.serve`."""

import asyncio
import logging
import socket
import threading
import webbrowser
from pathlib import Path
from queue import Queue

import httpx
import pytest

from tests.search.scenes import build_photo
from vrd import VrdError, Workspace
from vrd.store.scenes.writing import store_predictions


@pytest.fixture
def workspace():
    with Workspace() as opened:
        yield opened


def request_photos(url, **headers):
    return httpx.get(httpx.URL(url).copy_with(path="/api/photos"), headers=headers, timeout=60, trust_env=False)


def assert_port_is_free(explorer):
    socket.create_server(("127.0.0.1", httpx.URL(explorer.url).port)).close()


def test_serves_on_loopback_and_requires_token(workspace):
    store_predictions(workspace.store, "tiny", [build_photo("a", "dog")])
    with workspace.serve(port=0, allow_host="gallery.test") as explorer:
        base_url, _, token = explorer.url.partition("?token=")
        assert base_url.startswith("http://127.0.0.1:") and len(token) == 48 and token not in repr(explorer)
        assert [photo["id"] for photo in request_photos(explorer.url).json()["photos"]] == ["a"]
        assert request_photos(base_url).status_code == 401
        assert request_photos(explorer.url, host="gallery.test").status_code == 200
        assert request_photos(explorer.url, host="other.test").status_code == 403
    assert_port_is_free(explorer)


def test_starts_and_stops_inside_running_event_loop(workspace):
    async def run_notebook_cell():
        explorer = workspace.serve(port=0)
        status = request_photos(explorer.url).status_code
        explorer.stop()
        explorer.stop()
        return explorer, status

    explorer, status = asyncio.run(run_notebook_cell())
    assert status == 200
    assert_port_is_free(explorer)


def test_closing_workspace_stops_server_and_ends_wait(workspace):
    explorer = workspace.serve(port=0)
    (waiter := threading.Thread(target=explorer.wait, daemon=True)).start()
    assert request_photos(explorer.url).status_code == 200 and waiter.is_alive()
    workspace.close()
    waiter.join(30)
    assert not waiter.is_alive()
    assert_port_is_free(explorer)


def test_stop_before_first_request_releases_port(workspace):
    with workspace.serve(port=0) as explorer:
        pass
    assert_port_is_free(explorer)


def test_access_log_omits_token_and_logging_is_not_reconfigured(workspace, caplog, monkeypatch):
    monkeypatch.setenv("VRD_EXPLORER_TOKEN", token := "configured-token-0123456789")
    access_log = logging.getLogger("uvicorn.access")
    caplog.set_level(logging.INFO, access_log.name)
    with workspace.serve(port=0) as explorer:
        assert explorer.url.endswith(token) and request_photos(explorer.url).status_code == 200
    assert [message for message in caplog.messages if "GET /api/photos?token=***" in message]
    assert not [record for record in caplog.records if record.name == access_log.name and token in record.getMessage()]
    assert (access_log.handlers, access_log.filters, access_log.level) == ([], [], logging.INFO)


def test_browser_redirect_file_exists_until_stop(workspace, monkeypatch):
    opened_uris = Queue()
    monkeypatch.setenv("DISPLAY", ":0")
    monkeypatch.setattr(webbrowser, "open", opened_uris.put)
    with workspace.serve(port=0, browser=True) as explorer:
        redirect_file = Path.from_uri(opened_uris.get(timeout=30))
        assert explorer.url in redirect_file.read_text()
    assert not redirect_file.exists()


def test_invalid_or_occupied_port_raises(workspace):
    with pytest.raises(VrdError, match="port"):
        workspace.serve(port=70_000)
    with socket.create_server(("127.0.0.1", 0)) as listener, pytest.raises(VrdError, match="is in use"):
        workspace.serve(port=listener.getsockname()[1])
