"""Checks the user's arrays against a bundle's ports, and converts between their form and the bundle's."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from edgesmith.errors import DataError
from edgesmith.ir import Array, Quant, Tensor
from edgesmith.ir.tensor import COMPLEX, FLOAT, limits
from edgesmith.ir.text import Vocabulary
from edgesmith.report.models import Encoding, PortInfo, TensorInfo

# How the arrays hold samples: just one, many along an extra leading axis, or many along the batch axis.
Stacking = Literal["single", "extra", "batch"]


class Split(NamedTuple):
    arrays: list[Array]  # a leading axis of `samples`, then each input's own shape
    samples: int
    stacking: Stacking

    def restore(self, output: Array, is_padded: bool = False) -> Array:
        """An output with a leading axis of `samples`, stacked as the inputs were.

        A padded output and its true shapes keep all of their axes, so that each shape describes its sample.
        """
        if self.stacking == "single":
            return output.reshape(output.shape[1:])
        return (
            output[:, 0]
            if self.stacking == "batch" and output.shape[1:2] == (1,) and not is_padded
            else output
        )


def shape_ports(outputs: Sequence[PortInfo]) -> dict[str, str]:
    """For each output whose size depends on the data, the one that holds its true shape."""
    return {port.source.name: port.shape_port for port in outputs if port.shape_port}


def at_true_sizes(outputs: dict[str, Array], shapes: Mapping[str, str]) -> dict[str, Array]:
    """Changes one sample's outputs in place: each padded one is cut to its true shape, whose own entry goes."""
    for name, shape in shapes.items():
        outputs[name] = np.ascontiguousarray(outputs[name][tuple(map(slice, outputs.pop(shape).tolist()))])
    return outputs


def as_tensor(info: TensorInfo) -> Tensor:
    quant = Quant.of(info.scale, info.zero_point) if len(info.scale) == 1 else None
    return Tensor(info.name, tuple(info.shape), np.dtype(info.dtype), quant)


class Splitter:
    """Splits the user's arrays for these inputs into samples."""

    def __init__(self, ports: Sequence[PortInfo]) -> None:
        self._ports, self._tensors = ports, [as_tensor(port.source) for port in ports]
        self._vocabularies = [Vocabulary(port.labels) if port.labels else None for port in ports]

    def split(self, given: Mapping[str, ArrayLike], as_steps: bool) -> Split:
        """With `as_steps`, the samples are time steps that share the model's state."""
        ports, tensors = self._ports, self._tensors
        if not isinstance(given, Mapping):
            example = ", ".join(f'"{x.name}": array' for x in tensors)
            raise DataError(
                f"The inputs must be arrays by name, not a {type(given).__name__}: {{{example}}}."
            )
        arrays = [
            given_array(x, given, len(ports) == 1, words)
            for x, words in zip(tensors, self._vocabularies, strict=True)
        ]
        tensors = [_at_sizes(*each) for each in zip(ports, tensors, arrays, strict=True)]
        forms = [_stacking(array, x) for array, x in zip(arrays, tensors, strict=True)]
        if len(set(forms)) > 1:
            counts = ", ".join(
                f'"{x.name}" {list(array.shape)}' for x, array in zip(tensors, arrays, strict=True)
            )
            raise DataError(f"The inputs do not hold the same number of samples in the same way: {counts}.")
        count, stacking = forms[0] if forms else (1, "single")
        if stacking == "batch" and not as_steps:
            _require_batch(ports, count)
        if not count:
            raise DataError("The input holds no samples.")
        return Split(
            [a.reshape(count, *x.shape) for a, x in zip(arrays, tensors, strict=True)], count, stacking
        )


def fits(x: TensorInfo, shape: Sequence[int]) -> bool:
    """Whether a ranged input may have this shape, if its ranges allow."""
    axes = zip(x.shape, x.ranges or [None] * len(x.shape), shape, strict=False)
    return len(shape) == len(x.shape) and all(name is not None or own == size for own, name, size in axes)


def _at_sizes(port: PortInfo, x: Tensor, array: Array) -> Tensor:
    """With the array's sizes along the axes that have ranges."""
    names, given = port.source.ranges, array.shape[-x.rank :]
    if not names:
        return x
    shape = tuple(
        own if name is None else size for own, name, size in zip(x.shape, names, given, strict=False)
    )
    if array.ndim - x.rank not in (0, 1) or (
        shape[1:] != given[1:] or (shape[0] != given[0] and shape[0] != 1)
    ):
        wanted = ", ".join(
            str(own) if name is None else name for own, name in zip(x.shape, names, strict=True)
        )
        raise DataError(
            f'Input "{x.name}" takes the shape [{wanted}], or N samples of it along an extra first axis, '
            f"but the array is {list(array.shape)}."
        )
    return replace(x, shape=shape)


def _require_batch(ports: Sequence[PortInfo], count: int) -> None:
    if x := next((port.source for port in ports if not port.has_batch), None):
        raise DataError(
            f'Input "{x.name}" takes the shape {x.shape}, but the array is {[count, *x.shape[1:]]}, and its '
            f"first axis is not a batch. For one sequence, compile the model with a length of {count}, or with "
            f"--state to run it with --consecutive. Give independent samples as {[count, *x.shape]}."
        )


def given_array(
    x: Tensor, given: Mapping[str, ArrayLike], alone: bool, vocabulary: Vocabulary | None = None
) -> Array:
    """In the input's type. A model whose input is `alone` takes a lone array under any name."""
    return _typed(given[array_name(x, given, alone)], x, vocabulary)


def array_name(x: Tensor, given: Mapping[str, ArrayLike], alone: bool) -> str:
    if x.name in given:
        return x.name
    if alone and (len(given) == 1 or "x" in given):
        return "x" if "x" in given else next(iter(given))
    names = ", ".join(f'"{name}"' for name in given) or "nothing"
    raise DataError(f"There is no array for input {x}; the data holds {names}.")


def _stacking(array: Array, x: Tensor) -> tuple[int, Stacking]:
    if array.shape == x.shape:
        return 1, "single"
    if array.ndim and array.shape[1:] == x.shape:
        return len(array), "extra"
    if x.rank > 1 and x.shape[0] == 1 and array.shape[1:] == x.shape[1:]:
        return len(array), "batch"
    message = (
        f'Input "{x.name}" takes the shape {list(x.shape)}, or N samples of it along an extra first axis, '
    )
    message += f"but the array is {list(array.shape)}."
    if x.rank == 4 and sorted(array.shape[-3:]) == sorted(x.shape[1:]) and array.shape[-3:] != x.shape[1:]:
        message += " Its axes seem to be in another order: transpose it."
    raise DataError(message)


def _typed(values: ArrayLike, x: Tensor, vocabulary: Vocabulary | None) -> Array:
    """Converts floats of any width, and wider integers whose values fit. Refuses other types as likely mistakes."""
    try:
        array = np.asarray(values)
    except ValueError:
        raise DataError(f"The data for input {x} is not one array: its parts differ in shape.") from None
    if vocabulary:
        return vocabulary.indices(array, x.name)
    found = array.dtype
    if found == x.dtype:
        return array
    if found.newbyteorder("=") == x.dtype or (found.kind == x.dtype.kind and found.kind in "fc"):
        return array.astype(x.dtype, copy=False)
    if found.kind in "iu" and found.itemsize > 1 and x.dtype.kind in "iu":
        low, high = limits(x.dtype)
        if array.size and not low <= int(array.min()) <= int(array.max()) <= high:
            raise DataError(f"Input {x} takes values from {low} to {high}, but the array goes beyond them.")
        return array.astype(x.dtype)
    advice = f": round(value / {x.q.scale:.9g}) {x.q.zero_point:+}" if x.quant else ""
    raise DataError(f'Input "{x.name}" takes {x.dtype}, but the array is {found}. Convert it first{advice}.')


def to_held(port: PortInfo, samples: Array) -> Array:
    dtype = np.dtype(port.held.dtype)
    if port.source.dtype == COMPLEX.name:
        return np.stack([samples.real, samples.imag], axis=-1).astype(dtype)
    if port.encoding:
        scale, offset = _parameters(port.encoding, samples.shape)
        with np.errstate(over="ignore"):
            steps = np.nan_to_num(samples.astype(FLOAT) / scale).astype(np.float64)
        whole = np.floor(offset)
        steps += offset - whole
        rounded = (
            np.rint(steps) if port.encoding.ties == "even" else np.trunc(steps + np.copysign(0.5, steps))
        )
        samples = np.clip(rounded + whole, *limits(dtype))
    if port.permutation:
        samples = samples.transpose(0, *(axis + 1 for axis in port.permutation))
    with np.errstate(over="ignore"):
        return samples.astype(dtype, copy=False)


def from_held(port: PortInfo, samples: Array) -> Array:
    if port.source.dtype == COMPLEX.name:
        return np.ascontiguousarray(samples).view(COMPLEX)[..., 0]
    if port.labels:
        return np.asarray(np.array(port.labels)[samples])
    if port.permutation:
        samples = samples.transpose(0, *(np.argsort(port.permutation) + 1).tolist())
    if port.encoding:
        scale, offset = _parameters(port.encoding, samples.shape)
        samples = (samples - offset).astype(FLOAT) * scale
    with np.errstate(over="ignore"):
        return samples.astype(port.source.dtype, copy=False)


def _parameters(encoding: Encoding, sizes: Sequence[int]) -> tuple[Array, Array]:
    """Along a ranged axis, only the first ones."""
    shape = [-1 if axis - 1 == encoding.axis else 1 for axis in range(len(sizes))]
    used = slice(None if encoding.axis is None else sizes[1 + encoding.axis])
    return np.array(encoding.scale[used], FLOAT).reshape(shape), np.array(encoding.zero_point[used]).reshape(
        shape
    )
