"""Bytes of weights whose products with unsigned bytes add up in 16 bits, so that x86 needs no VNNI to be quick.

vpmaddubsw gives each half of a lane the products of two weights of a word. Over a run of words that sum fits if the
half's positive weights add up to 127 at most, and its negative ones to -128 at least. Trained weights are mostly small,
so few runs exceed that. Their excess is *spilled* to further words, each multiplied alone, and the result stays exact.
"""

import numpy as np

from edgesmith.ir import Array
from edgesmith.ir.tensor import INT8, INT32

# In instructions for each word: a spilled one has its own loads and loop; and widening the bytes takes 4.
_SPILLED_COST, _WIDENED_COST = 5, 3.6
# Spills may add this much to the weights.
_MOST_SPILLED = 1 / 10
# Any two weights of this size are within the bounds.
_SAFE = 63


def _excess(runs: Array) -> Array:
    """[run, word, lane, weight] gives [run, lane, half]: positive where a bound is passed."""
    ups, downs = (np.maximum(x, 0).sum(axis=1, dtype=np.int16) for x in (runs, -runs))
    return np.asarray(
        np.maximum(ups[..., ::2] + ups[..., 1::2] - 127, downs[..., ::2] + downs[..., 1::2] - 128)
    )


def spill(words: Array, run: int) -> tuple[Array, dict[str, Array]]:
    """From int16 [panel, word, lane, weight]: what is kept of them, and the tables of the spilled words.

    Those of a panel are `spills[starts[panel] : starts[panel + 1]]`, and `places` has the first k of each.
    """
    panels, count, lanes, fields = words.shape
    runs = words.reshape(-1, run, lanes, fields).copy()
    numbers, spilled = [np.zeros(0, np.int64)], [np.zeros((0, lanes, fields), INT8)]
    over = np.flatnonzero((_excess(runs) > 0).any(axis=(1, 2)))
    while len(over):
        guilty = np.repeat(_excess(runs[over]) > 0, 2, axis=2)[:, None]
        word = (np.minimum(np.abs(runs[over]), 2 * _SAFE) * guilty).sum(axis=(2, 3)).argmax(axis=1)
        moved = np.clip(runs[over, word], -_SAFE, _SAFE)
        runs[over, word] -= moved
        numbers.append(over * run + word)
        spilled.append(moved.astype(INT8))
        over = over[(_excess(runs[over]) > 0).any(axis=(1, 2))]
    order = np.argsort(found := np.concatenate(numbers), kind="stable")
    # C has no empty arrays, so each table ends with an entry that is never read.
    return runs.reshape(words.shape), {
        "starts": np.searchsorted(found[order], np.arange(panels + 1) * count).astype(INT32),
        "places": np.append(found[order] % count * fields, 0).astype(INT32),
        "spills": np.append(np.concatenate(spilled)[order].view(INT32), INT32.type(0)),
    }


def longest_run(sample: Array, most: int, lanes: int) -> int:
    """The cheapest run for weights like these, int16 [channel, word, weight]; or 0 if widening them is as quick."""
    channels = len(sample) // lanes * lanes
    if not channels:
        return 0
    words = sample[:channels].reshape(-1, lanes, *sample.shape[1:]).swapaxes(1, 2)
    best, least, run = 0, _WIDENED_COST, 1
    while run <= most:
        share = spill(words, run)[1]["starts"][-1] / (words.shape[0] * words.shape[1])
        if share > _MOST_SPILLED:
            break
        if (cost := 2 + 1 / run + _SPILLED_COST * share) < least:
            best, least = run, cost
        run *= 2
    return best
