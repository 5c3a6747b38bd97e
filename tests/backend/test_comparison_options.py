"""One set of options for candidates whose hardware can use only some of them."""

import pytest

from tests.backend.calls import created, upload

CANDIDATES = [
    {"target": "cpu"},
    {"target": "cpu", "hardware": "cortex-m4"},
    {"target": "dsp"},
    {"target": "nnapi"},
    {"target": "tta"},
    {"target": "opencl"},
]


def compare(api, options, candidates):
    body = {"options": options, "candidates": candidates}
    return created(api.post(f"/models/{upload(api)}/comparisons", json=body))["rows"]


@pytest.mark.parametrize(
    ("option", "value", "takers"),
    [
        ("threads", 2, [0, 2]),
        ("tune", 1, [0, 5]),
        ("tuning", {"conv": 1}, [0, 1, 2, 3, 4]),
        ("pins", {"conv": "tta"}, [4]),
        ("pins", {"conv": "CPU"}, [0, 1, 3, 4]),
    ],
)
def test_an_option_goes_to_the_rows_that_can_use_it(api, option, value, takers):
    rows = compare(api, {option: value, "name": "net"}, CANDIDATES)
    for position, row in enumerate(rows):
        options = api.get(f"/builds/{row['build_id']}").json()["options"]
        assert (options.get(option), options["name"]) == (value if position in takers else None, "net")
        assert (row["threads"], row["tuned"]) == (
            options.get("threads", 1),
            option in ("tune", "tuning") and position in takers,
        )


def test_an_option_that_no_row_can_use_is_not_dropped(api):
    assert [row["threads"] for row in compare(api, {"threads": 2}, CANDIDATES[3:])] == [2, 2, 2]
