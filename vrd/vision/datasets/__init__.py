"""Reading, deriving and exporting datasets of annotated scene graphs."""

from vrd.vision.datasets.dataset import Dataset
from vrd.vision.datasets.deriving import Selection, derive_dataset
from vrd.vision.datasets.exporting import export_dataset
from vrd.vision.datasets.loading import read_dataset
from vrd.vision.datasets.table import GraphTable

__all__ = ["Dataset", "GraphTable", "Selection", "derive_dataset", "export_dataset", "read_dataset"]
