"""Questions from benchmarks and users' files, and pools of recorded samples."""

from coficot.evaluation.data.columns import Columns
from coficot.evaluation.data.dataset import Dataset, load_dataset
from coficot.evaluation.data.pool import PoolEntry, Sample, read_pool, write_pool
from coficot.evaluation.data.problem import Problem

__all__ = [
    "Columns",
    "Dataset",
    "PoolEntry",
    "Problem",
    "Sample",
    "load_dataset",
    "read_pool",
    "write_pool",
]
