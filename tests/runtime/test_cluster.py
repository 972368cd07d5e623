"""`--ray` on a real cluster of two nodes, which the test starts on loopback."""

import secrets
import shutil
import socket
import sys
from contextlib import suppress
from tempfile import TemporaryDirectory

import psutil
import pytest

from tests.vision.synthetic_datasets import write_stacks
from vrd.cli.demo import SAMPLES
from vrd.errors import VrdError
from vrd.kb import pipeline
from vrd.kb.extraction.options import BUNDLED_MODEL
from vrd.runtime.cluster import open_cluster_workers
from vrd.runtime.parallel import collect_in_order
from vrd.services import prediction
from vrd.settings import SHIPPED_MODEL_DIRECTORY

TABLES = "documents mentions triplet_counts images image_metadata scenes objects relations".split()  # noqa: SIM905
GRAPH_QUERIES = [
    "MATCH (s:Concept)-[p:PREDICATE]->(o:Concept) RETURN s.name, p.name, o.name, p.count, p.corpus",
    "MATCH (i:Image)-[:HAS_OBJECT]->(s:Object)-[r:RELATION]->(o:Object) RETURN i.path, s.x1, r.predicate, r.score",
]


@pytest.fixture
def ray(monkeypatch):
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # on any system, this keeps Ray to loopback
    monkeypatch.setenv("RAY_AUTH_TOKEN", secrets.token_hex())
    return pytest.importorskip("ray")


@pytest.fixture
def cluster(ray, monkeypatch):
    from ray._private.node import Node
    from ray.cluster_utils import Cluster

    # Even with the dashboard and usage statistics off, that process would look for a cloud's metadata service.
    monkeypatch.setattr(Node, "start_api_server", lambda *_, **__: None)
    # Not under tmp_path, which is too long for a Unix socket path.
    with TemporaryDirectory(ignore_cleanup_errors=True) as directory:
        monkeypatch.setenv("RAY_TMPDIR", directory)
        node = {"num_cpus": 1, "node_ip_address": "127.0.0.1", "object_store_memory": 400 << 20}
        nodes = Cluster(shutdown_at_exit=False)
        try:
            nodes.add_node(**node, include_dashboard=False, include_log_monitor=False, no_monitor=True)
            nodes.add_node(**node)
            yield nodes
        finally:
            nodes.shutdown()


def list_busy_workers(node):
    workers = []
    for child in psutil.Process(node.all_processes["raylet"][0].process.pid).children(recursive=True):
        with suppress(psutil.Error):
            workers += [child] * ("".join(child.cmdline()).startswith("ray::_run"))
    return workers


def kill_worker_after_first_result(monkeypatch, module, nodes, kill):
    """After the first result, call `kill` once with a worker of `nodes` that is running a task."""
    killed = []

    def collect_results(submitted, buffer_size):
        for result in collect_in_order(submitted, buffer_size):
            yield result
            if not killed and (workers := [worker for node in nodes for worker in list_busy_workers(node)]):
                killed.append(workers[0])
                kill(workers[0])

    monkeypatch.setattr(module, collect_in_order.__name__, collect_results)
    return killed


def dump_store(vrd):
    results = [vrd("sql", f"SELECT * FROM {table}", "--format", "jsonl") for table in TABLES]
    results += [vrd("query", query, "--format", "jsonl") for query in GRAPH_QUERIES]
    assert all(result.status == 0 and result.out for result in results)
    return [sorted(result.out.splitlines()) for result in results]


def test_cluster_run_matches_local_run_despite_killed_workers(cluster, vrd, tmp_path, monkeypatch):
    stacks = write_stacks(tmp_path / "stacks", {"test": 10})
    (stacks / "images/test-3.png").write_bytes((stacks / "images/test-3.png").read_bytes()[:100])
    (tmp_path / "sites.csv").write_text("photo,site\ntest-1.png,north\n")
    (tmp_path / "many.txt").write_text("".join(f"A man rides a horse on {n} hills.\n" for n in range(4000)))
    shutil.copytree(SHIPPED_MODEL_DIRECTORY, tmp_path / "own/model")
    shutil.copy(BUNDLED_MODEL, tmp_path / "own/extractor.onnx")
    monkeypatch.setattr(pipeline, "BATCH_CHARACTERS", 20_000)
    monkeypatch.setattr(prediction, "PHOTOS_PER_CLUSTER_TASK", 2)
    ingest = ["kb", "ingest", SAMPLES / "text", tmp_path / "many.txt", "--model", tmp_path / "own/extractor.onnx"]
    predict = ["predict", stacks / "images", "--boxes", stacks / "test.jsonl", "--model", tmp_path / "own/model"]
    predict += ["--metadata", tmp_path / "sites.csv", "--min-score", 0, "--format", "jsonl", "--draw"]
    assert vrd(*ingest, "--workers", 1).status == 0
    local = vrd(*predict, tmp_path / "drawings-local")
    expected = dump_store(vrd)

    # Delete the model files, so that replacement workers cannot read them from the driver's file system.
    def kill_process(worker):
        (tmp_path / "own/extractor.onnx").unlink()
        worker.kill()

    def kill_node(worker):
        shutil.rmtree(tmp_path / "own")
        worker.kill()
        cluster.remove_node(second, allow_graceful=False)

    (second,) = cluster.worker_nodes
    monkeypatch.setenv("VRD_HOME", str(tmp_path / "by ray"))
    killed = kill_worker_after_first_result(monkeypatch, pipeline, [second, cluster.head_node], kill_process)
    ingested = vrd(*ingest, "--ray", cluster.address)
    assert ingested.status == 0 and "2 core(s)" in ingested.err and killed, ingested.err
    killed = kill_worker_after_first_result(monkeypatch, prediction, [second], kill_node)
    remote = vrd(*predict, tmp_path / "drawings-remote", "--ray", cluster.address)
    assert killed and (remote.status, remote.out) == (1, local.out) and "test-3.png cannot be read" in remote.err
    assert dump_store(vrd) == expected
    local_drawings, remote_drawings = (
        {file.name: file.read_bytes() for file in (tmp_path / name).iterdir()}
        for name in ("drawings-local", "drawings-remote")
    )
    assert local_drawings == remote_drawings and len(local_drawings) == 9

    monkeypatch.setattr("vrd.runtime.cluster.version", lambda _: "99.0")
    with (
        pytest.raises(VrdError, match=r"and needs 99\.0"),
        open_cluster_workers(cluster.address, lambda: str) as workers,
    ):
        workers.submit(1).result()
    monkeypatch.setattr("ray.__version__", "1.0.0")
    with (
        pytest.raises(VrdError, match=r"Version mismatch.* Ray: 1\.0\.0"),
        open_cluster_workers(cluster.address, lambda: str),
    ):
        pass


def test_invalid_cluster_address_gives_one_line_error(ray, vrd, monkeypatch):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        closed_address = f"127.0.0.1:{reserved.getsockname()[1]}"
        monkeypatch.setattr(ray, "init", lambda *_, **__: pytest.fail("Ray would wait, or start a cluster"))
        for address in [closed_address, "127.0.0.1", "127.0.0.1:port", f"ray://{closed_address}", "local"]:
            monkeypatch.setenv("RAY_ADDRESS", address)
            for argument in (address, "auto"):
                outcome = vrd("kb", "ingest", SAMPLES / "text", "--ray", argument)
                assert outcome.status == 1 and outcome.err.count("\n") == 1 and "cannot join a Ray" in outcome.err


def test_missing_ray_error_gives_install_command(vrd, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    assert "pip install ray" in vrd("kb", "ingest", SAMPLES / "text", "--ray", "127.0.0.1:6379").err
