import numpy as np
import pytest

from edgesmith.datasets import DataOptions, fit
from edgesmith.errors import DataError, OptionError
from edgesmith.ir import Tensor
from edgesmith.options import CompileOptions

FLOAT = np.dtype(np.float32)
PORT = Tensor("image", (1, 3, 4, 5), FLOAT)
X = np.random.default_rng(0).normal(size=(6, 3, 4, 5)).astype(FLOAT)
Y = np.array([0, 1, 2, 2, 1, 0])


@pytest.mark.parametrize(
    "arrays",
    [
        {"image": X, "other": Y},
        {"anything": X},
        {"x": X, "y": Y, "x128": Y},
        {"images": X[:, None].astype(np.float64), "labels": Y},
    ],
    ids=["own name", "lone", "x and y", "extra axis and float64"],
)
def test_the_input_is_found(arrays, tmp_path):
    np.savez(tmp_path / "data.npz", **arrays)
    np.testing.assert_array_equal(
        fit(tmp_path / "data.npz", [PORT]).stacked()["image"], X[:, None], strict=True
    )


def test_an_npy_is_known_by_its_content(tmp_path):
    with (tmp_path / "upload").open("wb") as stream:
        np.save(stream, X[0])
    assert len(fit(tmp_path / "upload", [PORT])) == 1


@pytest.mark.parametrize("y", [Y, Y[:, None].astype(float), np.eye(3)[Y], np.array(list("abc"))[Y]])
def test_labels_are_numbers_names_or_one_hot(y):
    assert fit({"x": X, "y": y}, [PORT]).labels.tolist() == Y.tolist()


def test_a_stated_layout_is_transposed():
    samples = fit(X.transpose(0, 2, 3, 1), [PORT], DataOptions(layout="nhwc"))
    np.testing.assert_array_equal(samples.stacked()["image"][:, 0], X)


def test_a_fixed_batch_is_filled_and_its_spare_places_are_not_counted():
    samples = fit({"x": X, "y": Y}, [Tensor("image", (4, 3, 4, 5), FLOAT)])
    np.testing.assert_array_equal(samples.load(1)["image"], X[[4, 5, 5, 5]])
    scores = {"scores": np.eye(3)[[0, 1, 2, 2, 1, 1, 0, 0]]}
    assert (len(samples), samples.correct([samples.predictions(scores, runs=2)])) == (2, 5)


def test_a_label_past_the_last_class_is_refused():
    with pytest.raises(DataError, match='label 3, but the output "scores" has 3 classes'):
        fit({"x": X, "y": Y + 1}, [PORT]).predictions({"scores": np.zeros((1, 3))})


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": X[..., :2]}, r"takes \[1, 3, 4, 5\], or \[N, 3, 4, 5\].*the data is \[6, 3, 4, 2\]\.$"),
        ({"x": X.transpose(0, 2, 3, 1)}, "looks like NHWC, and the model takes NCHW.*--layout nhwc"),
        ({"x": X.astype(np.uint8)}, "takes float32, but the data is uint8.*--scale 1/255"),
        ({"x": X.astype(str)}, "takes numbers"),
        ({"x": X[:0]}, "no samples"),
        ({"a": X, "b": X}, 'no array for input "image".*it holds "a", "b"'),
        ({"x": X, "y": Y[:5]}, r"6 samples, but its labels are \[5\]"),
    ],
)
def test_data_that_does_not_fit_says_what_was_expected(arrays, message):
    with pytest.raises(DataError, match=message):
        fit(arrays, [PORT])


def test_inputs_must_hold_as_many_samples():
    with pytest.raises(DataError, match='6 for "image", 5 for "gain"'):
        fit({"image": X, "gain": X[:5, 0, 0, 0]}, [PORT, Tensor("gain", (1,), FLOAT)])


def test_bad_options_are_named():
    with pytest.raises(DataError, match=r"the mean has 2 values, but .* has 3 channels"):
        fit(X, [PORT], DataOptions(mean=[1, 2]))
    with pytest.raises(OptionError, match="scale"):
        DataOptions.parse({"scale": 0})


def test_nothing_is_unpickled(tmp_path):
    np.savez(tmp_path / "data.npz", x=np.array([{}], object))
    with pytest.raises(DataError):
        fit(tmp_path / "data.npz", [PORT])


def test_options_that_are_made_directly_raise_our_error_and_nested_ones_keep_their_path():
    with pytest.raises(OptionError, match=r"^Bad option: sample_rate: "):
        DataOptions(sample_rate=8)
    with pytest.raises(OptionError, match=r"^Bad option: data_options\.sample_rate: "):
        CompileOptions(data_options={"sample_rate": 8})
