"""Runs every speed benchmark that needs no GPU, one after another.

pip install -e '.[benchmark]' && python -m benchmarks
"""

import subprocess
import sys

NAMES = (
    "cpu_speed", "cpu_budgets", "vectors", "svm", "dsp_packets", "dsp_loadable", "partitioning", "nnapi_models",
    "tta_models", "tta_simulator", "opencl_tinygrad", "interfaces", "studio_graph", "service_load",
    "microcontroller_tables", "streaming", "selection", "front_ends", "recurrent", "forests", "advice",
    "fit_search", "speech", "ranges",
)  # fmt: skip

for name in NAMES:
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
