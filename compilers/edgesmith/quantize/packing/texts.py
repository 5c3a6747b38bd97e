"""Sequences of tokens to watch a model on: from the user's data, or from passages.txt, which a language model wrote."""

import logging
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from edgesmith.datasets import Data, DataOptions, read_dataset
from edgesmith.datasets.tokens import load_tokenizer, read_tokenizer
from edgesmith.errors import DataError, EdgesmithError
from edgesmith.ir import Array
from edgesmith.ir.tensor import INT32
from edgesmith.options import TOKENIZER
from edgesmith.quantize.packing.inputs import Inputs

log = logging.getLogger(__name__)

_PASSAGES = Path(__file__).with_name("passages.txt")
# Of a large data set, texts from all over it are read until they have this many tokens.
_ENOUGH_TOKENS = 2**14


def given_sequences(inputs: Inputs, data: Data, options: DataOptions) -> list[Array]:
    """For a decoder: from texts, or from an array of tokens of any shape."""
    assert inputs.ids
    dataset = read_dataset(data, options, [inputs.ids.source])
    if (texts := dataset.texts) is not None:
        if not (path := options.tokenizer or dataset.tokenizer):
            raise DataError(
                f"{dataset.name} holds text, which needs the model's {TOKENIZER}. Name it with --tokenizer."
            )
        order = np.random.default_rng(0).permutation(len(texts)).tolist()
        return _checked(
            inputs, _encoded(inputs, (" ".join(texts.read(at)) for at in order), path), dataset.name
        )
    arrays = dataset.arrays
    found = arrays.get(inputs.ids.name, next(iter(arrays.values())) if len(arrays) == 1 else None)
    if found is None or found.dtype.kind not in "iu":
        raise DataError(f'{dataset.name} must hold text, or tokens in an array "{inputs.ids.name}".')
    masks = [
        arrays[name] for name in inputs.mask_names if name in arrays and arrays[name].shape == found.shape
    ]
    return _checked(inputs, _cut(inputs, found[masks[0] != 0] if masks else found.ravel()), dataset.name)


def built_in_sequences(inputs: Inputs, tokenizer: Path | None) -> list[Array]:
    """None without a tokenizer that suits the model. The report says which inputs were used."""
    if not tokenizer or not inputs.ids or inputs.sources:
        return []
    try:
        passages = _PASSAGES.read_text(encoding="utf-8").split("\n\n")
        return _checked(inputs, _encoded(inputs, passages, tokenizer), "The built-in text")
    except EdgesmithError as error:
        log.info("The built-in text is not used: %s", error)
        return []


def _encoded(inputs: Inputs, texts: Iterable[str], tokenizer: Path) -> list[Array]:
    """A decoder reads them as one stream. Each of its sequences gets the token that starts a text, if any does."""
    compiled, found = load_tokenizer(read_tokenizer(tokenizer))[1], list[Array]()

    def encode(text: str) -> Array:
        encoding = compiled.encode(text)
        return np.compress(encoding.attention_mask, np.array(encoding.ids, INT32))

    for text in texts:
        found.append(encode(text + "\n\n" * bool(inputs.decoder)))
        if sum(map(len, found)) >= _ENOUGH_TOKENS:
            break
    if not inputs.decoder:
        return [tokens[: inputs.chunk] for tokens in found]
    start, sequences = encode("")[:1], _cut(inputs, np.concatenate(found))
    return [np.concatenate([start, tokens[len(start) :]]) for tokens in sequences]


def _cut(inputs: Inputs, tokens: Array) -> list[Array]:
    length = inputs.chunk * inputs.runs_in_sequence
    return [tokens[first : first + length] for first in range(0, len(tokens), length)]


def _checked(inputs: Inputs, sequences: list[Array], name: str) -> list[Array]:
    if not sequences or not all(x.size and x.min() >= 0 and x.max() < inputs.vocabulary for x in sequences):
        raise DataError(f"{name} must hold at least one token, and all from 0 to {inputs.vocabulary - 1:,}.")
    return sequences
