"""`edgesmith doctor --opencl`: the self-test of a device."""

import typer

from edgesmith.console import print_json, print_table, say


def run_self_test(device: str | None, as_json: bool) -> None:
    """Try an OpenCL device's 2.0 features, native and lowered."""
    # `edgesmith --help` imports this module, and should not wait for the compiler.
    from edgesmith.targets.opencl.samples import self_test

    result = self_test(device)
    if as_json:
        print_json(result)
    else:
        say(f"{result.device} ({result.platform}, driver {result.driver})")
        rows = ([each.name, each.feature, each.native, each.lowered] for each in result.samples)
        print_table(["Sample", "Feature", "Native", "Lowered to 1.2"], rows)
        for sample in result.samples:
            for error in sample.errors:
                say(f"{sample.name} failed, {error}")
    if not result.passed:
        raise typer.Exit(1)
