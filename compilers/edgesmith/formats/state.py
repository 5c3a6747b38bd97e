"""`--state`: which inputs are kept between runs, and which outputs feed them."""

import itertools
import re
import shlex
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from edgesmith.errors import OptionError
from edgesmith.formats.dimensions import HEAD_SIZE, Declared, decoder_lengths, free_names
from edgesmith.formats.ports import require_known, zeros_like
from edgesmith.ir import Graph, Port, State
from edgesmith.ir.extents import ExtentBuilder
from edgesmith.ir.extents.caches import keep_growing

# Matching takes a name's length to this power.
MAX_STARS = 3


def matched_pairs(
    patterns: Mapping[str, str], inputs: Collection[str], outputs: Collection[str], kept: Collection[str] = ()
) -> dict[str, str]:
    """Each input with its output. A * stands for any text, and for the same text on both sides.

    The inputs that are `kept` are states already: they satisfy a pattern, and are left out.
    """
    pairs: dict[str, str] = {}
    for left, right in patterns.items():
        names = [*inputs, *kept]
        found = {left: right} if left in names or "*" not in left else _expanded(left, right, names)
        require_known("--state", found or [left], names, "input")
        for name in (name for name in found if name not in kept):
            require_known("--state", [found[name]], outputs, "output")
            if pairs.setdefault(name, found[name]) != found[name]:
                raise OptionError(
                    f'--state pairs input "{name}" with both "{pairs[name]}" and "{found[name]}". '
                    "Narrow one of the patterns."
                )
    return pairs


def _expanded(left: str, right: str, names: Sequence[str]) -> dict[str, str]:
    flag, stars = f"--state {shlex.quote(f'{left}={right}')}", left.count("*")
    if stars != right.count("*") or stars > MAX_STARS:
        raise OptionError(f"{flag} must have the same number of * on both sides, and at most {MAX_STARS}.")
    forms = [re.compile(star.join(map(re.escape, left.split("*"))), re.DOTALL) for star in ("(.*?)", "(.*)")]
    pairs = {}
    for name in names:
        matches = filter(None, (form.fullmatch(name) for form in forms))
        outputs = sorted({_filled(right, match.groups()) for match in matches})
        if len(outputs) > 1:
            raise OptionError(
                f'{flag} is ambiguous: input "{name}" could go with "{outputs[0]}" or "{outputs[1]}".'
            )
        if outputs:
            pairs[name] = outputs[0]
    return pairs


def _filled(pattern: str, texts: Sequence[str]) -> str:
    return "".join(part + text for part, text in zip(pattern.split("*"), (*texts, ""), strict=True))


def keep_caches(b: ExtentBuilder, outputs: Sequence[Port], patterns: Mapping[str, str]) -> list[Port]:
    """Makes states of the pairs whose input has a range, before `finish`. Gives the outputs that are left."""
    if not b.ranges or not patterns:
        return list(outputs)
    given, made = ({port.name: port for port in ports} for ports in (b.inputs, outputs))
    pairs = [(given[x], made[y]) for x, y in matched_pairs(patterns, given, made).items()]
    keep_growing(b, pairs, outputs)
    kept = {present.name for past, present in pairs if past.ranges}
    return [port for port in outputs if port.name not in kept]


def pair_state(graph: Graph, patterns: Mapping[str, str]) -> Graph:
    """Keep each named input between runs, fed by its output. It starts as zero; both stop being ports."""
    inputs = {port.name: port for port in graph.model_inputs}
    outputs = {port.name: port for port in graph.outputs}
    pairs = matched_pairs(patterns, inputs, outputs, [x.current.name for x in graph.states if x.is_cache])
    states = [*graph.states, *(_fixed_state(inputs[x], outputs[y]) for x, y in pairs.items())]
    kept = [port for port in graph.outputs if port.name not in pairs.values()]
    if patterns and not kept:
        raise OptionError("--state takes every output of the model, so a run would give nothing.")
    return replace(
        graph, inputs=[port for port in graph.inputs if port.name not in pairs], outputs=kept, states=states
    )


def _fixed_state(current: Port, following: Port) -> State:
    if following.varying_axes and not following.ranges:
        raise OptionError(f'--state cannot take output "{following.name}", whose size depends on the data.')
    x, y = current.tensor, following.tensor
    if following.varying_axes or (x.shape, x.dtype) != (y.shape, y.dtype):
        grown = [
            name for name, a, b in zip(current.dimensions, x.shape, y.shape, strict=False) if name and a < b
        ]
        advice = f" For a state that grows, give a range: --dim {grown[0]}=0..SIZE." if grown else ""
        raise OptionError(
            f"--state pairs input {current.source} with output {following.source}, "
            f"but they must have one shape and type.{advice}"
        )
    if current.source.quant != following.source.quant:
        raise OptionError(
            f'--state pairs input "{current.name}" with output "{following.name}", but their scales or zero '
            "points differ. Quantise them alike, or feed the state back in your own code."
        )
    return State(x, y, zeros_like(x))


def decoder_options(inputs: Declared, outputs: Collection[str]) -> dict[str, dict[str, str]] | None:
    """The `dims` and `state` that compile a decoder with its cache, if the model's names show that it is one."""
    lengths = decoder_lengths(free_names(inputs))
    if not lengths:
        return None
    past, tokens = lengths
    caches = [name for name, shape in inputs.items() if past in (shape or ())]
    presents = [name for name in outputs if "present" in name.lower() or "new" in name.lower()]
    state = {_pattern(caches): _pattern(presents)}
    try:
        if list(matched_pairs(state, inputs, outputs)) != caches:
            return None
    except OptionError:
        return None
    dims = dict.fromkeys(tokens, "1..64") | {past: "0..511"}
    dims |= {name: "SIZE" for name in free_names(inputs) if re.search(HEAD_SIZE, name.lower())}
    return {"dims": dims, "state": state}


def as_flags(options: Mapping[str, Mapping[str, str]]) -> str:
    return " ".join(
        f"{flag} {shlex.quote(f'{name}={value}')}"
        for flag, option in (("--dim", "dims"), ("--state", "state"))
        for name, value in options[option].items()
    )


def _pattern(names: Sequence[str]) -> str:
    if len(names) == 1:
        return names[0]
    shared = itertools.takewhile(lambda letters: len(set(letters)) == 1, zip(*names, strict=False))
    return "".join(letters[0] for letters in shared).rstrip("0123456789") + "*"
