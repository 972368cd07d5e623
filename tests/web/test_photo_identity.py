"""The explorer shows a photo whose id is no longer its content hash."""

import shutil

from tests.services.photo_files import create_image, save_image
from tests.store.examples import build_photo
from vrd.services.photo_files import create_resolver, read_version
from vrd.services.removal import remove_model
from vrd.store.scenes.writing import store_predictions


def store_file(store, path, **fields):
    version = read_version(str(path))
    stored = build_photo(version.digest, path=version.path, size=version.size, thumbnail=version.thumbnail, **fields)
    store_predictions(store, "m", [stored], resolver=create_resolver())
    return version.digest


def test_edited_photo_is_served_from_any_copy_and_without_a_graph(create_client, store, tmp_path):
    client, file = create_client(store), tmp_path / "a.jpg"
    url = f"/api/photos/{store_file(store, save_image(create_image(0), file), metadata={'site': 'north'})}"
    store_file(store, save_image(create_image(0).convert("L"), file))
    store_file(store, shutil.copy(file, tmp_path / "copy.jpg"))
    file.unlink()
    assert client.get(f"{url}/picture").status_code == 200
    remove_model(store, "m")
    details = client.get(url).json()
    assert (details["metadata"], details["graphs"]) == ({"site": "north"}, [])
