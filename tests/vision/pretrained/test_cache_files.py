import shutil
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from vrd.errors import VrdError
from vrd.vision.pretrained.cache_files import ensure_cached_file


def test_concurrent_callers_build_once_and_remove_a_partial_file(tmp_path):
    file, build_content = tmp_path / "graph.onnx", Mock(return_value=b"graph")
    file.with_suffix(".partial").write_text("gra")
    with ThreadPoolExecutor(4) as pool:
        digests = set(pool.map(ensure_cached_file, [file] * 4, [build_content] * 4))
    assert len(digests) == build_content.call_count == 1
    assert file.read_bytes() == b"graph" and not file.with_suffix(".partial").exists()


@pytest.mark.parametrize("suffix", [".onnx", ".sha256"])
def test_a_damaged_file_is_built_again(suffix, tmp_path):
    file, build_content = tmp_path / "graph.onnx", Mock(return_value=b"graph")
    digest = ensure_cached_file(file, build_content)
    file.with_suffix(suffix).write_bytes(b"\xff")
    assert [ensure_cached_file(file, build_content) for _ in range(2)] == [digest] * 2
    assert build_content.call_count == 2 and file.read_bytes() == b"graph"


def test_insufficient_disk_space_error_names_the_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=4))
    with pytest.raises(VrdError, match=f"1 MB of free space in {tmp_path}"):
        ensure_cached_file(tmp_path / "graph.onnx", lambda: b"graph")
    assert not (tmp_path / "graph.onnx").exists()
