"""ONNX's backend API, on the cpu target.

Shapes are static, so a model is compiled when it first sees inputs, and again when their shapes change or
the value of one that gives a shape, an axis or a mode does.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend.base import Backend, BackendRep, namedtupledict

import edgesmith
from edgesmith.errors import DataError, OptionError, UnsupportedError
from edgesmith.formats import Model
from edgesmith.formats.onnx.specialise import Specialised, specialise
from edgesmith.ir import Array

__all__ = ["EdgesmithBackend", "PreparedModel", "prepare", "run_model", "run_node", "supports_device"]

_KEPT_BUNDLES = 8


class PreparedModel(BackendRep):
    def __init__(self, model: onnx.ModelProto) -> None:
        self._model = model
        graph = model.graph
        weights = {item.name for item in graph.initializer}
        weights |= {item.values.name for item in graph.sparse_initializer}
        self._input_names = [item.name for item in graph.input if item.name not in weights]
        self._output_names = [item.name for item in graph.output]
        self._bundles: list[tuple[Specialised, edgesmith.Bundle]] = []

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """`inputs` are in the model's order, or by name. The outputs can be indexed in both ways too."""
        arrays = named_arrays(self._input_names, inputs)
        results = self._bundle_for(arrays).run(arrays)
        outputs = namedtupledict("Outputs", self._output_names)
        return outputs(*(results[name] for name in self._output_names))

    def _bundle_for(self, arrays: Mapping[str, Array]) -> edgesmith.Bundle:
        for specialised, bundle in self._bundles:
            if specialised.fits(arrays):
                return bundle
        specialised = specialise(self._model, arrays)
        bundle = edgesmith.compile(Model("model.onnx", "onnx", specialised.graph), target="cpu")
        self._bundles = [(specialised, bundle), *self._bundles][:_KEPT_BUNDLES]
        return bundle


class EdgesmithBackend(Backend):
    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] == "CPU"

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        return cls.supports_device(device)

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> PreparedModel:
        if not cls.supports_device(device):
            raise OptionError(f'The ONNX backend runs on "CPU", not on "{device}".')
        return PreparedModel(model)

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """The node is of the opset `opset_version`; by default, of the newest."""
        arrays = named_arrays([name for name in node.input if name], inputs)
        declared = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
            for name, array in arrays.items()
        ]
        results = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
        opset = helper.make_opsetid(node.domain, kwargs.get("opset_version", onnx.defs.onnx_opset_version()))
        model = helper.make_model(helper.make_graph([node], "node", declared, results), opset_imports=[opset])
        return cls.prepare(model, device).run(arrays)


def named_arrays(names: Sequence[str], inputs: Any) -> dict[str, Array]:
    if isinstance(inputs, Mapping):
        if inputs.keys() != set(names):
            raise DataError(f"The model takes the inputs {list(names)}, but was given {list(inputs)}.")
        return {name: _as_array(name, inputs[name]) for name in names}
    values = inputs if isinstance(inputs, list | tuple) else [inputs]
    if len(values) != len(names):
        raise DataError(f"The model takes the inputs {list(names)}, but was given {len(values)}.")
    return {name: _as_array(name, value) for name, value in zip(names, values, strict=True)}


def _as_array(name: str, value: Any) -> Array:
    if value is None or isinstance(value, list):
        raise UnsupportedError(f'Input "{name}" is a sequence or is absent; only arrays can be inputs.')
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)


prepare = EdgesmithBackend.prepare
run_model = EdgesmithBackend.run_model
run_node = EdgesmithBackend.run_node
supports_device = EdgesmithBackend.supports_device
is_compatible = EdgesmithBackend.is_compatible
