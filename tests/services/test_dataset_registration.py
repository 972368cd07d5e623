"""Adding a dataset is atomic, and removing it deletes all its rows."""

import pytest

from vrd.cli.demo import SAMPLES
from vrd.services import datasets
from vrd.store.scenes.reading import list_graph_sources
from vrd.store.sql.catalog import list_datasets


@pytest.mark.parametrize("step", ["store_annotations", "register_dataset"])
def test_an_interrupted_add_is_rolled_back(store, monkeypatch, step):
    def raise_interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(datasets, step, raise_interrupt)
    with pytest.raises(KeyboardInterrupt):
        datasets.add_dataset(store, SAMPLES / "dataset")
    assert list_graph_sources(store) == list_datasets(store) == []


def test_removing_a_dataset_keeps_other_datasets_annotations(store, vrd):
    for name in ("first", "second"):
        assert vrd("data", "add", SAMPLES / "dataset", "--name", name).status == 0
    assert vrd("data", "remove", "first").status == 0
    assert (
        [source.name for source in list_graph_sources(store)]
        == [entry.name for entry in list_datasets(store)]
        == ["second"]
    )
    assert "it has: second" in vrd("data", "remove", "first").err
    assert vrd("data", "remove", "second").status == 0
    assert list(store.run_cypher("MATCH (i:Image) RETURN count(*)").rows) == [[0]]
    assert list((store.settings.home / "datasets").iterdir()) == []
