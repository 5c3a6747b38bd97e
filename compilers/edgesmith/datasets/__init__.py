"""Data sets: reading them, and fitting them to a model's inputs for calibration, evaluation and runs."""

from edgesmith.datasets.conventions import Conventions, score_threshold
from edgesmith.datasets.dataset import Dataset
from edgesmith.datasets.fitting import fit
from edgesmith.datasets.reading import Data, read_dataset
from edgesmith.datasets.samples import Samples
from edgesmith.options import DataOptions

__all__ = [
    "Conventions",
    "Data",
    "DataOptions",
    "Dataset",
    "Samples",
    "fit",
    "read_dataset",
    "score_threshold",
]
