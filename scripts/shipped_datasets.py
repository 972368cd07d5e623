"""Adding the shipped model's text and datasets to a workspace."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from vrd import Workspace
from vrd.io.scene_files import write_graphs
from vrd.scene import SceneGraph
from vrd.vision.datasets import read_dataset
from vrd.vision.datasets.filtering import filter_graphs

MAIN_DATASET = "actions"
AUXILIARY_DATASETS = {"flickr-relations": 0.5, "entities": 0.5, "vrd": 1.0, "vg-photos": 0.5, "vg-boxes": 0.5}
"""Each one's weight for open relations. Flickr, VRD and Visual Genome count equally."""
# COCO's captions are omitted, because they describe val and test photos of actions.
TEXTS = ("gutenberg", "captions/flickr30k.token", "captions/conceptual_captions.tsv")
VAL_INTERVAL = 12
LEMMA_CORRECTIONS = {"rid": "ride"}


def add_texts(workspace: Workspace, data_directory: Path) -> None:
    workspace.kb.ingest([data_directory / name for name in TEXTS])


def add_datasets(workspace: Workspace, data_directory: Path, output_directory: Path) -> None:
    """Visual Genome is rewritten into `output_directory`, as the images that have photos and the rest."""
    for name in (MAIN_DATASET, "flickr-relations", "vrd"):
        workspace.data.add(data_directory / name, replace=True)
    _add_entities(workspace, data_directory / "flickr-relations", output_directory)
    with_photos, all_graphs = (read_dataset(data_directory / name).get_graphs() for name in ("vg-photos", "vg-5k"))
    # The two have different image ids, so an image is recognized by its labels.
    label_lists = {tuple(sorted(graph.labels)) for graph in with_photos}
    without_photos = [graph for graph in all_graphs if tuple(sorted(graph.labels)) not in label_lists]
    images = data_directory / "vg-photos/images"
    workspace.data.add(_write_splits(with_photos, output_directory / "vg-photos"), images=images, replace=True)
    workspace.data.add(_write_splits(without_photos, output_directory / "vg-boxes"), replace=True)


def _add_entities(workspace: Workspace, flickr_directory: Path, output_directory: Path) -> None:
    """The relations that vrd extracts from the training photos' captions, without predicates that are rare there."""
    images = flickr_directory / "images"
    extracted = workspace.data.add(flickr_directory / "entities-train.tar.gz", "entities", images=images, replace=True)
    graphs = filter_graphs(extracted.get_graphs(), read_dataset(flickr_directory).predicates)
    workspace.data.add(_write_splits(graphs, output_directory / "entities"), images=images, replace=True)


def _write_splits(graphs: Iterable[SceneGraph], directory: Path) -> Path:
    splits: dict[str, list[SceneGraph]] = {"train": [], "val": [], "test": []}
    for index, graph in enumerate(graphs):
        predicates = [LEMMA_CORRECTIONS.get(name, name) for name in graph.predicates]
        # One test image, or a fifth of the training images would be carved out for testing.
        split = "test" if not index else "train" if index % VAL_INTERVAL else "val"
        splits[split].append(replace(graph, predicates=predicates))
    directory.mkdir(parents=True, exist_ok=True)
    for split, split_graphs in splits.items():
        write_graphs(split_graphs, directory / f"{split}.jsonl")
    return directory
