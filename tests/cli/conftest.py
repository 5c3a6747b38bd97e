import json

import pytest

from edgesmith_cli.main import main


@pytest.fixture
def cli(capsys):
    def call(*arguments, status=0):
        with pytest.raises(SystemExit) as ending:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        assert ending.value.code == status, out + err
        return json.loads(out) if "--json" in arguments else out + err

    return call
