"""What a user can ask of a generation. The CLI, the API and the UI all use these."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from edgesmith.errors import OptionError
from edgesmith.options import Options

MAX_PROMPT_CHARACTERS = 2**20
MAX_STOP_TOKENS = 100

Token = Annotated[int, Field(ge=0, lt=2**31)]


class Message(Options):
    """One turn of a conversation."""

    role: Literal["system", "user", "assistant"]
    content: str = Field(max_length=MAX_PROMPT_CHARACTERS)


def parse_messages(messages: Iterable[object]) -> list[Message]:
    turns = list(messages)
    if not all(isinstance(each, Mapping | Message) for each in turns):
        raise OptionError("Each message must be a dictionary with a role and content.")
    return [Message.parse(dict(each)) for each in turns]  # type: ignore[call-overload]


class GenerationOptions(Options):
    """Greedy by default."""

    max_tokens: int | None = Field(
        default=None,
        ge=1,
        lt=2**31,
        description="The most new tokens. By default, until a stop token or a full cache.",
    )
    temperature: float | None = Field(
        default=None,
        ge=0,
        le=1000,
        description="0 is greedy. By default 1 if top-k or top-p is given, and otherwise 0.",
    )
    top_k: int | None = Field(
        default=None, ge=1, lt=2**31, description="Draw among so many likeliest tokens."
    )
    top_p: float | None = Field(
        default=None, ge=1e-9, le=1, description="Draw among the likeliest tokens that have this probability."
    )
    repetition_penalty: float = Field(
        default=1, ge=0.01, le=100, description="Above 1, tokens that have occurred become less likely."
    )
    seed: int = Field(default=0, ge=0, lt=2**53, description="The same seed draws the same tokens.")
    system: str | None = Field(
        default=None, max_length=MAX_PROMPT_CHARACTERS, description="A system message for the chat template."
    )
    raw: bool = Field(default=False, description="Continue the prompt as it is, without the chat template.")
    language: str | None = Field(
        default=None,
        max_length=20,
        description="Of a recording, such as en or de. By default it is detected.",
    )
    task: str | None = Field(
        default=None, max_length=20, description="For a recording: transcribe, or translate into English."
    )
    stop_tokens: list[Token] | None = Field(
        default=None, max_length=MAX_STOP_TOKENS, description="In place of the model's own. Empty for none."
    )

    @property
    def effective_temperature(self) -> float:
        return float(bool(self.top_k or self.top_p)) if self.temperature is None else self.temperature

    @model_validator(mode="after")
    def _check_system(self) -> Self:
        if self.raw and self.system is not None:
            raise ValueError("--system needs the chat template, which --raw leaves out")
        return self
