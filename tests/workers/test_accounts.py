import pytest
from argon2 import extract_parameters, profiles
from typer.testing import CliRunner

from edgesmith.errors import OptionError
from edgesmith_backend.access import passwords
from edgesmith_cli.users import app
from tests.support.service import open_services


def test_users_are_added_and_given_passwords_on_the_servers_machine(tmp_path):
    def users(*arguments, password=""):
        done = CliRunner().invoke(
            app, [*arguments, "--data", str(tmp_path)], f"{password}\r\n", catch_exceptions=False
        )
        return done.output

    assert "Added ada" in users("add", "Ada", "--admin", password="the first password")
    with pytest.raises(OptionError, match="at least 10 characters"):
        users("password", "ada", password="short")
    users("password", "ada", password="the second password")
    assert users("list").split()[3:] == ["ada", "yes", "yes", "admin", "yes", "no"]
    with open_services(tmp_path) as services, services.sessions() as session:
        user = passwords.check(session, "ada", "the second password", "here")
        assert extract_parameters(user.password_hash) == profiles.RFC_9106_LOW_MEMORY
