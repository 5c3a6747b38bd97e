"""What every stage of one compile may consult."""

from collections.abc import Iterable
from dataclasses import dataclass

from edgesmith.ir import Graph, Tensor
from edgesmith.options import CompileOptions, OpenClFeature
from edgesmith.schedule.storage import Storage, Storages
from edgesmith.targets.opencl.hardware import OpenClHardware


class Buffers:
    """Which tensors share bytes. One that the graph does not hold is scratch, and shares with none."""

    def __init__(self, storages: Storages) -> None:
        self.storages = storages
        self._scratch: dict[Tensor, Storage] = {}

    def locate(self, tensor: Tensor) -> tuple[Storage, int]:
        """The storage, and the tensor's offset in it in bytes."""
        try:
            storage = self.storages[tensor]
        except KeyError:
            storage = self._scratch.setdefault(tensor, Storage(tensor.name, tensor.nbytes, {tensor: 0}))
        return storage, storage.members[tensor]

    def of(self, tensors: Iterable[Tensor]) -> list[Storage]:
        return list(dict.fromkeys(self.locate(tensor)[0] for tensor in tensors))

    def is_scratch(self, storage: Storage) -> bool:
        return next(iter(storage.members)) in self._scratch

    def outer(self) -> set[Storage]:
        """What the host writes or reads."""
        return {*self.storages.kept(), *self.of(self.storages.graph.given)}


@dataclass(frozen=True)
class Context:
    graph: Graph
    hardware: OpenClHardware
    options: CompileOptions
    buffers: Buffers
    lean: bool = False  # no kernel may need scratch, so as to fit a budget
    features: frozenset[OpenClFeature] = frozenset()
