import csv

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgesmith.datasets import DataOptions, fit, read_dataset
from edgesmith.errors import DataError
from edgesmith.ir import Tensor

CLEAN = "a,b,c,label\n1.5,-2,3,cat\n0.25,5,6e2,dog\n7,8,9.125,cat\n"
VALUES = [[1.5, -2, 3], [0.25, 5, 600], [7, 8, 9.125]]
PORT = Tensor("x", (1, 3), np.dtype(np.float32))


@pytest.fixture
def table(tmp_path):
    def write(text, encoding="utf-8"):
        path = tmp_path / "data.csv"
        path.write_bytes(text.encode(encoding))
        return path

    return write


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " "),
        CLEAN.replace(",", " , "),
        "sep=;\n" + CLEAN.replace(",", ";").replace(".", ","),
        "Sensor log, March\n\n" + CLEAN.replace("\n", "\n,,,\n"),
        CLEAN.replace("label", "Label").replace("\n", ",\n").replace("cat", '"cat"'),
        ",0,1,2,y\n0,1.5,-2,3,cat\n1,0.25,5,6e2,dog\n2,7,8,9.125,cat",
        "class,a,b,c\ncat,1.5,-2,3\ndog,0.25,5,6e2\nclass,a,b,c\ncat,7,8,9.125",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(table, text):
    dataset = read_dataset(table(text))
    assert dataset.table.tolist() == VALUES
    assert (dataset.labels.tolist(), dataset.classes) == ([0, 1, 0], ("cat", "dog"))


def test_labels_may_be_placed_and_ordered(table):
    path = table("3,1,2,3\n1,4,5,6\n")
    with pytest.raises(DataError, match=r"hold 4 values, but the model takes 3.*--label-column"):
        fit(path, [PORT])
    samples = fit(path, [PORT], DataOptions(label_column="1"))
    assert samples.labels.tolist() == [3, 1]
    assert samples.stacked()["x"].tolist() == [[[1, 2, 3]], [[4, 5, 6]]]
    assert read_dataset(table(CLEAN), DataOptions(classes=["dog", "cat"])).labels.tolist() == [1, 0, 1]


def test_a_misspelt_class_does_not_renumber_the_others(table):
    samples = fit(table(CLEAN.replace("9.125,cat", "9.125,cat.")), [PORT])
    with pytest.raises(DataError, match=r"3 classes \(cat, cat\., dog\), but the output .* has 2"):
        samples.predictions({"scores": np.zeros((1, 2))})


def test_a_row_holds_each_input_in_turn(table):
    ports = [Tensor("ids", (2,), np.dtype(np.int64)), Tensor("gain", (), np.dtype(np.float32))]
    (sample,) = fit(table("4,5,0.5\n"), ports)
    assert (sample["ids"].tolist(), sample["gain"].tolist()) == ([4, 5], 0.5)
    with pytest.raises(DataError, match=r"takes whole numbers.*holds 4\.5"):
        fit(table("4.5,5,0.5\n"), ports)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no rows of numbers"),
        ("a,b,c\n", "no rows of numbers"),
        (CLEAN + "1,2\n", "line 5 has 2 columns"),
        (CLEAN.replace("-2", "n/a"), '"n/a" in line 2, column "b", is not a plain number'),
        (CLEAN.replace("-2", ""), "line 2"),
        (CLEAN.replace("dog", "Cat"), "two letter cases"),
        ("1,234;2;3\n4;5;6\n", "decimal comma or a thousands separator"),
        ("1,5;2.5;3\n4;5;6\n", "has a comma, but"),
        ("a,class,label\n1,2,3\n", "Choose with --label-column"),
    ],
)
def test_a_bad_table_says_why(table, text, message):
    with pytest.raises(DataError, match=f"^data.csv: .*{message}"):
        read_dataset(table(text))


def test_another_encoding_says_how_to_save(table):
    with pytest.raises(DataError, match="CSV UTF-8"):
        read_dataset(table(CLEAN, "utf-16"))


def vectors(**sizes):
    return [Tensor(name, (1, size), np.dtype(np.float32)) for name, size in sizes.items()]


@pytest.mark.parametrize(
    "text",
    [
        # pandas: to_csv with and without the index, and once more after reading that back.
        "0,1,2,label\n1.5,-2.0,3.0,cat\n0.25,5.0,600.0,dog\n7.0,8.0,9.125,cat\n",
        ",Unnamed: 0,a,b,c,y\n0,0,1.5,-2,3,cat\n1,1,0.25,5,6e2,dog\n2,2,7,8,9.125,cat\n",
        # R: write.table, write.csv and write.csv2.
        '"a" "b" "c" "class"\n"1" 1.5 -2 3 "cat"\n"2" 0.25 5 600 "dog"\n"3" 7 8 9.125 "cat"\n',
        "a\tb\tc\tclass\nMazda RX4\t1.5\t-2\t3\tcat\nFiat 128\t0.25\t5\t600\tdog\nVolvo\t7\t8\t9.125\tcat\n",
        '"","a","b","c","class"\n"1",1.5,-2,3,"cat"\n"2",0.25,5,600,"dog"\n"3",7,8,9.125,"cat"\n',
        '"";"a";"b";"c";"class"\n"1";1,5;-2;3;"cat"\n"2";0,25;5;600;"dog"\n"3";7;8;9,125;"cat"\n',
        # NumPy's savetxt, with a header.
        "# made by hand, in March\n# a b c label\n1.5 -2 3 cat\n0.25 5 600 dog\n# later\n7 8 9.125 cat\n",
        "400,410,420,label\n1.5,-2,3,cat\n0.25,5,6e2,dog\n7,8,9.125,cat\n",
        "1.5,-2,3,cat\n0.25,5,6e2,dog\n7,8,9.125,cat\n",
        CLEAN.replace("cat", "'cat'").replace("dog", "'dog'"),
    ],
)
def test_headers_and_row_names_are_no_samples(table, text):
    dataset = read_dataset(table(text))
    assert dataset.table.tolist() == VALUES
    assert (dataset.labels.tolist(), dataset.classes) == ([0, 1, 0], ("cat", "dog"))


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("0,1,2\n1.5,-2.0,3.0\n", [[1.5, -2, 3]]),
        ("0,1\n1.5,2.5\n", [[1.5, 2.5]]),
        ("0\n1.5\n2.0\n", [[1.5], [2]]),
        (",0,1\n0,4,5\n1,6,7\n", [[4, 5], [6, 7]]),
        ("0,1,2\n4,5,6\n0,1,2\n", [[0, 1, 2], [4, 5, 6], [0, 1, 2]]),
        ("1,2,3\n4.5,5.5,6.5\n", [[1, 2, 3], [4.5, 5.5, 6.5]]),
        ('"a" "b"\n"1" 4 5\n"2" 6 7\n', [[4, 5], [6, 7]]),
        ("1;2;big, red cat\n3;4;small, old dog\n", [[1, 2], [3, 4]]),
        ('a b label\n1 2 "x;y"\n3 4 "v, w"\n', [[1, 2], [3, 4]]),
        ('a,b\n"1,234.5",2\n"1,600",3\n', [[1234.5, 2], [1600, 3]]),
        ("a;b\n1.234,5;2\n1.600;3\n", [[1234.5, 2], [1600, 3]]),
    ],
)
def test_the_values_of_a_small_table(table, text, values):
    assert read_dataset(table(text)).table.tolist() == values


@pytest.mark.parametrize("options", [DataOptions(), DataOptions(label_column="3")])
@pytest.mark.parametrize("first", ["1,2", "0,1", "0.5,0.25"])
def test_a_first_row_labelled_target_is_a_sample(table, first, options):
    dataset = read_dataset(table(f"{first},target\n" + "3,4,clutter\n" * 60 + "5,6,target\n"), options)
    assert (len(dataset.table), dataset.labels[0], dataset.classes) == (62, 1, ("clutter", "target"))


@pytest.mark.parametrize("mark", [";", "|", "\t"])
def test_a_quoted_mark_is_no_separator(table, mark):
    dataset = read_dataset(table(f'a,b,label\n1,2,"x{mark}y"\n3,4,"z{mark}w, v"\n'))
    assert (dataset.table.tolist(), dataset.classes) == ([[1, 2], [3, 4]], (f"x{mark}y", f"z{mark}w, v"))


@pytest.mark.parametrize(
    ("text", "message", "option", "values"),
    [
        (
            "0,1,2,3\n4,5,6,7\n",
            '"0,1,2,3" in line 1 .*--header',
            {"header": "no"},
            [[0, 1, 2, 3], [4, 5, 6, 7]],
        ),
        ("0,1,2\n4,5,6\n", '"0,1,2" in line 1 .*--header', {"header": "yes"}, [[4, 5, 6]]),
        ("1,2,target\n4,3,other\n", "line 1 .*--header", {"header": "no"}, [[1, 2], [4, 3]]),
        ("1,234;2\n4;5\n", '"1,234" in line 1.*--decimal', {"decimal": "comma"}, [[1.234, 2], [4, 5]]),
        ("1.234;2\n4;5\n", '"1.234" in line 1.*--decimal', {"decimal": "comma"}, [[1234, 2], [4, 5]]),
        (
            '1,5; "cat"\n2,5; "dog"\n',
            "line 2 is unclear.*--separator",
            {"separator": "semicolon"},
            [[1.5], [2.5]],
        ),
        ("a\n1,5\n2,5\n", '"1,5" in line 2.*--separator', {"separator": "semicolon"}, [[1.5], [2.5]]),
    ],
)
def test_an_ambiguous_table_names_an_option_that_settles_it(table, text, message, option, values):
    with pytest.raises(DataError, match=message):
        read_dataset(table(text))
    assert read_dataset(table(text), DataOptions(**option)).table.tolist() == values


@pytest.mark.parametrize("first", ["1.5,n/a,n/a", "nan,nan,3", "nan,nan,nan", "1.5,cat", ",,3"])
def test_a_damaged_first_sample_is_not_taken_for_a_header_or_a_title(table, first):
    with pytest.raises(DataError, match="line 1"):
        read_dataset(table(f"{first}\n4,5,6\n7,8,9\n"))


@pytest.mark.parametrize(
    ("text", "ports"),
    [
        ("b,b,a\n2,3,1\n", vectors(a=1, b=2)),
        ("B_1,A,B_0\n3,1,2\n", vectors(a=1, b=2)),
        ("b[0],time,b[1],a\n2,99,3,1\n", vectors(a=1, b=2)),
        ("b0,b1,a\n2,3,1\n", vectors(**{"serving_default_a:0": 1, "serving_default_b:0": 2})),
        ("x2_0,x2_1,x1\n2,3,1\n", vectors(x1=1, x2=2)),
        ("y,y,target\n2,3,1\n", vectors(target=1, y=2)),
        ("width (cm),width (cm),age\n2,3,1\n", vectors(age=1, width__cm_=2)),
        ("# b b a\n2 3 1\n", vectors(a=1, b=2)),
        ("temp_C,temp_F,pressure_Pa\n2,3,1\n", vectors(pressure=1, temp=2)),
        ("temp (C),temp (F),pressure (Pa)\n2,3,1\n", vectors(pressure=1, temp=2)),
        ("temp..C.,temp..F.,pressure..Pa.\n2,3,1\n", vectors(pressure=1, temp=2)),
        ("temp_max_C,temp_max_F,temp_C\n2,3,1\n", vectors(temp=1, temp_max=2)),
        ("temp_max,temp,temp,pressure\n9,2,3,1\n", vectors(pressure=1, temp=2)),
        ("air pressure,tempC,tempF\n1,2,3\n", vectors(pressure=1, temp=2)),
        ("time,b,b,a\n2024-01-01 10:00,2,3,1\n", vectors(a=1, b=2)),
        ("p,q,r\n1,2,3\n", vectors(a=1, b=2)),
        ("a,q,r\n1,2,3\n", vectors(a=1, b=2)),
    ],
)
def test_columns_are_matched_to_inputs_by_name(table, text, ports):
    (sample,) = fit(table(text), ports)
    assert [sample[port.name].tolist() for port in ports] == [[[1]], [[2, 3]]]


def test_a_header_that_names_only_some_inputs_out_of_turn_is_refused(table):
    path, ports = table("b,other\n1,2\n"), vectors(a=1, b=1)
    with pytest.raises(DataError, match=r'names input "b" out of turn.*--header ignore'):
        fit(path, ports)
    assert fit(path, ports, DataOptions(header="ignore")).load(0)["a"].item() == 1


@pytest.mark.parametrize("header", ["tempC,pressurePa", "air temp,p", "Temperature,hPa", "t,press (Pa)"])
def test_columns_that_resemble_inputs_out_of_turn_are_refused(table, header):
    with pytest.raises(DataError, match=r"out of turn.*--header ignore"):
        fit(table(f"{header}\n20,1000\n"), vectors(pressure=1, temp=1))


@pytest.mark.parametrize("header", ["x_1,x_10,x_2", "x_2,x_0,x_1", "f1,f10,f2", "x_f1,x_f10,x_f2"])
def test_a_lone_inputs_columns_against_their_numbers_are_asked_about(table, header):
    path = table(f"{header}\n1,2,3\n")
    with pytest.raises(DataError, match=r"not in the order of their numbers.*--header ignore"):
        fit(path, [PORT])
    assert fit(path, [PORT], DataOptions(header="ignore")).load(0)["x"].tolist() == [[1, 2, 3]]


@pytest.mark.parametrize("header", ["x_1,x_2,x_10", "lag3,lag2,lag1", "a1,b10,c2"])
def test_other_numbered_columns_keep_their_places(table, header):
    assert fit(table(f"{header}\n1,2,3\n"), [PORT]).load(0)["x"].tolist() == [[1, 2, 3]]


@pytest.mark.parametrize("header", [None, "yes", "ignore"])
def test_an_unnamed_column_of_labels_is_advised_only_the_flag_that_helps(table, header):
    path = table('"","a","b","c","Species"\n"1",9,0,0,"setosa"\n"2",0,9,0,"versicolor"\n')
    with pytest.raises(DataError, match=r'"Species".*--label-column') as caught:
        fit(path, [PORT], DataOptions(header=header))
    assert "--header" not in str(caught.value)
    assert fit(path, [PORT], DataOptions(header=header, label_column="Species")).labels.tolist() == [0, 1]


@pytest.mark.parametrize("head", ["label,a,b,c\n", "# made in March\nlabel,a,b,c\n", ""])
def test_labels_may_start_with_a_hash(table, head):
    dataset = read_dataset(
        table(f"{head}#1,9,0,0\n#2,0,9,0\n"), DataOptions(label_column=None if head else "1")
    )
    assert (dataset.table.tolist(), dataset.classes) == ([[9, 0, 0], [0, 9, 0]], ("#1", "#2"))


def test_a_row_that_is_too_short_names_the_column_taken_for_labels(table):
    with pytest.raises(DataError, match=r"2 values beside the labels in column 1.*write it as numbers"):
        fit(table("TRUE,2,3\nFALSE,5,6\n"), [PORT])


@pytest.mark.parametrize(("stated", "labels"), [("3", [4, 8]), ("4", [4, 8]), ("1", [1, 5])])
def test_under_pandas_header_the_label_column_is_first_or_last(table, stated, labels):
    options = DataOptions(label_column=stated, header="yes")
    assert read_dataset(table("0,1,2,3\n1,2,3,4\n5,6,7,8\n"), options).labels.tolist() == labels


def test_signed_labels_are_in_the_order_of_their_numbers(table):
    assert read_dataset(table("a,y\n1,+1\n2,-1\n3,1.0\n")).labels.tolist() == [1, 0, 1]


def test_an_integer_that_a_float_would_round_is_refused(table):
    with pytest.raises(DataError, match=r"2\^53"):
        fit(table(f"{2**53 + 1}\n"), [Tensor("id", (1,), np.dtype(np.int64))])


@given(
    rows=st.lists(st.lists(st.floats(-1e6, 1e6), min_size=3, max_size=3), min_size=2, max_size=6),
    names=st.lists(st.text(st.sampled_from("ab ,;|\"'"), max_size=5), min_size=6, max_size=6),
    separator=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_NONNUMERIC, csv.QUOTE_ALL]),
)
def test_what_pythons_writer_saves_reads_back_or_asks(tmp_path_factory, rows, names, separator, quoting):
    path, labels = (
        tmp_path_factory.getbasetemp() / "written.csv",
        [f"c{name}t" for name in names[: len(rows)]],
    )
    with path.open("w", newline="") as stream:
        writer = csv.writer(stream, delimiter=separator, quoting=quoting)
        writer.writerows(
            [["a", "b", "c", "label"], *([*row, name] for row, name in zip(rows, labels, strict=True))]
        )
    try:
        dataset = read_dataset(path)
    except DataError as error:
        assert "--separator" in str(error) or "--decimal" in str(error)
        stated = {",": "comma", ";": "semicolon", "\t": "tab", "|": "bar"}[separator]
        dataset = read_dataset(path, DataOptions(separator=stated, decimal="point"))
    assert dataset.table.tolist() == rows
    assert [dataset.classes[at] for at in dataset.labels] == labels
