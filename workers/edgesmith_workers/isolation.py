"""What a job's child process is given."""

import os
import sys

from edgesmith_backend.settings import ENV_PREFIX, Settings
from edgesmith_workers.supervise import Nursery

# What Python, the toolchains and the devices' drivers read. Any other variable might hold a credential.
_NAMES = ("PATH", "HOME", "LANG", "TZ", "LD_LIBRARY_PATH")
_PREFIXES = (
    ENV_PREFIX, "LC_", "XDG_", "PYTHON", "OMP_", "OPENBLAS_", "ZIG_", "QEMU_",
    "OCL_", "POCL_", "RUSTICL_", "CUDA_", "NVIDIA_", "ANDROID_", "ADB_",
)  # fmt: skip


def child_environment() -> dict[str, str]:
    settings = {f"{ENV_PREFIX}{name}".upper() for name in Settings.model_fields}
    return {
        name: value
        for name, value in os.environ.items()
        if (name in _NAMES or name.startswith(_PREFIXES)) and name.upper() not in settings
    }


def job_nursery() -> Nursery:
    # -P keeps the current folder off the import path.
    return Nursery([sys.executable, "-P", "-m", "edgesmith_workers.child"], child_environment())
