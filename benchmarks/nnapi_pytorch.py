"""PyTorch's own NNAPI client runs a float and a quantised CNN on the emulator, and must get PyTorch's answers.

python -m benchmarks.nnapi_pytorch [PYTHON]

PYTHON is an interpreter that has torch, by default this one. It does not need Edgesmith.
"""

import os
import subprocess
import sys


def network(nn):
    return nn.Sequential(
        nn.Conv2d(3, 16, 3, stride=2, padding=1),
        nn.ReLU(),
        nn.Conv2d(16, 16, 3, padding=1, groups=16),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Conv2d(16, 32, 1),
        nn.AdaptiveAvgPool2d((1, 1)),
        nn.Flatten(),
        nn.Linear(32, 10),
    ).eval()


def quantised(torch, model, x):
    tools = torch.ao.quantization
    torch.backends.quantized.engine = "qnnpack"
    whole = torch.nn.Sequential(tools.QuantStub(), model).eval()
    whole.qconfig = tools.get_default_qconfig("qnnpack")
    observed = tools.prepare(whole)
    observed(x)
    quantise, inner = tools.convert(observed)
    return inner, quantise(x)


def client():
    import torch
    from torch.backends._nnapi.prepare import convert_model_to_nnapi

    def through_nnapi(model, x):
        return convert_model_to_nnapi(torch.jit.trace(model, x), x)(x), model(x)

    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    model, x = network(torch.nn), torch.randn(1, 3, 32, 32)
    actual, expected = through_nnapi(model, x)
    error = float((actual - expected).abs().max() / expected.abs().max())
    actual, expected = through_nnapi(*quantised(torch, model, x))
    steps = int((actual.int_repr().int() - expected.int_repr().int()).abs().max())
    print(
        f"PyTorch {torch.__version__}: float32 is within {error:.0e} of the range; uint8, within {steps} steps."
    )
    return 0 if error <= 1e-5 and steps <= 1 else 1


def main():
    """The loader reads LD_LIBRARY_PATH when a process starts, so the client is a process of its own."""
    from edgesmith.targets import get_target
    from edgesmith.targets.nnapi import emulation

    python = sys.argv[1] if sys.argv[1:] else sys.executable
    command = [python, "-I", "-W", "ignore", __file__, "--client"]
    return max(
        abs(
            subprocess.call(
                command, env=os.environ | emulation.environment(get_target("nnapi").emulator(), level)
            )
        )
        for level in (29, 30)
    )


if __name__ == "__main__":
    sys.exit(client() if sys.argv[1:] == ["--client"] else main())
