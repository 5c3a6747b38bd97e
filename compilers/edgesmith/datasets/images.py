"""Images in a folder or a zip. They are decoded one at a time, and nothing is unpacked to disk."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from edgesmith.datasets.framing import Frame
from edgesmith.datasets.listing import Entry, Listing, picture_formats
from edgesmith.errors import DataError
from edgesmith.ir import Array
from edgesmith.options import DataOptions

MAX_IMAGE_BYTES = 64 * 2**20
MAX_IMAGE_PIXELS = 64_000_000

_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
_BARS = 114  # the grey that YOLO is trained with


class Images:
    """The images in order of their paths."""

    def __init__(self, listing: Listing) -> None:
        self._listing = listing
        for entry in self._listing.samples:
            if entry.size > MAX_IMAGE_BYTES:
                limit = MAX_IMAGE_BYTES >> 20
                raise DataError(f'"{entry.name}" has {entry.size:,} bytes; the limit is {limit} MiB.')

    def __len__(self) -> int:
        return len(self._listing.samples)

    def size(self, index: int) -> tuple[int, int]:
        """The width and height, once it is upright."""
        entry = self._listing.samples[index]
        with _decoding(entry):
            image = self._open(entry)
            return (image.height, image.width) if _orientation(image) in range(5, 9) else image.size

    def stored(self, entry: Entry) -> Image.Image:
        """With its pixels' own numbers, such as a palette's."""
        with _decoding(entry):
            image = self._open(entry, takes_deep=True)
            return _upright(image, image.mode)

    def read(self, index: int, height: int, width: int, channels: int, options: DataOptions) -> Array:
        """uint8 [height, width, channels], turned upright as its EXIF tag says."""
        entry = self._listing.samples[index]
        name = entry.name
        with _decoding(entry):
            image = _upright(self._open(entry), _MODES[channels])
        if options.resize == "crop":
            image = ImageOps.fit(image, (width, height), Image.Resampling.BILINEAR)
        elif options.resize == "stretch":
            image = image.resize((width, height), Image.Resampling.BILINEAR)
        elif options.resize == "letterbox":
            image = Frame(height, width, options).letterboxed(image, Image.Resampling.BILINEAR, _BARS)
        elif image.size != (width, height):
            raise DataError(
                f'"{name}" is {image.width} x {image.height} pixels, but the model takes {width} x {height}. '
                "Add --resize stretch or --resize crop or, for YOLO, --resize letterbox."
            )
        return np.asarray(image).reshape(height, width, channels)

    def _open(self, entry: Entry, takes_deep: bool = False) -> Image.Image:
        with self._listing.open(entry) as stream:
            content = stream.read(MAX_IMAGE_BYTES)
        image = Image.open(io.BytesIO(content), formats=picture_formats())
        if image.width * image.height > MAX_IMAGE_PIXELS:
            raise DataError(f'"{entry.name}" has more than {MAX_IMAGE_PIXELS:,} pixels, which is the limit.')
        if image.mode.startswith(("I", "F")) and not takes_deep:
            raise DataError(
                f'"{entry.name}" has more than 8 bits a channel. Save it as 8-bit, or use an .npz.'
            )
        return image


@contextmanager
def _decoding(entry: Entry) -> Iterator[None]:
    try:
        # Pillow warns of large images, which have their own limit here, and of odd metadata.
        with warnings.catch_warnings(action="ignore"):
            yield
    except DataError:
        raise
    except Exception as error:  # each of Pillow's decoders fails in its own way
        cause = "it is not an image" if isinstance(error, UnidentifiedImageError) else error
        raise DataError(f'"{entry.name}" cannot be read ({cause}). Replace or remove it.') from None


def _orientation(image: Image.Image) -> object:
    try:
        return image.getexif().get(ExifTags.Base.Orientation)
    except Exception:  # unreadable metadata turns nothing, as in a viewer
        return None


def _upright(image: Image.Image, mode: str) -> Image.Image:
    """`exif_transpose` writes all tags back, and fails on an odd one. So it is given only the orientation."""
    pixels = image.convert(mode)
    orientation = _orientation(image)
    pixels.info = {}
    if orientation in range(2, 9):
        pixels.getexif()[ExifTags.Base.Orientation] = orientation
        ImageOps.exif_transpose(pixels, in_place=True)
    return pixels
