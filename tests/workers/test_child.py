from edgesmith.errors import ModelError
from edgesmith_workers import child
from edgesmith_workers.isolation import child_environment
from edgesmith_workers.orders import JobFolder, ModelOrder


def error_of(tmp_path, monkeypatch, make_error):
    def perform(order, _folder):
        raise make_error(order.model)

    folder = JobFolder(tmp_path)
    (folder.uploads / "1").mkdir(parents=True)
    folder.order.write_text(ModelOrder(model=folder.uploads / "1/net.onnx", options={}).model_dump_json())
    monkeypatch.setattr(child, "perform", perform)
    return child.attempt(folder).error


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
