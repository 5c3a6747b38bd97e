"""A compile's options as the shell command that takes them."""

import json
import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from edgesmith.name_lists import join_names
from edgesmith.targets.options import target_options, tuned_option_names

HARDWARE_FILE = "hardware.json"

# Options that are maps: a flag for each entry.
_PAIRS = {"dims": "--dim", "shapes": "--shape", "bounds": "--bound", "state": "--state", "pins": "--pin"}


def compile_command(model: str, target: str, values: Mapping[str, Any]) -> str:
    """For a POSIX shell. `values` are the options as JSON, with any `calibration` and `validation` file."""
    options, lines = dict(values), []
    if isinstance(options.get("hardware"), dict):
        lines.append(f"printf %s {shlex.quote(json.dumps(options['hardware']))} > {HARDWARE_FILE}")
        options["hardware"] = HARDWARE_FILE
    if [options.pop(name) for name in tuned_option_names() if name in options]:
        lines.append("# EARLIER is the folder of this build's bundle, which holds its choice of kernels.")
        options["tuning"] = "EARLIER"
    words = ["edgesmith", "compile", model, "--target", target, *_flags(options), "-o", "bundle"]
    return "\n".join([*lines, shlex.join(words)])


def _flags(options: dict[str, Any]) -> Iterator[str]:
    own = target_options()
    for name, value in options.items():
        flag = f"--{name.replace('_', '-')}"
        if name in own:
            yield from own[name].to_flag(value)
        elif name in _PAIRS:
            for key, item in value.items():
                yield from (_PAIRS[name], f"{key}={_text(item, 'x'.join)}")
        elif name == "data_options":
            yield from _flags(value)
        elif name == "camera":
            # On the command line, the camera's mean and scale default to those of the data.
            camera = {"layout": "nhwc", "mean": [0], "scale": [1]} | value
            yield from (flag, camera["layout"])
            yield from _flags({"camera_mean": camera["mean"], "camera_scale": camera["scale"]})
        elif name == "keep_float":
            for node in value:
                yield from (flag, node)
        elif isinstance(value, bool):
            yield flag if value else "-O0" if name == "optimize" else f"--no-{flag[2:]}"
        elif value is not None:
            yield from (flag, _text(value, join_names))


def _text(value: object, join: Callable[[Iterable[str]], str]) -> str:
    return join(map(str, value)) if isinstance(value, list) else str(value)
