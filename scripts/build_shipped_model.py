"""Rebuild the detector's head and the shipped relation model: `python -m scripts.build_shipped_model DATA WORK`.

WORK is a workspace of its own. It caches the photos' features, so an interrupted run is quick to repeat.
"""

import argparse
import logging
import shutil
from pathlib import Path

from scripts.calibrate_open_relations import calibrate_open_relations
from scripts.shipped_datasets import AUXILIARY_DATASETS, MAIN_DATASET, add_datasets, add_texts
from scripts.train_detector.training import train_detector
from vrd import Workspace
from vrd.language.names import is_public_id
from vrd.services.models import get_features_directory
from vrd.settings import SHIPPED_MODEL_DIRECTORY
from vrd.vision.model.serialization import load_model, save_model
from vrd.vision.pretrained.features import FeatureCache


def install_model(model_directory: Path, data_directory: Path, cache_directory: Path) -> None:
    """Copy a trained model into the package, with its scores for open relations calibrated."""
    model = load_model(model_directory)
    # Web captions have file names such as "1.jpg", which would exclude a user's own photos from `vrd eval`.
    model.card.captioned_images = list(filter(is_public_id, model.card.captioned_images))
    for dataset in model.card.datasets[1:]:
        dataset.weight = AUXILIARY_DATASETS[dataset.name]
    calibrate_open_relations(
        model, FeatureCache(cache_directory, model.relation_model.feature_extractor), data_directory
    )
    shutil.copytree(model_directory, SHIPPED_MODEL_DIRECTORY, dirs_exist_ok=True)
    save_model(model, SHIPPED_MODEL_DIRECTORY)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", metavar="DATA", type=Path)
    parser.add_argument("work_directory", metavar="WORK", type=Path)
    arguments = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    for name in ("vrd", "scripts"):
        logging.getLogger(name).setLevel(logging.INFO)
    with Workspace(arguments.work_directory) as workspace:
        add_texts(workspace, arguments.data_directory)
        add_datasets(workspace, arguments.data_directory, arguments.work_directory / "derived")
        train_detector(arguments.data_directory, get_features_directory(workspace.store))
        model_directory = workspace.train(MAIN_DATASET, other_data=list(AUXILIARY_DATASETS))
        install_model(model_directory, arguments.data_directory, get_features_directory(workspace.store))


if __name__ == "__main__":
    main()
