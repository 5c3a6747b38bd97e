"""The runtimes that say what a model means."""

import numpy as np
import onnxruntime
from ai_edge_litert.interpreter import Interpreter, OpResolverType


def litert(model, inputs, kernels=OpResolverType.BUILTIN_REF):
    """LiteRT's reference kernels on a path or on bytes. An extra leading axis means independent samples."""
    source = {"model_content": model} if isinstance(model, bytes) else {"model_path": str(model)}
    interpreter = Interpreter(**source, experimental_op_resolver_type=kernels)
    interpreter.allocate_tensors()
    details = interpreter.get_input_details()

    def run(sample):
        interpreter.reset_all_variables()
        for detail in details:
            interpreter.set_tensor(detail["index"], sample[detail["name"]])
        interpreter.invoke()
        return {out["name"]: interpreter.get_tensor(out["index"]) for out in interpreter.get_output_details()}

    return _each_sample(run, inputs, details[0]["name"], len(details[0]["shape"]))


def onnx_runtime(model, inputs):
    """ONNX Runtime with its optimisations off: its fused int8 kernels saturate without VNNI."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model if isinstance(model, bytes) else str(model), options)
    names = [output.name for output in session.get_outputs()]

    def run(sample):
        return dict(zip(names, session.run(names, sample), strict=True))

    if not inputs:
        return run({})
    first = session.get_inputs()[0]
    return _each_sample(run, inputs, first.name, len(first.shape))


def _each_sample(run, inputs, name, rank):
    if inputs[name].ndim == rank:
        return run(inputs)
    results = [run({key: array[at] for key, array in inputs.items()}) for at in range(len(inputs[name]))]
    return {key: np.stack([result[key] for result in results]) for key in results[0]}


def assert_matches(actual, expected, tolerance=1e-4):
    """Integers must be equal; floats within `tolerance` of the output's range (its size, if all alike)."""
    assert list(actual) == list(expected)
    for name, want in expected.items():
        got = actual[name]
        assert (got.shape, got.dtype) == (want.shape, want.dtype), name
        if want.dtype.kind != "f":
            np.testing.assert_array_equal(got, want, err_msg=name)
        elif want.size:
            finite = want[np.isfinite(want)].astype(np.float64)
            extent = (np.ptp(finite) or np.abs(finite).max()) if finite.size else 0
            np.testing.assert_allclose(got, want, rtol=0, atol=tolerance * extent, err_msg=name)
