"""Try it for a decoder, and through it the API and the worker's sandbox."""

import json
import re
import shutil

import pytest
import soundfile
from playwright.sync_api import expect

import edgesmith
from tests.frontend.steps import add_model, audit, button, choose_file, group, open_new_project, region, shown
from tests.support import encoder_decoders, toy_decoder
from tests.support.toy_decoder import ANSWER, END


def build_of(page, server, path, **options):
    project = open_new_project(page, server)
    model = server.upload(path, project_id=project, options=json.dumps(options))["id"]
    return server.post(f"/models/{model}/builds", json={"target": "cpu"})["id"]


def test_a_decoder_is_imported_as_suggested_and_answers_a_prompt(page, server, tmp_path):
    open_new_project(page, server)
    add_model(page, toy_decoder.save_zip(tmp_path))
    expect(group(page, "past_sequence_length").get_by_label("Size")).to_have_value("0..511")
    group(page, "sequence_length").get_by_label("Size").fill("1 .. 4")
    button(page, "Import again").click()
    expect(button(page, "Import again")).to_have_count(0)
    build = server.post(f"/models/{shown(page, server, 'models')['id']}/builds", json={"target": "cpu"})["id"]
    page.goto(f"/builds/{build}/try")
    page.get_by_role("textbox", name="Prompt").fill("Hello")
    page.get_by_label("System message").fill("S")
    button(page, "Generate").click()
    answer = region(page, "Answer")
    expect(answer.locator("dd")).to_have_text(["Hello", ANSWER])
    expect(group(page, "Generating")).to_contain_text("tokens a second")
    audit(page)

    job = server.succeeded("generations", page.url.rpartition("=")[2])
    events = server.client.get(f"/jobs/{job['id']}/events").text
    assert f"event: output\ndata: {json.dumps(job['output'])}" in events

    path = f"/builds/{build}/generations"
    for body in ({}, {"prompt": ""}, {"prompt": "a", "tokens": [1]}, {"tokens": [1], "top_p": 2}):
        assert server.client.post(path, json=body).status_code == 422


@pytest.mark.long
def test_an_answer_can_be_followed_up(page, server, tmp_path):
    build = build_of(page, server, toy_decoder.save_zip(tmp_path), **toy_decoder.ranged(4, 99))
    page.goto(f"/builds/{build}/try")
    page.get_by_role("textbox", name="Prompt").fill("Hello")
    button(page, "Generate").click()
    answer = region(page, "Answer")
    page.get_by_role("textbox", name="Prompt").fill("More")
    page.get_by_label("Most new tokens").fill("3")
    button(page, "Send as a reply").click()
    expect(answer.locator("dd")).to_have_text(["Hello", ANSWER, "More", "Hé"])
    job = server.succeeded("generations", page.url.rpartition("=")[2])
    assert job["report"]["prompt_tokens"].count(END) == 3
    path = f"/builds/{build}/generations"
    failed = server.wait("generations", server.post(path, json={"tokens": [999]})["id"])
    assert "outside the model's vocabulary" in failed["error"]


@pytest.mark.long
def test_text_shows_as_it_grows_and_stays_when_stopped(page, server, cases):
    model = cases / "sequence/llama.onnx"
    build = build_of(page, server, model, **toy_decoder.ranged(4, 30_000))
    page.goto(f"/builds/{build}/try")
    page.get_by_role("textbox", name="Prompt").fill("5, 77, 300")
    button(page, "Generate").click()
    answer = region(page, "Answer")
    button(answer, "Stop").click()
    expect(answer).to_contain_text("Stopped")
    first = toy_decoder.greedy_tokens(model, [5, 77, 300], 1)[0]
    expect(answer.locator("dd").last).to_contain_text(str(first))


@pytest.mark.long
def test_a_recording_comes_from_a_file_or_the_microphone(page, server, tmp_path):
    encoder_decoders.write_model(tmp_path / "speech")
    build = build_of(page, server, shutil.make_archive(tmp_path / "speech", "zip", tmp_path / "speech"))
    soundfile.write(tmp_path / "chirp.flac", encoder_decoders.chirp(1), encoder_decoders.RATE)
    page.goto(f"/builds/{build}/try")
    page.get_by_label("Language").select_option(label="German")
    choose_file(page, tmp_path / "chirp.flac")
    expected = edgesmith.compile(tmp_path / "speech").generate(audio=tmp_path / "chirp.flac", language="de")
    said = region(page, "Transcript").locator("dd")
    expect(said).to_have_text(["chirp.flac", expected.text])
    expect(group(page, "Time")).to_contain_text("for 1 s of German")
    audit(page)

    button(page, "Record").click()
    expect(page.get_by_text(re.compile(r"Recording, 0:0[2-9]"))).to_be_visible()
    button(page, "Stop and send").click()
    expect(said.first).to_have_text("microphone.wav")
    assert server.succeeded("generations", page.url.rpartition("=")[2])["report"]["audio_seconds"] > 1
