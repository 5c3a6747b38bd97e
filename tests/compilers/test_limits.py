import shutil

import numpy as np
import pytest

import edgesmith
from edgesmith.datasets import read_dataset
from edgesmith.errors import EdgesmithError
from tests.support.corruptions import KINDS, Corruptions
from tests.support.service import save_small_model


@pytest.mark.parametrize(
    ("variable", "enough", "too_little"),
    [("NODES", "2", "1"), ("TENSOR_BYTES", "1K", "1023"), ("UNPACKED_BYTES", "1MiB", "50")],
)
def test_a_limit_can_be_set_and_is_named(variable, enough, too_little, tmp_path, monkeypatch):
    (tmp_path / "in").mkdir()
    save_small_model(tmp_path / "in/m.onnx", (64, 4))
    archive = shutil.make_archive(tmp_path / "m", "zip", tmp_path / "in")
    monkeypatch.setenv(f"EDGESMITH_MAX_{variable}", enough)
    assert len(edgesmith.load(archive).graph.nodes) == 2
    for value in (too_little, "lots"):
        monkeypatch.setenv(f"EDGESMITH_MAX_{variable}", value)
        with pytest.raises(EdgesmithError, match=f"EDGESMITH_MAX_{variable}"):
            edgesmith.load(archive)


def test_the_unpacked_limit_holds_for_data_too(tmp_path, monkeypatch):
    np.savez_compressed(tmp_path / "x.npz", x=np.zeros(1000))
    monkeypatch.setenv("EDGESMITH_MAX_UNPACKED_BYTES", "4K")
    with pytest.raises(EdgesmithError, match="limit is 4,096"):
        read_dataset(tmp_path / "x.npz", edgesmith.options.DataOptions())


@pytest.mark.parametrize("kind", KINDS)
def test_a_damaged_file_gives_a_result_or_a_clear_error(kind, corpus, tmp_path):
    corruptions = Corruptions(kind, corpus, tmp_path)
    outcomes = {corruptions.outcome(seed, compiles=False) for seed in range(40)}
    assert outcomes == {"result", "error"}
