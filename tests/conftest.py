import gc
import os
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import pytest

from vrd.cli.main import run
from vrd.errors import VrdError
from vrd.settings import Settings
from vrd.store import Store

if "PYTEST_XDIST_WORKER" in os.environ:
    # PyTorch's threads spin while they wait, which is many times slower when each core has a test of its own.
    os.environ.setdefault("OMP_NUM_THREADS", "1")

SHORT_TEST_FILES = ("tests/io/", "tests/kb/", "tests/language/", "tests/vision/datasets/")
# These run the backbone on the same photos repeatedly. tests/services/test_prediction.py tests its determinism.
REPEATED_PHOTO_TEST_FILES = ("tests/bridge/", "tests/cli/", "tests/workspace/")


class CommandResult(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture(autouse=True)
def isolated_workspace(tmp_path, monkeypatch):
    """No test may reach the workspace or the servers of the person who runs it."""
    for name in [name for name in os.environ if name.startswith("VRD_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("VRD_HOME", str(tmp_path / "workspace"))


@pytest.fixture(autouse=True)
def shared_owl_vit_outputs(request, monkeypatch):
    if request.node.nodeid.startswith(REPEATED_PHOTO_TEST_FILES):
        from tests.vision.speedups import share_owl_vit_outputs

        share_owl_vit_outputs(monkeypatch)


@pytest.fixture
def vrd(capsys, monkeypatch):
    """Run a command in this process: `vrd("kb", "stats")`."""

    def run_command(*arguments):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["vrd", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            run()
        return CommandResult(stop.value.code or 0, *capsys.readouterr())

    return run_command


def pytest_addoption(parser):
    parser.addoption("--require-servers", action="store_true", help="fail, not skip, without the servers or Chromium")
    parser.addoption("--cypher-queries", type=int, default=150, help="generated queries to compare with Neo4j")
    parser.addoption("--cypher-photos", type=int, default=60, help="photos in the graph that they run on")
    parser.addoption("--cypher-file", type=Path, help="more queries to compare, one on each line")
    parser.addoption("--trials", type=int, default=1, help="how often to kill each command, and to fill its disk")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Give one xdist worker all tests that need the servers, so that they start once, and keep each file together."""
    # The longest group starts first and short files come last, so that the workers finish together.
    items.sort(key=lambda item: 0 if uses_servers(item) else 2 if item.nodeid.startswith(SHORT_TEST_FILES) else 1)
    for item in items:
        item.add_marker(pytest.mark.xdist_group("servers" if uses_servers(item) else item.nodeid.partition("::")[0]))


def uses_servers(item):
    return "servers" in item.fixturenames or "servers" in item.name.partition("[")[2]


def pytest_collection_finish():
    # The imports have created millions of objects, which each garbage collection would otherwise scan.
    gc.freeze()


def pytest_unconfigure():
    gc.unfreeze()  # extension modules report objects that are not collected at exit as leaks


@pytest.fixture(scope="session")
def servers(request):
    """The variables of a PostgreSQL and a Neo4j server that last for the whole run."""
    from tests.servers import run_test_servers

    with ExitStack() as stack:
        try:
            variables = stack.enter_context(run_test_servers())
        except (VrdError, OSError) as error:
            fail_or_skip = pytest.fail if request.config.getoption("--require-servers") else pytest.skip
            fail_or_skip(f"no PostgreSQL and Neo4j to test on: {error}")
        yield variables


@pytest.fixture(params=["embedded", "servers"])
def setup(request, isolated_workspace, monkeypatch):
    """Empty stores behind the `VRD_*` variables: SQLite with Ladybug, then PostgreSQL with Neo4j."""
    if request.param == "servers":
        from tests.servers import reset_servers

        variables = request.getfixturevalue("servers")
        reset_servers(variables)
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
    return request.param


@pytest.fixture
def store(setup):
    with Store(Settings.from_environment()) as opened_store:
        yield opened_store
