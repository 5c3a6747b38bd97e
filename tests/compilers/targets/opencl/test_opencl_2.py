import json

import pytest

import edgesmith
from edgesmith.ir import Window, ops
from edgesmith.ir.interpreter import interpret
from edgesmith.targets.opencl import samples, tuning
from edgesmith.targets.opencl.cl2 import features
from edgesmith_cli.main import main
from tests.support.layers import Layers, random_inputs
from tests.support.opencl_models import oclgrind
from tests.support.opencl_pairs import SAME
from tests.support.oracles import assert_matches
from tests.support.service import save_small_model


def cnn():
    b = Layers(0, "int8")
    pooled = b.add(ops.MaxPool(Window.of((2, 2), (2, 2))), b.conv(b.feed(1, 6, 6, 3), 8, SAME))
    return b.model(b.dense(b.reshape(pooled, (1, -1)), 10))


def checked_modes(**options):
    model = cnn()
    inputs = random_inputs(model)
    result = edgesmith.compile(model, "opencl", **options).measure(inputs, 1)
    assert_matches(result.outputs, interpret(model.graph, inputs))
    return {use.feature: use.mode for use in result.report.opencl.features}


def doctor(capsys):
    with pytest.raises(SystemExit) as ending:
        main(["doctor", "--opencl", "--json"])
    return ending.value.code, {each["name"]: each for each in json.loads(capsys.readouterr().out)["samples"]}


def test_the_self_test_tells_native_from_lowered_on_pocl(capsys):
    status, results = doctor(capsys)
    assert (status, len(results)) == (0, 13)
    assert sum(each["lowered"] == "passed" for each in results.values()) == 8
    assert [results[name]["native"] for name in ("tree_search", "simple_pipe")] == ["passed", "missing"]


def test_a_sample_with_a_wrong_result_fails_the_self_test(capsys, monkeypatch, tmp_path):
    """Oclgrind has only OpenCL 1.2, and also finds any bad access of the lowered forms."""
    broken = tmp_path / "es_layer.cl"
    header = samples.cl2.KERNEL_HEADER.read_text()
    broken.write_text(header.replace("#define es_shared_add atomic_add", "#define es_shared_add atomic_max"))
    monkeypatch.setattr(samples.cl2, "KERNEL_HEADER", broken)
    with oclgrind():
        status, results = doctor(capsys)
    assert status == 1
    assert {name for name, each in results.items() if each["errors"]} == {"shared_counter"}
    assert {each["native"] for each in results.values()} == {"missing"}


def test_a_cnn_runs_on_pocl_with_shared_memory_and_a_pipe():
    modes = checked_modes(opencl_features=["svm", "pipes"])
    assert modes == {"svm": "native", "pipes": "lowered", "enqueue": "off"}


def test_a_cnn_is_enqueued_from_a_device_that_has_only_opencl_1_2():
    with oclgrind():
        modes = checked_modes(hardware="cpu", opencl_features=["svm", "enqueue"])
    assert modes == {"svm": "lowered", "pipes": "off", "enqueue": "lowered"}


def test_a_feature_is_on_by_default_only_where_it_measured_faster(monkeypatch):
    def used(**options):
        report = edgesmith.compile(cnn(), "opencl", hardware="h100", **options).report
        return [each.feature for each in report.opencl.features if each.used]

    monkeypatch.setattr(tuning, "saved_schedules", lambda device: {})
    assert used() == []
    times = {"plain": 1000, "svm": 900, "pipes": 1500, "enqueue": 995}
    monkeypatch.setattr(features, "_key", lambda context: "features")
    monkeypatch.setattr(tuning, "saved_schedules", lambda device: {"features": times})
    assert used() == ["svm"]
    assert used(schedules={}) == []


def test_the_report_says_when_no_kernels_could_use_a_pipe():
    b = Layers(0, "float32")
    bundle = edgesmith.compile(
        b.model(b.dense(b.feed(1, 8), 4)), "opencl", hardware="cpu", opencl_features=["pipes"]
    )
    pipes = bundle.report.opencl.features[1]
    assert not pipes.used and "no kernels" in pipes.reason


@pytest.mark.parametrize(
    ("typed", "message"),
    [(["Pipes, enqueue"], "Choose pipes or enqueue"), (["svm", "hsa"], "'svm', 'pipes' or 'enqueue'")],
)
def test_features_that_cannot_be_used_are_refused(typed, message, tmp_path, capsys):
    model = save_small_model(tmp_path / "net.onnx")
    command = ["compile", str(model), "-o", str(tmp_path / "out"), "--target", "opencl", "--hardware", "cpu"]
    with pytest.raises(SystemExit, match="2"):
        main([*command, *(f"--opencl-features={each}" for each in typed), "--json"])
    assert message in json.loads(capsys.readouterr().out)["error"]
