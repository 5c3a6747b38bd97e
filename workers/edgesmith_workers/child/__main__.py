"""`python -m edgesmith_workers.child` is the fork server. Each request names a job's folder."""

import gc
import sys

from edgesmith_workers.child.forkserver import serve
from edgesmith_workers.child.main import run_child
from edgesmith_workers.child.preload import preload, preload_templates

if __name__ == "__main__":
    gc.disable()  # what is loaded here stays
    preload()
    if "--templates" in sys.argv:
        preload_templates()
    gc.enable()
    serve(run_child)
