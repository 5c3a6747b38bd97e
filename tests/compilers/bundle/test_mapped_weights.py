"""A bundle whose weights are a file builds with them linked or mapped, and maps only its own."""

import subprocess

import edgesmith
from edgesmith.targets.c import sources
from tests.support.layers import Layers
from tests.support.native import shell

UNMAPPED = """
#include "test_net.h"
static _Alignas(TEST_ARENA_ALIGNMENT) unsigned char arena[TEST_ARENA_BYTES];
int main(void) { return test_run(arena) != TEST_NO_WEIGHTS || test_map_weights(0) != TEST_NO_WEIGHTS; }
"""


def test_weights_are_checked_and_mapped(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "MAX_LITERAL_BYTES", 0)
    b = Layers(0, "float32")
    edgesmith.compile(b.model(b.dense(b.feed(1, 301), 203)), optimize=False).save(tmp_path)
    example, file = tmp_path / "example", tmp_path / "test_weights.bin"
    weights, make = file.read_bytes(), ("make", "-s", "CC=gcc", "CFLAGS=-O0 -Wall -Wextra -Werror", "check")
    assert "end passed" in shell(*make, folder=tmp_path)
    assert weights in example.read_bytes()
    assert "end passed" in shell(*make, "libtest.a", "WEIGHTS=mapped", folder=tmp_path)
    assert example.stat().st_size < len(weights) / 2

    def refusal():
        done = subprocess.run([example], cwd=tmp_path, capture_output=True, text=True)
        return done.returncode, done.stdout.splitlines()[-1].removeprefix(file.name)

    swapped = weights[8:16] + weights[:8] + weights[16:]
    for other in (weights[:-1], weights[:-1] + bytes([weights[-1] ^ 1]), swapped):
        file.write_bytes(other)
        assert refusal() == (11, " is damaged, or another model's")
    file.unlink()
    assert refusal() == (10, " cannot be mapped")
    (tmp_path / "unmapped.c").write_text(UNMAPPED)
    shell("gcc", "-DTEST_MAP_WEIGHTS", "unmapped.c", "libtest.a", "-o", "unmapped", folder=tmp_path)
    shell("./unmapped", folder=tmp_path)
