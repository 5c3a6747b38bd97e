"""One runner, one set of build files, and transports that only move bytes."""

import contextlib
import shutil
from pathlib import Path

import numpy as np
import pytest

import edgesmith
from edgesmith.errors import BundleError, DataError, SizeError, ToolchainError
from edgesmith.ir.interpreter import interpret
from edgesmith.runtime.protocol import Job, Signature
from edgesmith.runtime.runner import Failure, Runner
from edgesmith.runtime.transports import LocalProcess, Program, Reply, Transport
from edgesmith.targets import get_target
from tests.support.layers import Layers, random_inputs
from tests.support.native import shell

KINDS = {
    "cpu": {"hardware": "portable"},
    "dsp": {"loadable": True},
    "nnapi": {"partitioner": "greedy"},
    "opencl": {"hardware": "cpu"},
}


def dense():
    b = Layers(0, "int8")
    return b.model(b.dense(b.feed(1, 8), 4))


@pytest.fixture(scope="module")
def bundles():
    return {target: edgesmith.compile(dense(), target, **options) for target, options in KINDS.items()}


class Elsewhere(Transport):
    """Copies the program away before it runs, as a transport to another machine would."""

    def __init__(self, folder):
        self.folder = folder

    @contextlib.contextmanager
    def install(self, program):
        copy = Path(shutil.copy(program.executable, self.folder))
        with LocalProcess().install(Program(copy, program.files, program.environment)) as exchange:
            yield exchange
        copy.unlink()


class Ending(Transport):
    def __init__(self, status):
        self.status = status

    def install(self, program):
        return contextlib.nullcontext(lambda request: Reply(self.status, b"", b"{why} \xff"))


def test_all_kinds_of_bundle_have_the_same_runner(bundles):
    assert len({bundle.build.files["runner.c"] for bundle in bundles.values()}) == 1


@pytest.mark.parametrize("target", ["nnapi", "opencl"])
def test_cmake_builds_an_example_that_passes(bundles, target, tmp_path):
    bundles[target].save(tmp_path)
    shell("cmake", "-B", "out", "-DCMAKE_C_FLAGS=-Wall -Wextra -Werror", folder=tmp_path)
    shell("cmake", "--build", "out", "--target", "example", folder=tmp_path)
    shell("ctest", "--no-tests=error", folder=tmp_path / "out")


def test_an_installed_runner_takes_several_jobs_over_another_transport(bundles, tmp_path):
    target, model = get_target("cpu"), dense()
    runner = target.build_runner(bundles["cpu"].build, target.hardware("portable"))
    inputs = random_inputs(model)
    (wanted,) = interpret(model.graph, inputs).values()
    with runner.installed(Elsewhere(tmp_path)) as run:
        for samples, repeat in [(1, 0), (3, 2)]:
            answer = run(Job([np.stack([x] * samples) for x in inputs.values()], samples, repeat))
            np.testing.assert_array_equal(answer.outputs, [[wanted] * samples])
            assert (answer.counts is not None, answer.state, answer.trace) == (bool(repeat), b"", b"")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("status", "error", "message"),
    [
        (2, DataError, "an index that is outside"),
        (7, BundleError, "^Refused: {why} \ufffd$"),
        (8, SizeError, "outside its range"),
        (99, ToolchainError, "status 99. {why}"),
        (-11, ToolchainError, "signal 11"),
    ],
)
def test_an_exit_status_chooses_the_error(status, error, message):
    failures = {7: Failure(BundleError, "Refused: {errors}")}
    runner = Runner(Program(Path("unused")), Signature([], 0, 0), failures=failures)
    with pytest.raises(error, match=message):
        runner.run(Ending(status), Job([], 1))
