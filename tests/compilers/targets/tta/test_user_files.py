"""Machines and programs as users write them, through the command line."""

import json

import pytest

from edgesmith.errors import EdgesmithError
from edgesmith.targets.tta.assembly import assemble, read_assembly
from edgesmith.targets.tta.machine import parse_adf, write_adf
from edgesmith_cli.main import main
from tests.compilers.targets.tta.machines import PLUGINS, vector_machine

MACHINE = vector_machine(lanes=4, buses=2, ports=2)
ADF = write_adf(MACHINE)
SOURCE = """# Adds one to a word
CODE;
start:  word -> lsu.t.ld32;
        . . . ;
        lsu.r -> alu.add.1, 1 -> alu.add.2;
        alu.r -> rf.3, alu.r -> lsu.v;
        word+4 -> lsu.st32.1;
DATA data 16;
word:   DA 8 4:0x1ff;
"""


def test_what_adf_cannot_say_survives_writing():
    assert parse_adf(ADF.encode()) == MACHINE


def test_commands(tmp_path, capsys):
    def run(*arguments):
        with pytest.raises(SystemExit) as ending:
            main(
                [
                    "tta",
                    arguments[0],
                    *(str(tmp_path / name) for name in ("m.adf", "p.tceasm")),
                    *map(str, arguments[1:]),
                    "--json",
                ]
            )
        return ending.value.code, json.loads(capsys.readouterr().out)

    for name, text in {"m.adf": ADF, "p.tceasm": SOURCE, "units.c": PLUGINS["plugin.c"].decode()}.items():
        (tmp_path / name).write_text(text)
    status, result = run(
        "simulate", "--plugin", tmp_path / "units.c", "--dump", "data:0x14:2", "--trace", tmp_path / "t"
    )
    assert (status, result["cycles"], result["registers"]["rf"][3]) == (0, 5, 0x200)
    assert result["memory"] == {"data:0x14:2": [0, 2]}
    assert (tmp_path / "t").read_text().splitlines()[2] == "2,2,000001ff,00000001"
    assert run("simulate", "--plugin", tmp_path / "units.c", "--trace", tmp_path / "t")[0] == 0
    status, result = run("assemble", "-o", tmp_path / "out")
    assert (status, result["bits"]) == (
        0,
        5 * json.loads((tmp_path / "out/encoding.json").read_text())["width"],
    )
    assert (tmp_path / "out/program.bin").stat().st_size == -(-result["bits"] // 8)
    assert read_assembly(MACHINE, tmp_path / "out/program.lst") == assemble(MACHINE, SOURCE)
    status, result = run("simulate", "--dump", "nowhere:0:1")
    assert status == 2 and "data, code" in result["error"]


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: f"# \xe4\r{text}".encode("latin-1"),
    ],
)
def test_other_ways_to_save_a_program(tmp_path, saved):
    (tmp_path / "p").write_bytes(saved(SOURCE))
    assert read_assembly(MACHINE, tmp_path / "p") == assemble(MACHINE, SOURCE)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("rf.3", "rf.16", "line 6: rf.16: rf has registers 0 to 15"),
        ("lsu.t.ld32;", "lsu.t.ld32", "line 3: .* is not a move"),
        ("lsu.t.ld32", "lsu.t.load", "operations of lsu are ld32, st32"),
        ("lsu.t.ld32", "lsu.t", "Name an operation"),
        ("word+4", "wrod", "line 7: the label wrod is not defined"),
        ("alu.r -> lsu.v", "alu.r -> rf.4", "more write ports of rf"),
        ("alu.r -> lsu.v", "lsu.v -> alu.b", "bus b1 cannot read lsu.v"),
        ("alu.r -> lsu.v", "?rf.0 1 -> lsu.v", "lacks the guard"),
        ("alu.r -> lsu.v", "..., 1 -> lsu.v", "3 slots, and the machine has 2 buses"),
        ("DA 8", "DA 99999999999", "does not fit in data"),
        ("4:0x1ff", "1:0x1ff", "does not fit in what is reserved"),
        ("0x1ff;", "0x1ff", "does not end with a semicolon"),
    ],
)
def test_bad_programs(old, new, message):
    with pytest.raises(EdgesmithError, match=message):
        assemble(MACHINE, SOURCE.replace(old, new))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("<adf", '<!DOCTYPE adf [<!ENTITY a "aaaa">]><adf', "DOCTYPE"),
        ("</adf>", "", "not well-formed"),
        ("<size>16<", "<size>many<", "<size> of <register-file name=\"rf\"> is 'many'"),
        ("<size>16<", "<size>99999999999<", "number of registers"),
        ("<bus>b1<", "<bus>b9<", "joins bus b9, which does not exist"),
        ('<bind name="2">b<', '<bind name="2">c<', "add on alu is bound to port c"),
        ('unit name="lsu"', 'unit name="alu"', "More than one unit is named alu"),
        ('"loop_depth":2', '"loop_depth":"deep"', "wrong at loop_depth"),
    ],
)
def test_bad_machines(old, new, message):
    assert old in ADF
    with pytest.raises(EdgesmithError, match=message):
        parse_adf(ADF.replace(old, new, 1).encode())
