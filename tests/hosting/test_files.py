"""What can be checked of the compose file, the Dockerfile and the settings with no server."""

import re

import pytest

from edgesmith.errors import OptionError
from edgesmith_backend.settings import Settings
from edgesmith_workers.startup import read_settings
from edgesmith_workers.worker.main import known_queues
from tests.support.hosting import PASSWORDS, ROOT, compose_config, compose_services


@pytest.mark.parametrize("name", PASSWORDS)
def test_compose_has_no_default_password(name):
    done = compose_config(PASSWORDS | {name: ""})
    assert done.returncode != 0 and name in done.stderr


def test_only_the_api_is_published_and_nothing_runs_as_root():
    services = compose_services()
    published = [(name, port["host_ip"]) for name, each in services.items() for port in each.get("ports", [])]
    assert published == [("api", "127.0.0.1")]
    assert re.findall(r"^USER (.*)", (ROOT / "Dockerfile").read_text(), re.MULTILINE) == ["10001"]
    for name, service in services.items():
        assert "build" in service or service["user"] == name
        assert service["healthcheck"]["test"] and "container_name" not in service
        assert all(volume["type"] == "volume" and volume["source"] for volume in service.get("volumes", []))


def test_the_image_has_the_packages_that_the_tests_run_with():
    packages = re.search(r"RUN_PACKAGES := (.*)", (ROOT / "Makefile").read_text()).group(1)
    assert set(packages.split()) <= set((ROOT / "Dockerfile").read_text().rpartition("FROM")[2].split())


def test_every_setting_is_in_the_manual():
    manual = "".join(
        (ROOT / "docs" / page).read_text() for page in ("reference/service.md", "how-to/hosting.md")
    )
    assert [name for name in Settings.model_fields if f"EDGESMITH_{name.upper()}`" not in manual] == []


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("DATABASE_URL", "hush-hush", "EDGESMITH_DATABASE_URL: it is not a URL"),
        ("DATABASE_URL", "mysql://me:hush-hush@127.0.0.1/db", "must start with postgresql://"),
        ("BROKER_URL", "amqp://me:hush-hush@127.0.0.1", "must start with redis://"),
        ("S3_SECRET_KEY", "hush-hush", "needs EDGESMITH_S3_BUCKET and EDGESMITH_S3_ACCESS_KEY"),
        ("JOB_MEMORY_LIMIT", "lots", "EDGESMITH_JOB_MEMORY_LIMIT"),
    ],
)
def test_a_bad_setting_is_named_but_not_repeated(monkeypatch, name, value, message):
    monkeypatch.setenv(f"EDGESMITH_{name}", value)
    with pytest.raises(OptionError, match=message) as error:
        read_settings(None)
    assert value not in str(error.value)


def test_queues_are_read_as_people_type_them():
    assert known_queues(["CPU, dsp", "cpu"]) == ["cpu", "dsp"]
    with pytest.raises(OptionError, match=r'no queue "gpu"\. Choose from: general, cpu'):
        known_queues(["gpu"])
