"""Turns arrays into pictures, heat maps and curves of a bounded size."""

import base64
import io
import math
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageColor

from edgesmith.ir import Array
from edgesmith.metrics.detectors import Detections
from edgesmith.report.classes import class_name
from edgesmith.report.trial import Area, Box, Drawing

_MOST_SIDE, _MOST_POINTS = 640, 1024
# Dark enough for white text.
_COLOURS = ("#d1360f", "#2557d6", "#13794b", "#8a3fd1", "#9c5f00", "#c22663", "#0b7391", "#58657a")
# From dark to light, so that it also reads without colour.
_RAMP = np.array([(13, 8, 48), (92, 22, 120), (190, 55, 95), (246, 135, 40), (252, 246, 170)])
_SHOWN_DECIBELS = 80
_FRAME_SECONDS, _MOST_FRAMES = 0.032, 400

Range = tuple[float, float]


def range_of(*arrays: Array) -> Range:
    """Of the finite values. The bundle's and the source's drawings share one, so that they can be compared."""
    values = np.concatenate([each[np.isfinite(each)].ravel() for each in arrays])
    return (float(values.min()), float(values.max())) if values.size else (0, 0)


def picture(title: str, pixels: Array, limits: Range) -> Drawing:
    """From [height, width] or [height, width, channels]. `limits` become black and white."""
    shown = pixels if pixels.ndim == 2 else pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., 0]
    image = Image.fromarray(np.rint(255 * _shares(shown, limits)).astype(np.uint8))
    caption = f"{image.width} × {image.height} pixels"
    image.thumbnail((_MOST_SIDE, _MOST_SIDE))
    return Drawing(kind="picture", title=title, caption=caption, image=_data_url(image, "JPEG"))


def plot(title: str, values: Array, limits: Range) -> Drawing:
    """A curve, or a heat map with a row for each index of all but the last axis."""
    if values.ndim > 1:
        rows = values.reshape(-1, values.shape[-1])
        return heat_map(title, rows, limits, f"{len(rows):,} rows of {rows.shape[1]:,} values")
    if values.size == 1:
        return Drawing(kind="curve", title=title, caption=f"{values.item():.6g}")
    shares = _shares(values, limits)
    if values.size > _MOST_POINTS:
        # The extremes of each stretch keep a waveform's outline.
        starts = np.linspace(0, values.size, _MOST_POINTS // 2, endpoint=False).astype(np.int64)
        shares = np.column_stack([np.minimum.reduceat(shares, starts), np.maximum.reduceat(shares, starts)])
    caption = f"{values.size:,} values, {_between(limits)}"
    return Drawing(kind="curve", title=title, caption=caption, curve=shares.ravel().round(4).tolist())


def heat_map(title: str, rows: Array, limits: Range, axes: str, unit: str = "") -> Drawing:
    shares = _shares(rows, limits)
    for axis, size in enumerate(rows.shape):
        shares = np.maximum.reduceat(shares, np.arange(0, size, math.ceil(size / _MOST_SIDE)), axis)
    image = Image.fromarray(np.rint(255 * shares).astype(np.uint8))
    ramp = [np.interp(np.linspace(0, 1, 256), np.linspace(0, 1, len(_RAMP)), each) for each in _RAMP.T]
    image.putpalette(np.column_stack(ramp).astype(np.uint8).tobytes())
    caption = f"{axes}; dark to light {_between(limits)}{unit}"
    return Drawing(kind="heat map", title=title, caption=caption, image=_data_url(image, "PNG"))


def spectrogram(title: str, sound: Array, rate: int) -> Drawing:
    points = min(2 ** round(math.log2(max(rate * _FRAME_SECONDS, 16))), len(sound))
    hop = max(points // 4, len(sound) // _MOST_FRAMES, 1)
    frames = np.lib.stride_tricks.sliding_window_view(sound, points)[::hop]
    sizes = np.abs(np.fft.rfft(frames * np.hanning(points))) + np.finfo(np.float32).tiny
    axes = f"{len(sound) / rate:.3g} s across, 0 to {rate // 2:,} Hz upwards"
    return heat_map(title, 20 * np.log10(sizes / sizes.max()).T[::-1], (-_SHOWN_DECIBELS, 0), axes, " dB")


def mask(title: str, classes: Array, names: Sequence[str]) -> Drawing:
    """Class 0 is left clear, since it is nearly always the background."""
    found, places, counts = np.unique(classes, return_inverse=True, return_counts=True)
    colours = [_colour(number - 1) + ("ff" if number else "00") for number in found.tolist()]
    table = np.array([ImageColor.getrgb(colour) for colour in colours], np.uint8)
    image = Image.fromarray(table[places.reshape(classes.shape)])
    caption = f"{image.width} × {image.height} pixels"
    image.thumbnail((_MOST_SIDE, _MOST_SIDE), Image.Resampling.NEAREST)
    areas = [
        Area(label=class_name(int(found[at]), names), share=counts[at] / classes.size, colour=colours[at])
        for at in np.argsort(-counts, kind="stable")
    ]
    return Drawing(kind="mask", title=title, caption=caption, image=_data_url(image, "PNG"), areas=areas)


def boxes(title: str, found: Detections, names: Sequence[str], caption: str) -> Drawing:
    listed = [
        Box(corners=corners, label=class_name(number, names), score=score, colour=_colour(number))
        for corners, score, number in zip(*(each.tolist() for each in found), strict=True)
    ]
    return Drawing(kind="boxes", title=title, caption=caption, boxes=listed)


def _colour(number: int) -> str:
    return _COLOURS[number % len(_COLOURS)]


def _between(limits: Range) -> str:
    return f"from {limits[0]:.3g} to {limits[1]:.3g}"


def _shares(values: Array, limits: Range) -> Array:
    low, high = limits
    return np.asarray(np.nan_to_num((values - low) / (high - low or 1)).clip(0, 1))


def _data_url(image: Image.Image, file_format: str) -> str:
    content = io.BytesIO()
    image.save(content, file_format, quality=90, subsampling=0)
    return f"data:image/{file_format.lower()};base64,{base64.b64encode(content.getvalue()).decode()}"
