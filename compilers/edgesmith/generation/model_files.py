"""The files that Hugging Face keeps beside a decoder, which its bundle carries, and what they say."""

import json
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from edgesmith.datasets.tokens import find_beside, holds, read_beside
from edgesmith.errors import DataError
from edgesmith.options import TOKENIZER

CHAT_TEMPLATE = "chat_template.jinja"
TOKENIZER_CONFIG = "tokenizer_config.json"
SPECIAL_TOKENS = "special_tokens_map.json"
GENERATION_CONFIG = "generation_config.json"
MODEL_CONFIG = "config.json"
COMPANIONS = (CHAT_TEMPLATE, TOKENIZER_CONFIG, SPECIAL_TOKENS, GENERATION_CONFIG, MODEL_CONFIG)


def read_companions(paths: Sequence[Path]) -> dict[str, bytes]:
    """From the folder or zip that has the files of each of these. The first with a file gives it."""
    places = filter(None, (find_beside([TOKENIZER, *COMPANIONS], path) for path in reversed(paths)))
    found = {name: place for place in places for name in COMPANIONS if holds(place, name)}
    return {name: read_beside(place, name) for name, place in found.items()}


class ModelFiles:
    def __init__(self, files: Mapping[str, bytes]) -> None:
        self._files = files

    def parsed(self, name: str) -> dict[str, Any]:
        """Empty if there is no such file."""
        try:
            values = json.loads(self._files.get(name, b"{}"))
        except (ValueError, RecursionError) as error:
            raise _damaged(name, str(error)[:200]) from None
        if not isinstance(values, dict):
            raise _damaged(name, "it holds no JSON object")
        return values

    @cached_property
    def tokenizer(self) -> dict[str, Any]:
        return self.parsed(TOKENIZER)

    @cached_property
    def _tokenizer_config(self) -> dict[str, Any]:
        return self.parsed(SPECIAL_TOKENS) | self.parsed(TOKENIZER_CONFIG)

    @property
    def chat_template(self) -> str | None:
        if CHAT_TEMPLATE in self._files:
            return self._files[CHAT_TEMPLATE].decode("utf-8-sig", errors="replace")
        found = self._tokenizer_config.get("chat_template")
        if isinstance(found, list):
            named = {str(each.get("name")): each.get("template") for each in found if isinstance(each, dict)}
            found = named.get("default")
        return found if isinstance(found, str) and found else None

    @property
    def special_tokens(self) -> dict[str, str]:
        """By the names that a template knows them by, such as bos_token."""
        texts = {
            name: value.get("content") if isinstance(value, dict) else value
            for name, value in self._tokenizer_config.items()
        }
        return {name: x for name, x in texts.items() if name.endswith("_token") and isinstance(x, str)}

    def stop_tokens(self, vocabulary: int) -> list[int]:
        """Those outside the vocabulary, as a default config has them, can never come."""
        for name in (GENERATION_CONFIG, MODEL_CONFIG):
            if (stated := self.parsed(name).get("eos_token_id")) is not None:
                tokens = stated if isinstance(stated, list) else [stated]
                if not all(type(each) is int for each in tokens):
                    raise _damaged(name, "eos_token_id is not a whole number or a list of them")
                break
        else:
            end = self.special_tokens.get("eos_token")
            tokens = [token for token, entry in self.added_tokens.items() if entry["content"] == end]
        return [each for each in dict.fromkeys(tokens) if 0 <= each < vocabulary]

    @cached_property
    def added_tokens(self) -> dict[int, dict[str, Any]]:
        try:
            added = self.tokenizer.get("added_tokens") or ()
            return {int(each["id"]): each | {"content": str(each["content"])} for each in added}
        except (KeyError, TypeError, ValueError):
            raise _damaged(TOKENIZER, "an added token lacks its id or its content") from None


def _damaged(name: str, cause: str) -> DataError:
    return DataError(f"The model's {name} cannot be read: {cause}. Copy it again, or remove it.")
