"""Mean intersection over union, of all pixels of a data set together."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from edgesmith.arrays import read_item
from edgesmith.datasets.masks import IGNORED, Masks
from edgesmith.errors import DataError
from edgesmith.ir import Array
from edgesmith.metrics.batch import Batch, Subject, Tally, is_real


class MeanIou(Tally):
    """The mean is over the classes that are labelled or predicted. A coarser output is enlarged to the mask."""

    title = "Mean IoU"

    def __init__(self, subject: Subject) -> None:
        self.subject, self.port = subject, subject.results[0]
        self.samples = samples = subject.samples
        if (masks := masks_of(subject)) is None:
            raise DataError(
                f"{samples.name} has no masks. Give folders images and masks with files of the same names, or "
                "an array y of [samples, height, width] class numbers."
            )
        self.masks = masks
        self.shape = [size for size in self.port.source.shape[samples.batch > 1 :] if size != 1]
        if len(self.shape) not in (2, 3) or self.port.source.varying_axes:
            raise DataError(f"Mean IoU needs a class or scores for each pixel, not {subject.described}.")
        self.shared, self.mentions = Counter[int](), Counter[int]()

    def add(self, batch: Batch) -> None:
        for at, values in zip(batch.items, batch.values(self.port), strict=True):
            name, mask = self._mask(at)
            given, classes = pixel_classes(self.subject, values.reshape(self.shape), mask.shape)
            if classes == 2 and not np.any(mask == 1):  # black and white
                mask = np.where(mask == IGNORED, 1, mask)
            counted = (mask >= 0) & ((mask != IGNORED) | ((classes or 0) > IGNORED))
            if classes and (largest := mask[counted].max(initial=0)) >= classes:
                raise DataError(
                    f'{self.samples.name}: {name} has the class {largest}, but "{self.port.source.name}" has '
                    f"{classes} classes, which count from 0. Pixels to leave out are {IGNORED}."
                )
            places = (
                (2 * np.arange(n) + 1) * m // (2 * n) for n, m in zip(mask.shape, given.shape, strict=True)
            )
            given, mask = given[np.ix_(*places)][counted], mask[counted]
            _count(self.shared, mask[mask == given])
            _count(self.mentions, np.concatenate([mask, given]))

    def value(self) -> float:
        if not self.mentions:
            raise DataError(f"{self.samples.name}: every pixel of its masks is left out.")
        return float(np.mean([self.shared[c] / (n - self.shared[c]) for c, n in self.mentions.items()]))

    def _mask(self, at: int) -> tuple[str, Array]:
        name, mask = (
            self.masks.read(at)
            if isinstance(self.masks, Masks)
            else (f"mask {at}", read_item(self.masks, at))
        )
        if mask.dtype.kind == "f" and not np.all(mask % 1 == 0):
            raise DataError(f"{self.samples.name}: {name} holds fractions. Give each pixel's class number.")
        return name, mask.astype(np.int64)


def pixel_classes(subject: Subject, values: Array, size: tuple[int, ...]) -> tuple[Array, int | None]:
    """Each pixel's class, and how many classes there are, if that shows."""
    port = subject.results[0]
    if values.ndim == 3:
        axis = class_axis(subject, values.shape, size)
        return values.argmax(axis=axis), values.shape[axis]
    if not is_real(port):
        return values.astype(np.int64), 2 if port.source.dtype == "bool" else None
    if (threshold := subject.samples.conventions.threshold) is None:
        raise DataError(
            f'"{port.source.name}" has one score a pixel. State where class 1 begins: --threshold 0.5 '
            "for a probability, --threshold 0 for a logit."
        )
    return (values > threshold).astype(np.int64), 2


def class_axis(subject: Subject, shape: Sequence[int], size: tuple[int, ...]) -> int:
    """The one that leaves the mask's proportions or, failing that, the one of the input's channels."""
    first, middle, last = shape
    if_first, if_last = (
        abs(np.log(h * size[1] / (w * size[0]))) for h, w in ((middle, last), (first, middle))
    )
    if if_first == if_last:
        return 2 if subject.inputs[0].source.shape[-1] <= 4 else 0
    return 0 if if_first < if_last else 2


def masks_of(subject: Subject) -> Masks | Array | None:
    targets = subject.samples.targets
    if not isinstance(targets, np.ndarray):
        return targets if isinstance(targets, Masks) else None
    size = [each for each in targets.shape[1:] if each != 1]
    return targets.reshape(-1, *size) if len(size) == 2 and len(targets) == subject.samples.count else None


def _count(counter: Counter[int], classes: Array) -> None:
    found, times = np.unique(classes, return_counts=True)
    counter.update(dict(zip(found.tolist(), times.tolist(), strict=True)))
