from types import SimpleNamespace

import pytest

from edgesmith_backend.build_commands import cli_command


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
