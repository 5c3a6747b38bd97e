import csv
import shlex
from types import SimpleNamespace

import pytest

from edgesmith_backend.build_commands import cli_command
from edgesmith_cli.arguments import import_options
from edgesmith_cli.quantisation import _read_data_flags


@pytest.mark.parametrize(
    ("options", "flags"),
    [
        ({"scheduling": False}, "--no-scheduling"),
        ({"opencl_features": []}, "--opencl-features none"),
        ({"schedules": {"Dense": {"rows": 2}}}, "--tuning EARLIER"),
    ],
)
def test_opencl_options_become_the_flags_that_the_cli_has(options, flags):
    build = SimpleNamespace(target="opencl", options=options, calibration_name=None, validation_name=None)
    command = cli_command(build, SimpleNamespace(name="net.onnx"))
    assert command.endswith(f"edgesmith compile net.onnx --target opencl {flags} -o bundle")


def test_the_cli_reads_back_names_that_hold_commas_and_quotes():
    names = ["tench, Tinca tinca", '12" record', '"quoted"', " padded ", "it's", "two\nlines", "plain"]
    options = {"outputs": names, "data_options": {"classes": names, "columns": names}}
    build = SimpleNamespace(target="cpu", options=options, calibration_name=None, validation_name=None)
    words = shlex.split(cli_command(build, SimpleNamespace(name="net.onnx")))
    flags = dict(zip(words[3::2], words[4::2], strict=True))
    assert next(csv.reader([flags["--classes"]])) == names
    data = _read_data_flags(classes=flags["--classes"], columns=flags["--columns"])
    assert data.classes == data.columns == names
    assert import_options(None, None, None, [flags["--outputs"]], None, None, False)["outputs"] == names
