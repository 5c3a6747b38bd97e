"""Chooses a range for each channel of a graph's inputs, and estimates what that gains over one for all."""

import math
from functools import cached_property

import numpy as np

from edgesmith.ir import Array, Tensor, ops
from edgesmith.ir.tensor import FLOAT
from edgesmith.quantize.front import Exit, Front, View

# A channel that matters little takes a wider range, until its error is this share of the average channel's.
LEAST_ERROR_SHARE = 0.25
# A difference below this share of a channel's radius is only rounding error.
TOLERANCE = 1e-5


class ChannelPlan:
    """A centre and a radius for each element of the roots. Within a root they vary along one axis."""

    def __init__(self, front: Front, lows: Array, highs: Array) -> None:
        self.front, self.exits, self.lows, self.highs = front, front.exits, lows, highs
        self.centres, self.radii = np.zeros(front.count), np.ones(front.count)
        self.shared = np.zeros(front.count)  # the width of the one range that would hold the whole root
        self.weights = np.zeros(front.count)  # the squared effect of an error of 1
        # Where a reader needs them: the value that it sees as 0, and the step that it sees as 1.
        self.zeros, self.units = np.full(front.count, np.nan), np.full(front.count, np.nan)
        # An error in a skip connection is in the channel's own unit, so pascals would outweigh all else.
        for each in (each for each in self.exits if not each.is_skip):
            view = each.view
            effects = (each.sensitivity * view.factors**2).ravel()
            self.weights += np.bincount(view.origins.ravel(), effects, front.count)
            if view.scalers and not each.is_layer:
                self.zeros[view.origins] = -view.shifts / view.factors
                self.units[view.origins] = 1 / view.factors
        # Padding must still mean zero, so it overrides the choices above.
        for view in (each.view for each in self.exits if each.is_padded):
            self.zeros[view.origins] = -view.shifts / view.factors
        for node in front.nodes:
            if isinstance(node.op, ops.Pad):
                view = front.views[node.inputs[0]]
                self.zeros[view.origins] = (node.op.value - view.shifts) / view.factors
        for root in front.roots:
            self._choose(root)

    def gain(self, exit_: Exit) -> float:
        """By what factor the rounding error at this reader falls."""
        view = exit_.view
        ends = [view.factors * end[view.origins] + view.shifts for end in (self.lows, self.highs)]
        whole = _width(*ends)
        before = np.maximum(np.abs(view.factors) * self.shared[view.origins], whole)
        after = np.abs(view.factors) * 2 * self._reaches[view.origins]
        if self.folded(exit_) is None:
            after = np.maximum(after, whole)
        sensitivity = exit_.sensitivity
        return float(np.sqrt(np.sum(sensitivity * before**2) / np.sum(sensitivity * after**2)))

    @cached_property
    def _reaches(self) -> Array:
        """Half of the range that the root's integers will span, in each element's own units."""
        reaches = np.zeros(self.front.count)
        for root in self.front.roots:
            at = self.front.views[root].origins
            ends = [(end[at] - self.centres[at]) / self.radii[at] for end in (self.lows, self.highs)]
            reaches[at] = np.abs(self.radii[at]) * _width(*ends) / 2
        return reaches

    def inverse(self, view: View) -> tuple[Array, Array]:
        """The factors and shifts that restore the tensor from its equalised form.

        Padding has the factor NaN: any will do.
        """
        factors = np.where(view.origins > 0, view.factors * self.radii[view.origins], np.nan)
        return factors, view.factors * self.centres[view.origins] + view.shifts

    def folded(self, exit_: Exit) -> tuple[Array, Array] | None:
        """The inverse by channel, if it can be folded into the reader's weights."""
        if not exit_.is_layer:
            return None
        factors, shifts = (part.reshape(-1, exit_.x.shape[-1]) for part in self.inverse(exit_.view))
        factor = np.nan_to_num(np.fmax.reduce(factors))
        shift = np.zeros_like(factor) if exit_.is_padded else shifts[0]
        allowed = TOLERANCE * np.abs(factor)
        differs = np.any(np.abs(factors - factor) > allowed) or np.any(np.abs(shifts - shift) > allowed)
        return None if differs else (factor, shift)

    def _choose(self, root: Tensor) -> None:
        at = self.front.views[root].origins
        self.shared[at] = _width(self.lows[at], self.highs[at])
        axes = [axis for axis in reversed(range(root.rank)) if root.shape[axis] > 1] or [root.rank - 1]
        plans = (self._along(at, axis) for axis in axes)
        self.centres[at], self.radii[at], _ = min(plans, key=lambda plan: plan[2])

    def _along(self, at: Array, axis: int) -> tuple[Array, Array, float]:
        """The centres and radii with channels along this axis, and the squared error that they leave."""
        groups = self._groups(at, axis)

        def each_group(function: np.ufunc, values: Array, start: float = np.nan) -> Array:
            result = np.full(groups.max() + 1, start)
            function.at(result, groups.ravel(), values[at].ravel())
            return result

        def agreed(values: Array, otherwise: Array) -> Array:
            least, greatest = each_group(np.fmin, values), each_group(np.fmax, values)
            return np.where(np.isfinite(least) & (greatest - least <= 1e-9 * np.abs(least)), least, otherwise)

        low, high = each_group(np.minimum, self.lows, np.inf), each_group(np.maximum, self.highs, -np.inf)
        centres, weights = agreed(self.zeros, (low + high) / 2), each_group(np.add, self.weights, 0.0)
        reaches = np.maximum(high - centres, centres - low)
        errors = weights * reaches**2
        # This also gives a range to a channel that calibration saw constant.
        widest = np.maximum(np.abs(centres), self.shared[at].max())
        radii = np.maximum(reaches, np.fmin(LEAST_ERROR_SHARE * np.sqrt(errors.mean() / weights), widest))
        radii = agreed(self.units, np.where(radii > np.finfo(FLOAT).tiny, radii, 1)).astype(FLOAT)
        error = np.sum(weights * radii**2) * np.max(reaches / np.abs(radii)) ** 2
        return centres[groups], radii[groups], float(error)

    def _groups(self, at: Array, axis: int) -> Array:
        """Numbers the root's channels. Those that meet in one channel of a layer must be scaled alike."""
        if not at.ndim:
            return np.zeros((), np.intp)
        length, inner, first = at.shape[axis], math.prod(at.shape[axis + 1 :]), at.flat[0]
        places, channels, count = [np.zeros(0, np.intp)], [np.zeros(0, np.intp)], 0
        for each in (each for each in self.exits if each.is_layer):
            origins = each.view.origins.reshape(-1, each.x.shape[-1]) - first
            inside = (origins >= 0) & (origins < at.size)
            places.append(origins[inside] // inner % length)
            channels.append(np.nonzero(inside)[1] + count)
            count += origins.shape[1]
        place, channel = np.concatenate(places), np.concatenate(channels)
        labels, before = np.arange(length), np.full(length, -1)
        while not np.array_equal(labels, before):
            before, least = labels.copy(), np.full(count, length)
            np.minimum.at(least, channel, labels[place])
            np.minimum.at(labels, place, least[channel])
            labels = labels[labels]
        numbers = np.unique(labels, return_inverse=True)[1]
        return np.broadcast_to(numbers.reshape(-1, *(1,) * (at.ndim - axis - 1)), at.shape)


def _width(*ends: Array) -> float:
    """Of the range that holds all these values, and zero."""
    return float(np.max(ends, initial=0) - np.min(ends, initial=0))
