"""Host and origin checks, and `vrd serve` as a process."""

import json
import signal
import socket
import subprocess
import sys
from urllib.parse import urlsplit

import httpx
import psutil
import pytest

from tests.web.workspaces import TOKEN, create_photo
from vrd.io.scene_files import write_graphs
from vrd.web.limits import LIMITS

CROSS_SITE_NAVIGATION = {"sec-fetch-site": "cross-site", "sec-fetch-dest": "document"}


@pytest.mark.parametrize(
    ("path", "headers", "status"),
    [
        ("/api/limits", {}, 200),
        ("/api/limits", {"host": "localhost:9000", "origin": "http://localhost:9000"}, 200),
        ("/api/limits", {"host": "[::1]:8765", "sec-fetch-site": "same-origin"}, 200),
        ("/api/limits", {"host": "Gallery.test"}, 200),
        ("/", CROSS_SITE_NAVIGATION, 200),
        ("/", {"host": "other.test:8765"}, 403),
        ("/", {"host": "localhost.other.test"}, 403),
        ("/", {"host": "127.0.0.1.other.test"}, 403),
        ("/", {"host": "["}, 403),
        ("/", {"host": ""}, 403),
        ("/", CROSS_SITE_NAVIGATION | {"sec-fetch-dest": "iframe"}, 403),
        ("/api/limits", CROSS_SITE_NAVIGATION, 403),
        ("/api/limits", {"origin": "http://other.test"}, 403),
        ("/api/limits", {"origin": "http://127.0.0.1:9999"}, 403),
        ("/api/limits", {"origin": "null"}, 403),
        ("/api/photos/1/picture", {"sec-fetch-site": "same-site", "sec-fetch-dest": "image"}, 403),
    ],
)
def test_cross_site_requests_and_unknown_hosts_are_rejected(create_client, empty_store, path, headers, status):
    response = create_client(empty_store, allowed_hosts=["gallery.test"]).get(path, headers=headers)
    assert response.status_code == status
    assert response.headers["content-security-policy"].startswith("default-src 'none'; script-src 'self';")
    assert response.headers["cross-origin-resource-policy"] == "same-origin"


def test_oversized_body_is_rejected_before_it_is_complete(site):
    server = urlsplit(site.url)
    part = bytes(LIMITS.request_bytes + 1)
    for path, rest in [
        ("predict", b"Content-Length: 9000000000\r\n\r\n"),
        ("cypher", b"Transfer-Encoding: chunked\r\n\r\n%x\r\n%b\r\n" % (len(part), part)),
    ]:
        with socket.create_connection((server.hostname, server.port), timeout=30) as connection:
            head = f"POST /api/{path}?token={TOKEN} HTTP/1.1\r\nHost: {server.netloc}\r\n"
            connection.sendall(head.encode() + rest)
            assert connection.recv(12) == b"HTTP/1.1 413"


@pytest.fixture
def serve_process(setup):
    """A running `vrd serve` process."""
    with subprocess.Popen([sys.executable, "-m", "vrd", "serve", "--port", "0"], stdout=subprocess.PIPE) as process:
        yield process
        process.kill()


def test_occupied_port_gives_error(vrd):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        outcome = vrd("serve", "--port", port := listener.getsockname()[1])
    assert outcome.status == 1 and f"port {port} is in use" in outcome.err and "--port" in outcome.err


def test_server_imports_neither_torch_nor_spacy():
    script = "import sys, vrd.web.app, vrd.web.server; sys.exit(bool({'torch', 'spacy'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_running_server_sees_writes_of_other_commands(serve_process, vrd, tmp_path):
    photo = create_photo(tmp_path, "rider.jpg", ["person", "horse"], [])
    write_graphs([photo.graph], tmp_path / "boxes.jsonl")
    url, token = serve_process.stdout.readline().decode().strip().split("?token=")
    with httpx.Client(
        base_url=url, headers={"Authorization": f"Bearer {token}"}, timeout=60, trust_env=False
    ) as client:

        def query_rows(query):
            return client.post("/api/cypher", json={"query": query}).json()["rows"]

        assert {
            connection.laddr.ip
            for connection in psutil.Process(serve_process.pid).net_connections()
            if not connection.raddr
        } == {"127.0.0.1"}
        assert client.get("/api/photos").json()["photos"] == []
        for predicate in ("feed", "ride"):
            triplet = {"subject": "man", "predicate": predicate, "object": "horse"}
            (file := tmp_path / f"{predicate}.jsonl").write_text(json.dumps(triplet))
            assert vrd("kb", "ingest", file).status == 0
            assert [predicate] in query_rows("MATCH ()-[p:PREDICATE]->() RETURN p.name")
        assert len(client.get("/api/knowledge/pair?subject=man&object=horse").json()["entries"]) == 2

        assert vrd("predict", photo.path, "--boxes", tmp_path / "boxes.jsonl").status == 0
        assert [card["id"] for card in client.get("/api/photos?q=horse").json()["photos"]] == [photo.id]
        assert query_rows("MATCH (i:Image) RETURN i.path") == [[photo.path]]

        serve_process.send_signal(signal.SIGINT)
        assert serve_process.wait(30) == 0
