"""The stages of training the head, and saving it into the package."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save

from scripts.train_detector.calibration import calibrate_head
from scripts.train_detector.examples import Photos, read_examples
from scripts.train_detector.fitting import fit_calibration, fit_corrections
from scripts.train_detector.head import TOKEN_WIDTH, Head, Proposer, Refiner
from vrd.scene import SceneGraph
from vrd.vision.datasets import read_dataset
from vrd.vision.detection.everyday import BACKBONE, GRAPH_FILE, WEIGHTS_FILE
from vrd.vision.detection.everyday_classes import normalize_class, read_classes
from vrd.vision.geometry import compute_overlaps
from vrd.vision.pretrained.backbones import Backbone
from vrd.vision.pretrained.device import load_from_hub
from vrd.vision.pretrained.features import FeatureCache, FeatureExtractor
from vrd.vision.pretrained.onnx_export import export_graph
from vrd.vision.pretrained.owl_vit import OWL_VIT, PATCH_SIDE, TEXT_WIDTH, encode_classes

GRID_SIDE = BACKBONE[1] // PATCH_SIDE
UNAMBIGUOUS_NAMES = {"glass": ["drinking glass"]}
"""Prompts for classes whose own name has other meanings."""
LOST_PAIR_SHARE = 0.02
"""The share of related objects that overlap so much that NMS across classes would remove one of the two."""


def train_detector(data_directory: Path, cache_directory: Path) -> None:
    torch.manual_seed(0)
    head, cache = create_head(), FeatureCache(cache_directory, FeatureExtractor(Backbone(*BACKBONE)))
    sources = read_sources(data_directory)
    examples = read_examples(head, cache, sources)
    propensity = fit_calibration(head.refiner, examples)
    fit_corrections(head.refiner, propensity, examples)
    calibrate_head(head.eval(), propensity.scope.any(0), cache, data_directory)
    head.duplicate_iou.fill_(fit_duplicate_iou(graph for _, graph in sources[0]))
    save_head(head)


def create_head() -> Head:
    proposer = Proposer(load_from_hub("AutoModelForZeroShotObjectDetection", OWL_VIT), GRID_SIDE)
    text_vectors = torch.from_numpy(encode_classes(list((read_classes() | UNAMBIGUOUS_NAMES).values())))
    return Head(proposer, Refiner(len(text_vectors)), text_vectors)


def read_sources(data_directory: Path) -> list[Photos]:
    """All of vg-photos, which has only a train split, and the train split of actions."""
    genome, actions = (read_dataset(data_directory / name) for name in ("vg-photos", "actions"))
    splits = (genome, genome.get_graphs()), (actions, actions.split("train"))
    return [[(Path(str(dataset.find_photo(graph))), graph) for graph in graphs] for dataset, graphs in splits]


def fit_duplicate_iou(graphs: Iterable[SceneGraph]) -> float:
    ious = [
        compute_overlaps(graph.boxes[[subject]], graph.boxes[[target]])[0].item()
        for graph in graphs
        for subject, target in graph.pairs
        if normalize_class(graph.labels[subject]) != normalize_class(graph.labels[target])
    ]
    return float(np.quantile(ious, 1 - LOST_PAIR_SHARE))


def save_head(head: Head) -> None:
    inputs = {"tokens": torch.ones(GRID_SIDE**2, TOKEN_WIDTH), "new_vectors": torch.ones(2, TEXT_WIDTH)}
    GRAPH_FILE.write_bytes(export_graph(head, head, inputs | {"offsets": torch.zeros(len(head.text_vectors) + 2)}))
    WEIGHTS_FILE.write_bytes(save({name: tensor.half().contiguous() for name, tensor in head.state_dict().items()}))
