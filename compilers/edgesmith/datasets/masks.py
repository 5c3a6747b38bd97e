"""Segmentation masks: for each image, one whose pixels are class numbers."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from edgesmith.datasets.framing import Frame
from edgesmith.datasets.images import Images
from edgesmith.datasets.listing import Entry, Listing
from edgesmith.errors import DataError
from edgesmith.ir import Array

IGNORED = 255
# Rounding makes the proportions of a smaller copy differ a little.
_SAME_PROPORTIONS = 0.03


@dataclass(frozen=True)
class MaskFiles:
    listing: Listing
    files: Sequence[Entry | None]


@dataclass(frozen=True)
class Masks:
    name: str
    source: MaskFiles
    images: Images
    frame: Frame

    def read(self, at: int) -> tuple[str, Array]:
        """Its file's name in quotes, and the part that the model sees, at the size of the model's input.

        The bars of a letterbox are -1.
        """
        try:
            return self._read(at)
        except DataError as error:
            raise DataError(f"{self.name}: {error}") from None

    def _read(self, at: int) -> tuple[str, Array]:
        entry, picture = self.source.files[at], self.source.listing.samples[at].name
        if entry is None:
            raise DataError(f'"{picture}" has no mask. Add one of the same name, or remove the image.')
        mask, (width, height) = self.images.stored(entry), self.images.size(at)
        if abs(mask.width * height / (mask.height * width) - 1) > _SAME_PROPORTIONS:
            raise DataError(
                f'"{entry.name}" is {mask.width} x {mask.height} pixels, but "{picture}" is {width} x {height}.'
            )
        if entry.suffix in (".jpg", ".jpeg"):
            raise DataError(f'"{entry.name}" is a JPEG, which blurs class numbers. Save masks as PNG.')
        frame, nearest = self.frame, Image.Resampling.NEAREST
        if frame.options.resize == "letterbox":
            is_seen = np.asarray(frame.letterboxed(Image.new("1", (width, height), 1), nearest, 0))
            pixels = np.asarray(frame.letterboxed(mask.resize((width, height), nearest), nearest, 0))
        else:
            x1, y1, x2, y2 = frame.window(width, height)
            box = x1 * mask.width, y1 * mask.height, x2 * mask.width, y2 * mask.height
            is_seen, pixels = (
                np.array(True),
                np.asarray(mask.resize((frame.width, frame.height), nearest, box)),
            )
        if pixels.ndim == 3:
            if pixels.shape[2] > 2 and np.any(pixels[..., :3] != pixels[..., :1]):
                raise DataError(
                    f'"{entry.name}" has colours, not class numbers. Save it as a grey or a palette PNG.'
                )
            pixels = pixels[..., 0]
        return f'"{entry.name}"', np.where(is_seen, pixels, np.int32(-1))
