import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# The tests run one to a core, where a second BLAS thread only spins.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


# `make test` leaves these out, to end in time: the wheel, and further models for paths that other tests also take.
LONG = (
    "test_a_quantised_model_keeps_its_accuracy[tflite/mnist_lstm_int8",
    "test_each_quantised_layer_is_within_one_step[tflite/mobilenet_v2",
    "test_the_model_matches[mobilenet_v2_224_uint8",
    "test_real_models_equal_litert_through_the_command[mobilenet_v2",
    "test_every_layer_is_int8_and_within_a_step_of_onnx_runtime[cifar10_cnn_qoperator",
    "test_int8_loses_at_most_a_point_and_is_nearer_to_float_than_onnx_runtimes[cifar10_cnn",
    "test_int16_is_exact_against_the_interpreter_and_nearer_to_float_than_int8[resnet8",
    "test_the_corpus_compiles_back_to_the_same_answers",
    "test_light_models",
    "test_face_detectors",
    "test_every_tflite_operator",
    "test_the_model_matches[mobilenet_v2_224_int8",
    "test_every_layer_is_int8_and_within_a_step_of_onnx_runtime[cifar10_cnn_qdq",
    "test_a_sample_of_node_cases_as_generated_c",
    "test_a_wheel_from_the_sdist",
)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.name.startswith(LONG):
            item.add_marker("long")


def _shared(name):
    shared = Path(os.environ.get("EDGESMITH_SHARED", Path(__file__).resolve().parents[2] / "shared"))
    if not (shared / name).is_dir():
        pytest.skip(f"no {name} in {shared}; set EDGESMITH_SHARED to the folder that holds it")
    return shared / name


@pytest.fixture(scope="session")
def corpus():
    """The folder of outside models and data: `corpus/` under EDGESMITH_SHARED."""
    return _shared("corpus")


@pytest.fixture(scope="session")
def cases():
    """The folder of small models that each showed a fault: `cases/` under EDGESMITH_SHARED."""
    return _shared("cases")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"A skip fails in CI: {report.longrepr}"
    return report
