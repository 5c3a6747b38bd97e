"""What `compile`, `run` and `check` conclude."""

import pytest

import edgesmith
from edgesmith.errors import FidelityWarning
from edgesmith.report.quantisation import RaisedLayer
from edgesmith_cli.quantisation import print_quantisation
from tests.support.cancelling import save_cancelling

FAR = "The output is far from the float model's"


def test_a_far_output_is_no_plain_success(cli, tmp_path):
    (model, samples), bundle = save_cancelling(tmp_path), tmp_path / "bundle"
    compiled = cli("compile", model, "--quantize", "int8", "--calibration", samples, "-o", bundle)
    for text in (compiled, cli("run", bundle, "--repeat", 1)):
        limit, warning, change, gain = text.splitlines()[-4:]
        assert limit.startswith("What limits it: ") and warning.startswith(f"Warning: {FAR}")
        assert change.endswith("compile with --quantize auto") and gain.endswith("(estimated).")
    run = cli("run", bundle, "--repeat", 1, "--json")
    assert run["fidelity"]["verdict"] == "far" and "of the time" in run["advice"]["limit"]

    budget, summary = tmp_path / "budget.toml", tmp_path / "summary.md"
    budget.write_text('[cpu]\nram = "1M"\noptions.quantize = "int8"\ncalibration = "x.npy"\n')
    check = ("check", model, "--budget", budget, "--markdown", summary)
    assert cli(*check).endswith("meets its limit, with 1 warning.\n") and FAR in summary.read_text()
    budget.write_text(f"{budget.read_text()}near_float = true\n")
    _, missed = cli(*check, "--json", status=1)["findings"]
    assert missed["check"] == "near float" and FAR in missed["message"]


def test_run_lists_the_slowest_steps_unless_asked_for_all(cli, corpus, tmp_path):
    cli("compile", corpus / "models/tflite/kws_int8.tflite", "--target", "dsp", "-o", tmp_path)
    short, whole = cli("run", tmp_path), cli("run", tmp_path, "--steps")
    assert "The slowest 5 of" in short and "Roofline" not in short and len(short.splitlines()) < 22
    assert "Roofline" in whole and "--threads 4" in short and "--quantize" not in short


def test_the_summary_says_what_was_widened_and_names_each_source_node_once(tmp_path, capsys):
    model, samples = save_cancelling(tmp_path)
    print_quantisation(edgesmith.compile(model, quantize="auto", calibration=samples).report.quantisation)
    assert "Every layer stays float" in capsys.readouterr().out
    with pytest.warns(FidelityWarning):
        report = edgesmith.compile(model, quantize="int16", calibration=samples).report.quantisation
    layer = RaisedLayer(name="first", op="Conv", sources=["first"], dtype="int16", macs=1)
    print_quantisation(report.model_copy(update={"raised": [layer, layer]}))
    assert "of the MACs: first\n" in capsys.readouterr().out
