"""What a model takes, and what its output is. Where a metric has a rule for that, the same rule decides."""

import math
import re
from contextlib import suppress

import numpy as np

from edgesmith.bundle.ports import as_tensor
from edgesmith.datasets.conventions import Conventions
from edgesmith.datasets.signals import audio_signal
from edgesmith.datasets.targets import frame_of
from edgesmith.datasets.thresholds import PROBABILITY_THRESHOLD
from edgesmith.datasets.tokens import takes_tokens
from edgesmith.errors import DataError
from edgesmith.ir import Array, Graph, ops
from edgesmith.metrics.auc import reconstructs
from edgesmith.metrics.batch import Subject, is_real
from edgesmith.metrics.segmentation import class_axis
from edgesmith.report.models import PortInfo, Report, TensorInfo
from edgesmith.report.trial import OutputKind, SampleKind

# A map with a shorter side is a few sensors, or a few MFCCs, over time.
_LEAST_SIDE, _LEAST_GREY_SIDE = 8, 16
# A flat input that is shorter holds features more often than sound, though a recording is still taken.
_LEAST_SOUND = 2048
# A map that is coarser, or has more channels, holds a backbone's features.
_MOST_STRIDE, _MOST_CLASSES = 16, 256
_SAME_PROPORTIONS = 0.15
_LEAST_BINS = 33
# A mask's probabilities are mostly near 0 or 1, and its logits go further below 0 than a picture's values.
_MOSTLY, _LEAST_LOGIT = 0.9, 1.5
_LEAST_CORRELATION = 0.7  # of an autoencoder's output with its input
# An embedding's width is nearly always a multiple of 32, and a count of classes seldom is.
_EMBEDDING_WIDTHS = range(64, 4097, 32)
_LEAST_UNIT_VECTOR = 8
_EMBEDDING_NAME = re.compile("emb|feat|hidden|latent|pooler|descriptor", re.IGNORECASE)
_SCORES_NAME = re.compile("logit|prob|score|class", re.IGNORECASE)
# After these, the values are no longer the signal's own spectrum.
_LEARNED = (ops.Conv, ops.Softmax, ops.Attention, ops.ControlFlow)


def sample_kind(report: Report) -> SampleKind:
    """What to offer a user for this bundle. An array or a table always suits it too."""
    ports, model = [as_tensor(port.source) for port in report.inputs], Conventions.of_report(report)
    if takes_tokens(ports):
        return "text"
    if len(ports) == 1 and picture_size(report.inputs[0].source, model):
        return "image"
    with suppress(DataError):
        if audio_signal(ports, model).length >= _LEAST_SOUND or model.sample_rate:
            return "audio"
    return "array"


def picture_size(port: TensorInfo, model: Conventions) -> tuple[int, int] | None:
    size = frame_of(port, model)
    if size is None:
        return None
    is_grey = math.prod(port.shape[-3:]) == math.prod(size)
    return size if min(size) >= (_LEAST_GREY_SIDE if is_grey else _LEAST_SIDE) else None


def transforms(graph: Graph) -> list[ops.Fourier]:
    """The Fourier transforms of a model that is only a front end."""
    found = [node.op for node in graph.nodes if isinstance(node.op, ops.Fourier)]
    is_plain = not any(isinstance(node.op, _LEARNED) for node in graph.nodes)
    return found if is_plain and not any(each.inverse for each in found) else []


def output_kinds(
    subject: Subject, graph: Graph, values: Array, given: Array, has_threshold: bool
) -> list[OutputKind]:
    """What the first output of a model that is no detector can be, the likeliest first.

    `values` and the first input, `given`, are one item's real numbers, without axes of size 1.
    """
    port = subject.results[0]
    if values.dtype.kind == "U":
        return ["classes"]
    if port.source.varying_axes or not values.size:
        return ["values"]
    if values.ndim in (2, 3) and (kinds := _pixel_kinds(subject, values, given)):
        return kinds
    fronts = transforms(graph)
    if fronts and (values.ndim == 2 or values.shape in [(each.bins,) for each in fronts]):
        return ["spectrum"]
    if values.ndim == 1 and (_are_shares(values, 0) or len(subject.samples.classes) == values.size):
        return ["classes"]
    if reconstructs(subject):
        return ["reconstruction"]
    # One frame of a filter on a spectrum: an FFT of 2^n points has 2^(n - 1) + 1 bins.
    if (
        values.ndim == 1
        and values.shape == given.shape
        and values.size >= _LEAST_BINS
        and (values.size - 1).bit_count() == 1
    ):
        return ["spectrum"]
    is_sound = subject.samples.sample_rate and values.size >= _LEAST_SOUND
    if values.ndim > 1 or is_sound:
        return ["values"]
    if values.ndim:
        return ["embedding" if _is_embedding(port, values) else "classes"]
    # A lone real number that is no probability is a regression's, unless something says that it is a logit.
    is_probability = subject.samples.conventions.threshold == PROBABILITY_THRESHOLD and values <= 1
    is_score = has_threshold or subject.samples.classes or _SCORES_NAME.search(port.source.name)
    return ["classes" if is_probability or is_score or not is_real(port) else "values"]


def _is_embedding(port: PortInfo, values: Array) -> bool:
    """For a vector that is no softmax's, and has no names of classes."""
    if not is_real(port) or _SCORES_NAME.search(port.source.name):
        return False
    is_unit = values.size >= _LEAST_UNIT_VECTOR and abs(np.linalg.norm(values) - 1) < 0.01
    return bool(is_unit or values.size in _EMBEDDING_WIDTHS or _EMBEDDING_NAME.search(port.source.name))


def _pixel_kinds(subject: Subject, values: Array, given: Array) -> list[OutputKind]:
    """For an output that covers the input's picture. Three channels may be colours or classes."""
    size = picture_size(subject.inputs[0].source, subject.samples.conventions)
    if size is None:
        return []
    axis = class_axis(subject, values.shape, size) if values.ndim == 3 else None
    height, width = (side for at, side in enumerate(values.shape) if at != axis)
    channels = values.size // (height * width)
    is_alike = abs(np.log(height * size[1] / (width * size[0]))) <= _SAME_PROPORTIONS
    if not is_alike or height * _MOST_STRIDE < size[0] or channels > _MOST_CLASSES:
        return []
    if axis is None:
        is_mask = not is_real(subject.results[0]) or subject.samples.conventions.threshold is not None
        may_be_mask = values.min() >= 0 and values.max() <= 1 and height <= size[0]
        looks_it = may_be_mask and np.mean(np.abs(values - 0.5) > 0.4) > _MOSTLY
    else:
        is_mask = (
            (channels != 3 and not reconstructs(subject))
            or _are_shares(values, axis)
            or len(subject.samples.classes) == channels
        )
        may_be_mask = looks_it = values.min() < -max(_LEAST_LOGIT, values.max() / 4)
    if is_mask:
        return ["mask"]
    if reconstructs(subject) and (not looks_it or _resembles(values, given)):
        return ["reconstruction"]
    return ["mask", "image"] if may_be_mask else ["image"]


def _resembles(values: Array, given: Array) -> bool:
    with np.errstate(all="ignore"):
        return not np.corrcoef(values.ravel(), given.ravel())[0, 1] < _LEAST_CORRELATION


def _are_shares(values: Array, axis: int) -> bool:
    """Whether they are a softmax's, even a quantised one."""
    return bool(values.min() >= 0 and np.allclose(values.sum(axis), 1, atol=0.05))
