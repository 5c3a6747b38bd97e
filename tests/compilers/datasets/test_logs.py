"""Sensor logs, against NumPy's sliding windows."""

import itertools
import tracemalloc

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import edgesmith
from edgesmith.errors import DataError
from tests.support.onnx_net import Net
from tests.support.recordings import axis_classifier, axis_log, fitted, taking, zipped

XYZ = ["ax", "ay", "az"]
VALUES = np.random.default_rng(0).normal(size=(60, 3)).round(4).astype(np.float32)
LABELS = ["walk"] * 20 + ["idle"] * 5 + ["run"] * 17 + ["walk"] * 18


def log(folder, header="t,ax,ay,az,label", row="{at},{x},{y},{z},{label}", name="log.csv", rows=range(60)):
    lines = [
        row.format(at=at, **dict(zip("xyz", map(str, VALUES[at]), strict=True)), label=LABELS[at])
        for at in rows
    ]
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text("\n".join([header, *lines]) + "\n")
    return folder / name


def windows(hop=8):
    """[window, channel, step], and the labels."""
    found = [
        (window, label)
        for label, rows in itertools.groupby(range(60), LABELS.__getitem__)
        if len(block := VALUES[list(rows)]) >= 8
        for window in sliding_window_view(block, 8, axis=0)[::hop]
    ]
    return np.array([window for window, _ in found]), [label for _, label in found]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return axis_classifier(tmp_path_factory.mktemp("axes"))


@pytest.mark.parametrize("hop", [None, 1, 3, 11])
def test_no_window_crosses_a_change_of_label(tmp_path, model, hop):
    samples, (wanted, labels) = fitted(model, log(tmp_path), columns=XYZ, hop=hop), windows(hop or 8)
    np.testing.assert_array_equal(samples.stacked()["x0"][:, 0], wanted)
    assert [samples.classes[at] for at in samples.labels] == labels
    assert "left out: 1, such as the stretch from line 22" in samples.notes[0]


@pytest.mark.parametrize(
    ("shape", "layout", "is_last"),
    [
        ((1, 8, 3), None, True),
        ((1, 3, 8), None, False),
        ((1, 8, 3, 1), None, True),
        ((1, 3, 1, 8), None, False),
        ((2, 8, 3), None, True),
        ((1, 24), "nhwc", True),
        ((1, 24), "nchw", False),
    ],
)
def test_windows_take_the_models_layout_and_a_mean_for_each_channel(tmp_path, shape, layout, is_last):
    options = {"columns": ["az", "ax", "3"], "layout": layout, "mean": [1, 2, 3]}
    found = fitted(taking(tmp_path, *shape), log(tmp_path), **options).stacked()["x"]
    wanted = windows()[0][:, [2, 0, 1]] - np.float32([[1], [2], [3]])
    assert found.shape[1:] == shape
    np.testing.assert_allclose(
        found.ravel(), (wanted.transpose(0, 2, 1) if is_last else wanted).ravel(), atol=1e-6
    )


def test_several_inputs_take_the_columns_in_turn(tmp_path):
    net = Net(tmp_path)
    net.out("Concat", net.input(1, 2, 8), net.input(1, 1, 8), axis=1)
    found = fitted(net.load(), log(tmp_path), columns=XYZ).stacked()
    np.testing.assert_array_equal(np.concatenate([found["x0"], found["x1"]], axis=2)[:, 0], windows()[0])


def test_columns_also_choose_the_features_of_a_table(tmp_path):
    found = fitted(taking(tmp_path, 1, 2), log(tmp_path), columns=["az", "ax"])
    np.testing.assert_array_equal(found.stacked()["x"][:, 0], VALUES[:, [2, 0]])


@pytest.mark.parametrize("columns", [XYZ, []])
@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("time,ax,ay,az,label\ns,g,g,g,", "{at},{x},{y},{z},{label}"),
        ("time,ax,ay,az,label\n[ms],[m/s²],[m/s²],[m/s²],-", "{at},{x},{y},{z},{label}"),
        ("time,ax,ay,az,label\n-,-,-,-,", "{at},{x},{y},{z},{label}"),
        ("Time (s);AX (g);AY (g);AZ (g);Label", "{at};{x};{y};{z};{label}"),
        ("when,ax,ay,az,label", "2024-05-01 10:00:{at:02},{x},{y},{z},{label}"),
        ("time,ax,ay,az,label,remark", "2024-05-01 10:00:{at:06.3f},{x},{y},{z},{label},"),
        ("t,ax,ay,az,label,remark,\ns,g,g,g,,,", "{at},{x},{y},{z},{label},,"),
        ("by,Ann,in,the,upper,lab\nt,ax,ay,az,label,", "{at},{x},{y},{z},{label},"),
        ("timestamp_ms,ax,ay,az,label,remark", "{at},{x},{y},{z},{label},"),
        ("t,ax,ay,az,label,remark\ns,g,g,g,,", '{at},{x},{y},{z},{label},"strap, loose"'),
        ("Logger 7\n\nlabel,note,ax,ay,az", "{label},,{x},{y},{z}"),
    ],
)
def test_units_time_stamps_and_remarks_are_passed_over(tmp_path, model, header, row, columns):
    found = fitted(model, log(tmp_path, header, row), columns=columns)
    np.testing.assert_array_equal(found.stacked()["x0"][:, 0], windows()[0])
    assert found.classes == ("idle", "run", "walk")


def test_a_remark_may_stand_on_one_row_alone(tmp_path, model):
    path = log(tmp_path, "t,ax,ay,az,label,remark")
    path.write_text(path.read_text().removesuffix("\n") + ",dropped, then picked up\n")
    assert fitted(model, path, columns=XYZ).count == 6


@pytest.mark.parametrize("pack", [lambda folder: folder, zipped])
def test_a_file_for_each_recording_in_class_folders(tmp_path, model, pack):
    folder = tmp_path / "set"
    log(folder, "t,ax,ay,az", "{at},{x},{y},{z}", "b/1.csv", range(8, 27))
    log(folder, "az,ay,ax,t", "{z},{y},{x},{at}", "a/1.csv", range(9))
    log(folder, "t,ax,ay,az", "{at},{x},{y},{z}", "c/1.csv", range(8))
    (folder / "about.txt").write_text("Recorded in May.")
    samples = fitted(model, pack(folder), columns=XYZ)
    wanted = [VALUES[at : at + 8].T for at in (0, 8, 16, 0)]
    np.testing.assert_array_equal(samples.stacked()["x0"][:, 0], wanted)
    assert (samples.labels.tolist(), samples.classes) == ([0, 1, 1, 2], ("a", "b", "c"))


def test_a_short_recording_is_named_or_padded(tmp_path, model):
    for name, rows in (("a/long.csv", 8), ("b/brief.csv", 5)):
        log(tmp_path / "set", "ax,ay,az", "{x},{y},{z}", name, range(rows))
    with pytest.raises(
        DataError, match=r'^set: "b/brief.csv" is too short: it has 5 rows, and the model takes 8'
    ):
        fitted(model, tmp_path / "set")
    padded = fitted(model, tmp_path / "set", pad=True).load(1)["x0"][0]
    np.testing.assert_array_equal(padded, np.pad(VALUES[:5].T, ((0, 0), (0, 3))))


@pytest.mark.parametrize(
    ("written", "columns", "message"),
    [
        ({}, ["ax", "ay", "gz"], 'it has no column "gz". Its columns are t, ax, ay, az, label'),
        ({}, ["ax", "ay"], r"its 2 columns \(ax, ay\) cannot be the channels .* 8 steps of 3 channels"),
        ({}, ["ax", "2", "az"], '--columns names its column "ax" more than once'),
        ({"rows": range(15, 30)}, XYZ, "no label lasts for a window. The longest is the stretch from line 2"),
        ({"row": "{at},{x},,{z},{label}"}, XYZ, '"" in line 2, column "ay", is not a plain number'),
        ({"row": "{at},{x},{y},{z},"}, XYZ, "none of its rows has a label"),
    ],
)
def test_a_bad_log_says_why(tmp_path, model, written, columns, message):
    with pytest.raises(DataError, match=f"^log.csv: {message}"):
        fitted(model, log(tmp_path, **written), columns=columns)


def test_a_missing_column_names_its_file(tmp_path, model):
    log(tmp_path / "set", "ax,ay,az", "{x},{y},{z}", "a/1.csv")
    log(tmp_path / "set", "ax,ay", "{x},{y}", "b/2.csv")
    with pytest.raises(DataError, match=r'^set: "b/2.csv": it has no column "az"'):
        fitted(model, tmp_path / "set", columns=XYZ)


def test_a_flat_input_asks_for_its_order(tmp_path):
    with pytest.raises(DataError, match="--layout nhwc for x,y,z,x,y,z"):
        fitted(taking(tmp_path, 1, 24), log(tmp_path), columns=XYZ)


def test_memory_does_not_grow_with_a_log(tmp_path, model, monkeypatch):
    monkeypatch.setattr("edgesmith.datasets.spool._IN_MEMORY_BYTES", 1)
    monkeypatch.setattr("edgesmith.datasets.logs._FLUSHED_VALUES", 100)

    def peak(rows):
        path = axis_log(tmp_path / "log.csv", "abc", rows)
        tracemalloc.start()
        assert sum(1 for _ in fitted(model, path, hop=100)) == 3 * rows // 100
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    peak(100)
    assert peak(3000) < peak(300) + 20_000


def header(bundle):
    return bundle.build.files[f"{bundle.report.name}_net.h"].decode()


def test_class_names_reach_the_header_and_order_later_data(tmp_path, model):
    data = axis_log(tmp_path / "log.csv", ["idle", "run", "walk"])
    bundle = edgesmith.compile(model, quantize="int8", calibration=data)
    assert '"idle", \\\n    "run", \\\n    "walk", \\' in header(bundle)
    assert edgesmith.evaluate(bundle, axis_log(tmp_path / "few.csv", ["idle", "run"])).accuracy == 1


def stamped(folder, stamp, ending=""):
    """40 rows of one label."""
    lines = (f"{stamp(at)},{x},{y},{z},walk\n" for at, (x, y, z) in enumerate(VALUES[:40]))
    (folder / "log.csv").write_text("time,ax,ay,az,activity\n" + "".join(lines) + ending)
    return folder / "log.csv"


@pytest.mark.parametrize(
    ("stamp", "starts"),
    [
        (lambda at: 20 * at + 500 * (at > 11), [0, 12, 20, 28]),
        (lambda at: 0.02 * (at % 21), [0, 8, 21, 29]),
        (lambda at: f"2024-05-01T10:{at > 11:02}:{at / 50:06.3f}Z", [0, 12, 20, 28]),
        (lambda at: f"10:{at > 11:02}:00:{at * 20:03}", [0, 12, 20, 28]),
        (lambda at: 20 * at + 15 * (at % 3 == 0), [0, 8, 16, 24, 32]),
        (lambda at: 200 * (at // 10) + at, [0, 8, 16, 24, 32]),
        (lambda at: at // 15, [0, 8, 16, 24, 32]),
    ],
    ids=["a pause", "a restart", "ISO", "time of day", "jitter", "bursts", "whole seconds"],
)
def test_no_window_crosses_a_gap_in_time(tmp_path, model, stamp, starts):
    samples = fitted(model, stamped(tmp_path, stamp))
    np.testing.assert_array_equal(samples.stacked()["x0"][:, 0], [VALUES[at : at + 8].T for at in starts])
    assert samples.classes == ("walk",)


@pytest.mark.parametrize("ending", ["Total,1,2,3,walk", ",1,2,3,Sum\n,1,2,3,Average", "40,0.1"])
@pytest.mark.parametrize(("shape", "count"), [((1, 3, 8), 33), ((1, 3), 40)], ids=["log", "table"])
def test_totals_and_a_logs_unfinished_row_are_left_out(tmp_path, ending, shape, count):
    path, options = stamped(tmp_path, str, ending), {"columns": XYZ, "hop": 1, "label_column": "activity"}
    if (ending, count) == ("40,0.1", 40):
        with pytest.raises(DataError, match="line 42 has 2 columns"):
            fitted(taking(tmp_path, *shape), path, **options)
        return
    samples = fitted(taking(tmp_path, *shape), path, **options)
    assert (samples.count, samples.classes) == (count, ("walk",)) and "left out" in samples.notes[0]


def test_a_class_may_be_called_average(tmp_path):
    path = stamped(tmp_path, str, "40,1,2,3,average\n41,1,2,3,average")
    assert fitted(taking(tmp_path, 1, 3), path, columns=XYZ, label_column="activity").count == 42


def test_a_misspelt_label_is_pointed_out(tmp_path, model):
    path = axis_log(tmp_path / "log.csv", ["idle", "run", "walk"], rows=48)
    text = path.read_text()
    path.write_text(text.replace("walk", "wlak", 1))
    samples = fitted(model, path)
    assert samples.classes == ("idle", "run", "walk") and 'misspelling of "walk"' in samples.notes[-1]
    path.write_text(text.replace("walk", "wlak", 8))
    with pytest.raises(DataError, match='"wlak" may be a misspelling of "walk"'):
        fitted(model, path).check_labels("scores", 3)


def test_a_phones_columns_are_chosen_by_a_word_and_never_taken_backwards(tmp_path, model):
    path = log(
        tmp_path,
        "Time (s),Acceleration z (g),Acceleration y (g),Acceleration x (g),label",
        "{at},{z},{y},{x},{label}",
    )
    np.testing.assert_array_equal(
        fitted(model, path, columns=list("xyz")).stacked()["x0"][:, 0], windows()[0]
    )
    with pytest.raises(DataError, match="--columns x,y,z or --columns z,y,x"):
        fitted(model, log(tmp_path, "time,seconds_elapsed,z,y,x", "{at},{at},{z},{y},{x}"))


@pytest.mark.parametrize(
    ("names", "cells", "options", "is_taken"),
    [
        ("Aktivität", "{label}", {}, True),
        ("Aktivität,Gerät,Bemerkung", "{label},left,", {}, True),
        ("Aktivität,Ort", "{label},in {label}", {}, False),
        ("Aktivität,Ort", "{label},in {label}", {"classes": ["walk", "idle", "run"]}, True),
        ("Bemerkung", "{label}", {}, False),
        ("Aktivität", "row {at}", {}, False),
    ],
)
def test_a_column_of_words_is_taken_for_the_labels_or_named(tmp_path, model, names, cells, options, is_taken):
    samples = fitted(model, log(tmp_path, f"t,ax,ay,az,{names}", "{at},{x},{y},{z}," + cells), **options)
    assert any(f'column "{names.split(",")[0]}"' in x and "--label-column" in x for x in samples.notes)
    found = [] if samples.labels is None else [samples.classes[at] for at in samples.labels]
    assert found == (windows()[1] if is_taken else [])


def test_a_phones_exports_with_their_metadata_and_one_odd_recording(tmp_path, model):
    for name, step, sensor in (("a/1", "{at}", "a"), ("b/1", "{at}0", "a"), ("c/1", "{at}", "g")):
        header = f"Time (s),{sensor}x,{sensor}y,{sensor}z,phase"
        log(tmp_path / "set" / name, header, step + ",{x},{y},{z},{label}", "Raw Data.csv")
        for other in ("meta/device.csv", "Metadata.csv"):
            log(tmp_path / "set" / name, "property,value", "version,1.1", other, range(1))
    samples = fitted(model, tmp_path / "set", columns=["2", "3", "4"])
    assert (samples.count, samples.classes) == (21, ("a", "b", "c"))
    for said in ("left out: 6", '"b/1/Raw Data.csv" at 0.1 times', 'gx, gy, gz in "c/1', 'column "phase"'):
        assert said in " ".join(samples.notes)
