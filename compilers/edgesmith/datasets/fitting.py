"""Matches a data set to a model's inputs by name, shape and type."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import numpy as np

from edgesmith.arrays import read_item
from edgesmith.datasets import ranged
from edgesmith.datasets.channels import channel_axis, image_channels
from edgesmith.datasets.class_order import are_words
from edgesmith.datasets.columns import match_columns
from edgesmith.datasets.conventions import Conventions
from edgesmith.datasets.cutting import cut
from edgesmith.datasets.dataset import Dataset
from edgesmith.datasets.feed import Feed
from edgesmith.datasets.images import Images
from edgesmith.datasets.labels import (
    Numbered,
    are_among,
    folder_labels,
    listed,
    number_labels,
    plain_name,
    reordered,
)
from edgesmith.datasets.reading import Data, read_dataset
from edgesmith.datasets.samples import Samples
from edgesmith.datasets.targets import annotated, as_numbers
from edgesmith.datasets.values import Input, check_type
from edgesmith.errors import DataError
from edgesmith.ir import Array, Shape, Tensor, ragged
from edgesmith.ir.tensor import UINT8
from edgesmith.ir.text import Vocabulary
from edgesmith.options import Camera, DataOptions

LABEL_ARRAYS = ("y", "labels", "label")
CLASSES_ARRAY = "classes"

# A table holds float64, which has every whole number below this.
_EXACT_BELOW = 2**53


def fit(
    data: Data,
    inputs: Sequence[Tensor],
    options: DataOptions | None = None,
    camera: Camera | None = None,
    conventions: Conventions | None = None,
) -> Samples:
    """`inputs` are the source model's. Pixels with no stated mean or scale are taken to be the `camera`'s."""
    options, conventions = options or DataOptions(), conventions or Conventions()
    if options.threshold is not None:
        conventions = replace(conventions, threshold=options.threshold)
    inputs = [ranged.with_least_batch(port, conventions.ranges.get(port.name, {})) for port in inputs]
    dataset = read_dataset(data, options, inputs, conventions, allows_gaps=True)
    if camera and not options.normalises and _holds_pixels(dataset):
        pixels = {"mean": camera.mean, "scale": camera.scale, "layout": options.layout or camera.layout}
        options = options.model_copy(update=pixels)
    with _named(dataset):
        if dataset.gap and not conventions.takes_missing:
            raise DataError(dataset.gap)
        if not inputs:
            raise DataError("the model has no inputs.")
        dataset, feeds = cut(dataset, inputs, options, conventions)
        feeds = feeds or _feeds(dataset, inputs, options, conventions)
        runs = {-(-feed.count // feed.batch) for feed in feeds}
        if len(runs) > 1:
            counts = ", ".join(f'{f.count} for "{x.name}"' for x, f in zip(inputs, feeds, strict=True))
            raise DataError(f"it holds different numbers of samples: {counts}.")
        if runs == {0}:
            raise DataError("it holds no samples.")
        count, batch = feeds[0].count, feeds[0].batch
        inputs = [feed.taker.port for feed in feeds] if conventions.ranges else inputs
        labels, classes = _labels(dataset, inputs, options)
        targets = annotated(dataset, inputs[0], options, conventions) or as_numbers(labels, classes)
        rows = inputs[0].shape[0] if inputs[0].rank else 1
        if labels is not None and batch == 1 and labels.size == count * rows != count:
            count, batch = count * rows, rows
        if labels is not None:
            labels = _checked_labels(labels, count)
        elif dataset.arrays:
            _refuse_sequences(dataset, inputs, conventions)

    fault, notes = None, dataset.notes
    try:
        # The model's own names order the classes, unless the data calls them by others.
        if not (options.classes or _array_classes(dataset)) and are_among(classes, conventions.classes):
            options = options.model_copy(update={"classes": list(conventions.classes)})
            if labels is not None and classes:
                labels = number_labels(classes, options.classes)[0][labels]
                notes += (f"The classes are as the model or bundle names them: {listed(options.classes)}.",)
        if folders := dataset.folders:
            labels, classes = folder_labels(folders, options, conventions.class_count(batch))
        elif labels is not None and not (classes and (options.classes or _array_classes(dataset))):
            labels, classes = reordered(labels, classes, options, conventions.class_count(batch))
    except DataError as error:
        fault = str(error)

    def load(run: int) -> dict[str, Array]:
        with _named(dataset):
            arrays = {feed.taker.port.name: feed.run(run, options) for feed in feeds}
            for port in inputs if conventions.ranges and dataset.arrays else ():
                name = _array_name(port, dataset.arrays, alone=len(inputs) == 1)
                arrays[port.name] = ranged.true_part(name, arrays[port.name], dataset.arrays, run)
            return arrays

    load(0)
    stated = tuple(options.classes) or (classes if _array_classes(dataset) else ())
    is_complete = labels is not None and len(classes) == conventions.class_count(batch)
    return Samples(
        dataset.name,
        count,
        batch,
        load,
        labels,
        () if stated else classes,
        stated,
        conventions,
        fault,
        notes=notes,
        sample_rate=dataset.sample_rate,
        targets=targets,
        has_assumed_order=is_complete and are_words(classes) and not (stated or fault or options.class_order),
    )


@contextmanager
def _named(dataset: Dataset) -> Iterator[None]:
    try:
        yield
    except DataError as error:
        raise DataError(f"{dataset.name}: {error}") from None


def _refuse_sequences(dataset: Dataset, ports: Sequence[Tensor], model: Conventions) -> None:
    """Without a label for each entry, a longer first axis that is no batch must be one sequence."""
    for port in (port for port in ports if port.name in model.sequences):
        shape = _array_for(port, dataset.arrays, alone=len(ports) == 1).shape
        if shape != port.shape and shape[1:] == port.shape[1:]:
            raise DataError(
                f"the array for input {port} is {list(shape)}, but its first axis is not a batch. For one sequence, "
                f"compile the model with a length of {shape[0]}. Give independent samples as "
                f"{[shape[0], *port.shape]}."
            )


def _holds_pixels(dataset: Dataset) -> bool:
    arrays = [array for array in dataset.arrays.values() if array.ndim >= 3]
    return dataset.images is not None or (bool(arrays) and all(array.dtype == UINT8 for array in arrays))


def _feeds(dataset: Dataset, ports: Sequence[Tensor], options: DataOptions, model: Conventions) -> list[Feed]:
    if dataset.images is not None:
        return [_image_feed(dataset.images, ports, options, model)]
    inputs = [Input(port, channel_axis(port.shape, model.first_layers.get(port.name))) for port in ports]
    if dataset.table is not None:
        return _table_feeds(dataset, dataset.table, inputs, options, model.vocabularies)
    feeds, arrays = [], [_array_for(port, dataset.arrays, alone=len(ports) == 1) for port in ports]
    for at, port in enumerate(ports):
        if port.name in model.vocabularies:
            arrays[at] = model.vocabularies[port.name].indices(arrays[at], port.name)
    for each, array in zip(inputs, arrays, strict=True):
        sized = ranged.sized_as(each, model.ranges.get(each.port.name, {}), array, options.layout)
        feeds.append(_array_feed(array, sized, options.layout))
        check_type(array.dtype, each.port, options)
    # Grey images are the same in either layout.
    if not any(array.ndim > 2 and 1 in (array.shape[-3], array.shape[-1]) for array in arrays):
        _check_layout(inputs, options)
    return feeds


def _check_layout(inputs: Sequence[Input], options: DataOptions) -> None:
    if options.layout and all(each.channels is None for each in inputs):
        raise DataError(
            f"--layout cannot be applied: the model does not show which axis of "
            f"{', '.join(str(each.port) for each in inputs)} holds channels. Save the values in the model's "
            "own order, and leave --layout out."
        )


def _array_for(port: Tensor, arrays: dict[str, Array], alone: bool) -> Array:
    return arrays[_array_name(port, arrays, alone)]


def _array_name(port: Tensor, arrays: dict[str, Array], alone: bool) -> str:
    beside = (*LABEL_ARRAYS, CLASSES_ARRAY, *map(ragged.shapes_name, arrays))
    others = [name for name in arrays if name not in beside] or list(arrays)
    if port.name in arrays:
        return port.name
    if alone and (len(others) == 1 or "x" in others):
        return "x" if "x" in others else others[0]
    held = ", ".join(f'"{name}"' for name in arrays) or "nothing"
    advice = f'Name it "{port.name}"' + (' or "x"' if alone else "")
    raise DataError(f"it has no array for input {port}; it holds {held}. {advice}.")


def _array_feed(array: Array, taker: Input, stated: str | None) -> Feed:
    port = taker.port
    # A signal or grey image with two long axes of different sizes shows its layout by its shape.
    is_plain = len(set(port.shape) - {1}) == 2 == sum(size > 1 for size in port.shape)
    readings = [(taker, stated), (replace(taker, is_batch=True), stated), *[(taker, None)] * is_plain]
    for reader, layout in readings:
        if fitted := _items(array, reader.shape_in(layout)):
            items, batch = fitted
            return Feed(reader, len(items), partial(read_item, items), batch, layout)
    sample = port.shape[1:] if port.shape[:1] == (1,) else port.shape
    message = (
        f'input "{port.name}" takes {list(port.shape)}, or [{", ".join(["N", *map(str, sample)])}] for N '
        f"samples, but the data is {list(array.shape)}."
    )
    if stated:
        raise DataError(f"{message} It was read as {stated.upper()}; --layout says otherwise.")
    for layout, other in (("nhwc", "NCHW"), ("nchw", "NHWC")):
        if _items(array, taker.shape_in(layout)) is not None:
            message += f" It looks like {layout.upper()}, and the model takes {other}."
            message += f" Transpose it, or add --layout {layout}."
    raise DataError(message)


def _items(array: Array, shape: Shape) -> tuple[Array, int] | None:
    """The array as a list of items, and how many make a run. Axes of size 1 may be added or left out."""

    def same(a: Shape, b: Shape) -> bool:
        return [size for size in a if size != 1] == [size for size in b if size != 1]

    if same(array.shape, shape):
        return array[np.newaxis], 1
    if array.ndim and same(array.shape[1:], shape):
        return array, 1
    if array.ndim and len(shape) > 1 and same(array.shape[1:], shape[1:]):
        return array, shape[0]
    return None


def _table_feeds(
    dataset: Dataset,
    table: Array,
    inputs: Sequence[Input],
    options: DataOptions,
    vocabularies: Mapping[str, Vocabulary],
) -> list[Feed]:
    """A row holds each input flattened, or one item of each input's batch. A table has no type to check."""
    _check_layout(inputs, options)
    header, texts = list(dataset.columns), dataset.text_columns
    if vocabularies:
        table = table.astype(object)
        for name, place, cells in texts:
            table = np.insert(table, place, cells, axis=1)
            header.insert(place, name)
    ports, width = [each.port for each in inputs], table.shape[1]
    batch = ports[0].shape[0] if all(x.rank > 1 and x.shape[0] == ports[0].shape[0] for x in ports) else 1
    if not batch or width >= sum(port.size for port in ports):
        batch = 1
    sizes = {port.name: port.size // batch for port in ports}
    columns = match_columns(header, sizes)
    if columns is not None:
        parts = [np.array(each, np.intp) for each in columns]
    elif texts and not vocabularies:
        raise DataError(
            f'its column "{texts[0].name}" holds text, such as "{texts[0].cells[0][:40]}". If it holds the '
            "labels, name it with --label-column. Otherwise write it as numbers, or remove it."
        )
    elif width == sum(sizes.values()):
        parts = np.split(np.arange(width), np.cumsum(list(sizes.values()))[:-1])
    else:
        raise _wrong_width(dataset, width, sum(sizes.values()), ports)
    if vocabularies:
        for port, part in zip(ports, parts, strict=True):
            table[:, part] = _as_numbers(table[:, part], port, vocabularies.get(port.name))
        table = np.where(np.isin(np.arange(width), np.concatenate(parts)), table, 0).astype(np.float64)

    def item(port: Tensor, part: Array, index: int) -> Array:
        values = np.asarray(read_item(table, index)[part])
        if port.dtype.kind in "iu" and np.abs(values).max(initial=0) >= _EXACT_BELOW:
            raise DataError(f"input {port} is given a number of 2^53 or more, which CSV rounds. Use an .npz.")
        return values

    return [
        Feed(
            replace(each, is_batch=batch > 1),
            len(table),
            partial(item, each.port, part),
            batch,
            options.layout,
        )
        for each, part in zip(inputs, parts, strict=True)
    ]


def _as_numbers(cells: Array, port: Tensor, vocabulary: Vocabulary | None) -> Array:
    """From cells of text and numbers. For a text input, a number stands for its digits."""
    if vocabulary:
        spelt = [
            cell if isinstance(cell, str) else f"{cell:.15g}" if cell == cell else "" for cell in cells.flat
        ]
        return vocabulary.indices(np.array(spelt, object), port.name).reshape(cells.shape)
    if words := [cell for cell in cells[0] if isinstance(cell, str)]:
        raise DataError(f'input {port} takes numbers, but its column holds text, such as "{words[0][:40]}".')
    return cells.astype(np.float64)


def _wrong_width(dataset: Dataset, width: int, wanted: int, ports: Sequence[Tensor]) -> DataError:
    beside = f" beside the labels in column {dataset.label_column}" if dataset.label_column else ""
    message = (
        f"its rows hold {width} values{beside}, but the model takes {wanted}: {', '.join(map(str, ports))}."
    )
    if beside and width == wanted - 1:
        message += (
            " If that column is an input, write it as numbers, such as 1 and 0, and do not name it as labels."
        )
    elif not beside and width == wanted + 1:
        message += " If one column holds the labels, name it with --label-column."
    return DataError(message)


def _image_feed(images: Images, inputs: Sequence[Tensor], options: DataOptions, model: Conventions) -> Feed:
    port = inputs[0]
    axis = image_channels(port.shape, model.first_layers.get(port.name))
    if len(inputs) > 1 or axis is None:
        raise DataError(
            "it holds images, which need a model with one input of [N, H, W, C] or [N, C, H, W] "
            f"and 1, 3 or 4 channels. This one takes {', '.join(map(str, inputs))}."
        )
    check_type(UINT8, port, options)
    height, width = (port.shape[at] for at in range(port.rank - 3, port.rank) if at != axis)

    def item(index: int) -> Array:
        return images.read(index, height, width, port.shape[axis], options)

    return Feed(Input(port, axis), len(images), item, port.shape[0] if port.rank == 4 else 1, "nhwc")


def _array_classes(dataset: Dataset) -> tuple[str, ...]:
    return tuple(dataset.arrays.get(CLASSES_ARRAY, np.array([])).astype(str).ravel().tolist())


def _labels(
    dataset: Dataset, inputs: Sequence[Tensor], options: DataOptions
) -> Numbered | tuple[None, tuple[()]]:
    if dataset.labels is not None:
        return dataset.labels, dataset.classes
    taken = {port.name for port in inputs}
    labels = next((dataset.arrays[n] for n in LABEL_ARRAYS if n in dataset.arrays and n not in taken), None)
    if labels is None or len(dataset.arrays) < 2:
        return None, ()
    if labels.dtype.kind in "US":
        return number_labels(labels.astype(str).ravel().tolist(), options.classes or _array_classes(dataset))
    is_column = labels.dtype.kind in "iuf" and labels.size == len(np.atleast_1d(labels))
    if is_column and np.all(labels == np.floor(labels)):
        # Numbers are names where the stated classes are those numbers, and where they are -1 and 1.
        names = [f"{label:.0f}" for label in labels.ravel().tolist()]
        if set(names) <= set(map(plain_name, options.classes)):
            return number_labels(names, options.classes)
        if set(names) == {"-1", "1"}:
            return number_labels(names, ())
    return labels, ()


def _checked_labels(labels: Array, count: int) -> Array | None:
    """Class numbers, from those or from one-hot rows. Other targets, such as a regression's, give None."""
    if labels.size != count and labels.shape[:1] != (count,):
        raise DataError(f"it holds {count} samples, but its labels are {list(labels.shape)}.")
    rows = labels.reshape(count, -1)
    if sum(size > 1 for size in labels.shape[1:]) > 1:
        return None
    if rows.dtype.kind not in "fiub" or not np.all((rows >= 0) & (rows == np.floor(rows))):
        return None
    if rows.shape[1] == 1:
        return rows[:, 0].astype(np.int64)
    return np.asarray(rows.argmax(axis=1)) if np.all(rows.sum(axis=1) == 1) else None
