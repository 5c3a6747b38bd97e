"""Class folders and numbered labels, against compiled models whose answer is a picture's one grey value."""

import functools

import numpy as np
import pytest
from PIL import Image

import edgesmith
from edgesmith.errors import DataError
from edgesmith.options import DataOptions
from tests.support.onnx_net import Net


@pytest.fixture(scope="module")
def classifier(tmp_path_factory):
    @functools.cache
    def compiled(classes, ending=None):
        net = Net(tmp_path_factory.mktemp("classifier"))
        grey = net.op("Flatten", net.input(1, 1, 1, 1))
        distances = net.op("Abs", net.op("Sub", grey, np.arange(classes, dtype=np.float32)))
        if ending == "place":
            net.out("ArgMin", distances, axis=1)
        elif ending == "name":
            net.out("Gather", np.arange(1, classes + 1), net.op("ArgMin", distances, axis=1))
        else:
            net.out("Neg", distances)
        return edgesmith.compile(net.load())

    return compiled


@pytest.fixture
def folders(tmp_path):
    def write(answers):
        """Each folder, with the class that the model gives its picture. One with None stays empty."""
        for name, answer in answers.items():
            (tmp_path / name).mkdir(parents=True)
            if answer is not None:
                Image.new("L", (1, 1), answer).save(tmp_path / name / "a.png")
        return tmp_path

    return write


def accuracy(bundle, data, **options):
    return edgesmith.evaluate(bundle, data, DataOptions(scale=1, **options)).accuracy


@pytest.mark.parametrize("ending", [None, "place", "name"])
def test_folders_from_1_are_the_scores_from_0(classifier, folders, ending):
    data = folders({"1": 0, "2": 1, "3": 2})
    assert accuracy(classifier(3, ending), data) == 1
    assert accuracy(classifier(3, ending), data, classes=["1", "2", "3"]) == 1


@pytest.mark.parametrize(
    "answers",
    [{"01": 0, "02": 1, "10": 2}, {"0": 0, "2": 2}, {"cat": 0, "dog": None, "eel": 2},
     {"cat": 0, "docs": None, "dog": 1, "eel": 2}],
    ids=["padded", "some classes", "an empty class", "another folder"],
)  # fmt: skip
def test_folders_keep_their_places(classifier, folders, answers):
    assert accuracy(classifier(3), folders(answers)) == 1


def test_one_stated_class_is_enough(classifier, folders):
    assert accuracy(classifier(3), folders({"dog": 1}), classes=["cat", "dog", "eel"]) == 1


def test_where_text_and_number_order_differ_the_user_is_asked(classifier, folders):
    bundle, data = classifier(12), folders({str(number): number for number in range(12)})
    with pytest.raises(DataError, match=r"0, 1, 2, .* by number, but as 0, 1, 10, .*--class-order"):
        accuracy(bundle, data)
    assert accuracy(bundle, data, class_order="number") == 1
    assert accuracy(bundle, data, class_order="text") == 2 / 12
    assert len(edgesmith.api.fit_to_bundle(data, bundle, DataOptions(scale=1))) == 12


@pytest.mark.parametrize("kind", ["folders", "arrays"])
def test_names_that_hold_numbers_are_asked_about_too(classifier, folders, kind):
    names = ["class1", "class2", "class10"]
    arrays = {"x": np.arange(3.0), "y": np.array(names)}
    bundle, data = (
        classifier(3),
        arrays if kind == "arrays" else folders(dict(zip(names, range(3), strict=True))),
    )
    with pytest.raises(DataError, match=r"class1, class2, class10 by number.*--class-order"):
        accuracy(bundle, data)
    assert accuracy(bundle, data, class_order="number") == 1
    assert accuracy(bundle, data, class_order="text") == 1 / 3
    assert accuracy(bundle, data, classes=names) == 1


def test_the_parts_of_a_data_set_are_no_classes(classifier, folders):
    data = folders({"test/cat": 0, "train/cat": 0, "val/dog": 1})
    with pytest.raises(DataError, match=r"\(test, train, val\) look like parts of a data set"):
        accuracy(classifier(3), data)


@pytest.mark.parametrize("options", [{"class_order": "number"}, {"classes": ["1", "2", "3"]}])
def test_arrays_of_labels_from_1_need_saying_so(classifier, options):
    data = {"x": np.arange(3.0), "y": np.array([1, 2, 3])}
    with pytest.raises(DataError, match="--class-order number"):
        accuracy(classifier(3), data)
    assert accuracy(classifier(3), data, **options) == 1
