"""Which part of an image the model sees, so that its labels can follow."""

from dataclasses import dataclass

from PIL import Image

from edgesmith.options import DataOptions


@dataclass(frozen=True)
class Frame:
    """The model's input."""

    height: int
    width: int
    options: DataOptions

    def window(self, width: float, height: float) -> tuple[float, float, float, float]:
        """[x1, y1, x2, y2], in shares of an image of this size. A letterbox reaches beyond the image."""
        if self.options.resize == "letterbox":
            left, top, wide, high = self._placed(width, height)
            return -left / wide, -top / high, (self.width - left) / wide, (self.height - top) / high
        if self.options.resize != "crop":
            return 0, 0, 1, 1
        wider = (width / height) / (self.width / self.height)
        x, y = (1 - min(1 / wider, 1)) / 2, (1 - min(wider, 1)) / 2
        return x, y, 1 - x, 1 - y

    def letterboxed(self, image: Image.Image, resampling: Image.Resampling, fill: int) -> Image.Image:
        left, top, wide, high = self._placed(*image.size)
        bands = len(image.getbands())
        framed = Image.new(image.mode, (self.width, self.height), fill if bands == 1 else (fill,) * bands)
        framed.paste(image.resize((wide, high), resampling), (left, top))
        return framed

    def _placed(self, width: float, height: float) -> tuple[int, int, int, int]:
        """The left, top, width and height of the whole image in the middle of the frame."""
        scale = min(self.width / width, self.height / height)
        wide, high = max(round(width * scale), 1), max(round(height * scale), 1)
        return (self.width - wide) // 2, (self.height - high) // 2, wide, high
