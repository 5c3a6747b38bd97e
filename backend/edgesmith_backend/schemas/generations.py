"""Generations: a decoder's answer to a prompt or a recording."""

from typing import Self

from pydantic import Field, model_validator

from edgesmith.generation.options import MAX_PROMPT_CHARACTERS, GenerationOptions, Message, Token
from edgesmith.report.generation import GenerationReport
from edgesmith_backend.schemas.common import JobItem, Page, Reply


class GenerationInput(GenerationOptions):
    prompt: str | None = Field(
        default=None,
        min_length=1,
        max_length=MAX_PROMPT_CHARACTERS,
        description="It goes through the model's chat template, if any.",
    )
    messages: list[Message] | None = Field(default=None, min_length=1, description="A conversation so far.")
    tokens: list[Token] | None = Field(default=None, min_length=1, description="They need no tokenizer.")


class GenerationRequest(GenerationInput):
    """With exactly one of `prompt`, `messages` and `tokens`."""

    @model_validator(mode="after")
    def _check_prompt(self) -> Self:
        if [self.prompt, self.messages, self.tokens].count(None) != 2:
            raise ValueError("give exactly one of prompt, messages and tokens")
        return self


class GenerationOutput(Reply):
    tokens: list[int]
    text: str | None = Field(description="Null if there is no tokenizer.")


class GenerationItem(JobItem):
    build_id: str
    request: GenerationInput
    audio_name: str | None
    output: GenerationOutput | None = Field(
        description="What has come so far. It stays if the job is cancelled."
    )


class GenerationDetail(GenerationItem):
    report: GenerationReport | None


class GenerationPage(Page[GenerationItem]):
    pass
