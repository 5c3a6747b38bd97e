"""Text from a decoder's bundle: the prompt becomes tokens, the bundle's own C loop runs, and its tokens become text.

The C, and what makes a model a decoder, are in `runtime/decoder/`.
"""

from edgesmith.generation.options import GenerationOptions, Message, parse_messages
from edgesmith.generation.prompts import Prompt
from edgesmith.generation.running import OnToken, generate, require_decoder

__all__ = [
    "GenerationOptions",
    "Message",
    "OnToken",
    "Prompt",
    "generate",
    "parse_messages",
    "require_decoder",
]
