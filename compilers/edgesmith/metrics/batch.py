"""What a metric is given: a model's ports with a data set, and then the arrays of a few runs at a time."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from edgesmith.datasets import Samples
from edgesmith.errors import DataError
from edgesmith.ir import Array
from edgesmith.report.models import PortInfo

# By port name, with the runs along an extra leading axis.
Arrays = Mapping[str, Array]
Runner = Callable[[Arrays], Arrays]


@dataclass(frozen=True)
class Subject:
    samples: Samples
    inputs: Sequence[PortInfo]
    outputs: Sequence[PortInfo]

    @property
    def results(self) -> list[PortInfo]:
        """The outputs, without those that hold another's true shape."""
        shapes = {port.shape_port for port in self.outputs}
        return [port for port in self.outputs if port.source.name not in shapes]

    @property
    def described(self) -> str:
        return ", ".join(f'"{port.source.name}" {port.source.shape}' for port in self.results)

    def scores(self, may_be_ranged: bool = False) -> PortInfo:
        """The first output of real numbers. A classical model gives its label before that."""
        for port in self.results:
            if is_real(port) and (not port.source.varying_axes or (may_be_ranged and port.source.ranges)):
                return port
        raise DataError(f"This metric needs an output of scores of a fixed size, not {self.described}.")

    def width(self, port: PortInfo) -> int:
        """How many values the port has for each item."""
        width, rest = divmod(math.prod(port.source.shape), self.samples.batch)
        if rest or not width:
            raise DataError(f'"{port.source.name}" holds no values for each of {self.samples.batch} items.')
        return width


@dataclass(frozen=True)
class Batch:
    items: range  # their places in the data set; the filling of the last run is left out
    runs: int
    per_run: int
    inputs: Arrays
    outputs: Arrays
    reference: Arrays  # the float model's outputs, as real numbers, if the metric needs them

    def of(self, labels: Array) -> Array:
        return np.asarray(labels[self.items.start : self.items.stop])

    def rows(self, array: Array) -> Array:
        return array.reshape(self.runs * self.per_run, -1)[: len(self.items)]

    def values(self, port: PortInfo) -> Array:
        """An output's real numbers, a row for each item."""
        rows = self.rows(real(port, self.outputs[port.source.name]))
        if not (finite := np.isfinite(rows).all(axis=1)).all():
            at = self.items[int(finite.argmin())]
            raise DataError(f'The output "{port.source.name}" is NaN or infinite for sample {at}.')
        return rows


class Tally(ABC):
    """A metric's running sums. Their size does not grow with the number of samples."""

    title: str
    notes: Sequence[str] = ()

    @abstractmethod
    def add(self, batch: Batch) -> None: ...

    @abstractmethod
    def value(self) -> float: ...


def is_real(port: PortInfo) -> bool:
    return bool(port.source.scale) or port.source.dtype.startswith("float")


def real(port: PortInfo, array: Array) -> Array:
    """Dequantised. Text stays as it is."""
    if array.dtype.kind in "US":
        return array
    values, source = array.astype(np.float64), port.source
    return (values - source.zero_point[0]) * source.scale[0] if len(source.scale) == 1 else values
