"""The worker that `edgesmith serve` starts beside the API. It stops when its standard input closes."""

from edgesmith_workers.worker.main import run_embedded_worker

if __name__ == "__main__":
    run_embedded_worker()
