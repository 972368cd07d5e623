"""A dataset of a few photos may have no val images."""

import json

from tests.vision.synthetic_datasets import write_stacks
from vrd.vision.datasets import read_dataset
from vrd.vision.model.card import Calibration
from vrd.vision.model.serialization import load_model


def test_training_without_val_images_keeps_the_last_epoch(train_model, tmp_path, caplog):
    data = write_stacks(tmp_path / "few", {"all": 3}) / "all.jsonl"
    assert not read_dataset(data).splits["val"]
    train_model(data=data, epochs=2, pixels=False, members=1)
    assert "has no val relations: keeping the last epoch" in caplog.text
    rows = [json.loads(line) for line in (tmp_path / "model/metrics.jsonl").read_text().splitlines()]
    assert [row["epoch"] for row in rows] == [1, 2]
    card = load_model(tmp_path / "model").card
    assert (card.temperature, card.calibration) == (1, Calibration())
