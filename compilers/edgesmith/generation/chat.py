"""Applies a model's chat template, which is its author's code and so runs in `chat_renderer.py`."""

import json
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from edgesmith.errors import DataError
from edgesmith.generation.options import MAX_PROMPT_CHARACTERS, Message

CPU_SECONDS = 2
_MEMORY_BYTES = 512 * 2**20
# Where the system cannot limit CPU time.
_WALL_SECONDS = 60
_RENDERER = Path(__file__).with_name("chat_renderer.py")


def apply_template(template: str, messages: Sequence[Message], special_tokens: Mapping[str, str]) -> str:
    """The conversation, and the opening of the assistant's next turn."""
    variables = {
        "messages": [message.model_dump() for message in messages],
        "add_generation_prompt": True,
        "tools": None,
        "documents": None,
    }
    job = {
        "template": template,
        "variables": {**special_tokens, **variables},
        "most_characters": 2 * MAX_PROMPT_CHARACTERS,
        "memory_bytes": _MEMORY_BYTES,
        "seconds": CPU_SECONDS,
    }
    answer = _ask_renderer(json.dumps(job).encode())
    if "text" not in answer:
        raise DataError(
            f"The model's chat template failed: {answer['error'].rstrip('.')}. --raw leaves the template out."
        )
    return answer["text"]


def _ask_renderer(job: bytes) -> dict[str, str]:
    too_slow = {"error": f"it did not finish within {CPU_SECONDS} seconds"}
    try:
        done = subprocess.run(
            [sys.executable, "-P", _RENDERER],
            input=job,
            capture_output=True,
            timeout=_WALL_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired:
        return too_slow
    if done.returncode > 0:
        return {"error": f"its process ended with status {done.returncode}"}
    return too_slow if done.returncode else dict(json.loads(done.stdout))
