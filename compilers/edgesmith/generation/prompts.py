"""A prompt in any of its forms, as tokens; and new tokens as text."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from edgesmith.datasets.tokens import load_tokenizer
from edgesmith.errors import DataError, OptionError
from edgesmith.generation.chat import apply_template
from edgesmith.generation.model_files import ModelFiles
from edgesmith.generation.options import MAX_PROMPT_CHARACTERS, GenerationOptions, Message
from edgesmith.options import TOKENIZER
from edgesmith.report.generation import DecoderInfo
from edgesmith.targets.base import Build

# Of the prompt, for a decoder whose spaces depend on what comes before.
_CONTEXT_TOKENS = 8


@dataclass(frozen=True)
class Prompt:
    """Exactly one of these."""

    text: str | None = None
    messages: Sequence[Message] | None = None
    tokens: Sequence[int] | None = None
    audio: Path | None = None

    def __post_init__(self) -> None:
        if sum(value is not None for value in vars(self).values()) != 1:
            raise OptionError("Give exactly one of --prompt TEXT, --tokens 5,77,300 and --audio FILE.")
        if not isinstance(self.text, str | None):
            raise OptionError("The prompt must be text. Give token numbers as `tokens`.")


class Codec:
    """Between a bundle's tokens and text."""

    def __init__(self, build: Build, decoder: DecoderInfo) -> None:
        self._files, self._decoder = build.files, decoder

    @cached_property
    def tokenizer(self) -> Any:
        if TOKENIZER not in self._files:
            raise DataError(
                f"Text needs the model's {TOKENIZER}, which the bundle lacks. Compile the model with that file "
                "beside it, or in its zip, or give --tokens."
            )
        try:
            return load_tokenizer(self._files[TOKENIZER])[1]
        except DataError as error:
            raise DataError(f"The bundle cannot handle text: {error}") from None

    def encode(self, prompt: Prompt, options: GenerationOptions) -> list[int]:
        """Tokens that the decoder has, and has room for."""
        tokens = self._encode_text(prompt, options) if prompt.tokens is None else _whole(prompt.tokens)
        if prompt.tokens is not None and options.system is not None:
            raise OptionError("--system needs --prompt: tokens are taken as they are.")
        if not tokens:
            raise DataError("The prompt is empty. Give at least one token.")
        is_text = prompt.tokens is None
        self.require_known(tokens, f"The {TOKENIZER} may be another model's." if is_text else "")
        if (most := self._decoder.source_capacity) and len(tokens) > most:
            raise DataError(
                f"The prompt has {len(tokens):,} tokens, but the bundle's encoder takes {most:,}. Shorten it, or "
                "compile with a wider range for the encoder's tokens in --dim."
            )
        if not most and len(tokens) > self._decoder.capacity:
            raise DataError(
                f"The prompt has {len(tokens):,} tokens, but the bundle's cache holds {self._decoder.capacity:,}. "
                "Shorten it, or compile with a wider range for the past tokens in --dim."
            )
        return tokens

    def require_known(self, tokens: Sequence[int], hint: str = "") -> None:
        count = self._decoder.vocabulary
        if (token := next((each for each in tokens if not 0 <= each < count), None)) is not None:
            raise DataError(
                f"Token {token} is outside the model's vocabulary, which has 0 to {count - 1}. {hint}".strip()
            )

    def _encode_text(self, prompt: Prompt, options: GenerationOptions) -> list[int]:
        texts = [prompt.text] if prompt.text is not None else [x.content for x in prompt.messages or ()]
        if not any(texts):
            raise DataError("The prompt is empty. Give some text.")
        if sum(map(len, texts)) > MAX_PROMPT_CHARACTERS:
            raise DataError(f"The prompt is over the limit of {MAX_PROMPT_CHARACTERS:,} characters.")
        tokenizer, files, text = self.tokenizer, ModelFiles(self._files), texts[0]
        _require_unicode(*texts, options.system or "")
        if template := None if options.raw else files.chat_template:
            system = [] if options.system is None else [Message(role="system", content=options.system)]
            turns = prompt.messages or [Message(role="user", content=text)]
            _require_unicode(text := apply_template(template, [*system, *turns], files.special_tokens))
        elif prompt.messages or options.system is not None:
            cause = "--raw leaves out" if options.raw else "the model came without"
            raise OptionError(
                f"Messages and --system need a chat template, which {cause}. Give a plain prompt."
            )
        # A template writes its own special tokens.
        try:
            encoded = tokenizer.encode(text, add_special_tokens=not template, padding=None, truncation=None)
        except ValueError as error:
            raise DataError(f"The prompt cannot be made tokens: {str(error)[:200]}.") from None
        return list(encoded.ids)


class TextStream:
    """Gives each token's text as it comes. A character that spans tokens is held back until it is whole."""

    def __init__(self, tokenizer: Any, prompt: Sequence[int]) -> None:
        context = list(prompt[-_CONTEXT_TOKENS:])
        while context and "\ufffd" in tokenizer.decode(context):
            del context[0]
        self._tokenizer, self._tokens, self._before = tokenizer, context, tokenizer.decode(context)
        self._stream = tokenizer.decode_stream(context, skip_special_tokens=True)
        self.text = ""

    def step(self, token: int) -> str:
        self._tokens.append(token)
        piece: str = self._stream.step(token) or ""
        self.text += piece
        return piece

    def finish(self) -> None:
        """Adds what was held back, with replacement characters."""
        whole, given = self._tokenizer.decode(self._tokens), self._before + self.text
        self.text += whole[len(given) :] if whole.startswith(given) else ""


def _whole(tokens: Sequence[int]) -> list[int]:
    try:
        return list(map(operator.index, tokens))
    except TypeError:
        raise OptionError("The tokens must be one list of whole numbers, such as [5, 77, 300].") from None


def _require_unicode(*texts: str) -> None:
    try:
        "".join(texts).encode()
    except UnicodeEncodeError:
        raise DataError("The prompt is not valid UTF-8. Convert it first.") from None
