"""Ranges, caches, packed weights and generation. PoCL takes seconds to compile a decoder, so most run on Oclgrind."""

import json
import pickle
import subprocess
from contextlib import nullcontext
from unittest import mock

import numpy as np
import pytest
import soundfile

import edgesmith
from edgesmith.api import prepare
from edgesmith.bundle import Bundle
from edgesmith.errors import DataError, OptionError, SizeError, ToolchainError
from edgesmith.ir import ops
from edgesmith.ir.interpreter import Interpreter
from edgesmith.ir.ops.packed import Activations
from edgesmith.targets.base import Build
from edgesmith.targets.opencl import reporting
from edgesmith.targets.options import parse_options
from tests.support import attention, encoder_decoders, ranged_nets, toy_decoder
from tests.support.layers import Layers, check
from tests.support.marks import with_long
from tests.support.onnx_net import Net
from tests.support.opencl_models import OCLGRIND, oclgrind, random_schedules
from tests.support.oracles import assert_matches
from tests.support.packed import random_weights
from tests.support.shell_devices import linux_board

HARDWARE = ["h100", "mobile", "cpu"]


def poisoned(bundle):
    """Its whole arena starts as NaNs, caches included."""
    files, clean = dict(bundle.build.files), b"{0, session->model->state_bytes};\n    void *state;"
    assert clean in files["es_opencl.c"]
    host = files["es_opencl.c"].replace(clean, clean.replace(b"state_bytes", b"arena_bytes"))
    files["es_opencl.c"] = host.replace(b"memset(state, 0,", b"memset(state, 0xff,")
    return Bundle(Build(files, bundle.report))


def packed_products(b, rows):
    """Each way to store weights and to round activations, at sizes that no tile divides."""
    kinds = [
        (Activations.BLOCKS, {"depth": 96}),
        (Activations.BLOCKS, {"depth": 70, "bits": 8, "zero_points": "codes"}),
        (Activations.FLOAT, {"depth": 83, "block": 16, "zero_points": "floats", "halves": False}),
        (Activations.FLOAT, {"depth": 200, "block": 64, "zero_points": "codes"}),
        (Activations.BLOCKS, {"depth": 72, "block": 16}),
        (Activations.ROWS, {"depth": 70, "block": 70}),
        (Activations.ROW_RANGES, {"depth": 41, "bits": 8, "block": 41}),
        (Activations.GIVEN, {"depth": 36, "bits": 8, "block": 36, "zero_points": "codes"}),
    ]
    for kind, encoding in kinds:
        weights, x = random_weights(b.random, b.pick(12, 21), **encoding), b.feed(rows, encoding["depth"])
        given = [b.constant([0.03, -5.0])] * (kind == Activations.GIVEN)
        yield b.clamp(
            b.packed_dense(x, weights, b.constant(b.random.normal(size=weights.shape[0])), kind, given), -1
        )
    yield b.packed_gather(b.add(ops.ArgReduce("max", 1), b.feed(3, weights.shape[0])), weights)


FORMS = [f"{hardware} {rows}" for rows in (5, 1) for hardware in HARDWARE]


@pytest.mark.parametrize("form", with_long(FORMS, FORMS[1:]))
def test_packed_products_are_right_in_any_form(form):
    hardware, rows = form.split()[0], int(form.split()[1])
    b = Layers(rows, "float32")
    with oclgrind(), random_schedules(rows):
        bundle = check(
            b.model(*packed_products(b, rows)), target="opencl", hardware=hardware, scheduling=False
        )
    assert [launch.family for launch in bundle.report.opencl.launches].count("panels") == 8


@pytest.mark.long
@pytest.mark.parametrize("sizes", [(21, 45), (1, 30), (5, 3), (0, 0)], ids=str)
@pytest.mark.parametrize("dtype", ["float32", "int8"])
@pytest.mark.parametrize("hardware", HARDWARE)
def test_a_decoders_attention_is_right_in_any_form(hardware, dtype, sizes):
    b = Layers(0, dtype)
    given = b.input("sizes", (2,), np.int32)
    encoded = attention.encoded_attentions(b, given) if dtype == "float32" else ()
    model = b.model(*attention.decoder_attentions(b, given), *encoded)
    with random_schedules(sum(sizes)):
        bundle = edgesmith.compile(model, "opencl", hardware=hardware, scheduling=False)
    inputs = bundle.seeded_inputs() | {"sizes": np.int32(sizes)}
    assert_matches(bundle.run(inputs), Interpreter(model.graph).run(inputs), 2e-5)


@pytest.mark.parametrize("hardware", with_long(["tiny", "h100"], ["h100"]))
def test_work_groups_share_a_long_cache(hardware):
    keys, described = (
        (1100, hardware) if hardware == "h100" else (75, {"base": "mobile", "max_work_items": 16})
    )
    b = Layers(0, "float32")
    caches, sizes = (b.feed(1, 1, keys, 8) for _ in "kv"), b.constant([1, keys - 9], np.int32)
    model = b.model(b.add(attention.grouped(2, 1, 8, causal=True), b.feed(1, 2, 16), *caches, sizes))
    with oclgrind(optimise=False):
        bundle = check(model, target="opencl", hardware=described)
    assert [launch.family for launch in bundle.report.opencl.launches] == [
        "attention step",
        "attention merge",
    ]


def small_llama(folder):
    """One layer with two heads on one cache, rotary embeddings, RMS norms and a tied embedding."""
    net, width, depth = Net(folder, opset=23), 32, 16
    ids, positions = (
        net.input(value=[[0]], name=name, declared=[1, "sequence_length"])
        for name in ("input_ids", "position_ids")
    )
    table, angles = (
        net.weight(net.normal(40, width)),
        np.float32(np.arange(32)[:, None] * 0.7 ** np.arange(8)),
    )

    def dense(x, outputs):
        return net.op("MatMul", x, net.normal(width, outputs) / np.float32(width**0.5))

    def rotated(x, heads):
        return net.op("RotaryEmbedding", x, np.cos(angles), np.sin(angles), positions, num_heads=heads)

    x = net.op("Gather", table, ids)
    h, names = net.op("RMSNormalization", x, net.normal(width)), ["0.key", "0.value"]
    declared = [1, 1, "past_sequence_length", depth]
    caches = [net.input(1, 1, 0, depth, name=f"past_key_values.{name}", declared=declared) for name in names]
    q, k, v = rotated(dense(h, width), 2), rotated(dense(h, depth), 1), dense(h, depth)
    made = ["mixed", *(f"present.{name}" for name in names)]
    net.op("Attention", q, k, v, "", *caches, outputs=made, q_num_heads=2, kv_num_heads=1, is_causal=1)
    net.outputs += made[1:]
    h = net.op("RMSNormalization", dense("mixed", width), net.normal(width))
    net.out("MatMul", h, net.op("Transpose", table), outputs=["logits"])
    return net.load(**toy_decoder.ranged(5, 8))


def tokens_from(past, ids):
    return {"input_ids": np.int64([ids]), "position_ids": np.arange(past, past + len(ids))[None]}


OPTIONS = {
    "h100 int4 float16": {"hardware": "h100", "weights": "int4", "cache": "float16"},
    "mobile": {"hardware": "mobile"},
    "cpu int8": {"hardware": "cpu", "cache": "int8"},
    "mobile int8": {"hardware": "mobile", "weights": "int8", "cache": "int8"},
    "h100 unscheduled": {"hardware": "h100", "scheduling": False},
    "cpu int4 float16": {"hardware": "cpu", "weights": "int4", "cache": "float16"},
    "h100 halves": {"hardware": "h100", "float16": True},
    "native svm": {"opencl_features": ["svm"]},
    "mobile -O0": {"hardware": "mobile", "optimize": False},
}


@pytest.mark.parametrize("name", with_long(list(OPTIONS), list(OPTIONS)[1:]))
def test_a_decoder_keeps_its_cache_on_the_device(tmp_path, name):
    model, options = small_llama(tmp_path), OPTIONS[name]
    reference = Interpreter(prepare(model, parse_options("opencl", options)).graph)
    tolerance = 1e-5 if set(options) <= {"hardware", "scheduling", "optimize", "opencl_features"} else 1e-2
    with oclgrind():
        bundle = poisoned(edgesmith.compile(model, "opencl", **options))
        for past, ids in [(0, [3, 9, 27, 1]), (4, [5]), (5, [8, 2]), (7, [39, 0, 6])]:
            if past == 4:  # neither a bad token nor a copy loses the cache
                with pytest.raises(DataError, match="outside"):
                    bundle.run(tokens_from(past, [40]))
                bundle = pickle.loads(pickle.dumps(bundle)) if name == "mobile" else bundle
            given = tokens_from(past, ids)
            assert_matches(bundle.run(given), reference.run_at_true_sizes(given), tolerance)
        with pytest.raises(SizeError, match="cache is full"):
            bundle.run(tokens_from(10, [1]))
    assert not [step.name for step in bundle.report.steps if step.at_bound]


def test_a_step_of_a_decoder_takes_few_launches_and_one_copy_of_the_weights(tmp_path):
    report = edgesmith.compile(small_llama(tmp_path), "opencl", hardware="h100").report
    steps = [step.op for step in report.steps]
    (projections,) = (op for op in steps if op.count("Dense") > 1)
    assert "Normalise" in projections and "Append" not in steps and "Normalise" not in steps
    assert sum(each.bytes == 40 * 32 * 4 for each in report.memory.constants) == 1
    assert [each.name for each in report.ranges if each.state_offset is not None] == ["past_sequence_length"]


@pytest.mark.long
def test_pocl_refuses_the_kernels_that_it_gets_wrong(tmp_path):
    bundle = edgesmith.compile(small_llama(tmp_path), "opencl", hardware="mobile", device="pthread")
    with pytest.raises(ToolchainError, match="PoCL cannot run these kernels"):
        bundle.run(tokens_from(0, [3]))


CALLER = """
#include <stdio.h>
#include <string.h>
#include "model_net.h"

static unsigned char before[1 << 16], after[1 << 16];
static long long numbers[MODEL_INPUT0_COUNT];
static float logits[MODEL_OUTPUT0_COUNT];
static struct es_session session;

static int run(cl_int count) {
    const struct es_span state = {0, model_model.state_bytes};
    cl_int past;
    es_read(&session, state, before);
    es_set_sizes(&session, &count);
    es_last_row_only(&session);
    es_write_input(&session, 0, numbers), es_write_input(&session, 1, numbers);
    const int status = es_run(&session);
    memset(logits, 0, sizeof logits);
    if (!status) es_read_output(&session, 0, logits);
    es_read(&session, state, after), es_size(&session, 1, &past);
    int copied = 0;
    for (int at = 0; at < MODEL_OUTPUT0_COUNT; at++) copied += logits[at] != 0;
    return printf("[%d, %d, %d, %d]\\n", status, past, !memcmp(before, after, state.bytes), copied);
}

int main(void) {
    if (es_open(&session, &model_model, NULL)) return 1;
    run(0), run(6), run(-2147483647), run(5), run(4), run(1);
    fputs(session.error, stderr);
    es_reset(&session), run(1);
    es_close(&session);
}
"""


def shell(folder, *command):
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True)


def test_the_c_interface_refuses_bad_sizes_and_generates_after_plain_make(tmp_path):
    model, folder = small_llama(tmp_path), tmp_path / "bundle"
    edgesmith.compile(model, "opencl", hardware="cpu").save(folder)
    (folder / "caller.c").write_text(CALLER)
    shell(folder, "make", "-s", "CFLAGS=-O0 -Wall -Werror")
    shell(folder, "cc", "caller.c", "libmodel.a", "-lOpenCL", "-o", "caller")
    with oclgrind():
        done = shell(folder, "./caller")
        shell(folder, "make", "-s", "check")
        printed = shell(folder, "./generate", "3,9,27,1,5,8", "3").stdout
    refused = [8, 0, 1, 0]
    assert list(map(json.loads, done.stdout.splitlines())) == [
        *[refused] * 3, [0, 5, 0, 40], [0, 9, 0, 40], [8, 9, 1, 0], [0, 1, 0, 40],
    ]  # fmt: skip
    assert done.stderr.endswith('"past_sequence_length" is 9, outside its range of 0..8')
    assert json.loads(f"[{printed}]") == toy_decoder.greedy_tokens(model.path, [3, 9, 27, 1, 5, 8], 3)


@pytest.mark.long
@pytest.mark.parametrize("name", ["llama", "llama_int4"])
def test_the_sequence_cases_give_onnx_runtimes_tokens(cases, name):
    model, prompt = cases / f"sequence/{name}.onnx", [5, 77, 300, *range(1000, 1500, 50)]
    bundle = edgesmith.compile(model, "opencl", **toy_decoder.ranged(8, 39))
    assert bundle.generate(tokens=prompt, max_tokens=20).tokens == toy_decoder.greedy_tokens(
        model, prompt, 20
    )
    assert bundle.report.memory.weights_bytes <= 1.15 * model.stat().st_size


@pytest.mark.parametrize("hardware", with_long(HARDWARE, ["h100", "cpu"]))
def test_an_encoder_is_right_at_every_length(tmp_path, hardware):
    """Oclgrind, which runs the GPUs' forms, takes three of them."""
    ranged_nets.encoder(net := Net(tmp_path), width=8)
    lengths = (7, 1, 20) if hardware != "cpu" else range(1, 21)
    with oclgrind() if hardware != "cpu" else nullcontext():
        bundle = poisoned(edgesmith.compile(net.load(dims={"tokens": "1..20"}), "opencl", hardware=hardware))
        ranged_nets.check_sizes(net, [bundle.run], [{"tokens": length} for length in lengths])
        feed = ranged_nets.feed_at(net, {"tokens": 3}, net.random)
        measured = bundle.measure(feed, repeat=1)
        assert_matches(measured.outputs, bundle.run(feed), 0)
    assert measured.report.sizes == {"tokens": 3}


@pytest.mark.long
@pytest.mark.parametrize("name", ranged_nets.CASES)
def test_windows_and_recurrences_are_right_at_each_size(tmp_path, name):
    build, dims, sizes = ranged_nets.CASES[name]
    build(net := Net(tmp_path))
    bundle = poisoned(edgesmith.compile(net.load(dims=dims), "opencl"))
    ranged_nets.check_sizes(net, [bundle.run], sizes)


def test_launches_follow_the_sizes(tmp_path):
    ranged_nets.encoder(net := Net(tmp_path))
    spy = mock.patch.object(reporting, "build_info", wraps=reporting.build_info)
    with spy as build_info:
        edgesmith.compile(net.load(dims={"tokens": "1..128"}), "opencl", hardware="mobile")
    sources = build_info.call_args.args[0]
    kernels = [launch.kernel for launch in sources.launches if launch.kernel.macs > 2**16]
    assert kernels and all(2 * each.fewest_groups(sources.context) <= each.groups for each in kernels)


@pytest.mark.parametrize(
    ("options", "flag"),
    [
        ({"opencl_features": ["svm", "pipes"]}, "--opencl-features pipes"),
        ({"opencl_features": ["enqueue"]}, "--opencl-features enqueue"),
        ({"simulate_cache": True}, "--simulate-cache"),
    ],
)
def test_what_needs_fixed_launches_refuses_a_range(tmp_path, options, flag):
    net = Net(tmp_path)
    net.out("Relu", net.input(2, declared=["time"]))
    with pytest.raises(OptionError, match=f'{flag} needs fixed sizes, but "time" has a range'):
        edgesmith.compile(net.load(dims={"time": "1..9"}), "opencl", hardware="mobile", **options)


@pytest.mark.long
def test_a_recording_is_transcribed_with_one_run_of_the_encoder(tmp_path):
    decoder, path = encoder_decoders.write_model(tmp_path / "speech"), tmp_path / "chirps.wav"
    chirps = [encoder_decoders.chirp(1), encoder_decoders.chirp(0.4, 500, 900)]
    soundfile.write(path, np.concatenate(chirps), encoder_decoders.RATE)
    bundle = edgesmith.compile(decoder.parents[1], "opencl")
    _, windows = encoder_decoders.transcript(decoder, path)
    assert bundle.generate(audio=path).tokens == np.concatenate(windows).tolist()
    assert 0 < bundle.report.prologue_steps < len(bundle.report.steps)


@pytest.mark.long
def test_a_text_model_answers_sources_of_any_length(tmp_path):
    decoder = encoder_decoders.write_model(tmp_path, is_text=True)
    bundle, peer = edgesmith.compile(decoder, "opencl"), encoder_decoders.Peer(decoder)
    for length in (1, 7, encoder_decoders.POSITIONS):
        ids = np.arange(length)[None] * 3 + 1
        peer.encode(input_ids=ids, attention_mask=np.ones_like(ids))
        report = bundle.generate(" ".join(encoder_decoders.WORDS[token] for token in ids[0]), max_tokens=8)
        assert report.tokens == peer.greedy([encoder_decoders.START], encoder_decoders.rules_of(decoder), 8)


@pytest.mark.long
def test_a_tuned_decoder_generates_the_same(tmp_path, monkeypatch):
    monkeypatch.setattr("edgesmith.targets.opencl.tuning.saved_path", lambda _: tmp_path / "tuned.json")
    model = small_llama(tmp_path)
    bundle = edgesmith.compile(model, "opencl", tune=2)
    assert any(launch.tuned for launch in bundle.report.opencl.launches)
    assert bundle.generate(tokens=[3, 9, 27], max_tokens=6).tokens == toy_decoder.greedy_tokens(
        model.path, [3, 9, 27], 6
    )


@pytest.mark.long
def test_a_board_generates_on_its_own_device(tmp_path):
    model = toy_decoder.save_model(tmp_path)
    bundle = edgesmith.compile(model, "opencl", hardware="mobile", **toy_decoder.ranged(4, 9))
    with linux_board(tmp_path / "board") as board, board.left_clean():
        board.export(OCL_ICD_VENDORS=OCLGRIND)
        report = bundle.generate(tokens=[5, 77], stop_tokens=[], on=board.address)
    assert (report.tokens, report.stop_reason) == (toy_decoder.greedy_tokens(model, [5, 77], 9), "cache_full")
    assert board.address in report.device
