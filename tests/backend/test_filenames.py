from pathlib import PurePosixPath

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgesmith_backend.filenames import safe_name


@pytest.mark.parametrize(
    ("given_name", "expected"),
    [
        ("My model (2).TFLITE", "My model (2).TFLITE"),
        ("模型.nnef.tgz", "模型.nnef.tgz"),
        ("../models/net.onnx", "net.onnx"),
        ("C:\\Users\\me\\net.onnx", "net.onnx"),
        ("two\nlines.onnx", "twolines.onnx"),
        ("é" * 300 + ".onnx", "é" * 75 + ".onnx"),
        ("..", "model"),
        (None, "model"),
    ],
)
def test_a_name_keeps_what_it_safely_can(given_name, expected):
    assert safe_name(given_name, "model") == expected


@given(st.text(st.sampled_from("./\\ \0a:-\ud800é") | st.characters(), max_size=400))
def test_any_name_becomes_one_part_of_a_path(text):
    name = safe_name(text, "model")
    assert PurePosixPath(name).parts == (name,)
    assert name != ".." and name.isprintable() and len(name.encode()) < 255
