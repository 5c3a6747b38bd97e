"""Every command replaces only what Edgesmith wrote and the user has not changed."""

import errno
import json
import os
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest

import edgesmith
from edgesmith.bundle.manifest import read_manifest
from edgesmith.digests import digest_of
from edgesmith.errors import BundleError, OptionError
from edgesmith.formats import onnx_export
from edgesmith.targets.tta.core.build import build_machine
from edgesmith.targets.tta.hardware import PRESETS
from edgesmith.targets.tta.machine import write_adf

FORMS = {
    "out.onnx": "out.onnx",
    "out.nnl": "out.safetensors",
    "out.nnef": "out.nnef/graph.nnef",
    "out.nnef.tgz": "out.nnef.tgz",
    "out.zip": "out.zip",
}


@pytest.fixture(autouse=True)
def models(tmp_path, monkeypatch):
    """Two models with different weights, in the working folder."""
    monkeypatch.chdir(tmp_path)
    for rows, name in enumerate("ab", 1):
        Path(f"{name}.nnl").write_text(
            f"weights seed {rows}\ninput x: float32[{rows}, 4]\noutput y = dense(x, 50)"
        )
        edgesmith.convert(f"{name}.nnl", f"{name}.onnx")
        plain = onnx.load(f"{name}.onnx")
        del plain.metadata_props[:]
        onnx.save(plain, f"{name}.onnx")


@pytest.fixture
def refused(cli):
    """Runs a command that must refuse, offer --force and touch nothing."""

    def contents():
        return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}

    def call(*arguments):
        before = contents()
        said = cli(*arguments, status=2)
        assert "--force" in said and contents() == before
        return said

    return call


def edit(path):
    with Path(path).open("ab") as file:
        file.write(b"\n")


@pytest.mark.parametrize(("output", "part"), FORMS.items())
def test_a_conversion_replaces_its_own_output_until_that_is_changed(cli, refused, output, part):
    for model in ("a.onnx", "b.onnx"):
        cli("convert", model, "-o", output)
    assert edgesmith.inspect(output).inputs[0].shape == [2, 4]
    edit(part)
    assert f"{Path(part).name}, changed" in refused("convert", "a.onnx", "-o", output)
    cli("convert", "a.onnx", "-o", output, "--force")
    assert edgesmith.inspect(output).inputs[0].shape == [1, 4]


@pytest.mark.parametrize(("output", "part"), [*FORMS.items(), ("out.nnef", "out.nnef/own/recording.dat")])
def test_a_conversion_leaves_the_users_file(refused, output, part):
    Path(part).parent.mkdir(parents=True, exist_ok=True)
    Path(part).write_text("mine")
    refused("convert", "a.onnx", "-o", output)


def test_force_deletes_nothing_else_from_an_nnef_folder(cli, refused):
    cli("convert", "a.onnx", "-o", "out.nnef")
    Path("out.nnef/logs").mkdir()
    own = [Path("out.nnef/recording.dat"), Path("out.nnef/logs/first.dat")]
    for path in own:
        path.write_text("mine")
    refused("convert", "b.onnx", "-o", "out.nnef")
    edgesmith.convert("b.onnx", "out.nnef", force=True)
    assert [path.read_text() for path in own] == ["mine", "mine"]


def test_a_conversion_never_replaces_its_source_though_we_wrote_it(cli, refused):
    for output in FORMS:
        cli("convert", "a.onnx", "-o", output)
        assert "this command reads" in refused("convert", output, "-o", output)
    Path("link.onnx").symlink_to("out.onnx")
    refused("convert", "out.onnx", "-o", "link.onnx")
    shutil.copy("out.nnl", "copy.nnl")
    assert "out.safetensors, which this command reads" in refused("convert", "copy.nnl", "-o", "out.nnl")
    with pytest.raises(OptionError, match="--force"):
        edgesmith.convert(edgesmith.load("out.onnx"), "out.onnx")

    cli("convert", "b.onnx", "-o", "copy.nnl")
    assert edgesmith.inspect("out.nnl").inputs[0].shape == [1, 4]


def test_external_data_follows_the_same_rule(refused, monkeypatch):
    monkeypatch.setattr(onnx_export, "MAX_EMBEDDED_BYTES", 0)
    monkeypatch.setattr(onnx_export, "_ALWAYS_EMBEDDED_BYTES", 0)
    for model in ("a.onnx", "b.onnx"):
        edgesmith.convert(model, "out.onnx")
    onnx.checker.check_model("out.onnx", full_check=True)
    Path("own.onnx.data").write_text("mine")
    refused("convert", "a.onnx", "-o", "own.onnx")
    edited = onnx.load("out.onnx", load_external_data=False)
    edited.doc_string = "mine"
    onnx.save(edited, "out.onnx")
    refused("convert", "a.onnx", "-o", "out.onnx")


def test_compiling_again_keeps_edits_links_and_what_make_left(cli, refused):
    compile_b = ["compile", "b.onnx", "-o", "build", "--name", "net"]
    cli("compile", "a.onnx", "-o", "build", "--name", "net")
    Path("build/net_net.o").write_text("object")
    os.link("build/net_net.c", "kept.c")
    kept = Path("kept.c").read_bytes()
    cli(*compile_b)
    assert Path("kept.c").read_bytes() == kept != Path("build/net_net.c").read_bytes()

    edit("build/example.c")
    assert "example.c, changed" in refused(*compile_b)
    refused("rebuild", "build", "b.onnx", "-o", "build")
    edgesmith.Bundle.load("build").save("copy")
    with pytest.raises(BundleError, match=r"example\.c"):
        edgesmith.compile("a.onnx", name="net").save("copy")
    cli("rebuild", "build", "b.onnx", "-o", "build", "--force")

    Path("build/net_net.c").unlink()
    Path("build/net_net.c").symlink_to("../kept.c")
    refused(*compile_b)
    cli(*compile_b, "--force")
    assert (Path("kept.c").read_bytes(), Path("build/net_net.o").read_text()) == (kept, "object")


def test_a_bundle_whose_report_lacks_later_fields_is_still_ours():
    edgesmith.compile("a.onnx").save("old")
    report, manifest = (
        json.loads(Path("old", name).read_text()) for name in ("report.json", "manifest.json")
    )
    del report["opencl"]
    Path("old/report.json").write_text(f"{json.dumps(report, indent=1)}\n")
    manifest["files"]["report.json"] = digest_of(Path("old/report.json"))
    Path("old/manifest.json").write_text(json.dumps(manifest))
    edgesmith.Bundle.load("old").save("copy")
    assert digest_of(Path("copy")) == digest_of(Path("old"))
    edgesmith.compile("b.onnx").save("copy")
    assert read_manifest(Path("copy/manifest.json").read_text(), "").model_name == "b.onnx"


def test_a_failure_half_way_leaves_the_earlier_bundle(monkeypatch):
    edgesmith.compile("a.onnx").save("build")
    before, later, works = digest_of(Path("build")), edgesmith.compile("b.onnx"), Path.replace

    def fails_for_the_report(path, place):
        if path.parts[-2:] == ("new", "report.json"):
            raise OSError(errno.EIO, "Input/output error")
        return works(path, place)

    monkeypatch.setattr(Path, "replace", fails_for_the_report)
    for folder in ("build", "new/folder"):
        with pytest.raises(BundleError, match="cannot be written"):
            later.save(folder)
    assert digest_of(Path("build")) == before and not Path("new").exists()


def test_a_run_replaces_only_an_earlier_runs_output(cli, refused):
    cli("compile", "a.onnx", "-o", "build")
    np.savez("in.npz", x=np.ones((1, 4), np.float32))
    refused("run", "build", "--input", "in.npz", "--output", "in.npz")
    refused("run", "build", "--output", "in.npz")
    cli("run", "build", "--output", "out.npz")
    cli("run", "build", "--input", "in.npz", "--output", "out.npz")
    assert (np.load("out.npz")["y"] == edgesmith.Bundle.load("build").run(dict(np.load("in.npz")))["y"]).all()
    Path("same.nnl").write_text("input x: float32[1, 50]\noutput y = relu(x)")
    cli("compile", "same.nnl", "-o", "build")
    refused("run", "build", "--input", "out.npz", "--output", "out.npz")


def test_a_checks_reports_replace_only_earlier_ones(cli, refused, monkeypatch):
    Path("budget.toml").write_text('["a|b"]\ntarget = "cpu"\nram = 1\nflash = "1M"\nregression = { ram = 0 }')
    check = ["check", "a.onnx", "--budget", "budget.toml"]
    for flag in ("--junit", "--markdown", "--save-baseline"):
        refused(*check, flag, "budget.toml")
    for _again in range(2):
        cli(*check, "--junit", "j.xml", "--markdown", "s.md", "--save-baseline", "b.json", status=1)
    with Path("s.md").open("a") as file:
        file.write("My remark.\n")
    refused(*check, "--markdown", "s.md")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "s.md")
    cli(*check, "--markdown", "s.md", status=1)
    assert "My remark.\n### a.onnx misses" in Path("s.md").read_text()
    cli(*check, "--markdown", os.devnull, status=1)


def test_the_tta_tools_replace_only_their_own_files(cli, refused):
    Path("m.adf").write_text(write_adf(build_machine(PRESETS["tta16"])))
    for instructions in (1, 2):
        Path("p.tceasm").write_text("CODE;\n" + ". . . ;\n" * instructions)
        cli("tta", "assemble", "m.adf", "p.tceasm", "-o", "out")
    refused("tta", "assemble", "m.adf", "out/program.lst", "-o", "out")
    edit("out/encoding.json")
    refused("tta", "assemble", "m.adf", "p.tceasm", "-o", "out")
    refused("tta", "simulate", "m.adf", "p.tceasm", "--trace", "a.onnx")
