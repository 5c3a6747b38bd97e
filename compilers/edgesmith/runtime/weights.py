"""All of a bundle's constants in one aligned blob."""

import hashlib

import numpy as np

from edgesmith.errors import UnsupportedError
from edgesmith.ir import Array
from edgesmith.limits import MAX_TENSOR_BYTES
from edgesmith.schedule.block import MachineModel


class Weights:
    def __init__(self, machine: MachineModel) -> None:
        self._machine = machine
        self._blob = bytearray()
        self._offsets: dict[bytes, int] = {}

    def add(self, array: Array) -> int:
        """The array's offset. Equal arrays, such as those of an unrolled recurrence, are stored once."""
        data = np.ascontiguousarray(array).reshape(-1).view(np.uint8).data
        key = hashlib.sha256(data).digest()
        if key not in self._offsets:
            self._blob += bytes(self._machine.aligned(len(self._blob)) - len(self._blob))
            self._offsets[key] = len(self._blob)
            self._blob += data
            if len(self._blob) > MAX_TENSOR_BYTES:
                raise UnsupportedError("The packed weights take more than 2 GiB, the limit of a C bundle.")
        return self._offsets[key]

    def finish(self) -> bytes:
        self._blob += bytes(self._machine.slack)
        return bytes(self._blob)
