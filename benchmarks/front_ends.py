"""Times audio front ends against ONNX Runtime, and counts their instructions on a Cortex-M4.

python -m benchmarks.front_ends [--before CHECKOUT] [--cmsis-dsp FOLDER] [--hardware PRESET] [WORD...]
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import onnx
from scipy.signal import get_window

import edgesmith
from benchmarks import peers
from benchmarks.microcontrollers import count
from benchmarks.timing import CORPUS, bundle_timer, call_timer, conditions, publishing, side_by_side
from edgesmith.errors import EdgesmithError
from edgesmith.formats.compose.filter_banks import mel_filters
from edgesmith.ir import ops
from edgesmith.ir.interpreter import interpret
from tests.support.layers import Layers
from tests.support.onnx_net import Net
from tests.support.oracles import assert_matches, onnx_runtime


def log_mel(net, power, points, bands):
    filters = mel_filters(np.fft.rfftfreq(points, 1 / 16000), bands, 0, 8000, "slaney", True)
    net.out("Log", net.op("Add", net.op("MatMul", np.float32(filters), power), 1e-6))


def by_stft(net, points, hop, bands, samples=16000):
    """As torch.stft exports."""
    x = net.input(1, samples, 1)
    if samples > points:
        x = net.op("Pad", x, [0, points // 2, 0] * 2, mode="reflect")
    spectra = net.op("STFT", x, hop, np.float32(get_window("hann", points)))
    power = net.op("ReduceSumSquare", net.op("Transpose", spectra, perm=[0, 2, 1, 3]), axes=[3], keepdims=0)
    log_mel(net, power, points, bands)


def by_convolutions(net, points, hop, bands):
    """As torchlibrosa and nnAudio export."""
    x = net.op("Pad", net.input(1, 1, 16000), [0, 0, points // 2] * 2, mode="reflect")
    waves = np.fft.rfft(np.diag(get_window("hann", points))).T[:, None]
    parts = [net.op("Conv", x, np.float32(each), strides=[hop]) for each in (waves.real, waves.imag)]
    log_mel(net, net.op("Add", *(net.op("Mul", part, part) for part in parts)), points, bands)


def shared_mfcc(net):
    net.input(1, 16000, name="x")
    return CORPUS.parent / "cases/modern/mfcc.onnx"


CASES = {
    "mfcc.onnx": shared_mfcc,
    "STFT 400, 80 bands": partial(by_stft, points=400, hop=160, bands=80),
    "STFT 640, 40 bands": partial(by_stft, points=640, hop=320, bands=40),
    "STFT 1009, a prime": partial(by_stft, points=1009, hop=500, bands=40),
    "One frame of 512": partial(by_stft, points=512, hop=160, bands=40, samples=512),
    "Convolutions 480, 40 bands": partial(by_convolutions, points=480, hop=160, bands=40),
    "Convolutions 1024, 64 bands": partial(by_convolutions, points=1024, hop=320, bands=64),
}
_CMSIS_SOURCES = (
    "BasicMathFunctions/arm_mult_f32", "ComplexMathFunctions/arm_cmplx_mag_squared_f32",
    "CommonTables/arm_common_tables", "CommonTables/arm_const_structs", "TransformFunctions/arm_bitreversal2",
    "TransformFunctions/arm_cfft_f32", "TransformFunctions/arm_cfft_radix8_f32", "TransformFunctions/arm_rfft_fast_f32",
)  # fmt: skip
_CMSIS_FRAME = """
    static const arm_rfft_fast_instance_f32 plan = {
        {256, twiddleCoef_256, armBitRevIndexTable256, ARMBITREVINDEXTABLE_256_TABLE_LENGTH},
        512, twiddleCoef_rfft_512};
    float spectrum[512];
    arm_mult_f32(x0, c0, scratch, 512);
    arm_rfft_fast_f32(&plan, scratch, spectrum, 0);
    arm_cmplx_mag_squared_f32(spectrum, y, 256);
    y[0] = spectrum[0] * spectrum[0], y[256] = spectrum[1] * spectrum[1];
"""


def compiled_before(checkout, path, hardware):
    """By the command of another checkout."""
    folder, paths = (
        path.parent / hardware,
        os.pathsep.join(str(checkout / part) for part in ("compilers", "cli", "backend", "workers")),
    )
    command = [sys.executable, "-m", "edgesmith_cli", "compile", path, "--hardware", hardware, "-o", folder]
    subprocess.run(command, env=os.environ | {"PYTHONPATH": paths}, capture_output=True, check=True)
    return edgesmith.Bundle.load(folder)


def rows(name, build, folder, arguments):
    net = Net(folder)
    onnx.save(onnx.load(given) if (given := build(net)) else net.model(), net.path)
    bundles = [[edgesmith.compile(net.path, hardware=each) for each in ("native", arguments.hardware)]]
    if arguments.before:
        bundles.append(
            [compiled_before(arguments.before, net.path, each) for each in ("native", arguments.hardware)]
        )
    # ONNX Runtime's STFT is itself this inexact, where the size is no power of two.
    assert_matches(bundles[0][0].run(net.feed), onnx_runtime(net.path, net.feed), 2e-3)
    timers = {at: bundle_timer(native, net.feed) for at, (native, _) in enumerate(bundles)}
    times = side_by_side(timers | {"peer": call_timer(peers.onnx_runtime(net.path, net.feed).call)})
    for at, (_, small) in enumerate(bundles):
        timed = f"{1e3 * times[at]:,.1f} | {1e3 * times['peer']:,.1f} | {times['peer'] / times[at]:.1f}"
        yield f"| {name}{', before' * at} | {timed} | {counted(small, net.feed)} |"


def counted(bundle, inputs):
    try:
        instructions = f"{bundle.measure(inputs, 1).report.counters['instructions']:,}"
    except EdgesmithError:
        instructions = "too large"
    return f"{instructions} | {bundle.report.memory.weights_bytes:,}"


def against_cmsis(folder):
    """Its library takes the place of our kernel's body. GCC builds both, and may fuse products into sums."""
    b = Layers(0, np.float32)
    op = ops.Fourier(512, 257, ops.Framing(512), "power")
    model = b.model(b.add(op, b.feed(1, 512, 1), b.constant(get_window("hann", 512))))
    ours, name = edgesmith.compile(model, hardware="cortex-m4"), "test_net.c"
    includes = "".join(f'#include "{folder}/Source/{source}.c"\n' for source in _CMSIS_SOURCES)
    pattern = r"(ES_KERNEL void es_kernel0.*?\{\n).*?\n\}\n"
    text = re.sub(
        pattern, rf"\1{_CMSIS_FRAME}}}\n", ours.build.files[name].decode(), count=1, flags=re.DOTALL
    )
    theirs = edgesmith.Bundle(
        replace(ours.build, files={**ours.build.files, name: (includes + text).encode()})
    )
    defines = "-ffp-contract=fast -D__GNUC_PYTHON__ -DARM_MATH_LOOPUNROLL"
    flags = f"O3 {defines} -I{folder}/Include -I{folder}/PrivateInclude"
    expected = interpret(model.graph, ours.seeded_inputs())
    mine, peer = (
        count(bundle, "gcc", flags, expected).run.counters["instructions"] for bundle in (ours, theirs)
    )
    return f"The power of one windowed frame of 512: {mine:,} instructions; CMSIS-DSP {peer:,} (counted)."


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="only the rows that hold one of these")
    parser.add_argument("--before", type=Path, help="a checkout of an earlier commit, to compare with")
    parser.add_argument("--cmsis-dsp", type=Path, help="CMSIS-DSP's sources, to compare with")
    parser.add_argument("--hardware", default="cortex-m4", help="whose instructions are counted")
    arguments = parser.parse_args()
    print(
        "| Front end | µs | ONNX Runtime, µs | Its time over ours | Instructions, counted | Weights, bytes |"
    )
    print("| --- | ---: | ---: | ---: | ---: | ---: |")
    for name, build in CASES.items():
        if not arguments.words or any(word in name for word in arguments.words):
            with tempfile.TemporaryDirectory() as folder:
                print(*rows(name, build, Path(folder), arguments), sep="\n", flush=True)
    b = Layers(0, np.float32)
    print(f"\n{conditions(edgesmith.compile(b.model(b.feed(1))), {'ONNX Runtime': 'onnxruntime'})}")
    if arguments.cmsis_dsp:
        print(against_cmsis(arguments.cmsis_dsp.resolve()))


if __name__ == "__main__":
    with publishing("results/pipelines.md", "front ends"):
        main()
