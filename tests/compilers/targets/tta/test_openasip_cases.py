"""OpenASIP's recorded results."""

import gzip
import re

import pytest
from lxml import etree

from edgesmith.targets.tta.assembly import Terminal, assemble, read_assembly, write_assembly
from edgesmith.targets.tta.encoding import encode, fitted_encoding, machine_encoding
from edgesmith.targets.tta.machine import Register, UnitPort, parse_adf, read_adf, write_adf
from edgesmith.targets.tta.simulator import SimulationError, Simulator
from tests.compilers.targets.tta.machines import PLUGINS

ENCODINGS = {
    "machine": lambda machine, program: machine_encoding(machine),
    "fitted": lambda machine, program: fitted_encoding(machine, program, sparse=False),
    "sparse": lambda machine, program: fitted_encoding(machine, program, sparse=True),
}


@pytest.fixture(scope="module")
def cases(corpus):
    return corpus.parent / "tta" / "cases"


@pytest.fixture(params=ENCODINGS)
def load(request, cases):
    def loaded(name, trace=None):
        machine = read_adf(cases / name / "machine.adf")
        program = read_assembly(machine, cases / name / "program.tceasm")
        again = assemble(machine, write_assembly(machine, program, addresses=True))
        assert encode(machine_encoding(machine), again) == encode(machine_encoding(machine), program)
        return Simulator(machine, again, ENCODINGS[request.param](machine, again), PLUGINS, trace)

    return loaded


def expected(cases, name):
    return (cases / name / "expected.txt").read_text()


def bus_rows(text, skip):
    return [[int(cell, 16) for cell in line.split(",")[skip:]] for line in text.splitlines()]


@pytest.mark.parametrize("name", ["guard_lsb", "clipping"])
def test_printed(load, cases, name):
    simulator = load(name)
    simulator.run()
    assert simulator.printed.decode().strip() == expected(cases, name).strip()


def test_guard_latency(load, cases):
    simulator = load("guard_latency")
    simulator.run()
    assert simulator[Register("RF", 1)] == int(expected(cases, "guard_latency"), 16)


def test_mau_size(load, cases):
    simulator = load("mau_size")
    simulator.run()
    recorded = [int(value, 16) for value in re.findall(r"0x\w+", expected(cases, "mau_size"))]
    assert [simulator[Register("RF1", index)] for index in range(8)] == recorded


def test_multi_latency(load, cases):
    simulator = load("multi_latency")
    ports = [result.port for result in simulator.machine.units["MULTI"].operation("id").outputs]
    seen = []
    simulator.step(4)
    for _ in range(5):
        simulator.step()
        seen += [simulator[UnitPort("MULTI", port)] for port in ports]
    assert seen == [int(value) for value in re.findall(r"^\d$", expected(cases, "multi_latency"), re.M)]


def test_fu_conflict(load):
    with pytest.raises(
        SimulationError, match="cycle 1, instruction 1: unit complex: pipeline conflict: addf"
    ):
        load("fu_conflict").run()


def test_long_immediates(load, cases, tmp_path):
    load("long_imm", tmp_path / "trace").run()
    assert bus_rows((tmp_path / "trace").read_text(), 2) == bus_rows(expected(cases, "long_imm"), 1)


def test_fft(cases, tmp_path):
    """Only the outputs of its four custom units come from the recording."""
    machine = read_adf(cases / "fft/machine.adf")
    program = read_assembly(machine, cases / "fft/program.tceasm")
    recorded = bus_rows(gzip.decompress((cases / "fft/expected.txt.gz").read_bytes()).decode(), 1)
    rehearsal = Simulator(machine, program, plugins=PLUGINS, trace=tmp_path / "addresses")
    assert rehearsal.run().total.cycles == 5234
    addresses = [int(line.split(",")[1]) for line in (tmp_path / "addresses").read_text().splitlines()]

    simulator = Simulator(machine, program, plugins=PLUGINS, trace=tmp_path / "trace")
    for address, row in zip(addresses, recorded, strict=False):
        for move, value in zip(program.instructions[address].moves, row, strict=True):
            if (
                move
                and isinstance(move.source, Terminal)
                and move.source.unit in ("fu1", "fu2", "fu3", "fu5")
            ):
                watched = move.guard.watches
                if not watched or simulator[watched] & 1 != move.guard.inverted:
                    simulator[move.source.cell] = value
        simulator.step()
    simulator.run()
    assert len(recorded) == 5233
    assert bus_rows((tmp_path / "trace").read_text(), 2)[:5233] == recorded


def test_encoding(cases):
    """Among choices of the same width, OpenASIP's order differs from bus to bus, so codes are compared as sets."""
    encoding = machine_encoding(read_adf(cases / "encoding/machine.adf"))
    text = expected(cases, "encoding")
    assert (encoding.width, encoding.selector_bits, encoding.index_fields) == (199, 1, (2, 4))
    for slot, section in zip(encoding.buses, text.split("Move Slot: ")[1:], strict=True):
        assert slot.width == int(re.search(r"Width: (\d+)", section)[1])
        guards, sources, destinations = re.split(r"(?:Source|Destination) field encodings:", section)
        guard_codes = sorted(re.findall(r"^([01]+) : (\w+)", guards, re.M))
        words = [
            "always" if not guard.watches else "inverted" if guard.inverted else "non"
            for guard in slot.guards
        ]
        assert words == [word for _, word in guard_codes]
        for field, listed in ((slot.source, sources), (slot.destination, destinations)):
            recorded = re.findall(r"^([01]+)([XSI]*) : (\w+)", listed, re.M)
            assert {len(head + rest) for head, rest, _ in recorded} == {field.width}
            assert {choice.head for choice in field.choices} == {head for head, _, _ in recorded}
            special = {"NOP": "empty", "short": "immediate"}
            assert {(c.head, c.kind) for c in field.choices if c.kind in special.values()} == {
                (head, special[word]) for head, _, word in recorded if word in special
            }
            bodies = [
                choice.pattern(field.width)[-len(choice.body) - choice.body_at :]
                for choice in field.choices
                if choice.body
            ]
            shared = re.findall(r"^ +([01][01RX]*) :", listed, re.M)
            assert sorted(bodies) == sorted(code.replace("R", "I") for code in shared)


def test_written_adf_is_valid_and_reads_back(cases):
    schema = etree.parse(cases / "ADF_Schema.xsd")
    for keyref in schema.xpath("//*[@name='bus-name-keyref-1']"):  # libxml2 fails every file on it
        keyref.getparent().remove(keyref)
    validator = etree.XMLSchema(schema)
    paths = sorted(cases.rglob("*.adf"))
    assert len(paths) == 13
    for path in paths:
        machine = read_adf(path)
        written = write_adf(machine).encode()
        validator.assertValid(etree.fromstring(written))
        assert parse_adf(written) == machine
