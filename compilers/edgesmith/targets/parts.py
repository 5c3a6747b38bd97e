"""How large a piece of hardware is, so that a search can try the smallest first."""

import math
from typing import Literal, NamedTuple, get_args

# From the smallest to the largest.
PartClass = Literal["microcontroller", "accelerator", "application processor", "phone or GPU"]


class PartSize(NamedTuple):
    part_class: PartClass = "accelerator"
    # Orders the parts of a class. By default a part comes after those whose targets state one.
    rank: tuple[float, ...] = (math.inf,)

    @property
    def level(self) -> int:
        return get_args(PartClass).index(self.part_class)
