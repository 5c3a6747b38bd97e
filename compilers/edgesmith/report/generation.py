"""What a decoder's bundle can generate, and the result of one generation."""

from typing import Literal

from pydantic import Field

from edgesmith.report.record import Basis, Record

StopReason = Literal["stop_token", "max_tokens", "cache_full"]


class DecoderInfo(Record):
    takes: Literal["text", "audio"] = "text"
    vocabulary: int = Field(description="Logits for each token.")
    chunk: int = Field(description="The most tokens in a run. A longer prompt takes several.")
    most_past: int = Field(description="The most tokens in the cache when a run starts.")
    capacity: int = Field(description="The most tokens in the cache when a run ends: the longest prompt.")
    source_capacity: int | None = Field(
        default=None,
        description="If it has an encoder: the most tokens that takes, or the samples in a window.",
    )
    sample_rate: int | None = Field(default=None, description="In Hz, if it takes audio.")
    languages: list[str] = Field(default=[], description="The codes of those that a recording may be in.")
    stop_tokens: list[int] = []
    has_tokenizer: bool = False
    has_chat_template: bool = False


class GenerationReport(Record):
    tokens: list[int] = Field(description="The new ones, with the stop token if one came.")
    text: str | None = Field(description="Of those, without special tokens. Null if there is no tokenizer.")
    stop_reason: StopReason
    prompt_tokens: list[int] = Field(description="With those of the chat template.")
    prefill_tokens_per_second: float | None = Field(
        description="The prompt's tokens, over the time to the first new one. Null if the target gives no time."
    )
    decode_tokens_per_second: float | None = Field(
        description="Of the new tokens after the first, with sampling. Null also if there are none."
    )
    seconds: float | None = Field(default=None, description="From the prompt or recording to the last token.")
    audio_seconds: float | None = Field(default=None, description="The length of the recording.")
    language: str | None = Field(default=None, description="Of the recording, as given or detected.")
    basis: Basis = Field(description="Of both speeds.")
    device: str = Field(description="What executed the code.")
    method: str
    notes: list[str] = []
