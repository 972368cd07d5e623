"""An unreadable directory or a broken link is an error, and never skipped silently."""

import os
import shutil
import subprocess
import sys

import pytest

from vrd.io.files import list_visible_files


def test_a_broken_link_fails_the_ingest_after_the_other_files(vrd, write):
    directory = write("texts/a.txt", "A dog on a sofa.").parent
    (directory / "b.txt").symlink_to("missing.txt")
    result = vrd("kb", "ingest", directory)
    assert result.status == 1 and "b.txt: No such file" in result.err and "Documents read: 1" in result.err
    (directory / "a.txt").unlink()
    assert "b.txt: No such file" in vrd("kb", "extract", directory).err


def test_an_unreadable_directory_fails_the_ingest_after_the_other_files(write):
    # Without these capabilities, root is subject to permissions.
    prefix = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.geteuid() == 0 else []
    if prefix and not shutil.which("setpriv"):
        pytest.skip("setpriv is not installed")
    directory = write("texts/a.csv", "subject,predicate,object\nman,ride,horse\n").parent
    (directory / "locked").mkdir(mode=0)
    result = subprocess.run(
        [*prefix, sys.executable, "-m", "vrd", "kb", "ingest", directory], capture_output=True, text=True
    )
    assert result.returncode == 1
    assert "locked: Permission denied" in result.stderr and "Documents read: 1" in result.stderr


@pytest.mark.parametrize("name", ["photo.jpg", "directory"])
def test_a_broken_link_that_may_match_the_suffixes_raises(tmp_path, name):
    (tmp_path / "notes.txt").symlink_to("missing")
    assert list(list_visible_files(tmp_path, {".jpg"})) == []
    (tmp_path / name).symlink_to("missing")
    with pytest.raises(FileNotFoundError, match=name):
        list(list_visible_files(tmp_path, {".jpg"}))
