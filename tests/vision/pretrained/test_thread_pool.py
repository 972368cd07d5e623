import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch
from onnx import helper, parser
from threadpoolctl import threadpool_info, threadpool_limits

from vrd.vision.pretrained.loading_errors import LoadingError
from vrd.vision.pretrained.onnx_sessions import OnnxSession
from vrd.vision.pretrained.thread_pool import get_thread_count, map_photos, start_thread_workers

IMPORT_IN_WORKER = """
from vrd.vision.pretrained.thread_pool import limit_torch_threads, map_photos

def count_threads(batch):
    import torch
    limit_torch_threads()
    return [torch.get_num_threads()] * len(batch)

assert set(map_photos(count_threads, range(4))) == {1}
"""


def read_thread_counts(_=None):
    blas = {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}
    return get_thread_count(), torch.get_num_threads(), *blas


def test_workers_are_single_threaded_and_the_thread_counts_are_restored(monkeypatch, request):
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    original_count = torch.get_num_threads()
    request.addfinalizer(lambda: torch.set_num_threads(original_count))
    torch.set_num_threads(2)
    with threadpool_limits(2, "blas"):
        with start_thread_workers(read_thread_counts) as workers:
            futures = [workers.submit(None) for _ in range(6)]
            assert workers.size == 3 and {future.result() for future in futures} == {(1, 1, 1)}
        assert read_thread_counts() == (3, 2, 2)


def test_pytorch_is_single_threaded_in_a_worker_that_imports_it():
    subprocess.run([sys.executable, "-c", IMPORT_IN_WORKER], env=os.environ | {"OMP_NUM_THREADS": "2"}, check=True)


@pytest.mark.parametrize("value", ["", "0", "many", "-1"])
def test_an_invalid_thread_count_is_ignored(value, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    expected = get_thread_count()
    monkeypatch.setenv("OMP_NUM_THREADS", value)
    assert get_thread_count() == expected >= 1


def test_an_onnx_session_runs_in_workers_and_after_pickling():
    graph = parser.parse_graph("negate (float[N] x) => (float[N] y) { y = Neg(x) }")
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)
    session, values = OnnxSession(model.SerializeToString()), np.arange(4, dtype=np.float32)
    assert list(map_photos(lambda batch: session({"x": np.array(batch)})[0], values)) == [0, -1, -2, -3]
    assert pickle.loads(pickle.dumps(session))({"x": values})[0].tolist() == [0, -1, -2, -3]
    with pytest.raises(LoadingError, match="cannot load the ONNX graph 'broken'"):
        OnnxSession(b"not a graph", "broken")({})
