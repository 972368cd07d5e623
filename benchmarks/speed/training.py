"""`vrd train` beside the DSR paper's loop, which runs VGG16 at 600 px on every photo in every epoch."""

import re
import statistics
from collections.abc import Iterator, Sequence

import numpy as np
import timm
import torch
from PIL import Image

from benchmarks.harness import BenchmarkContext, Row, Timing, time_call
from benchmarks.large_datasets import write_repeated_dataset
from vrd.scene import SceneGraph
from vrd.vision.datasets import Dataset, read_dataset

EPOCHS, SAMPLED_PHOTOS, SHORT_SIDE = 5, 6, 600


def time_paper_epoch(dataset: Dataset) -> Timing:
    """The convolutions' forward pass alone, at each photo's own shape. The paper's head would come on top."""
    convolutions, graphs = timm.create_model("vgg16").features.eval(), dataset.split("train")

    @torch.no_grad()
    def run_forward_passes(sample: Sequence[SceneGraph]) -> None:
        for graph in sample:
            scale = SHORT_SIDE / min(graph.width, graph.height)
            photo = Image.open(dataset.find_photo(graph)).resize(
                (round(graph.width * scale), round(graph.height * scale))
            )
            convolutions(torch.from_numpy(np.array(photo.convert("RGB"))).permute(2, 0, 1)[None] / 255)

    run_forward_passes(graphs[:1])
    return time_call(lambda: run_forward_passes(graphs[:SAMPLED_PHOTOS])).scale(len(graphs) / SAMPLED_PHOTOS)


def parse_epoch_seconds(run: Timing) -> float:
    return statistics.median(map(float, re.findall(r"(?m)^Epoch .* ([\d.]+) s$", run.stderr)))


def run_benchmark(bench: BenchmarkContext) -> Iterator[Row]:
    home, data = bench.create_directory(), bench.data / "flickr-relations"
    dataset = read_dataset(data)
    baseline, photos = time_paper_epoch(dataset), f"{len(dataset.split('train')):,} photos"
    note = f"VGG16's forward pass, timed on {SAMPLED_PHOTOS} photos"
    bench.run_vrd(home, "kb", "ingest", bench.data / "captions")
    cold = bench.run_vrd(home, "train", "--data", data, "--set", f"epochs={EPOCHS}")
    yield Row(f"Train from cold, {EPOCHS} epochs", "CLI", photos, cold, baseline.scale(EPOCHS), note)
    yield Row(
        "An epoch on cached features", "CLI", photos, Timing(parse_epoch_seconds(cold)), baseline, "with validation"
    )
    # A light network, so that what grows with the dataset stands out.
    light = ["--prior-source", "none", "--set", "epochs=1", "--set", "members=1", "--set", "width=64"]
    for copy_count in (1,) if bench.small else (1, 10):
        repeated = write_repeated_dataset(bench.data, bench.create_directory(), copy_count)
        timing = bench.run_vrd(home, "train", "--data", repeated, *light)
        size = f"{copy_count * len(dataset.split('train')):,} photos"
        yield Row(
            "Train a light network, 1 epoch",
            "CLI",
            size,
            timing,
            note=f"the epoch: {parse_epoch_seconds(timing):.0f} s",
        )
