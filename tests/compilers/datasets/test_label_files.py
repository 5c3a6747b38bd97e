"""Labels that lie beside the samples, as Hugging Face, Roboflow and Edge Impulse write them."""

import json

import numpy as np
import pytest
from PIL import Image

from edgesmith.errors import DataError
from tests.support.recordings import axis_classifier, fitted, taking, zipped

CLASSES = {"a.png": "dog", "b.png": "cat", "c.png": "dog"}


def pictures(folder):
    folder.mkdir(parents=True)
    for name in CLASSES:
        Image.new("L", (2, 2)).save(folder / name)
    return folder


@pytest.mark.parametrize(
    ("name", "header", "row"),
    [
        ("test/metadata.csv", "file_name,label\n", "{file},{label}"),
        ("test/metadata.jsonl", "", '{{"file_name": "{file}", "label": "{label}"}}'),
        ("meta/all.csv", "filename;fold;category\n", "{file};1;{label}"),
        ("test/_classes.csv", "filename, cat, dog\n", "{file}, {cat:d}, {dog:d}"),
    ],
)
def test_a_table_gives_the_files_labels(tmp_path, name, header, row):
    folder, model = pictures(tmp_path / "set" / "test").parent, taking(tmp_path, 1, 2, 2, 1)
    rows = [row.format(file=file, label=x, cat=x == "cat", dog=x == "dog") for file, x in CLASSES.items()]
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_text(header + "\n".join(reversed(rows)))
    samples = fitted(model, zipped(folder), scale=1)
    assert [samples.classes[at] for at in samples.labels] == list(CLASSES.values())
    (folder / name).write_text(header + "\n".join(rows[:2]))
    with pytest.raises(DataError, match=f'"{name}" gives "test/c.png" no label'):
        fitted(model, folder, scale=1)


def test_an_edge_impulse_export_gives_windows_and_labels(tmp_path):
    model, values = axis_classifier(tmp_path), np.arange(6 * 24.0).reshape(6, 8, 3)
    names = [f"{label}.{at}.json" for label in ("idle", "run", "walk") for at in range(2)]
    for split in ("training", "testing"):
        (folder := tmp_path / "export" / split).mkdir(parents=True)
        for name, rows in zip(names, values, strict=True):
            payload = {"sensors": [{"name": f"acc{axis}"} for axis in "XYZ"], "values": rows.tolist()}
            (folder / name).write_text(json.dumps({"protected": {}, "payload": payload}))
    by_name = fitted(model, folder.parent, split="testing")
    np.testing.assert_array_equal(by_name.stacked()["x0"][:, 0], values.transpose(0, 2, 1))
    assert (by_name.classes, by_name.labels.tolist()) == (("idle", "run", "walk"), [0, 0, 1, 1, 2, 2])

    files = [{"path": name, "label": {"type": "label", "label": "rest"}} for name in names]
    (folder / "info.labels").write_text(json.dumps({"version": 1, "files": files}))
    whole = fitted(model, folder, split="training")
    assert whole.classes == ("rest",) and "all of it is taken" in whole.notes[0]
    with pytest.raises(DataError, match="Give --split one of testing, training"):
        fitted(model, folder.parent, split="test")
