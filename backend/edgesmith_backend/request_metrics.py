"""Prometheus metrics of the API's processes, in memory that they share, so that any of them reports for all.

prometheus_client's own multiprocess mode maps files, which outlive a killed server and fault on a full disk.
"""

import bisect
import math
import mmap
import os
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray
from prometheus_client import Histogram, Metric, ProcessCollector
from prometheus_client.core import CounterMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

# The operation of a request that matches no route.
OTHER = "other"
_STATUSES = 600
_BOUNDS = Histogram.DEFAULT_BUCKETS


def _shared_zeros(dtype: DTypeLike, *shape: int) -> NDArray[Any]:
    """An array that processes forked from this one share with it."""
    memory = mmap.mmap(-1, math.prod(shape) * np.dtype(dtype).itemsize)
    return np.frombuffer(memory, dtype).reshape(shape)


class RequestMetrics(Collector):
    """Made before the fork. Arrays are [process][operation]; a process writes only its own row, with no lock.

    A replacement takes over the row of the process that ended, so the counts never fall.
    """

    def __init__(self, operations: Iterable[str], processes: int) -> None:
        self._operations = {name: at for at, name in enumerate(sorted({*operations, OTHER}))}
        shape = processes, len(self._operations)
        self._by_status = _shared_zeros(np.int64, *shape, _STATUSES)
        self._by_bucket = _shared_zeros(np.int64, *shape, len(_BOUNDS))
        self._seconds = _shared_zeros(np.float64, *shape)
        self._pids = _shared_zeros(np.int64, processes)
        self.attach(0)

    def attach(self, index: int) -> None:
        """Gives the calling process that row."""
        self._index = index
        self._pids[index] = os.getpid()

    def count(self, operation: str, status: int, seconds: float) -> None:
        """Call it only from the event loop's thread."""
        place = self._index, self._operations.get(operation, self._operations[OTHER])
        self._by_status[place][status] += 1
        self._by_bucket[place][bisect.bisect_left(_BOUNDS, seconds)] += 1
        self._seconds[place] += seconds

    def collect(self) -> Iterator[Metric]:
        answers = CounterMetricFamily(
            "edgesmith_requests", "Requests answered.", labels=["operation", "status"]
        )
        times = HistogramMetricFamily(
            "edgesmith_request_seconds", "The time until an answer starts.", labels=["operation"]
        )
        for name, at in self._operations.items():
            by_status = self._by_status[:, at].sum(0)
            for status in np.flatnonzero(by_status):
                answers.add_metric([name, str(status)], int(by_status[status]))
            if by_status.any():
                within = self._by_bucket[:, at].sum(0).cumsum().tolist()
                buckets = list(zip(map(floatToGoString, _BOUNDS), within, strict=True))
                times.add_metric([name], buckets, float(self._seconds[:, at].sum()))
        yield from (answers, times, *self._process_metrics())

    def _process_metrics(self) -> Iterable[Metric]:
        """The usual `process_` metrics, with the label `process`."""
        families: dict[str, Metric] = {}
        for index, pid in enumerate(self._pids.tolist()):
            for each in ProcessCollector(pid=pid.__int__, registry=None).collect():
                family = families.setdefault(each.name, Metric(each.name, each.documentation, each.type))
                for sample in each.samples:
                    family.add_sample(sample.name, {"process": str(index)}, sample.value)
        return families.values()
