"""Completes a decoder's bundle with what the model's other files say."""

import itertools
from collections.abc import Sequence
from pathlib import Path

from edgesmith.codegen.templates import render
from edgesmith.codegen.text import byte_string
from edgesmith.generation.model_files import ModelFiles, read_companions
from edgesmith.generation.rules import Rules
from edgesmith.generation.token_bytes import token_bytes
from edgesmith.ir import Graph
from edgesmith.options import TOKENIZER
from edgesmith.report.generation import DecoderInfo
from edgesmith.runtime.decoder import find_decoder, obstacle_note
from edgesmith.targets.base import Build


def with_generation(build: Build, graph: Graph, places: Sequence[Path]) -> Build:
    """`places` are where the model's files may lie. Any tokenizer is already in the build."""
    report, decoder = build.report, find_decoder(graph)
    if not decoder or f"{report.name}_decoder.h" not in build.files:
        note = obstacle_note(graph)
        return (
            Build(build.files, report.model_copy(update={"notes": [*report.notes, note]})) if note else build
        )
    files = {**build.files, **read_companions(places)}
    known = ModelFiles(files)
    source, names = decoder.source, {"name": report.name, "NAME": report.name.upper(), "model": report.model}
    rules = Rules.of(known, decoder.vocabulary) if source else None
    if rules:
        files[f"{report.name}_rules.h"] = render(
            Path(__file__).with_name("rules.h.j2"), rules=rules, **names
        ).encode()
    info = DecoderInfo(
        takes="audio" if source and source.sample_rate else "text",
        source_capacity=source.capacity if source else None,
        sample_rate=source.sample_rate if source else None,
        languages=sorted(rules.languages) if rules else [],
        vocabulary=decoder.vocabulary,
        chunk=decoder.chunk,
        most_past=decoder.most_past,
        capacity=decoder.capacity,
        stop_tokens=known.stop_tokens(decoder.vocabulary),
        has_tokenizer=TOKENIZER in files,
        has_chat_template=known.chat_template is not None,
    )
    pieces = token_bytes(known, decoder.vocabulary) or []
    files[f"{report.name}_tokens.h"] = render(
        Path(__file__).with_name("tokens.h.j2"),
        **names,
        stop_tokens=info.stop_tokens,
        text=byte_string(b"".join(pieces)),
        ends=list(itertools.accumulate(map(len, pieces))),
    ).encode()
    return Build(files, report.model_copy(update={"decoder": info}))
