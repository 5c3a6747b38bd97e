import subprocess
import sys

from edgesmith.errors import ModelError
from edgesmith_workers.child.main import run_task
from edgesmith_workers.isolation.launcher import child_environment
from edgesmith_workers.job_folder import JobFolder
from edgesmith_workers.messages import TaskMessage
from edgesmith_workers.tasks.model import inspect_model


def error_of(tmp_path, monkeypatch, make_error):
    def load(path):
        raise make_error(path)

    folder = JobFolder(tmp_path)
    (folder.uploads / "1").mkdir(parents=True)
    message = TaskMessage.of(
        inspect_model, folder.uploads / "1/net.onnx", {}, tmp_path / "graphs.json", tmp_path / "file.json"
    )
    folder.message.write_text(message.model_dump_json())
    monkeypatch.setattr("edgesmith.load", load)
    return run_task(folder).error


def test_the_fork_server_preloads_the_tasks_but_no_part_of_the_service():
    program = "import sys, edgesmith_workers.child.__main__ as main; main.preload(); print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", program], text=True).split())
    assert inspect_model.__module__ in loaded
    assert not loaded & {"celery", "edgesmith_backend", "sqlalchemy"}


def test_a_message_names_the_users_file_and_not_the_servers_folder(tmp_path, monkeypatch):
    assert error_of(tmp_path, monkeypatch, lambda path: ModelError(f"{path}: bad.")) == "net.onnx: bad."


def test_an_internal_fault_goes_to_the_log_and_not_to_the_user(tmp_path, monkeypatch, capsys):
    message = error_of(tmp_path, monkeypatch, lambda _: KeyError("inner detail"))
    assert "internal fault (KeyError)" in message and "inner detail" not in message
    assert "inner detail" in capsys.readouterr().err


def test_a_child_gets_the_shared_cache_but_no_credentials(monkeypatch):
    for name in ("TOKEN", "DATABASE_URL", "BROKER_URL"):
        monkeypatch.setenv(f"EDGESMITH_{name}", "hush-hush")
    monkeypatch.setenv("PGPASSWORD", "hush-hush")
    monkeypatch.setenv("EDGESMITH_CACHE", "cache")
    environment = child_environment()
    assert "hush-hush" not in environment.values()
    assert environment["EDGESMITH_CACHE"] == "cache"
