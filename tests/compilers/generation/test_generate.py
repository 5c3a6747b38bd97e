"""A decoder's bundle, through Python and through its own C."""

import json
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
import pytest

import edgesmith
from edgesmith.errors import DataError, OptionError
from tests.support import toy_decoder
from tests.support.native import shell
from tests.support.toy_decoder import ANSWER, END, START, greedy_tokens, ranged

CHUNK, MOST_PAST = 4, 61
CAPACITY = MOST_PAST + CHUNK
BAD_PROMPT, CACHE_FULL = 20, 21


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return toy_decoder.save_with_text(tmp_path_factory.mktemp("toy"))


@pytest.fixture(scope="module")
def bundle(model):
    return edgesmith.compile(model, **ranged(CHUNK, MOST_PAST))


def generated(bundle, tokens, count=None, **options):
    return bundle.generate(tokens=tokens, max_tokens=count, stop_tokens=[], **options).tokens


def with_files(bundle, **files):
    changed = {name.replace("_jinja", ".jinja"): text.encode() for name, text in files.items()}
    return edgesmith.Bundle(replace(bundle.build, files={**bundle.build.files, **changed}))


@pytest.mark.parametrize("length", [1, CHUNK, CHUNK + 1, MOST_PAST, MOST_PAST + 1, CAPACITY - 1, CAPACITY])
def test_a_prompt_of_any_length_goes_on_until_the_cache_is_full(model, bundle, length):
    prompt = np.random.default_rng(length).integers(11, 256, length)
    report = bundle.generate(tokens=prompt, stop_tokens=[])
    assert report.tokens == greedy_tokens(model, prompt, max(MOST_PAST + 2 - length, 1))
    assert report.stop_reason == "cache_full" and "The cache is full" in report.notes[0]
    assert report.basis == "measured" and report.prefill_tokens_per_second > 0
    assert (report.decode_tokens_per_second is None) == (len(report.tokens) == 1)


def test_sampling_reaches_the_loop(model, bundle):
    def penalised(logits, tokens):
        logits[tokens] = np.where(logits > 0, logits / 2, logits * 2)[tokens]
        return logits

    greedy = generated(bundle, [5, 77], 40)
    assert generated(bundle, [5, 77], 40, repetition_penalty=2) == greedy_tokens(
        model, [5, 77], 40, penalised
    )
    assert generated(bundle, [5, 77], 40, repetition_penalty=2) != greedy
    first, again, other = (generated(bundle, [5, 77], 40, temperature=900, seed=seed) for seed in (1, 1, 2))
    assert greedy != first == again != other
    assert generated(bundle, [5, 77], 5, temperature=900, top_k=1) == greedy[:5]
    assert generated(bundle, [5, 77], 5, temperature=900, top_p=1e-6) == greedy[:5]


def test_text_goes_through_the_template_and_comes_in_whole_characters(bundle):
    pieces = []
    report = bundle.generate("Ö", system="S", on_token=lambda token, text: pieces.append(text))
    assert report.prompt_tokens == [START, *b"system:S", END, START, *"user:Ö".encode(), END, START, 10]
    assert (report.text, report.stop_reason) == (ANSWER, "stop_token")
    assert report.tokens == [*ANSWER.encode(), END]
    assert len(pieces) == len(report.tokens) and list(filter(None, pieces)) == list(ANSWER)

    cut = bundle.generate("é\n", raw=True, max_tokens=2)
    assert (cut.prompt_tokens, cut.text, cut.stop_reason) == ([*"é\n".encode()], "H\ufffd", "max_tokens")
    assert bundle.generate(tokens=[0xF0, 0x9F]).text.endswith("!")
    assert (
        bundle.generate(tokens=[259, 10]).text == ANSWER
    )  # the tokenizer lacks the vocabulary's last tokens
    turns = [{"role": role, "content": "a"} for role in ("user", "assistant", "user")]
    assert bundle.generate(messages=turns).prompt_tokens.count(END) == 3


def test_an_exception_in_the_callback_ends_the_program(bundle):
    before = psutil.Process().children()
    with pytest.raises(ZeroDivisionError):
        bundle.generate(tokens=[1], on_token=lambda *_: 1 / 0)
    assert psutil.Process().children() == before


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({}, OptionError, "exactly one of"),
        ({"prompt": "a", "tokens": [1]}, OptionError, "exactly one of"),
        ({"prompt": [1, 2]}, OptionError, "must be text"),
        ({"prompt": ""}, DataError, "prompt is empty"),
        ({"prompt": "\udcff"}, DataError, "not valid UTF-8"),
        (
            {"prompt": "a" * 99, "raw": True},
            DataError,
            f"has 99 tokens, but the bundle's cache holds {CAPACITY}",
        ),
        ({"prompt": "a" * 2**21}, DataError, "over the limit"),
        ({"prompt": "a", "raw": True, "system": "b"}, OptionError, "--raw leaves out"),
        ({"messages": [{"role": "cat", "content": "a"}]}, OptionError, "role"),
        ({"messages": ["hello"]}, OptionError, "role and content"),
        ({"tokens": []}, DataError, "prompt is empty"),
        ({"tokens": [1, 260]}, DataError, "Token 260 is outside the model's vocabulary, which has 0 to 259"),
        ({"tokens": [-1]}, DataError, "Token -1 is outside"),
        ({"tokens": [1.5]}, OptionError, "whole numbers"),
        ({"tokens": [1], "stop_tokens": [999]}, DataError, "Token 999 is outside"),
        ({"tokens": [1], "max_tokens": 0}, OptionError, "max_tokens"),
        ({"tokens": [1], "temperature": float("nan")}, OptionError, "temperature"),
        ({"audio": "a.wav"}, OptionError, "no audio"),
    ],
)
def test_bad_input_is_named(bundle, arguments, error, message):
    with pytest.raises(error, match=message):
        bundle.generate(**arguments)


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("{{ raise_exception('Roles must alternate') }}", "Roles must alternate"),
        ("{% if %}", "Expected an expression"),
        ("{{ messages.__class__.__mro__ }}", "unsafe"),
        ("{{ 'a' * 10**10 }}", "MiB of memory"),
        pytest.param("{{ 9 ** (9 ** 99) }}", "did not finish", marks=pytest.mark.long),
    ],
)
def test_a_template_is_confined(bundle, template, message):
    with pytest.raises(DataError, match=f"chat template failed: .*{message}"):
        with_files(bundle, chat_template_jinja=template).generate("a")


def test_the_c_interface_continues_a_conversation_and_survives_bad_prompts(model, bundle, tmp_path):
    bundle.save(tmp_path)
    shutil.copy(Path(__file__).with_name("conversation.c"), tmp_path)
    flags = ["-O0", "-fsanitize=address,undefined", "-fno-sanitize-recover"]
    shell("make", "-s", "generate", "libmodel.a", "CC=gcc", f"CFLAGS={' '.join(flags)}", folder=tmp_path)
    shell("gcc", *flags, "conversation.c", "libmodel.a", "-lm", folder=tmp_path)
    shell("g++", "-fsyntax-only", "-Wall", "-Werror", "-xc++", "model_decoder.h", folder=tmp_path)
    calls = [list(map(int, line.split())) for line in shell("./a.out", folder=tmp_path).splitlines()]

    first = [5, 77, 30, 1, 2, 3, 4, 8, 9]
    answer = greedy_tokens(model, first, 4)
    rest = greedy_tokens(model, [*first, *answer, 40, 41], MOST_PAST + 2 - 15)
    assert calls[:4] == [[BAD_PROMPT], [*answer, 0], [BAD_PROMPT], [CACHE_FULL]]
    assert calls[4:7] == [[*rest[:3], 0], [*rest[3:], CACHE_FULL], [CACHE_FULL]]

    def ruled(logits, tokens):
        logits[::2] = -np.inf
        return np.arange(len(logits)) == {2: 7, 4: 9}[len(tokens)] if len(tokens) in (2, 4) else logits

    assert calls[7] == [*greedy_tokens(model, [40, 41], 5, ruled), 0]

    assert shell("./generate", "1,10", folder=tmp_path) == f"{ANSWER}\n"
    for arguments, status in ((["1,x"], 2), (["1,999"], BAD_PROMPT), ([",".join("1" * 99)], CACHE_FULL)):
        assert (
            subprocess.run(["./generate", *arguments], cwd=tmp_path, capture_output=True).returncode == status
        )


def test_the_models_files_are_carried_and_rebuilt_from(model, bundle, tmp_path):
    decoder = bundle.report.decoder
    assert (decoder.vocabulary, decoder.capacity, decoder.stop_tokens) == (260, CAPACITY, [END])
    assert decoder.has_tokenizer and decoder.has_chat_template
    bundle.save(tmp_path / "bundle")
    edgesmith.rebuild(tmp_path / "bundle", shutil.copy(model, tmp_path))

    (tmp_path / "generation_config.json").write_text(json.dumps({"eos_token_id": [3, 9999]}))
    bare = edgesmith.compile(tmp_path / "model.onnx", **ranged(CHUNK, MOST_PAST))
    assert bare.report.decoder.stop_tokens == [3] and not bare.report.decoder.has_tokenizer
    with pytest.raises(DataError, match=r"needs the model's tokenizer\.json"):
        bare.generate("a")
    (tmp_path / "generation_config.json").write_text("{")
    with pytest.raises(DataError, match=r"generation_config\.json cannot be read"):
        edgesmith.compile(tmp_path / "model.onnx", **ranged(CHUNK, MOST_PAST))


def test_a_bundle_that_is_no_decoder_says_why(tmp_path):
    bundle = edgesmith.compile(toy_decoder.save_model(tmp_path, extra_input="style"), **ranged(2, 5))
    assert bundle.report.decoder is None and "generate.c" not in bundle.report.files
    with pytest.raises(OptionError, match=r'not a decoder.*does not know what to give the input "style"'):
        bundle.generate(tokens=[1])


OTHER_BUILDS = {
    "one token a run": {"dims": {"sequence_length": 1, "past_sequence_length": "0..12"}},
    "a range for the sum": {
        "dims": {**ranged(4, 30)["dims"], "past_sequence_length + sequence_length": "1..13"}
    },
    "aarch64": {"hardware": "aarch64"},
    "cortex-m4": {"hardware": "cortex-m4"},
    "baseline": {"optimize": False},
}


@pytest.mark.long
@pytest.mark.parametrize("name", OTHER_BUILDS)
def test_other_builds_give_the_same_tokens(model, name):
    options = ranged(4, 12) | OTHER_BUILDS[name]
    report = edgesmith.compile(model, **options).generate(tokens=range(20, 27), stop_tokens=[])
    assert report.tokens == greedy_tokens(model, range(20, 27), 7)
    assert report.basis == ("estimated" if "hardware" in options else "measured")
    assert report.prefill_tokens_per_second > 0 < report.decode_tokens_per_second
