"""`python -m edgesmith_workers.child` is the fork server. Each request names a job's folder."""

from edgesmith_workers.child.forkserver import serve
from edgesmith_workers.child.main import run_child
from edgesmith_workers.child.preload import preload

if __name__ == "__main__":
    preload()
    serve(run_child)
