"""Work that is shaped by the hardware description: HVX contexts, passes that fit L2, and prefetch."""

import os
import re
import subprocess
import sys

import pytest

import edgesmith
from edgesmith.errors import OptionError
from edgesmith.ir import Window
from edgesmith.runtime import toolchain
from tests.support.layers import Layers, check, random_inputs

SAME = Window.of((3, 3), before=(1, 1), after=(1, 1))


@pytest.mark.usefixtures("emulator")
def test_with_threads_the_time_takes_each_steps_longest_part():
    b = Layers(0, "int8")
    x = b.conv(b.feed(1, 32, 21, 20), 45, SAME)
    model = b.model(b.dense(b.reshape(b.conv(x, 45, SAME, 45), (1, 32 * 21 * 45)), 1))
    bundle = check(model, target="dsp", threads=4)
    step = bundle.measure(random_inputs(model)).report.steps[0]
    packets, critical = step.counters["packets"], step.counters["critical_packets"]
    assert packets / 4 <= critical < packets / 3.5
    assert step.latency_ms == pytest.approx((critical + 500) * 2.05e-6 + step.roofline.traffic_bytes / 8e6)
    assert step.roofline.attainable_gmacs == pytest.approx(4 * 256 / 2.05)
    assert step.roofline.bound == "compute"


def test_more_threads_than_contexts_are_refused():
    b = Layers(0, "int8")
    model = b.model(b.dense(b.feed(1, 8), 8))
    with pytest.raises(OptionError, match="this DSP has 2"):
        edgesmith.compile(model, target="dsp", threads=3, hardware={"hvx_contexts": 2})


@pytest.mark.usefixtures("emulator")
@pytest.mark.parametrize("threads", [1, 2])
def test_weights_are_prefetched_and_cut_into_passes_to_fit_the_cache(threads, tmp_path):
    b = Layers(threads, "int8")
    x = b.conv(b.feed(3 - threads, 7, 5, 32), 512, SAME)
    model = b.model(b.conv(x, 256, Window.of((1, 1))))
    check(model, target="dsp", threads=threads, hardware={"cache_bytes": 100_000}).save(tmp_path)
    source = next(tmp_path.glob("*_net.c")).read_text()
    assert set(re.findall(r"pass < (\d+)", source)) == {"2"}
    assert re.findall(r"es_prefetch_span\(ES_WEIGHTS\(\d+\), (\d+)\)", source) == ["25000"]


@pytest.mark.usefixtures("emulator")
def test_tiles_are_sized_to_the_tightly_coupled_memory_and_stay_inside_it(tmp_path):
    def declared(tcm_bytes):
        hardware = {"tcm_bytes": tcm_bytes, "hvx_contexts": 2}
        edgesmith.compile(model, target="dsp", name="m", threads=2, hardware=hardware).save(tmp_path)
        return int(re.search(r"M_TCM_BYTES (\d+)", (tmp_path / "m_net.h").read_text())[1])

    b = Layers(0, "int8")
    model = b.model(b.conv(b.conv(b.feed(1, 64, 16, 16), 32, SAME), 32, SAME, 32))
    assert declared(2**18) > 5000 >= declared(5000)
    main = "int main(void) { return m_self_test(); }"
    watching = """
        _Alignas(128) unsigned char fast[2 * M_TCM_BYTES];
        int main(void) {
            int failed = m_self_test(), inside = 0, beyond = 0;
            for (int at = 0; at < M_TCM_BYTES; at++) inside |= fast[at], beyond |= fast[M_TCM_BYTES + at];
            return failed || !inside || beyond;
        }"""
    example = tmp_path / "example.c"
    example.write_text(example.read_text().replace(main, watching))
    zig = f"CC={sys.executable} -m ziglang cc"
    variables = os.environ | {"ZIG_GLOBAL_CACHE_DIR": str(toolchain.zig_cache())}
    subprocess.run(
        ["make", "-s", "check", zig, "CPPFLAGS=-DM_TCM=fast"], cwd=tmp_path, env=variables, check=True
    )
