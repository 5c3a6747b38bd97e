"""The files of an encoder-decoder model, as Optimum exports it and Hugging Face's hub holds it. Nothing here loads one.

config.json, preprocessor_config.json, generation_config.json, tokenizer.json
[onnx/]encoder_model[_VARIANT].onnx
[onnx/]decoder_model_merged[_VARIANT].onnx, or decoder_model and decoder_with_past_model
"""

import json
import os
import re
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from edgesmith.errors import ModelError, OptionError
from edgesmith.options import TOKENIZER, ImportOptions

CONFIG, PREPROCESSOR = "config.json", "preprocessor_config.json"
_SETTINGS = (CONFIG, PREPROCESSOR, "generation_config.json", "tokenizer_config.json", TOKENIZER)
_MOST_CONFIG_BYTES = 2**24
_DECODER = re.compile(r"decoder_(model_merged|with_past_model)(?P<variant>\w*)\.onnx")


class EncoderDecoder(NamedTuple):
    encoder: Path
    first: Path  # the decoder's first step, which projects the encoder's output to keys and values
    decoder: Path  # its later steps. A merged decoder has both.

    @property
    def root(self) -> Path:
        """The folder of the settings."""
        folder = self.decoder.absolute().parent
        return folder.parent if folder.name == "onnx" and not (folder / CONFIG).is_file() else folder

    @property
    def settings(self) -> list[Path]:
        return [file for name in _SETTINGS if (file := self.root / name).is_file()]

    def config(self, name: str) -> dict[str, Any]:
        """Empty if there is no such file."""
        if not (file := self.root / name).is_file():
            return {}
        try:
            found = json.loads(file.read_bytes()) if file.stat().st_size <= _MOST_CONFIG_BYTES else None
        except (ValueError, RecursionError):
            found = None
        if not isinstance(found, dict):
            raise ModelError(f"its {name} is not a JSON object of settings. Download or export it again.")
        return found


def encoder_decoder(
    decoder: Path, encoder: str | None = None, is_whole: bool = False
) -> EncoderDecoder | None:
    """None for a model that stands alone, as `decoder_with_past_model` does unless its folder `is_whole`."""
    named = _DECODER.fullmatch(decoder.name)
    variant, is_split = (named["variant"], named[1] == "with_past_model") if named else ("", False)
    if encoder is not None:
        found = _beside(decoder, encoder)
    else:
        found = decoder.with_name(f"encoder_model{variant}.onnx")
        if not (named and found.is_file() and (is_whole or not is_split)):
            return None
    first = decoder.with_name(f"decoder_model{variant}.onnx") if is_split else decoder
    if not first.is_file():
        raise ModelError(f'its first step is in "{first.name}", which is missing. Put that beside it.')
    return EncoderDecoder(found, first, decoder)


def parts_to_link(decoder: Path, options: ImportOptions, is_whole: bool) -> EncoderDecoder | None:
    """A decoder's own file also stands alone if its cache is pinned, since it then cannot generate."""
    is_pinned = any(name.startswith("past_") for name in (*options.dim_sizes, *options.shapes))
    if is_pinned and not is_whole and options.encoder is None:
        return None
    return encoder_decoder(decoder, options.encoder, is_whole)


def main_decoder(names: Sequence[str]) -> str | None:
    """Among a folder's files: the decoder of the plain variant, or of the only one. A merged one comes first."""
    found: dict[tuple[PurePosixPath, str], str] = {}
    for path in map(PurePosixPath, sorted(names)):
        named = _DECODER.fullmatch(path.name)
        if named and path.with_name(f"encoder_model{named['variant']}.onnx").as_posix() in names:
            found.setdefault((path.parent, named["variant"]), path.as_posix())
    chosen = [name for (_, variant), name in found.items() if not variant] or list(found.values())
    return chosen[0] if len(chosen) == 1 else None


def _beside(decoder: Path, name: str) -> Path:
    """No option names a file outside the model's folder, since that would be a path on the server."""
    folder = decoder.absolute().parent
    given = Path(name.replace("\0", ""))
    file = folder / given.name
    is_here = given.name == name or os.path.realpath(given.parent) == os.path.realpath(folder)
    if not (is_here and os.path.isfile(file)):  # noqa: PTH113, as it never raises
        raise OptionError(
            f'--encoder names "{name}", which is no file in the decoder\'s folder. Put it there.'
        )
    return file
