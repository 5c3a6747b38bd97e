import gc
import os
import signal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# The tests run one to a core, where a second BLAS thread only spins.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

# By default Python looks for cycles after every 700 new objects, which took 6% of the time that the tests spend in it.
gc.set_threshold(50_000)

# A shell starts a background job with Ctrl-C ignored, and the programs that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


# Their tests start servers, so they are few and slow. pytest-xdist gives each worker a half of the list, and an idle
# worker takes tests from the end of the other's. At the front, one worker starts each shared server, and the quick
# tests are left to even out the finish.
FIRST = ("packaging", "frontend", "hosting", "workers", "compatibility", "cli")


def pytest_collection_modifyitems(items):
    def rank(item):
        folder = item.path.relative_to(Path(__file__).parent).parts[0]
        return FIRST.index(folder) if folder in FIRST else len(FIRST)

    items.sort(key=rank)


def pytest_collection_finish():
    # Every full garbage collection would scan all that the tests import.
    gc.freeze()


@pytest.fixture(autouse=True)
def _no_advice_unless_asked(request, monkeypatch):
    """Pricing changes is a fifth of a small compile, and the compiler's tests make thousands."""
    folder = request.path.relative_to(Path(__file__).parent).parts[0]
    if folder in ("compilers", "test_differential.py") and not request.node.get_closest_marker("advised"):
        monkeypatch.setattr("edgesmith.advice.changes._ranked", lambda *_: [])


def _shared(name):
    shared = Path(os.environ.get("EDGESMITH_SHARED", Path(__file__).resolve().parents[2] / "shared"))
    if not (shared / name).is_dir():
        pytest.skip(f"no {name} in {shared}; set EDGESMITH_SHARED to the folder that holds it")
    return shared / name


@pytest.fixture(scope="session")
def corpus():
    """The folder of outside models and data: `corpus/` under EDGESMITH_SHARED."""
    return _shared("corpus")


@pytest.fixture(scope="session")
def cases():
    """The folder of small models that each showed a fault: `cases/` under EDGESMITH_SHARED."""
    return _shared("cases")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"A skip fails in CI: {report.longrepr}"
    return report
