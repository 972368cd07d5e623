"""Models and aliases stay usable after a workspace is moved, copied or opened from a second machine."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from tests.formats.test_formats import load_fixture_store
from vrd.errors import VrdError
from vrd.services.datasets import add_dataset, open_dataset
from vrd.services.models import open_model
from vrd.services.removal import remove_model
from vrd.settings import Settings
from vrd.store import Store
from vrd.store.sql.catalog import list_datasets, list_models, register_model

FIXTURE_DIRECTORY = Path(__file__).parents[2] / "formats/0.1"
MODEL_NAME = json.loads((FIXTURE_DIRECTORY / "dsr/model.json").read_text())["name"]


def open_second_machine(store, home):
    url = store.settings.database_url or f"sqlite:///{store.settings.home / 'vrd.sqlite'}"
    return Store(replace(store.settings, home=home, database_url=url))


def create_project(directory, model_path):
    shutil.copytree(FIXTURE_DIRECTORY / "dsr", directory / model_path)
    with Store(Settings(directory / ".vrd")) as store:
        register_model(store, MODEL_NAME, directory / model_path, "stacks")


@pytest.mark.parametrize("model_path", [f".vrd/models/{MODEL_NAME}", "runs/mine"])
def test_moved_workspace_finds_its_model(tmp_path, model_path):
    create_project(tmp_path / "old", model_path)
    (tmp_path / "old").rename(tmp_path / "new")
    shutil.copytree(FIXTURE_DIRECTORY / "ronnie", tmp_path / "old" / model_path)  # another model, at the recorded path
    with Store(Settings(tmp_path / "new/.vrd")) as store:
        assert [model.directory for model in list_models(store)] == [tmp_path / "new" / model_path]
        assert open_model(store).card.name == MODEL_NAME


def test_copied_workspace_removes_only_its_own_model(tmp_path):
    create_project(tmp_path, f".vrd/models/{MODEL_NAME}")
    shutil.copytree(tmp_path / ".vrd", tmp_path / "copy")
    with Store(Settings(tmp_path / "copy")) as store:
        remove_model(store, MODEL_NAME)
    assert list(tmp_path.glob("*/models/*/model.json")) == [tmp_path / f".vrd/models/{MODEL_NAME}/model.json"]


def test_second_machine_has_the_aliases(store, tmp_path):
    (tmp_path / "aliases.txt").write_text("cup: mug")
    add_dataset(store, FIXTURE_DIRECTORY / "stacks", aliases=tmp_path / "aliases.txt")
    with open_second_machine(store, tmp_path / "second") as second:
        assert "mug" in open_dataset(second, "stacks").labels


def test_alias_file_is_imported_after_another_machine_migrated(store, tmp_path):
    load_fixture_store(FIXTURE_DIRECTORY, store.settings)
    with open_second_machine(store, tmp_path / "second") as second:
        with pytest.raises(VrdError, match="`vrd data list` on the machine that added it"):
            add_dataset(second, FIXTURE_DIRECTORY / "stacks")
        list_datasets(store)
        assert "mug" in add_dataset(second, FIXTURE_DIRECTORY / "stacks").labels
