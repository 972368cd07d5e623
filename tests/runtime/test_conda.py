import hashlib
import io
import json
import random
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from vrd.errors import VrdError
from vrd.runtime import conda


def test_package_is_cached_and_incomplete_install_is_repeated(tmp_path, monkeypatch):
    prefix = conda.install_packages("six", dependencies=False, cache=tmp_path)
    (prefix / ".complete").unlink()
    (prefix / "site-packages" / "six.py").unlink()
    assert conda.install_packages("six", dependencies=False, cache=tmp_path) == prefix
    assert (prefix / "site-packages" / "six.py").is_file()

    monkeypatch.setattr(conda.subprocess, "run", lambda *_, **__: pytest.fail("started a download"))
    assert conda.install_packages("six", dependencies=False, cache=tmp_path) == prefix


@pytest.mark.parametrize("dependencies", [True, False])
def test_unknown_version_gives_one_line_error(tmp_path, dependencies):
    with pytest.raises(VrdError, match=r"^cannot fetch six=999 from conda-forge into .+: .+$"):
        conda.install_packages("six=999", dependencies=dependencies, cache=tmp_path)


def build_package(content):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:bz2") as archive:
        member = tarfile.TarInfo("weights")
        member.size = len(content)
        archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


WEIGHTS = random.Random(0).randbytes(50_000)
PACKAGE = build_package(WEIGHTS)
RECORD = {"name": "w", "version": "1", "build": "0", "build_number": 0, "sha256": hashlib.sha256(PACKAGE).hexdigest()}


class ChannelHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        index = json.dumps({"packages": {"w-1-0.tar.bz2": RECORD}}).encode()
        if not (content := {"/noarch/repodata.json": index, "/noarch/w-1-0.tar.bz2": PACKAGE}.get(self.path)):
            return self.send_error(404)
        fault = self.server.fault if content is PACKAGE else None
        content = build_package(b"other") if fault == "substituted" else content
        self.send_response(200)
        self.send_header("Content-Length", len(content))
        self.end_headers()
        self.wfile.write(content[:20_000] if fault else content)
        return fault == "stalled" and self.rfile.read(1)

    def do_HEAD(self):
        self.send_error(404)


@pytest.fixture
def channel(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), ChannelHandler) as server:
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
        monkeypatch.setattr(conda, "CHANNEL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("RATTLER_CACHE_DIR", str(tmp_path / "index"))
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    ("fault", "cause"), [("truncated", "interrupted"), ("stalled", "interrupted"), ("substituted", "SHA-256 mismatch.")]
)
def test_failed_download_gives_one_line_error_and_retry_succeeds(channel, tmp_path, monkeypatch, fault, cause):
    channel.fault = fault
    monkeypatch.setattr(conda, "REQUEST_TIMEOUT_SECONDS", 3 if fault == "stalled" else 60)
    with pytest.raises(VrdError, match=f"^cannot fetch w from .*{cause}$"):
        conda.install_packages("w", dependencies=False, cache=tmp_path)
    channel.fault = None
    assert (conda.install_packages("w", dependencies=False, cache=tmp_path) / "weights").read_bytes() == WEIGHTS


def test_offline_install_requires_cached_package(channel, tmp_path):
    channel.fault = None
    prefix = conda.install_packages("w", dependencies=False, cache=tmp_path)
    channel.shutdown()
    channel.server_close()
    assert conda.install_packages("w", dependencies=False, cache=tmp_path) == prefix
    with pytest.raises(VrdError, match=r"^cannot fetch w from .*Connection refused.*$"):
        conda.install_packages("w", dependencies=False, cache=tmp_path / "cold")


def test_unwritable_cache_error_names_directory(channel, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(VrdError, match=r"cannot write to .*file/conda .*XDG_CACHE_HOME"):
        conda.install_packages("w", cache=tmp_path / "file")
