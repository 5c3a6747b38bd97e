"""`check --server` against one real server, whose files are in an S3 bucket that can fail."""

import io
import json
import os
import shutil

import numpy as np
import onnx
import pytest
from PIL import Image

import edgesmith
from edgesmith.descriptions import read_hardware
from edgesmith_backend.settings import Settings
from edgesmith_backend.storage.s3 import S3Storage
from tests.cli.test_check import BUDGET
from tests.support import recordings
from tests.support.flaky_s3 import running_flaky_s3
from tests.support.regression import save_regression
from tests.support.server import TOKEN, running_server
from tests.support.service import save_small_model

REGRESSION = "[cpu]\nregression = { ram = 0 }"


@pytest.fixture(scope="module")
def s3():
    with running_flaky_s3() as s3:
        yield s3


@pytest.fixture(scope="module")
def server(s3, tmp_path_factory):
    with running_server(tmp_path_factory.mktemp("server"), job_attempts=2, **s3.settings) as server:
        yield server


@pytest.fixture
def check(cli, server, s3, tmp_path, monkeypatch):
    monkeypatch.setenv("EDGESMITH_TOKEN", TOKEN)
    monkeypatch.setattr("edgesmith_cli.client.POLL_SECONDS", 0.05)
    monkeypatch.chdir(tmp_path)
    s3.drop(0)

    def call(model, *more, budget=REGRESSION, status=0):
        (tmp_path / "budget.toml").write_text(budget)
        return cli(
            "check", model, "--budget", "budget.toml", "--server", server.url, *more, "--json", status=status
        )

    return call


def test_only_a_passing_check_moves_a_label_so_a_retry_fails_again(check):
    recipe = ["--baseline", "main", "--label", "main", "--junit", "budget.xml"]
    model = save_small_model("net.onnx")
    assert not check(model, "--baseline", "main", "--label", "topic", status=1)["passed"]
    assert "Left" in check(model, *recipe, budget=f"{REGRESSION}\nram = 1", status=1)["notes"][0]
    first = check(model, *recipe)
    assert first["baseline"] is None and first["notes"][0].startswith('Seeded label "main"')

    save_small_model(model, (50, 4))
    for _retry in range(2):
        verdict = check(model, *recipe, status=1)
        assert verdict["findings"][0]["limit"] == first["builds"]["cpu"]["ram_bytes"]
        assert verdict["baseline"] == 'net.onnx, label "main"'
    check(model, "--label", "main", status=1)
    assert check(model, *recipe, budget='[cpu]\nram = "1M"')["notes"][0].startswith("Moved")
    check(model, *recipe)


def test_a_renamed_table_is_still_compared(check):
    recipe, renamed = ["--label", "release"], '[host]\ntarget = "cpu"\nregression = { ram = 0 }'
    model = save_small_model("renamed.onnx")
    ram = check(model, *recipe)["builds"]["cpu"]["ram_bytes"]
    save_small_model(model, (50, 4))
    (finding,) = check(model, *recipe, budget=renamed, status=1)["findings"]
    assert finding["limit"] == ram and 'named "cpu"' in finding["message"]
    assert check(model, *recipe, budget='[other]\ntarget = "cpu"\nram = "1M"')["notes"][0].startswith("Moved")
    assert 'named "other"' in check(model, *recipe, budget=renamed)["findings"][0]["message"]


def test_it_gives_the_same_figures_as_a_local_check(check, cli, monkeypatch):
    model = save_small_model("same.onnx")
    np.savez("data.npz", x=9 * np.eye(4, dtype=np.float32), y=[0, 1, 2, 0])
    there = check(model, budget=BUDGET, status=1)
    assert there["findings"] == cli("check", model, "--budget", "budget.toml", "--json", status=1)["findings"]
    check(model, "--label", "all", budget=BUDGET)
    findings = check(model, "--baseline", "all", budget=BUDGET)["findings"]
    assert [each["limit"] for each in findings if each["check"] == "accuracy regression"] == [0.75]
    monkeypatch.setenv("EDGESMITH_TOKEN", "wrong")
    assert "401" in check(model, status=2)["error"]


def test_another_models_label_is_no_baseline(check):
    check(save_small_model("large.onnx", (50, 4)), "--label", "v1", budget='[cpu]\nram = "1M"')
    verdict = check(save_small_model("small.onnx"), "--baseline", "v1", status=1)
    assert verdict["baseline"] is None and "small.onnx" in verdict["findings"][0]["message"]
    check("small.onnx", "--baseline", "v1", "--model-name", "large.onnx")


def test_a_label_given_with_the_build_is_a_baseline(check, server):
    model = server.upload(save_small_model("studio.onnx"))
    build = server.post(f"/models/{model['id']}/builds", json={"target": "cpu", "label": "v2/cpu"})
    ram = server.succeeded("builds", build["id"])["summary"]["arena_bytes"]
    assert check("studio.onnx", "--baseline", "v2")["findings"][0]["limit"] == ram


def test_weights_beside_the_model_go_with_it(check, s3, tmp_path):
    model = save_small_model("split.onnx")
    ram = check(model, "--label", "v3", budget='[cpu]\nram = "1M"')["builds"]["cpu"]["ram_bytes"]
    (tmp_path / "seeded.nnl").write_text("weights seed 1\ninput x: float32[1, 4]\noutput y = dense(x, 50)")
    for output in ("text.nnl", "folder.nnef"):
        edgesmith.convert("seeded.nnl", output)
    assert (tmp_path / "text.safetensors").exists()
    (tmp_path / "weights").mkdir()
    onnx.save(onnx.load(model), model, save_as_external_data=True, location="weights/w.bin", size_threshold=0)
    assert check(model, "--baseline", "v3")["findings"][0]["limit"] == ram
    for path in ("text.nnl", "folder.nnef/graph.nnef"):
        check(path, budget='[cpu]\nram = "1M"')

    # A file outside the model's folder is not sent, whatever the model says.
    (tmp_path / "inner").mkdir()
    shutil.copy(model, "inner")
    (tmp_path / "inner/weights").symlink_to(tmp_path / "weights")
    assert "missing" in check("inner/split.onnx", status=2)["error"]
    assert (tmp_path / model).read_bytes() in s3.objects.values()


def test_a_linked_class_folder_goes_with_its_data(check, tmp_path):
    for place, colour in (("images/a", "red"), ("elsewhere", "lime"), ("images/c", "blue")):
        (tmp_path / place).mkdir(parents=True)
        Image.new("RGB", (2, 2), colour).save(tmp_path / place / "0.png")
    (tmp_path / "images/b").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "colour.nnl").write_text("input x: float32[1, 2, 2, 3]\noutput y = x |> global_avg_pool()")
    verdict = check("colour.nnl", budget='[cpu]\ndata = "images"\ndata_options.scale = 1\naccuracy = 1')
    assert verdict["builds"]["cpu"]["samples"] == 3


def test_a_download_goes_on_where_it_broke_off(s3, tmp_path):
    storage, content = S3Storage(Settings(data=tmp_path, **s3.settings)), os.urandom(300_000)
    (tmp_path / "blob").write_bytes(content)
    storage.place("digest", tmp_path / "blob")
    s3.drop(6, share_sent=0.3)
    with storage.open("digest") as file:
        copy = io.BytesIO()
        shutil.copyfileobj(file, copy, 10_000)
    assert copy.getvalue() == content and not s3.drops


def test_a_job_outlasts_a_short_outage_and_a_long_one_is_no_verdict(check, s3):
    model = save_small_model("stored.onnx", (3, 4))
    np.savez("data.npz", x=np.ones((2, 3, 4), np.float32), y=[2, 2])
    budget = '[cpu]\ndata = "data.npz"\naccuracy = 0'
    s3.drop(4)  # all the tries of one download
    check(model, budget='[cpu]\nram = "1M"')
    s3.drop(1000, affects=lambda content: content.startswith(b"PK") and b"x.npy" in content)
    assert "S3 storage failed" in check(model, budget=budget, status=3)["error"]


def test_a_budgets_tokenizer_serves_a_local_check_and_a_servers(check, cli, tmp_path):
    model = recordings.word_classifier(tmp_path / "words").path
    recordings.save_tokenizer(tmp_path / "vocabulary")
    (tmp_path / "reviews.csv").write_text("body,label\ngood film,pos\nvery bad,neg\n")
    budget = (
        '[cpu]\naccuracy = 1\ndata = "reviews.csv"\ncalibration = "reviews.csv"\noptions = { quantize = "int8" }\n'
        'data_options = { columns = ["body"], tokenizer = "vocabulary/tokenizer.json" }'
    )
    assert check(model, budget=budget)["passed"]
    assert cli("check", model, "--budget", "budget.toml", "--json")["passed"]


def test_a_metric_is_held_to_its_labelled_baseline(check, tmp_path):
    save_regression(tmp_path)
    limits = '[cpu]\ndata = "data.npz"\nmetric = "rmse"\naccuracy = 0.02\n'
    check("model.onnx", "--label", "errors", budget=limits)
    verdict = check("model.onnx", "--baseline", "errors", budget=limits + "regression = { accuracy = 0 }")
    assert [finding["unit"] for finding in verdict["findings"]] == ["rmse", "rmse"]
    near = check("model.onnx", budget='[cpu]\ndata = "x.npy"\naccuracy = "99%"')
    assert near["builds"]["cpu"]["score"]["metric"] == "cosine"


def test_a_machine_is_saved_named_in_a_budget_and_read_back(check, cli, server, tmp_path):
    def hardware(*arguments, status=0):
        return cli("hardware", *arguments, "--server", server.url, "--json", status=status)

    file, save = tmp_path / "board.toml", ("save", "board.toml", "--target", "cpu")
    file.write_text('base = "portable"\ncache_bytes = 4096')
    assert hardware(*save)["version"] == 1
    file.write_text('base = "portable"\ncache_bytes = 8192')
    assert "already" in hardware(*save, status=2)["error"]
    assert hardware(*save, "--new-version")["version"] == 2
    assert [each["version"] for each in hardware("list")["machines"]] == [2, 1]

    model, budget = save_small_model("saved.onnx"), '[cpu]\nhardware = "board@1"\nram = "1M"'
    assert check(model, budget=budget)["builds"]["cpu"]["hardware"] == "board"
    (tmp_path / "first.json").write_text(json.dumps(hardware("show", "board@1")))
    assert read_hardware("first.json")["cache_bytes"] == 4096
    assert "no hardware" in cli("check", model, "--budget", "budget.toml", status=2)

    hardware("delete", "board@1")
    assert "no version 1" in check(model, budget=budget, status=2)["error"]
    hardware("delete", "board")
    assert hardware("list")["machines"] == []
