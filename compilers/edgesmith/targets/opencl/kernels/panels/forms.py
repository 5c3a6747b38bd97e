"""The ways in which a work-group can share a product on panels, and what each is estimated to cost."""

import functools
import itertools
from collections.abc import Iterator
from typing import NamedTuple

from edgesmith.targets.opencl.hardware import OpenClHardware

# Both forms of a product have as many, so that they can be one kernel.
_ITEMS = 128
# Leaves room for several groups on a compute unit.
_MOST_LOCAL_BYTES = 24 * 1024
# Words after each staged unit. They hold its scale and sums, and make neighbours start in different banks.
UNIT_PAD = 4
# Estimated cycles of waiting: for a stage's activations and barriers, and for a load of weights.
_STAGE_CYCLES, _LOAD_CYCLES = 1200, 300


class Work(NamedTuple):
    """A product's depth is taken in units, of which each has one scale."""

    rows: int
    columns: int
    units: int
    unit: int  # weights in one
    in_bytes: bool  # activations are staged as int8, and multiplied four at a time

    @property
    def unit_words(self) -> int:
        """Of a staged unit of one row."""
        return self.unit // 4 if self.in_bytes else self.unit


class Form(NamedTuple):
    """An item sums `rows` by `columns`, which on a CPU are panels. `slices` of a group's items share the depth."""

    rows: int
    columns: int
    row_items: int = 1
    column_items: int = 1
    slices: int = 1
    stage: int = 0  # the units of activations that pass through local memory at a time

    @property
    def items(self) -> int:
        return self.row_items * self.column_items * self.slices

    @property
    def height(self) -> int:
        return self.rows * self.row_items

    @property
    def breadth(self) -> int:
        return self.columns * self.column_items

    def staged_bytes(self, work: Work) -> int:
        return 4 * self.height * self.stage * (work.unit_words + UNIT_PAD)

    def local_bytes(self, work: Work) -> int:
        return self.staged_bytes(work) + 4 * self.items * self.rows * self.columns if self.stage else 0


@functools.lru_cache(256)
def ranked_forms(work: Work, hardware: OpenClHardware) -> list[Form]:
    """Fastest first."""
    if hardware.kind == "cpu":
        shapes = [(6, 2), (4, 2), (4, 3), (2, 4), (1, 4), (1, 2)]
        return [Form(rows, panels) for rows, panels in shapes if rows <= work.rows]
    return sorted(_gpu_forms(work, hardware), key=lambda form: _cycles(form, work, hardware))


def _gpu_forms(work: Work, hardware: OpenClHardware) -> Iterator[Form]:
    items = min(_ITEMS, 1 << hardware.max_work_items.bit_length() - 1)
    powers = [2**power for power in range(items.bit_length())]
    for rows, columns, row_items, column_items in itertools.product(
        (1, 2, 4, 8), (1, 2, 4), powers[:4], powers
    ):
        form = Form(rows, columns, row_items, column_items, items // (row_items * column_items), stage=1)
        if form.slices and column_items >= min(items, 8) and form.height < 2 * work.rows:
            room = min(hardware.local_bytes, _MOST_LOCAL_BYTES) - form.local_bytes(work)
            if (most := 1 + room // form.staged_bytes(work)) > 0:
                yield form._replace(stage=-(-work.units // -(-work.units // most)))


def _cycles(form: Form, work: Work, hardware: OpenClHardware) -> float:
    """A group's warps each have a scheduler of a compute unit, and only other groups fill their waits."""
    groups = -(-work.rows // form.height) * -(-work.columns // form.breadth)
    stages, turns = -(-work.units // form.stage), -(-form.stage // form.slices)
    sums, words = form.rows * form.columns, work.unit_words
    each_turn = sums * (words + 4) + form.columns * (2 * words + 8) + form.rows * (words + 4)
    staging = -(-form.height * form.stage // form.items) * (10 * work.unit + 20)
    instructions = stages * (staging + turns * each_turn + 3 * sums) + 2 * sums + 2 * form.slices + 40
    waiting = stages * (_STAGE_CYCLES + turns * _LOAD_CYCLES)
    resident = -(-groups // hardware.compute_units)
    return float(
        max(resident * instructions, -(-resident // 6) * (2 * instructions + waiting)) + instructions
    )
