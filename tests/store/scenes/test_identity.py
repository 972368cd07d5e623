"""The default resolver is only for graphs without photo files."""

import pytest

from tests.store.examples import build_photo
from vrd.settings import Settings
from vrd.store import Store
from vrd.store.scenes.writing import store_predictions


def test_default_resolver_rejects_a_copy_of_an_existing_file(tmp_path):
    (original := tmp_path / "a.jpg").touch()
    with Store(Settings(tmp_path / "home")) as store:
        store_predictions(store, "model", [build_photo("a", path=str(original))])
        with pytest.raises(RuntimeError, match="needs a PhotoResolver"):
            store_predictions(store, "model", [build_photo("a", path=str(tmp_path / "copy.jpg"))])
