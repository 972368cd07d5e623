import pytest

from vrd.errors import VrdError
from vrd.io import files


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_read_text_normalizes_encoding_and_line_endings(tmp_path, encoding, line_end):
    text = "café table\nman\u2019s hat\n"
    (file := tmp_path / "names.txt").write_bytes(text.replace("\n", line_end).encode(encoding))
    assert files.read_text(file) == text


def test_binary_or_oversized_file_raises_error_with_its_name(tmp_path, monkeypatch):
    (file := tmp_path / "names.txt").write_bytes(bytes(range(32)) * 50)
    with pytest.raises(files.NotTextError, match=r"names\.txt is not a text file"):
        files.read_text(file)
    monkeypatch.setattr(files, "MAX_LIST_CHARACTERS", 5)
    file.write_text("horses")
    with pytest.raises(VrdError, match=r"names\.txt exceeds the limit of 5 "):
        files.read_text(file)


def test_interrupted_write_keeps_old_file_and_removes_temporary_file(tmp_path):
    (file := tmp_path / "out.txt").write_text("old")
    with pytest.raises(KeyboardInterrupt), files.write_atomically(file) as temporary_path:
        temporary_path.write_text("half")
        raise KeyboardInterrupt
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("out.txt", "old")]


def test_atomic_write_preserves_permissions(tmp_path):
    (file := tmp_path / "out.txt").touch(0o600)
    with files.write_atomically(file) as temporary_path:
        temporary_path.write_text("new")
    assert (file.read_text(), file.stat().st_mode & 0o777) == ("new", 0o600)


def test_atomic_write_follows_symlink_and_reports_target_path(tmp_path):
    (link := tmp_path / "link").symlink_to(tmp_path / "out.txt")
    with files.write_atomically(link) as temporary_path:
        temporary_path.write_text("new")
    assert link.is_symlink() and (tmp_path / "out.txt").read_text() == "new"
    with pytest.raises(FileNotFoundError) as caught, files.write_atomically(tmp_path / "nowhere" / "out.txt"):
        pass
    assert caught.value.filename == str(tmp_path / "nowhere" / "out.txt")
