"""Writes the C files of a decoder."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from edgesmith.codegen.templates import load, render
from edgesmith.runtime.decoder.recognise import Decoder
from edgesmith.runtime.writer import Recipe, read_files

_HERE = Path(__file__).parent
# The same in every bundle.
_LIBRARY = ("es_generate.h", "es_generate.c", "es_sampler.h", "es_sampler.c")
_SOURCE_LIBRARY = ("es_source.h", "es_source.c")  # for a model with an encoder
_MODEL_HEADER = "generate_model.h"


@dataclass(frozen=True)
class DecoderSources:
    decoder: Decoder
    name: str
    # The target's macros, by which the templates here reach its network. targets/c/templates/decoder.j2 lists them.
    binding: Path
    values: Mapping[str, object]  # for all templates: name, NAME, model, graph, and what the binding needs

    def files(self) -> dict[str, bytes]:
        """All but NAME_tokens.h and NAME_rules.h, which need the model's other files."""
        templates = {
            f"{self.name}_decoder.h": "decoder.h.j2",
            f"{self.name}_decoder.c": "decoder.c.j2",
            _MODEL_HEADER: "generate_model.h.j2",
            "generate.c": "generate.c.j2",
        }
        written = {name: self._render(template).encode() for name, template in templates.items()}
        return read_files(*(_HERE / name for name in self._library)) | written

    @property
    def _library(self) -> tuple[str, ...]:
        return _LIBRARY + (_SOURCE_LIBRARY if self.decoder.source else ())

    def readme(self) -> str:
        return self._render("README.md.j2")

    def added_to(self, recipe: Recipe, has_example: bool) -> Recipe:
        """The example needs a command line."""
        return replace(
            recipe,
            sources=[
                *recipe.sources,
                f"{self.name}_decoder.c",
                *(x for x in self._library if x.endswith(".c")),
            ],
            programs=[*recipe.programs, *["generate"] * has_example],
        )

    def _render(self, template: str) -> str:
        values = {**self.values, "decoder": self.decoder}
        return render(_HERE / template, binding=load(self.binding).make_module(values), **values)


def is_decoder_file(path: str, name: str) -> bool:
    """Whether a program that generates needs it, besides the network."""
    return path in (*_LIBRARY, *_SOURCE_LIBRARY, f"{name}_decoder.h", f"{name}_decoder.c", f"{name}_rules.h")


def program_files(files: Mapping[str, bytes], name: str) -> dict[str, bytes]:
    """Of a bundle's files, those that a program around generate_model.h needs besides a runner's."""
    return {
        path: content
        for path, content in files.items()
        if is_decoder_file(path, name) or path in (_MODEL_HEADER, "es_math.h", "es_scalar.h")
    }
