"""Images in a folder or a zip. They are decoded one at a time, and nothing is unpacked to disk."""

import io
import itertools
import lzma
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from edgesmith.errors import DataError
from edgesmith.ir import Array
from edgesmith.limits import limits
from edgesmith.options import DataOptions

MAX_FILES = 200_000
MAX_IMAGE_BYTES = 64 * 2**20
MAX_IMAGE_PIXELS = 64_000_000

_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".webp", ".tif", ".tiff", ".pgm", ".ppm")
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "WEBP", "TIFF", "PPM")
_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
# Deflate and plain storage are read in bounded pieces; zipfile's other methods are not.
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
_DAMAGE = (
    OSError, ValueError, EOFError, SyntaxError, RuntimeError, zipfile.BadZipFile, zlib.error, lzma.LZMAError,
    Image.DecompressionBombError,
)  # fmt: skip


class Images:
    """The images in order of their paths."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._archive = None if path.is_dir() else zipfile.ZipFile(path)
        listed = list(itertools.islice(self._files(), MAX_FILES + 1))
        if len(listed) > MAX_FILES:
            raise DataError(f"it holds more than {MAX_FILES:,} files, which is the limit.")
        sizes = {name: size for name, size in listed if _is_image(name)}
        if not sizes:
            raise DataError(f"it holds no arrays and no images ({', '.join(_SUFFIXES)}).")
        for name, size in sizes.items():
            if size > MAX_IMAGE_BYTES:
                raise DataError(f'"{name}" has {size:,} bytes; the limit is {MAX_IMAGE_BYTES >> 20} MiB.')
        if sum(sizes.values()) > (most := limits().unpacked_bytes):
            raise DataError(f"its images take more than {most:,} bytes, which is the limit.")
        self.names = sorted(sizes, key=_parts)

    def __len__(self) -> int:
        return len(self.names)

    def class_folders(self) -> list[str] | None:
        """Each image's class: the first level of folders at which the images differ."""
        folders = [_parts(name)[:-1] for name in self.names]
        if len(set(folders)) == 1:
            return None
        level = next(at for at in itertools.count() if len({folder[at : at + 1] for folder in folders}) > 1)
        for name, folder in zip(self.names, folders, strict=True):
            if len(folder) == level:
                raise DataError(f'"{name}" lies beside the class folders. Move it into one, or remove it.')
        return [folder[level] for folder in folders]

    def read(self, index: int, height: int, width: int, channels: int, options: DataOptions) -> Array:
        """uint8 [height, width, channels], turned upright as its EXIF tag says."""
        name = self.names[index]
        try:
            image = ImageOps.exif_transpose(self._open(name)).convert(_MODES[channels])
        except _DAMAGE as error:
            cause = "it is not an image" if isinstance(error, UnidentifiedImageError) else error
            raise DataError(f'"{name}" cannot be read ({cause}). Replace or remove it.') from None
        if options.resize == "crop":
            image = ImageOps.fit(image, (width, height), Image.Resampling.BILINEAR)
        elif options.resize == "stretch":
            image = image.resize((width, height), Image.Resampling.BILINEAR)
        elif image.size != (width, height):
            raise DataError(
                f'"{name}" is {image.width} x {image.height} pixels, but the model takes {width} x {height}. '
                "Add --resize stretch or --resize crop."
            )
        return np.asarray(image).reshape(height, width, channels)

    def _open(self, name: str) -> Image.Image:
        with self._archive.open(name) if self._archive else (self._path / name).open("rb") as stream:
            content = stream.read(MAX_IMAGE_BYTES)
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            image = Image.open(io.BytesIO(content), formats=_FORMATS)
        if image.width * image.height > MAX_IMAGE_PIXELS:
            raise DataError(f'"{name}" has more than {MAX_IMAGE_PIXELS:,} pixels, which is the limit.')
        if image.mode.startswith(("I", "F")):
            raise DataError(f'"{name}" has more than 8 bits a channel. Save it as 8-bit, or use an .npz.')
        return image

    def _files(self) -> Iterator[tuple[str, int]]:
        if not self._archive:
            for file in self._path.rglob("*"):
                if file.is_file():
                    yield file.relative_to(self._path).as_posix(), file.stat().st_size
            return
        for info in self._archive.infolist():
            if info.flag_bits & 1 or info.compress_type not in _METHODS:
                raise DataError("it has a password or an unusual compression. Pack it again as a plain zip.")
            yield info.filename, info.file_size


def _parts(name: str) -> tuple[str, ...]:
    return PurePosixPath(name.replace("\\", "/")).parts


def _is_image(name: str) -> bool:
    hidden = any(part.startswith(".") or part == "__MACOSX" for part in _parts(name))
    return name.lower().endswith(_SUFFIXES) and not hidden
