"""How an encoder-decoder model's answer starts, and which tokens it never gives."""

import re
from dataclasses import dataclass
from typing import Annotated, Self

from pydantic import BaseModel, Field, ValidationError

from edgesmith.errors import DataError, OptionError
from edgesmith.generation.model_files import GENERATION_CONFIG, MODEL_CONFIG, ModelFiles

# In a prefix: a first token that no file states, which the loop refuses; and the likeliest language.
UNKNOWN = DETECT = -1
_LANGUAGE, _TASKS = re.compile(r"<\|([a-z]{2,3})\|>"), ("transcribe", "translate")

_Token = Annotated[int, Field(ge=0)]


class _Stated(BaseModel):
    """The fields of transformers' GenerationConfig that matter here."""

    decoder_start_token_id: _Token | None = None
    forced_bos_token_id: _Token | None = None
    forced_decoder_ids: list[tuple[int, _Token | None]] | None = None
    suppress_tokens: list[int] | None = None
    begin_suppress_tokens: list[int] | None = None
    bad_words_ids: list[list[int]] | None = None
    is_multilingual: bool | None = None
    lang_to_id: dict[str, _Token] | None = None
    task_to_id: dict[str, _Token] | None = None
    no_timestamps_token_id: _Token | None = None


@dataclass(frozen=True)
class Rules:
    usual_prefix: list[int]
    languages: dict[
        str, int
    ]  # by code. A model that has them has a language and a task after its first token.
    tasks: dict[str, int]
    suppressed: list[int]
    first_suppressed: list[int]

    @classmethod
    def of(cls, files: ModelFiles, vocabulary: int) -> Self:
        stated = _stated(files)
        # Where the settings are older than Whisper's own fields, its tokenizer has the same tokens.
        added = {entry["content"]: token for token, entry in files.added_tokens.items()}
        named = stated.lang_to_id or (added if "<|startoftranscript|>" in added else {})
        languages = {found[1]: token for text, token in named.items() if (found := _LANGUAGE.fullmatch(text))}
        tasks = {task: (stated.task_to_id or {}).get(task, added.get(f"<|{task}|>")) for task in _TASKS}
        known_tasks = {task: token for task, token in tasks.items() if token is not None}
        forced = dict(stated.forced_decoder_ids or [(1, stated.forced_bos_token_id)])
        last = stated.no_timestamps_token_id or added.get("<|notimestamps|>")
        if (
            stated.is_multilingual is False
            or forced.get(1) == last is not None
            or not (languages and known_tasks)
        ):
            languages, known_tasks = {}, {}
            following = [token for _, token in sorted(forced.items()) if token is not None]
        else:
            following = [forced.get(1) or DETECT, forced.get(2) or next(iter(known_tasks.values()))]
        start = stated.decoder_start_token_id
        prefix = [added.get("<|startoftranscript|>", UNKNOWN) if start is None else start, *following]
        prefix += [last] if last is not None and last not in prefix else []
        if (most := max(*prefix, *languages.values(), *known_tasks.values(), 0)) >= vocabulary:
            raise DataError(f"The model's settings name token {most}, but it has only {vocabulary:,} tokens.")
        bad = [word[0] for word in stated.bad_words_ids or () if len(word) == 1]
        suppressed, first_suppressed = (
            [token for token in tokens or () if 0 <= token < vocabulary]
            for tokens in ([*(stated.suppress_tokens or ()), *bad], stated.begin_suppress_tokens)
        )
        return cls(prefix, languages, known_tasks, suppressed, first_suppressed)

    def prefix(self, language: str | None, task: str | None) -> list[int]:
        if (prefix := list(self.usual_prefix))[0] == UNKNOWN:
            raise DataError(
                f"The decoder's first token is not known. Compile the model with its {GENERATION_CONFIG} or "
                f"{MODEL_CONFIG} beside it, which has the decoder_start_token_id."
            )
        choices = ("--language", language, self.languages), ("--task", task, self.tasks)
        for at, (flag, chosen, tokens) in enumerate(choices, 1):
            if chosen is None:
                continue
            if not tokens:
                raise OptionError(f"The model offers no choice for {flag}. Leave it out.")
            if chosen.lower() not in tokens:
                raise OptionError(f'{flag} cannot take "{chosen}". Choose from: {", ".join(sorted(tokens))}.')
            prefix[at] = tokens[chosen.lower()]
        return prefix

    def language_of(self, token: int) -> str | None:
        return next((code for code, each in self.languages.items() if each == token), None)


def _stated(files: ModelFiles) -> _Stated:
    try:
        return _Stated.model_validate(files.parsed(MODEL_CONFIG) | files.parsed(GENERATION_CONFIG))
    except ValidationError as error:
        first = error.errors()[0]
        raise DataError(f'"{first["loc"][0]}" in the model\'s settings is wrong: {first["msg"]}.') from None
