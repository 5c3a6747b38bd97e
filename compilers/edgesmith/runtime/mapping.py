"""What lets a bundle's C check a file of weights before it maps it."""

import numpy as np

_WORDS_AT_ONCE = 2**17


def checksum(weights: bytes) -> int:
    """The sum of each 64-bit word times twice its index plus one, modulo 2^64. Zeros fill the last word.

    Any change of one word changes it. It tells damage or another model's file, at the speed of memory.
    """
    whole = len(weights) // 8
    words, total = (
        np.frombuffer(weights, "<u8", whole),
        int.from_bytes(weights[8 * whole :], "little") * (2 * whole + 1),
    )
    for first in range(0, whole, _WORDS_AT_ONCE):
        part = words[first : first + _WORDS_AT_ONCE]
        total += int(part @ np.arange(2 * first + 1, 2 * (first + len(part)), 2, dtype=np.uint64))
    return total % 2**64
