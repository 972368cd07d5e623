"""An open store detects that its SQLite file was replaced."""

import gzip
from pathlib import Path

from vrd.settings import Settings
from vrd.store import Store, migrations
from vrd.store.scenes.reading import list_photos

OLD_DATABASE = Path(__file__).parents[2] / "formats/0.1/vrd.sqlite.gz"


def test_open_store_migrates_a_restored_file_of_an_older_schema(tmp_path):
    (backup := tmp_path / "backup").write_bytes(gzip.decompress(OLD_DATABASE.read_bytes()))
    with Store(Settings(tmp_path / "home")) as store:
        with store.write():
            pass
        for file in store.settings.home.glob("vrd.sqlite*"):
            file.unlink()
        backup.rename(store.settings.home / "vrd.sqlite")
        assert list_photos(store)
        assert store.describe_sql_engine().endswith(f"schema {migrations.list_revisions()[-1]}")
