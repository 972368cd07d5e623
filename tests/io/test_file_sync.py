"""Outputs reach the disk before they replace the old ones. The tests record the order of the real system calls."""

import errno
import os
import stat

import pytest

from vrd.io.files import write_atomically
from vrd.scene import SceneGraph
from vrd.vision.datasets import Dataset
from vrd.vision.datasets.exporting import export_dataset


@pytest.fixture
def events(monkeypatch):
    """Each fsync and rename, with the inode that it applies to."""
    recorded, real_fsync, real_replace = [], os.fsync, os.replace

    def record_fsync(descriptor):
        recorded.append(("fsync", os.fstat(descriptor).st_ino))
        real_fsync(descriptor)

    def record_rename(source, target):
        recorded.append(("rename", os.lstat(source).st_ino))
        real_replace(source, target)

    monkeypatch.setattr(os, "fsync", record_fsync)
    monkeypatch.setattr(os, "replace", record_rename)
    return recorded


def assert_synced_around_rename(events, path, before, after):
    index = len(events) - events[::-1].index(("rename", path.stat().st_ino))
    assert {("fsync", entry.stat().st_ino) for entry in before} <= set(events[:index])
    assert {("fsync", entry.stat().st_ino) for entry in after} <= set(events[index:])


def test_file_and_its_new_parent_directories_are_synced(tmp_path, events):
    file = tmp_path / "models" / "new" / "model.json"
    file.parent.mkdir(parents=True)
    with write_atomically(file) as temporary_path:
        temporary_path.write_text("{}")
    assert_synced_around_rename(events, file, before=[file], after=file.parents[:3])


def test_directory_is_synced_recursively(tmp_path, events):
    with write_atomically(output := tmp_path / "output") as temporary_path:
        (temporary_path / "nested").mkdir(parents=True)
        (temporary_path / "nested" / "file").write_text("content")
    assert_synced_around_rename(events, output, before=[output, *output.rglob("*")], after=[tmp_path])


def test_dataset_export_into_existing_directory_is_synced(tmp_path, events):
    graph = SceneGraph("a.jpg", 10, 10, labels=["dog"], boxes=[[0, 0, 5, 5]])
    export_dataset(Dataset("pets", ["dog"], [], {"train": [graph]}), tmp_path, "coco")
    assert (tmp_path / "train.json").exists()
    for file in tmp_path.iterdir():
        assert_synced_around_rename(events, file, before=[file, tmp_path], after=[tmp_path])


def test_failed_sync_keeps_old_file(tmp_path, monkeypatch):
    def fail_sync(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    (file := tmp_path / "output.txt").write_text("old")
    monkeypatch.setattr(os, "fsync", fail_sync)
    with pytest.raises(OSError, match=r"output\.txt"), write_atomically(file) as temporary_path:
        temporary_path.write_text("new")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_file_system_without_directory_sync_is_supported(tmp_path, monkeypatch):
    def reject_directories(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(errno.EINVAL, "Invalid argument")

    monkeypatch.setattr(os, "fsync", reject_directories)
    with write_atomically(file := tmp_path / "output.txt") as temporary_path:
        temporary_path.write_text("new")
    assert file.read_text() == "new"
