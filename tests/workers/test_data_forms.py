"""Tables, class folders and a lone logit mean the same on a server as on the command line."""

import io
import json
import zipfile

import pytest
from PIL import Image

from tests.support import recordings
from tests.support.onnx_net import Net
from tests.workers.calls import build, error_of


@pytest.fixture(scope="module")
def built(server, tmp_path_factory):
    """Its logit is a tenth of a picture's left pixel less its right."""
    net = Net(tmp_path_factory.mktemp("logit"))
    net.out("Gemm", net.op("Flatten", net.input(1, 1, 1, 2)), [[0.1], [-0.1]])
    net.load()
    return server.succeeded("builds", build(server, server.upload(net.path))["id"])["id"]


def picture(left, right):
    stream = io.BytesIO()
    Image.frombytes("L", (2, 1), bytes([left, right])).save(stream, "TGA")
    return stream.getvalue()


def scored(server, built, path, **options):
    dataset = server.upload(path, "datasets", options=json.dumps(options))
    run = server.post(f"/builds/{built}/runs", json={"dataset_id": dataset["id"]})
    return server.succeeded("runs", run["id"])["report"]


def test_a_zip_of_numbered_folders_is_scored_by_the_logits_sign(server, built, tmp_path):
    with zipfile.ZipFile(tmp_path / "set.zip", "w") as archive:
        archive.writestr("1/a.tga", picture(5, 7))
        archive.writestr("2/a.tga", picture(7, 5))
    report = scored(server, built, tmp_path / "set.zip", scale=1)
    assert (report["accuracy"], report["confusion"]["classes"]) == (1, ["1", "2"])


def test_an_ambiguous_table_names_the_option_that_settles_it(server, built, tmp_path):
    path = tmp_path / "rows.csv"
    path.write_text("0,1,2\n5,7,0\n7,5,1\n")
    assert "--header" in error_of(server, "datasets", server.upload(path, "datasets"))
    report = scored(server, built, path, header="yes", label_column="3")
    assert (report["accuracy"], report["labelled"]) == (1, 2)


def test_a_trial_names_the_class_of_a_logit(server, built):
    options = json.dumps({"scale": 1, "classes": ["no", "yes"]})
    trial = server.post(
        f"/builds/{built}/trials", files={"file": ("a.tga", picture(7, 5))}, data={"options": options}
    )
    report = server.succeeded("trials", trial["id"])["report"]
    assert (report["compiled"][0]["label"], report["agrees"]) == ("yes", True)


def compiled(server, path, **body):
    model = server.upload(path)
    made = server.post(f"/models/{model['id']}/builds", json={"target": "cpu", **body})
    return server.succeeded("builds", made["id"])["id"]


def test_a_log_is_cut_into_windows_whose_classes_have_names(server, tmp_path):
    built = compiled(server, recordings.axis_classifier(tmp_path).path)
    path = recordings.axis_log(tmp_path / "log.csv", ["idle", "run", "walk"])
    report = scored(server, built, path, columns=["ax", "ay", "az"], hop=4)
    assert (report["correct"], report["confusion"]["classes"]) == (15, ["idle", "run", "walk"])


def test_a_zip_of_audio_is_resampled_in_the_sandbox(server, tmp_path):
    built = compiled(server, recordings.tone_classifier(tmp_path))
    assert scored(server, built, recordings.zipped(recordings.tone_folders(tmp_path / "set")))["correct"] == 8


def test_text_is_uploaded_with_its_tokenizer_which_is_never_a_path(server, tmp_path):
    built = compiled(server, recordings.word_classifier(tmp_path).path)
    tokenizer, text = (
        recordings.save_tokenizer(tmp_path),
        ("a.csv", b"text,label\ngood film,pos\nvery bad,neg\n"),
    )
    dataset = server.post("/datasets", files={"file": text, "tokenizer": tokenizer.read_bytes()})
    run = server.post(f"/builds/{built}/runs", json={"dataset_id": dataset["id"]})
    assert server.succeeded("runs", run["id"])["report"]["correct"] == 2
    options = json.dumps({"tokenizer": str(tokenizer)})
    refused = server.client.post("/datasets", files={"file": text}, data={"options": options})
    assert refused.status_code == 422 and "cannot be a path" in refused.text


def test_a_logs_classes_reach_the_confusion_matrix_in_the_models_order(server, tmp_path):
    model = server.upload(recordings.axis_classifier(tmp_path).path)
    built, classes = server.succeeded("builds", build(server, model)["id"])["id"], ["walk", "idle", "run"]
    with zipfile.ZipFile(tmp_path / "export.zip", "w") as archive:
        archive.write(recordings.axis_log(tmp_path / "log.csv", classes), "test/log.csv")
        archive.writestr("train/log.csv", "not read")
    report = scored(server, built, tmp_path / "export.zip", split="test")
    assert (report["accuracy"], report["confusion"]["classes"]) == (1, classes)
    assert "taken from the model's answers" in report["notes"][-1]
