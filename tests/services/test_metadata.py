import pytest

from vrd.errors import VrdError
from vrd.services.metadata import read_metadata

NAMES = ["north/a.jpg", "south/a.jpg", "café.jpg", "1.jpg", "2.jpg"]
CANONICAL_CSV = 'photo,site,camera\nnorth/a.jpg,Zürich,2\ncafé.jpg,"Dock, east",1\n'


@pytest.fixture
def read(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr("vrd.services.metadata.log.handlers", [caplog.handler])
    monkeypatch.setattr("vrd.services.metadata.log.propagate", False)

    def read_content(content):
        (tmp_path / "facts.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
        metadata = read_metadata(tmp_path / "facts.csv", [tmp_path / name for name in NAMES])
        return {photo.relative_to(tmp_path).as_posix(): row for photo, row in metadata.items()}

    return read_content


@pytest.mark.parametrize(
    "content",
    [
        CANONICAL_CSV,
        CANONICAL_CSV.replace("\n", "\r\n").encode("utf-8-sig"),
        CANONICAL_CSV.replace("\n", "\r").encode("cp1252"),
        "Photo\tSite\tCamera\nnorth\\A.JPG\tZürich\t2\ncafe\u0301\tDock, east\t1".encode("utf-16"),
        "Survey, 2024;;;\n;;;\nCamera; File name; Site;\n2;./north/a.jpg;Zürich;\n;;;\n1;café.jpg;Dock, east;\n",
        "sep=;\nsite;Bild;camera\nZürich;north/a.jpg;2\nDock, east;café.jpg;1\n".replace("Bild", "image"),
    ],
)
def test_encoding_and_dialect_variants_give_the_same_metadata(content, read, caplog):
    assert read(content) == {
        "north/a.jpg": {"site": "Zürich", "camera": "2"},
        "café.jpg": {"site": "Dock, east", "camera": "1"},
    }
    assert not caplog.messages


def test_photo_column_is_detected_by_content(read):
    assert read("Ort,Bild\nx,café.jpg\n") == {"café.jpg": {"ort": "x"}}


def test_unmatched_and_ambiguous_rows_are_reported_and_not_used(read, caplog):
    rows = ["a.jpg,w", "west/a.jpg,x", "1.jpg,y", "1,z", "2.jpg,same", "2.jpg,same"]
    assert read("\n".join(["photo,site", *rows])) == {"2.jpg": {"site": "same"}}
    unmatched, ambiguous, conflicting = caplog.messages
    assert "line 3 'west/a.jpg'" in unmatched and "line 2 'a.jpg'" in ambiguous and "line 5 '1'" in conflicting


@pytest.mark.parametrize(
    ("content", "expected_error"),
    [
        ("", "needs a header"),
        ("1.jpg,north\n2.jpg,south\n", "add a header"),
        ("number,camera\n1,2\n2,1\n", "not clear which column"),
        ("photo,site,Site\n1.jpg,a,b\n", "two columns called 'site'"),
        ("photo,site\n1.jpg,Dock, east\n", "line 2 has 3 cells"),
        ('photo,site\n1.jpg,"Dock\n2.jpg,x\n', "quotation mark"),
        (b"PK\x03\x04\x14\0\0\0\x08\0" + bytes(range(256)), "not a text file"),
        (b"%PDF-1.7\n", "is a PDF"),
        ("photo,note\n1.jpg," + "long " * 500, "past the limit of 2,000 bytes"),
    ],
)
def test_invalid_table_is_rejected(content, expected_error, read):
    with pytest.raises(VrdError, match=expected_error):
        read(content)


def test_table_above_max_cells_is_rejected(read, monkeypatch):
    monkeypatch.setattr("vrd.services.metadata.MAX_CELLS", 8)
    with pytest.raises(VrdError, match="limit of 8 cells"):
        read(CANONICAL_CSV)


@pytest.mark.parametrize("header", ["photo,café", "Bild,café"])
def test_column_name_may_equal_a_photo_name(header, read):
    assert read(f"{header}\n1.jpg,yes\n") == {"1.jpg": {"café": "yes"}}
