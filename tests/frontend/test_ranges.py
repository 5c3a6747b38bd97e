"""A ranged model in the studio: its build's page, a run on texts, and a trial."""

import json
import zipfile

import pytest
from playwright.sync_api import expect

from tests.frontend.steps import audit, open_new_project, region
from tests.support import ranged_nets
from tests.support.onnx_net import Net
from tests.support.recordings import save_tokenizer


@pytest.mark.long
def test_a_build_shows_time_against_length_and_runs_texts(page, server, tmp_path):
    ranged_nets.encoder(net := Net(tmp_path))
    net.load(dims={"tokens": 2})
    with zipfile.ZipFile(archive := tmp_path / "encoder.zip", "w") as written:
        for file in (net.path, save_tokenizer(tmp_path)):
            written.write(file, file.name)
    project, options = open_new_project(page, server), json.dumps({"dims": {"tokens": "1..64"}})
    model = server.upload(archive, project_id=project, options=options)["id"]
    build = server.post(f"/models/{model}/builds", json={"target": "cpu"})["id"]

    (texts := tmp_path / "texts.csv").write_text("text,label\ngood film,0\nvery very bad film,1\nbad,2\n")
    dataset = server.upload(texts, "datasets", project_id=project)["id"]
    run = server.succeeded("runs", server.post(f"/builds/{build}/runs", json={"dataset_id": dataset})["id"])
    assert (run["report"]["sizes"], run["report"]["samples"]) == ({"tokens": 4}, 3)
    trial = server.post(f"/builds/{build}/trials", files={"file": ("sample.txt", b"very good")})
    assert server.succeeded("trials", trial["id"])["report"]["largest_difference"] < 1e-4

    page.goto(f"/builds/{build}")
    card = region(page, "Time against tokens").first
    expect(card.get_by_role("row")).to_have_count(8)
    expect(card).to_contain_text("estimated")
    audit(page)
