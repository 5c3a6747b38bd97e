"""The service's parts in this process, with no worker, and small models to give it."""

from contextlib import closing, contextmanager

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from sqlalchemy import select

from edgesmith_backend.services import Services
from edgesmith_backend.settings import Settings
from edgesmith_backend.tables import Base
from edgesmith_migrations import upgrade

OFFSETS = np.array([0.5, -1.0, 2.0, 0.0], np.float32)


@contextmanager
def open_services(folder, **settings):
    with closing(
        Services(Settings(data=folder, **{"database_url": None, "broker_url": None} | settings))
    ) as services:
        upgrade(services.engine)
        yield services


def all_rows(services):
    """By table, but for the workers, which come and go."""
    tables = [table for table in Base.metadata.sorted_tables if table.name != "workers"]
    with services.engine.connect() as connection:
        return {each.name: sorted(connection.execute(select(each)), key=repr) for each in tables}


def save_small_model(path, shape=(1, 4), op="Relu"):
    """y = op(x + OFFSETS)"""
    graph = helper.make_graph(
        [helper.make_node("Add", ["x", "offsets"], ["sum"]), helper.make_node(op, ["sum"], ["y"], "last")],
        "small",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, shape)],
        [numpy_helper.from_array(OFFSETS, "offsets")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    onnx.save(model, path, format="protobuf")
    return path
