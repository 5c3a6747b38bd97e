import json

import pytest

from edgesmith.errors import OptionError
from edgesmith.exploration import SweepRequest, pareto_front
from edgesmith.targets.sweep import SweepPoint
from edgesmith_cli.main import main


def test_the_command_gives_the_front_and_the_reasons(corpus, capsys):
    model = str(corpus / "models/tflite/kws_int8.tflite")
    with pytest.raises(SystemExit) as ending:
        main(["explore", model, "--vary", "lanes=16, 64", "--vary", "Weight-Bytes=32;112K", "--json"])
    assert ending.value.code == 0
    report = json.loads(capsys.readouterr().out)
    small, narrow, _, wide = report["points"]
    assert "weight_bytes = 64 is the least" in small["error"] and not small["on_front"]
    assert 3 * wide["cycles"] < narrow["cycles"] < 4 * wide["cycles"]
    assert report["front"] == [3, 1]


def test_the_front_drops_what_is_beaten_or_leaves_more_to_the_host():
    figures = [(100, 64, 10, 1), (100, 64, 20, 1), (300, 16, 10, 1), (90, 64, 30, 1), (5, 16, 10, 0.5)]
    points = [
        SweepPoint(changes={}, cycles=cycles, lanes=lanes, memory_bytes=memory, offloaded_share=share)
        for cycles, lanes, memory, share in figures
    ]
    assert pareto_front(points, ["cycles", "lanes", "memory_bytes"]) == [3, 0, 2]


@pytest.mark.parametrize(
    ("vary", "cause"),
    [
        ({"colour": [1]}, "cannot be swept"),
        ({"lanes": list(range(1, 21)), "buses": list(range(1, 17))}, "320 machines"),
    ],
)
def test_bad_requests(vary, cause):
    with pytest.raises(OptionError, match=cause):
        SweepRequest.parse({"vary": vary})
